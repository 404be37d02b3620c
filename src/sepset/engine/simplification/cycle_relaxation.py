"""Solves a sparse model of binary variables and pairwise tables, such as a spin glass, as a cut.

Frustrated cycles leave the bound of soft arc consistency far too high there. The cycle relaxation
is nearly tight. An edge whose reduced weight exceeds the remaining gap has the same state in every
better solution, and once those edges are contracted, what is left is cheap to eliminate.
"""

import math
from collections.abc import Callable

import numpy as np

from sepset.engine.factor_graph import FactorGraph, Potential, accumulate_offsets
from sepset.engine.kernels.records import Task
from sepset.engine.kernels.simplification.cycles import (
    CutGraph,
    CyclePool,
    add_violated_cycles,
    update_multipliers,
)
from sepset.engine.kernels.simplification.records import CONSTANT
from sepset.engine.planning.plan import ExecutionPlan, build_plan
from sepset.engine.query import EncodedEvidence
from sepset.engine.results import Solution
from sepset.engine.simplification.incumbents import STEP_WORK, Incumbents, Method
from sepset.engine.simplification.simplified_model import (
    SimplifiedModel,
    call_kernel,
    label_components,
)
from sepset.runtime.array_types import Array

_MAX_MEAN_DEGREE = 8
_CYCLES_PER_EDGE, _TERMS_PER_EDGE = 4, 64  # the capacity of the pool
_BYTES_PER_EDGE = 48 * _TERMS_PER_EDGE
_STEP_SIZE = 8.0  # the proximal parameter, for weights of mean magnitude 1
_SWEEP_COUNT, _WORK_PER_TERM = 6, 2
_FIRST_VISIT_COUNT, _VISIT_INCREMENT = 16, 4  # vertices in a search for a cycle, by iteration
_SEPARATION_WORK_PER_EDGE = 100.0
_CONTRACTION_INTERVAL = 8  # iterations
_ELIMINATION_FRACTION = 0.25  # of the work so far
_MAX_ELIMINATION_WORK = 10 * STEP_WORK
_CALL_WORK = 5e4  # of Python in an iteration
_WORK_PER_FACTOR = 5e3  # to build and plan a contracted model


def is_sparse_ising(simplified: SimplifiedModel) -> bool:
    model, variable_count = simplified.model, simplified.variable_count
    return bool(
        model.state_offsets[-1] == 1 + 2 * variable_count
        and 0 < 2 * len(model.tables) <= _MAX_MEAN_DEGREE * variable_count
        and (model.tables["arity"] == 2).all()
        and model.values.min() > -math.inf
        and simplified.limits.allows_memory(_BYTES_PER_EDGE * (len(model.tables) + variable_count))
    )


