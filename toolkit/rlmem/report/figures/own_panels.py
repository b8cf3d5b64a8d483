"""A panel that a function of the user's own draws."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import pandas as pd

from rlmem.core.result import Result
from rlmem.report.panel import Panel, Style
from rlmem.report.privacy import Mask


def shareable_arguments(arguments: Mapping[str, Any], mask: Mask) -> dict[str, Any]:
    """Copies with pseudonyms, so that whatever the function draws may be shared. A fitted model's data stay behind."""

    def shareable(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return mask.table(value).reset_index(drop=True).copy()
        if isinstance(value, Result):
            masked = mask.result(Result(**{field.name: getattr(value, field.name) for field in fields(Result)}))
            details = {name: table.reset_index(drop=True) for name, table in masked.details.items()}
            return copy.deepcopy(replace(masked, table=masked.table.reset_index(drop=True), details=details))
        return {key: shareable(each) for key, each in value.items()} if isinstance(value, dict) else value

    return {key: shareable(value) for key, value in arguments.items()}


def sketched(
    function: Callable[..., object],
    panel: Panel,
    panels: Sequence[Panel],
    style: Style,
    name_of: Callable[[object], str],
    mask: Mask,
) -> Panel:
    """`panel`, which is one of `panels`, with what the function draws. Its axes get the panel's keys and labels."""
    from rlmem.report.figures.canvas.curve_marks import GUIDE  # matplotlib is slow to import
    from rlmem.report.figures.canvas.look import grid_of
    from rlmem.report.figures.canvas.sketches import record

    def draw(axes: Any) -> None:
        function(ax=axes)
        axes.set_xlabel(panel.x_label or name_of(axes.get_xlabel()))
        axes.set_ylabel(panel.y_label or name_of(axes.get_ylabel()))
        if legend := axes.get_legend():
            for text in (legend.get_title(), *legend.get_texts()):
                text.set_text(name_of(text.get_text()))
        if panel.y_reference is not None:
            axes.axhline(panel.y_reference, **GUIDE)
        if panel.y_limits:
            axes.set_ylim(min(panel.y_limits[0], axes.dataLim.y0), max(panel.y_limits[1], axes.dataLim.y1))

    return replace(panel, sketch=record(draw, style, grid_of(panels, style), mask.text))
