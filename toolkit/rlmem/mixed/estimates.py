"""The raw numbers that an engine returns. `fit_model` turns them into a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Flags, Floats
from rlmem.core.numerics.p_values import term_columns
from rlmem.core.numerics.standard_errors import Errors
from rlmem.formula import Design, NewRows


@dataclass(frozen=True)
class RandomEstimates:
    """For one random term: its covariance (terms, terms), and each level's effects and their SDs (levels, terms)."""

    covariance: Floats
    effects: Floats
    effect_sds: Floats

    @cached_property
    def sds(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    @cached_property
    def correlations(self) -> Floats:
        """Blank for a term whose variance is 0."""
        units = np.where(self.sds > 0, self.sds, np.nan)
        return np.minimum(np.maximum(self.covariance / (units[:, None] * units), -1), 1)

    @cached_property
    def factor(self) -> Floats:
        """A matrix Λ with ΛΛ' = covariance, which may be singular."""
        variances, axes = np.linalg.eigh(np.nan_to_num(self.correlations))
        return self.sds[:, None] * (axes * np.sqrt(np.maximum(variances, 0)) @ axes.T)

    def row_variances(self, matrix: Floats) -> Floats:
        """The variance z'Σz that the term adds to each row z of `matrix`."""
        return np.einsum("ni,ni->n", matrix @ self.covariance, matrix)


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """A fit in the units of the data.

    Attributes:
        coefficients, covariance: Over `Model.names`, with 0 for those that are not estimated.
        random: One for each of `design.random`.
        loglik: For REML, the REML criterion over -2.
        extras: The family's dispersions, such as `sigma`, and the `phi` of AR(1) errors.
        uncorrected: The classic covariance, if `covariance` is one that allows for a small sample.
        variation: For t tests, matrices V (k, names, names) such that the sampling variance of the estimated
            c'·covariance·c is Σ (c'Vc)². They are the covariance's derivatives in uncorrelated, standardised
            variance parameters.
        most_df: The observations less the coefficients, where no estimated variance keeps the df below that.
        kenward_roger: `variation` is that of the uncorrected covariance, as their df need it.
        errors: Those of a regression, which take the place of `covariance` and `variation`.
        doubts: The evidence against convergence, and `notes` whatever else the engine has to say.
    """

    coefficients: Floats
    covariance: Floats
    random: tuple[RandomEstimates, ...]
    loglik: float
    singular: bool
    extras: dict[str, float]
    uncorrected: Floats | None = None
    variation: Floats | None = None
    most_df: float = np.inf
    kenward_roger: bool = False
    errors: Errors | None = None
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def converged(self) -> bool:
        return not self.doubts

    def linear_predictor(self, rows: Design | NewRows, effects: Mapping[int, Floats]) -> Floats:
        """η of the rows, with the effects (levels, terms) of some random terms, given by their place in the formula."""
        eta = rows.matrix @ self.coefficients[-rows.matrix.shape[1] :]
        for number, by_level in effects.items():
            block = rows.random[number]
            eta += np.einsum("nj,nj->n", block.matrix, by_level.take(block.codes, axis=0))
            eta[block.codes < 0] = np.nan
        return eta if rows.offset is None else eta + rows.offset

    def fitted_eta(self, design: Design) -> Floats:
        return self.linear_predictor(design, {number: term.effects for number, term in enumerate(self.random)})

    def variances(self, weights: Floats) -> Floats:
        """The variance of each combination of coefficients (k, names)."""
        if self.errors is not None:
            return self.errors.of(weights)[0] ** 2
        return np.maximum(np.einsum("ki,ki->k", weights @ self.covariance, weights), 0)

    @property
    def varying_covariance(self) -> Floats:
        """The covariance that `variation` describes."""
        return self.uncorrected if self.kenward_roger and self.uncorrected is not None else self.covariance

    @property
    def has_df(self) -> bool:
        """Whether its tests are t and F tests."""
        return self.variation is not None if self.errors is None else self.errors.has_df

    def df(self, weights: Floats) -> Floats:
        """The degrees of freedom of each combination (k, names); infinite for a z test."""
        if self.errors is not None:
            return self.errors.of(weights)[1]
        if self.variation is None:
            return np.full(len(weights), np.inf)
        spread = sum(np.einsum("ki,ki->k", weights @ change, weights) ** 2 for change in self.variation)
        variances = np.einsum("ki,ki->k", weights @ self.varying_covariance, weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.minimum(2 * variances**2 / spread, self.most_df)

    def under_null(self, weights: Floats) -> "Estimates":
        """With the covariance by which to test that these combinations are 0. Ordinarily that is no other."""
        return self

    def tests(self, terms: Sequence[str], weights: Floats, lost: Flags | bool = False) -> dict:
        """The `TERM_COLUMNS` of each combination (k, names), blank for those that are `lost`."""
        parts = weights @ self.coefficients, np.sqrt(self.variances(weights)), self.df(weights)
        estimate, se, df = np.where(lost, np.nan, parts)
        return term_columns(terms, estimate, se, df)
