"""Running a study file, from its tables to its outputs."""

import hashlib
import platform
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

import rlmem
from rlmem.core.console import progress_bar
from rlmem.core.result import Result
from rlmem.data.read import PathLike, joint_checksum
from rlmem.report.document import Entry, Provenance
from rlmem.report.folder import Origin, require_writable
from rlmem.report.outputs import write_outputs
from rlmem.report.panel import Figure
from rlmem.report.privacy import Mask
from rlmem.report.report import Report, UnfinishedError
from rlmem.study import grading as printed
from rlmem.study import id_columns as identity
from rlmem.study import outline as layout
from rlmem.study.failures import Run
from rlmem.study.file.read import data_folder, read_study
from rlmem.study.graph import Steps
from rlmem.study.problems import Problems
from rlmem.study.robustness.curves import Robustness
from rlmem.study.robustness.specifications import TABLE_NAME
from rlmem.study.study_figures import build_figure, figure_specs

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "statsmodels", "matplotlib")


def run_study(
    study: PathLike,
    out: PathLike | None = None,
    *,
    data: PathLike | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    full: bool = False,
    robustness: bool = False,
    published: PathLike | None = None,
) -> Report:
    """Run a study file. With `out`, write report.html, results.json, tables/ and figures/ there.

    Args:
        data: The folder that the study's files are read from (default: the study file's own).
        seed: Overrides the study's seed.
        jobs: How many cores to use (default: all). The results do not depend on it.
        full: Use the `full` settings of each analysis that has them.
        robustness: Also run the study's specification curves.
        published: A table of printed values to compare the results with.

    If anything fails after the first fit or analysis has finished, whatever does not need it is still computed and
    written, and is in the error's `report`. A complete report in `out` then stays, and this one goes into unfinished/.
    """
    path = Path(study)
    problems = Problems()
    spec = read_study(path, problems)
    assert spec is not None
    folder = data_folder(path, data)
    if out is not None:
        require_writable(Path(out))
    seed = spec.seed if seed is None else seed
    study_files = [path, path.parent / spec.extends] if spec.extends else [path]
    planned = figure_specs(spec, problems)
    sections = layout.sections(spec, planned, problems)
    steps = Run(spec, path.parent, folder, problems, {"seed": seed, "jobs": jobs}, full)
    curves = Robustness(steps) if robustness else None
    with progress_bar() as progress:
        for name in progress.track([*spec.all_tables, *steps.calls], description="Analysing"):
            with steps.attempt(name):
                steps.table(name)

    pseudonyms = identity.pseudonyms(steps.tables.values(), steps.id_columns) if spec.pseudonyms else {}
    mask = Mask(steps.id_columns, pseudonyms)
    entries = _entries(steps, {name for section in sections for name in [*section.show, *section.folded]})
    late = Problems(collect=True)  # these must not cost the fits
    if not steps.errors:  # a label may belong to what is missing
        layout.check_labels(spec, steps, late)
    findings = layout.findings(spec, entries, late)
    figures = {
        name: build_figure(name, figure, steps, mask, late)
        if steps.can_draw(figure)
        else Figure(figure.title or name, figure.caption, [])
        for name, figure in planned.items()
    }
    report = Report(
        title=spec.title,
        description=spec.description,
        simulated=spec.simulated,
        labels=spec.labels,
        findings=findings,
        sections=sections,
        entries=entries,
        figures=figures,
        provenance=Provenance(seed, full, library_versions(), _inputs(steps, study_files), _row_counts(steps)),
        id_columns=sorted(steps.id_columns),
        pseudonyms=pseudonyms,
        tables=_made_tables(steps),
        comparison=printed.compare(
            Path(published), {name: entry.result for name, entry in entries.items()}, spec.simulated
        )
        if published
        else None,
    )
    report = _with_curves(report, curves, steps) if curves else report
    faults = [str(entry.result.summary["failure"]) for entry in report.failed.values()]
    faults += [f"{place}: {message}" for place, message in late.found]
    try:
        if out is not None:
            read = [*study_files, *(file for source in steps.sources.values() for file in source.checksums)]
            write_outputs(
                report,
                Path(out),
                faults,
                Origin(study=path, data=folder, robustness=robustness, inputs=read),
                jobs=jobs,
                manuscript=spec.manuscript,
            )
        elif faults:
            raise UnfinishedError(faults, report, None)
    except UnfinishedError as unfinished:
        steps.raise_unexpected(unfinished)
        raise
    return report


