"""Maximises out each variable whose result is small, and recovers its state afterwards."""

from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.records import NONE, Array
from sepset.engine.kernels.simplification.records import (
    LogModel,
    LogTableArray,
    add_gathered,
    extend_indices,
    find_argmax,
    find_stride,
    locate_scope,
    locate_unary,
)
from sepset.runtime.array_types import BoolArray1D, Float64Array1D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel

_MAX_ARITY = 32


class TablePool(NamedTuple):
    """A model's arrays with spare capacity. Elimination k appends table `len(model.tables) + k`."""

    tables: LogTableArray
    scopes: Int64Array1D
    values: Float64Array1D
    is_consumed: BoolArray1D  # for each table
    order: Int64Array1D  # the eliminated variables
    choices: Int64Array1D  # the best state for each appended entry of `values`


@entry_kernel
def eliminate_cheap_variables(model: LogModel, pool: TablePool, max_size: int) -> int:
    """Eliminate variables until none is cheap or `pool` is full, and return their count.

    A variable is cheap if its result is no larger than the tables that it replaces, and their
    product has at most `max_size` entries.
    """
    model, pool = LogModel(*model), TablePool(*pool)
    offsets, variable_count = model.state_offsets, len(model.state_offsets) - 1
    # Each variable's axes form a linked list, from which consumed tables are dropped lazily.
    first_axes = np.empty(variable_count, np.int64)
    next_axes = np.empty(len(pool.scopes), np.int64)
    axis_tables = np.empty(len(pool.scopes), np.int64)
    queue, is_queued = np.empty(variable_count, np.int64), np.empty(variable_count, np.bool_)
    for variable in range(variable_count):
        first_axes[variable], queue[variable], is_queued[variable] = NONE, variable, True
    for table in range(len(model.tables)):
        _link_axes(pool, table, first_axes, next_axes, axis_tables)
    bucket = np.empty(len(pool.tables), np.int64)
    indices, steps = np.empty(max_size, np.int64), np.empty(max_size, np.int64)
    product = np.empty(max_size, np.float64)
    count, axis_count, value_count = 0, len(model.scopes), len(model.values)
    head, tail = 0, variable_count
    while head < tail and axis_count + _MAX_ARITY < len(pool.scopes):
        variable = queue[head % variable_count]
        head, is_queued[variable] = head + 1, False
        unary, scope = model.values[locate_unary(model, variable)], pool.scopes[axis_count:]
        member_count, arity, size, consumed_size = 0, 0, 1, 0
        axis, previous = first_axes[variable], NONE
        while axis != NONE and size * len(unary) <= max_size:
            table = axis_tables[axis]
            if not pool.is_consumed[table]:
                bucket[member_count], previous = table, axis
                member_count += 1
                consumed_size += pool.tables[table]["size"]
                for other in pool.scopes[locate_scope(pool.tables[table])]:
                    is_new = other != variable and not find_stride(offsets, scope[:arity], other)
                    if is_new and size <= max_size:
                        scope[arity] = other
                        arity, size = arity + 1, size * (offsets[other + 1] - offsets[other])
            elif previous == NONE:
                first_axes[variable] = next_axes[axis]
            else:
                next_axes[previous] = next_axes[axis]
            axis = next_axes[axis]
        is_small = size * len(unary) <= max_size and value_count + size <= len(pool.values)
        if not is_small or size > max(consumed_size, 1):
            continue

        scope[arity] = variable
        for row in range(size):
            for state in range(len(unary)):
                product[row * len(unary) + state] = unary[state]
        for table in bucket[:member_count]:
            pool.is_consumed[table] = True
            indices[0], index_count = pool.tables[table]["offset"], 1
            for other in scope[: arity + 1]:
                stride = find_stride(offsets, pool.scopes[locate_scope(pool.tables[table])], other)
                state_count = offsets[other + 1] - offsets[other]
                for state in range(state_count):
                    steps[state] = state * stride
                index_count = extend_indices(indices, index_count, steps[:state_count])
            add_gathered(product[:index_count], pool.values, indices)
        for row in range(size):
            state = find_argmax(product[row * len(unary) : (row + 1) * len(unary)])
            pool.values[value_count + row] = product[row * len(unary) + state]
            pool.choices[value_count - len(model.values) + row] = state

        record = pool.tables[len(model.tables) + count]
        record["first_axis"], record["arity"] = axis_count, arity
        record["offset"], record["size"] = value_count, size
        _link_axes(pool, len(model.tables) + count, first_axes, next_axes, axis_tables)
        pool.order[count] = variable
        count, axis_count, value_count = count + 1, axis_count + arity, value_count + size
        for state in range(len(unary)):  # one state of weight 1 remains, which restriction drops
            pool.values[offsets[variable] + state] = -np.inf if state else 0.0
        for other in scope[:arity]:
            if not is_queued[other]:
                queue[tail % variable_count], is_queued[other] = other, True
                tail += 1
    return count


@kernel()
def _link_axes(
    pool: TablePool, table: int, first_axes: Array, next_axes: Array, axis_tables: Array
) -> None:
    first_axis = pool.tables[table]["first_axis"]
    for axis in range(first_axis, first_axis + pool.tables[table]["arity"]):
        variable = pool.scopes[axis]
        next_axes[axis], axis_tables[axis] = first_axes[variable], table
        first_axes[variable] = axis


@entry_kernel
def recover_eliminated_states(
    state_offsets: Int64Array1D,
    results: LogTableArray,
    scopes: Int64Array1D,
    order: Int64Array1D,
    choices: Int64Array1D,
    states: Int64Array1D,
) -> None:
    """Set the states of the variables in `order`, given the others. `results` are their tables."""
    for step in range(len(order) - 1, -1, -1):
        row = 0
        for other in scopes[locate_scope(results[step])]:
            row = row * (state_offsets[other + 1] - state_offsets[other]) + states[other]
        states[order[step]] = choices[results[step]["offset"] - results[0]["offset"] + row]
