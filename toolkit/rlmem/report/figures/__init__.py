"""Plots make panels, which are plain data; drawing turns them into pictures."""
