"""A model on other rows or other matrices. Scaling and coding stay as fitted, so a coefficient keeps its units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlmem.core.array_types import Floats, Integers
from rlmem.core.errors import RlmemError, require_choice
from rlmem.formula import Design, RandomBlock
from rlmem.mixed.model.arrays import build_arrays, level_values
from rlmem.mixed.model.autocorrelation import Series, series_of
from rlmem.mixed.model.identifiability import check_design
from rlmem.mixed.model.model import Model


def within(inner: RandomBlock, values: np.ndarray) -> np.ndarray | None:
    """The value of each level of `inner`, or None if `values` vary within one."""
    return level_values(inner.codes, len(inner.levels), values)


def combinations_of(columns: Sequence[np.ndarray], rows: int) -> Integers:
    """For each row, the number of its combination of values. Without columns all rows are alike."""
    return np.unique([np.zeros(rows), *columns], axis=1, return_inverse=True)[1].ravel()


def outermost_blocks(design: Design) -> list[RandomBlock]:
    """A block for each grouping, not counting such as `id:session` beside `id`."""
    blocks = {block.group: block for block in design.random}.values()
    return [block for block in blocks if not any(set(other.keys) < set(block.keys) for other in blocks)]


def participant_block(design: Design, participant: str | None) -> RandomBlock:
    """The grouping that is named; by default the only one of the `outermost_blocks`."""
    blocks = {block.group: block for block in design.random}
    if participant is None:
        plain = [block.group for block in outermost_blocks(design)]
        if len(plain) > 1:
            raise RlmemError(f"participant: say which of the model's groups is the participant: {', '.join(plain)}.")
        participant = plain[0]
    require_choice("participant", participant, blocks)
    return blocks[participant]


def fitted_series(model: Model) -> Series | None:
    return None if model.ar1 is None else series_of(model.design, *model.ar1)


def with_matrices(design: Design, matrices: Sequence[Floats]) -> Design:
    """`matrices` are that of the fixed effects, then that of each random term."""
    blocks = tuple(replace(block, matrix=matrix) for block, matrix in zip(design.random, matrices[1:], strict=True))
    return replace(design, matrix=np.asfortranarray(matrices[0]), random=blocks)


def with_design(model: Model, design: Design, series: Series | None) -> Model:
    """The model on a changed design, checked as a new one would be. It awaits `with_response`."""
    arrays = build_arrays(design, series)
    check_design(design, arrays, model.family.has_row_noise)
    return replace(model, design=design, arrays=arrays, separation=None)


def on_rows(model: Model, rows: Integers, groups: Sequence[Integers], series: Series | None) -> Model:
    """The model on some of its rows, which may repeat. `groups` has their level in each random term, by any numbers."""
    design = model.design
    blocks = []
    for block, labels in zip(design.random, groups, strict=True):
        levels, codes = np.unique(labels, return_inverse=True)
        named = tuple(map(str, levels))
        blocks.append(replace(block, codes=codes, levels=named, matrix=block.matrix.T.take(rows, axis=1).T))
    design = replace(
        design,
        matrix=design.matrix.T.take(rows, axis=1).T,
        offset=None if design.offset is None else design.offset[rows],
        random=tuple(blocks),
        rows=design.rows[rows],
    )
    if series is not None:
        distinct, codes = np.unique(series.codes, return_inverse=True)
        series = Series(codes, len(distinct), series.time)
    return with_design(replace(model, family=replace(model.family, outcome=model.outcome.take(rows))), design, series)
