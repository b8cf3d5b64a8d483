import numpy as np
import pytest

import rlmem
from after_fitting import R, fitted, table


def test_equals_bootmer_within_monte_carlo_error():
    (theirs,) = R["bootstrap"]
    result = rlmem.parametric_bootstrap(fitted(theirs["model"]), resamples=600, jobs=1)
    ours, se = result.table, np.array(theirs["se"])
    assert ours["term"].tolist()[5:] == ["sd((Intercept) | id)", "sd(x | id)", "cor((Intercept), x | id)", "sigma"]
    # With 600 draws the standard error is 3% for an SD, and 0.6% for the share of draws beyond a limit.
    assert ours["se"].to_numpy() == pytest.approx(se, rel=4 * 0.03)
    for limit, share in (("ci_low", 0.025), ("ci_high", 0.975)):
        assert (result.draws < theirs[limit]).mean().tolist() == pytest.approx([share] * 9, abs=3 * 0.0064)
        assert (result.draws < ours[limit].tolist()).mean().tolist() == pytest.approx([share] * 9, abs=0.002)
    tests = ours.dropna(subset="p")
    assert ((tests["p"] < 0.05) == (tests["ci_low"] * tests["ci_high"] > 0)).all()
    assert len(tests) == 6
    assert result.draws.shape == (600, 9)


@pytest.mark.parametrize("model", ["counts", "rate", "ordinal"])
def test_standard_errors_are_near_the_wald_ones(model):
    wald = fitted(model).table
    ours = rlmem.parametric_bootstrap(fitted(model), resamples=200, jobs=1).table.head(len(wald))
    assert ours["term"].tolist() == wald["term"].tolist()
    assert ours["se"].tolist() == pytest.approx(wald["se"].tolist(), rel=0.25)


def test_the_numbers_depend_on_the_seed_and_not_on_the_workers():
    one, several, other = (
        rlmem.parametric_bootstrap(fitted("logit"), resamples=100, seed=seed, jobs=jobs)
        for seed, jobs in ((5, 1), (5, 2), (6, 2))
    )
    assert one.draws.equals(several.draws)
    assert one.table.equals(several.table)
    assert not one.draws.equals(other.draws)
    assert "seed 5" in one.method


def rare_misses(misses):
    """A fit in which one level has so few misses that a simulation has none with a chance of about exp(-misses)."""
    data = table()
    rows = np.flatnonzero(data["cond"] == "c")
    data.loc[rows, "hit"] = 1
    data.loc[rows[::20][:misses], "hit"] = 0
    return rlmem.mixed_model("hit ~ cond + (1 | id)", data, "binomial")


def test_failed_resamples_are_counted_and_too_many_refused():
    result = rlmem.parametric_bootstrap(rare_misses(3), resamples=200)
    assert 0 < result.summary["failed"] == 200 - len(result.draws) <= 20
    assert f"{result.summary['failed']} of 200 resamples failed" in result.notes[0]
    assert "separation" in result.notes[0]
    with pytest.raises(rlmem.RlmemError, match="the limit is 10%"):
        rlmem.parametric_bootstrap(rare_misses(1), resamples=100)


@pytest.mark.parametrize("arguments", [{"resamples": 5}, {"resamples": 200.5}, {"seed": -1}, {"jobs": 0}])
def test_bad_settings_are_named(arguments):
    with pytest.raises(rlmem.RlmemError, match=f"^{next(iter(arguments))}: "):
        rlmem.parametric_bootstrap(fitted("logit"), **arguments)
