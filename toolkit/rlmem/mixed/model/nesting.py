"""Whether one mixed model is a special case of another, judged by the matrices and not by the formulas' wording."""

import numpy as np
import pandas as pd

from rlmem.core.array_types import Floats
from rlmem.formula import RandomBlock
from rlmem.mixed.engine.covariance import entries
from rlmem.mixed.model.arrays import set_slices, standardiser
from rlmem.mixed.model.model import Model
from rlmem.mixed.model.standardising import basis_of


def is_nested(smaller: Model, larger: Model) -> bool:
    """For two models of the same rows."""
    errors_fit = smaller.ar1 is None or smaller.ar1 == larger.ar1
    return (
        smaller.link == larger.link and errors_fit and fixed_inside(smaller, larger) and random_inside(smaller, larger)
    )


def fixed_inside(smaller: Model, larger: Model) -> bool:
    inner, outer = smaller.design, larger.design
    first, second = (np.zeros(design.n) if design.offset is None else design.offset for design in (inner, outer))
    shift = np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0, first - second)
    columns = np.column_stack([outer.matrix, inner.matrix, shift])
    return not basis_of(columns).kept[outer.matrix.shape[1] :].any()


def random_inside(smaller: Model, larger: Model) -> bool:
    """Each variance or covariance adds a pattern ZEZ' to the rows' covariance. Can the larger model form them all?"""
    if not (smaller.design.random and larger.design.random):
        return not smaller.design.random
    blocks = [_Patterns(block) for block in (*larger.design.random, *smaller.design.random)]
    products = np.block([[first.products(second) for second in blocks] for first in blocks])
    sizes = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    products /= np.outer(sizes, sizes)
    own = sum(len(block.entries) for block in blocks[: len(larger.design.random)])
    recipe = np.linalg.lstsq(products[:own, :own], products[:own, own:], rcond=1e-14)[0]
    missed = products.diagonal()[own:] - np.einsum("ij,ij->j", recipe, products[:own, own:])
    is_variance = np.concatenate([np.einsum("kii->k", block.entries) > 0 for block in blocks])
    # No variance of the larger model may have to be negative.
    return bool((missed < 1e-10).all() and (recipe[is_variance[:own]][:, is_variance[own:]] > -1e-6).all())


class _Patterns:
    """A random term, with one 0/1 matrix E for each of its variances and covariances."""

    def __init__(self, block: RandomBlock) -> None:
        self.codes = block.codes
        self.matrix = block.matrix @ standardiser(block)
        self.entries = entries(set_slices(block), len(block.names))

    def products(self, other: "_Patterns") -> Floats:
        """tr(PQ) for each pattern P of this term and Q of the other, summed over the cells of both groupings."""
        cells = pd.factorize(self.codes * (other.codes.max() + 1) + other.codes)[0]
        sums = np.array([np.bincount(cells, left * right) for left in self.matrix.T for right in other.matrix.T])
        pairs = (sums @ sums.T).reshape((self.matrix.shape[1], other.matrix.shape[1]) * 2)
        return np.einsum("aij,ikjl,bkl->ab", self.entries, pairs, other.entries, optimize=True)
