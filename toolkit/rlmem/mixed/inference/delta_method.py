"""Quantities that depend on a fit's coefficients, carried with their gradients for the delta method."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.p_values import term_columns
from rlmem.mixed.families.likelihoods import inverse_link, inverse_link_slope
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.fit.prediction import is_lost
from rlmem.mixed.inference.multiplicity import adjusted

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


def on_link_scale(fit: MixedFit, cells: pd.DataFrame, threshold: int | None = None) -> Quantities:
    """The linear predictor with no random effects. An ordinal one is measured from a threshold, or from their mean."""
    rows, thresholds = fit.design.for_new(cells, random=False), len(fit.model.outcome.thresholds)
    origin = np.ones(thresholds) / max(thresholds, 1) if threshold is None else np.eye(thresholds)[threshold]
    gradients = np.hstack([np.tile(-origin, (len(cells), 1)), rows.matrix])
    values = gradients @ fit.estimates.coefficients + (0 if rows.offset is None else rows.offset)
    return Quantities(np.column_stack([values, gradients]))


def through_link(fit: MixedFit, linear: Quantities, link: str) -> Quantities:
    eta = np.where(_has_estimate(fit, linear), linear.values, np.nan)
    gradients = inverse_link_slope(link, eta)[:, None] * linear.gradients
    return Quantities(np.column_stack([inverse_link(link, eta), gradients]))


def level_probabilities(fit: MixedFit, cells: pd.DataFrame) -> list[Quantities]:
    """For each level of an ordinal outcome, its probability in each cell."""
    thresholds = range(len(fit.model.outcome.thresholds))
    above = [through_link(fit, on_link_scale(fit, cells, k), fit.model.link).table for k in thresholds]
    certain = np.zeros_like(above[0])
    certain[:, 0] = 1
    return [Quantities(table) for table in -np.diff([certain, *above, 0 * certain], axis=0)]


def in_cells(fit: MixedFit, cells: pd.DataFrame, link: str | None) -> Quantities:
    """The linear predictor or, given a link, the mean outcome. That of an ordinal one is its mean rank, from 1."""
    if link is None:
        return on_link_scale(fit, cells)
    if not fit.model.outcome.levels:
        return through_link(fit, on_link_scale(fit, cells), link)
    return Quantities(
        np.sum([rank * level.table for rank, level in enumerate(level_probabilities(fit, cells), 1)], axis=0)
    )


def slopes_in_cells(fit: MixedFit, cells: pd.DataFrame, predictor: str, sd: float, link: str | None) -> Quantities:
    """The derivative of `in_cells` in a numeric column, through every term that uses it."""
    points = cells[predictor].to_numpy(dtype=float)
    below, above = (with_columns(cells, {predictor: points + step * sd}) for step in (-STEP, STEP))
    low, middle, high = (on_link_scale(fit, table).gradients for table in (below, cells, above))
    usual = np.concatenate([np.ones(len(fit.model.outcome.thresholds)), np.abs(fit.design.matrix).max(axis=0)])
    bent = (np.abs(high - 2 * middle + low) > 0.01 * STEP * np.maximum(usual, np.abs(middle))).any(axis=1)
    if bent.any():
        raise RlmemError(
            f"The formula has a jump or a corner at {predictor} = {points[np.argmax(bent)]:g}, so there is no slope "
            f'there. Choose other values with at={{"{predictor}": [...]}}.'
        )
    run = (above[predictor] - below[predictor]).to_numpy()
    return Quantities((in_cells(fit, above, link).table - in_cells(fit, below, link).table) / run[:, None])


def tested(fit: MixedFit, terms: list[str], quantities: Quantities, adjust: str, families: int = 1) -> pd.DataFrame:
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
    return ~(np.isnan(quantities.table).any(axis=1) | is_lost(fit.model, quantities.gradients))
