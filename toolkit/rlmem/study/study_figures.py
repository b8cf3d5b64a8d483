"""A study's figures: checked against its graph, and built from what its steps made."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice
from rlmem.core.problems import BlockedError, Problems
from rlmem.core.registry import parameters_of
from rlmem.formula import parse_formula
from rlmem.pipeline.steps import Step, owner_of
from rlmem.pipeline.table_step import Draft
from rlmem.report.figures.building import (
    PLOTS,
    SUPPLIED,
    labelled_figure,
    require_drawable,
    require_font,
    require_row_keys,
    usual_figure,
    usual_figure_name,
)
from rlmem.report.figures.posterior_plots import NOT_CONVERGED
from rlmem.report.figures.prediction_plots import check_grid
from rlmem.report.figures.specs import FigureSpec, PlotSpec
from rlmem.report.panel import Figure
from rlmem.report.privacy import Mask
from rlmem.study.call_step import CallStep, named_results, named_tables, require_each, resolved
from rlmem.study.file.keys import checked_arguments
from rlmem.study.foresight import foresee
from rlmem.study.graph import require_expression
from rlmem.study.loading import LoadedStudy
from rlmem.study.outline import title_of

# The arguments that name columns, in any plot of a table.
COLUMN_KEYS = ("x", "y", "color", "group", "block", "columns", "points", "lines", "reference")


def figure_specs(study: LoadedStudy) -> dict[str, FigureSpec]:
    """The study's figures, checked, and the usual figure of each analysis that it neither draws nor places."""
    spec = study.spec
    with study.work.problems.at("style"):
        require_font(spec.style)
    for name, figure in spec.figures.items():
        with study.work.problems.at(f"figures.{name}"):
            require_font(figure.style)
        for plot in figure.panels:
            with study.work.problems.at(f"figures.{name}"):
                _check_keys(plot, study)
    drawn = [plot.arguments.get("fit") for figure in spec.figures.values() for plot in figure.panels]
    placed = [name for section in spec.sections for name in [*section.show, *section.folded]]
    figures = dict(spec.figures)
    for name in spec.all_calls:
        step = study.graph.steps.get(name)
        if not isinstance(step, CallStep) or name in drawn or name in placed:
            continue
        title = title_of(name, study)
        if usual := usual_figure(name, step.analysis, spec.labels.get(title, title), _given(step)):
            figures[usual_figure_name(name)] = usual
    return figures


def _given(step: CallStep) -> set[str]:
    """The names of a call's arguments. Effects without any predictor count as none."""
    effects = step.arguments.get("effects")
    texts = effects.values() if isinstance(effects, Mapping) else ()
    has_predictors = any(re.search(r"[^\d\s~+]", str(text)) for text in texts)
    return set(step.arguments) - (set() if has_predictors else {"effects"})


def build_figure(name: str, spec: FigureSpec, study: LoadedStudy, mask: Mask, problems: Problems) -> Figure:
    """A figure has no panels if what it shows is missing, or if it fails. Then its reason is in `problems`."""
    tables = [address for plot in spec.panels for address in named_tables(_sources(plot)).values()]
    fits = [fit for plot in spec.panels for fit in named_results(plot.arguments)]
    figure = Figure(spec.title, spec.caption, [])
    with problems.at(f"figures.{name}"):
        arguments = [_resolved(plot, study)[0] for plot in spec.panels]
        figure = _made(spec, arguments, study, study.spec.labels, mask.about(study.results_behind(tables + fits)))
    # A plot of a sampled fit marks its own series. One of what was computed from it is marked here.
    own = [fit for plot in spec.panels if plot.is_own for fit in named_results(plot.arguments)]
    sources = study.results_behind(tables + own + [read for fit in fits for read in study.graph.steps[fit].reads])
    if any(result.unconverged and result.caveats for result in sources):
        panels = [replace(panel, title=f"{panel.title}{NOT_CONVERGED}".strip()) for panel in figure.panels]
        figure = replace(figure, panels=panels)
    return replace(figure, title=figure.title or name)


