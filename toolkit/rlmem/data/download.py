"""Files pinned by checksum, downloaded once."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.workers import progress_bar

TIMEOUT_SECONDS = 30


def download_folder(name: str) -> Path:
    """Where the files of one source are kept: under `RLMEM_DATA` if that is set, else in the user's cache."""
    import pooch

    return Path(os.environ.get("RLMEM_DATA") or pooch.os_cache("rlmem")) / name


def fetch(base_url: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Make `folder` hold each file with its SHA-256. A file is put in place only once it has been verified."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    store = pooch.create(folder, base_url, registry=dict(checksums))
    wanted = [name for name in checksums if not _is_intact(folder / name, checksums[name])]
    with progress_bar(shown=bool(wanted)) as progress:
        for name in progress.track(wanted, description="Downloading the data"):
            try:
                store.fetch(name, downloader=pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS))
            except (OSError, ValueError) as error:
                cause = (
                    f"could not be downloaded ({type(error).__name__})"
                    if isinstance(error, OSError)
                    else "arrived with the wrong checksum, and was discarded"
                )
                listed = "\n".join(f"  {file}" for file in wanted[wanted.index(name) :])
                raise RlmemError(
                    f"{name} {cause}. Try again, or fetch these files from {store.base_url}\n{listed}\n"
                    f"and put them under {folder}, or in a folder that you name with --data."
                ) from None


def _is_intact(file: Path, checksum: str) -> bool:
    import pooch

    return file.is_file() and pooch.file_hash(str(file)) == checksum
