"""Interventions (Pearl, 2009): each replaces a node by one without parents."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from numbers import Real
from operator import or_
from typing import Any

import numpy as np

from sepset.errors import EvidenceError, ModelError
from sepset.graph.dag import find_children, sort_topologically
from sepset.inference.evidence_parsing import parse_number, parse_plate_findings
from sepset.model.decision import Decision
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node, Template
from sepset.model.references import parse_parent_reference
from sepset.model.unrolling import UnrolledModel
from sepset.model.variable import Variable, VariableKind
from sepset.model.variable_index import VariableIndex


def apply_intervention(
    model: UnrolledModel, values: Mapping[str, object], *, no_forgetting: bool
) -> UnrolledModel:
    """The model in which each variable of `values` is set from outside."""
    templates = []  # for the values that set a declared node as a whole, without unrolling
    for name, value in values.items():
        declaration = model.declarations.get(name)
        if declaration and not (declaration.template.plates and is_sequence(value)):
            node, plates, *_ = declaration.template
            templates.append(Template(_build_constant_node(node, value), plates))
    if len(templates) == len(values) and not no_forgetting:
        return model.replace(templates, ())
    replacements = _build_replacements(model, values)
    if no_forgetting:
        replacements |= _preserve_memory(model, replacements.keys())
    return _replace_instances(model, replacements)


def _build_constant_node(node: BaseNode, value: object) -> BaseNode:
    """`node` without parents, and with a state or a distribution in place of its parameters."""
    name, variable = node.name, node.variable
    if variable.kind is VariableKind.UTILITY:
        raise EvidenceError(f"{name} is a utility, so it cannot be set; intervene on its parents")
    if not variable.is_discrete:
        number = parse_number(name, value)
        return Gaussian(name, mean=number, sd=0, label=node.label, position=node.position).bind(())
    table = _parse_distribution(variable, value)
    try:
        return Node(name, variable, (), table, label=node.label, position=node.position).bind(())
    except ModelError as error:
        raise EvidenceError(f"{name} needs a state or a distribution, but {error}") from None


def list_intervened(index: VariableIndex, values: Mapping[str, object]) -> dict[int, object]:
    """The value of each variable that is set, by its index."""
    by_index: dict[int, object] = {}
    for name, value in values.items():
        indices = index.expand([name])
        items: Iterable[tuple[int, object]] = [(instance, value) for instance in indices]
        if name not in index.indices and is_sequence(value):
            sequence = parse_plate_findings(name, value, index.all_groups[name].shape)
            items = [pair for pair in zip(indices, sequence, strict=True) if pair[1] is not None]
        for instance, item in items:
            if instance in by_index:
                raise EvidenceError(f"{index.names[instance]} is set both alone and in its plate")
            by_index[instance] = item
    return by_index


def _build_replacements(model: UnrolledModel, values: Mapping[str, object]) -> dict[int, BaseNode]:
    """The new node of each variable, by index. A plate's instances that are set alike share one."""
    index, nodes = model.variable_index, model.list_tied_nodes()
    replacements, shared = {}, dict[object, BaseNode]()
    for instance, value in list_intervened(index, values).items():
        node = nodes[instance]
        stem = node.origin.template.node.name if node.origin else instance
        key = (stem, str(value) if isinstance(value, str | Real) else id(value))
        if key not in shared:
            shared[key] = _build_constant_node(rename_node(node, index.names[instance]), value)
        replacements[instance] = shared[key]
    return replacements


def rename_node(node: BaseNode, name: str) -> BaseNode:
    return node.copy_with(variable=node.variable.copy_with(name=name))


def is_sequence(value: object) -> bool:
    is_ordered = not isinstance(value, str | Mapping | set | frozenset)
    return is_ordered and isinstance(value, Iterable) and getattr(value, "ndim", 1) > 0


def _parse_distribution(variable: Variable, value: object) -> list[Any]:
    if is_sequence(value):
        return list(value)  # type: ignore[call-overload,no-any-return]
    if isinstance(value, set | frozenset):
        raise EvidenceError(
            f"{variable.name} cannot be set to a set of states; give one state, or a probability"
            " for each"
        )
    items = value.items() if isinstance(value, Mapping) else [(value, 1.0)]
    by_index = {variable.match_finding(state): probability for state, probability in items}
    if len(by_index) < len(items):
        raise EvidenceError(f"a state of {variable.name} is given two probabilities")
    return [by_index.get(index, 0.0) for index in range(len(variable.states))]


