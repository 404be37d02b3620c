"""The reduced model that planning starts from: its variables, and an input table per factor."""

import numpy as np

from sepset.engine.kernels.domains import get_state_count
from sepset.engine.kernels.records import (
    AXIS_COLUMN_COUNT,
    NONE,
    SIZE_COLUMN,
    TABLE_DTYPE,
    UNIT_TABLE,
    VARIABLE_COLUMN,
    VARIABLE_DTYPE,
    Array,
    ModelArrays,
    Role,
    Task,
)
from sepset.runtime.jit import kernel


@kernel(allocates=True)
def list_variables(
    domain_sizes: Array, is_target: Array, stages: Array, task: int
) -> tuple[Array, Array]:
    """Return the plan's variables, and the index among them of each variable of the model.

    A variable with fewer than two remaining states is omitted, and its index is meaningless.
    """
    plan_indices = np.empty(len(domain_sizes), np.int64)
    variable_count = 0
    for model_index in range(len(domain_sizes)):
        plan_indices[model_index] = variable_count
        variable_count += int(domain_sizes[model_index] > 1)
    variables = np.zeros(variable_count, VARIABLE_DTYPE)
    target_role = Role.KEPT if task == Task.JOINT else Role.SUMMED
    if task == Task.MAP:
        target_role = Role.MAXIMISED
    for model_index in range(len(domain_sizes)):
        if domain_sizes[model_index] > 1:
            record = variables[plan_indices[model_index]]
            role = target_role if is_target[model_index] else Role.SUMMED
            record["model_index"] = model_index
            record["size"] = domain_sizes[model_index]
            record["role"] = role
            record["cpt_table"] = record["marginal_table"] = NONE
            record["is_target"] = is_target[model_index] and task == Task.MARGINALS
            record["needs_marginal"] = record["is_target"]
            if role == Role.KEPT:
                record["stage"] = NONE
            else:
                record["stage"] = (
                    stages[model_index] if len(stages) else int(role == Role.MAXIMISED)
                )
    return variables, plan_indices


@kernel(allocates=True)
def list_input_tables(
    model: ModelArrays,
    is_selected: Array,
    domain_sizes: Array,
    variables: Array,
    plan_indices: Array,
    task: int,
) -> tuple[Array, Array]:
    """Return the tables and axes of the selected factors, and record them in `variables`."""
    factors, scopes = model.factors, model.scopes
    table_count, axis_count = UNIT_TABLE + 1, 0
    for factor in range(len(factors)):
        table_count += int(is_selected[factor])
        axis_count += factors[factor]["arity"] if is_selected[factor] else 0
    tables = np.zeros(table_count, TABLE_DTYPE)
    axes = np.empty((axis_count, AXIS_COLUMN_COUNT), np.int64)
    tables[UNIT_TABLE]["size"] = 1
    tables[UNIT_TABLE]["factor"] = NONE
    table_count, axis_count = UNIT_TABLE + 1, 0
    for factor in range(len(factors)):
        if not is_selected[factor]:
            continue
        record, table = factors[factor], tables[table_count]
        table["factor"], table["first_axis"] = factor, axis_count
        table_size = factor_size = 1
        for axis in range(record["first_axis"], record["first_axis"] + record["arity"]):
            model_index = scopes[axis]
            table_size *= domain_sizes[model_index]
            factor_size *= get_state_count(model, model_index)
            if domain_sizes[model_index] > 1:
                axes[axis_count, VARIABLE_COLUMN] = plan_indices[model_index]
                axes[axis_count, SIZE_COLUMN] = domain_sizes[model_index]
                variables[plan_indices[model_index]]["reference_count"] += 1
                axis_count += 1
        table["size"], table["arity"] = table_size, axis_count - table["first_axis"]
        table["in_model"] = table_size == factor_size and not record["is_log"]
        table["offset"] = record["offset"]
        table["is_differentiated"] = task == Task.GRADIENTS and record["gradient_offset"] != NONE
        if record["is_cpt"] and domain_sizes[factor] > 1:
            variables[plan_indices[factor]]["cpt_table"] = table_count
        table_count += 1
    return tables, axes[:axis_count]


@kernel(allocates=True)
def remove_barren_leaves(variables: Array, tables: Array, axes: Array) -> Array:
    """Exclude barren leaves from elimination, and return them, children before parents.

    A barren leaf needs a marginal, appears only in its own CPT, and has at most one parent in the
    plan. Its marginal follows from that parent's, which may in turn become a barren leaf.
    """
    barren_leaves = np.empty(len(variables), np.int64)
    leaf_count = 0
    for start in range(len(variables)):
        variable = start
        while variables[variable]["needs_marginal"] and variables[variable]["reference_count"] == 1:
            record = variables[variable]
            if record["cpt_table"] == NONE or tables[record["cpt_table"]]["arity"] > 2:
                break
            record["role"], record["stage"], record["reference_count"] = Role.BARREN_LEAF, NONE, 0
            barren_leaves[leaf_count] = variable
            leaf_count += 1
            cpt = tables[record["cpt_table"]]
            cpt["is_barren_cpt"] = True
            if cpt["arity"] == 2:
                variable = axes[cpt["first_axis"], VARIABLE_COLUMN]  # the parent
                variables[variable]["reference_count"] -= 1
                variables[variable]["needs_marginal"] = True
    return barren_leaves[:leaf_count]
