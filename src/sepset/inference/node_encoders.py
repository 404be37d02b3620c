"""One encoder for each kind of node, which adds the node's factors to the factor graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.engine.api import FactorGraph, Potential
from sepset.graph.linear_arrangement import find_low_cutwidth_ranks
from sepset.inference.counter_encoding import CountedCause, add_counter
from sepset.inference.encoding import Counter, EncodedNetwork
from sepset.model.at_least import AtLeast
from sepset.model.deterministic import Deterministic
from sepset.model.factor import Factor
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node
from sepset.model.noisy_max import NoisyMax
from sepset.model.unrolling import UnrolledModel
from sepset.model.variable import Variable
from sepset.model.variable_index import VariableIndex
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property

if TYPE_CHECKING:
    from sepset.engine.api.gaussian import GaussianBlock

_MAX_SELECTOR_STATES = 256  # a selector's CPT is an identity matrix of this order


def encode_model(model: UnrolledModel) -> EncodedNetwork:
    """Encode a Bayesian network, with no Python work for each instance of a plate's Gaussian."""
    nodes, variable_index = model.list_tied_nodes(), model.variable_index
    if all(template.node.is_discrete for template in model.templates.values()):
        return encode_nodes(model.variables, nodes, model.parents, variable_index)
    parents: list[Sequence[int]] = [()] * len(nodes)  # only the discrete ones
    blocks = []
    for node, indices, parent_indices in model.iter_instance_blocks():
        if isinstance(node, Gaussian):
            blocks.append(_make_block(node, indices, parent_indices))
            parent_indices = blocks[-1].discrete_parents
        if parent_indices.size:
            for index, row in zip(indices.tolist(), parent_indices.tolist(), strict=True):
                parents[index] = row
    return _encode(lambda: model.variables, nodes, parents, variable_index, blocks)


def encode_nodes(
    variables: Sequence[Variable],
    nodes: Sequence[BaseNode],
    parents: Sequence[Sequence[int]],
    variable_index: VariableIndex,
) -> EncodedNetwork:
    """Encode a Bayesian network. `nodes` supply only parameters, so instances may share one."""
    blocks, discrete_parents = [], [*parents]
    for index, node in enumerate(nodes):
        if isinstance(node, Gaussian):
            row = np.array([parents[index]], np.int64)
            blocks.append(_make_block(node, np.array([index]), row))
            discrete_parents[index] = blocks[-1].discrete_parents[0].tolist()
    return _encode(lambda: variables, nodes, discrete_parents, variable_index, blocks)


def _encode(
    list_variables: Callable[[], Sequence[Variable]],
    nodes: Sequence[BaseNode],
    parents: Sequence[Sequence[int]],
    variable_index: VariableIndex,
    blocks: Sequence["GaussianBlock"],
) -> EncodedNetwork:
    """A Gaussian that needs no selector is a root with one state."""
    gaussians, is_unit = None, np.zeros(len(nodes), np.bool_)
    if blocks:
        from sepset.engine.api.gaussian import GaussianModel  # not needed at start-up

        gaussians = GaussianModel(blocks)
        is_unit[gaussians.variables] = (gaussians.discrete_counts < 2) | (
            gaussians.configuration_counts > _MAX_SELECTOR_STATES
        )
    indices = (~is_unit).nonzero()[0].tolist()
    builder = _GraphBuilder(nodes, parents, indices)
    cpts = [_get_encoder(type(nodes[index]))(builder, index, nodes[index]) for index in indices]
    cpts, cardinalities = cpts + builder.auxiliary_cpts, builder.cardinalities

    def build_graph() -> FactorGraph:
        mask = np.append(is_unit, [False] * (len(cardinalities) - len(nodes))) > 0
        return FactorGraph(
            cardinalities, cpts, is_directed=True, primary_count=len(nodes), is_unit=mask
        )

    return EncodedNetwork(
        list_variables,
        variable_index,
        build_graph,
        len(cardinalities),
        builder.decompositions,
        builder.counters,
        gaussians,
        nodes,
    )


def _make_block(node: Gaussian, indices: Array, parents: Array) -> "GaussianBlock":
    from sepset.engine.api.gaussian import GaussianBlock

    discrete = parents[:, :0]
    if node.mean.ndim:
        is_discrete = np.array([parent.is_discrete for parent in node.parent_variables])
        discrete, parents = parents[:, is_discrete], parents[:, ~is_discrete]
    return GaussianBlock(indices, parents, discrete, node.stack_parameters())


def encode_factors(
    variables: Sequence[Variable], factors: Sequence[Factor], variable_index: VariableIndex
) -> EncodedNetwork:
    """Encode a Markov network."""
    # A constant factor needs an axis, so it gets an auxiliary variable with one state.
    cardinalities = [*(len(variable.states) for variable in variables), 1]
    linear: list[Potential] = []
    logarithmic: list[Potential] = []
    for factor in factors:
        scope = variable_index.expand(factor.variables) or [len(variables)]
        if factor.stored_logs is None:
            linear.append(Potential(scope, np.atleast_1d(factor.array)))
        else:
            logarithmic.append(Potential(scope, np.atleast_1d(factor.log_array)))
    covered = {variable for scope, _ in linear + logarithmic for variable in scope}
    for variable in range(len(variables)):
        if variable not in covered:
            linear.append(Potential([variable], np.ones(cardinalities[variable])))
    graph = FactorGraph(cardinalities, linear, is_directed=False, primary_count=len(variables))
    graph = graph.with_log_factors(logarithmic)
    return EncodedNetwork(lambda: variables, variable_index, lambda: graph, len(cardinalities))


