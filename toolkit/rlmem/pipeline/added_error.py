"""What the remaining error in a calibrated design adds to the variance of its coefficients.

To first order the estimate is Gy, with G the generalised least squares of the mean design. If a draw X were the truth,
the estimate would miss by G(X - mean)β. The variance of that over joint draws holds both the error of each person's
posterior and that of the population. The model has already counted some of it, as random effects and residual variance,
and that part is taken off.

The added variance grows with β, so tests take it at the null hypothesis and intervals invert them (Fieller's method).
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse.linalg import splu

from rlmem.core.array_types import Flags, Floats
from rlmem.core.numerics.p_values import critical_value, two_sided_p
from rlmem.learning.population.normal import symmetric_basis
from rlmem.mixed.estimates import Estimates
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.other_rows import fitted_series
from rlmem.pipeline.calibration import Calibrated

NOTABLE_ERROR = 0.025  # the Monte Carlo error of a variance, as a share of it
HEAVY_TAILED = 2.2  # the SD of squares over their mean, which is 1.4 for a normal distribution


@dataclass(frozen=True, kw_only=True)
class CorrectedEstimates(Estimates):
    """`covariance` has the added variance at the estimates.

    Attributes:
        ordinary: The covariance without it.
        misses: (draws, names, names + 1) by how much the estimate would miss, for each unit of a coefficient and for
            the offset.
        at_estimates: The covariance that `variation` describes.
    """

    ordinary: Floats
    misses: Floats
    at_estimates: Floats

    @property
    def varying_covariance(self) -> Floats:
        return self.at_estimates

    def under_null(self, weights: Floats) -> Estimates:
        pull = self.ordinary @ weights.T @ np.linalg.pinv(weights @ self.ordinary @ weights.T)
        missed = self.misses @ np.append(self.coefficients - pull @ weights @ self.coefficients, 1)
        share = np.mean(self._uncounted(weights))
        return replace(self, covariance=self.ordinary + share * missed.T @ missed / (len(missed) - 1))

    def tests(self, terms: Sequence[str], weights: Floats, lost: Flags | bool = False) -> dict:
        columns = super().tests(terms, weights, lost)
        estimate, df = columns["estimate"], columns["df"]
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = weights @ self.ordinary / _variances(weights, self.ordinary)[:, None]
            misses = weights @ self.misses * np.sqrt(self._uncounted(weights) / (len(self.misses) - 1))[:, None]
            here, slope = misses @ np.append(self.coefficients, 1), np.einsum("dkp,kp->dk", misses[:, :, :-1], pull)
            # If the truth were x above the estimate, the variance would be v0 + 2 v1 x + v2 x².
            v0 = _variances(weights, self.ordinary) + np.sum(here**2, axis=0)
            v1, v2 = np.sum(here * slope, axis=0), np.sum(slope**2, axis=0)
            statistic = estimate / np.sqrt(v0 - 2 * v1 * estimate + v2 * estimate**2)
            critical = critical_value(df) ** -2.0
            root = np.sqrt(v1**2 + v0 * (critical - v2))
            low, high = (
                np.where(root > side * v1, side * v0 / (root - side * v1), side * np.inf) + estimate for side in (-1, 1)
            )
        return columns | {"statistic": statistic, "p": two_sided_p(statistic, df), "ci_low": low, "ci_high": high}

    @property
    def unsteady(self) -> Flags:
        """The coefficients to whose variance a few draws add so much that another seed would give another interval."""
        squares = (self.misses @ np.append(self.coefficients, 1)) ** 2 * self._uncounted(np.eye(len(self.covariance)))
        spread = squares.std(axis=0)
        matters = spread / np.sqrt(len(squares)) > NOTABLE_ERROR * self.covariance.diagonal()
        return np.asarray(matters & (spread > HEAVY_TAILED * squares.mean(axis=0)))

    def _uncounted(self, weights: Floats) -> Floats:
        """The share of each combination's added variance that the model had not counted."""
        added = np.var(self.misses @ np.append(self.coefficients, 1) @ weights.T, axis=0, ddof=1)
        net = _variances(weights, self.covariance - self.ordinary)
        return np.divide(net, added, out=np.ones(len(added)), where=added > 0).clip(0, 1)


