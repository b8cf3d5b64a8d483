"""Sentences for tests of location, correlations, two lines and mediation."""

import math

import pandas as pd

from rlmem.core.result import Result
from rlmem.core.wording import alike, count, format_number, label
from rlmem.report.text.names import Names
from rlmem.report.text.prose.sentence import (
    Sentence,
    described,
    difference_words,
    is_significant,
    listed,
    signed_verdict,
    tested,
    tests_in,
    verdict,
)
from rlmem.report.text.sentences import test_text, where_text

MOST_DESCRIBED = 6
_DESCRIPTION = ("term", "n", "mean", "sd", "se", "median", "min", "max", "sum", "share")


def location_test(result: Result, name: Names) -> list[Sentence]:
    """A t test tells of means, and a test of ranks of medians."""
    row, by_ranks = result.table.iloc[0], result.kind != "t_test"
    groups = result.details["groups"]
    if " - ".join(map(str, groups["term"][::-1])) == row["term"]:  # rows that name people are sorted by pseudonym
        groups = groups[::-1]
    samples = [_sample(group, result, name, by_ranks) for _, group in groups.iterrows()]
    # The ranks can point one way and the medians the other, or nowhere.
    sign = row.get("rank_biserial", math.nan) if by_ranks else row["statistic"]
    null, grouped = _null_value(result, row), "group" in result.summary
    outcome = name(result.summary.get("response", "the outcome"))
    outcome = f"mean {outcome}" if grouped and not by_ranks else outcome
    if len(samples) > 2:
        told = listed(samples) if len(samples) <= MOST_DESCRIBED else f"the {len(samples)} levels of {name(row.term)}"
        words = f"{outcome} {'differed' if is_significant(row) else 'did not differ'} significantly between {told}"
    elif len(samples) == 1:
        words = _against(samples[0] if by_ranks else f"mean {samples[0]}", _number(null), row, sign)
    elif null:
        subject = f"the difference in {outcome}" if grouped else "the difference"
        words = _against(f"{subject} between {listed(samples)}", _number(null), row, sign)
    elif grouped:
        words = difference_words(outcome, samples[0], samples[1], row, sign)
    else:
        words = _against(samples[0], samples[1], row, sign)
    # A single sample's median has just been given, and has no interval to go with it.
    return [tested(words, result, row.drop("estimate") if by_ranks and len(samples) == 1 else row)]


def _against(subject: str, other: str, row: pd.Series, sign: float) -> str:
    if not is_significant(row):
        return f"{subject} did not differ significantly from {other}"
    return f"{subject} was significantly {'higher' if sign > 0 else 'lower'} than {other}"


def _number(null: float | None) -> str:
    return "its null value" if null is None else f"{null:g}"


def _sample(group: pd.Series, result: Result, name: Names, by_ranks: bool) -> str:
    factor = result.summary.get("group")
    who = name(group["term"]) if factor is None else name.level(factor, group["term"])
    if len(result.details["groups"]) == 1 and not by_ranks:  # the test's own numbers begin with the mean
        return f"{who} (SD = {alike([group['sd']])[0]})"
    if by_ranks:
        return f"{who} (Mdn = {alike([group['median']])[0]})"
    return "{} (M = {}, SD = {})".format(who, *alike([group["mean"], group["sd"]]))


def _null_value(result: Result, row: pd.Series) -> float | None:
    """Results of 0.1.0 do not state it, but a t test's own numbers do."""
    if "mu" in result.summary:
        return float(str(result.summary["mu"]))
    return round(row["estimate"] - row["statistic"] * row["se"], 9) + 0.0 if result.kind == "t_test" else None


def describe(result: Result, name: Names) -> list[Sentence]:
    if len(result.table) > MOST_DESCRIBED:
        return []
    sentences = []
    for _, row in result.table.iterrows():
        subject = name(row["term"]) + _within(row, _DESCRIPTION, name)
        if pd.notna(row.get("share")):
            sentences.append(described(f"{subject} made up {row['share']:.1%} (n = {row['n']:,})"))
        elif pd.notna(row["sd"]):
            mean, sd = alike([row["mean"], row["sd"]])
            ends = [row["min"], row["max"]]
            low, high = map(label, ends) if all(float(end).is_integer() for end in ends) else alike(ends)
            sentences.append(
                described(f"{subject} averaged {mean} (SD = {sd}, range {low} to {high}, n = {row['n']:,})")
            )
    return sentences


def correlation(result: Result, name: Names) -> list[Sentence]:
    x, y = (name(result.summary[role]) for role in "xy")
    groupings = result.table.columns[result.table.columns.get_loc("n") + 1 :]
    sentences = []
    for row in tests_in(result.table):
        way = "positively" if row["estimate"] > 0 else "negatively"
        words = (
            f"{x} correlated {way} with {y}" if is_significant(row) else f"{x} did not correlate significantly with {y}"
        )
        sentences.append(tested(words + _within(row[groupings], (), name), result, row))
    return sentences


def compare_correlations(result: Result, name: Names) -> list[Sentence]:
    row, pairs = result.table.iloc[0], result.details["correlations"]
    sides = str(row["term"]).split(" - ")
    if len(sides) != 2:
        return [tested(f"the difference between the correlations {verdict(row)}", result, row)]
    shared = str(pairs["term"].iloc[0]).removesuffix(f", {sides[0]}")
    first, second = (
        f"{name(side)} (r = {r.replace('0.', '.', 1)})"
        for side, r in zip(sides, alike(list(pairs["estimate"][:2])), strict=True)
    )
    return [
        tested(difference_words(f"the correlation with {name(shared)}", first, second, row, row.estimate), result, row)
    ]


