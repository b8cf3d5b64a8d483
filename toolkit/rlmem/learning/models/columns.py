"""Adding to the trials what models read by name: cues, covariates and the labels of options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rlmem.core.array_types import Records
from rlmem.core.columns import is_blank
from rlmem.core.errors import RlmemError, suggest
from rlmem.learning.models.code import usage as usage_of
from rlmem.learning.models.learners import MODELS
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.batch import FIELDS, NONE, Batch
from rlmem.learning.task.doubts import overruled
from rlmem.learning.task.labels import Labels
from rlmem.learning.task.trials import Trials

EVERY_CUE = "every_cue"
OF_ONE_CUE = ("option", "offers", "chosen", "cue_index")
OURS = (*(name for name, _ in FIELDS), "offers", "common_offers", "forgone", "option", "covariates", EVERY_CUE)
FEW_VALUES = 50


def with_named_columns(trials: Trials, specifications: Sequence[Specification], *, schedule: bool = False) -> Trials:
    """Only what a model mentions becomes a field, so that its compiled code serves any table."""
    trials = _numbered_for(trials, specifications)
    task, records = trials.task, trials.batch.records
    usages = [specification.usage for specification in specifications]
    names = frozenset[str]().union(*(usage.names for usage in usages))
    drawn = {name for specification in specifications for name in specification.drawn}
    fields: dict[str, NDArray[Any]] = {}
    for name in dict.fromkeys([*task.cues, *task.covariates]):
        if name in names and name in OURS and name not in (task.outcome, task.estimate, task.forced, task.scored):
            raise RlmemError(
                f'A trial has its own "{name}", so a model cannot read the column of that name. Rename it.'
            )
        if name not in OURS and (name in names or name in drawn):
            fields[name] = _values(trials, name, max(map(len, names)))
        if (name in fields or "covariates" in names) and not (schedule and name in drawn):
            _refuse_blanks(trials, name, records["scored"] if name in drawn else records["slot"] >= 0)
    if "covariates" in names and task.covariates:
        if drawn.intersection(task.covariates):
            raise RlmemError("A model that draws a covariate must read them all by name, not as trial.covariates.")
        fields["covariates"] = np.column_stack([trials.recorded(name) for name in task.covariates])
    if "option" in names and task.choice:
        _add_options(trials, names, fields)
    starting = usage_of(*(specification.model.start for specification in specifications)).names
    if starting & {*OF_ONE_CUE, *task.cues} and (drawn.intersection(task.cues) or _mixes_cues(records)):
        fields[EVERY_CUE] = _options_of_every_cue(trials, starting)
    for specification, usage in zip(specifications, usages, strict=True):
        _check_texts(specification, sorted(usage.compared), fields, drawn, trials)

    kept = {name: records[name] for name in records.dtype.names or () if name in OURS} | fields
    if tuple(kept) == records.dtype.names and not fields:
        return trials
    return replace(trials, batch=trials.batch._replace(records=_records(kept)))


def _records(fields: dict[str, NDArray[Any]]) -> Records:
    kinds = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in fields.items()], align=True)
    records = np.zeros(len(fields["chosen"]), kinds)
    for name, values in fields.items():
        records[name] = values
    return records


def _numbered_for(trials: Trials, specifications: Sequence[Specification]) -> Trials:
    """Where each person meets a few of many options, a built-in model is quicker with a person's own numbered apart.
    No such model depends on the numbers. The common ones are kept, and put back for any model that may."""
    batch, names = trials.batch, trials.batch.records.dtype.names or ()
    indifferent = all(each.model in MODELS.values() and "option" not in each.usage.names for each in specifications)
    if "common_offers" not in names and not (indifferent and batch.sizes.max() > FEW_VALUES):
        return trials
    fields = {name: batch.records[name] for name in names}
    offers = fields.pop("common_offers", batch.offers)
    least = max(trials.indices.values(), default=0)
    if indifferent:
        (row, slot), fields["common_offers"], offers, least = np.nonzero(offers >= 0), offers, offers.copy(), 0
        own = pd.Series(offers[row, slot]).groupby(batch.person[row]).rank(method="dense")
        offers[row, slot] = own.to_numpy() - 1
    fields["offers"] = offers
    fields["chosen"] = np.where(fields["slot"] >= 0, offers[np.arange(len(offers)), fields["slot"]], NONE).astype("i8")
    highest = offers.max(axis=1)
    if not indifferent or any("stickiness" in each.extra_names for each in specifications):  # state by cue
        highest = np.maximum(highest, fields["cue_index"])
    sizes = np.maximum.reduceat(highest, batch.edges[:-1]).clip(least).astype(np.int64) + 1
    return replace(trials, batch=Batch(_records(fields), batch.edges, sizes))


def _values(trials: Trials, name: str, longest_text: int) -> NDArray[Any]:
    """Numbers if the column can be read so, or else text, with room for any that the model may write."""
    if name not in trials.data or not _is_text(trials.data[name]):
        return trials.recorded(name)
    labels = Labels()
    codes = labels.encode(trials.data[name].take(trials.rows))
    return np.array([*labels.codes, ""], f"U{max(longest_text, *map(len, labels.codes))}")[codes]


def _is_text(column: pd.Series) -> bool:
    """A column of numbers with a word among them is not, and is refused with that word's row."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    numbers = pd.to_numeric(column[~is_blank(column)].astype(object), errors="coerce")
    return bool(numbers.isna().mean() > 0.5)


