"""From what a study's steps made to its Report."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from rlmem.core.problems import Problems
from rlmem.core.result import Result, Scale
from rlmem.report.document import TABLE, Entry, Section
from rlmem.report.figures.specs import FigureSpec
from rlmem.report.privacy import Mask
from rlmem.report.pseudonyms import pseudonyms_of
from rlmem.report.report import Report
from rlmem.report.text.glossary import marking_own
from rlmem.study import outline
from rlmem.study.id_columns import all_id_columns, stated_id_columns
from rlmem.study.loading import LoadedStudy
from rlmem.study.provenance import provenance_of
from rlmem.study.study_figures import build_figure


def report_of(
    study: LoadedStudy,
    sections: list[Section],
    figures: Mapping[str, FigureSpec],
    failed: Mapping[str, Result],
    problems: Problems,
) -> Report:
    """Whatever is wrong with a label, finding or figure goes to `problems`, since it must not cost the fits."""
    spec, made = study.spec, study.work.made
    columns = set(all_id_columns(spec, study.work))
    tables = [each.table for each in made.values() if each.result is None]
    results = [each.result for each in made.values() if each.result is not None]
    raw = [made[name].table for name in spec.all_tables if name in made and not study.results_behind([name])]
    people, stated = study.work.participants, stated_id_columns(spec, study.graph)
    pseudonyms = pseudonyms_of(tables, results, columns, people, raw, stated) if spec.pseudonyms else {}
    mask = Mask(columns, pseudonyms)
    shown = {name for section in sections for name in [*section.show, *section.folded]}
    entries = _entries(study, shown, failed)
    if not failed:  # a label may belong to what is missing
        outline.check_labels(spec.labels, study, problems)
    return Report(
        title=spec.title,
        description=spec.description,
        simulated=spec.simulated,
        labels=spec.labels,
        findings=outline.findings(spec, entries, problems),
        sections=sections,
        entries=entries,
        figures={name: build_figure(name, figure, study, mask, problems) for name, figure in figures.items()},
        provenance=provenance_of(study, pseudonyms),
        id_columns=sorted(columns),
        pseudonyms=pseudonyms,
        tables=_made_tables(study),
    )


def _entries(study: LoadedStudy, shown: set[str], failed: Mapping[str, Result]) -> dict[str, Entry]:
    """Each result, with the study's own notes on it first, each table that a section shows, and what failed."""
    specs, results = study.spec.all_calls | study.spec.all_tables, {}
    for name in filter(study.work.made.__contains__, specs):
        made = study.work.made[name]
        if made.result is None and name not in shown:
            continue
        sources = study.results_behind(study.graph.steps[name].needs)
        if made.result is None:
            result = Result(table=made.table, kind=TABLE, scale=_common_scale(sources))
        else:
            result = replace(made.result, notes=(*made.notes, *made.result.notes)) if made.notes else made.result
        results[name] = marking_own(result).inheriting(sources)
    return {name: Entry(outline.title_of(name, study), result) for name, result in (results | dict(failed)).items()}


def _common_scale(sources: list[Result]) -> Scale:
    """A table that is cut from results prints their columns as they do."""
    return Scale(
        posterior=any(source.scale.posterior for source in sources),
        p_columns=tuple(dict.fromkeys(name for source in sources for name in source.scale.p_columns)),
        share_columns=tuple(dict.fromkeys(name for source in sources for name in source.scale.share_columns)),
    )


def _made_tables(study: LoadedStudy) -> dict[str, pd.DataFrame]:
    """The tables that are more than a copy of a file, and the rows that their joins left unmatched."""
    tables = {}
    for name, spec in study.spec.all_tables.items():
        made = study.work.made.get(name)
        if made is not None and (spec.joined or not spec.file):
            tables[name] = made.table
        if made is not None and made.joins:
            tables[f"{name}.unmatched"] = pd.concat([join.details["unmatched"] for join in made.joins])
    return tables
