"""Which columns of a study identify participants, and the pseudonyms that stand for them on the page."""

import hashlib
import hmac
import re
from collections.abc import Iterable

import pandas as pd

from rlmem.core.wording import label
from rlmem.data.keys import canonical
from rlmem.formula import parse_formula
from rlmem.study.file.schema import Study
from rlmem.study.problems import Problems


def id_columns(study: Study, problems: Problems) -> set[str]:
    """The columns that the study calls participants, and every name under which it joins, renames or copies them."""
    named = [call.arguments.get("participant") for call in [*study.all_tasks.values(), *study.analyses.values()]]
    named += [call.arguments.get("group") for call in study.analyses.values() if call.kind == "mediation"]
    found = {*study.participant, *study.replace_ids, *(name for name in named if isinstance(name, str))}
    if not study.participant:
        # Nothing says which grouping factors are not people.
        for name, call in study.analyses.items():
            if isinstance(formula := call.arguments.get("formula"), str):
                with problems.at(study.address(name)):
                    found.update(
                        column
                        for term in parse_formula(formula).random
                        for part in term.factors
                        for column in part.columns
                    )
    twins: list[tuple[str, str]] = []
    for spec in study.all_tables.values():
        found.update([spec.file_column] if spec.file_column else [])
        twins += spec.rename.items()
        twins += [
            (new, re.sub(r"^(?:as\.)?factor\((.*)\)$", r"\1", text).strip("` ")) for new, text in spec.columns.items()
        ]
        for other in spec.joined:
            twins += [pair for names in (other.on, other.columns) if isinstance(names, dict) for pair in names.items()]
    while more := {name for pair in twins if found.intersection(pair) for name in pair} - found:
        found |= more
    return found


def pseudonyms(tables: Iterable[pd.DataFrame], columns: set[str]) -> dict[str, str]:
    """A pseudonym for each spelling of each ID.

    Their order is keyed by the data, so it is the same in every run, yet cannot be worked out from the page.
    """
    secret = hashlib.sha256()
    spellings: set[str] = set()
    for table in tables:
        if present := sorted(columns.intersection(table)):
            spellings.update(label(value) for column in present for value in table[column].dropna().unique())
            secret.update(pd.util.hash_pandas_object(table, index=False).to_numpy().sum().tobytes())
    people = sorted(
        {canonical(text) for text in spellings}, key=lambda key: hmac.digest(secret.digest(), key.encode(), "sha256")
    )
    names = {key: f"anon{number:0{len(str(len(people)))}}" for number, key in enumerate(people, 1)}
    return dict(sorted(((text, names[canonical(text)]) for text in spellings), key=lambda pair: pair[::-1]))
