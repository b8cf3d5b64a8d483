"""How a mediation finds its intervals, and the bootstrap that both levels share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics import resampling
from rlmem.core.numerics.resampling import bootstrap, bootstrap_interval, redrawn_notes
from rlmem.core.result import TERM_COLUMNS
from rlmem.core.seeds import stream

Interval = Literal["t", "monte_carlo", "percentile", "bca"]


@dataclass(frozen=True)
class Inference:
    """How intervals and p values are found."""

    interval: Interval
    resamples: int
    seed: int
    jobs: int | None

    def describe_bootstrap(self, units: str) -> str:
        name = "bias-corrected and accelerated (BCa)" if self.interval == "bca" else "percentile"
        return f"a {name} bootstrap over {units} ({self.resamples:,} resamples, seed {self.seed})"

    def product_table(self, paths: Floats, se: Floats, df: Floats) -> tuple[pd.DataFrame, list[str]]:
        """`TERM_COLUMNS` of ab, and notes, from independent t draws of a and b (Preacher & Selig, 2012)."""
        noise = stream(self.seed, "monte carlo").standard_t(df, size=(self.resamples, 2))
        # Turned with each path's sign, so that negating a variable mirrors the interval exactly.
        draws = (paths + np.copysign(se, paths) * noise).prod(axis=1)
        return _table(["ab"], paths.prod(keepdims=True), [bootstrap_interval(draws, paths.prod())])

    def bootstrap_table(
        self, terms: Sequence[str], statistic: Callable[[Floats], Floats], values: Floats
    ) -> tuple[pd.DataFrame, int, list[str]]:
        """`TERM_COLUMNS` of a function of the column sums of `values`, the number of redrawn resamples, and notes."""
        total = values.sum(axis=0)[:, None]
        estimates = statistic(total)[:, 0]
        draws, failed = bootstrap(statistic, values, self.resamples, self.seed, self.jobs)
        leave_one_out = statistic(total - values.T) if self.interval == "bca" else [None] * len(terms)
        if self.interval == "bca" and np.isnan(np.asarray(leave_one_out)).any():
            raise RlmemError('interval: there is no "bca" interval, since the model rests on a single participant.')
        found = [bootstrap_interval(*parts) for parts in zip(draws, estimates, leave_one_out, strict=True)]
        table, notes = _table(terms, estimates, found)
        return table, failed, redrawn_notes(failed) + notes


def _table(terms: Sequence[str], estimates: Floats, found: list[resampling.Interval]) -> tuple[pd.DataFrame, list[str]]:
    table = pd.DataFrame(found).assign(term=terms, estimate=estimates, statistic=np.nan, df=np.nan)
    bounded = [term for term, interval in zip(terms, found, strict=True) if interval.p_is_bound]
    notes = [f"No resample reached zero for {', '.join(bounded)}, so p is less than the value shown."]
    return table[TERM_COLUMNS], notes if bounded else []
