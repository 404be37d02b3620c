"""The k best solutions from one run of a max-product plan."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from sepset.engine.execution.executor import Run, run_plan
from sepset.engine.execution.workspace_pool import WorkspacePool
from sepset.engine.factor_graph import FactorGraph
from sepset.engine.kernels.records import NONE
from sepset.engine.kernels.traceback import TIE_TOLERANCE, trace_back_states
from sepset.engine.planning.plan import ExecutionPlan
from sepset.engine.results import Solution
from sepset.runtime.array_types import Array
from sepset.runtime.jit import select_kernel
from sepset.support.progress import ProgressCallback

_WORK_PER_TRACED_TERM = 40  # the time of a traceback, as an equivalent number of multiplications


class _Subproblem(NamedTuple):
    """It sorts by its first two fields, so that rounding error orders nothing."""

    quantised_loss: float
    serial_number: int
    log_loss: float  # relative to the best solution
    forced_choices: dict[int, int]  # by step index, where a step does not take its best term


def make_map_output(graph: FactorGraph) -> Array:
    return np.zeros(graph.variable_count)


def read_solution(log_value: float, output: Array) -> list[Solution]:
    """The solution in the output of Task.MAP, or none if the evidence is impossible."""
    return [Solution(float(log_value), output.astype(np.int64))] if log_value > -math.inf else []


def solve_slice(
    count: int, plan: ExecutionPlan, pool: WorkspacePool, report_progress: ProgressCallback
) -> list[Solution]:
    output = make_map_output(plan.query.graph)
    with run_plan(plan, output, pool, report_progress) as run:
        return list_solutions(plan, run, output, count)


def merge_solutions(count: int, earlier: list[Solution], later: list[Solution]) -> list[Solution]:
    return sorted(earlier + later, key=lambda solution: -round_log(solution.log_value))[:count]


def round_log(log_value: float) -> float:
    """A sort key that ignores rounding error."""
    return round(log_value, 10)


def list_solutions(plan: ExecutionPlan, run: Run, output: Array, count: int) -> list[Solution]:
    """Lawler's (1972) partitioning: each solution differs from an earlier one in one step's choice.

    A solution's successors change only steps that are traced after its own change, so no solution
    is found twice.
    """
    log_maximum = run.outcome.log_partition
    if count == 1 or log_maximum == -math.inf:
        return read_solution(log_maximum, output)
    graph, (_, tables, steps, *_) = plan.query.graph, plan.arrays
    term_count = float((steps["work"] / tables["size"][steps["result"]]).sum())
    trace_work = _WORK_PER_TRACED_TERM * term_count
    solutions: list[Solution] = []
    queue, serial_number = [_Subproblem(0, 0, 0.0, {})], 0
    while queue and len(solutions) < count:
        solution_count = len(solutions)
        plan.limits.check(
            plan.memory + solution_count * output.nbytes, plan.work + solution_count * trace_work
        )
        *_, log_loss, forced_choices = heapq.heappop(queue)
        choices, losses = np.full(len(steps), NONE, np.int64), np.full(len(steps), np.inf)
        choices[list(forced_choices)] = list(forced_choices.values())
        states = make_map_output(graph)
        trace = select_kernel(trace_back_states, 3e-5 * len(steps) + 5e-7 * term_count)
        trace(graph.arrays, plan.arrays, run.scales, run.workspace, choices, losses, states)
        solutions += read_solution(log_maximum - log_loss, states)

        losses = log_loss + losses[: min(forced_choices, default=len(steps)) + 1]
        quantised = np.rint(np.minimum(losses, 1e290) / TIE_TOLERANCE)
        for step in np.argsort(quantised, kind="stable")[: count - len(solutions)].tolist():
            if losses[step] < math.inf:
                serial_number += 1
                forced = forced_choices | {step: int(choices[step])}
                successor = _Subproblem(quantised[step], serial_number, float(losses[step]), forced)
                heapq.heappush(queue, successor)
        if len(queue) > 4 * count:
            queue = heapq.nsmallest(count, queue)
    return solutions
