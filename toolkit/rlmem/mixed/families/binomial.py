"""Successes out of one trial or several."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.result import EVENT_NOTE
from rlmem.core.wording import count, name_values
from rlmem.formula.values import holds_numbers, level_text, read_categories
from rlmem.mixed.engine import kernels
from rlmem.mixed.engine.rows import Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Ends, Lme4Call, Noise
from rlmem.mixed.families.base.generalised import Generalised
from rlmem.mixed.families.base.links import LOGIT, NORMAL_PEAK, PROBIT
from rlmem.mixed.families.base.outcome import Outcome, Response, as_counts, require_values

_TRUTHS = {"1": True, "true": True, "0": False, "false": False}
_TRUTH_CODINGS = ({"0", "1"}, {"false", "true"})


class Binomial(Generalised):
    name = "binomial"
    lme4_name: ClassVar[str | None] = "binomial"
    title = "Binomial"
    links = (LOGIT, PROBIT)
    options: ClassVar[tuple[str, ...]] = ("quadrature", "success")
    mean_name = "probability"
    other_names: ClassVar[tuple[str, ...]] = (
        "logistic",
        "logit",
        "bernoulli",
        "binary",
        "binom",
        "binomal",
        "binominal",
    )
    wider: ClassVar[str | None] = "beta_binomial"

    @classmethod
    def read(cls, response: Response) -> Outcome:
        name, table = response.name, response.design.response
        if not (isinstance(table, pd.DataFrame) and table.shape[1] == 2):
            return _shares(response) or _single_trials(response)
        if response.success is not None:
            raise RlmemError("success: this applies only with one column as the outcome.")
        hits, misses = (as_counts(str(part), column.to_numpy(), response.design.rows) for part, column in table.items())
        empty = int(np.sum(hits + misses == 0))
        note = f"{name} has no trials in {count(empty, 'row')}, which add nothing."
        return Outcome(name, hits, hits + misses, response.weights, notes=(note,) if empty else ())

    def with_values(self, values: Floats, rows: Integers) -> Self:
        family = super().with_values(values, rows)
        successes = as_counts("response", values, rows)
        if (too_many := successes > self.outcome.trials).any():
            raise RlmemError(f"response: row {rows[too_many.argmax()] + 1} has more successes than trials.")
        return family

    @property
    def is_constant(self) -> bool:
        return self.outcome.values.sum() in (0, self.outcome.trials.sum())

    @property
    def has_row_noise(self) -> bool:
        return bool(self.outcome.trials.max() <= 1)

    def ends(self) -> Ends:
        successes = self.outcome.values
        return Ends(successes == 0, successes == self.outcome.trials, ("is a failure", "is a success"))

    @cached_property
    def constant(self) -> float:
        successes, trials = self.outcome.values, self.outcome.trials
        if trials.max() <= 1:
            return 0.0
        return -self.total(special.betaln(successes + 1, trials - successes + 1) + np.log1p(trials))

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        if self.link.name == "probit":
            return _probit_rows(eta, self.outcome.values, self.outcome.trials)
        out = np.empty((4, len(eta)))
        kernels.logistic_rows(eta, self.outcome.values, self.outcome.trials, out)
        loglik, score, weight, slope = out
        return Rows(loglik, score, weight, weight, slope)

    def start(self, x: Floats, offset: Floats) -> Floats:
        successes, trials = self.outcome.values, self.outcome.trials
        rate = successes.sum() / trials.sum()
        centre, deviation = self.link.apply(np.array([rate])), (successes - rate * trials) / np.maximum(trials, 1)
        return x @ (centre + deviation / self.link.slope(np.clip(centre, -1.5, 1.5)) - offset) / len(offset)

    def lme4_call(self, reml: bool, points: int) -> Lme4Call:
        successes = self.outcome.values
        return super().lme4_call(reml, points)._replace(outcome=[successes, self.outcome.trials - successes])

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        return self.outcome.trials * self.link.inverse(eta) * self.link.inverse(-eta)

    def excess_variance(self, eta: Floats, leverage: Floats) -> float:
        trials, share = self.outcome.trials, self.link.inverse(eta)
        missed, variance = self.outcome.values - trials * share, trials * share * (1 - share) * (trials > 1)
        excess = (missed**2 - (1 - 2 * share) * missed) * (trials > 1) - (1 - leverage) * variance
        return self.total(excess) / math.sqrt(2 * self.total(variance**2 * (1 - 1 / np.maximum(trials, 1))) + 1e-12)

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        return generator.binomial(self.outcome.trials.astype(np.int64), self.link.inverse(eta)).astype(float)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        return self.latent_noise()


def _probit_rows(eta: Floats, successes: Floats, trials: Floats) -> Rows:
    size, sign = np.abs(eta), np.copysign(1.0, eta)
    surprises = np.where(sign > 0, trials - successes, successes)
    expected = trials - surprises
    kernel, scaled_tail = np.exp(-(size**2) / 2), special.erfcx(size / math.sqrt(2)) / 2
    likely = 1 - scaled_tail * kernel
    near, far = NORMAL_PEAK * kernel / likely, NORMAL_PEAK / scaled_tail
    # Like lme4, the determinant takes the expected information. For the logit the two kinds are equal.
    information = trials * near * far
    return Rows(
        loglik=expected * np.log(likely) + surprises * (np.log(scaled_tail) - size**2 / 2),
        score=sign * (expected * near - surprises * far),
        weight=expected * near * (near + size) + surprises * far * (far - size),
        laplace_weight=information,
        laplace_slope=sign * information * (far - near - 2 * size),
    )


def _shares(response: Response) -> Outcome | None:
    """Proportions whose weights are their numbers of trials, as R takes them."""
    trials = response.weights
    if trials is None or response.success is not None or not holds_numbers(response.column):
        return None
    shares, rows = response.numbers(), response.design.rows
    if np.isin(shares, (0, 1)).all() or not ((shares >= 0) & (shares <= 1)).all():
        return None
    successes = np.round(shares * trials)
    # Proportions are often stored rounded.
    is_share = (trials == np.round(trials)) & (np.abs(shares - successes / trials) <= 0.00501)
    require_values(response.name, shares, rows, is_share, "proportions of the whole numbers of trials in weights")
    return Outcome(response.name, successes, trials, notes=("The weights are the number of trials in each row.",))


def _single_trials(response: Response) -> Outcome:
    name, value = response.name, read_categories(response.column, response.name)
    levels = list(value.used_levels())
    chosen = _successes(name, levels, response.success)
    others = [level for level in levels if level not in chosen]
    note = f"{EVENT_NOTE}{name_values(name, chosen)}, against {name_values(name, others)}."
    values = value.per_level([level in chosen for level in value.levels])
    return Outcome(name, values, np.ones(len(values)), response.weights, notes=(note,))


def _successes(name: str, levels: list[str], success: object) -> list[str]:
    folded = {level: level.strip().casefold() for level in levels}
    is_truth = any(set(folded.values()) <= pair for pair in _TRUTH_CODINGS)
    if success is None:
        if not is_truth:
            raise RlmemError(
                f"A binomial outcome must be 0/1 or true/false, but the data hold {name_values(name, levels)}. Name "
                "the value that counts as a success with success=..., or give counts as cbind(successes, failures). "
                "Proportions need their numbers of trials, in weights=...."
            )
        return [level for level in levels if _TRUTHS[folded[level]]]
    chosen = []
    for text in map(level_text, as_list(success)):
        truth = _TRUTHS.get(text.casefold())
        found = [level for level in levels if level == text or (is_truth and _TRUTHS[folded[level]] == truth)]
        if not found:
            raise RlmemError(f'success: "{text}" is not a value of "{name}". {suggest(text, levels)}')
        chosen += found
    spellings = {folded[level] for level in chosen}
    if alike := [level for level in levels if level not in chosen and folded[level] in spellings]:
        raise RlmemError(f'success: "{alike[0]}" differs from a success only by spaces or case. Use one spelling.')
    return chosen


FAMILY = Binomial
