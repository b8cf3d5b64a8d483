"""The error that a user can cause, and the checks that raise it."""

from __future__ import annotations

import difflib
import numbers
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MOST_CHOICES_LISTED = 20


class RlmemError(ValueError):
    """Something is wrong with the user's data, formula or settings. The message says what to change."""

    def __reduce__(self) -> tuple[object, ...]:
        # Unpickling would call a subclass with its message alone, and a multiprocessing.Pool hangs if that fails.
        return BaseException.__new__, (type(self), *self.args), vars(self)

    def _render_traceback_(self) -> list[str]:
        """IPython and Jupyter show this in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that offers the nearest valid name, or lists the valid ones."""
    names = [str(choice) for choice in choices]
    folded = {choice.casefold(): choice for choice in names}
    listed = ", ".join(f'"{choice}"' for choice in names[:MOST_CHOICES_LISTED]) or "none"
    more = ", ..." if len(names) > MOST_CHOICES_LISTED else ""
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    guess = f'Did you mean "{folded[near[0]]}"? ' if near else ""
    return f"{guess}The choices are {listed}{more}."


def require_choice(argument: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a setting that is not one of `choices`."""
    valid = list(choices)
    if value not in valid:
        raise RlmemError(f'{argument}: "{value}" is unknown. {suggest(value, valid)}')


def require_flag(argument: str, value: object) -> None:
    """Refuse anything but true or false, since the text "false" would count as true."""
    import numpy as np

    if not isinstance(value, bool | np.bool_):
        raise RlmemError(f"{argument}: {value!r} must be true or false.")


def require_count(argument: str, value: object, most: int, least: int = 1) -> int:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        raise RlmemError(f"{argument}: {value!r} must be a whole number from {least} to {most:,}.")
    return int(value)


def require_columns(data: pd.DataFrame, columns: Iterable[str], table: str = "the data") -> None:
    """Refuse a table that lacks one of `columns`, or has it twice."""
    import pandas as pd

    if not isinstance(data, pd.DataFrame):
        raise RlmemError(f"Expected a pandas DataFrame for {table}, not {type(data).__name__}.")
    present = list(data.columns)
    for column in columns:
        if column not in present:
            raise RlmemError(f'There is no column "{column}" in {table}. {suggest(column, present)}')
        if present.count(column) > 1:
            raise RlmemError(f'The column "{column}" occurs more than once in {table}. Rename one of them.')