class CycleRelaxation:
    """The log value of an assignment is a constant plus the weights of the edges that it cuts.

    There is an edge for each table, and one from each variable to a hub that is in state 0.
    `eliminate` returns the given number of best solutions of a plan.
    """

    def __init__(
        self,
        simplified: SimplifiedModel,
        incumbents: Incumbents,
        eliminate: Callable[[ExecutionPlan, int], list[Solution]],
    ) -> None:
        self._eliminate = eliminate
        self._simplified, self._incumbents = simplified.snapshot(), incumbents
        (_, tables, scopes, values, *_), hub = simplified.model, simplified.variable_count
        pairs = scopes[tables["first_axis"][:, None] + np.arange(2)]
        unary = values[1 : 1 + 2 * hub].reshape(-1, 2)
        entry_00, entry_01, entry_10, entry_11 = values[1 + 2 * hub :].reshape(-1, 4).T
        couplings = (entry_01 + entry_10 - entry_00 - entry_11) / 2
        fields = unary[:, 1] - unary[:, 0]
        np.add.at(fields, pairs[:, 0], entry_10 - entry_00 - couplings)
        np.add.at(fields, pairs[:, 1], entry_01 - entry_00 - couplings)
        self._weights = np.concatenate([couplings, fields])
        self._constant = math.fsum([values[CONSTANT], *unary[:, 0], *entry_00])

        endpoints = np.vstack([pairs, np.column_stack([np.arange(hub), np.full(hub, hub)])])
        edge_offsets = accumulate_offsets(np.bincount(endpoints.ravel()))
        self._graph = CutGraph(
            endpoints, edge_offsets, endpoints.ravel().argsort(kind="stable") // 2
        )
        self._vertex_count = hub + 1

    def run(self) -> Method:
        """Each iteration adds violated cycles and takes one proximal step."""
        edge_count, incumbents = len(self._weights), self._incumbents
        scale = _STEP_SIZE / (float(np.abs(self._weights).mean()) or 1.0)
        pool = CyclePool(
            offsets=np.zeros(_CYCLES_PER_EDGE * edge_count + 1, np.int64),
            edges=np.empty(_TERMS_PER_EDGE * edge_count, np.int64),
            signs=np.empty(_TERMS_PER_EDGE * edge_count),
            multipliers=np.empty(_CYCLES_PER_EDGE * edge_count),
            unclipped=0.5 + scale * self._weights,
        )
        cycle_count, source, iteration, total_work = 0, 0, 0, 0.0
        while not incumbents.is_optimal:
            iteration += 1
            max_visits = min(_FIRST_VISIT_COUNT + _VISIT_INCREMENT * iteration, self._vertex_count)
            work = min(_SEPARATION_WORK_PER_EDGE * edge_count, STEP_WORK)
            arguments = self._graph, pool, cycle_count, source, max_visits, work
            cycle_count, source, work = call_kernel(add_violated_cycles, work, *arguments)
            sweep_work = _WORK_PER_TERM * _SWEEP_COUNT * float(pool.offsets[cycle_count])
            cycle_count = call_kernel(
                update_multipliers, sweep_work, pool, cycle_count, _SWEEP_COUNT
            )
            log_bound, reduced_weights = self._compute_bound(pool, cycle_count, scale)
            incumbents.tighten_bound(log_bound)
            cut_degrees = pool.unclipped.clip(0.0, 1.0)
            pool.unclipped[:] = cut_degrees + scale * reduced_weights
            work += sweep_work + 10 * pool.offsets[cycle_count] + 20 * edge_count + _CALL_WORK
            if iteration % _CONTRACTION_INTERVAL == 0:
                work += self._round_solutions(pool.unclipped)
                budget = min(_ELIMINATION_FRACTION * total_work, _MAX_ELIMINATION_WORK)
                work += self._solve_contracted(reduced_weights, log_bound, budget)
            total_work += work
            yield float(work)

    def _compute_bound(
        self, pool: CyclePool, cycle_count: int, scale: float
    ) -> tuple[float, Array]:
        """The dual bound, and the reduced weights. It ignores the kernels' running sums."""
        offsets = pool.offsets[: cycle_count + 1]
        multipliers = pool.multipliers[:cycle_count] / scale
        terms = multipliers.repeat(np.diff(offsets)) * pool.signs[: offsets[-1]]
        reduced = self._weights - np.bincount(pool.edges[: offsets[-1]], terms, len(self._weights))
        right_sides = terms.clip(0.0).sum() - multipliers.sum()
        return float(self._constant + right_sides + reduced.clip(0.0).sum()), reduced

    def _round_solutions(self, unclipped: Array) -> float:
        """Follow the spanning tree of the edges whose states are most certain. Return the work.

        If several solutions are needed, the others are those of its best single flips.
        """
        order = (-np.abs(unclipped - 0.5)).argsort(kind="stable")
        endpoints, is_cut = self._graph.endpoints[order], unclipped[order] > 0.5
        sides = label_components(endpoints, is_cut, self._vertex_count)[1]
        self._add_solution(sides)
        if (flip_count := self._incumbents.count - 1) == 0:
            return 0.0
        endpoints = self._graph.endpoints
        edge_losses = np.where(np.not_equal(*sides[endpoints.T]), self._weights, -self._weights)
        losses = np.bincount(endpoints.ravel(), edge_losses.repeat(2))[:-1]
        for vertex in losses.argsort(kind="stable")[:flip_count]:
            self._add_solution(sides != (np.arange(self._vertex_count) == vertex))
        return flip_count * self._simplified.pass_work

    def _solve_contracted(self, reduced_weights: Array, log_bound: float, budget: float) -> float:
        """Eliminate the contracted model if that fits `budget`, and return the work spent."""
        endpoints, incumbents = self._graph.endpoints, self._incumbents
        is_fixed = log_bound - np.abs(reduced_weights) <= incumbents.threshold
        if is_fixed.sum() < self._vertex_count / 2:
            return 0.0
        is_cut = reduced_weights[is_fixed] > 0.0
        roots, sides = label_components(endpoints[is_fixed], is_cut, self._vertex_count)
        root_vertices, clusters = np.unique(roots, return_inverse=True)
        cluster_count, pairs = len(root_vertices), np.sort(clusters[endpoints])
        is_flipped = sides[endpoints[:, 0]] != sides[endpoints[:, 1]]
        is_kept = pairs[:, 0] != pairs[:, 1]
        scopes, inverse = np.unique(pairs[is_kept], return_inverse=True, axis=0)
        signed_weights = np.where(is_flipped, -self._weights, self._weights)[is_kept]
        tables = np.bincount(inverse.ravel(), signed_weights)[:, None, None] * (1.0 - np.eye(2))
        potentials = [*map(Potential, scopes.tolist(), tables)]
        if not potentials:
            self._add_solution(sides)
            incumbents.tighten_bound(-math.inf)
            return 0.0

        graph = FactorGraph([2] * cluster_count, [], is_directed=False).with_log_factors(potentials)
        evidence = EncodedEvidence(graph, graph.make_unobserved())
        evidence.observed[-1] = 0  # the hub's cluster
        plan = build_plan(evidence.make_query(Task.MAP, self._simplified.limits, None))
        assert plan is not None
        work = _WORK_PER_FACTOR * len(potentials)
        if plan.work > budget or not plan.is_within_limits:
            return work
        for solution in self._eliminate(plan, incumbents.count):
            self._add_solution(sides != (solution.states[clusters] > 0))
        incumbents.tighten_bound(-math.inf)
        return work + plan.work

    def _add_solution(self, sides: Array) -> None:
        self._incumbents.add_solution(self._simplified.expand(sides[:-1].astype(np.int64)))
