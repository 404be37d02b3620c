"""The scaled forward-backward algorithm (Rabiner, 1989), without loss to underflow.

A step ignores the entries that are stored as logarithms, and then recomputes in the log domain each
result that is small enough for them to matter.
"""

import math

import numpy as np

from sepset.engine.kernels.chains.blocks import (
    LOGS,
    MESSAGE,
    PRODUCT,
    SOURCE,
    SOURCES,
    TARGETS,
    WEIGHTED,
    Operator,
    Steps,
    add_scaled,
    get_phase_offset,
    get_state,
    multiply_blocks,
)
from sepset.engine.kernels.chains.dense import run_dense_backward, run_dense_forward
from sepset.engine.kernels.chains.logarithms import (
    MIN_ACCURATE,
    MIN_LINEAR,
    MIN_TOTAL,
    add_shares,
    combine_logs,
    normalise_small,
    recompute_small,
    rescale,
    weight_logs,
)
from sepset.engine.kernels.chains.small import run_small_backward, run_small_forward
from sepset.runtime.array_types import Array, Float64Array1D, Float64Array2D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def run_forward(
    operator: Operator,
    steps: Steps,
    workspace: Float64Array2D,
    initial: Float64Array1D,
    predictions: Float64Array2D,
    log_scales: Float64Array1D,
) -> None:
    """Write each slice's unnormalised distribution given the earlier slices to `predictions`.

    The sum of a sequence's `log_scales` is its log-likelihood. `workspace` carries the message to
    the next call.
    """
    _run_forward(operator, steps, workspace, initial, predictions, log_scales)


@entry_kernel
def run_backward(
    operator: Operator,
    steps: Steps,
    workspace: Float64Array2D,
    posteriors: Float64Array2D,
    own_log_weights: Float64Array2D,
    step_weights: Float64Array1D,
    counts: Float64Array2D,
) -> None:
    """Turn the predictions in `posteriors` into posteriors, last slice first.

    If `own_log_weights` has rows, they replace a slice's own weights in its posterior. With
    `step_weights`, each posterior is multiplied by one and has no logarithms, and the expected
    transitions are added to `counts`. That has two rows for each phase, block and source, padded to
    whole vectors: one that still needs a factor of the transition probabilities, and one complete.
    """
    _run_backward(operator, steps, workspace, posteriors, own_log_weights, step_weights, counts)


# An entry kernel counts references to every view that it makes, so the loops are in callees.
@kernel()
def _run_forward(
    operator: Operator,
    steps: Steps,
    workspace: Array,
    initial: Array,
    predictions: Array,
    log_scales: Array,
) -> None:
    slice_indices, rows, weights, _ = steps
    flat_arrays = weights.reshape(weights.size), predictions.reshape(predictions.size)
    step, state_count, is_dense = 0, len(initial), operator[5]
    while step < len(rows):
        if is_dense and state_count == 2:
            step = run_small_forward(2, step, operator, steps, workspace, predictions, log_scales)
        elif is_dense and state_count == 3:
            step = run_small_forward(3, step, operator, steps, workspace, predictions, log_scales)
        elif is_dense and state_count == 4:
            step = run_small_forward(4, step, operator, steps, workspace, predictions, log_scales)
        elif is_dense:
            step = run_dense_forward(
                state_count, step, operator, steps, workspace, flat_arrays, log_scales
            )
        if slice_indices[step] == 0:
            for state in range(state_count):
                workspace[MESSAGE, state] = initial[state]
        log_scales[step] = _advance(
            operator, steps, workspace, predictions[step], step, slice_indices[step + 1]
        )
        step += 1


