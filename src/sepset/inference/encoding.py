"""A network as a factor graph, with the mappings between names and indices."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sepset.engine.api import FactorGraph
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode
from sepset.model.variable import Variable
from sepset.model.variable_index import VariableIndex
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property

if TYPE_CHECKING:
    from sepset.engine.api.gaussian import GaussianModel


class GaussianLeaf(NamedTuple):
    """How a Gaussian's dependence on its discrete parents is represented in the factor graph."""

    node: Gaussian  # for its parameters; in a plate, its names may be another instance's
    parents: Sequence[int]  # the discrete ones
    density_scope: Sequence[int]  # the variables that an observed value gives log weights to
    mixture_scope: Sequence[int]  # the variables whose joint posterior is the mixture's weights
    array_row: int  # its index among the Gaussians, as in `EncodedRows.continuous_values`


class Counter(NamedTuple):
    """The auxiliary variables of a k-of-n gate, which are functions of its causes."""

    causes: Sequence[int]
    auxiliaries: range


class EncodedNetwork:
    """Variable i of the network is variable i of `graph`. Auxiliary variables follow them.

    What takes a Python object for each variable is built on first use, so that a large plate of
    Gaussians never needs it.

    Attributes:
        variable_count: With the auxiliary variables.
        gaussians: The Gaussians as arrays, or None if there is none.
        decompositions: The factors of each node that is encoded as several, by variable index.
        counters: Those of the k-of-n gates, by variable index.
        leaf_components: A cache of the labels of Gaussian leaves' mixtures, by their rank.
    """

    def __init__(
        self,
        list_variables: Callable[[], Sequence[Variable]],
        variable_index: VariableIndex,
        build_graph: Callable[[], FactorGraph],
        variable_count: int,
        decompositions: Mapping[int, Sequence[int]] | None = None,
        counters: Mapping[int, Counter] | None = None,
        gaussians: "GaussianModel | None" = None,
        nodes: Sequence[BaseNode] = (),
    ) -> None:
        """With `gaussians`, `nodes` has a node with the parameters of each variable."""
        self._list_variables, self._build_graph, self._nodes = list_variables, build_graph, nodes
        self.variable_index, self.variable_count = variable_index, variable_count
        self.decompositions, self.counters = decompositions or {}, counters or {}
        self.gaussians = gaussians
        self.leaf_components: dict[int, Variable] = {}
        self.has_discrete_variables = not gaussians or gaussians.node_count < variable_index.count

    @lazy_property
    def variables(self) -> Sequence[Variable]:
        return self._list_variables()

    @lazy_property
    def graph(self) -> FactorGraph:
        return self._build_graph()

    @lazy_property
    def state_lookup(self) -> dict[str, tuple[int, Mapping[str, int]]]:
        """Each name's variable index, and the indices of its states."""
        return {
            variable.name: (index, variable.state_indices)
            for index, variable in enumerate(self.variables)
        }

    @lazy_property
    def state_slices(self) -> dict[str, tuple[Variable, slice]]:
        """Each name's variable, and its slice of an array over all states of `graph`."""
        offsets = self.graph.state_offsets.tolist()
        return {
            variable.name: (variable, slice(offsets[index], offsets[index + 1]))
            for index, variable in enumerate(self.variables)
        }

    @lazy_property
    def discrete_mask(self) -> Array:
        continuous = self.gaussians.variables if self.gaussians else ()
        return np.asarray(self.graph.primary_mask & ~self.graph.make_mask(continuous))

    @lazy_property
    def gaussian_nodes(self) -> dict[str, int]:
        """By name, the index among the Gaussians of each one that is outside plates."""
        nodes = {}
        for name, index in self.variable_index.iter_unplated():
            if self.gaussians and (node := self.gaussians.find_node(index)) is not None:
                nodes[name] = node
        return nodes

    @lazy_property
    def gaussian_leaves(self) -> Mapping[int, GaussianLeaf]:
        """Every Gaussian, by variable index in ascending order."""
        leaves, model = {}, self.gaussians
        for row, index in enumerate(model.variables.tolist()) if model else ():
            assert model is not None
            node, parents = self._nodes[index], model.get_discrete_parents(row)
            assert isinstance(node, Gaussian)
            mixture_scope = [*model.get_mixture_scope(row, self.graph)] or [index]
            leaves[index] = GaussianLeaf(node, parents, parents or [index], mixture_scope, row)
        return leaves

    def with_parameters(
        self, tables: Mapping[int, Array], gaussians: Mapping[int, Gaussian]
    ) -> "EncodedNetwork":
        """The same structure with new `tables` by factor and new `gaussians` by variable."""
        encoding = copy.copy(self)
        encoding.__dict__["graph"] = self.graph.with_tables(tables)
        if self.gaussians and gaussians:
            encoding.__dict__["gaussian_leaves"] = {
                index: leaf._replace(node=gaussians.get(index, leaf.node))
                for index, leaf in self.gaussian_leaves.items()
            }
            model = self.gaussians
            parameters = model.parameters.copy()
            offsets = model.parameter_offsets[model.get_nodes([*gaussians])].tolist()
            for offset, node in dict(zip(offsets, gaussians.values(), strict=True)).items():
                stacked = node.stack_parameters()
                parameters[offset : offset + stacked.size] = stacked.ravel()
            encoding.gaussians = model.with_parameters(parameters)
        return encoding

    def get_factor_indices(self, variable: int) -> Sequence[int]:
        """The factors that hold a node's parameters: its CPT, or a gate's leak and then causes."""
        return self.decompositions.get(variable) or [variable]

    def list_determined_auxiliaries(self, is_decided: Array) -> list[int]:
        """The auxiliary variables of the counters whose gate and causes the mask selects.

        Only one assignment of them is possible, so MAP can maximise over them. Summing them out
        first would build the gate's full table.
        """
        return [
            auxiliary
            for gate, (causes, auxiliaries) in self.counters.items()
            if is_decided[[gate, *causes]].all()
            for auxiliary in auxiliaries
        ]

    def group_tied_leaves(self, variables: Iterable[int]) -> Iterable[list[int]]:
        """Gaussian leaves in groups that share their parameters, as a plate's instances do."""
        groups = defaultdict(list)
        for variable in variables:
            node = self.gaussian_leaves[variable].node
            groups[id(node.mean), id(node.sd)].append(variable)
        return groups.values()
