"""Max-product traceback: recovers a maximising assignment by revisiting the MAX steps in reverse.

A *choice* of a step is an assignment of the axes that it eliminates, numbered last axis fastest.
`assignment` holds, for each variable of the plan, an index into its remaining states.
"""

import math

import numpy as np

from sepset.engine.kernels.records import (
    LEFT_COLUMN,
    NONE,
    RIGHT_COLUMN,
    SIZE_COLUMN,
    VARIABLE_COLUMN,
    Arithmetic,
    Array,
    ModelArrays,
    Operation,
    PlanArrays,
    ScaleArray,
)
from sepset.engine.kernels.scaling import get_arithmetic
from sepset.engine.kernels.semiring import convert_to_log, get_zero, multiply_entries
from sepset.engine.kernels.vectorised.contraction import MAX_BLOCK_SIZE, multiply_arrays
from sepset.runtime.array_types import Float64Array1D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel

# Values within this relative difference are tied, and the first wins, so rounding decides nothing.
TIE_TOLERANCE = 1e-12


@kernel(inline=True)
def get_tie_limit(value: float, is_log: bool) -> float:
    """Return the largest value that is tied with `value`."""
    return value + TIE_TOLERANCE if is_log else value * (1.0 + TIE_TOLERANCE)


@entry_kernel
@kernel(allocates=True)
def trace_back_states(
    model: ModelArrays,
    plan: PlanArrays,
    scales: ScaleArray,
    workspace: Float64Array1D,
    choices: Int64Array1D,
    losses: Float64Array1D,
    output: Float64Array1D,
) -> None:
    """Write the state of each variable of the model to `output`.

    If `choices` and `losses` are empty, every step takes its best choice. Otherwise they support
    the k-best search of Lawler (1972). Step i takes choices[i], or its best if that is NONE. On
    return, choices[i] is the step's next best, and losses[i] the decrease in log value it causes.
    """
    state_offsets, _, _, values, _, _ = model
    variables, tables, steps, axes, domain_sizes, domain_states = plan
    assignment = np.zeros(len(variables), np.int64)
    for index in range(len(steps) - 1, -1, -1):
        step = steps[index]
        first_axis, arity = step["first_axis"], tables[step["result"]]["arity"]
        if int(step["operation"]) != Operation.MAX or arity == step["axis_count"]:
            continue
        # Later steps have assigned the result's axes, which fixes a slice of each operand.
        left_table, right_table = tables[step["left"]], tables[step["right"]]
        left_offset, right_offset = _get_offsets(axes[first_axis : first_axis + arity], assignment)
        left_offset += left_table["offset"]
        right_offset += right_table["offset"]
        left = (values if left_table["in_model"] else workspace)[left_offset:]
        right = (values if right_table["in_model"] else workspace)[right_offset:]
        eliminated_axes = axes[first_axis + arity : first_axis + step["axis_count"]]
        arithmetic = get_arithmetic(step, scales)

        best, _ = _find_next_choice(
            left, right, eliminated_axes, arithmetic, assignment, NONE, NONE, np.inf
        )
        choice = best
        if len(choices):
            is_log = arithmetic.result_is_log
            choice = best if choices[index] == NONE else choices[index]
            _assign_choice(eliminated_axes, choice, assignment)
            left_offset, right_offset = _get_offsets(eliminated_axes, assignment)
            value = multiply_entries(left[left_offset], right[right_offset], arithmetic)
            _assign_choice(eliminated_axes, 0, assignment)
            max_key = np.inf if choice == best else _round_to_tolerance(value, is_log)
            choices[index], next_value = _find_next_choice(
                left, right, eliminated_axes, arithmetic, assignment, best, choice, max_key
            )
            loss = convert_to_log(value, is_log) - convert_to_log(next_value, is_log)
            losses[index] = max(loss, 0.0)
        _assign_choice(eliminated_axes, choice, assignment)

    for model_index in range(len(domain_sizes)):
        if domain_sizes[model_index] == 1:
            output[model_index] = domain_states[state_offsets[model_index]]
    for variable in range(len(variables)):
        model_index = variables[variable]["model_index"]
        output[model_index] = domain_states[state_offsets[model_index] + assignment[variable]]


