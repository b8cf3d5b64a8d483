"""Result tables as a journal prints them: text cells under readable headings."""

import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlmem.core.id_names import names_people
from rlmem.core.result import Result, Scale
from rlmem.core.wording import COUNT_COLUMNS, alike, format_cell, format_number, true_minus
from rlmem.report.text.labels import SCALED, labelled
from rlmem.report.text.sentences import odds_ratios, statistic_name

MOST_ROWS = 100
YES_OR_NO = {True: "yes", False: "no"}
# With these, a hierarchical fit's tables would be wider than the page.
LEFT_FOR_CSV = ["dic_difference", "waic_penalty", "share_below_zero"]
LEFT_BY_COMPARISONS = ["sum_aic", "wins_aic"]  # likewise; the conclusion names them if they disagree
# Beside either pair of columns, a term only repeats them.
TERM_SPELT_OUT = ({"model", "parameter"}, {"model", "dic"}, {"parameter", "quantity"})
# These keep their decimals even where every value happens to be whole.
MEASURED = ("estimate", "se", "odds_ratio", "ci_low", "ci_high", "mean", "sd", "r")
# Their `n` counts simulations, or rows that their table counts itself.
COUNTED_OTHERWISE = ("describe", "parameter_recovery", "model_recovery", "trial_learning_rates")
HEADINGS = {
    "se": "SE",
    "sd": "SD",
    "ci": "95% CI",
    "ci90": "90% CI",
    "f2": "f²",
    "eta2": "η²",
    "auc": "AUC",
    "bf10": "BF10",
    "bf01": "BF01",
    "d_a": "d_a",
    "a_z": "A_z",
    "epsilon_gg": "ε (Greenhouse-Geisser)",
    "epsilon_hf": "ε (Huynh-Feldt)",
    "mauchly_w": "Mauchly’s W",
    "p_mauchly": "Mauchly’s p",
    "p_uncorrected": "Uncorrected p",
    "f2_unique": "Unique f²",
    "epsilon_squared": "ε²",
    "rank_biserial": "Rank-biserial r",
    "d_prime": "d′",
    "n_old": "Old items",
    "n_new": "New items",
    "mu": "μ",
    "i2": "I²",
    "rmse": "RMSE",
    "aic": "AIC",
    "bic": "BIC",
    "dic": "DIC",
    "marginal_difference": "Above the lowest",
    "marginal_mcse": "Its MCSE",
    "waic": "WAIC",
    "pv": "pV",
    "hdi": "95% HDI",
    "rhat": "R‑hat",
    "waic_difference": "ΔWAIC",
    "waic_difference_se": "Its SE",
    "ess": "ESS",
    "mcse": "MCSE",
    "icc": "ICC",
    "spearman_brown": "Spearman-Brown",
    "held_out_loglik": "Held-out log-likelihood",
    "wins_bic": "People fitted best (BIC)",
    "wins_aic": "People fitted best (AIC)",
    "p_model": "Model’s p",
    "p_with_slope": "p with random slope",
    "p_of_slope": "The slope’s own p",
    "df_term": "Term’s df",
    "p_min": "Lowest p",
    "p_max": "Highest p",
    "plug_in": "Plug-in estimate",
    "p_plug_in": "Plug-in p",
    "loglik": "Log-likelihood",
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
}


@dataclass(frozen=True)
class Printed:
    """A table ready to be set. `numeric` marks the columns to align right; `omitted` counts rows left out.

    `columns` are the names behind the headings.
    """

    headings: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    omitted: int
    columns: tuple[str, ...] = ()

    @property
    def naming(self) -> int:
        """How many columns, from the left, say what a row is about."""
        return max(1, self.numeric.index(True)) if any(self.numeric) else 1


