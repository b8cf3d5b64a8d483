"""Measures of recognition memory."""
