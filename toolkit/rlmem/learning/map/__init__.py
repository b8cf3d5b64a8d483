"""Fitting each person by maximum a posteriori."""
