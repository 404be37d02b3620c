"""The posteriors of many Gaussians in a few arrays, from which each Mixture is built on demand."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.engine.api import Probabilities
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.results.distributions import Mixture
from sepset.inference.results.moments import compute_mean_and_sd
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.support.immutable import make_read_only

if TYPE_CHECKING:
    from sepset.engine.api import gaussian

_OBSERVED_COMPONENT = Variable("observed", ["observed"])
_UNIT_WEIGHT, _ZERO_SD = make_read_only(np.ones(1)), make_read_only(np.zeros(1))


class MixtureTable(Mapping[str, Mixture]):
    """A mapping from the names of a query's Gaussians to their posteriors."""

    def __init__(
        self,
        encoding: EncodedNetwork,
        findings: "gaussian.GaussianFindings",
        plan: "gaussian.PosteriorPlan",
        components: "gaussian.MixtureComponents",
        weights: Probabilities,
        weight_offsets: Array,
    ) -> None:
        """`weight_offsets` locates the posterior of each of the plan's scopes in `weights`."""
        self._encoding, self._model, self._is_observed = (
            encoding,
            findings.model,
            findings.is_observed,
        )
        self._is_target, self._scopes = plan.is_target, plan.scopes
        self._scope_indices, self._components = plan.scope_indices, components
        self.weights, self._weight_offsets = weights, weight_offsets
        self._count = int(np.count_nonzero(plan.is_target))
        self._labels: dict[int, Variable] = {}  # by scope index
        for array in (components.means, components.sds, *weights):
            if array is not None:
                make_read_only(array)

    def get_scope(self, node: int) -> tuple[int, ...]:
        """The variables of the factor graph whose assignments are the node's components."""
        return self._scopes[int(self._scope_indices[node])]

    def build_mixture(self, node: int) -> Mixture:
        name = self._encoding.variable_index.names[self._model.variables.item(node)]
        offsets, means, sds, is_normal = self._components
        index, start = self._scope_indices.item(node), offsets.item(node)
        if self._is_observed.item(node):
            return build_observed_mixture(name, means.item(start))
        components = self._get_components(node, index, name)
        count, weights, logs = len(components.states), _UNIT_WEIGHT, None
        if index:
            entries = slice(first := self._weight_offsets.item(index), first + count)
            weights, logs = self.weights
            weights, logs = weights[entries], None if logs is None else logs[entries]
        entries = slice(start, start + count)
        return Mixture(
            components, weights, logs, means[entries], sds[entries], is_normal.item(node)
        )

    def _get_components(self, node: int, scope_index: int, name: str) -> Variable:
        if not self._model.is_linked:
            return get_leaf_components(self._encoding, node)
        if scope_index not in self._labels:
            scope, variables = self._scopes[scope_index], self._encoding.variables
            if scope and not variables[scope[0]].is_discrete:  # a selector
                scope = tuple(self._model.get_discrete_parents(node))
            self._labels[scope_index] = name_components(tuple([variables[key] for key in scope]))
        return self._labels[scope_index].copy_with(name=name)

    def get_moments(self, names: str | Sequence[str]) -> Array | None:
        """As `Marginals.to_array`, or None if `names` is not a plate's or listed Gaussians here."""
        nodes: slice | Array
        if isinstance(names, str):
            group = self._encoding.variable_index.all_groups.get(names)
            if group is None or (first := self._model.find_node(group.indices[0])) is None:
                return None
            nodes, shape = slice(first, first + len(group.indices)), group.shape
        else:
            try:
                nodes = np.array([*map(self._encoding.gaussian_nodes.__getitem__, names)], np.int64)
            except (KeyError, TypeError):
                return None
            shape = nodes.shape
        if not self._is_target[nodes].all():
            return None
        offsets, means, sds, _ = self._components
        offsets, indices = offsets[nodes], self._scope_indices[nodes]
        moments = np.array([means[offsets], sds[offsets]])
        if len(self._scopes) > 1:
            sizes = self._encoding.graph.cardinalities
            counts = np.array([sizes[[*scope]].prod() for scope in self._scopes])[indices]
            for count in np.unique(counts[counts > 1]).tolist():
                is_member, steps = counts == count, np.arange(count)[:, None]
                weights = self.weights.values[self._weight_offsets[indices[is_member]] + steps]
                entries = offsets[is_member] + steps
                moments[:, is_member] = compute_mean_and_sd(weights, means[entries], sds[entries])
        return make_read_only(moments.T.reshape(*shape, 2))

    def __getitem__(self, name: str) -> Mixture:
        if (node := self._find_node(name)) is None:
            raise KeyError(name)
        return self.build_mixture(node)

    def __contains__(self, name: object) -> bool:
        return self._find_node(name) is not None

    def __iter__(self) -> Iterator[str]:
        variables = self._model.variables[self._is_target].tolist()
        return iter(self._encoding.variable_index.get_names(variables))

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ([*self.items()],)

    def _find_node(self, name: Any) -> int | None:
        variable = self._encoding.variable_index.indices.get(name)
        node = None if variable is None else self._model.find_node(variable)
        return node if node is not None and self._is_target.item(node) else None


def build_observed_mixture(name: str, value: float) -> Mixture:
    component = _OBSERVED_COMPONENT.copy_with(name=name)
    return Mixture(component, _UNIT_WEIGHT, None, make_read_only(np.array([value])), _ZERO_SD)


def get_leaf_components(encoding: EncodedNetwork, node: int) -> Variable:
    """`name_components` of a Gaussian's discrete parents, under its own name."""
    if (components := encoding.leaf_components.get(node)) is None:
        model, variables = encoding.gaussians, encoding.variables
        assert model is not None
        parents = tuple([variables[parent] for parent in model.get_discrete_parents(node)])
        name = variables[model.variables.item(node)].name
        components = encoding.leaf_components[node] = name_components(parents).copy_with(name=name)
    return components


def name_components(parents: tuple[Variable, ...]) -> Variable:
    """A variable with states such as 'Mu=0, Sigma=1', in quotes if two would be equal without."""

    def list_labels(quote: Callable[[str], str]) -> list[str]:
        axes = ([f"{quote(item.name)}={quote(state)}" for state in item.states] for item in parents)
        return [*map(", ".join, itertools.product(*axes))]

    labels = list_labels(str)
    has_commas = any("," in state for parent in parents for state in parent.states)
    is_ambiguous = has_commas and len(set(labels)) < len(labels)
    return Variable("components", list_labels(repr) if is_ambiguous else labels)
