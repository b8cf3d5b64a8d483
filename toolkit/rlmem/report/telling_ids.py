"""IDs that can be told from other words wherever they stand, as "s07", "Zumwalt" or "20481177" can, and "7" cannot."""

import re
from collections.abc import Iterable, Mapping

SHORTEST = 3  # characters; a shorter ID turns up in any text by chance
SHORTEST_IN_ANY_CASE = 7  # "Young" may be a person, and "young" a group
# Trial runs are saved under such IDs. They name nobody, and are ordinary words in a report.
NOBODY = {
    "test",
    "testing",
    "pilot",
    "demo",
    "debug",
    "practice",
    "example",
    "none",
    "unknown",
    "participant",
    "subject",
}
# Reports are built from columns of these names, and would break if one of them were replaced.
OUR_HEADINGS = {"max", "min", "term", "group", "estimate", "statistic", "where", "with", "over", "model", "levels"}
_PIECE = re.compile(r"[^\W_]+")


def is_worded(text: str) -> bool:
    return len(text) >= SHORTEST and bool(re.search(r"[^\W\d_]", text)) and text.casefold() not in NOBODY


def holds_an_id(text: str, ids: Iterable[str]) -> bool:
    """Whether text that follows no rule, such as a file's name, holds one of the `ids` in any spelling."""
    letters = _letters(text)
    return any(len(key) >= SHORTEST and key in letters for key in map(_letters, ids))


class TellingIds:
    def __init__(self, pseudonyms: Mapping[str, str]) -> None:
        # By their first piece, the longest first, so that a thousand IDs take no longer to look for than ten.
        self._candidates: dict[str, list[tuple[str, str]]] = {}
        for text in sorted(pseudonyms, key=len, reverse=True):
            first = _PIECE.search(text)
            if first and text not in OUR_HEADINGS and (is_worded(text) or re.search(r"\d{7}", text)):
                self._candidates.setdefault(first[0].casefold(), []).append((text[first.start() :], pseudonyms[text]))

    def replaced(self, text: str) -> str:
        """`text` with a pseudonym for each run of whole pieces that is an ID: "sub-07" in "sub-07_task.csv"."""
        parts, done = [], 0
        for piece in _PIECE.finditer(text) if self._candidates else ():
            for spelling, pseudonym in self._candidates.get(piece[0].casefold(), ()):
                start, end = piece.start(), piece.start() + len(spelling)
                if start >= done and not text[end : end + 1].isalnum() and _spells(text[start:end], spelling):
                    parts += [text[done:start], pseudonym]
                    done = end
        return "".join([*parts, text[done:]])


def _spells(found: str, spelling: str) -> bool:
    if len(spelling) >= SHORTEST_IN_ANY_CASE or re.search(r"\d", spelling):
        return found.casefold() == spelling.casefold()
    return found in (spelling, spelling.upper(), spelling[0].upper() + spelling[1:])


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()
