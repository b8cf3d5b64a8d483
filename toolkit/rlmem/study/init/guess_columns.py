"""Guessing what the columns of a table are, from their names and values."""

import re
from dataclasses import dataclass, field

import pandas as pd

from rlmem.core.id_names import words_of
from rlmem.core.wording import label

# For each role, what its column tends to be called, likeliest first. A name is matched as lower-case words.
NAMES = {
    "participant": [
        r"(participant|subject|subj|sub|ppt|pp|person|worker|prolific)s?( (id|pid|num|number|nr|no|code))?",
        r"p?id",
        r".* id",
    ],
    "learning_trial": [r".*\blearn.*\btrial\b.*", r".*\btrial\b.*\b(learn|stud|encod).*", r"(study|encod\w*) trial.*"],
    "trial": [
        r"trial( (num|number|nr|no|n|index|idx|id))?",
        r"trials this n",
        r".* this n",
        r".*\btrial\b(?! type| reward).*",
    ],
    "block": [r"(block|run|game|room|round)( (num|number|nr|no|n|id))?", r".*\bblock\b(?! reward).*"],
    "choice": [
        r"choices?|chosen",
        r"(chosen|choice|selected) .*",
        r"action|selected|picked|pick",
        r"response|resp|key( press(ed)?)?|.* keys?",
        r".* (choice|chosen)",
    ],
    "estimate": [r"estimates?|predictions?|guess", r".*\b(estimate|prediction)\b(?! error).*"],
    "outcome": [
        r"rewards?|outcomes?|points|payoff|payout|feedback|win|won",
        r".*\b(reward|outcome|points|payoff)s?\b.*",
    ],
    "forced": [r"(is )?forced( trial| choice)?"],
    "cue": [r"cue|deck|category|stimulus|stim"],
    "memory": [
        r"hit|remembered|recogni[sz]ed|recalled",
        r"(resp|response|said) old",
        r"old",
        r"(memory|mem|recognition) (correct|acc|accuracy)",
        r"correct|acc|accuracy",
    ],
    "age": [r"age( years| in years)?"],
}
NO_RESPONSE = ("None", "none", "timeout", "miss", "missed", "noresponse")
UNKNOWN = "FILL IN"
MOST_OPTIONS = 1000


@dataclass
class Guesses:
    """The columns that seem to play each role in one table."""

    roles: dict[str, str] = field(default_factory=dict)
    options: list[str] = field(default_factory=list)
    choice_coding: list[object] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @property
    def is_learning(self) -> bool:
        return "outcome" in self.roles and bool({"choice", "estimate"} & self.roles.keys())


def guess_roles(data: pd.DataFrame) -> Guesses:
    words = {name: words_of(str(name)) for name in data if data[name].notna().any()}
    guesses = Guesses()
    for role in NAMES:
        named = (name for pattern in NAMES[role] for name in words if re.fullmatch(pattern, words[name]))
        found = next((name for name in named if name not in guesses.roles.values() and _suits(role, data[name])), None)
        if found is not None:
            guesses.roles[role] = found
    if "choice" in guesses.roles:
        chosen = data[guesses.roles["choice"]]
        guesses.missing = [code for code in NO_RESPONSE if (chosen == code).any()]
        others = data.drop(columns=list(guesses.roles.values()))
        guesses.options, guesses.choice_coding = _offers(others, chosen.mask(chosen.isin(guesses.missing)), words)
    return guesses


def _suits(role: str, values: pd.Series) -> bool:
    if role in ("trial", "learning_trial", "estimate", "outcome", "age"):
        return values.dtype.kind in ("iufb" if role == "outcome" else "iuf")
    if role in ("memory", "forced"):
        return set(values.dropna().unique()) <= {0, 1}
    return role != "cue" or 1 < values.nunique() <= 20


def _offers(others: pd.DataFrame, chosen: pd.Series, words: dict[str, str]) -> tuple[list[str], list[object]]:
    """The columns of offers: those among which every choice is found, or else those that the choice picks by place."""
    answered = chosen.notna()
    picks = chosen[answered].map(label)
    families: dict[str, list[str]] = {}
    for name in others:
        stem, places = re.subn(r"\b(left|right|top|bottom|middle|[1-9]|[abcd]|l|r)\b", "_", words.get(name, ""))
        if places == 1 and 1 < others[name].nunique() <= MOST_OPTIONS:
            families.setdefault(stem, []).append(name)
    for columns in (columns for columns in families.values() if len(columns) > 1):
        offers = others.loc[answered, columns].map(label, na_action="ignore")
        if offers.eq(picks, axis=0).any(axis=1).all():
            return columns, []
    codes = sorted(chosen.dropna().unique().tolist())
    for stem, columns in families.items():
        is_named = re.search(r"\b(option|opt|stim\w*|image|img|machine|bandit|offer|m)\b|^_$", stem)
        if is_named and len(columns) == len(codes) > 1:
            by_name = [
                next((code for code in codes if label(code).lower() in words[name].split()), None) for name in columns
            ]
            # Keys such as z and m do not say which side they stand for; 1 and 2 do.
            counted = codes in (list(range(len(codes))), list(range(1, len(codes) + 1)))
            if None in by_name and counted:
                return sorted(columns, key=lambda name: words[name].replace("top", "a")), codes
            return columns, [UNKNOWN] if None in by_name else by_name
    return [], []
