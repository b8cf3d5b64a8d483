"""Random streams that depend on the seed and on what they are for, never on the worker that draws them."""

import numbers
import zlib

import numpy as np

from rlmem.core.errors import RlmemError

DEFAULT_SEED = 1


def require_seed(seed: int) -> None:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise RlmemError(f"seed: {seed!r} must be a whole number, 0 or more.")


def stream(seed: int, *purpose: int | str) -> np.random.Generator:
    """The generator for one purpose, such as `stream(seed, "bootstrap", chunk)`."""
    require_seed(seed)
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
