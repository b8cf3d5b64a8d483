"""Each parameter over each of its predictors, in the units of the data."""

import numpy as np
import pandas as pd

from rlmem.core.wording import label
from rlmem.learning.population.effects import Part
from rlmem.learning.population.summaries import Summaries

POINTS_ON_CURVE, ROWS_AVERAGED = 41, 100
COLUMNS = ["parameter", "predictor", "level", "x", "estimate", "ci_low", "ci_high"]


def curve_table(summaries: Summaries) -> pd.DataFrame:
    """The median person's value at each `level` of a factor or `x` of a number.

    The other predictors are averaged over the trials, on the link scale.
    """
    curves = [
        _curve(summaries, part, name) for part in summaries.effects.parts for name in part.regression.design.source
    ]
    return pd.concat(curves, ignore_index=True) if curves else pd.DataFrame(columns=COLUMNS)


def _curve(summaries: Summaries, part: Part, name: str) -> pd.DataFrame:
    design = part.regression.design
    levels = design.data[name].drop_duplicates().sort_values()
    is_factor = any(name in each.columns for each in design.formula.predictors if each.text in design.codings)
    is_number = levels.dtype.kind in "iuf" and (len(levels) > POINTS_ON_CURVE or (len(levels) > 2 and not is_factor))
    if is_number and len(levels) > POINTS_ON_CURVE:
        levels = levels.iloc[np.linspace(0, len(levels) - 1, POINTS_ON_CURVE).round().astype(int)]
    others = design.data.sort_values(sorted(design.data, key=lambda column: column == name))
    rows = ((np.arange(ROWS_AVERAGED) + 0.5) * design.n / ROWS_AVERAGED).astype(int)
    grid = others.iloc[np.tile(rows, len(levels))].reset_index(drop=True)
    grid[name] = levels.repeat(ROWS_AVERAGED).array
    weights = design.for_new(grid).matrix.reshape(len(levels), ROWS_AVERAGED, -1).mean(axis=1)
    tests = summaries.tests(part, [""] * len(levels), weights)
    return pd.DataFrame(
        {
            "parameter": part.name,
            "predictor": name,
            "level": "" if is_number else [label(level) for level in levels],
            "x": levels.to_numpy(dtype=float) if is_number else np.nan,
            **{key: part.link.inverse(tests[key]) for key in COLUMNS[-3:]},
        }
    )
