"""The native engine: maximise a model's likelihood, and bring the optimum back to the data's units."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.parallel.worker_state import one_blas_thread
from rlmem.mixed.engine.optimiser import Optimum
from rlmem.mixed.engine.problem import Correction, Problem, Solution, UnboundedError
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.model.arrays import Arrays, standardised
from rlmem.mixed.model.model import Model


@contextmanager
def quiet_arithmetic() -> Iterator[None]:
    """One BLAS thread, which is quickest for small matrices, and no warnings from steps that overshoot."""
    with one_blas_thread, np.errstate(all="ignore"):
        yield


@quiet_arithmetic()
def estimate(model: Model, is_refit: bool = False) -> Estimates:
    """A refit is one of many. It gives the random terms' covariances, but no effects of single levels."""
    arrays = model.arrays
    problem, transform, far = standardised_problem(model, is_refit)
    objective = model.family.objective(problem, arrays.order)
    try:
        optimum = objective.optimum(arrays.blocks, arrays.may_have_several_peaks(objective.second_peak_is_rare))
        solution = objective.solution(optimum)
        covariance, variation, most_df = Correction(solution.covariance, solution.variation)
        if model.is_corrected:
            inference = model.settings.inference
            covariance, variation, most_df = objective.corrected(optimum, solution, arrays.blocks, inference)
    except UnboundedError as error:
        raise RlmemError(_unbounded(model, transform @ error.directions)) from None
    except np.linalg.LinAlgError:
        raise RlmemError(
            f'The likelihood of this model cannot be computed: the predictors and groups give "{model.outcome.name}" '
            "almost exactly, or an offset or a value is extreme. Check the data, or simplify the model."
        ) from None
    return Estimates(
        coefficients=transform @ solution.coefficients + far,
        covariance=transform @ covariance @ transform.T,
        random=_random(arrays, optimum, solution, is_refit),
        loglik=-optimum.point.value + (arrays.basis.logdet if model.reml else 0),
        singular=optimum.singular,
        extras=solution.extras,
        uncorrected=transform @ solution.covariance @ transform.T if model.is_corrected else None,
        variation=None if variation is None else transform @ variation @ transform.T,
        most_df=most_df,
        kenward_roger=model.settings.inference == "kenward_roger",
        doubts=solution.doubts,
    )


def standardised_problem(model: Model, is_refit: bool = False) -> tuple[Problem, Floats, Floats]:
    """The engine's problem, and the map `transform @ fitted + far` from its coefficients to the model's."""
    arrays, matrix, separation = model.arrays, model.design.matrix, model.separation
    x, transform, far = arrays.x, arrays.basis.transform, np.zeros(matrix.shape[1])
    if separation:
        transform, far = separation.basis.transform, separation.far
        x = standardised(matrix, transform, arrays.order)
    x, transform, far = model.family.parametrise(x, transform, far)
    problem = Problem(
        x=x,
        z=arrays.z,
        offset=arrays.offset,
        gaps=arrays.gaps,
        reml=model.reml,
        points=model.points,
        from_laplace=model.settings.quadrature is None,
        is_refit=is_refit,
        limit=(matrix @ separation.far)[arrays.order] if separation else 0.0,
        open_rows=~separation.settled[arrays.order] if separation else True,
    )
    return problem, transform, far


def _unbounded(model: Model, directions: Floats) -> str:
    """Why the likelihood has no maximum, along `directions` (names, k) of the coefficients or in a variance."""
    design, outcome = model.design, model.outcome.name
    if model.family.ends() is None:
        return (
            f'The random effects leave next to no residual variance in "{outcome}", so the model has no finite fit. '
            "Remove a random term, or analyse one row per group."
        )
    moves = np.abs(directions[-len(design.names) :]).sum(axis=1) * design.matrix.std(axis=0)
    names = [name for name, move in zip(design.names, moves, strict=True) if move > 0.1 * moves.max()]
    return (
        f'The values of "{outcome}" are sorted without overlap by {", ".join(names) or "the groups"} (separation), '
        "so the estimates have no finite values. Merge levels of the outcome, or remove that term."
    )


def _random(arrays: Arrays, optimum: Optimum, solution: Solution, is_refit: bool) -> tuple[RandomEstimates, ...]:
    layout, covariance, unit = arrays.z.layout, optimum.factor @ optimum.factor.T, solution.unit
    covariances = [at.transform @ covariance[at.span, at.span] @ at.transform.T for at in arrays.placements]
    if is_refit:
        return tuple(RandomEstimates(own * unit**2, own[:0], own[:0]) for own in covariances)
    effects = layout.by_factor(layout.transform(optimum.point.factor, optimum.point.modes))
    terms = []
    for at, own in zip(arrays.placements, covariances, strict=True):
        slots, span = layout.slots[at.factor][at.levels], layout.spans[at.factor]
        # Given the data, a level's effects have the covariance Σ - ΣTΣ.
        reach = at.transform @ covariance[at.span, span]
        learnt = np.einsum("ij,ijg->gi", reach, np.tensordot(reach, solution.information[at.factor], axes=1))[slots]
        modes = (at.transform @ effects[at.factor][at.within, slots]).T * (own.diagonal() > 0)
        terms.append(RandomEstimates(own * unit**2, modes, unit * np.sqrt(np.maximum(own.diagonal() - learnt, 0))))
    return tuple(terms)
