"""Python objects in a folder, by key. Whatever goes wrong with one, it is merely absent."""

import hmac
import pickle
import secrets
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.packing import pack

SIGNATURE_BYTES = 32


class Shelf:
    """Unpickling runs code, and a folder can come from anyone. So each file is signed with the user's own secret."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._used: set[str] = set()

    def get(self, key: str) -> Any:
        with suppress(Exception):  # a pickle can fail in any way once a library has changed
            content = memoryview((self.folder / key).read_bytes())
            signature, packed = content[:SIGNATURE_BYTES], content[SIGNATURE_BYTES:]
            if hmac.compare_digest(signature, self._signature(key, packed)):
                self._used.add(key)
                return pickle.loads(pyarrow.input_stream(packed, compression="zstd").read())
        return None

    def put(self, key: str, thing: object) -> None:
        with suppress(OSError, RlmemError):
            packed = pyarrow.compress(pack(thing), "zstd", asbytes=True)
            signature = self._signature(key, packed)
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / key).write_bytes(signature + packed)
            self._used.add(key)

    def drop_unused(self) -> None:
        for file in self.folder.glob("*"):
            if file.name not in self._used:
                with suppress(OSError):
                    file.unlink()

    def _signature(self, key: str, packed: bytes | memoryview) -> bytes:
        return hmac.digest(self._secret + key.encode(), packed, "sha256")

    @cached_property
    def _secret(self) -> bytes:
        from platformdirs import user_cache_path

        file = user_cache_path("rlmem", ensure_exists=True) / "reuse.key"
        file.touch(mode=0o600)
        if not file.stat().st_size:
            file.write_bytes(secrets.token_bytes(32))
        return file.read_bytes()
