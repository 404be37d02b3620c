"""The Gaussians of a network, as flat arrays."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.factor_graph import FactorGraph, accumulate_offsets, concatenate_ranges
from sepset.engine.kernels.linear import components
from sepset.engine.kernels.linear.records import FIRST_WEIGHT, SD, Arcs
from sepset.runtime.array_types import Array
from sepset.runtime.jit import select_kernel
from sepset.support.immutable import lazy_property, make_read_only

MAX_SD = 1e75  # products of two variances must fit a double


class GaussianBlock(NamedTuple):
    """Gaussians that share their parameters, as the instances of a plate's node do."""

    variables: Array  # (n,)
    continuous_parents: Array  # (n, k) variable indices
    discrete_parents: Array  # (n, j) variable indices
    parameters: Array  # (*discrete parents' cardinalities, 2 + k): the mean, sd and weights


class GaussianModel:
    """Immutable. A *node* is a Gaussian, numbered in ascending order of its variable.

    A *configuration* of a node is a flat index into a table over its discrete parents.

    Attributes:
        variables: Each node's variable index.
        parent_offsets: With `parents`, each node's continuous parents in CSR form, as nodes.
        discrete_offsets: With `discrete_parents`, its discrete parents in CSR form, as variables.
        discrete_sizes: The cardinality of each of `discrete_parents`.
        discrete_strides: The change in the configuration for each state of such a parent.
        configuration_counts: By node.
        parameter_offsets: Each node's start in `parameters`. A block's nodes share theirs.
        parameters: For each block and configuration, the mean, the sd and the weights.
        order: The nodes in topological order, by ascending depth.
        full_mask: True for every node.
        is_linked: Whether any Gaussian has a Gaussian parent.
        has_plates: Whether any block has several nodes.
        has_point_masses: Whether any sd is 0.
        has_extreme_sds: Whether any other sd is beyond MAX_SD or its reciprocal.
    """

    def __init__(self, blocks: Sequence[GaussianBlock]) -> None:
        blocks = sorted(blocks, key=lambda block: block.variables.item(0))
        sizes = np.array([len(block.variables) for block in blocks])
        variables = np.concatenate([block.variables for block in blocks])
        count, self.has_plates = len(variables), len(variables) > len(blocks)
        # Blocks interleave only in nested plates.
        ranks = None if (variables[1:] > variables[:-1]).all() else variables.argsort()
        self.variables = variables if ranks is None else variables[ranks]

        def repeat(by_block: Sequence[int] | Array) -> Array:
            by_node = np.array(by_block, np.int64).repeat(sizes)
            return by_node if ranks is None else by_node[ranks]

        def gather(arrays: list[Array], dtype: type) -> tuple[Array, Array, Array]:
            """Each node's entry count, the offsets, and the entries."""
            filled = [array for array in arrays if array.size] or arrays[:1]
            flat: Array = np.concatenate(filled, axis=None, dtype=dtype, casting="unsafe")
            offsets, widths = np.zeros(count + 1, np.int64), [array.shape[1] for array in arrays]
            if not len(flat):
                return offsets[1:], offsets, flat
            np.cumsum(counts := repeat(widths), out=offsets[1:])
            if ranks is not None:
                flat = flat[
                    concatenate_ranges(accumulate_offsets(np.repeat(widths, sizes))[ranks], counts)
                ]
            return counts, offsets, flat

        self.parent_counts, self.parent_offsets, self.parents = gather(
            [block.continuous_parents for block in blocks], np.uint32
        )
        self.discrete_counts, self.discrete_offsets, self.discrete_parents = gather(
            [block.discrete_parents for block in blocks], np.int64
        )
        self._nodes = self.variables
        if self.variables[-1] >= count:
            self._nodes = np.full(self.variables[-1] + 1, -1)
            self._nodes[self.variables] = np.arange(count)
            self.parents = self._nodes[self.parents]

        tables = [block.parameters for block in blocks]
        shapes, axes = [table.shape[:-1] for table in tables], self.discrete_parents
        if len(axes):
            first_axes = repeat(accumulate_offsets([*map(len, shapes)])[:-1])
            axes = concatenate_ranges(first_axes, self.discrete_counts)
        self.discrete_sizes = np.array([size for shape in shapes for size in shape], np.int64)[axes]
        strides = [stride for shape in shapes for stride in list_strides(shape)]
        self.discrete_strides = np.array(strides, np.int64)[axes]
        widths = np.array([table.shape[-1] for table in tables])
        offsets = accumulate_offsets([table.size for table in tables])
        counts = np.diff(offsets) // widths
        self.configuration_counts, self.parameter_offsets = repeat(counts), repeat(offsets[:-1])
        self._sd_indices = accumulate_offsets(widths.repeat(counts))[:-1] + SD
        self._set_parameters(np.concatenate(tables, axis=None, dtype=np.float64))

        self._index_arcs()

    @property
    def node_count(self) -> int:
        return len(self.parent_counts)

    @property
    def interpreted_seconds(self) -> float:
        """The predicted time of one pass over the arcs without Numba."""
        return 2e-6 * (self.node_count + len(self.parents))

    def with_parameters(self, parameters: Array) -> "GaussianModel":
        """The same structure with a new flat array of parameters."""
        model = copy.copy(self)
        model._set_parameters(parameters)  # noqa: SLF001
        return model

    def with_arcs(
        self, offsets: Array, parents: Array, parameter_offsets: Array
    ) -> "GaussianModel":
        """A model with other arcs and perhaps more nodes, for use in linear systems only."""
        model = copy.copy(self)
        model.parent_offsets, model.parent_counts, model.parents = (
            offsets,
            np.diff(offsets),
            parents,
        )
        model.parameter_offsets = parameter_offsets
        model._index_arcs()  # noqa: SLF001
        return model

    def get_nodes(self, variables: Array | Sequence[int] | int) -> Array:
        """The nodes of continuous variables."""
        return self._nodes[variables]

    def find_node(self, variable: int) -> int | None:
        """The node of a variable, or None if it is discrete."""
        node: int = self._nodes.item(variable) if variable < len(self._nodes) else -1
        return None if node < 0 else node

    def has_children(self, node: int) -> bool:
        return bool(self._child_counts[node])

    @lazy_property
    def _child_counts(self) -> Array:
        return np.bincount(self.parents, minlength=self.node_count)

    def get_discrete_parents(self, node: int) -> list[int]:
        start, stop = self.discrete_offsets[node : node + 2].tolist()
        parents: list[int] = self.discrete_parents[start:stop].tolist()
        return parents

    def get_mixture_scope(self, node: int, graph: FactorGraph) -> tuple[int, ...]:
        """The node's discrete parents, or its own variable if that selects their combination."""
        variable = self.variables.item(node)
        is_selector = graph.cardinalities.item(variable) > 1
        return (variable,) if is_selector else tuple(self.get_discrete_parents(node))

    def list_arcs(self, nodes: Array) -> tuple[Array, Array]:
        """The nodes' indices into `parents`, and for each the index of its child in `nodes`."""
        return _list_entries(self.parent_offsets, self.parent_counts, nodes)

    def list_discrete_arcs(self, nodes: Array) -> tuple[Array, Array]:
        """As `list_arcs`, for `discrete_parents`."""
        return _list_entries(self.discrete_offsets, self.discrete_counts, nodes)

    def find_configurations(self, nodes: Array, states: Array) -> Array:
        """The (lanes, nodes) configurations for `states` of shape (variables, lanes)."""
        configurations = np.zeros((len(nodes), states.shape[1]), np.int64)
        counts = self.discrete_counts[nodes]
        for rank in range(counts.max(initial=0)):  # faster than `reduceat` over many lanes
            rows = slice(None) if rank < counts.min() else (counts > rank).nonzero()[0]
            arcs = self.discrete_offsets[nodes[rows]] + rank
            strides = self.discrete_strides[arcs, None]
            configurations[rows] += states[self.discrete_parents[arcs]] * strides
        return configurations.T

    def condition_on_parents(self, nodes: Array, values: Array) -> tuple[Array, Array, Array]:
        """The (nodes, configurations) means, sds, and magnitudes of the means' terms.

        The nodes must have equally many configurations, and `values` all their continuous parents.
        """
        widths = FIRST_WEIGHT + self.parent_counts[nodes, None]
        starts = widths * np.arange(self.configuration_counts[nodes[0]])
        starts += self.parameter_offsets[nodes, None]
        means, sds = self.parameters[starts], self.parameters[starts + SD]
        magnitudes = np.abs(means)
        if self.is_linked:
            arcs, children = self.list_arcs(nodes)
            ranks = FIRST_WEIGHT + arcs - self.parent_offsets[nodes[children]]
            weights = self.parameters[starts[children] + ranks[:, None]]
            with np.errstate(over="ignore", invalid="ignore"):
                terms = weights * values[self.parents[arcs], None]
                means += sum_segments(terms, children, len(nodes))
                magnitudes += sum_segments(np.abs(terms), children, len(nodes))
        return means, sds, magnitudes

    def _index_arcs(self) -> None:
        count = self.node_count
        self.is_linked, self.order = len(self.parents) > 0, np.arange(count)
        self.parents = self.parents.astype(np.uint32, copy=False)
        self.arcs = Arcs(self.parent_offsets, self.parents, np.zeros(count, np.int64))
        if self.is_linked:
            select_kernel(components.sort_nodes, self.interpreted_seconds)(self.arcs, self.order)
        self.full_mask = make_read_only(np.ones(count, np.bool_))
        self.plan_cache: dict[str, Any] = {}  # its entries depend on no parameter

    def _set_parameters(self, parameters: Array) -> None:
        self.parameters = parameters
        sds = parameters[self._sd_indices]
        self.has_point_masses = not sds.all()
        self.has_extreme_sds = bool(((sds > MAX_SD) | (sds < 1 / MAX_SD) & (sds > 0)).any())


