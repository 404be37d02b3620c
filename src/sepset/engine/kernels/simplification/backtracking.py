"""Depth-first branch and bound that maintains soft arc consistency (Larrosa and Schiex, 2004).

It branches on the variable with the most conflicts for each remaining state (Boussemart et al.,
2004), or on that of the last conflict. This suits a model whose bound is nearly tight, or whose
zeros make any possible assignment hard to find.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.records import NONE, Array, Record
from sepset.engine.kernels.simplification.records import (
    CALL_WORK,
    CONSTANT,
    LogModel,
    find_argmax,
    locate_entries,
    locate_scope,
    locate_unary,
    maximise_onto_axis,
    normalise,
    shift_axis,
)
from sepset.runtime.array_types import BoolArray1D, Float64Array1D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel

PAUSED, FOUND, EXHAUSTED, OVERFLOWED = range(4)  # why `run_backtracking` returned

# The elements of `counters`.
WORK, DEPTH, TRAIL_SIZE, QUEUE_HEAD, QUEUE_TAIL, LAST_CONFLICT, HAS_OVERFLOWED = range(7)
COUNTER_COUNT = 7

_VARIABLE, _STATE, _TRAIL_MARK = range(3)  # the columns of `decisions`


class SearchState(NamedTuple):
    """All that a search needs to resume, besides its model's `values`, which it modifies."""

    counters: Int64Array1D
    decisions: Int64Array2D  # (variable_count, 3): the assignments on the current branch
    trail_indices: Int64Array1D  # the entries of `values` to restore on backtracking
    trail_values: Float64Array1D
    queue: Int64Array1D  # a ring of the variables whose tables must be revised
    is_queued: BoolArray1D
    conflict_counts: Float64Array1D
    scratch: Float64Array1D  # as long as the largest domain


@entry_kernel
def run_backtracking(
    model: LogModel, search: SearchState, threshold: float, max_work: float, states: Int64Array1D
) -> int:
    """Search until `counters[WORK]` reaches `max_work`, or `states` has a value above `threshold`.

    `threshold` may rise between calls. The search cannot resume after OVERFLOWED.
    """
    model, search = LogModel(*model), SearchState(*search)
    counters, values = search.counters, model.values
    while counters[WORK] < max_work:
        variable = _propagate(model, search, threshold)
        if counters[HAS_OVERFLOWED]:
            return OVERFLOWED
        if values[CONSTANT] > threshold and variable == NONE:
            for variable in range(len(states)):
                states[variable] = find_argmax(model.values[locate_unary(model, variable)])
            values[CONSTANT] = -np.inf  # so that the next call backtracks
            return FOUND
        is_assignment = values[CONSTANT] > threshold
        if is_assignment:
            decision = search.decisions[counters[DEPTH]]
            decision[_VARIABLE], decision[_TRAIL_MARK] = variable, counters[TRAIL_SIZE]
            decision[_STATE] = find_argmax(model.values[locate_unary(model, variable)])
            counters[DEPTH] += 1
            _save_entries(search, values, CONSTANT, CONSTANT + 1)
        elif counters[DEPTH] == 0:
            return EXHAUSTED
        else:
            counters[DEPTH] -= 1
            decision = search.decisions[counters[DEPTH]]
            variable = decision[_VARIABLE]
            if counters[LAST_CONFLICT] == NONE:
                counters[LAST_CONFLICT] = variable
            _undo(search, values, decision[_TRAIL_MARK])
        _save_unary(model, search, variable)
        unary = model.values[locate_unary(model, variable)]
        for state in range(len(unary)):
            if (state == decision[_STATE]) != is_assignment:
                unary[state] = -np.inf
        normalise(values, unary)
        _enqueue(search, variable)
    return PAUSED


@kernel(inline=True)
def _propagate(model: LogModel, search: SearchState, threshold: float) -> int:
    """Revise and prune until nothing changes or the bound fails. Return a variable to branch on."""
    counters, values = search.counters, model.values
    while True:
        while counters[QUEUE_HEAD] < counters[QUEUE_TAIL]:
            variable = search.queue[counters[QUEUE_HEAD] % len(search.queue)]
            counters[QUEUE_HEAD] += 1
            search.is_queued[variable] = False
            for edge in range(model.edge_offsets[variable], model.edge_offsets[variable + 1]):
                if values[CONSTANT] > threshold:
                    _revise_table(model, search, variable, model.edges[edge], threshold)
        if values[CONSTANT] <= threshold:
            return NONE
        variable = _prune_and_select(model, search, threshold - values[CONSTANT])
        if counters[QUEUE_HEAD] == counters[QUEUE_TAIL]:
            return variable