def _find_next_choice_vectorised(
    left: Array,
    right: Array,
    axes: Array,
    arithmetic: Arithmetic,
    _assignment: Array,
    best: int,
    previous: int,
    max_key: float,
) -> tuple[int, float]:
    is_log, sizes = arithmetic.result_is_log, axes[:, SIZE_COLUMN].tolist()
    found_choice, found_value = 0, get_zero(is_log)
    min_key, choice_count = found_value, math.prod(sizes)  # a better choice's key exceeds min_key
    for start in range(0, choice_count, MAX_BLOCK_SIZE):
        choices = np.arange(start, min(start + MAX_BLOCK_SIZE, choice_count))
        left_offsets = right_offsets = np.zeros_like(choices)
        for axis in axes[::-1].tolist():
            choices, states = np.divmod(choices, axis[SIZE_COLUMN])
            left_offsets = left_offsets + states * axis[LEFT_COLUMN]
            right_offsets = right_offsets + states * axis[RIGHT_COLUMN]
        values = multiply_arrays(left[left_offsets], right[right_offsets], arithmetic)
        # Ties are not transitive, so the choices must be compared in order.
        for choice, value in enumerate(values.tolist(), start):
            if best == NONE:
                if value > min_key:
                    found_choice, found_value, min_key = choice, value, get_tie_limit(value, is_log)
                continue
            key = _round_to_tolerance(value, is_log)
            if key > min_key and choice != best and (key, previous) < (max_key, choice):
                found_choice, found_value, min_key = choice, value, key
    return found_choice, found_value


@kernel(vectorised=_find_next_choice_vectorised)
def _find_next_choice(
    left: Array,
    right: Array,
    axes: Array,
    arithmetic: Arithmetic,
    assignment: Array,
    best: int,
    previous: int,
    max_key: float,
) -> tuple[int, float]:
    """Return the best choice and its value or, if `best` is not NONE, the one after `previous`.

    After the best, choices are ordered by descending rounded value, from `max_key`, and then by
    number. That is a total order, so none is skipped or repeated. The enumeration counts in
    `assignment`, which must be zero on these axes and is left so.
    """
    is_log = arithmetic.result_is_log
    found_choice, found_value = 0, get_zero(is_log)
    found_key = found_value
    choice = left_offset = right_offset = axis = 0
    while axis >= 0:
        key = value = multiply_entries(left[left_offset], right[right_offset], arithmetic)
        if best == NONE:
            is_better = value > get_tie_limit(found_value, is_log)
        else:
            key = _round_to_tolerance(value, is_log)
            is_after_previous = key < max_key or (key == max_key and choice > previous)
            is_better = is_after_previous and choice != best and key > found_key
        if is_better:
            found_choice, found_value, found_key = choice, value, key
        choice += 1
        axis = len(axes) - 1
        while axis >= 0:  # increment the mixed-radix counter
            variable, size = axes[axis, VARIABLE_COLUMN], axes[axis, SIZE_COLUMN]
            change = 1 if assignment[variable] + 1 < size else 1 - size
            assignment[variable] += change
            left_offset += change * axes[axis, LEFT_COLUMN]
            right_offset += change * axes[axis, RIGHT_COLUMN]
            if change > 0:
                break
            axis -= 1
    return found_choice, found_value


@kernel(inline=True)
def _round_to_tolerance(value: float, is_log: bool) -> float:
    """Return a sort key: the value at about the resolution of TIE_TOLERANCE."""
    if is_log:
        return float(np.rint(max(value, -1e290) / TIE_TOLERANCE)) if value > -np.inf else value
    scaled = value * 8193.0  # Veltkamp's splitting, which keeps the leading 40 bits
    return scaled - (scaled - value)


@kernel(inline=True)
def _get_offsets(axes: Array, assignment: Array) -> tuple[int, int]:
    """Return the offsets in the left and right operands of the assignment of these axes."""
    left_offset = right_offset = 0
    for axis in range(len(axes)):
        left_offset += assignment[axes[axis, VARIABLE_COLUMN]] * axes[axis, LEFT_COLUMN]
        right_offset += assignment[axes[axis, VARIABLE_COLUMN]] * axes[axis, RIGHT_COLUMN]
    return left_offset, right_offset


@kernel(inline=True)
def _assign_choice(axes: Array, choice: int, assignment: Array) -> None:
    for axis in range(len(axes) - 1, -1, -1):
        choice, assignment[axes[axis, VARIABLE_COLUMN]] = divmod(choice, axes[axis, SIZE_COLUMN])
