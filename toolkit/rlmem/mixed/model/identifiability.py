"""Models that the data cannot identify are refused; those that may not mean what was intended get a note."""

import numpy as np

from rlmem.core.array_types import Floats
from rlmem.core.errors import RlmemError
from rlmem.core.wording import count
from rlmem.formula import Design, RandomBlock
from rlmem.formula.groups import FAR_FROM_ZERO
from rlmem.formula.matrices import INTERCEPT
from rlmem.mixed.engine.covariance import entries, traces
from rlmem.mixed.families.base.family import Family
from rlmem.mixed.model.arrays import Arrays, level_values

FEW_LEVELS = 5


def check_design(design: Design, arrays: Arrays, has_row_noise: bool) -> list[str]:
    notes = []
    if dropped := [name for name, kept in zip(design.names, arrays.basis.kept, strict=True) if not kept]:
        notes.append(
            f"Dropped {', '.join(dropped)} from the fixed effects: aliased with earlier terms, as happens with an "
            "empty cell, a constant or a copied predictor. Those terms now carry the shared effect."
        )
    if len(arrays.x) >= design.n:
        raise RlmemError(f"There are {len(arrays.x)} fixed effects for {count(design.n, 'row')}. Use fewer predictors.")
    for block in design.random:
        _refuse_absorbed(block, arrays)
        notes += _doubts(design, block, arrays)
    for number in range(len(arrays.factors)):
        _refuse_confounded(design, arrays, number, has_row_noise)
    return list(dict.fromkeys(notes))


def check_outcome(design: Design, arrays: Arrays, family: Family) -> None:
    """Refuse an outcome that is constant, or that the fixed effects or the groups alone determine."""
    outcome = family.outcome
    if family.is_constant:
        raise RlmemError(f'The outcome "{outcome.name}" is the same in every row used, so there is nothing to model.')
    if family.ends() is None:
        values = family.link.apply(outcome.values)[arrays.order] - arrays.offset
        residuals = values - (arrays.x @ values / design.n) @ arrays.x
        if residuals @ residuals <= 1e-24 * (values @ values):
            raise RlmemError(f'The fixed effects give "{outcome.name}" exactly. Remove the predictor that copies it.')
    if family.has_row_noise:
        for block in design.random:
            if INTERCEPT in block.names and level_values(block.codes, len(block.levels), outcome.values) is not None:
                raise RlmemError(
                    f'The outcome "{outcome.name}" never varies within a level of "{block.group}", so a mixed model '
                    f'has no finite fit. Analyse one row per "{block.group}" instead.'
                )


def _refuse_absorbed(block: RandomBlock, arrays: Arrays) -> None:
    levels = len(block.levels)
    if levels < 2:
        raise RlmemError(f'"{block.group}" has only one level in the rows used. Remove its random term.')
    if levels > len(arrays.x):
        return
    codes = block.codes[arrays.order]
    for name, column in zip(block.names, block.matrix[arrays.order].T, strict=True):
        explained = sum(np.sum(np.bincount(codes, predictor * column) ** 2) for predictor in arrays.x) / len(codes)
        if explained > (1 - 1e-9) * (column @ column):
            raise RlmemError(
                f'The fixed effects already give every level of "{block.group}" its own {name}, so nothing is left '
                f"for the random term. Remove the random term, or the fixed effects that tell the levels apart."
            )


