"""Text for a stream that may lack some of its letters, as a pipe or a log file on Windows does."""

import sys
import unicodedata

_PLAIN = {"−": "-", "‑": "-", "–": "-", "×": "x", "²": "^2", "′": "'", "≥": ">=", "≤": "<=", "±": "+/-"}
_PLAIN |= {"“": '"', "”": '"', "’": "'"}


def printable(text: str) -> str:
    """The text, with whatever standard output cannot encode spelt out: `χ²` becomes `chi²`, or `chi^2`."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = [letter for letter in set(text) if not letter.encode(encoding, "ignore")]
    return text.translate({ord(letter): _spelt_out(letter) for letter in lacking})


def _spelt_out(letter: str) -> str:
    if letter in _PLAIN:
        return _PLAIN[letter]
    if "α" <= letter.lower() <= "ω":
        name = unicodedata.name(letter).split()[-1]
        return name.capitalize() if letter.isupper() else name.lower()
    # An escape, not "?", so that two labels in another script can still be told apart.
    return letter.encode("ascii", "backslashreplace").decode()
