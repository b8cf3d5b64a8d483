"""People with far more rows than the design gives, as after a second attempt or when two people share an ID."""

from collections.abc import Iterable

import pandas as pd

from rlmem.core.wording import count, name_values

FEWEST_PEOPLE = 5
# The design gives a number of rows if this share of people have just so many.
USUAL_SHARE = 0.7
SURPLUS = 1.25


def surplus_rows(data: pd.DataFrame, participants: Iterable[str]) -> list[str]:
    """A warning for each of the columns `participants` that has such people."""
    warnings = []
    for column in filter(data.__contains__, participants):
        rows = data[column].value_counts(sort=False)
        rows = rows[rows > 0]
        if len(rows) < FEWEST_PEOPLE:
            continue
        usual = int(rows.mode().max())
        surplus = rows[rows >= SURPLUS * usual]
        if len(surplus) and (rows == usual).mean() >= USUAL_SHARE:
            most = f"{'up to ' if surplus.nunique() > 1 else ''}{surplus.max():,}"
            warnings.append(
                f"Most participants have {count(usual, 'row')}, but there are {most} for "
                f"{name_values(column, surplus.index)}. Check that nobody took part twice or shares an ID."
            )
    return warnings
