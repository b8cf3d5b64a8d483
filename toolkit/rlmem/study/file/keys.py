"""The keys of a study file as the arguments of a function."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rlmem.core.errors import RlmemError, suggest
from rlmem.core.registry import RESULT_ARGUMENTS, TABLE_ARGUMENTS, declared_type, parameters_of

# The keys whose value is the name of something else in the study.
REFERENCES = (*TABLE_ARGUMENTS, *RESULT_ARGUMENTS, "task")


def checked_arguments(
    function: Callable[..., Any], arguments: Mapping[str, Any], supplied: tuple[str, ...] = ()
) -> dict[str, Any]:
    """`arguments` as `function` declares them. An unknown or missing key, or a value of the wrong type, is refused."""
    parameters = parameters_of(function).values()
    variable = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    offered = {each.name: each for each in parameters if each.kind not in variable and each.name not in supplied}
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
    if unknown := [key for key in arguments if key not in offered and not takes_any]:
        raise RlmemError(" ".join(f'"{key}" is an unknown key. {suggest(key, offered)}' for key in unknown))
    if missing := [name for name, each in offered.items() if name not in arguments and each.default is each.empty]:
        raise RlmemError(f'the key "{missing[0]}" is missing.')
    return {key: value if key in REFERENCES else _typed(function, key, value) for key, value in arguments.items()}


def _typed(function: Callable[..., Any], key: str, value: object) -> object:
    try:
        return _adapter(function, key).validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
        raise RlmemError(f"{key} should be {' or '.join(reasons)}, not {value!r}.") from None


@functools.lru_cache(maxsize=1024)
def _adapter(function: Callable[..., Any], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(declared_type(function, key), config=ConfigDict(arbitrary_types_allowed=True))
