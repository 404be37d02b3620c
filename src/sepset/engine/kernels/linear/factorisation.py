"""Triangularises one lane's equations by square-root-free Givens rotations (Gentleman, 1973).

Each rotation is an arc reversal between two regressions, the exchange operation of Cowell (2005).
It adds and multiplies variances but never subtracts or inverts them, so they may be 0, or differ
by many orders of magnitude. Rows are merged one at a time (George and Heath, 1980).
"""

import math

from sepset.engine.kernels.linear.records import (
    EMPTY_VARIANCE,
    FIRST_WEIGHT,
    MEAN,
    NONE,
    SD,
    Arcs,
    Factorisation,
    Lane,
    Repetition,
    Structure,
)
from sepset.engine.kernels.linear.steady_state import (
    record_step,
    replay_segment,
    restore_pending,
    save_pending,
)
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

POINT_TOLERANCE = 1e-12  # of a determined value, relative to the terms that it is the sum of

_CANCELLATION_TOLERANCE = 1e-11  # of a coefficient in the difference of two noiseless equations
_MAX_VARIANCE = 1e200  # an equation that leaves a variable this uncertain says nothing about it


@kernel()
def factorise(
    arcs: Arcs,
    structure: Structure,
    lane: Lane,
    factors: Factorisation,
    repetition: Repetition,
    row_buffer: Array,
) -> None:
    """Fill `factors`, and add to the densities. `row_buffer` is all zeros before and after.

    `repetition.pending` becomes NONE for each segment that is not a copy of the previous one.
    """
    period, pending, tape, snapshot = repetition
    column_count = len(structure.column_nodes)
    for column in range(column_count):
        factors.variances[column], factors.constants[column] = EMPTY_VARIANCE, 0.0
        factors.starts[column] = structure.entry_offsets[column]
    tape_start, previous_count = NONE, NONE  # the first is set during a steady state
    for segment in range(len(pending) + 1):
        start, is_last = segment * period, segment == len(pending)
        stop, count = (column_count + 1, NONE) if is_last else (start + period, pending[segment])
        if tape_start != NONE:
            if count != NONE:
                shift = start - tape_start
                replay_segment(arcs, structure, lane, factors, tape, start, period, shift)
                continue
            restore_pending(structure, factors, start, previous_count, snapshot)
        cursor = len(tape) if count == NONE else 0
        for index in range(structure.row_offsets[start], structure.row_offsets[stop]):
            row = structure.row_order[index]
            cursor = _add_row(arcs, structure, lane, factors, row_buffer, row, tape, cursor)
        tape_start = NONE
        if count != NONE:
            has_converged = save_pending(structure, factors, stop, count, snapshot)
            if has_converged and previous_count != NONE and cursor <= len(tape):
                tape_start = start
            pending[segment] = NONE
        previous_count = count
    for column in range(column_count):
        if factors.variances[column] == EMPTY_VARIANCE:  # observed here, or its variance overflows
            is_hidden = lane.columns[structure.column_nodes[column]] != NONE
            factors.constants[column] = math.nan if is_hidden else 0.0
            factors.variances[column] = 0.0
            for entry in range(
                structure.entry_offsets[column], structure.entry_offsets[column + 1]
            ):
                factors.coefficients[entry] = 0.0


@kernel(inline=True)
def _add_row(
    arcs: Arcs,
    structure: Structure,
    lane: Lane,
    factors: Factorisation,
    row_buffer: Array,
    row: int,
    tape: Array,
    cursor: int,
) -> int:
    """Substitute the observed values into a node's equation, and merge it. Return the cursor."""
    node, parameters, values = structure.nodes[row], lane.parameters, lane.values
    parents = arcs.parents[arcs.parent_offsets[node] : arcs.parent_offsets[node + 1]]
    base = lane.parameter_offsets[node] + lane.configurations[row] * (FIRST_WEIGHT + len(parents))
    constant, variance = parameters[base + MEAN], parameters[base + SD] * parameters[base + SD]
    magnitude, column, rank = abs(constant), len(row_buffer), arcs.ranks[node]
    if lane.columns[node] != NONE:
        column, rank = int(lane.columns[node]), NONE
        row_buffer[column] = 1.0
    else:
        constant -= values[node]
        magnitude += abs(values[node])
    for arc in range(len(parents)):
        parent, weight = parents[arc], parameters[base + FIRST_WEIGHT + arc]
        if lane.columns[parent] == NONE:
            constant += weight * values[parent]
            magnitude += abs(weight * values[parent])
        elif weight != 0.0:
            row_buffer[lane.columns[parent]] = -weight
            column = min(column, int(lane.columns[parent]))
    log_density, is_point, cursor = _merge_row(
        structure, factors, row_buffer, column, (constant, variance, magnitude, rank), tape, cursor
    )
    lane.log_densities[lane.labels[row]] += log_density
    lane.point_counts[lane.labels[row]] += is_point
    return cursor


