"""Edits of names, states and appearance, and the removal of a node that has children.

Each `name` is that of a declared node, so in a plate it means every instance.
"""

from bisect import bisect_right
from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.errors import ModelError
from sepset.graph.dag import find_children, sort_topologically
from sepset.model.decision import Decision
from sepset.model.edits import find_target
from sepset.model.node_edits import reindex_parent
from sepset.model.nodes import BaseNode, Template, validate_position
from sepset.model.references import format_lagged_reference, parse_parent_reference
from sepset.model.state_edits import NEW_STATE, StateSources, replace_own_states, select_states
from sepset.model.unrolling import UnrolledModel
from sepset.model.variable import Variable
from sepset.network.directed import DirectedNetwork
from sepset.network.editing import Directed, replace_templates


def get_model(network: DirectedNetwork) -> UnrolledModel:
    return network._model  # noqa: SLF001


def get_template(network: DirectedNetwork, name: str) -> Template:
    """Raises ModelError if `name` is unknown."""
    return find_target(get_model(network), name).template


def replace_settings(network: Directed, **settings: Any) -> Directed:
    """The same nodes with another `name`, `description` or `metadata`."""
    result = object.__new__(type(network))
    result._initialise(get_model(network), **network._get_settings() | settings)  # noqa: SLF001
    return result


def convert_network(network: DirectedNetwork, network_class: type[Directed]) -> Directed:
    """The same nodes as a Bayesian network or as an influence diagram."""
    if isinstance(network, network_class):
        return network
    templates: list[Any] = [declaration.template for declaration in network.declarations]
    return network_class(
        templates, name=network.name, description=network.description, metadata=network.metadata
    )


def rename_node(network: Directed, name: str, new_name: str) -> Directed:
    """Rename a node, also among its children's parents. `metadata` is left as it is."""
    model, renamed = get_model(network), get_template(network, name).node
    name = renamed.name
    if new_name != name:
        _validate_new_name(network, name, new_name)
    affected = {name, *model.list_children({name})}

    def rename_version(template: Template, version: int) -> BaseNode:
        node = template.versions[version]
        groups = model.list_parent_groups(node.name, version)
        parents = tuple(
            new_name + parent.removeprefix(name) if group.name == name else parent
            for parent, group in zip(node.parents, groups, strict=True)
        )
        variable = node.variable.copy_with(name=new_name) if node.name == name else node.variable
        return node.copy_with(variable=variable, parents=parents)

    templates = [
        template.with_versions([rename_version(template, i) for i in range(len(template.versions))])
        if declared in affected
        else template
        for declared, (template, *_) in model.declarations.items()
    ]
    settings = network._get_settings()  # noqa: SLF001
    return type(network)(templates, **settings)  # type: ignore[arg-type]


def _validate_new_name(network: DirectedNetwork, name: str, new_name: str) -> None:
    """A node named as a reference such as X[t-1] would replace the parent that it refers to."""
    Variable.make_continuous(new_name)  # validates the name
    declared, plated = get_model(network).declarations, network.variable_index.groups
    if new_name in declared or new_name in network:
        raise ModelError(f"there is already a node {new_name!r}")
    if parse_parent_reference(new_name).name in plated or (name in plated and new_name[-1] == "]"):
        raise ModelError(
            f"the name {new_name!r} would be read as an instance of a node in a plate; choose a"
            " name without square brackets"
        )
    for other in declared if name in plated else ():
        if parse_parent_reference(other).name == new_name:
            raise ModelError(
                f"the node {other!r} would be read as an instance of {new_name!r}; rename it first"
            )


def remove_node(network: Directed, name: str) -> Directed:
    """Remove a node after removing each arc out of it, as `without_arc` does.

    The last child goes first, so that its rows are averaged given its intact other parents.
    Its `metadata` entries are removed too, so that a later node with its name does not get them.
    """
    model, name = get_model(network), get_template(network, name).node.name
    order = sort_topologically(model.parents, find_children(model.parents))
    ranks, index = np.argsort(order), model.variable_index
    children = sorted(model.list_children({name}), key=lambda child: ranks[index.expand(child)[0]])
    for child in reversed(children):
        references = {
            parent: None
            for version, node in enumerate(get_template(network, child).versions)
            for parent, group in zip(
                node.parents, model.list_parent_groups(child, version), strict=True
            )
            if group.name == name and child != name
        }
        for parent in references:
            network = network.without_arc(parent, child)
    metadata = {
        file_format: {key: text for key, text in texts.items() if key != name}
        for file_format, texts in network.metadata.items()
    }
    return replace_settings(network.without_nodes(name), metadata=metadata)


