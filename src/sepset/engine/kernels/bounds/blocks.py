"""Operations on a block: the part of a mini-bucket's table for one assignment of its slow axes.

The other axes of the message are the *inner* ones. A block has a row for each state of the
eliminated variable, and a column for each assignment of the inner axes. It fits in the cache, so
the mini-bucket's whole table is never stored.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.bounds.elementary import (
    MIN_EXPONENT,
    clamp_exponent,
    compute_exp,
    compute_log,
)
from sepset.engine.kernels.bounds.records import MiniBuckets
from sepset.engine.kernels.records import Array, Record
from sepset.engine.kernels.semiring import add_log_term, add_term
from sepset.runtime.jit import kernel

_MIN_PROBABILITY = math.exp(MIN_EXPONENT)


class Block(NamedTuple):
    """A block's entries, its position in the mini-bucket, and scratch memory."""

    entries: Array  # (row_count, column_count)
    row_count: int
    column_count: int
    inner_scope: Array
    states: Array  # by variable: those of the slow axes, and 0 for the others of the mini-bucket
    offsets: Array  # scratch, for each column
    totals: Array  # scratch, for each column


@kernel(inline=True)
def locate_row(plan: MiniBuckets, table: Record, states: Array) -> int:
    """Return the offset of the table's entries for `states` of all its variables but the last."""
    offset: int = table["offset"]
    for axis in range(table["first_axis"], table["first_axis"] + table["arity"] - 1):
        offset += states[plan.scopes[axis]] * plan.strides[axis]
    return offset


def _view_member(block: Block, plan: MiniBuckets, member: Record, values: Array) -> Array:
    """The member's part of `values`, with the block's axes; one that it lacks has length 1."""
    axes = slice(member["first_axis"], member["first_axis"] + member["arity"])
    strides = dict(zip(plan.scopes[axes].tolist(), plan.strides[axes].tolist(), strict=True))
    variables = [member["bucket"], *block.inner_scope.tolist()]
    return np.ndarray(
        [plan.sizes[variable] if variable in strides else 1 for variable in variables],
        buffer=values,
        offset=8 * locate_row(plan, member, block.states),
        strides=[8 * strides.get(variable, 0) for variable in variables],
    )


def _view_tensor(block: Block, plan: MiniBuckets) -> Array:
    return block.entries.reshape(block.row_count, *plan.sizes[block.inner_scope].tolist())


@kernel()
def _list_offsets(block: Block, plan: MiniBuckets, member: Record) -> None:
    """Set `block.offsets` to the offset of the member's entry for each column of row 0."""
    offsets, count = block.offsets, 1
    offsets[0] = locate_row(plan, member, block.states)
    axis = member["first_axis"] + member["arity"] - 2
    for position in range(len(block.inner_scope) - 1, -1, -1):
        variable, stride = block.inner_scope[position], 0
        if axis >= member["first_axis"] and plan.scopes[axis] == variable:
            stride, axis = plan.strides[axis], axis - 1
        for state in range(1, plan.sizes[variable]):
            copy = offsets[state * count :]
            for column in range(count):
                copy[column] = offsets[column] + state * stride
        count *= plan.sizes[variable]


def _add_member_vectorised(block: Block, plan: MiniBuckets, member: Record, values: Array) -> None:
    tensor = _view_tensor(block, plan)
    tensor += _view_member(block, plan, member, values)


@kernel(vectorised=_add_member_vectorised)
def add_member(block: Block, plan: MiniBuckets, member: Record, values: Array) -> None:
    """Add the entries of a table of the mini-bucket to the block."""
    _list_offsets(block, plan, member)
    for row in range(block.row_count):
        entries, source = block.entries[row], values[row:]
        for column in range(block.column_count):
            entries[column] += source[np.uint64(block.offsets[column])]


def _project_block_vectorised(
    block: Block, plan: MiniBuckets, member: Record, values: Array, maximise: bool
) -> None:
    target, add = _view_member(block, plan, member, values), np.maximum if maximise else np.add
    absent_axes = tuple(axis for axis, size in enumerate(target.shape) if size == 1)
    add(target, add.reduce(_view_tensor(block, plan), absent_axes, keepdims=True), out=target)


@kernel(vectorised=_project_block_vectorised)
def project_block(
    block: Block, plan: MiniBuckets, member: Record, values: Array, maximise: bool
) -> None:
    """Accumulate the block, by sum or maximum, into the member's part of `values`."""
    _list_offsets(block, plan, member)
    for column in range(block.column_count):
        for row in range(block.row_count):
            target = np.uint64(block.offsets[column] + row)
            values[target] = add_term(values[target], block.entries[row, column], maximise)


def _reset_block_vectorised(block: Block, source: Array, row_terms: Array) -> None:
    np.add(source, row_terms[: block.row_count, None], out=block.entries)


@kernel(vectorised=_reset_block_vectorised)
def reset_block(block: Block, source: Array, row_terms: Array) -> None:
    """Set the block to `source`, which has its layout, plus a term for each row."""
    for row in range(block.row_count):
        entries, original, term = block.entries[row], source[row], row_terms[row]
        for column in range(block.column_count):
            entries[column] = original[column] + term


