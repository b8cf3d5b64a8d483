"""A report from results that are already in hand, with no study file."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version

import pandas as pd

from rlmem import __version__
from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError
from rlmem.core.own_result import tidied
from rlmem.core.result import Result
from rlmem.pipeline.corrected_model import CORRECTED, CorrectedFit, corrected_model
from rlmem.pipeline.pipeline_model import PipelineFit
from rlmem.report.analyses import facts_of
from rlmem.report.document import Entry, Provenance, Section
from rlmem.report.figures.building import labelled_figure, usual_figure, usual_figure_name
from rlmem.report.privacy import Mask
from rlmem.report.pseudonyms import evident_id_columns, pseudonyms_of, require_known
from rlmem.report.report import Report
from rlmem.report.text.glossary import marking_own

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "statsmodels", "matplotlib")


def make_report(
    results: Mapping[str, Result],
    *,
    title: str = "Study",
    participant: str | Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    pseudonyms: bool = True,
) -> Report:
    """Gather results into a `Report`. It displays in a notebook, and `save_report` writes it to a folder.

    Args:
        results: The results by heading, such as `{"Memory": fit}`.
        title: The title of the page.
        participant: ID columns besides those that the results state, and those whose names say so.
        labels: Readable names for columns and terms.
        pseudonyms: False shows the real participant IDs on the page.
    """
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(item, Result) for item in results.values())
    ):
        raise RlmemError('results must be a dict of results by heading, such as {"Memory": fit}.')
    results = {heading: marking_own(tidied(result)) for heading, result in _with_corrections(results).items()}
    require_known(as_list(participant), results.values())
    entries = {
        f"result{number}": Entry(str(heading), result) for number, (heading, result) in enumerate(results.items(), 1)
    }
    found = list(results.values())
    columns = {*as_list(participant), *evident_id_columns([], found)}
    columns.update(column for result in found for column in result.id_columns)
    key = pseudonyms_of([], found, columns, stated=as_list(participant)) if pseudonyms else {}
    labels, mask = dict(labels or {}), Mask(columns, key)
    figures = {}
    for name, entry in entries.items():
        if spec := usual_figure(name, facts_of(entry.result.kind), entry.title, entry.result.details):
            arguments = [{"fit": entry.result}]
            with suppress(RlmemError):  # nobody asked for it, so it must not cost the report
                figures[usual_figure_name(name)] = labelled_figure(spec, arguments, labels, mask.about([entry.result]))
    shown = [item for name in entries for item in (name, usual_figure_name(name)) if item in entries or item in figures]
    return Report(
        title=title,
        description="",
        simulated=False,
        labels=labels,
        findings=[],
        sections=[Section("Results", show=shown)],
        entries=entries,
        figures=figures,
        provenance=Provenance(None, False, library_versions(), pd.DataFrame(), pd.DataFrame()),
        id_columns=sorted(columns),
        pseudonyms=key,
    )


def _with_corrections(results: Mapping[str, Result]) -> dict[str, Result]:
    """Each plugged-in model is followed by its corrected one, if there is one and it is not among the results."""
    shown = [result.details["plug_in"] for result in results.values() if isinstance(result, CorrectedFit)]
    found = {}
    for heading, result in results.items():
        found[heading] = result
        if isinstance(result, PipelineFit) and not any(table.equals(result.table) for table in shown):
            with suppress(RlmemError):
                found[f"{heading}, {CORRECTED}"] = corrected_model(result)
    return found


def library_versions() -> dict[str, str]:
    versions = {"rlmem": __version__, "Python": platform.python_version()}
    return versions | {name: version(name) for name in LIBRARIES}