def _refuse_blanks(trials: Trials, name: str, needed: NDArray[np.bool_]) -> None:
    blank = is_blank(trials.data[name])[trials.rows] & needed
    if blank.any() and name not in trials.task.trust:
        raise RlmemError(
            f'The model reads "{name}", which is blank {trials.where(int(blank.argmax()))}. Fill it in, or leave that '
            f"trial's response out. {overruled(trials.task, name)}"
        )


def _add_options(trials: Trials, names: frozenset[str], fields: dict[str, NDArray[Any]]) -> None:
    labels = {text: code for text, code in sorted(trials.offers.labels.codes.items()) if text in names}
    if not labels:
        return
    cues, cue = np.unique(trials.batch.records["cue_index"], return_inverse=True)
    by_cue = [tuple(trials.indices.get((each, code), NONE) for code in labels.values()) for each in cues.tolist()]
    fields["option"] = np.array(by_cue, [(text, "i8") for text in labels])[cue]


def _mixes_cues(records: Records) -> bool:
    cued = records["cue_index"] >= 0
    same_block = np.diff(np.cumsum(records["position"] == 1)[cued]) == 0
    return bool(np.diff(records["cue_index"][cued])[same_block].any())


def _options_of_every_cue(trials: Trials, names: frozenset[str]) -> NDArray[Any]:
    """For a start, which runs once for a block: all the indices of each label that it names."""
    batch, labels = trials.batch, sorted(names.intersection(trials.offers.labels.codes))
    if not (labels and "option" in names and trials.task.choice):
        return np.zeros(len(batch.records), bool)
    if batch.offers.max() >= len(trials.indices):
        raise RlmemError(
            "Some cues or options are one person's alone, so a start cannot reach them through trial.option. Set them "
            "in before, on meeting each."
        )
    codes = trials.offers.labels.codes
    found = {text: [index for (_, code), index in trials.indices.items() if code == codes[text]] for text in labels}
    row = np.array([tuple(found.values())], [(text, "i8", (len(indices),)) for text, indices in found.items()])
    return row.repeat(len(batch.records))


def _check_texts(
    specification: Specification,
    compared: list[tuple[str, str]],
    fields: dict[str, NDArray[Any]],
    drawn: set[str],
    trials: Trials,
) -> None:
    """A comparison with a text that can never hold would pass in silence."""
    for name, text in compared:
        start = f'The model "{specification.model.name}" compares trial.{name} with "{text}"'
        if name == "chosen":
            raise RlmemError(f'{start}, but that is an index. Write trial.chosen == trial.option["{text}"].')
        if name in OURS or (name in fields and fields[name].dtype.kind != "U"):
            raise RlmemError(f"{start}, but that holds numbers.")
        if name in fields and name not in drawn and name not in trials.task.trust and text not in fields[name]:
            known = suggest(text, filter(None, np.unique(fields[name])))
            raise RlmemError(f"{start}, which never occurs. {known} {overruled(trials.task, name)}")
