"""How a categorical predictor becomes columns, and the checks that its levels are the intended ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rlmem.core.arguments import as_floats, as_list
from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.core.wording import name_values
from rlmem.formula.functions import HIGHEST_DEGREE, orthogonal_polynomials, polynomial_recurrence
from rlmem.formula.syntax import Node
from rlmem.formula.values import Value, as_categories, level_numbers, level_text

CONTRASTS = ("treatment", "sum", "helmert", "poly")
MOST_COLUMNS = 2000
MOST_NUMERALS_AS_LEVELS = 12
_PRINTED_BLANKS = ("nan", "<na>", "#n/a")

Reference = Mapping[str, object] | None
# Codes of your own, by the ending of the column's name: a number for each level, in order or by level.
OwnCodes = Mapping[str, Sequence[float] | Mapping[str, float]]
Contrasts = str | Mapping[str, str | OwnCodes] | None


@dataclass(frozen=True)
class Coding:
    """A factor's levels, and its contrasts (levels x columns) with the ending of each column's name."""

    levels: tuple[str, ...]
    contrasts: Floats
    endings: tuple[str, ...]
    note: str


def check_coding(reference: Reference, contrasts: Contrasts) -> None:
    """Refuse what is wrong with these settings whatever the data."""
    if not isinstance(reference, Mapping | None):
        raise RlmemError('reference: name the predictor too, as in {"condition": "control"}.')
    if not isinstance(contrasts, str | Mapping | None):
        raise RlmemError('contrasts: name the predictor too, as in {"condition": "sum"}.')
    kinds = contrasts.values() if isinstance(contrasts, Mapping) else as_list(contrasts)
    for kind in kinds:
        if isinstance(kind, str):
            require_choice("contrasts", kind.removeprefix("contr."), CONTRASTS)
        elif not (isinstance(kind, Mapping) and kind):
            raise RlmemError(
                'contrasts: name each column of codes, as in {"cue": {"_loss": {"gain": -0.5, "loss": 0.5}}}.'
            )


def choose_codings(
    variables: Sequence[Node], values: Mapping[str, Value], reference: Reference, contrasts: Contrasts
) -> dict[str, Coding]:
    """The coding of each categorical variable, by its text. `values` hold only the rows that are kept."""
    factors = [variable for variable in variables if values[variable.text].kind != "number"]
    check_coding(reference, contrasts)
    everywhere = contrasts if isinstance(contrasts, str) else None
    references = _by_variable("reference", reference, variables, factors)
    kinds = _by_variable("contrasts", None if isinstance(contrasts, str) else contrasts, variables, factors)
    return {
        factor.text: _coding(
            factor, values[factor.text], kinds.get(factor.text, everywhere), references.get(factor.text)
        )
        for factor in factors
    }


def _by_variable(argument: str, given: Reference, variables: Sequence[Node], factors: list[Node]) -> dict[str, object]:
    """A setting by column name or by a variable's text, so that "period" reaches `factor(period)`."""
    chosen: dict[str, object] = {}
    for name, setting in (given or {}).items():
        meant = [factor for factor in factors if name in (factor.text, factor.title) or factor.columns == (name,)]
        if not meant and any(name in variable.columns for variable in variables):
            raise RlmemError(f'{argument}: "{name}" is numeric in the formula. Write factor({name}) to give it levels.')
        if not meant:
            choices = [factor.title for factor in factors]
            raise RlmemError(f'{argument}: "{name}" is not a categorical predictor. {suggest(name, choices)}')
        chosen |= {factor.text: setting for factor in meant}
    return chosen


