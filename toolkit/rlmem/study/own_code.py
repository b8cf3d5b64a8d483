"""The Python files beside a study."""

import functools
import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from rlmem.core.errors import RlmemError, suggest


class OwnCode:
    """Runs each file once, and finds things in it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules: dict[Path, ModuleType] = {}
        self._functions: dict[str, Callable[..., Any]] = {}

    def find(self, address: str) -> Any:
        """What `prepare.py:people` names."""
        file, _, name = address.rpartition(":")
        if not file.endswith(".py"):
            raise RlmemError(f'"{address}" should name a Python file and something in it, as "prepare.py:people" does.')
        path = (self.folder / file).resolve()
        if not path.is_file():
            raise RlmemError(f"No file is at {path}.")
        if path not in self.modules:
            self.modules[path] = _loaded(path)
        if not hasattr(self.modules[path], name):
            defined = [key for key in vars(self.modules[path]) if not key.startswith("_")]
            raise RlmemError(f'{file} defines no "{name}". {suggest(name, defined)}')
        return getattr(self.modules[path], name)

    def function(self, address: str) -> Callable[..., Any]:
        """That function, with its errors reported by file and line, on a worker too."""
        if address not in self._functions:
            function, files = self.find(address), list(map(str, self.modules))
            if not callable(function):
                raise RlmemError(f"{address} is not a function.")

            @functools.wraps(function)
            def call(*positional: Any, **named: Any) -> Any:
                with reported(files):
                    return function(*positional, **named)

            self._functions[address] = call
        return self._functions[address]


@contextmanager
def reported(files: Collection[str]) -> Iterator[None]:
    """An exception in the user's own `files` becomes a message with its file and line."""
    try:
        yield
    except RlmemError:
        raise
    except SyntaxError as error:
        raise RlmemError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
        if not frames:
            raise
        where = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}"
        raise RlmemError(f"{where}: {type(error).__name__}: {error}") from error


def _loaded(path: Path) -> ModuleType:
    # The name is the same in every run, which compiled code needs to find its cache.
    name = f"study_{path.stem}_{hashlib.sha256(str(path).encode()).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with reported([str(path)]):
        spec.loader.exec_module(module)
    return module
