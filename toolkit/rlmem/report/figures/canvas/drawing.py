"""A figure as a matplotlib Figure, in the user's own axes, or as files."""

import base64
import html
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from rlmem.core.errors import RlmemError
from rlmem.core.wording import count
from rlmem.report.figures.canvas.axes import LEGEND, draw_panels, series_of
from rlmem.report.figures.canvas.fonts import Fonts, fonts_for, lacking_font
from rlmem.report.figures.canvas.layout import DPI, lay_out, panel_id
from rlmem.report.figures.canvas.look import styled
from rlmem.report.panel import Figure, Style, Words

PLAIN_TEXT: Any = {"text.parse_math": False}  # a "$" in a user's label is a dollar sign
# Without a date, the same results give the same bytes.
SAVING: dict[str, dict[str, Any]] = {
    "svg": {"dpi": 200, "metadata": {"Date": None, "Creator": None}},
    "pdf": {"dpi": 300, "metadata": {"CreationDate": None}},
    "png": {"dpi": 300, "metadata": {"Software": None}, "pil_kwargs": {"compress_level": 3}},
}


class Files(NamedTuple):
    """`remark` says why a format is missing from `whole`."""

    panels: list[bytes]
    whole: dict[str, bytes]
    remark: str


class StyledFigure(matplotlib.figure.Figure):
    """A matplotlib Figure that is saved in its own style, with text as text and at 300 dpi. It has a `caption`."""

    def __init__(self, style: Style, fonts: Fonts, caption: str) -> None:
        super().__init__()
        self._style, self._fonts, self.caption = style, fonts, caption

    @contextmanager
    def styled(self) -> Iterator[None]:
        with styled(self._style, self._fonts), matplotlib.rc_context(PLAIN_TEXT):
            yield

    def savefig(self, fname: Any, **settings: Any) -> None:
        kind = settings.get("format") or str(fname).rpartition(".")[2].lower()
        if self._fonts.missing and kind != "svg":
            raise RlmemError(lacking_font(self._fonts.missing))
        with self.styled():
            super().savefig(fname, **settings)

    def show(self, warn: bool = True) -> None:
        """In a window or a notebook's cell, as `pyplot.show` does. Only now does pyplot learn of the figure."""
        from matplotlib import pyplot

        with self.styled():
            pyplot.figure(FigureClass=cast(Any, lambda **_: self))
            pyplot.show()

    def _repr_html_(self) -> str:
        picture = io.BytesIO()
        self.savefig(picture, format="svg")
        source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return f'<img src="{source}" width="{120 * self.get_figwidth():.0f}"><p>{html.escape(self.caption)}</p>'


def as_matplotlib(figure: Figure, stamp: str = "") -> StyledFigure:
    drawn = StyledFigure(figure.style, fonts_of(figure), figure.caption)
    with drawn.styled():
        lay_out(drawn, figure.panels, figure.style, stamp)
    return drawn


def draw_into(figure: Figure, axes: Sequence[Axes]) -> Any:
    """In the user's own fonts and layout. Returns their figure."""
    if not all(isinstance(each, Axes) for each in axes):
        raise RlmemError("ax must be matplotlib axes, or a list of them.")
    if len(axes) != len(figure.panels):
        raise RlmemError(f"ax: this plot has {count(len(figure.panels), 'panel')}, so give a list of as many axes.")
    if any(layer.mark == "curve" for panel in figure.panels for layer in panel.layers):
        raise RlmemError("ax: a specification curve needs a figure of its own.")
    with matplotlib.rc_context(PLAIN_TEXT):
        legends = draw_panels(figure.panels, [[each] for each in axes], figure.style)
        for each, panel, keys in zip(axes, figure.panels, legends, strict=True):
            each.set_label(figure.caption)
            if title := re.sub(r"^\([A-Z]+\) ?", "", panel.title):
                each.set_title(title)
            if keys:
                each.legend(list(keys.values()), list(keys), title=panel.legend or None, **LEGEND)
    return axes[0].get_figure(root=True)


