"""A study's figures: each plot of the study file becomes labelled panels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.result import Result
from rlmem.core.wording import label
from rlmem.formula import parse_formula
from rlmem.report.figures import data_plots, posterior_plots, resampling_plots, result_plots
from rlmem.report.panel import Figure, Layer, Panel, panel_letter
from rlmem.report.privacy import Mask
from rlmem.report.text.labels import labelled
from rlmem.study.file.schema import FigureSpec, PlotSpec, Study
from rlmem.study.graph import Steps
from rlmem.study.own_code import checked_arguments
from rlmem.study.problems import Problems

PLOTS: dict[str, Callable[..., list[Panel]]] = {
    "scatter": data_plots.scatter,
    "means": data_plots.means,
    "trace": data_plots.trace,
    "boxes": data_plots.boxes,
    "histogram": data_plots.histogram,
    "spreads": data_plots.spreads,
    "matrix": data_plots.matrix,
    "coefficients": result_plots.coefficients,
    "predictions": result_plots.predictions,
    "two_lines": result_plots.two_lines,
    "paths": result_plots.paths,
    "permutations": resampling_plots.permutations,
    "influence": resampling_plots.influence,
    "posterior_draws": resampling_plots.posterior_draws,
    "power": resampling_plots.power,
    "posteriors": posterior_plots.posteriors,
    "differences": posterior_plots.differences,
    "curves": posterior_plots.curves,
    "criteria": posterior_plots.criteria,
}
_POWER = "The share of simulated studies with a significant test, with 95% Monte Carlo intervals."
USUAL_PLOTS = {
    "permutation_test": ("permutations", "The test statistic in each permutation; the dashed rule is the real one."),
    "influence": ("influence", "The estimate without each participant in turn, and the band of their 95% intervals."),
    "parameter_uncertainty": (
        "posterior_draws",
        "The estimate in each posterior draw, with the plug-in estimate dashed. Beside it, two 95% confidence "
        "intervals, and the spread of the draws, which is not one.",
    ),
    "power": ("power", _POWER),
    "pipeline_power": ("power", _POWER),
    "mixed_model": ("coefficients", "Estimates with 95% intervals; a filled point's interval excludes no effect."),
    "two_lines": ("two_lines", "The two fitted lines; the dashed rule is the breakpoint."),
    "mediation": (
        "paths",
        "Path coefficients, with the 95% interval of the indirect effect. A dashed path's interval includes 0.",
    ),
}
_SAMPLED = ("fit_learning", "winning_models")
KINDS_DRAWN = {
    **{
        plot: tuple(kind for kind, (usual, _) in USUAL_PLOTS.items() if usual == plot)
        for plot, _ in USUAL_PLOTS.values()
        if plot != "coefficients"
    },
    **dict.fromkeys(("posteriors", "differences", "curves"), _SAMPLED),
    "predictions": ("mixed_model", "regression"),
    "criteria": ("compare_learning",),
}
MOST_FACETS = 12


def figure_specs(study: Study, problems: Problems) -> dict[str, FigureSpec]:
    """The study's figures, checked, and the usual figure of each analysis that it neither draws nor places."""
    for name, figure in study.figures.items():
        for plot in figure.panels:
            with problems.at(f"figures.{name}"):
                require_choice("kind", plot.kind, PLOTS)
                _check_plot(plot, checked_arguments(PLOTS[plot.kind], plot.arguments), study)
    drawn = [plot.arguments.get("fit") for figure in study.figures.values() for plot in figure.panels]
    placed = {name for section in study.sections for name in [*section.show, *section.folded]}
    usual = {
        usual_figure_name(name): usual_figure(name, spec.kind, spec.title or name)
        for name, spec in study.analyses.items()
        if spec.kind in USUAL_PLOTS and name not in drawn and name not in placed
    }
    return study.figures | usual


def _check_plot(plot: PlotSpec, arguments: dict[str, Any], study: Study) -> None:
    """What the study file alone can tell."""
    if "data" in arguments:
        require_choice("data", str(arguments["data"]).partition(".")[0], [*study.all_tables, *study.all_calls])
        return
    if plot.where or plot.facet:
        raise RlmemError("where and facet select rows of data, which this plot does not have.")
    require_choice("fit", arguments["fit"], study.all_calls)
    call = study.all_calls[arguments["fit"]]
    kind = getattr(call, "kind", "fit_learning")
    if ":" in kind:
        return
    if plot.kind in KINDS_DRAWN and kind not in KINDS_DRAWN[plot.kind]:
        needed = " or ".join(KINDS_DRAWN[plot.kind])
        raise RlmemError(
            f'fit: a plot of {plot.kind} needs a result of {needed}, and "{arguments["fit"]}" is of {kind}.'
        )
    if kind == "fit_learning" and (plot.kind == "coefficients" or call.arguments.get("method") != "hierarchical"):
        raise RlmemError(f'fit: a plot of {plot.kind} cannot be drawn from the learning fit "{arguments["fit"]}".')
    if plot.kind == "predictions" and isinstance(formula := call.arguments.get("formula"), str):
        settings = {key: arguments.get(key) or {} for key in ("lines", "at")}
        ordinal = call.arguments.get("family") == "ordinal"
        result_plots.check_grid(arguments["x"], **settings, columns=parse_formula(formula).columns, ordinal=ordinal)


