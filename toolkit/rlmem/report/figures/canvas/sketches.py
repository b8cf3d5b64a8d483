"""Recording what a user's function draws as plain data, and drawing that again."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.image import imread, imsave
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.transforms import AffineDeltaTransform, BboxTransformTo, Transform

from rlmem.core.errors import RlmemError
from rlmem.report.figures.canvas.fonts import fonts_for
from rlmem.report.figures.canvas.look import Grid, styled
from rlmem.report.panel import Bitmap, Outline, Shapes, Sketch, Style, Words

MOST_PARTS, MOST_PLACES = 5_000, 200_000
MOST_VECTOR_PLACES = 2_000
MAGNIFICATION = 300 / 72
MARGINS = 3.6  # above and below the axes, in lines of text


def record(function: Callable[[Axes], None], style: Style, grid: Grid, masked: Callable[[str], str]) -> Sketch:
    """What `function` draws in axes of a panel's size. All its text goes through `masked`."""
    with styled(style, fonts_for("", style.fonts)):
        height = grid.height + MARGINS * style.font_size / 72
        figure = Figure(figsize=(grid.width, height), dpi=72, layout="constrained", frameon=False)
        axes = figure.add_subplot()
        empty = len(axes.get_children())
        function(axes)
        if len(axes.get_children()) == empty and figure.axes == [axes]:
            raise RlmemError("the function drew nothing in `ax`. Call its methods, or pass ax=ax to seaborn or pandas.")
        names = [label.get_text() for each in figure.axes for label in each.get_xticklabels() + each.get_yticklabels()]
        texts = figure.findobj(Text)
        fonts = fonts_for("".join([*names, *(text.get_text() for text in texts)]), style.fonts)
        for text in texts:
            text.set_fontfamily(list(fonts.families))
        recorder = _Recorder(*figure.bbox.size, masked)
        figure.draw(recorder)
    return Sketch(float(figure.bbox.width), float(figure.bbox.height), recorder.parts)


def replay(sketch: Sketch, axes: Axes) -> None:
    """The sketch fills the axes, whose units become its points."""
    axes.set_axis_off()
    to_screen = axes.transData
    for order, part in enumerate(sketch.parts):
        if isinstance(part, Words):
            font: Any = {"size": part.size, "weight": part.weight, "style": part.slant, "color": part.colour}
            x, y = part.place
            axes.text(x, y, part.text, rotation=part.angle, rotation_mode="anchor", zorder=order, **font)
            continue
        artist: Any
        if isinstance(part, Bitmap):
            left, bottom, wide, tall = part.box
            pixels = imread(io.BytesIO(base64.b64decode(part.png)), format="png")
            artist = axes.imshow(pixels, extent=(left, left + wide, bottom, bottom + tall), aspect="auto")
        else:
            artist = axes.add_collection(_collection(part, to_screen), autolim=False)
        artist.set_zorder(order)
        if part.clip is not None:
            artist.set_clip_path(_path(part.clip), to_screen)
    axes.set(xlim=(0, sketch.width), ylim=(0, sketch.height))


def _collection(shapes: Shapes, to_screen: Any) -> PathCollection:
    collection = PathCollection(
        [_path(shapes.outline)],
        offsets=np.reshape(shapes.places, (-1, 2)),
        offset_transform=to_screen,
        facecolors=shapes.fills,
        edgecolors=shapes.strokes,
        linewidths=shapes.width,
        # Matplotlib multiplies the lengths of dashes by the width of the line.
        linestyles=[(0, [dash / shapes.width for dash in shapes.dashes])] if shapes.dashes and shapes.width else "-",
        hatch=shapes.hatch or None,
        rasterized=len(shapes.fills) > MOST_VECTOR_PLACES,
    )
    collection.set_transform(AffineDeltaTransform(to_screen))
    return collection


def _path(outline: Outline) -> Path:
    return Path(np.reshape(outline.points, (-1, 2)), outline.codes)


def _rounded(values: Any) -> list[float]:
    return (np.round(np.ravel(values).astype(float), 2) + 0.0).tolist()


