"""Results in words, and tables as a journal prints them."""
