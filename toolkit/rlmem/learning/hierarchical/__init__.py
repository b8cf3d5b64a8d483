"""Hierarchical Bayesian fits of the learning models."""
