"""What a check can tell about data that await a fit, by putting made-up numbers in the columns that do."""

import re
from collections.abc import Callable, Collection

import pandas as pd

from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.seeds import stream
from rlmem.pipeline.steps import ROWS
from rlmem.pipeline.table_step import Draft


def foresee(attempt: Callable[[pd.DataFrame], object], draft: Draft, columns: Collection[str]) -> None:
    """Raise the error of an `attempt` if it will come with the real values too: it is about known `columns` alone."""
    if ROWS in draft.pending:
        return
    try:
        attempt(with_made_up_values(draft))
    except RlmemError as error:
        named = [name for name in columns if re.search(rf"(?<![\w.]){re.escape(name)}(?!\w)", str(error))]
        if named and draft.pending.isdisjoint(named):
            raise


def with_made_up_values(draft: Draft) -> pd.DataFrame:
    data, random, made_up = draft.data, stream(0, "check"), {}
    for name in sorted(draft.pending.intersection(data)):
        made_up[name] = pd.Series(random.uniform(size=len(data)), data.index).where(data[name].notna())
    return with_columns(data, made_up)