@kernel()
def _run_backward(
    operator: Operator,
    steps: Steps,
    workspace: Array,
    posteriors: Array,
    own_log_weights: Array,
    step_weights: Array,
    counts: Array,
) -> None:
    slice_indices, rows, weights, log_weights = steps
    state_count, is_counting = posteriors.shape[1], len(step_weights) > 0
    message, product = workspace[MESSAGE], workspace[PRODUCT]
    source = workspace[SOURCE, :state_count]
    flat_arrays = weights.reshape(weights.size), posteriors.reshape(posteriors.size)
    step, is_dense = len(rows) - 1, operator[5] and not len(own_log_weights)
    while step >= 0:
        if is_dense and state_count == 2:
            step = run_small_backward(
                2, step, operator, steps, workspace, posteriors, step_weights, counts
            )
        elif is_dense and state_count == 3:
            step = run_small_backward(
                3, step, operator, steps, workspace, posteriors, step_weights, counts
            )
        elif is_dense and state_count == 4:
            step = run_small_backward(
                4, step, operator, steps, workspace, posteriors, step_weights, counts
            )
        elif is_dense:
            step = run_dense_backward(
                state_count, step, operator, steps, workspace, flat_arrays, step_weights, counts
            )
        if step < 0:
            return
        posterior, row = posteriors[np.uint64(step)], np.uint64(rows[np.uint64(step)])
        slice_index, next_index = slice_indices[np.uint64(step)], slice_indices[np.uint64(step + 1)]
        if next_index == 0:
            for state in range(state_count):
                message[state] = 1.0
        total, has_small = 0.0, False
        for state in range(state_count):
            entry = max(posterior[state], 0.0) * max(message[state], 0.0) * weights[row, state]
            product[state], total, has_small = (
                entry,
                total + entry,
                has_small | (entry < MIN_LINEAR),
            )
        if len(own_log_weights):
            combine_logs(posterior, message, own_log_weights[step])
        elif total < MIN_ACCURATE:
            combine_logs(posterior, message, log_weights[row])
        elif has_small and not is_counting:
            normalise_small(posterior, message, log_weights[row], product, total)
        else:
            for state in range(state_count):
                posterior[state] = product[state] / total
        if is_counting:
            for state in range(state_count):
                posterior[state] = max(posterior[state], 0.0) * step_weights[np.uint64(step)]
            if next_index:
                _count_transitions(operator, workspace, posterior, next_index, counts)
        if slice_index:
            _advance(operator, steps, workspace, source, step, slice_index)
        step -= 1


@kernel(inline=True)
def _advance(
    operator: Operator,
    steps: Steps,
    workspace: Array,
    source: Array,
    step: int,
    slice_index: int,
) -> float:
    """Copy the message to `source`, weight it, and apply the transition into `slice_index`.

    Returns the log of the factor that was divided out. A `slice_index` of 0 ends the sequence, and
    the result then includes the total.
    """
    blocks, transposed_logs, indices, size, phase_count, _ = operator
    _, rows, weights, log_weights = steps
    state_count, row = len(source), np.uint64(rows[np.uint64(step)])
    message, product = workspace[MESSAGE], workspace[PRODUCT]
    weighted, logs = workspace[WEIGHTED, :state_count], workspace[LOGS, :state_count]
    total, log_scale, has_logs, has_small = 0.0, 0.0, False, False
    for index in range(state_count):
        state = get_state(indices, SOURCES, index, size == state_count)
        probability = message[state]
        entry = max(probability, 0.0) * weights[row, state]
        source[state], weighted[index], total = probability, entry, total + entry
    if total < MIN_TOTAL:
        log_scale, has_logs = weight_logs(logs, source, log_weights[row], indices), True
        total = rescale(weighted, logs, log_scale)
    if slice_index == 0:
        return log_scale + math.log(total) if total > 0.0 else -np.inf
    offset = get_phase_offset(slice_index, phase_count, state_count, size)
    multiply_blocks(product, weighted, blocks, offset, state_count, size, False)
    for index in range(state_count):
        entry = product[index]
        message[get_state(indices, TARGETS, index, size == state_count)] = entry
        has_small |= entry < MIN_ACCURATE
    if has_small:
        if not has_logs:
            weight_logs(logs, source, log_weights[row], indices)
        recompute_small(product, logs, transposed_logs, size, offset)
        for index in range(state_count):
            message[np.uint64(indices[TARGETS, index])] = product[index]
    return log_scale


@kernel(inline=True)
def _count_transitions(
    operator: Operator,
    workspace: Array,
    posterior: Array,
    slice_index: int,
    counts: Array,
) -> None:
    """Divide each state's posterior among its successors, as its backward message sums them."""
    _, log_blocks, indices, size, phase_count, _ = operator
    state_count, start = len(posterior), 0
    first_row = get_phase_offset(slice_index, phase_count, state_count, 1)
    for index in range(state_count):
        start = index if index == start + size else start
        state, row = get_state(indices, TARGETS, index, size == state_count), first_row + index
        weight, total = posterior[state], workspace[MESSAGE, state]
        if weight > 0.0 and total >= MIN_ACCURATE:
            add_scaled(counts[np.uint64(2 * row)], workspace[WEIGHTED], start, size, weight / total)
        elif weight > 0.0:
            logs = workspace[LOGS, start : start + size]
            add_shares(counts[2 * row + 1], log_blocks[row * size :], logs, weight, total)
