"""One revision of what the explorer shows, and its description for the page."""

import secrets
from pathlib import Path
from typing import NamedTuple

from sepset.explorer.api_request import Payload
from sepset.explorer.cards import METRICS, has_number_field
from sepset.explorer.drawing import Drawing, create_drawing
from sepset.explorer.time_slices import list_series
from sepset.formats import registry
from sepset.formats.appearance import format_description, read_node_colours
from sepset.formats.writer_output import AnyNetwork
from sepset.network.directed import DirectedNetwork
from sepset.network.influence_diagram import InfluenceDiagram

_FORMAT_TITLES = {
    "toml": "sepset, which holds every network",
    "xdsl": "GeNIe",
    "dne": "Netica",
    "net": "Hugin",
    "bif": "BIF",
    "xmlbif": "XMLBIF",
    "uai": "UAI, which has no names",
}


class Document(NamedTuple):
    network: AnyNetwork
    drawing: Drawing
    source: str  # identifies the network that was passed, opened or created; edits keep it
    title: str = ""  # overrides the network's name
    filename: str = ""

    @property
    def heading(self) -> str:
        return self.title or self.network.name or self.filename or "Network"


def create_document(network: AnyNetwork, title: str = "", filename: str = "") -> Document:
    return Document(network, create_drawing(network), secrets.token_hex(8), title, filename)


def describe_document(document: Document) -> Payload:
    """The variables and their layout. A field of a node is omitted if it has its default."""
    network, drawing = document.network, document.drawing
    nodes = [
        {"name": variable.name, "states": variable.states, "domain": variable.kind.value}
        | {"lines": card.lines, "shows_name": card.shows_name}
        | ({"titles": card.titles} if card.titles != variable.states else {})
        | ({"has_number_field": True} if has_number_field(variable) else {})
        | drawing.boxes[variable.name]._asdict()
        for variable, card in zip(network.scope, drawing.cards.values(), strict=True)
    ]
    description, vendor_formats = network.description, []
    if isinstance(network, DirectedNetwork):
        description, vendor_formats = format_description(network), [*network.metadata]
        _add_node_details(network, nodes)
    preferred = [registry.get_suffix(Path(document.filename or document.title)), *vendor_formats]
    formats = sorted(registry.WRITABLE_FORMATS, key=lambda name: name != "toml")
    return {
        "name": document.heading,
        "source": document.source,
        "description": description,
        "directed": isinstance(network, DirectedNetwork),
        "is_diagram": isinstance(network, InfluenceDiagram),
        "time": _describe_time(network),
        "metrics": METRICS,
        "nodes": nodes,
        "arcs": [
            {"tail": tail, "head": head} | ({"points": curve} if curve else {})
            for (tail, head), curve in drawing.curves.items()
        ],
        "plates": [{"label": label, **box._asdict()} for label, box in drawing.plates],
        "formats": {name: f".{name}: {_FORMAT_TITLES.get(name, name)}" for name in formats},
        "default_format": next((name for name in preferred if name in formats), "toml"),
    }


def _describe_time(network: AnyNetwork) -> Payload | None:
    if (structure := network.time_structure) is None:
        return None
    series = [{"name": name, "indices": indices} for name, indices in list_series(network).items()]
    return {"plate": structure.plate, "slice_count": structure.slice_count, "series": series}


def _add_node_details(network: DirectedNetwork, descriptions: list[Payload]) -> None:
    colours = read_node_colours(network)
    declared_names = (
        template.node.name
        for template, *_ in network.declarations
        for _ in range(template.instance_count)
    )
    for description, node, declared in zip(
        descriptions, network.nodes, declared_names, strict=True
    ):
        details = {
            "label": node.label,
            "colour": colours.get(declared),
            "kind": type(node).__name__,
        }
        details["declared"] = declared if declared != node.name else None
        description.update({key: value for key, value in details.items() if value})
