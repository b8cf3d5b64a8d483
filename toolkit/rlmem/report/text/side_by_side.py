"""Several models in one table, as a journal sets them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import TERM_COLUMNS, Result
from rlmem.core.wording import format_number, p_text
from rlmem.report.text.sentences import statistic_name, where_text


@analysis(quick=True)
def side_by_side(fits: Mapping[str, Result] | Sequence[Result]) -> Result:
    """Put several models in one table.

    Args:
        fits: The models, as a dict by heading or as a list.

    Returns:
        A column for each model and a row for each term, matched by name. A cell is blank where the model lacks the
        term. `details["long"]` has the same values as numbers, with a row for each model and term.
    """
    named = dict(fits) if isinstance(fits, Mapping) else {f"Model {number}": fit for number, fit in enumerate(fits, 1)}
    for name, fit in named.items():
        if not isinstance(fit, Result) or not set(TERM_COLUMNS) <= set(fit.table) or not fit.table.term.is_unique:
            raise RlmemError(f'fits: "{name}" is not a model with one row for each term.')
    if not named or "term" in named:
        raise RlmemError('fits must hold at least one model, and none can be named "term".')
    # In R, a:b and b:a are one term, named after whichever variable the formula has first.
    spelling: dict[tuple[str, ...], str] = {}
    tables = {
        name: fit.table[TERM_COLUMNS].assign(
            term=[spelling.setdefault(tuple(sorted(term.split(":"))), term) for term in fit.table.term]
        )
        for name, fit in named.items()
    }
    wide = pd.DataFrame({"term": [*spelling.values(), "Observations"]})
    for name, table in tables.items():
        cells = {row.term: _cell(row, statistic_name(named[name])) for _, row in table.iterrows()}
        wide[name] = [cells.get(term, "") for term in spelling.values()] + [f"{named[name].summary.get('n', 0):,}"]
    if all("participants" in fit.summary for fit in named.values()):
        wide.loc[len(wide)] = ["Participants", *(f"{fit.summary['participants']:,}" for fit in named.values())]
    doubtful = [name for name, fit in named.items() if fit.unconverged]
    held = [
        f'In "{name}", "{row.term}" is the effect{where}.'
        for name, fit in named.items()
        for _, row in fit.table.iterrows()
        if (where := where_text(fit, row))
    ]
    return Result(
        table=wide,
        details={"long": pd.concat(tables, names=["model"]).reset_index(level="model").reset_index(drop=True)},
        method="Each cell has the estimate on the model's own scale (log odds for a logistic model), its standard "
        "error in brackets, and its test.",
        notes=(*(f'"{name}" did not converge.' for name in doubtful), *held),
    )


def _cell(row: pd.Series, statistic: str) -> str:
    if np.isnan(row.estimate):
        return "not estimable"
    test = "" if np.isnan(row.statistic) else f"\n{statistic} = {row.statistic:.2f}, {p_text(row.p)}"
    return f"{format_number(row.estimate)} ({format_number(row.se)}){test}"