def label_components(model: GaussianModel, is_observed: Array, is_required: Array) -> Array:
    """Each node's connected component once the arcs out of observed nodes are cut, or -1.

    Barren nodes get -1: all but the observed, the required, and their unobserved ancestors.
    """
    return label_required(model, is_observed, is_observed | is_required)


def label_required(model: GaussianModel, is_observed: Array, is_required: Array) -> Array:
    """As `label_components`, but an observed node is kept only if it is required."""
    labels = np.empty(model.node_count, np.int64)
    select_kernel(components.label_nodes, model.interpreted_seconds)(
        model.parent_offsets, model.parents, model.order, is_observed, is_required, labels
    )
    return labels


def list_strides(shape: Sequence[int]) -> list[int]:
    """The strides of a row-major table, in entries."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def sum_segments(terms: Array, segments: Array, count: int) -> Array:
    """Sum the rows of `terms` by their index in ascending `segments`, which may skip some."""
    sums = np.zeros((count, *terms.shape[1:]), terms.dtype)
    if len(segments):
        starts = np.flatnonzero(np.concatenate([[True], segments[1:] != segments[:-1]]))
        sums[segments[starts]] = np.add.reduceat(terms, starts)
    return sums


def _list_entries(offsets: Array, counts: Array, nodes: Array) -> tuple[Array, Array]:
    sizes = counts[nodes]
    return concatenate_ranges(offsets[nodes], sizes), np.arange(len(nodes)).repeat(sizes)
