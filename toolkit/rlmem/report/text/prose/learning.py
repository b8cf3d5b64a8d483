"""Sentences for learning models and their checks."""

import pandas as pd

from rlmem.core.result import Result
from rlmem.core.wording import alike, count
from rlmem.report.text.names import Names
from rlmem.report.text.prose.sentence import Sentence, described, listed, signed_verdict, tested
from rlmem.report.text.sentences import main_effect, posterior_text, where_text

MOST_CELLS = 4
CONFUSION = "confusion"


def fit_learning(result: Result, name: Names) -> list[Sentence]:
    if result.scale.posterior:
        return posterior(result, name)
    if "p" in result.table:
        rows = [main_effect(result, row) for _, row in result.table.iterrows()]
        rows = [row for row in rows if pd.notna(row["p"]) and not row["term"].endswith("(Intercept)")]
        return [_effect_on_parameter(row, result, name) for row in rows]
    medians = [
        "{} for {} (M = {}, SD = {})".format(median, name(row["parameter"]), mean, sd)
        for _, row in result.table.dropna(subset="sd").iterrows()
        for median, mean, sd in [alike(list(row[["median", "mean", "sd"]]))]
    ]
    if not medians:
        return []
    sizes = result.table.dropna(subset="sd")["n"]  # someone whose data say nothing of a parameter has no estimate
    people = f"{'up to ' if sizes.nunique() > 1 else ''}{count(int(sizes.max()), 'participant')}"
    return [described(f"across {people}, the median estimate was {listed(medians)}")]


def _effect_on_parameter(row: pd.Series, result: Result, name: Names) -> Sentence:
    parameter, _, term = row["term"].partition(".")
    scale = f"the {row['link']} of " if row.get("link") in ("logit", "log") else ""
    effect = f"{'main ' if 'over' in row else ''}effect of {name(term)} on {scale}{name(parameter)}"
    return tested(f"the {effect}{name.prose(where_text(result, row))} {signed_verdict(row)}", result, row)


def posterior(result: Result, name: Names) -> list[Sentence]:
    """The differences between cells or, with a single cell, its parameters."""
    differences = result.details.get("differences", pd.DataFrame())
    if len(differences):
        return [_difference(row, name) for _, row in differences.iterrows()]
    return [
        described(
            "the group {} of {} was {}, 95% HDI [{}, {}]".format(
                row["quantity"], name(row["parameter"]), *alike(list(row[["median", "hdi_low", "hdi_high"]]))
            )
        )
        for _, row in result.table.iterrows()
        if result.summary.get("cells") == 1 and row["quantity"] in ("mean", "scale")
    ]


def _difference(row: pd.Series, name: Names) -> Sentence:
    found = bool(row["hdi_low"] > 0 or row["hdi_high"] < 0)
    sides = [name(side) for side in row["contrast"].split(" - ")]
    subject = f"The group {row['quantity']} of {name(row['parameter'])}"
    words = f"did not clearly differ between {' and '.join(sides)}"
    if found:
        words = f"was {'higher' if row['median'] > 0 else 'lower'} in {' than in '.join(sides)}"
    within = f" ({name(row['within'])})" if isinstance(row["within"], str) and row["within"] else ""
    return Sentence(f"{subject} {words}{within}, difference = {posterior_text(row)}.", found, term=row["term"])


def predictive_check(result: Result, name: Names) -> list[Sentence]:
    rows = result.table.set_index("source")
    observed, simulated = alike([rows.loc[source, "mean"] for source in ("observed", "simulated")])
    r = "" if pd.isna(result.summary["r"]) else f"; across participants, r = {_r(result.summary['r'])}"
    statistic = name.prose(str(result.summary["statistic"]))
    return [described(f"the {statistic} averaged {observed} in the data and {simulated} in the model’s simulations{r}")]


def parameter_recovery(result: Result, name: Names) -> list[Sentence]:
    rows = result.table.dropna(subset="r").sort_values("r")
    if rows.empty:
        return []
    worst, best = (
        f"r = {_r(row['r'])} ({name(row['parameter'])} in {name.model(row['model'])})"
        for row in (rows.iloc[0], rows.iloc[-1])
    )
    reach = f"at {worst}" if len(rows) == 1 else f"from {worst} to {best}"
    return [described(f"recovered parameters correlated with the generating ones {reach}")]


def parameter_reliability(result: Result, name: Names) -> list[Sentence]:
    rows = result.table.dropna(subset="r")
    values = [f"r = {_r(row['r'])} for {name(row['parameter'])}" for _, row in rows.iterrows()]
    return [described(f"participants’ two estimates correlated at {listed(values)}")] if values else []


def model_recovery(result: Result, name: Names) -> list[Sentence]:
    share, simulations = result.summary["recovered"], result.summary["n"]
    words = f"the generating model fitted best in {share:.1%} of {simulations:,} simulations"
    if CONFUSION in result.details and share != 1:
        confusion = result.details[CONFUSION].set_index("generating")
        own = pd.Series({model: confusion.loc[model, model] for model in confusion.index})
        worst = [name.model(model) for model in own.index[own == own.min()]]
        words += f"; recovery was lowest for {listed(worst)}, at {own.min():.1%}"
    return [described(words)]


def _r(value: object) -> str:
    return f"{value:.2f}".replace("0.", ".", 1)
