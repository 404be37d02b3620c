"""Translates each edit of a network into the templates that it changes."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from sepset.errors import ModelError
from sepset.model.decision import Decision
from sepset.model.names import format_suggestion, list_names
from sepset.model.node_edits import build_with_table, reindex_parent
from sepset.model.nodes import BaseNode, TableLike, Template
from sepset.model.plate_layout import MAX_LAG
from sepset.model.plates import Plate, collect_templates, validate_plate_size
from sepset.model.references import find_max_lag, parse_parent_reference
from sepset.model.state_matching import align_bound_nodes, match_states
from sepset.model.tying import restore_plates
from sepset.model.unrolling import UnrolledModel
from sepset.model.variable import Variable
from sepset.support.formatting import format_list


class Target(NamedTuple):
    """The declared node that a name in an edit refers to."""

    template: Template
    instance: int | None = None  # the index of one of the first, as in X[0]; None for all

    @property
    def node(self) -> BaseNode:
        template, index = self
        return template.node if index is None else template.list_first_nodes(index + 1)[index]

    def replace_node(self, node: BaseNode) -> Template:
        template, index = self
        if index is None:
            return template._replace(node=node)
        if node.states != template.node.states:
            raise ModelError(f"{node.name} must have the same states as the other instances")
        if node.variable.numeric_states not in (None, template.node.variable.numeric_states):
            raise ModelError(f"{node.name} must have the edges or values of the other instances")
        plate = next(iter(template.plates))
        if (lag := find_max_lag(node.parents, plate)) > index:
            raise ModelError(
                f"{template.node.name}[{index}] cannot have a parent at a lag of {lag}, which is"
                f" before the first instance of the plate {plate}"
            )
        nodes = template.list_first_nodes(max(index + 1, template.list_starts()[-1]))
        nodes[index] = node.copy_with(variable=template.node.variable)
        return template.with_first_nodes(nodes, plate)


def check_node_name(name: object) -> None:
    if not isinstance(name, str):
        shown = (
            f"the node {name.name}; pass its .name" if isinstance(name, BaseNode) else repr(name)
        )
        raise ModelError(f"the name of a node must be a string, got {shown}")


def find_target(model: UnrolledModel, name: str) -> Target:
    """Raises ModelError if `name` is unknown, or is an instance with no parameters of its own."""
    check_node_name(name)
    if target := _find_optional_target(model, name):
        return target
    hint = format_suggestion(name, model.declarations, "nodes")
    raise ModelError(f"there is no node {name!r}{hint}")


def replace_nodes(model: UnrolledModel, items: Iterable[BaseNode | Plate]) -> list[Template]:
    flattened = [
        node for item in items for node in (item if isinstance(item, list | tuple) else [item])
    ]
    templates: dict[str, Template] = {}
    seen: set[str] = set()
    given = align_bound_nodes(collect_templates(flattened), model.templates)
    given = restore_plates(given, model.templates)
    # X[0] comes after X, so that it refines the new X.
    for template in sorted(given, key=lambda template: _is_first(model, template)):
        node = template.node
        if node.name in seen:
            raise ModelError(f"{node.name!r} is twice among the nodes")
        seen.add(node.name)
        if target := _find_optional_target(model, node.name):
            node = _inherit_display(node, target.node)
            if template.plates:
                template = template._replace(node=node)
            elif target.instance is not None:
                current = templates.get(target.template.node.name, target.template)
                template = Target(current, target.instance).replace_node(node)
            else:
                template = _replace_all_instances(target.template, node)
        templates[template.node.name] = template
    for name, template in templates.items():
        for node, start in zip(template.first, template.list_starts(), strict=False):
            if node.states != template.node.states:
                raise ModelError(
                    f"the states of {name} have changed, so replace {name}[{start}] too"
                )
    return [*(templates | _adapt_children(model, templates)).values()]


def resolve_removal(model: UnrolledModel, names: Sequence[str]) -> Collection[str]:
    """The declared names to remove. Raises ModelError if a child would lose a parent."""
    flattened = [name for item in names for name in list_names(item)]
    for name in flattened:
        if (target := find_target(model, name)).instance is not None:
            raise ModelError(
                f"{name} cannot be removed from its plate alone; remove"
                f" {target.template.node.name}, or use with_plate_sizes"
            )
    removed = dict.fromkeys(flattened)
    if orphans := [name for name in model.list_children(removed.keys()) if name not in removed]:
        subject = "its" if len(removed) == 1 else "their"
        noun = "child" if len(orphans) == 1 else "children"
        raise ModelError(
            f"removing {format_list(removed)} would leave {subject} {noun} {format_list(orphans)}"
            f" without a parent; remove the {noun} too, or first use without_arc"
        )
    return removed


def replace_table(model: UnrolledModel, name: str, table: TableLike) -> Template:
    target = find_target(model, name)
    return target.replace_node(build_with_table(target.node, table))


def resize_plates(model: UnrolledModel, sizes: Mapping[str, int]) -> list[Template]:
    templates = [model.declarations[name].template for name in model.variable_index.groups]
    known = dict.fromkeys(plate for template in templates for plate in template.plates)
    for plate in sizes:
        if plate not in known:
            raise ModelError(
                f"there is no plate {plate!r}{format_suggestion(plate, known, 'plates')}"
            )
    sizes = {plate: validate_plate_size(plate, size) for plate, size in sizes.items()}
    return [
        template._replace(
            plates={plate: sizes.get(plate, size) for plate, size in template.plates.items()}
        )
        for template in templates
        if not sizes.keys().isdisjoint(template.plates)
    ]


def _find_optional_target(model: UnrolledModel, name: str) -> Target | None:
    if declaration := model.declarations.get(name):
        return Target(declaration.template)
    stem = name.partition("[")[0]
    if stem not in model.variable_index.groups:
        return None
    template = model.declarations[stem].template
    match = re.fullmatch(r"\[(0|[1-9]\d{0,8})\]", name[len(stem) :])
    if match and len(template.plates) == 1 and int(match[1]) < max(1, template.list_starts()[-1]):
        return Target(template, int(match[1]))
    raise ModelError(
        f"{name} shares its parameters with the other instances of {stem}; name {stem} to edit"
        " them all, or build a network from node.untie() for each instance"
    )


def _is_first(model: UnrolledModel, template: Template) -> bool:
    target = _find_optional_target(model, template.node.name)
    return target is not None and target.instance is not None


def _inherit_display(node: BaseNode, previous: BaseNode) -> BaseNode:
    position = previous.position if node.position is None else node.position
    return node.copy_with(label=node.label or previous.label, position=position)


def _replace_all_instances(template: Template, node: BaseNode) -> Template:
    """The first instances keep nodes of their own only where `node` cannot serve."""
    lagged = [plate for _, plate, *_ in map(parse_parent_reference, node.parents) if plate]
    if not (lagged and template.plates):
        return Template(node, template.plates)
    plate = template.first_plate or lagged[0]
    lag = min(find_max_lag(node.parents, plate), MAX_LAG)
    return template._replace(node=node).with_first_nodes(template.list_first_nodes(lag), plate)


def _adapt_children(model: UnrolledModel, replaced: Mapping[str, Template]) -> dict[str, Template]:
    """The children of variables whose states change, with their rows rearranged to match."""
    changes = {
        name: (model.declarations[name].template.node.variable, template.node.variable)
        for name, template in replaced.items()
        if name in model.declarations
        and model.declarations[name].bound.states != template.node.states
    }
    templates = {}
    for child in model.list_children(changes.keys()):
        previous = model.declarations[child].template
        template = replaced.get(child, previous)
        nodes = []
        for node in template.versions:
            # Replacing only X or only X[0] keeps the other nodes, whose rows must follow too.
            if node in previous.versions and not isinstance(node, Decision):
                groups = model.list_parent_groups(child, previous.versions.index(node))
                for index, group in enumerate(groups):
                    if group.name in changes:
                        old, new = changes[group.name]
                        rows = _find_rows(old, new, child)
                        node = reindex_parent(node, groups, index, old, new, rows)
            nodes.append(node)
        templates[child] = template.with_versions(nodes)
    return templates


def _find_rows(old: Variable, new: Variable, child: str) -> list[int]:
    """For each state of `new`, the index of the state of `old` that it stands for."""
    indices = match_states(old, new)
    if indices and None not in indices:
        return [index for index in indices if index is not None]
    is_in_place = all(found in (None, index) for index, found in enumerate(indices))
    if is_in_place and len(new.states) == len(old.states):  # renamed
        return list(range(len(indices)))
    pairs = zip(new.states, indices, strict=True)
    added = format_list(repr(state) for state, index in pairs if index is None)
    problem = (
        f"no parameters for {new.name} = {added}" if added else f"{new.name} as a discrete parent"
    )
    raise ModelError(f"{child} has {problem}; replace {child} in the same call to with_nodes")
