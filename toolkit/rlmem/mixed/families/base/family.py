"""Everything that depends on the distribution of the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats, Integers
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.least_squares import is_constant
from rlmem.formula import Design
from rlmem.formula.syntax import Node
from rlmem.mixed.engine.laplace import Laplace
from rlmem.mixed.engine.linear import Linear
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families.base.links import Link
from rlmem.mixed.families.base.outcome import Outcome, Response
from rlmem.mixed.families.base.response_scale import Predictor, ResponseScale


class Ends(NamedTuple):
    """The rows at the lowest and at the highest value that they could have, and what a note says of such a row."""

    lowest: Flags
    highest: Flags
    sayings: tuple[str, str]


class Noise(NamedTuple):
    """The residual variance on the link scale, for R-squared."""

    label: str
    variance: float
    notes: tuple[str, ...] = ()


class Lme4Call(NamedTuple):
    """lme4's `function`, with further `arguments` and `control` as R code, and the outcome's columns."""

    function: str
    arguments: dict[str, str]
    outcome: list[Floats]
    control: str = ""
    omitted_loglik: float = 0.0


@dataclass(frozen=True, eq=False)
class Family(ABC):
    """An outcome with its distribution and link. All but the normal one derive from `Generalised`.

    Attributes:
        name: The value of `family=`, and `other_names` what users may call it, in lower case and without punctuation.
        links: Those that it allows, the usual one first.
        options: Which of reml, ar1, quadrature, success and order it takes.
        dispersions: Its positive extra parameters, by their names in `Estimates.extras` and in a fit's summary.
        mean_name: The column of marginal means that holds them on the response scale.
        tests: What its classic tests are called.
        weight_meaning: What a prior weight w does.
        wider: For counts whose mean sets their variance, the name of the family that lets them vary more.
    """

    outcome: Outcome
    link: Link

    name: ClassVar[str]
    other_names: ClassVar[tuple[str, ...]] = ()
    links: ClassVar[tuple[Link, ...]]
    options: ClassVar[tuple[str, ...]]
    dispersions: ClassVar[tuple[str, ...]] = ()
    mean_name: ClassVar[str] = "mean"
    tests: ClassVar[str]
    weight_meaning: ClassVar[str] = "a row's variance is divided by w, as for a mean of w trials"
    wider: ClassVar[str | None] = None

    # The outcome

    @classmethod
    def read(cls, response: Response) -> Outcome:
        values = cls.allowed(response.name, response.numbers(), response.design.rows)
        return Outcome(response.name, values, np.ones(len(values)), response.weights)

    @classmethod
    def allowed(cls, name: str, values: Floats, rows: Integers) -> Floats:
        """The values, after refusing any that the distribution cannot have."""
        return values

    def with_values(self, values: Floats, rows: Integers) -> Self:
        """The same for other coded values, such as simulated ones."""
        if not np.isfinite(values).all():
            row = rows[np.argmin(np.isfinite(values))] + 1
            raise RlmemError(f"response: row {row} is blank or is no value of the outcome, but the fit uses that row.")
        values = self.allowed("response", np.ascontiguousarray(values, dtype=float), rows)
        return replace(self, outcome=replace(self.outcome, values=values))

    def coded(self, column: pd.Series) -> Floats:
        """The numbers for a column like those that `decoded` gives."""
        return numeric_column(column.to_frame("response"), "response")

    def decoded(self, values: pd.Series) -> pd.Series:
        return values

    @property
    def is_constant(self) -> bool:
        return is_constant(self.outcome.values)

    @property
    def has_row_noise(self) -> bool:
        """Whether each row has noise of its own, which a random effect for each row could not be told from."""
        return bool(self.dispersions)

    @property
    def precisions(self) -> Floats | float:
        """What divides each row's variance."""
        return 1.0 if self.outcome.weights is None else self.outcome.weights

    @property
    def sizes(self) -> Floats:
        """The number of observations that each row stands for."""
        return self.outcome.trials

    def ends(self) -> Ends | None:
        """Where predictors could settle the outcome (separation). A continuous outcome has no such values."""
        return None

    def separation_fault(self, settled: Flags) -> str:
        """Why the rest cannot be fitted once these rows are settled, if it cannot."""
        return ""

    # The coefficients: its own, then one for each column of the design

    @property
    def own_coefficients(self) -> list[str]:
        return []

    def estimated(self, kept: Flags) -> Flags:
        """Which coefficients are estimated, given the design's columns that are not aliased."""
        return kept

    def on_design(self, weights: Floats) -> Floats:
        """Combinations of the coefficients (k, names), as those of the design's columns that they rest on."""
        return weights

    def parametrise(self, x: Floats, transform: Floats, far: Floats) -> tuple[Floats, Floats, Floats]:
        """The predictors to fit, and the map `transform @ fitted + far` extended to its own coefficients."""
        return x, transform, far

    # Fitting

    @abstractmethod
    def objective(self, problem: Problem, order: Integers) -> Linear | Laplace:
        """The likelihood, for a problem whose rows are the outcome's in this `order`."""

    @abstractmethod
    def lme4_call(self, reml: bool, points: int) -> Lme4Call: ...

    def lme4_extras(self, sigma: float) -> dict[str, float]:
        """The dispersions, from the `sigma` of lme4's fit."""
        return {}

    # Each row's distribution at η

    def mean(self, eta: Floats, estimates: Estimates) -> Floats:
        return self.link.inverse(eta) * self.outcome.trials

    @abstractmethod
    def variance(self, eta: Floats, estimates: Estimates) -> Floats: ...

    @abstractmethod
    def draw(self, eta: Floats, estimates: Estimates, generator: np.random.Generator) -> Floats: ...

    @abstractmethod
    def scores(self, eta: Floats, estimates: Estimates) -> tuple[Floats, Floats]:
        """The derivative in η of each row's log-likelihood, and the negative of its second derivative."""

    def excess_variance(self, eta: Floats, leverage: Floats) -> float:
        """The z of a score test for the `wider` family, given the share of each row that the fit has absorbed."""
        return 0.0

    def predictions(self, predictor: Predictor, estimates: Estimates) -> pd.DataFrame:
        """The table of `predict` on the response scale."""
        return predictor.through(self.link, estimates)

    def response_scale(self, response: Node) -> ResponseScale | None:
        """What lies between the linear predictor and the data, given the left of the formula."""
        return ResponseScale(self.link, self.mean_name)

    def additive_sd(self, estimates: Estimates) -> float | None:
        """The SD of errors that are added to η, if there are such. Prediction intervals need them."""
        return None

    @abstractmethod
    def noise(self, estimates: Estimates, overall_mean: Callable[[], float]) -> Noise:
        """`overall_mean` fits the model without predictors, and gives its mean of exp(η)."""

    # Wording

    @abstractmethod
    def method(self, model: str, fitted: str, points: int, tests: str) -> str:
        """The sentence for a Methods section, around the `model` (its formula and errors) and how it was `fitted`."""

    def cautions(self, design: Design, estimates: Estimates, points: int) -> list[str]:
        """Notes on what may be wrong with a fit that has so many quadrature `points`."""
        return []

    def classic_cautions(self, design: Design, estimates: Estimates, coefficients: int) -> list[str]:
        """Notes on what only the classic tests get wrong, in a fit with so many estimated `coefficients`."""
        return []
