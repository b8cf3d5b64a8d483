"""How the fitters are compiled."""

import functools
import hashlib
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from numba.core.errors import NumbaExperimentalFeatureWarning
from numba.extending import register_jitable

from rlmem.core.compiling import cached_njit

# For what only compiled code calls. Each wrapper would be one more copy of it to compile.
CALLED_ONLY: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# What these two mark becomes part of its caller's machine code, and has no cache of its own.
helper = register_jitable(**CALLED_ONLY)
# For functions that allocate nothing: counting references to their arrays would take longer than their arithmetic.
lean = register_jitable(**CALLED_ONLY, _nrt=False)


@functools.cache
def compiled(function: Callable[..., Any], signature: Any, pointer: bool = False) -> Any:
    """`function` as machine code, from the disk cache where possible."""
    with warnings.catch_warnings(action="ignore", category=NumbaExperimentalFeatureWarning):  # function pointers
        return cached_njit(function, signature, pointer=pointer)


@functools.cache
def variant(function: Any, modules: tuple[ModuleType, ...] = ()) -> Any:
    """A copy of a function that is safe to cache, though it calls the kernel and other `modules`.

    numba files its cache under a function's name, and watches only the date of that function's file. So the copy's
    name stands for the other files.
    """
    copy = FunctionType(function.__code__, function.__globals__)
    files = [*sorted(Path(__file__).parent.glob("*.py")), *(Path(inspect.getfile(module)) for module in modules)]
    sources = b"".join(file.read_bytes() for file in files)
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(sources).hexdigest()[:16]}"
    return copy


@lean
def copy_into(target: Any, source: Any) -> None:
    """`target[:] = source`, which takes numba seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]
