"""Simulation, predictive checks, recovery and comparison."""
