"""Crossed designs with many levels of both groups, of which few pairs meet."""

import numpy as np
import pandas as pd
import pytest

import rlmem
from mixed.studies import said
from rlmem.mixed.engine import linear
from rlmem.mixed.engine.algebra.cells import AllCells, FilledCells
from rlmem.mixed.fit import missing_slopes


def ratings(people, items, each):
    generator, person = np.random.default_rng(0), np.repeat(np.arange(people), each)
    item, x = generator.integers(items, size=len(person)), generator.normal(size=len(person))
    signal = generator.normal(size=people)[person] + generator.normal(0, 0.6, items)[item]
    return pd.DataFrame({"id": person, "item": item, "x": x, "y": signal + 0.3 * x + generator.normal(size=len(x))})


@pytest.mark.parametrize(("each", "kind"), [(6, FilledCells), (100, AllCells)])
def test_only_the_pairs_that_meet_are_kept_if_they_are_few(each, kind):
    fit = rlmem.mixed_model("y ~ x + (1 | id) + (1 | item)", ratings(200, 120, each))
    assert isinstance(fit.model.arrays.z.cells, kind)


def test_shuffled_rows_and_other_labels_change_nothing():
    data, formula = ratings(200, 120, 8), "y ~ x + (x | id) + (x | item)"
    other = data.assign(id=data["id"] * 7 % 200, item=-data["item"]).sample(frac=1, random_state=0)
    first, second = (rlmem.mixed_model(formula, each).table for each in (data, other))
    pd.testing.assert_frame_equal(first, second, rtol=1e-3)


def test_a_wide_balanced_design_has_the_df_of_the_analysis_of_variance(monkeypatch):
    monkeypatch.setattr(linear, "WIDE", 1)
    generator = np.random.default_rng(1)
    y = generator.normal(size=(12, 1)) + generator.normal(size=9) + generator.normal(size=(12, 9))
    data = pd.DataFrame({"id": np.repeat(range(12), 9), "item": np.tile(range(9), 12), "y": y.ravel()})
    residuals = y - y.mean(axis=0) - y.mean(axis=1, keepdims=True) + y.mean()
    squares = np.array([9 * y.mean(axis=1).var(ddof=1), 12 * y.mean(axis=0).var(ddof=1), -np.sum(residuals**2) / 88])
    row = rlmem.mixed_model("y ~ 1 + (1 | id) + (1 | item)", data).table.iloc[0]
    assert row.se**2 == pytest.approx(squares.sum() / y.size, rel=1e-4)
    assert row.df == pytest.approx(squares.sum() ** 2 / np.sum(squares**2 / [11, 8, 88]), rel=1e-4)


def test_a_slope_that_is_too_large_to_try_is_named(monkeypatch):
    data = ratings(30, 12, 20)
    data["y"] += data["x"] * np.random.default_rng(2).normal(0, 1, 12)[data["item"]] + 0.3 * data["x"]
    assert rlmem.mixed_model("y ~ x + (x | id) + (1 | item)", data).with_slopes
    monkeypatch.setattr(missing_slopes, "MOST_WORK", 0)
    monkeypatch.setattr(missing_slopes, "MOST_WORK_RATIO", 2)
    fit = rlmem.mixed_model("y ~ x + (x | id) + (1 | item)", data)
    assert not fit.with_slopes and said(fit, 'x may differ enough between the levels of "item"')