def _vertices(path: Path, transform: Transform) -> tuple[Any, Any]:
    """In points and without gaps. The vertex that closes a shape means nothing, and is put at the first one."""
    cleaned: Any = path.cleaned(transform, remove_nans=True, curves=True, simplify=path.should_simplify)
    vertices, codes = cleaned.vertices[:-1].copy(), cleaned.codes[:-1]
    if len(codes):
        vertices[codes == Path.CLOSEPOLY] = vertices[0]
    return vertices, codes


def _clip(context: Any) -> Outline | None:
    path, transform = context.get_clip_path()
    if path is None or transform is None:
        if (box := context.get_clip_rectangle()) is None:
            return None
        path, transform = Path.unit_rectangle(), BboxTransformTo(box)
    vertices, codes = _vertices(path, transform)
    return Outline(_rounded(vertices), codes.tolist())


class _Recorder(RendererBase):
    """Matplotlib reduces markers, collections, meshes and mathematics to the three calls here."""

    def __init__(self, width: float, height: float, masked: Callable[[str], str]) -> None:
        super().__init__()
        self.size, self.masked = (width, height), masked
        self.parts: list[Shapes | Words | Bitmap] = []
        self.places = 0

    def draw_path(self, gc: Any, path: Path, transform: Transform, rgbFace: Any = None) -> None:
        vertices, codes = _vertices(path, transform)
        if not len(codes):
            return
        self.places += 1
        if len(self.parts) > MOST_PARTS or self.places > MOST_PLACES:
            raise RlmemError(
                f"the function draws more than {MOST_PARTS:,} different shapes or {MOST_PLACES:,} points. Draw a "
                "summary, or an image with imshow."
            )
        fill = "none" if rgbFace is None else to_hex(rgbFace, keep_alpha=True)
        if rgbFace is not None and gc.get_forced_alpha():
            fill = to_hex((rgbFace[:3], gc.get_alpha()), keep_alpha=True)
        new = Shapes(
            outline=Outline(_rounded(vertices - vertices[0]), codes.tolist()),
            places=_rounded(vertices[0]),
            fills=[fill],
            strokes=[to_hex(gc.get_rgb(), keep_alpha=True)],
            width=float(gc.get_linewidth()),
            dashes=[] if gc.get_dashes()[1] is None else _rounded(gc.get_dashes()[1]),
            hatch=gc.get_hatch() or "",
            clip=_clip(gc),
        )
        last, alike = self.parts[-1] if self.parts else None, ("outline", "width", "dashes", "hatch", "clip")
        if isinstance(last, Shapes) and all(getattr(last, name) == getattr(new, name) for name in alike):
            last.places.extend(new.places)
            last.fills.extend(new.fills)
            last.strokes.extend(new.strokes)
        else:
            self.parts.append(new)

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        if ismath:
            super().draw_text(gc, x, y, self.masked(s), prop, angle, ismath, mtext)
            return
        look = (float(prop.get_size()), to_hex(gc.get_rgb(), keep_alpha=True), prop.get_weight(), prop.get_style())
        self.parts.append(Words(self.masked(s), _rounded([x, y]), float(angle), *look))

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> tuple[float, float, float]:
        """Matplotlib rounds the box of a formula up to whole points, so that is measured at ten times its size."""
        times, large = 10 if ismath else 1, prop.copy()
        large.set_size(times * prop.get_size_in_points())
        width, height, descent = super().get_text_width_height_descent(s, large, ismath)
        return width / times, height / times, descent / times

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        file = io.BytesIO()
        imsave(file, np.ascontiguousarray(im[::-1]), format="png")
        box = _rounded([x, y, im.shape[1] / MAGNIFICATION, im.shape[0] / MAGNIFICATION])
        self.parts.append(Bitmap(base64.b64encode(file.getvalue()).decode(), box, _clip(gc)))

    def draw_gouraud_triangles(self, *_: Any) -> None:
        raise RlmemError('Gouraud shading cannot be stored. Use shading="auto".')

    def get_image_magnification(self) -> float:
        return MAGNIFICATION

    def get_canvas_width_height(self) -> tuple[float, float]:
        return self.size

    def flipy(self) -> bool:
        return False
