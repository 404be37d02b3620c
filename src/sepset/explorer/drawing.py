"""Where the cards are drawn. An edit keeps every other card where it is."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from sepset.errors import TooLarge
from sepset.explorer.cards import Card, build_card
from sepset.explorer.time_slices import frame_slices, place_slices
from sepset.formats.writer_output import AnyNetwork
from sepset.model.decision import Decision
from sepset.network.directed import DirectedNetwork
from sepset.pictures.geometry import Box, Curve, Point, connect_boxes
from sepset.pictures.layout import check_graph_size, compute_plate_boxes
from sepset.pictures.networks import build_network_scene, compute_network_layout
from sepset.pictures.scene import Vertex
from sepset.support.formatting import format_count

MAX_TOTAL_STATES = 100_000

_MAX_FIT_ERROR = 200  # pixels; removing overlaps displaces a card by up to half of its size


class Drawing(NamedTuple):
    cards: dict[str, Card]
    boxes: dict[str, Box]
    curves: dict[tuple[str, str], Curve | None]  # by tail and head; the page routes those of None
    plates: tuple[tuple[str, Box], ...]


def create_drawing(network: AnyNetwork) -> Drawing:
    """Raises TooLarge if the network has too many variables, arcs or states to display."""
    if not (cards := _build_cards(network)):
        return Drawing({}, {}, {}, ())
    sizes = {name: card.size for name, card in cards.items()}
    if network.time_structure:
        return _connect_cards(network, cards, place_slices(network, sizes))
    layout = compute_network_layout(network, sizes)  # type: ignore[arg-type]
    curves: dict[tuple[str, str], Curve | None] = {}
    for tail, head, curve in layout.arcs:
        straight = connect_boxes(layout.boxes[tail], layout.boxes[head])
        is_straight = len(curve) == len(straight) and np.allclose(curve, straight, 0, 1)
        curves[tail, head] = None if is_straight else curve
    return Drawing(cards, layout.boxes, curves, layout.plates)


def update_drawing(drawing: Drawing, network: AnyNetwork, centres: Mapping[str, Point]) -> Drawing:
    """The drawing of an edited network. `centres` has the variables that are new or moved."""
    cards, boxes = _build_cards(network), {}
    for index, (name, card) in enumerate(cards.items()):
        if name in centres:
            boxes[name] = Box.from_centre(centres[name], card.size)
        else:  # a renamed variable keeps its index
            previous = drawing.boxes.get(name) or [*drawing.boxes.values()][index]
            left = previous.x + (previous.width - card.size[0]) / 2
            boxes[name] = Box(left, previous.y, *card.size)
    connected = _connect_cards(network, cards, boxes)
    for ends in connected.curves:
        if all(boxes[name] == drawing.boxes.get(name) for name in ends):
            connected.curves[ends] = drawing.curves.get(ends)
    return connected


def _connect_cards(network: AnyNetwork, cards: dict[str, Card], boxes: dict[str, Box]) -> Drawing:
    """Add the plates, and the arcs without routes."""
    names = list(cards)
    scene = build_network_scene(network, [Vertex(name, card.size) for name, card in cards.items()])
    check_graph_size(len(names), len(scene.edges))
    curves = dict.fromkeys((names[edge.tail], names[edge.head]) for edge in scene.edges)
    if network.time_structure:
        return Drawing(cards, boxes, curves, frame_slices(network, boxes))
    plates = compute_plate_boxes(scene, [*boxes.values()])
    captioned = tuple((path[-1], plates[path]) for path in sorted(plates, key=len))
    return Drawing(cards, boxes, curves, captioned)


def convert_to_positions(
    drawing: Drawing, network: DirectedNetwork, name: str, centre: Point
) -> dict[str, Point]:
    """The `position` of each node to change, when the card of `name` is put at `centre`.

    A drawing scales a file's positions apart, so the scaling is inverted by least squares, and
    the other nodes keep their positions. If the drawing does not follow those, all get new ones.
    """
    nodes = [item.bound for item in network.declarations if not item.template.plates]
    centres = {node.name: drawing.boxes[node.name].centre for node in nodes}
    if nodes and all(node.position for node in nodes):
        drawn, declared = np.array([*centres.values()]), np.array([node.position for node in nodes])
        drawn_offsets, offsets = drawn - drawn.mean(axis=0), declared - declared.mean(axis=0)
        # Along an axis on which the nodes hardly differ, the scale is taken to be 1.
        is_spread = (np.ptp(drawn, axis=0) > _MAX_FIT_ERROR) & (np.ptp(declared, axis=0) > 0)
        with np.errstate(all="ignore"):
            scales = np.where(is_spread, (drawn_offsets * offsets).sum(0) / (offsets**2).sum(0), 1)
        if (scales > 0).all() and abs(drawn_offsets - scales * offsets).max() <= _MAX_FIT_ERROR:
            x, y = declared.mean(axis=0) + (centre - drawn.mean(axis=0)) / scales
            return {name: (float(f"{x:.6g}"), float(f"{y:.6g}"))}
    return {key: (round(x), round(y)) for key, (x, y) in (centres | {name: centre}).items()}


def _build_cards(network: AnyNetwork) -> dict[str, Card]:
    check_graph_size(len(network))
    variables = network.scope
    if (state_count := sum(len(variable.states) for variable in variables)) > MAX_TOTAL_STATES:
        raise TooLarge(
            f"the network has {format_count(state_count)} states in total, and the explorer shows"
            f" at most {format_count(MAX_TOTAL_STATES)}"
        )
    nodes = network.nodes if isinstance(network, DirectedNetwork) else ()
    labels = {node.name: node.label for node in nodes}
    decisions = {node.name for node in nodes if isinstance(node, Decision)}
    return {
        item.name: build_card(item, labels.get(item.name, ""), is_decision=item.name in decisions)
        for item in variables
    }
