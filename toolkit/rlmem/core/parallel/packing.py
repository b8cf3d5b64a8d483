"""Packing a function for another process, which may be on a computer that cannot see the user's files."""

import functools
import io
import pickle
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from rlmem.core.errors import RlmemError

_PACKING = threading.RLock()  # cloudpickle's list of modules to copy is global


def pack(thing: object) -> bytes:
    """A pickle that holds closures, and whatever it needs from the user's own Python files, as code."""
    buffer = io.BytesIO()
    packer = _Packer(buffer)
    with _PACKING, ExitStack() as packer.afterwards:
        try:
            packer.dump(thing)
        except (pickle.PicklingError, TypeError) as error:
            raise RlmemError(
                f"This work cannot be sent to other processes ({error}). Keep open files, connections and the like "
                "out of your own functions' variables, or run it with one job and no cluster."
            ) from None
    return buffer.getvalue()


class _Packer(cloudpickle.Pickler):
    afterwards: ExitStack

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            return _code_in_file, (*self.dispatch_table[CodeType](thing), thing.co_filename)
        if isinstance(thing, FunctionType | type | ModuleType):
            name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
            module = sys.modules.get(name)
            if module and _is_users(module) and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                self.afterwards.callback(cloudpickle.unregister_pickle_by_value, module)
        return super().reducer_override(thing)


def _code_in_file(make: type[CodeType], arguments: tuple[Any, ...], file: str) -> CodeType:
    """cloudpickle drops the file's name, without which an error on a worker cannot be traced to the user's line."""
    return make(*arguments).replace(co_filename=file)


@functools.cache
def _is_users(module: ModuleType) -> bool:
    """Whether a module is a Python file that a worker with the same packages could not import."""
    name, file = module.__name__, Path(getattr(module, "__file__", None) or "")
    if file.suffix != ".py" or name.partition(".")[0] in (*sys.stdlib_module_names, "rlmem", "__main__"):
        return False
    importable = file.stem in ("__init__", name.rpartition(".")[2])
    return not (importable and {"site-packages", "dist-packages"}.intersection(file.parts))
