"""Mediation: how much of the effect of x on y passes through m."""

from rlmem.classical.mediation.analysis import mediation

__all__ = ["mediation"]
