"""Adding an arc without changing the distribution, and removing one with the least change."""

import math
from collections.abc import Sequence

import numpy as np

from sepset.engine import api as engine
from sepset.errors import ModelError
from sepset.graph.closure import find_closure
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.node_encoders import encode_nodes
from sepset.model import edits, node_edits
from sepset.model.at_least import AtLeast
from sepset.model.decision import Decision
from sepset.model.edits import Target, find_target
from sepset.model.factor import check_table_size
from sepset.model.gaussian import Gaussian
from sepset.model.names import format_suggestion
from sepset.model.nodes import BaseNode, Node, Template
from sepset.model.noisy_max import NoisyMax
from sepset.model.plate_layout import MAX_LAG
from sepset.model.references import ParsedReference, parse_parent_reference
from sepset.model.unrolling import UnrolledModel
from sepset.model.utility import Utility
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats


def add_arc(model: UnrolledModel, parent: str, child: str) -> Template:
    template, index = target = find_target(model, child)
    edits.check_node_name(parent)
    if parent in target.node.parents:
        raise ModelError(f"{parent} is already a parent of {child}")
    is_plain = parent in model.declarations
    _, lagged_plate, lag, _ = (
        ParsedReference(parent) if is_plain else parse_parent_reference(parent)
    )
    plate = template.first_plate or lagged_plate or ""
    group = model.resolve_parent(
        parent,
        template._replace(first_plate=plate),
        min(lag, MAX_LAG + 1) if index is None else index,
    )
    variable = model.declarations[group.name].template.node.variable

    def append_parent(node: BaseNode) -> BaseNode:
        if parent in node.parents:
            return node
        if isinstance(node, Utility) and node.table is None:
            _reject_terminal_utility(model, group.name, child)
        groups = model.list_parent_groups(node.name, template.versions.index(node))
        axis = node_edits.count_axes(node, groups)
        return node_edits.append_parent(node, parent, [variable] * group.size, axis)

    if index is not None:
        return target.replace_node(append_parent(target.node))
    # The instances before index `lag` have no such parent, and stay as they are.
    nodes = template.list_first_nodes(max(lag, template.list_starts()[-1]) + 1)
    extended = {node: append_parent(node) for node in dict.fromkeys(nodes[lag:])}
    *first, node = [*nodes[:lag], *map(extended.__getitem__, nodes[lag:])]
    return template._replace(node=node).with_first_nodes(first, plate)


def remove_arc(model: UnrolledModel, parent: str, child: str) -> Template:
    template, index = target = find_target(model, child)
    edits.check_node_name(parent)
    selected = template.versions
    if index is not None:  # the instance first gets a version of its own
        template = target.replace_node(target.node)
        model = model.replace([template], [])
        template = model.declarations[template.node.name].template
        selected = (Target(template, index).node,)
    parents = dict.fromkeys(name for node in selected[::-1] for name in node.parents)
    if parent not in parents:
        hint = format_suggestion(parent, parents, f"parents of {child}")
        raise ModelError(f"there is no arc from {parent!r} to {child}{hint}")
    reduced = {
        node: _remove_parent(model, template, version, node.parents.index(parent))
        for version, node in enumerate(template.versions)
        if node in selected and parent in node.parents
    }
    # Each version keeps its instances, though the next one's lag may now be shorter.
    nodes = template.list_first_nodes(template.list_starts()[-1] + 1)
    *first, node = (reduced.get(node, node) for node in nodes)
    return template._replace(node=node).with_first_nodes(first, template.first_plate)


def _reject_terminal_utility(model: UnrolledModel, name: str, child: str) -> None:
    """A utility with a child is no term of the total, so a weight of 0 would discard it."""
    if isinstance(model.declarations[name].bound, Utility):
        indices = {*model.variable_index.expand(name)}
        if indices.difference(*model.parents):
            raise ModelError(
                f"an arc to {child} would remove {name} from the total utility; use with_nodes to"
                f" give {child} weights or an expression that include {name}"
            )