def _doubts(design: Design, block: RandomBlock, arrays: Arrays) -> list[str]:
    notes, group, levels = [], block.group, len(block.levels)
    if levels < FEW_LEVELS:
        notes.append(
            f'"{group}" has only {levels} levels, too few for a reliable variance. If they are conditions rather than '
            "a sample, make it a fixed effect."
        )
    if group in design.names:
        notes.append(f'"{group}" is a grouping factor and also a numeric predictor, which takes its labels as amounts.')
    for name, column in zip(block.names, block.matrix.T, strict=True):
        if name == INTERCEPT:
            continue
        if level_values(block.codes, levels, column) is not None:
            notes.append(
                f'{name} does not vary within any level of "{group}", so its random effect is no slope: it only lets '
                f"the spread between levels depend on {name}. Unless that is meant, remove it from the random term."
            )
        elif _is_apart_from_intercept(design, block, name) and abs(column.mean()) > FAR_FROM_ZERO * column.std():
            notes.append(
                f'The slope of {name} by "{group}" is uncorrelated with the intercept, which is the level where {name} '
                "is 0, far outside the data. That can hide the slopes' variance and overstate the effect. Centre it."
            )
        if name not in design.names:
            explained = np.sum((arrays.x @ column[arrays.order]) ** 2) / design.n
            if explained < (1 - 1e-9) * (column @ column):
                notes.append(
                    f'{name} varies by "{group}" but has no fixed effect, which forces its average effect to be 0. '
                    "Unless that is meant, add it to the fixed effects."
                )
    return notes


def _is_apart_from_intercept(design: Design, block: RandomBlock, name: str) -> bool:
    if INTERCEPT in block.names:
        return (0, block.names.index(name)) not in block.pairs
    return any(other.group == block.group and INTERCEPT in other.names for other in design.random)


def _refuse_confounded(design: Design, arrays: Arrays, number: int, has_row_noise: bool) -> None:
    """Variances can be told apart only if the patterns ZEZ' that they add to the rows' covariance are independent."""
    factor, span = arrays.factors[number], arrays.z.layout.spans[number]
    own = [block for block in arrays.blocks if span.start <= block.start < span.stop]
    if not own:
        return
    changes = entries(own, span.stop)
    sums = np.empty((len(factor.values), len(factor.values), factor.levels))
    for i, j in zip(*np.tril_indices(len(sums)), strict=True):
        sums[i, j] = sums[j, i] = np.bincount(factor.codes, factor.values[i] * factor.values[j])
    overlap = traces([span], changes, [sums], [sums])
    members = [block for block, at in zip(design.random, arrays.placements, strict=True) if at.factor == number]
    groups = " and ".join(dict.fromkeys(f'"{block.group}"' for block in members))
    if _is_singular(overlap):
        slopes = [(name, block, column) for block in members for name, column in _slopes(block)]
        between = [name for name, b, column in slopes if level_values(b.codes, len(b.levels), column) is not None]
        if between:
            remedy = f"{', '.join(between)} never varies within a level: remove it from the random term."
        elif " and " in groups:
            remedy = "They split the rows in the same way: keep one of them."
        else:
            bars = "|| or " if any(block.correlated and block.pairs for block in members) else ""
            remedy = f"Centre the predictors in the random term, or use {bars}fewer slopes."
        raise RlmemError(f"The data cannot tell apart the random effects by {groups}. {remedy}")
    diagonal = np.einsum("kij,ij->k", changes[:, span, span], sums.sum(axis=2))[:, None]
    if has_row_noise and _is_singular(np.block([[overlap, diagonal], [diagonal.T, np.array([[design.n]])]])):
        if factor.levels == design.n:
            raise RlmemError(
                f"{groups} has one row per level, so its variance cannot be told from the noise. Remove it."
            )
        raise RlmemError(
            f"The random effects by {groups} cannot be told from the noise: there is only one row for each level and "
            "condition. Remove a random slope (the highest interaction first), or use single trials, not means."
        )


def _slopes(block: RandomBlock) -> list[tuple[str, Floats]]:
    return [(name, column) for name, column in zip(block.names, block.matrix.T, strict=True) if name != INTERCEPT]


def _is_singular(overlap: Floats) -> bool:
    sizes = np.sqrt(np.maximum(overlap.diagonal(), 1e-14 * overlap.max()))
    return bool(np.linalg.eigvalsh(overlap / np.outer(sizes, sizes))[0] < 1e-11 or sizes.min() < 1e-6 * sizes.max())
