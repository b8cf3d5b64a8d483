"""Which columns could play each role, by their names; and who the participants are, by the values."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.id_names import people_columns, words_of
from rlmem.data.files import name_columns
from rlmem.study.init.survey import FILE_COLUMN, Table, shared_start

_NUMBER = r"( ?(num|number|nr|nb|no|n|index|idx|id|count|counter))?"
# For each role, what its column tends to be called, likeliest first. A name is matched as lower-case words.
NAMES = {
    "participant": [
        r"(participant|subject|subj|sub|sbj|ppt?|person|worker|prolific)s?"
        r"( private)?( ?(p?idx?|num(ber)?|n[rbo]|code))?",
        r"[ps]?id|participant .*id|(mouse|rat|animal|monkey)( id)?",
    ],
    "learning_trial": [r".*\blearn.*\btrial\b.*|.*\btrial\b.*\b(learn|stud|enc).*|(study|enc\w*) trial.*"],
    "trial": [rf"(trial|trl|t){_NUMBER}|(n|num) trial", r".* this n", r".*\btrials?\b(?! type| reward).*"],
    "block": [rf"(session|sess|ses|day|visit|phase){_NUMBER}", rf"(task )?(block|blk|run|game|room|round){_NUMBER}"],
    "choice": [
        r"choices?|chosen",
        r"(chosen|choice|selected) .*|.* (choice|chosen|selected)",
        r"action|selected|selection|picked|pick",
        r"response|resp|key( press(ed)?)?|.* (keys?|resp|response)|button( pressed)?",
    ],
    "estimate": [r"estimates?|predictions?|guess", r".*\b(estimate|prediction)\b.*"],
    "outcome": [
        r"rewards?|rewarded|rew|outcomes?|points|payoff|payout|feedback|win|won|gain|money",
        r".*\b(reward|outcome|points|payoff|feedback)s?\b.*",
    ],
    "loss": [r"loss(es)?|penalty|fee|punishment"],
    "forced": [r"(is )?forced( trial| choice)?"],
    "cue": [r"(cue|deck|category|stimulus|stim|state|context|pair|cond|condition|trial type)( (id|num|type|name))?"],
    "side": [r".*\b(left|right|lft|rgt|top|bottom|side|position|pos|location|loc)\b.*"],
    "memory": [
        r"hit|remembered|recogni[sz]ed|recalled",
        r"(resp|response|said) old",
        r"(memory|mem|recognition|recog) (correct|acc|accuracy)",
        r"old",
    ],
    "correct": [r"correct|acc|accuracy|.* corr"],
    "accuracy": [r"(.* )?(cor|corr|correct|acc|accuracy)"],
    "age": [r"age( years| in years)?"],
}
# Words that make a column a fact about a choice or an outcome, and not the thing itself.
_ABOUT = re.compile(
    r"\b(rts?|time|times|onset|offset|started|stopped|dur|duration|latency|correct|corr|acc|best|optimal|prev|previous"
    r"|last|next|lag|total|cum|cumulative|sum|mean|prob|probs?|probability|p|error|pe|expected|unchosen|other|forgone"
    r"|counterfactual|max|min|allowed|valid|type|schedule|delay|node|repeat|unobserved|[xy]|rec|recog|recognition)\b"
)
_PERSON_WORD = re.compile(r"(?i)(sub(j(ect)?)?|participant|(?<![a-z])(pp?t?|s|id))[-_]?\(")
_SESSION = r"(?i)(ses(s|sion)?|run|block|day|visit|part|phase|wave|exp(eriment)?|study)[\W_]?"


def candidates(
    data: pd.DataFrame, role: str, suits: Callable[[pd.Series], object] = pd.Series.count
) -> list[list[str]]:
    """The columns that are named for the role and whose values suit it, in groups of equally likely names."""
    words = {name: words_of(name) for name in data if name != FILE_COLUMN}
    if role in ("choice", "estimate", "outcome"):
        words = {name: text for name, text in words.items() if not _ABOUT.search(text)}
    tiers = []
    for pattern in NAMES[role]:
        named = [name for name in words if re.fullmatch(pattern, words[name])]
        words = {name: text for name, text in words.items() if name not in named}
        tiers.append([name for name in named if suits(data[name])])
        tiers[-1].sort(key=lambda name: "index" in name.lower())  # jsPsych's trial_index counts every screen
    return [tier for tier in tiers if tier]


def all_candidates(data: pd.DataFrame, role: str, suits: Callable[[pd.Series], object] = pd.Series.count) -> list[str]:
    return [name for tier in candidates(data, role, suits) for name in tier]


def is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iufb" and values.nunique() > 1


def has_fractions(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and bool((values % 1 > 0).any())


def is_yes_or_no(values: pd.Series) -> bool:
    return set(values.dropna().unique()) == {0, 1}


def determines(one: pd.Series, other: pd.Series) -> bool:
    """Whether each value of `one` goes with a single value of the `other`."""
    return bool((other.groupby(one, observed=True).nunique() <= 1).all())


def guess_participant(table: Table) -> None:
    """A column that varies; or else the files' names, if they tell people apart."""
    data, files = table.data, table.data[FILE_COLUMN]
    named = [*all_candidates(data, "participant"), *people_columns(data)]
    filled = [name for name in dict.fromkeys(named) if data[name].groupby(files).count().all()]
    varying = [name for name in filled if data[name].nunique() > 1]
    # Among trials, a column that changes from row to row numbers the rows or the items.
    steady = [name for name in varying if (pd.factorize(data[name])[0][1:] == pd.factorize(data[name])[0][:-1]).any()]
    recurring = [name for name in varying if data[name].count() >= 4 * data[name].nunique()]
    usable = [name for name in varying if files.nunique() == 1 or name in steady or determines(files, data[name])]
    if found := [name for name in usable if name in steady and name in recurring] or usable:
        table.participant = max(found, key=lambda name: data[name].count())
    elif files.nunique() == 1:
        table.participant = filled[0] if filled else None
    elif varying:  # it could number the items of each person's file, or the people of each file
        table.from_name[FILE_COLUMN] = ".+"
    else:
        _from_file_names(table)


def _from_file_names(table: Table) -> None:
    stems = name_columns(table.files, FILE_COLUMN)[FILE_COLUMN]
    if all(re.search(r"\bsub-[^\W_]", stem) for stem in stems):
        pattern = r"sub-([^\W_]+)"
    else:
        start = re.sub(r"\d+$", "", shared_start(stems))
        numbered = all(re.match(r"\d+(?![^\W_])", stem[len(start) :]) for stem in stems)
        start = start if numbered else re.sub(r"[^\W_]+$", "", start)
        pattern = "^" + re.escape(start).replace(r"\-", "-") + (r"(\d+)" if numbered else r"([^\W_]+)")
        if re.search(f"{_SESSION}$", start):
            pattern = ""
    column = "participant" if "participant" not in table.data else "participant_in_name"
    try:
        found = name_columns(table.files, {column: pattern})[column]
    except RlmemError:
        found = []
    # Only names that say whose number it is, and which session, can show that two files are one person's.
    sessions = _PERSON_WORD.search(pattern) and all(re.search(rf"{_SESSION}\d", stem) for stem in stems)
    if not found or (len(set(found)) < len(found) and not sessions):
        table.from_name[FILE_COLUMN] = ".+"
        return
    table.participant = column
    table.data[column] = table.data[FILE_COLUMN].map(lambda file: found[table.files.index(Path(file))])
    table.from_name[column] = pattern