class _GraphBuilder:
    """What the encoders have added so far, and the tables that they share."""

    def __init__(
        self, nodes: Sequence[BaseNode], parents: Sequence[Sequence[int]], indices: list[int]
    ) -> None:
        """The variables outside `indices` have one state."""
        self.parents = parents
        self.cardinalities = [1] * len(nodes)
        for index in indices:
            self.cardinalities[index] = len(nodes[index].variable.states)
        self.auxiliary_cpts: list[Potential] = []
        self.decompositions: dict[int, Sequence[int]] = {}
        self.counters: dict[int, Counter] = {}
        self.shared_tables: dict[object, Any] = {}  # the graph stores a shared array once

    def add_auxiliary_variable(self, parents: Sequence[int], cpt: Array) -> int:
        """Returns the index of the new variable, which is also that of its factor."""
        index = len(self.cardinalities)
        self.cardinalities.append(cpt.shape[-1])
        self.auxiliary_cpts.append(Potential((*parents, index), cpt))
        return index

    @lazy_property
    def cause_ranks(self) -> list[int]:
        """One order of the variables for all gates. Chains in conflicting orders form a grid."""
        non_leaves = {parent for parents in self.parents for parent in parents}
        families = [
            [*parents, child] if child in non_leaves else parents
            for child, parents in enumerate(self.parents)
        ]
        return find_low_cutwidth_ranks(len(self.parents), families)


def _encode_table(builder: _GraphBuilder, index: int, node: BaseNode) -> Potential:
    return Potential((*builder.parents[index], index), node.table)


def _encode_noisy_max(builder: _GraphBuilder, index: int, node: NoisyMax) -> Potential:
    """The temporal decomposition (Heckerman, 1993): a chain that adds one cause at a time."""
    key = (id(node.effects), id(node.leak), node.states, node.absent)
    if key not in builder.shared_tables:
        builder.shared_tables[key] = node.build_links()
    cpt, *cause_cpts = builder.shared_tables[key]
    causes = builder.parents[index]
    ranks = builder.cause_ranks if len(causes) > 2 else range(len(builder.parents))
    factor_indices = [index] * (1 + len(causes))  # the chain's last factor is the node's own
    cpt_parents: tuple[int, ...] = ()
    previous = 0
    for cause in sorted(range(len(causes)), key=lambda cause: ranks[causes[cause]]):
        level = factor_indices[previous] = builder.add_auxiliary_variable(cpt_parents, cpt)
        cpt_parents, cpt, previous = (level, causes[cause]), cause_cpts[cause], 1 + cause
    builder.decompositions[index] = factor_indices
    return Potential((*cpt_parents, index), cpt)


def _encode_at_least(builder: _GraphBuilder, index: int, node: AtLeast) -> Potential:
    """A counter of the present causes or, if that needs a lower threshold, of the absent ones."""
    parents, first_auxiliary = builder.parents[index], len(builder.cardinalities)
    threshold = min(node.k, len(parents) - node.k + 1)
    counts_present = threshold == node.k
    causes = []
    for cause, parent in enumerate(parents):
        active, states = node.get_active_states(cause), range(builder.cardinalities[parent])
        increments = tuple([(state in active) == counts_present for state in states])
        causes.append(CountedCause(parent, increments))
    if len(causes) > 2:
        causes.sort(key=lambda cause: builder.cause_ranks[cause.variable])
    last, is_reached = add_counter(causes, threshold, builder.add_auxiliary_variable)
    auxiliaries = range(first_auxiliary, len(builder.cardinalities))
    builder.decompositions[index] = [*auxiliaries, index]
    builder.counters[index] = Counter(parents, auxiliaries)
    is_present = np.array(node.states) != node.absent
    return Potential((last, index), np.equal.outer(is_reached == counts_present, is_present) * 1.0)


def _encode_gaussian(builder: _GraphBuilder, index: int, node: Gaussian) -> Potential:
    """A selector of the combination of several discrete parents.

    Its marginal gives the mixture weights in the same pass as all other marginals.
    """
    if (shape := node.mean.shape) not in builder.shared_tables:
        builder.shared_tables[shape] = np.eye(node.mean.size).reshape(*shape, -1)
    builder.cardinalities[index] = node.mean.size
    return Potential((*builder.parents[index], index), builder.shared_tables[shape])


# An encoder returns the CPT of the node's own variable.
_Encoder = Callable[[_GraphBuilder, int, Any], Potential]
_ENCODERS: Mapping[type, _Encoder] = {
    Node: _encode_table,
    Deterministic: _encode_table,
    NoisyMax: _encode_noisy_max,
    AtLeast: _encode_at_least,
    Gaussian: _encode_gaussian,
}


def _get_encoder(node_class: type) -> _Encoder:
    """A subclass without an encoder of its own, such as NoisyOr, has that of its base class."""
    return _ENCODERS.get(node_class) or _ENCODERS[next(filter(_ENCODERS.get, node_class.__mro__))]
