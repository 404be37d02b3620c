"""Reads a task's output from the tables of an executed plan."""

import numpy as np

from sepset.engine.kernels.domains import Domains, get_state_count, list_row_offsets, repeat_offsets
from sepset.engine.kernels.records import (
    UNIT_TABLE,
    VARIABLE_COLUMN,
    Array,
    ModelArrays,
    PlanArrays,
    Record,
    Task,
)
from sepset.engine.kernels.scaling import normalise_entries
from sepset.engine.kernels.semiring import convert_to_log, get_zero
from sepset.engine.kernels.traceback import trace_back_states
from sepset.runtime.jit import kernel


@kernel(allocates=True, inline=True)
def read_output(
    model: ModelArrays,
    plan: PlanArrays,
    task: int,
    is_target: Array,
    scales: Array,
    workspace: Array,
    output: Array,
) -> tuple[float, bool]:
    """Fill `output` as the Task describes. It must start as zeros, or for GRADIENTS as -inf.

    Returns the log partition function, which is -inf if the evidence is impossible, and whether
    `output` has log entries: a probability below MIN_SAFE_VALUE is written as its logarithm.
    """
    tables = plan.tables
    log_partition = _multiply_root_scalars(tables, scales, model.values, workspace)
    has_log_entries = False
    if task == Task.GRADIENTS:
        _write_gradients(model, plan, scales, workspace, output)
    elif log_partition == -np.inf:
        return log_partition, False
    elif task == Task.MARGINALS:
        has_log_entries = _write_marginals(model, plan, is_target, scales, workspace, output)
    elif task == Task.JOINT:
        joint = len(tables) - 1
        if not tables[joint]["is_output"] or tables[joint]["is_root_scalar"]:
            joint = UNIT_TABLE  # every target has a single remaining state
        entries = workspace[tables[joint]["offset"] :][: tables[joint]["size"]]
        is_log = scales[joint]["is_log"]
        if _is_all_zero(entries, is_log):
            return -np.inf, False
        output_indices = _list_joint_indices(model, plan, is_target, tables[joint])
        log_sum, has_log_entries = normalise_entries(entries, is_log, output, output_indices)
        log_partition += log_sum + scales[joint]["log_scale"]
    elif task == Task.MAP:
        no_choices, no_losses = plan.domain_sizes[:0], output[:0]
        trace_back_states(model, plan, scales, workspace, no_choices, no_losses, output)
    return log_partition, has_log_entries


@kernel(inline=True)
def _multiply_root_scalars(tables: Array, scales: Array, values: Array, workspace: Array) -> float:
    """Return the logarithm of the product of the root scalars, one per connected component."""
    log_product = 0.0
    for index in range(len(tables)):
        table, scale = tables[index], scales[index]
        if table["is_root_scalar"]:
            entry = values[table["offset"]] if table["in_model"] else workspace[table["offset"]]
            log_product += convert_to_log(entry, scale["is_log"]) + scale["log_scale"]
    return log_product


@kernel(inline=True, vectorised=lambda entries, is_log: entries.max() == get_zero(is_log))
def _is_all_zero(entries: Array, is_log: bool) -> bool:
    index = 0
    while index < len(entries) and entries[index] == get_zero(is_log):
        index += 1
    return index == len(entries)


@kernel(inline=True)
def _write_marginals(
    model: ModelArrays,
    plan: PlanArrays,
    is_target: Array,
    scales: Array,
    workspace: Array,
    output: Array,
) -> bool:
    """Write each target's posterior from its state offset. Return whether any entry is a log."""
    variables, tables, _, _, domain_sizes, domain_states = plan
    for model_index in range(len(domain_sizes)):
        if domain_sizes[model_index] == 1 and is_target[model_index]:
            offset = model.state_offsets[model_index]
            output[offset + domain_states[offset]] = 1.0
    has_log_entries = False
    for variable in range(len(variables)):
        record = variables[variable]
        if record["is_target"]:
            offset, marginal = model.state_offsets[record["model_index"]], record["marginal_table"]
            start = tables[marginal]["offset"]
            entries, is_log = workspace[start : start + record["size"]], scales[marginal]["is_log"]
            _, has_log = normalise_entries(entries, is_log, output[offset:], domain_states[offset:])
            has_log_entries |= has_log
    return has_log_entries


