"""The "two-slice" view: a dynamic network's repeating slice, and the slices that it depends on."""

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.model.references import format_lagged_reference, parse_parent_reference
from sepset.model.time_structure import TimeStructure, build_time_structure
from sepset.model.unrolling import Declaration
from sepset.network.base import BaseNetwork
from sepset.network.directed import DirectedNetwork
from sepset.pictures.layout import check_graph_size
from sepset.pictures.networks import (
    FINDING_LEGEND,
    add_legend,
    build_network_scene,
    format_plate_captions,
)
from sepset.pictures.scene import Edge, Vertex
from sepset.pictures.slice_layout import SliceCell, SlicePicture
from sepset.pictures.templates import build_title_vertex, get_declared_style

_LEGEND = {**FINDING_LEGEND, "temporal": "from an earlier slice", "initial": "first slices only"}

_Key = tuple[str, int]  # a declared name, and its lag


def require_time_structure(network: BaseNetwork, view: str) -> TimeStructure:
    if not isinstance(network, DirectedNetwork):
        raise EvidenceError(f"view={view!r} requires a Bayesian network with a plate")
    return network.time_structure or build_time_structure(network.declarations)


def build_two_slice_picture(subject: Case | DirectedNetwork) -> SlicePicture:
    """The previous slice is drawn whole, and an earlier one only with the parents that it holds."""
    network = subject.network if isinstance(subject, Case) else subject
    structure = require_time_structure(network, "two-slice")
    declarations = {item.template.node.name: item for item in network.declarations}
    check_graph_size(len(declarations) + len(structure.temporal))
    arcs = _list_arcs(structure, declarations)
    keys = {(item.template.node.name, 1) for item in structure.temporal}
    keys.update(((name, 0) for name in declarations), (parent for parent, _ in arcs))
    ranks = {name: rank for rank, name in enumerate(declarations)}
    ordered = sorted(keys, key=lambda key: (-key[1], ranks[key[0]]))
    findings = subject.evidence if isinstance(subject, Case) else {}

    def build_slice_vertex(name: str, lag: int) -> Vertex:
        template, bound, _ = declarations[name]
        style = "faint" if lag else get_declared_style(network, name, findings)
        others = {
            plate: size for plate, size in template.plates.items() if plate != structure.plate
        }
        captions = format_plate_captions(others)
        if structure.plate in template.plates:
            captions = (f"{structure.plate} − {lag:,}" if lag else structure.plate, *captions)
        vertex = build_title_vertex(bound, name, style)
        return vertex._replace(
            name=format_lagged_reference(name, structure.plate, lag),
            plates=captions,
            position=template.node.position,
        )

    indices = {key: index for index, key in enumerate(ordered)}
    edges = [
        Edge(indices[parent], indices[child], style, constrains_rank=parent[1] <= child[1])
        for (parent, child), style in arcs.items()
    ]
    scene = build_network_scene(network, [], "two-slice form")
    vertices = [build_slice_vertex(*key) for key in ordered]
    blocks = {
        item.template.node.name: block
        for block in ("static", "temporal", "terminal")
        for item in getattr(structure, block)
    }
    cells = [SliceCell(blocks[name], name, lag) for name, lag in ordered]
    return SlicePicture(add_legend(scene._replace(vertices=vertices, edges=edges), _LEGEND), cells)


def _list_arcs(
    structure: TimeStructure, declarations: dict[str, Declaration]
) -> dict[tuple[_Key, _Key], str]:
    """Each arc's style. An unlagged arc of only the `first` versions ends in slice t - 1."""
    arcs: dict[tuple[_Key, _Key], str] = {}
    for child, (template, *_) in declarations.items():
        for node in template.versions[::-1]:
            is_repeated = node is template.node or template.first_plate != structure.plate
            for parent in node.parents:
                name = structure.get_declared_name(parent)
                reference = parse_parent_reference(parent)
                lag = reference.lag * (reference.plate == structure.plate and name != parent)
                arc = (name, lag), (child, 0)
                if arc in arcs or arc[0] == arc[1]:
                    continue
                is_temporal = structure.plate in declarations[name].template.plates
                if is_repeated or lag:
                    arcs[arc] = ("temporal" if lag else "plain") if is_repeated else "initial"
                if not lag and structure.plate in template.plates:
                    previous = (name, int(is_temporal)), (child, 1)
                    arcs.setdefault(previous, "faint" if is_repeated else "initial")
    return arcs
