"""Repeated-measures and mixed ANOVA."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from rlmem.classical.repeated.cells import Cells, cell_means, unrounded_pingouin
from rlmem.core.arguments import Names, as_list, require_distinct
from rlmem.core.errors import RlmemError
from rlmem.core.registry import analysis
from rlmem.core.result import Result, Scale
from rlmem.formula.variables import beside

_USED = ("SS", "ddof1", "ddof2", "F", "eps", "W_spher", "p_spher")
CORRECTIONS = {
    "greenhouse_geisser": "the Greenhouse-Geisser correction",
    "huynh_feldt": "the Huynh-Feldt correction",
    "none": "no correction",
}


def _check(column: str, participant: str, within: Names, between: Names | None) -> None:
    require_distinct([column, participant, *as_list(within), *as_list(between)])
    if not as_list(within):
        raise RlmemError("within: name a factor that varies within participants. Without one, use regression.")
    if len(as_list(within)) + len(as_list(between)) > 2:
        raise RlmemError("This ANOVA takes two factors at most. For more, fit a mixed_model and pass it to anova.")


@analysis(
    columns=("column", "participant", "within", "between"),
    participants=("participant",),
    check=_check,
    quick=True,
    open_details=("means",),
)
def repeated_anova(
    data: pd.DataFrame,
    column: str,
    *,
    participant: str,
    within: Names,
    between: Names | None = None,
    correction: Literal["greenhouse_geisser", "huynh_feldt", "none"] = "greenhouse_geisser",
) -> Result:
    """A type III ANOVA of `column` on one or two `within` factors, or one and a `between` factor, as `afex::aov_ez`.

    Each participant's rows are averaged within cells. The `correction` for unequal variances of the differences is
    always made, whatever Mauchly's test says, since that test misses much in small samples.

    Args:
        column: The outcome.
        within: One or two columns of conditions that every participant went through.
        between: A column of groups of participants.
        correction: "greenhouse_geisser", "huynh_feldt" or "none".

    Returns:
        A row for each term: F as `statistic`, the corrected `df1`, `df2` and `p`, `partial_eta2` and
        `generalised_eta2`. `details` has "sphericity" (both epsilons, Mauchly's W and p, and the uncorrected p) and
        "means" (of each cell, over participants).
    """
    groups = as_list(between)
    cells = cell_means(data, column, participant, as_list(within), groups)
    names = list(map(str, cells.levels))
    by_cell = cells.table.groupby(cells.factors)["y"]
    n_groups = len(cells.levels[groups[0]]) if groups else 1
    if groups and (cells.table["f0"].nunique() < n_groups or by_cell.size().min() < 2):
        raise RlmemError(f'between: each level of "{groups[0]}" needs at least 2 participants who have every cell.')
    tests = _mixed(cells) if groups else _within(cells)
    f, df1, df2 = (tests[name].to_numpy(dtype=float) for name in ("F", "ddof1", "ddof2"))
    if not (np.abs(f) < 1e12).all():
        raise RlmemError(
            f'The differences in "{column}" are the same for everyone, so there is no error to test against.'
        )
    f = np.maximum(f, 0)  # a sum of squares that is found by subtraction can be rounded below zero

    error_df = cells.people - n_groups
    contrasts, gg = df2 / error_df, tests["eps"].fillna(1).to_numpy()
    spare = error_df - contrasts * gg
    hf = np.clip(((error_df + 1) * contrasts * gg - 2) / (contrasts * np.maximum(spare, 1e-12)), gg, 1)
    epsilon = {"greenhouse_geisser": gg, "huynh_feldt": hf, "none": 1}[correction]
    terms = names if len(names) == 1 else [*names, ":".join(names)]
    error = ((cells.table["y"] - by_cell.transform("mean")) ** 2).sum()
    table = pd.DataFrame({"term": terms, "statistic": f, "df1": df1 * epsilon, "df2": df2 * epsilon})
    table["p"] = special.fdtrc(table["df1"], table["df2"], f)
    table["partial_eta2"] = f * df1 / (f * df1 + df2)
    table["generalised_eta2"] = (tests["SS"] / (tests["SS"] + error)).clip(lower=0).to_numpy()
    mauchly = tests.reindex(columns=["W_spher", "p_spher"]).to_numpy(dtype=float).T
    sphericity = pd.DataFrame({"term": terms, "epsilon_gg": gg, "epsilon_hf": hf, "mauchly_w": mauchly[0]})
    sphericity = sphericity.assign(p_mauchly=mauchly[1], p_uncorrected=special.fdtrc(df1, df2, f))[contrasts > 1]
    design = "Mixed" if groups else "Repeated-measures"
    corrected = f", with {CORRECTIONS[correction]} for sphericity" if len(sphericity) else ""
    return Result(
        table=table,
        summary={"participants": cells.people, "response": str(column)},
        details={"means": _means(cells), "sphericity": sphericity.reset_index(drop=True)},
        method=f'{design} ANOVA of "{column}" within "{participant}" (type III sums of squares){corrected}.',
        notes=tuple(cells.notes),
        scale=Scale(statistic="F", p_columns=("p_mauchly", "p_uncorrected")),
    )


def _within(cells: Cells) -> pd.DataFrame:
    with unrounded_pingouin() as pingouin:
        tests = pingouin.rm_anova(cells.table, "y", cells.factors, "person", correction=True, detailed=True)
    if len(cells.factors) == 2:
        return tests
    return tests.assign(ddof1=tests["DF"][0], ddof2=tests["DF"][1]).reindex(columns=_USED).head(1)


def _mixed(cells: Cells) -> pd.DataFrame:
    with unrounded_pingouin() as pingouin:
        tests = pingouin.mixed_anova(cells.table, "y", "f1", "person", "f0", correction=True)
    tests = tests.rename(columns={"DF1": "ddof1", "DF2": "ddof2"}).reindex(columns=_USED)
    # pingouin weights the groups by their sizes in the within effect. Type III weights them equally.
    table = cells.table
    means = table.pivot_table("y", "f0", "f1").mean()
    sizes = table.groupby("f0")["person"].nunique()
    squares = len(sizes) ** 2 / (1 / sizes).sum() * ((means - means.mean()) ** 2).sum()
    own = table["y"] - table.groupby("person")["y"].transform("mean")
    error = ((own - own.groupby([table["f0"], table["f1"]]).transform("mean")) ** 2).sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        tests.loc[1, ["SS", "F"]] = squares, squares / error * tests["ddof2"][1] / tests["ddof1"][1]
    return tests


def _means(cells: Cells) -> pd.DataFrame:
    described = cells.table.groupby(cells.factors)["y"].agg(n="size", mean="mean", sd="std", se="sem").reset_index()
    keys = {
        name: [levels[code] for code in described[factor]]
        for factor, (name, levels) in zip(cells.factors, cells.levels.items(), strict=True)
    }
    return beside(pd.DataFrame(keys), described.drop(columns=cells.factors))
