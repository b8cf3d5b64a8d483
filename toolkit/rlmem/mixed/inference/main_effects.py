"""Coefficients that hold at a factor's reference level, as averages over its levels."""

import numpy as np
import pandas as pd

from rlmem.formula.term_hypotheses import main_effects
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model


def main_effect_table(model: Model, estimates: Estimates) -> pd.DataFrame | None:
    tables = []
    for names, weights, over, where in main_effects(model.design):
        weights = np.hstack([np.zeros((len(weights), len(model.family.own_coefficients))), weights])
        tables.append(
            pd.DataFrame(estimates.tests(names, weights, model.is_lost(weights))).assign(over=over, where=where)
        )
    return pd.concat(tables, ignore_index=True) if tables else None
