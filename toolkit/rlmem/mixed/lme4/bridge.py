"""`engine="lme4"`: the same model, fitted in R through pymer4.

R gets the matrices that rlmem built, under made-up names, so no text of a user's reaches it. It runs in a process of
its own, which is kept for later fits: embedded R fails outside the main thread, prints, and can crash its host.
"""

import atexit
import threading
from concurrent.futures import BrokenExecutor, Executor
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import special

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.mixed.estimates import Estimates, RandomEstimates
from rlmem.mixed.lme4.r_process import fit_in_r
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.standardising import basis_of

MOST_QUADRATURE_POINTS = 100
HOW_TO_GET_R = (
    'engine="lme4" needs R, lme4 and pymer4. In a copy of the rlmem repository, `conda env create -f environment.yml` '
    'builds an environment that has them. With your own R, install the R packages listed there and "rlmem[lme4]". '
    "The default engine needs none of this."
)

_one_at_a_time = threading.Lock()


def estimate_with_lme4(model: Model) -> Estimates:
    _refuse_what_lme4_lacks(model)
    # lme4's finite differences need predictors of unit size. This changes the coefficients' units, not the model.
    basis, parts = model.arrays.basis, _random_parts(model)
    formula, columns = _call(model, parts)
    settings = {"family": model.family, "link": model.link, "reml": model.reml}
    groups = [f"g{number}" for number in range(len(parts))]
    answer = _ask_r(formula, columns, groups, settings | {"quadrature": int(model.settings.quadrature)})
    size, transform, is_linear = len(answer["coefficients"]), basis.transform, model.family == "gaussian"
    variation = None
    if is_linear:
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
        loglik=float(answer["loglik"][0]) + (basis.logdet if model.reml else 0) + _omitted_constant(model),
        doubts=tuple(warnings),
        singular=bool(answer["singular"][0]),
        sigma=float(answer["sigma"][0]) if is_linear else None,
        variation=variation,
        notes=tuple(notes),
    )


def _refuse_what_lme4_lacks(model: Model) -> None:
    lacks = {
        "ordinal outcomes": model.family == "ordinal",
        "AR(1) errors": model.ar1 is not None,
        f"more than {MOST_QUADRATURE_POINTS} quadrature points": model.settings.quadrature > MOST_QUADRATURE_POINTS,
    }
    for feature in (feature for feature, is_asked in lacks.items() if is_asked):
        raise RlmemError(f"engine: lme4 cannot fit {feature}. Use the default engine.")


def _random_parts(model: Model) -> list[tuple[int, Floats]]:
    """lme4's random terms: the block that each belongs to, and the map from that block's columns to its own."""
    parts = []
    for number, block in enumerate(model.design.random):
        unit = np.eye(len(block.names))
        for chosen in [unit] if block.correlated else np.hsplit(unit, len(unit)):
            parts.append((number, chosen @ basis_of(block.matrix @ chosen).transform))
    return parts


def _call(model: Model, parts: list[tuple[int, Floats]]) -> tuple[str, dict[str, np.ndarray]]:
    """The formula for R and its columns."""
    design, outcome = model.design, model.outcome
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
    columns["y"] = outcome.values
    if outcome.trials is not None:
        columns["misses"] = outcome.trials - outcome.values
    return f"{'y' if outcome.trials is None else 'cbind(y, misses)'} ~ {' + '.join(terms)}", columns


@cache
def _r_process() -> Executor:
    from joblib.externals.loky import ProcessPoolExecutor

    # Let go of it while the interpreter is still whole, or its clean-up prints a traceback.
    atexit.register(_r_process.cache_clear)
    return ProcessPoolExecutor(max_workers=1)


def _ask_r(*arguments: Any) -> dict[str, Any]:
    if find_spec("pymer4") is None:
        raise RlmemError(HOW_TO_GET_R)
    try:
        with _one_at_a_time:
            answer = _r_process().submit(fit_in_r, *arguments).result()
    except BrokenExecutor:
        _r_process.cache_clear()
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
        estimates.append(RandomEstimates(covariance, effects, np.sqrt(np.maximum(variances, 0))))
    return tuple(estimates)


def _omitted_constant(model: Model) -> float:
    """With quadrature, lme4 reports its log-likelihood less that of the saturated model."""
    if model.settings.quadrature == 1:
        return 0.0
    y, trials = model.outcome.values, model.outcome.trials
    if trials is None:
        return float(np.sum(special.xlogy(y, y) - y - special.gammaln(y + 1)))
    return float(
        sum(
            sign * np.sum(special.xlogy(k, k) - special.gammaln(k + 1))
            for sign, k in ((1, y), (1, trials - y), (-1, trials))
        )
    )
