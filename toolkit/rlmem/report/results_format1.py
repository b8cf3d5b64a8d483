"""Results of format 1 did not say what they are. This works it out from their keys and columns, as 0.1.0 did."""

import re
from typing import Any

import pandas as pd

from rlmem.core.result import Mention, Scale
from rlmem.core.wording import label

P_COLUMNS = ("p_adjusted", "p_ci_low", "p_ci_high", "p_min", "p_max", "p_model", "p_plug_in", "p_native", "p_lme4")
SHARE_COLUMNS = ("share_above_zero", "share_below_zero", "weight", "dic_weight")


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a results.json of format 1, with its tables decoded, as that of format 2."""
    ids, people = content["id_columns"], set(content["pseudonyms"])
    for entry in content["entries"].values():
        result = entry["result"]
        tables = [result["table"], *result["details"].values()]
        mentions = [mention for table in tables for column in ids for mention in _mentions(table, column)]
        mentions += [mention for column in ids for mention in _differences(result, column)]
        result["kind"] = _kind(entry.pop("kind"), result["summary"])
        result["scale"] = _scale(result["summary"], tables)
        result["id_columns"] = ids
        result["caveats"] = [note for note in result["notes"] if note.startswith("NOT CONVERGED")]
        result["mentions"] = [mention for mention in dict.fromkeys(mentions) if people.issuperset(mention.values)]
    return content


def _kind(stored: str, summary: dict[str, Any]) -> str:
    """A user's function could return one of these two, which were then worded as such. "result" meant unknown."""
    if "u_shaped" in summary:
        return "two_lines"
    if {"x", "m", "y"} <= summary.keys():
        return "mediation"
    return "" if stored == "result" else stored


def _scale(summary: dict[str, Any], tables: list[pd.DataFrame]) -> Scale:
    columns = {name for table in tables for name in table}
    posterior = not columns.isdisjoint({"rhat", "dic", "waic"})
    return Scale(
        link=summary.get("link", "identity"),
        estimate=summary.get("estimate_name", ""),
        statistic=summary.get("statistic_name", ""),
        coefficients="estimate" in tables[0] and ("loglik" in summary or "breakpoint" in summary),
        posterior=posterior,
        p_columns=tuple(name for name in P_COLUMNS if name in columns or name in summary),
        share_columns=SHARE_COLUMNS if posterior else (),
    )


def _differences(result: dict[str, Any], column: str) -> list[Mention]:
    """The terms such as `3 - 7` of a test whose groups are values of `column`."""
    if not re.search(rf"(?<![\w.]){re.escape(column)}(?!\w)", result["method"]) or "term" not in result["table"]:
        return []
    sides = (str(term).split(" - ") for term in result["table"]["term"].unique())
    return [Mention(column, ("", pair[0], " - ", pair[1])) for pair in sides if len(pair) == 2]


def _mentions(table: pd.DataFrame, column: str) -> list[Mention]:
    """The contrasts between values of `column`, or else the terms that may be a level of it."""
    if column in table and f"{column}_against" in table:
        sides = zip(table[column], table[f"{column}_against"], strict=True)
        return [Mention(column, ("", label(first), " - ", label(second))) for first, second in sides]
    level = re.compile(rf"(?<![\w.])((?:factor\()?`?{re.escape(column)}`?\)?)([^:]+)")
    terms = table["term"].unique() if "term" in table else []
    return [Mention(column, parts) for term in terms for parts in level.findall(str(term))]
