"""What one curve's specifications say: their range, the effect of each choice, and both in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from rlmem.core.numerics.p_values import ALPHA
from rlmem.core.result import P_WITH_SLOPE, TERM_COLUMNS, Mention, Result, Scalar, Scale
from rlmem.core.wording import count, format_number, true_minus

CURVE_COLUMN = "curve"
TEST_COLUMNS = TERM_COLUMNS[1:]
OUTCOME_COLUMNS = (*TERM_COLUMNS, "n", "converged", "singular", "failure")
MOST_CHOICES_NAMED = 3
MOST_REASONS = 10
CAUTION = (
    "The specifications share their data and differ in merit, so the share with p < .05 is only a description: "
    "neither a test nor the probability that the effect is real."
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
    mentions: tuple[Mention, ...] = ()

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

    def switched(self, choice: str, alternative: str) -> float:
        """The measure of the reference with this one alternative in it; NaN if that gave no sound result."""
        wanted = {name: names[0] for name, names in self.choices.items()} | {choice: alternative}
        sound = self.sound
        return float(sound.loc[(sound[list(wanted)] == pd.Series(wanted)).all(axis=1), self.measure].mean())


def undecided(rows: pd.DataFrame) -> pd.Series:
    """The rows that count neither way: they have no test, or one that a missing random slope ends."""
    return rows.p.isna() | (rows[P_WITH_SLOPE].notna() if P_WITH_SLOPE in rows else False)


def significant(rows: pd.DataFrame) -> pd.Series:
    return (rows.p < ALPHA) & ~undecided(rows)


def overview(curve: Curve) -> Result:
    """The counts, and the reference beside the specifications with the lowest, middle and highest estimates."""
    rows, sound = curve.rows, curve.sound
    failed, clear = rows.estimate.isna(), significant(sound)
    counts = {
        "specifications": len(rows),
        "failed": int(failed.sum()),
        "not_converged": int((~rows.converged & ~failed).sum()),
        "positive": int((sound.estimate > 0).sum()),
        "significant_positive": int((clear & (sound.estimate > 0)).sum()),
        "significant_negative": int((clear & (sound.estimate < 0)).sum()),
    }
    span = {"min": sound.estimate.min(), "median": sound.estimate.median(), "max": sound.estimate.max()}
    summary: dict[str, Scalar] = {**counts, **{name: float(value) for name, value in span.items()}}
    varied = ", ".join(f"{words(choice)} ({len(names)})" for choice, names in curve.varied.items())
    omitted = math.prod(map(len, curve.choices.values())) - len(rows)
    less = f", less {omitted:,} that do not go together" if omitted else ""
    landmarks, departures = _landmarks(curve)
    return Result(
        table=landmarks,
        summary=summary | {"conclusion": _outcome(curve, counts, span)},
        details={"failed_or_not_converged": rows.loc[~rows.converged, [*curve.varied, "failure"]]},
        method=f"Specification curve of {curve.term}, over every combination of the alternatives for {varied}"
        f"{less}. The reference takes the first alternative of every choice.",
        notes=(*departures, *curve.notes, *_notes(curve), CAUTION),
        scale=Scale(estimate=curve.estimate_name, statistic=curve.statistic_name, p_columns=(P_WITH_SLOPE,)),
        mentions=curve.mentions,
    )


def by_alternative(curve: Curve) -> Result:
    """Which choices matter."""
    measure, rows, moves = curve.measure, [], []
    for choice, alternatives in curve.varied.items():
        for alternative in alternatives:
            sound = curve.sound[curve.sound[choice] == alternative]
            is_first = alternative == alternatives[0]
            changes = pd.Series(dtype=float) if is_first else curve.changes(choice, alternative, measure)
            if len(changes):
                moves.append((choice, alternative, changes))
            rows.append(
                {
                    "choice": words(choice),
                    "alternative": alternative,
                    "fits": int((curve.rows[choice] == alternative).sum()),
                    "significant": int(significant(sound).sum()),
                    "median_estimate": sound.estimate.median(),
                    f"median_{measure}": sound[measure].median(),
                    f"change_in_{measure}": changes.median(),
                    f"single_switch_{measure}": curve.switched(choice, alternative),
                }
            )
    return Result(
        table=pd.DataFrame(rows),
        summary={"conclusion": _largest(moves, curve)},
        scale=Scale(statistic=curve.statistic_name),
        method="Significant counts the converged fits with p < .05, unless a missing random slope explains that. A "
        "change is the median difference from the choice’s first alternative, between specifications that are "
        "otherwise the same. A single switch is the reference with this alternative and no other change.",
    )


def words(choice: str) -> str:
    return choice.replace("_", " ")


def _landmarks(curve: Curve) -> tuple[pd.DataFrame, list[str]]:
    """The reference and three other specifications, and how each of these departs from it."""
    ranked, first = curve.sound.sort_values("estimate", kind="stable"), curve.rows.iloc[0]
    places = {"Lowest": 0, "Middle": (len(ranked) - 1) // 2, "Highest": -1} if len(ranked) else {}
    departures = []
    for name, place in places.items():
        row = ranked.iloc[place]
        other = [f"{words(choice)} “{row[choice]}”" for choice in curve.varied if row[choice] != first[choice]]
        departures.append(f"{name}: the reference with {', '.join(other)}." if other else f"{name}: the reference.")
    table = pd.concat([curve.rows.iloc[:1], ranked.iloc[list(places.values())]], ignore_index=True)
    table = table.assign(specification=["Reference" if first.converged else "Reference (no sound estimate)", *places])
    return table.filter(
        ["specification", "estimate", "ci_low", "ci_high", "statistic", "p", P_WITH_SLOPE, "n"]
    ), departures


def _notes(curve: Curve) -> list[str]:
    rows = curve.rows
    reasons = rows.failure[~rows.converged].value_counts()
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


def _outcome(curve: Curve, counts: Mapping[str, int], span: Mapping[str, float]) -> str:
    total, failed, doubtful = counts["specifications"], counts["failed"], counts["not_converged"]
    lost = " and ".join(
        f"{number:,} {fate}" for number, fate in [(failed, "failed"), (doubtful, "did not converge")] if number
    )
    if not (sound := total - failed - doubtful):
        return f"Of {total:,} specifications, {lost}."
    first = curve.rows.iloc[0]
    lowest, median, highest, reference = (
        true_minus(format_number(value)) for value in (*span.values(), first.estimate)
    )
    scope = f"Of {total:,} specifications, {lost}. In the other {sound:,}" if lost else f"In {total:,} specifications"
    scale = "" if curve.estimate_name == "Estimate" else f" in {curve.estimate_name.lower()}"
    above, below = (_share(counts[f"significant_{sign}"], sound) for sign in ("positive", "negative"))
    signs = (
        f"It is positive in {_share(counts['positive'], sound)}. With p < .05, it is positive in {above} and "
        f"negative in {below}."
    )
    for sign in ("positive", "negative"):
        signs = f"It is {sign}, with p < .05, in every one." if counts[f"significant_{sign}"] == sound else signs
    untested = int(curve.sound.p.isna().sum())
    if unsafe := int(undecided(curve.sound).sum()) - untested:
        signs += (
            f" That leaves out {unsafe:,} where p is below .05 only for lack of a random slope that the data support."
        )
    if untested:
        signs += f" The data give no test in {untested:,}."
    middle = f"median {median}, reference {reference}" if first.converged else f"median {median}"
    return f"{scope}, the estimate runs from {lowest} to {highest}{scale} ({middle}). {signs}"


def _largest(moves: list[tuple[str, str, pd.Series]], curve: Curve) -> str:
    """By the usual size of a change, in either direction: a choice that cuts both ways still matters."""
    largest: dict[str, str] = {}
    for choice, alternative, changes in sorted(moves, key=lambda move: -move[2].abs().median()):
        style = "+z.2f" if curve.measure == "statistic" else "+z.2g"
        low, high = (true_minus(format(value, style)) for value in (changes.min(), changes.max()))
        by = low if low == high else f"{low} to {high}"
        largest.setdefault(choice, f"{words(choice)} (“{alternative}” changes it by {by})")
    if not largest:
        return "No two converged specifications differ in one choice alone, so the choices cannot be compared."
    named = ", then ".join(list(largest.values())[:MOST_CHOICES_NAMED])
    return f"With the others held fixed, the choice that typically moves {curve.measure_name} most is {named}."


def _share(part: int, whole: int) -> str:
    """Rounding never turns "nearly all" into 100%, or "a few" into 0%."""
    if part in (0, whole):
        return "all" if part else "none"
    return f"{part:,} ({min(99, max(1, round(100 * part / whole)))}%)"
