"""The findings of several sequences, and the weights that they give to a chain's states."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sepset.engine.chains.layout import MAX_FOLDED_TRANSITIONS
from sepset.engine.chains.model import Chain
from sepset.engine.kernels.chains.emissions import MEAN, SD, add_log_densities
from sepset.runtime.array_types import Array
from sepset.runtime.jit import select_kernel
from sepset.runtime.simd import LANE_COUNT

_OUTLIER_LOG_DENSITY = -1e5
ENTRY_SECONDS = 3e-8  # without Numba, for each state of each slice of a whole-array kernel
_MAX_Z_SCORE = 1e100  # so that sums of squares do not overflow
_LOG_SQRT_TAU = 0.5 * math.log(2 * math.pi)


class Sequences(NamedTuple):
    """The slices of some sequences, concatenated. A static variable has findings in slice 0 only.

    Attributes:
        slice_indices: Each slice's index in its sequence, followed by a 0.
        findings: By variable, an int64 state index or -1 for each slice, or a float or NaN.
        starts: The index of each sequence's first slice.
    """

    slice_indices: Array
    findings: Mapping[int, Array]
    starts: Array

    @classmethod
    def from_lengths(cls, lengths: Array, findings: Mapping[int, Array]) -> "Sequences":
        ends = lengths.cumsum()
        indices, starts = np.arange(ends[-1] + 1 if len(ends) else 1), ends - lengths
        if len(lengths) > 1:
            indices[:-1] -= starts.repeat(lengths)
        indices[-1] = 0
        return cls(indices, findings, starts)

    @property
    def slice_count(self) -> int:
        return len(self.slice_indices) - 1


class ChunkWeights(NamedTuple):
    """Slice i of a chunk has the weights `exp(logs[rows[i]] + log_offsets[i])`."""

    rows: Array
    logs: Array
    log_offsets: Array | None = None


class StateWeights:
    """Computes the weights for a chunk of slices. With `maximises`, leaves are maximised out."""

    def __init__(self, chain: Chain, sequences: Sequences, *, maximises: bool = False) -> None:
        self._chain, self._sequences = chain, sequences
        variables, self._findings = chain.layout.variables, dict(sequences.findings)
        for leaf in chain.layout.leaves if maximises else ():
            if variables[leaf].cardinality and leaf not in self._findings:
                self._findings[leaf] = np.broadcast_to(-1, sequences.slice_count)
        self._tables: dict[int, Array] = {}
        self._gaussians: dict[int, Array] = {}
        for variable in self._findings:
            if variables[variable].cardinality:
                self._tables[variable] = self._build_log_table(variable, maximises)
            else:
                self._gaussians[variable] = self._build_gaussian_rows(variable)

    def compute_chunk(self, chunk: slice) -> ChunkWeights:
        slice_indices = self._sequences.slice_indices[chunk]
        indexed = [
            (
                list_table_rows(
                    self._chain, variable, slice_indices, self._findings[variable][chunk]
                ),
                table,
            )
            for variable, table in self._tables.items()
        ]
        if len(indexed) == 1 and not self._gaussians and len(indexed[0][1]) <= len(slice_indices):
            return ChunkWeights(*indexed[0])
        logs = np.zeros((len(slice_indices), self._chain.layout.state_count))
        for rows, table in indexed:
            logs += table.take(rows, axis=0)
        if not self._gaussians:
            return ChunkWeights(np.arange(len(logs)), logs)
        log_offsets = np.zeros(len(logs))
        for variable, parameters in self._gaussians.items():
            add_densities = select_kernel(add_log_densities, ENTRY_SECONDS * logs.size)
            add_densities(
                logs, log_offsets, parameters, slice_indices, self._findings[variable][chunk]
            )
        if log_offsets.min() < _OUTLIER_LOG_DENSITY:
            steps = (log_offsets < _OUTLIER_LOG_DENSITY).nonzero()[0]
            logs[steps], log_offsets[steps] = (
                sum(table[rows[steps]] for rows, table in indexed),
                0.0,
            )
            self._add_outlier_densities(logs, log_offsets, chunk, steps)
        return ChunkWeights(np.arange(len(logs)), logs, log_offsets)

    def _add_outlier_densities(
        self, logs: Array, log_offsets: Array, chunk: slice, steps: Array
    ) -> None:
        """Far from every mean, the kernel's differences of log densities would cancel."""
        from sepset.engine.gaussian.densities import compute_leaf_densities

        for variable, parameters in self._gaussians.items():
            values = self._findings[variable][chunk]
            present = steps[~np.isnan(values[steps])]
            phases = parameters.reshape(-1, 3, logs.shape[1])
            own = phases[np.minimum(self._sequences.slice_indices[chunk][present], len(phases) - 1)]
            maxima, relative = compute_leaf_densities(values[present], own[:, MEAN], own[:, SD])
            logs[present] += relative
            log_offsets[present] += maxima

    def _build_log_table(self, variable: int, maximises: bool) -> Array:
        """For each phase, a row for a missing value and then one for each state.

        Rows of padding follow, which a vector load may read.
        """
        item = self._chain.layout.variables[variable]
        shape = (count_phases(self._chain, variable), item.cardinality + 1)
        padded = np.zeros((math.prod(shape) + LANE_COUNT, self._chain.layout.state_count))
        logs = padded[:-LANE_COUNT].reshape(*shape, -1)
        for phase in range(1 if item.is_static else shape[0]):
            table, rows = self._chain.get_conditional(variable, phase)
            with np.errstate(divide="ignore"):
                conditionals = np.eye(item.cardinality) if table is None else table
                np.log(conditionals.take(rows, axis=0).T, out=logs[phase, 1:])
            if maximises:
                logs[phase, 0] = logs[phase, 1:].max(axis=0)
        return padded

    def _build_gaussian_rows(self, variable: int) -> Array:
        parameters = []
        for phase in range(count_phases(self._chain, variable)):
            (means, sds), rows = self._chain.get_conditional(variable, phase)
            parameters += [means[rows], sds[rows], -_LOG_SQRT_TAU - np.log(sds[rows])]
        return np.array(parameters)


def is_suitable(chain: Chain, findings: Mapping[int, Array]) -> bool:
    """False if a value's density would overflow, or if findings shrink a large state.

    Variable elimination instantiates such findings, whereas a chain multiplies by their zeros.
    """
    layout = chain.layout
    is_large = layout.state_count * layout.block_size > MAX_FOLDED_TRANSITIONS
    for variable, values in findings.items():
        if is_large and variable in layout.inner_variables:
            return False
        if not layout.variables[variable].cardinality:
            magnitude = float(np.fmax.reduce(np.abs(values), initial=0.0))
            for family in layout.variables[variable].families:
                means, sds = chain.parameters[family.parameter_index]
                if magnitude + float(np.abs(means).max()) > _MAX_Z_SCORE * min(
                    float(sds.min()), 1e200
                ):
                    return False
    return True


def count_phases(chain: Chain, variable: int) -> int:
    """The number of slices until a variable's distribution given the state repeats."""
    item = chain.layout.variables[variable]
    if variable not in chain.layout.leaves:
        return 1
    return 2 if item.is_static else len(item.families)  # a static leaf counts in slice 0 only


def list_table_rows(chain: Chain, variable: int, slice_indices: Array, states: Array) -> Array:
    """Each slice's row in a table that has, for each phase, a missing value and then each state."""
    rows = states + 1
    if (phase_count := count_phases(chain, variable)) > 1:
        row_count = chain.layout.variables[variable].cardinality + 1
        rows += row_count * np.minimum(slice_indices, phase_count - 1)
    return rows
