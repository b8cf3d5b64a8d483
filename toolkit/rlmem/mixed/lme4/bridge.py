"""`engine="lme4"`: the same model, fitted in R through pymer4.

R gets the matrices that rlmem built, under made-up names, so no text of a user's reaches it.
"""

from importlib.util import find_spec
from typing import Any

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.families.base.family import Lme4Call
from rlmem.mixed.lme4 import r_process
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.standardising import basis_of

MOST_QUADRATURE_POINTS = 100
HOW_TO_GET_R = (
    'engine="lme4" needs R, lme4 and pymer4. In a copy of the rlmem repository, `conda env create -f environment.yml` '
    'builds an environment that has them. With your own R, install the R packages listed there and "rlmem[lme4]". '
    "The default engine needs none of this."
)


def estimate_with_lme4(model: Model) -> Estimates:
    points = model.points
    call = model.family.lme4_call(model.reml, points)
    if model.ar1 or points > MOST_QUADRATURE_POINTS:
        feature = "AR(1) errors" if model.ar1 else f"more than {MOST_QUADRATURE_POINTS} quadrature points"
        raise RlmemError(f"engine: lme4 cannot fit {feature}. Use the default engine.")
    # lme4's finite differences need predictors of unit size. This changes the coefficients' units, not the model.
    basis, parts = model.arrays.basis, _random_parts(model)
    formula, columns = _formula(model, call, parts)
    groups = [f"g{number}" for number in range(len(parts))]
    answer = _ask_r(formula, columns, groups, call.function, call.arguments, call.control)
    size, transform, variation = len(answer["coefficients"]), basis.transform, None
    if len(answer["jacobian"]):
        jacobian = answer["jacobian"].reshape(-1, size, size)
        variances, axes = np.linalg.eigh(answer["parameter_covariance"].reshape(len(jacobian), -1))
        variation = transform @ np.tensordot((axes * np.sqrt(np.maximum(variances, 0))).T, jacobian, 1) @ transform.T
    warnings = [f"lme4 warned: {' '.join(text.split())}" for text in answer["said"]]
    notes = [f"Fitted by {answer['versions'][0]}, through pymer4."]
    if not answer["has_hessian"][0]:
        notes.append(
            "For a singular fit lme4 treats the variances as known, so its standard errors can be smaller than those "
            "of the native engine, which allows for their uncertainty."
        )
    return Estimates(
        coefficients=transform @ answer["coefficients"],
        covariance=transform @ answer["covariance"].reshape(size, size) @ transform.T,
        random=_random_estimates(model, parts, answer),
        loglik=float(answer["loglik"][0]) + (basis.logdet if model.reml else 0) + call.omitted_loglik,
        doubts=tuple(warnings),
        singular=bool(answer["singular"][0]),
        extras=model.family.lme4_extras(float(answer["sigma"][0])),
        variation=variation,
        notes=tuple(notes),
    )


def _random_parts(model: Model) -> list[tuple[int, Floats]]:
    """lme4's random terms: the block that each belongs to, and the map from that block's columns to its own."""
    blocks = enumerate(model.design.random)
    return [(number, each @ basis_of(block.matrix @ each).transform) for number, block in blocks for each in block.sets]


def _formula(model: Model, call: Lme4Call, parts: list[tuple[int, Floats]]) -> tuple[str, dict[str, np.ndarray]]:
    """The formula for R and its columns."""
    design = model.design
    columns = {f"x{index}": column for index, column in enumerate((design.matrix @ model.arrays.basis.transform).T)}
    terms = ["0", *columns]
    for number, (owner, transform) in enumerate(parts):
        block = design.random[owner]
        slopes = {f"z{number}_{index}": column for index, column in enumerate((block.matrix @ transform).T)}
        columns |= {**slopes, f"g{number}": block.codes}
        terms.append(f"(0 + {' + '.join(slopes)} | g{number})")
    if design.offset is not None:
        columns["shift"] = design.offset
        terms.append("offset(shift)")
    if model.outcome.weights is not None:
        columns["weights"] = model.outcome.weights
    outcome = {f"y{index}": column for index, column in enumerate(call.outcome)}
    left = f"cbind({', '.join(outcome)})" if len(outcome) > 1 else "y0"
    return f"{left} ~ {' + '.join(terms)}", columns | outcome


def _ask_r(*arguments: Any) -> dict[str, Any]:
    if find_spec("pymer4") is None:
        raise RlmemError(HOW_TO_GET_R)
    try:
        answer = r_process.ask(arguments)
    except (EOFError, OSError):
        raise RlmemError(f"R crashed, or ran out of memory. {HOW_TO_GET_R}") from None
    if "absent" in answer:
        raise RlmemError(f"{HOW_TO_GET_R} Starting R failed with {answer['absent']}")
    if "failed" in answer:
        raise RlmemError(f"lme4 could not fit this model: {answer['failed']}")
    return answer


def _random_estimates(model: Model, parts: list[tuple[int, Floats]], answer: dict) -> tuple[RandomEstimates, ...]:
    """Cut R's flat arrays into terms, and add up those of each block in the data's units."""
    flat = {name: answer[name] for name in ("random", "effects", "effect_covariances")}

    def take(name: str, *shape: int) -> Floats:
        head, flat[name] = np.split(flat[name], [int(np.prod(shape))])
        return head.reshape(shape)

    estimates = []
    for number, block in enumerate(model.design.random):
        levels, width = len(block.levels), len(block.names)
        covariance, effects, variances = np.zeros((width, width)), np.zeros((levels, width)), np.zeros((levels, width))
        for transform in (transform for owner, transform in parts if owner == number):
            size = transform.shape[1]
            covariance += transform @ take("random", size, size) @ transform.T
            effects += (transform @ take("effects", size, levels)).T
            variances += np.einsum(
                "ij,gjk,ik->gi", transform, take("effect_covariances", levels, size, size), transform
            )
        # lme4 does not give the conditional covariances between its terms, which an effect that spans them needs.
        variances[:, np.sum([each.any(axis=1) for each in block.sets], axis=0) > 1] = np.nan
        estimates.append(RandomEstimates(covariance, effects, np.sqrt(np.maximum(variances, 0))))
    return tuple(estimates)
