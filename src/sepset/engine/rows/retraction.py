"""The probability of the evidence without each finding, and of each finding alone, in a few passes.

The partition function is linear in each factor, so its gradient by a finding's factor gives its
value under any replacement of that factor (fast retraction; Darwiche, 2003). A finding kept as a
factor no longer simplifies the graph, so findings are grouped only as far as that is cheaper than
a query for each.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.execution import circuit
from sepset.engine.execution.executor import run_plan
from sepset.engine.factor_graph import UNOBSERVED, FactorGraph, Potential, accumulate_offsets
from sepset.engine.kernels.records import Task
from sepset.engine.planning.order_search import improve_order
from sepset.engine.planning.plan import ExecutionPlan, build_plan
from sepset.engine.planning.planner import INTERPRETED_PLANNING_SLOWDOWN
from sepset.engine.query import EncodedEvidence, Query
from sepset.engine.rows.inputs import RetractableEvidence
from sepset.engine.rows.scheduler import QUERY_OVERHEAD
from sepset.engine.solver import plan_query, run_query
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import should_compile
from sepset.runtime.limits import Limits

_MAX_BISECTION_DEPTH = 5
# A smaller group does not amortise building its graph and planning its passes.
_MIN_FINDINGS_PER_GROUP, _MIN_FINDINGS_PER_PASS = 14, 2
_CIRCUIT_SPEEDUP = 3  # of a finding's own queries, over planned ones


class FindingRatios(NamedTuple):
    """By variable, in terms of `log_weights`. A finding is absent if its own query is cheaper."""

    log_marginals: dict[int, float]  # log P(finding)
    log_retracted: dict[int, float]  # log P(other findings) / P(all findings)
    log_joints: dict[int, Array]  # log P(target state, other findings) / P(all findings)


class _Pass(NamedTuple):
    """For each finding of a group, the log partition function with and without it."""

    log_with: Array
    log_without: Array


def compute_finding_ratios(
    evidence: RetractableEvidence,
    target: int,
    log_posterior: Array,
    is_relevant: Array,
    limits: Limits,
) -> FindingRatios:
    """The evidence must be possible, and `log_posterior` is the unobserved `target`'s under it.

    `is_relevant` marks the variables whose findings can change that posterior. Only they need a
    pass for each of its states. One more pass serves the rest, and any group that was too costly.
    """
    hard = np.flatnonzero(evidence.observed >= 0)
    finding_count, min_count = len(hard) + len(evidence.log_weights), _get_min_group_size(1)
    if finding_count >= min_count and circuit.try_log_partition(evidence, limits) is not None:
        min_count = _CIRCUIT_SPEEDUP * min_count * (len(log_posterior) // 2 + 1)
    if finding_count < min_count or evidence.has_outliers:
        return FindingRatios({}, {}, {})
    findings = dict(zip(hard.tolist(), list_indicators(evidence, hard), strict=True))
    findings.update(zip(evidence.soft_variables, evidence.log_weights, strict=True))
    findings = dict(sorted(findings.items()))
    retraction = _Retraction(evidence, findings, limits)
    relevant = [variable for variable in findings if is_relevant[variable]]
    if len(findings) - len(relevant) < max(len(relevant), _get_min_group_size(1)):
        relevant = [*findings]  # the rest are too few to repay a pass of their own
    log_joints = dict(retraction.iter_log_ratios(relevant, target, log_posterior))
    remaining = [variable for variable in findings if variable not in log_joints]
    ratios = dict(retraction.iter_log_ratios(remaining, None, np.zeros(1))) | log_joints
    return FindingRatios(
        dict(_iter_log_marginals(evidence.graph, findings, limits)),
        {variable: float(np.logaddexp.reduce(logs)) for variable, logs in ratios.items()},
        log_joints,
    )


def list_indicators(evidence: EncodedEvidence, variables: Array) -> list[Potential]:
    """The hard findings of `variables` as log-domain factors."""
    sizes, states = evidence.graph.cardinalities[variables], evidence.observed[variables]
    tables = map(_get_log_indicator, sizes.tolist(), states.tolist())
    return [*map(Potential, variables[:, None].tolist(), tables)]


def add_differentiated_factors(graph: FactorGraph, log_factors: Sequence[Potential]) -> FactorGraph:
    product = graph.with_log_factors(log_factors)
    return product.with_gradients(np.arange(product.factor_count) >= graph.factor_count)


def _iter_log_marginals(
    graph: FactorGraph, findings: dict[int, Potential], limits: Limits
) -> Iterator[tuple[int, float]]:
    """One pass without evidence, in which each finding's factor is all ones."""
    unobserved, factors = graph.make_unobserved(), [*findings.values()]

    def list_queries(group: list[int]) -> list[Query]:
        ones = [
            Potential(scope, np.zeros(table.shape))
            for scope, table in map(findings.__getitem__, group)
        ]
        evidence = EncodedEvidence(add_differentiated_factors(graph, ones), unobserved)
        return [_make_query(evidence, Task.GRADIENTS, limits)]

    sample = [factors[len(factors) * quartile // 4] for quartile in (1, 2, 3)]
    costs = [
        _estimate_cost(EncodedEvidence(graph, unobserved, [factor]), limits) for factor in sample
    ]
    finding_cost = sum(costs) / len(costs)
    for group, plans in _plan_groups([*findings], list_queries, finding_cost, pass_count=1):
        [(log_with, log_without)] = _run_passes(plans, [findings[key] for key in group])
        yield from zip(group, (log_with - log_without).tolist(), strict=True)


class _Retraction:
    """Retracts findings in groups, while each group's passes keep all the other findings."""

    def __init__(
        self, evidence: RetractableEvidence, findings: dict[int, Potential], limits: Limits
    ) -> None:
        self._evidence, self._findings, self._limits = evidence, findings, limits
        query = evidence.make_query(Task.PARTITION_FUNCTION, limits)
        self._log_partition = run_query(query).log_partition
        self._finding_cost = _estimate_cost(evidence, limits)

    def iter_log_ratios(
        self, variables: list[int], target: int | None, log_posterior: Array
    ) -> Iterator[tuple[int, Array]]:
        """One pass for each state of `target`. Without one, `log_posterior` is a single 0."""
        evidence, findings = self._evidence, self._findings
        log_scales = -(self._log_partition + np.where(log_posterior > -np.inf, log_posterior, 0.0))

        def list_queries(group: list[int]) -> Iterator[Query]:
            # This scales each pass's partition function to 1, so its gradients keep their digits.
            scope, table = findings[group[0]]
            normaliser = (
                Potential(scope, np.full(table.shape, log_scales[0]))
                if target is None
                else Potential((target,), log_scales)
            )
            others = sorted({*evidence.soft_variables}.difference(group))
            graph = evidence.graph.with_log_factors(
                [normaliser, *map(findings.__getitem__, others)]
            )
            graph = add_differentiated_factors(graph, [findings[key] for key in group])
            for state in range(len(log_posterior)):
                observed = evidence.observed.copy()
                observed[group] = UNOBSERVED
                if target is not None:
                    observed[target] = state
                yield _make_query(EncodedEvidence(graph, observed), Task.GRADIENTS, self._limits)

        groups = _plan_groups(variables, list_queries, self._finding_cost, len(log_posterior))
        for group, plans in groups:
            passes = _run_passes(plans, [findings[key] for key in group])
            # `log_with` is 0 but for a rounding error that `log_without` shares.
            by_state = [
                log_without - log_with + log_state if log_state > -np.inf else log_without
                for (log_with, log_without), log_state in zip(passes, log_posterior, strict=True)
            ]
            yield from zip(group, np.transpose(by_state), strict=True)


def _plan_groups(
    variables: list[int],
    list_queries: Callable[[list[int]], Iterable[Query]],
    finding_cost: float,
    pass_count: int,
    depth: int = 0,
) -> Iterator[tuple[list[int], list[ExecutionPlan | None]]]:
    """Bisect until a group's passes are within the limits and cost less than its own queries."""
    if len(variables) < _get_min_group_size(pass_count) or depth > _MAX_BISECTION_DEPTH:
        return
    max_pass_cost = finding_cost * len(variables) / pass_count
    plans: list[ExecutionPlan | None] = []
    for query in list_queries(variables):
        raise_if_cancelled()
        if (plan := build_plan(query)) is not None:
            memory = plan.memory + (pass_count - 1) * plan.array_bytes  # all plans are held
            is_allowed = plan.limits.allows(memory, plan.work)
            if not is_allowed or _get_plan_cost(plan) > max_pass_cost:
                break
        plans.append(plan)
    else:
        yield variables, plans
        return
    plans.clear()
    for half in (variables[::2], variables[1::2]):  # neighbours in one group would widen its plan
        yield from _plan_groups(half, list_queries, finding_cost, pass_count, depth + 1)


def _run_passes(
    plans: Iterable[ExecutionPlan | None], findings: Sequence[Potential]
) -> Iterator[_Pass]:
    """A plan is None if pruning refuted its evidence, whatever the findings' factors are."""
    log_weights = np.concatenate([table.ravel() for _, table in findings])
    offsets = accumulate_offsets([table.size for _, table in findings])[:-1]
    for plan in plans:
        log_gradients = np.full(len(log_weights), -np.inf)
        if plan is not None:
            with run_plan(improve_order(plan), log_gradients):
                raise_if_cancelled()
        yield _Pass(
            np.logaddexp.reduceat(log_gradients + log_weights, offsets),
            np.logaddexp.reduceat(log_gradients, offsets),
        )


def _get_min_group_size(pass_count: int) -> int:
    return _MIN_FINDINGS_PER_GROUP + _MIN_FINDINGS_PER_PASS * pass_count


def _make_query(evidence: EncodedEvidence, task: Task, limits: Limits) -> Query:
    """While the planner runs as Python, a plan costs far more, which favours a few passes."""
    slowdown = 1.0 if should_compile(limits, 0.0) else INTERPRETED_PLANNING_SLOWDOWN
    return evidence.make_query(task, limits)._replace(planning_slowdown=slowdown)


def _estimate_cost(evidence: EncodedEvidence, limits: Limits) -> float:
    plans = plan_query(_make_query(evidence, Task.PARTITION_FUNCTION, limits))
    return sum(map(_get_plan_cost, plans), 0.0)


def _get_plan_cost(plan: ExecutionPlan) -> float:
    return QUERY_OVERHEAD + plan.planning_cost + plan.work


@functools.lru_cache(maxsize=256)
def _get_log_indicator(cardinality: int, state: int) -> Array:
    return np.where(np.arange(cardinality) == state, 0.0, -np.inf)
