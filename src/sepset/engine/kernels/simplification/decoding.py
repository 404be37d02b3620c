"""Reads a good assignment from a reparameterised model."""

import numpy as np

from sepset.engine.kernels.simplification.records import (
    LogModel,
    find_argmax,
    locate_unary,
    maximise_onto_axis,
)
from sepset.runtime.array_types import Float64Array1D, Int64Array1D
from sepset.runtime.jit import entry_kernel

_MAX_LOCAL_SEARCH_PASSES = 8


@entry_kernel
def decode_assignment(model: LogModel, states: Int64Array1D, scratch: Float64Array1D) -> None:
    """Fill `states` greedily, and improve them by iterated conditional modes (Besag, 1986).

    The result may be impossible. `scratch` has two elements for each state.
    """
    model = LogModel(*model)
    positions = np.empty(len(model.tables), np.int64)  # of each table's entry for `states`
    for table in range(len(positions)):
        positions[table] = model.tables[table]["offset"]
    states[:] = 0
    for iteration in range(1 + _MAX_LOCAL_SEARCH_PASSES):
        has_changed = iteration == 0
        for variable in range(len(states)):
            unary, current = model.values[locate_unary(model, variable)], states[variable]
            edges = model.edges[model.edge_offsets[variable] : model.edge_offsets[variable + 1]]
            scores, marginal = scratch[: len(unary)], scratch[len(unary) : 2 * len(unary)]
            for state in range(len(unary)):
                scores[state] = unary[state]
            for index in range(len(edges)):
                stride = edges[index]["stride"]
                start = positions[edges[index]["table"]] - current * stride
                if iteration == 0:  # the later variables, which are the faster axes, are free
                    entries = model.values[start : start + len(unary) * stride]
                    maximise_onto_axis(entries, stride, marginal)
                for state in range(len(unary)):
                    is_free = iteration == 0
                    scores[state] += (
                        marginal[state] if is_free else model.values[start + state * stride]
                    )
            best = find_argmax(scores)
            if scores[best] > scores[current]:
                states[variable], has_changed = best, True
                for index in range(len(edges)):
                    positions[edges[index]["table"]] += (best - current) * edges[index]["stride"]
        if not has_changed:
            break
