"""Sequential importance sampling from the messages of mini-bucket elimination.

A batch of particles is sampled one variable at a time, with the particle as the innermost axis.
`states` has a row for each variable, and a last row with each particle's first ancestor.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.bounds.blocks import fill_array, find_maximum
from sepset.engine.kernels.bounds.elementary import MIN_EXPONENT, compute_exp, compute_log
from sepset.engine.kernels.bounds.records import MiniBuckets
from sepset.engine.kernels.records import NONE, Array, Record
from sepset.engine.kernels.semiring import add_term
from sepset.runtime.array_types import (
    Float64Array1D,
    Float64Array2D,
    Int32Array2D,
    Int64Array1D,
    Int64Array2D,
)
from sepset.runtime.jit import entry_kernel, kernel

# The operations of a step. Each starts from the product of the step's tables.
PROPOSE = 0  # draw the variable; if it has several messages, multiply the weights by sum / messages
RESAMPLE = 1  # the same, and then resample if the weights have degenerated
ESTIMATE = 2  # draw the variable, and write its weighted mean conditional to `marginals`
SCORE = 3  # no variable: write each particle's product to `log_scores`


class Particles(NamedTuple):
    """A batch of particles, and its scratch memory."""

    states: Int32Array2D  # (variable_count + 1, particle_count)
    log_weights: Float64Array1D  # relative to the upper bound, so at most 0
    weights: Float64Array1D  # normalised; equal if every log weight is -inf
    log_scores: Float64Array1D
    marginals: Float64Array1D  # by remaining state
    conditionals: Float64Array2D  # scratch: (most states of a variable, particle_count)
    totals: Float64Array2D  # scratch: (3, particle_count)
    offsets: Int64Array1D  # scratch: (particle_count,)


@entry_kernel
def advance_particles(
    plan: MiniBuckets,
    log_values: Float64Array1D,
    state_offsets: Int64Array1D,
    steps: Int64Array2D,
    step_tables: Int64Array1D,
    uniforms: Float64Array2D,
    particles: Particles,
    min_effective_fraction: float,
    inverse_temperature: float,
) -> None:
    """Run `steps`, whose rows hold an operation, a variable and a range of `step_tables`.

    `uniforms` has a row for each step, with a number for each particle and one for resampling.
    The particles are resampled once their effective fraction is below `min_effective_fraction`.
    Every table is raised to the power `inverse_temperature`, except in `log_scores`.
    """
    plan, particles = MiniBuckets(*plan), Particles(*particles)
    for step in range(len(steps)):
        operation, variable = steps[step, 0], steps[step, 1]
        rows = particles.conditionals[: 1 if operation == SCORE else plan.sizes[variable]]
        fill_array(rows.reshape(-1), 0.0)
        for index in range(steps[step, 2], steps[step, 3]):
            _add_table(plan, log_values, plan.tables[step_tables[index]], variable, particles, rows)
        if operation == SCORE:
            _copy_array(rows[0], particles.log_scores)
            continue
        maxima, totals, divisors = particles.totals[0], particles.totals[1], particles.totals[2:]
        if inverse_temperature != 1.0:
            _scale_array(rows.reshape(-1), inverse_temperature)
        _exponentiate_rows(rows, maxima, totals)
        if operation == ESTIMATE:
            marginal = particles.marginals[state_offsets[variable] : state_offsets[variable + 1]]
            _average_rows(rows, totals, particles.weights, divisors[0], marginal)
        _draw_states(rows, totals, uniforms[step], divisors[0], particles.states[variable])
        first, end = plan.first_messages[variable], plan.first_messages[variable + 1]
        if operation != ESTIMATE and end - first > 1:
            fill_array(divisors[0], 0.0)
            for index in range(first, end):
                _add_table(plan, log_values, plan.tables[index], NONE, particles, divisors)
            _scale_array(divisors[0], inverse_temperature)
            _update_log_weights(particles.log_weights, maxima, totals, divisors[0])
        if operation == RESAMPLE:
            log_mean, effective_count = _normalise_weights(particles.log_weights, particles.weights)
            if effective_count < min_effective_fraction * len(totals):
                _resample(particles, variable, uniforms[step, len(totals)])
                fill_array(particles.log_weights, log_mean)
                fill_array(particles.weights, 1.0 / len(totals))


@kernel(inline=True, vectorised=lambda source, target: np.copyto(target, source))
def _copy_array(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@kernel(inline=True, vectorised=lambda array, factor: np.multiply(array, factor, out=array))
def _scale_array(array: Array, factor: float) -> None:
    for index in range(len(array)):
        array[index] *= factor


def _add_table_vectorised(
    plan: MiniBuckets,
    values: Array,
    table: Record,
    variable: int,
    particles: Particles,
    rows: Array,
) -> None:
    axes = slice(table["first_axis"], table["first_axis"] + table["arity"])
    offsets = table["offset"]
    for other, stride in zip(plan.scopes[axes].tolist(), plan.strides[axes], strict=True):
        states = np.arange(len(rows))[:, None] if other == variable else particles.states[other]
        offsets = offsets + stride * states
    rows += values[offsets]


@kernel(vectorised=_add_table_vectorised)
def _add_table(
    plan: MiniBuckets,
    values: Array,
    table: Record,
    variable: int,
    particles: Particles,
    rows: Array,
) -> None:
    """Add the table's entry for each particle to `rows`, which are the states of `variable`."""
    offsets, row_stride = particles.offsets, 0
    for particle in range(len(offsets)):
        offsets[particle] = 0
    for axis in range(table["first_axis"], table["first_axis"] + table["arity"]):
        stride, states = plan.strides[axis], particles.states[plan.scopes[axis]]
        if plan.scopes[axis] == variable:
            row_stride = stride
        else:
            for particle in range(len(offsets)):
                offsets[particle] += stride * states[particle]
    for row in range(len(rows)):
        entries, source = rows[row], values[table["offset"] + row * row_stride :]
        for particle in range(len(offsets)):
            entries[particle] += source[np.uint64(offsets[particle])]