def nested_models(result: Result, name: Names) -> list[Sentence]:
    return [
        tested(
            f"the model “{name(row['term'])}” {'fitted' if is_significant(row) else 'did not fit'} significantly "
            f"better than “{name(row['against'])}”",
            result,
            row,
        )
        for row in tests_in(result.table)
    ]


def two_lines(result: Result, name: Names) -> list[Sentence]:
    x, y = (name(result.summary[role]) for role in "xy")
    shape = {"U": "was U-shaped", "inverted U": "had an inverted U shape"}.get(str(result.summary["shape"]))
    slopes = []
    for _, row in result.table.iterrows():
        way = "rose" if row["estimate"] > 0 else "fell"
        slopes.append((way if is_significant(row) else "did not change significantly", test_text(result, row)))
    text = (
        f"The relation of {y} to {x} {shape or 'was not shown to be U-shaped'}: {y} {slopes[0][0]} up to "
        f"{result.summary['breakpoint']:.4g} ({slopes[0][1]}), and {slopes[1][0]} from there on ({slopes[1][1]})."
    )
    # A U needs both slopes, so the larger p is its test.
    return [Sentence(text, bool(result.summary["u_shaped"]), float(result.table["p"].max()))]


def mediation(result: Result, name: Names) -> list[Sentence]:
    x, m, y = (name(result.summary[role]) for role in "xmy")
    subjects = {
        "ab": f"the indirect effect of {x} on {y} through {m}",
        "a": f"the effect of {x} on {m}",
        "b": f"the effect of {m} on {y}, given {x},",
        "c": f"the total effect of {x} on {y}",
        "c_prime": f"the direct effect of {x} on {y}, given {m},",
    }
    rows = sorted(tests_in(result.table), key=lambda row: row["term"] != "ab")
    for row in (row for row in rows if row["term"] not in subjects):
        path, _, moderator = row["term"].partition(":")
        subjects[row["term"]] = f"the moderation of path {name(path)} by {name(moderator)}"
    return [tested(f"{subjects[row['term']]} {signed_verdict(row)}", result, row) for row in rows]


def d_prime(result: Result, name: Names) -> list[Sentence]:
    """A sentence for each condition. The table starts with the participant, and then has the conditions."""
    table = result.table.dropna(subset="d_prime")
    by = list(table.columns[1 : table.columns.get_loc("n_old")])
    measures = {"hit_rate": "hit rate", "false_alarm_rate": "false-alarm rate", "d_prime": "d′"}
    sentences = []
    for _, rows in table.groupby(by, observed=True) if by else [((), table)]:
        means = []
        for column, words in measures.items():
            mean, sd = alike([rows[column].mean(), rows[column].std()])
            means.append(f"{words} was {mean} (SD = {sd})" if sd else f"{words} was {mean}")
        who = count(len(rows), "participant") + _within(rows[by].iloc[0], (), name)
        sentences.append(described(f"across {who}, the mean {listed(means)}"))
    return sentences


def equivalence_test(result: Result, name: Names) -> list[Sentence]:
    """Here a small p shows that an effect is absent, so these do not count as effects found."""
    bounds = " and ".join(f"{result.summary[side]:g}" for side in ("lower", "upper"))
    sentences = []
    for row in tests_in(result.table):
        groupings = row.iloc[1 : list(row.index).index("estimate")]
        place = _within(groupings, (), name) + name.prose(where_text(result, row))
        shown = "lay significantly" if is_significant(row) else "could not be shown to lie"
        words = f"the estimate for {name(row['term'])}{place} {shown} between {bounds}"
        sentences.append(described(f"{words}, {test_text(result, row)}"))
    return sentences


def bayes_factor(result: Result, name: Names) -> list[Sentence]:
    if len(result.table) > MOST_DESCRIBED:
        return [Sentence(name.prose(str(result.summary["conclusion"])))]
    sentences = []
    for _, row in result.table.iterrows():
        groupings = row.iloc[1 : list(row.index).index("estimate")]
        weight = "was inconclusive" if row["evidence"] == "inconclusive" else f"gave {row['evidence']}"
        subject = name(row["term"]) + _within(groupings, (), name)
        sentences.append(described(f"the Bayes factor for {subject} {weight}, BF10 = {format_number(row['bf10'], 2)}"))
    return sentences


def meta_analysis(result: Result, name: Names) -> list[Sentence]:
    row = result.table.iloc[0]
    words = f"pooled over {result.summary['studies']} studies, the effect of {name(row['term'])} {signed_verdict(row)}"
    return [tested(words, result, row)]


def intraclass_correlation(result: Result, name: Names) -> list[Sentence]:
    values = [
        "{} = {} (95% CI [{}, {}])".format(row["term"], *alike(list(row[["estimate", "ci_low", "ci_high"]])))
        for _, row in result.table.iterrows()
    ]
    return [described(f"across {result.summary['occasions']} occasions, the reliability was {listed(values)}")]


def _within(row: pd.Series, own: tuple[str, ...], name: Names) -> str:
    """The group that a row describes."""
    levels = [name.level(column, label(value)) for column, value in row.items() if column not in own]
    return f" in {', '.join(levels)}" if levels else ""
