"""Mediation: how much of the effect of x on y passes through m."""
