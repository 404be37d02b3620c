"""Chooses among the methods for an MPE that is too expensive to eliminate at once.

No method's cost can be predicted but elimination's, and even that only after a search for its plan
which may take most of the time. So the others get budgets that grow with the best plan so far.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from sepset.engine.execution.sliced import apply_cluster_limits
from sepset.engine.execution.workspace_pool import SHARED_POOL
from sepset.engine.planning.order_search import HEURISTIC_COUNT, improve_order
from sepset.engine.planning.plan import ExecutionPlan, build_plan
from sepset.engine.planning.tree_search import optimise_tree
from sepset.engine.query import Query
from sepset.engine.results import MapProgress, Solution
from sepset.engine.search.and_or_search import AndOrSearch
from sepset.engine.search.max_product import raise_search_too_large, run_max_product
from sepset.engine.simplification.components import solve_components
from sepset.engine.simplification.cycle_relaxation import CycleRelaxation, is_sparse_ising
from sepset.engine.simplification.incumbents import STEP_WORK, Incumbents, Method
from sepset.engine.simplification.simplified_model import SimplifiedModel
from sepset.engine.simplification.simplifier import run_simplification
from sepset.errors import TooLarge
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.limits import INTRACTABLE_WORK
from sepset.support.progress import track_progress

# Budgets of the methods other than elimination, whose unit of work takes about five times longer.
_PLAN_FRACTION = 0.04  # of the work of a plan that fits
_LIMIT_FRACTION = 0.1  # of the work limit
_FIRST_BUDGET_SCALE = 30  # times the square root of the first plan's work, within these bounds:
_MIN_FIRST_BUDGET, _MAX_FIRST_BUDGET, _MIN_FIRST_PASSES = 5e6, 3e8, 64
_CYCLE_BUDGET, _CYCLE_SHARE = 1e10, 16  # of the first stage, for a spin glass
_SECOND_BUDGET = 2e9  # between the short and the full tree search
_MAX_FEASIBILITY_WORK = 2e10  # of a plan; its fraction takes about a second
_MIN_EXTERNAL_WORK = 1.5e9  # half a second
_ORDERING_WORK_PER_PAIR = 30  # of variables

_SHORT_TREE_WORK = 5e9  # as a work limit, it holds a tree search to about a second
_MAX_SHORT_GAIN, _MAX_FULL_GAIN = 1e4, 1e7  # of a tree search over a greedy order, in work
_MIN_SIMPLIFIED_GAIN = 4  # in work, as the first eliminations can make the best tree worse
_SEARCH_MEMORY_FRACTION, _RESIDUAL_MEMORY_FRACTION, _EXTERNAL_MEMORY_FRACTION = 0.5, 0.125, 0.25


@dataclass
class _Competitor:
    """The method with the least `work` for its `share` takes the next step."""

    method: Method
    share: float = 1.0
    work: float = 0.0


class MpeSolver:
    """The best `count` assignments for a first plan that sums over no variable.

    Each stage does nothing once the incumbents are optimal.

    Attributes:
        plan: The best elimination plan so far, on the query's model or on the simplified one.
        work: That of the other methods.
    """

    def __init__(self, first_plan: ExecutionPlan, count: int) -> None:
        self.plan, self.work, self.incumbents = first_plan, 0.0, Incumbents(count)
        self._query, self._limits = first_plan.query, first_plan.limits
        if self._limits.memory is not None:
            SHARED_POOL.clear()  # an earlier query's workspace may fill the limit
        self._simplified = simplified = SimplifiedModel(first_plan)
        self._competitors = [_Competitor(run_simplification(simplified, self.incumbents))]
        self._first_budget = _FIRST_BUDGET_SCALE * math.sqrt(first_plan.work)
        self._first_budget = min(max(self._first_budget, _MIN_FIRST_BUDGET), _MAX_FIRST_BUDGET)
        self._first_budget = max(self._first_budget, _MIN_FIRST_PASSES * simplified.pass_work)
        if count <= simplified.variable_count and is_sparse_ising(simplified):
            relaxation = CycleRelaxation(simplified, self.incumbents, run_max_product)
            self._competitors.append(_Competitor(relaxation.run(), _CYCLE_SHARE))
            self._first_budget = max(self._first_budget, _CYCLE_BUDGET)
        self._planned_size = simplified.pass_work
        self._planned_model: SimplifiedModel | None = None  # that of `plan`, unless the query's

    def simplify_and_plan(self) -> Iterator[MapProgress]:
        """The first stage. It ends with optimal incumbents, or with a plan that may not fit."""
        yield from self._run_competitors(self._first_budget)
        if not self.incumbents.is_optimal:
            self._choose_greedy_plan()

    def iterate(self, *, is_anytime: bool) -> Iterator[MapProgress]:
        """Yield after each step, and last the optimal solutions.

        With `is_anytime`, it neither splits components nor calls toulbar2, which yield no steps.
        """
        yield from self.simplify_and_plan()
        is_intractable = self.plan.work > _MAX_FULL_GAIN * self._limits.work
        if is_intractable and not is_anytime:
            self._solve_components()
        self._start_second_stage()
        if is_intractable:
            yield from self._run_competitors(_SECOND_BUDGET)
        else:
            yield from self._alternate_with_tree_searches()
        if not (is_anytime or is_intractable or self.plan.is_within_limits):
            self._solve_components()
        if not is_anytime:
            self._run_external_solver()
        if self.plan.is_within_limits:
            yield from self._run_competitors(math.inf)
            self._eliminate()
        yield from self._run_competitors(math.inf)
        if not self.incumbents.is_optimal:
            raise_search_too_large(self.plan)
        yield self.incumbents.summarise()

    def optimise_plan(self, greedy_plan: ExecutionPlan, max_work: float) -> None:
        """Search for a tree, with the effort that a work limit of `max_work` would justify."""
        if self.incumbents.is_optimal:
            return
        limits = greedy_plan.limits
        plan = greedy_plan.with_limits(limits._replace(work=max_work))
        plan = optimise_tree(plan, needs_full_traceback=self.incumbents.count > 1)
        plan = plan.with_limits(plan.limits._replace(work=limits.work))
        if plan.is_within_limits or not self.plan.is_within_limits:
            self.plan = plan

    def _alternate_with_tree_searches(self) -> Iterator[MapProgress]:
        greedy_plan, max_work = self.plan, self._limits.work
        tree_work, is_planned = min(_SHORT_TREE_WORK, max_work), False
        if greedy_plan.work <= tree_work:  # the full search is short, and may add work by slicing
            tree_work = max_work
        if greedy_plan.work <= _MAX_SHORT_GAIN * tree_work:
            self.optimise_plan(greedy_plan, tree_work)
            is_cheap = self.plan.is_within_limits and self.plan.work <= tree_work
            is_planned = is_cheap or tree_work == max_work
        yield from self._run_competitors(_SECOND_BUDGET)
        if not is_planned:
            self.optimise_plan(greedy_plan, max_work)

    def _run_competitors(self, budget: float) -> Iterator[MapProgress]:
        """Take steps until `work` reaches `budget`, or the share that the current plan allows."""
        max_work, plan_work = self._limits.work, self.plan.work
        may_be_sliced = budget < math.inf and plan_work <= max_work  # by a later tree search
        budget = min(budget, _LIMIT_FRACTION * max_work)
        if may_be_sliced or self.plan.is_within_limits:
            allowance = max(_PLAN_FRACTION * plan_work, min(_MIN_FIRST_BUDGET, plan_work / 8))
            budget = min(budget, allowance, max_work - plan_work)
        with track_progress("Searching", None) as report_progress:
            while self._competitors and self.work < budget and not self.incumbents.is_optimal:
                raise_if_cancelled()
                competitor = min(self._competitors, key=lambda item: item.work / item.share)
                if (work := next(competitor.method, None)) is None:
                    self._competitors.remove(competitor)
                    continue
                competitor.work, self.work = competitor.work + work, self.work + work
                report_progress(work)
                self._eliminate_residual_if_cheap()
                if not self.incumbents.is_optimal:
                    yield self.incumbents.summarise()

    def _eliminate_residual_if_cheap(self) -> None:
        """Plan the simplified model again each time that it halves, unless that costs too much."""
        simplified = self._simplified
        is_due = _MIN_FIRST_PASSES * simplified.pass_work + STEP_WORK < self.work
        if not is_due or 2 * simplified.pass_work > self._planned_size:
            return
        self._planned_size = simplified.pass_work
        plan = None if self.incumbents.is_optimal else build_plan(simplified.make_query())
        if plan is None or plan.work > self.work:
            return
        if self._limits.allows(plan.memory / _RESIDUAL_MEMORY_FRACTION, self.work + plan.work):
            self._finish_with(run_max_product(plan, self.incumbents.count), simplified)

    def _choose_greedy_plan(self) -> None:
        self.plan = _improve_first_plan(self.plan)
        first_plan = build_plan(self._simplified.make_query())
        if first_plan is None:
            self.incumbents.tighten_bound(-math.inf)
            return
        plan = _improve_first_plan(first_plan)
        if _MIN_SIMPLIFIED_GAIN * plan.work < self.plan.work:
            self.plan, self._planned_model = plan, self._simplified.snapshot()

    def _start_second_stage(self) -> None:
        for competitor in self._competitors:
            competitor.share = 1.0
        # Its first step orders the variables, which takes long in a large and very wide model.
        is_intractable = self.plan.work >= INTRACTABLE_WORK
        delay = _ORDERING_WORK_PER_PAIR * self._simplified.variable_count**2 * is_intractable
        self._competitors.append(_Competitor(self._run_and_or_search(), work=delay))

    def _run_and_or_search(self) -> Method:
        incumbents, model = self.incumbents, self._simplified.snapshot()
        limits = self._limits._replace(memory=_SEARCH_MEMORY_FRACTION * self._limits.max_memory)
        query = model.make_query()._replace(limits=limits)
        with closing(AndOrSearch(query, incumbents.count)) as search:
            while not (search.is_finished or search.is_exhausted):
                search.threshold, previous_work = incumbents.threshold, search.work
                search.advance(min(STEP_WORK, max(self.work / 4, _MIN_FIRST_BUDGET)))
                for solution in search.solutions:
                    if solution.log_value > incumbents.threshold:
                        incumbents.add_solution(model.expand(solution.states))
                incumbents.tighten_bound(
                    -math.inf if search.is_finished else search.log_upper_bound
                )
                yield search.work - previous_work

    def _eliminate(self) -> None:
        if self.incumbents.is_optimal:
            return
        self._competitors.clear()  # which frees their memory
        solutions = run_max_product(self.plan, self.incumbents.count)
        self._finish_with(solutions, self._planned_model)

    def _solve_components(self) -> None:
        if self.incumbents.is_optimal or self.incumbents.count > 1:
            return
        limits = self._limits._replace(work=self._limits.work - self.work)
        model = self._simplified.snapshot()
        model.drop_removed_states()  # the simplifier may have stopped within a round
        try:
            solutions = solve_components(model, _solve_part, limits)
        except TooLarge:
            raise_search_too_large(self.plan)  # the cost of the whole is the one to report
            raise
        if solutions is not None:
            self._finish_with(solutions, model)

    def _run_external_solver(self) -> None:
        """Give toulbar2 a fraction of the work of elimination, or else of the limit."""
        limits = self._limits._replace(memory=_EXTERNAL_MEMORY_FRACTION * self._limits.max_memory)
        work = _LIMIT_FRACTION * (self.plan.work if self.plan.is_within_limits else limits.work)
        if self.incumbents.is_optimal or self.incumbents.count > 1 or work < _MIN_EXTERNAL_WORK:
            return
        from sepset.engine.external import toulbar2  # seldom needed

        if not toulbar2.is_available(limits, work):
            return
        known = [solution.states for solution in self.incumbents.summarise().solutions]
        states = toulbar2.solve_mpe(self._query._replace(limits=limits), work, *known)
        if states is not None:
            self._finish_with([Solution(math.nan, states)], None)

    def _finish_with(self, solutions: list[Solution], model: SimplifiedModel | None) -> None:
        """`solutions` are the best of `model`, or of the query's own model if that is None."""
        score = self._simplified.score if model is None else model.expand
        for solution in solutions:
            self.incumbents.add_solution(score(solution.states))
        self.incumbents.tighten_bound(-math.inf)


def decide_feasibility(first_plan: ExecutionPlan) -> bool | None:
    """Whether any assignment is possible, or None if a short simplification does not tell."""
    incumbents, work = Incumbents(1), 0.0
    max_work = _PLAN_FRACTION * min(first_plan.work, first_plan.limits.work, _MAX_FEASIBILITY_WORK)
    for step_work in run_simplification(SimplifiedModel(first_plan), incumbents):
        raise_if_cancelled()
        if incumbents.threshold > -math.inf:
            return True
        if (work := work + step_work) > max_work:
            break
    return False if incumbents.is_optimal else None


def _improve_first_plan(first_plan: ExecutionPlan) -> ExecutionPlan:
    return improve_order(apply_cluster_limits(first_plan), HEURISTIC_COUNT)


def _solve_part(query: Query) -> list[Solution]:
    if (first_plan := build_plan(query)) is None:
        return []
    *_, progress = MpeSolver(first_plan, 1).iterate(is_anytime=False)
    return progress.solutions
