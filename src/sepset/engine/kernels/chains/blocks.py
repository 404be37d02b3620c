"""The product of a vector with a block-sparse transition matrix.

A chain has `block_count × size` states. Block b is a square matrix that maps the states
`sources[b × size:][:size]` to the states `targets[b × size:][:size]`. The blocks of all phases are
stored in one row-major array, followed by PADDING entries that vector loads may read.
"""

from typing import NamedTuple

import numpy as np

from sepset.runtime.array_types import (
    Array,
    Float64Array1D,
    Float64Array2D,
    Int64Array1D,
    Int64Array2D,
)
from sepset.runtime.jit import kernel
from sepset.runtime.simd import (
    LANE_COUNT,
    Vector,
    add_product,
    broadcast_scalar,
    load_vector,
    store_vector,
)

PADDING = 4 * LANE_COUNT
SOURCES, TARGETS = 0, 1  # the rows of `Operator.indices`
MIN_DENSE = 1e-100
# The rows of a workspace, which has PADDING extra columns.
MESSAGE, SOURCE, WEIGHTED, LOGS, PRODUCT = range(5)
WORKSPACE_ROWS = 5


class Operator(NamedTuple):
    """The transitions in one direction. The step into slice t ≥ 1 has phase min(t, last) - 1."""

    blocks: Float64Array1D  # by phase, block, source and target
    transposed_logs: Float64Array1D  # by phase, block, target and source
    indices: Int64Array2D
    size: int
    phase_count: int
    is_dense: bool  # one block, whose last phase has no entry below MIN_DENSE


class Steps(NamedTuple):
    """Consecutive slices. Slice i weights the states by row `rows[i]` of `weights`."""

    slice_indices: Int64Array1D  # within their sequences, and one more for the slice that follows
    rows: Int64Array1D
    weights: Float64Array2D
    log_weights: Float64Array2D


@kernel(inline=True)
def is_repeating(slice_indices: Array, step: int, phase_count: int) -> bool:
    """Whether the transitions into and out of a slice are both the repeating one."""
    own, following = slice_indices[np.uint64(step)], slice_indices[np.uint64(step + 1)]
    return bool(own >= phase_count and following > 0)


@kernel(inline=True)
def get_state(indices: Array, row: int, index: int, has_one_block: bool) -> np.uint64:
    return np.uint64(index if has_one_block else indices[row, index])


def _multiply_arrays(
    result: Array,
    vector: Array,
    blocks: Array,
    offset: int,
    state_count: int,
    size: int,
    is_max_plus: bool,
) -> None:
    matrices = blocks[offset : offset + state_count * size].reshape(-1, size, size)
    if is_max_plus:
        result[:state_count] = (
            (vector[:state_count].reshape(-1, size, 1) + matrices).max(axis=1).ravel()
        )
    else:
        result[:state_count] = (vector[:state_count].reshape(-1, 1, size) @ matrices).ravel()


@kernel(inline=True, vectorised=_multiply_arrays)
def multiply_blocks(
    result: Array,
    vector: Array,
    blocks: Array,
    offset: int,
    state_count: int,
    size: int,
    is_max_plus: bool,
) -> None:
    """Multiply each segment of `vector` by its block, from `offset` on. `result` needs PADDING.

    Surplus lanes write past a segment, into entries that the next block overwrites.
    """
    identity, start = broadcast_scalar(-np.inf if is_max_plus else 0.0), 0
    while start < state_count:
        column = 0
        while size - column > 2 * LANE_COUNT:
            a = b = c = d = identity
            for row in range(start, start + size):
                weight = broadcast_scalar(vector[np.uint64(row)])
                entry = offset + row * size + column
                a = _accumulate(a, weight, blocks, entry, is_max_plus)
                b = _accumulate(b, weight, blocks, entry + LANE_COUNT, is_max_plus)
                c = _accumulate(c, weight, blocks, entry + 2 * LANE_COUNT, is_max_plus)
                d = _accumulate(d, weight, blocks, entry + 3 * LANE_COUNT, is_max_plus)
            store_vector(result, start + column, a)
            store_vector(result, start + column + LANE_COUNT, b)
            store_vector(result, start + column + 2 * LANE_COUNT, c)
            store_vector(result, start + column + 3 * LANE_COUNT, d)
            column += PADDING
        if column < size:
            a = b = identity
            for row in range(start, start + size):
                weight = broadcast_scalar(vector[np.uint64(row)])
                entry = offset + row * size + column
                a = _accumulate(a, weight, blocks, entry, is_max_plus)
                b = _accumulate(b, weight, blocks, entry + LANE_COUNT, is_max_plus)
            store_vector(result, start + column, a)
            store_vector(result, start + column + LANE_COUNT, b)
        start += size


@kernel(inline=True)
def _accumulate(
    total: Vector, weight: Vector, blocks: Array, entry: int, is_max_plus: bool
) -> Vector:
    """The compiler removes the multiplications by one."""
    entries, ones = load_vector(blocks, entry), broadcast_scalar(1.0)
    if is_max_plus:
        return add_product(total, add_product(entries, weight, ones, False), ones, True)
    return add_product(total, weight, entries, False)


def _add_scaled_arrays(totals: Array, values: Array, start: int, size: int, scale: float) -> None:
    totals[:size] += scale * values[start : start + size]


@kernel(inline=True, vectorised=_add_scaled_arrays)
def add_scaled(totals: Array, values: Array, start: int, size: int, scale: float) -> None:
    """Add `scale × values[start:][:size]` to `totals`. Both are padded to whole vectors."""
    scales = broadcast_scalar(scale)
    for column in range(0, size, LANE_COUNT):
        total, terms = load_vector(totals, column), load_vector(values, start + column)
        store_vector(totals, column, add_product(total, scales, terms, False))


@kernel(inline=True)
def get_phase_offset(slice_index: int, phase_count: int, state_count: int, size: int) -> int:
    """The offset of the blocks of the step into a slice."""
    return (min(slice_index, phase_count) - 1) * state_count * size
