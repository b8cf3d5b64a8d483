"""Checks on the fits that later analyses are given."""

from rlmem.core.errors import RlmemError
from rlmem.stats.mixed.fitted import MixedFit


def require_fit(fit: object, argument: str = "fit") -> MixedFit:
    if not isinstance(fit, MixedFit):
        raise RlmemError(f"{argument}: expected a result of mixed_model, not {type(fit).__name__}.")
    return fit


def convergence_notes(fit: MixedFit, name: str = "The model") -> list[str]:
    """Whatever is computed from a fit inherits its doubts."""
    return [] if fit.estimates.converged else [f"{name} has not converged (see its notes), so do not rely on this."]
