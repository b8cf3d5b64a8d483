"""One figure, from Python, with the keys of a study file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from rlmem.core.arguments import as_list
from rlmem.core.errors import RlmemError, require_choice, require_columns
from rlmem.core.own_result import tidied
from rlmem.core.registry import parameters_of
from rlmem.core.result import Result
from rlmem.pipeline.steps import Work
from rlmem.pipeline.table_step import Draft
from rlmem.report.analyses import facts_of
from rlmem.report.document import Document
from rlmem.report.figures.building import PLOTS, SUPPLIED, labelled_figure, require_font, require_row_keys
from rlmem.report.figures.pictures import SIMULATED_STAMP
from rlmem.report.figures.specs import FigureSpec, PlotSpec, StyleSpec
from rlmem.report.panel import Figure
from rlmem.report.privacy import Mask, shareable
from rlmem.report.pseudonyms import evident_id_columns, pseudonyms_of, require_known
from rlmem.study.file.keys import checked_arguments
from rlmem.study.file.read import described

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

OWN_KIND = "python:function"


def plot(
    source: Result | pd.DataFrame | Document,
    kind: str | Callable[..., object] | None = None,
    *,
    ax: Axes | Sequence[Axes] | None = None,
    labels: Mapping[str, str] | None = None,
    style: Mapping[str, Any] | None = None,
    participant: str | Sequence[str] = (),
    pseudonyms: bool = True,
    **keys: Any,
) -> matplotlib.figure.Figure:
    """Draw a result, a table, or one of a report's figures.

    Args:
        source: A result, a DataFrame or a `Report`.
        kind: A kind of panel, or a function as a study's Python panel; by default the result's usual figure. For a
            report, the name of one of its figures.
        ax: Your own axes to draw into, or a list with one for each panel. Their label is set to the caption.
        labels: Readable names for columns, terms and levels.
        style: The keys of a study's `[style]`, such as `{"width": "one_column"}`.
        participant: ID columns besides those that the result states, and those whose names say so.
        pseudonyms: False shows the real IDs.
        keys: Those of the panel in a study file, such as `x`, `facet` and `y_limits`.

    Returns:
        The figure of `ax`; or else a new one, whose `savefig` keeps its style and whose `caption` explains its marks.
    """
    from rlmem.report.figures.canvas.drawing import as_matplotlib, draw_into  # matplotlib is slow to import

    if isinstance(source, Document):
        if keys or labels or style:
            raise RlmemError("A report's figure is drawn as it was stored. Set its labels and style in the study.")
        figure = _stored(source, kind)
    elif isinstance(source, Result | pd.DataFrame):
        source = tidied(source) if isinstance(source, Result) else source
        mask = _mask(source, [*as_list(participant), *as_list(keys.get("group"))], pseudonyms)
        figure = _built(source, kind, keys, style or {}, labels or {}, mask)
    else:
        raise RlmemError(f"plot needs a result, a DataFrame or a report, not {type(source).__name__}.")
    if ax is None:
        return as_matplotlib(figure, SIMULATED_STAMP if isinstance(source, Document) and source.simulated else "")
    return draw_into(figure, list(np.ravel(np.array(ax, dtype=object))))


def usual_kind(result: Result) -> str:
    """The figure that a report would draw of it, or else the plot that says most."""
    facts = facts_of(result.kind)
    if facts.figure is not None and facts.figure.is_drawn_with(result.details):
        return facts.figure.plot
    if "densities" in result.details and "posteriors" in facts.plots:
        return "posteriors"
    if "winners" in result.details and "criteria" in facts.plots:
        return "criteria"
    for kind in ("parameters", "marginal", "learning_curves"):
        if kind in facts.plots:
            return kind
    return "coefficients" if {"term", "estimate", "ci_low", "ci_high"} <= set(result.table) else "overview"


def _stored(report: Document, name: Any) -> Figure:
    require_choice("the report's figures", name, report.figures)
    if not report.figures[name].panels:
        raise RlmemError(f'The figure "{name}" could not be made when the study was run.')
    return shareable(report).figures[name]


def _mask(source: Result | pd.DataFrame, stated: list[str], pseudonyms: bool) -> Mask:
    tables, results = ([], [source]) if isinstance(source, Result) else ([source], [])
    columns = {*stated, *evident_id_columns(tables, results), *(name for each in results for name in each.id_columns)}
    for table in tables:
        require_columns(table, stated)
    if results:
        require_known(stated, results)
    return Mask(columns, pseudonyms_of(tables, results, columns, stated=stated) if pseudonyms else {}).about(results)


def _built(
    source: Result | pd.DataFrame,
    kind: str | Callable[..., object] | None,
    keys: dict[str, Any],
    style: Mapping[str, Any],
    labels: Mapping[str, str],
    mask: Mask,
) -> Figure:
    caption = ""
    if kind is None and isinstance(source, Result):
        kind, usual = usual_kind(source), facts_of(source.kind).figure
        caption = usual.caption if usual and usual.plot == kind else ""
    if not callable(kind):
        require_choice("kind", kind, PLOTS)
    function = kind if callable(kind) else PLOTS[str(kind)]
    key = "fit" if "fit" in parameters_of(function) else "data"
    if key == "fit" and not isinstance(source, Result):
        raise RlmemError("This plot needs the result of an analysis, and not a table.")
    stated = {name: _as_in_a_file(value) for name, value in keys.items()}
    stated |= {"kind": OWN_KIND if callable(kind) else kind, key: "result"}
    try:
        panel, look = PlotSpec.model_validate(stated), StyleSpec.model_validate(_as_in_a_file(style))
    except ValidationError as error:
        raise RlmemError(described(error.errors()[0], StyleSpec)) from None
    require_font(look)
    require_row_keys(panel, key == "data")
    arguments = checked_arguments(function, panel.arguments, SUPPLIED) | {key: source}
    if key == "data":
        draft = Draft(source.table if isinstance(source, Result) else source, Work(id_columns=frozenset(mask.columns)))
        draft.select(panel.where)
        arguments["data"] = draft.data
    spec = FigureSpec(caption=caption, style=look, panels=[panel])
    return labelled_figure(spec, [arguments], labels, mask, {OWN_KIND: function})


def _as_in_a_file(value: Any) -> Any:
    """Tuples and arrays as lists, and NumPy's numbers as Python's."""
    if isinstance(value, Mapping):
        return {key: _as_in_a_file(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range | np.ndarray | pd.Index | pd.Series):
        return list(map(_as_in_a_file, value))
    return value.item() if isinstance(value, np.generic) else value
