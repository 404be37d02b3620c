"""The log weights that findings give to a chain's states, and the statistics of those findings.

A variable has parameters for each of its first slices, and the last set repeats.
"""

import math

import numpy as np

from sepset.runtime.array_types import Array, Float64Array1D, Float64Array2D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel

MEAN, SD, LOG_SCALE = range(3)  # the rows of one phase's Gaussian parameters
_BATCH_SIZE = 72  # not a power of two, whose rows would compete for cache sets


@entry_kernel
def add_log_densities(
    log_weights: Float64Array2D,
    log_offsets: Float64Array1D,
    parameters: Float64Array2D,
    slice_indices: Int64Array1D,
    values: Float64Array1D,
) -> None:
    """Add each value's maximum log density to `log_offsets`, and the rest to `log_weights`."""
    _add_log_densities(log_weights, log_offsets, parameters, slice_indices, values)


def _add_log_density_arrays(
    log_weights: Array, log_offsets: Array, parameters: Array, slice_indices: Array, values: Array
) -> None:
    steps = np.flatnonzero(~np.isnan(values))
    rows = 3 * np.minimum(slice_indices[steps], len(parameters) // 3 - 1)
    scores = (values[steps, None] - parameters[rows + MEAN]) / parameters[rows + SD]
    densities = parameters[rows + LOG_SCALE] - 0.5 * scores * scores
    maxima = densities.max(axis=1)
    log_weights[steps] += densities - maxima[:, None]
    log_offsets[steps] += maxima


@kernel(allocates=True, vectorised=_add_log_density_arrays)
def _add_log_densities(
    log_weights: Array, log_offsets: Array, parameters: Array, slice_indices: Array, values: Array
) -> None:
    """The inner loops run over a batch of slices, so they vectorise for any number of states."""
    state_count, last_phase, start = log_weights.shape[1], len(parameters) // 3 - 1, 0
    densities, maxima = np.empty((state_count, _BATCH_SIZE)), np.empty(_BATCH_SIZE)
    while start < len(values):
        row, count = _find_batch(slice_indices, values, start, last_phase)
        batch = values[start : start + count]
        for index in range(count):
            maxima[index] = -np.inf
        for state in range(state_count):
            mean, precision = parameters[row + MEAN, state], 1.0 / parameters[row + SD, state]
            log_scale = parameters[row + LOG_SCALE, state]
            for index in range(count):
                score = (batch[index] - mean) * precision
                densities[state, index] = density = log_scale - 0.5 * score * score
                maxima[index] = max(maxima[index], density)
        for state in range(state_count):
            for index in range(count):
                log_weights[np.uint64(start + index), state] += (
                    densities[state, index] - maxima[index]
                )
        for index in range(count):
            log_offsets[np.uint64(start + index)] += maxima[index]
        start += max(count, 1)


@kernel(inline=True)
def _find_batch(
    slice_indices: Array, values: Array, start: int, last_phase: int
) -> tuple[int, int]:
    """The first row of a slice's parameters, and how many observed slices in a row share them."""
    phase, count = min(slice_indices[start], last_phase), 0
    for step in range(start, min(start + _BATCH_SIZE, len(values))):
        if (
            math.isnan(values[np.uint64(step)])
            or min(slice_indices[np.uint64(step)], last_phase) != phase
        ):
            break
        count += 1
    return 3 * phase, count


@entry_kernel
def add_rows(totals: Float64Array2D, rows: Int64Array1D, posteriors: Float64Array2D) -> None:
    """Add each slice's posterior to its row of `totals`."""
    _add_rows(totals, rows, posteriors)


@kernel(vectorised=np.add.at)
def _add_rows(totals: Array, rows: Array, posteriors: Array) -> None:
    for step in range(len(rows)):
        for state in range(posteriors.shape[1]):
            totals[np.uint64(rows[step]), state] += posteriors[step, state]


@entry_kernel
def add_deviations(
    sums: Float64Array2D,
    centres: Float64Array2D,
    slice_indices: Int64Array1D,
    values: Float64Array1D,
    posteriors: Float64Array2D,
) -> None:
    """Add the weighted powers 0, 1 and 2 of `values - centres` to three rows for each phase."""
    _add_deviations(sums, centres, slice_indices, values, posteriors)


def _add_deviation_arrays(
    sums: Array, centres: Array, slice_indices: Array, values: Array, posteriors: Array
) -> None:
    phases = np.where(np.isnan(values), -1, np.minimum(slice_indices, len(centres) - 1))
    for phase, centre in enumerate(centres):
        deviations, weights = values[phases == phase, None] - centre, posteriors[phases == phase]
        for power in range(3):
            sums[3 * phase + power] += (weights * deviations**power).sum(axis=0)


@kernel(vectorised=_add_deviation_arrays)
def _add_deviations(
    sums: Array, centres: Array, slice_indices: Array, values: Array, posteriors: Array
) -> None:
    for step in range(len(values)):
        value, phase = values[step], min(slice_indices[step], len(centres) - 1)
        if math.isnan(value):
            continue
        for state in range(posteriors.shape[1]):
            weight, deviation = posteriors[step, state], value - centres[np.uint64(phase), state]
            sums[np.uint64(3 * phase), state] += weight
            sums[np.uint64(3 * phase + 1), state] += weight * deviation
            sums[np.uint64(3 * phase + 2), state] += weight * deviation * deviation
