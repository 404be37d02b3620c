"""The edits of nodes, states and arcs. Each takes a document and a request, and returns a document.

The field "name" is a variable's name. For an instance in a plate, the edit applies to all.
"""

import itertools
from collections.abc import Callable, Container, Mapping

import numpy as np

from sepset.errors import EvidenceError, ModelError
from sepset.explorer.api_request import ApiRequest
from sepset.explorer.document import Document, create_document
from sepset.explorer.drawing import convert_to_positions, create_drawing, update_drawing
from sepset.formats.writer_output import AnyNetwork
from sepset.model.decision import Decision
from sepset.model.gaussian import Gaussian
from sepset.model.names import make_unknown_variable_error
from sepset.model.nodes import BaseNode, Node
from sepset.model.state_edits import NEW_STATE
from sepset.model.utility import Utility
from sepset.network import restructuring
from sepset.network.bayesian import BayesianNetwork
from sepset.network.directed import DirectedNetwork
from sepset.network.influence_diagram import InfluenceDiagram
from sepset.pictures.geometry import Point
from sepset.pictures.layout import MAX_VERTICES

_Sources = list[tuple[str, int | None]]

_NEW_NODES: dict[str, Callable[[str], BaseNode]] = {
    "Node": lambda name: Node(name, ["yes", "no"], table=[0.5, 0.5]),
    "Gaussian": lambda name: Gaussian(name, mean=0, sd=1),
    "Decision": lambda name: Decision(name, ["yes", "no"]),
    "Utility": lambda name: Utility(name, table=np.zeros(())),
}


def create_empty_document(document: Document, request: ApiRequest) -> Document:
    return create_document(BayesianNetwork([]))


def set_name(document: Document, request: ApiRequest) -> Document:
    name = request.get_string("text")
    network = restructuring.replace_settings(request.get_directed_network(), name=name)
    return _redraw_document(document._replace(title=""), network)


def set_description(document: Document, request: ApiRequest) -> Document:
    network, text = request.get_directed_network(), request.get_string("text")
    return _redraw_document(document, restructuring.replace_settings(network, description=text))


def add_node(document: Document, request: ApiRequest) -> Document:
    network, centre = request.get_directed_network(), request.get_point("position")
    kind = request.get_string("kind") if "kind" in request else "Node"
    if kind not in _NEW_NODES:
        raise EvidenceError(f"'kind' must be one of {[*_NEW_NODES]}, got {kind!r}")
    name = _choose_unused_name(kind, 1, {*network, *network.variable_index.groups})
    positions = convert_to_positions(document.drawing, network, name, centre)
    if kind in ("Decision", "Utility"):
        network = restructuring.convert_network(network, InfluenceDiagram)
    network = network.with_nodes(_NEW_NODES[kind](name))
    network = restructuring.set_positions(network, positions)
    return _redraw_document(document, network, {name: centre})


def move_node(document: Document, request: ApiRequest) -> Document:
    """An instance in a plate, or a variable of a Markov network, has no position to save."""
    network, name = request.network, request.get_string("name")
    centre = request.get_point("position")
    if name not in network:
        raise make_unknown_variable_error(name, network.variables)
    if isinstance(network, DirectedNetwork) and _get_declared_node(request).name == name:
        positions = convert_to_positions(document.drawing, network, name, centre)
        network = restructuring.set_positions(network, positions)
    return _redraw_document(document, network, {name: centre})


def rename_node(document: Document, request: ApiRequest) -> Document:
    old, new = _get_declared_node(request).name, request.get_typed_name("text")
    renamed = restructuring.rename_node(request.get_directed_network(), old, new)
    return _redraw_document(document, _carry_metadata(request, renamed, old, new))


def set_label(document: Document, request: ApiRequest) -> Document:
    name, label = _get_declared_node(request).name, request.get_string("text")
    network = restructuring.set_label(request.get_directed_network(), name, label)
    return _redraw_document(document, network)


def remove_node(document: Document, request: ApiRequest) -> Document:
    network, name = request.get_directed_network(), _get_declared_node(request).name
    network = restructuring.remove_node(network, name)
    if isinstance(network, InfluenceDiagram) and not (network.decisions or network.utilities):
        network = restructuring.convert_network(network, BayesianNetwork)
    return _redraw_document(document, network)


