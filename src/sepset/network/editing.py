"""Editing by declared node, for the library's own use."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from sepset.model.nodes import BaseNode, Template
from sepset.network.directed import DirectedNetwork

Directed = TypeVar("Directed", bound=DirectedNetwork)


def replace_templates(
    network: Directed, templates: Sequence[Template], removed: Sequence[str] = ()
) -> Directed:
    """Add or replace templates by name. Only they and their children are validated again."""
    return network._apply(templates, removed)  # noqa: SLF001


def replace_declared_nodes(network: Directed, nodes: Mapping[str, BaseNode]) -> Directed:
    """Replace some declared nodes, in the same plates.

    The keys of `nodes` are the names of parameter groups (see `list_parameter_groups`).
    """
    templates = []
    for template, _, bound_first in network.declarations:
        node = nodes.get(template.node.name, template.node)
        pairs = zip(bound_first, template.first, strict=True)
        first = tuple([nodes.get(bound.name, declared) for bound, declared in pairs])
        if node is not template.node or first != template.first:
            templates.append(template._replace(node=node, first=first))
    return replace_templates(network, templates)
