"""Solves a linear Gaussian system in each of several lanes."""

import math

import numpy as np

from sepset.engine.kernels.linear.covariances import fill_variances
from sepset.engine.kernels.linear.factorisation import factorise
from sepset.engine.kernels.linear.records import (
    NONE,
    Arcs,
    Factorisation,
    Lane,
    Lanes,
    Outputs,
    Repetition,
    Structure,
)
from sepset.engine.kernels.linear.steady_state import TAPE_WIDTH, find_repeated_segments
from sepset.runtime.array_types import Array
from sepset.runtime.jit import entry_kernel, kernel

_TAPE_ROWS_PER_COLUMN = 6  # a segment with more rows than this may not fit, and is never replayed


@entry_kernel
def solve_lanes(
    arc_arrays: Arcs,
    structure_arrays: Structure,
    lane_arrays: Lanes,
    output_arrays: Outputs,
    frame_shape: tuple[int, int],
    period: int,
    lane_range: tuple[int, int],
) -> bool:
    """Fill the outputs, which start as zeros. Return False if a result overflows.

    `frame_shape` is (slot count, largest clique).
    `period` is a guess of the column count after which the system repeats, or 0.
    """
    arcs, structure = Arcs(*arc_arrays), Structure(*structure_arrays)
    lanes, outputs = Lanes(*lane_arrays), Outputs(*output_arrays)
    column_count, (slot_count, clique_size) = len(structure.column_nodes), frame_shape
    factors = Factorisation(
        np.empty(len(structure.entry_columns)),
        np.empty(column_count),
        np.empty(column_count),
        np.empty(column_count),
        np.empty(column_count),
        np.empty(column_count, np.int64),
        np.empty(column_count, np.int64),
    )
    row_buffer, solution = np.zeros(column_count), np.empty(column_count)
    frames, vector = np.empty((slot_count, clique_size, clique_size)), np.empty(clique_size)
    indices = np.empty(column_count, np.uint32)
    columns, size = np.empty(len(structure.columns), np.int32), clique_size if period else 0
    repetition = Repetition(
        period,
        np.empty((column_count - 1) // period if period else 0, np.int64),
        np.empty((_TAPE_ROWS_PER_COLUMN * period * (size + 1), TAPE_WIDTH)),
        np.zeros((size, size)),
    )
    is_finite = True
    for lane in range(lane_range[0], lane_range[1]):
        values = lanes.values[min(lane, len(lanes.values) - 1)]
        inputs = Lane(
            lanes.parameters,
            lanes.parameter_offsets,
            lanes.configurations[min(lane, len(lanes.configurations) - 1)],
            values,
            lanes.labels,
            columns,
            outputs.log_densities[lane],
            outputs.point_counts[lane],
        )
        if lane == lane_range[0] or len(lanes.values) > 1:
            for node in range(len(columns)):
                columns[node] = structure.columns[node] if math.isnan(values[node]) else NONE
        find_repeated_segments(arcs, structure, inputs, period, size, repetition.pending)
        factorise(arcs, structure, inputs, factors, repetition, row_buffer)
        if outputs.means.size:
            for column in range(column_count):
                solution[column] = 0.0
            _substitute_back(structure, factors, values, solution, outputs.means[lane])
        if outputs.draws.size:
            _scatter_noise(structure, factors, values, lanes.noise[lane], solution)
            _substitute_back(structure, factors, values, solution, outputs.draws[lane])
        if outputs.sds.size:
            offsets, families = lanes.family_offsets, outputs.families[lane]
            fill_variances(
                arcs,
                structure,
                factors,
                repetition,
                (frames, indices, vector),
                offsets,
                families,
                solution,
            )
            for row in range(len(structure.nodes)):
                column = columns[structure.nodes[row]]
                if column != NONE:
                    outputs.sds[lane, row] = math.sqrt(solution[column])
        for index in range(len(lanes.joint_rows)):
            node = structure.nodes[lanes.joint_rows[index]]
            if math.isnan(values[node]):
                loadings = outputs.loadings[lane, index * column_count : (index + 1) * column_count]
                _fill_loadings(structure, factors, structure.columns[node], loadings)
        for label in range(len(inputs.log_densities)):
            is_finite &= inputs.log_densities[label] < math.inf
        is_finite &= _are_finite(outputs.means[lane]) and _are_finite(outputs.sds[lane])
        is_finite &= _are_finite(outputs.draws[lane])
    return is_finite


@kernel()
def _are_finite(values: Array) -> bool:
    are_finite = True
    for index in range(len(values)):
        are_finite &= math.isfinite(values[index])
    return are_finite


@kernel()
def _scatter_noise(
    structure: Structure, factors: Factorisation, values: Array, noise: Array, solution: Array
) -> None:
    for column in range(len(solution)):
        solution[column] = 0.0
    for row in range(len(noise)):
        if math.isnan(values[structure.nodes[row]]):
            column = structure.columns[structure.nodes[row]]
            solution[column] = noise[row] * math.sqrt(factors.variances[column])


@kernel()
def _substitute_back(
    structure: Structure, factors: Factorisation, values: Array, solution: Array, output: Array
) -> None:
    """`solution` starts as each column's noise term. `output` gets each row's value."""
    for column in range(len(solution) - 1, -1, -1):
        total = solution[column] + factors.constants[column]
        start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
        coefficients = factors.coefficients[factors.starts[column] :]
        entry_columns = structure.entry_columns[start:stop]
        for entry in range(stop - start - 1, -1, -1):  # the nearest column was solved last
            total -= coefficients[entry] * solution[entry_columns[entry]]
        solution[column] = total
    for row in range(len(output)):
        node = structure.nodes[row]
        output[row] = (
            solution[structure.columns[node]] if math.isnan(values[node]) else values[node]
        )


@kernel()
def _fill_loadings(
    structure: Structure, factors: Factorisation, column: int, loadings: Array
) -> None:
    """A column's coefficient on the standard noise of itself and of its ancestors in the tree."""
    loadings[column] = 1.0
    while True:
        start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
        coefficients = factors.coefficients[factors.starts[column] :]
        for entry in range(start, stop):
            loadings[structure.entry_columns[entry]] -= (
                coefficients[entry - start] * loadings[column]
            )
        loadings[column] *= math.sqrt(factors.variances[column])
        if start == stop:
            break
        column = int(structure.entry_columns[start])
