"""Converts a network with one plate to the nodes of a GeNIe dynamic network."""

from collections.abc import Sequence
from typing import NamedTuple

from sepset.model.decision import Decision
from sepset.model.deterministic import Deterministic
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node
from sepset.model.noisy_max import NoisyMax
from sepset.model.references import parse_parent_reference
from sepset.model.unrolling import Declaration
from sepset.model.utility import Utility

# The values of a node's `dynamic` attribute. A node without one exists once and feeds every slice.
PLATE, ANCHOR, TERMINAL = "plate", "anchor", "terminal"


class TemporalDefinition(NamedTuple):
    """A node from slice `order` on. Its parents are the ordinary ones, then those of each order."""

    order: int
    node: BaseNode
    temporal_parents: tuple[str, ...]  # those of this order


class GenieNode(NamedTuple):
    """Bound nodes whose names, and those of their parents, have no slice index."""

    node: BaseNode  # in the plate, it serves the slices before those of `later`
    role: str = ""
    later: tuple[TemporalDefinition, ...] = ()  # by ascending order
    anchors: frozenset[str] = frozenset()  # the parents that only slice 0 has


def fold_slices(declarations: Sequence[Declaration]) -> tuple[list[GenieNode], int] | None:
    """The nodes and the number of slices, or None if GeNIe cannot express the plates.

    The number is 0 if there is no plate. Only roles that the arcs require are assigned.
    """
    templates = [declaration.template for declaration in declarations]
    plates = {item for template in templates for item in template.plates.items()}
    if not plates:
        return [GenieNode(declaration.bound) for declaration in declarations], 0
    if len(plates) > 1:
        return None
    ((_, slice_count),) = plates
    roles = {template.node.name: PLATE if template.plates else "" for template in templates}
    last_instances = {f"{name}[{slice_count - 1}]": name for name, role in roles.items() if role}
    last_instances |= {f"{name}[-1]": name for name, role in roles.items() if role}
    nodes = []
    for declaration in declarations:
        declared = declaration.template.node
        if declaration.template.plates:
            folded = _fold_plate_node(declaration)
        elif is_multi_attribute(declared):
            folded = GenieNode(_remove_indices(declaration.bound, declared, declared.parents))
        elif any(map(roles.get, declared.parents)):  # a table over all slices
            folded = None
        else:
            parents = [last_instances.get(parent, parent) for parent in declared.parents]
            folded = GenieNode(_remove_indices(declaration.bound, declared, parents))
        if folded is None or not all(map(roles.__contains__, folded.node.parents)):
            return None
        nodes.append(folded)
    return (nodes, slice_count) if (nodes := _assign_roles(nodes)) else None


def _fold_plate_node(declaration: Declaration) -> GenieNode | None:
    template, bound, bound_versions = declaration
    declared = template.node
    if not template.first:
        return GenieNode(_remove_indices(bound, declared, declared.parents), PLATE)
    first, *versions = template.versions
    is_expression = any(isinstance(node, Utility) and node.expression for node in template.versions)
    if is_expression or isinstance(first, Gaussian):
        return None
    anchors = frozenset(first.parents).difference(declared.parents)
    expected = [(parent, 0) for parent in first.parents if parent not in anchors]
    definitions, orders = [], template.list_starts()[1:]
    for order, version, bound_version in zip(
        orders, versions, (*bound_versions[1:], bound), strict=True
    ):
        parsed = map(parse_parent_reference, version.parents)
        references = [(item.name, item.lag) if item.plate else (item.name, 0) for item in parsed]
        added = [reference for reference in references if reference[1] == order]
        expected += added
        is_needed = added or (anchors and order == 1)
        if not is_needed or sorted(references) != sorted(expected) or (anchors and orders[0] > 1):
            return None
        node = _remove_indices(bound_version, version, [name for name, _ in references])
        if references != expected:
            if not isinstance(node, Node | Deterministic | NoisyMax | Decision | Utility):
                return None
            node = _reorder_parents(node, [*map(references.index, expected)])
        definitions.append(TemporalDefinition(order, node, tuple(name for name, _ in added)))
    initial = _remove_indices(bound_versions[0], first, first.parents).copy_with(
        label=declared.label or first.label, position=declared.position or first.position
    )
    return GenieNode(initial, PLATE, tuple(definitions), anchors)


def _assign_roles(nodes: list[GenieNode]) -> list[GenieNode]:
    """Mark the anchors and the terminal nodes. The result is empty if the roles conflict."""
    roles = {node.name: role for node, role, *_ in nodes}
    children: dict[str, list[str]] = {name: [] for name in roles}
    anchors, later_parents = set[str](), set[str]()
    for node, role, _, own_anchors in nodes:
        for parent in node.parents:
            children[parent].append(node.name)
        if role == PLATE:
            later_parents.update({*node.parents} - own_anchors)
            anchors.update(own_anchors)
    descendants = [name for name, role in roles.items() if role == PLATE]
    for name in descendants:
        for child in children[name]:
            if roles[name] == TERMINAL and roles[child] == PLATE:
                return []
            if not roles[child]:
                roles[child] = TERMINAL
                descendants.append(child)
    if anchors & later_parents or any(map(roles.get, anchors)):
        return []
    roles.update(dict.fromkeys(anchors, ANCHOR))
    return [folded._replace(role=roles[folded.node.name]) for folded in nodes]


def is_multi_attribute(node: BaseNode) -> bool:
    return isinstance(node, Utility) and node.table is None


def _remove_indices(bound: BaseNode, declared: BaseNode, parents: Sequence[str]) -> BaseNode:
    # Outside the plate, a bound multi-attribute utility has one parent for each slice.
    node = declared if is_multi_attribute(declared) else bound
    return node.copy_with(
        variable=declared.variable, parents=tuple(parents), parent_variables=bound.parent_variables
    )


def _reorder_parents(node: BaseNode, order: list[int]) -> BaseNode:
    names = ["parents", "parent_variables"]
    if isinstance(node, NoisyMax):
        names += ["strengths", "effects"]
    elif is_multi_attribute(node):
        names.append("weights")
    elif hasattr(node, "table"):
        node = node.copy_with(
            table=node.table.transpose(*order, *range(len(order), node.table.ndim))
        )
    return node.copy_with(
        **{name: tuple(getattr(node, name)[index] for index in order) for name in names}
    )
