"""How the loop, the learners and the fitters are compiled."""

import functools
import hashlib
import inspect
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core.errors import NumbaExperimentalFeatureWarning
from numba.extending import register_jitable

from rlmem.core.compiling import cached_njit

# What these three mark becomes part of its caller's machine code, and has no cache of its own.
helper = register_jitable(error_model="numpy")
inlined: Any = functools.partial(numba.njit, error_model="numpy", forceinline=True)
# For functions that allocate nothing: counting references to their arrays would take longer than their arithmetic.
lean = register_jitable(error_model="numpy", _nrt=False)


@functools.cache
def compiled(function: Callable[..., Any], signature: Any, checked: bool = False) -> Any:
    """`function` as machine code, from the disk cache where possible. `checked` adds index checks."""
    with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):  # function pointers
        return cached_njit(function, signature, boundscheck=checked)


@functools.cache
def variant(function: Any, modules: tuple[ModuleType, ...] = (), step: Any = None) -> Any:
    """A copy of a function that is safe to cache, though it calls other `modules`, or `step` as its `BUILT_IN_STEP`.

    numba files its cache under a function's name, and watches only the date of that function's file, which may be
    newer than the code in memory. So the copy's name stands for all the code that goes into it.
    """
    held: list[Any] = [inspect.getsource(module) for module in modules]
    for part in filter(None, (function, getattr(step, "py_func", None))):
        held += [part.__code__.co_code, part.__code__.co_consts, part.__code__.co_names, part.__defaults__]
    names = function.__globals__ | {"BUILT_IN_STEP": step}
    copy = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(held).encode()).hexdigest()[:16]}"
    return copy


@lean
def copy_into(target: Any, source: Any) -> None:
    """`target[:] = source`, which takes numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
