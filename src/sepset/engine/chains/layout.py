"""Folds the variables of a dynamic network into the state of a first-order Markov chain.

The state of a slice is the joint of the static variables that have children, and of a window of
recent values of each temporal variable that has children. The remaining variables are leaves.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property, make_read_only

Axis: TypeAlias = tuple[int, int]  # a variable and a lag, which is 0 for a static one

_MAX_AXES = 30  # NumPy's einsum has a limit
# Above these, planning around the findings of the unrolled network can be cheaper.
_MAX_FOLDED_STATES, MAX_FOLDED_TRANSITIONS = 2**10, 2**17


class Family(NamedTuple):
    parents: tuple[Axis, ...]
    parameter_index: int  # equal for families with tied parameters


class ChainVariable(NamedTuple):
    cardinality: int  # 0 for a Gaussian, which must be a leaf
    is_static: bool
    families: Sequence[Family]  # for slice 0, 1, ...; the last one repeats

    def get_family(self, slice_index: int) -> Family:
        return self.families[min(slice_index, len(self.families) - 1)]


class ChainLayout:
    """The axes of the state and of a transition. It does not depend on the parameters.

    A window that reaches back before slice 0 holds state 0 there.

    Attributes:
        state_axes: Those that a transition carries over, and then the new slice's own.
        transition_axes: The carried axes, those that leave the window, and the new slice's own.
        block_size: The number of joint states of a slice's own axes.
        phase_count: The number of different transitions, into slices 1, 2 and so on.
    """

    def __init__(self, variables: Sequence[ChainVariable]) -> None:
        self.variables = variables
        parents = {
            parent for item in variables for family in item.families for parent, _ in family.parents
        }
        self.inner_variables = sorted(parents)
        self.leaves = [index for index in range(len(variables)) if index not in parents]
        widths = {index: 1 for index in self.inner_variables if not variables[index].is_static}
        for index, variable in enumerate(variables):
            for family in variable.families:
                for parent, lag in family.parents:
                    if lag:
                        widths[parent] = max(widths[parent], lag + (index not in parents))
        carried = [(index, 0) for index in self.inner_variables if index not in widths]
        carried += [(index, lag) for index, width in widths.items() for lag in range(1, width)]
        current = [(index, 0) for index in widths]
        self.state_axes = carried + current
        self.transition_axes = [*carried, *widths.items(), *current]
        self.state_shape = self.get_shape(self.state_axes)
        self.state_count = math.prod(self.state_shape)
        self.block_size = math.prod(self.get_shape(current))
        self.temporal_variables = [*widths]
        self._configurations: dict[tuple[Axis, ...], Array] = {}
        self.phase_count = max([2, *(len(variables[index].families) for index in widths)]) - 1

    @property
    def is_efficient(self) -> bool:
        """Whether a step is cheaper than building and eliminating a slice of a factor graph."""
        is_small = (
            self.state_count <= _MAX_FOLDED_STATES
            and self.phase_count * self.state_count * self.block_size <= MAX_FOLDED_TRANSITIONS
        )
        return len(self.state_axes) == 1 or (is_small and len(self.transition_axes) <= _MAX_AXES)

    def get_shape(self, axes: Sequence[Axis]) -> list[int]:
        return [self.variables[variable].cardinality for variable, _ in axes]

    @lazy_property
    def operator_indices(self) -> tuple[Array, Array]:
        """The sources and the targets of the forward operator, and those of the backward one."""
        indices = np.array([self._list_predecessors(), np.arange(self.state_count)])
        return indices, indices[::-1].copy()

    def _list_predecessors(self) -> Array:
        """The previous slice's states, ordered by the carried axes and then the leaving ones."""
        states = np.arange(self.state_count)
        if len(self.state_axes) == 1:
            return states
        aged = [(index, lag + (index in self.temporal_variables)) for index, lag in self.state_axes]
        order = [*map(aged.index, self.transition_axes[: len(aged)])]
        return states.reshape(self.state_shape).transpose(order).flatten()

    def list_configurations(self, axes: Sequence[Axis]) -> Array:
        """Each state's flat index in a table over some of `state_axes`. It is read-only."""
        if (key := tuple(axes)) not in self._configurations:
            shape = self.get_shape(axes)
            indices = align_axes(np.arange(math.prod(shape)).reshape(shape), axes, self.state_axes)
            self._configurations[key] = make_read_only(
                np.broadcast_to(indices, self.state_shape).ravel()
            )
        return self._configurations[key]


def align_axes(table: Array, axes: Sequence[Axis], target_axes: Sequence[Axis]) -> Array:
    """A view of `table` that broadcasts against an array over `target_axes`."""
    order = [axes.index(axis) for axis in target_axes if axis in axes]
    selection = tuple([slice(None) if axis in axes else None for axis in target_axes])
    return table.transpose(order)[selection]
