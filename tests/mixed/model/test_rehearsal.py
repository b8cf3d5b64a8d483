"""What is refused before any fit, when "pe" and "alpha" await a learning model and hold 1 for now."""

import numpy as np
import pytest

from mixed.studies import study
from rlmem import RlmemError, mixed_model
from rlmem.core.registry import ANALYSES


def rehearse(formula, **arguments):
    data = study().assign(pe=1.0, alpha=1.0)
    data.loc[:4, "pe"] = np.nan
    data.loc[6, "poisson"] = -1
    entry = ANALYSES[mixed_model.__name__]
    return entry.rehearse(entry.with_defaults({"formula": formula, "data": data, **arguments}), {"pe", "alpha"})


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("gaussian ~ x + (x | id)", {}),
        ("gaussian ~ scale(pe) * alpha * cond + (1 + pe || id)", {"reference": {"cond": "b"}}),
        ("gaussian ~ 0 + pe + (0 + pe | id)", {}),
        ("gaussian ~ pe + pe:cond + (1 | id)", {"contrasts": {"cond": "sum"}}),
        ("binomial ~ factor(pe > 0) + (1 | id)", {"family": "binomial", "reference": {"pe": False}}),
        ("pe ~ cond + (1 | id)", {}),
        ("gaussian ~ x + (1 | alpha)", {}),
    ],
)
def test_a_sound_model_passes(formula, arguments):
    assert not rehearse(formula, **arguments).problems


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("gaussian ~ x + (group | id)", {}, "cannot tell apart"),
        ("gaussian ~ pe + (pe + group | id)", {}, "cannot tell apart"),
        ("pe ~ x", {}, "no random term"),
        ("pe ~ x + (1 | idd)", {}, "idd"),
        ("gaussian ~ I(pe * xx) + (1 | id)", {}, "xx"),
        ("gaussian ~ pe:cond + (1 | id)", {"reference": {"cond": "z"}}, "not a level"),
        ("gaussian ~ pe + cond + (1 | id)", {"reference": {"cnod": "a"}}, "cnod"),
        ("gaussian ~ pe + (1 | id)", {"ar1": ("block", "id")}, "occurs twice"),
        ("gaussian ~ pe + factor(id) + (1 | id)", {}, "already give every level"),
        ("poisson ~ pe + (1 | id)", {"family": "poisson"}, "row 7 holds -1"),
        ("binomial ~ pe + (x | id)", {"family": "binomial", "quadrature": 5}, "single random effect"),
    ],
)
def test_a_fault_is_found(formula, arguments, message):
    with pytest.raises(RlmemError, match=message):
        rehearse(formula, **arguments)
