import re

import numpy as np
import pandas as pd
import pytest

import rlmem
from lab import append, edit
from pages import opened, page_of
from rlmem.core.result import Scale
from rlmem.core.wording import format_p
from rlmem.learning.hierarchical.group_tables import POSTERIOR
from rlmem.report.document import Finding
from rlmem.report.text import tables
from rlmem.report.text.sentences import judge

LEVELS = ["<5 s", "A&B", "Größe", "$x$ <script>fail()</script>"]


def one_term(estimate, p, **summary):
    row = {"term": ["x"], "estimate": estimate, "se": 0.1, "statistic": estimate / 0.1, "df": np.inf, "p": p}
    return rlmem.Result(
        table=pd.DataFrame(row | {"ci_low": estimate - 0.2, "ci_high": estimate + 0.2}), summary=summary
    )


def test_users_text_is_shown_literally_and_every_note_appears(lab, tmp_path, browser):
    memory = pd.read_csv(lab / "raw/memory.csv")
    memory.assign(kind=LEVELS * 240, old=memory.old.mask(memory.index < 3)).to_csv(lab / "raw/memory.csv", index=False)
    edit(lab / "study.toml", "old ~ size", "old ~ kind + size")
    edit(lab / "study.toml", "Our study", "<b>Ours</b> {{ 1 + 1 }}")
    append(lab / "study.toml", '[figures.f]\npanels = [{ kind = "means", data = "memory", x = "kind", y = "rt" }]')
    report = rlmem.run_study(lab / "study.toml", tmp_path / "out")
    with opened(browser, tmp_path / "out/report.html") as page:
        assert page.inner_text("h1") == "<b>Ours</b> {{ 1 + 1 }}"
        text = page.text_content("#r-recognition")
        assert all(level in text for level in LEVELS)
        assert all(note in text for note in report["recognition"].notes)
        assert "< .001" in text
        assert not re.search(r"p = \.?0\.?000", page.text_content("main"))
    assert "A&amp;B" in (tmp_path / "out/figures/f.svg").read_text(encoding="utf-8")


def test_a_logit_table_has_odds_ratios_under_their_own_heading():
    result = rlmem.Result(table=one_term(np.log(2), 0.00002).table, scale=Scale(link="logit", coefficients=True))
    printed = tables.main_table(result, str)
    cells = dict(zip(printed.headings, printed.rows[0], strict=True))
    assert (cells["Log odds"], cells["Odds ratio"], cells["z"], cells["p"]) == ("0.693", "2.000", "6.93", "< .001")
    assert cells["95% CI of OR"] == f"[{2 * np.exp(-0.2):.3f}, {2 * np.exp(0.2):.3f}]"


def test_each_interval_follows_the_number_that_it_belongs_to():
    table = one_term(0.35, 0.2).table.assign(odds_ratio=1.419, odds_ratio_low=1.162, odds_ratio_high=1.733)
    (row,) = tables.main_table(rlmem.Result(table=table), str).rows
    assert row == ["x", "0.350", "0.100", "[0.150, 0.550]", "3.50", ".200", "1.419", "[1.162, 1.733]"]


@pytest.mark.parametrize(("p", "text"), [(0.00002, "< .001"), (0.001, ".001"), (0.0364, ".036"), (0.9999, "> .999")])
def test_p_values(p, text):
    assert format_p(p) == text


@pytest.mark.parametrize(
    ("result", "status"),
    [
        (one_term(0.5, 0.01), "Supported"),
        (one_term(-0.5, 0.01), "Contradicted"),
        (one_term(0.5, 0.06), "Not supported"),
        (one_term(0.5, 0.01, converged=False), "Undecided"),
        (one_term(np.nan, np.nan), "Undecided"),
    ],
)
def test_the_data_decide_a_claims_label(result, status):
    assert judge(Finding("claim", "fit", "x", "positive"), result).status == status


@pytest.mark.parametrize(
    ("low", "high", "converged", "status"),
    [
        (0.1, 0.5, True, "Supported"),
        (-0.5, -0.1, True, "Contradicted"),
        (-0.01, 0.5, True, "Not supported"),
        (0.1, 0.5, False, "Undecided"),
    ],
)
def test_a_posterior_difference_is_judged_by_its_interval(low, high, converged, status):
    row = {"term": "x", "contrast": "a - b", "median": (low + high) / 2, "hdi_low": low, "hdi_high": high}
    row |= {"share_above_zero": 0.96, "share_below_zero": 0.04, "converged": converged}
    details = {"differences": pd.DataFrame([row])}
    result = rlmem.Result(table=pd.DataFrame({"term": ["y"]}), details=details, scale=POSTERIOR)
    judgement = judge(Finding("claim", "fit", "x", "positive"), result)
    assert judgement.status == status
    if status == "Supported":
        assert judgement.evidence == "a − b = 0.30, 95% HDI [0.10, 0.50]; 96.0% of the posterior is above zero."


def test_models_side_by_side_match_by_name():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 12)), columns=["y", *(f"x{number}" for number in range(1, 12))])
    fits = [rlmem.regression(f"y ~ x{number}", data) for number in range(1, 10)]
    fits += [rlmem.regression(formula, data) for formula in ("y ~ x10 * x1", "y ~ x1 * x10")]
    table = rlmem.side_by_side(fits).table.set_index("term")
    assert list(table) == [f"Model {number}" for number in range(1, 12)]
    assert table.loc["x2", "Model 2"].startswith(f"{np.polyfit(data.x2, data.y, 1)[0]:.3f}")
    assert table.loc["x2", "Model 3"] == ""
    assert table["Model 10"].equals(table["Model 11"])


def test_the_winner_heads_the_report_under_its_label(lab):
    append(lab / "study.toml", '[fits.td]\nmodel = "td"\n[analyses.models]\nkind = "compare_learning"')
    append(lab / "study.toml", 'fits = ["td", "rstd"]\n[labels]\ntd = "One <b>rate"')
    page = page_of(rlmem.run_study(lab / "study.toml"))
    assert page.count("“One &lt;b&gt;rate” has the lowest summed BIC") == 2


def test_a_posterior_share_claims_no_more_precision_than_its_draws_have():
    shown = [POSTERIOR.cell("share_above_zero", share) for share in (0.0, 5.6e-7, 0.0223, 0.9995, 1.0)]
    assert shown == ["< .001", "< .001", ".022", "> .999", "> .999"]
