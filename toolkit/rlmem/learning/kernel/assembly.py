"""Putting a model's rules into a copy of the trial loop, as machine code or as plain Python."""

import functools
import hashlib
import inspect
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from types import CellType, FunctionType, ModuleType
from typing import Any, Literal, NamedTuple

import numba
import numpy as np

from rlmem.core.arguments import as_list
from rlmem.core.compiling import cached_njit
from rlmem.learning.kernel import loop, softmax, views
from rlmem.learning.kernel.machine_code import CALLED_ONLY
from rlmem.learning.kernel.people import LOOP
from rlmem.learning.models import code, extras
from rlmem.learning.models.columns import EVERY_CUE, OF_ONE_CUE
from rlmem.learning.models.contract import parameter_tuple
from rlmem.learning.models.specification import Specification
from rlmem.learning.task.trials import Trials

Purpose = Literal["likelihood", "trace", "simulation"]
_LOOPS: dict[str, Any] = {}
_COMPILING = threading.Lock()


class Layout(NamedTuple):
    """What a loop must know of the trials, and what a message about a mistake must."""

    records: np.dtype[Any]
    options: int  # the most values that anyone has
    cues: Any  # the levels of the cue in order, if a simulation can draw it; else None
    labels: list[str]
    columns: list[str]
    by_trial: bool = False  # each trial has parameters of its own


class Assembly(NamedTuple):
    """What the names in `loop` stand for, and how many numbers of working space the loop needs."""

    names: dict[str, Any]
    work: int

    def plain(self) -> Callable[..., float]:
        return _Copier(self.names, lambda copy, _: copy).copy(loop.run_trials)

    def compiled(self) -> Any:
        """From this process or the disk if possible. The key stands for all that goes into the machine code."""
        rules = {name: value for name, value in self.names.items() if callable(value)}
        constants = {name: _described(value) for name, value in self.names.items() if name not in rules}
        text = repr([_kernel_source(), list(rules), code.fingerprint(rules.values()), constants])
        key = hashlib.sha256(text.encode()).hexdigest()[:16]
        with _COMPILING:
            return self._kept(key, on_disk=" at 0x" not in text)  # an object that we cannot see into may change

    def _kept(self, key: str, on_disk: bool) -> Any:
        if key not in _LOOPS:
            function = _Copier(self.names | views.COMPILED, _inlined, f"_{key}").copy(loop.run_trials)
            plain = numba.njit(LOOP, nogil=True, error_model="numpy")
            _LOOPS[key] = cached_njit(function, LOOP, pointer=True) if on_disk else plain(function)
        return _LOOPS[key]


def layout_of(specification: Specification, trials: Trials) -> Layout:
    task, batch, cues = trials.task, trials.batch, None
    if len(task.cues) == 1 and task.cues[0] in specification.drawn and task.choice and not task.options:
        indices, rows = np.unique(batch.records["cue_index"], return_index=True)
        levels = batch.records[task.cues[0]][rows[indices >= 0]]
        cues = levels if len(trials.indices) == len(levels) * batch.offers.shape[1] == batch.sizes.min() else None
    labels, columns = list(trials.offers.labels.codes), list(trials.data.columns)
    return Layout(batch.records.dtype, int(batch.sizes.max()), cues, labels, columns)


