"""The files of a report: its page, results.json, tables, figures and manuscript files."""

import io
import os
import re
from pathlib import Path

import pandas as pd
import pyarrow.csv

from rlmem.core.errors import RlmemError
from rlmem.report.export.html import render
from rlmem.report.export.manuscript import manuscript_files
from rlmem.report.figures.pictures import Pictures, draw_figures
from rlmem.report.folder import Origin, install, require_writable
from rlmem.report.ledger import FAILURES_FILE, PAGE_FILE, Ledger, checksum
from rlmem.report.panel import panel_letter
from rlmem.report.report import Report, UnfinishedError
from rlmem.report.storage import RESULTS_FILE, to_json

KEY_FILE = "pseudonyms.key"
# Windows keeps some names for devices, whatever follows them: con.csv cannot exist there.
_UNSAFE = re.compile(r"[^\w.-]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)\.).", re.IGNORECASE)


def save_report(report: Report, out: str | os.PathLike[str], *, jobs: int | None = None) -> None:
    """Write a report's page, results.json, tables, figures and manuscript files, without refitting anything.

    Args:
        report: What `run_study`, `make_report` or `load_results` returned.
        out: The folder to write to. Outputs of another run that are there move to its subfolder earlier/.
    """
    if not isinstance(report, Report):
        raise RlmemError("report must come from run_study, make_report or load_results.")
    require_writable(Path(out))
    faults = [str(entry.result.summary["failure"]) for entry in report.failed.values()]
    faults += [
        f"figures.{name}: it could not be drawn." for name, figure in report.figures.items() if not figure.panels
    ]
    write_outputs(report, Path(out), faults, Origin(), jobs=jobs, manuscript=True)


def write_outputs(
    report: Report, out: Path, faults: list[str], origin: Origin, *, jobs: int | None, manuscript: bool
) -> None:
    """If there are `faults`, or a figure cannot be drawn, everything else is written, and then the error raised."""
    drawn, undrawn = draw_figures(report, jobs, manuscript)
    faults = faults + undrawn
    tables = dict(report.tables)
    for name, entry in report.entries.items():
        tables |= {name: entry.result.table} | {f"{name}.{part}": table for part, table in entry.result.details.items()}
    if report.pseudonyms:
        tables[KEY_FILE] = pd.DataFrame({"pseudonym": report.pseudonyms.values(), "id": report.pseudonyms.keys()})
    whole = {f"{name}.{kind}": picture for name, (_, by_kind) in drawn.items() for kind, picture in by_kind.items()}
    folders = {
        "figures": _panel_files(drawn),
        "manuscript": manuscript_files(report, drawn, _file_name) | whole if manuscript else {},
        "tables": {f"{name}.csv": as_csv(table) for name, table in tables.items() if table.size},
    }
    files = {f"{folder}/{_file_name(name)}": held[name] for folder, held in folders.items() for name in held}
    if report.comparison is not None:
        files["comparison.csv"] = as_csv(report.comparison[["id", "printed", "computed", "verdict", "note"]])
    if faults:
        files[FAILURES_FILE] = "".join(f"{fault}\n" for fault in faults).encode(errors="replace")
    files[PAGE_FILE] = render(report, drawn).encode()
    files[RESULTS_FILE] = to_json(report, [*files, RESULTS_FILE])
    folder, obstacle = install(files, out, _ledger(files, report, origin), origin.inputs)
    if obstacle:
        remedy = f' Nothing needs refitting: rlmem render "{folder}" --out DIR' if folder else ""
        raise UnfinishedError([*faults, obstacle + remedy], report, folder)
    if faults:
        raise UnfinishedError(faults, report, folder if folder == out else f"{folder}, beside the last complete report")


def _ledger(files: dict[str, bytes], report: Report, origin: Origin) -> Ledger:
    made = report.provenance
    # Editing the study file or its Python revises a study. The other inputs are its data.
    code = (".py", origin.study.suffix or origin.study.name) if origin.study else ()
    data = [row["sha256"] for row in made.inputs.to_dict("records") if not row["file"].endswith(code)]
    study, folder = (checksum(bytes(path.resolve())) if path else None for path in (origin.study, origin.data))
    return Ledger(
        files={name: checksum(content) for name, content in files.items()},
        study=study,
        title=report.title,
        seed=made.seed,
        full=made.full,
        robustness=origin.robustness,
        data=[*data, str(folder)],
        versions=made.versions,
    )


def _file_name(name: str) -> str:
    """A name that is one file on every system."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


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


def _panel_files(drawn: dict[str, Pictures]) -> dict[str, bytes]:
    files = {}
    for name, pictures in drawn.items():
        for index, picture in enumerate(pictures.panels):
            stem = name if len(pictures.panels) == 1 else f"{name}.{panel_letter(index).lower()}"
            files[f"{stem}.svg"] = picture
    return files
