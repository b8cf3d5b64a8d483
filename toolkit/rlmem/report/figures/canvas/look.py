"""A figure's style as matplotlib's settings, and as a grid of panels."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.rcsetup import cycler

from rlmem.report.figures.canvas.fonts import Fonts, quiet_substitutions
from rlmem.report.figures.specs import WIDTHS
from rlmem.report.panel import Panel, Style

MILLIMETRES = 25.4  # in an inch
NARROWEST, LOWEST, HIGHEST = 40, 28, 62  # mm: the width of a panel, and the height of its axes
PAGE = 225  # mm
SETTINGS: dict[str, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": "medium",
    "axes.formatter.limits": (-9, 12),  # a power of ten in the corner is easy to miss
    "axes.formatter.useoffset": False,
    "font.sans-serif": ["Arial", "Helvetica"],
    "legend.frameon": False,
    "patch.linewidth": 0.7,
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "rlmem",
    "text.hinting": "no_hinting",  # so that text is equally wide in every format
    **{f"{axis}tick.major.{name}": size for axis in "xy" for name, size in (("size", 2.5), ("width", 0.6), ("pad", 2))},
}


class Grid(NamedTuple):
    """The number of panels in a row; and in inches, the width of each and the usual height of its axes."""

    columns: int
    width: float
    height: float


def grid_of(panels: Sequence[Panel], style: Style) -> Grid:
    whole = style.width or WIDTHS["two_columns"]
    columns = min(len(panels), style.columns or _columns(panels, whole))
    width = (whole if style.width or columns > 1 else WIDTHS["one_column"]) / columns
    on_one_page = PAGE / math.ceil(len(panels) / columns) - 7.5 * style.font_size * MILLIMETRES / 72
    height = style.panel_height or max(LOWEST, min(HIGHEST, 14 + 0.35 * width, on_one_page))
    return Grid(columns, width / MILLIMETRES, height / MILLIMETRES)


def _columns(panels: Sequence[Panel], width: float) -> int:
    """As few as will keep the figure on one page. Names along the y axis, and diagrams, need a column's width."""
    count, full_columns = len(panels), max(1, int(width / 80))
    if any(panel.y_ticks or not panel.layers or panel.layers[0].mark == "paths" for panel in panels):
        return full_columns
    if full_columns == 1:
        usual = 1 if count <= 3 else 2
    elif count > 8:
        usual = 3 if count % 4 else 4
    else:
        usual = 3 if count == 3 else 2
    return max(1, min(usual, int(width / NARROWEST)))


@contextmanager
def styled(style: Style, fonts: Fonts) -> Iterator[None]:
    """Within this, matplotlib draws in the figure's style, whatever the user's own settings."""
    own = {
        "font.family": list(fonts.families),
        "font.size": style.font_size,
        "lines.linewidth": style.line_width,
        "lines.markersize": style.point_size,
        "axes.prop_cycle": cycler(color=style.colors),
        # Editors can change text of type 42, but matplotlib embeds only TrueType fonts rightly as such.
        "pdf.fonttype": 42 if fonts.truetype else 3,
    }
    with matplotlib.style.context(["default", SETTINGS | own]), warnings.catch_warnings(), quiet_substitutions():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # see Fonts.missing
        yield
