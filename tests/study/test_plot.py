import matplotlib
import pytest
from matplotlib.figure import Figure

import rlmem
from lab import lab_trials

TRIALS = lab_trials()


@pytest.fixture(scope="module")
def fit():
    return rlmem.mixed_model("old ~ points * trial + (1 | id)", TRIALS, "binomial")


def test_a_result_gives_its_usual_figure_and_leaves_matplotlib_as_it_was(fit, tmp_path):
    before = dict(matplotlib.rcParams.copy())
    figure = rlmem.plot(fit, labels={"points": "Reward"}, style={"width": "two_columns", "font_size": 9})
    figure.savefig(tmp_path / "figure.svg")
    assert isinstance(figure, Figure)
    assert figure.get_figwidth() == pytest.approx(175 / 25.4)
    assert figure.axes[0].xaxis.label.get_size() == 9
    assert ">Reward × trial<" in (tmp_path / "figure.svg").read_text(encoding="utf-8")
    assert "95% intervals" in figure._repr_html_()
    assert [key for key in before if key != "backend" and before[key] != matplotlib.rcParams[key]] == []


def test_it_draws_into_your_axes(fit):
    mine = Figure()
    left, right = mine.subplots(1, 2)
    assert rlmem.plot(fit, "predictions", x="trial", ax=right) is mine
    assert not left.has_data()
    assert [text.get_text() for text in right.get_legend().get_texts()] == ["0", "1"]
    assert "95% confidence" in right.get_label()
    with pytest.raises(rlmem.RlmemError, match="3 panels"):
        rlmem.plot(fit, "residuals", ax=left)


def test_a_reports_figure_is_drawn_by_name(fit):
    report = rlmem.make_report({"Memory": fit})
    assert rlmem.plot(report, "result1.figure").axes[0].get_xlabel() == "Odds ratio (95% CI)"


def test_where_selects_rows():
    (axes,) = rlmem.plot(TRIALS, "scatter", x="trial", y="rt", where='trial <= 5 & id == "anna"').axes
    assert axes.lines[0].get_xdata().tolist() == [1, 2, 3, 4, 5]


def test_ids_are_shown_only_when_asked_for():
    def names(**keys):
        (axes,) = rlmem.plot(TRIALS, "means", x="id", y="rt", **keys).axes
        return [label.get_text() for label in axes.get_xticklabels()]

    assert names()[:2] == ["anon01", "anon02"]
    assert names(pseudonyms=False)[:2] == ["anna", "boris"]


@pytest.mark.parametrize(
    ("source", "kind", "keys", "message"),
    [
        (TRIALS, None, {}, '"scatter"'),
        (TRIALS, "bar", {}, 'mean "bars"'),
        (TRIALS, "bars", {}, '"y" is missing'),
        (TRIALS, "bars", {"y": "rt", "colour": "left"}, 'mean "color"'),
        (TRIALS, "bars", {"y": "left"}, "must hold numbers"),
        (TRIALS, "bars", {"y": "rt", "y_limits": (1,)}, "y_limits"),
        (TRIALS, "bars", {"y": "rt", "style": {"widht": 80}}, 'mean "width"'),
        (TRIALS, "bars", {"y": "rt", "participant": "idd"}, 'no column "idd"'),
        (TRIALS, "bars", {"y": "rt", "ax": "left"}, "matplotlib axes"),
        (TRIALS.head(0), "bars", {"y": "rt"}, "nothing to draw"),
        (TRIALS, "residuals", {}, "result of an analysis"),
        ([1, 2], "histogram", {}, "not list"),
    ],
)
def test_mistakes_are_named(source, kind, keys, message):
    with pytest.raises(rlmem.RlmemError, match=message):
        rlmem.plot(source, kind, **keys)
