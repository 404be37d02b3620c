"""Depth-first branch and bound whose bounds come from a straight-line program of table steps.

The variables are assigned in a fixed order, one at each *level*. A level's steps compute a bound
for each state of its variable from the tables of earlier levels, so backtracking undoes nothing.
"""

import math
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.kernels.records import Array, Record, make_record_dtype
from sepset.engine.kernels.search.records import TIE_TOLERANCE
from sepset.runtime.array_types import ArrayType, Float64Array1D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel

PAUSED, FOUND, FINISHED = range(3)  # why `advance_levels` returned
LEVEL, NEXT_STEP, WORK = range(3)  # the elements of `counters`

_NEGLIGIBLE_LOG_RATIO = 50.0  # even a million such terms do not change a float64 sum much

# result = left + right in the log domain, reduced over the axes that the result lacks.
LEVEL_STEP_DTYPE = make_record_dtype(
    result=np.int64,  # an offset in `log_values`, as are left and right
    left=np.int64,
    right=np.int64,
    first_assigned=np.int64,  # its rows of `axes`: the assigned variables,
    first_kept=np.int64,  # the result's axes, slowest first,
    first_reduced=np.int64,  # and the reduced axes
    axis_end=np.int64,
    work=np.int64,
    is_max=np.bool_,
)
LevelStepArray: TypeAlias = Annotated[Array, ArrayType(LEVEL_STEP_DTYPE, 1)]


class LevelProgram(NamedTuple):
    """The last step of a level writes its variable's bounds, which are exact at the last level."""

    steps: LevelStepArray
    axes: Int64Array2D  # a size, or an assigned variable's level, and the two operands' strides
    step_ends: Int64Array1D  # for each level
    sizes: Int64Array1D  # of each level's variable


class LevelStack(NamedTuple):
    """The state of a search."""

    counters: Int64Array1D
    states: Int64Array1D  # for each level
    path_bounds: Float64Array1D  # of those states; in `log_values`, a tried state's bound is -inf
    log_values: Float64Array1D  # the entries of all tables
    offsets: Int64Array2D  # scratch: of each kept and each reduced entry, in each operand


@entry_kernel
def advance_levels(
    program_fields: LevelProgram, stack_fields: LevelStack, threshold: float, max_work: int
) -> int:
    """Search until `states` has a value above `threshold`, or the work reaches `max_work`."""
    program, stack = LevelProgram(*program_fields), LevelStack(*stack_fields)
    counters, values = stack.counters, stack.log_values
    while counters[WORK] < max_work:
        level = counters[LEVEL]
        if counters[NEXT_STEP] < program.step_ends[level]:
            step = program.steps[counters[NEXT_STEP]]
            _run_step(step, program.axes, stack.states, values, stack.offsets)
            counters[NEXT_STEP] += 1
            counters[WORK] += step["work"]
            continue
        first, best_state = program.steps[program.step_ends[level] - 1]["result"], 0
        for state in range(1, program.sizes[level]):
            if values[first + state] > values[first + best_state] + TIE_TOLERANCE:
                best_state = state
        counters[WORK] += program.sizes[level]
        if values[first + best_state] <= threshold:
            if level == 0:
                return FINISHED
            counters[LEVEL], counters[NEXT_STEP] = level - 1, program.step_ends[level - 1]
            continue
        stack.states[level], stack.path_bounds[level] = best_state, values[first + best_state]
        values[first + best_state] = -np.inf
        if level == len(program.sizes) - 1:
            return FOUND
        counters[LEVEL] = level + 1
    return PAUSED


def _run_step_vectorised(step: Record, axes: Array, states: Array, values: Array, _: Array) -> None:
    result, left, right, first_assigned, first_kept, first_reduced, end, _, is_max = step.item()
    assigned, shape = axes[first_assigned:first_kept], axes[first_kept:end, 0].tolist()
    starts = (left, right) + states[assigned[:, 0]] @ assigned[:, 1:]
    terms = np.add(
        *(
            np.ndarray(shape, np.float64, values.data, 8 * start, (8 * strides).tolist())
            for start, strides in zip(starts, axes[first_kept:end, 1:].T, strict=True)
        )
    ).reshape(math.prod(shape[: first_reduced - first_kept]), -1)
    with np.errstate(under="ignore"):
        reduce = np.maximum.reduce if is_max else np.logaddexp.reduce
        values[result : result + len(terms)] = reduce(terms, axis=1)


@kernel(vectorised=_run_step_vectorised)
def _run_step(step: Record, axes: Array, states: Array, values: Array, offsets: Array) -> None:
    left, right = step["left"], step["right"]
    for row in range(step["first_assigned"], step["first_kept"]):
        left += states[axes[row, 0]] * axes[row, 1]
        right += states[axes[row, 0]] * axes[row, 2]
    offsets[0, 0], offsets[0, 1], offsets[0, 2], offsets[0, 3] = left, right, 0, 0
    entry_count = _list_offsets(axes, step["first_kept"], step["first_reduced"], offsets, 0)
    term_count = _list_offsets(axes, step["first_reduced"], step["axis_end"], offsets, 2)
    for entry in range(entry_count):
        left, right, maximum, argmax = offsets[entry, 0], offsets[entry, 1], -np.inf, 0
        for term in range(term_count):
            value = values[np.uint64(left + offsets[term, 2])]
            value += values[np.uint64(right + offsets[term, 3])]
            if value > maximum:
                maximum, argmax = value, term
        if not step["is_max"] and term_count > 1 and maximum > -np.inf:
            total = 1.0
            for term in range(term_count):
                value = values[np.uint64(left + offsets[term, 2])]
                value += values[np.uint64(right + offsets[term, 3])] - maximum
                if term != argmax and value > -_NEGLIGIBLE_LOG_RATIO:
                    total += math.exp(value)
            if total > 1.0:
                maximum += math.log(total)
        values[step["result"] + entry] = maximum


@kernel(inline=True)
def _list_offsets(axes: Array, first_row: int, row_end: int, offsets: Array, column: int) -> int:
    """Extend the first row of two columns to all entries of some axes, and return their count."""
    count = 1
    for row in range(row_end - 1, first_row - 1, -1):
        for index in range(count, count * axes[row, 0]):
            previous = np.uint64(index - count)
            offsets[np.uint64(index), column] = offsets[previous, column] + axes[row, 1]
            offsets[np.uint64(index), column + 1] = offsets[previous, column + 1] + axes[row, 2]
        count *= axes[row, 0]
    return count
