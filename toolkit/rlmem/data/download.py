"""Files pinned by checksum, downloaded once."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from rlmem.core.console import progress_bar
from rlmem.core.errors import RlmemError

TIMEOUT_SECONDS = 30
ATTEMPTS = 4  # pooch waits a second longer before each


def download_folder(name: str) -> Path:
    """Where the files of one source are kept: under `RLMEM_DATA` if that is set, else in the user's cache."""
    import pooch

    return Path(os.environ.get("RLMEM_DATA") or pooch.os_cache("rlmem")) / name


def fetch(base_url: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Make `folder` hold each file with its SHA-256. A file is put in place only once it has been verified."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.create(folder, base_url, registry=dict(checksums), retry_if_failed=ATTEMPTS - 1)
    wanted = [name for name in checksums if not _is_intact(folder / name, checksums[name])]
    with progress_bar(shown=bool(wanted)) as progress:
        for name in progress.track(wanted, description="Downloading the data"):
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                if not _is_readable(folder / name):  # pooch would stop at a colleague's private copy
                    (folder / name).unlink(missing_ok=True)
                store.fetch(name, downloader=_download)
            except (OSError, ValueError) as error:
                listed = "\n".join(f"  {file}" for file in wanted[wanted.index(name) :])
                raise RlmemError(
                    f"{name} {_what_went_wrong(error)}, or fetch these files from {store.base_url}\n{listed}\n"
                    f"and put them under {folder}, or in a folder that you name with --data."
                ) from None


def _download(url: str, draft: str, store: object) -> None:
    import pooch

    # pooch's temporary file is for its owner alone. A new one gets the permissions that are usual in its folder.
    Path(draft).unlink()
    with Path(draft).open("xb") as file:
        pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(url, file, store)


def _what_went_wrong(error: OSError | ValueError) -> str:
    from requests import HTTPError, RequestException

    if isinstance(error, HTTPError) and error.response is not None:
        return f"could not be downloaded (the server answered {error.response.status_code}). Try again"
    if isinstance(error, RequestException):
        return f"could not be downloaded ({type(error).__name__}). Try again"
    if isinstance(error, OSError):
        return (
            f"could not be saved ({error.strerror or 'Permission denied'}). "
            "Set the environment variable RLMEM_DATA to a folder where you can write"
        )
    return "arrived with the wrong checksum, and was discarded. Try again"


def _is_readable(file: Path) -> bool:
    try:
        with file.open("rb"):
            return True
    except OSError:
        return False


def _is_intact(file: Path, checksum: str) -> bool:
    import pooch

    return _is_readable(file) and pooch.file_hash(str(file)) == checksum
