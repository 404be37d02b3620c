"""The entry kernel of a query: variable elimination, planned around the query's own evidence.

1. Reduce: select the relevant factors, prune impossible states, and list the input tables.
2. Order: find an elimination order.
3. Plan: turn the order into steps, and assign each table an offset in the workspace.
4. Execute the steps and read the output, if the plan is small. Otherwise return it to Python.
"""

from typing import TypeAlias

import numpy as np

from sepset.engine.kernels.allocation import allocate_tables
from sepset.engine.kernels.backward_plan import plan_backward_pass
from sepset.engine.kernels.domains import initialise_domains, prune_impossible_states
from sepset.engine.kernels.forward_plan import plan_bucket_elimination, plan_contractions
from sepset.engine.kernels.interpreter import execute_steps, make_step_buffers
from sepset.engine.kernels.ordering import find_best_order
from sepset.engine.kernels.plan_builder import AXIS_COUNT, STEP_COUNT, TABLE_COUNT, make_builder
from sepset.engine.kernels.readout import read_output
from sepset.engine.kernels.records import (
    SLICED,
    STEP_DTYPE,
    Array,
    BitArray,
    ContractionArray,
    FactorArray,
    ModelArrays,
    OrderSearch,
    PlanArrays,
    PlanCosts,
    Role,
    Task,
)
from sepset.engine.kernels.reduction import (
    list_input_tables,
    list_variables,
    remove_barren_leaves,
)
from sepset.engine.kernels.relevance import select_factors
from sepset.runtime.array_types import BoolArray1D, Float64Array1D, Int64Array1D, UInt8Array1D
from sepset.runtime.jit import entry_kernel, kernel

# A plan whose work is at most this multiple of its planning work is executed without more search.
SMALL_PLAN_RATIO = 4

_MAX_TOTAL_CLIQUE_SIZE = 2.0**48  # a larger plan gets no steps, so that no offset can overflow
_BASE_PLANNING_WORK, _PLANNING_WORK_PER_TABLE, _PRUNING_WORK_PER_ENTRY = 60_000, 2_000, 2

# The fields of ModelArrays, PlanArrays and PlanCosts, as plain tuples.
_ModelFields: TypeAlias = tuple[
    Int64Array1D, FactorArray, Int64Array1D, Float64Array1D, Float64Array1D, BitArray
]
_PlanFields: TypeAlias = tuple[Array, Array, Array, Array, Array, Array]
_CostFields: TypeAlias = tuple[float, float, float, int, float, float, int, int]


