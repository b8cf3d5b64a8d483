"""Formulas, mixed models, classical tests, the two-lines test and mediation."""
