"""What one curve's specifications say: their range, the effect of each choice, and both in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rlmem.core.result import Result, Scalar
from rlmem.core.wording import count, format_number
from rlmem.report.sentences import ALPHA

CURVE_COLUMN = "curve"
TEST_COLUMNS = ("estimate", "se", "statistic", "p", "df", "ci_low", "ci_high")
OUTCOME_COLUMNS = (*TEST_COLUMNS[:4], "n", "converged", "singular", *TEST_COLUMNS[4:], "note")
MOST_CHOICES_NAMED = 3
MOST_REASONS = 10
CAUTION = (
    "The specifications share their data and differ in merit, so the share with p < .05 describes them. It is neither "
    "a test nor the probability that the effect is real."
)


@dataclass(frozen=True)
class Curve:
    """`rows` has a column for each choice and the `OUTCOME_COLUMNS`. Its first row is the reference."""

    rows: pd.DataFrame
    choices: Mapping[str, Sequence[str]]
    term: str
    estimate_name: str
    statistic_name: str
    notes: Sequence[str] = ()

    @property
    def sound(self) -> pd.DataFrame:
        """Only these count towards ranges, medians and shares."""
        return self.rows[self.rows.converged]

    @property
    def varied(self) -> dict[str, Sequence[str]]:
        return {choice: names for choice, names in self.choices.items() if len(names) > 1}

    @property
    def measure(self) -> str:
        """A choice can move the estimate or its standard error. The statistic, where there is one, shows both."""
        return "statistic" if self.sound.statistic.notna().all() else "estimate"

    @property
    def measure_name(self) -> str:
        return self.statistic_name if self.measure == "statistic" else "estimate"

    def changes(self, choice: str, alternative: str, column: str) -> pd.Series:
        """What switching to `alternative` from the first does to `column`, at each setting of the other choices."""
        sound, others = self.sound, [CURVE_COLUMN, *(name for name in self.choices if name != choice)]
        after, before = (
            sound[sound[choice] == name].set_index(others)[column] for name in (alternative, self.choices[choice][0])
        )
        return (after - before).dropna()


def overview(curve: Curve) -> Result:
    """The counts, and the reference beside the specifications with the lowest, middle and highest estimates."""
    rows, sound = curve.rows, curve.sound
    failed, clear = rows.estimate.isna(), sound.p < ALPHA
    counts = {
        "specifications": len(rows),
        "failed": int(failed.sum()),
        "not_converged": int((~rows.converged & ~failed).sum()),
        "positive": int((sound.estimate > 0).sum()),
        "significant_positive": int((clear & (sound.estimate > 0)).sum()),
        "significant_negative": int((clear & (sound.estimate < 0)).sum()),
    }
    span = {"lowest": sound.estimate.min(), "median": sound.estimate.median(), "highest": sound.estimate.max()}
    summary: dict[str, Scalar] = {**counts, **{name: float(value) for name, value in span.items()}}
    varied = ", ".join(f"{words(choice)} ({len(names)})" for choice, names in curve.varied.items())
    omitted = math.prod(map(len, curve.choices.values())) - len(rows)
    return Result(
        table=_landmarks(curve),
        summary=summary
        | {"estimate_name": curve.estimate_name, "statistic_name": curve.statistic_name}
        | {"conclusion": _outcome(counts, span)},
        details={"failed_or_not_converged": rows.loc[~rows.converged, [*curve.varied, "note"]]},
        method=f"Specification curve of {curve.term}, over every combination of the alternatives for {varied}"
        f"{f', less {omitted:,} that do not go together' * bool(omitted)}. The reference takes the first alternative "
        "of every choice.",
        notes=(*curve.notes, *_notes(curve), CAUTION),
    )


def by_alternative(curve: Curve) -> Result:
    """Which choices matter."""
    name, rows, moves = curve.measure_name, [], []
    for choice, alternatives in curve.varied.items():
        for alternative in alternatives:
            sound = curve.sound[curve.sound[choice] == alternative]
            is_first = alternative == alternatives[0]
            change = math.nan if is_first else curve.changes(choice, alternative, curve.measure).median()
            moves += [] if math.isnan(change) else [(choice, alternative, change)]
            rows.append(
                {
                    "choice": words(choice),
                    "alternative": alternative,
                    "fits": int((curve.rows[choice] == alternative).sum()),
                    "significant": int((sound.p < ALPHA).sum()),
                    "median_estimate": sound.estimate.median(),
                    f"median_{name}": sound[curve.measure].median(),
                    f"change_in_{name}": round(change, 3) if curve.measure == "statistic" else change,
                }
            )
    return Result(
        table=pd.DataFrame(rows),
        summary={"conclusion": _largest(moves, curve)},
        method="Significant counts the converged fits with p < .05. A change is the median difference from the "
        "choice’s first alternative, between specifications that are otherwise the same.",
    )


def words(choice: str) -> str:
    return choice.replace("_", " ")


def _landmarks(curve: Curve) -> pd.DataFrame:
    ranked, first = curve.sound.sort_values("estimate", kind="stable"), curve.rows.iloc[0]
    places = {"Lowest": 0, "Middle": (len(ranked) - 1) // 2, "Highest": -1} if len(ranked) else {}
    table = pd.concat([curve.rows.iloc[:1], ranked.iloc[list(places.values())]], ignore_index=True)
    departures = [
        "; ".join(f"{words(choice)}: {row[choice]}" for choice in curve.varied if row[choice] != first[choice])
        for _, row in table.iterrows()
    ]
    reference = "Reference" if first.converged else "Reference (no sound estimate)"
    table = table.assign(specification=[reference, *places], departs_from_the_reference_in=departures)
    return table[["specification", "estimate", "ci_low", "ci_high", "statistic", "p", "n", table.columns[-1]]]


def _notes(curve: Curve) -> list[str]:
    rows = curve.rows
    reasons = rows.note[~rows.converged].value_counts()
    notes = [f"In {count(number, 'specification')}: {note}" for note, number in reasons.head(MOST_REASONS).items()]
    if len(reasons) > MOST_REASONS:
        notes.append(f"{reasons.iloc[MOST_REASONS:].sum():,} more have other reasons, given in their rows.")
    if singular := int(rows.singular.sum()):
        notes.append(f"Singular fits, with a variance of 0 or a correlation of ±1, are kept: {singular:,} of them.")
    if repeated := int(curve.sound.duplicated(["estimate", "se", "p", "n"]).sum()):
        notes.append(f"{count(repeated, 'specification')} gave exactly the result of an earlier one.")
    for choice, (_, *alternatives) in curve.varied.items():
        for alternative in alternatives:
            moved = pd.concat([curve.changes(choice, alternative, column) for column in ("estimate", "p")])
            if len(moved) and not moved.any():
                notes.append(
                    f"The alternative “{alternative}” for {words(choice)} changed no result. Check that it sets "
                    "something that the analysis uses."
                )
    return notes


def _outcome(counts: Mapping[str, int], span: Mapping[str, float]) -> str:
    total, failed, doubtful = counts["specifications"], counts["failed"], counts["not_converged"]
    lost = " and ".join([f"{failed:,} failed"] * bool(failed) + [f"{doubtful:,} did not converge"] * bool(doubtful))
    if not (sound := total - failed - doubtful):
        return f"Of {total:,} specifications, {lost}."
    lowest, median, highest = (format_number(value).replace("-", "−") for value in span.values())
    scope = f"Of {total:,} specifications, {lost}. In the other {sound:,}" if lost else f"In {total:,} specifications"
    above, below = (_share(counts[f"significant_{sign}"], sound) for sign in ("positive", "negative"))
    return (
        f"{scope}, the estimate runs from {lowest} to {highest} (median {median}). It is positive in "
        f"{_share(counts['positive'], sound)}, positive with p < .05 in {above}, and negative with p < .05 in {below}."
    )


def _largest(moves: list[tuple[str, str, float]], curve: Curve) -> str:
    largest: dict[str, str] = {}
    for choice, alternative, change in sorted(moves, key=lambda move: -abs(move[2])):
        amount = (f"{change:+z.2f}" if curve.measure == "statistic" else f"{change:+z.2g}").replace("-", "−")
        largest.setdefault(choice, f"{words(choice)} (“{alternative}”, {amount})")
    if not largest:
        return "No two converged specifications differ in one choice alone, so the choices cannot be compared."
    named = ", then ".join(list(largest.values())[:MOST_CHOICES_NAMED])
    return f"With the others held fixed, the choice that typically moves {curve.measure_name} most is {named}."


def _share(part: int, whole: int) -> str:
    """Rounding never turns "nearly all" into 100%, or "a few" into 0%."""
    if part in (0, whole):
        return "all" if part else "none"
    return f"{part:,} ({min(99, max(1, round(100 * part / whole)))}%)"
