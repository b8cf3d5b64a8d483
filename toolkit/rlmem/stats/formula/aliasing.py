"""Columns that are combinations of others, as with an empty cell or a copied predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlmem.stats.formula.values import Flags, Floats
from rlmem.stats.least_squares import independent_columns

NEGLIGIBLE = 1e-6
MOST_EXPLAINED = 5


@dataclass(frozen=True)
class Aliasing:
    """In units of each column's `sizes`, the dropped columns equal the `kept` ones times `recipe`."""

    kept: Flags
    recipe: Floats
    sizes: Floats

    def departure(self, matrix: Floats) -> Floats:
        scaled = matrix / self.sizes
        return scaled[:, ~self.kept] - scaled[:, self.kept] @ self.recipe

    def note(self, names: Sequence[str]) -> str:
        kept, dropped = np.array(names)[self.kept], np.array(names)[~self.kept]
        causes = []
        for name, weights in zip(dropped[:MOST_EXPLAINED], self.recipe.T, strict=False):
            sources = kept[np.abs(weights) > NEGLIGIBLE].tolist()
            listed = ", ".join(sources[:MOST_EXPLAINED]) + (", ..." if len(sources) > MOST_EXPLAINED else "")
            cause = "constant" if sources == ["(Intercept)"] else f"determined by {listed}"
            causes.append(f"{name} ({cause if sources else '0 in every row'})")
        more = f" and {len(dropped) - MOST_EXPLAINED} more" if len(dropped) > MOST_EXPLAINED else ""
        return (
            f"Dropped as aliased, since the data cannot identify them: {'; '.join(causes)}{more}. The terms that remain "
            "absorb their effects. Look for an empty cell of the design, or a predictor that repeats another."
        )


def find_aliasing(matrix: Floats) -> Aliasing | None:
    """None if the matrix has full column rank."""
    with np.errstate(all="ignore"):
        products = matrix.T @ matrix
        lengths = np.sqrt(products.diagonal())
        correlations = products / np.outer(lengths, lengths)
    # Cross-products settle the usual case quickly, but lose too many digits for a close call.
    if np.isfinite(correlations).all() and (np.linalg.eigvalsh(correlations) > 1e-9).all():
        return None
    sizes = np.abs(matrix).max(axis=0)
    sizes[sizes == 0] = 1
    scaled = matrix / sizes
    kept = independent_columns(scaled)
    return None if kept.all() else Aliasing(kept, np.linalg.lstsq(scaled[:, kept], scaled[:, ~kept])[0], sizes)


def is_estimable(departure: Floats) -> Flags:
    """Which rows of `NewRows.departure`, or combinations of them, do not depend on a dropped column."""
    return np.asarray((np.abs(departure) <= NEGLIGIBLE).all(axis=-1))
