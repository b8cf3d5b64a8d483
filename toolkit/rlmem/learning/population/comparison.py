"""Comparing mixed-effects learning models by their marginal likelihood."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import softmax

from rlmem.core.array_types import Integers
from rlmem.core.errors import RlmemError
from rlmem.core.result import Result
from rlmem.core.wording import count
from rlmem.learning.learning_fit import LearningFit
from rlmem.learning.population.population_fit import PopulationFit

UNDECIDED = "undecided"
WEAK_MARGIN = 2.2  # a Bayes factor of 3


def mixed_fits(named: Mapping[str, LearningFit]) -> dict[str, PopulationFit]:
    """The fits, if they are mixed; nothing if none is."""
    found = {name: fit for name, fit in named.items() if isinstance(fit, PopulationFit)}
    if found and (others := [name for name in named if name not in found]):
        raise RlmemError(
            f'"{next(iter(found))}" has method="mixed" and "{others[0]}" has not. Use one method for all fits.'
        )
    return found


def compare_populations(fits: Mapping[str, PopulationFit], rows: Mapping[str, Integers]) -> Result:
    """See `compare_learning`. `rows` has each fit's row for each of the first one's people."""
    names, first = list(fits), next(iter(fits.values()))
    keys = ["parameters", "loglik", "loglik_mcse", "aic", "bic", "converged"]
    table = pd.DataFrame([{"model": name, **{key: fit.summary[key] for key in keys}} for name, fit in fits.items()])
    each = pd.DataFrame({name: fit.details["participants"].loglik.to_numpy()[rows[name]] for name, fit in fits.items()})
    best, second = (table.iloc[at] for at in np.argsort(table.bic.to_numpy(), kind="stable")[:2])
    # People are the independent units, so the error of a difference is taken over them.
    differences = 2 * each.sub(each[best.model], axis=0)
    table.insert(len(keys), "bic_difference", table.bic - best.bic)
    table.insert(len(keys) + 1, "difference_se", (differences.std() * np.sqrt(differences.count())).to_numpy())
    table.insert(len(keys) + 2, "weight", softmax(-table.bic.to_numpy() / 2))

    margin = second.bic - best.bic
    conclusion = f'"{best.model}" has the lowest BIC of the marginal likelihood, {margin:,.1f} below "{second.model}".'
    if margin < 4 * np.hypot(best.loglik_mcse, second.loglik_mcse):
        conclusion += " That is within Monte Carlo error."
    elif margin < WEAK_MARGIN:
        conclusion += " That is weak evidence."
    if (rival := table.model[table.aic.idxmin()]) != best.model:
        conclusion += f' The AIC favours "{rival}".'
    if not table.converged.all():
        conclusion += " Not every fit converged."
    return Result(
        table=table,
        summary={
            "participants": int(each[best.model].count()),
            "best": best.model if best.converged else UNDECIDED,
            "conclusion": conclusion,
        },
        details={"participants": first.trials.people.to_frame().join(each.add_prefix("loglik_"))},
        method=f"The {count(len(names), 'mixed-effects learning model')} were compared on the same responses by "
        "their marginal likelihood, in which people's own parameters are integrated out. AIC and BIC count the "
        "population's coefficients, variances and covariances, and BIC's sample size is the number of people; lower is "
        "better.",
    )
