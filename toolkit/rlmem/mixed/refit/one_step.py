"""The fit without each participant, approximated by one Newton step from the fit with everyone.

The step is (H - Hᵢ)⁻¹gᵢ in all parameters, where gᵢ and Hᵢ are the gradient and curvature of that person's own
likelihood. So each person costs only a pass over their rows. Effects that people share, such as those of items, are
there taken as known functions of the parameters.
"""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.mixed.engine.algebra.factorise import cholesky, invert_triangle
from rlmem.mixed.engine.algebra.layout import Factor, Layout
from rlmem.mixed.engine.algebra.random_matrix import RandomMatrix
from rlmem.mixed.engine.covariance import Parameters
from rlmem.mixed.engine.laplace import Laplace, LaplacePoint
from rlmem.mixed.engine.optimiser import PRECISE, inverse_root
from rlmem.mixed.engine.problem import Problem
from rlmem.mixed.engine.rows import NormalRows
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.arrays import Arrays, level_values
from rlmem.mixed.model.model import Model
from rlmem.mixed.native import quiet_arithmetic, standardised_problem

DIFFERENCE, TOLERANCE = 1e-5, 1e-4
# The weight of a row that is there only so that every level of an ordinal outcome occurs.
WEIGHTLESS = 1e-30


class Steps(NamedTuple):
    """What leaving out each person does to some combinations of coefficients. It is blank where there is no step.

    Attributes:
        shifts: The changes of the estimates, and `widenings` the factors on their errors (people, combinations).
        lengths: Each person's step in all parameters together, in standard errors.
    """

    shifts: Floats
    widenings: Floats
    lengths: Floats


@quiet_arithmetic()
def one_steps(model: Model, estimates: Estimates, people: Integers, weights: Floats) -> Steps:
    """`people` numbers the rows' participants, and `weights` (k, names) gives the combinations."""
    count = int(people.max()) + 1
    blank = np.full((count, len(weights)), np.nan)
    steps = Steps(blank, blank.copy(), np.full(count, np.nan))
    # Correlated errors and separation tie a person's rows to more than the parameters.
    if model.ar1 is not None or model.separation:
        return steps
    problem, transform, _ = standardised_problem(model)
    rows = _Rows(model, estimates)
    try:
        whole = _Whole(rows.whole(problem), model.arrays.blocks)
    except np.linalg.LinAlgError:
        return steps
    parts, weights = _Parts(model.arrays, rows, whole, people), weights @ transform
    before = _errors(whole.precision, weights)
    for person in range(count):
        with suppress(np.linalg.LinAlgError):
            step, length, precision = whole.without(parts.of(person))
            steps.widenings[person] = _errors(precision, weights) / before
            steps.shifts[person], steps.lengths[person] = rows.unit * weights @ step, length
    return steps


def _errors(precision: Floats, weights: Floats) -> Floats:
    return np.linalg.norm(invert_triangle(cholesky(precision)) @ weights.T, axis=0)


class _Rows:
    """The model's likelihood as a sum over rows, with coefficients in this `unit`.

    A linear model's own objective has its coefficients profiled out, which one person's rows would not allow. So it
    is taken as a generalised model of its residuals. `padding` are further rows that every part must have.
    """

    def __init__(self, model: Model, estimates: Estimates) -> None:
        self.family, self.order, self.normal = model.family, model.arrays.order, None
        self.unit, self.padding = 1.0, np.empty(0, dtype=np.intp)
        outcome, n = model.outcome, model.design.n
        weights = np.ones(n) if outcome.weights is None else outcome.weights
        if (sd := model.family.additive_sd(estimates)) is not None:
            self.unit = sd / float(np.sqrt(weights.mean()))
            residuals = outcome.values - estimates.linear_predictor(model.design, {})
            self.normal = residuals / self.unit, weights / weights.mean()
        elif outcome.levels:
            examples = np.unique(outcome.values, return_index=True)[1]
            padded = outcome.take(np.append(np.arange(n), examples))
            padded = replace(padded, weights=np.append(weights, np.full(len(examples), WEIGHTLESS)))
            self.family, self.padding = replace(model.family, outcome=padded), n + np.arange(len(examples))

    def whole(self, problem: Problem) -> Laplace:
        return self.part(replace(problem, offset=np.zeros(len(self.order))) if self.normal else problem, self.order)

    def part(self, problem: Problem, rows: Integers) -> Laplace:
        if self.normal:
            return Laplace(NormalRows(*(column[rows] for column in self.normal)), problem)
        objective = self.family.objective(problem, rows)
        assert isinstance(objective, Laplace)
        return objective


class _Part(NamedTuple):
    """One person's derivatives: the `gradient` in all parameters, apart from what their own random effects add through
    the `slope` in Σ, and the `curvature` in the same."""

    gradient: Floats
    slope: Floats
    curvature: Floats


