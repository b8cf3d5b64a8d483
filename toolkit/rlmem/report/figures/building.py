"""From the plots that a figure asks for to labelled panels, with pseudonyms in place of IDs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from rlmem.core.errors import RlmemError, require_columns
from rlmem.core.registry import Analysis
from rlmem.core.wording import label
from rlmem.report.analyses import all_analyses, find_analysis
from rlmem.report.figures import data_plots, meta_plots, posterior_plots, resampling_plots, result_plots
from rlmem.report.figures.specs import FigureSpec, PlotSpec
from rlmem.report.panel import Figure, Layer, Panel, panel_letter
from rlmem.report.privacy import Mask
from rlmem.report.text.labels import labelled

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
    "forest": meta_plots.forest,
    "two_lines": result_plots.two_lines,
    "roc": result_plots.roc,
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
MOST_FACETS = 12


def usual_figure_name(analysis: str) -> str:
    return f"{analysis}.figure"


def usual_figure(name: str, analysis: Analysis, title: str) -> FigureSpec | None:
    if analysis.figure is None:
        return None
    panel = PlotSpec.model_validate({"kind": analysis.figure.plot, "fit": name})
    return FigureSpec(title=f"{title}: figure", caption=analysis.figure.caption, panels=[panel])


def require_drawable(plot: str, kind: str, name: str) -> None:
    """Refuse a plot that a result of this kind cannot give. One of the user's own may give any."""
    analysis = find_analysis(kind)
    if analysis is None or plot == "coefficients" or plot in analysis.all_plots:
        return
    needed = " or ".join(sorted(other for other, each in all_analyses().items() if plot in each.all_plots))
    raise RlmemError(f'fit: a plot of {plot} needs a result of {needed}, and "{name}" is of {kind}.')


def labelled_figure(
    spec: FigureSpec, arguments: Sequence[dict[str, Any]], labels: Mapping[str, str], mask: Mask
) -> Figure:
    """`arguments` are those of each plot, with its table or result."""

    def name_of(text: object) -> str:
        return labelled(mask.text(str(text)), labels)

    try:
        panels = [
            _named(panel, plot, name_of)
            for plot, given in zip(spec.panels, arguments, strict=True)
            for panel in _panels(plot, given, mask, name_of)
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
    if "data" not in arguments:
        require_drawable(plot.kind, arguments["fit"].kind, plot.arguments["fit"])
        if people := mask.columns.intersection([arguments.get("x"), *(arguments.get("lines") or ())]):
            raise RlmemError(f'{plot.kind} by "{min(people)}" would show IDs. Plot means by participant instead.')
        return function(**arguments | {"fit": mask.result(arguments["fit"])})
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
