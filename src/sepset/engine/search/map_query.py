"""MPE and marginal MAP: the most probable states of the targets, with the rest summed out."""

import math
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sepset.engine.execution.sliced import apply_cluster_limits
from sepset.engine.kernels.records import Role
from sepset.engine.planning.order_search import HEURISTIC_COUNT, improve_order
from sepset.engine.planning.plan import NO_OUTPUT, ExecutionPlan, build_plan, plan_and_run_if_small
from sepset.engine.planning.tree_search import optimise_tree
from sepset.engine.query import Query
from sepset.engine.results import MapProgress, RunOutcome, Solution
from sepset.engine.search.k_best import make_map_output, read_solution
from sepset.engine.search.max_product import run_max_product
from sepset.engine.solver import run_large_query

if TYPE_CHECKING:
    from sepset.engine.search.summed_model import SummedModel

_MIN_SEARCHED_WORK = 1e8  # of a marginal MAP plan, from which other methods are tried first

_MIN_SIMPLIFIED_WORK = 1e6  # of a plan; simplification takes about a millisecond at best
_SIMPLIFYING_PASSES = 32  # over each table for each of its variables, in a first round
_MIN_WORK_RATIO = 4  # of a plan to that round
_SIMPLIFYING_BYTES_PER_ENTRY, _SIMPLIFYING_BYTES_PER_TABLE = 64, 512
_BYTES_PER_SOLUTION_STATE = 16  # an incumbent and its key
_SIMPLIFYING_MEMORY_FRACTION = 0.25  # of the limit, as searches run beside it
_MAX_LOG_MAGNITUDE = 1e7  # of an entry; sums with a larger one would absorb the others


def solve_map(query: Query, count: int) -> list[Solution]:
    """Up to `count` possible solutions, best first."""
    first_plan = _plan_or_solve(query, count)
    if isinstance(first_plan, list):
        return first_plan
    return deque(_iterate_large_map(first_plan, count, is_anytime=False), 1)[0].solutions


def iterate_map(query: Query, count: int, *, is_anytime: bool = True) -> Iterator[MapProgress]:
    """Yield after each step of simplification or search, and last the optimal solutions.

    A search for a contraction tree and an elimination are each one step, however long. Unless
    `is_anytime`, so may be a run of toulbar2, or the solution of independent parts in parallel.
    """
    first_plan = _plan_or_solve(query, count)
    if isinstance(first_plan, list):
        yield _summarise_optimal(first_plan)
    else:
        yield from _iterate_large_map(first_plan, count, is_anytime=is_anytime)


def plan_map(query: Query) -> tuple[str, ExecutionPlan | None]:
    """The method that would find the best solution, and the best plan for elimination.

    It runs the first stage of simplification, which alone tells whether more is needed.
    """
    if (first_plan := build_plan(query)) is None:
        return "elimination", None
    if not _has_sums(first_plan) and _should_simplify(first_plan, 1):
        from sepset.engine.search.mpe_solver import MpeSolver

        solver = MpeSolver(first_plan, 1)
        deque(solver.simplify_and_plan(), 0)
        if solver.incumbents.is_optimal:
            return "simplification", solver.plan
        solver.optimise_plan(solver.plan, query.limits.work)
        return "elimination" if solver.plan.is_within_limits else "search", solver.plan
    plan = _improve_order(first_plan)
    if _should_search(plan) and (summed := _eliminate_cheap_sums(first_plan)):
        return plan_map(summed.query)
    plan = optimise_tree(plan)
    return "elimination" if plan.is_within_limits else "search", plan


def has_possible_assignment(query: Query) -> bool:
    """Whether the partition function that `query` asks for is positive."""
    first_plan = plan_and_run_if_small(query, NO_OUTPUT)
    if isinstance(first_plan, RunOutcome):
        return first_plan.log_partition > -math.inf
    if _should_simplify(first_plan, 1):
        from sepset.engine.search.mpe_solver import decide_feasibility

        if (is_feasible := decide_feasibility(first_plan)) is not None:
            return is_feasible
    return run_large_query(first_plan, NO_OUTPUT).log_partition > -math.inf


def _plan_or_solve(query: Query, count: int) -> ExecutionPlan | list[Solution]:
    output = make_map_output(query.graph)
    first_plan = plan_and_run_if_small(query, output) if count == 1 else build_plan(query)
    if isinstance(first_plan, RunOutcome):
        return read_solution(first_plan.log_partition, output)
    return [] if first_plan is None else first_plan


def _iterate_large_map(
    first_plan: ExecutionPlan, count: int, *, is_anytime: bool
) -> Iterator[MapProgress]:
    if not _has_sums(first_plan) and _should_simplify(first_plan, count):
        from sepset.engine.search.mpe_solver import MpeSolver  # not needed at start-up

        yield from MpeSolver(first_plan, count).iterate(is_anytime=is_anytime)
        return
    plan = _improve_order(first_plan)
    if not _should_search(plan):
        plan = optimise_tree(plan, needs_full_traceback=count > 1)
        yield _summarise_optimal(run_max_product(plan, count))
    elif summed := _eliminate_cheap_sums(first_plan):
        for progress in iterate_map(summed.query, count, is_anytime=is_anytime):
            yield progress._replace(solutions=[*map(summed.expand, progress.solutions)])
    else:
        from sepset.engine.search.search_schedule import iterate_search

        yield from iterate_search(plan, first_plan.query, count)


def _improve_order(first_plan: ExecutionPlan) -> ExecutionPlan:
    return improve_order(apply_cluster_limits(first_plan), HEURISTIC_COUNT)


def _should_search(plan: ExecutionPlan) -> bool:
    is_expensive = plan.work > _MIN_SEARCHED_WORK and plan.is_expensive
    return not plan.is_within_limits or (is_expensive and _has_sums(plan))


def _eliminate_cheap_sums(plan: ExecutionPlan) -> "SummedModel | None":
    from sepset.engine.search.summed_model import eliminate_sums

    return eliminate_sums(plan.query) if _has_sums(plan) else None


def _has_sums(plan: ExecutionPlan) -> bool:
    return bool((plan.arrays.variables["role"] == Role.SUMMED).any())


def _should_simplify(plan: ExecutionPlan, count: int) -> bool:
    """Whether simplification for `count` solutions fits the limits and may beat elimination."""
    if plan.work < _MIN_SIMPLIFIED_WORK or not plan.is_expensive:
        return False
    graph, tables = plan.query.graph, plan.arrays.tables[: plan.input_table_count]
    log_values = graph.arrays.log_values
    work = _SIMPLIFYING_PASSES * float(tables["size"] @ tables["arity"])
    memory = _SIMPLIFYING_BYTES_PER_ENTRY * tables["size"].sum() + 8 * len(graph.values)
    memory += _SIMPLIFYING_BYTES_PER_TABLE * len(tables)
    memory += _BYTES_PER_SOLUTION_STATE * count * graph.variable_count
    return bool(
        _MIN_WORK_RATIO * work < plan.work
        and plan.limits.allows(memory / _SIMPLIFYING_MEMORY_FRACTION, work)
        and abs(log_values).max(initial=0, where=log_values > -math.inf) < _MAX_LOG_MAGNITUDE
    )


def _summarise_optimal(solutions: list[Solution]) -> MapProgress:
    return MapProgress(solutions, solutions[0].log_value if solutions else -math.inf, True)
