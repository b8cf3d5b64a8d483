"""What rlmem's own notes state, read back. Stored results of every format hold these facts only as notes.

Each pattern is tested against the code that writes its note. A note that none fits is shown as it is.
"""

import re
from typing import NamedTuple

from rlmem.core.result import EVENT_NOTE, P_WITH_SLOPE, Result
from rlmem.core.wording import named_values
from rlmem.report.text.glossary import LEARNING_KINDS

_TO_FULL_STOP = r'(?:"(?:[^"\\]|\\.)*"|[^"])*?\.(?= |$)'
KEPT = re.compile(
    r"Kept [\d,]+ of (?P<of>[\d,]+) rows?, where (?P<rule>.+?); "
    r"dropped (?P<rows>[\d,]*\d)(?:, (?P<blank>[\d,]+) of them for a blank)?\."
    r"(?: Its conditions in turn dropped (?P<in_turn>[\d,+ ]+)\.)?"
    r"(?: No row is left of (?P<people>[\d,]+ of [\d,]+ participants?)\.)?",
    re.DOTALL,
)
INCOMPLETE = re.compile(rf"Dropped (?P<rows>[\d,]+) rows? of (?P<of>[\d,]+): (?P<why>{_TO_FULL_STOP})")
UNMATCHED = re.compile(
    r'(?P<rows>[\d,]+) rows? of "(?P<own>[^"]+)" found no partner in "(?P<other>[^"]+)" and '
    rf"(?P<fate>got blanks|went unused): (?P<who>{_TO_FULL_STOP})"
)
WITHHELD_RULE = "a rule that names participants holds"
NEVER_OCCURS = re.compile(
    r"No row has .*, which an expression looks for\.|That rule compares with a value that never occurs\."
)
LEFT_OUT = re.compile(r"(?:Dropped \d|Left out|No learning rate for )|.*: left out")
ALL_MATCHED = re.compile(r"Each row that went into the joins? found its partner\.")
PLUGGED_IN = "This analysis takes the learning parameters as known, so its tests leave out their error."
MISSING_SLOPE = re.compile(r"The effect of .* which the model leaves out\.|The data support random effects that")
SHRUNKEN = re.compile(r"People's estimates (?:are|were) shrunk")
# What a note tells its reader to do in rlmem, after the sentence that says why.
ADVICE = re.compile(
    r"(?:(?<=\.) (?:Use|Add|Check that|Raise|Centre|Choose|Give|Pass|Try|Test a predictor"
    rf"|For others, use|A simpler random term|With weights=)(?![a-z]| of ){_TO_FULL_STOP})|; the argument by [^.]*"
)
_CODING = re.compile(r'"(?P<name>.+)" has (?P<levels>[\d,]+) levels and (?P<kind>\w+) contrasts(?P<how>.*)', re.DOTALL)


class Factor(NamedTuple):
    """A categorical predictor. Treatment contrasts have a `reference`, and so do sum contrasts of two levels.

    The term of the latter is half the difference between the level `first` and the reference.
    """

    name: str
    levels: int
    reference: str | None = None
    first: str | None = None


def factors_of(result: Result) -> list[Factor]:
    factors = []
    for found in filter(None, map(_CODING.fullmatch, result.notes)):
        factor = Factor(found["name"], int(found["levels"].replace(",", "")))
        named = [values[0] for _, values in named_values(found["how"])]
        if found["kind"] == "treatment" and len(named) == 1:
            factor = factor._replace(reference=named[0])
        elif found["kind"] == "sum" and factor.levels == len(named) == 2:
            factor = factor._replace(first=named[0], reference=named[1])
        factors.append(factor)
    return factors


def cautions_of(result: Result) -> list[str]:
    """The caveats that cast doubt on what the result found, and that its verdicts do not already tell.

    Those tell of a fit that did not converge, and of a missing slope. Shrinkage harms only tests on people's estimates.
    """
    if result.unconverged:
        return []
    told = [SHRUNKEN] if result.kind in LEARNING_KINDS or "p" not in result.table else []
    if result.kind in ("mixed_model", "corrected_model") or P_WITH_SLOPE in result.table:
        told.append(MISSING_SLOPE)
    return [caveat for caveat in result.caveats if not any(pattern.match(caveat) for pattern in told)]


def modelled_event(result: Result) -> list[str]:
    """The levels of a two-way outcome whose probability the model gives, unless that goes without saying."""
    event = next((named_values(note)[0][1] for note in result.notes if note.startswith(EVENT_NOTE)), [])
    return [] if len(event) == 1 and event[0].casefold() in ("1", "true", "yes") else event
