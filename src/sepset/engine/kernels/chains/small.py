"""The runs of `dense` for 2 to 4 states, with the message in scalar registers instead of memory.

Each caller passes a constant `size`, so the compiler removes the entries beyond it.
"""

import math
from typing import TypeAlias

import numpy as np

from sepset.engine.kernels.chains.blocks import MESSAGE, WEIGHTED, Operator, Steps, is_repeating
from sepset.engine.kernels.chains.logarithms import MIN_ACCURATE, MIN_LINEAR, MIN_TOTAL
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

Row: TypeAlias = tuple[float, float, float, float]
Columns: TypeAlias = tuple[Row, Row, Row, Row]


@kernel(inline=True)
def run_small_forward(
    size: int,
    step: int,
    operator: Operator,
    steps: Steps,
    workspace: Array,
    predictions: Array,
    log_scales: Array,
) -> int:
    slice_indices, rows, weights, _ = steps
    columns, message = _load_columns(size, operator), _load_row(size, workspace, MESSAGE)
    while step < len(rows) - 1 and is_repeating(slice_indices, step, operator[4]):
        weighted = _multiply(message, _load_row(size, weights, rows[np.uint64(step)]))
        total = _sum_entries(size, weighted)
        if total < MIN_ACCURATE:
            break
        _store_row(size, predictions, step, message)
        log_scales[np.uint64(step)] = 0.0
        if total < MIN_TOTAL:
            weighted, log_scales[np.uint64(step)] = _divide(weighted, total), math.log(total)
        message = _multiply_matrix(size, weighted, columns)
        step += 1
    _store_row(size, workspace, MESSAGE, message)
    return step


@kernel(inline=True)
def run_small_backward(
    size: int,
    step: int,
    operator: Operator,
    steps: Steps,
    workspace: Array,
    posteriors: Array,
    step_weights: Array,
    counts: Array,
) -> int:
    slice_indices, rows, weights, _ = steps
    columns, message = _load_columns(size, operator), _load_row(size, workspace, MESSAGE)
    weighted = _load_row(size, workspace, WEIGHTED)
    is_counting, first_row = len(step_weights) > 0, size * (operator[4] - 1)
    while step >= 0 and is_repeating(slice_indices, step, operator[4]):
        own_weights = _load_row(size, weights, rows[np.uint64(step)])
        filtered = _multiply(_load_row(size, posteriors, step), own_weights)
        products = _multiply(filtered, message)
        total = _sum_entries(size, products)
        if total < MIN_ACCURATE or (not is_counting and _has_small_entry(size, products)):
            break
        if is_counting:
            scale = step_weights[np.uint64(step)] / total
            _store_row(size, posteriors, step, _scale(products, scale))
            _add_scaled_row(size, counts, 2 * first_row, weighted, scale * filtered[0])
            _add_scaled_row(size, counts, 2 * first_row + 2, weighted, scale * filtered[1])
            if size > 2:
                _add_scaled_row(size, counts, 2 * first_row + 4, weighted, scale * filtered[2])
            if size > 3:
                _add_scaled_row(size, counts, 2 * first_row + 6, weighted, scale * filtered[3])
        else:
            _store_row(size, posteriors, step, _divide(products, total))
        weighted = _multiply(message, own_weights)
        total = _sum_entries(size, weighted)
        while 0.0 < total < MIN_TOTAL:  # the compiler would evaluate an `if` on every step
            weighted, total = _scale(weighted, 1.0 / MIN_TOTAL), total / MIN_TOTAL
        message = _multiply_matrix(size, weighted, columns)
        step -= 1
    _store_row(size, workspace, MESSAGE, message)
    _store_row(size, workspace, WEIGHTED, weighted)
    return step


@kernel(inline=True)
def run_small_max_forward(
    size: int, step: int, operator: Operator, steps: Steps, workspace: Array, scores: Array
) -> int:
    slice_indices, rows, _, log_weights = steps
    (a, b, c, d), message = _load_columns(size, operator), _load_row(size, workspace, MESSAGE)
    while step < len(rows) - 1 and is_repeating(slice_indices, step, operator[4]):
        terms = _load_row(size, log_weights, rows[np.uint64(step)])
        message = (
            _maximise_sum(size, message, a) + terms[0],
            _maximise_sum(size, message, b) + terms[1],
            _maximise_sum(size, message, c) + terms[2] if size > 2 else 0.0,
            _maximise_sum(size, message, d) + terms[3] if size > 3 else 0.0,
        )
        _store_row(size, scores, step, message)
        step += 1
    _store_row(size, workspace, MESSAGE, message)
    return step