def _coding(variable: Node, value: Value, kind: object, reference: object) -> Coding:
    name, levels = variable.title, list(as_categories(value).used_levels())
    if len(levels) < 2:
        raise RlmemError(f'"{name}" has only the level "{levels[0]}" in the rows used. Remove it from the formula.')
    if len(levels) > MOST_COLUMNS:
        raise RlmemError(f'"{name}" has {len(levels):,} levels; the limit for a predictor is {MOST_COLUMNS:,}.')
    if isinstance(kind, Mapping):
        if reference is not None:
            raise RlmemError(f'reference: "{name}" has codes of your own, so it has no reference level.')
        return _own_coding(variable, levels, kind)
    default = "poly" if value.kind == "ordered" and reference is None else "treatment"
    kind = default if kind is None else str(kind).removeprefix("contr.")
    if reference is not None:
        level = level_text(reference)
        if kind == "poly":
            raise RlmemError(f'reference: polynomial contrasts for "{name}" have no reference level.')
        if level not in levels:
            raise RlmemError(f'reference: "{level}" is not a level of "{name}". {suggest(level, levels)}')
        levels.remove(level)
        levels.insert(len(levels) if kind == "sum" else 0, level)
    size = len(levels)
    column = column_name(variable)
    endings, listed = [str(index) for index in range(1, size)], name_values(column, levels)
    if kind == "treatment":
        matrix, endings = np.eye(size)[:, 1:], levels[1:]
        how = f"treatment contrasts: each level is compared with the reference, {name_values(column, levels[:1])}"
    elif kind == "sum":
        matrix = np.vstack([np.eye(size - 1), -np.ones(size - 1)])
        how = (
            f"sum contrasts: its numbered terms compare {name_values(column, levels[:-1])} with the mean of all "
            f"levels, and {name_values(column, levels[-1:])} is coded -1"
        )
    elif kind == "helmert":
        matrix = (np.diag(np.arange(size)) - np.triu(np.ones((size, size)), 1))[:, 1:]
        how = f"Helmert contrasts: each level is set against those before it, in the order {listed}"
    else:
        if size > HIGHEST_DEGREE + 1:
            raise RlmemError(f'"{name}" has {size} ordered levels, too many for polynomial contrasts. Set contrasts.')
        scores = np.arange(size, dtype=float)
        matrix = orthogonal_polynomials(scores, *polynomial_recurrence(scores, size - 1))
        endings = [".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, size))][: size - 1]
        how = f"polynomial contrasts (.L is the linear trend, .Q the quadratic) over {listed}"
    return Coding(tuple(levels), matrix, tuple(endings), f'"{name}" has {size:,} levels and {how}.')


def _own_coding(variable: Node, levels: list[str], columns: Mapping) -> Coding:
    """As R's `contrasts(x) <- matrix`: too few columns are filled up with orthogonal ones."""
    name, size = variable.title, len(levels)
    given = np.column_stack([weights_by_level(f'contrasts "{key}"', codes, levels) for key, codes in columns.items()])
    with_mean = np.column_stack([np.ones(size), given])
    if np.linalg.matrix_rank(with_mean / np.abs(with_mean).max(axis=0)) <= len(columns):
        raise RlmemError(
            f'contrasts: "{name}" has {size} levels, so it takes up to {size - 1} columns of codes. None may be '
            "constant or follow from the others."
        )
    rest = np.linalg.qr(with_mean, mode="complete")[0][:, len(columns) + 1 :]
    endings = [*map(str, columns), *map(str, range(len(columns) + 1, size))]
    if len(set(endings)) < len(endings):
        raise RlmemError(f'contrasts: give the columns of "{name}" names that are not numbers.')
    # Codes are not the weights of the comparison that a coefficient makes. Those are the inverse.
    compared = np.round(np.linalg.inv(np.hstack([with_mean, rest]))[1 : len(columns) + 1], 10) + 0.0
    meanings = [f"{key} by {', '.join(f'{x:.3g}' for x in row)}" for key, row in zip(columns, compared, strict=True)]
    note = (
        f'"{name}" has {size:,} levels and codes of your own. Its coefficients weight the means of '
        f"{name_values(column_name(variable), levels)}: {'; '.join(meanings)}."
    )
    return Coding(tuple(levels), np.hstack([given, rest]), tuple(endings), note)


def level_position(argument: str, level: object, levels: list[str]) -> int:
    """Its place among `levels`. A list stands for a combination, as "gain, child" does."""
    key = ", ".join(map(level_text, as_list(level)))
    if key not in levels:
        raise RlmemError(f'{argument}: "{key}" is not among the levels. {suggest(key, levels)}')
    return levels.index(key)


def weights_by_level(argument: str, given: object, levels: list[str]) -> Floats:
    """A number for each level, from a list or by level. One that is not named gets 0."""
    if isinstance(given, Mapping):
        by_position = {level_position(argument, level, levels): weight for level, weight in given.items()}
        given = [by_position.get(position, 0) for position in range(len(levels))]
    weights = as_floats(given).ravel()
    if len(weights) != len(levels) or not weights.any():
        listed = ", ".join(f'"{level}"' for level in levels)
        raise RlmemError(f"{argument} needs a weight for each of {listed}, in a list or by level.")
    return weights


def column_name(variable: Node) -> str:
    """What `name_values` calls it: its column if it has one, since participant IDs can be a predictor too."""
    return variable.columns[0] if len(variable.columns) == 1 else variable.title


def check_lookalikes(variable: Node, value: Value) -> list[str]:
    """Refuse levels that are probably blanks, or one level in several spellings."""
    levels, column = value.used_levels(), column_name(variable)
    stand_ins = [level for level in levels if level.strip().casefold() in _PRINTED_BLANKS]
    if value.kind == "text" and stand_ins:
        raise RlmemError(
            f"{name_values(column, stand_ins)} looks like a blank that was turned into text. Make it blank again, or "
            f"write factor({variable.text}) if it is a real level."
        )
    return check_spellings(column, levels, value.kind != "text", f"write factor({variable.text})")


def check_spellings(column: str, levels: Iterable[str], is_declared: bool, how_to_declare: str) -> list[str]:
    """Refuse levels that differ only by spaces or case. Case may matter in a declared factor, so that gets a note."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(" ".join(level.split()).casefold(), []).append(level)
    notes = []
    for alike in (found for found in spellings.values() if len(found) > 1):
        named = name_values(column, alike)
        if len({" ".join(level.split()) for level in alike}) < len(alike):
            raise RlmemError(f"The levels {named} differ only by spaces. Give them one spelling in the data.")
        if not is_declared:
            raise RlmemError(
                f"The levels {named} differ only by letter case. Give them one spelling in the data, or "
                f"{how_to_declare} if they really differ."
            )
        notes.append(f"The levels {named} differ only by letter case and were kept apart.")
    return notes[:1]


def check_numerals(variable: Node, value: Value, rows: np.ndarray) -> None:
    """Refuse a column of numbers that is stored as text, which would get a coefficient for each value."""
    if value.kind != "text":
        return
    value = value.with_levels(value.used_levels())
    is_numeral = ~np.isnan(level_numbers([level.replace(",", ".") for level in value.levels]))
    if not is_numeral.any():
        return
    in_row = value.per_level(is_numeral) == 1
    as_factor = f"or write factor({variable.text}) if its values are categories"
    if not is_numeral.all() and (in_row.mean() > 0.5 or is_numeral.mean() > 0.5):
        first = int(np.argmin(in_row))
        cell = value.levels[int(value.data[first])]
        raise RlmemError(
            f'"{variable.title}" holds numbers, but row {rows[first] + 1} holds "{cell}". '
            f"Correct or blank such cells, {as_factor}."
        )
    if is_numeral.all() and (len(value.levels) > MOST_NUMERALS_AS_LEVELS or not "".join(value.levels).isdigit()):
        raise RlmemError(f'"{variable.title}" holds numbers as text. Write as.numeric({variable.text}), {as_factor}.')
