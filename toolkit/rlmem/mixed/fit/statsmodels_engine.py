"""The estimates of a model without random terms, from statsmodels."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlmem.core.array_types import Flags, Floats
from rlmem.core.errors import RlmemError
from rlmem.core.numerics.standard_errors import Errors, ModelErrors, cluster_errors
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.without_random import RegressionSettings

# statsmodels' names.
_GLM_FAMILIES = {"gaussian": "Gaussian", "binomial": "Binomial", "poisson": "Poisson"}
_GLM_LINKS = {"identity": "Identity", "logit": "Logit", "probit": "Probit", "log": "Log"}
REGRESSION_FAMILIES = (*_GLM_FAMILIES, "ordinal")
# A fit has converged if a Newton step would move it by less than this many standard errors.
CLOSE_ENOUGH = 1e-3


class _Fitted(NamedTuple):
    """A fit in the standardised predictors.

    Attributes:
        rows, residuals: (parts, n, p) and (parts, n). A row has one part, or one for each of its possible ratings. The
            cross-products of `rows` are the expected information, and their products with `residuals` the gradient.
    """

    coefficients: Floats
    covariance: Floats
    loglik: float
    rows: Floats
    residuals: Floats


def estimate_with_statsmodels(model: Model) -> Estimates:
    design, family, separation = model.design, model.family, model.separation
    if family.name not in REGRESSION_FAMILIES:
        raise RlmemError(f'regression has no {family.name} family. With inference="classic", counts keep their own.')
    used = model.outcome.trials > 0
    basis, far = model.arrays.basis, np.zeros(len(design.names))
    if separation:
        basis, far, used = separation.basis, separation.far, used & ~separation.settled
    x, transform, far = family.parametrise((design.matrix[used] @ basis.transform).T, basis.transform, far)
    offset = np.zeros(used.sum()) if design.offset is None else design.offset[used]
    # Its warnings are of separation, which is known by now, and of convergence, which is checked below.
    with warnings.catch_warnings(action="ignore"):
        fitted = (_ordered if family.own_coefficients else _glm)(model, used, x.T, offset)
    parts, size = len(fitted.rows), len(fitted.coefficients)
    whitened, triangle = np.linalg.qr(fitted.rows.reshape(-1, size))
    residuals, df = fitted.residuals.ravel(), used.sum() - size
    errors: Errors = ModelErrors(transform @ fitted.covariance @ transform.T, np.inf)
    if family.dispersions or not (family.has_row_noise or model.is_classic):
        if df < 1:
            raise RlmemError("No row is left over to estimate the dispersion. Remove predictors, or add rows.")
        errors = ModelErrors(errors.covariance * (residuals @ residuals) / df, df)
    assert isinstance(model.settings, RegressionSettings) and isinstance(errors, ModelErrors)
    if (participant := model.settings.participant) is not None:
        person = np.tile(pd.factorize(design.data[participant][used])[0], parts)
        fallback = errors if participant in design.formula.columns else None
        errors = cluster_errors(transform @ np.linalg.inv(triangle), whitened, residuals, person, fallback)
    elif model.settings.errors == "hc3":
        pulls = whitened * (residuals / (1 - (whitened**2).sum(axis=1)))[:, None] @ np.linalg.inv(triangle).T
        errors = ModelErrors(transform @ pulls.T @ pulls @ transform.T, df)
    converged = np.linalg.norm(residuals @ whitened) < CLOSE_ENOUGH * max(1, residuals.std())
    return Estimates(
        coefficients=transform @ fitted.coefficients + far,
        covariance=errors.covariance,
        random=(),
        loglik=fitted.loglik,
        singular=False,
        extras=dict.fromkeys(family.dispersions, np.sqrt(np.mean(residuals**2))),
        errors=errors,
        doubts=() if converged else ("NOT CONVERGED: the likelihood was still rising. Simplify the model.",),
    )


def _glm(model: Model, used: Flags, x: Floats, offset: Floats) -> _Fitted:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    family = getattr(families, _GLM_FAMILIES[model.family.name])(getattr(families.links, _GLM_LINKS[model.link])())
    values, trials = model.outcome.values[used], model.outcome.trials[used]
    outcome = np.column_stack([values, trials - values]) if trials.max() > 1 else values
    fit = GLM(outcome, x, family, offset=offset).fit(tol=1e-10)
    precision = np.sqrt(trials / family.variance(fit.mu))
    rows = x * (precision / family.link.deriv(fit.mu))[:, None]
    residuals = precision * (values / trials - fit.mu)
    return _Fitted(fit.params, np.linalg.inv(rows.T @ rows), fit.llf, rows[None], residuals[None])


def _ordered(model: Model, used: Flags, x: Floats, offset: Floats) -> _Fitted:
    """Thresholds come first here. statsmodels puts them last, as the lowest and the logs of the gaps."""
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    ranks, link, slopes = model.outcome.values[used].astype(int) - 1, model.family.link, x.shape[1]
    ordered = OrderedModel(ranks, x if slopes else None, offset=offset, distr=model.link)
    found = ordered.fit(method="bfgs", gtol=1e-8, maxiter=1000, disp=False, skip_hessian=True).params
    thresholds = ordered.transform_threshold_params(found)[1:-1]

    distances = thresholds[:, None] - (x @ found[:slopes] + offset)
    shares = np.maximum(np.diff(link.inverse(distances), axis=0, prepend=0, append=1), 1e-300)
    moves = np.array([np.hstack([np.tile(own, (len(x), 1)), -x]) for own in np.eye(len(thresholds))])
    rows = np.diff(link.slope(distances)[..., None] * moves, axis=0, prepend=0, append=0) / np.sqrt(shares)[..., None]
    residuals = ((np.arange(len(shares))[:, None] == ranks) - shares) / np.sqrt(shares)

    jacobian = np.zeros((len(found), len(found)))
    jacobian[: len(thresholds), slopes:] = np.tri(len(thresholds)) * [1, *np.diff(thresholds)]
    jacobian[len(thresholds) :, :slopes] = np.eye(slopes)
    covariance = jacobian @ np.linalg.inv(-ordered.hessian(found)) @ jacobian.T
    return _Fitted(np.concatenate([thresholds, found[:slopes]]), covariance, ordered.loglike(found), rows, residuals)