@kernel(inline=True)
def _merge_row(
    structure: Structure,
    factors: Factorisation,
    row: Array,
    column: int,
    right_side: tuple[float, float, float, int],
    tape: Array,
    cursor: int,
) -> tuple[float, int, int]:
    """Merge the equation row · x ~ N(constant, variance), whose first nonzero is at `column`.

    Return its term of the log density, 1 if it reduces to a point mass or else 0, and the cursor.
    """
    constant, variance, magnitude, rank = right_side
    _, constants, variances, magnitudes, scales, ranks, _ = factors
    log_jacobian = 0.0
    while column < len(variances):
        start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
        entry_columns = structure.entry_columns[start:stop]
        coefficients = factors.coefficients[start:stop]
        leading, pivot_variance = row[column], variances[column]
        row[column], total = 0.0, variance + leading * leading * pivot_variance
        if pivot_variance == EMPTY_VARIANCE:
            if variance < _MAX_VARIANCE * leading * leading:
                inverse = 1.0 / leading
                for entry in range(len(entry_columns)):
                    coefficients[entry] = row[entry_columns[entry]] * inverse
                    row[entry_columns[entry]] = 0.0
                constants[column], variances[column] = constant * inverse, variance * inverse**2
                if variances[column] == 0.0:
                    magnitudes[column] = magnitude * abs(inverse)
                    scales[column], ranks[column] = leading, rank
                log_jacobian -= 0.0 if leading == 1.0 else math.log(abs(leading))
                cursor = record_step(tape, cursor, column, 0.0, 0.0, inverse)
                return log_jacobian, 0, record_step(tape, cursor, NONE, log_jacobian, 0.0, 0.0)
        elif total > 0.0:
            retained, gain = variance / total, leading * pivot_variance / total
            for entry in range(len(entry_columns)):
                incoming, pivot = row[entry_columns[entry]], coefficients[entry]
                row[entry_columns[entry]] = incoming - leading * pivot
                coefficients[entry] = retained * pivot + gain * incoming
            pivot = constants[column]
            constants[column] = retained * pivot + gain * constant
            variances[column] = retained * pivot_variance
            if variances[column] == 0.0 and pivot_variance > 0.0:
                magnitudes[column], scales[column] = magnitude * abs(gain), leading
                ranks[column] = rank
            constant, variance = constant - leading * pivot, total
            cursor = record_step(tape, cursor, column, leading, retained, gain)
        else:
            # Both are noiseless. The one of lower rank becomes the pivot, so that among redundant
            # observations it is the last that is determined, whatever the elimination order.
            cursor = len(tape) + 1  # a tape cannot hold this step
            is_swapped = rank < ranks[column]
            scale = -scales[column] / leading if is_swapped else 1.0
            for entry in range(len(entry_columns)):
                incoming = row[entry_columns[entry]]
                residual = incoming - leading * coefficients[entry]
                is_cancelled = abs(residual) <= _CANCELLATION_TOLERANCE * abs(incoming)
                row[entry_columns[entry]] = 0.0 if is_cancelled else scale * residual
                if is_swapped:
                    coefficients[entry] = incoming / leading
            pivot, pivot_magnitude = constants[column], magnitudes[column]
            if is_swapped:
                constants[column], magnitudes[column] = constant / leading, magnitude / abs(leading)
                scales[column] = leading
                rank, ranks[column] = ranks[column], rank
                log_jacobian += math.log(abs(scale))
            constant = scale * (constant - leading * pivot)
            magnitude = abs(scale) * (magnitude + abs(leading) * pivot_magnitude)
        column = len(variances)
        for entry in range(len(entry_columns)):
            if row[entry_columns[entry]] != 0.0:
                column = int(entry_columns[entry])
                break
    if variance == 0.0:
        is_possible = abs(constant) <= POINT_TOLERANCE * magnitude
        return (log_jacobian if is_possible else -math.inf), 1, len(tape) + 1
    peak, deviance = (
        log_jacobian - 0.5 * math.log(2 * math.pi * variance),
        constant / variance * constant,
    )
    cursor = record_step(tape, cursor, NONE, peak, 1.0 / variance, 0.0)
    return (peak - 0.5 * deviance if deviance < math.inf else math.nan), 0, cursor