def _remove_parent(model: UnrolledModel, template: Template, version: int, index: int) -> BaseNode:
    node = template.versions[version]
    groups = model.list_parent_groups(node.name, version)
    if isinstance(node, Decision) or (
        isinstance(node, AtLeast) and node.active_states[index] == ()
    ):
        return node_edits.drop_parent(node, index)
    if isinstance(node, Utility) and node.table is None:
        raise ModelError(f"the utility {node.name} has no table to average; use with_nodes")
    if isinstance(node, Gaussian):
        from sepset.network import gaussian_arcs  # not needed at start-up

        if reduced := gaussian_arcs.drop_ineffective_parent(node, groups, index):
            return reduced
    start = sum(group.size for group in groups[:index])
    axes = tuple(range(start, start + groups[index].size))
    model = _extract_ancestors(model, node.name)
    if not template.list_instances()[version]:  # the plate is too short, so it is extended
        sizes = {template.first_plate: template.list_starts()[version] + 1}
        model = model.replace(edits.resize_plates(model, sizes), [])
        template = model.declarations[node.name].template
    offset = model.variable_index.expand(node.name)[0]
    instances = [offset + instance for instance in template.list_instances()[version]]
    scopes = [model.parents[instance] for instance in instances]
    if isinstance(node, NoisyMax) and _are_independent(model, scopes, axes):
        # What the cause and the leak produce together is then independent of the other causes.
        restricted = _replace_version(template, version, node_edits.keep_only_cause(node, index))
        model = model.replace([restricted], [])
        leak = np.exp(_compute_mean_log_joint(model, [[instance] for instance in instances]))
        return node_edits.replace_leak(node_edits.drop_parent(node, index), leak)
    bound = model.declarations[node.name].bound_versions[version]
    if isinstance(node, Gaussian) and isinstance(bound, Gaussian):
        by_instance = dict(zip(instances, scopes, strict=True))
        return gaussian_arcs.regress_without_parent(
            node, bound, groups, index, _encode_prior(model), by_instance
        )
    check_table_size([*bound.parent_variables, *[bound.variable] * bound.is_discrete])
    weights = _compute_conditional(_compute_mean_log_joint(model, scopes), axes)
    return node_edits.average_parent(node, bound, index, weights, axes)


def _extract_ancestors(model: UnrolledModel, name: str) -> UnrolledModel:
    """The declared node and its ancestors, which alone determine its parents' distribution."""
    names = {name: None}
    for child in (pending := [name]):
        for version in range(len(model.declarations[child].template.versions)):
            for group in model.list_parent_groups(child, version):
                if group.name not in names:
                    names[group.name] = None
                    pending.append(group.name)
    return UnrolledModel([model.declarations[name].template for name in names])


def _replace_version(template: Template, version: int, node: BaseNode) -> Template:
    """`template` with `node` at the instances of `versions[version]`."""
    starts = template.list_starts()
    nodes = template.list_first_nodes(starts[-1] + 1)
    start, stop = [*starts, len(nodes)][version : version + 2]
    nodes[start:stop] = [node] * (stop - start)
    return template._replace(node=nodes[-1]).with_first_nodes(nodes[:-1], template.first_plate)


def _are_independent(
    model: UnrolledModel, scopes: Sequence[Sequence[int]], axes: Sequence[int]
) -> bool:
    """Whether the parents on `axes` share no ancestor with the others."""
    ancestral_sets = []
    for is_selected in (True, False):
        columns = [axis for axis in range(len(scopes[0])) if (axis in axes) == is_selected]
        roots = (scope[axis] for scope in scopes for axis in columns)
        ancestral_sets.append(find_closure(roots, model.parents))
    return ancestral_sets[0].isdisjoint(ancestral_sets[1])


def _compute_mean_log_joint(model: UnrolledModel, scopes: Sequence[Sequence[int]]) -> Floats:
    """The log of the mean prior over scopes of one shape, as gradients by a factor of ones each."""
    graph = _encode_prior(model).graph
    log_ones = np.zeros(graph.cardinalities[scopes[0]])
    extended = graph.with_log_factors([engine.Potential(scope, log_ones) for scope in scopes])
    extended = extended.with_gradients(np.arange(extended.factor_count) >= graph.factor_count)
    evidence = engine.EncodedEvidence(extended, extended.make_unobserved())
    log_joints = engine.compute_gradients(evidence, get_limits()).log_gradients
    log_sum: Floats = np.logaddexp.reduce(log_joints.reshape(-1, *log_ones.shape))
    return log_sum - math.log(len(scopes))


def _encode_prior(model: UnrolledModel) -> EncodedNetwork:
    nodes = [*map(_convert_to_chance_node, model.list_tied_nodes())]
    parents = [
        [] if node.parents == () else indices
        for node, indices in zip(nodes, model.parents, strict=True)
    ]
    return encode_nodes(model.variables, nodes, parents, model.variable_index)


def _convert_to_chance_node(node: BaseNode) -> BaseNode:
    """A decision as a root whose options are equally likely, and a utility as a constant."""
    if not isinstance(node, Decision | Utility):
        return node
    states = node.states or ("any",)
    return Node(node.name, states, table=np.full(len(states), 1 / len(states)))


def _compute_conditional(log_joint: Floats, axes: tuple[int, ...]) -> Floats:
    """The distribution over `axes` given the rest; where the rest is impossible, their marginal."""
    others = tuple(axis for axis in range(log_joint.ndim) if axis not in axes)
    maxima = log_joint.max(axis=axes, keepdims=True)
    is_possible = maxima > -np.inf
    weights = np.where(
        is_possible,
        np.exp(log_joint - np.where(is_possible, maxima, 0.0)),
        np.exp(log_joint).sum(axis=others, keepdims=True),
    )
    return weights / weights.sum(axis=axes, keepdims=True)  # type: ignore[no-any-return]
