"""The sentences of a Methods section that say which model met which trials."""

from collections.abc import Sequence

from rlmem.core.wording import count
from rlmem.learning.models.learners import MODELS
from rlmem.learning.models.specification import Specification, specify
from rlmem.learning.task.task import FIRST_ESTIMATE
from rlmem.learning.task.trials import Trials


def describe_model(specification: Specification) -> str:
    """Whatever else than its name, response and extras makes it the model that it is."""
    task, own = specification.task, " ".join(specification.model.description.split())
    low, high = task.outcome_range
    reset = f"restarted whenever {' or '.join(task.reset)} changed" if task.reset else "were never reset"
    sentences = [own if own.endswith((".", "?", "!")) else f"{own}."] if own else []
    sentences.append(f"Outcomes could run from {low:g} to {high:g}; values {_start(specification)} and {reset}.")
    if task.cues:
        kind = "level" if len(task.cues) == 1 else "combination"
        sentences.append(f"Values were learnt separately for each {kind} of {listed(task.cues)}.")
    names = specification.usage.names
    if read := [name for name in task.covariates if name in names or "covariates" in names]:
        sentences.append(f"The model used each trial's {listed(read)}.")
    if task.forgone:
        used = specification.learns_forgone or "forgone" in names
        sentences.append(f"It {'also learnt' if used else 'did not learn'} from the outcomes of options not taken.")
    if fixed := [f"{p.name} at {_number(p.bounds[0])}" for p in specification.parameters if not p.free]:
        sentences.append(f"The analysis fixed {listed(fixed)}.")
    return " ".join(sentences)


def describe_fit(specification: Specification, trials: Trials) -> str:
    """The model, and the trials that its likelihood leaves out."""
    task, records = trials.task, trials.batch.records
    answered = ~records["missed"]
    unscored = answered & ~(records["scored"] | records["forced"] | records["anchor"])
    kinds = [
        (records["missed"], "trial", " without a response"),
        (answered & records["forced"], "forced trial", ""),
        (answered & records["anchor"] & ~records["forced"], "first estimate", ""),
        (unscored, "trial", f" on which {task.scored} was false"),
    ]
    left_out = [count(int(rows.sum()), noun) + why for rows, noun, why in kinds if rows.any()]
    if not left_out:
        return describe_model(specification)
    teach = " The model still learnt from the answered ones." if (answered & ~records["scored"]).any() else ""
    return f"{describe_model(specification)} The likelihood left out {listed(left_out)}.{teach}"


def describe_priors(specification: Specification) -> str:
    """A sentence, after a space, on the priors and bounds that are not the model's own."""
    usual = specify(specification.model, specification.task, specification.response_name, specification.extra_names)
    stated = [
        f"{p.name}, {p.density.text(digits=5)} within {_number(p.bounds[0])} to {_number(p.bounds[1])}"
        for column, p in specification.free.items()
        if (str(p.density), p.bounds) != (str(usual.parameters[column].density), usual.parameters[column].bounds)
    ]
    return f" These priors replaced the defaults: {'; '.join(stated)}." if stated else ""


def listed(texts: Sequence[str]) -> str:
    return f"{', '.join(texts[:-1])} and {texts[-1]}" if len(texts) > 1 else texts[0]


def _start(specification: Specification) -> str:
    task, model = specification.task, specification.model
    if task.start == FIRST_ESTIMATE:
        start = "each block's first estimate"
    else:
        start = "start_value" if "start_value" in specification.extra_names else _number(task.start_value)
    own_rule = model.start is not None and model not in MODELS.values()
    return f"started at {start}" + (", ahead of the model's own start rule," if own_rule else "")


def _number(value: float) -> str:
    return f"{value:.3g}" if abs(value) < 1 else f"{round(value, 2):g}"
