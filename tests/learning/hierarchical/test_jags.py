"""Our posteriors against those of JAGS, stored by scripts/hierarchical_reference.py."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlmem
from rlmem.learning.convergence import effective_size

FOLDER = Path(__file__).parent
JAGS = json.loads((FOLDER / "jags.json").read_text())


@pytest.mark.parametrize("case", ["choice", "estimation"])
def test_quantiles_agree_within_monte_carlo_error(case):
    trials = pd.read_csv(FOLDER / f"jags_{case}.csv")
    fit = rlmem.fit_learning(trials, **JAGS[case]["arguments"], method="hierarchical", by="group", iterations=8000)
    assert fit.summary["converged"]
    errors = {}
    for fitted in fit.cells:
        ours = {"_".join(key): draws for key, draws in fitted.group_draws.items()}
        ours["deviance"] = -2 * fitted.posterior.loglik.sum(axis=0)
        for person, own in enumerate(fitted.posterior.people, 1):
            ours |= {f"{name}[{person}]": draws for name, draws in zip(fit.specification.names, own, strict=True)}
        theirs = JAGS[case]["groups"][fitted.cell.name]
        assert set(ours) == set(theirs)
        for name, draws in ours.items():
            for share, quantile, their_size in theirs[name]:
                below = (draws < quantile).astype(float)
                se = np.sqrt(share * (1 - share) * (1 / their_size + 1 / effective_size(below[None])[0]))
                errors[fitted.cell.name, name, share] = (below.mean() - share) / se
    z = pd.Series(errors)
    print(f"{case}: {len(z)} quantiles, root mean square z {np.sqrt((z**2).mean()):.2f}, largest {z.abs().max():.2f}")
    # Of 300 standard normal values, the largest exceeds 4 one time in 50.
    assert z.abs().max() < 4
    assert np.sqrt((z**2).mean()) < 1.4
