"""Small numerical pieces that several kinds of analysis share."""
