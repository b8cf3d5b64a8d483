"""Intraclass correlations: how well a measure keeps participants apart over sessions or raters."""

import numpy as np
import pandas as pd

from rlmem.classical.repeated.cells import cell_means, unrounded_pingouin
from rlmem.core.arguments import require_distinct
from rlmem.core.registry import analysis
from rlmem.core.result import Result, Scale


def _check(column: str, participant: str, occasion: str) -> None:
    require_distinct([column, participant, occasion])


@analysis(
    columns=("column", "participant", "occasion"),
    participants=("participant",),
    check=_check,
    quick=True,
)
def intraclass_correlation(data: pd.DataFrame, column: str, *, participant: str, occasion: str) -> Result:
    """The six intraclass correlations of McGraw and Wong (1996), as `psych::ICC` gives them.

    Args:
        column: The measure whose reliability is wanted.
        occasion: The column of sessions or raters. Each participant's rows are averaged within them.

    Returns:
        A row for each ICC, with its 95% interval and the F test that it is above 0. ICC(A,1) is the agreement of single
        occasions, ICC(C,1) their consistency whatever their means, and ICC(1,1) suits raters who differ from person to
        person. Those with k are for the mean of all occasions.
    """
    cells = cell_means(data, column, participant, [occasion], [])
    with unrounded_pingouin() as pingouin:
        found = pingouin.intraclass_corr(cells.table, "person", "f0", "y")
    table = found.rename(columns={"Type": "term", "ICC": "estimate", "F": "statistic", "pval": "p"})
    table[["ci_low", "ci_high"]] = np.stack(table.pop("CI95"))
    occasions = len(cells.levels[occasion])
    return Result(
        table=table,
        summary={"participants": cells.people, "occasions": occasions},
        method=f'Intraclass correlations (McGraw & Wong, 1996) of "{column}" over the k = {occasions} levels of '
        f'"{occasion}": one-way (1), absolute agreement (A) and consistency (C), with one-sided F tests.',
        notes=tuple(cells.notes),
        scale=Scale(estimate="ICC", statistic="F"),
    )