def _fill_array_vectorised(array: Array, value: float) -> None:
    array.fill(value)


@kernel(inline=True, vectorised=_fill_array_vectorised)
def fill_array(array: Array, value: float) -> None:
    for index in range(len(array)):
        array[index] = value


def _compute_power_sums(matrix: Array, weight: float, axis: int) -> Array:
    maxima: Array = matrix.max(axis)
    if weight:
        exponents = np.fmax((matrix - np.expand_dims(maxima, axis)) / weight, MIN_EXPONENT)
        maxima += weight * np.log(np.exp(exponents, out=exponents).sum(axis))
    return maxima


def _eliminate_rows_vectorised(block: Block, weight: float, message: Array) -> None:
    message[:] = _compute_power_sums(block.entries, weight, 0)


@kernel(reorders_sums=True, vectorised=_eliminate_rows_vectorised)
def eliminate_rows(block: Block, weight: float, message: Array) -> None:
    """Set `message` to each column's weight × log Σ exp(entry / weight); for 0, to its maximum."""
    fill_array(message, -np.inf)
    for row in range(block.row_count):
        entries = block.entries[row]
        for column in range(block.column_count):
            message[column] = add_term(message[column], entries[column], True)
    if weight:
        totals, power = block.totals[: block.column_count], 1.0 / weight
        fill_array(totals, 0.0)
        for row in range(block.row_count):
            entries = block.entries[row]
            for column in range(block.column_count):
                totals[column] += compute_exp((entries[column] - message[column]) * power)
        for column in range(block.column_count):
            message[column] += weight * compute_log(totals[column])


def _accumulate_moments_vectorised(
    block: Block, weight: float, backward: Array, moments: Array
) -> None:
    matrix = block.entries + (backward if len(backward) else 0.0)
    terms = _compute_power_sums(matrix, weight, 1) / (weight or 1.0)
    (np.logaddexp if weight else np.maximum)(moments, terms, out=moments)


@kernel(reorders_sums=True, vectorised=_accumulate_moments_vectorised)
def accumulate_moments(block: Block, weight: float, backward: Array, moments: Array) -> None:
    """Add each row's Σ exp((entry + backward) / weight) to the log `moments`; for 0, maximise."""
    power = 1.0 / weight if weight else 1.0
    for row in range(block.row_count):
        entries = block.entries[row]
        for column in range(len(backward)):
            entries[column] += backward[column]
        maximum = find_maximum(entries)
        term = maximum * power
        if weight:
            total = 0.0
            for column in range(block.column_count):
                total += compute_exp((entries[column] - maximum) * power)
            term += compute_log(total)
        moments[row] = add_log_term(moments[row], term, not weight)


@kernel(inline=True)
def find_maximum(entries: Array) -> float:
    """Compare as integers, since LLVM vectorises no floating-point maximum that allows NaN."""
    largest = np.int64(-(2**63))
    for index in range(len(entries)):
        largest = max(largest, _flip_negative(np.float64(entries[index]).view(np.int64)))
    return float(np.int64(_flip_negative(largest)).view(np.float64))


@kernel(inline=True)
def _flip_negative(bits: np.int64) -> np.int64:
    """Map the bits of floats to integers in the same order, and back."""
    return bits ^ ((bits >> 63) & (2**63 - 1))


def _compute_beliefs_vectorised(
    block: Block, weight: float, message: Array, backward: Array, is_log: bool
) -> float:
    matrix, entropy = block.entries, 0.0
    log_marginals = np.fmax(backward if is_log else np.log(backward), MIN_EXPONENT)
    backward[:] = np.where(message > -np.inf, (weight or 1.0) * log_marginals - message, 0.0)
    if weight:
        log_conditionals = np.fmax((matrix - message) / weight, MIN_EXPONENT)
        np.exp(np.fmax(log_conditionals + log_marginals, MIN_EXPONENT), out=matrix)
        entropy = -float((matrix * log_conditionals).sum())
    else:
        matrix += backward
    return entropy


@kernel(reorders_sums=True, vectorised=_compute_beliefs_vectorised)
def compute_beliefs(
    block: Block, weight: float, message: Array, backward: Array, is_log: bool
) -> float:
    """Turn the block into probabilities or, for weight 0, log max-marginals. Return its entropy.

    `backward` holds the marginals of the columns, and is replaced by the backward message. That is
    always finite, so a probability that underflows never rules out a state.
    """
    log_marginals, entropy = block.totals, 0.0
    for column in range(block.column_count):
        marginal = backward[column]
        log_marginal = compute_log(add_term(_MIN_PROBABILITY, marginal, True))
        log_marginals[column] = clamp_exponent(marginal) if is_log else log_marginal
        ratio = (weight if weight else 1.0) * log_marginals[column] - message[column]
        backward[column] = ratio if message[column] > -np.inf else 0.0
    for row in range(block.row_count):
        entries = block.entries[row]
        if weight:
            for column in range(block.column_count):
                log_conditional = clamp_exponent((entries[column] - message[column]) / weight)
                entries[column] = compute_exp(log_conditional + log_marginals[column])
                entropy -= entries[column] * log_conditional
        else:
            for column in range(block.column_count):
                entries[column] += backward[column]
    return entropy
