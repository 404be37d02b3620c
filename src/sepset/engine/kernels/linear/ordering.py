"""The planner's min-fill order, for a graph that has no tables."""

import numpy as np

from sepset.engine.kernels.ordering import find_best_order
from sepset.engine.kernels.records import (
    TABLE_DTYPE,
    VARIABLE_COLUMN,
    VARIABLE_DTYPE,
    OrderSearch,
)
from sepset.runtime.array_types import Int64Array1D
from sepset.runtime.jit import entry_kernel

MAX_ORDERED_WIDTH = 990  # the planner counts 2 ** width, which must fit a double


@entry_kernel
def order_by_min_fill(
    offsets: Int64Array1D, members: Int64Array1D, max_width: int, order: Int64Array1D
) -> bool:
    """Fill `order` for the graph with these cliques, in CSR form. False at about `max_width`."""
    variables = np.zeros(len(order), VARIABLE_DTYPE)
    tables = np.zeros(len(offsets) - 1, TABLE_DTYPE)
    axes = np.empty((len(members), VARIABLE_COLUMN + 1), np.int64)
    for vertex in range(len(order)):
        variables[vertex]["size"] = 2
    for table in range(len(tables)):
        tables[table]["first_axis"] = offsets[table]
        tables[table]["arity"] = offsets[table + 1] - offsets[table]
    for axis in range(len(members)):
        axes[axis, VARIABLE_COLUMN] = members[axis]
    max_total = 2.0**max_width
    search = OrderSearch(0, 1, max_total)
    best, cost = find_best_order(variables, tables, axes, np.empty(0, np.int64), search)
    for index in range(len(order)):
        order[index] = best[index]
    return cost.total_clique_size < max_total
