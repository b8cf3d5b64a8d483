"""Checks that refit a model many times."""
