"""Column names that speak for themselves as participant IDs."""

import re
from collections.abc import Collection

import pandas as pd

MOST_BUTTONS = 12
# These may also head a column that says who belongs to a group. In the plural, the learners are a count.
_ROLE, _LEARNER = "worker|user|patient|proband|volunteer", "child|kid|infant|baby|student"
_PERSON = (
    f"{_ROLE}|participante?|particip|subject|subj|sub|sbj|ppt|ppn?|person|respondent|vpn?|observer"
    "|teilnehmer|versuchsperson|proefpersoon|deelnemer|sujeto?"
)
_NEEDS_CODE = "prolific|m?turk|sona|anon|individual|pupil|rat|monkey"
_CODE = "[psu]?id|uuid|n|num|number|nr|no|code|name|initials|email|idx|index|(?:private|public) id"
_ID_NAME = re.compile(
    rf"(?:.* )?(?:{_PERSON}|{_LEARNER}|{_NEEDS_CODE}) ?(?:{_CODE})|(?:{_PERSON})s?|id ?(?:{_PERSON}|{_LEARNER})"
    f"|{_LEARNER}|[psu]?id|uuid|who|sona|prolific|m?turk|initials|pseudonym|(?:recipient )?e ?mail"
    "|(?:first|last|full|sur)? ?name|(?:public|private|assignment|record|response) ?id"
)


def words_of(name: str) -> str:
    """`subject_ID` and `SubjectId` are both "subject id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def names_people(column: object) -> bool:
    words = words_of(str(column))
    return words != "participants" and bool(_ID_NAME.fullmatch(words))  # that one is a count, in our own tables


def holds_people(column: object, distinct: Collection[object]) -> bool:
    """Whether its name says so, and its `distinct` values bear out a name that has another meaning too."""
    words = words_of(str(column))
    if re.fullmatch(f"(?:{_ROLE})s?|{_LEARNER}", words):
        return len(distinct) > 2
    if words.replace(" ", "") == "responseid":  # a survey's respondent, as "R_1aB...", or the number of a button
        return len(distinct) > MOST_BUTTONS or any(str(value).startswith("R_") for value in distinct)
    return names_people(column)


def people_columns(data: pd.DataFrame) -> list[str]:
    named = filter(names_people, data.columns[~data.columns.duplicated(keep=False)])
    return [name for name in named if holds_people(name, data[name].dropna().unique())]