def main_table(result: Result, name_of: Callable[[object], str]) -> Printed:
    """The result's own table. A logit model shows odds ratios, with the interval on that scale."""
    table = result.table
    headings = {"statistic": statistic_name(result), "estimate": result.scale.estimate}
    derived = [name for name in map(str, table) if name.endswith("_statistic")]
    headings |= {name: heading(name, name_of).replace("statistic", headings["statistic"]) for name in derived}
    if result.scale.log_odds_ratios:
        # An ordinal model's thresholds are cut points, not effects.
        ratios = odds_ratios(
            table[["estimate", "ci_low", "ci_high"]].mask(table.term.str.contains("|", regex=False), axis=0)
        )
        table = table.assign(ci_low=ratios.ci_low, ci_high=ratios.ci_high)
        table.insert(table.columns.get_loc("se") + 1, "odds_ratio", ratios.estimate)
        headings |= {"estimate": "Log odds", "ci": "95% CI of OR"}
    if result.kind == "simple_slopes":  # its terms name the cells
        table = table[[name for name in table if not table.term.str.contains(f" {name} = ", regex=False).all()]]
    if result.kind == "side_by_side":  # its cells are numbers as text
        table = table.map(
            lambda cell: re.sub(r" ([=<>]) ", "\u00a0\\1\u00a0", true_minus(cell)) if "\n" in str(cell) else cell
        )
    return printed(table, name_of, result.scale, headings)


def table_note(result: Result, labels: Mapping[str, str]) -> str:
    """What the table leaves unsaid: how many people and rows it rests on, and which labels stand for z scores."""
    people, rows, sentences = result.summary.get("participants"), result.summary.get("n"), []
    is_mixed = result.kind in ("mixed_model", "corrected_model")
    groups = dict(result.details.get("groups", pd.DataFrame()).to_numpy()) if is_mixed else {}
    if isinstance(people, numbers.Integral):
        sentences.append(f"Participants: {people:,}.")
    for group, levels in groups.items():
        if not names_people(group):
            sentences += [] if levels == people else [f"Levels of {labelled(group, labels)}: {levels:,}."]
        elif people is None:
            sentences.append(f"Participants: {levels:,}.")
    if isinstance(rows, numbers.Integral) and rows != people and result.kind not in COUNTED_OTHERWISE:
        sentences.append(f"Observations: {rows:,}.")
    terms = " ".join(map(str, result.table.get("term", ())))
    if scaled := dict.fromkeys(labels[name] for name in SCALED.findall(terms) if name in labels):
        sentences.append(f"In units of one SD: {', '.join(scaled)}.")
    return " ".join(filter(None, sentences))


def printed(
    table: pd.DataFrame,
    name_of: Callable[[object], str],
    scale: Scale,
    headings: Mapping[str, str] | None = None,
) -> Printed:
    """Intervals become one column after their estimate, and columns with nothing in them are left out."""
    top = without_sides(table.head(MOST_ROWS))
    if scale.posterior:
        top = _narrowed(top)
    if "protected_exceedance" in top:
        top = top.drop(columns=LEFT_BY_COMPARISONS, errors="ignore")
    if "bic_difference" in top:
        top = top.drop(columns=["loglik_mcse", "aic"], errors="ignore")
    if "plug_in" in top and scale.log_odds_ratios:
        headings = {"plug_in": "Plug-in log odds", **(headings or {})}
    if "term" in top and any(pair <= set(top) for pair in TERM_SPELT_OUT):
        top = top.drop(columns="term")
    cells = {str(name): _cells(str(name), column, name_of, scale) for name, column in top.items()}
    _as_counts(top, cells)
    numeric = {str(name) for name, column in top.items() if column.dtype.kind in "iuf"}
    for stem in [name.removesuffix("_low") for name in cells if name.endswith("_low") and f"{name[:-3]}high" in cells]:
        if stem in ("ci", "ci90"):
            name, anchors = stem, ["odds_ratio" if scale.log_odds_ratios else "se", "estimate", "r"]
        elif stem.rpartition("_")[2] in ("ci", "hdi"):
            name, anchors = stem, [stem.rpartition("_")[0] or "median"]
        elif stem in cells:
            name, anchors = f"{stem}_interval", [stem]
        else:
            continue
        lows, highs = cells.pop(f"{stem}_low"), cells.pop(f"{stem}_high")
        limits = zip(lows, highs, top[f"{stem}_low"], top[f"{stem}_high"], strict=True)
        intervals = [_interval(*limit) for limit in limits]
        order = list(cells)
        order.insert(next((order.index(anchor) + 1 for anchor in anchors if anchor in order), len(order)), name)
        cells = {column: cells.get(column, intervals) for column in order}
        numeric.add(name)
    cells = {name: column for name, column in cells.items() if any(column)}
    return Printed(
        headings=[(headings or {}).get(name) or heading(name, name_of) for name in cells],
        numeric=[name in numeric for name in cells],
        rows=[list(row) for row in zip(*cells.values(), strict=True)],
        omitted=len(table) - len(top),
        columns=tuple(cells),
    )


