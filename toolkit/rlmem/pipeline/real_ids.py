"""Expressions that name participants: they mean the IDs in the files, and each must be somebody's."""

import pandas as pd

from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.id_names import names_people
from rlmem.core.wording import label, name_values
from rlmem.data.keys import canonical
from rlmem.formula import evaluate, expression_columns
from rlmem.formula.syntax import parse
from rlmem.pipeline.steps import Work


def evaluate_with_ids(expression: str, data: pd.DataFrame, work: Work, notes: list[str] | None) -> pd.Series:
    """`evaluate`, as if no ID had been replaced. A copy of a column of IDs keeps the replacements."""
    real = work.real_ids
    replaced = [name for name in expression_columns(expression) if name in real and name in data]
    originals = {
        name: data[name].astype(object).map(lambda code, ids=real[name]: ids.get(code, code)) for name in replaced
    }
    as_filed = with_columns(data, originals) if originals else data
    values = evaluate(expression, as_filed, notes)
    if work.sources or work.id_columns:  # a repetition has neither, and may be on other people
        _require_somebody(expression, as_filed, work)
    for ids in originals.values():
        known = values.notna()
        if values.dtype.kind != "b" and (values[known].map(label).astype(str) == ids[known].map(label)).all():
            return data[ids.name].where(known)
    return values


def _require_somebody(expression: str, data: pd.DataFrame, work: Work) -> None:
    """A mistyped ID would leave its owner in the analysis. One that only other tables have is no mistake."""
    for node in parse(expression, "expression").walk():
        if not node.is_operator("==", "!=", "%in%"):
            continue
        for column, values in (node.parts, node.parts[::-1]):
            if column.kind != "name" or not (column.value in work.id_columns or names_people(column.value)):
                continue
            for value in values.parts if values.is_call("c") else [values]:
                if value.kind in ("number", "string") and not evaluate(f"{column.text} == {value.text}", data).any():
                    _require_elsewhere(value.value, data[column.value], work)


def _require_elsewhere(value: str, ids: pd.Series, work: Work) -> None:
    named, key = name_values(str(ids.name), [value]), canonical(value)
    tables = [source.data for source in work.sources.values()]
    tables += [table for made in work.made.values() if made.result is None for table in made.tables.values()]
    replaced = work.real_ids
    for table in tables:
        for name in (name for name in table if name in work.id_columns or names_people(name)):
            real = replaced.get(name, {})
            if any(canonical(real.get(found, found)) == key for found in table[name].dropna().unique()):
                return
    advice = "Write the ID as the files have it, not its replacement." if replaced else "Correct it, or remove it."
    raise RlmemError(f"{named} matches nobody in any table. {advice}")
