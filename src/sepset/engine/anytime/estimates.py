"""What an anytime sum knows at one moment, and the estimates that it reports."""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.anytime.statistics import BOUND_PROBABILITY, SampleSums, describe_unreliable
from sepset.engine.factor_graph import FactorGraph, accumulate_offsets
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.runtime.array_types import Array

_MIN_EFFECTIVE_BATCH_COUNT = 10.0
MAX_LOG_GAP_PER_SPLIT = 0.5


class SumProgress(NamedTuple):
    """Certain bounds on a log partition function, and the samples drawn from one proposal."""

    log_lower: float = -math.inf
    log_upper: float = math.inf
    is_partition_exact: bool = False  # both bounds are then the value
    exact_marginals: Array | None = None
    model: OrderedModel | None = None  # that the samples are of
    streams: tuple[SampleSums, ...] = ()  # without and with resampling

    @property
    def is_exact(self) -> bool:
        return self.is_partition_exact and self.exact_marginals is not None

    def with_exact_partition(self, log_partition: float) -> "SumProgress":
        return self._replace(
            log_lower=log_partition, log_upper=log_partition, is_partition_exact=True
        )

    def with_bounds(self, log_lower: float, log_upper: float, margin: float) -> "SumProgress":
        """Keep the tighter bounds. The new ones are widened by `margin` for rounding."""
        if self.is_partition_exact:
            return self
        if log_upper == -math.inf:
            return self.with_exact_partition(log_upper)
        return self._replace(
            log_lower=max(self.log_lower, log_lower - margin),
            log_upper=min(self.log_upper, log_upper + margin),
        )


class PartitionEstimate(NamedTuple):
    """The fields of `sepset.LikelihoodEstimate`, which documents them."""

    estimate: float
    standard_error: float
    lower: float
    upper: float
    lower_probability: float
    upper_probability: float
    certain_lower: float
    certain_upper: float

    def add_constant(self, log_constant: float) -> "PartitionEstimate":
        names = ("estimate", "lower", "upper", "certain_lower", "certain_upper")
        return self._replace(**{name: getattr(self, name) + log_constant for name in names})


class Estimates(NamedTuple):
    """The result of an anytime sum."""

    log_partition: PartitionEstimate
    marginals: Array  # (4, state_count): estimates, standard errors, lower and upper ends
    is_exact: bool
    is_reliable: bool  # whether the samples suffice for standard errors
    sample_count: int
    effective_sample_size: float


def select_stream(streams: tuple[SampleSums, ...]) -> SampleSums:
    """The stream with the most effective samples for each batch."""
    started = [sums for sums in streams if sums.batch_count]
    return max(started, key=lambda sums: sums.effective_sample_size / sums.batch_count)


def summarise_progress(progress: SumProgress, graph: FactorGraph, observed: Array) -> Estimates:
    """Without enough samples, standard errors and intervals claim nothing."""
    streams = () if progress.is_exact else progress.streams
    sums = select_stream(streams) if streams else None
    partition = estimate_partition(progress)
    is_reliable = sums is not None and _is_reliable(sums, partition.lower)
    if not is_reliable and not progress.is_partition_exact:
        partition = partition._replace(standard_error=math.inf)
    if (values := progress.exact_marginals) is None:
        marginals = _estimate_marginals(graph, observed, progress.model, sums, is_reliable)
    else:
        marginals = np.array([values, np.zeros_like(values), values, values])
    return Estimates(
        partition,
        marginals,
        progress.is_exact,
        progress.is_exact or is_reliable,
        sum(stream.particle_count for stream in streams),
        sums.effective_sample_size if sums else 0.0,
    )


def _is_reliable(sums: SampleSums, log_lower: float) -> bool:
    """Many batches must share the weight, and the bounds must not suggest a missed mode.

    A region that n samples miss can hold about 1 / n of the upper bound. A looser bound is trusted
    only if it is loose by a little in many buckets, as in a large model with weak interactions.
    Those buckets must not hide a few that are very loose.
    """
    log_count = math.log(max(sums.particle_count, 1))
    max_log_gap = max(log_count, MAX_LOG_GAP_PER_SPLIT * sums.split_count)
    return (
        sums.effective_batch_count >= _MIN_EFFECTIVE_BATCH_COUNT
        and sums.log_upper - sums.log_mean <= max_log_gap
        and sums.local_log_gap <= log_count
        and sums.log_mean + 4 * sums.compute_log_mean_error() >= log_lower
    )


def estimate_partition(progress: SumProgress) -> PartitionEstimate:
    certain = lower, upper = progress.log_lower, progress.log_upper
    if progress.is_partition_exact:
        return PartitionEstimate(lower, 0.0, *certain, 1.0, 1.0, *certain)
    estimate, error = math.nan, math.inf
    if progress.streams:
        sums = select_stream(progress.streams)
        lower = max(lower, *(stream.compute_log_lower() for stream in progress.streams))
        upper = min(upper, progress.streams[0].compute_log_upper())
        if lower > upper:  # one of the probable bounds has failed
            lower, upper = certain
        if lower > -math.inf:
            estimate = min(max(sums.log_mean, lower), upper)
        if sums.effective_batch_count > 1:
            error = sums.compute_log_mean_error()
    lower_probability = 1.0 if lower == progress.log_lower else BOUND_PROBABILITY
    upper_probability = 1.0 if upper == progress.log_upper else BOUND_PROBABILITY
    return PartitionEstimate(
        estimate, error, lower, upper, lower_probability, upper_probability, *certain
    )


def _estimate_marginals(
    graph: FactorGraph,
    observed: Array,
    model: OrderedModel | None,
    sums: SampleSums | None,
    is_reliable: bool,
) -> Array:
    """States that the evidence or pruning decides have no error. Unsampled ones are uniform."""
    marginals = np.zeros((4, graph.state_count))
    fixed_states = observed if model is None else model.fixed_states
    is_fixed = fixed_states >= 0
    marginals[:, (graph.state_offsets[:-1] + fixed_states)[is_fixed]] = [[1], [0], [1], [1]]
    if model is None:
        sizes = graph.cardinalities[~is_fixed]
        indices = graph.list_state_indices(np.flatnonzero(~is_fixed))
    else:
        sizes = model.sizes
        indices = graph.state_offsets[model.model_indices].repeat(sizes) + model.states
    rows = np.ones((1, len(indices))) if sums is None else sums.estimate_marginals().clip(0.0, 1.0)
    rows[0] /= np.add.reduceat(rows[0], accumulate_offsets(sizes)[:-1]).repeat(sizes)
    marginals[:, indices] = rows if is_reliable else describe_unreliable(rows[0])
    return marginals
