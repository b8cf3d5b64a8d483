"""Ratings: the cumulative link model P(rank <= k) = F(threshold k - η), whose thresholds replace the intercept."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.core.result import Mention
from rlmem.core.wording import name_values
from rlmem.formula.matrices import INTERCEPT
from rlmem.formula.syntax import Node
from rlmem.formula.values import Value, level_numbers, level_text, read_categories
from rlmem.mixed.engine.rows import ByExtra, Rows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Ends, Noise
from rlmem.mixed.families.base.generalised import Generalised
from rlmem.mixed.families.base.links import LOGIT, NORMAL_PEAK, PROBIT
from rlmem.mixed.families.base.outcome import Outcome, Response
from rlmem.mixed.families.base.response_scale import Predictor, ResponseScale, probability_columns

MOST_CATEGORIES = 150
# Stands for the infinite outer thresholds, so that 0 times it is still 0.
_FAR = 1e12


class Ordinal(Generalised):
    """The outcome's values are ranks, from 1."""

    name = "ordinal"
    title = "Cumulative-link ordinal"
    other_names = ("cumulative", "ordered", "clmm")
    links = (LOGIT, PROBIT)
    options = ("quadrature", "order")
    has_row_noise = True

    @classmethod
    def read(cls, response: Response) -> Outcome:
        name, value = response.name, read_categories(response.column, response.name)
        declared, used = _declared_levels(response, value), value.used_levels()
        if INTERCEPT not in response.design.names:
            raise RlmemError(
                'An ordinal model always has thresholds in place of an intercept. Remove the "0 +" or "- 1".'
            )
        levels = tuple(level for level in declared if level in used)
        ranks = value.with_levels(levels).data + 1
        cells = tuple(response.column.iloc[np.unique(ranks, return_index=True)[1]].tolist())
        in_order = ("are ordered ", levels[0], *(part for level in levels[1:] for part in (" < ", level)))
        notes = [
            f'The levels of "{name}" {"".join(in_order)}. A positive coefficient makes higher levels more likely: '
            "P(level k or lower) = F(threshold k − linear predictor)."
        ]
        if unused := [level for level in declared if level not in used]:
            notes.append(f"No row has {name_values(name, unused)}, so there is no threshold for it.")
        phrases = [in_order, *(("", low, "|", high) for low, high in pairwise(levels))]
        mentions = tuple(Mention(column, parts) for column in response.node.columns for parts in phrases)
        return Outcome(name, ranks, np.ones(len(ranks)), response.weights, levels, cells, tuple(notes), mentions)

    def with_values(self, values: Floats, rows: Integers) -> Self:
        family = super().with_values(values, rows)
        seen = np.bincount(family._categories, minlength=len(self.outcome.levels))
        if not seen.all():
            raise RlmemError(
                f"response: {name_values(self.outcome.name, [self.outcome.levels[seen.argmin()]])} never occurs."
            )
        return family

    def coded(self, column: pd.Series) -> Floats:
        return read_categories(column, "response").with_levels(self.outcome.levels).data + 1

    def decoded(self, values: pd.Series) -> pd.Series:
        codes = values.fillna(0).to_numpy(dtype=int) - 1
        levels = pd.Categorical.from_codes(codes, list(self.outcome.cells), ordered=True)
        return pd.Series(levels, values.index, name=values.name)

    def ends(self) -> Ends:
        ranks, levels = self.outcome.values, self.outcome.levels
        lowest, highest = (f"has {name_values(self.outcome.name, [level])}" for level in (levels[0], levels[-1]))
        return Ends(ranks == 1, ranks == len(levels), (lowest, highest))

    def separation_fault(self, settled: Flags) -> str:
        if len(np.unique(self.outcome.values[~settled])) == len(self.outcome.levels):
            return ""
        return "No other row has that rating. Leave those rows out, or merge it with its neighbour."

    @cached_property
    def own_coefficients(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.outcome.levels)]

    @cached_property
    def _thresholds(self) -> int:
        return len(self.outcome.levels) - 1

    @cached_property
    def _categories(self) -> Integers:
        return self.outcome.values.astype(np.int64) - 1

    def estimated(self, kept: Flags) -> Flags:
        return np.concatenate([np.ones(self._thresholds, dtype=bool), [False], kept[1:]])

    def on_design(self, weights: Floats) -> Floats:
        return np.column_stack([-weights[:, : self._thresholds].sum(axis=1), weights[:, self._thresholds + 1 :]])

    def parametrise(self, x: Floats, transform: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        """The intercept that centring gives moves into the thresholds."""
        own = np.eye(self._thresholds + len(transform), self._thresholds)
        both = np.column_stack([transform[:, 1:], far])
        moved = np.vstack([np.tile(-both[0], (self._thresholds, 1)), np.zeros_like(both[0]), both[1:]])
        return x[1:], np.column_stack([own, moved[:, :-1]]), moved[:, -1]

    def rows(self, eta: Floats, extras: Floats) -> Rows:
        """`by_extra` is in each row's upper threshold. That in its lower one follows, since only distances count."""
        edges = np.concatenate([[-_FAR], extras, [_FAR]])
        high, low = edges[1:].take(self._categories) - eta, edges.take(self._categories) - eta
        # F is symmetric, so the difference can always be taken in the lower tail, where it is precise.
        log_cdf = special.log_expit if self.link.name == "logit" else special.log_ndtr
        larger = log_cdf(np.minimum(high, -low))
        loglik = larger + np.log(-np.expm1(log_cdf(np.minimum(low, -high)) - larger))
        at_high, at_low = self._densities(high, loglik), self._densities(low, loglik)
        first, second, third = (a - b for a, b in zip(at_high, at_low, strict=True))
        weight = first**2 - second
        score_slope = first * at_high[0] - at_high[1]
        upper = ByExtra(at_high[0], score_slope, second * at_high[0] - at_high[2] - 2 * first * score_slope)
        return Rows(loglik, -first, weight, weight, first * (2 * weight - second) + third, upper)

    def _densities(self, at: Floats, loglik: Floats) -> tuple[Floats, Floats, Floats]:
        """The density and its first two derivatives, each over the row's probability."""
        if self.link.name == "probit":
            ratio = NORMAL_PEAK * np.exp(-(at**2) / 2 - loglik)
            return ratio, -at * ratio, (at**2 - 1) * ratio
        odds = np.exp(-np.abs(at))
        ratio = np.exp(-np.abs(at) - loglik) / (1 + odds) ** 2
        slope = np.copysign((1 - odds) / (1 + odds), -at)
        return ratio, slope * ratio, (1.5 * slope**2 - 0.5) * ratio

    def extra_gradient(self, by_extra: Floats, by_eta: Floats) -> Floats:
        return self._by_threshold(by_extra, -by_eta - by_extra)

    def extra_curvature(self, rows: Rows, by_extra: ByExtra) -> tuple[Floats, Iterable[Floats]]:
        categories, upper, lower = self._categories, by_extra.score, rows.weight - by_extra.score
        both = -self.per_count(by_extra.loglik * (rows.score + by_extra.loglik))
        neighbours = np.diag(np.bincount(categories, both)[1:-1], 1)
        own = np.diag(self._by_threshold(upper - both, lower - both)) + neighbours + neighbours.T
        return own, (-upper * (categories == k) - lower * (categories == k + 1) for k in range(self._thresholds))

    def _by_threshold(self, upper: Floats, lower: Floats) -> Floats:
        """Sum what each row contributes to its upper and to its lower threshold."""
        return np.add(np.bincount(self._categories, upper)[:-1], np.bincount(self._categories, lower)[1:], dtype=float)

    def start(self, x: Floats, offset: Floats) -> Floats:
        below = np.cumsum(np.bincount(self._categories, self.frequencies))[:-1] / self.sizes.sum()
        return np.concatenate([self.link.apply(below) + offset.mean(), -x @ offset / len(offset)])

    def _above(self, eta: Floats, estimates: Estimates) -> Floats:
        """Each row's probability of passing each threshold."""
        return self.link.inverse(eta[:, None] - estimates.coefficients[: self._thresholds])

    def mean(self, eta: Floats, estimates: Estimates) -> Floats:
        return self._above(eta, estimates).sum(axis=1) + 1

    def variance(self, eta: Floats, estimates: Estimates) -> Floats:
        above = self._above(eta, estimates)
        return np.maximum(above @ (2 * np.arange(self._thresholds) + 1) - above.sum(axis=1) ** 2, 0)

    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats:
        latent = eta + self.link.apply(generator.random(len(eta)))
        return np.searchsorted(estimates.coefficients[: self._thresholds], latent).astype(float) + 1

    def predictions(self, predictor: Predictor, estimates: Estimates) -> pd.DataFrame:
        levels = Ranks(self.link, "rank", self._thresholds).levels(predictor.eta, predictor.gradients, estimates)
        parts = [
            (share, estimates.variances(gradients) + by_eta**2 * predictor.variance)
            for share, by_eta, gradients in levels
        ]
        probability, variance = (np.ravel(part, order="F") for part in zip(*parts, strict=True))
        columns = {
            "level": list(self.outcome.cells) * len(predictor.eta),
            **probability_columns(probability, np.sqrt(variance), predictor.df.repeat(len(parts))),
        }
        return pd.DataFrame(columns, index=predictor.index.repeat(len(parts)))

    def response_scale(self, response: Node) -> ResponseScale:
        return Ranks(self.link, "rank", self._thresholds)

    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        return self.latent_noise()


@dataclass(frozen=True)
class Ranks(ResponseScale):
    thresholds: int
    is_inverse_link = False

    def levels(self, eta: Floats, gradients: Floats, estimates: Estimates) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Each level's probability F(upper - η) - F(lower - η), with its derivative in η and its gradients."""
        distances = estimates.coefficients[: self.thresholds] - eta[:, None]
        below, above = self.link.inverse(distances), self.link.inverse(-distances)
        from_below, from_above = np.diff(below, prepend=0, append=1), -np.diff(above, prepend=1, append=0)
        probability = np.where(np.pad(distances, ((0, 0), (1, 0))) > 0, from_above, from_below)
        density = np.pad(self.link.slope(distances), ((0, 0), (1, 1)))
        to_threshold = np.pad(np.eye(self.thresholds, gradients.shape[1]), ((1, 1), (0, 0)))
        for k in range(self.thresholds + 1):
            by_eta = density[:, k] - density[:, k + 1]
            by_thresholds = density[:, k : k + 2] * [-1, 1] @ to_threshold[k : k + 2]
            yield probability[:, k], by_eta, by_eta[:, None] * gradients + by_thresholds

    def probabilities(self, linear: Floats, estimates: Estimates) -> list[Floats]:
        # A marginal mean is measured from the mean of the thresholds, where η is not.
        eta, gradients = linear[:, 0] + estimates.coefficients[: self.thresholds].mean(), linear[:, 1:].copy()
        gradients[:, : self.thresholds] = 0
        return [np.column_stack([share, slopes]) for share, _, slopes in self.levels(eta, gradients, estimates)]

    def means(self, linear: Floats, estimates: Estimates) -> Floats:
        return np.sum([rank * level for rank, level in enumerate(self.probabilities(linear, estimates), 1)], axis=0)

    def wording(self, converted: bool) -> str:
        return "the scale of ranks (the lowest level is 1)" if converted else f"the latent {self.link.name} scale"


def _declared_levels(response: Response, value: Value) -> list[str]:
    """The levels from lowest to highest, with any that no row has."""
    name, used = response.name, value.used_levels()
    if len(used) > MOST_CATEGORIES:
        raise RlmemError(
            f'"{name}" has {len(used):,} different values; an ordinal outcome may have {MOST_CATEGORIES}. '
            'For a continuous one, use family="gaussian".'
        )
    if response.order is not None:
        declared = [level_text(level) for level in response.order]
        if missing := [level for level in used if level not in declared]:
            raise RlmemError(f"order: {name_values(name, missing)} occurs in the data but is not listed.")
        return declared
    if value.kind == "ordered" or pd.api.types.is_numeric_dtype(response.column):
        return list(value.levels)
    numbers = level_numbers(used)
    if len(set(numbers)) == len(used) and np.isfinite(numbers).all():
        return [used[index] for index in np.argsort(numbers)]
    raise RlmemError(
        f"The order of {name_values(name, used)} is not known. List the levels from lowest to highest with "
        "order=[...], or make the column an ordered categorical."
    )


FAMILY = Ordinal
