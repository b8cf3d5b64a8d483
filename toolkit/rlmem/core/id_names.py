"""Column names that speak for themselves as participant IDs."""

import re

_PERSON = "participant|subject|subj|sub|sbj|ppt|ppn?|person|worker|user|patient|respondent|proband|vpn?|observer"
_CODE = "[psu]?id|uuid|n|num|number|nr|no|code|name|initials|email|idx|index|(?:private|public) id"
_ID_NAME = re.compile(
    rf"(?:.* )?(?:{_PERSON}|child|student|prolific|m?turk|sona) ?(?:{_CODE})|(?:{_PERSON})s?|id ?(?:{_PERSON})"
    "|[psu]?id|uuid|who|sona|prolific|initials|e ?mail"
    "|(?:first|last|full|sur)? ?name|(?:public|private|assignment|record) ?id"
)


def words_of(name: str) -> str:
    """`subject_ID` and `SubjectId` are both "subject id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def names_people(column: object) -> bool:
    words = words_of(str(column))
    return words != "participants" and bool(_ID_NAME.fullmatch(words))  # that one is a count, in our own tables
