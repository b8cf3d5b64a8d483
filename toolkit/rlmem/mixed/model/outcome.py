"""The outcome as numbers, checked against the family. Nothing is guessed: an ambiguous coding is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError, suggest
from rlmem.core.numerics.least_squares import is_constant
from rlmem.core.result import Mention
from rlmem.core.wording import count, name_values
from rlmem.formula import Design
from rlmem.formula.values import level_numbers, level_text, read_categories, read_column
from rlmem.formula.variables import has_two_values

MOST_CATEGORIES = 150
_TRUTHS = ({"0", "1"}, {"false", "true"})


@dataclass(frozen=True)
class Outcome:
    """A coded outcome, over the rows that are kept.

    Attributes:
        values: Measurements, counts, successes, or ordinal categories counted from 0.
        trials: For a binomial outcome, the number of trials in each row.
        levels: For an ordinal outcome its labels in order, and `cells` the data's own value for each.
    """

    name: str
    values: Floats
    trials: Floats | None = None
    levels: tuple[str, ...] = ()
    cells: tuple[object, ...] = ()
    notes: tuple[str, ...] = ()
    mentions: tuple[Mention, ...] = ()

    @property
    def is_categorical(self) -> bool:
        """Whether each row is a single choice, whose noise has a fixed scale."""
        return bool(self.levels) or (self.trials is not None and self.trials.max() <= 1)

    @property
    def thresholds(self) -> list[str]:
        return [f"{low}|{high}" for low, high in zip(self.levels, self.levels[1:], strict=False)]


def code_outcome(design: Design, family: str, success: object, order: Sequence[object] | None) -> Outcome:
    response = design.response
    if response is None or design.formula.response is None:
        raise RlmemError('The formula needs an outcome on the left of "~".')
    if order is not None and family != "ordinal":
        raise RlmemError('order: this lists the levels of an ordinal outcome. Set family="ordinal", or leave it out.')
    if success is not None and (family != "binomial" or isinstance(response, pd.DataFrame)):
        raise RlmemError('success: this applies only to family="binomial" with one column as the outcome.')
    name = design.formula.response.title
    if isinstance(response, pd.DataFrame):
        if family != "binomial" or response.shape[1] != 2:
            raise RlmemError(f'{name}: write cbind(successes, failures), and set family="binomial".')
        counts = [_counts(str(part), column.to_numpy(), design.rows) for part, column in response.items()]
        outcome = Outcome(name, counts[0], counts[0] + counts[1])
        if empty := int(np.sum(outcome.trials == 0)):
            outcome = replace(outcome, notes=(f"{name} has no trials in {count(empty, 'row')}, which add nothing.",))
    elif family == "binomial":
        outcome = _binary(name, response, success)
    elif family == "ordinal":
        outcome = _ordinal(name, response, order)
    else:
        outcome = _numeric(name, response, design.rows, family)
    spelt = [Mention(column, parts) for column in design.formula.response.columns for parts in _phrases(outcome.levels)]
    return _varying(replace(outcome, mentions=tuple(spelt)))


def _phrases(levels: Sequence[str]) -> list[tuple[str, ...]]:
    """The thresholds, and the order of the levels, as the parts of mentions."""
    if not levels:
        return []
    in_order = ["are ordered ", levels[0], *(part for level in levels[1:] for part in (" < ", level))]
    return [tuple(in_order), *(("", low, "|", high) for low, high in pairwise(levels))]


def with_values(outcome: Outcome, family: str, values: Floats, rows: Integers) -> Outcome:
    """The same outcome with other coded values, such as simulated ones."""
    if not np.isfinite(values).all():
        row = rows[np.argmin(np.isfinite(values))] + 1
        raise RlmemError(f"response: row {row} is blank or is no value of the outcome, but the fit uses that row.")
    if family != "gaussian":
        _counts("response", values, rows)
    if outcome.trials is not None and (values > outcome.trials).any():
        raise RlmemError(
            f"response: row {rows[np.argmax(values > outcome.trials)] + 1} has more successes than trials."
        )
    if outcome.levels:
        seen = np.bincount(values.astype(np.int64), minlength=len(outcome.levels))
        if not seen.all():
            raise RlmemError(f'response: the level "{outcome.levels[seen.argmin()]}" never occurs.')
    return _varying(replace(outcome, values=np.ascontiguousarray(values, dtype=float)))


def _varying(outcome: Outcome) -> Outcome:
    values, trials = outcome.values, outcome.trials
    if is_constant(values) if trials is None else values.sum() in (0, trials.sum()):
        raise RlmemError(f'The outcome "{outcome.name}" is the same in every row used, so there is nothing to model.')
    return outcome


def _numeric(name: str, response: pd.Series, rows: Integers, family: str) -> Outcome:
    value = read_column(response, name)
    values = value.per_level(level_numbers(value.levels)) if value.has_levels else value.data.copy()
    for row in np.flatnonzero(np.isnan(values))[:1]:
        raise RlmemError(
            f'The outcome "{name}" must hold numbers, but row {rows[row] + 1} holds "{response.iloc[row]}". '
            'For categories, set family="binomial" or "ordinal".'
        )
    if family == "poisson":
        return Outcome(name, _counts(name, values, rows))
    notes = []
    if has_two_values(values):
        notes.append(f'"{name}" takes only two values, yet the model is linear. It may need family="binomial".')
    return Outcome(name, values, notes=tuple(notes))


def _counts(name: str, values: Floats, rows: Integers) -> Floats:
    whole = np.round(values)
    for row in np.flatnonzero((whole < 0) | (np.abs(values - whole) > 1e-7))[:1]:
        raise RlmemError(
            f'"{name}" must hold counts (whole numbers, 0 or more), but row {rows[row] + 1} holds {values[row]:g}.'
        )
    return whole


def _binary(name: str, response: pd.Series, success: object) -> Outcome:
    value = read_categories(response, name)
    levels = list(value.used_levels())
    folded = {level: level.strip().casefold() for level in levels}
    is_truth = any(set(folded.values()) <= pair for pair in _TRUTHS)
    if success is None:
        if not is_truth:
            raise RlmemError(
                f"A binomial outcome must be 0/1 or true/false, but the data hold {name_values(name, levels)}. Name "
                "the value that counts as a success with success=..., or give counts as cbind(successes, failures)."
            )
        chosen = [level for level in levels if folded[level] in ("1", "true")]
    else:
        chosen = []
        for text in map(level_text, as_list(success)):
            truth = {"1": 1, "true": 1, "0": 0, "false": 0}.get(text.casefold()) if is_truth else None
            found = [level for level in levels if level == text or (folded[level] in ("1", "true")) == truth]
            if not found:
                raise RlmemError(f'success: "{text}" is not a value of "{name}". {suggest(text, levels)}')
            chosen += found
        spellings = {level_text(level).strip().casefold() for level in chosen}
        for level in (level for level in levels if level not in chosen and folded[level] in spellings):
            raise RlmemError(f'success: "{level}" differs from a success only by spaces or case. Use one spelling.')
    others = [level for level in levels if level not in chosen]
    note = f"The model is for the probability of {name_values(name, chosen)}, against {name_values(name, others)}."
    values = value.per_level([level in chosen for level in value.levels])
    return Outcome(name, values, np.ones(len(values)), notes=(note,))


def _ordinal(name: str, response: pd.Series, order: Sequence[object] | None) -> Outcome:
    value = read_categories(response, name)
    used = value.used_levels()
    if len(used) > MOST_CATEGORIES:
        raise RlmemError(
            f'"{name}" has {len(used):,} different values; an ordinal outcome may have {MOST_CATEGORIES}. '
            'For a continuous one, use family="gaussian".'
        )
    if order is not None:
        if not isinstance(order, list | tuple | np.ndarray | pd.Index | range):
            raise RlmemError('order: list the levels from lowest to highest, as in ["low", "medium", "high"].')
        declared = [level_text(level) for level in order]
        if len(set(declared)) < len(declared):
            raise RlmemError("order: a level is listed twice.")
        if missing := [level for level in used if level not in declared]:
            raise RlmemError(f"order: {name_values(name, missing)} occurs in the data but is not listed.")
    elif value.kind == "ordered" or pd.api.types.is_numeric_dtype(response):
        declared = list(value.levels)
    elif len(set(numbers := level_numbers(used))) == len(used) and np.isfinite(numbers).all():
        declared = [used[index] for index in np.argsort(numbers)]
    else:
        raise RlmemError(
            f"The order of {name_values(name, used)} is not known. List the levels from lowest to highest with "
            "order=[...], or make the column an ordered categorical."
        )
    levels = [level for level in declared if level in used]
    values = value.with_levels(levels).data
    notes = [
        f'The levels of "{name}" are ordered {" < ".join(levels)}. A positive coefficient makes higher levels more '
        "likely: P(level k or lower) = F(threshold k − linear predictor)."
    ]
    if unused := [level for level in declared if level not in used]:
        notes.append(f"No row has {name_values(name, unused)}, so there is no threshold for it.")
    cells = tuple(response.iloc[np.unique(values, return_index=True)[1]].tolist())
    return Outcome(name, values, levels=tuple(levels), cells=cells, notes=tuple(notes))
