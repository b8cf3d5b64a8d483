"""Writing a run's files, so that a failed or interrupted run leaves the last good ones whole."""

import re
import shutil
import tempfile
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.workers import run_tasks
from rlmem.report.contents import Report
from rlmem.report.page import picture_name, render
from rlmem.report.storage import RESULTS_FILE, stored_outputs, to_json

KEY_FILE = "tables/pseudonyms.key.csv"
SIMULATED_STAMP = "Simulated data"
PANELS_WORTH_A_WORKER = 30


def write_outputs(
    report: Report, out: Path, tables: Mapping[str, pd.DataFrame], inputs: Collection[Path] = (), jobs: int | None = 1
) -> None:
    """Write the page, results.json, the figures, and `tables` with those of every result."""
    pictures = _pictures(report, jobs)
    files = {f"figures/{name}.svg": picture for name, picture in pictures.items()}
    named = dict(tables)
    for name, entry in report.entries.items():
        named |= {name: entry.result.table} | {f"{name}.{part}": table for part, table in entry.result.details.items()}
    files |= {f"tables/{_file_name(name)}.csv": as_csv(table) for name, table in named.items() if table.size}
    if report.pseudonyms:
        files[KEY_FILE] = as_csv(
            pd.DataFrame({"pseudonym": report.pseudonyms.values(), "id": report.pseudonyms.keys()})
        )
    if report.comparison is not None:
        files["comparison.csv"] = as_csv(report.comparison[["id", "printed", "computed", "verdict", "note"]])
    files["report.html"] = render(report, pictures).encode()
    files[RESULTS_FILE] = to_json(report, [*files, RESULTS_FILE])
    try:
        _install(files, out, inputs)
    except OSError as error:
        raise RlmemError(
            f"{error.filename or out} cannot be written: {error.strerror}. Is it open in another program?"
        ) from None


def as_csv(table: pd.DataFrame) -> bytes:
    """CSV in which a spreadsheet runs no text as a formula: such text gets an apostrophe in front."""
    text = {name: column.astype(object).map(_inert) for name, column in table.items() if column.dtype.kind == "O"}
    return table.assign(**text).rename(columns=_inert).to_csv(index=False, lineterminator="\n").encode()


def _inert(value: object) -> object:
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", str(value)) else value


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]", lambda found: f"%{ord(found[0]):02X}", name)


def _pictures(report: Report, jobs: int | None) -> dict[str, bytes]:
    from rlmem.report.drawing import draw

    panels = {
        picture_name(name, index, figure): panel
        for name, figure in report.figures.items()
        for index, panel in enumerate(figure.panels)
    }
    task = partial(draw, stamp=SIMULATED_STAMP if report.simulated else "")
    jobs = jobs if len(panels) >= PANELS_WORTH_A_WORKER else 1
    return dict(zip(panels, run_tasks(task, list(panels.values()), jobs=jobs, label="Drawing"), strict=True))


def _install(files: dict[str, bytes], out: Path, inputs: Collection[Path]) -> None:
    """Stage every file, then swap them in; on any failure, swap back."""
    out.mkdir(parents=True, exist_ok=True)
    earlier = {name for name in stored_outputs(out) if out.resolve() in (out / name).resolve().parents}
    read = {path.resolve() for path in inputs}
    for name in files:
        if (out / name).resolve() in read or ((out / name).exists() and name not in earlier):
            raise RlmemError(
                f"{out / name} is an input, or was not written by rlmem, so it stays. Choose another output folder."
            )
    stale = [name for name in earlier - files.keys() if (out / name).resolve() not in read]
    stage = Path(tempfile.mkdtemp(prefix=".rlmem-", dir=out))
    moves: list[tuple[Path, Path]] = []
    try:
        for number, content in enumerate(files.values()):
            (stage / f"new{number}").write_bytes(content)
        for number, name in enumerate([*files, *stale]):
            (out / name).parent.mkdir(exist_ok=True)
            for source, target in ((out / name, stage / f"old{number}"), (stage / f"new{number}", out / name)):
                if source.is_file():
                    moves.append((source, target))
                    source.replace(target)
    except BaseException:
        for source, target in reversed(moves):
            if target.exists():
                target.replace(source)
        shutil.rmtree(stage)
        raise
    shutil.rmtree(stage)