def _write_gradients_vectorised(
    model: ModelArrays, plan: PlanArrays, scales: Array, workspace: Array, output: Array
) -> None:
    tables, domains = plan.tables, Domains(plan.domain_sizes, plan.domain_states)
    for table in tables[tables["is_differentiated"]]:
        factor, scale = model.factors[table["factor"]], scales[table["gradient_table"]]
        row_offsets = np.empty(table["size"], np.int64)
        row_count = list_row_offsets(model, factor, domains, row_offsets)
        last_variable = model.scopes[factor["first_axis"] + factor["arity"] - 1]
        states = domains.states[model.state_offsets[last_variable] :][
            : domains.sizes[last_variable]
        ]
        row_starts = factor["gradient_offset"] + row_offsets[:row_count] - factor["offset"]
        entries = workspace[tables[table["gradient_table"]]["offset"] :][: table["size"]]
        with np.errstate(divide="ignore"):
            log_entries = entries if scale["is_log"] else np.log(entries)
        output[np.add.outer(row_starts, states).ravel()] = log_entries + scale["log_scale"]


@kernel(allocates=True, vectorised=_write_gradients_vectorised)
def _write_gradients(
    model: ModelArrays, plan: PlanArrays, scales: Array, workspace: Array, output: Array
) -> None:
    """Write the log gradient of each differentiated table, in the layout of its whole factor."""
    tables, domains = plan.tables, Domains(plan.domain_sizes, plan.domain_states)
    for index in range(len(tables)):
        table = tables[index]
        if not table["is_differentiated"]:
            continue
        factor, scale = model.factors[table["factor"]], scales[table["gradient_table"]]
        row_offsets = np.empty(table["size"], np.int64)
        last_variable = model.scopes[factor["first_axis"] + factor["arity"] - 1]
        offset, size = model.state_offsets[last_variable], domains.sizes[last_variable]
        source = tables[table["gradient_table"]]["offset"]
        for row in range(list_row_offsets(model, factor, domains, row_offsets)):
            row_start = factor["gradient_offset"] + row_offsets[row] - factor["offset"]
            for state_index in range(offset, offset + size):
                log_entry = convert_to_log(workspace[source], scale["is_log"]) + scale["log_scale"]
                output[row_start + domains.states[state_index]] = log_entry
                source += 1


@kernel(allocates=True, inline=True)
def _list_joint_indices(
    model: ModelArrays, plan: PlanArrays, is_target: Array, joint: Record
) -> Array:
    """Return the index of each entry of `joint` in a table over all states of all targets."""
    variables, _, _, axes, domain_sizes, domain_states = plan
    indices = np.empty(joint["size"], np.int64)
    strides = np.empty(len(domain_sizes), np.int64)
    indices[0], stride = 0, 1
    for model_index in range(len(domain_sizes) - 1, -1, -1):
        if is_target[model_index]:
            if domain_sizes[model_index] == 1:
                indices[0] += stride * domain_states[model.state_offsets[model_index]]
            strides[model_index] = stride
            stride *= get_state_count(model, model_index)
    count = 1
    for axis in range(joint["first_axis"] + joint["arity"] - 1, joint["first_axis"] - 1, -1):
        model_index = variables[axes[axis, VARIABLE_COLUMN]]["model_index"]
        offset = model.state_offsets[model_index]
        states = domain_states[offset : offset + domain_sizes[model_index]]
        count = repeat_offsets(indices, count, states, strides[model_index])
    return indices
