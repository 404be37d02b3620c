"""The Viterbi algorithm (Viterbi, 1967), and backward sampling, which shares its traceback."""

import math

import numpy as np

from sepset.engine.kernels.chains.blocks import (
    MESSAGE,
    PRODUCT,
    SOURCES,
    Operator,
    Steps,
    get_phase_offset,
    get_state,
    multiply_blocks,
)
from sepset.engine.kernels.chains.dense import run_dense_max_forward
from sepset.engine.kernels.chains.small import run_small_max_forward, trace_small
from sepset.runtime.array_types import Array, Float64Array1D, Float64Array2D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def run_max_forward(
    operator: Operator,
    steps: Steps,
    workspace: Float64Array2D,
    log_initial: Float64Array1D,
    scores: Float64Array2D,
) -> None:
    """Write the log weight of the best path to each state of each slice to `scores`.

    `workspace` carries the last slice's scores to the next call.
    """
    _maximise(operator, steps, workspace, log_initial, scores)


@entry_kernel
def trace_back(
    operator: Operator,
    slice_indices: Int64Array1D,
    terms: Float64Array1D,
    scores: Float64Array2D,
    uniforms: Float64Array1D,
    path: Int64Array1D,
) -> float:
    """Choose each slice's state given the next one: the best or, with `uniforms`, a sample.

    `slice_indices` and `path` have one more entry, for the slice that follows, and so has `scores`
    if there is one. `terms` is scratch memory. Returns the lowest gain in score from one slice to
    the next.
    """
    return _trace(operator, slice_indices, terms, scores, uniforms, path)


@kernel()
def _maximise(
    operator: Operator,
    steps: Steps,
    workspace: Array,
    log_initial: Array,
    scores: Array,
) -> None:
    log_blocks, _, indices, size, phase_count, _ = operator
    slice_indices, rows, _, log_weights = steps
    state_count = len(log_initial)
    previous, product = workspace[MESSAGE], workspace[PRODUCT]
    step, flat_arrays = 0, (log_weights.reshape(log_weights.size), scores.reshape(scores.size))
    while step < len(rows):
        if size == state_count == 2:
            step = run_small_max_forward(2, step, operator, steps, workspace, scores)
        elif size == state_count == 3:
            step = run_small_max_forward(3, step, operator, steps, workspace, scores)
        elif size == state_count == 4:
            step = run_small_max_forward(4, step, operator, steps, workspace, scores)
        elif size == state_count:
            step = run_dense_max_forward(size, step, operator, steps, workspace, flat_arrays)
        if slice_indices[step]:
            offset = get_phase_offset(slice_indices[step], phase_count, state_count, size)
            multiply_blocks(product, previous, log_blocks, offset, state_count, size, True)
        else:
            for index in range(state_count):
                product[index] = log_initial[index]
        row = np.uint64(rows[step])
        for index in range(state_count):
            state = get_state(indices, SOURCES, index, size == state_count)
            previous[index] = scores[step, state] = product[state] + log_weights[row, state]
        step += 1


@kernel()
def _trace(
    operator: Operator,
    slice_indices: Array,
    terms: Array,
    scores: Array,
    uniforms: Array,
    path: Array,
) -> float:
    _, transposed_logs, indices, size, phase_count, _ = operator
    state_count, min_gain = scores.shape[1], 0.0
    step, has_one_block = len(path) - 2, size == state_count
    while step >= 0:
        if has_one_block and 2 <= size <= 4 and not len(uniforms):
            if size == 2:
                step, gain = trace_small(2, step, operator, slice_indices, scores, path)
            elif size == 3:
                step, gain = trace_small(3, step, operator, slice_indices, scores, path)
            else:
                step, gain = trace_small(4, step, operator, slice_indices, scores, path)
            min_gain = min(min_gain, gain)
        successor = path[np.uint64(step + 1)]
        own_scores, next_index = scores[np.uint64(step)], slice_indices[np.uint64(step + 1)]
        start, count, entry, choice, maximum = 0, state_count, 0, 0, -np.inf
        if next_index:
            start, count = 0 if has_one_block else successor - successor % size, size
            entry = get_phase_offset(next_index, phase_count, state_count, size) + successor * size
        for index in range(count):
            term = own_scores[get_state(indices, SOURCES, start + index, has_one_block)]
            term += transposed_logs[np.uint64(entry + index)] if next_index else 0.0
            choice += (index - choice) * (term > maximum)  # a branch would be unpredictable
            terms[index], maximum = term, max(maximum, term)
        if len(uniforms) and maximum > -np.inf:
            choice = _sample_index(terms[:count], maximum, uniforms[step])
        state = get_state(indices, SOURCES, start + choice, has_one_block)
        path[np.uint64(step)] = state
        score = own_scores[state]
        if score > -np.inf:
            if next_index:
                min_gain = min(min_gain, scores[np.uint64(step + 1), np.uint64(successor)] - score)
            min_gain = min(min_gain, 0.0 if slice_indices[np.uint64(step)] else score)
        step -= 1
    return min_gain


@kernel()
def _sample_index(terms: Array, maximum: float, uniform: float) -> int:
    """An index drawn in proportion to exp(terms). It overwrites `terms`."""
    total = 0.0
    for index in range(len(terms)):
        total += math.exp(terms[index] - maximum)
        terms[index] = total
    index = 0
    while terms[index] <= uniform * total and terms[index] < total:
        index += 1
    return index
