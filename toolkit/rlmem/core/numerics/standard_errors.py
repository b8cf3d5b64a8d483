"""Standard errors and F tests of combinations of coefficients, for independent rows or for rows in clusters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError

# A cluster that holds all but this share of what is known in some direction leaves no residual to judge it by.
_ALONE = 1e-8
MOST_CELLS = 30_000_000


@dataclass(frozen=True)
class ModelErrors:
    """Those that follow from one covariance matrix, on fixed degrees of freedom."""

    covariance: Floats
    df: float

    @property
    def has_df(self) -> bool:
        return bool(np.isfinite(self.df))

    def of(self, contrasts: Floats) -> tuple[Floats, Floats]:
        """The standard error and degrees of freedom of each row of `contrasts`."""
        variances = ((contrasts @ self.covariance) * contrasts).sum(axis=1)
        return np.sqrt(np.maximum(variances, 0)), np.full(len(contrasts), float(self.df))

    def joint(self, contrasts: Floats, coefficients: Floats) -> tuple[float, float]:
        """F and its denominator's degrees of freedom, for the hypothesis that all `contrasts` are zero."""
        return _wald(contrasts @ coefficients, contrasts @ self.covariance @ contrasts.T) / len(contrasts), self.df


@dataclass(frozen=True)
class ClusterErrors:
    """The CR2 sandwich with Satterthwaite's df and Hotelling's T² (Bell & McCaffrey, 2002; Tipton & Pustejovsky, 2015).

    The arrays are in whitened coordinates, in which the information of all clusters sums to the identity.

    Attributes:
        root: Turns whitened coordinates into coefficients, (p, p).
        shares: Each cluster's information, (clusters, p, p).
        scores: Each cluster's gradient of the log-likelihood, (clusters, p).
        fallback: For combinations that rest on one cluster. Without it, they get NaN.
    """

    root: Floats
    shares: Floats
    scores: Floats
    fallback: ModelErrors | None = None
    has_df = True

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        """Each cluster's (I − share)^(−1/2), and the directions that some cluster alone decides."""
        leverages, axes = np.linalg.eigh(self.shares)
        alone = leverages > 1 - _ALONE
        stretch = np.where(alone, np.inf, 1 - leverages) ** -0.5
        return (axes * stretch[:, None]) @ axes.mT, axes.mT[alone]

    @cached_property
    def covariance(self) -> Floats:
        spread = (self._spectrum[0] @ self.scores[..., None])[..., 0] @ self.root.T
        return spread.T @ spread

    def of(self, contrasts: Floats) -> tuple[Floats, Floats]:
        whitened = contrasts @ self.root
        testable = self._testable(whitened)
        se, df = np.full((2, len(contrasts)), np.nan) if self.fallback is None else self.fallback.of(contrasts)
        se[testable] = ModelErrors(self.covariance, np.nan).of(contrasts[testable])[0]
        distinct, copies = np.unique(whitened[testable], axis=0, return_inverse=True)
        df[testable] = np.array([self._wishart_df(row[None]) for row in distinct])[copies]
        return se, df

    def joint(self, contrasts: Floats, coefficients: Floats) -> tuple[float, float]:
        whitened, size = contrasts @ self.root, len(contrasts)
        if size >= len(self.shares) or not self._testable(whitened).all():
            return np.nan, np.nan
        wishart = self._wishart_df(whitened)
        df = wishart - size + 1
        if df <= 0:
            return np.nan, np.nan
        return df / wishart * ModelErrors(self.covariance, df).joint(contrasts, coefficients)[0], df

    def _testable(self, whitened: Floats) -> np.ndarray:
        return np.linalg.norm(whitened @ self._spectrum[1].T, axis=1) < 1e-6 * np.linalg.norm(whitened, axis=1)

    def _wishart_df(self, whitened: Floats) -> float:
        """The df of the Wishart matrix that varies as much as the estimated covariance of these contrasts."""
        size = len(whitened)
        adjusted = self._spectrum[0] @ np.linalg.qr(whitened.T)[0]
        fitted = self.shares @ adjusted
        overlap = fitted.mT @ fitted
        # The sum over all pairs of clusters is taken through their moments, and then each one's own term put right.
        flat = fitted.reshape(len(fitted), -1)
        if flat.size * flat.shape[1] > 100 * MOST_CELLS or flat.shape[1] ** 2 > MOST_CELLS:
            return np.nan
        moments = (flat.T @ flat).reshape(fitted.shape[1:] * 2)
        pairs = (moments**2).sum() + (moments * moments.transpose(0, 3, 2, 1)).sum()
        return size * (size + 1) / (pairs - _spread(overlap) + _spread(adjusted.mT @ fitted - overlap))


Errors = ModelErrors | ClusterErrors


def cluster_errors(
    root: Floats, rows: Floats, residuals: Floats, cluster: Integers, fallback: ModelErrors | None = None
) -> ClusterErrors:
    """From whitened `rows` with orthonormal columns, whose products with `residuals` are the rows' gradients."""
    sizes, width = np.bincount(cluster), rows.shape[1]
    if len(sizes) * width**2 > MOST_CELLS:
        raise RlmemError(f"{width:,} coefficients are too many for {len(sizes):,} participants. Use mixed_model.")
    members = np.split(np.argsort(cluster, kind="stable"), sizes.cumsum()[:-1])
    shares = np.array([rows[own].T @ rows[own] for own in members])
    return ClusterErrors(root, shares, np.array([residuals[own] @ rows[own] for own in members]), fallback)


def _spread(matrices: Floats) -> float:
    return (matrices**2).sum() + (np.trace(matrices, axis1=1, axis2=2) ** 2).sum()


def _wald(estimates: Floats, covariance: Floats) -> float:
    se = np.sqrt(covariance.diagonal())
    if not (se > 0).all() or np.linalg.matrix_rank(correlation := covariance / np.outer(se, se)) < len(se):
        return np.nan
    return float(estimates / se @ np.linalg.solve(correlation, estimates / se))
