"""Quantities that depend on a fit's coefficients, carried with their gradients for the delta method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import term_columns
from rlmem.mixed.families.base.response_scale import ResponseScale
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.inference.multiplicity import Adjustment, adjusted

# A slope is a central difference over this many SDs of the predictor.
STEP = 1e-4


@dataclass(frozen=True)
class Quantities:
    """`table` has a row for each quantity: its value, then its gradient in the coefficients. NaN marks a lost one."""

    table: Floats

    @property
    def values(self) -> Floats:
        return self.table[:, 0]

    @property
    def gradients(self) -> Floats:
        return self.table[:, 1:]

    def combined(self, weights: Floats) -> "Quantities":
        """Weighted sums within each run of consecutive rows. `weights` is (runs or 1, sums, rows of a run)."""
        runs = self.table.reshape(-1, weights.shape[2], self.table.shape[1])
        known = np.nan_to_num(runs)
        sums = weights @ known
        # What should cancel must be exactly 0, or a sum would seem to depend on a coefficient that has no estimate.
        sums[np.abs(sums) < 1e-13 * (np.abs(weights) @ np.abs(known))] = 0
        sums[(weights != 0) @ np.isnan(runs)] = np.nan
        return Quantities(sums.reshape(-1, self.table.shape[1]))


def on_link_scale(fit: MixedFit, cells: pd.DataFrame) -> Quantities:
    """The linear predictor with no random effects."""
    rows = fit.design.for_new(cells, random=False)
    gradients = fit.model.gradients(rows.matrix)
    values = gradients @ fit.estimates.coefficients + (0 if rows.offset is None else rows.offset)
    return Quantities(np.column_stack([values, gradients]))


def converted(fit: MixedFit, linear: Quantities, scale: ResponseScale | None) -> Quantities:
    """The mean outcome on `scale`, or with none the linear predictor itself."""
    return linear if scale is None else Quantities(scale.means(known_table(fit, linear), fit.estimates))


def known_table(fit: MixedFit, quantities: Quantities) -> Floats:
    """Their table, blank for those that have no estimate."""
    return np.where(_has_estimate(fit, quantities)[:, None], quantities.table, np.nan)


def slopes_in_cells(
    fit: MixedFit, cells: pd.DataFrame, predictor: str, sd: float, scale: ResponseScale | None
) -> Quantities:
    """The derivative of the mean on `scale` in a numeric column, through every term that uses it."""
    points = cells[predictor].to_numpy(dtype=float)
    below, above = (with_columns(cells, {predictor: points + step * sd}) for step in (-STEP, STEP))
    low, middle, high = (on_link_scale(fit, table) for table in (below, cells, above))
    usual = np.concatenate([np.ones(len(fit.model.family.own_coefficients)), np.abs(fit.design.matrix).max(axis=0)])
    bend = np.abs(high.gradients - 2 * middle.gradients + low.gradients)
    bent = (bend > 0.01 * STEP * np.maximum(usual, np.abs(middle.gradients))).any(axis=1)
    if bent.any():
        raise RlmemError(
            f"The formula has a jump or a corner at {predictor} = {points[np.argmax(bent)]:g}, so there is no slope "
            f'there. Choose other values with at={{"{predictor}": [...]}}.'
        )
    run = (above[predictor] - below[predictor]).to_numpy()
    return Quantities((converted(fit, high, scale).table - converted(fit, low, scale).table) / run[:, None])


def tested(
    fit: MixedFit, terms: list[str], quantities: Quantities, adjust: Adjustment, families: int = 1
) -> pd.DataFrame:
    """Wald tests against 0, adjusted within each of `families` equal runs of rows. Lost quantities stay blank."""
    known = _has_estimate(fit, quantities)
    gradients = np.where(known[:, None], quantities.gradients, np.nan)
    se = np.sqrt(fit.estimates.variances(gradients))
    df = np.where(known, fit.estimates.df(gradients), np.nan)
    table = pd.DataFrame(term_columns(terms, np.where(known, quantities.values, np.nan), se, df))
    p, margin = np.full(len(se), np.nan), 0 * se
    for family in np.split(np.arange(len(se)), families):
        if len(rows := family[se[family] > 0]):
            unit = gradients[rows] / se[rows, None]
            rank = np.linalg.matrix_rank(unit @ fit.estimates.covariance @ unit.T, 1e-7) if adjust == "scheffe" else 0
            p[rows], critical = adjusted(table["statistic"].to_numpy()[rows], df[rows], adjust, int(rank))
            margin[rows] = critical * se[rows]
    return table.assign(p=p, ci_low=table["estimate"] - margin, ci_high=table["estimate"] + margin)


def _has_estimate(fit: MixedFit, quantities: Quantities) -> Flags:
    return ~(np.isnan(quantities.table).any(axis=1) | fit.model.is_lost(quantities.gradients))
