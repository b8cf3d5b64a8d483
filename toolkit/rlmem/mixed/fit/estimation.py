"""From a model to its estimates: by the engine that it names, and in a wider family if its counts need one."""

from dataclasses import replace

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.mixed import native
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.families import FAMILIES
from rlmem.mixed.fit.statsmodels_engine import estimate_with_statsmodels
from rlmem.mixed.inference.joint_tests import variance_p
from rlmem.mixed.lme4.bridge import estimate_with_lme4
from rlmem.mixed.model.identifiability import check_design
from rlmem.mixed.model.model import Model

# The wider family is tried from this z of a score test, and kept below this p of the likelihood ratio.
WORTH_TRYING = 1.0
SUPPORTED = 0.05


def estimate(model: Model, is_refit: bool = False) -> Estimates:
    """The raw estimates. A refit is one of many, and may leave out the effects of single levels."""
    if not model.design.random:
        return estimate_with_statsmodels(model)
    if model.settings.engine == "native":
        return native.estimate(model, is_refit)
    theirs = estimate_with_lme4(model)
    if not model.is_corrected:
        return theirs
    ours = native.estimate(model)
    note = "The estimates are lme4's, but their standard errors and df are rlmem's. For R's, set inference=\"classic\"."
    return replace(
        theirs,
        covariance=ours.covariance,
        uncorrected=ours.uncorrected,
        variation=ours.variation,
        most_df=ours.most_df,
        kenward_roger=ours.kenward_roger,
        notes=(theirs.notes[0], note),
    )


def widened(model: Model) -> Model:
    """The model in the family that lets its counts vary more."""
    name = model.family.wider
    assert name is not None
    family = FAMILIES[name](model.outcome, model.family.link)
    check_design(model.design, model.arrays, family.has_row_noise)
    return replace(model, settings=replace(model.settings, family=name), family=family, widened_from=model.family.name)


def allowing_overdispersion(model: Model, estimates: Estimates) -> tuple[Model, Estimates]:
    """The fit as it is, or that of the wider family if the counts vary more than theirs allows."""
    family = model.family
    if model.is_classic or family.wider is None or family.has_row_noise:
        return model, estimates
    eta = estimates.fitted_eta(model.design)
    if not family.excess_variance(eta, _leverages(model, estimates, eta)) > WORTH_TRYING:
        return model, estimates
    try:
        wider = widened(model)
        other = native.estimate(wider)
    except RlmemError:
        # The random effects leave no variance to the rows, so they already allow for any.
        return model, estimates
    if variance_p(2 * max(other.loglik - estimates.loglik, 0), 1) >= SUPPORTED:
        return model, estimates
    if model.settings.engine != "native":
        raise RlmemError(
            f"engine: the counts vary more than the {family.name} family allows, and lme4 cannot fit the "
            f'{family.wider} one. Use the default engine, or inference="classic" for R\'s numbers as they are.'
        )
    return wider, other


def _leverages(model: Model, estimates: Estimates, eta: Floats) -> Floats:
    """Roughly how far each row's fitted value follows the row: its share of the parameters spent on its levels."""
    weights = np.maximum(model.family.scores(eta, estimates)[1], 1e-300)
    total = weights / weights.sum() * model.estimated.sum()
    for block, term in zip(model.design.random, estimates.random, strict=True):
        varying = term.sds > 0
        spent = np.nansum(1 - (term.effect_sds[:, varying] / term.sds[varying]) ** 2, axis=1)
        total += weights * (spent / np.bincount(block.codes, weights))[block.codes]
    return np.minimum(total, 1)
