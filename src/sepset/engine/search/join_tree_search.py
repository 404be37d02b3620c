"""Marginal MAP by branch and bound on a join tree, for a model whose treewidth is small.

Its bounds become exact as the targets are assigned, which those of mini-buckets that split a sum
do not. Each round allows larger messages, and searches for longer.
"""

import math

import numpy as np

from sepset.engine.bounds.ordered_model import build_ordered_model
from sepset.engine.factor_graph import concatenate_ranges
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.search import join_tree
from sepset.engine.kernels.search.join_tree import LevelProgram, LevelStack, advance_levels
from sepset.engine.query import Query
from sepset.engine.search.join_tree_program import JoinTree, ProgramBuilder
from sepset.engine.search.resumable import (
    SOLUTION_FRACTION,
    ResumableSearch,
    Steps,
    normalise_tables,
)
from sepset.engine.search.subproblem import CALL_WORK, MAX_WORK_PER_CALL
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel

_FIRST_MAX_SIZE, _SIZE_GROWTH = 16, 3  # of a step
_FIRST_LEVEL_RATIO = 64  # its steps run only once, so they may be larger
_MAX_STEP_WORK = 4e8  # bounds KeyboardInterrupt latency
_MAX_CLIQUE_TOTAL = 1e9
_WORK_GROWTH, _MIN_DESCENT_COUNT = 3, 30  # of a round; a descent runs each level once
_PLANNING_WORK_PER_STEP, _PLANNING_BYTES_PER_STEP = 3e4, 2000
_INTERPRETED_SECONDS_PER_WORK, _INTERPRETED_WORK_PER_CALL = 3e-7, 1e5


class JoinTreeSearch(ResumableSearch):
    """It is exhausted at once if the treewidth is too large."""

    def _run(self) -> Steps[None]:
        query = self.query
        model = build_unconstrained_model(query, _MAX_CLIQUE_TOTAL)
        self.work += _PLANNING_WORK_PER_STEP * query.graph.factor_count
        if model is None or model.total_clique_size >= _MAX_CLIQUE_TOTAL:
            return
        is_target = query.is_target[model.model_indices]
        min_memory = _PLANNING_BYTES_PER_STEP * len(model.tables)
        if not is_target.any() or not query.limits.allows_memory(min_memory):
            return
        model, self.pool.log_offset = normalise_tables(model)
        tree, max_size = JoinTree(model, is_target), _FIRST_MAX_SIZE
        builder = self._plan_round(tree, max_size)
        while builder is not None and self._open_bound > self._cutoff:
            program, stack = builder.program, _make_stack(tree, builder)
            round_end = max(_WORK_GROWTH * self.work, self.work + _count_min_round_work(program))
            yield from self._search(tree, program, stack, round_end)
            if self._open_bound <= self._cutoff:
                return
            max_size *= _SIZE_GROWTH
            if (builder := self._plan_round(tree, max_size)) is None:
                yield from self._search(tree, program, stack, math.inf)
            del stack

    def _plan_round(self, tree: JoinTree, max_size: float) -> ProgramBuilder | None:
        """The program for `max_size`, or None if it exceeds the limits."""
        builder = ProgramBuilder(tree, _FIRST_LEVEL_RATIO * max_size, max_size)
        steps = builder.program.steps
        self.work += _PLANNING_WORK_PER_STEP * len(steps)
        memory = 8.0 * (builder.value_count + 4 * builder.max_step_size)
        memory = (memory + _PLANNING_BYTES_PER_STEP * len(steps)) / (1 - SOLUTION_FRACTION)
        is_allowed = self.query.limits.allows(memory, self.work + float(steps["work"].sum()))
        return builder if is_allowed and steps["work"].max() <= _MAX_STEP_WORK else None

    def _search(
        self, tree: JoinTree, program: LevelProgram, stack: LevelStack, end_work: float
    ) -> Steps[None]:
        counters = stack.counters
        while self.work < end_work and self._open_bound > self._cutoff:
            yield
            raise_if_cancelled()
            start = int(counters[join_tree.WORK])
            max_work = min(MAX_WORK_PER_CALL, self._pause_work - self.work, end_work - self.work)
            expected_work = min(max_work, _INTERPRETED_WORK_PER_CALL + start)
            kernel = select_kernel(advance_levels, _INTERPRETED_SECONDS_PER_WORK * expected_work)
            status = kernel(program, stack, self._cutoff, start + math.ceil(max_work))
            self.work += int(counters[join_tree.WORK]) - start + CALL_WORK
            if status == join_tree.FOUND:
                assignment = np.zeros(len(tree.model.sizes), np.int64)
                assignment[tree.targets] = stack.states
                self._record_solution(float(stack.path_bounds[-1]), tree.model.decode(assignment))
            elif status == join_tree.FINISHED:
                self._open_bound = -math.inf
            else:
                self._open_bound = min(self._open_bound, _compute_upper_bound(program, stack))


def build_unconstrained_model(query: Query, max_clique_total: float) -> OrderedModel | None:
    """The query's model, in an order in which maxima may precede sums."""
    query = query._replace(stages=np.zeros(query.graph.variable_count, np.int64))
    return build_ordered_model(query, max_clique_total=max_clique_total)


def _count_min_round_work(program: LevelProgram) -> float:
    first_level, other_levels = np.split(program.steps["work"], program.step_ends[:1])
    return float(first_level.sum()) + _MIN_DESCENT_COUNT * float(other_levels.sum())


def _make_stack(tree: JoinTree, builder: ProgramBuilder) -> LevelStack:
    log_values, level_count = np.zeros(builder.value_count), len(tree.targets)
    log_values[: len(tree.model.log_values)] = tree.model.log_values
    offsets = np.empty((builder.max_step_size, 4), np.int64)
    states = np.zeros(level_count, np.int64)
    return LevelStack(np.zeros(3, np.int64), states, np.zeros(level_count), log_values, offsets)


def _compute_upper_bound(program: LevelProgram, stack: LevelStack) -> float:
    """A bound on the assignments that the search has yet to visit."""
    depth = int(stack.counters[join_tree.LEVEL])
    if depth == 0:
        return math.inf
    sizes, firsts = program.sizes[:depth], program.steps["result"][program.step_ends[:depth] - 1]
    bounds = stack.log_values[concatenate_ranges(firsts, sizes)]
    untried = np.maximum.reduceat(bounds, np.cumsum(sizes) - sizes)
    ceilings = np.minimum.accumulate(np.append(math.inf, stack.path_bounds[:depth]))
    return float(max(np.minimum(untried, ceilings[:-1]).max(), ceilings[-1]))
