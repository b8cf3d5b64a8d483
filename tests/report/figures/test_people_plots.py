import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rlmem
from rlmem.report.figures.building import labelled_figure
from rlmem.report.figures.people_plots import bars, raincloud
from rlmem.report.figures.specs import FigureSpec
from rlmem.report.privacy import Mask

RANDOM = np.random.default_rng(2)
TRIALS = pd.DataFrame({"id": RANDOM.integers(10, size=400), "cue": RANDOM.choice(["gain", "loss"], 400)})
TRIALS = TRIALS.assign(y=RANDOM.random(400), age=np.where(TRIALS.id < 4, "old", "young"))


def tables(panel):
    return {layer.mark: layer.table for layer in panel.layers}


@pytest.mark.parametrize("plot", [bars, raincloud])
@pytest.mark.parametrize("seed", [0, 1])
def test_means_and_intervals_are_over_people_in_any_order_of_rows(plot, seed):
    drawn = tables(plot(TRIALS.sample(frac=1, random_state=seed), "y", "age", "cue", "id")[0])
    people = TRIALS.groupby(["age", "cue", "id"]).y.mean()
    tests = [stats.ttest_1samp(cell, 0).confidence_interval() for _, cell in people.groupby(["age", "cue"])]
    np.testing.assert_allclose(drawn["errors"].sort_values("x")[["low", "high"]], tests)
    np.testing.assert_allclose(np.sort(drawn["dots"].y), np.sort(people))


@pytest.mark.parametrize("keys", [{"x": "cue"}, {"x": "age", "color": "cue"}, {"x": "cue", "color": "age"}])
def test_lines_join_each_persons_own_points(keys):
    links = tables(bars(TRIALS, "y", group="id", **keys)[0])["links"]
    people = TRIALS.pivot_table("y", "id", "cue").sort_values("gain")
    np.testing.assert_allclose(links.sort_values("y")[["y", "y_end"]], people)


def test_columns_of_a_wide_table_are_paired_by_row():
    wide = pd.DataFrame({"a": [1.0, 2, 3], "b": [4, np.nan, 6]}, index=[7, 7, 7])
    links = tables(bars(wide, ["a", "b"])[0])["links"]
    assert links.sort_values("y")[["y", "y_end"]].to_numpy().tolist() == [[1, 4], [3, 6]]


def test_a_cloud_is_the_density_within_the_data():
    cloud = tables(raincloud(TRIALS, "y")[0])["cloud"]
    density = stats.gaussian_kde(TRIALS.y)(cloud.y)
    np.testing.assert_allclose(cloud.width / cloud.width.max(), density / density.max())
    assert (cloud.y.min(), cloud.y.max()) == (TRIALS.y.min(), TRIALS.y.max())


def test_facets_share_their_ranges_categories_and_colours():
    data = TRIALS.assign(y=TRIALS.y + 10 * (TRIALS.age == "old")).query("age == 'young' or cue == 'loss'")
    keys = {"x": "cue", "y": "y", "color": "cue", "facet": "age"}
    old, young = rlmem.plot(data, "means", **keys).axes
    assert old.get_ylim() == young.get_ylim()
    assert [label.get_text() for label in old.get_xticklabels()] == ["gain", "loss"]
    assert old.lines[0].get_xdata().tolist() == [1]
    assert old.lines[0].get_color() == young.lines[1].get_color() != young.lines[0].get_color()
    old, young = rlmem.plot(data, "means", share_y=False, **keys).axes
    assert old.get_ylim()[0] > young.get_ylim()[1]


def test_facets_of_a_histogram_share_their_bins():
    old, young = rlmem.plot(TRIALS, "histogram", x="y", facet="age").axes
    assert [bar.get_x() for bar in old.patches] == [bar.get_x() for bar in young.patches]


def test_levels_stand_in_the_order_given():
    (axes,) = rlmem.plot(TRIALS, "bars", x="age", y="y", order={"age": ["young", "old"]}).axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["young", "old"]
    assert axes.patches[0].get_height() == pytest.approx(TRIALS.y[TRIALS.age == "young"].mean())
    with pytest.raises(rlmem.RlmemError, match='lacks "old"'):
        rlmem.plot(TRIALS, "bars", x="age", y="y", order={"age": ["young"]})


def test_a_caption_says_once_what_each_panels_marks_are():
    plots = [{"kind": kind, "x": "cue", "y": "y"} for kind in ("bars", "means", "means", "means")]
    spec = FigureSpec(caption="Mine.", panels=plots)
    figure = labelled_figure(spec, [{"data": TRIALS, "x": "cue", "y": "y"}] * 4, {}, Mask((), {}))
    assert figure.caption == (
        "Mine. A: Bars are means, with 95% confidence intervals; points are the table’s rows. "
        "B to D: Points are means over rows, with one standard error."
    )
