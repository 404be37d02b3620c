"""Orders a reduced model of any width, and copies its factors to the layout of `records.py`."""

import numpy as np

from sepset.engine.kernels.bounds.records import BoundTableArray
from sepset.engine.kernels.domains import Domains, extract_remaining_entries, get_state_count
from sepset.engine.kernels.ordering import find_best_order
from sepset.engine.kernels.records import (
    NONE,
    Array,
    ModelArrays,
    OrderSearch,
    Record,
    TableArray,
    VariableArray,
)
from sepset.engine.kernels.semiring import convert_to_log
from sepset.runtime.array_types import Float64Array1D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def search_order(
    variables: VariableArray,
    tables: TableArray,
    axes: Int64Array2D,
    priorities: Int64Array1D,
    search: OrderSearch,
) -> tuple[Array, float, int]:
    """Return the result of `find_best_order`: the order, its total clique size and its width."""
    order, cost = find_best_order(variables, tables, axes, priorities, OrderSearch(*search))
    return order, cost.total_clique_size, cost.width


@entry_kernel
def load_tables(
    model: ModelArrays,
    domain_sizes: Int64Array1D,
    domain_states: Int64Array1D,
    ranks: Int64Array1D,
    factors: Int64Array1D,
    tables: BoundTableArray,
    scopes: Int64Array1D,
    strides: Int64Array1D,
    log_values: Float64Array1D,
    scratch: Int64Array1D,
) -> None:
    """Fill the scopes, strides, buckets and entries of `tables`, whose other fields are set.

    Table i is `factors[i]` restricted to the remaining states. `ranks` has each model variable's
    index in the elimination order, or NONE. `scratch` is as long as the largest table.
    """
    model, domains = ModelArrays(*model), Domains(domain_sizes, domain_states)
    for index in range(len(tables)):
        table, factor = tables[index], model.factors[factors[index]]
        first_axis = end = table["first_axis"]
        for axis in range(factor["first_axis"], factor["first_axis"] + factor["arity"]):
            variable = model.scopes[axis]
            if ranks[variable] != NONE:  # insertion sort; `strides` holds the sizes meanwhile
                target = end
                while target > first_axis and scopes[target - 1] < ranks[variable]:
                    scopes[target], strides[target] = scopes[target - 1], strides[target - 1]
                    target -= 1
                scopes[target], strides[target] = ranks[variable], domain_sizes[variable]
                end += 1
        stride = 1
        for axis in range(end - 1, first_axis - 1, -1):
            strides[axis], stride = stride, stride * strides[axis]
        table["bucket"] = scopes[end - 1] if end > first_axis else NONE
        entries = log_values[table["offset"] : table["offset"] + table["size"]]
        _copy_entries(model, factor, domains, ranks, scopes[first_axis:end], scratch, entries)


def _copy_entries_vectorised(
    model: ModelArrays,
    factor: Record,
    domains: Domains,
    ranks: Array,
    _scope: Array,
    _offsets: Array,
    result: Array,
) -> None:
    variables = model.scopes[factor["first_axis"] :][: factor["arity"]]
    variables = variables[domains.sizes[variables] > 1]
    entries = extract_remaining_entries(model, factor, domains).reshape(domains.sizes[variables])
    result[:] = entries.transpose(np.argsort(-ranks[variables])).ravel()
    if not factor["is_log"]:
        with np.errstate(divide="ignore"):
            np.log(result, out=result)


@kernel(vectorised=_copy_entries_vectorised)
def _copy_entries(
    model: ModelArrays,
    factor: Record,
    domains: Domains,
    ranks: Array,
    scope: Array,
    offsets: Array,
    result: Array,
) -> None:
    """Write the logarithms of the factor's remaining entries, with axes in the order of `scope`."""
    offsets[0], count = factor["offset"], 1
    for position in range(len(scope), -1, -1):  # the variables with one state, then fastest first
        rank = scope[position] if position < len(scope) else NONE
        stride = 1
        for axis in range(factor["first_axis"] + factor["arity"] - 1, factor["first_axis"] - 1, -1):
            variable = model.scopes[axis]
            if ranks[variable] == rank:
                for index in range(domains.sizes[variable] - 1, -1, -1):
                    step = stride * domains.states[model.state_offsets[variable] + index]
                    for entry in range(count):
                        offsets[index * count + entry] = offsets[entry] + step
                count *= domains.sizes[variable]
            stride *= get_state_count(model, variable)
    entries = model.log_values if factor["is_log"] else model.values
    for entry in range(count):
        result[entry] = convert_to_log(entries[offsets[entry]], factor["is_log"])
