"""Guessing a learning task. Each guess is tested against the values, and what they cannot settle is left open."""

import itertools
import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from rlmem.core.id_names import words_of
from rlmem.core.wording import label, quoted
from rlmem.data.formats.nested import ELEMENT
from rlmem.data.screening import suspect_codes
from rlmem.formula.syntax import quote_name
from rlmem.learning.task.task import ROW_NUMBER
from rlmem.study.file.schema import UNKNOWN
from rlmem.study.init.guess_columns import (
    NAMES,
    all_candidates,
    candidates,
    determines,
    has_fractions,
    is_numeric,
    is_yes_or_no,
)
from rlmem.study.init.lines import Line, guess, left_open, toml
from rlmem.study.init.survey import FILE_COLUMN, Table

MOST_OPTIONS = 1000
MOST_CUES = 30
MOST_RIVALS = 6
_PRACTICE = re.compile(r"(?i)(is[\W_]?)?(practi[cs]e|tutorial|demo)([\W_]?(trials?|blocks?|phase|proc|\d+))?")
_PLAIN = re.compile(r"\b(received|obtained|observed|earned|given|shown|chosen|amount|value|trial|this|is|got)\b")
_PLACE = r"\b(left|right|top|bottom|middle|[0-9]|[abcd]|l|r)\b"
_OFFER = r"\b(option|opt|stim\w*|image|img|machine|bandit|offer|symbol|shape|m)\b|^_$"
_FOLLOWS = re.compile(
    r"\b(corr\w*|acc\w*|rew\w*|outcomes?|feedback|win|prob\w*|p|rt|resp\w*|keys?|choice|stay|switch|prev\w*)\b"
)
# An extreme outcome in this share of the trials is one that the task pays, and not the tail of a distribution.
RECURRING_END = 0.02


@dataclass
class TaskGuess:
    """The `lines` of [task]; and for a join, the rows that are `trials` and the `keys` that name one in a person."""

    trials: pd.DataFrame
    lines: list[Line] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)


def responses_and_outcomes(data: pd.DataFrame) -> tuple[str, list[str], list[str]]:
    """Whether people chose or estimated, and the likeliest columns of responses and of outcomes. Several are rivals."""
    outcomes = candidates(data, "outcome", lambda values: is_numeric(values) and not _accumulates(values))
    rewarded = data[outcomes[0]].notna().any(axis=1) if outcomes else pd.Series(True, data.index)

    def answers(values: pd.Series) -> bool:
        return values[rewarded].count() > rewarded.sum() / 4 and values[rewarded].nunique() > 1

    choices = candidates(data, "choice", lambda values: answers(values) and _is_discrete(values[rewarded]))
    estimates = candidates(data, "estimate", lambda values: answers(values) and is_numeric(values))
    role, responses = ("estimate", estimates) if estimates and not choices else ("choice", choices)
    return role, _distinct(data[rewarded], responses), _distinct(data, outcomes)


def _accumulates(values: pd.Series) -> bool:
    known = values.dropna().astype(float)
    return known.nunique() > 10 and known.autocorr() > 0.9 and (known.diff() >= 0).mean() > 0.9


def _is_discrete(values: pd.Series) -> bool:
    whole = not has_fractions(values)
    return whole and values.nunique() <= min(MOST_OPTIONS, max(4, values.count() / 3))


def _distinct(data: pd.DataFrame, tiers: list[list[str]]) -> list[str]:
    """The likeliest, without those that only spell another differently."""
    found: list[str] = []
    for name in tiers[0][:MOST_RIVALS] if tiers else []:
        same = (data[[name, other]].dropna() for other in found)
        if not any(len(both) and all(determines(both[a], both[b]) for a, b in (both, [*both][::-1])) for both in same):
            found.append(name)
    return found


def _one_of(key: str, found: list[str], meaning: str, sure: bool = True) -> Line:
    if len(found) == 1 and sure:
        return guess(key, found[0], meaning)
    return left_open(key, meaning + (f": {quoted(found, ' or ')}?" if found else ""))


