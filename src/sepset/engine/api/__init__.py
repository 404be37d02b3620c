"""The engine's interface, and the only module of it that other packages import.

Each function takes evidence on a factor graph and the limits to obey, chooses how to execute, and
raises TooLarge past those limits. A posterior under impossible evidence is None.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from sepset.engine import joint_mode
from sepset.engine.decisions.records import (
    AmbiguousOrder,
    DecisionSolution,
    Diagram,
    ObservedConsequence,
)
from sepset.engine.execution import circuit
from sepset.engine.execution.batched import BatchPlan
from sepset.engine.factor_graph import UNOBSERVED, FactorGraph, Indices, Potential
from sepset.engine.kernels.records import Relevance, Task
from sepset.engine.planning.order_search import find_elimination_order
from sepset.engine.planning.plan import (
    NO_OUTPUT,
    ExecutionPlan,
    build_plan,
    compute_peak_memory,
    plan_and_run_if_small,
)
from sepset.engine.query import EncodedEvidence
from sepset.engine.results import Gradients, Probabilities, QueryCost, RunOutcome, Solution
from sepset.engine.rows.completion import CompletedChunk, CompletionTask, GeneratorFactory
from sepset.engine.rows.expected_counts import ChunkCounts, ExpectedCountsTask
from sepset.engine.rows.inputs import (
    OUTLIER_LOG_WEIGHT,
    ChunkWeights,
    EvidenceBatch,
    RetractableEvidence,
    SoftFactor,
)
from sepset.engine.rows.retraction import compute_finding_ratios
from sepset.engine.rows.scheduler import QUERY_OVERHEAD, RowSchedule, RowTask, estimate_row_cost
from sepset.engine.rows.scoring import MixtureReader, RowScores, ScoringTask
from sepset.engine.sampling import PosteriorSampler, build_sampler
from sepset.engine.search.map_query import has_possible_assignment, plan_map, solve_map
from sepset.engine.solver import (
    allocate_joint,
    can_count_models,
    plan_query,
    run_gradients_query,
    run_joint_query,
    run_large_query,
    run_marginals_query,
    run_query,
)
from sepset.errors import TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.jit import should_compile
from sepset.runtime.limits import Limits

if TYPE_CHECKING:
    from sepset.engine.decisions.solver import DecisionSolver as DecisionSolver

__all__ = [
    "OUTLIER_LOG_WEIGHT",
    "UNOBSERVED",
    "AmbiguousOrder",
    "ChunkCounts",
    "ChunkWeights",
    "DecisionSolution",
    "Diagram",
    "EncodedEvidence",
    "EvidenceBatch",
    "FactorGraph",
    "Indices",
    "ObservedConsequence",
    "PosteriorSampler",
    "Potential",
    "Probabilities",
    "RetractableEvidence",
    "RowScores",
    "SoftFactor",
    "Solution",
    "build_decision_solver",
    "build_sampler",
    "complete_rows",
    "compute_finding_ratios",
    "compute_gradients",
    "compute_joint",
    "compute_log_partition",
    "compute_log_probability",
    "compute_marginals",
    "estimate_map_cost",
    "estimate_marginals_cost",
    "find_best_assignments",
    "find_elimination_order",
    "find_possible_states",
    "is_possible",
    "plan_expected_counts",
    "score_rows",
    "try_log_partition",
]

_MIN_COSTED_ROWS = 16  # fewer rows do not amortise planning both ways
_MAX_QUICKLY_PLANNED_VARIABLES = 100
_MAX_TRIED_EXCESS = 100  # of a first plan over the work limit, which a tree search may remove
_MIN_REPEAT_COUNT = 4  # a low estimate of the iterations of EM


def compute_marginals(
    evidence: EncodedEvidence, targets: Indices | None, limits: Limits
) -> Probabilities | None:
    """The posteriors of `targets`, or of all primary variables, in an array over all states.

    A small graph is evaluated as a circuit. Otherwise the query is planned around its evidence.
    """
    values = circuit.try_marginals(evidence, limits, is_full_query=targets is None)
    if values is not None:
        return Probabilities(values, None)
    return run_marginals_query(evidence.make_marginals_query(targets, limits))


def compute_joint(
    evidence: EncodedEvidence, targets: Sequence[int], limits: Limits
) -> Probabilities | None:
    """The joint posterior of distinct `targets`, with one axis for each, in their order."""
    output, view = allocate_joint(evidence.graph, targets)
    log_partition = circuit.try_joint(evidence, sorted(targets), output, limits)
    if log_partition is None:
        return run_joint_query(evidence, targets, limits)
    return Probabilities.from_output(view, RunOutcome(log_partition, has_log_entries=False))


def compute_log_partition(evidence: EncodedEvidence, limits: Limits) -> float:
    """The log of the sum over all assignments that agree with the evidence."""
    log_partition = circuit.try_log_partition(evidence, limits)
    if log_partition is None:
        return float(run_query(evidence.make_query(Task.PARTITION_FUNCTION, limits)).log_partition)
    return log_partition


def try_log_partition(evidence: EncodedEvidence, limits: Limits) -> float | None:
    """`compute_log_partition`, or None past the limits. It gives up quickly far beyond them."""
    if (log_partition := circuit.try_log_partition(evidence, limits)) is not None:
        return log_partition
    result = plan_and_run_if_small(evidence.make_query(Task.PARTITION_FUNCTION, limits), NO_OUTPUT)
    if isinstance(result, RunOutcome):
        return float(result.log_partition)
    if result.work <= _MAX_TRIED_EXCESS * limits.work:
        with suppress(TooLarge):
            return float(run_large_query(result, NO_OUTPUT).log_partition)
    return None


def is_possible(evidence: EncodedEvidence, limits: Limits) -> bool:
    """Whether the partition function is positive, which only factors with zeros can decide."""
    query = evidence.make_query(Task.PARTITION_FUNCTION, limits, (), Relevance.TARGETS_AND_ZEROS)
    return has_possible_assignment(query)


def compute_log_probability(
    evidence: EncodedEvidence, log_indicators: Sequence[Potential], limits: Limits
) -> float | None:
    """The log posterior probability of the event that unary `log_indicators` describe."""
    targets = [variable for (variable,), _ in log_indicators]
    # Both sums omit the same d-separated factors, which cancel in the ratio.
    query = evidence.make_query(
        Task.PARTITION_FUNCTION, limits, targets, Relevance.TARGETS_AND_ZEROS
    )
    log_partition = run_query(query).log_partition
    if log_partition == -math.inf:
        return None
    event_query = query._replace(graph=query.graph.with_log_factors(log_indicators))
    return min(run_query(event_query).log_partition - log_partition, 0.0)


def compute_gradients(evidence: EncodedEvidence, limits: Limits) -> Gradients:
    """Differentiate the partition function by the factors that `with_gradients` marked."""
    gradients = circuit.try_gradients(evidence, limits)
    return gradients or run_gradients_query(evidence.make_query(Task.GRADIENTS, limits))


def find_best_assignments(
    evidence: EncodedEvidence, targets: Sequence[int], count: int, limits: Limits
) -> tuple[float | None, list[Solution]]:
    """The log partition function if it is a by-product, and up to `count` assignments, best first.

    The assignments are of `targets`, with the other variables summed out, and there are none if
    the evidence is impossible. One assignment comes from a circuit or a small joint where
    possible. Both leave ties to max-product elimination, so a tie always breaks the same way.
    """
    graph, log_partition, best, joint = evidence.graph, None, None, None
    if count == 1 and _includes_all_unobserved(evidence, targets):
        best = circuit.try_mpe(evidence, limits)
    if count == 1 and best is None:
        joint = joint_mode.allocate_small_joint(graph, targets, limits)
    if joint is not None:
        log_partition = circuit.try_joint(evidence, sorted(targets), joint, limits)
        if log_partition is None:
            query = evidence.make_query(Task.JOINT, limits, targets)
            log_partition = joint_mode.run_joint_if_cheap(query, joint)
        if log_partition is not None:
            best = joint_mode.find_unique_mode(graph, targets, joint, log_partition)
    if log_partition == -math.inf:
        return log_partition, []
    solutions = [best] if best else solve_map(evidence.make_query(Task.MAP, limits, targets), count)
    return log_partition, solutions


def find_possible_states(
    evidence: EncodedEvidence, targets: Indices, limits: Limits
) -> Array | None:
    """A mask over all states that marks those of `targets` with positive posterior.

    Past the limits it marks all that constraint propagation leaves, instead of raising TooLarge.
    """
    query = evidence.make_marginals_query(targets, limits)
    graph = query.graph
    if graph.arrays.factors["has_zero"].any():
        output = np.zeros(graph.state_count)
        with suppress(TooLarge):
            return None if run_query(query, output).log_partition == -math.inf else output != 0
    plan = build_plan(query)
    if plan is None:
        return None
    first_states = graph.state_offsets[:-1].repeat(graph.cardinalities)
    ranks = np.arange(graph.state_count) - first_states
    is_listed = ranks < plan.arrays.domain_sizes.repeat(graph.cardinalities)
    mask = np.zeros(graph.state_count, np.bool_)
    mask[(first_states + plan.arrays.domain_states)[is_listed]] = True
    return mask


def estimate_marginals_cost(
    evidence: EncodedEvidence, targets: Indices | None, limits: Limits
) -> QueryCost:
    """The cost of planned execution of `compute_marginals`. It never raises TooLarge."""
    query = evidence.make_marginals_query(targets, limits)
    plans = plan_query(query)
    cost = _summarise_plans(plans, "elimination")
    fits = not plans or plans[0].limits.allows(cost.peak_memory, cost.work)
    first_plan = None if fits else build_plan(query)
    if first_plan is not None and can_count_models(first_plan):
        return cost._replace(method="model counting")
    return cost


def estimate_map_cost(
    evidence: EncodedEvidence, targets: Sequence[int], limits: Limits
) -> QueryCost:
    """The method of `find_best_assignments`, and elimination's cost. It never raises TooLarge."""
    method, plan = plan_map(evidence.make_query(Task.MAP, limits, targets))
    return _summarise_plans([plan] if plan else [], method)


