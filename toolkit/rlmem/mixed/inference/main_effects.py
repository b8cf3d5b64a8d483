"""Coefficients that hold at a factor's reference level, as averages over its levels."""

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.formula.term_hypotheses import main_effects
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model


def main_effect_weights(model: Model) -> Floats:
    """The combination of the model's coefficients for each row of the `main_effect_table`."""
    design = model.design
    weights = np.vstack([np.empty((0, len(design.names))), *(each.weights for each in main_effects(design))])
    return np.hstack([np.zeros((len(weights), len(model.family.own_coefficients))), weights])


def main_effect_table(model: Model, estimates: Estimates) -> pd.DataFrame | None:
    rows = [(name, each.over, each.where) for each in main_effects(model.design) for name in each.names]
    if not rows:
        return None
    names, over, where = map(list, zip(*rows, strict=True))
    weights = main_effect_weights(model)
    return pd.DataFrame(estimates.tests(names, weights, model.is_lost(weights))).assign(over=over, where=where)
