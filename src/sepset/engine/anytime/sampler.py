"""Importance sampling with mini-buckets as the proposal (Liu, Fisher and Ihler, 2015).

Each variable is drawn in proportion to its bucket. By Hölder's inequality no weight then exceeds
the upper bound, and only split buckets change a weight. Resampling within a batch keeps the batch's
mean weight bounded and unbiased, and batches are independent.

The *core* variables are those whose buckets are split, or depend on a split one. The others are
summed out exactly until the core is complete. Marginals are Rao-Blackwellised: they average
conditional distributions, which for the core are those of a Gibbs sweep.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.bounds.mini_buckets import MiniBucketBound
from sepset.engine.factor_graph import concatenate_ranges
from sepset.engine.kernels.bounds.particles import (
    ESTIMATE,
    PROPOSE,
    RESAMPLE,
    SCORE,
    Particles,
    advance_particles,
)
from sepset.engine.kernels.bounds.records import MiniBuckets, OrderedModel
from sepset.engine.kernels.records import NONE
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel

_MIN_PARTICLE_COUNT, _MAX_PARTICLE_COUNT = 16, 512
_MEMORY_FRACTION = 0.15
_MIN_EFFECTIVE_FRACTION = 0.5  # of the particles, below which they are resampled
_MAX_RESAMPLING_COUNT = 400  # in a batch, since each one copies all states
_UNIFORMS_PER_CALL = 1 << 15
_INTERPRETED_SECONDS_PER_TABLE = 3e-5
_WORK_PER_ENTRY = 4.0  # the time of reading a table entry, in multiplications


class Batch(NamedTuple):
    """The result of one batch of particles."""

    log_weights: Array  # relative to the upper bound; independent unless they were resampled
    marginals: Array  # by remaining state; empty if they were not requested
    effective_count: float  # the effective sample size, counting relatives as one particle
    log_lower: float  # the value of its best particle, which the sum cannot be below


def limit_particle_count(model: OrderedModel, max_memory: float, max_count: float) -> int:
    """The particles of a batch: about `max_count`, if they fit their share of `max_memory`."""
    particle_bytes = 4 * len(model.sizes) + 8 * (int(model.sizes.max(initial=0)) + 8)
    count = min(_MEMORY_FRACTION * max_memory / particle_bytes, max_count, _MAX_PARTICLE_COUNT)
    return max(int(count) // 8 * 8, _MIN_PARTICLE_COUNT)


class MiniBucketSampler:
    """Draws batches from a bound, which must not change meanwhile.

    If the bound has maximised variables, they are the core, and their maxima act as sums.
    """

    def __init__(self, bound: MiniBucketBound, particle_count: int) -> None:
        self.bound, self.particle_count = bound, particle_count
        model, tables = bound.model, bound.plan.tables
        self._steps, self._step_tables, is_core = _plan_steps(bound.plan, model.summed_count)
        self._weighting_step_count = int(is_core.sum()) + 1
        exact_scalars = tables[tables["arity"] == 0]
        exact_scalars = exact_scalars[~is_core[exact_scalars["source"]]]
        self._log_constant = model.log_constant + bound.log_values[exact_scalars["offset"]].sum()
        table_counts = self._steps[:, 3] - self._steps[:, 2]
        row_counts = np.append(model.sizes, 1)[self._steps[:, 1]]
        self._step_work = _WORK_PER_ENTRY * particle_count * row_counts * (table_counts + 1)
        self._particles = Particles(
            states=np.zeros((len(model.sizes) + 1, particle_count), np.int32),
            log_weights=np.empty(particle_count),
            weights=np.empty(particle_count),
            log_scores=np.empty(particle_count),
            marginals=np.empty(len(model.states)),
            conditionals=np.empty((model.sizes.max(initial=1), particle_count)),
            totals=np.empty((3, particle_count)),
            offsets=np.empty(particle_count, np.int64),
        )

    def count_work(self, *, has_marginals: bool) -> float:
        """The work of a batch, in multiplications."""
        return float(self._step_work[: None if has_marginals else self._weighting_step_count].sum())

    def draw_batch(
        self,
        generator: np.random.Generator,
        *,
        resamples: bool,
        has_marginals: bool,
        inverse_temperature: float = 1.0,
    ) -> Batch:
        particles = self._particles
        self._reset_particles()
        steps = self._steps if has_marginals else self._steps[: self._weighting_step_count]
        min_effective_fraction = _MIN_EFFECTIVE_FRACTION if resamples else 0.0
        self._run_steps(steps, generator, min_effective_fraction, inverse_temperature)
        with np.errstate(under="ignore"):
            family_square = np.square(np.bincount(particles.states[-1], particles.weights)).sum()
        return Batch(
            particles.log_weights.copy(),
            particles.marginals.copy() if has_marginals else np.empty(0),
            1.0 / float(family_square),
            float(self._log_constant + particles.log_scores.max()),
        )

    def measure_log_gaps(self, generator: np.random.Generator) -> Array:
        """By how much each split bucket lowers the log mean weight of a new, resampled batch."""
        self._reset_particles()
        steps = self._steps[: self._weighting_step_count - 1]
        ends = np.flatnonzero(np.diff(self.bound.plan.first_messages)[steps[:, 1]] > 1) + 1
        log_totals = [math.log(self.particle_count)]
        for segment in np.split(steps, ends)[:-1]:
            self._run_steps(segment, generator, _MIN_EFFECTIVE_FRACTION, 1.0)
            with np.errstate(under="ignore"):
                log_totals.append(np.logaddexp.reduce(self._particles.log_weights))
            if log_totals[-1] == -math.inf:
                break
        return -np.diff(log_totals)

    def run_gibbs_sweep(self, generator: np.random.Generator, inverse_temperature: float) -> None:
        """Redraw each variable of the core given the others, in the last batch's particles."""
        start = self._weighting_step_count
        self._run_steps(self._steps[start : 2 * start - 1], generator, 0.0, inverse_temperature)

    def find_best_particle(self, generator: np.random.Generator) -> Array | None:
        """The states of the particle whose core has the highest value, or None if that is 0."""
        end, scores = self._weighting_step_count, self._particles.log_scores
        self._run_steps(self._steps[end - 1 : end], generator, 0.0, 1.0)
        states = self._particles.states[:-1, scores.argmax()].astype(np.int64)
        return states if scores.max() > -math.inf else None

    def _reset_particles(self) -> None:
        self._particles.states[-1] = np.arange(self.particle_count)
        self._particles.log_weights.fill(0.0)
        self._particles.weights.fill(1.0 / self.particle_count)

    def _run_steps(
        self,
        steps: Array,
        generator: np.random.Generator,
        min_effective_fraction: float,
        inverse_temperature: float,
    ) -> None:
        seconds = _INTERPRETED_SECONDS_PER_TABLE * int((steps[:, 3] - steps[:, 2]).sum())
        kernel = select_kernel(advance_particles, seconds)
        bound, step_count = self.bound, 1 + _UNIFORMS_PER_CALL // self.particle_count
        with np.errstate(invalid="ignore", under="ignore"):
            for start in range(0, len(steps), step_count):
                raise_if_cancelled()
                chunk = steps[start : start + step_count]
                kernel(
                    bound.plan,
                    bound.log_values,
                    bound.model.state_offsets,
                    chunk,
                    self._step_tables,
                    generator.random((len(chunk), self.particle_count + 1)),
                    self._particles,
                    min_effective_fraction,
                    inverse_temperature,
                )