def score_rows(
    rows: EvidenceBatch, targets: Sequence[int], read_mixture: MixtureReader, limits: Limits
) -> RowScores:
    """Each row's log-likelihood, and each target's posterior given the rest of its row.

    The posterior over a continuous target's parents goes to `read_mixture`, a chunk at a time.
    """
    task = ScoringTask(rows, targets)
    return task.run(_schedule_rows(task, limits), read_mixture)


def complete_rows(
    rows: EvidenceBatch, targets: Array, make_generator: GeneratorFactory | None, limits: Limits
) -> Iterator[CompletedChunk]:
    """Each row's MAP assignment of `targets` or, with `make_generator`, one posterior sample."""
    task = CompletionTask(rows, targets, make_generator)
    # Ties and seeded samples depend on the schedule, so it must not depend on the compiler's state.
    return task.run(_schedule_compiled_rows(task, limits))


def plan_expected_counts(
    rows: EvidenceBatch, row_weights: Array, factors: Indices, limits: Limits
) -> Callable[[EvidenceBatch], Iterator[ChunkCounts]]:
    """Plan the E step for `factors` once. Call the result with the rows under new parameters."""
    task = ExpectedCountsTask(rows, row_weights, factors)
    schedule = _schedule_rows(task, limits)

    def count_rows(current_rows: EvidenceBatch) -> Iterator[ChunkCounts]:
        nonlocal schedule
        if schedule.is_interpreted and should_compile(limits, 0.0):
            schedule = _schedule_compiled_rows(task, limits)
        return task.with_rows(current_rows).run(schedule)

    return count_rows


