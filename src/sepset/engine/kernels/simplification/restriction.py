"""Builds a LogModel from tables in any layout, without the states that have been removed."""

import numpy as np

from sepset.engine.kernels.records import NONE, Array
from sepset.engine.kernels.relevance import list_incident_factors
from sepset.engine.kernels.simplification.records import (
    CONSTANT,
    EDGE_DTYPE,
    LOG_TABLE_DTYPE,
    LogTableArray,
    add_gathered,
    extend_indices,
    find_stride,
    locate_entries,
    locate_scope,
    normalise,
)
from sepset.runtime.array_types import Float64Array1D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def restrict_model(
    state_offsets: Int64Array1D,
    tables: LogTableArray,
    scopes: Int64Array1D,
    values: Float64Array1D,
    domain_offsets: Int64Array1D,
    domain_states: Int64Array1D,
    kept_variables: Int64Array1D,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Return the fields of a LogModel. A table whose scope is within another's is added to it.

    Args:
        state_offsets, tables, scopes, values: As in a LogModel, but scopes may be empty, unsorted
            or nested, and entries may be positive or shared among tables.
        domain_offsets, domain_states: Each variable's remaining states, at least one, in
            compressed sparse row format.
        kept_variables: Those with two or more remaining states, which the result renumbers.
    """
    variable_count = len(kept_variables)
    new_indices = np.empty(len(state_offsets) - 1, np.int64)
    new_indices[:] = NONE
    new_offsets = np.empty(variable_count + 1, np.int64)
    new_offsets[0] = 1
    for index in range(variable_count):
        variable = kept_variables[index]
        new_indices[variable] = index
        state_count = domain_offsets[variable + 1] - domain_offsets[variable]
        new_offsets[index + 1] = new_offsets[index] + state_count

    projected, new_scopes = _project_scopes(tables, scopes, new_indices, new_offsets)
    hosts = _find_hosts(projected, new_scopes, variable_count)
    new_tables = np.empty(len(tables), LOG_TABLE_DTYPE)
    table_count, value_count, max_size = 0, new_offsets[variable_count], 1
    for table in range(len(tables)):
        record = projected[table]
        max_size = max(max_size, record["size"])
        if record["arity"] < 2:
            is_constant = record["arity"] == 0
            record["offset"] = 0 if is_constant else new_offsets[new_scopes[record["first_axis"]]]
        elif hosts[table] == table:
            record["offset"] = value_count
            new_tables[table_count] = record
            table_count, value_count = table_count + 1, value_count + record["size"]
    new_tables = new_tables[:table_count]

    new_values = np.zeros(value_count, np.float64)
    new_values[CONSTANT] = values[CONSTANT]
    for variable in range(len(new_indices)):
        start = 0 if new_indices[variable] == NONE else new_offsets[new_indices[variable]]
        for rank in range(domain_offsets[variable + 1] - domain_offsets[variable]):
            state = domain_states[domain_offsets[variable] + rank]
            new_values[start + rank] += values[state_offsets[variable] + state]
    indices, steps = np.empty(max_size, np.int64), np.empty(max_size, np.int64)
    for table in range(len(tables)):
        scope, host = scopes[locate_scope(tables[table])], projected[hosts[table]]
        indices[0], index_count = tables[table]["offset"], 1
        for variable in scope:
            if new_indices[variable] == NONE:
                stride = find_stride(state_offsets, scope, variable)
                indices[0] += stride * domain_states[domain_offsets[variable]]
        for index in new_scopes[locate_scope(host)]:
            variable = kept_variables[index]
            stride = find_stride(state_offsets, scope, variable)
            state_count = new_offsets[index + 1] - new_offsets[index]
            for rank in range(state_count):
                steps[rank] = stride * domain_states[domain_offsets[variable] + rank]
            index_count = extend_indices(indices, index_count, steps[:state_count])
        add_gathered(new_values[locate_entries(host)], values, indices)
    for table in range(table_count):
        normalise(new_values, new_values[locate_entries(new_tables[table])])
    for index in range(variable_count):
        normalise(new_values, new_values[new_offsets[index] : new_offsets[index + 1]])

    edge_offsets, edges = _list_edges(new_offsets, new_tables, new_scopes)
    return new_offsets, new_tables, new_scopes, new_values, edge_offsets, edges


@kernel(allocates=True)
def _project_scopes(
    tables: Array, scopes: Array, new_indices: Array, new_offsets: Array
) -> tuple[Array, Array]:
    """Return the tables and their sorted scopes over the kept variables. Offsets are not set."""
    axis_count = 0
    for table in range(len(tables)):
        axis_count += tables[table]["arity"]
    projected, new_scopes = np.empty(len(tables), LOG_TABLE_DTYPE), np.empty(axis_count, np.int64)
    end = 0
    for table in range(len(tables)):
        start, size = end, 1
        for variable in scopes[locate_scope(tables[table])]:
            index, axis = new_indices[variable], end
            if index == NONE:
                continue
            while axis > start and new_scopes[axis - 1] > index:
                new_scopes[axis] = new_scopes[axis - 1]
                axis -= 1
            new_scopes[axis] = index
            end, size = end + 1, size * (new_offsets[index + 1] - new_offsets[index])
        record = projected[table]
        record["first_axis"], record["arity"], record["size"] = start, end - start, size
    return projected, new_scopes[:end]


@kernel(allocates=True)
def _find_hosts(tables: Array, scopes: Array, variable_count: int) -> Array:
    """For each table, the first of greatest arity that covers its scope. Below arity 2, itself."""
    offsets, incident = _list_incident_tables(tables, scopes, variable_count)
    hosts = np.empty(len(tables), np.int64)
    for table in range(len(tables)):
        hosts[table] = table
        scope = scopes[locate_scope(tables[table])]
        if len(scope) < 2:
            continue
        rarest = scope[0]
        for variable in scope:
            if offsets[variable + 1] - offsets[variable] < offsets[rarest + 1] - offsets[rarest]:
                rarest = variable
        host_arity = len(scope) - 1
        for other in incident[offsets[rarest] : offsets[rarest + 1]]:
            if tables[other]["arity"] > host_arity:
                shared_count = 0
                for variable in scopes[locate_scope(tables[other])]:
                    shared_count += shared_count < len(scope) and variable == scope[shared_count]
                if shared_count == len(scope):
                    hosts[table], host_arity = other, tables[other]["arity"]
    return hosts


@kernel(allocates=True)
def _list_incident_tables(tables: Array, scopes: Array, variable_count: int) -> tuple[Array, Array]:
    is_selected = np.empty(len(tables), np.bool_)
    for table in range(len(tables)):
        is_selected[table] = tables[table]["arity"] >= 2
    return list_incident_factors(tables, scopes, is_selected, variable_count)


@kernel(allocates=True)
def _list_edges(state_offsets: Array, tables: Array, scopes: Array) -> tuple[Array, Array]:
    offsets, incident = _list_incident_tables(tables, scopes, len(state_offsets) - 1)
    edges = np.empty(len(incident), EDGE_DTYPE)
    for variable in range(len(state_offsets) - 1):
        for index in range(offsets[variable], offsets[variable + 1]):
            edge, table = edges[index], tables[incident[index]]
            edge["table"], edge["offset"] = incident[index], table["offset"]
            edge["size"] = table["size"]
            edge["stride"] = find_stride(state_offsets, scopes[locate_scope(table)], variable)
    return offsets[: len(state_offsets)], edges
