"""Checking a study without fitting anything: every problem at once, and the rows that each step would drop."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

import rlmem
from rlmem.core.columns import complete_rows
from rlmem.core.errors import require_columns
from rlmem.core.registry import ANALYSES
from rlmem.core.result import Result
from rlmem.data.read import PathLike
from rlmem.formula import build_design, expression_columns, parse_formula
from rlmem.formula.values import level_text
from rlmem.mixed.model.model import Settings, specify
from rlmem.pipeline.table_step import Shaper
from rlmem.report.privacy import Mask
from rlmem.report.text.labels import USUAL
from rlmem.study import outline as layout
from rlmem.study.file.read import data_folder, read_study
from rlmem.study.file.schema import FigureSpec, JoinSpec, PlotSpec, TableSpec
from rlmem.study.graph import Steps
from rlmem.study.own_code import named_columns
from rlmem.study.problems import BlockedError, Problems
from rlmem.study.robustness import specifications as alternatives
from rlmem.study.robustness.outcomes import Stages
from rlmem.study.study_figures import figure_specs, labelled_figure, plot_arguments

# These only rearrange or count, so a check runs them, and can go on to the steps that use their tables.
NOT_FITTED = ("describe", "d_prime", "trial_learning_rates")
MOST_LEVELS = 100


def check_study(study: PathLike, *, data: PathLike | None = None) -> Result:
    """Everything that can be known about a study before fitting.

    `table` has `level`, `place` and `message`. A "problem" would stop a run; a "warning" deserves a look, such as IDs
    without a partner; a "note" counts rows or states a reading; "unchecked" parts await a fit or another part's repair.
    `summary` counts the problems and warnings.
    """
    path, problems = Path(study), Problems(collect=True)
    spec = read_study(path, problems)
    remarks: list[tuple[str, str, str]] = []
    if spec is not None:
        with problems.at(""):
            layout.sections(spec, figure_specs(spec, problems), problems)
        dry_run = _DryRun(spec, path.parent, data_folder(path, data), problems, {"seed": spec.seed}, full=False)
        remarks = dry_run.remarks()
        remarks = _check_labels(dry_run) + remarks
        _check_alternatives(dry_run)
    rows = [("problem", place, message) for place, message in problems.found] + remarks
    rows += [("unchecked", place, "Awaits a fit, or the repair of a part that it needs.") for place in problems.blocked]
    table = pd.DataFrame(rows, columns=["level", "place", "message"])
    counts = {f"{level}s": int((table.level == level).sum()) for level in ("problem", "warning")}
    return Result(table=table, summary=dict(counts), method="The study was checked without fitting any model.")


def _check_labels(dry_run: "_DryRun") -> list[tuple[str, str, str]]:
    """A fit may yet bring the term or column that a label names, so before one, a stray label gets only a warning."""
    study, problems = dry_run.study, dry_run.problems
    if not study.labels or problems.found:
        return []
    if not problems.blocked and not any(isinstance(result, _Unfitted) for result in dry_run.results.values()):
        layout.check_labels(study, dry_run, problems)
        return []
    mentioned = set(re.findall(r"\w+", str(study.model_dump(include={"tables", "joins", "fits", "analyses"}))))
    formulas = [
        formula for spec in study.analyses.values() if isinstance(formula := spec.arguments.get("formula"), str)
    ]
    # The term of a factor is its name and then a level, whatever the coding.
    variables = [variable for formula in formulas for variable in parse_formula(formula).predictors]
    terms = {*USUAL, *(variable.text for variable in variables)}
    levels = {
        f"{variable.text}{level_text(level)}"
        for variable in variables
        for table in dry_run.tables.values()
        for column in table.columns.intersection(list(variable.columns))
        for level in table[column].dropna().unique()[:MOST_LEVELS]
    }
    known = mentioned | terms | levels
    doubtful = {name: text for name, text in study.labels.items() if not known.issuperset(name.split(":"))}
    stray = Problems(collect=True)
    layout.check_labels(study.model_copy(update={"labels": doubtful}), dry_run, stray)
    return [("warning", place, f"Unless a fit brings it, {message}") for place, message in stray.found]


def _check_alternatives(base: "_DryRun") -> None:
    """Visit one specification for each alternative of each curve. A problem is told where it first appears."""
    stages, problems = Stages(base), base.problems
    stages.keep_base()
    planned = alternatives.specifications(base.study, problems) if base.study.robustness else []
    told = set(problems.found)
    for place, specification in alternatives.samples(planned).items():
        own = Problems(collect=True)
        with problems.at(place), suppress(BlockedError):
            variant = stages.steps(specification, _DryRun, own)
            variant.shaper.pending |= base.shaper.pending
            variant.warnings = set()
            variant.result(specification.target[1])
        for part, message in (found for found in own.found if found not in told):
            problems.add(place, f"{part}: {message}")
        told.update(own.found)
        if own.blocked and not own.found:
            problems.blocked[f"robustness.{specification.curve}"] = None


class _DryShaper(Shaper):
    """Columns that await a fit are `pending`: 1 wherever they will have a value, so that blanks can be counted."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pending: set[str] = set()

    def awaits_fit(self, expression: str, data: pd.DataFrame) -> bool:
        columns = expression_columns(expression)
        require_columns(data, columns)
        return bool(self.pending.intersection(columns))

    def joined(self, data: pd.DataFrame, theirs: pd.DataFrame, spec: JoinSpec, name: str) -> Result:
        if isinstance(spec.columns, dict):
            self.pending.update(new for new, old in spec.columns.items() if old in self.pending)
        return super().joined(data, theirs, spec, name)

    def shape(self, name: str, place: str, data: pd.DataFrame, spec: TableSpec, notes: list[str]) -> pd.DataFrame:
        self.pending.update(new for old, new in spec.rename.items() if old in self.pending)
        return super().shape(name, place, data, spec, notes)

    def derived(self, column: str, expression: str, data: pd.DataFrame, notes: list[str]) -> pd.Series:
        if not self.awaits_fit(expression, data):
            return super().derived(column, expression, data, notes)
        self.pending.add(column)
        known = data[list(expression_columns(expression))].notna().all(axis=1)
        return pd.Series(1.0, data.index).where(known)

    def subset(self, data: pd.DataFrame, where: str, notes: list[str]) -> pd.DataFrame:
        if not self.awaits_fit(where, data):
            return super().subset(data, where, notes)
        notes.append("The rows that where keeps depend on a fit; the counts from here on are for all rows.")
        return data


