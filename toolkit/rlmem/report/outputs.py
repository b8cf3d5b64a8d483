"""The files of a report: its page, results.json, tables, figures and manuscript files."""

import io
import os
import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow.csv

from rlmem.core.errors import RlmemError
from rlmem.core.parallel.workers import run_locally
from rlmem.report.document import Report, UnfinishedError
from rlmem.report.export.html import picture_name, render
from rlmem.report.export.manuscript import manuscript_files
from rlmem.report.figures.panel import Figure
from rlmem.report.folder import FAILURES_FILE, PAGE_FILE, file_name, install, require_writable
from rlmem.report.storage import RESULTS_FILE, to_json

KEY_FILE = "pseudonyms.key"
SIMULATED_STAMP = "Simulated data"
PANELS_WORTH_A_WORKER = 30

# A figure's panels, each by itself so that the page can rearrange them to fit a phone; and the whole, by format.
Drawn = tuple[list[bytes], dict[str, bytes]]


def save_report(report: Report, out: str | os.PathLike[str], *, jobs: int | None = None) -> None:
    """Write a report's page, results.json, tables, figures and manuscript files, without refitting anything."""
    if not isinstance(report, Report):
        raise RlmemError("report must come from run_study, make_report or load_results.")
    require_writable(Path(out))
    faults = [str(entry.result.summary["failure"]) for entry in report.failed.values()]
    faults += [
        f"figures.{name}: it could not be drawn." for name, figure in report.figures.items() if not figure.panels
    ]
    write_outputs(report, Path(out), faults, jobs=jobs, manuscript=True)


def page_of(report: Report) -> str:
    return _page(report, _drawings(report, 1, manuscript=False)[0])


def write_outputs(
    report: Report, out: Path, faults: list[str], inputs: Collection[Path] = (), *, jobs: int | None, manuscript: bool
) -> None:
    """If there are `faults`, or a figure cannot be drawn, everything else is written, and then the error raised."""
    drawn, undrawn = _drawings(report, jobs, manuscript)
    faults = faults + undrawn
    tables = dict(report.tables)
    for name, entry in report.entries.items():
        tables |= {name: entry.result.table} | {f"{name}.{part}": table for part, table in entry.result.details.items()}
    if report.pseudonyms:
        tables[KEY_FILE] = pd.DataFrame({"pseudonym": report.pseudonyms.values(), "id": report.pseudonyms.keys()})
    whole = {f"{name}.{kind}": picture for name, (_, by_kind) in drawn.items() for kind, picture in by_kind.items()}
    folders = {
        "figures": {f"{name}.svg": picture for name, picture in _panels(report, drawn).items()},
        "manuscript": manuscript_files(report) | whole if manuscript else {},
        "tables": {f"{name}.csv": as_csv(table) for name, table in tables.items() if table.size},
    }
    files = {f"{folder}/{file_name(name)}": held[name] for folder, held in folders.items() for name in held}
    if report.comparison is not None:
        files["comparison.csv"] = as_csv(report.comparison[["id", "printed", "computed", "verdict", "note"]])
    if faults:
        files[FAILURES_FILE] = "".join(f"{fault}\n" for fault in faults).encode(errors="replace")
    files[PAGE_FILE] = _page(report, drawn).encode()
    files[RESULTS_FILE] = to_json(report, [*files, RESULTS_FILE])
    folder = install(files, out, inputs)
    if faults:
        raise UnfinishedError(faults, report, folder if folder == out else f"{folder}, beside the last complete report")


def as_csv(table: pd.DataFrame) -> bytes:
    """CSV in which a spreadsheet runs no text as a formula: such text gets an apostrophe in front.

    Arrow writes numbers ten times as fast as pandas, and as exactly.
    """
    columns = [_cells(column) for _, column in table.items()]
    content = io.BytesIO()
    pyarrow.csv.write_csv(pyarrow.table(columns, names=[_inert(name) for name in table]), content)
    return content.getvalue()


def _cells(column: pd.Series) -> pyarrow.Array:
    if column.dtype.kind in "biuf":
        return pyarrow.array(column)
    codes, distinct = pd.factorize(column.astype(str).mask(column.isna()))
    return pyarrow.array(map(_inert, distinct), pyarrow.string()).take(pyarrow.array(codes, mask=codes < 0))


def _inert(value: object) -> str:
    text = str(value)
    risky = text.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text)
    return f"'{text}" if risky else text


def _page(report: Report, drawn: dict[str, Drawn]) -> str:
    figures = {name: figure if name in drawn else replace(figure, panels=[]) for name, figure in report.figures.items()}
    return render(replace(report, figures=figures), _panels(report, drawn))


def _panels(report: Report, drawn: dict[str, Drawn]) -> dict[str, bytes]:
    return {
        picture_name(name, index, report.figures[name]): picture
        for name, (pictures, _) in drawn.items()
        for index, picture in enumerate(pictures)
    }


def _drawings(report: Report, jobs: int | None, manuscript: bool) -> tuple[dict[str, Drawn], list[str]]:
    figures = {name: figure for name, figure in report.figures.items() if figure.panels}
    work = sum(len(figure.panels) for figure in figures.values()) * (3 if manuscript else 1)
    task = partial(_draw, stamp=SIMULATED_STAMP if report.simulated else "", manuscript=manuscript)
    answers = run_locally(
        task, list(figures.values()), jobs=jobs if work >= PANELS_WORTH_A_WORKER else 1, label="Drawing"
    )
    by_name = dict(zip(figures, answers, strict=True))
    faults = [f"figures.{name}: {answer}" for name, answer in by_name.items() if isinstance(answer, str)]
    return {name: answer for name, answer in by_name.items() if not isinstance(answer, str)}, faults


def _draw(figure: Figure, stamp: str, manuscript: bool) -> Drawn | str:
    """The pictures, or why there are none."""
    from rlmem.report.figures.drawing import draw

    try:
        whole = draw(figure.panels, ["svg", "pdf"], stamp) if manuscript else {}
        if whole and len(figure.panels) == 1:
            return [whole["svg"]], whole
        return [draw([panel], ["svg"], stamp)["svg"] for panel in figure.panels], whole
    except Exception as error:  # whatever matplotlib makes of the values, the fits behind them are worth more
        return f"it could not be drawn ({type(error).__name__}: {error})."