def _with_curves(report: Report, curves: Robustness, steps: Run) -> Report:
    name = f"{TABLE_NAME}.all"  # no step's name has a dot
    with steps.attempt(name):
        return curves.added_to(report)
    return replace(report, entries=report.entries | {name: steps.failed_entry(name, "Specification curves")})


def _entries(steps: Run, shown: set[str]) -> dict[str, Entry]:
    """Each result, with the study's own notes on it first, each table that a section shows, and what failed."""
    study = steps.study
    entries = {}
    for name, spec in study.all_calls.items():
        if name in steps.errors:
            continue
        result = steps.results[name]
        result = replace(result, notes=(*steps.notes[name], *result.notes)) if steps.notes[name] else result
        entries[name] = Entry(spec.title or name, result)
    for name, table in study.all_tables.items():
        if name in shown and name not in steps.errors:
            entries[name] = Entry(table.title or name, Result(table=steps.tables[name], kind="table"))
    specs = study.all_tables | study.all_calls
    return {
        name: replace(entry, result=_with_caveats(entry.result, steps.sampled_behind(name)))
        for name, entry in entries.items()
    } | {name: steps.failed_entry(name, specs[name].title or name) for name in steps.errors}


def _with_caveats(result: Result, sampled: list[Any]) -> Result:
    """What limits a hierarchical fit's numbers limits whatever is computed from them."""
    if not sampled:
        return result
    notes = dict.fromkeys([*(caveat for fit in sampled for caveat in fit.caveats), *result.notes])
    doubt = {} if all(fit.summary["converged"] for fit in sampled) else {"converged": False}
    return replace(result, notes=tuple(notes), summary=result.summary | doubt)


def _made_tables(steps: Steps) -> dict[str, pd.DataFrame]:
    """The tables that are more than a copy of a file, and the rows that their joins left unmatched."""
    specs = steps.study.all_tables
    made = {name: table for name, table in steps.tables.items() if not specs[name].file or specs[name].joined}
    for name, joins in steps.shaper.joins.items():
        made[f"{name}.unmatched"] = pd.concat([join.details["unmatched"] for join in joins])
    return made


def library_versions() -> dict[str, str]:
    return {"rlmem": rlmem.__version__, "Python": platform.python_version()} | {
        name: version(name) for name in LIBRARIES
    }


def _inputs(steps: Steps, study_files: list[Path]) -> pd.DataFrame:
    """Files by the names that the study gives them, less any folder of this computer. A pattern is one row."""
    rows = [
        (file.name, 1, hashlib.sha256(file.read_bytes()).hexdigest())
        for file in [*study_files, *steps.own_code.modules]
    ]
    for name, source in steps.sources.items():
        first, *others = map(Path, steps.study.all_tables[name].file or [""])
        stated = first.name if first.expanduser().is_absolute() else first.as_posix()
        sums = list(source.checksums.values())
        # In a list of files, each name is likely to be a participant's.
        rows.append((f"The files of {name}" if others else stated, len(sums), joint_checksum(sums)))
    return pd.DataFrame(dict.fromkeys(rows).keys(), columns=["file", "files", "sha256"])


def _row_counts(steps: Steps) -> pd.DataFrame:
    rows = []
    for name in filter(steps.tables.__contains__, steps.study.all_tables):
        joins = steps.shaper.joins.get(name, [])
        matched = f"Each row that went into {'the join' if len(joins) == 1 else 'the joins'} found its partner."
        notes = [matched] * (bool(joins) and not any(join.summary["unmatched"] for join in joins)) + steps.notes[name]
        rows.append((name, len(steps.tables[name]), " ".join(notes)))
    return pd.DataFrame(rows, columns=["step", "rows", "note"])