def usual_figure_name(analysis: str) -> str:
    return f"{analysis}.figure"


def usual_figure(analysis: str, kind: str, title: str) -> FigureSpec:
    plot, caption = USUAL_PLOTS[kind]
    panel = PlotSpec.model_validate({"kind": plot, "fit": analysis})
    return FigureSpec(title=f"{title}: figure", caption=caption, panels=[panel])


def plot_arguments(plot: PlotSpec, steps: Steps) -> dict[str, Any]:
    arguments = steps.resolved(checked_arguments(PLOTS[plot.kind], plot.arguments))
    return arguments | ({"data": steps.shaper.subset(arguments["data"], plot.where, [])} if plot.where else {})


def build_figure(name: str, spec: FigureSpec, steps: Steps, mask: Mask, problems: Problems) -> Figure:
    """A figure that fails has no panels, and its reason is in `problems`."""
    figure = Figure(spec.title, spec.caption, [])
    with problems.at(f"figures.{name}"):
        figure = labelled_figure(spec, partial(plot_arguments, steps=steps), steps.study.labels, mask)
    # A plot of a sampled fit marks its own series. One of what was computed from it is marked here.
    sampled = [
        fit
        for plot in spec.panels
        for key in ("data", "fit")
        for fit in steps.sampled_behind(plot.arguments.get(key), own=key == "data")
    ]
    doubt = "" if all(fit.summary["converged"] for fit in sampled) else posterior_plots.NOT_CONVERGED
    panels = [replace(panel, title=f"{panel.title}{doubt}".strip()) for panel in figure.panels]
    return replace(figure, title=figure.title or name, panels=panels)


def labelled_figure(
    spec: FigureSpec, arguments_of: Callable[..., dict[str, Any]], labels: Mapping[str, str], mask: Mask
) -> Figure:
    def name_of(text: object) -> str:
        return mask.text(labelled(text, labels))

    try:
        panels = [
            _named(panel, plot, name_of)
            for plot in spec.panels
            for panel in _panels(plot, arguments_of(plot), mask, name_of)
        ]
    except RlmemError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise RlmemError(f"these values cannot be drawn ({type(error).__name__}: {error}).") from error
    if len(panels) > 1:
        panels = [
            replace(panel, title=f"({panel_letter(at)}) {panel.title}".strip()) for at, panel in enumerate(panels)
        ]
    return Figure(spec.title, spec.caption, panels)


def _panels(plot: PlotSpec, arguments: dict[str, Any], mask: Mask, name_of: Callable[[object], str]) -> list[Panel]:
    function = PLOTS[plot.kind]
    if plot.kind == "predictions" and (people := mask.columns & {arguments["x"], *(arguments.get("lines") or ())}):
        raise RlmemError(f'predictions by "{people.pop()}" would show IDs. Plot means by participant instead.')
    if plot.kind == "coefficients":
        return function(Result(table=mask.table(arguments["fit"].table), summary=arguments["fit"].summary))
    if "data" not in arguments:
        return function(**arguments)
    data = mask.table(arguments["data"])
    if plot.facet is None:
        return function(**arguments | {"data": data})
    require_columns(data, [plot.facet])
    facets = data.groupby(plot.facet, observed=True)
    if len(facets) > MOST_FACETS:
        raise RlmemError(f'facet: "{plot.facet}" has {len(facets)} values; a figure has room for {MOST_FACETS}.')
    return [
        replace(panel, title=f"{name_of(plot.facet)}: {name_of(label(level))}")
        for level, rows in facets
        for panel in function(**arguments | {"data": rows})
    ]


def _named(panel: Panel, plot: PlotSpec, name_of: Callable[[object], str]) -> Panel:
    changes: dict[str, Any] = {
        "layers": [Layer(layer.mark, _named_table(layer.table, name_of)) for layer in panel.layers],
        "title": name_of(", ".join(filter(None, [plot.title, panel.title]))),
        "x_label": name_of(plot.x_label or panel.x_label),
        "y_label": name_of(plot.y_label or panel.y_label),
        "legend": name_of(panel.legend),
        "x_ticks": [name_of(tick) for tick in panel.x_ticks],
        "y_ticks": [name_of(tick) for tick in panel.y_ticks],
        "y_limits": tuple(plot.y_limits) if plot.y_limits else panel.y_limits,
        "y_reference": panel.y_reference if plot.y_reference is None else plot.y_reference,
    }
    return replace(panel, **changes)


def _named_table(table: pd.DataFrame, name_of: Callable[[object], str]) -> pd.DataFrame:
    texts = [column for column in ("series", "text") if column in table]
    named = {column: table[column].map({text: name_of(text) for text in table[column].unique()}) for column in texts}
    return table.assign(**named).reset_index(drop=True)
