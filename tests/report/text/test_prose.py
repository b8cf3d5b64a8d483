"""Sentences are checked against effects that were built into the data, and against means worked out here."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import rlmem
from pages import page_of
from rlmem.core.wording import alike
from rlmem.report.privacy import shareable
from rlmem.report.text import overview
from rlmem.report.text.exhibits import exhibits_of

LABELS = {"y": "Recall", "cue": "Cue", "load": "Load", "delay": "Delay", "x": "Surprise"}


@pytest.fixture(scope="module")
def data():
    """Recall is 1 higher after a loss than a gain, 1 lower under high load, rises with x, and nothing interacts."""
    cells = itertools.product(range(16), ["gain", "loss"], ["low", "high"], [-1, 1], range(2))
    rows = pd.DataFrame(cells, columns=["subject", "cue", "load", "x", "repeat"])
    rng = np.random.default_rng(1)
    # Errors that cancel within each cell leave every other effect at exactly 0.
    errors = np.repeat(rng.normal(size=len(rows) // 2), 2) * np.tile([1, -1], len(rows) // 2)
    people = 2 * rng.normal(size=16)[rows.subject]
    return rows.assign(y=5 + people + (rows.cue == "loss") - 1.0 * (rows.load == "high") + 0.5 * rows.x + errors)


def exhibit(result, labels=LABELS):
    return exhibits_of(rlmem.make_report({"Result": result}, labels=labels))["result1"]


def words(result, brief=True):
    shown = exhibit(result)
    return [re.split(r", (?:[\w ]+ =|[Ftχ]²?\()", each.text)[0] for each in (shown.brief if brief else shown.sentences)]


def test_a_t_test_tells_its_null_value_means_and_direction(data):
    people = data.groupby("subject").y.mean()
    (one,) = exhibit(rlmem.t_test(data, "y", mu=20, participant="subject")).brief
    assert one.text.startswith(
        f"Mean Recall (SD = {people.std():.2f}) was significantly lower than 20, M = {people.mean():.2f}, 95% CI"
    )
    noisy = data[data.repeat == 0]
    for levels, way in [(["gain", "loss"], "lower"), (["loss", "gain"], "higher")]:
        result = rlmem.t_test(noisy, "y", group="cue", levels=levels, participant="subject")
        first, second = (noisy[noisy.cue == level].groupby("subject").y.mean() for level in levels)
        assert (
            exhibit(result)
            .brief[0]
            .text.startswith(
                f"Mean Recall was significantly {way} for {levels[0]} (M = {first.mean():.2f}, SD = {first.std():.2f}) "
                f"than for {levels[1]} (M = {second.mean():.2f}, SD = {second.std():.2f})"
            )
        )
        assert exhibit(result).tables[0].note == "Participants: 16."


def test_a_difference_is_set_against_the_null_value_that_was_tested(data):
    result = rlmem.t_test(
        data[data.repeat == 0], "y", group="cue", levels=["loss", "gain"], participant="subject", mu=3
    )
    assert "was significantly lower than 3," in exhibit(result).brief[0].text


def test_a_test_of_ranks_takes_its_direction_from_the_ranks():
    scores = pd.DataFrame({"y": [0] * 31 + [1] * 29 + [0] * 60, "cue": ["gain"] * 60 + ["loss"] * 60})
    (sentence,) = exhibit(rlmem.rank_test(scores, "y", group="cue")).brief
    assert sentence.text.startswith("Recall was significantly higher for gain (Mdn = 0.00) than for loss (Mdn = 0.00)")


@pytest.mark.parametrize("settings", [{}, {"reference": {"cue": "loss"}}, {"contrasts": "sum"}])
def test_the_direction_of_a_factor_does_not_depend_on_its_coding(data, settings):
    cue, slope = words(rlmem.mixed_model("y ~ cue + x + (1 | subject)", data, **settings))
    assert cue.partition(" (with sum coding")[0] in (
        "Recall was significantly higher for loss than for gain",
        "Recall was significantly lower for gain than for loss",
    )
    assert slope == "Recall increased significantly with Surprise"


def test_numbered_contrasts_are_not_taken_for_numbered_levels(data):
    """With sum coding, the term `flag1` sets level 0 against level 1."""
    flagged = data.assign(flag=(data.cue == "loss").astype(int))
    (sentence,) = words(rlmem.mixed_model("y ~ factor(flag) + (1 | subject)", flagged, contrasts="sum"))
    assert sentence.startswith("Recall was significantly lower for flag = 0 than for flag = 1 (with sum coding")


def test_a_cell_mean_is_not_told_as_a_difference(data):
    told = words(rlmem.regression("y ~ 0 + cue", data, participant=False))
    assert len(told) == 2 and not any("than" in text or "increased" in text for text in told)


def test_a_main_effect_within_an_interaction_is_the_average_one(data):
    crossed = data.assign(y=data.y + 2 * data.x * (data.cue == "loss"))
    told = words(rlmem.regression("y ~ cue * x", crossed, participant=False))
    assert told[1:] == [
        "The main effect of Surprise on Recall was significant: on average, Recall increased with it",
        "The Cue × Surprise interaction on Recall was significant: the effect of Surprise was more positive for loss "
        "than for gain",
    ]


def test_a_main_effect_is_told_in_its_own_direction_and_not_that_of_its_coefficient(data):
    """A loss lowers recall by 1 at the reference level of load, and raises it by 3 at the other."""
    crossed = data.assign(y=data.y + (data.cue == "loss") * np.where(data.load == "high", -2, 2))
    fit = rlmem.mixed_model("y ~ cue * load + x + (1 | subject)", crossed)
    assert fit.table.set_index("term").estimate["cueloss"] == pytest.approx(-1)
    assert words(fit)[0] == "The main effect of Cue on Recall was significant: Recall was higher for loss than for gain"


def test_an_effect_at_the_zero_of_an_uncentred_predictor_says_so(data):
    fit = rlmem.regression("y ~ delay * x", data.assign(delay=data.repeat + 10), participant=False)
    assert "Surprise (at Delay = 0)" in " ".join(each.text for each in exhibit(fit).brief)


def test_a_two_way_outcome_names_the_event_that_became_likelier(data):
    choices = data.assign(y=np.where(data.y > data.groupby("subject").y.transform("mean"), "left", "right"))
    (sentence,) = words(rlmem.mixed_model("y ~ x + (1 | subject)", choices, family="binomial", success="right"))
    assert sentence == "Recall (the probability of “right”) decreased significantly with Surprise"


def test_what_follows_a_fit_is_told_with_its_levels(data):
    fit = rlmem.mixed_model("y ~ cue * x + (1 | subject)", data)
    gain, loss = data.groupby("cue").y.mean()
    (means,) = exhibit(rlmem.marginal_means(fit, "cue")).brief
    assert re.fullmatch(
        rf"Estimated Recall was {gain:.2f} .* for Cue = gain and {loss:.2f} .* for Cue = loss\.", means.text
    )
    assert words(rlmem.marginal_contrasts(fit, "cue")) == [
        "Estimated Recall was significantly lower for gain than for loss"
    ]
    assert (
        words(rlmem.simple_slopes(fit, "x", by="cue"))[1]
        == "Recall increased significantly with Surprise at Cue = loss"
    )


def test_without_findings_the_main_effects_are_summarised_and_nothing_is_claimed(data):
    fit = rlmem.mixed_model("y ~ cue * load * x + (1 | subject)", data)
    report = rlmem.make_report({"Recall": fit}, labels=LABELS)
    exhibits = exhibits_of(report)
    assert report.findings == []
    assert overview.outcome(report, exhibits) == "3 of the 7 tests found an effect."
    *effects, rest = overview.summary(report, exhibits)["result1"]
    assert [each.found for each in effects] == [True] * 3
    assert rest.text.startswith("There was no significant effect of Cue × Load, Cue × Surprise, Load × Surprise, or ")
    assert "upported<" not in page_of(report)


def test_a_doubted_fit_is_doubted_in_every_sentence(data):
    fit = rlmem.mixed_model("y ~ cue * load * x + (1 | subject)", data, contrasts="sum")
    doubted = rlmem.Result(table=fit.table, kind=fit.kind, summary=fit.summary | {"converged": False}, scale=fit.scale)
    assert all(each.text.endswith("The model did not converge.") for each in exhibit(doubted).brief)


def test_a_users_own_result_is_told_row_by_row():
    table = pd.DataFrame({"term": ["x"], "statistic": 2.5, "df": 30.0, "p": 0.018})
    assert (
        exhibit(rlmem.Result(table=table)).brief[0].text
        == "The result for Surprise was significant, t(30) = 2.50, p = .018."
    )


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.702, 0.682, 0.7204], ["0.70", "0.68", "0.72"]),
        ([0.062, 0.0041, 0.12], ["0.062", "0.004", "0.120"]),
        ([1.002, 1.001, 1.003], ["1.002", "1.001", "1.003"]),
        ([0.00012, -0.00031, 0.00055], ["0.00012", "-0.00031", "0.00055"]),
        ([0.5, np.nan, np.nan], ["0.50", "", ""]),
    ],
)
def test_an_estimate_and_its_limits_share_their_decimals(values, texts):
    assert alike(values) == texts


@pytest.mark.parametrize("levels", [["ann", "bob"], ["bob", "ann"]])
def test_pseudonyms_do_not_turn_a_difference_round(levels):
    rows = pd.DataFrame({"subject": ["ann"] * 20 + ["bob"] * 20, "y": np.r_[np.arange(20), np.arange(20) + 100]})
    report = rlmem.make_report({"Test": rlmem.t_test(rows, "y", group="subject", levels=levels)}, participant="subject")
    (sentence,) = exhibits_of(shareable(report))["result1"].brief
    way, first, second = re.search(
        r"(higher|lower) for anon\d+ \(M = ([\d.]+).*M = ([\d.]+), SD", sentence.text
    ).groups()
    assert (way == "higher") == (float(first) > float(second))


def test_a_count_among_measurements_has_no_decimals_and_an_interval_has_one_number_of_them():
    table = pd.DataFrame({"quantity": ["drift", "people"], "true": [204.9, 13.0], "recovered": [0.5, 4.0]})
    assert exhibit(rlmem.Result(table=table)).tables[0].printed.rows[1] == ["people", "13", "4"]
    table = pd.DataFrame({"median": [0.702, 168.8], "hdi_low": [0.682, 38.4], "hdi_high": [0.7204, 483.7]})
    assert exhibit(rlmem.Result(table=table)).tables[0].printed.rows[0] == ["0.70", "[0.68, 0.72]"]