@kernel(inline=True)
def _revise_table(
    model: LogModel, search: SearchState, source: int, edge: Record, threshold: float
) -> None:
    """Move the unary entries of `source` into a table, and its max-marginals out to its scope."""
    values, entries = model.values, model.values[locate_entries(edge)]
    scope = model.scopes[locate_scope(model.tables[edge["table"]])]
    search.counters[WORK] += (2 * len(scope) + 2) * (len(entries) + CALL_WORK)
    _save_entries(search, values, edge["offset"], edge["offset"] + len(entries))
    _save_unary(model, search, source)
    unary = model.values[locate_unary(model, source)]
    shift_axis(entries, edge["stride"], unary, threshold - values[CONSTANT])
    for state in range(len(unary)):
        if unary[state] > -np.inf:
            unary[state] = 0.0
    stride = 1
    for axis in range(len(scope) - 1, -1, -1):
        if scope[axis] != source and values[CONSTANT] > threshold:
            _project_table(model, search, entries, scope[axis], stride, threshold)
        stride *= len(model.values[locate_unary(model, scope[axis])])
    if values[CONSTANT] > threshold:
        _project_table(model, search, entries, source, edge["stride"], threshold)
    if values[CONSTANT] <= threshold:
        for variable in scope:
            search.conflict_counts[variable] += 1.0


@kernel(inline=True)
def _project_table(
    model: LogModel,
    search: SearchState,
    entries: Array,
    variable: int,
    stride: int,
    threshold: float,
) -> None:
    """Move a table's max-marginal to a variable's unary entries, and their maximum onward."""
    unary = model.values[locate_unary(model, variable)]
    marginal = search.scratch[: len(unary)]
    maximise_onto_axis(entries, stride, marginal)
    has_changed = False
    for state in range(len(unary)):
        has_changed |= marginal[state] < 0.0 and unary[state] > -np.inf
    if not has_changed:
        return
    _save_unary(model, search, variable)
    for state in range(len(unary)):
        if marginal[state] == -np.inf and unary[state] > -np.inf:
            _enqueue(search, variable)
        unary[state] += marginal[state]
        marginal[state] = -marginal[state] if unary[state] > -np.inf else -np.inf
    normalise(model.values, unary)
    shift_axis(entries, stride, marginal, -np.inf)


@kernel(inline=True)
def _prune_and_select(model: LogModel, search: SearchState, cutoff: float) -> int:
    """Remove the states of at most `cutoff`. Return a variable with a choice left, or NONE."""
    counters, best, best_score = search.counters, NONE, 0.0
    counters[WORK] += 2 * model.state_offsets[len(search.queue)]
    for variable in range(len(search.queue)):
        unary, state_count = model.values[locate_unary(model, variable)], 0
        for state in range(len(unary)):
            if unary[state] > cutoff:
                state_count += 1
            elif unary[state] > -np.inf:
                index = model.state_offsets[variable] + state
                _save_entries(search, model.values, index, index + 1)
                unary[state] = -np.inf
                _enqueue(search, variable)
        if variable == counters[LAST_CONFLICT]:
            if state_count > 1:
                best, best_score = variable, np.inf
            else:
                counters[LAST_CONFLICT] = NONE
        elif state_count > 1 and search.conflict_counts[variable] > best_score * state_count:
            best, best_score = variable, search.conflict_counts[variable] / state_count
    return best


@kernel(inline=True)
def _enqueue(search: SearchState, variable: int) -> None:
    if not search.is_queued[variable]:
        search.is_queued[variable] = True
        search.queue[search.counters[QUEUE_TAIL] % len(search.queue)] = variable
        search.counters[QUEUE_TAIL] += 1


@kernel(inline=True)
def _save_unary(model: LogModel, search: SearchState, variable: int) -> None:
    offsets = model.state_offsets
    _save_entries(search, model.values, offsets[variable], offsets[variable + 1])


@kernel(inline=True)
def _save_entries(search: SearchState, values: Array, start: int, end: int) -> None:
    size = search.counters[TRAIL_SIZE]
    if size + end - start > len(search.trail_values):
        search.counters[HAS_OVERFLOWED] = 1
    elif search.counters[DEPTH]:
        for index in range(end - start):
            search.trail_indices[np.uint64(size + index)] = start + index
            search.trail_values[np.uint64(size + index)] = values[np.uint64(start + index)]
        search.counters[TRAIL_SIZE] = size + end - start


@kernel(inline=True)
def _undo(search: SearchState, values: Array, mark: int) -> None:
    for index in range(search.counters[TRAIL_SIZE] - 1, mark - 1, -1):
        values[np.uint64(search.trail_indices[index])] = search.trail_values[index]
    search.counters[TRAIL_SIZE] = mark
