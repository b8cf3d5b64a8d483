"""Analyses of a complete table of participants by conditions, through pingouin."""
