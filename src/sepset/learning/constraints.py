"""Graphs over variable indices, and the constraints on a learned structure."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import OptionError
from sepset.graph.dag import find_children, find_cycle
from sepset.graph.equivalence import Arc
from sepset.graph.pdag import Pdag
from sepset.model.cpt_validation import validate_shape
from sepset.model.gaussian import Gaussian
from sepset.model.names import list_names, make_unknown_variable_error
from sepset.model.nodes import BaseNode, Node
from sepset.model.variable import Variable
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array

Arcs = Iterable[Sequence[str]]
VariableSet = tuple[int, ...]  # sorted indices
Graph = list[VariableSet]  # each variable's parents


class Constraints(NamedTuple):
    required: Graph
    is_fixed: Array  # [child, parent]: whether the arc may be neither added nor deleted
    max_parents: int

    def is_forbidden(self, parent: int, child: int) -> bool:
        return bool(self.is_fixed[child, parent]) and parent not in self.required[child]

    def build_pdag(self, edges: Sequence[Arc]) -> Pdag:
        """The graph of `edges`, with those directed that are allowed in one direction only."""
        pdag = Pdag(len(self.required), edges)
        for child, parents in enumerate(self.required):
            pdag.orient_edges(parents, child)
        for edge in edges:
            for parent, child in (edge, edge[::-1]):
                if self.is_forbidden(child, parent):
                    pdag.orient_edges([parent], child)
        return pdag


def build_unfitted_network(variables: Sequence[Variable], graph: Graph) -> BayesianNetwork:
    """The network of `graph`, with uniform CPTs and standard normal Gaussians."""
    return BayesianNetwork(
        build_unfitted_node(variable, [variables[index] for index in indices])
        for variable, indices in zip(variables, graph, strict=True)
    )


def build_unfitted_node(variable: Variable, parents: Sequence[Variable]) -> BaseNode:
    names = [parent.name for parent in parents]
    if variable.is_discrete:
        shape = validate_shape([*parents, variable], f"the table of {variable.name}")
        return Node(variable.name, variable, names, np.full(shape, 1 / shape[-1]))
    weights = {parent.name: 0.0 for parent in parents if not parent.is_discrete}
    return Gaussian(variable.name, names, mean=0, sd=1, weights=weights)


def reject_discrete_children(variables: Sequence[Variable], graph: Graph) -> None:
    """Raise OptionError if a discrete variable has a Gaussian parent."""
    for child, parents in zip(variables, graph, strict=True):
        for parent in [variables[index] for index in parents] if child.is_discrete else ():
            if not parent.is_discrete:
                raise OptionError(
                    f"the arc {parent.name} → {child.name} gives a discrete variable a Gaussian"
                    f" parent. Give {parent.name} interval states with"
                    f" bins={{{parent.name!r}: 'auto'}} (--bins), or reverse the arc"
                )


def validate_arcs(arcs: Arcs | None, parameter_name: str) -> list[Sequence[str]]:
    pairs: list[Any] = [] if arcs is None else list_names(arcs)  # type: ignore[arg-type]
    for arc in pairs:
        if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
            raise OptionError(
                f"{parameter_name} must be a list of (parent, child) pairs, got the item {arc!r}"
            )
    return pairs


def build_constraints(
    variables: Sequence[Variable], required: Arcs, forbidden: Arcs, max_parents: int | None
) -> Constraints:
    names = [variable.name for variable in variables]
    if max_parents is None:
        max_parents = len(names)
    if not isinstance(max_parents, Integral) or isinstance(max_parents, bool) or max_parents < 0:
        raise OptionError(f"max_parents must be an integer of at least 0, got {max_parents!r}")
    is_required, is_forbidden = (
        _build_arc_matrix(required, names),
        _build_arc_matrix(forbidden, names),
    )
    for child, parent in np.argwhere(is_required & is_forbidden):
        raise OptionError(f"{names[parent]} → {names[child]} is both required and forbidden")
    graph = [tuple(row.nonzero()[0].tolist()) for row in is_required]
    if cycle := find_cycle(graph, find_children(graph)):
        path = " → ".join(names[vertex] for vertex in [*cycle, cycle[0]])
        raise OptionError(f"the required arcs form a cycle: {path}")
    for name, parents in zip(names, graph, strict=True):
        if len(parents) > max_parents:
            raise OptionError(
                f"the required arcs give {name} more parents than max_parents={max_parents} allows"
            )
    reject_discrete_children(variables, graph)
    is_discrete = np.array([variable.is_discrete for variable in variables])
    is_forbidden |= is_discrete[:, None] & ~is_discrete
    # An arc at a single-state variable does not change the score, so a search could keep it.
    is_constant = np.array([len(variable.states) == 1 for variable in variables])
    return Constraints(
        graph, is_required | is_forbidden | is_constant | is_constant[:, None], int(max_parents)
    )


def _build_arc_matrix(arcs: Arcs, names: Sequence[str]) -> Array:
    indices = {name: index for index, name in enumerate(names)}
    matrix = np.zeros((len(names), len(names)), np.bool_)
    for parent, child in arcs:
        for name in (str(parent), str(child)):
            if name not in indices:
                raise make_unknown_variable_error(name, names)
        matrix[indices[str(child)], indices[str(parent)]] = True
    return matrix
