"""The page, and the Word and LaTeX files."""
