"""What a run wrote into its folder and how it was run, from which the next run tells what it may delete."""

import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, StringConstraints

from rlmem.report.storage import RESULTS_FILE

PAGE_FILE = "report.html"
FAILURES_FILE = "failures.txt"
LEDGER_FILE = ".rlmem/ledger.json"
MOST_BYTES_LISTED = 2**22
_LISTED = re.compile(rb'[^{]*\{\s*"rlmem_results":\s*\d+,\s*"outputs":\s*(\[[^]]*\])')
# A ledger can come from anyone's folder, so no name in it may lead out of that.
OutputName = Annotated[str, StringConstraints(pattern=r"^((figures|manuscript|tables)/)?[^/\\:]+\.\w+$")]


def checksum(content: bytes) -> int:
    """It has to notice an edit, not a forgery, in many megabytes."""
    return zlib.crc32(content)


class Ledger(BaseModel):
    """One run.

    Attributes:
        files: The checksum of each output, where that is known.
        study: A checksum of the study file's path. Results that `save_report` wrote have none.
        data: Checksums of the data files, and of the path of their folder.
        spared: The outputs of the run before it that this one read, and so leaves in place.
    """

    files: dict[OutputName, int | None] = {}
    study: int | None = None
    title: str = ""
    seed: int | None = None
    full: bool = False
    robustness: bool = False
    data: list[str] = []
    versions: dict[str, str] = {}
    spared: list[str] = []

    @classmethod
    def of(cls, folder: Path) -> Self:
        """The last run in `folder`. Without a ledger, as after rlmem 0.1.0, results.json still names its files."""
        with suppress(FileNotFoundError, ValueError):
            return cls.model_validate_json((folder / LEDGER_FILE).read_bytes())
        with suppress(FileNotFoundError, ValueError), (folder / RESULTS_FILE).open("rb") as file:
            if listed := _LISTED.match(file.read(MOST_BYTES_LISTED)):
                return cls(files=dict.fromkeys(map(str, json.loads(listed[1]))))
        return cls()

    def has_results_of(self, other: Self) -> bool:
        return self.files.get(RESULTS_FILE) == other.files.get(RESULTS_FILE)

    def reason_to_keep(self, new: Self) -> str | None:
        """Why the `new` run is no substitute for this one. It is if it only repeats or revises the same study."""
        if self.has_results_of(new):
            return None
        if None in self.files.values():
            return "may have been edited"
        dropped = bool(self.files.keys() - new.files.keys())
        both_studies = self.study is not None and new.study is not None
        if both_studies and (self.study != new.study or (self.title != new.title and dropped)):
            return "came from another study"
        if {value for name, value in self.files.items() if name.startswith("tables/")} <= set(new.files.values()):
            return None
        reasons = {
            "held other results": not both_studies,
            "came from --robustness": self.robustness and not new.robustness,
            "came from --full": self.full and not new.full,
            "came from another seed": self.seed != new.seed,
            "came from other data": not set(self.data) <= set(new.data),
            "came from other versions of the software": self.versions != new.versions,
            "held results that this run could not compute": FAILURES_FILE in new.files and dropped,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)