def build_decision_solver(diagram: Diagram) -> "DecisionSolver":
    """The object that answers the queries on an influence diagram, and caches their plans."""
    from sepset.engine.decisions.solver import DecisionSolver  # not needed at start-up

    return DecisionSolver(diagram)


def _summarise_plans(plans: Sequence[ExecutionPlan], method: str) -> QueryCost:
    return QueryCost(
        work=sum((plan.work for plan in plans), 0.0),
        largest_table=max((plan.max_table_size for plan in plans), default=0.0),
        peak_memory=compute_peak_memory(plans),
        width=max((plan.width for plan in plans), default=0),
        groups=len(plans),
        steps=sum(len(plan.arrays.steps) for plan in plans),
        slices=max((plan.slice_count for plan in plans), default=0),
        method=method,
    )


def _includes_all_unobserved(evidence: EncodedEvidence, targets: Sequence[int]) -> bool:
    states = evidence.observed.tolist()
    return bool(
        states.count(UNOBSERVED) == [states[target] for target in targets].count(UNOBSERVED)
    )


def _schedule_rows(task: RowTask, limits: Limits) -> RowSchedule:
    """Use a batch if the kernels will run as Python and it beats planning each row."""
    row_count, planning_seconds = task.rows.row_count, task.rows.graph.interpreted_seconds
    if row_count and not should_compile(limits, planning_seconds):
        batch = BatchPlan(task.make_batch_query(limits), row_count)
        batch_seconds = batch.estimate_interpreted_seconds(row_count)
        per_row_seconds = row_count * task.queries_per_row * planning_seconds
        run_count = _MIN_REPEAT_COUNT if task.is_repeated else 1
        is_compiled = should_compile(limits, run_count * min(batch_seconds, per_row_seconds))
        if not is_compiled and batch_seconds < per_row_seconds:
            return RowSchedule(
                task.rows, batch, batch.row_cost, batch.memory, limits, is_interpreted=True
            )
    return _schedule_compiled_rows(task, limits)


def _schedule_compiled_rows(task: RowTask, limits: Limits) -> RowSchedule:
    """Choose the cheaper of one batch plan for all rows and a plan around each row's evidence."""
    are_few = task.rows.row_count < _MIN_COSTED_ROWS and not task.is_repeated
    row_cost, row_memory = QUERY_OVERHEAD if are_few else math.inf, math.inf
    if not are_few or task.rows.graph.variable_count <= _MAX_QUICKLY_PLANNED_VARIABLES:
        batch = BatchPlan(task.make_batch_query(limits), task.rows.row_count)
        if not are_few and batch.row_cost > QUERY_OVERHEAD:
            row_cost, row_memory = estimate_row_cost(task, limits)
        batch.improve_order(row_cost)
        if batch.row_cost < row_cost:
            return RowSchedule(task.rows, batch, batch.row_cost, batch.memory, limits)
    return RowSchedule(task.rows, None, row_cost, row_memory, limits)
