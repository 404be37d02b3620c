"""A chain's initial distribution and transition operators, computed from its parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.engine.chains.layout import Axis, ChainLayout, align_axes
from sepset.engine.kernels.chains.blocks import MIN_DENSE, PADDING, Operator
from sepset.engine.kernels.chains.logarithms import MIN_LOG
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property


class Chain:
    """Immutable. Each of `parameters` is a CPT, or a Gaussian's arrays of means and sds."""

    def __init__(self, layout: ChainLayout, parameters: Sequence[Any]) -> None:
        self.layout, self.parameters = layout, parameters
        with np.errstate(divide="ignore"):
            log_initial = np.zeros(layout.state_shape)
            self._add_log_tables(log_initial, layout.inner_variables, 0, layout.state_axes)
            shape = layout.get_shape(layout.transition_axes)
            self.log_blocks, phases = self._allocate_blocks()
            for phase, blocks in enumerate(phases.reshape(-1, *shape), start=1):
                self._add_log_tables(
                    blocks, layout.temporal_variables, phase, layout.transition_axes
                )
        for axis, (_, lag) in enumerate(layout.state_axes):
            if lag:
                np.moveaxis(log_initial, axis, 0)[1:] = -np.inf
        self.log_initial = log_initial.ravel()
        self._transposed_logs, transposed = self._allocate_blocks()
        transposed[:] = phases.transpose(0, 2, 1)

    @lazy_property
    def initial(self) -> Array:
        """As a message, so with logarithms in place of probabilities that underflow."""
        logs = self.log_initial
        if logs.min() >= MIN_LOG:
            return np.asarray(np.exp(logs))
        return np.where((logs < MIN_LOG) & (logs > -np.inf), logs, np.exp(logs))

    @lazy_property
    def forward(self) -> Operator:
        blocks, size = np.exp(self.log_blocks), self.layout.block_size
        last_phase = blocks[-PADDING - size * size : -PADDING]
        is_dense = size == self.layout.state_count and bool(last_phase.min() >= MIN_DENSE)
        return Operator(blocks, *self.max_forward[1:5], is_dense)

    @lazy_property
    def max_forward(self) -> Operator:
        """Its blocks are logarithms."""
        size, phase_count = self.layout.block_size, self.layout.phase_count
        return Operator(
            self.log_blocks,
            self._transposed_logs,
            self.layout.operator_indices[0],
            size,
            phase_count,
            False,
        )

    @lazy_property
    def backward(self) -> Operator:
        blocks, indices = np.exp(self._transposed_logs), self.layout.operator_indices[1]
        return Operator(blocks, self.log_blocks, indices, *self.forward[3:])

    def get_conditional(self, variable: int, slice_index: int) -> tuple[Any, Array]:
        """A variable's distribution given the state: its parameters, and each state's row of them.

        The parameters are a matrix of probabilities or a Gaussian's flat means and sds. They are
        None for a variable of the state, whose row is then its own value.
        """
        layout = self.layout
        if variable not in layout.leaves:
            return None, layout.list_configurations([(variable, 0)])
        parents, parameter_index = layout.variables[variable].get_family(slice_index)
        parameters, rows = self.parameters[parameter_index], layout.list_configurations(parents)
        if cardinality := layout.variables[variable].cardinality:
            return parameters.reshape(-1, cardinality), rows
        return [array.ravel() for array in parameters], rows

    def _allocate_blocks(self) -> tuple[Array, Array]:
        """A padded array of zeros, and a view of it with a matrix for each phase and block."""
        layout, size = self.layout, self.layout.block_size
        flat = np.zeros(layout.phase_count * layout.state_count * size + PADDING)
        return flat, flat[:-PADDING].reshape(-1, size, size)

    def _add_log_tables(
        self, total: Array, variables: Sequence[int], slice_index: int, axes: Sequence[Axis]
    ) -> None:
        for variable in variables:
            parents, parameter_index = self.layout.variables[variable].get_family(slice_index)
            logs = np.log(self.parameters[parameter_index])
            total += align_axes(logs, [*parents, (variable, 0)], axes)
