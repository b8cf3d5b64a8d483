"""A report from results that are already in hand, with no study file."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.report.document import Entry, Provenance, Section
from rlmem.report.privacy import Mask
from rlmem.report.report import Report
from rlmem.study import id_columns as identity
from rlmem.study import outline as layout
from rlmem.study.run import library_versions
from rlmem.study.study_figures import USUAL_PLOTS, labelled_figure, usual_figure, usual_figure_name


def make_report(
    results: Mapping[str, Result],
    *,
    title: str = "Study",
    participant: str | Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    pseudonyms: bool = True,
) -> Report:
    """The report of some results, given by heading. It displays in a notebook, and `save_report` writes it.

    Args:
        participant: ID columns besides those that the results identify: a learning fit's, a mediation's, and the
            groups of a mixed model.
        labels: Readable names for columns and terms.
    """
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(item, Result) for item in results.values())
    ):
        raise RlmemError('results must be a dict of results by heading, such as {"Memory": fit}.')
    entries = {
        f"result{number}": Entry(str(heading), result) for number, (heading, result) in enumerate(results.items(), 1)
    }
    columns = {*([participant] if isinstance(participant, str) else participant)}
    columns.update(column for result in results.values() for column in _id_columns(result))
    tables = [table for result in results.values() for table in (result.table, *result.details.values())]
    key = identity.pseudonyms(tables, columns) if pseudonyms else {}
    labels = dict(labels or {})
    figures = {
        usual_figure_name(name): labelled_figure(
            usual_figure(name, entry.result.kind, entry.title),
            lambda _, fit=entry.result: {"fit": fit},
            labels,
            Mask(columns, key),
        )
        for name, entry in entries.items()
        if entry.result.kind in USUAL_PLOTS
    }
    shown = [item for name in entries for item in (name, usual_figure_name(name)) if item in entries or item in figures]
    return Report(
        title=title,
        description="",
        simulated=False,
        labels=labels,
        findings=[finding for name, entry in entries.items() for finding in layout.headlines(name, entry, labels)],
        sections=[Section("Results", show=shown)],
        entries=entries,
        figures=figures,
        provenance=Provenance(None, False, library_versions(), pd.DataFrame(), pd.DataFrame()),
        id_columns=sorted(columns),
        pseudonyms=key,
    )


def _id_columns(result: Any) -> list[str]:
    """By convention a table of participants starts with their IDs, and one of unmatched rows has them second."""
    columns = [
        table.columns[0] for name, table in result.details.items() if name == "participants" or name.startswith("by_")
    ]
    columns += result.details["unmatched"].columns[1:2].tolist() if "unmatched" in result.details else []
    return columns + ([result.table.columns[0]] if "d_prime" in result.table else [])