def _plan_steps(plan: MiniBuckets, summed_count: int) -> tuple[Array, Array, Array]:
    """The steps of a batch, their tables, and a mask of the core.

    They propose the core, score it, sweep over it, and then draw the other variables.
    """
    tables, variable_count = plan.tables, len(plan.sizes)
    is_split = np.diff(plan.first_messages) > 1
    is_maximised = np.arange(variable_count) >= summed_count
    is_core = is_maximised if is_maximised.any() else _find_core(plan, is_split)
    core, others = np.flatnonzero(is_core)[::-1], np.flatnonzero(~is_core)[::-1]
    in_bucket = np.flatnonzero(tables["bucket"] != NONE)
    buckets, sources = tables["bucket"][in_bucket], tables["source"][in_bucket]
    core_factors = in_bucket[is_core[buckets] & ((sources == NONE) | ~is_core[sources])]
    arities = tables["arity"][core_factors]
    axes = concatenate_ranges(tables["first_axis"][core_factors], arities)

    bucket_steps, sweep_steps = np.empty((2, variable_count), np.int64)
    bucket_steps[core] = np.arange(len(core))
    sweep_steps[core] = len(core) + 1 + np.arange(len(core))
    bucket_steps[others] = 2 * len(core) + 1 + np.arange(len(others))
    owners = [
        bucket_steps[buckets],
        [len(core)] * len(core_factors),
        sweep_steps[plan.scopes[axes]],
    ]
    table_steps = np.concatenate(owners).astype(np.int64)
    order = np.argsort(table_steps, kind="stable")
    step_tables = np.concatenate([in_bucket, core_factors, core_factors.repeat(arities)])[order]

    variables = np.concatenate([core, [NONE], core, others])
    operations = np.repeat([PROPOSE, SCORE, ESTIMATE], [len(core), 1, variable_count])
    splits = np.flatnonzero(is_split[core])[::-1]  # the last must normalise the weights
    operations[splits[:: math.ceil((len(splits) + 1) / _MAX_RESAMPLING_COUNT)]] = RESAMPLE
    ends = table_steps[order].searchsorted(np.arange(len(variables) + 1))
    return np.column_stack([operations, variables, ends[:-1], ends[1:]]), step_tables, is_core


def _find_core(plan: MiniBuckets, is_split: Array) -> Array:
    messages, is_core = plan.tables[plan.first_messages[0] :], is_split.tolist()
    for source, bucket in zip(
        messages["source"].tolist(), messages["bucket"].tolist(), strict=True
    ):
        if is_core[source] and bucket != NONE:
            is_core[bucket] = True
    return np.array(is_core, np.bool_)
