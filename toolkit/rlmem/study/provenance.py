"""How a run can be repeated: its files, versions and row counts, without a folder's or a participant's name."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from rlmem.core.wording import label
from rlmem.data.read import Source, joint_checksum
from rlmem.report.document import Provenance
from rlmem.report.make_report import library_versions
from rlmem.report.privacy import without_file_names
from rlmem.report.telling_ids import holds_an_id
from rlmem.study.loading import LoadedStudy
from rlmem.study.missed_codes import settled_by_tasks


def provenance_of(study: LoadedStudy, ids: Collection[str]) -> Provenance:
    seed = study.work.settings["seed"]
    return Provenance(seed, study.full, library_versions(), _inputs(study, ids), _row_counts(study))


def _inputs(study: LoadedStudy, ids: Collection[str]) -> pd.DataFrame:
    """A pattern, or a list of files, is one row."""
    code = [*study.study_files, *study.own_code.modules]
    rows = [(file.name, 1, hashlib.sha256(file.read_bytes()).hexdigest()) for file in code]
    for name, source in study.work.sources.items():
        sums = list(source.checksums.values())
        rows.append((_file_label(name, source, study, ids), len(sums), joint_checksum(sums)))
    return pd.DataFrame(list(dict.fromkeys(rows)), columns=["file", "files", "sha256"])


def _file_label(table: str, source: Source, study: LoadedStudy, ids: Collection[str]) -> str:
    """The name that the study gives a table's files, less any folder above the study, unless it could be a person's."""
    first, *others = map(Path, study.spec.all_tables[table].file or [""])
    is_outside = first.expanduser().is_absolute() or ".." in first.parts
    stated = first.name if is_outside else first.as_posix()
    people = [source.data[column].nunique() for column in study.work.id_columns.intersection(source.data)]
    # Where IDs are replaced, even a file without any may be one person's.
    is_personal = max(people, default=1 if study.spec.replace_ids else 0) == 1
    real_ids = [label(real) for by_code in source.real_ids.values() for real in by_code.values()]
    if others or is_personal or holds_an_id(stated, [*ids, *real_ids]):
        return f"The {'file' if len(source.checksums) == 1 else 'files'} of {table}"
    return stated


def _row_counts(study: LoadedStudy) -> pd.DataFrame:
    rows, settled = [], settled_by_tasks(study)
    for name in filter(study.work.made.__contains__, study.spec.all_tables):
        made = study.work.made[name]
        text = " ".join(note for note in made.notes if note not in settled)
        rows.append((name, len(made.table), without_file_names(text) if study.spec.replace_ids else text))
    return pd.DataFrame(rows, columns=["step", "rows", "note"])
