"""Builds the scene of a network's graph, on which the other views are based."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping, Sequence

from sepset.inference.case import Case
from sepset.model.at_least import AtLeast
from sepset.model.nodes import BaseNode
from sepset.network.base import BaseNetwork, Network
from sepset.network.directed import DirectedNetwork
from sepset.network.markov import MarkovNetwork
from sepset.network.separation import is_soft_finding
from sepset.pictures.geometry import Size
from sepset.pictures.layout import MAX_EDGES, GraphLayout, check_graph_size, compute_layout
from sepset.pictures.node_shapes import build_vertex
from sepset.pictures.scene import Edge, Scene, Vertex, index_vertices

FINDING_LEGEND = {"finding": "observed", "soft finding": "partly observed"}


def compute_network_layout(network: Network, sizes: Mapping[str, Size]) -> GraphLayout:
    """Lay out every variable of `network`, given the width and height of each one's box."""
    check_graph_size(len(network))
    vertices = [Vertex(name, sizes[name]) for name in network.variables]
    return compute_layout(build_network_scene(network, vertices))


def build_network_scene(
    network: BaseNetwork,
    vertices: Sequence[Vertex],
    kind: str = "graph",
    max_instances: float = math.inf,
) -> Scene:
    """The subgraph induced by `vertices`, with their declared positions and plates."""
    indices = index_vertices(vertices)
    description = f"the {kind} of {network.name or 'a network'}"
    if isinstance(network, MarkovNetwork):
        scopes = (
            [indices[name] for name in factor.variables if name in indices]
            for factor in network.factors
        )
        edges = [Edge(*pair, has_arrow=False) for pair in find_adjacent_pairs(scopes)]
        return Scene(description, vertices, edges, is_layered=False)

    assert isinstance(network, DirectedNetwork)
    plates = _get_plate_captions(network, indices, max_instances)
    positioned = [
        vertex._replace(position=network[vertex.name].position, plates=plates.get(vertex.name, ()))
        for vertex in vertices
    ]
    edges = [
        Edge(indices[parent], index)
        for name, index in indices.items()
        for parent in network[name].parents
        if parent in indices
    ]
    return Scene(description, positioned, edges)


def find_adjacent_pairs(scopes: Iterable[Sequence[int]]) -> list[tuple[int, int]]:
    """The distinct pairs of indices that share a scope, each in ascending order."""
    pairs: dict[tuple[int, int], None] = {}
    for scope in scopes:
        scope_pairs = itertools.combinations(sorted(scope), 2)
        pairs.update(dict.fromkeys(itertools.islice(scope_pairs, MAX_EDGES + 1)))
        check_graph_size(0, len(pairs))
    return list(pairs)


def _get_plate_captions(
    network: DirectedNetwork, included: Container[str], max_instances: float
) -> dict[str, tuple[str, ...]]:
    captions = {}
    for template, *_ in network.declarations if included else ():
        if template.plates:
            path = format_plate_captions(template.plates, max_instances)
            instances = network.variable_index.get_names(
                network.variable_index.groups[template.node.name].indices
            )
            captions.update({name: path for name in instances if name in included})
    return captions


def format_plate_captions(
    plate_sizes: Mapping[str, int], max_instances: float = math.inf
) -> tuple[str, ...]:
    note = f" (the first {max_instances} are shown)"
    return tuple(
        f"{plate} = 0" + f" … {size - 1:,}" * (size > 1) + note * (size > max_instances)
        for plate, size in plate_sizes.items()
    )


def is_informative_label(label: str, name: str) -> bool:
    """Whether `label` differs from `name` by more than case, and underscores for spaces."""
    return label.replace(" ", "_").casefold() not in ("", name.replace(" ", "_").casefold())


def describe_gate(node: BaseNode) -> str:
    """The rule of a bound k-of-n gate, or "" for any other node."""
    return f"≥ {node.k:,} of {len(node.parents):,}" if isinstance(node, AtLeast) else ""


def get_finding_style(finding: object) -> str:
    if finding is None:
        return "plain"
    return "soft finding" if is_soft_finding(finding) else "finding"


def build_name_vertices(case: Case) -> list[Vertex]:
    """Build a vertex for every variable, with its name and no rows."""
    check_graph_size(len(case.network))
    findings = case.evidence
    return [build_vertex(name, get_finding_style(findings.get(name))) for name in case.network]


def add_legend(scene: Scene, labels: Mapping[str, str]) -> Scene:
    """Return `scene` with a legend of the styles in `labels` that it uses."""
    used = {vertex.style for vertex in scene.vertices} | {edge.style for edge in scene.edges}
    return scene._replace(legend=[(style, labels[style]) for style in labels if style in used])
