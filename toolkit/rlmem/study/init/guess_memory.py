"""Guessing how other tables join the learning trials, and the analyses that follow."""

import numpy as np
import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import quoted
from rlmem.data.join import partners
from rlmem.formula.syntax import quote_name
from rlmem.study.file.schema import UNKNOWN
from rlmem.study.init.guess_columns import all_candidates, candidates, has_fractions, is_numeric, is_yes_or_no
from rlmem.study.init.guess_task import TaskGuess
from rlmem.study.init.lines import Line, comment, guess, left_open, section, toml
from rlmem.study.init.survey import FILE_COLUMN, Table

FEWEST_ITEMS = 8


def _partners(data: pd.DataFrame, other: pd.DataFrame, on: dict[str, str]) -> np.ndarray:
    """Each row's in `other`, or -1. `on` maps the names in `data` to those in `other`."""
    try:
        return partners(data, other, {theirs: ours for ours, theirs in on.items()})
    except RlmemError:  # a key is spelt in two ways
        return np.full(len(data), -1)


def shared_people(table: Table, learning: Table) -> float:
    """The share of the learners who are in the table."""
    if not (table.participant and learning.participant):
        return 0
    learners = learning.data[[learning.participant]].drop_duplicates()
    return float((_partners(learners, table.data, {learning.participant: table.participant}) >= 0).mean())


def same_people(table: Table, learning: Table) -> dict[str, str]:
    """The keys that join them, if most IDs match."""
    return {str(table.participant): str(learning.participant)} if shared_people(table, learning) >= 0.5 else {}


def people_text(people: Table, learning: Table) -> str:
    on = {theirs: ours for ours, theirs in same_people(people, learning).items()}
    join = guess("with", [{"table": people.name, "on": on}], "these name the same people")
    unmatched = Line("with", [{"table": people.name, "on": UNKNOWN}], "the columns of IDs: few or none match")
    text = section("joins.participants", [Line("table", "rstd.participants"), join if on else unmatched])
    for age in all_candidates(people.data, "age", is_numeric)[:1]:
        lines = [Line("title", "Learning asymmetry by age"), Line("kind", "regression"), Line("data", "participants")]
        lines.append(guess("formula", f"ai ~ {quote_name(age)}", "a question that you may have"))
        text += "\n" + section("analyses.asymmetry_by_age", lines)
    return text


def memory_outcomes(data: pd.DataFrame, with_accuracy: bool) -> list[list[str]]:
    return candidates(data, "memory", is_yes_or_no) + (
        candidates(data, "correct", is_yes_or_no) if with_accuracy else []
    )


def memory_text(memory: Table, learning: Table, task: TaskGuess) -> str:
    person = same_people(memory, learning) or {memory.participant or UNKNOWN: UNKNOWN}
    own_keys = [learning.participant or UNKNOWN, *task.keys]
    link, by_item = {}, False
    if memory is learning:
        link = {key: key for key in task.keys}
    elif UNKNOWN not in person.values() and task.keys:
        link = _item_key(memory.data, task.trials, person)
        by_item = bool(link)
        link = link or _trial_key(memory.data, task, person)
    text, fitted = "", {"table": "rstd.trials", "on": person | link, "columns": {"model_pe": "pe"}}
    meaning = "guess: " + ("the item that was shown" if by_item else "the learning trial of each item")
    if by_item:
        join = {"table": "rstd.trials", "on": own_keys, "columns": ["pe"]}
        lines = [Line("table", learning.name), Line("with", [join]), Line("keep", [*own_keys, *link.values(), "pe"])]
        if "pe" in learning.data:
            lines.insert(1, Line("rename.pe", "recorded_pe"))
        text, fitted["table"] = section("joins.learnt", lines) + "\n", "learnt"
    elif not link:
        fitted["on"] = person | {UNKNOWN: task.keys[-1] if task.keys else UNKNOWN}
        meaning = "the column with each item's learning trial, not its place in the test"
        if counters := all_candidates(memory.data, "trial", is_numeric):
            meaning += f". {quoted(counters, ' or ')} could be either"
    parameters = {"table": "rstd.participants", "on": person, "columns": {"model_ai": "ai", "fit_flag": "flag"}}
    text += section("joins.trials", [Line("table", memory.name)])
    text += f"with = [\n  {toml(fitted)},  {comment(meaning)}  {toml(parameters)},\n]\n"
    derived = [
        Line("columns.asymmetry", "scale(model_ai)"),
        Line("columns.pe_size", "scale(abs(model_pe))"),
        Line("columns.pe_valence", "where(model_pe > 0, 1, -1)", "an error of exactly 0 counts as negative"),
    ]
    # A column that is 1 for every item that was learnt says which items are old, not which were remembered.
    old = memory.data[_partners(memory.data, task.trials, person | link) >= 0] if link else memory.data
    outcomes = next(iter(memory_outcomes(old, memory is not learning)), [])
    # The headline is the term of the highest order, and its test needs the slopes of all that varies within people.
    model = f"asymmetry * pe_size * pe_valence + (1 + pe_size * pe_valence || {quote_name(next(iter(person)))})"
    if len(outcomes) == 1:
        formula = guess("formula", f"{quote_name(outcomes[0])} ~ {model}", "1 means remembered")
    else:
        formula = left_open("formula", f'"y ~ {model}", where y is 1 if remembered. {quoted(outcomes, " or ")}'.strip())
    stated = {"title": "Memory", "kind": "mixed_model", "data": "trials", "family": "binomial"}
    analysis = section("analyses.recognition", [*(Line(*pair) for pair in stated.items()), formula])
    stated = {"title": "Memory, corrected for the error in the learning parameters", "kind": "corrected_model"}
    corrected = section("analyses.corrected", [*(Line(*pair) for pair in stated.items()), Line("fit", "recognition")])
    claim = {
        "claim": "How surprise affects memory depends on which kind of surprise a person learns more from.",
        "analysis": "corrected",
        "term": "asymmetry:pe_size:pe_valence",
    }
    finding = section("[findings]", [Line(*pair) for pair in claim.items()])
    return text + "".join(map(str, derived)) + "\n" + analysis + "\n" + corrected + "\n" + finding


