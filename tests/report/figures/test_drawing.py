"""The layout of a figure, and its files."""

import io
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from PIL import Image

import rlmem
from rlmem.report.figures.canvas import fonts
from rlmem.report.figures.canvas.drawing import as_matplotlib, draw
from rlmem.report.panel import Figure, Layer, Panel, Style

pytestmark = pytest.mark.filterwarnings("error")

WORDS = ["PE", "×", "magnitude", "MEAN_RESPONSE_TIME", "WWWMMM", "illicit", "(ms)", "$5", "Änderung"]
POINTS = [Layer("points", pd.DataFrame({"x": [0, 1], "y": [0, 1]}))]
RARE = "\U00017000"  # Tangut


def random_panel(random):
    def text(most):
        return " ".join(random.choice(WORDS, random.integers(1, most + 1)))

    names = [f"{text(3)} {number}" for number in range(random.integers(1, 9))]
    scale = 10.0 ** random.integers(-6, 8)
    points = pd.DataFrame({"x": range(len(names)), "y": random.normal(size=len(names)) * scale})
    labels = {"title": f"(A) {text(8)}", "x_label": text(6), "y_label": text(5)}
    shape = random.integers(3)
    if shape == 0:
        return Panel([Layer("points", points.assign(x=points.y, series=names))], legend=text(4), **labels)
    if shape == 1:
        return Panel([Layer("points", points)], x_ticks=names, **labels)
    return Panel([Layer("points", points.assign(x=points.y, y=points.x))], y_ticks=names, **labels)


def size(svg):
    """In millimetres."""
    picture = ElementTree.fromstring(svg)
    return [float(picture.get(side).removesuffix("pt")) / 72 * 25.4 for side in ("width", "height")]


@pytest.mark.parametrize("seed", range(6))
def test_no_text_is_cut_off_or_runs_into_other_text(seed, monkeypatch):
    random, boxes, usual = np.random.default_rng(seed), [], Text.draw

    def measured(text, renderer):
        usual(text, renderer)
        if text.get_visible() and text.get_text():
            boxes.append((text.get_text(), text.get_window_extent(renderer).frozen()))

    monkeypatch.setattr(Text, "draw", measured)
    files = draw(Figure("", "", [random_panel(random) for _ in range(3)]), [], "Simulated data")
    frames = [np.array(ElementTree.fromstring(svg).get("viewBox").split(), dtype=float) for svg in files.panels]
    top = size(files.whole["svg"])[1] / 25.4 * 72

    def is_inside(box, x, y, wide, tall):
        return x - 0.5 < box.x0 and box.x1 < x + wide + 0.5 and y - 0.5 < top - box.y1 and top - box.y0 < y + tall + 0.5

    assert [text for text, _ in boxes].count("Simulated data") == 3
    assert [text for text, box in boxes if not any(is_inside(box, *frame) for frame in frames)] == []
    pairs = [(first, second) for at, first in enumerate(boxes) for second in boxes[:at]]
    assert [(a, b) for (a, one), (b, other) in pairs if one.padded(-0.5).overlaps(other)] == []
    assert not any("…" in text for text, _ in boxes)


def test_each_panel_has_a_whole_picture_of_its_own_with_its_own_height():
    many = [Layer("points", pd.DataFrame({"x": np.arange(900), "y": 1}))]
    panels = [Panel(many, title="short"), Panel(POINTS, title="tall", y_ticks=[f"row {n}" for n in range(30)])]
    (short, tall), whole, _ = draw(Figure("", "", panels), [])
    assert [(b"short" in svg, b"tall" in svg, b"<image" in svg) for svg in (short, tall)] == [
        (True, False, True),
        (False, True, False),
    ]
    assert size(whole["svg"]) == pytest.approx([175, size(tall)[1]], abs=0.01)
    assert size(short)[1] < size(tall)[1] / 2
    assert set(re.findall(rb'(?:href="|url\()#(\w+)', tall)) <= set(re.findall(rb'id="(\w+)"', tall))


