import hashlib

import pytest

import rlmem
from loopback import serving
from rlmem.data.download import fetch

FILES = {"one/a.csv": b"id,x\n1,2\n" * 500, "two/b": b"id,y\n3,4\n" * 500}
CHECKSUMS = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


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
