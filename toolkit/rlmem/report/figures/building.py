"""From the plots that a figure asks for to labelled panels, with pseudonyms in place of IDs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from rlmem.core.arguments import as_list
from rlmem.core.columns import with_columns
from rlmem.core.errors import RlmemError, require_columns, suggest
from rlmem.core.registry import Analysis, settings_taken
from rlmem.core.result import SIMPLE_EFFECTS, Result
from rlmem.core.seeds import DEFAULT_SEED
from rlmem.core.wording import label
from rlmem.report.analyses import all_analyses, find_analysis
from rlmem.report.figures import (
    check_plots,
    data_plots,
    meta_plots,
    people_plots,
    population_plots,
    posterior_plots,
    prediction_plots,
    resampling_plots,
    result_plots,
)
from rlmem.report.figures.data_plots import MOST_FACETS, require_order
from rlmem.report.figures.own_panels import shareable_arguments, sketched
from rlmem.report.figures.specs import FigureSpec, PlotSpec, StyleSpec
from rlmem.report.panel import Figure, Layer, Panel, panel_letter
from rlmem.report.privacy import Mask
from rlmem.report.text.labels import labelled
from rlmem.report.text.names import Names
from rlmem.report.text.prose.models import settings_of

PLOTS: dict[str, Callable[..., list[Panel]]] = {
    "scatter": data_plots.scatter,
    "means": data_plots.means,
    "bars": people_plots.bars,
    "raincloud": people_plots.raincloud,
    "trace": data_plots.trace,
    "boxes": data_plots.boxes,
    "histogram": data_plots.histogram,
    "spreads": data_plots.spreads,
    "matrix": data_plots.matrix,
    "overview": result_plots.overview,
    "coefficients": result_plots.coefficients,
    "predictions": prediction_plots.predictions,
    "marginal": prediction_plots.marginal,
    "residuals": check_plots.residuals,
    "two_lines": result_plots.two_lines,
    "forest": meta_plots.forest,
    "roc": result_plots.roc,
    "paths": result_plots.paths,
    "permutations": resampling_plots.permutations,
    "influence": resampling_plots.influence,
    "posterior_draws": resampling_plots.posterior_draws,
    "power": resampling_plots.power,
    "parameters": people_plots.parameters,
    "effects": population_plots.effects,
    "learning_curves": check_plots.learning_curves,
    "posteriors": posterior_plots.posteriors,
    "differences": posterior_plots.differences,
    "curves": posterior_plots.curves,
    "criteria": posterior_plots.criteria,
}
OF_ANY_RESULT = ("coefficients", "overview")
# Arguments that a plot gets if it has them. They are no keys of a study file.
SUPPLIED = ("ax", "all_rows", "facet", "order", "name_of")


@dataclass(frozen=True)
class Context:
    """What all plots of a figure have in common. `own` holds the user's functions, by the `kind` that names them."""

    labels: Mapping[str, str]
    mask: Mask
    own: Mapping[str, Callable[..., object]]
    seed: int

    def name_of(self, text: object) -> str:
        return labelled(self.mask.text(str(text)), self.labels)


def usual_figure_name(analysis: str) -> str:
    return f"{analysis}.figure"


def usual_figure(name: str, analysis: Analysis, title: str, given: Collection[str]) -> FigureSpec | None:
    if analysis.figure is None or not analysis.figure.is_drawn_with(given):
        return None
    panel = PlotSpec.model_validate({"kind": analysis.figure.plot, "fit": name})
    return FigureSpec(title=f"{title}: figure", caption=analysis.figure.caption, panels=[panel])


def require_drawable(plot: str, kind: str, name: str) -> None:
    """Refuse a plot that a result of this kind cannot give. One of the user's own may give any."""
    analysis = find_analysis(kind)
    if analysis is None or plot in OF_ANY_RESULT or plot in analysis.all_plots:
        return
    needed = " or ".join(sorted(other for other, each in all_analyses().items() if plot in each.all_plots))
    raise RlmemError(f'fit: a plot of {plot} needs a result of {needed}, and "{name}" is of {kind}.')


def require_font(style: StyleSpec) -> None:
    if not style.font:
        return
    from rlmem.report.figures.canvas.fonts import font_names, installed  # matplotlib is slow to import

    if not installed(style.font):
        raise RlmemError(
            f'font: "{style.font[0]}" is not installed. Install it, or list a second choice after it. '
            + suggest(style.font[0], font_names())
        )


def require_row_keys(plot: PlotSpec, has_data: bool) -> None:
    if not has_data and (plot.where or ((plot.facet or plot.order) and plot.kind != "predictions")):
        raise RlmemError("where, facet and order apply to rows of data, which this plot does not have.")


def labelled_figure(
    spec: FigureSpec,
    arguments: Sequence[dict[str, Any]],
    labels: Mapping[str, str],
    mask: Mask,
    own: Mapping[str, Callable[..., object]] | None = None,
    seed: int = DEFAULT_SEED,
) -> Figure:
    """`arguments` are those of each plot, with its table or result."""
    context = Context(labels, mask, own or {}, seed)
    style = spec.style.resolved(context.name_of)
    try:
        made = [
            (_named(_grouped(panel, plot, number), plot, _about(plot, given, context).name_of), function)
            for number, (plot, given) in enumerate(zip(spec.panels, arguments, strict=True))
            for panel, function in _panels(plot, given, context)
        ]
    except RlmemError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise RlmemError(f"these values cannot be drawn ({type(error).__name__}: {error}).") from error
    # A user's function draws at its panel's size, which depends on how many there are.
    panels = [panel for panel, _ in made]
    panels = [
        sketched(function, panel, panels, style, context.name_of, mask) if function else panel
        for panel, function in made
    ]
    if len(panels) > 1:
        panels = [
            replace(panel, title=f"({panel_letter(at)}) {panel.title}".strip()) for at, panel in enumerate(panels)
        ]
    return Figure(spec.title, " ".join([spec.caption, *map(mask.text, _explanations(panels))]).strip(), panels, style)


