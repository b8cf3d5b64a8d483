import errno
import hashlib
import os
from pathlib import Path
from types import SimpleNamespace

import pooch
import pytest

import rlmem
from loopback import serving
from rlmem.data.download import fetch

FILES = {"one/a.csv": b"id,x\n1,2\n" * 500, "two/b": b"id,y\n3,4\n" * 500}
CHECKSUMS = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(pooch.core, "time", SimpleNamespace(sleep=lambda _: None))


def stored(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_files_are_downloaded_once(tmp_path):
    with serving(FILES) as (address, requested):
        fetch(address, CHECKSUMS, tmp_path)
        fetch(address, CHECKSUMS, tmp_path)
    assert requested == list(FILES)
    assert stored(tmp_path) == FILES


@pytest.mark.parametrize(("fault", "message"), [("cut", "could not be downloaded"), ("corrupt", "wrong checksum")])
def test_a_damaged_download_is_discarded_and_the_next_try_resumes(tmp_path, fault, message):
    with serving(FILES, **{fault: ["two/b"]}) as (address, _), pytest.raises(rlmem.RlmemError, match=message):
        fetch(address, CHECKSUMS, tmp_path)
    assert list(stored(tmp_path)) == ["one/a.csv"]
    with serving(FILES) as (address, requested):
        fetch(address, CHECKSUMS, tmp_path)
    assert requested == ["two/b"]
    assert stored(tmp_path) == FILES


def test_offline_the_message_says_what_to_fetch_and_where_to_put_it(tmp_path):
    with serving({}) as (address, _):
        pass
    with pytest.raises(rlmem.RlmemError) as refusal:
        fetch(address, CHECKSUMS, tmp_path)
    assert all(part in str(refusal.value) for part in [address, *FILES, str(tmp_path), "--data"])


@pytest.mark.parametrize("fault", ["cut", "corrupt", "busy"])
def test_a_passing_fault_is_retried(tmp_path, fault):
    with serving(FILES, **{fault: ["two/b"]}, times=2) as (address, requested):
        fetch(address, CHECKSUMS, tmp_path)
    assert requested == ["one/a.csv", "two/b", "two/b", "two/b"]
    assert stored(tmp_path) == FILES


def test_a_servers_refusal_is_named(tmp_path):
    with serving({}) as (address, _), pytest.raises(rlmem.RlmemError, match="answered 404"):
        fetch(address, CHECKSUMS, tmp_path)


@pytest.mark.skipif(os.name == "nt", reason="permissions are POSIX")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_files_get_the_permissions_of_any_new_file(tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        with serving(FILES) as (address, _):
            fetch(address, CHECKSUMS, tmp_path)
    finally:
        os.umask(before)
    assert {(tmp_path / name).stat().st_mode & 0o777 for name in FILES} == {mode}


def test_a_damaged_copy_and_a_colleagues_private_one_are_replaced(tmp_path, monkeypatch):
    opening = Path.open

    def refusing(file, *arguments):
        if file == tmp_path / "two/b":
            raise PermissionError(errno.EACCES, "Permission denied")
        return opening(file, *arguments)

    with serving(FILES) as (address, requested):
        fetch(address, CHECKSUMS, tmp_path)
        (tmp_path / "one/a.csv").write_bytes(b"id")
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", refusing)
            fetch(address, CHECKSUMS, tmp_path)
    assert requested == [*FILES, *FILES]
    assert stored(tmp_path) == FILES


def test_a_folder_that_cannot_be_written_is_not_blamed_on_the_network(tmp_path):
    (tmp_path / "file").touch()
    with serving(FILES) as (address, _), pytest.raises(rlmem.RlmemError, match=r"could not be saved.*RLMEM_DATA"):
        fetch(address, CHECKSUMS, tmp_path / "file" / "data")
