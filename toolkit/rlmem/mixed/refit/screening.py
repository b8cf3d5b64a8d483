"""Choosing the participants without whom a model is worth refitting, from the approximation of `one_step`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.numerics.p_values import ALPHA, critical_value, term_columns
from rlmem.mixed.fit.mixed_fit import MixedFit
from rlmem.mixed.refit.one_step import one_steps

# A step of more standard errors than this, in all parameters together, is too long to rely on.
LONGEST_STEP = 1.0
# For each term, so many are refitted at each end of its estimates, and so many more at even steps between them.
AT_EACH_END, BETWEEN = 5, 4
# The error of an approximate row is taken to be at most this many times the largest that was seen.
CAUTION = 2
# A step cannot move a variance off 0. A refit can, and may then change a statistic near 2 by this over the people.
UNSEEN_VARIANCE = 5
# With a larger error in dfbetas, everyone is refitted.
LARGEST_ERROR = 0.05


def changes_verdict(estimate: Any, p: Any, full_estimate: Any, full_p: Any) -> Any:
    """For arrays or columns."""
    return ((p < ALPHA) != (full_p < ALPHA)) | ((full_p < ALPHA) & (estimate * full_estimate < 0))


def refit_where_needed(
    fit: MixedFit, full: pd.DataFrame, weights: Floats, people: Integers, run: Callable[[Sequence[int]], pd.DataFrame]
) -> tuple[pd.DataFrame, float]:
    """What `run` would give for everyone, with the column `exact`, and the largest error in dfbetas that was seen.

    `full` has the fit's own tests of the combinations of coefficients that `weights` give.
    """
    terms = list(full.term)
    steps = one_steps(fit.model, fit.estimates, people, weights)
    count, is_reliable = len(steps.lengths), steps.lengths < LONGEST_STEP
    estimates, errors = full.estimate.to_numpy() + steps.shifts, full.se.to_numpy() * steps.widenings
    columns = term_columns(terms * count, estimates.ravel(), errors.ravel(), np.tile(full.df, count))
    table = pd.DataFrame(columns).assign(singular=None, failure="", exact=False)
    approximate = _Measures(table, full)

    is_exact, wanted = np.zeros(count, dtype=bool), ~is_reliable | _spread_over(estimates, is_reliable)
    while wanted.any():
        rows = np.flatnonzero(np.repeat(wanted, len(terms)))
        refits = run(np.flatnonzero(wanted).tolist()).assign(exact=True).set_axis(rows)
        table, is_exact = pd.concat([table.drop(rows), refits]).sort_index(), is_exact | wanted
        known, checked = _Measures(table, full), is_exact & is_reliable
        error = np.abs(known.dfbetas - approximate.dfbetas)[checked].max(axis=0, initial=0)
        test_error = np.abs(known.margin - approximate.margin)[checked].max(axis=0, initial=0)
        # A refit that failed where the step was short leaves the error blank, and so has everyone refitted.
        is_trusted = error.max() < LARGEST_ERROR
        wanted = ~is_exact & (known.at_stake(CAUTION * error, CAUTION * test_error) | (not is_trusted))
    return table, float(error.max())


def _spread_over(estimates: Floats, among: Flags) -> Flags:
    chosen = np.zeros(len(among), dtype=bool)
    for column in estimates[among].T:
        ranked = np.flatnonzero(among)[np.argsort(column, kind="stable")]
        between = [part[:1] for part in np.array_split(ranked, BETWEEN + 1)[1:]]
        chosen[np.concatenate([ranked[:AT_EACH_END], ranked[-AT_EACH_END:], *between])] = True
    return chosen


class _Measures:
    """A table of refits as arrays (people, terms). `margin` is how far the statistic lies beyond its critical value."""

    def __init__(self, table: pd.DataFrame, full: pd.DataFrame) -> None:
        shaped = (table[name].to_numpy().reshape(-1, len(full)) for name in ("estimate", "se", "statistic", "df", "p"))
        self.estimate, se, statistic, df, p = shaped
        self.dfbetas = (full.estimate.to_numpy() - self.estimate) / se
        self.margin = np.abs(statistic) - critical_value(df)
        self.flips = changes_verdict(self.estimate, p, full.estimate.to_numpy(), full.p.to_numpy())

    def at_stake(self, error: Floats, test_error: Floats) -> Flags:
        """Who, with such errors in `dfbetas` and `margin`, might change a verdict, cross the cutoff or be extreme."""
        size, cutoff = np.abs(self.dfbetas), 2 / np.sqrt(len(self.dfbetas))
        is_close = np.abs(self.margin) < test_error + UNSEEN_VARIANCE / len(size)
        found = self.flips | is_close | (np.abs(size - cutoff) < error)
        for values, slack in ((self.dfbetas, error), (self.margin, test_error)):
            found |= values >= np.fmax.reduce(values) - slack
            found |= values <= np.fmin.reduce(values) + slack
        for values in (self.estimate, -self.estimate):
            found |= values == np.fmax.reduce(values)
        return np.asarray(found.any(axis=1))