class _Whole:
    """The optimum with everyone. Its parameters are the free ones, then θ.

    Attributes:
        precision: That of the coefficients, which stand at `own` among the parameters.
        effects: The random effects b.
        spread: The `inverse_root` of the Hessian.
        precision_slopes, effect_slopes: Derivatives in the parameters, along the last axis.
    """

    def __init__(self, objective: Laplace, blocks: list[slice]) -> None:
        optimum = objective.optimum(blocks, thorough=False)
        if not optimum.converged:
            raise np.linalg.LinAlgError("There is no optimum to step from.")
        free = optimum.point.free
        self.objective, self.own = objective, slice(len(objective.likelihood.dispersions), len(free))
        self.parameters = Parameters(blocks, optimum.factor @ optimum.factor.T)
        self.point = objective.evaluate(free, self.parameters.factor(self.parameters.start), None, PRECISE)
        centre = self._measures(self.point)
        slopes = []
        for step in DIFFERENCE * np.eye(len(centre[0])):
            factor = self.parameters.factor(self.parameters.start + step[len(free) :])
            moved = self._measures(objective.evaluate(free + step[: len(free)], factor, self.point, PRECISE))
            slopes.append([(after - before) / DIFFERENCE for after, before in zip(moved, centre, strict=True)])
        _, self.precision, self.effects = centre
        hessian, self.precision_slopes, self.effect_slopes = (np.stack(each, -1) for each in zip(*slopes, strict=True))
        self.spread = inverse_root((hessian + hessian.T) / 2)

    def without(self, part: _Part) -> tuple[Floats, float, Floats]:
        """The change of the coefficients, the length of the whole step, and their new precision."""
        own, spread = self.own, self.spread
        gradient = part.gradient.copy()
        gradient[own.stop :] += self.parameters.gradient(replace(self.point, slope=part.slope))
        lost = part.curvature[own, own]
        kept = invert_triangle(cholesky(np.eye(len(spread)) - spread[:, own] @ lost @ spread[:, own].T))
        in_errors = kept.T @ kept @ spread @ gradient
        step = in_errors @ spread
        # A person who alone informs some coefficient pulls on nothing, and yet the fit cannot do without them.
        length = max(float(np.linalg.norm(in_errors)), float(np.linalg.norm(kept, 2)) ** 2 - 1)
        return step[own], length, self.precision + self.precision_slopes @ step - lost

    def _measures(self, point: LaplacePoint) -> tuple[Floats, Floats, Floats]:
        gradient = np.append(point.gradient, self.parameters.gradient(point))
        effects = point.layout.transform(point.factor, point.modes)
        return gradient, self.objective.curvature(point)[self.own, self.own], effects


class _Parts:
    """Each person's own likelihood, with those random effects whose levels are theirs alone."""

    def __init__(self, arrays: Arrays, rows: _Rows, whole: _Whole, people: Integers) -> None:
        objective, point, layout = whole.objective, whole.point, arrays.z.layout
        self.order, self.rows, self.problem, self.point = arrays.order, rows, objective.problem, point
        self.places = np.split(np.argsort(people[arrays.order], kind="stable"), np.cumsum(np.bincount(people))[:-1])
        self.factors, terms, shared = [], list[int](), np.zeros(layout.size)
        for number, (factor, span) in enumerate(zip(arrays.factors, layout.spans, strict=True)):
            if level_values(factor.codes, factor.levels, people) is None:
                shared[layout.positions(number)] = 1
            else:
                self.factors.append(factor)
                terms += range(span.start, span.stop)
        self.terms = np.ix_(terms, terms)
        self.offset = arrays.z.expand(shared * whole.effects, objective.offset)
        moves = whole.effect_slopes.T
        self.x, self.free, self.onto = objective.x, point.free, np.eye(len(moves), len(point.free))
        if shared.any():
            # The shared effects follow each parameter. What that does to η enters as a further predictor.
            self.x = np.vstack([self.x, *(arrays.z.expand(shared * move) for move in moves)])
            self.free = np.append(self.free, np.zeros(len(moves)))
            self.onto = np.hstack([self.onto, np.eye(len(moves))])

    def of(self, person: int) -> _Part:
        places, padding = self.places[person], self.rows.padding
        rows = np.append(self.order[places], padding)
        places = np.append(places, np.full(len(padding), places[0]))
        factors = []
        for factor in self.factors:
            levels, codes = np.unique(factor.codes[self.order[places]], return_inverse=True)
            factors.append(Factor(codes, len(levels), factor.values[:, self.order[places]]))
        layout = Layout.of(factors)
        order = np.argsort(layout.slots[0][factors[0].codes], kind="stable")
        z, places = RandomMatrix.of(layout, factors, order), places[order]
        problem = replace(self.problem, x=self.x.take(places, axis=1), z=z, offset=self.offset[places])
        objective = self.rows.part(problem, rows[order])
        objective.start = self.free
        point = objective.evaluate(self.free, self.point.factor[self.terms], None, TOLERANCE)
        slope = np.zeros(self.point.slope.shape)
        slope[self.terms] = point.slope
        return _Part(self.onto @ point.gradient, slope, self.onto @ objective.curvature(point) @ self.onto.T)