def set_slice_count(document: Document, request: ApiRequest) -> Document:
    network, count = request.get_directed_network(), request.get_integer("count", MAX_VERTICES + 1)
    if network.time_structure is None:
        raise ModelError("the network has no time slices")
    network = network.with_plate_sizes(**{network.time_structure.plate: count})
    return document._replace(network=network, drawing=create_drawing(network))


def add_arc(document: Document, request: ApiRequest) -> Document:
    network, child = request.get_directed_network(), request.get_string("name")
    parent = restructuring.format_parent_reference(network, request.get_string("parent"), child)
    return _redraw_document(document, network.with_arc(parent, _get_declared_node(request).name))


def remove_arc(document: Document, request: ApiRequest) -> Document:
    network, child = request.get_directed_network(), request.get_string("name")
    parent = restructuring.find_declared_parent(network, request.get_string("parent"), child)
    return _redraw_document(document, network.without_arc(parent, _get_declared_node(request).name))


def add_state(document: Document, request: ApiRequest) -> Document:
    node, sources = _list_states(request)
    sources.append((_choose_unused_name("state", len(sources) + 1, node.states), NEW_STATE))
    return _redraw_document(document, _replace_states(request, node, sources))


def rename_state(document: Document, request: ApiRequest) -> Document:
    node, sources = _list_states(request)
    index, name = request.get_integer("index", len(sources)), request.get_typed_name("text")
    sources[index] = name, index
    renamed = _replace_states(request, node, sources)
    network = _carry_metadata(request, renamed, node.states[index], name, node.name)
    return _redraw_document(document, network)


def move_state(document: Document, request: ApiRequest) -> Document:
    node, sources = _list_states(request)
    index, new_index = (request.get_integer(key, len(sources)) for key in ("index", "new_index"))
    sources.insert(new_index, sources.pop(index))
    return _redraw_document(document, _replace_states(request, node, sources))


def remove_state(document: Document, request: ApiRequest) -> Document:
    node, sources = _list_states(request)
    del sources[request.get_integer("index", len(sources))]
    return _redraw_document(document, _replace_states(request, node, sources))


def _get_declared_node(request: ApiRequest) -> BaseNode:
    network, name = request.get_directed_network(), request.get_string("name")
    return restructuring.locate_variable(network, name)[0].node


def _list_states(request: ApiRequest) -> tuple[BaseNode, _Sources]:
    node = _get_declared_node(request)
    return node, [(state, index) for index, state in enumerate(node.states)]


def _replace_states(request: ApiRequest, node: BaseNode, sources: _Sources) -> DirectedNetwork:
    return restructuring.replace_states(request.get_directed_network(), node.name, sources)


def _carry_metadata(
    request: ApiRequest, renamed: DirectedNetwork, old: str, new: str, owner: str | None = None
) -> DirectedNetwork:
    # Imported here, as it loads two vendors' readers and writers, which would slow the start.
    from sepset.formats.metadata_renaming import NameChange, rename_in_metadata

    return rename_in_metadata(request.get_directed_network(), renamed, NameChange(old, new, owner))


def _choose_unused_name(prefix: str, start: int, used: Container[str]) -> str:
    candidates = (f"{prefix}{number}" for number in itertools.count(start))
    return next(name for name in candidates if name not in used)


def _redraw_document(
    document: Document, network: AnyNetwork, centres: Mapping[str, Point] | None = None
) -> Document:
    drawing = update_drawing(document.drawing, network, centres or {})
    return document._replace(network=network, drawing=drawing)


STRUCTURE_EDITS: dict[str, Callable[[Document, ApiRequest], Document]] = {
    "new": create_empty_document,
    "set_name": set_name,
    "set_description": set_description,
    "set_slice_count": set_slice_count,
    "add_node": add_node,
    "move_node": move_node,
    "rename_node": rename_node,
    "set_label": set_label,
    "remove_node": remove_node,
    "add_arc": add_arc,
    "remove_arc": remove_arc,
    "add_state": add_state,
    "rename_state": rename_state,
    "move_state": move_state,
    "remove_state": remove_state,
}
