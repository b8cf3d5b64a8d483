"""Separation: predictors that settle the outcome of some rows, so that their coefficients have no finite estimate."""

from dataclasses import dataclass

import numpy as np

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count, name_values
from rlmem.formula import Design
from rlmem.formula.values import read_categories
from rlmem.mixed.engine import kernels
from rlmem.mixed.families.base.family import Family
from rlmem.mixed.model.arrays import Arrays
from rlmem.mixed.model.standardising import Basis, basis_of, depends_on

MOST_STEPS = 100
# On the scale of any link, an outcome this far out is certain to double precision.
CERTAIN = 60


@dataclass(frozen=True)
class Separation:
    """The limit that the fit tends to: the settled rows are certain, and the others decide what remains.

    Attributes:
        basis: Of the fixed effects in the other rows.
        unbounded: (p, d). The directions in which the coefficients have no estimate.
        far: Coefficients that make the settled rows certain and leave the others alone.
    """

    settled: Flags
    basis: Basis
    unbounded: Floats
    far: Floats
    note: str


def find_separation(design: Design, arrays: Arrays, family: Family) -> Separation | None:
    """The separation in a model of counts or categories, if there is any."""
    outcome, ends = family.outcome, family.ends()
    if ends is None:
        return None
    # Only a row at an end of its range can be settled. Any other must keep a finite linear predictor.
    shares, trials = np.where(ends.lowest, 0, np.where(ends.highest, 1, 0.5)), np.minimum(outcome.trials, 1)
    diverged = _diverging_fit(arrays.x, shares[arrays.order], trials[arrays.order])
    if diverged is None:
        return None
    coefficients, extreme = arrays.basis.transform @ diverged[0], np.empty(design.n, dtype=bool)
    extreme[arrays.order] = diverged[1]
    known = arrays.basis.kept
    if not design.matrix[~extreme].any():
        raise RlmemError(
            f'The predictors tell "{outcome.name}" exactly (complete separation), so no effect has a finite estimate. '
            f"{_culprits(design, ends.sayings, shares, extreme)}Remove the predictor that gives it away."
        )
    basis = basis_of(design.matrix[~extreme])
    unbounded = basis.null[:, known[~basis.kept]]
    settled = extreme & (trials > 0) & depends_on(unbounded, design.matrix)
    if not unbounded.size:
        return None
    far = unbounded @ coefficients[known & ~basis.kept]
    names = [name for name, moves in zip(design.names, unbounded, strict=True) if moves.any()]
    distances = (design.matrix[settled] @ far) * (2 * shares[settled] - 1)
    if not settled.any() or distances.min() <= 0:
        raise RlmemError(f"No row has information on {', '.join(names)} (separation, or no trials). Remove the term.")
    finding = f"There is separation: the predictors settle the outcome of {count(int(settled.sum()), 'row')}. "
    finding += _culprits(design, ends.sayings, shares, settled)
    if fault := family.separation_fault(settled):
        raise RlmemError(finding + fault)
    note = (
        f"{finding}So there is no finite estimate, interval or p value for {', '.join(names)}; the other estimates "
        "come from the remaining rows. Merge or leave out such a level, or test it by comparing models."
    )
    return Separation(settled, basis, unbounded, far * CERTAIN / distances.min(), note)


def _diverging_fit(x: Floats, shares: Floats, trials: Floats) -> tuple[Floats, Flags] | None:
    """Fit a plain logistic regression. If it may be diverging, return where it stopped and the rows it is sure of.

    Once a Newton step moves no row by 1 or more, the residuals that it predicts keep their signs and are orthogonal to
    every predictor. That proves that there is no separation (Stiemke's lemma), usually at the second step.
    """
    coefficients, eta = np.zeros(len(x)), np.zeros(len(shares))
    rows, successes = np.empty((4, len(eta))), shares * trials
    kernels.logistic_rows(eta, successes, trials, rows)
    for _ in range(MOST_STEPS):
        gradient, loglik = x @ rows[1], rows[0].sum()
        step, _, rank, _ = np.linalg.lstsq((x * rows[2]) @ x.T, gradient, rcond=1e-15)
        change = step @ x
        if np.abs(change).max(initial=0) < 0.9 and rank == len(x):
            return None
        if gradient @ step < 1e-8:
            break
        for size in 0.5 ** np.arange(30):
            kernels.logistic_rows(eta + size * change, successes, trials, rows)
            if rows[0].sum() >= loglik:
                break
        coefficients, eta = coefficients + size * step, eta + size * change
    return coefficients, rows[2] < 1e-6


def _culprits(design: Design, sayings: tuple[str, str], shares: Floats, settled: Flags) -> str:
    """Sentences that name the levels, or cells of an interaction, in which the outcome never varies."""
    sentences, explained = list[str](), ~settled
    for term in design.formula.fixed.terms:
        columns = list(dict.fromkeys(column for variable in term for column in variable.columns))
        present = [read_categories(design.data[name], name) for name in columns if name in design.data]
        if not present or any(len(value.levels) > design.n / 2 for value in present):
            continue
        cells, which = np.unique(np.column_stack([value.data for value in present]), axis=0, return_inverse=True)
        for number in np.unique(which[~explained])[:50]:
            rows = which == number
            if settled[rows].all() and np.ptp(shares[rows]) == 0 and len(sentences) < 10:
                where = (name_values(v.name, [v.levels[int(at)]]) for v, at in zip(present, cells[number], strict=True))
                sentences.append(f"Every row with {' and '.join(where)} {sayings[int(shares[rows][0])]}. ")
                explained = explained | rows
    return "".join(sentences)