class _DryRun(Steps):
    shaper_type = _DryShaper
    shaper: _DryShaper

    def remarks(self) -> list[tuple[str, str, str]]:
        """Visit every part. Problems are collected on the way; the warnings and notes are returned."""
        self.warnings = warnings = {doubt for source in self.sources.values() for doubt in source.doubts.values()}
        for name in [*self.study.all_tables, *self.study.all_calls]:
            with suppress(BlockedError):
                self.table(name)
        for name, figure in self.study.figures.items():
            place = f"figures.{name}"
            for plot in [] if any(found == place for found, _ in self.problems.found) else figure.panels:
                with self.problems.at(place):
                    self._check_plot(place, plot)
        warnings.update(note for joins in self.shaper.joins.values() for join in joins for note in join.notes)
        found = [(self.study.address(name), note) for name, notes in self.notes.items() for note in notes]
        return sorted(
            (("warning" if note in warnings else "note", place, note) for place, note in found),
            key=lambda row: row[0] == "note",
        )

    def from_python(self, spec: TableSpec) -> pd.DataFrame:
        if any(self.shaper.pending.intersection(self.table(name)) for name in spec.inputs):
            raise BlockedError
        return super().from_python(spec)

    def analyse(self, name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Result:
        place, notes = self.study.address(name), self.notes[name]
        if name in self.study.fits:
            entry = ANALYSES["fit_learning"]
            entry.require_settings(arguments)
            assert entry.rehearse is not None
            found = entry.rehearse(entry.with_defaults(arguments), ())
            for problem in found.problems:
                self.problems.add(self.study.task_address(self.study.fits[name].task), problem)
            notes += [*found.notes, *found.warnings]
            self.warnings.update(found.warnings)
            self.shaper.pending.update(found.pending)
            return Result(table=pd.DataFrame(), details=found.tables)
        kind = self.study.analyses[name].kind
        if "data" in arguments and ":" not in kind and self._require_columns(place, arguments):
            columns = named_columns(arguments)
            settled = not self.shaper.pending.intersection(columns)
            if kind in NOT_FITTED and settled:
                result = super().analyse(name, function, arguments)
                notes += result.notes
                return result
            notes += complete_rows(arguments["data"], columns)[1] if kind not in NOT_FITTED else []
            if kind == "mixed_model":
                self._check_model(arguments, settled)
        return _Unfitted(table=pd.DataFrame())

    def table(self, name: object) -> pd.DataFrame:
        owner, _, part = str(name).partition(".")
        if owner in self.study.all_calls:
            result = self.result(owner)
            if isinstance(result, _Unfitted) or (owner in self.study.fits and part not in result.details):
                raise BlockedError
        return super().table(name)

    def _require_columns(self, place: str, arguments: dict[str, Any]) -> bool:
        absent = [column for column in named_columns(arguments) if column not in arguments["data"]]
        for column in absent:
            with self.problems.at(place):
                require_columns(arguments["data"], [column])
        return not absent

    def _check_plot(self, place: str, plot: PlotSpec) -> None:
        """A plot is made in full, unless it awaits a fit."""
        if "data" not in plot.arguments:
            return
        arguments = plot_arguments(plot, self)
        others = [*arguments.get("points", ()), *arguments.get("lines", ()), arguments.get("reference"), plot.facet]
        named = {"data": arguments["data"], "columns": [*named_columns(arguments), *others]}
        if not self._require_columns(place, named):
            return
        used = arguments["data"] if plot.kind == "matrix" else named_columns(named)
        if not self.shaper.pending.intersection([*used, *expression_columns(plot.where or "1")]):
            labelled_figure(FigureSpec(panels=[plot]), lambda _: arguments, {}, Mask((), {}))

    def _check_model(self, arguments: dict[str, Any], settled: bool) -> None:
        """The model's own checks; if some predictors await a fit, of its other parts one by one."""
        bound = inspect.signature(rlmem.mixed_model).bind(**arguments)
        bound.apply_defaults()
        settings = dict(bound.arguments)
        data, formula = settings.pop("data"), parse_formula(settings["formula"])
        if not settled:
            rows = data[complete_rows(data, formula.columns)[0]]
            for variable in formula.predictors:
                if not self.shaper.pending.intersection(variable.columns):
                    build_design(f"~ {variable.text}", rows)
            if formula.response is None or self.shaper.pending.intersection(formula.response.columns):
                return
            groups = dict.fromkeys(":".join(factor.text for factor in term.factors) for term in formula.random)
            bare = " + ".join([f"{formula.response.text} ~ 1", *(f"(1 | {group})" for group in groups)])
            settings |= {"formula": bare, "reference": None, "contrasts": None}
        specify(Settings(**settings), data)


class _Unfitted(Result):
    """Stands for a result whose tables cannot be known without fitting."""
