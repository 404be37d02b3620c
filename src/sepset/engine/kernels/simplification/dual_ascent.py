"""Tightens a model's upper bound by reparameterisation, and removes states that are not needed."""

import numpy as np

from sepset.engine.kernels.records import Array
from sepset.engine.kernels.simplification.records import (
    CONSTANT,
    LogModel,
    find_argmax,
    locate_entries,
    locate_unary,
    maximise_onto_axis,
    normalise,
    shift_axis,
)
from sepset.runtime.array_types import Float64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def run_sweeps(
    model: LogModel,
    threshold: float,
    sweep_count: int,
    removes_dominated: bool,
    scratch: Float64Array1D,
) -> None:
    """Sequential reweighted message passing (Kolmogorov, 2015), in place, forward and backward.

    No assignment changes its value, except that one of at most `threshold` may become impossible.
    With `removes_dominated`, so may one that is no better than another that remains.
    `scratch` is twice as long as `model.values`.
    """
    model = LogModel(*model)
    variable_count = len(model.state_offsets) - 1
    for sweep in range(2 * sweep_count):
        is_forward, tests_dominance = sweep % 2 == 0, removes_dominated and sweep == 1
        for index in range(variable_count):
            if model.values[CONSTANT] <= threshold:
                break
            variable = index if is_forward else variable_count - 1 - index
            _update_variable(model, variable, is_forward, tests_dominance, threshold, scratch)
    if model.values[CONSTANT] <= threshold:
        model.values[CONSTANT] = -np.inf


@kernel(inline=True)
def _update_variable(
    model: LogModel,
    variable: int,
    is_forward: bool,
    tests_dominance: bool,
    threshold: float,
    scratch: Array,
) -> None:
    """Collect the tables' max-marginals, and share them among those with variables yet to come."""
    values, belief = model.values, model.values[locate_unary(model, variable)]
    edges = model.edges[model.edge_offsets[variable] : model.edge_offsets[variable + 1]]
    state_count = len(belief)
    margins, marginals = scratch[:state_count], scratch[state_count:]
    for state in range(state_count):
        margins[state] = belief[state]
    later_count = earlier_count = 0
    for index in range(len(edges)):
        edge, marginal = edges[index], marginals[index * state_count : (index + 1) * state_count]
        maximise_onto_axis(values[locate_entries(edge)], edge["stride"], marginal)
        for state in range(state_count):
            belief[state] += marginal[state]
        later_count += edge["stride"] > 1
        earlier_count += edge["stride"] * state_count < edge["size"]
    normalise(values, belief)
    if values[CONSTANT] <= threshold:
        return
    cutoff = threshold - values[CONSTANT]
    for state in range(state_count):
        if belief[state] <= cutoff:
            belief[state] = -np.inf
    if tests_dominance:
        _remove_dominated_states(values, edges, belief, margins)

    divisor = max(later_count, earlier_count, 1)
    weight = 1.0 / divisor
    for index in range(len(edges)):
        edge, shifts = edges[index], marginals[index * state_count : (index + 1) * state_count]
        has_later, has_earlier = edge["stride"] > 1, edge["stride"] * state_count < edge["size"]
        share = weight if (has_later if is_forward else has_earlier) else 0.0
        for state in range(state_count):
            is_removed = belief[state] == -np.inf
            shifts[state] = -np.inf if is_removed else share * belief[state] - shifts[state]
        shift_axis(values[locate_entries(edge)], edge["stride"], shifts, cutoff)
    remainder = weight * (divisor - (later_count if is_forward else earlier_count))
    for state in range(state_count):
        if belief[state] > -np.inf:
            belief[state] *= remainder


@kernel()
def _remove_dominated_states(values: Array, edges: Array, belief: Array, unary: Array) -> None:
    """Dead-end elimination by Goldstein's (1994) criterion, against the state of highest belief."""
    best = find_argmax(belief)
    for state in range(len(belief)):
        if state == best or belief[state] == -np.inf:
            continue
        margin = unary[best] - unary[state]
        for index in range(len(edges)):
            entries = values[locate_entries(edges[index])]
            margin += _find_min_difference(
                entries, edges[index]["stride"], len(belief), best, state
            )
            if margin == -np.inf:
                break
        if margin >= 0.0:
            belief[state] = -np.inf


def _find_min_difference_vectorised(
    entries: Array, stride: int, state_count: int, first: int, second: int
) -> float:
    table = entries.reshape(-1, state_count, stride)
    is_possible = table[:, second] > -np.inf
    return float((table[:, first][is_possible] - table[:, second][is_possible]).min())


@kernel(vectorised=_find_min_difference_vectorised)
def _find_min_difference(
    entries: Array, stride: int, state_count: int, first: int, second: int
) -> float:
    """The least gain from replacing state `second` by `first`, over the possible entries."""
    minimum = np.inf
    for start in range(0, len(entries), stride * state_count):
        for index in range(start, start + stride):
            entry = entries[index + second * stride]
            if entry > -np.inf:
                minimum = min(minimum, entries[index + first * stride] - entry)
    return minimum
