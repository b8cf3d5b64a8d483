"""From the linear predictor back to the scale of the outcome, with its uncertainty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.numerics.p_values import critical_value
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.links import LOGIT, Link


@dataclass(frozen=True)
class Predictor:
    """η of some rows, with its `gradients` in the coefficients, its further `variance`, and its df."""

    eta: Floats
    gradients: Floats
    variance: Floats
    df: Floats
    index: pd.Index

    def through(self, link: Link, estimates: Estimates) -> pd.DataFrame:
        """The means, with intervals that are taken on the link scale."""
        se = np.sqrt(estimates.variances(self.gradients) + self.variance) + 0 * self.eta
        margin = np.where(se > 0, critical_value(self.df), 0) * se
        with np.errstate(over="ignore"):
            estimate, low, high = (link.inverse(eta) for eta in (self.eta, self.eta - margin, self.eta + margin))
            se = se * link.slope(self.eta)
        return pd.DataFrame({"estimate": estimate, "se": se, "ci_low": low, "ci_high": high}, index=self.index)


@dataclass(frozen=True)
class ResponseScale:
    """The scale on which marginal means are `mean_name`. A quantity is a row: its value, then its gradient."""

    link: Link
    mean_name: str
    # If so, cells are averaged and tested on the link scale and then converted, as in emmeans.
    is_inverse_link = True

    def means(self, linear: Floats, estimates: Estimates) -> Floats:
        """The mean outcome at each of some quantities on the link scale."""
        return np.column_stack([self.link.inverse(linear[:, 0]), self.link.slope(linear[:, :1]) * linear[:, 1:]])

    def probabilities(self, linear: Floats, estimates: Estimates) -> list[Floats]:
        """The same for the probability of each of the outcome's levels."""
        return []

    def wording(self, converted: bool) -> str:
        return f"the {self.mean_name.replace('_', ' ') if converted else self.link.name} scale"


def probability_columns(probability: Floats, se: Floats, df: Floats) -> dict[str, Floats]:
    """Probabilities with intervals taken on the logit scale, which keeps them between 0 and 1."""
    margin = np.where(se > 0, critical_value(df), 0) * se / np.maximum(probability * (1 - probability), 1e-300)
    logit = LOGIT.apply(np.clip(probability, 1e-300, 1 - 1e-16))
    low, high = (LOGIT.inverse(logit + sign * margin) for sign in (-1, 1))
    return {"estimate": probability, "se": se, "ci_low": low, "ci_high": high}
