"""Running a study file, from its tables to its outputs."""

from dataclasses import replace
from pathlib import Path

from rlmem.core.console import LOG, progress_bar, sign_of_life
from rlmem.core.problems import Problems
from rlmem.data.read import PathLike
from rlmem.report.document import Entry
from rlmem.report.folder import Origin, require_writable, reuse_folder
from rlmem.report.outputs import write_outputs
from rlmem.report.report import Report, UnfinishedError
from rlmem.study import grading, outline
from rlmem.study.corrections import with_corrections
from rlmem.study.default_inference import with_default_verdicts
from rlmem.study.failures import Failures
from rlmem.study.file.read import read_study
from rlmem.study.loading import load_study
from rlmem.study.reporting import report_of
from rlmem.study.reuse.earlier_work import EarlierWork
from rlmem.study.robustness.curves import Robustness
from rlmem.study.robustness.specifications import TABLE_NAME
from rlmem.study.study_figures import figure_specs


def run_study(
    study: PathLike,
    out: PathLike | None = None,
    *,
    data: PathLike | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    full: bool = False,
    robustness: bool = False,
    fresh: bool = False,
    published: PathLike | None = None,
) -> Report:
    """Run a study file. With `out`, write report.html, results.json, tables/ and figures/ there.

    Args:
        study: The study file.
        out: The folder for the outputs. Without it nothing is written, and the `Report` is only returned.
        data: The folder that the study's files are read from (default: the study file's own).
        seed: Overrides the study's seed.
        jobs: How many cores to use (default: all). The results do not depend on it.
        full: Use the `full` settings of each analysis that has them.
        robustness: Also run the study's specification curves.
        fresh: Fit everything again. Otherwise the last run in `out` gives the fits that nothing has changed for.
        published: A table of printed values to compare the results with.

    If anything fails after the first fit or analysis has finished, whatever does not need it is still computed and
    written, and is in the error's `report`. A complete report in `out` then stays, and this one goes into unfinished/.
    """
    path, problems = Path(study), Problems()
    spec = read_study(path, problems)
    assert spec is not None
    if out is not None:
        require_writable(Path(out))
    loaded = load_study(spec, path, data, problems, {"seed": seed, "jobs": jobs}, full)
    if out is not None:
        loaded = replace(loaded, earlier=EarlierWork(spec, loaded.own_code, reuse_folder(Path(out)), fresh))
    figures = figure_specs(loaded)
    sections = outline.sections(loaded, figures)
    curves = Robustness(loaded) if robustness else None

    failures = Failures()
    with progress_bar() as progress:
        for step in progress.track(list(loaded.graph), description="Analysing"):
            failures.make(step, loaded)

    late = Problems(collect=True)
    report = report_of(loaded, sections, figures, failures.results, late)
    if published:
        results = {name: entry.result for name, entry in report.entries.items()}
        report = replace(report, comparison=grading.compare(Path(published), results, spec.simulated))
        report = with_default_verdicts(report, loaded)
    report = with_corrections(report, loaded)
    if loaded.earlier.reused:
        LOG.info(f"Reused {loaded.earlier.reused:,} of {loaded.earlier.calls:,} fits and analyses from the last run.")
    if curves is not None:
        with sign_of_life("the specification curves"):
            report = _with_curves(report, curves, failures)
    faults = [str(entry.result.summary["failure"]) for entry in report.failed.values()]
    faults += [f"{place}: {message}" for place, message in late.found]
    read = [*loaded.study_files, *(file for source in loaded.work.sources.values() for file in source.checksums)]
    origin = Origin(study=path, data=loaded.data_folder, robustness=robustness, inputs=read)
    try:
        if out is not None:
            with sign_of_life("the figures and files"):
                write_outputs(report, Path(out), faults, origin, jobs=jobs, manuscript=spec.manuscript)
        elif faults:
            raise UnfinishedError(faults, report, None)
    except UnfinishedError as unfinished:
        failures.raise_unexpected(unfinished)
        raise
    loaded.earlier.drop_unused()
    return report


def _with_curves(report: Report, curves: Robustness, failures: Failures) -> Report:
    name = f"{TABLE_NAME}.all"  # no step's name has a dot
    with failures.attempt(name, curves.study.work):
        return curves.added_to(report)
    return replace(report, entries=report.entries | {name: Entry("Specification curves", failures.results[name])})
