"""A first study file, written from a look at the data files."""

import glob
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count
from rlmem.data.files import matching_files
from rlmem.data.formats.workbook import WORKBOOKS
from rlmem.data.read import PathLike, Settings, read_source
from rlmem.formula.syntax import quote_name
from rlmem.study.file.schema import FORMAT
from rlmem.study.init.guess_columns import UNKNOWN, Guesses, guess_roles

FILE_COLUMN = "source_file"
DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".parquet", ".sav", ".zsav", *WORKBOOKS)
HEAD = f"""# Written by `rlmem init`. Read each line marked "guess", and complete any marked "{UNKNOWN}".
# Then `rlmem check` finds what is still wrong, and `rlmem run` writes the report.
format = {FORMAT}
title = "My study"
"""
FITS = """[fits]
td = { title = "One learning rate", model = "td" }
rstd = { title = "Separate rates for good and bad surprises", model = "rstd" }

[analyses.models]
title = "Model comparison"
kind = "compare_learning"
fits = ["td", "rstd"]
"""


@dataclass(frozen=True)
class _Table:
    name: str
    files: list[Path]
    data: pd.DataFrame
    guesses: Guesses

    def role(self, role: str) -> str | None:
        return self.guesses.roles.get(role)

    @property
    def participant(self) -> str:
        return self.role("participant") or UNKNOWN


def init_study(files: Sequence[PathLike], out: PathLike = "study.toml") -> Path:
    """Write a commented study file for these data files, with each guess marked. An existing file is never replaced.

    Files with much the same columns become one table. Folders and patterns stand for the files in them.
    """
    path = Path(out)
    named = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    found = [file for name in named for file in _data_files(name)]
    if not found:
        raise RlmemError("Name at least one data file.")
    text = _study_text(_tables(list(dict.fromkeys(found))), path.resolve().parent)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RlmemError(f"{path} exists, and stays as it is. Name another file with --out.") from None
    except OSError as error:
        raise RlmemError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _data_files(name: Path) -> list[Path]:
    """A folder also holds logs and the like, which are passed over."""
    if not name.is_dir():
        return matching_files(name, Path())
    return [file for file in matching_files(Path("*"), name) if file.suffix.lower() in DATA_SUFFIXES]


def _tables(files: list[Path]) -> list[_Table]:
    kinds: list[tuple[set[str], list[Path]]] = []
    for file in files:
        columns = {name.casefold() for name in read_source(file, Settings()).data}
        # A participant's file may lack a column, say because they never missed a trial.
        alike = (group for theirs, group in kinds if len(columns & theirs) >= 0.8 * len(columns | theirs))
        if (group := next(alike, None)) is None:
            kinds.append((columns, [file]))
        else:
            group.append(file)
    tables: list[_Table] = []
    for _, group in kinds:
        data = read_source(group, Settings(file_column=FILE_COLUMN)).data
        guesses = guess_roles(data.drop(columns=FILE_COLUMN))
        if len(group) > 1:
            guesses.roles.setdefault("participant", FILE_COLUMN)
        taken = {table.name for table in tables}
        tables.append(_Table(_table_name(guesses, data, taken), group, data, guesses))
    return tables


def _table_name(guesses: Guesses, data: pd.DataFrame, taken: set[str]) -> str:
    participant = guesses.roles.get("participant")
    fitting = {
        "memory": "memory" in guesses.roles and "learning_trial" in guesses.roles,
        "learning": guesses.is_learning,
        "people": participant is not None and data[participant].is_unique,
    }
    fitting["memory"] |= (
        "memory" in guesses.roles and not (fitting["learning"] and "learning" not in taken) and not fitting["people"]
    )
    return next((name for name, fits in fitting.items() if fits and name not in taken), f"table{len(taken) + 1}")


def _study_text(tables: list[_Table], folder: Path) -> str:
    by_name = {table.name: table for table in tables}
    parts = [HEAD, *(_table_text(table, folder) for table in tables)]
    learning = by_name.get("learning") or max(tables, key=lambda table: (bool(table.role("outcome")), len(table.data)))
    parts += [_task_text(learning), FITS]
    memory = by_name.get("memory") or (learning if learning.role("memory") else None)
    people = by_name.get("people")
    if people and people is not learning:
        parts.append(_people_text(people, learning))
    if memory:
        parts.append(_memory_text(memory, learning))
    return "\n".join(parts)


def _line(key: str, value: object, comment: str = "") -> str:
    return f"{key} = {_toml(value)}" + (f"  # {comment}" if comment else "") + "\n"


