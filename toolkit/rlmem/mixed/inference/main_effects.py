"""Coefficients that hold at a factor's reference level, as averages over its levels."""

import numpy as np
import pandas as pd

from rlmem.formula.reference_levels import simple_effects, uncentred_factors
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.inference.hypotheses import term_hypotheses
from rlmem.mixed.model.model import Model


def main_effect_table(model: Model, estimates: Estimates) -> pd.DataFrame | None:
    """Each such coefficient as it would be if the other factors had sum contrasts. It keeps its name and its units.

    `over` names those factors, and `where` any number that is still held at 0.
    """
    design, factors = model.design, uncentred_factors(model.design)
    if not factors:
        return None
    hypotheses, tables = term_hypotheses(design), []
    held = {each.term: each.where for each in simple_effects(design) if each.test == "anova"}
    for label, over in factors.items():
        own = design.terms[label]
        weights = np.linalg.solve(hypotheses[label][:, own], hypotheses[label]).astype(np.float64)
        weights[np.abs(weights) < 1e-12] = 0
        weights = np.hstack([np.zeros((len(weights), len(model.family.own_coefficients))), weights])
        tests = estimates.tests(list(design.names[own]), weights, model.is_lost(weights))
        tables.append(pd.DataFrame(tests).assign(over=" and ".join(over), where=held.get(label, "")))
    return pd.concat(tables, ignore_index=True)
