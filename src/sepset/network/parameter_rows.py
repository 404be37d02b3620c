"""The parameters of any kind of node as a matrix whose rows can be replaced."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import ModelError
from sepset.model.cpt_validation import copy_values
from sepset.model.gaussian import Gaussian
from sepset.model.node_edits import replace_leak
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax, NoisyOr
from sepset.model.state_edits import replace_table_keeping_kind
from sepset.model.variable import Variable, get_shape
from sepset.network.directed import DirectedNetwork
from sepset.network.editing import Directed, replace_templates
from sepset.network.restructuring import get_model, locate_variable
from sepset.support.immutable import Floats


class ParameterRows(NamedTuple):
    title: str
    conditions: Sequence[str]  # the headings of the labels
    columns: Sequence[str]
    values: Floats  # (rows, columns)
    get_labels: Callable[[int], Sequence[str]]  # of a row
    build_node: Callable[[Floats], BaseNode]  # the declared node with other `values`
    are_distributions: bool


def list_parameter_rows(network: DirectedNetwork, variable: str) -> ParameterRows:
    """Raises ModelError if the variable has no numeric parameters."""
    (template, version), instance = locate_variable(network, variable), network[variable]
    node = template.versions[version]
    if isinstance(node, NoisyMax):
        groups = get_model(network).list_parent_groups(node.name, version)
        offsets = np.cumsum([0, *(group.size for group in groups)])[:-1].tolist()
        assert isinstance(instance, NoisyMax)
        return _list_gate_rows(node, instance, offsets)
    parents = [parent for parent in instance.parent_variables if parent.is_discrete]
    conditions, get_labels = [parent.name for parent in parents], _make_labeller(parents)
    if isinstance(node, Gaussian):
        return _list_gaussian_rows(node, conditions, get_labels)
    if (table := vars(instance).get("table")) is None:
        raise ModelError(f"the {type(node).__name__} node {variable} has no table to edit")
    return ParameterRows(
        "probabilities" if node.is_discrete else "utilities",
        conditions,
        columns := node.states or ("utility",),
        table.reshape(-1, len(columns)),
        get_labels,
        lambda values: replace_table_keeping_kind(node, values.reshape(table.shape)),
        node.is_discrete,
    )


def replace_parameter_rows(
    network: Directed, variable: str, rows: Mapping[int, Sequence[float] | Floats]
) -> Directed:
    """Replace rows of `list_parameter_rows`, in every instance that shares them."""
    parameters = list_parameter_rows(network, variable)
    values = parameters.values.copy()
    values[[*rows]] = [*rows.values()]
    template, version = locate_variable(network, variable)
    nodes = [*template.versions]
    nodes[version] = parameters.build_node(values)
    return replace_templates(network, [template.with_versions(nodes)])


def _make_labeller(parents: Sequence[Variable]) -> Callable[[int], list[str]]:
    def get_labels(row: int) -> list[str]:
        indices = np.unravel_index(row, get_shape(parents))
        return [parent.states[index] for parent, index in zip(parents, indices, strict=True)]

    return get_labels


def _list_gaussian_rows(
    node: Gaussian, conditions: list[str], get_labels: Callable[[int], Sequence[str]]
) -> ParameterRows:
    def build_node(values: Floats) -> BaseNode:
        arrays = (copy_values(column.reshape(node.mean.shape), "") for column in values.T)
        mean, sd = next(arrays), next(arrays)
        weights = tuple(None if weight is None else next(arrays) for weight in node.parent_weights)
        return node.copy_with(mean=mean, sd=sd, parent_weights=weights)

    columns = ["intercept" if node.weights else "mean", "sd"]
    columns += [f"weight of {parent}" for parent in node.weights]
    values = np.stack([array.ravel() for array in (node.mean, node.sd, *node.weights.values())], 1)
    title = "normal distributions"
    return ParameterRows(title, conditions, columns, values, get_labels, build_node, False)


def _list_gate_rows(gate: NoisyMax, instance: NoisyMax, offsets: list[int]) -> ParameterRows:
    """`offsets` has the index of each declared parent among the parents of `instance`."""
    causes = [instance.parent_variables[offset] for offset in offsets]
    keys = [(index, state) for index, cause in enumerate(causes) for state in cause.states]
    labels = [["(leak)", ""], *([gate.parents[index], state] for index, state in keys)]
    initial = np.vstack([gate.get_leak_distribution(), *(instance.effects[i] for i in offsets)])
    absent = gate.states.index(gate.absent)

    def build_node(values: Floats) -> BaseNode:
        is_changed = (values != initial).any(axis=1)
        edited = {index for (index, _), flag in zip(keys, is_changed[1:], strict=True) if flag}
        strengths: list[Any] = [
            {} if i in edited else rows for i, rows in enumerate(gate.strengths)
        ]
        for (index, state), row in zip(keys, values[1:], strict=True):
            if index in edited and np.delete(row, absent).any():
                strength = row[1 - absent] if isinstance(gate, NoisyOr) else row
                strengths[index][state] = copy_values(strength, "")
        node = gate.copy_with(strengths=tuple(strengths))
        return replace_leak(node, values[0]) if is_changed[0] else node

    title, conditions = "each cause acting alone", ["cause", "state"]
    return ParameterRows(
        title, conditions, gate.states, initial, labels.__getitem__, build_node, True
    )