def _as_counts(table: pd.DataFrame, cells: dict[str, list[str]]) -> None:
    """Among rows of measurements, one that holds only whole numbers counts something, and loses its decimals."""
    values = table.select_dtypes("floating").astype(float)
    if values.columns.isin([*MEASURED, "p", "statistic", "median"]).any() or not values.columns.is_unique:
        return
    for row in np.flatnonzero((values.fillna(0) % 1 == 0).all(axis=1) & (values.abs() > 1).any(axis=1)):
        for name in values:
            cells[str(name)][row] = re.sub(r"\.0+$", "", cells[str(name)][row])


def _interval(low: str, high: str, *values: float) -> str:
    """Both limits with the same decimals."""
    plain = [re.fullmatch(r"−?\d+(?:\.(\d*))?", text) for text in (low, high)]
    decimals = {len(found[1] or "") for found in plain if found}
    if len(decimals) > 1:
        low, high = map(true_minus, alike(values, min(decimals - {0})))
    return f"[{low}, {high}]" if low else ""


def _narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """A posterior's table, without the columns that only the files have room for."""
    table = table.drop(columns=LEFT_FOR_CSV, errors="ignore")
    if "marginal" in table:
        table = table.drop(columns=["pv", "dic_mcse", "waic_difference", "waic_difference_se"], errors="ignore")
        table = table.rename(columns={"marginal": "marginal_deviance"})
    return table.drop(columns="mean_probability", errors="ignore") if {"dic", "weight"} <= set(table) else table


def without_sides(table: pd.DataFrame) -> pd.DataFrame:
    """A contrast's term already names the two levels that it compares."""
    factors = [name for name in table if "term" in table and f"{name}_against" in table]
    return table.drop(columns=[side for name in factors for side in (name, f"{name}_against")])


def heading(name: str, name_of: Callable[[object], str]) -> str:
    if (text := name_of(name)) != name:
        return text
    if name.endswith("_ci"):
        return f"95% CI of {heading(name.removesuffix('_ci'), name_of)}"
    if (stem := name.removesuffix("_se")) != name and name not in HEADINGS and name_of(stem) != stem:
        return f"SE of {name_of(stem)}"
    if name.endswith("_interval"):
        return "Its 95% interval"
    if name.endswith("_hdi"):
        return f"95% HDI of {heading(name.removesuffix('_hdi'), name_of)}"
    words = " ".join(HEADINGS.get(word, word) for word in name.split("_"))
    is_symbol = len(name) <= 3 and name not in ("min", "max", "sum")
    return HEADINGS.get(name, words if is_symbol else words[:1].upper() + words[1:])


def single_value(name: str, value: object, scale: Scale) -> str:
    if isinstance(value, float) and value.is_integer() and name != "p" and name not in scale.p_columns:
        value = int(value)
    return YES_OR_NO[value] if isinstance(value, bool) else scale.cell(name, value)


def _cells(name: str, column: pd.Series, name_of: Callable[[object], str], scale: Scale) -> list[str]:
    """Only in a posterior's table is "ess" a count of draws, and not a questionnaire."""
    if column.dtype.kind == "b":
        return ["" if pd.isna(value) else YES_OR_NO[bool(value)] for value in column]
    if column.dtype.kind not in "iuf":
        return ["" if pd.isna(value) else name_of(format_cell(name, value)) for value in column]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if name.endswith("statistic"):
        texts = ["" if np.isnan(number) else f"{number:z.2f}" for number in values]
    elif name in ("p", *scale.p_columns, *scale.share_columns, *COUNT_COLUMNS):
        texts = [scale.cell(name, number) for number in values]
    elif (scale.posterior and name.partition("_")[0] in ("ess", "dic", "waic", "pv")) or (
        name not in MEASURED and (values[np.isfinite(values)] % 1 == 0).all()
    ):
        texts = ["" if np.isnan(number) else f"{number:.0f}" for number in values]
    elif scale.posterior and name.startswith("marginal"):
        texts = [format_number(number, 1) for number in values]
    else:
        decimals = 2 if np.nanmax(np.abs(values), initial=0) >= 100 else 3
        texts = [format_number(number, decimals) for number in values]
    return list(map(true_minus, texts))
