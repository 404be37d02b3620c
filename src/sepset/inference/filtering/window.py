"""A small network: the remembered variables as roots, followed by the nodes of some slices."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.api import UNOBSERVED, Potential, gaussian
from sepset.inference.case import Case, make_empty_evidence
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.filtering.belief import Belief
from sepset.inference.node_encoders import encode_nodes
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node
from sepset.model.time_structure import SliceNode, SliceParent
from sepset.model.variable import Variable
from sepset.model.variable_index import VariableIndex
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import lazy_property


class Memory(NamedTuple):
    """The variables of a `Belief`. Lags count back from the next slice; lag 0 is a static one."""

    discrete: tuple[SliceParent, ...] = ()
    continuous: tuple[SliceParent, ...] = ()


class Window:
    """Its variables are the discrete memory, the continuous memory, and then the slices' nodes.

    A remembered discrete variable is a uniform root, which the belief's table weights. A hidden
    continuous one is a regression on those before it, with the bank as discrete parents. The
    structure suits every belief with the same bank and the same hidden continuous variables.
    """

    def __init__(
        self,
        memory: Memory,
        belief: Belief,
        slices: Sequence[Sequence[SliceNode]],
        declared: Mapping[str, Variable],
        plate: str,
    ) -> None:
        slots = [*memory.discrete, *memory.continuous]
        self.discrete_count, self.memory_count = len(memory.discrete), len(slots)
        keys = [(name, -lag) for name, lag in slots]
        keys += [(node.name, offset) for offset, nodes in enumerate(slices) for node in nodes]
        self.indices = {key: index for index, key in enumerate(keys)}  # by name and slice offset
        self.variables = tuple(
            [f"{name}[{plate}{offset:+}]" if offset else name for name, offset in keys]
        )
        self.scope = [
            declared[name].copy_with(name=label)
            for (name, _), label in zip(keys, self.variables, strict=True)
        ]
        self.variable_index = VariableIndex(self.variables, {})
        values = enumerate(belief.values, self.discrete_count)
        self.hidden = [index for index, value in values if value is None]
        get_limits().check(64.0 * belief.means.size * len(self.hidden), belief.loadings.size)
        self.parents: list[list[int]] = [[] for _ in slots]
        for rank, index in enumerate(self.hidden):
            self.parents[index] = [*belief.bank, *self.hidden[:rank]]
        roots = self.scope[: self.discrete_count]
        self.log_prior = -math.fsum(math.log(len(variable.states)) for variable in roots)
        self.nodes: list[BaseNode] = [*map(_build_uniform_root, roots)]
        self.nodes += map(self._build_gaussian_root, range(self.discrete_count, len(slots)))
        static = {name for name, lag in slots if not lag}
        for offset, nodes in enumerate(slices):
            for node in nodes:
                self.nodes.append(node.node)
                self.parents.append(
                    [
                        self.indices[name, 0 if name in static else offset - lag]
                        for name, lag in node.parents
                    ]
                )

    @lazy_property
    def encoding(self) -> EncodedNetwork:
        """The parameters of its remembered Gaussians are placeholders."""
        encoding = encode_nodes(self.scope, self.nodes, self.parents, self.variable_index)
        encoding.graph, encoding.state_lookup, encoding.state_slices  # noqa: B018 (copies share them)
        return encoding

    def build_gaussians(self, belief: Belief) -> gaussian.GaussianModel:
        """The Gaussians, with the parameters of the hidden remembered ones from `belief`."""
        model = self.encoding.gaussians
        assert model is not None
        if not self.hidden:
            return model
        parameters, (sources, targets) = model.parameters.copy(), self._parameter_indices
        parameters[targets] = gaussian.triangularise(belief.means, belief.loadings).take(sources)
        return model.with_parameters(parameters)

    def build_case(
        self, belief: Belief, findings: Mapping[str, object], log_factor: Potential | None = None
    ) -> Case:
        """The general form of a step. Its likelihood still includes `log_prior`."""
        encoding = copy.copy(self.encoding)
        if belief.values:
            model = self.build_gaussians(belief)
            parameters = model.parameters.copy()
            for offset, value in zip(model.parameter_offsets, belief.values, strict=False):
                if value is not None:  # a point mass, so that observing it adds no density
                    parameters[offset : offset + 2] = value, 0.0
            encoding.gaussians = model.with_parameters(parameters)
        # As a factor of the graph, the belief also decides which mixture components are possible.
        if (factor := log_factor or Potential(belief.list_hidden(), belief.log_table)).scope:
            encoding.graph = encoding.graph.with_log_factors([factor])
        known: dict[str, object] = {
            variable.name: variable.states[state]
            for variable, state in zip(self.scope, belief.states, strict=False)
            if state != UNOBSERVED
        }
        pairs = zip(self.variables[self.discrete_count :], belief.values, strict=False)
        known |= {name: value for name, value in pairs if value is not None}
        return Case(self, make_empty_evidence(encoding).with_findings({**known, **findings}))

    @lazy_property
    def _parameter_indices(self) -> tuple[Array, Array]:
        """The entries of the belief's regressions, and their indices among the parameters."""
        model, count = self.encoding.gaussians, len(self.hidden)
        assert model is not None
        nodes = model.get_nodes(self.hidden)
        size = model.configuration_counts[nodes[0]] * count * (2 + count)
        entries = np.arange(size).reshape(-1, count, 2 + count)
        sources = [entries[:, rank, : 2 + rank].ravel() for rank in range(count)]
        pairs = zip(model.parameter_offsets[nodes], sources, strict=True)
        return np.concatenate(sources), np.concatenate(
            [start + np.arange(len(part)) for start, part in pairs]
        )

    def _build_gaussian_root(self, index: int) -> Gaussian:
        parents = tuple([self.scope[parent] for parent in self.parents[index]])
        weights = {parent.name: 0 for parent in parents if not parent.is_discrete}
        names = [parent.name for parent in parents]
        return Gaussian(self.variables[index], names, mean=0, sd=1, weights=weights).bind(parents)


def _build_uniform_root(variable: Variable) -> Node:
    return Node(
        variable.name, variable, table=np.full(len(variable.states), 1 / len(variable.states))
    )
