"""The "graph" view, in plate notation: one vertex for each declared node."""

from collections.abc import Callable, Mapping

from sepset.inference.case import Case
from sepset.model.nodes import BaseNode
from sepset.model.references import parse_parent_reference
from sepset.network.directed import DirectedNetwork
from sepset.pictures.geometry import Shape
from sepset.pictures.layout import check_graph_size
from sepset.pictures.networks import (
    FINDING_LEGEND,
    add_legend,
    build_name_vertices,
    build_network_scene,
    describe_gate,
    format_plate_captions,
    get_finding_style,
)
from sepset.pictures.node_shapes import build_vertex
from sepset.pictures.scene import Edge, Scene, Vertex
from sepset.pictures.style import truncate_text

# Takes a bound node, its declared name, and the style of its findings or "faint".
VertexBuilder = Callable[[BaseNode, str, str], Vertex]


def build_graph_scene(case: Case) -> Scene:
    if isinstance(case.network, DirectedNetwork):
        scene = build_template_scene(case.network, case.evidence, build_title_vertex)
    else:
        scene = build_network_scene(case.network, build_name_vertices(case))
    return add_legend(scene, FINDING_LEGEND)


def build_title_vertex(node: BaseNode, name: str, style: str, shape: Shape = "box") -> Vertex:
    title = [line for line in (truncate_text(name), describe_gate(node)) if line]
    return build_vertex(name, style, title=title, tooltip=node.label, shape=shape)


def get_declared_style(network: DirectedNetwork, name: str, findings: Mapping[str, object]) -> str:
    """The style of a declared node, which is "soft finding" if its instances differ."""
    if not findings:
        return "plain"
    instances = network.variable_index.get_names(network.variable_index.expand(name))
    styles = {get_finding_style(findings.get(instance)) for instance in instances}
    return styles.pop() if len(styles) == 1 else "soft finding"


def build_template_scene(
    network: DirectedNetwork, findings: Mapping[str, object], build_node_vertex: VertexBuilder
) -> Scene:
    check_graph_size(len(network.declarations))
    templates = [declaration.template for declaration in network.declarations]
    vertices: dict[str, Vertex] = {}
    declarations = {item.template.node.name: item for item in network.declarations}
    for node, plates, *_ in templates:
        style = get_declared_style(network, node.name, findings)
        vertices[node.name] = build_node_vertex(
            declarations[node.name].bound, node.name, style
        )._replace(position=node.position, plates=format_plate_captions(plates))

    arcs = dict.fromkeys(
        (parent, template.node.name)
        for template in templates
        for node in template.versions[::-1]
        for parent in node.parents
    )
    # A parent such as X[t-1] or X[0] is one instance, and gets its own faint vertex in X's plate.
    base_names = {
        index: name
        for name, group in network.variable_index.groups.items()
        for index in group.indices
    }
    for parent, _ in arcs:
        if parent not in vertices:
            is_lagged = parent not in network
            base = (
                parse_parent_reference(parent)[0]
                if is_lagged
                else base_names[network.variable_index.get_index(parent)]
            )
            vertex = build_node_vertex(declarations[base].bound, parent, "faint")
            vertices[parent] = vertex._replace(plates=vertices[base].plates)
    indices = {name: index for index, name in enumerate(vertices)}
    edges = [Edge(indices[parent], indices[child]) for parent, child in arcs]
    return build_network_scene(network, [])._replace(vertices=[*vertices.values()], edges=edges)
