"""The "beliefs" view: a case's posteriors as bars, with its findings marked."""

import math
from collections.abc import Iterator, Sequence, Set

import numpy as np

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.evidence_parsing import describe_findings
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.model.nodes import BaseNode
from sepset.network.base import BaseNetwork
from sepset.network.bayesian import BayesianNetwork
from sepset.pictures.density import sample_density
from sepset.pictures.layout import check_graph_size
from sepset.pictures.networks import (
    FINDING_LEGEND,
    add_legend,
    build_network_scene,
    describe_gate,
    get_finding_style,
    is_informative_label,
)
from sepset.pictures.node_shapes import build_vertex
from sepset.pictures.scene import Scene, Vertex, VertexRow
from sepset.pictures.style import format_figure, truncate_text
from sepset.support.formatting import format_number

MAX_STATES_PER_NODE, MAX_PLATE_INSTANCES = 12, 8
_MAX_LABEL_LENGTH = 32


def build_belief_scene(
    case: Case, targets: Sequence[str] = (), subset: Set[str] | None = None
) -> Scene:
    """Build the scene of the posteriors of all variables, or of `subset` and `targets`."""
    network, findings = get_visible_network(case), case.evidence
    included = {*network} - {*find_omitted_instances(network)} if subset is None else subset
    names = [name for name in network.variables if name in included or name in targets]
    check_graph_size(len(names))
    posteriors = case.marginals(names) if len(names) < len(network) else case.marginals()
    descriptions = dict(zip(findings, describe_findings(findings), strict=True))
    vertices = []
    for name in names:
        node = network[name] if isinstance(network, BayesianNetwork) else None
        style = "asked" if name in targets else get_finding_style(findings.get(name))
        vertices.append(
            build_belief_vertex(name, node, posteriors[name], style, descriptions.get(name))
        )
    max_instances = MAX_PLATE_INSTANCES if subset is None else math.inf
    scene = build_network_scene(network, vertices, "beliefs", max_instances)
    if subset is not None:  # declared positions would leave gaps for the omitted variables
        scene = scene._replace(vertices=[node._replace(position=None) for node in scene.vertices])
    return add_legend(scene, {"asked": "target", **FINDING_LEGEND})


def build_belief_vertex(
    name: str, node: BaseNode | None, posterior: Distribution, style: str, finding: str | None
) -> Vertex:
    """`node` is None in a Markov network, and `finding` describes the variable's, if it has one."""
    label = "" if node is None else node.label
    is_known = isinstance(posterior, Mixture) and finding is not None and posterior.sd == 0
    return build_vertex(
        name,
        style,
        rows=_build_rows(posterior, is_known=is_known),
        density=sample_density(posterior)
        if isinstance(posterior, Mixture) and not is_known
        else None,
        tooltip=finding or label,
        subtitle=truncate_text(label, _MAX_LABEL_LENGTH) * is_informative_label(label, name),
        footer="" if node is None else _format_moments(node, posterior) or describe_gate(node),
    )


def _format_moments(node: BaseNode, posterior: Distribution) -> str:
    """States that are merely named 0, 1, ... are usually codes, so they get no moments."""
    if not node.is_discrete or not (node.variable.declared_values or node.variable.intervals):
        return ""
    try:
        return f"{format_figure(posterior.mean)} ± {format_figure(posterior.sd, 3)}"
    except EvidenceError:  # an unbounded interval has positive probability
        return ""


def _format_percentage(log_probability: float) -> str:
    """Only probability zero is formatted as 0%, and only probability one as 100%."""
    probability = math.exp(log_probability)
    if probability >= 0.9995:
        return "100%" if log_probability == 0 else ">99.9%"
    if probability >= 0.00995:
        return f"{100 * probability:.1f}%"
    return f"{format_number(100 * probability, log_probability + math.log(100), digits=2)}%"


def _build_rows(posterior: Distribution, *, is_known: bool) -> list[VertexRow]:
    if isinstance(posterior, Mixture):
        if is_known:
            return [VertexRow("value", format_number(posterior.mean))]
        moments = {"mean": posterior.mean, "sd": posterior.sd}
        return [VertexRow(name, format_number(value, digits=4)) for name, value in moments.items()]

    logs = np.minimum(posterior.log_array, 0.0)
    if np.count_nonzero(logs > -np.inf) == 1:
        logs = np.where(logs > -np.inf, 0.0, logs)
    else:
        logs = np.minimum(logs, -5e-324)  # no state is certain, even if it rounds to 1
    entries = list(zip(map(truncate_text, posterior.states), logs.tolist(), strict=True))
    if len(entries) > MAX_STATES_PER_NODE:
        top, omitted = np.split(np.argsort(-logs, kind="stable"), [MAX_STATES_PER_NODE - 1])
        remainder = (f"({len(omitted):,} others)", float(np.logaddexp.reduce(logs[omitted])))
        entries = [*(entries[index] for index in sorted(top)), remainder]
    return [VertexRow(state, _format_percentage(log), math.exp(log)) for state, log in entries]


def find_omitted_instances(network: BaseNetwork) -> Iterator[str]:
    """The plate instances with an index of `MAX_PLATE_INSTANCES` or more."""
    for indices, shape in network.variable_index.groups.values():
        is_omitted = np.indices(shape).max(axis=0).ravel() >= MAX_PLATE_INSTANCES
        yield from map(network.variables.__getitem__, np.array(indices)[is_omitted].tolist())