def _about(plot: PlotSpec, arguments: Mapping[str, Any], context: Context) -> Context:
    """A result's terms and parameters are named as in its table."""
    if not isinstance(fit := arguments.get("fit"), Result):
        return context
    held = {name: table for name, table in fit.details.items() if name == SIMPLE_EFFECTS}
    shown = context.mask.result(replace(fit, details=held))
    names = Names(context.labels, shown)
    settings = settings_of(shown, names) if plot.kind == "coefficients" else {}
    return replace(context, labels=names.labels | {term: names(term) + text for term, text in settings.items()})


def _explanations(panels: Sequence[Panel]) -> list[str]:
    """Each of the panels' notes once, after the letters of those that it holds for. Those for all come first."""
    notes: dict[tuple[int, ...], list[str]] = {}
    for note in dict.fromkeys(note for panel in panels for note in panel.notes):
        notes.setdefault(tuple(at for at, panel in enumerate(panels) if note in panel.notes), []).append(note)
    return [
        " ".join(notes[places] if len(places) == len(panels) else [f"{_letters(places)}:", *notes[places]])
        for places in sorted(notes, key=lambda places: (len(places) < len(panels), places[0], -len(places)))
    ]


def _letters(places: Sequence[int]) -> str:
    if len(places) > 2 and places[-1] - places[0] == len(places) - 1:
        return f"{panel_letter(places[0])} to {panel_letter(places[-1])}"
    return ", ".join(map(panel_letter, places))


def _panels(plot: PlotSpec, arguments: dict[str, Any], context: Context) -> list[tuple[Panel, Callable | None]]:
    """Each panel, and the user's function if one has yet to draw it."""
    function: Any = context.own[plot.kind] if plot.is_own else PLOTS[plot.kind]
    if plot.is_own:
        arguments = shareable_arguments(arguments, context.mask)
    elif "data" in arguments:
        arguments = arguments | {"data": context.mask.table(arguments["data"])}
    else:
        arguments = arguments | {"fit": _masked_fit(plot, arguments, context.mask)}
    supplied = {"seed": context.seed, "facet": plot.facet, "order": plot.order, "name_of": context.name_of}
    parts: list[tuple[str, dict[str, Any]]] = [("", {})]
    if "data" in arguments:
        data = _in_order(arguments["data"], plot.order)
        parts = [(title, {"data": rows}) for title, rows in _facets(data, plot.facet, context.name_of)]
        supplied["all_rows"] = data
    if plot.is_own:
        arguments = settings_taken(function, {"seed": context.seed}) | arguments
        return [(Panel([], title), partial(function, **arguments | rows)) for title, rows in parts]
    arguments = settings_taken(function, supplied) | arguments
    return [
        (replace(panel, title=title or panel.title), None)
        for title, rows in parts
        for panel in function(**arguments | rows)
    ]


def _masked_fit(plot: PlotSpec, arguments: dict[str, Any], mask: Mask) -> Result:
    """A fitted model keeps its data, so a plot that reads them must leave its ID columns alone."""
    fit, lines = arguments["fit"], arguments.get("lines")
    require_drawable(plot.kind, fit.kind, plot.arguments["fit"])
    named = [arguments.get("x"), plot.facet, *(lines if isinstance(lines, Mapping) else as_list(lines))]
    if people := mask.columns.intersection(named):
        raise RlmemError(f'{plot.kind} by "{min(people)}" would show IDs. Plot means by participant instead.')
    return replace(mask.result(fit), id_columns=(*fit.id_columns, *mask.columns))


def _in_order(data: pd.DataFrame, order: Mapping[str, Sequence[object]]) -> pd.DataFrame:
    require_columns(data, order)
    ordered = {}
    for column, levels in order.items():
        values, wanted = data[column].map(label, na_action="ignore"), list(dict.fromkeys(map(label, levels)))
        require_order(column, values.dropna().unique(), levels)
        ordered[column] = pd.Categorical(values, wanted, ordered=True)
    return with_columns(data, ordered) if ordered else data


def _facets(data: pd.DataFrame, facet: str | None, name_of: Callable[[object], str]) -> list[tuple[str, pd.DataFrame]]:
    if facet is None:
        return [("", data)]
    require_columns(data, [facet])
    facets = data.groupby(facet, observed=True)
    if not 0 < len(facets) <= MOST_FACETS:
        raise RlmemError(f'facet: "{facet}" has {len(facets)} values; a figure has room for 1 to {MOST_FACETS}.')
    return [(f"{name_of(facet)}: {name_of(label(level))}", rows) for level, rows in facets]


def _grouped(panel: Panel, plot: PlotSpec, number: int) -> Panel:
    """Facets share their ranges, as do the predictions of one model. A trace's facets may be different trials."""
    if plot.kind == "predictions":
        return replace(panel, y_group=f"{plot.arguments['fit']} {plot.y_limits}" if plot.share_y else "")
    if not plot.facet and plot.kind != "marginal":
        return panel
    group = f"plot {number + 1}"
    return replace(panel, x_group="" if plot.kind == "trace" else group, y_group=group if plot.share_y else "")


def _named(panel: Panel, plot: PlotSpec, name_of: Callable[[object], str]) -> Panel:
    changes: dict[str, Any] = {
        "layers": [Layer(layer.mark, _named_table(layer.table, name_of)) for layer in panel.layers],
        "title": ", ".join(map(name_of, filter(None, [plot.title, panel.title]))),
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