def rehearse_plot(plot: PlotSpec, place: str, study: LoadedStudy) -> None:
    """A plot is made in full, unless it awaits a fit."""
    work, fits = study.work, named_results(plot.arguments)
    if any(fit not in work.made for fit in fits):
        return  # its own problem has been told
    arguments, draft = _resolved(plot, study)

    def draw(**changed: object) -> None:
        _made(FigureSpec(panels=[plot]), [arguments | changed], study, {}, Mask((), {}))

    if plot.is_own:
        read = [work.of(address) for address in (*fits, *named_tables(plot.arguments).values())]
        if not any(made.partial or made.pending for made in read):
            draw()
        return
    if "data" not in arguments:
        if arguments["fit"] is not None:
            draw()
        return
    named = [name for key in COLUMN_KEYS for name in as_list(arguments.get(key))] + [*as_list(plot.facet), *plot.order]
    if not require_each(draft.data, named, place, work):
        return
    if draft.pending:
        foresee(lambda data: draw(data=data), draft, named)
    else:
        draw()


def _made(
    spec: FigureSpec, arguments: list[dict[str, Any]], study: LoadedStudy, labels: Mapping[str, str], mask: Mask
) -> Figure:
    spec = spec.model_copy(update={"style": study.spec.style.under(spec.style)})
    own = {plot.kind: _function(plot, study) for plot in spec.panels if plot.is_own}
    return labelled_figure(spec, arguments, labels, mask, own, study.work.settings["seed"])


def _function(plot: PlotSpec, study: LoadedStudy) -> Callable[..., Any]:
    if not plot.is_own:
        require_choice("kind", plot.kind, PLOTS)
        return PLOTS[plot.kind]
    function = study.own_code.function(plot.kind)
    if "ax" not in parameters_of(function):
        raise RlmemError(f"{plot.kind} needs an argument called ax, for the axes that it draws into.")
    return function


def _arguments(plot: PlotSpec, study: LoadedStudy) -> dict[str, Any]:
    return checked_arguments(_function(plot, study), plot.arguments, ("ax",) if plot.is_own else SUPPLIED)


def _sources(plot: PlotSpec) -> dict[str, Any]:
    """The keys that may name a table or a result. In a plot of our own, `parameters` are a model's."""
    return {key: value for key, value in plot.arguments.items() if plot.is_own or key in ("data", "fit")}


def _resolved(plot: PlotSpec, study: LoadedStudy) -> tuple[dict[str, Any], Draft]:
    arguments = _arguments(plot, study)
    found, draft = resolved({key: arguments[key] for key in _sources(plot)}, plot.where, study.work)
    return arguments | found, draft


def _check_keys(plot: PlotSpec, study: LoadedStudy) -> None:
    """What the study file alone can tell."""
    arguments, spec = _arguments(plot, study), study.spec
    for key, address in named_tables(_sources(plot)).items():
        require_choice(key, owner_of(str(address)), [*spec.all_tables, *spec.all_calls])
    for name in named_results(arguments):
        require_choice("fit", name, spec.all_calls)
    require_row_keys(plot, "data" in arguments)
    require_expression(plot.where)
    if "fit" in arguments and not plot.is_own:
        _check_fit(plot, arguments, study.graph.steps.get(arguments["fit"]))


def _check_fit(plot: PlotSpec, arguments: dict[str, Any], fit: Step | None) -> None:
    if not isinstance(fit, CallStep):
        raise BlockedError
    require_drawable(plot.kind, fit.kind, fit.name)
    sampled = fit.arguments.get("method") == "hierarchical"
    needs_draws = plot.kind in ("posteriors", "differences", "curves")
    if fit.kind == "fit_learning" and (plot.kind == "coefficients" or (needs_draws and not sampled)):
        raise RlmemError(f'fit: a plot of {plot.kind} cannot be drawn from the learning fit "{fit.name}".')
    if plot.kind == "predictions" and fit.analysis.has_terms:
        columns, ordinal = parse_formula(fit.arguments["formula"]).columns, fit.arguments.get("family") == "ordinal"
        check_grid(arguments, plot.facet, columns, ordinal)