def guess_task(table: Table) -> TaskGuess:
    """It may add to the table's own lines."""
    role, responses, outcomes = responses_and_outcomes(table.data)
    outcomes += all_candidates(table.data, "loss", is_numeric) if outcomes else []
    task = TaskGuess(_trial_rows(table, responses[:1], outcomes[:1]))
    rows = task.trials
    person = rows[table.participant] if table.participant else rows[FILE_COLUMN]
    by_file = f'who: "{FILE_COLUMN}", if each file is one person\'s' if table.from_name else "who"
    if ELEMENT in rows:
        by_file = f'who: "{ELEMENT}", if each element of the array is one person'
    who = guess("participant", table.participant, "who") if table.participant else left_open("participant", by_file)
    task.lines.append(who)
    blocks = _order(table, task, person, responses[:1])
    estimating = "the prediction made before each outcome"
    meaning = "what was chosen (write estimate instead if people gave predictions)"
    task.lines.append(_one_of(role, responses, meaning if role == "choice" else estimating))
    offers: list[str] = []
    # Where no column is named like an outcome, being right may be the feedback.
    paid = outcomes or (all_candidates(rows, "accuracy", is_yes_or_no)[:MOST_RIVALS] if role == "choice" else [])
    if responses:
        missed = _missed_codes(rows, responses[0], outcomes[:1], role)
        if missed:
            task.lines.append(guess("missed", missed, "this marks a trial with no response"))
        answered = rows[responses[0]].notna() & ~rows[responses[0]].isin(missed)
        rows, person = rows[answered], person[answered]
        others = rows.drop(columns=[*responses, *paid, *task.keys, *blocks, table.participant], errors="ignore")
        if role == "choice":
            offers = _offers(others, rows[responses[0]], person, task.lines)
        if paid and not offers:
            action = rows[responses[0]] if role == "choice" else person
            within = rows.groupby([person, *blocks], dropna=False, observed=True).ngroup()
            task.lines += _cue(others, within, action, rows[paid[0]].astype(float))
    for forced in all_candidates(rows, "forced", is_yes_or_no)[:1]:
        task.lines.append(guess("forced", forced, "trials that teach but are not scored"))
    # A name such as "feedback_congruent" has the word, and may be something else.
    sure = all(re.fullmatch(NAMES["outcome"][0], _PLAIN.sub("", words_of(name)).strip()) for name in outcomes)
    task.lines.append(_one_of("outcome", paid, "what was received", sure and bool(outcomes)))
    task.lines.append(_outcome_range(rows, outcomes))
    if blocks and not (offers and _new_in_each(rows, offers, person, blocks)):
        named = toml(blocks if len(blocks) > 1 else blocks[0])
        shared = ". An ID occurs in several files: make sure that it is one person's" if FILE_COLUMN in blocks else ""
        task.lines.append(left_open("reset", f"{named} if values restart there, or [] if they carry over{shared}"))
    elif not blocks and (
        counters := [name for name in all_candidates(rows, "trial", is_numeric) if _restarts(rows[name], person)]
    ):
        question = f'"{counters[0]}" starts again within a person. The column of blocks if values restart there, or []'
        task.lines.append(left_open("reset", question))
    return task


def _restarts(numbers: pd.Series, person: pd.Series) -> bool:
    steps = numbers.astype(float).groupby(person).diff().dropna()
    return bool((steps == 1).mean() > 0.7 and (steps < 0).any())


def _trial_rows(table: Table, response: list[str], outcome: list[str]) -> pd.DataFrame:
    """Without practice, and without the answers to instructions and questionnaires that share the response's column."""
    data, rules = table.data, []
    kept = pd.Series(True, data.index)
    if response and outcome:
        answers, rewarded = data[response[0]], data[outcome[0]].notna()
        foreign = answers[~rewarded].dropna()
        foreign = foreign[~foreign.isin([*answers[rewarded].unique(), *suspect_codes("response", answers)])]
        if foreign.nunique() > 1 or rewarded.mean() < 0.6:
            kept &= rewarded
            rules.append(f"!is.na({quote_name(outcome[0])})")
    for name, values in data[kept].items():
        distinct, column = values.dropna().unique()[: MOST_CUES + 1].tolist(), quote_name(str(name))
        if _PRACTICE.fullmatch(str(name)) and is_yes_or_no(values):
            practice, marks = data[name].isin([1]), ["TRUE"]
        else:
            found = [value for value in distinct if isinstance(value, str) and _PRACTICE.fullmatch(value)]
            practice, marks = data[name].isin(found), [f'"{value}"' for value in found]
        if (practice & kept).any() and (~practice & kept).any():
            kept &= ~practice
            rules.append(f"!({column} %in% c({', '.join(marks)}))")
    if rules:
        table.lines.append(guess("where", " & ".join(rules), "the rows that are trials of the task"))
    return data[kept]


