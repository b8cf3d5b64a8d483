"""Machine code that is kept on disk, so that only the first run waits for it. No fault of the disk stops a run."""

import functools
import hashlib
import logging
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


def cached_njit(function: Callable[..., Any], signature: Any = None, *, pointer: bool = False, **options: Any) -> Any:
    """`numba.njit` with a disk cache. The code releases the GIL, and divides by zero as NumPy does.

    Only with `pointer` can it be an argument of other compiled code, since that takes a second copy to compile.
    """
    options["no_cfunc_wrapper"] = not pointer
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    if compiled is function:  # NUMBA_DISABLE_JIT is set
        return function
    try:
        compiled._cache = _CheckedCache(function)
    except (RuntimeError, OSError):  # numba found no folder in which it may write
        _say_that_nothing_is_kept()
    if signature is not None:
        compiled.compile(signature)
        compiled.disable_compile()
    return compiled


class _CheckedCache(FunctionCache):
    """numba's choice of folder and its packing of code, with our files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        origin = f"{numba.__version__} {self._impl.locator.get_source_stamp()!r}"
        self._cache_file = _CheckedFiles(Path(self.cache_path, self._impl.filename_base), origin)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            _say_that_nothing_is_kept()


class _CheckedFiles:
    """One file for each signature of a function. It starts with a checksum of the code and of what that came from.

    numba's own files have none, so it would run damaged code. And it writes its index before the code, so that after a
    full disk or a kill the index can point to the code of an older source.
    """

    def __init__(self, stem: Path, origin: str) -> None:
        self.stem, self.origin = stem, origin

    def load(self, key: object) -> Any:
        """The stored code, or None to have it compiled again."""
        try:
            checksum, _, content = self._file(key).read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != self._checksum(key, content):
            return None
        _trace("data loaded from", self._file(key))
        return pickle.loads(content)

    def save(self, key: object, code: Any) -> None:
        content, draft = dumps(code), self.stem.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            draft.write_bytes(self._checksum(key, content) + b"\n" + content)
            draft.replace(self._file(key))
            _trace("data saved to", self._file(key))
        finally:
            with suppress(OSError):
                draft.unlink()

    def _file(self, key: object) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}.nbc")

    def _checksum(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256(f"{self.origin} {key!r}".encode() + content).hexdigest().encode()


def _trace(event: str, file: Path) -> None:
    """As numba's own files do under NUMBA_DEBUG_CACHE."""
    if numba.config.DEBUG_CACHE:  # type: ignore[attr-defined]
        print(f"[cache] {event} {file}")


@functools.cache
def _say_that_nothing_is_kept() -> None:
    logging.getLogger("rlmem").warning(
        "rlmem cannot keep its compiled code on disk, so each run starts slowly. Free some space, or set the "
        "environment variable NUMBA_CACHE_DIR to a folder where it can write."
    )
