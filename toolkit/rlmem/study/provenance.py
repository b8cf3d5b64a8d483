"""How a run can be repeated: its files, versions and row counts, without a folder's or a participant's name."""

import hashlib
from pathlib import Path

import pandas as pd

from rlmem.data.read import Source, joint_checksum
from rlmem.report.document import Provenance
from rlmem.report.make_report import library_versions
from rlmem.report.privacy import Mask, without_file_names
from rlmem.study.loading import LoadedStudy


def provenance_of(study: LoadedStudy, mask: Mask) -> Provenance:
    seed = study.work.settings["seed"]
    return Provenance(seed, study.full, library_versions(), _inputs(study, mask), _row_counts(study))


def _inputs(study: LoadedStudy, mask: Mask) -> pd.DataFrame:
    """A pattern, or a list of files, is one row."""
    code = [*study.study_files, *study.own_code.modules]
    rows = [(file.name, 1, hashlib.sha256(file.read_bytes()).hexdigest()) for file in code]
    for name, source in study.work.sources.items():
        sums = list(source.checksums.values())
        rows.append((_file_label(name, source, study, mask), len(sums), joint_checksum(sums)))
    return pd.DataFrame(list(dict.fromkeys(rows)), columns=["file", "files", "sha256"])


def _file_label(table: str, source: Source, study: LoadedStudy, mask: Mask) -> str:
    """The name that the study gives a table's files, less any folder above the study, unless it could be a person's."""
    first, *others = map(Path, study.spec.all_tables[table].file or [""])
    is_outside = first.expanduser().is_absolute() or ".." in first.parts
    stated = first.name if is_outside else first.as_posix()
    ids = mask.columns.intersection(source.data)
    holds_one_person = any(source.data[column].nunique() == 1 for column in ids)
    if others or holds_one_person or study.spec.replace_ids or mask.reveals(stated):
        return f"The {'file' if len(source.checksums) == 1 else 'files'} of {table}"
    return stated


def _row_counts(study: LoadedStudy) -> pd.DataFrame:
    rows = []
    for name in filter(study.work.made.__contains__, study.spec.all_tables):
        made, notes = study.work.made[name], []
        if made.joins and not any(join.summary["unmatched"] for join in made.joins):
            joins = "the join" if len(made.joins) == 1 else "the joins"
            notes.append(f"Each row that went into {joins} found its partner.")
        text = " ".join([*notes, *made.notes])
        rows.append((name, len(made.table), without_file_names(text) if study.spec.replace_ids else text))
    return pd.DataFrame(rows, columns=["step", "rows", "note"])
