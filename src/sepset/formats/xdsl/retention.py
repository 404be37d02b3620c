"""Retains the elements of a GeNIe file, and removes those that edits have made stale.

An element that is about one node, wherever it stands, is stored in the entry of that node and
leaves a numbered slot in the network's entry. So removing a node removes all of them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from sepset.formats.common.naming import NameMap, make_identity_map
from sepset.formats.common.retention import (
    NETWORK_KEY,
    Entry,
    Snapshot,
    format_entry,
    report_invalid_metadata,
    take_snapshot,
)
from sepset.formats.common.xml_io import parse_xml
from sepset.formats.xdsl.temporal import GenieNode, TemporalDefinition, fold_slices
from sepset.model.nodes import BaseNode
from sepset.model.unrolling import Declaration

METADATA_KEY = "xdsl"
PARAMETER_TAGS = (
    *("probabilities", "resultingstates", "strengths", "parameters"),
    *("utilities", "weights", "expression", "definition"),
)
_SLOT = "sepset-slot"
_PROLOG = re.compile(r"(?:\s++|<\?.*?\?>|<!--.*?-->)*+", re.DOTALL)
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


class RetainedNode(NamedTuple):
    element: Element  # from <nodes>
    temporal_element: Element | None  # from <dynamic>
    loaded: Snapshot
    current: Snapshot

    @property
    def has_same_states(self) -> bool:
        return self.loaded.domain == self.current.domain

    @property
    def is_unchanged(self) -> bool:
        return self.loaded.definition == self.current.definition


class RetainedFile(NamedTuple):
    root: Element  # <nodes> and <dynamic> are empty
    comments: list[str]  # before the root, such as a notice of GeNIe's licence
    nodes: dict[str, RetainedNode]


def extract_metadata(text: str, declarations: Sequence[Declaration]) -> dict[str, str]:
    """`declarations` are those that were read from `text`."""
    nodes, _ = _list_genie_nodes(declarations)
    with parse_xml(text, "smile") as root:
        _restore_letter_case(root, text)
        for element in root.iter():
            if len(element) and not (element.text or "").strip():
                element.text = None
            if not (element.tail or "").strip():
                element.tail = None
    containers = [*root.findall("nodes"), *root.findall("dynamic")]
    elements = {(box.tag, element.get("id")): element for box in containers for element in box}
    for container in containers:
        for probabilities in container.findall("*/probabilities"):
            probabilities.text = None
        del container[:]
    prolog = _PROLOG.match(text)
    file = RetainedFile(root, _COMMENT.findall(prolog[0]) if prolog else [], {})
    for node, _, later, _ in nodes:
        name, snapshot = node.name, _take_snapshot(node, later)
        temporal_element = elements.get(("dynamic", name))
        file.nodes[name] = RetainedNode(
            elements["nodes", name], temporal_element, snapshot, snapshot
        )
    return _format_entries(file)


def prune_metadata(
    metadata: Mapping[str, str], declarations: Sequence[Declaration]
) -> dict[str, str]:
    """Return `metadata` without the elements that edits have made stale."""
    nodes, slice_count = _list_genie_nodes(declarations)
    file = restore_root(metadata)
    restore_nodes(file, metadata, nodes)
    update_references(file, make_identity_map([node for node, *_ in nodes]), slice_count)
    for name, node in file.nodes.items():
        if not node.is_unchanged:
            file.nodes[name] = _remove_definition(node)
    return _format_entries(file)


def restore_root(metadata: Mapping[str, str]) -> RetainedFile:
    """The file without its nodes, or a new one."""
    if NETWORK_KEY not in metadata:
        return RetainedFile(Element("smile"), [], {})
    with report_invalid_metadata(METADATA_KEY):
        header, text = Entry.parse(metadata[NETWORK_KEY])
        return RetainedFile(_parse_element(text), _COMMENT.findall("".join(header["comments"])), {})


def restore_nodes(
    file: RetainedFile, metadata: Mapping[str, str], nodes: Sequence[GenieNode]
) -> None:
    """Fill `file.nodes`, and return the elements about these nodes to their slots."""
    elements_by_slot: dict[str | None, list[Element]] = {}
    with report_invalid_metadata(METADATA_KEY):
        for node, _, later, _ in nodes:
            if node.name in metadata:
                entry = Entry.parse(metadata[node.name])
                owned = _parse_element(entry.text)
                (element,) = owned.findall("nodes/*")
                file.nodes[node.name] = RetainedNode(
                    element, owned.find("dynamic/*"), entry.snapshot, _take_snapshot(node, later)
                )
                elements_by_slot |= {slot.get("number"): slot[:] for slot in owned.findall(_SLOT)}
    for container in [*file.root.iter()]:
        container[:] = [
            element
            for child in container
            for element in (
                elements_by_slot.get(child.get("number"), []) if child.tag == _SLOT else [child]
            )
        ]


def update_references(file: RetainedFile, names: NameMap, slice_count: int) -> None:
    """Remove the elements that refer to a missing node, arc or state, and rename the others."""
    costs = file.root.findall("observationcost/node")
    stale_costs = {cost.get("id") for cost in costs if not _has_valid_parents(cost, file)}
    containers, owned = [file.root], []
    for container in containers:
        children = []
        for child in container:
            name = child.get(_get_owner_key(child))
            if name is None:
                containers.append(child)
            elif name in file.nodes and _is_valid(child, file, name, stale_costs, slice_count):
                owned.append((child, name))
            elif container.tag in ("genie", "submodel", "case", "observationcost"):
                continue
            children.append(child)
        container[:] = children
    for element, name in owned:
        node, state_ids = file.nodes[name], names.renaming["states"].get(name, {})
        element[:] = [
            child
            for child in element
            if not (child.tag == "state" and _is_removed_state(child.get("id", ""), node))
            and not (child.tag == "defcomment" and node.loaded.family != node.current.family)
            and not (child.tag == "costcomment" and name in stale_costs)
        ]
        for child, key in [(element, "state"), *((state, "id") for state in element.iter("state"))]:
            if child.get(key) in state_ids:
                child.set(key, state_ids[child.attrib[key]])
        for key in {_get_owner_key(element), "parent"}.intersection(element.attrib):
            element.set(key, names.get_name(element.attrib[key]))
        for parents in element.findall("parents"):
            parents.text = " ".join(map(names.get_name, (parents.text or "").split()))


def format_xml(element: Element) -> str:
    """A parser would read a literal carriage return as a line feed."""
    return tostring(element, encoding="unicode").replace("\r", "&#13;")


def _list_genie_nodes(declarations: Sequence[Declaration]) -> tuple[list[GenieNode], int]:
    """As `fold_slices`, but plates that GeNIe cannot express give one instance of each node."""
    return fold_slices(declarations) or (
        [
            GenieNode(bound.copy_with(variable=node.variable, parents=node.parents))
            for (node, *_), bound, _ in declarations
        ],
        0,
    )


def _format_entries(file: RetainedFile) -> dict[str, str]:
    """Move the elements about each node from `file.root` to the entry of that node."""
    owned = {name: Element("entry") for name in file.nodes}
    for name, node in file.nodes.items():
        SubElement(owned[name], "nodes").append(node.element)
        if node.temporal_element is not None:
            SubElement(owned[name], "dynamic").append(node.temporal_element)
    containers, slot_count = [file.root], 0
    for container in containers:
        for index, element in enumerate(container):
            if (owner := owned.get(element.get(_get_owner_key(element), ""))) is None:
                containers.append(element)
                continue
            slot_count += 1
            container[index] = Element(_SLOT, number=str(slot_count))
            SubElement(owner, _SLOT, number=str(slot_count)).append(element)
    entries = {
        name: format_entry(format_xml(owned[name]), node.loaded)
        for name, node in file.nodes.items()
    }
    return entries | {NETWORK_KEY: format_entry(format_xml(file.root), comments=file.comments)}


def _remove_definition(node: RetainedNode) -> RetainedNode:
    """Remove the parents, parameters and states that an edit has replaced.

    An empty digest matches no node, so the writer never reuses the emptied elements.
    """
    loaded, current = node.loaded, node.current
    for element in (node.element, node.temporal_element):
        for child in () if element is None else element:
            if child.tag in ("parents", *PARAMETER_TAGS):
                child.text = None
    for state, element in zip(loaded.states, node.element.findall("state"), strict=False):
        if state not in current.states:
            node.element.remove(element)
    snapshot = loaded._replace(
        states=[state for state in loaded.states if state in current.states],
        parents=[parent for parent in loaded.parents if parent in current.parents],
        domain=loaded.domain if node.has_same_states else "",
        definition="",
    )
    return node._replace(loaded=snapshot)


def _parse_element(text: str) -> Element:
    if "<!DOCTYPE" in text:  # which could declare entities
        raise ValueError("the text has a DOCTYPE")
    return fromstring(text)


def _take_snapshot(node: BaseNode, later: Sequence[TemporalDefinition]) -> Snapshot:
    return take_snapshot(node, *(definition.node for definition in later))


def _get_owner_key(element: Element) -> str:
    """The attribute that names the node which `element` is about, if there is one."""
    return "id" if element.tag == "node" else "child" if "child" in element.attrib else "node"


def _is_valid(
    element: Element, file: RetainedFile, name: str, stale_costs: set[str | None], slice_count: int
) -> bool:
    node = file.nodes[name]
    if (parent := element.get("parent")) is not None:  # about an arc
        if element.get("cost") == "true":
            return parent in file.nodes and name not in stale_costs
        return parent in node.current.parents
    slice_index = element.get("slice", "")
    if slice_index.isdecimal() and int(slice_index[:20]) >= slice_count > 0:
        return False
    if (state := element.get("state")) is not None:
        return not _is_removed_state(state, node)
    if element.tag == "evidence":  # a number, or a likelihood for each state
        return node.has_same_states
    return _has_valid_parents(element, file)


def _has_valid_parents(element: Element, file: RetainedFile) -> bool:
    """Whether the rows of a table such as an observation cost still match its own <parents>."""
    parents = map(file.nodes.get, element.findtext("parents", "").split())
    return all(parent and parent.has_same_states for parent in parents)


def _is_removed_state(state: str, node: RetainedNode) -> bool:
    return not node.has_same_states and state not in node.current.states


def _restore_letter_case(root: Element, text: str) -> None:
    """`parse_xml` converts tags to lower case, which only GeNIe's own are known to be."""
    extensions = [child for child in root.findall("extensions/*") if child.tag != "genie"]
    if extensions:
        spellings = {tag.lower(): tag for tag in re.findall(r"<([\w.-]*[A-Z][\w.-]*)", text)}
        for element in (element for extension in extensions for element in extension.iter()):
            element.tag = spellings.get(element.tag, element.tag)