def with_added_error(
    calibrated: Calibrated, estimates: Estimates, participant: str, freedom: int
) -> CorrectedEstimates:
    """`participant` is the model's column for people, and `freedom` that of their population."""
    model, deviations, columns = calibrated.model, calibrated.deviations, calibrated.columns
    draws, names, own = len(deviations), len(model.names), len(model.family.own_coefficients)
    working = _WorkingModel(model, estimates)
    to_names = model.family.on_design(np.eye(names)) * model.estimated[:, None]
    misses, influence = np.zeros((draws, names, names + 1)), to_names @ working.influence
    for miss, deviation in zip(misses, deviations, strict=True):
        miss[:, own + columns] = influence @ deviation.T
    missed = misses @ np.append(estimates.coefficients, 1)
    errors = np.append(estimates.coefficients[own:], 1)[columns].astype(np.float32) @ deviations
    counted = to_names @ working.counted(errors, participant) @ to_names.T
    net = _positive_part(missed.T @ missed / (draws - 1) - counted, estimates.covariance)

    changes: dict[str, Any] = {"covariance": estimates.covariance + net}
    if estimates.variation is not None:
        spread = net * np.sqrt(2 / (draws - 1) + 2 / freedom)
        changes["variation"] = np.concatenate([estimates.variation, spread[None]])
    return CorrectedEstimates(
        **{each.name: getattr(estimates, each.name) for each in fields(Estimates)} | changes,
        ordinary=estimates.covariance,
        misses=misses,
        at_estimates=estimates.varying_covariance + net,
    )


