"""A model that leaves its participants out counts each of their trials as a new person."""

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.id_names import people_columns, words_of
from rlmem.core.participants import find_repeats
from rlmem.mixed.model.model import Model


def require_participants(model: Model, data: pd.DataFrame) -> None:
    design, used = model.design, [*model.design.formula.columns, *model.settings.further_columns]
    if set(used).intersection(people_columns(data)):
        return
    try:
        repeats = find_repeats(data, None, design.rows)
    except RlmemError:  # several columns could be theirs, or some rows have none
        return
    if repeats is None or repeats.column in used or words_of(repeats.column) == "name":
        return
    # Under another name, or by session, a grouping still keeps people apart.
    if any(pd.Series(repeats.person).groupby(block.codes).nunique().max() == 1 for block in design.random):
        return
    raise RlmemError(
        f"The {repeats.description}, which the formula leaves out, so trials would count as people. Add "
        f'(1 | {repeats.column}). To fit the model as it stands, set inference="classic".'
    )