def _preserve_memory(model: UnrolledModel, intervened: Collection[int]) -> dict[int, BaseNode]:
    """Decisions with arcs from what they remembered only along the arcs that are now removed."""
    nodes, parents, names = model.list_tied_nodes(), model.parents, model.variable_index.names
    order = sort_topologically(parents, find_children(parents))
    ranks = {vertex: rank for rank, vertex in enumerate(order)}
    # For each vertex, the decisions among it and its ancestors, and their parents, as a bit mask of
    # ranks: before the intervention and after it.
    before, after = [0] * len(nodes), [0] * len(nodes)
    replacements: dict[int, BaseNode] = {}
    for vertex in order:
        is_decision = isinstance(nodes[vertex], Decision)
        family = sum(1 << ranks[v] for v in (vertex, *parents[vertex])) if is_decision else 0
        before[vertex] = reduce(or_, map(before.__getitem__, parents[vertex]), family)
        if vertex in intervened:
            continue
        after[vertex] = reduce(or_, map(after.__getitem__, parents[vertex]), family)
        added = []
        while is_decision and (lost := before[vertex] & ~after[vertex]):
            latest = order[lost.bit_length() - 1]  # its arc also restores all that it remembers
            after[vertex] |= 1 << ranks[latest] | after[latest]
            added.append(latest)
        if added:
            extended = tuple([names[parent] for parent in (*parents[vertex], *sorted(added))])
            replacements[vertex] = nodes[vertex].copy_with(parents=extended)
    return replacements


def _replace_instances(model: UnrolledModel, replacements: Mapping[int, BaseNode]) -> UnrolledModel:
    """Keep each plate's node tied if a template can express its instances, and else unroll it."""
    index, by_stem = model.variable_index, defaultdict[str, dict[int, BaseNode]](dict)
    templates, unrolled = {}, set[str]()
    for instance, node in replacements.items():
        name = index.names[instance]
        if name in model.declarations:
            templates[name] = Template(rename_node(node, name), {})
        else:
            while name not in index.groups:
                name = name.rpartition("[")[0]
            by_stem[name][instance - index.groups[name].indices.start] = node
    for name, nodes in by_stem.items():
        if tied := _tie_instances(model.declarations[name].template, nodes):
            templates[name] = tied
        else:
            unrolled.add(name)
    if not unrolled:
        return model.replace([*templates.values()], ())

    # A reference such as X or X[t-1] needs a plate, so the nodes that have one are unrolled too.
    current = {name: templates.get(name, old.template) for name, old in model.declarations.items()}
    referrers = defaultdict(list)
    for name, template in current.items():
        for parent in (parent for node in template.versions for parent in node.parents):
            referrers[parse_parent_reference(parent).name].append(name)
    queue = list(unrolled)
    for name in queue:
        if name in index.groups:
            queue += set(referrers[name]) - unrolled
            unrolled.update(referrers[name])
    result = []
    for name, template in current.items():
        if name not in unrolled:
            result.append(template)
            continue
        for instance in index.expand(name):
            node = replacements.get(instance) or model.nodes[instance]
            result.append(Template(rename_node(node, index.names[instance]), {}))
    return UnrolledModel(result)


def _tie_instances(template: Template, nodes: Mapping[int, BaseNode]) -> Template | None:
    """`template` with `nodes` by instance, if they differ only in its first versions' indices."""
    name, instances = template.node.name, range(template.instance_count)
    if any(node.parents for node in nodes.values()):
        return None
    if len({id(nodes.get(instance)) for instance in instances}) == 1:
        return Template(rename_node(nodes[0], name), template.plates)
    for plate in [template.first_plate] if template.first else template.plates:
        order = max(1, template.list_starts()[-1])
        grid = np.reshape(instances, tuple(template.plates.values()))
        parts = np.split(grid, range(1, order + 1), [*template.plates].index(plate))
        groups = [{nodes.get(instance) for instance in part.ravel().tolist()} for part in parts]
        if all(len(group) <= 1 for group in groups):
            new_nodes = [next(iter(group), None) for group in groups]
            renamed = {node: rename_node(node, name) for node in new_nodes if node}
            pairs = zip(new_nodes, template.list_first_nodes(order + 1), strict=True)
            *first, node = (renamed[new] if new else old for new, old in pairs)
            if all(version.states == node.states for version in first):
                return template._replace(node=node).with_first_nodes(first, plate)
    return None
