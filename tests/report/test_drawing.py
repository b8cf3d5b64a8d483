"""Whatever a figure's text, all of it is drawn inside its own panel."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from rlmem.report.figures.drawing import WIDTH, draw
from rlmem.report.panel import Layer, Panel

pytestmark = pytest.mark.filterwarnings("error")

WORDS = ["PE", "×", "magnitude", "MEAN_RESPONSE_TIME", "WWWMMM", "illicit", "(ms)", "$5", "Änderung"]


def random_panel(random):
    def text(most):
        return " ".join(random.choice(WORDS, random.integers(1, most + 1)))

    names = [f"{text(4)} {number}" for number in range(random.integers(1, 9))]
    scale = 10.0 ** random.integers(-4, 7)
    points = pd.DataFrame({"x": range(len(names)), "y": random.normal(size=len(names)) * scale})
    labels = {"title": text(8), "x_label": text(6), "y_label": text(5)}
    if random.random() < 0.5:
        return Panel([Layer("points", points.assign(series=names))], legend=text(4), **labels)
    return Panel([Layer("points", points.assign(x=points.y, y=points.x))], y_ticks=names, **labels)


@pytest.mark.parametrize("seed", range(4))
def test_no_text_leaves_its_panel(seed, monkeypatch):
    random, outside, seen = np.random.default_rng(seed), [], []
    usual = Text.draw

    def measured(text, renderer):
        usual(text, renderer)
        if text.get_visible() and text.get_text():
            seen.append(text.get_text())
            box = text.get_window_extent(renderer)
            for frame in (text.get_figure(root=False).bbox, text.get_figure(root=True).bbox):
                if not all(frame.padded(0.5).contains(*corner) for corner in box.corners()):
                    outside.append(text.get_text())

    monkeypatch.setattr(Text, "draw", measured)
    draw([random_panel(random) for _ in range(3)], ["svg"], "Simulated data")
    assert seen.count("Simulated data") == 6
    assert outside == []
    assert not any("…" in text for text in seen)


def test_each_panel_has_a_picture_of_its_own_with_its_own_height():
    points = [Layer("points", pd.DataFrame({"x": [0, 1], "y": [0, 1]}))]
    panels = [Panel(points, title="short"), Panel(points, title="tall", y_ticks=[f"row {n}" for n in range(30)])]
    singles, whole = draw(panels, ["svg"])
    short, tall, both = (ElementTree.fromstring(svg) for svg in (*singles, whole["svg"]))

    def size(picture):
        return [float(picture.get(side).removesuffix("pt")) / 72 for side in ("width", "height")]

    assert [b"short" in svg for svg in singles] == [True, False]
    assert [b"tall" in svg for svg in singles] == [False, True]
    assert size(both) == pytest.approx([2 * WIDTH, size(tall)[1]])
    assert size(short)[0] == pytest.approx(WIDTH)
    assert size(short)[1] < size(tall)[1] / 2
