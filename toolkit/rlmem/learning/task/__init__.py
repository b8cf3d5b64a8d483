"""What a table of trials means, and the checked arrays made from it."""