def _order(table: Table, task: TaskGuess, everyone: pd.Series, response: list[str]) -> list[str]:
    """Add the line for `trial`, and return the columns of sessions and blocks."""
    rows = task.trials
    numbers = [name for name in all_candidates(rows, "trial", is_numeric) if rows[name].count() > len(rows) / 2]
    loops = [name for name in numbers if name.endswith(".thisN")]
    counted = rows.dropna(subset=numbers[:1] or response)
    person = everyone[counted.index]

    def in_runs(values: pd.Series) -> bool:
        known = values.dropna()
        changes = known.ne(known.groupby(person).shift()).sum()
        return len(known) > len(values) / 2 and person[known.index].nunique() < changes <= len(known) / 3

    blocks = [name for name in [*all_candidates(counted, "block"), *loops] if in_runs(counted[name])]
    if not blocks and not determines(person, counted[FILE_COLUMN]) and not _rises(counted, numbers[:1], person):
        table.from_name[FILE_COLUMN] = ".+"
        blocks = [FILE_COLUMN]
    numbers = [name for name in numbers if name not in blocks]
    outer = [name for name in blocks if is_numeric(counted[name]) and not counted[name].hasnans]
    options = [[name] for name in numbers] + [[*outer, name] for name in numbers if outer]
    unique = [keys for keys in options if not counted[keys].assign(_=person).duplicated().any()]
    rising = [keys for keys in unique if _rises(counted, keys, person)]
    # Rows can have been sorted by something else, but then a plainly named number must show their order.
    if found := rising or [keys for keys in unique if re.fullmatch(NAMES["trial"][0], words_of(keys[-1]))]:
        task.keys = found[0]
        task.lines.append(guess("trial", found[0] if len(found[0]) > 1 else found[0][0], "the order of trials"))
        return blocks
    if numbers and not (blocks and _rises(counted, numbers[:1], [person, *(counted[name] for name in blocks)])):
        task.lines.append(
            left_open(
                "trial",
                f'"{numbers[0]}" repeats within a person. Unless two people share an ID, name the columns that order '
                "the trials, or write [] if the rows are in order; and add reset if values restart",
            )
        )
        return blocks
    by = f"by = {quote_name(table.participant)}" if table.participant else ""
    made = f"own_{ROW_NUMBER}" if ROW_NUMBER in rows else ROW_NUMBER
    table.lines.append(Line(f"columns.{made}", f"row_number({by})"))
    task.trials, task.keys = rows.assign(**{made: everyone.groupby(everyone).cumcount() + 1}), [made]
    task.lines.append(guess("trial", made, "the rows are in order"))
    return blocks


def _rises(rows: pd.DataFrame, keys: list[str], groups: pd.Series | list[pd.Series]) -> bool:
    place = rows.groupby(keys).ngroup() if keys else pd.Series(0, rows.index)
    return not (place.groupby(groups, observed=True).diff() <= 0).any()


def _missed_codes(rows: pd.DataFrame, response: str, outcome: list[str], role: str) -> list[object]:
    """Values that read like a code, and those that never have an outcome or a time. Of two, one may be a no-go."""
    answers = rows[response]
    codes: list[object] = list(suspect_codes("response", answers))
    if role == "estimate" or answers.nunique() <= 2:
        return codes if answers.nunique() > 2 else []
    signs = [rows[name].isna() for name in outcome]
    for name in (name for name in rows if re.search(r"\b(rt|(reaction|response) time)\b", words_of(name))):
        signs += [rows[name].isna() | rows[name].isin(suspect_codes(name, rows[name]))]
    for sign in signs:
        share = sign.groupby(answers, observed=True).mean()
        if (share < 0.5).sum() >= 2:
            codes += share.index[share == 1].tolist()
    return list(dict.fromkeys(codes))


def _offers(others: pd.DataFrame, chosen: pd.Series, person: pd.Series, lines: list[Line]) -> list[str]:
    """The columns among which every choice is found, or else those that the choice picks by place."""
    codes = sorted(chosen.unique().tolist(), key=label)
    families: dict[str, list[str]] = {}
    for name in others:
        stem, places = re.subn(_PLACE, "_", words_of(name))
        if places and name != FILE_COLUMN and 0 < others[name].nunique() <= MOST_OPTIONS:
            families.setdefault(stem, []).append(name)
    families = {stem: names for stem, names in families.items() if len(names) > 1}
    picks = _spelt(chosen)
    holds = {name: _spelt(others[name]) == picks for name in others if others[name].nunique() <= MOST_OPTIONS}
    pairs = itertools.combinations([name for name in holds if 0.1 < holds[name].mean() < 0.9], 2)
    for names in [*families.values(), *map(list, pairs if len(codes) > 2 else ())]:
        hits = np.sum([holds[name] for name in names], axis=0)
        if hits.min() >= 1 and (hits > 1).mean() < 0.25:
            lines.append(guess("options", names, "what was on offer: every choice is one of these"))
            return names
    for stem, names in families.items():
        if re.search(_OFFER, stem) and not _FOLLOWS.search(stem) and len(names) == len(codes):
            by_name = [next((c for c in codes if label(c).lower() in words_of(name).split()), None) for name in names]
            lines.append(guess("options", names, "what was on offer"))
            meaning = "the choice that stands for each of those columns"
            # Keys such as z and m do not say which side they stand for, and nor do 0 and 1.
            unclear = Line("choice_coding", [UNKNOWN], f"{meaning}, from {toml(codes)}")
            lines.append(unclear if None in by_name else guess("choice_coding", by_name, meaning))
            return names
    sides = [name for name in all_candidates(others, "side") if not determines(person, others[name])]
    sides = [name for name in sides if not determines(chosen, others[name]) and others[name].nunique() <= MOST_OPTIONS]
    sides = [name for name in sides if not re.search(r"\b(rew\w*|prob\w*|p|payoff|outcome|button)\b", words_of(name))]
    if len(codes) > 2 or sides:
        hint = f"{quoted(sides[:4])} may show them" if sides else "the data do not show them"
        fixed = f"choices = {toml(codes)}" if len(codes) <= MOST_CUES else "choices, the fixed set,"
        lines.append(
            left_open("options", f"the columns of offers; {hint}. If all were always on offer, write {fixed} instead")
        )
    else:
        lines.append(guess("choices", codes, "both were on offer on every trial"))
    return []


