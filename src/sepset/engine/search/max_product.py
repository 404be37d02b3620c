"""Executes a max-product plan, with its slices and its repeated passes."""

import functools

from sepset.engine.execution.sliced import reduce_slices
from sepset.engine.kernels.records import SLICED, VARIABLE_COLUMN
from sepset.engine.planning.plan import ExecutionPlan, build_plan
from sepset.engine.planning.tree_search import optimise_tree
from sepset.engine.results import Solution
from sepset.engine.search.k_best import merge_solutions, solve_slice
from sepset.errors import TooLarge
from sepset.support.progress import track_progress


def run_max_product(plan: ExecutionPlan, count: int) -> list[Solution]:
    """The best `count` solutions of an optimised plan. It checks the limits first."""
    plan.limits.check(plan.memory, plan.work, "approximate_map")
    solve, merge = functools.partial(solve_slice, count), functools.partial(merge_solutions, count)
    with track_progress("Maximising", plan.work) as report_progress:
        solutions: list[Solution] = reduce_slices(plan, solve, merge, report_progress)
        while solutions and plan.first_traced_step:
            plan = _plan_untraced_variables(plan, solutions[0])
            plan.limits.check(plan.memory, plan.work)
            solutions = reduce_slices(plan, solve, merge, report_progress)
    return solutions


def raise_search_too_large(plan: ExecutionPlan) -> None:
    """Raise TooLarge if `plan` exceeds the limits, saying that a search has failed too."""
    try:
        plan.limits.check(plan.memory, plan.work, "approximate_map")
    except TooLarge as error:
        prefix = "branch and bound did not finish within the limits, and without it"
        raise TooLarge(f"{prefix} {error}", error.memory, error.work) from None


def _plan_untraced_variables(plan: ExecutionPlan, partial: Solution) -> ExecutionPlan:
    """The same contractions, given the sliced variables and those that the traceback reached."""
    variables, tables, steps, *_ = plan.arrays
    observed = plan.query.observed.copy()
    is_decided = observed == SLICED
    for step in steps[plan.list_traced_steps()]:
        axes, _ = plan.get_step_axes(step)
        eliminated = axes[tables[step["result"]]["arity"] :, VARIABLE_COLUMN]
        is_decided[variables["model_index"][eliminated]] = True
    observed[is_decided] = partial.states[is_decided]
    query = plan.query._replace(observed=observed)
    remainder = build_plan(query, priorities=plan.priorities, contractions=plan.contractions)
    assert remainder is not None  # the decided states are part of a possible solution
    return optimise_tree(remainder._replace(width=plan.width))
