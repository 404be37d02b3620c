"""Reuses the factorisation of a time-invariant chain once it has converged to rounding.

Columns are taken in *segments* of one period. The *pending* columns of a segment are the later ones
that its rows have reached. If a segment's equations are those of the previous one, and it leaves
the pending equations as it found them, so will each such segment after it: the steady state of a
Kalman filter. Only the constants then change, by the rotations that were recorded on a *tape*.
"""

import math

from sepset.engine.kernels.linear.records import (
    EMPTY_VARIANCE,
    FIRST_WEIGHT,
    MEAN,
    NONE,
    Arcs,
    Factorisation,
    Lane,
    Structure,
)
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

TAPE_WIDTH = 4

_TOLERANCE = 1e-13  # the relative change over one segment that counts as rounding


@kernel()
def find_repeated_segments(
    arcs: Arcs, structure: Structure, lane: Lane, period: int, max_pending: int, pending: Array
) -> None:
    """Fill `pending` with each segment's count of pending columns, or NONE unless it repeats.

    A repeated segment also joins the rest of the elimination tree only at its two ends.
    """
    offsets, entries = structure.entry_offsets, structure.entry_columns
    reach, max_parent, previous_count = 0, 0, NONE
    checked, last_mismatch = period, period - 1
    for segment in range(len(pending)):
        start, stop = segment * period, (segment + 1) * period
        for column in range(start, stop):
            if offsets[column] < offsets[column + 1]:
                max_parent = max(max_parent, int(entries[offsets[column]]))
                reach = max(reach, int(entries[offsets[column + 1] - 1]) + 1)
        reach = max(reach, stop)
        while checked < reach:
            if not _has_shifted_entries(structure, checked, period):
                last_mismatch = checked
            checked += 1
        count = reach - stop if max_parent <= stop and reach - stop <= max_pending else NONE
        is_repeated = (
            count == previous_count
            and last_mismatch < start
            and _has_shifted_rows(arcs, structure, lane, start, period)
        )
        pending[segment], previous_count = count if is_repeated else NONE, count


@kernel(inline=True)
def _has_shifted_entries(structure: Structure, column: int, period: int) -> bool:
    offsets, entries = structure.entry_offsets, structure.entry_columns
    later = entries[offsets[column] : offsets[column + 1]]
    earlier = entries[offsets[column - period] : offsets[column - period + 1]]
    if len(later) != len(earlier):
        return False
    for index in range(len(later)):  # noqa: SIM110 (Numba compiles no generator)
        if later[index] != earlier[index] + period:
            return False
    return True


@kernel(inline=True)
def _has_shifted_rows(
    arcs: Arcs, structure: Structure, lane: Lane, start: int, period: int
) -> bool:
    """Whether the rows have the same parameters and hidden members as one period earlier."""
    first, columns, offsets = structure.row_offsets[start], lane.columns, arcs.parent_offsets
    count = structure.row_offsets[start + period] - first
    if count != first - structure.row_offsets[start - period]:
        return False
    for index in range(first, first + count):
        row, other_row = structure.row_order[index], structure.row_order[index - count]
        node, other = structure.nodes[row], structure.nodes[other_row]
        parents = arcs.parents[offsets[node] : offsets[node + 1]]
        other_parents = arcs.parents[offsets[other] : offsets[other + 1]]
        if (
            lane.parameter_offsets[node] != lane.parameter_offsets[other]
            or lane.configurations[row] != lane.configurations[other_row]
            or len(parents) != len(other_parents)
            or not _is_shifted(columns[node], columns[other], period)
        ):
            return False
        for arc in range(len(parents)):
            if not _is_shifted(columns[parents[arc]], columns[other_parents[arc]], period):
                return False
    return True


@kernel(inline=True)
def _is_shifted(column: int, earlier: int, period: int) -> bool:
    return column == (NONE if earlier == NONE else earlier + period)


@kernel(inline=True)
def record_step(
    tape: Array, cursor: int, column: int, first: float, second: float, third: float
) -> int:
    """Append to the tape if it has capacity, and return the next cursor.

    A rotation is (column, leading coefficient, retained share, gain). Each row ends with (NONE, its
    log density at a residual of 0, its precision, 0).
    """
    if cursor < len(tape):
        tape[cursor, 0], tape[cursor, 1] = column, first
        tape[cursor, 2], tape[cursor, 3] = second, third
    return cursor + 1


@kernel()
def replay_segment(
    arcs: Arcs,
    structure: Structure,
    lane: Lane,
    factors: Factorisation,
    tape: Array,
    start: int,
    period: int,
    shift: int,
) -> None:
    """Factorise the segment at `start`, which is `shift` columns after the tape's."""
    for column in range(start, start + period):
        factors.variances[column] = factors.variances[column - period]
        factors.starts[column] = factors.starts[column - period]
    constants, values, cursor = factors.constants, lane.values, 0
    for index in range(structure.row_offsets[start], structure.row_offsets[start + period]):
        row = structure.row_order[index]
        node = structure.nodes[row]
        parents = arcs.parents[arcs.parent_offsets[node] : arcs.parent_offsets[node + 1]]
        base = lane.parameter_offsets[node] + lane.configurations[row] * (
            FIRST_WEIGHT + len(parents)
        )
        constant = lane.parameters[base + MEAN]
        if lane.columns[node] == NONE:
            constant -= values[node]
        for arc in range(len(parents)):
            if lane.columns[parents[arc]] == NONE:
                constant += lane.parameters[base + FIRST_WEIGHT + arc] * values[parents[arc]]
        while tape[cursor, 0] != NONE:
            column = int(tape[cursor, 0]) + shift
            pivot = constants[column]
            constants[column] = tape[cursor, 2] * pivot + tape[cursor, 3] * constant
            constant -= tape[cursor, 1] * pivot
            cursor += 1
        deviance = constant * tape[cursor, 2] * constant
        log_density = tape[cursor, 1] - 0.5 * deviance if deviance < math.inf else math.nan
        lane.log_densities[lane.labels[row]] += log_density
        cursor += 1


@kernel()
def save_pending(
    structure: Structure, factors: Factorisation, start: int, count: int, snapshot: Array
) -> bool:
    """Copy `count` columns' equations to `snapshot`. Return whether it held them already."""
    has_converged = True
    for index in range(count):
        variance, first = factors.variances[start + index], structure.entry_offsets[start + index]
        has_converged &= exchange_value(snapshot[index], 0, variance) and variance != 0.0
        for entry in range(structure.entry_offsets[start + index + 1] - first):
            coefficient = 0.0 if variance == EMPTY_VARIANCE else factors.coefficients[first + entry]
            has_converged &= exchange_value(snapshot[index], 1 + entry, coefficient)
    return has_converged


@kernel()
def restore_pending(
    structure: Structure, factors: Factorisation, start: int, count: int, snapshot: Array
) -> None:
    for index in range(count):
        first = structure.entry_offsets[start + index]
        factors.variances[start + index] = snapshot[index, 0]
        for entry in range(structure.entry_offsets[start + index + 1] - first):
            factors.coefficients[first + entry] = snapshot[index, 1 + entry]


@kernel(inline=True)
def exchange_value(saved: Array, index: int, value: float) -> bool:
    """Store `value`, and return whether it equals the one that it replaces, up to rounding."""
    previous, saved[index] = saved[index], value
    return abs(value - previous) <= _TOLERANCE * abs(value)  # type: ignore[no-any-return]
