"""Writing a run's files, so that a failed or interrupted run leaves the last good ones whole."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from functools import partial
from pathlib import Path

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.workers import run_locally
from rlmem.report.contents import Report
from rlmem.report.manuscript import manuscript_files
from rlmem.report.page import picture_name, render
from rlmem.report.panel import Panel
from rlmem.report.storage import RESULTS_FILE, stored_outputs, to_json

KEY_FILE = "tables/pseudonyms.key.csv"
SIMULATED_STAMP = "Simulated data"
PANELS_WORTH_A_WORKER = 30


def save_report(report: Report, out: str | os.PathLike[str], *, jobs: int | None = None) -> None:
    """Write a report's page, results.json, tables, figures and manuscript files, without refitting anything."""
    if not isinstance(report, Report):
        raise RlmemError("report must come from run_study, make_report or load_results.")
    write_outputs(report, Path(out), jobs=jobs, manuscript=True)


def page_of(report: Report) -> str:
    return render(report, _pictures(report, 1))


def write_outputs(
    report: Report, out: Path, inputs: Collection[Path] = (), *, jobs: int | None, manuscript: bool
) -> None:
    pictures = _pictures(report, jobs)
    files = {f"figures/{name}.svg": picture for name, picture in pictures.items()}
    if manuscript:
        files |= {f"manuscript/{name}": content for name, content in manuscript_files(report).items()}
        whole = {
            f"manuscript/{name}.{kind}": (figure.panels, kind)
            for name, figure in report.figures.items()
            for kind in ("svg", "pdf")
        }
        files |= _drawn(whole, report.simulated, jobs)
    named = dict(report.tables)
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
    """Each panel by itself, so that the page can rearrange them to fit a phone."""
    panels = {
        picture_name(name, index, figure): ([panel], "svg")
        for name, figure in report.figures.items()
        for index, panel in enumerate(figure.panels)
    }
    return _drawn(panels, report.simulated, jobs)


def _drawn(orders: dict[str, tuple[list[Panel], str]], simulated: bool, jobs: int | None) -> dict[str, bytes]:
    many = sum(len(panels) for panels, _ in orders.values()) >= PANELS_WORTH_A_WORKER
    task = partial(_draw, stamp=SIMULATED_STAMP if simulated else "")
    drawn = run_locally(task, list(orders.values()), jobs=jobs if many else 1, label="Drawing")
    return dict(zip(orders, drawn, strict=True))


def _draw(order: tuple[list[Panel], str], stamp: str) -> bytes:
    from rlmem.report.drawing import draw

    return draw(order[0], stamp, order[1])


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
