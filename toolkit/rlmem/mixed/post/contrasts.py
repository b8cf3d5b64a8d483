"""Which means a set of contrasts compares, and with what weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Literal

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula.coding import level_position, weights_by_level
from rlmem.mixed.inference.multiplicity import Adjustment
from rlmem.mixed.post.reference_grid import Grid, explains_itself

# Each method, with what it is called and the adjustment that it gets by default.
METHODS: dict[str, tuple[str, Adjustment]] = {
    "pairwise": ("Pairwise differences", "tukey"),
    "reference": ("Differences from a reference level", "dunnett"),
    "consecutive": ("Differences between consecutive levels", "sidak"),
    "mean": ("Differences from the average level", "fdr"),
    "interaction": ("Interaction contrasts (differences of differences)", "none"),
}
MOST_CONTRASTS = 2000

Method = (
    Literal["pairwise", "reference", "consecutive", "mean", "interaction"]
    | Mapping[str, Sequence[float] | Mapping[str, float]]
)


@dataclass(frozen=True)
class Contrasts:
    """`pairs` has the two means of each contrast, where each is the difference of two."""

    names: list[str]
    weights: Floats
    title: str
    adjust: Adjustment
    pairs: Sequence[tuple[int, int]] = ()


def check_method(method: Method, reference: object) -> None:
    if not isinstance(method, Mapping):
        require_choice("method", method, METHODS)
    elif not method:
        raise RlmemError('method: name each contrast with its weights, as in {"b vs a": {"a": -1, "b": 1}}.')
    if reference is not None and method != "reference":
        raise RlmemError('reference: this needs method="reference".')


def choose_contrasts(grid: Grid, factors: list[str], method: Method, reference: object = None) -> Contrasts:
    """Contrasts among the combinations of `factors`, in the grid's order."""
    cells = grid.combinations(factors)
    keys = [", ".join(grid.axes[name].labels[index] for name, index in cell.items()) for cell in cells]
    if len(cells) < 2:
        raise RlmemError("factors: a contrast needs a predictor with two or more values.")
    if len(cells) * (len(cells) - 1 if method in ("pairwise", "interaction") else 2) > 2 * MOST_CONTRASTS:
        raise RlmemError(f"{len(cells):,} means give more than {MOST_CONTRASTS:,} contrasts. Move a factor to by.")
    if isinstance(method, Mapping):
        weights = np.array([_custom(str(name), given, keys) for name, given in method.items()])
        return Contrasts([str(name) for name in method], weights, "Planned contrasts", "none")
    if method == "interaction":
        return Contrasts(*_interaction(grid, factors), *METHODS[method])
    labels, unit = [_label(grid, cell) for cell in cells], np.eye(len(cells))
    if method == "mean":
        return Contrasts([f"{label} - mean" for label in labels], unit - unit.mean(), *METHODS[method])
    if method == "pairwise":
        pairs = list(combinations(range(len(cells)), 2))
    elif method == "consecutive":
        pairs = [(later, earlier) for earlier, later in pairwise(range(len(cells)))]
    else:
        base = 0 if reference is None else level_position("reference", reference, keys)
        pairs = [(other, base) for other in range(len(cells)) if other != base]
    names = [f"{labels[first]} - {labels[second]}" for first, second in pairs]
    weights = np.array([unit[first] - unit[second] for first, second in pairs])
    return Contrasts(names, weights, *METHODS[method], pairs)


def _interaction(grid: Grid, factors: list[str]) -> tuple[list[str], Floats]:
    if len(factors) < 2:
        raise RlmemError('method: "interaction" needs two or more factors.')
    names = [""]
    weights: np.ndarray = np.ones((1, 1))
    for factor in factors:
        own = choose_contrasts(grid, [factor], "pairwise")
        names = [f"{earlier} × ({name})".removeprefix(" × ") for name in own.names for earlier in names]
        weights = np.kron(own.weights, weights)
    return names, weights


def _label(grid: Grid, cell: dict[str, int]) -> str:
    """A level by itself, or with its predictor's name where it would not explain itself."""
    parts = []
    for name, index in cell.items():
        level = grid.axes[name].labels[index]
        parts.append(level if explains_itself(level) else f"{name} = {level}")
    label = ", ".join(parts)
    return f"({label})" if " " in label or "-" in label else label


def _custom(name: str, given: object, keys: list[str]) -> Floats:
    weights = weights_by_level(f'method "{name}"', given, keys)
    # Rounded thirds would leak a share of the overall mean into the contrast.
    if 1e-9 < abs(weights.sum()) / np.abs(weights).max() < 0.05:
        raise RlmemError(f'method: the weights of "{name}" add up to {weights.sum():g}, not 0. Use whole numbers.')
    return weights
