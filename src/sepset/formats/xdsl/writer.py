"""Writes GeNIe's format, with the retained elements of the file that a network was loaded from."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent

from sepset.errors import FormatError
from sepset.formats.common.naming import NameMap
from sepset.formats.common.properties import PROPERTY_PREFIX, generate_diagram_properties
from sepset.formats.common.writing import create_unrepresentable_error, get_directed_nodes
from sepset.formats.common.xml_io import escape_xml
from sepset.formats.writer_output import AnyNetwork, WriterOutput
from sepset.formats.xdsl.definitions import ID_RULE, build_elements, has_unnamed_states
from sepset.formats.xdsl.layout import ensure_child, update_icons
from sepset.formats.xdsl.retention import (
    METADATA_KEY,
    RetainedFile,
    format_xml,
    restore_nodes,
    restore_root,
    update_references,
)
from sepset.formats.xdsl.temporal import ANCHOR, TERMINAL, GenieNode, fold_slices
from sepset.graph.dag import find_children, sort_topologically
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode
from sepset.network.directed import DirectedNetwork


def write_network(network: AnyNetwork, *, rename: bool = False) -> WriterOutput:
    """Parents come before their children. Plates are unrolled, except a time plate."""
    unrolled = get_directed_nodes(
        network, "XDSL", has_gaussians=True, has_multi_attribute_utilities=True
    )
    assert isinstance(network, DirectedNetwork)
    metadata = network.metadata.get(METADATA_KEY, {})
    file = restore_root(metadata)
    root, dynamic = file.root, file.root.find("dynamic")
    is_dynamic = dynamic is not None or network.time_structure is not None
    folded = fold_slices(network.declarations) if is_dynamic else None
    if folded and dynamic is None:
        static = ensure_child(root, "nodes")
        dynamic = ensure_child(root, "dynamic", [*root].index(static) + 1)
    if is_dynamic and folded is None and not rename:
        raise FormatError(
            "XDSL cannot hold these plates as a dynamic network, which has one plate, a separate"
            " first table only for a discrete node with temporal parents, and children outside the"
            " plate only of its last slice; pass rename=True (--rename) to unroll them, or save as"
            " .toml instead"
        )
    genie_nodes, slice_count = folded or ([*map(GenieNode, unrolled)], 0)
    genie_nodes = _sort_topologically(genie_nodes)
    nodes = [genie_node.node for genie_node in genie_nodes]
    for node in nodes:
        if len(node.states) == 1:
            raise create_unrepresentable_error(
                "XDSL", f"{node.name}, which has one state where GeNIe needs two"
            )
    restore_nodes(file, metadata, genie_nodes)
    unnamed = [node.name for node in nodes if has_unnamed_states(node, file.nodes.get(node.name))]
    _require_state_ids(nodes, {*unnamed})
    names = NameMap(nodes, "XDSL", ID_RULE, ID_RULE, rename=rename, unnamed_states=unnamed)
    update_references(file, names, slice_count)

    container = ensure_child(root, "nodes")
    for genie_node in _restore_roles(genie_nodes, file) if folded else genie_nodes:
        element, temporal = build_elements(genie_node, names, file.nodes.get(genie_node.node.name))
        container.append(element)
        if dynamic is not None:
            dynamic.extend(temporal)
    genie = _update_settings(root, network)
    if dynamic is not None and slice_count:
        dynamic.set("numslices", str(slice_count))
    elif dynamic is not None and not folded:
        root.remove(dynamic)
        genie[:] = [child for child in genie if child.tag != "plate"]
    if (
        any(node.label or node.position for node in map(names.relabel, nodes))
        or genie.find(".//node") is not None
        or 0 < len(file.nodes) < len(nodes)
    ):
        update_icons(genie, nodes, names)
    indent(root)
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', *file.comments, format_xml(root), ""]
    return WriterOutput("\n".join(lines), names.renaming)


def _require_state_ids(nodes: Sequence[BaseNode], unnamed: set[str]) -> None:
    """An equation selects on the states of a discrete parent by their ids."""
    parents = {parent for node in nodes if isinstance(node, Gaussian) for parent in node.parents}
    switches = parents & unnamed
    for node in nodes:
        if node.name in switches and not all(map(ID_RULE.pattern.fullmatch, node.states)):
            subject = f"an equation on the unnamed states of {node.name}"
            raise create_unrepresentable_error("XDSL", subject)


def _sort_topologically(nodes: list[GenieNode]) -> list[GenieNode]:
    indices = {node.name: index for index, (node, *_) in enumerate(nodes)}
    parents = [[indices[parent] for parent in node.parents] for node, *_ in nodes]
    if all(parent < child for child in range(len(nodes)) for parent in parents[child]):
        return nodes
    return [nodes[index] for index in sort_topologically(parents, find_children(parents))]


def _restore_roles(nodes: Sequence[GenieNode], file: RetainedFile) -> list[GenieNode]:
    """A role that no arc requires is kept, unless there is a new arc at a node with that role."""
    roles = {name: node.element.get("dynamic", "") for name, node in file.nodes.items()}
    kept_roles = {ANCHOR, TERMINAL}
    for node, *_ in nodes:
        loaded = file.nodes[node.name].loaded.parents if node.name in file.nodes else []
        for parent in {*node.parents}.difference(loaded):
            kept_roles -= {roles.get(parent), roles.get(node.name)}
    roles = {name: role for name, role in roles.items() if role in kept_roles}
    return [node._replace(role=node.role or roles.get(node.node.name, "")) for node in nodes]


def _update_settings(root: Element, network: DirectedNetwork) -> Element:
    """Store what is not about one node, and return the element <genie>."""
    for text in (network.name, network.description):
        escape_xml(text)  # raises for a character that XML forbids
    if not root.attrib:
        root.attrib.update(version="1.0", id="", numsamples="10000")
    if not ID_RULE.pattern.fullmatch(root.get("id", "")):
        root.set("id", network.name if ID_RULE.pattern.fullmatch(network.name) else "Network")
    for properties in root.findall("properties"):
        properties[:] = [
            child for child in properties if not child.get("id", "").startswith(PROPERTY_PREFIX)
        ]
    for key, text in generate_diagram_properties(network):
        SubElement(ensure_child(root, "properties", 0), "property", id=key).text = text
    genie = ensure_child(ensure_child(root, "extensions"), "genie", 0)
    genie.attrib.setdefault("version", "1.0")
    if genie.get("app", "aGrUM").startswith("aGrUM"):  # whose tables have another order
        genie.set("app", "sepset")
    genie.set("name", network.name)
    if network.description or genie.find("comment") is not None:
        ensure_child(genie, "comment", 0).text = network.description
    return genie