def set_label(network: Directed, name: str, label: str) -> Directed:
    """Unlike `with_nodes`, this can also clear the label."""
    return replace_templates(network, [_update_versions(get_template(network, name), label=label)])


def set_positions(network: Directed, positions: Mapping[str, tuple[float, float]]) -> Directed:
    templates = [
        _update_versions(get_template(network, name), position=validate_position(position, name))
        for name, position in positions.items()
    ]
    return replace_templates(network, templates)


def replace_states(network: Directed, name: str, sources: StateSources) -> Directed:
    """Rename, reorder, add and remove states. The rows of the node's children follow.

    A new state has probability 0, so no answer changes. A child's table repeats the rows of the
    last state for it, and in a gate it is no cause. After a removal each row is scaled to sum to 1,
    and a row that had no other possible state becomes uniform.
    """
    model, template = get_model(network), get_template(network, name)
    name, old = template.node.name, template.node.variable
    new = select_states(old, sources)
    rows = [-1 if source is NEW_STATE else source for _, source in sources]
    templates = []
    for declared in dict.fromkeys([name, *model.list_children({name})]):
        nodes = []
        for version, node in enumerate(get_template(network, declared).versions):
            groups = model.list_parent_groups(declared, version)
            for index, group in enumerate(groups):
                if group.name == name and not isinstance(node, Decision):
                    node = reindex_parent(node, groups, index, old, new, rows)
            nodes.append(replace_own_states(node, new, sources) if declared == name else node)
        templates.append(get_template(network, declared).with_versions(nodes))
    return replace_templates(network, templates)


def find_declared_parent(network: DirectedNetwork, parent: str, child: str) -> str:
    """How the variable `child` declares its parent `parent`, such as "X[t-1]" for "X[3]"."""
    template, version = locate_variable(network, child)
    node = template.versions[version]
    groups = get_model(network).list_parent_groups(node.name, version)
    pairs = zip(node.parents, groups, strict=True)
    references = [reference for reference, group in pairs for _ in range(group.size)]
    return dict(zip(network[child].parents, references, strict=True)).get(parent, parent)


def format_parent_reference(network: DirectedNetwork, parent: str, child: str) -> str:
    """The declared parent that gives each instance the arc that is drawn between two variables."""
    (tail, tail_indices), (_, head_indices) = (
        _find_plate_indices(network, name) for name in (parent, child)
    )
    lags = {
        plate: head_indices[plate] - index
        for plate, index in tail_indices.items()
        if plate in head_indices
    }
    if not lags:
        return parent
    lagged = [(plate, lag) for plate, lag in lags.items() if lag]
    if len(lagged) > 1 or any(lag < 0 for _, lag in lagged):
        raise ModelError(
            f"an arc from {parent} to {child} would repeat in every instance, and so it must stay"
            " in one instance or point to a later one along one plate"
        )
    return format_lagged_reference(tail, *lagged[0]) if lagged else tail


def locate_variable(network: DirectedNetwork, variable: str) -> tuple[Template, int]:
    """The template of a variable, and the index of the version that has its parameters."""
    name, indices = _find_plate_indices(network, variable)
    template = get_template(network, name)
    return template, bisect_right(template.list_starts(), indices.get(template.first_plate, 0)) - 1


def _find_plate_indices(network: DirectedNetwork, variable: str) -> tuple[str, dict[str, int]]:
    """The declared name of a variable, and its index along each plate."""
    index = network.variable_index.get_index(variable)
    for name, (indices, shape) in network.variable_index.groups.items():
        if index in indices:
            plate_indices = map(int, np.unravel_index(index - indices.start, shape))
            return name, dict(zip(get_template(network, name).plates, plate_indices, strict=True))
    return variable, {}


def _update_versions(template: Template, **changes: object) -> Template:
    return template.with_versions([node.copy_with(**changes) for node in template.versions])
