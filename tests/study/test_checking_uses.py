"""What `check` finds in the use of a model that has not been fitted."""

import pytest

import rlmem
from lab import append

TABLES = """
[joins.coloured]
table = "trials"
with = [{ table = "learning", on = ["id", "trial"], columns = "left" }]
columns.late = 'id %in% c("gus", "hana", "ivo", "jun", "kofi")'

[tables.rates]
table = "rstd.participants"
keep = ["id", "alpha_pos", "beta"]
"""


def model(formula, more="", kind="mixed_model"):
    return f'[analyses.m]\nkind = "{kind}"\ndata = "coloured"\nformula = "{formula}"\n{more}\n'


def use(kind, keys):
    return f'[analyses.a]\nkind = "{kind}"\n{keys}\n'


def finding(term):
    return f'[[findings]]\nclaim = "So."\nanalysis = "m"\nterm = "{term}"\n'


def permuted(predictor):
    return use("permutation_test", f'fit = "m"\npredictor = "{predictor}"')


COMPARED = use("compare_models", 'fits = ["m", "recognition"]')
CROSSED = model("rt ~ size + (1 | id) + (1 | trial)")
SUM = 'contrasts = "sum"'


def problems(lab, text):
    append(lab / "study.toml", TABLES + text)
    return rlmem.check_study(lab / "study.toml").table.query("level == 'problem'")


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        (model("rt ~ left + (1 | id)") + permuted("left"), "analyses.a", "varies within"),
        (model("rt ~ size * left + (1 | id)") + permuted("left"), "analyses.a", "varies within"),
        (CROSSED + use("influence", 'fit = "m"'), "analyses.a", "which of the model's groups"),
        (CROSSED + use("power", 'fit = "m"'), "analyses.a", "which of the model's groups"),
        (model("old ~ size + (1 | id)") + COMPARED, "analyses.a", "differ in family"),
        (model("old ~ left", kind="regression") + COMPARED, "analyses.a", "differ in family"),
        ('[fits.again]\nmodel = "rstd"\nparameters = "rates"', "fits.again", '"alpha_neg"'),
        (
            use("simulate_learning", 'data = "learning"\nmodel = "rstd"\nparameters = "rates"'),
            "analyses.a",
            '"alpha_neg"',
        ),
        (use("pipeline_power", 'fit = "recognition"\nterm = "size"'), "analyses.a", "needs payoffs"),
        (model("rt ~ left + (1 | id)") + finding("leftblue"), "findings[1]", '"leftblue" is unknown'),
        (model("rt ~ left + late + (1 | id)") + finding("leftred:lateTRUE"), "findings[1]", "is unknown"),
        (model("rt ~ size * left + (1 | id)", SUM) + finding("size:left3"), "findings[1]", '"left3" is unknown'),
        (
            model("rt ~ size * ordered(left)", kind="regression") + finding("ordered(left).C"),
            "findings[1]",
            "is unknown",
        ),
    ],
)
def test_a_mistake_is_found(lab, text, place, message):
    found = problems(lab, text)
    assert list(found.place) == [place]
    assert message in found.message.iloc[0]


@pytest.mark.parametrize(
    "text",
    [
        model("rt ~ size * late + ai + (1 | id)") + permuted("late") + permuted("ai").replace(".a]", ".b]"),
        model("old ~ size + (1 | id)", 'family = "binomial"') + COMPARED,
        '[fits.again]\nmodel = "rstd"\nparameters = "rstd.participants"',
        CROSSED + use("influence", 'fit = "m"\nparticipant = "id"'),
        model("rt ~ size * left + (1 | id)", SUM) + finding("left2:size") + finding("left") + finding("(Intercept)"),
        model("rt ~ left + (1 | id)") + '[figures.f]\npanels = [{ kind = "predictions", fit = "m", x = "left" }]',
        model("rt ~ size:left + (1 | id)") + finding("size:leftblue"),
        model("rt ~ late / left + (1 | id)") + finding("leftred:lateFALSE"),
    ],
)
def test_a_sound_use_passes(lab, text):
    assert problems(lab, text).empty