@kernel(inline=True)
def trace_small(
    size: int, step: int, operator: Operator, slice_indices: Array, scores: Array, path: Array
) -> tuple[int, float]:
    """Follow the best path. Returns the next slice, and the lowest gain in score."""
    a, b, c, d = _load_columns(size, operator)
    state, min_gain = path[step + 1], 0.0
    while step > 0 and is_repeating(slice_indices, step, operator[4]):
        own_scores = _load_row(size, scores, step)
        next_score = scores[np.uint64(step + 1), np.uint64(state)]
        # All choices are made first, so that only a shift depends on the previous iteration.
        choices = _find_argmax(size, own_scores, a) | _find_argmax(size, own_scores, b) << 2
        if size > 2:
            choices |= _find_argmax(size, own_scores, c) << 4
        if size > 3:
            choices |= _find_argmax(size, own_scores, d) << 6
        path[np.uint64(step)] = state = (choices >> 2 * state) & 3
        if next_score > -np.inf:
            min_gain = min(min_gain, next_score - scores[np.uint64(step), np.uint64(state)])
        step -= 1
    return step, min_gain


@kernel(inline=True)
def _load_columns(size: int, operator: Operator) -> Columns:
    """The last phase's block. An entry beyond `size` is arbitrary, and may be in the padding."""
    blocks, offset = operator[0], size * size * (operator[4] - 1)
    return (
        _load_column(size, blocks, offset),
        _load_column(size, blocks, offset + 1),
        _load_column(size, blocks, offset + 2),
        _load_column(size, blocks, offset + 3),
    )


@kernel(inline=True)
def _load_column(size: int, blocks: Array, start: int) -> Row:
    return blocks[start], blocks[start + size], blocks[start + 2 * size], blocks[start + 3 * size]


@kernel(inline=True)
def _load_row(size: int, matrix: Array, row: int) -> Row:
    index = np.uint64(row)
    third, fourth = matrix[index, 2] if size > 2 else 0.0, matrix[index, 3] if size > 3 else 0.0
    return matrix[index, 0], matrix[index, 1], third, fourth


@kernel(inline=True)
def _store_row(size: int, matrix: Array, row: int, values: Row) -> None:
    index = np.uint64(row)
    matrix[index, 0], matrix[index, 1] = values[0], values[1]
    if size > 2:
        matrix[index, 2] = values[2]
    if size > 3:
        matrix[index, 3] = values[3]


@kernel(inline=True)
def _add_scaled_row(size: int, matrix: Array, row: int, values: Row, scale: float) -> None:
    (a, b, c, d), (e, f, g, h) = _load_row(size, matrix, row), _scale(values, scale)
    _store_row(size, matrix, row, (a + e, b + f, c + g, d + h))


@kernel(inline=True)
def _multiply(left: Row, right: Row) -> Row:
    return left[0] * right[0], left[1] * right[1], left[2] * right[2], left[3] * right[3]


@kernel(inline=True)
def _scale(values: Row, scale: float) -> Row:
    return values[0] * scale, values[1] * scale, values[2] * scale, values[3] * scale


@kernel(inline=True)
def _divide(values: Row, total: float) -> Row:
    return values[0] / total, values[1] / total, values[2] / total, values[3] / total


@kernel(inline=True)
def _sum_entries(size: int, values: Row) -> float:
    a, b, c, d = values
    return a + b if size == 2 else (a + b) + (c if size == 3 else c + d)


@kernel(inline=True)
def _has_small_entry(size: int, values: Row) -> bool:
    a, b, c, d = values
    return min(min(a, b), min(c if size > 2 else a, d if size > 3 else a)) < MIN_LINEAR


@kernel(inline=True)
def _multiply_matrix(size: int, values: Row, columns: Columns) -> Row:
    return (
        _sum_entries(size, _multiply(values, columns[0])),
        _sum_entries(size, _multiply(values, columns[1])),
        _sum_entries(size, _multiply(values, columns[2])) if size > 2 else 0.0,
        _sum_entries(size, _multiply(values, columns[3])) if size > 3 else 0.0,
    )


@kernel(inline=True)
def _maximise_sum(size: int, left: Row, right: Row) -> float:
    maximum = max(left[0] + right[0], left[1] + right[1])
    if size == 2:
        return maximum
    third = left[2] + right[2]
    return max(maximum, third if size == 3 else max(third, left[3] + right[3]))


@kernel(inline=True)
def _find_argmax(size: int, left: Row, right: Row) -> int:
    """The first index of the maximum sum, without branches, which would be unpredictable."""
    a, b, c, d = left[0] + right[0], left[1] + right[1], left[2] + right[2], left[3] + right[3]
    if size == 2:
        return int(b > a)
    is_upper = int((c if size == 3 else max(c, d)) > max(a, b))
    candidates = int(b > a) + 4 * (2 + int(size > 3 and d > c))
    return (candidates >> 2 * is_upper) & 3
