"""The forward and backward passes of weighted mini-bucket elimination (Liu and Ihler, 2011)."""

import numpy as np

from sepset.engine.kernels.bounds.blocks import (
    Block,
    accumulate_moments,
    add_member,
    compute_beliefs,
    eliminate_rows,
    fill_array,
    locate_row,
    project_block,
    reset_block,
)
from sepset.engine.kernels.bounds.records import BoundArrays, MiniBuckets
from sepset.engine.kernels.records import NONE, Array, Record
from sepset.runtime.array_types import Float64Array2D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel

# The operations of a step, which is a row of an operation and a mini-bucket.
MEASURE = 0  # compute its moments
MATCH = 1  # update the shifts of all mini-buckets of its bucket, from their moments
ELIMINATE = 2  # compute its message
PROPAGATE = 3  # compute its backward message and entropy, and the marginals of its members

_BLOCK_OVERHEAD = 100  # in entries


@entry_kernel
def run_steps(
    plan: MiniBuckets,
    arrays: BoundArrays,
    steps: Int64Array2D,
    step_size: float,
    buffers: Float64Array2D,
    offsets: Int64Array1D,
    states: Int64Array1D,
    min_column_count: int,
    first_step: int,
    first_block: int,
    max_work: float,
) -> tuple[int, int]:
    """Run `steps` until about `max_work` entries are visited. Return the next step and block.

    `step_size` is the fraction of each update of the shifts that is made. `buffers` has four rows
    that are, like `offsets`, as long as the largest block. `states` is scratch, for each variable.
    A block gets inner axes until it has `min_column_count` columns, or fills a buffer.
    """
    plan, arrays, work = MiniBuckets(*plan), BoundArrays(*arrays), 0.0
    for step in range(first_step, len(steps)):
        operation, index = steps[step, 0], steps[step, 1]
        message = plan.tables[index]
        if operation == MATCH:
            _match_moments(plan, arrays, message["source"], step_size)
            continue
        scope = plan.scopes[message["first_axis"] : message["first_axis"] + message["arity"]]
        row_count, column_count, slow_count = plan.sizes[message["source"]], 1, len(scope)
        while slow_count and column_count < min_column_count:
            variable = scope[slow_count - 1]
            if row_count * column_count * plan.sizes[variable] > len(offsets):
                break
            column_count, slow_count = column_count * plan.sizes[variable], slow_count - 1
            states[variable] = 0
        size, shape = row_count * column_count, (row_count, column_count)
        layout = row_count, column_count, scope[slow_count:], states, offsets, buffers[2]
        block = Block(buffers[0][:size].reshape(shape), *layout)
        common = Block(buffers[1][:size].reshape(shape), *layout)
        fill_array(buffers[1][:size], 0.0)
        _add_common_members(common, plan, message, arrays.log_values)
        start = first_block if step == first_step else 0
        if start == 0:
            _clear_results(plan, arrays, operation, index)
        for block_index in range(start, message["size"] // column_count):
            if work > max_work:
                return step, block_index
            work += size + _BLOCK_OVERHEAD
            quotient = block_index
            for position in range(slow_count - 1, -1, -1):
                quotient, states[scope[position]] = divmod(quotient, plan.sizes[scope[position]])
            _sum_members(block, plan, arrays, message, common.entries, buffers[3])
            _process_block(block, plan, arrays, operation, index, block_index)
    return len(steps), 0


@kernel(inline=True)
def _is_common(block: Block, plan: MiniBuckets, member: Record) -> bool:
    """Whether the member has no slow axis, and so adds the same entries to every block."""
    slowest = block.inner_scope[0] if len(block.inner_scope) else member["bucket"]
    return bool(plan.scopes[member["first_axis"]] <= slowest)


@kernel()
def _add_common_members(block: Block, plan: MiniBuckets, message: Record, values: Array) -> None:
    index = message["first_member"]
    while index != NONE:
        if _is_common(block, plan, plan.tables[index]):
            add_member(block, plan, plan.tables[index], values)
        index = plan.tables[index]["next_member"]


@kernel()
def _sum_members(
    block: Block,
    plan: MiniBuckets,
    arrays: BoundArrays,
    message: Record,
    common_entries: Array,
    row_terms: Array,
) -> None:
    """Set the block to the sum of the mini-bucket's shifts and members."""
    for row in range(block.row_count):
        row_terms[row] = arrays.shifts[message["shift_offset"] + row]
    slowest = block.inner_scope[0] if len(block.inner_scope) else NONE
    for has_inner_axes in (False, True):  # a member without any adds one term to each row
        if has_inner_axes:
            reset_block(block, common_entries, row_terms)
        index = message["first_member"]
        while index != NONE:
            member = plan.tables[index]
            index = member["next_member"]
            if _is_common(block, plan, member):
                continue
            fastest = plan.scopes[member["first_axis"] + member["arity"] - 2]
            if has_inner_axes and fastest <= slowest:
                add_member(block, plan, member, arrays.log_values)
            elif not has_inner_axes and fastest > slowest:
                offset = locate_row(plan, member, block.states)
                for row in range(block.row_count):
                    row_terms[row] += arrays.log_values[offset + row]


@kernel()
def _clear_results(plan: MiniBuckets, arrays: BoundArrays, operation: int, index: int) -> None:
    """Initialise what the blocks of a step accumulate."""
    message = plan.tables[index]
    if operation == MEASURE:
        moments = arrays.moments[message["shift_offset"] :]
        fill_array(moments[: plan.sizes[message["source"]]], -np.inf)
    elif operation == PROPAGATE:
        arrays.entropies[index], zero = 0.0, 0.0 if arrays.weights[index] else -np.inf
        if message["parent"] == NONE:
            arrays.backward[message["offset"]] = 0.0
        member_index = message["first_member"]
        while member_index != NONE:
            member = plan.tables[member_index]
            if member["source"] != NONE:
                fill_array(arrays.backward[member["offset"] :][: member["size"]], zero)
            member_index = member["next_member"]


@kernel()
def _process_block(
    block: Block,
    plan: MiniBuckets,
    arrays: BoundArrays,
    operation: int,
    index: int,
    block_index: int,
) -> None:
    message, weight = plan.tables[index], arrays.weights[index]
    start = message["offset"] + block_index * block.column_count
    entries = arrays.log_values[start : start + block.column_count]
    backward = arrays.backward[start : start + block.column_count]
    if operation == ELIMINATE:
        eliminate_rows(block, weight, entries)
    elif operation == MEASURE:
        moments = arrays.moments[message["shift_offset"] :][: block.row_count]
        accumulate_moments(block, weight, backward, moments)
    else:
        is_log = message["parent"] == NONE or not arrays.weights[message["parent"]]
        arrays.entropies[index] += compute_beliefs(block, weight, entries, backward, is_log)
        member_index = message["first_member"]
        while member_index != NONE:
            member = plan.tables[member_index]
            if member["source"] != NONE:
                project_block(block, plan, member, arrays.backward, not weight)
            member_index = member["next_member"]


@kernel()
def _match_moments(plan: MiniBuckets, arrays: BoundArrays, variable: int, step_size: float) -> None:
    """Shift each mini-bucket's moments to their weighted geometric mean.

    A state that one mini-bucket rules out is ruled out in all, which keeps their product.
    """
    first, end = plan.first_messages[variable], plan.first_messages[variable + 1]
    size, start = plan.sizes[variable], plan.tables[first]["shift_offset"]
    moments, shifts, weights = arrays.moments[start:], arrays.shifts[start:], arrays.weights[first:]
    for index in range(end - first):  # normalise, so that the shifts stay small
        maximum = -np.inf
        for entry in range(index * size, (index + 1) * size):
            maximum = max(maximum, moments[entry])
        for entry in range(index * size, (index + 1) * size):
            if moments[entry] > -np.inf:
                moments[entry] = (moments[entry] - maximum) * (weights[index] or 1.0)
    for state in range(size):
        total = 0.0
        for index in range(end - first):
            total += moments[index * size + state]
        for index in range(end - first):
            entry, share = index * size + state, weights[index] or 1.0 / (end - first)
            if total == -np.inf:
                shifts[entry] = -np.inf
            else:
                shifts[entry] += step_size * (share * total - moments[entry])
