"""What the families share whose likelihood is approximated, by Laplace's method or by quadrature."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError
from rlmem.formula import Design
from rlmem.mixed.engine.laplace import Laplace
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.engine.quadrature import Quadrature
from rlmem.mixed.engine.rows import RowLikelihood
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.family import Family, Lme4Call, Noise

FEW_LEVELS_FOR_WALD = 20
# The Laplace approximation is known to suffer with few single choices per level, or with very different levels.
FEW_ROWS_PER_LEVEL = 5
LARGE_SD = 5
AMPLE_POINTS = 25
OVERDISPERSED = 1.5
# The noise behind a choice under each link: its name, its variance, and that in writing.
_LATENT = {"logit": ("logistic", math.pi**2 / 3, "π²/3 = 3.29"), "probit": ("probit", 1.0, "1")}
# An η this far out stands for an infinite one.
_CERTAIN = 40


class Generalised(Family, RowLikelihood):
    """`title` begins a sentence. `lme4_name` is R's function for the family, if glmer can fit it."""

    title: ClassVar[str]
    lme4_name: ClassVar[str | None] = None
    options: ClassVar[tuple[str, ...]] = ("quadrature",)
    tests = "Wald z tests"
    weight_meaning = "a row counts as w identical rows"

    @property
    def frequencies(self) -> Floats | None:
        return self.outcome.weights

    @property
    def precisions(self) -> Floats | float:
        return 1.0

    @property
    def sizes(self) -> Floats:
        return self.outcome.trials if self.frequencies is None else self.outcome.trials * self.frequencies

    @property
    def observations(self) -> Floats:
        """Under a dispersion, the trials of a row are not independent."""
        return self.sizes / np.maximum(self.outcome.trials, 1) if self.dispersions else self.sizes

    def total(self, values: Floats) -> float:
        """The sum over rows, each as often as it counts."""
        return float(np.sum(values if self.frequencies is None else values * self.frequencies))

    def scores(self, eta: Floats, estimates: Estimates) -> tuple[Floats, Floats]:
        logs = np.log([estimates.extras[name] for name in self.dispersions])
        rows = self.counted_rows(eta, np.append(logs, estimates.coefficients[: len(self.own_coefficients)]))
        return rows.score, rows.weight

    def objective(self, problem: Problem, order: Integers) -> Laplace:
        likelihood = replace(self, outcome=self.outcome.take(order))
        return Quadrature(likelihood, problem) if problem.points > 1 else Laplace(likelihood, problem)

    def lme4_call(self, reml: bool, points: int) -> Lme4Call:
        if self.lme4_name is None:
            raise RlmemError(f"engine: lme4 cannot fit {self.name} outcomes. Use the default engine.")
        arguments = {"family": f'{self.lme4_name}("{self.link.name}")', "nAGQ": str(points)}
        # With quadrature, lme4 reports its log-likelihood less that of the saturated model.
        omitted = self._saturated_loglik() if points > 1 else 0.0
        return Lme4Call("glmer", arguments, [self.outcome.values], "tolPwrss = 1e-12", omitted)

    def _saturated_loglik(self) -> float:
        with np.errstate(divide="ignore"):
            eta = self.link.apply(self.outcome.values / np.maximum(self.outcome.trials, 1))
        return self.constant + float(self.counted_rows(np.clip(eta, -_CERTAIN, _CERTAIN), np.empty(0)).loglik.sum())

    def method(self, model: str, fitted: str, points: int, tests: str) -> str:
        how = f"adaptive Gauss-Hermite quadrature, {points} points" if points > 1 else "Laplace approximation"
        kind = f"{self.title} mixed model with a {self.link.name} link"
        return f"{kind} {model}, {fitted} ({how}); {tests} and 95% intervals."

    def cautions(self, design: Design, estimates: Estimates, points: int) -> list[str]:
        is_coarse = self.has_row_noise and not self.dispersions
        return _approximation_bias(design, estimates, points) if is_coarse else []

    def classic_cautions(self, design: Design, estimates: Estimates, coefficients: int) -> list[str]:
        notes = []
        fewest = min(design.random, key=lambda block: len(block.levels))
        if len(fewest.levels) < FEW_LEVELS_FOR_WALD:
            notes.append(
                f'With only {len(fewest.levels)} levels of "{fewest.group}", z tests are too liberal for effects that '
                'differ between them. The default, inference="small_sample", is not.'
            )
        return notes if self.has_row_noise else notes + self._overdispersion(design, estimates, design.n - coefficients)

    def _overdispersion(self, design: Design, estimates: Estimates, freedom: int) -> list[str]:
        eta = estimates.fitted_eta(design)
        missed = self.outcome.values - self.mean(eta, estimates)
        pearson = missed**2 / np.maximum(self.variance(eta, estimates), 1e-12)
        if (ratio := pearson.sum() / freedom) > max(OVERDISPERSED, 1 + 3 * math.sqrt(2 / freedom)):
            return [
                f"The counts vary {ratio:.1f} times as much as the {self.name} family allows (overdispersion), so "
                f'the standard errors are too small. Set family="{self.wider}".'
            ]
        return []

    def latent_noise(self) -> Noise:
        """The `noise` of choices under a logit or probit link."""
        name, variance, written = _LATENT[self.link.name]
        trials = float(self.outcome.trials.mean())
        note = f"The residual variance is not estimated: it is the fixed {name} constant, {written}"
        if trials == 1:
            return Noise(f"Residual (fixed {name} constant)", variance, (f"{note}.",))
        note += (
            f", divided by the mean of {trials:.3g} trials in a row. So the shares refer to rows, not to single trials."
        )
        return Noise(f"Residual (fixed {name} constant / trials)", variance / trials, (note,))


def _approximation_bias(design: Design, estimates: Estimates, points: int) -> list[str]:
    if points >= AMPLE_POINTS:
        return []
    method = "The Laplace approximation" if points == 1 else f"Quadrature with {points} points"
    single = sum(len(block.names) for block in design.random) == 1
    remedy = f"Check with quadrature={AMPLE_POINTS}." if single else "Treat the estimates with caution."
    for block, term in zip(design.random, estimates.random, strict=True):
        variance = np.einsum("ij,ij->", block.matrix.T @ block.matrix, term.covariance) / design.n
        if variance > LARGE_SD**2:
            cause = f'the levels of "{block.group}" differ so much that many have only one outcome'
        elif points == 1 and design.n < FEW_ROWS_PER_LEVEL * len(block.levels) and variance > 0:
            cause = f'"{block.group}" has fewer than {FEW_ROWS_PER_LEVEL} rows per level'
        else:
            continue
        return [f"{method} can be biased here, since {cause}. {remedy}"]
    return []