def _exponentiate_rows_vectorised(rows: Array, maxima: Array, totals: Array) -> None:
    rows.max(0, out=maxima)
    np.exp(np.fmax(rows - maxima, MIN_EXPONENT), out=rows).sum(0, out=totals)


@kernel(reorders_sums=True, vectorised=_exponentiate_rows_vectorised)
def _exponentiate_rows(rows: Array, maxima: Array, totals: Array) -> None:
    """Replace each entry by exp(entry - its column's maximum). A column of -inf becomes uniform."""
    fill_array(maxima, -np.inf)
    fill_array(totals, 0.0)
    for row in range(len(rows)):
        entries = rows[row]
        for particle in range(len(totals)):
            maxima[particle] = add_term(maxima[particle], entries[particle], True)
    for row in range(len(rows)):
        entries = rows[row]
        for particle in range(len(totals)):
            entries[particle] = compute_exp(entries[particle] - maxima[particle])
            totals[particle] += entries[particle]


def _average_rows_vectorised(
    rows: Array, totals: Array, weights: Array, _scales: Array, means: Array
) -> None:
    means[:] = (rows * (weights / totals)).sum(1)


@kernel(reorders_sums=True, vectorised=_average_rows_vectorised)
def _average_rows(rows: Array, totals: Array, weights: Array, scales: Array, means: Array) -> None:
    for particle in range(len(totals)):
        scales[particle] = weights[particle] / totals[particle]
    for row in range(len(rows)):
        entries, mean = rows[row], 0.0
        for particle in range(len(totals)):
            mean += entries[particle] * scales[particle]
        means[row] = mean


def _draw_states_vectorised(
    rows: Array, totals: Array, uniforms: Array, _remainders: Array, states: Array
) -> None:
    states[:] = (rows[:-1].cumsum(0) < uniforms[:-1] * totals).sum(0)


@kernel(vectorised=_draw_states_vectorised)
def _draw_states(
    rows: Array, totals: Array, uniforms: Array, remainders: Array, states: Array
) -> None:
    for particle in range(len(totals)):
        remainders[particle], states[particle] = uniforms[particle] * totals[particle], 0
    for row in range(len(rows) - 1):
        entries = rows[row]
        for particle in range(len(totals)):
            remainders[particle] -= entries[particle]
            states[particle] += remainders[particle] > 0.0


def _update_log_weights_vectorised(
    log_weights: Array, maxima: Array, totals: Array, divisors: Array
) -> None:
    log_weights += maxima + np.log(totals) - divisors
    log_weights[~(log_weights < np.inf)] = -np.inf


@kernel(vectorised=_update_log_weights_vectorised)
def _update_log_weights(log_weights: Array, maxima: Array, totals: Array, divisors: Array) -> None:
    for particle in range(len(totals)):
        log_sum = maxima[particle] + compute_log(totals[particle])
        log_weight = log_weights[particle] + log_sum - divisors[particle]
        log_weights[particle] = log_weight if log_weight < np.inf else -np.inf  # 0 / 0 is 0


def _normalise_weights_vectorised(log_weights: Array, weights: Array) -> tuple[float, float]:
    maximum = log_weights.max()
    total = np.exp(np.fmax(log_weights - maximum, MIN_EXPONENT), out=weights).sum()
    weights /= total
    return maximum + math.log(total / len(weights)), 1.0 / np.square(weights).sum()


@kernel(reorders_sums=True, vectorised=_normalise_weights_vectorised)
def _normalise_weights(log_weights: Array, weights: Array) -> tuple[float, float]:
    """Set `weights`. Return the log of the mean weight, and the effective sample size."""
    maximum, total, square_total = find_maximum(log_weights), 0.0, 0.0
    for particle in range(len(weights)):
        weights[particle] = compute_exp(log_weights[particle] - maximum)
        total += weights[particle]
    for particle in range(len(weights)):
        weights[particle] /= total
        square_total += weights[particle] * weights[particle]
    return maximum + math.log(total / len(weights)), 1.0 / square_total


def _resample_vectorised(particles: Particles, first_row: int, uniform: float) -> None:
    count = len(particles.weights)
    ancestors = particles.weights[:-1].cumsum().searchsorted((np.arange(count) + uniform) / count)
    particles.states[first_row:] = particles.states[first_row:].take(ancestors, 1)


@kernel(vectorised=_resample_vectorised)
def _resample(particles: Particles, first_row: int, uniform: float) -> None:
    """Systematic resampling (Kitagawa, 1996) of the rows of `states` from `first_row` on."""
    weights, ancestors, copy = particles.weights, particles.offsets, particles.totals[0]
    count, ancestor, cumulative = len(weights), 0, weights[0]
    for particle in range(count):
        while cumulative < (particle + uniform) / count and ancestor < count - 1:
            ancestor += 1
            cumulative += weights[ancestor]
        ancestors[particle] = ancestor
    for row in range(first_row, len(particles.states)):
        states = particles.states[row]
        _copy_array(states, copy)
        for particle in range(count):
            states[particle] = copy[np.uint64(ancestors[particle])]