def draw(figure: Figure, formats: Sequence[str], stamp: str = "") -> Files:
    """An SVG of each panel, and the whole figure as SVG and in `formats`.

    An SVG holds text as text, for the reader's own fonts. If no font here has some letter, it is the only format.
    """
    fonts = fonts_of(figure)
    with styled(figure.style, fonts), matplotlib.rc_context(PLAIN_TEXT):
        drawn = matplotlib.figure.Figure()
        frames = lay_out(drawn, figure.panels, figure.style, stamp)
        for axes in drawn.axes:
            _fix_ticks(axes)
        whole = {"svg": _with_usual_fonts(_saved(drawn, "svg"), fonts)}
        if not fonts.missing:
            whole |= {name: _saved(drawn, name) for name in formats}
    return Files(_cut(whole["svg"], frames), whole, lacking_font(fonts.missing) if formats and fonts.missing else "")


def fonts_of(figure: Figure) -> Fonts:
    texts = []
    for panel in figure.panels:
        texts += [panel.title, panel.x_label, panel.y_label, panel.legend, *panel.x_ticks, *panel.y_ticks]
        texts += series_of(panel)
        texts += [text for layer in panel.layers if "text" in layer.table for text in layer.table.text.unique()]
        texts += [part.text for part in panel.sketch.parts if isinstance(part, Words)] if panel.sketch else []
    return fonts_for("".join(map(str, texts)), figure.style.fonts)


def _fix_ticks(axes: Axes) -> None:
    """An axis finds and measures its ticks at each drawing. Handing them to the axes saves that for every format."""
    for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
        axis.get_majorticklabels()  # brings the ticks up to date
        if axis.get_major_formatter().get_offset():
            continue
        low, high = sorted(axis.get_view_interval())
        slack = 1e-9 * (high - low)
        ticks = [tick for tick in axis.get_major_ticks() if low - slack < tick.get_loc() < high + slack]
        for part in (axis.label, *(part for tick in ticks for part in (tick.tick1line, tick.label1))):
            axes.add_artist(part).set_clip_on(False)
        axis.set_visible(False)


def _saved(figure: matplotlib.figure.Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format=kind, **SAVING[kind])
    return picture.getvalue()


def _with_usual_fonts(svg: bytes, fonts: Fonts) -> bytes:
    """For a reader who lacks ours. Arial's letters are as wide as those of Liberation Sans, and narrower than most."""
    first, *others = (html.escape(repr(family), quote=False) for family in fonts.families)
    return svg.replace(
        ", ".join([first, *others]).encode(), ", ".join([first, "Arial", *others, "sans-serif"]).encode()
    )


def _cut(svg: bytes, frames: Sequence[Bbox]) -> list[bytes]:
    """Each panel's part of the whole picture, which takes a hundredth of the time of drawing it again."""
    if len(frames) == 1:
        return [svg]
    text = svg.decode()
    # A marker or a clipping path is defined where it is first used, and any panel may refer to it.
    definitions = re.compile(r"<defs>(.*?)</defs>", re.DOTALL)
    shared = "".join(definitions.findall(text))
    drawn = definitions.sub("", text).rpartition("</g>")[0]
    pieces = re.split(r'(?=<g id="panel\d+_\d")', drawn)[1:]
    height, pictures = max(frame.y1 for frame in frames), []
    for number, frame in enumerate(frames):
        own = "".join(piece for piece in pieces if piece.startswith(f'<g id="{panel_id(number)}_'))
        x, y, wide, tall = (f"{DPI * side:.2f}" for side in (frame.x0, height - frame.y1, frame.width, frame.height))
        pictures.append(
            '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
            f'width="{wide}pt" height="{tall}pt" viewBox="{x} {y} {wide} {tall}"><defs>{shared}</defs>'
            f'<rect x="{x}" y="{y}" width="{wide}" height="{tall}" fill="#fff"/>{own}</svg>'.encode()
        )
    return pictures
