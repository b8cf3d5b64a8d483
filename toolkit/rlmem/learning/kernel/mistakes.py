"""A mistake in a model, in its author's terms."""

import re
import sys
import traceback
from pathlib import Path

from rlmem.core.errors import RlmemError, suggest
from rlmem.core.wording import count
from rlmem.learning.kernel import loop
from rlmem.learning.kernel.assembly import Layout
from rlmem.learning.kernel.views import Fields
from rlmem.learning.models.code import plain, reached
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.labels import setting

INTERNAL = ("noise", "anchor", "counted", "drawn_cue", "option_indices", "common_offers", "every_cue")


def is_arithmetic(error: Exception) -> bool:
    """Whether it is an overflow, a division by zero, or a number outside the domain of a function of `math`."""
    return isinstance(error, ArithmeticError) or bool(re.match(r"math domain|expected a .* input", str(error)))


def failed_in_python(error: Exception, specification: Specification, layout: Layout) -> RlmemError:
    """For an exception from the plain loop: the line of the model, the trial, and what is wrong."""
    model, own = specification.model, {function.__code__ for function in reached(specification.model.rules.values())}
    place, trial = "", None
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code is loop.run_trials.__code__:
            trial = frame.f_locals.get("trial")
        elif frame.f_code in own:
            place = f" in {frame.f_code.co_name} ({Path(frame.f_code.co_filename).name}, line {line})"
    when = f", on trial {trial.position} of a block" if trial is not None else ""
    return RlmemError(f'The model "{model.name}" failed{place}{when}: {_problem(error, specification, layout, trial)}')


def _problem(error: Exception, specification: Specification, layout: Layout, trial: Fields | None) -> str:
    model, task, names = specification.model, specification.task, [p.name for p in specification.model.parameters]
    if isinstance(error, AttributeError) and isinstance(error.obj, Fields):
        title, name = error.obj._title, str(error.name)
        if title == "trial.option" or (name == "option" and task.choice):
            return f"the option that it names does not occur. {suggest(name, layout.labels)}"
        if title == "trial" and name in (layout.records.names or ()):
            return (
                f"it runs once for a block with several cues, so trial.{name} would be the first trial's alone. "
                "values[trial.option.<label>] sets an option under every cue; do anything else in before."
            )
        if title == "trial" and name in ("covariates", "forgone"):
            return f"it reads trial.{name}, but task.{name} names no column."
        if title == "trial" and name in layout.columns and name not in (task.outcome, task.response):
            return f"{error}. Add {setting('covariates', [*task.covariates, name])} to the task."
        return f"{error}. {suggest(name, [field for field in dir(error.obj) if field not in INTERNAL])}"
    if isinstance(error, AttributeError) and type(error.obj).__name__ == "p":
        return f'p has no "{error.name}". {suggest(error.name, error.obj._fields)}'  # type: ignore[attr-defined]
    if isinstance(error, IndexError) and "only integers" in str(error):
        return (
            'an index is not a whole number. Use int(trial.state) for a column, and trial.option["risky"] for a label.'
        )
    if isinstance(error, IndexError) and trial is not None and trial.chosen < 0:
        return "this trial was missed, so trial.chosen is no index. Test trial.missed first."
    if isinstance(error, IndexError) or "to unpack" in str(error):
        slots = (
            f", and memory has {count(model.memory, 'slot')} for each option" if isinstance(model.memory, int) else ""
        )
        return f"{error}. Check its indices: p has {count(len(names), 'entry', 'entries')} ({', '.join(names)}){slots}."
    if "truth value of an array" in str(error) and "every_cue" in (layout.records.names or ()):
        return "in start, trial.option.<label> has an index for each cue. Write values[trial.option.<label>] = ...."
    if isinstance(error, TypeError) and "'NoneType'" in str(error):
        return f"{error}. Check that log_odds and likelihood return a number on every path."
    return f"{error or type(error).__name__}."


def failed_to_compile(error: Exception, specification: Specification) -> RlmemError:
    """For a model that runs as Python: the first line of it that numba names, and numba's reason."""
    files = {function.__code__.co_filename for function in reached(specification.model.rules.values())}
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    names = "|".join(re.escape(Path(file).name) for file in files)
    found = re.search(rf'({names})(?:", line | \()(\d+)', text)
    place = f" ({found[1]}, line {found[2]})" if found else ""
    lines = [line.strip() for line in text.splitlines()]
    reason = next((line for line in lines if line and not line.startswith("Failed in")), type(error).__name__)
    advice = "Its rules may use numbers, loops, math, random and most of NumPy, but no dicts, pandas or SciPy."
    if member := re.search(r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", reason):
        name, module = member.groups()
        if plain(getattr(sys.modules.get(module), name, None)) and not module.startswith("pandas"):
            reason = f"{module}.{name} is called through an installed package"
            advice = f"Write `from {module} import {name}`, and call it by that name."
    return RlmemError(
        f'The model "{specification.model.name}" runs as Python, but cannot be compiled{place}: {reason.rstrip(".:")}. '
        f"{advice}"
    )
