"""Vectorised runs of the common step: the repeating transition, as one block without zeros.

No message can then underflow. Each kernel starts at `step`, and returns the first slice that needs
the general step. A vector may extend past its row, so the last rows of an array are such slices.
`flat_arrays` are the weights and the output.

Python has no vectors, and takes the general step for every slice.
"""

import math
from typing import Any

import numpy as np

from sepset.engine.kernels.chains.blocks import (
    MESSAGE,
    PRODUCT,
    WEIGHTED,
    Operator,
    Steps,
    add_scaled,
    is_repeating,
    multiply_blocks,
)
from sepset.engine.kernels.chains.logarithms import MIN_ACCURATE, MIN_LINEAR, MIN_TOTAL
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel
from sepset.runtime.simd import (
    LANE_COUNT,
    Vector,
    add_product,
    broadcast_scalar,
    load_vector,
    store_vector,
)


def _get_step(_size: int, step: int, *_arguments: Any) -> int:
    return step


@kernel(inline=True, vectorised=_get_step)
def run_dense_forward(
    size: int,
    step: int,
    operator: Operator,
    steps: Steps,
    workspace: Array,
    flat_arrays: tuple[Array, Array],
    log_scales: Array,
) -> int:
    blocks, _, _, _, phase_count, _ = operator
    slice_indices, rows, _, _ = steps
    (weights, output), offset = flat_arrays, (phase_count - 1) * size * size
    message, weighted = workspace[MESSAGE], workspace[WEIGHTED]
    while step < len(rows) - LANE_COUNT and is_repeating(slice_indices, step, phase_count):
        entry = rows[np.uint64(step)] * size
        if entry + size + LANE_COUNT > len(weights):
            break
        for column in range(0, size, LANE_COUNT):
            vector = load_vector(message, column)
            store_vector(output, step * size + column, vector)
            store_vector(weighted, column, _multiply(vector, load_vector(weights, entry + column)))
        total = _sum_entries(weighted, size)
        if total < MIN_ACCURATE:
            break
        log_scales[np.uint64(step)] = _rescale(weighted, size, total)
        multiply_blocks(message, weighted, blocks, offset, size, size, False)
        step += 1
    return step


@kernel(inline=True, vectorised=_get_step)
def run_dense_backward(
    size: int,
    step: int,
    operator: Operator,
    steps: Steps,
    workspace: Array,
    flat_arrays: tuple[Array, Array],
    step_weights: Array,
    counts: Array,
) -> int:
    blocks, _, _, _, phase_count, _ = operator
    slice_indices, rows, _, _ = steps
    (weights, output), offset = flat_arrays, (phase_count - 1) * size * size
    message, weighted, product = workspace[MESSAGE], workspace[WEIGHTED], workspace[PRODUCT]
    is_counting, first_row = len(step_weights) > 0, (phase_count - 1) * size
    while 0 <= step < len(rows) - LANE_COUNT and is_repeating(slice_indices, step, phase_count):
        entry, total, has_small = rows[np.uint64(step)] * size, 0.0, False
        if entry + size + LANE_COUNT > len(weights):
            break
        for column in range(0, size, LANE_COUNT):
            vector = _multiply(load_vector(message, column), load_vector(weights, entry + column))
            store_vector(
                product, column, _multiply(vector, load_vector(output, step * size + column))
            )
        for state in range(size):
            total, has_small = total + product[state], has_small | (product[state] < MIN_LINEAR)
        if total < MIN_ACCURATE or (has_small and not is_counting):
            break
        if is_counting:
            scale = step_weights[np.uint64(step)] / total
            for state in range(size):
                share = (
                    scale
                    * output[np.uint64(step * size + state)]
                    * weights[np.uint64(entry + state)]
                )
                add_scaled(counts[np.uint64(2 * (first_row + state))], weighted, 0, size, share)
                output[np.uint64(step * size + state)] = scale * product[state]
        else:
            for state in range(size):
                output[np.uint64(step * size + state)] = product[state] / total
        for column in range(0, size, LANE_COUNT):
            vector = _multiply(load_vector(message, column), load_vector(weights, entry + column))
            store_vector(weighted, column, vector)
        _rescale(weighted, size, _sum_entries(weighted, size))
        multiply_blocks(message, weighted, blocks, offset, size, size, False)
        step -= 1
    return step


@kernel(inline=True, vectorised=_get_step)
def run_dense_max_forward(
    size: int,
    step: int,
    operator: Operator,
    steps: Steps,
    workspace: Array,
    flat_arrays: tuple[Array, Array],
) -> int:
    """In the log domain, the block may have zeros."""
    log_blocks, _, _, _, phase_count, _ = operator
    slice_indices, rows, _, _ = steps
    (log_weights, output), offset = flat_arrays, (phase_count - 1) * size * size
    message, product, ones = workspace[MESSAGE], workspace[PRODUCT], broadcast_scalar(1.0)
    while step < len(rows) - LANE_COUNT and is_repeating(slice_indices, step, phase_count):
        entry = rows[np.uint64(step)] * size
        if entry + size + LANE_COUNT > len(log_weights):
            break
        multiply_blocks(product, message, log_blocks, offset, size, size, True)
        for column in range(0, size, LANE_COUNT):
            terms = load_vector(log_weights, entry + column)
            vector = add_product(load_vector(product, column), terms, ones, False)
            store_vector(message, column, vector)
            store_vector(output, step * size + column, vector)
        step += 1
    return step


@kernel(inline=True)
def _multiply(left: Vector, right: Vector) -> Vector:
    return add_product(broadcast_scalar(-0.0), left, right, False)


@kernel(inline=True)
def _sum_entries(values: Array, size: int) -> float:
    total = 0.0
    for index in range(size):
        total += values[index]
    return total


@kernel(inline=True)
def _rescale(weighted: Array, size: int, total: float) -> float:
    """Normalise `weighted` if its `total` is small, and return the log of the divisor."""
    if total >= MIN_TOTAL:
        return 0.0
    for index in range(size):
        weighted[index] /= total
    return math.log(total)
