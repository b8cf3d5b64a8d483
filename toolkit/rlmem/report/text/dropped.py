"""What was dropped, and why: one short table for the whole study."""

import re
from contextlib import suppress
from typing import NamedTuple

from rlmem.core.errors import RlmemError
from rlmem.core.wording import named_values, names_column
from rlmem.pipeline.table_spec import conjuncts
from rlmem.report.document import TABLE, Document
from rlmem.report.text import own_notes
from rlmem.report.text.conditions import in_words
from rlmem.report.text.names import Names
from rlmem.report.text.prose.sentence import opening
from rlmem.report.text.tables import Printed

TITLE = "What was dropped, and why"
LONGEST_LIST = 70  # letters


class Loss(NamedTuple):
    """`partner` is the table in which the rows found no match."""

    place: str
    rows: str
    reason: str
    partner: str = ""


def dropped_table(report: Document) -> Printed:
    """A row for each loss, in the tables and then in the analyses. Those that repeat are told once."""
    names = Names(report.labels)
    losses = [loss for step, note in _steps(report) for loss in _losses(_place(step, report), note, report, names)]
    for entry in report.entries.values():
        if entry.result.kind != TABLE:
            own = Names.of(report, entry.result) if entry.result.notes else names
            for note in (note for note in entry.result.notes if note not in entry.result.caveats):
                found = _losses(entry.title, note, report, own)
                losses += found or _other_losses(entry.title, note, own)
    alike: dict[tuple[str, str], list[Loss]] = {}
    for loss in losses:
        alike.setdefault((loss.rows, loss.reason), []).append(loss)
    rows = [
        [
            _some([loss.place for loss in same]),
            count,
            reason.replace("{}", _some([loss.partner for loss in same], ", nor in ")),
        ]
        for (count, reason), same in alike.items()
    ]
    return Printed(["From", "Rows", "Why"], [False, True, False], rows, omitted=0)


def other_remarks(report: Document) -> dict[str, str]:
    """Whatever else was noted while the tables were read and built, and the tables that it concerns."""
    places: dict[str, list[str]] = {}
    for step, note in _steps(report):
        for pattern in (own_notes.KEPT, own_notes.INCOMPLETE, own_notes.UNMATCHED, own_notes.ALL_MATCHED):
            note = pattern.sub("", note)
        if note.strip():
            places.setdefault(" ".join(note.split()), []).append(_place(step, report))
    return {note: _some(names) for note, names in places.items()}


def _steps(report: Document) -> list[tuple[str, str]]:
    return [(step["step"], step["note"]) for step in report.provenance.steps.to_dict("records") if step["note"]]


def _losses(place: str, note: str, report: Document, names: Names) -> list[Loss]:
    losses = []
    for found in own_notes.UNMATCHED.finditer(note):
        # Someone who is lost altogether must be named. Those who lack a few rows need not be.
        parts = found["who"].removesuffix(".").split("; ")
        whole = [part for part in parts if _names_people(part, report)]
        among = "among them " if len(parts) > 1 else ""
        who = f" ({among}all rows of {names.prose(whole[0].removeprefix('all rows of '))})" if whole else ""
        partner = _partner(found["other"], report)
        if found["fate"] == "got blanks":
            losses.append(
                Loss(
                    place,
                    found["rows"],
                    f"No match in {{}}{who}. These rows stay, with the joined columns blank.",
                    partner,
                )
            )
        else:
            losses.append(
                Loss(_place(found["own"], report), found["rows"], f"No match in {{}}{who}, so not used.", partner)
            )
    for found in own_notes.KEPT.finditer(note):
        blank = f" For {found['blank']} of them, a value that this needs is blank." if found["blank"] else ""
        reason = in_words(found["rule"], names, holds=False)
        if found["in_turn"]:
            with suppress(RlmemError):  # pseudonyms may have made the rule unreadable
                parts = zip(conjuncts(found["rule"]), found["in_turn"].split(" + "), strict=False)
                reason = "; or else ".join(f"{in_words(part, names, holds=False)} ({rows})" for part, rows in parts)
        elif found["blank"] == found["rows"]:
            reason, blank = f"A blank hides whether {in_words(found['rule'], names)}", ""
        if found["rule"] == own_notes.WITHHELD_RULE:
            reason = "Left out by a rule that names participants"
        blank += f" This removes {found['people']} altogether." if found["people"] else ""
        if found["rows"] != "0":
            losses.append(Loss(place, f"{found['rows']} of {found['of']}", f"{opening(reason)}.{blank}"))
    for found in own_notes.INCOMPLETE.finditer(note):
        losses.append(Loss(place, f"{found['rows']} of {found['of']}", f"Incomplete: {names.prose(found['why'])}"))
    return losses


def _names_people(part: str, report: Document) -> bool:
    named = (word for word, _ in named_values(part) if not part.startswith("some rows of "))
    return any(names_column(word, column) for word in named for column in report.id_columns)


def _other_losses(place: str, note: str, names: Names) -> list[Loss]:
    """Such a note counts participants, trials or differences in its own words."""
    if not own_notes.LEFT_OUT.match(note):
        return []
    rows = re.search(r"([\d,]+) (?:row|trial)s?( of [\d,]*\d)?", note)
    return [Loss(place, "".join(rows.groups("")) if rows else "", names.prose(note))]


def _place(address: str, report: Document) -> str:
    owner, _, part = address.partition(".")
    title = report.entries[owner].title if owner in report.entries else owner
    name = report.labels.get(owner) or (title if title != owner else owner.replace("_", " "))
    return f"{name}’s {part}" if part else name


def _partner(address: str, report: Document) -> str:
    """A table as a sentence names it."""
    owner, _, part = address.partition(".")
    return f"{f'the {part} of ' if part else ''}“{_place(owner, report)}”"


def _some(names: list[str], joint: str = "; ") -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) == 1 or len("; ".join(distinct)) <= LONGEST_LIST:
        return joint.join(distinct)
    return f"{distinct[0]}, and {len(distinct) - 1} more"