@entry_kernel
def plan_and_execute(
    model_fields: _ModelFields,
    observed: Int64Array1D,
    is_target: BoolArray1D,
    stages: Int64Array1D,
    task: int,
    relevance: int,
    first_trial: int,
    trial_count: int,
    max_clique_total: float,
    priorities: Int64Array1D,
    contractions: ContractionArray,
    max_work: float,
    max_workspace_size: float,
    plan_buffer: UInt8Array1D,
    output: Float64Array1D,
) -> tuple[float, bool, tuple[_PlanFields, _CostFields] | None]:
    """Plan a query, and execute the plan if it is small.

    Every small query makes this call, so its arguments are plain tuples and integers, which Numba
    dispatches faster than NamedTuples and enums.

    Args:
        model_fields: The fields of a ModelArrays.
        observed: For each variable of the model, its observed state, NONE or SLICED.
        is_target: For each variable, whether the task asks about it.
        stages: For each variable, a small non-negative number; lower ones are eliminated first.
            If empty, summed variables precede maximised ones.
        task: The value of a Task.
        relevance: The value of a Relevance.
        first_trial, trial_count, max_clique_total: The fields of an OrderSearch.
        priorities: Empty, or a number for each variable. It replaces the ordering heuristic, lowest
            first; with `contractions`, it orders each result's axes, lowest fastest.
        contractions: Empty, or the forward pass, in place of an elimination order.
        max_work, max_workspace_size: A plan that exceeds either is returned, not executed.
        plan_buffer: Memory in which to build the plan. It is ignored if it is too small.
        output: Receives the result, as `read_output` describes.

    Returns:
        The log partition function, whether `output` has log entries, and None, if the plan was
        executed or pruning proved the evidence impossible. Otherwise the last element holds the
        fields of a PlanArrays and of a PlanCosts. If the order was rejected, there are no steps.
    """
    model = ModelArrays(*model_fields)
    is_selected = select_factors(model.factors, model.scopes, observed, is_target, relevance)  # type: ignore[arg-type]
    domains = initialise_domains(model, is_selected, observed)
    # A zero entry can have a nonzero gradient, so the states that it rules out must then remain.
    if task != Task.GRADIENTS and not prune_impossible_states(model, is_selected, domains):
        return -np.inf, False, None  # impossible evidence
    if len(contractions):
        for variable in range(len(observed)):
            if observed[variable] == SLICED:
                domains.sizes[variable] = 1  # the executor puts each slice's state first
    variables, plan_indices = list_variables(domains.sizes, is_target, stages, task)
    input_tables, input_axes = list_input_tables(
        model, is_selected, domains.sizes, variables, plan_indices, task
    )
    barren_leaves = remove_barren_leaves(variables, input_tables, input_axes)

    order, total_clique_size, max_table_size, width = np.empty(0, np.int64), 0.0, 0.0, 0
    for index in range(len(contractions)):
        width = max(width, contractions[index]["axis_count"] - 1)
    if len(contractions) == 0:
        search = OrderSearch(first_trial, trial_count, max_clique_total)
        order, (total_clique_size, max_table_size, width) = find_best_order(
            variables, input_tables, input_axes, priorities, search
        )
    joint_size, joint_arity = _measure_joint(variables)
    width = max(width, joint_arity - 1)
    planning_work = _estimate_planning_work(model.factors, input_tables)
    if (
        total_clique_size >= max_clique_total
        or total_clique_size + joint_size > _MAX_TOTAL_CLIQUE_SIZE
    ):
        steps = np.empty(0, STEP_DTYPE)
        plan = PlanArrays(variables, input_tables, steps, input_axes, domains.sizes, domains.states)
        work, forward_step_count = total_clique_size + joint_size, 0
        workspace_size = max_table_size = max(max_table_size, joint_size)
    else:
        builder, scales = make_builder(
            variables, input_tables, input_axes, len(contractions), width, plan_buffer
        )
        if len(contractions):
            plan_contractions(builder, contractions, priorities)
        else:
            plan_bucket_elimination(builder, order, single_root=task == Task.GRADIENTS)
        counts = builder.counts
        forward_step_count = int(counts[STEP_COUNT])
        if task in (Task.MARGINALS, Task.GRADIENTS):
            plan_backward_pass(builder, barren_leaves)
        tables, steps = builder.tables[: counts[TABLE_COUNT]], builder.steps[: counts[STEP_COUNT]]
        axes = builder.axes[: counts[AXIS_COUNT]]
        plan = PlanArrays(variables, tables, steps, axes, domains.sizes, domains.states)
        workspace_size = float(allocate_tables(tables, steps, 0))
        work = max_table_size = 0.0
        for index in range(len(steps)):
            work += steps[index]["work"]
            max_table_size = max(max_table_size, float(tables[steps[index]["result"]]["size"]))

        is_small = work <= min(SMALL_PLAN_RATIO * planning_work, max_work)
        if is_small and workspace_size <= max_workspace_size:
            workspace, buffers = np.empty(int(workspace_size)), make_step_buffers(tables)
            # Calling `execute_plan` instead would make Numba optimise its callees once more.
            execute_steps(model, plan, scales, workspace, buffers, first_step=0, may_pause=False)
            log_partition, has_log_entries = read_output(
                model, plan, task, is_target, scales, workspace, output
            )
            return log_partition, has_log_entries, None  # executed

    costs = PlanCosts(
        work,
        workspace_size,
        max_table_size,
        width,
        total_clique_size,
        planning_work,
        len(input_tables),
        forward_step_count,
    )
    return np.nan, False, (plan[:], costs[:])  # not executed; a slice is a plain tuple


@kernel(inline=True)
def _measure_joint(variables: Array) -> tuple[float, int]:
    """Return the size and the arity of a table over the kept variables."""
    size, arity = 1.0, 0
    for variable in range(len(variables)):
        if int(variables[variable]["role"]) == Role.KEPT:
            size, arity = size * variables[variable]["size"], arity + 1
    return size, arity


@kernel(inline=True)
def _estimate_planning_work(factors: Array, input_tables: Array) -> float:
    """Return the time that planning takes, as an equivalent number of multiplications."""
    work = float(_BASE_PLANNING_WORK + _PLANNING_WORK_PER_TABLE * len(input_tables))
    for table in range(1, len(input_tables)):
        if factors[input_tables[table]["factor"]]["has_zero"]:
            work += _PRUNING_WORK_PER_ENTRY * input_tables[table]["size"]
    return work
