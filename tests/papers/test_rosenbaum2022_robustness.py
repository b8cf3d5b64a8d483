"""The paper's specification curves. All are planned, but only a few are fitted."""

import pytest

import rlmem
from rlmem.core.problems import Problems
from rlmem.papers import catalogue
from rlmem.study.file.read import read_study
from rlmem.study.loading import load_study
from rlmem.study.robustness.specifications import specifications

STUDY = catalogue.FOLDER / "rosenbaum2022" / "study.toml"
CHOICES = ["parameters", "priors", "value_reset", "zero_errors", "exclusions", "covariates", "random_effects"]


def reduced(shared, name, seed=None, **kept):
    """The curve with only the `kept` alternatives, and the first of every other choice."""
    curve = read_study(STUDY, Problems()).robustness[name]
    choices = {
        choice: {name: alternatives[name] for name in kept.get(choice, list(alternatives)[:1])}
        for choice, alternatives in curve.choices.items()
    }
    data = shared / "data" / "rosenbaum2022"
    found = rlmem.specification_curve(
        STUDY, analysis=curve.analysis, term=curve.term, choices=choices, data=data, seed=seed, jobs=1
    )
    assert found.table.converged.all()
    return found.table.set_index(list(kept))


def test_both_experiments_have_every_choice_and_hundreds_of_distinct_specifications():
    without_files = Problems(collect=True)
    planned = specifications(load_study(read_study(STUDY, Problems()), STUDY, None, without_files, {}))
    assert all(list(one.chosen) == CHOICES for one in planned)
    assert sum(one.curve == "experiment1" for one in planned) == 2 * 3 * 3 * 3 * 2 * 4
    assert sum(one.curve == "experiment2" for one in planned) == 4 * 3 * 2 * 3 * 2 * 4


def test_experiment_1_starts_from_the_printed_result(shared):
    table = reduced(
        shared,
        "experiment1",
        zero_errors=["as negative", "dropped"],
        exclusions=["none", "flagged fits", "choices within 0.2 s"],
    )
    assert table.statistic["as negative", "none"] == pytest.approx(3.45, abs=0.005)
    assert table.n[:, "none"].tolist() == [11_309, 11_309 - 2_918]
    assert table.n["as negative"].is_unique


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("experiment1", {"parameters": ["RSTD fit", "FourLR fit"], "priors": ["uniform"]}),
        ("experiment2", {"parameters": ["refitted"], "zero_errors": ["as negative", "dropped"]}),
    ],
)
def test_refits_at_a_bound_or_a_kink_do_not_depend_on_the_seed(shared, name, kept):
    one, *others = (reduced(shared, name, seed, **kept).statistic.tolist() for seed in (1, 2, 5))
    for other in others:
        assert one == pytest.approx(other, abs=1e-3)


def test_experiment_2_depends_on_the_reset_and_on_who_is_kept(shared):
    """The expected values are lme4's, at a tight tolerance."""
    table = reduced(
        shared,
        "experiment2",
        value_reset=["at trial 30", "never", "at each room"],
        exclusions=["as published", "rule reapplied"],
    )
    assert table.statistic["at trial 30", "as published"] == pytest.approx(2.17, abs=0.005)
    assert table.statistic["never"].tolist() == pytest.approx([1.69, 1.56], abs=0.005)
