"""Specification curves: a study's test under every combination of its alternatives."""
