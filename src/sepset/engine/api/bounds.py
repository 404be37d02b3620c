"""The engine's interface to anytime approximation. Each function returns within its budget."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sepset.engine.anytime.deadline import (
    Budget,
    run_until_timeout,
    select_limits,
    start_uncompiled,
)
from sepset.engine.anytime.estimates import (
    Estimates,
    SumProgress,
    estimate_partition,
    summarise_progress,
)
from sepset.engine.anytime.maxima import AnytimeMaximum, MaximumProgress
from sepset.engine.anytime.sums import AnytimeSum, ExactSolver
from sepset.engine.api import compute_log_partition, compute_marginals
from sepset.engine.factor_graph import Indices
from sepset.engine.kernels.records import Task
from sepset.engine.query import EncodedEvidence
from sepset.runtime.limits import Limits

__all__ = [
    "Budget",
    "Estimates",
    "MaximumProgress",
    "estimate_maximum",
    "estimate_sum",
    "run_until_timeout",
]


def estimate_sum(
    evidence: EncodedEvidence,
    targets: Indices | None,
    generator: np.random.Generator,
    budget: Budget,
    limits: Limits,
) -> tuple[Estimates, bool]:
    """The log partition function and the marginals of `targets`, and whether Ctrl-C ended the run.

    `targets` of None means all primary variables.
    """
    limits = select_limits(budget, limits)
    items = _iterate_sum(evidence, targets, generator, budget, limits)
    items = start_uncompiled(items, lambda item: bool(item.streams), budget, limits)
    progress, was_interrupted = run_until_timeout(items, budget.remaining_seconds)
    estimates = summarise_progress(progress or SumProgress(), evidence.graph, evidence.observed)
    return estimates, was_interrupted


def estimate_maximum(
    evidence: EncodedEvidence, targets: Indices, budget: Budget, limits: Limits
) -> tuple[MaximumProgress, bool]:
    """The best assignment of `targets` that was found, and whether Ctrl-C ended the search."""
    limits = select_limits(budget, limits)
    items = _iterate_maximum(evidence, targets, budget, limits)
    items = start_uncompiled(items, lambda item: item.states is not None, budget, limits)
    progress, was_interrupted = run_until_timeout(items, budget.remaining_seconds)
    return progress or MaximumProgress(), was_interrupted


def _iterate_maximum(
    evidence: EncodedEvidence, targets: Indices, budget: Budget, limits: Limits
) -> Iterator[MaximumProgress]:
    query, generator = evidence.make_query(Task.MAP, limits, targets), np.random.default_rng(0)
    for progress in AnytimeMaximum(query, budget, generator).iterate_progress():
        yield progress
    if progress.states is None or progress.is_value_exact:
        return
    # Even one assignment's value is a sum that is too large, so it is estimated.
    observed = np.where(query.is_target, progress.states, query.observed)
    assigned = EncodedEvidence(query.graph, observed)
    for sum_progress in _iterate_sum(assigned, (), generator, budget.split_remainder(), limits):
        log_value = min(estimate_partition(sum_progress).estimate, progress.log_upper)
        yield progress._replace(log_value=log_value, is_value_exact=sum_progress.is_partition_exact)


def _iterate_sum(
    evidence: EncodedEvidence,
    targets: Indices | None,
    generator: np.random.Generator,
    budget: Budget,
    limits: Limits,
) -> Iterator[SumProgress]:
    """Even the query is built within the timeout, as Gaussian findings can make that slow."""
    query = evidence.make_query(Task.PARTITION_FUNCTION, limits, targets)
    solver = ExactSolver(
        partial(compute_log_partition, evidence), partial(compute_marginals, evidence, targets)
    )
    yield from AnytimeSum(query, solver, budget, generator).iterate_progress()
