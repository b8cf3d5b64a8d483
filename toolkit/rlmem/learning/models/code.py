"""What can be read off the functions of a model without running them."""

import dis
import functools
import math
import random
import re
import sys
from collections.abc import Callable, Iterable
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np


class Usage(NamedTuple):
    """The `names` of attributes and the texts that some functions use, those that they assign to, and each pair of an
    attribute and a text that it is `compared` with."""

    names: frozenset[str]
    assigned: frozenset[str]
    compared: frozenset[tuple[str, str]]


def plain(value: Any) -> FunctionType | None:
    """The Python function behind a value, unless it is a library's, which numba may know by itself."""
    function = getattr(value, "py_func", value)
    if not isinstance(function, FunctionType):
        return None
    package = (function.__module__ or "").partition(".")[0]
    library = package in ("numpy", "numba", "scipy", "random", "statistics")
    return None if library else function


def outside(function: FunctionType) -> dict[str, Any]:
    """The variables that a function takes from its module and its closure, as they are now."""
    names = [name for code in _codes(function.__code__) for name in _read(code)[1]]
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return found | {name: cell.cell_contents for name, cell in cells}


def reached(functions: Iterable[Callable[..., Any] | None]) -> list[FunctionType]:
    """The functions, and those that they call."""
    found = list(dict.fromkeys(filter(None, map(plain, functions))))
    for function in found:
        values = list(outside(function).values())
        for value in values:
            values += [member for member in members(value, function).values() if all(member is not x for x in values)]
        found += [each for each in dict.fromkeys(map(plain, values)) if each and each not in found]
    return found


def members(module: Any, function: FunctionType) -> dict[str, Any]:
    """What a function may take from a module of the user's own, as in `helpers.softmax(...)`. Else nothing."""
    if not isinstance(module, ModuleType):
        return {}
    package, file = module.__name__.partition(".")[0], getattr(module, "__file__", None) or ""
    if package in (*sys.stdlib_module_names, "rlmem") or re.search("(site|dist)-packages", file):
        return {}
    names = (name for code in _codes(function.__code__) for name in code.co_names)
    return {name: vars(module)[name] for name in names if name in vars(module)}


def usage(*functions: Callable[..., Any] | None) -> Usage:
    names, assigned, compared = set[str](), set[str](), set[tuple[str, str]]()
    for function in reached(functions):
        known = outside(function)
        for code in _codes(function.__code__):
            steps = [(step, _texts(step, known)) for step in _read(code)[0]]
            for ((before, _), (step, texts)), (after, _) in zip(pairwise(steps), steps[2:], strict=False):
                names.update(texts)
                if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
                    names.add(step.argval)
                if step.opname == "STORE_ATTR":
                    assigned.add(step.argval)
                if after.opname == "STORE_SUBSCR":
                    assigned.update(texts)
                if before.opname == "LOAD_ATTR" and after.opname in ("COMPARE_OP", "CONTAINS_OP"):
                    compared.update((before.argval, text) for text in texts)
    return Usage(frozenset(names), frozenset(assigned), frozenset(compared))


def fingerprint(functions: Iterable[Callable[..., Any] | None]) -> str:
    """A text that changes with anything that compiling these functions would freeze into their machine code."""
    everyone = reached(functions := list(functions))

    def described(value: Any, names: Iterable[str]) -> Any:
        if function := plain(value):
            return everyone.index(function) if function in everyone else fingerprint([function])
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        if isinstance(value, tuple | list):
            return type(value).__name__, getattr(value, "_fields", ()), [described(item, names) for item in value]
        if isinstance(value, ModuleType) and value not in (math, np, random):
            own = {name: vars(value)[name] for name in names if name in vars(value)}
            return {name: described(item, set(names) - {name}) for name, item in own.items()}
        return value

    parts: list[Any] = [sys.version, [described(function, ()) for function in functions]]
    for function in everyone:
        codes = _codes(function.__code__)
        names = [name for code in codes for name in code.co_names]
        constants = [[each for each in code.co_consts if not isinstance(each, CodeType)] for code in codes]
        used = {name: described(value, names) for name, value in outside(function).items()}
        parts.append(([code.co_code for code in codes], names, constants, function.__defaults__, used))
    return repr(parts)


def _codes(code: CodeType) -> list[CodeType]:
    """A function's code, and that of the functions and comprehensions within it."""
    return [code, *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _codes(each))]


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[list[dis.Instruction], list[str]]:
    """Its instructions, and the global names that it loads."""
    steps = list(dis.get_instructions(code))
    return steps, [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]


def _texts(step: dis.Instruction, known: dict[str, Any]) -> list[str]:
    """The texts that an instruction loads."""
    value = None
    if step.opname == "LOAD_CONST":
        value = step.argval
    elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
        value = known.get(step.argval)
    return [item for item in (value if isinstance(value, tuple) else [value]) if isinstance(item, str)]