def _spelt(values: pd.Series) -> np.ndarray:
    places, distinct = pd.factorize(values)
    return np.array([*map(label, distinct), None], dtype=object)[places]


def _cue(others: pd.DataFrame, within: pd.Series, action: pd.Series, outcome: pd.Series) -> list[Line]:
    """A column whose levels alternate within a person's block, and change what an action pays."""
    named = all_candidates(others, "cue")
    matters, alternates = [], []
    for name, values in others.items():
        if values.hasnans or name == FILE_COLUMN or (name not in named and _FOLLOWS.search(words_of(str(name)))):
            continue
        levels = values.groupby(within).nunique()
        changes = values.ne(values.groupby(within).shift()).mean()
        if not 1 < levels.median() <= min(MOST_CUES, within.value_counts().median() / 3) or changes < 0.2:
            continue
        if determines(values, outcome) or determines(action.astype(str) + outcome.astype(str), values):
            continue
        alternates.append(str(name))
        if _explains(outcome, [within, action], values):
            matters.append(str(name))
    confirmed = _distinct(others, [[name for name in matters if name in named]])
    meaning = "each of its values is learnt separately"
    if len(confirmed) == 1:
        return [guess("cue", confirmed[0], meaning + ", and they pay differently")]
    rivals = confirmed or matters or [name for name in alternates if name in named]
    return (
        [left_open("cue", f"{quoted(rivals[:MOST_RIVALS], ' or ')}, if {meaning}. If not, delete this line")]
        if rivals
        else []
    )


def _explains(outcome: pd.Series, cells: list[pd.Series], further: pd.Series) -> bool:
    """By an F test at 1 in 10,000, since many columns are tried."""
    coarse, fine = (outcome.groupby(keys, observed=True) for keys in (cells, [*cells, further]))
    before, after = (((outcome - groups.transform("mean")) ** 2).sum() for groups in (coarse, fine))
    gained, left = fine.ngroups - coarse.ngroups, outcome.count() - fine.ngroups
    if min(gained, left) <= 0 or before == 0:
        return False
    return bool(after == 0 or fdtrc(gained, left, (before - after) / gained / (after / left)) < 1e-4)


def _outcome_range(rows: pd.DataFrame, outcomes: list[str]) -> Line:
    meaning = "the lowest and highest possible outcome: start values and priors follow them"
    if len(outcomes) != 1 or not is_numeric(rows[outcomes[0]]):
        return left_open("outcome_range", meaning)
    values = rows[outcomes[0]].astype(float)
    seen = [values.min(), values.max()]
    if codes := suspect_codes(outcomes[0], values):
        return left_open("outcome_range", f"{meaning}. Is {toml(codes)} a code? Then list it in the table's missing")
    if min((values == end).mean() for end in seen) < RECURRING_END:
        return left_open("outcome_range", f"{meaning}. {toml(seen)} were seen, but too rarely to be sure")
    return guess("outcome_range", seen, f"{meaning}. These were seen")


def _new_in_each(rows: pd.DataFrame, offers: list[str], person: pd.Series, blocks: list[str]) -> bool:
    """Whether no option recurs in another block, so that restarting makes no difference."""
    block = rows.groupby(blocks, dropna=False, observed=True).ngroup()
    shown = pd.concat(pd.DataFrame({"who": person, "option": _spelt(rows[name]), "block": block}) for name in offers)
    return not shown.dropna().drop_duplicates().duplicated(["who", "option"]).any()