def assemble(specification: Specification, layout: Layout, purpose: Purpose) -> Assembly:
    records, options, cues = layout[:3]
    model, response, added = specification.model, specification.response, specification.extras
    names, slots = specification.names, records["offers"].shape[0]
    first_extra = len(model.parameters)
    first_response = first_extra + sum(len(extra.parameters) for extra in added)
    ps = [_example_p(part) for part in (names[:first_extra], names[first_extra:first_response], names[first_response:])]
    memories = [
        _example_memory(each, options) for each in (model.memory, extras.SLOTS if added else 0, response.memory)
    ]
    places = [(0, 1)]  # the values come first
    for memory in memories:
        fixed, each = (memory.itemsize // 8, 0) if memory.dtype.names else (0, memory.shape[1])
        places.append((places[-1][0] + fixed, places[-1][1] + each))
    if specification.response_name is None:  # a model's own response has its memory and parameters
        first_response, ps[2], memories[2], response_place = 0, ps[0], memories[0], places[0]
    else:
        response_place = places[2]
    found = {name.upper(): getattr(model, name) for name in ("start", "before", "step", "environment")}
    found |= {
        name.upper(): getattr(response, name) for name in ("log_odds", "temperature", "likelihood", "draw", "solve")
    }
    found |= {f"EXTRA_{name.upper()}": extras.joined(added, name) for name in ("before", "start", "log_odds", "step")}
    found |= dict(zip(("P", "EXTRA_P", "RESPONSE_P"), ps, strict=True))
    found |= dict(zip(("MEMORY", "EXTRA_MEMORY", "RESPONSE_MEMORY"), memories, strict=True))
    found |= {
        "SIMULATING": purpose == "simulation",
        "RECORDING": purpose == "trace",
        "LAPSE": "lapse" in specification.extra_names,
        "EVERY_TRIAL": bool(model.every_trial),
        "LEARNS_FORGONE": specification.learns_forgone,
        "SHOWS_FORGONE": bool(specification.task.forgone),
        "CHOICES": bool(specification.task.choice),
        "SEEDED": bool(model.draw or model.environment),
        "DRAWS_CUE": cues is not None,
        "RETURNS": bool(model.outputs),
        "TRIAL": records if cues is None else _with_aliases(records, specification.task.cues[0]),
        "STARTS_CUES": EVERY_CUE in (records.names or ()),
        "OPENING": _opening(records, specification.task.cues),
        "OUTPUTS": (np.nan,) * len(model.outputs),
        "FIRST_P": (0, first_extra, first_response),
        "PLACES": (places[0], places[1], response_place, places[2], places[3]),
        "SLOTS": slots,
        "BY_TRIAL": layout.by_trial,
        "WIDTH": len(names),
        "CUES": cues,
    }
    return Assembly(found, places[3][0] + (places[3][1] + 1) * options + slots)


def _example_p(names: list[str]) -> Any:
    return parameter_tuple(tuple(names))._make([0.0] * len(names))


def _example_memory(declared: int | Mapping[str, Any], options: int) -> Any:
    if not isinstance(declared, Mapping) or not declared:
        return np.zeros((1, declared or 0))
    shapes = {
        name: [options if size == "options" else size for size in as_list(shape)] for name, shape in declared.items()
    }
    return np.zeros(1, np.dtype([(name, "f8", tuple(shape)) for name, shape in shapes.items()], align=True))


def _with_aliases(records: np.dtype[Any], cue: str) -> np.dtype[Any]:
    """The same bytes, with fixed names for the cue and for the indices in `option`."""
    fields = {name: field[:2] for name, field in (records.fields or {}).items()}
    option, offset = fields.get("option", (np.dtype([]), 0))
    fields |= {"drawn_cue": fields[cue], "option_indices": (np.dtype(("i8", (option.itemsize // 8,))), offset)}
    return _viewed(records, fields)


def _opening(records: np.dtype[Any], cues: Sequence[str]) -> np.dtype[Any]:
    """The same bytes, with nothing that holds for the first trial's cue alone, and with `option` for every cue."""
    fields = {name: field[:2] for name, field in (records.fields or {}).items() if name not in (*OF_ONE_CUE, *cues)}
    if EVERY_CUE in fields and fields[EVERY_CUE][0].names:
        fields["option"] = fields.pop(EVERY_CUE)
    return _viewed(records, fields)


def _viewed(records: np.dtype[Any], fields: dict[str, Any]) -> np.dtype[Any]:
    formats, offsets = zip(*fields.values(), strict=True)
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": records.itemsize})


def _described(value: Any) -> Any:
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value


@functools.cache
def _kernel_source() -> str:
    return hashlib.sha256(
        "".join(map(inspect.getsource, (loop, softmax, views, sys.modules[__name__]))).encode()
    ).hexdigest()


def _inlined(function: FunctionType, users: bool) -> Any:
    """Only a user's function has its indices checked."""
    return numba.njit(function, forceinline=True, boundscheck=users, **CALLED_ONLY)


class _Copier:
    """Copies a function and those that it calls, each of which is passed through `finish`.

    The `suffix` goes on their names, by which numba files its cache and links machine code.
    """

    def __init__(self, names: dict[str, Any], finish: Callable[[FunctionType, bool], Any], suffix: str = "") -> None:
        self.names, self.finish, self.suffix = names, finish, suffix
        self.finished: dict[FunctionType, Any] = {}

    def copy(self, function: FunctionType | Any) -> FunctionType:
        # Cached code imports the modules of its functions, and a user's may be gone by then.
        names = function.__globals__ | {"__name__": loop.__name__}
        cells = {name: CellType() for name in function.__code__.co_freevars}
        copy = FunctionType(function.__code__, names, None, function.__defaults__, tuple(cells.values()))
        copy.__qualname__ = f"{function.__name__}{self.suffix}"
        self.finished[function] = self.finish(copy, not str(function.__module__).startswith("rlmem."))
        own = self.names if function.__globals__ is vars(loop) else {}
        for name, value in code.outside(function).items():
            value = self._copied(own.get(name, value), function, {})
            if name in cells:
                cells[name].cell_contents = value
            else:
                names[name] = value
        return copy

    def _copied(self, value: Any, user: FunctionType, modules: dict[ModuleType, ModuleType]) -> Any:
        """A function's finished copy; or for a module, a stand-in with the copies of what its `user` takes from it."""
        if called := code.plain(value):
            if called not in self.finished:
                self.copy(called)
            return self.finished[called]
        if not (members := code.members(value, user)):
            return value
        if value not in modules:
            modules[value] = ModuleType(value.__name__)
            vars(modules[value]).update({name: self._copied(each, user, modules) for name, each in members.items()})
        return modules[value]
