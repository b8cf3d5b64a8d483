import errno
import runpy
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from rlmem.core import compiling

SOURCE = "def scaled(x):\n    return x * {}\n"


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    compiling._say_that_nothing_is_kept.cache_clear()
    (tmp_path / "kernel.py").write_text(SOURCE.format(3), encoding="utf-8")
    return tmp_path / "kernel.py"


def fresh_run(source, x=2.0, signature=None):
    """What a new process would answer, and whether it took the code from disk."""
    function = runpy.run_path(source, run_name="builtins")["scaled"]
    compiled = compiling.cached_njit(function, signature)
    return compiled(x), bool(compiled._cache_hits)


def stored(source):
    return [file for file in (source.parent / "cache").rglob("*") if file.is_file()]


def fill_the_disk(monkeypatch):
    writing = Path.write_bytes

    def half(file, content):
        writing(file, content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)


@pytest.mark.parametrize("signature", [None, numba.float64(numba.float64)])
def test_only_the_first_run_compiles(source, signature):
    assert [fresh_run(source, signature=signature) for _ in range(2)] == [(6, False), (6, True)]


def test_a_fixed_signature_admits_no_other(source):
    with pytest.raises(TypeError, match="No matching definition"):
        fresh_run(source, np.ones(2), numba.float64(numba.float64))


def test_any_damage_is_noticed_and_mended(source):
    fresh_run(source)
    (file,) = stored(source)
    whole, random = file.read_bytes(), np.random.default_rng(1)
    damaged = [b"", bytes(len(whole)), random.bytes(500)]
    for place in random.integers(len(whole), size=5):
        damaged += [whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]]
    for content in damaged:
        file.write_bytes(content)
        assert [fresh_run(source), fresh_run(source)] == [(6, False), (6, True)]


def test_the_code_of_another_signature_is_not_run(source):
    fresh_run(source, 2)
    (for_integers,) = stored(source)
    fresh_run(source, 0.5)
    for file in stored(source):
        file.write_bytes(for_integers.read_bytes())
    assert fresh_run(source, 0.5) == (1.5, False)


def test_a_full_disk_costs_one_line_and_never_revives_older_code(source, monkeypatch, caplog):
    fresh_run(source)
    before = stored(source)
    source.write_text(SOURCE.format(50), encoding="utf-8")
    with monkeypatch.context() as patch:
        fill_the_disk(patch)
        assert [fresh_run(source), fresh_run(source)] == [(100, False)] * 2
    assert stored(source) == before
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
    assert [fresh_run(source), fresh_run(source)] == [(100, False), (100, True)]


def test_a_file_that_can_be_neither_read_nor_replaced(source):
    fresh_run(source)
    (file,) = stored(source)
    file.unlink()
    file.mkdir()
    assert fresh_run(source) == (6, False)


def test_no_folder_can_be_written(source, monkeypatch, caplog):
    def refuse(**_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # numba's test of a folder
    assert fresh_run(source) == (6, False)
    assert "NUMBA_CACHE_DIR" in caplog.text