@pytest.mark.parametrize(
    ("width", "panels", "millimetres"), [(None, 1, 85), (None, 3, 175), (85, 2, 85), (120, 1, 120)]
)
def test_every_format_has_the_width_asked_for(width, panels, millimetres):
    whole = draw(Figure("", "", [Panel(POINTS)] * panels, Style(width=width)), ["pdf", "png"]).whole
    picture = Image.open(io.BytesIO(whole["png"]))
    assert picture.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert picture.width == pytest.approx(millimetres / 25.4 * 300, abs=1)
    assert float(re.search(rb"MediaBox \[ 0 0 ([\d.]+)", whole["pdf"])[1]) == pytest.approx(millimetres / 25.4 * 72)
    assert size(whole["svg"])[0] == pytest.approx(millimetres)
    assert b"/FontFile2" in whole["pdf"]


def test_axes_line_up_whatever_their_labels():
    wide = [Layer("points", pd.DataFrame({"x": [0, 1], "y": [0, 50000]}))]
    panels = [Panel(POINTS, "A title " * 12), Panel(POINTS), Panel(wide, y_label="Time"), Panel(POINTS)]
    a, b, c, _ = (axes.get_position() for axes in as_matplotlib(Figure("", "", panels)).axes)
    assert (a.y0, a.y1, a.x0) == pytest.approx((b.y0, b.y1, c.x0))


def test_intervals_at_one_place_stand_side_by_side():
    data = pd.DataFrame({"x": [10, 10, 20, 20] * 3, "y": np.arange(12), "who": np.repeat(list("abc"), 4)})
    bars = rlmem.plot(data, "means", x="x", y="y", color="who").axes[0].collections
    places = [collection.get_segments()[0][0, 0] for collection in bars]
    assert all(0.5 < right - left < 2.5 for left, right in pairwise(places))
    assert np.mean(places) == pytest.approx(10)


def test_a_panel_with_no_room_is_refused():
    with pytest.raises(rlmem.RlmemError, match="fewer columns"):
        as_matplotlib(Figure("", "", [Panel(POINTS)] * 6, Style(width=60, columns=6)))


def test_a_letter_that_our_fonts_lack_is_taken_from_one_that_has_it(tmp_path, monkeypatch):
    pen = TTGlyphPen(None)
    pen.moveTo((100, 0)), pen.lineTo((500, 700)), pen.lineTo((900, 0)), pen.closePath()
    font, glyphs = FontBuilder(1000), {".notdef": TTGlyphPen(None).glyph(), "rare": pen.glyph()}
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord(RARE): "rare"})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 100)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Rare", "styleName": "Regular", "psName": "Rare-Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(tmp_path / "rare.ttf")
    monkeypatch.setattr(fontManager, "ttflist", list(fontManager.ttflist))
    monkeypatch.setattr(fonts, "findSystemFonts", lambda: [str(tmp_path / "rare.ttf")])
    pdf = draw(Figure("", "", [Panel(POINTS, x_label=f"Age {RARE}")]), ["pdf"]).whole["pdf"]
    assert b"Rare-Regular" in pdf
    assert b"LastResort" not in pdf


def test_no_file_shows_boxes_for_letters(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "findSystemFonts", list)
    figure = Figure("", "", [Panel(POINTS, x_label=RARE)])
    files = draw(figure, ["pdf", "png"])
    assert list(files.whole) == ["svg"]
    assert RARE in files.whole["svg"].decode()
    assert RARE in files.remark
    with pytest.raises(rlmem.RlmemError, match="No installed font"):
        as_matplotlib(figure).savefig(tmp_path / "figure.pdf")


def test_show_hands_the_figure_to_pyplot(monkeypatch):
    from matplotlib import pyplot

    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    figure = rlmem.plot(pd.DataFrame({"a": [1, 2, 3, 4], "b": [2, 3, 5, 4]}), "scatter", x="a", y="b")
    figure.show()
    pyplot.close(figure)
    assert shown == [figure]
