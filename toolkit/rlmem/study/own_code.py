"""From the keys of a study file to a call of a public function, or of one in a file beside the study."""

import functools
import hashlib
import importlib.util
import inspect
import sys
import traceback
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd
from pydantic import ConfigDict, TypeAdapter, ValidationError

import rlmem
from rlmem.core.errors import RlmemError, require_choice, suggest
from rlmem.formula import parse_formula

# Arguments whose value in a study file is the name of something else in it.
TABLE_ARGUMENTS = ("data", "other", "schedule", "parameters")
RESULT_ARGUMENTS = ("fit", "fits")
REFERENCES = (*TABLE_ARGUMENTS, *RESULT_ARGUMENTS, "task")
COLUMN_ARGUMENTS = (
    "columns",
    "x",
    "m",
    "y",
    "covariates",
    "moderator",
    "group",
    "by",
    "color",
    "participant",
    "trial",
    "block",
    "estimate",
    "outcome",
    "item",
)
# These repeat the steps that lead from a learning fit to their `fit`.
PIPELINE_KINDS = ("parameter_uncertainty", "pipeline_power")
NOT_ANALYSES = (
    "read_table",
    "join",
    "fit_learning",
    "pipeline_model",
    "run_study",
    "reproduce",
    "load_results",
    "save_report",
    "make_report",
    "check_study",
    "init_study",
    "cluster",
    "specification_curve",
)


class OwnCode:
    """The Python files beside a study, each run once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[Path, ModuleType] = {}

    def find(self, address: str) -> Any:
        """What `prepare.py:people` names."""
        file, _, name = address.rpartition(":")
        if not file.endswith(".py"):
            raise RlmemError(f'"{address}" should name a Python file and something in it, as "prepare.py:people" does.')
        path = (self.folder / file).resolve()
        if not path.is_file():
            raise RlmemError(f"No file is at {path}.")
        if path not in self.modules:
            # The name is the same in every run, which compiled code needs to find its cache.
            module_name = f"study_{path.stem}_{hashlib.sha256(str(path).encode()).hexdigest()[:8]}"
            spec = importlib.util.spec_from_file_location(module_name, path)
            assert spec is not None and spec.loader is not None
            self.modules[path] = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            with self.reported():
                spec.loader.exec_module(self.modules[path])
        if not hasattr(self.modules[path], name):
            defined = [key for key in vars(self.modules[path]) if not key.startswith("_")]
            raise RlmemError(f'{file} defines no "{name}". {suggest(name, defined)}')
        return getattr(self.modules[path], name)

    @contextmanager
    def reported(self) -> Iterator[None]:
        """An exception in the user's own code becomes a message with its file and line."""
        try:
            yield
        except RlmemError:
            raise
        except SyntaxError as error:
            raise RlmemError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
        except Exception as error:
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in self.modules
            ]
            if not frames:
                raise
            where = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}"
            raise RlmemError(f"{where}: {type(error).__name__}: {error}") from error


def analysis_function(kind: str, own_code: OwnCode) -> Callable[..., Any]:
    if ":" in kind:
        return own_code.find(kind)
    require_choice("kind", kind, [name for name in rlmem.__all__ if name.islower() and name not in NOT_ANALYSES])
    return getattr(rlmem, kind)


def named_columns(arguments: Mapping[str, Any]) -> list[str]:
    """The columns of `data` that the arguments of a public function name."""
    values = [arguments.get(key) for key in COLUMN_ARGUMENTS]
    names = [name for value in values for name in (value if isinstance(value, list | tuple) else [value])]
    names += parse_formula(arguments["formula"]).columns if "formula" in arguments else []
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def settings_taken(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a run's settings, such as the seed, that `function` has an argument for."""
    takes = inspect.signature(function).parameters
    return {key: value for key, value in settings.items() if key in takes}


def as_table(data: pd.DataFrame) -> pd.DataFrame:
    """What a user's function returned, with a named index as columns."""
    return data.reset_index(drop=not any(data.index.names)).rename(columns=str)


def checked_arguments(
    function: Callable[..., Any], arguments: Mapping[str, Any], supplied: tuple[str, ...] = ()
) -> dict[str, Any]:
    """`arguments` as `function` declares them. An unknown or missing key, or a value of the wrong type, is refused."""
    parameters = inspect.signature(function).parameters
    named = {
        name: value for name, value in parameters.items() if value.kind not in (value.VAR_KEYWORD, value.VAR_POSITIONAL)
    }
    offered = [name for name in named if name not in supplied]
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if unknown := [key for key in arguments if key not in offered and not takes_any]:
        raise RlmemError(" ".join(f'"{key}" is an unknown key. {suggest(key, offered)}' for key in unknown))
    for name in offered:
        if name not in arguments and named[name].default is inspect.Parameter.empty:
            raise RlmemError(f'the key "{name}" is missing.')
    return {key: value if key in REFERENCES else _typed(function, key, value) for key, value in arguments.items()}


def _typed(function: Callable[..., Any], key: str, value: object) -> object:
    adapter = _adapter(function, key)
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        reasons = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
        raise RlmemError(f"{key} should be {' or '.join(reasons)}, not {value!r}.") from None


@functools.cache
def _adapter(function: Callable[..., Any], key: str) -> TypeAdapter[Any]:
    declared = inspect.get_annotations(function).get(key, Any)
    if isinstance(declared, str):
        # One annotation at a time: others may name types that are imported for type checking only.
        holder = type("Holder", (), {"__annotations__": {key: declared}})
        declared = typing.get_type_hints(holder, {"pd": pd} | vars(sys.modules[function.__module__]))[key]
    return TypeAdapter(declared, config=ConfigDict(arbitrary_types_allowed=True))
