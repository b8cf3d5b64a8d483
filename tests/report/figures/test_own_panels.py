"""Panels that a user's function draws, and a study's style."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageFilter

import rlmem
from lab import NAMES, append, contents, lab_trials
from rlmem.report.figures.canvas.fonts import fonts_for
from rlmem.report.figures.canvas.look import styled
from rlmem.report.panel import Style

CODE = """
def people(ax, data, column="rt"):
    means = data.groupby("id")[column].mean()
    ax.barh(means.index, means)
    ax.set_xlabel(column)

def terms(ax, fit):
    assert not hasattr(fit, "design")
    ax.plot(fit.table.term, fit.table.estimate)
    fit.table["estimate"] = 0

def broken(ax, data):
    ax.plot(data.nothing)

def idle(ax, data):
    pass

def blind(data):
    pass
"""
FIGURE = """
[style]
width = "one_column"
font = ["No such font", "DejaVu Serif"]
colors = { "1" = "#123456" }

[labels]
rt = "Response time"

[figures.mine]
style.font_size = 7
panels = [
  { kind = "mine.py:people", data = "trials", where = "trial > 4" },
  { kind = "mine.py:terms", fit = "recognition", title = "Terms" },
  { kind = "bars", data = "trials", x = "valence", y = "old", color = "valence", group = "id" },
]
"""


def everything(ax, data):
    # A layout would depend on the resolution at which text is measured.
    ax.figure.set_layout_engine(None)
    ax.set_position((0.25, 0.15, 0.55, 0.7))
    ax.yaxis.set_label_coords(-0.3, 0.5)
    points = ax.scatter(data.trial, data.rt, c=data.points, s=12, alpha=0.6)
    ax.plot([-20, 40, np.nan, 50, 120], [1, 2, 1, 1, 0.5], "--s", label="Line")
    ax.bar([20], [1], 10, hatch="//", facecolor="white", edgecolor="black")
    ax.imshow([[0, 1], [2, 3]], extent=(55, 75, 1.2, 2), aspect="auto")
    ax.set(xlim=(0, 80), ylim=(0.3, 2.5), yscale="log", ylabel=r"$\alpha^+$ rate", title="Title")
    ax.figure.colorbar(points, cax=ax.figure.add_axes((0.84, 0.15, 0.04, 0.7)))
    ax.legend()


def pixels(figure):
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=300)
    return np.array(Image.open(file).convert("RGB").filter(ImageFilter.BoxBlur(6)), dtype=float)


def test_a_stored_panel_looks_as_matplotlib_draws_it():
    data = lab_trials().head(80)
    replayed = rlmem.plot(data, everything)
    box = replayed.axes[0].get_position()
    with styled(Style(), fonts_for("", Style().fonts)):
        direct = Figure(figsize=replayed.get_size_inches() * box.size, layout="constrained")
        everything(direct.add_subplot(), data)
        expected = pixels(direct)
    replayed.set_size_inches(direct.get_size_inches())
    replayed.axes[0].set_position((0, 0, 1, 1))
    assert np.abs(pixels(replayed) - expected).max() < 60
    assert expected.min() < 80


def test_a_study_with_python_panels_renders_again_without_its_code(lab, tmp_path):
    (lab / "mine.py").write_text(CODE, encoding="utf-8")
    append(lab / "study.toml", FIGURE)
    assert rlmem.check_study(lab / "study.toml").summary["problems"] == 0
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out", jobs=1)
    assert report["recognition"].table.estimate.ne(0).all()
    assert "mine.py" in report.provenance.inputs.file.tolist()
    (lab / "mine.py").unlink()
    rlmem.save_report(rlmem.load_results(tmp_path / "out"), tmp_path / "again", jobs=1)
    first, again = contents(tmp_path / "out"), contents(tmp_path / "again")
    for name in ("manuscript/mine.svg", "manuscript/mine.pdf", "manuscript/mine.png", "figures/mine.a.svg"):
        assert first[name] == again[name]
    svg = first["manuscript/mine.svg"].decode()
    assert all(text in svg for text in ("anon07", "Response time", ">Terms<", ">C<", "#123456", "7px"))
    assert not any(f">{name}<" in svg for name in NAMES)
    assert b"DejaVuSerif" in first["manuscript/mine.pdf"]
    assert Image.open(io.BytesIO(first["manuscript/mine.png"])).width == int(85 / 25.4 * 300)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('figures.f.panels = [{ kind = "mine.py:broken", data = "memory" }]', "mine.py, line 13: AttributeError"),
        ('figures.f.panels = [{ kind = "mine.py:idle", data = "memory" }]', "drew nothing"),
        ('figures.f.panels = [{ kind = "mine.py:blind", data = "memory" }]', "an argument called ax"),
        ('figures.f.panels = [{ kind = "mine.py:people", data = "memory", colum = "rt" }]', 'mean "column"'),
        ('figures.f.panels = [{ kind = "mine.py:people", data = "memry" }]', 'mean "memory"'),
        ("style.fontsize = 8", 'mean "font_size"'),
        ('style.width = "wide"', '"one_column" or "two_columns"'),
        ('style.colors = ["bleu"]', "each colour"),
        ('style.font = "DejaVu Sanz"', 'mean "DejaVu Sans"'),
    ],
)
def test_check_finds_mistakes(lab, text, message):
    (lab / "mine.py").write_text(CODE, encoding="utf-8")
    study = lab / "study.toml"
    study.write_text(text + study.read_text(encoding="utf-8"), encoding="utf-8")
    assert message in " ".join(rlmem.check_study(study).table.query("level == 'problem'").message)
