"""The public part of the formula language: see docs/formulas.md."""

from rlmem.formula import build_design, evaluate

__all__ = ["build_design", "evaluate"]
