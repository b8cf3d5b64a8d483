"""Specification curves: one test, repeated over every combination of a study's named alternatives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rlmem.core.errors import RlmemError
from rlmem.core.problems import Problems
from rlmem.core.result import ANY_COLUMN, P_WITH_SLOPE, Mention, Result, Scale
from rlmem.data.read import PathLike, joint_checksum
from rlmem.mixed.fit.missing_slopes import slope_columns
from rlmem.report.document import Entry, Finding, Section
from rlmem.report.figures.curve_plots import curve_figure
from rlmem.report.privacy import Mask
from rlmem.report.report import Report
from rlmem.report.text.curve_summary import (
    CAUTION,
    CURVE_COLUMN,
    OUTCOME_COLUMNS,
    TEST_COLUMNS,
    Curve,
    by_alternative,
    overview,
)
from rlmem.report.text.labels import labelled
from rlmem.study.file.read import read_study
from rlmem.study.loading import LoadedStudy, load_study
from rlmem.study.robustness.outcomes import Outcome, outcomes
from rlmem.study.robustness.specifications import TABLE_NAME, samples, specifications, validated
from rlmem.study.robustness.stages import Stages

KIND = "specification_curve"
MOST_CAVEATS = 5
ESTIMATE_NAMES = {"logit": "Log odds", "log": "Log rate"}


def specification_curve(
    study: PathLike,
    *,
    analysis: str | None = None,
    term: str | None = None,
    choices: Mapping[str, Mapping[str, Mapping[str, Any]]] | None = None,
    omit: Sequence[Mapping[str, Any]] | None = None,
    data: PathLike | None = None,
    seed: int | None = None,
    jobs: int | None = None,
) -> Result:
    """Repeat a study's test over every combination of alternatives, computing only what that needs.

    By default the alternatives are those of the study's `[robustness.NAME]` sections. `analysis`, `term`, `choices`
    and `omit` are the keys of one such section, and take their place. `data`, `seed` and `jobs` are as in `run_study`.

    Returns:
        `table`: a row for each specification: `curve`, its alternative for each choice, then the columns of a
        table of tests, `n`, `converged`, `singular` and `failure`, which says why a row has no sound estimate.
        A test that a missing random slope ends has `p_with_slope`, and does not count as significant.
        `details["curves"]`: each curve's counts and its `min`, `median` and `max` estimate.
        `details["choices"]`: for each alternative, its median result and the change that it makes.
        `notes`: the outcome in words.
    """
    path, problems = Path(study), Problems()
    spec = read_study(path, problems)
    assert spec is not None
    stated = {"analysis": analysis, "term": term, "choices": choices, "omit": omit and list(omit)}
    if own := {key: value for key, value in stated.items() if value is not None}:
        curve = {"robustness": {analysis or "curve": own}}
        spec = validated(spec.model_dump(by_alias=True, exclude_unset=True) | curve)
    table, curves = Robustness(load_study(spec, path, data, problems, {"seed": seed, "jobs": jobs})).run()
    overviews = {name: overview(curve) for name, curve in curves.items()}
    effects = {name: by_alternative(curve) for name, curve in curves.items()}
    counts = pd.DataFrame([{CURVE_COLUMN: name} | result.summary for name, result in overviews.items()])
    by_choice = pd.concat({name: result.table for name, result in effects.items()}, names=[CURVE_COLUMN])
    notes = [
        f"{name}: {note}" if len(curves) > 1 else str(note)
        for name, result in overviews.items()
        for note in (result.summary["conclusion"], effects[name].summary["conclusion"], *result.notes)
        if note != CAUTION
    ]
    return Result(
        table=table,
        summary={key: int(counts[key].sum()) for key in ("specifications", "failed", "not_converged")},
        details={"curves": counts, "choices": by_choice.reset_index(level=0).reset_index(drop=True)},
        method=" ".join(result.method for result in overviews.values()),
        notes=(*notes, CAUTION),
        kind=KIND,
        scale=Scale(p_columns=slope_columns(table)),
        mentions=tuple(mention for curve in curves.values() for mention in curve.mentions),
    )


class Robustness:
    """A study's curves. Creating this checks every alternative's keys; nothing is fitted until it is run."""

    def __init__(self, study: LoadedStudy) -> None:
        self.study = study
        if not study.spec.robustness:
            raise RlmemError("This study lists no alternatives. Add a [robustness.NAME] section with some choices.")
        self.specifications = specifications(study)
        self.stages = Stages(study)
        for place, specification in samples(self.specifications).items():
            try:
                self.stages.work_for(specification, Problems())
            except RlmemError as error:
                raise RlmemError(f"{place}: {error}") from None

    def run(self) -> tuple[pd.DataFrame, dict[str, Curve]]:
        """The table of all specifications, and each curve."""
        chosen = pd.DataFrame([{CURVE_COLUMN: one.curve} | one.chosen for one in self.specifications])
        found = outcomes(self.stages, self.specifications)
        types = dict.fromkeys(TEST_COLUMNS, "float") | {"n": "Int64"}
        table = pd.concat([chosen, pd.DataFrame(found, columns=OUTCOME_COLUMNS).astype(types)], axis=1)
        if any(P_WITH_SLOPE in one for one in found):
            table[P_WITH_SLOPE] = pd.Series([one.get(P_WITH_SLOPE) for one in found], dtype=float)
        rows = table.groupby(CURVE_COLUMN, sort=False)
        return table, {name: self._curve(name, own, [found[row] for row in own.index]) for name, own in rows}

    def added_to(self, report: Report) -> Report:
        """The report with a section and a finding for each curve, and the table of all specifications."""
        table, curves = self.run()
        mask = Mask(report.id_columns, report.pseudonyms)
        entries, figures, sections, findings = {}, {}, [], []
        for name, curve in curves.items():
            spec, key = self.study.spec.robustness[name], f"{TABLE_NAME}.{name}"
            title = spec.title or name
            entries[key] = Entry(f"{title}: the range of results", overview(curve))
            entries[f"{key}.choices"] = Entry(f"{title}: which choices matter", by_alternative(curve))
            if curve.rows.estimate.notna().any():
                figure = curve_figure(curve, f"{title}: specification curve")
                panels = [replace(panel, y_ticks=list(map(mask.text, panel.y_ticks))) for panel in figure.panels]
                figures[f"{key}.figure"] = replace(figure, panels=panels, style=self.study.spec.style.resolved(str))
            shown = [item for item in (key, f"{key}.figure", f"{key}.choices") if item in entries or item in figures]
            sections.append(Section(f"Robustness: {title}", spec.text, shown))
            findings.append(Finding(f"{title}: how does {curve.term} depend on the analyst’s choices?", key))
        return replace(
            report,
            findings=report.findings + findings,
            sections=report.sections + sections,
            entries=report.entries | entries,
            figures=report.figures | figures,
            tables=report.tables | {TABLE_NAME: table},
            provenance=replace(report.provenance, inputs=self._inputs(report.provenance.inputs)),
        )

    def _curve(self, name: str, rows: pd.DataFrame, found: list[Outcome]) -> Curve:
        spec = self.study.spec.robustness[name]
        links, statistics = (sorted({one[key] for one in found if one.get(key)}) for key in ("link", "statistic_name"))
        notes = list(dict.fromkeys(caveat for one in found for caveat in one.get("caveats", ())))[:MOST_CAVEATS]
        if len(links) > 1:
            notes.append(f"The estimates are on different scales ({', '.join(links)}), so compare their tests.")
        return Curve(
            rows,
            {choice: list(names) for choice, names in spec.choices.items()},
            term=labelled(spec.term, self.study.spec.labels) if spec.term else "the estimate",
            estimate_name=ESTIMATE_NAMES.get(" ".join(links), "Estimate"),
            statistic_name=statistics[0] if len(statistics) == 1 else "statistic",
            notes=notes,
            # An error's message may quote anything.
            mentions=tuple(Mention(ANY_COLUMN, ("", text)) for text in rows.failure.unique() if text),
        )

    def _inputs(self, known: pd.DataFrame) -> pd.DataFrame:
        """The study's inputs, and a row for the files that only alternatives read."""
        own, *others = (
            {checksum for source in sources.values() for checksum in source.checksums.values()}
            for _, sources in self.stages.sources
        )
        if not (sums := sorted(set().union(*others) - own)):
            return known
        row = pd.DataFrame([("The files of alternatives", len(sums), joint_checksum(sums))], columns=known.columns)
        return pd.concat([known, row], ignore_index=True)
