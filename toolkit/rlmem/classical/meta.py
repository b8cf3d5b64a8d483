"""Pooling one estimate over independent studies."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.core.numerics.p_values import term_columns


@dataclass(frozen=True)
class Pooled:
    """`random` and `common` are tables of one test. `weights` are each study's share of the random-effects mean."""

    random: pd.DataFrame
    common: pd.DataFrame
    weights: Floats
    heterogeneity: dict[str, float]


def pool(term: str, estimates: Floats, errors: Floats) -> Pooled:
    from statsmodels.stats.meta_analysis import combine_effects

    # statsmodels stops at an absolute tolerance, and takes differences of raw sums of squares.
    centre, unit = estimates.mean(), errors.mean()
    found = combine_effects((estimates - centre) / unit, (errors / unit) ** 2, method_re="pm", atol=1e-10, maxiter=1000)
    df, q = len(estimates) - 1, max(float(found.q), 0.0)
    # Knapp and Hartung's standard error, but never below the usual one, as it is if studies happen to agree closely.
    random_se = unit * np.sqrt(max(found.var_hksj_re, found.var_eff_w_re))
    return Pooled(
        random=pd.DataFrame(term_columns([term], centre + unit * found.mean_effect_re, random_se, df)),
        common=pd.DataFrame(
            term_columns([term], centre + unit * found.mean_effect_fe, unit * found.sd_eff_w_fe, np.inf)
        ),
        weights=found.weights_rel_re,
        heterogeneity={
            "tau": float(unit * np.sqrt(found.tau2)),
            "i2": 1 - df / q if q > df else 0.0,
            "q": q,
            "q_p": float(special.chdtrc(df, q)),
        },
    )
