"""Reading a study's files: headers spelled as the study spells them, and IDs replaced where it asks."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError
from rlmem.core.problems import Problems
from rlmem.core.suspects import code_doubts
from rlmem.core.wording import label
from rlmem.data.keys import canonical, canonical_keys
from rlmem.data.missing import as_written
from rlmem.data.read import Settings, Source, read_source
from rlmem.data.screening import screened
from rlmem.pipeline.table_spec import FILE_SETTINGS, TableSpec
from rlmem.study.file.keys import REFERENCES
from rlmem.study.file.schema import Study
from rlmem.study.id_columns import with_other_names

# Keys whose values are prose or names of other things than columns.
PROSE_KEYS = {
    "title",
    "caption",
    "text",
    "x_label",
    "y_label",
    "kind",
    "file",
    "python",
    "table",
    "model",
    "inputs",
    "encoding",
    *REFERENCES,
}


def read_sources(study: Study, folder: Path, ids: Collection[str], problems: Problems) -> dict[str, Source]:
    """Every table that comes from files, so that a missing one is found before anything is fitted."""
    spellings = _spellings(study)
    sources = {}
    for name, spec in study.all_tables.items():
        if spec.file is not None:
            with problems.at(study.address(name)):
                settings = spec.model_dump(include=set(FILE_SETTINGS))
                source = read_source(spec.file, Settings(**settings), folder, ids)
                source = _respelled(source, spellings | _own_spellings(spec))
                used = [column for column in source.data if column.casefold() in spellings and column not in ids]
                data = screened(source.data, source.data.columns.difference(list(ids)), as_written(spec.missing))
                sources[name] = replace(source, data=data, doubts=source.doubts | code_doubts(data, used))
    if study.replace_ids:
        with problems.at("replace_ids"):
            sources = _with_new_ids(sources, study)
    return sources


def _spellings(study: Study) -> dict[str, set[str]]:
    """How the study spells each word that may be a column of a file, by its case-folded form."""
    parts = {"participant", "replace_ids", "tables", "joins", "task", "tasks", "analyses", "figures", "robustness"}
    made = {name for spec in study.all_tables.values() for name in _made_columns(spec)}
    spellings: dict[str, set[str]] = {}
    for text in _texts(study.model_dump(include=parts, exclude_defaults=True)):
        for word in [text, *re.findall(r"`[^`]+`|[\w.]+", text)]:
            spellings.setdefault(word.strip("`").casefold(), set()).add(word.strip("`"))
    return {key: (options - made) or options for key, options in spellings.items()}


def _own_spellings(spec: TableSpec) -> dict[str, set[str]]:
    """The columns that this table itself names, which settle any rivalry with other tables."""
    return {name.casefold(): {name} for name in {*spec.rename, *(spec.keep or ())} - _made_columns(spec)}


def _made_columns(spec: TableSpec) -> set[str]:
    return {
        *spec.columns,
        *spec.summarise,
        *spec.rename.values(),
        *([spec.long.key, *spec.long.values] if spec.long else []),
    }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("rename", "on") and isinstance(item, dict):
                yield from item
            if key not in PROSE_KEYS or isinstance(item, dict):
                yield from _texts(item)


def _respelled(source: Source, spellings: dict[str, set[str]]) -> Source:
    """A header that differs from the study's word only in letter case is that column, if there is no rival."""
    folded = [name.casefold() for name in source.data]
    renames = {}
    for name, key in zip(source.data, folded, strict=True):
        options = spellings.get(key, set())
        if len(options) == 1 and name not in options and folded.count(key) == 1:
            renames[name] = next(iter(options))
    return replace(source, data=source.data.rename(columns=renames))


def _with_new_ids(sources: dict[str, Source], study: Study) -> dict[str, Source]:
    """p001, p002, ... in the sorted order of the IDs of all files and columns together, so that tables still join."""
    in_files = {column for source in sources.values() for column in source.data}
    for column in study.replace_ids:
        if in_files.isdisjoint(with_other_names(study, {column})):
            raise RlmemError(f'no file has a column "{column}".')
    columns = with_other_names(study, set(study.replace_ids))
    held = [source.data[column] for source in sources.values() for column in sorted(columns.intersection(source.data))]
    found = sorted({value for values in held for value in values.dropna().unique()}, key=label)
    keys = dict.fromkeys(map(canonical, found))
    codes = {key: f"p{number:0{max(3, len(str(len(keys))))}}" for number, key in enumerate(keys, 1)}
    new = {value: codes[canonical(value)] for value in found}

    def renamed(name: str, data: pd.DataFrame) -> pd.DataFrame:
        present = [column for column in columns if column in data]
        for column in present:
            canonical_keys(data[column], f'"{name}"')  # two spellings must not become one person unseen
        replaced = {column: data[column].map(new) for column in present}
        file_column = study.all_tables[name].file_column
        if isinstance(file_column, str) and file_column not in columns:
            replaced[file_column] = _without_ids(data[file_column], new)
        return with_columns(data, replaced)

    old_ids = {code: old for old, code in new.items()}
    real = dict.fromkeys(columns, old_ids)
    return {name: replace(source, data=renamed(name, source.data), real_ids=real) for name, source in sources.items()}


def _without_ids(file_names: pd.Series, new: dict[object, str]) -> pd.Series:
    """A file is often named after its participant: ann_day1 becomes p001_day1."""
    codes = {label(old).casefold(): code for old, code in new.items()}
    any_id = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])(?:{any_id})(?![^\W_])", re.IGNORECASE)
    names = {name: pattern.sub(lambda found: codes[found[0].casefold()], label(name)) for name in file_names.unique()}
    return file_names.map(names)
