"""A first study file, written from a look at the data files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count
from rlmem.data.read import PathLike
from rlmem.study.file.schema import FORMAT, UNKNOWN
from rlmem.study.init.guess_columns import all_candidates, guess_participant
from rlmem.study.init.guess_memory import memory_outcomes, memory_text, people_text, same_people, shared_people
from rlmem.study.init.guess_task import guess_task, responses_and_outcomes
from rlmem.study.init.lines import Line, comment, guess, left_open, section, toml
from rlmem.study.init.survey import FILE_COLUMN, Table, file_setting, survey

MOST_COLUMNS_LISTED = 40
# The names of the other parts of a first study file.
RESERVED = ("td", "rstd", "models", "participants", "learnt", "trials", "recognition", "corrected")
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
NO_MEMORY = """# No column seems to say whether an item was remembered, so this study does not analyse memory.
# If you tested memory, the manual shows the join under "From memory trials to learning trials".
"""


def init_study(files: Sequence[PathLike], out: PathLike = "study.toml") -> Path:
    """Write a commented study file for these data files. An existing file is never replaced.

    Files with much the same columns become one table. Folders, with their subfolders, and patterns stand for the files
    in them; any that is passed over is listed. Each guess is tested against the values and marked. What they cannot
    settle is left as "FILL IN", and the study does not run until it is filled in.

    Args:
        files: Data files, folders or patterns.
        out: The study file to write.

    Returns:
        The path of the study file.
    """
    path = Path(out)
    named = [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    if not named:
        raise RlmemError("Name at least one data file.")
    text = _study_text(*survey(named), path.resolve().parent)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise RlmemError(f"{path} exists, and stays as it is. Name another file with --out.") from None
    except OSError as error:
        raise RlmemError(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _study_text(tables: list[Table], passed: dict[str, str], folder: Path) -> str:
    for table in tables:
        guess_participant(table)
    learning, rivals = _learning_table(tables)
    others = [table for table in tables if table is not learning and table.participant]
    people = [table for table in others if table.data[table.participant].is_unique and len(table.data) > 1]
    people.sort(key=lambda table: (not all_candidates(table.data, "age"), -shared_people(table, learning)))
    tested = [table for table in others if table not in people + rivals and _is_memory(table)]
    memory = max(tested, key=lambda table: len(table.data), default=None)
    for found, name in ((learning, "learning"), (memory, "memory"), (next(iter(people), None), "people")):
        if found is not None:
            found.name = name
    kept: list[Table] = []
    for table in tables:
        if table.name or table.participant or table.from_name or table in rivals:
            table.name = table.name or _name_in_files(table, tables) or f"table{len(kept) + 1}"
            kept.append(table)
        else:
            sheet = f", sheet {table.sheet}" if table.sheet else ""
            passed |= {
                file.as_posix() + sheet: "it has other columns than the trials, and none of IDs."
                for file in table.files
            }
    if not learning.participant and not learning.from_name:
        learning.from_name[FILE_COLUMN] = ".+"
    task = guess_task(learning)
    which = guess("table", learning.name, "the learning trials")
    if rivals:
        names = [table.name for table in (learning, *rivals)]
        which = left_open("table", f'the learning trials, in one of {toml(names)}. The lines below are for "learning"')
    parts = [HEAD + "".join(comment(f"Passed over {name}: {reason}") for name, reason in passed.items())]
    parts += [*(_table_text(table, folder) for table in kept), section("task", [which, *task.lines]), FITS]
    if people:
        parts.append(people_text(people[0], learning))
    if memory or memory_outcomes(task.trials, with_accuracy=False):
        parts.append(memory_text(memory or learning, learning, task))
    else:
        parts.append(NO_MEMORY)
    return "\n".join(parts)


def _name_in_files(table: Table, tables: list[Table]) -> str:
    """The task that all its files are named for, as in sub-01_task-rec.csv, unless that name is taken."""
    found = {(re.findall(r"(?<![a-z])task-([a-z][a-z0-9]*)", file.name.lower()) or [""])[0] for file in table.files}
    taken = {*RESERVED, *(other.name for other in tables)}
    return found.pop() if len(found) == 1 and found.isdisjoint(taken) else ""


def _is_memory(table: Table) -> bool:
    has_link = bool(all_candidates(table.data, "learning_trial"))
    return bool(memory_outcomes(table.data, has_link or not responses_and_outcomes(table.data)[2]))


def _learning_table(tables: list[Table]) -> tuple[Table, list[Table]]:
    """The likeliest, and the others that could as well be it, or hold more of its participants."""
    roles = [responses_and_outcomes(table.data) for table in tables]
    signs = [
        (
            bool(responses and outcomes),
            not all_candidates(table.data, "learning_trial"),
            bool(outcomes),
            len(table.data),
        )
        for table, (_, responses, outcomes) in zip(tables, roles, strict=True)
    ]
    best = tables[signs.index(max(signs))]
    equals = [table for table, own in zip(tables, signs, strict=True) if own[:2] == (True, True) and table is not best]
    return best, [table for table in equals if 2 * len(table.data) > len(best.data) or not same_people(table, best)]


def _table_text(table: Table, folder: Path) -> str:
    columns = [name for name in table.data if name != FILE_COLUMN]
    listed = ", ".join(map(toml, columns[:MOST_COLUMNS_LISTED])) + (", ..." if columns[MOST_COLUMNS_LISTED:] else "")
    size = f"{count(len(table.data), 'row')} in {count(len(table.files), 'file')}"
    lines = [Line("file", file_setting(table.files, folder)), *([Line("sheet", table.sheet)] if table.sheet else [])]
    if table.from_name:
        whole = {FILE_COLUMN: ".+"}
        stated = FILE_COLUMN if table.from_name == whole else table.from_name
        lines.append(guess("file_column", stated, "no column tells the files apart, so their names do"))
    about = comment(f"{size}. Columns: {listed}") if columns else ""
    return f"[tables.{table.name}]\n{about}" + "".join(map(str, lines + table.lines))
