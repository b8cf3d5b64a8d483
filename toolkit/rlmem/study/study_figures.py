"""A study's figures: checked against its graph, and built from what its steps made."""

from dataclasses import replace
from typing import Any

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.problems import BlockedError, Problems
from rlmem.formula import parse_formula
from rlmem.pipeline.steps import Step, Work, owner_of
from rlmem.report.figures.building import PLOTS, labelled_figure, require_drawable, usual_figure, usual_figure_name
from rlmem.report.figures.posterior_plots import NOT_CONVERGED
from rlmem.report.figures.result_plots import check_grid
from rlmem.report.figures.specs import FigureSpec, PlotSpec
from rlmem.report.panel import Figure
from rlmem.report.privacy import Mask
from rlmem.study.call_step import CallStep, require_each, resolved
from rlmem.study.file.keys import checked_arguments
from rlmem.study.foresight import foresee
from rlmem.study.graph import require_expression
from rlmem.study.loading import LoadedStudy

# The arguments that name columns, in any plot of a table.
COLUMN_KEYS = ("x", "y", "color", "group", "block", "columns", "points", "lines", "reference")


def figure_specs(study: LoadedStudy) -> dict[str, FigureSpec]:
    """The study's figures, checked, and the usual figure of each analysis that it neither draws nor places."""
    spec = study.spec
    for name, figure in spec.figures.items():
        for plot in figure.panels:
            with study.work.problems.at(f"figures.{name}"):
                _check_keys(plot, study)
    drawn = [plot.arguments.get("fit") for figure in spec.figures.values() for plot in figure.panels]
    placed = [name for section in spec.sections for name in [*section.show, *section.folded]]
    figures = dict(spec.figures)
    for name, analysis in spec.analyses.items():
        step = study.graph.steps.get(name)
        if not isinstance(step, CallStep) or name in drawn or name in placed:
            continue
        if usual := usual_figure(name, step.analysis, analysis.title or name):
            figures[usual_figure_name(name)] = usual
    return figures


def build_figure(name: str, spec: FigureSpec, study: LoadedStudy, mask: Mask, problems: Problems) -> Figure:
    """A figure has no panels if what it shows is missing, or if it fails. Then its reason is in `problems`."""
    tables, fits = ([plot.arguments[key] for plot in spec.panels if key in plot.arguments] for key in ("data", "fit"))
    figure = Figure(spec.title, spec.caption, [])
    with problems.at(f"figures.{name}"):
        arguments = [resolved(_arguments(plot), plot.where, study.work)[0] for plot in spec.panels]
        figure = labelled_figure(spec, arguments, study.spec.labels, mask.about(study.results_behind(tables + fits)))
    # A plot of a sampled fit marks its own series. One of what was computed from it is marked here.
    sources = study.results_behind(tables + [read for fit in fits for read in study.graph.steps[fit].reads])
    if any(result.unconverged and result.caveats for result in sources):
        panels = [replace(panel, title=f"{panel.title}{NOT_CONVERGED}".strip()) for panel in figure.panels]
        figure = replace(figure, panels=panels)
    return replace(figure, title=figure.title or name)


def rehearse_plot(plot: PlotSpec, place: str, work: Work) -> None:
    """A plot is made in full, unless it awaits a fit."""
    if "fit" in plot.arguments and plot.arguments["fit"] not in work.made:
        return  # its own problem has been told
    arguments, draft = resolved(_arguments(plot), plot.where, work)

    def draw(**changed: object) -> None:
        labelled_figure(FigureSpec(panels=[plot]), [arguments | changed], {}, Mask((), {}))

    if "data" not in arguments:
        if arguments["fit"] is not None:
            draw()
        return
    named = [name for key in COLUMN_KEYS for name in as_list(arguments.get(key))] + as_list(plot.facet)
    if not require_each(draft.data, named, place, work):
        return
    if draft.pending:
        foresee(lambda data: draw(data=data), draft, named)
    else:
        draw()


def _arguments(plot: PlotSpec) -> dict[str, Any]:
    require_choice("kind", plot.kind, PLOTS)
    return checked_arguments(PLOTS[plot.kind], plot.arguments)


def _check_keys(plot: PlotSpec, study: LoadedStudy) -> None:
    """What the study file alone can tell."""
    arguments, spec = _arguments(plot), study.spec
    if "data" in arguments:
        require_choice("data", owner_of(str(arguments["data"])), [*spec.all_tables, *spec.all_calls])
        require_expression(plot.where)
        return
    if plot.where or plot.facet:
        raise RlmemError("where and facet select rows of data, which this plot does not have.")
    require_choice("fit", arguments["fit"], spec.all_calls)
    _check_fit(plot.kind, arguments, study.graph.steps.get(arguments["fit"]))


def _check_fit(plot: str, arguments: dict[str, Any], fit: Step | None) -> None:
    if not isinstance(fit, CallStep):
        raise BlockedError
    require_drawable(plot, fit.kind, fit.name)
    if fit.kind == "fit_learning" and (plot == "coefficients" or fit.arguments.get("method") != "hierarchical"):
        raise RlmemError(f'fit: a plot of {plot} cannot be drawn from the learning fit "{fit.name}".')
    if plot == "predictions" and fit.analysis.has_terms:
        columns, ordinal = parse_formula(fit.arguments["formula"]).columns, fit.arguments.get("family") == "ordinal"
        check_grid(arguments["x"], arguments.get("lines") or {}, arguments.get("at") or {}, columns, ordinal)