class _WorkingModel:
    """The linear model that a fit is at its optimum, on rows that are whitened to independent errors of variance 1."""

    def __init__(self, model: Model, estimates: Estimates) -> None:
        self.model, self.estimates, design = model, estimates, model.design
        self.whiten = _whitening(model, estimates)
        transform, rows = model.arrays.basis.transform, np.arange(design.n)
        x, parts = self.whiten @ (design.matrix @ transform), []
        for block, term in zip(design.random, estimates.random, strict=True):
            shape = design.n, len(block.levels)
            parts += [
                sparse.csc_array((column, (rows, block.codes)), shape) for column in (block.matrix @ term.factor).T
            ]
        z = self.whiten @ sparse.hstack(parts)
        system = splu(sparse.csc_array(z.T @ z + sparse.identity(z.shape[1])), permc_spec="MMD_AT_PLUS_A")
        left = x - z @ system.solve(z.T @ x)
        self.of_whitened = transform @ np.linalg.pinv(left.T @ x, hermitian=True, rcond=1e-10) @ left.T
        self.influence: Floats = self.of_whitened @ self.whiten

    def counted(self, errors: np.ndarray, participant: str) -> Floats:
        """How much `errors` (draws, rows) in the linear predictor have raised the covariance that the model reports.

        The rise in people's variance components solves their expected score equations, and cannot exceed them.
        """
        design, draws = self.model.design, len(errors)
        errors = self.whiten @ (errors.T - design.matrix @ (self.influence @ errors.T)) / np.sqrt(draws - 1)
        own = [at for at, block in enumerate(design.random) if list(block.keys) == [participant]]
        if not own:
            return self._rise_in_noise(np.sum(errors**2), design.n) * self.of_whitened @ self.of_whitened.T
        blocks = [design.random[at] for at in own]
        z, codes = self.whiten @ np.hstack([block.matrix for block in blocks]), blocks[0].codes
        sizes = np.maximum(np.sqrt(np.mean(z**2, axis=0)), 1e-300)
        z, factor = z / sizes, sizes[:, None] * block_diag(*(self.estimates.random[at].factor for at in own))
        by_person = [sparse.csr_array((column, (codes, np.arange(design.n)))) for column in z.T]
        gram, sums, reach = (
            np.stack([each @ values for each in by_person], axis=1) for values in (z, errors, self.of_whitened.T)
        )
        explained = np.sum(sums * (np.linalg.pinv(gram, hermitian=True, rcond=1e-10) @ sums))
        noise = self._rise_in_noise(np.sum(errors**2) - explained, design.n - np.linalg.matrix_rank(gram).sum())

        shrink = np.linalg.inv(np.eye(z.shape[1]) + gram @ factor @ factor.T)
        precision, scores = shrink @ gram, shrink @ sums
        squares = np.sum(scores @ scores.swapaxes(1, 2) - noise * precision @ shrink.swapaxes(1, 2), axis=0)
        sets = [each for block in blocks for each in block.sets]
        maps = sizes[:, None] * block_diag(*(np.hstack(block.sets) for block in blocks))
        maps /= np.linalg.norm(maps, axis=0)
        basis = np.concatenate([
            each @ symmetric_basis(each.shape[1]) @ each.T
            for each in np.split(maps, np.cumsum([each.shape[1] for each in sets])[:-1], axis=1)
        ])  # fmt: skip
        products = precision[:, None] @ basis
        information = np.einsum("laij,lbji->ab", products, products)
        rise = np.tensordot(np.linalg.lstsq(information, np.tensordot(basis, squares), rcond=1e-10)[0], basis, axes=1)
        inverse = np.linalg.pinv(factor, rcond=1e-6)
        shares, axes = np.linalg.eigh(inverse @ rise @ inverse.T)
        reached = (factor @ (axes * np.sqrt(shares.clip(0, 1)))).T @ reach
        return np.tensordot(reached, reached, axes=([0, 1], [0, 1])) + noise * self.of_whitened @ self.of_whitened.T

    def _rise_in_noise(self, squares: float, freedom: float) -> float:
        """As a share of the residual variance, in a family that estimates one."""
        return float(np.clip(squares / freedom, 0, 1)) if self.model.family.dispersions and freedom > 0 else 0.0


def _whitening(model: Model, estimates: Estimates) -> Any:
    weights = model.family.scores(estimates.fitted_eta(model.design), estimates)[1]
    whiten, series = sparse.diags_array(np.sqrt(np.maximum(weights, 0))), fitted_series(model)
    if series is None:
        return whiten.tocsr()
    order = np.lexsort((series.time, series.codes))
    gaps = series.gaps(order)
    correlation = np.where(gaps > 0, estimates.extras["phi"] ** gaps, 0)
    values = np.concatenate([np.ones(len(order)), -correlation]) / np.tile(np.sqrt(1 - correlation**2), 2)
    return sparse.csr_array((values, (np.tile(order, 2), np.append(order, np.roll(order, 1))))) @ whiten


def _positive_part(matrix: Floats, scale: Floats) -> Floats:
    """Without its negative directions, as seen from a covariance, so that the predictors' units do not matter."""
    sds = np.sqrt(scale.diagonal())
    sds = np.where(sds > 0, sds, 1)
    variances, axes = np.linalg.eigh(scale / np.outer(sds, sds))
    real = variances > 1e-12
    root, inverse = sds[:, None] * axes[:, real] * np.sqrt(variances[real]), axes[:, real] / np.sqrt(variances[real])
    sizes, turned = np.linalg.eigh(inverse.T @ (matrix / np.outer(sds, sds)) @ inverse)
    root = root @ turned * np.sqrt(sizes.clip(0))
    return root @ root.T


def _variances(weights: Floats, covariance: Floats) -> Floats:
    return np.einsum("kp,kp->k", weights @ covariance, weights)