def _item_key(memory: pd.DataFrame, trials: pd.DataFrame, person: dict[str, str]) -> dict[str, str]:
    """A column of each table that names items: each person saw each once, and many recur in the test."""
    ((ours, theirs),) = person.items()

    def items(data: pd.DataFrame, who: str) -> list[str]:
        counters = all_candidates(data, "trial") + all_candidates(data, "learning_trial")
        others = (name for name in data if name not in (who, FILE_COLUMN, *counters))
        named = (name for name in others if data[name].nunique() >= FEWEST_ITEMS)
        once = (name for name in named if not data[[who, name]].dropna().duplicated().any())
        return [name for name in once if not is_numeric(data[name]) or _is_shuffled(data[name], data[who])]

    learnt = items(trials, theirs)
    pairs = [{name: other} for name in items(memory, ours) for other in learnt]
    pairs = [pair for pair in pairs if all(a == b or not is_numeric(memory[a]) for a, b in pair.items())]
    shares = [(_partners(memory, trials, person | pair) >= 0).mean() for pair in pairs]
    good = [pair for pair, share in zip(pairs, shares, strict=True) if share >= 0.25]
    # Where two pictures were shown on a trial, either could be the one that counts.
    links = {_partners(memory, trials, person | pair).tobytes() for pair in good}
    return good[0] if len(links) == 1 else {}


def _is_shuffled(values: pd.Series, person: pd.Series) -> bool:
    return not has_fractions(values) and bool((values.groupby(person).diff() < 0).mean() > 0.1)


def _trial_key(memory: pd.DataFrame, task: TaskGuess, person: dict[str, str]) -> dict[str, str]:
    """The column with each item's learning trial. It must find every one, since a count from 0 would find most."""
    ((ours, theirs),) = person.items()
    outer = {name: name for name in task.keys[:-1]}
    if not outer.keys() <= set(memory):
        return {}
    known = memory[_partners(memory, task.trials, person) >= 0]
    telling = all_candidates(known, "learning_trial", is_numeric)
    for name in telling or all_candidates(known, "trial", is_numeric)[:1]:
        link = outer | {name: task.keys[-1]}
        rows = known.dropna(subset=list(link))
        # New items share a code such as 0.
        rows = rows[~rows.duplicated([ours, *link], keep=False) | (rows[name] > 0)]
        if not len(rows) or (_partners(rows, task.trials, person | link) < 0).any():
            continue
        if telling:
            return link
        # A plain "trial" may be the place in the test, which joins just as well. So nothing else may be able to link.
        others = rows.columns.difference([ours, FILE_COLUMN, *link])
        if any(_could_name_items(rows[other], rows[[ours, *outer]]) for other in others):
            continue
        if _is_shuffled(rows[name], rows[ours]) or len(rows) == task.trials[theirs].count():
            return link
    return {}


def _could_name_items(values: pd.Series, tests: pd.DataFrame) -> bool:
    """Many different words, or whole numbers of which none recurs within a test."""
    if values.nunique() < FEWEST_ITEMS:
        return False
    if not is_numeric(values):
        return True
    return not has_fractions(values) and not pd.concat([tests, values], axis=1).dropna().duplicated().any()