def _guess(key: str, value: object, meaning: str) -> str:
    return _line(key, value or UNKNOWN, f"guess: {meaning}" if value and value != UNKNOWN else meaning)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return (
            "{ "
            + ", ".join(
                f"{key if re.fullmatch('[A-Za-z_]+', key) else _toml(key)} = {_toml(item)}"
                for key, item in value.items()
            )
            + " }"
        )
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table_text(table: _Table, folder: Path) -> str:
    columns = [name for name in table.data if name != FILE_COLUMN]
    listed = ", ".join(map(_toml, columns[:40])) + ", ..." * (len(columns) > 40)
    size = f"{count(len(table.data), 'row')} in {count(len(table.files), 'file')}"
    text = f"[tables.{table.name}]\n# {size}. Columns: {listed}\n"
    text += _line("file", _pattern(table.files, folder))
    if table.participant == FILE_COLUMN:
        text += _guess("file_column", FILE_COLUMN, "no column looks like an ID, so each file is taken as one person")
    if table.guesses.missing:
        text += _guess("missing", {table.role("choice"): table.guesses.missing}, "this marks a trial with no response")
    return text


def _pattern(files: list[Path], folder: Path) -> str | list[str]:
    """A pattern if one matches just these files, so that later participants are found too; else their names."""
    near = [file.resolve() for file in files]
    names = [Path(os.path.relpath(file, folder) if file.drive == folder.drive else file).as_posix() for file in near]
    start = re.sub(r"\d+$", "", _shared_start(names))
    end = re.sub(r"^[^\W_]+", "", _shared_start([name[len(start) :][::-1] for name in names])[::-1])
    pattern = f"{glob.escape(start)}*{glob.escape(end)}"
    if len(names) > 1 and {(folder / name).resolve() for name in glob.glob(pattern, root_dir=folder)} == set(near):  # noqa: PTH207
        return pattern
    return names if len(names) > 1 else names[0]


def _shared_start(texts: list[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 (letter by letter is meant)


def _task_text(table: _Table) -> str:
    guesses, role = table.guesses, table.role
    text = "[task]\n" + _guess("table", table.name, "the learning trials")
    text += _guess("participant", table.participant, "who")
    text += (
        _guess("trial", role("trial"), "the order of trials")
        if role("trial")
        else _line("trial", [], "guess: the rows are in order")
    )
    if role("estimate") and not role("choice"):
        text += _guess("estimate", role("estimate"), "the prediction made before each outcome")
        text += _guess("cue", role("cue"), "each of its values is learnt separately") if role("cue") else ""
    else:
        text += _guess("choice", role("choice"), "what was chosen; write estimate instead if people gave predictions")
        if guesses.options:
            text += _guess("options", guesses.options, "what was on offer")
        else:
            text += (
                "# guess: every option was on offer on every trial. If not, name the columns of offers in options.\n"
            )
        if guesses.choice_coding:
            text += _guess("choice_coding", guesses.choice_coding, "the choice that stands for each of those columns")
    text += _guess("forced", role("forced"), "trials that teach but are not scored") if role("forced") else ""
    text += _guess("outcome", role("outcome"), "what was received")
    if role("outcome"):
        outcomes = table.data[role("outcome")].astype(float)
        meaning = "the lowest and highest seen. Give the possible ones: start values and priors follow them"
        text += _guess("outcome_range", [float(outcomes.min()), float(outcomes.max())], meaning)
    if role("block"):
        text += _guess(
            "reset", role("block"), "values restart in each block. If they carry over, put it first in trial instead"
        )
    return text


def _people_text(people: _Table, learning: _Table) -> str:
    join = {"table": "people", "on": {learning.participant: people.participant}}
    text = '[joins.participants]\ntable = "rstd.participants"\n' + _guess("with", [join], "these name the same people")
    if age := people.role("age"):
        text += '\n[analyses.asymmetry_by_age]\ntitle = "Learning asymmetry by age"\n'
        text += _line("kind", "regression") + _line("data", "participants")
        text += _guess("formula", f"ai ~ {quote_name(age)}", "a question that you may have")
    return text


def _memory_text(memory: _Table, learning: _Table) -> str:
    person = {memory.participant: learning.participant}
    keys = person | {
        memory.role("learning_trial") or memory.role("trial") or UNKNOWN: learning.role("trial") or UNKNOWN
    }
    if memory.role("block") and learning.role("block"):
        keys[str(memory.role("block"))] = str(learning.role("block"))
    text = "[joins.trials]\n" + _line("table", memory.name) + "with = [\n"
    text += f"  {_toml({'table': 'rstd.trials', 'on': keys, 'columns': {'model_pe': 'pe'}})},"
    text += "  # guess: the learning trial of each item, not its place in the test\n"
    parameters = {"table": "rstd.participants", "on": person, "columns": {"model_ai": "ai", "fit_flag": "flag"}}
    text += f"  {_toml(parameters)},\n]\n"
    text += _line("columns.asymmetry", "scale(model_ai)") + _line("columns.pe_size", "scale(abs(model_pe))")
    text += _line("columns.pe_valence", "where(model_pe > 0, 1, -1)", "an error of exactly 0 counts as negative")
    text += '\n[analyses.recognition]\ntitle = "Memory"\nkind = "mixed_model"\ndata = "trials"\nfamily = "binomial"\n'
    outcome, group = quote_name(str(memory.role("memory"))), quote_name(memory.participant)
    formula = f"{outcome} ~ asymmetry * pe_size * pe_valence + (1 + pe_size || {group})"
    return text + _guess("formula", formula, "1 means remembered, and every row is an old item")
