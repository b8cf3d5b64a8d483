"""Tables of parameters: reading those given by participant, and laying out our own."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.columns import numeric_column
from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.wording import name_values
from rlmem.learning.models.contract import parameter_tuple
from rlmem.learning.models.extras import EXTRAS
from rlmem.learning.models.specification import Specification, by_parameter
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.task import is_number
from rlmem.learning.task.trials import Trials

GivenParameters: TypeAlias = pd.DataFrame | Mapping[str, float]


def given_parameters(
    given: GivenParameters, specification: Specification, trials: Trials, *, profiled: bool
) -> tuple[Floats, list[str]]:
    """The parameter array of the people in `trials`, and a note on anyone else in the table.

    `given` has a row for each participant, or is one set of values for all. Fixed parameters may be absent, and the
    `profiled` ones are read only if asked for.
    """
    column = trials.task.participant
    fixed = {p.name: p.bounds[0] for p in specification.parameters if not p.free}
    names = specification.names if profiled else specification.names[: len(specification.parameters)]
    if isinstance(given, Mapping):
        for name, value in by_parameter("parameters", given, names).items():
            if not is_number(value):
                raise RlmemError(f'parameters: "{name}" must be one number, not {value!r}. A DataFrame can hold more.')
        given = pd.DataFrame({column: trials.people, **given})
    require_parameter_columns(given, specification, profiled=profiled)

    labels = Labels()
    labels.encode(trials.people)
    codes, size = labels.encode(given[column]), len(trials.people)
    rows_each = np.bincount(codes[codes >= 0], minlength=size)
    if (rows_each > 1).any():
        twice = name_values(column, [labels.values[code] for code in np.flatnonzero(rows_each > 1)])
        raise RlmemError(f"parameters has more than one row for {twice}. Keep one for each participant.")
    others = f"{name_values(column, labels.values[size:])} in parameters had no trials" if labels.values[size:] else ""
    if not rows_each[:size].all():
        raise RlmemError(
            f"parameters has no row for {trials.name(rows_each[:size] == 0)}{others and f', while {others}'}. "
            "Add the rows, or leave these people out of the data."
        )
    rows = np.argsort(codes)[(codes < 0).sum() :][:size]

    values = np.full((size, len(specification.names)), np.nan)
    limits = {p.name: p.bounds for p in specification.parameters}
    for index, name in enumerate(names):
        values[:, index] = numeric_column(given, name)[rows] if name in given else fixed[name]
        low, high = limits.get(name, (0 if name == "sigma" else -np.inf, np.inf))
        if not np.isfinite(values[:, index]).all():
            raise RlmemError(f'parameters has no value of "{name}" for {trials.name(~np.isfinite(values[:, index]))}.')
        outside = beyond_bounds(values[:, index], low, high)
        if outside.any():
            raise RlmemError(
                f'parameters: "{name}" is outside its bounds, {low:g} to {high:g}, for {trials.name(outside)} (first '
                f"{values[outside, index][0]:g}). Check its unit against task.outcome_range, or widen the bounds."
            )
        values[:, index] = values[:, index].clip(low, high)
    return values, [f"Not used: {others}."] if others else []


def require_parameter_columns(given: pd.DataFrame, specification: Specification, *, profiled: bool) -> None:
    needed = [p.name for p in specification.parameters if p.free]
    needed += specification.names[len(specification.parameters) :] if profiled else []
    require_columns(given, [specification.task.participant, *needed], "parameters")
    for extra in EXTRAS:
        if extra in given and extra not in specification.names and extra != "forgone":
            raise RlmemError(
                f'parameters has a column "{extra}", which this model lacks. Add extras=["{extra}"], or drop it.'
            )


def beyond_bounds(values: Floats, low: float, high: float) -> Flags:
    """Which values break their bounds by more than rounding. So 0 passes for a bound of 0.000001."""
    slack = 1e-7 * (high - low) if np.isfinite(high - low) else 0
    return (values < low - slack) | (values > high + slack)


def parameter_columns(specification: Specification, values: Floats) -> dict[str, Any]:
    """The parameters by name, and the model's derived quantities. The last axis of `values` is the parameter."""
    model, columns = specification.model, dict(zip(specification.names, values.T, strict=True))
    p = parameter_tuple(tuple(columns))(*columns.values())
    for name, function in (model.derived or {}).items():
        try:
            with np.errstate(all="ignore"):
                columns[name] = np.broadcast_to(function(p), values.T.shape[1:]).astype(float)
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise RlmemError(
                f'The model "{model.name}" cannot derive "{name}" ({error}). p has {", ".join(p._fields)}, each as an '
                "array, so use NumPy's functions and not those of math."
            ) from None
    return columns
