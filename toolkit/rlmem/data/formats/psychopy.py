"""PsychoPy's rows for instructions and for the ends of loops, which are not trials."""

import re

import numpy as np

from rlmem.data.formats.cell_types import matches
from rlmem.data.formats.sheet import Record, Sheet

_TIMING = re.compile(r".*\.(started|stopped)|thisRow\.t")
_TO_CONTINUE = {"space", "return", "enter"}


def without_idle_rows(sheet: Sheet, record: Record) -> Sheet:
    """Leave out the rows outside the innermost loops that add nothing to the trial beside them."""
    names = [name for name in sheet.columns if name.endswith((".thisN", ".thisTrialN"))]
    loops = [rows for name in names if (rows := matches(sheet.columns[name], r"\s*\d.*")).any()]
    innermost = [rows for rows in loops if not any((inner <= rows).all() and (inner < rows).any() for inner in loops)]
    if not loops or (is_trial := np.any(innermost, axis=0)).all():
        return sheet
    trials, others = np.flatnonzero(is_trial), np.flatnonzero(~is_trial)
    following = np.searchsorted(trials, others)
    neighbours = [trials[np.maximum(following - 1, 0)], trials[np.minimum(following, len(trials) - 1)]]
    within = np.array(loops)[:, others]
    in_no_loop = ~within.any(axis=0)
    cells = {name: column.to_numpy() for name, column in sheet.columns.items() if not _TIMING.fullmatch(name)}
    differs = np.zeros((2, len(others)), dtype=bool)
    for name, column in cells.items():
        said = column[others] != ""
        component, _, part = name.rpartition(".")
        if part in ("keys", "rt", "duration") and f"{component}.keys" in cells:
            said &= ~(in_no_loop & np.isin(cells[f"{component}.keys"][others], list(_TO_CONTINUE)))
        differs |= said & (column[others] != column[np.array(neighbours)])
    informative = differs.all(axis=0)
    # Where some rows of an outer loop hold answers, its other rows are trials that were missed.
    loop = np.unique(within, axis=1, return_inverse=True)[1].ravel()
    idle = others[~informative & (in_no_loop | ~np.isin(loop, loop[informative]))]
    if len(idle):
        record.counted("Set apart {} outside PsychoPy's trial loops that held no answer.", len(idle), "row")
    if kept := len(others) - len(idle):
        record.counted("Kept {} with values outside PsychoPy's innermost loops.", kept, "row")
    return sheet.rows(~np.isin(np.arange(len(is_trial)), idle))
