"""Unrolls templates to bound nodes: one per instance, all sharing their template's parameters."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from operator import lt
from typing import NamedTuple

import numpy as np

from sepset.errors import ModelError
from sepset.graph.dag import find_children, find_cycle
from sepset.model.bulk_binding import bind_valid_nodes
from sepset.model.names import validate_names
from sepset.model.nodes import BaseNode, Origin, Template
from sepset.model.plate_layout import (
    INSTANCE_NAME,
    ParentReference,
    PlateLayout,
    check_unrolled_size,
    is_provably_valid,
    resolve_references,
)
from sepset.model.variable import Variable, VariableKind
from sepset.model.variable_index import VariableIndex, name_instance
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property

_SUBJECT = "the network's variables"
_MAX_CYCLE_NAMES = 30
_CONTINUOUS, _UTILITY = VariableKind.CONTINUOUS, VariableKind.UTILITY  # an enum lookup is slow


class Declaration(NamedTuple):
    """A template, with one bound instance of its node and one of each `first` node."""

    template: Template
    bound: BaseNode
    bound_first: tuple[BaseNode, ...] = ()

    @property
    def bound_versions(self) -> tuple[BaseNode, ...]:
        return (*self.bound_first, self.bound)


class ParameterGroup(NamedTuple):
    """The variables that share one declared node's parameters. A `first` node has its own group."""

    name: str  # of the declared node; for a `first` node, of its first instance
    declared: BaseNode
    bound: BaseNode  # the first instance
    indices: list[int]  # of all instances


class InstanceBlock(NamedTuple):
    """The variables that share one bound node."""

    bound: BaseNode
    indices: Array  # of shape (instances,)
    parents: Array  # their parents' variable indices, of shape (instances, parents)


class ParentGroup(NamedTuple):
    """The variables that one declared parent stands for: several, if it names a whole plate."""

    name: str  # of their declared node
    size: int


def list_parameter_groups(declarations: Iterable[Declaration]) -> list[ParameterGroup]:
    """The groups of a network's declarations, in order, `first` nodes after their template's."""
    groups, offset = [], 0
    for template, bound, bound_first in declarations:
        *first, later = ([offset + index for index in part] for part in template.list_instances())
        if later:
            groups.append(ParameterGroup(template.node.name, template.node, bound, later))
        for node, bound_node, indices in zip(template.first, bound_first, first, strict=True):
            if indices:
                groups.append(ParameterGroup(bound_node.name, node, bound_node, indices))
        offset += template.instance_count
    return groups


class UnrolledModel:
    """A validated network. Validation visits templates only, and instances are made on demand."""

    def __init__(self, templates: Sequence[Template]) -> None:
        names = validate_names([template.node.name for template in templates], _SUBJECT)
        self._templates = dict(zip(names, templates, strict=True))
        self._layout = PlateLayout(self._templates)
        self._size = self._layout.instance_count  # with the arcs of plates declared so far
        # For each template that is in a plate or refers to one: those of each of its versions.
        self._references: dict[str, list[list[ParentReference]]] = {}
        self._parent_variables: dict[tuple[int, ...], list[Variable]] = {}  # siblings share them
        bound = bind_valid_nodes(self._templates)
        self.declarations = {
            name: _declare_bound(bound[name]) if name in bound else self._declare(template)
            for name, template in self._templates.items()
        }
        self._validate_graph()

    def replace(self, templates: Sequence[Template], removed: Collection[str]) -> "UnrolledModel":
        """A model with `templates` added or replaced by name. Only what they affect is validated.

        The children of a variable whose states change must be among `templates`.
        """
        names = validate_names([template.node.name for template in templates], _SUBJECT)
        changed = dict(zip(names, templates, strict=True))
        previous = [self._templates.get(name) for name in names]
        pairs = [*zip(templates, previous, strict=True)]
        relinked = [new.node for new, old in pairs if not old or not _has_same_parents(new, old)]

        model = object.__new__(UnrolledModel)
        model._templates, model._parent_variables = self._templates | changed, {}
        model._references, model.declarations = self._references.copy(), self.declarations.copy()
        for name in removed:
            del model._templates[name], model.declarations[name]
        is_resized = removed or not all(old and _has_same_plates(new, old) for new, old in pairs)
        model._layout = PlateLayout(model._templates) if is_resized else self._layout
        model._size, stale = model._layout.instance_count, []
        if is_resized or relinked:  # references hold variable indices, and count towards the size
            stale, model._references = [*model._references], {}
        redefined = {
            new.node.name
            for new, old in pairs
            if old and not (new.node.variable is old.node.variable and _has_same_plates(new, old))
        }
        stale += self.list_children(redefined.union(removed))
        for name in stale:
            if name in model.declarations:
                changed.setdefault(name, self.declarations[name].template)
        for name, template in changed.items():
            model._references.pop(name, None)
            model.declarations[name] = model._declare(template)
        if (relinked or is_resized) and (model._layout.plates or model._may_have_cycle(relinked)):
            model._validate_graph()
        return model

    @property
    def templates(self) -> Mapping[str, Template]:
        return self._templates

    @property
    def variable_index(self) -> VariableIndex:
        return self._layout.variable_index

    def list_children(self, names: Set[str]) -> list[str]:
        """The declared nodes that have one of these declared nodes as a parent."""
        return [
            name
            for name, template in (self._templates.items() if names else ())
            if not names.isdisjoint(
                (reference.name for group in self._references[name] for reference in group)
                if name in self._references
                else template.node.parents
            )
        ]

    def list_parent_groups(self, name: str, version: int) -> list[ParentGroup]:
        """What each parent of `versions[version]` of a declared node refers to."""
        if name not in self._references:
            return [ParentGroup(parent, 1) for parent in self._templates[name].node.parents]
        references = self._references[name][version]
        return [ParentGroup(reference.name, len(reference.offsets)) for reference in references]

    def resolve_parent(self, parent: str, template: Template, start: int) -> ParentGroup:
        """What `parent` would refer to from index `start` on. Raises ModelError if invalid."""
        reference = self._layout.parse_reference(parent, template, start)
        return ParentGroup(reference.name, len(reference.offsets))

    @lazy_property
    def variables(self) -> tuple[Variable, ...]:
        variables: list[Variable] = []
        for template in self._templates.values():
            variable, start = template.node.variable, len(variables)
            if template.plates:
                names = self.variable_index.names[start : start + template.instance_count]
                variables += [variable.copy_with(name=name) for name in names]
            else:
                variables.append(variable)
        return tuple(variables)

    @lazy_property
    def parents(self) -> list[list[int]]:
        parents: list[list[int]] = []
        for name, template in self._templates.items():
            if name not in self._references:
                parents.append([self._layout.offsets[parent] for parent in template.node.parents])
            elif not template.first:
                parents += next(self._resolve_versions(name)).parents.tolist()
            else:
                parents += [[]] * template.instance_count
                for _, indices, rows in self._resolve_versions(name):
                    for index, row in zip(indices.tolist(), rows.tolist(), strict=True):
                        parents[index] = row
        return parents

    def iter_instance_blocks(self) -> Iterator[InstanceBlock]:
        """`parents` as arrays, with one block for each version of a node that has instances."""
        offsets = self._layout.offsets
        for name, (template, bound, _) in self.declarations.items():
            if name in self._references:
                yield from self._resolve_versions(name)
            else:
                parents = [[offsets[parent] for parent in template.node.parents]]
                yield InstanceBlock(bound, np.array([offsets[name]]), np.array(parents, np.int64))

    @lazy_property
    def nodes(self) -> tuple[BaseNode, ...]:
        nodes = self.list_tied_nodes()
        for group in self.variable_index.groups.values():
            for index in group.indices:
                parents = tuple([self.variables[parent] for parent in self.parents[index]])
                nodes[index] = nodes[index].copy_with(
                    variable=self.variables[index],
                    parents=tuple([parent.name for parent in parents]),
                    parent_variables=parents,
                    origin=nodes[index].origin,
                )
        return tuple(nodes)

    def list_tied_nodes(self) -> list[BaseNode]:
        """For each variable, a bound node with its parameters, but perhaps another's names."""
        nodes: list[BaseNode] = []
        for template, bound, bound_first in self.declarations.values():
            instances = [bound] * template.instance_count
            if bound_first:
                for node, part in zip(bound_first, template.split_instances(), strict=False):
                    for instance in part.tolist():
                        instances[instance] = node
            nodes += instances
        return nodes

    def _resolve_versions(self, name: str) -> Iterator[InstanceBlock]:
        declaration, offset = self.declarations[name], self._layout.offsets[name]
        template = declaration.template
        shape = tuple(template.plates.values())
        for bound, references, instances in zip(
            declaration.bound_versions,
            self._references[name],
            template.split_instances(),
            strict=True,
        ):
            if len(instances):
                axes = (
                    np.unravel_index(instances, shape)
                    if len(shape) > 1
                    else [instances] * len(shape)
                )
                parents = resolve_references(references, axes, len(instances))
                yield InstanceBlock(bound, offset + instances, parents)

    def _declare(self, template: Template) -> Declaration:
        """Validate the parameters of one instance of each version."""
        node, templates = template.node, self._templates
        if not template.plates and all(
            parent in templates and parent not in self._layout.plates for parent in node.parents
        ):
            parents = tuple([templates[parent].node.variable for parent in node.parents])
            return _declare_bound(_bind_node(node, parents))

        axis = [plate == template.first_plate for plate in template.plates]
        versions, starts = template.versions, template.list_starts()
        references = self._references[node.name] = [
            self._parse_references(version.parents, template, start, stop)
            for version, start, stop in zip(versions, starts, [*starts[1:], None], strict=True)
        ]
        bound = [
            self._bind_instance(version, group, [start * is_first for is_first in axis])
            for version, group, start in zip(versions, references, starts, strict=True)
        ]
        template = template.with_versions(
            [version.adopt_parameters(item) for version, item in zip(versions, bound, strict=True)]
        )
        stems = {
            reference.name: self._layout.plates[reference.name]
            for version, group in zip(versions, references, strict=True)
            for parent, reference in zip(version.parents, group, strict=True)
            if reference.name in self._layout.plates and not INSTANCE_NAME.fullmatch(parent)
        }
        origin = Origin(template, stems)
        *bound_first, bound_node = (item.copy_with(origin=origin) for item in bound)
        return Declaration(template, bound_node, tuple(bound_first))

    def _bind_instance(
        self, node: BaseNode, references: list[ParentReference], plate_indices: list[int]
    ) -> BaseNode:
        groups = [self._list_parent_variables(item, plate_indices) for item in references]
        if not all(map(lt, plate_indices, self._templates[node.name].plates.values())):
            # A short plate keeps its later versions for resizing, but has no instances to name.
            groups = [
                [member.copy_with(name=f"{member.name} as {parent}") for member in group]
                for group, parent in zip(groups, node.parents, strict=True)
            ]
        variable = node.variable.copy_with(name=name_instance(node.name, plate_indices))
        names = [[parent.name for parent in group] for group in groups]
        instance = node.copy_with(variable=variable).expand_parents(names)
        return _bind_node(instance, tuple(itertools.chain.from_iterable(groups)))

    def _list_parent_variables(
        self, reference: ParentReference, plate_indices: list[int]
    ) -> list[Variable]:
        key = (id(reference), *plate_indices)  # the layout keeps each reference alive
        if (variables := self._parent_variables.get(key)) is None:
            variable = self._templates[reference.name].node.variable
            variables = self._parent_variables[key] = [
                variable.copy_with(name=self._layout.name_variable(reference.name, index))
                for index in reference.resolve(plate_indices)
            ]
        return variables

    def _parse_references(
        self, parents: Sequence[str], template: Template, start: int, stop: int | None
    ) -> list[ParentReference]:
        """The parents of the version that serves the indices `start:stop` of `first_plate`."""
        references, size = [], template.plates.get(template.first_plate, 1)
        instance_count = template.instance_count // size * max(1, len(range(size)[start:stop]))
        for parent in parents:
            references.append(self._layout.parse_reference(parent, template, start))
            self._size += instance_count * len(references[-1].offsets)
            check_unrolled_size(self._size)
        return references

    def _may_have_cycle(self, relinked: Sequence[BaseNode]) -> bool:
        """Without plates, a new cycle makes a node with new parents an ancestor of such a node."""
        pending = [parent for node in relinked for parent in node.parents]
        ancestors = set()
        while pending:
            if (name := pending.pop()) not in ancestors:
                ancestors.add(name)
                pending += self._templates[name].node.parents
        return any(node.name in ancestors for node in relinked)

    def _validate_graph(self) -> None:
        if self._layout.plates and is_provably_valid(self._templates, self._references):
            return
        names = self.variable_index.names
        if self._layout.plates:
            validate_names(names, _SUBJECT)
            for node in self.nodes:
                validate_names(node.parents, f"the parents of {node.name}")
        if cycle := [
            names[vertex] for vertex in find_cycle(self.parents, find_children(self.parents))
        ]:
            if len(cycle) > _MAX_CYCLE_NAMES:
                cycle[_MAX_CYCLE_NAMES - 1 :] = [f"({len(cycle) - _MAX_CYCLE_NAMES + 1:,} more)"]
            raise ModelError(f"the arcs form a cycle: {' -> '.join([*cycle, cycle[0]])}")


def _has_same_plates(template: Template, other: Template) -> bool:
    return [*template.plates.items()] == [*other.plates.items()]


def _has_same_parents(template: Template, other: Template) -> bool:
    return (
        template.node.parents == other.node.parents
        and template.first_plate == other.first_plate
        and [node.parents for node in template.first] == [node.parents for node in other.first]
    )


def _declare_bound(node: BaseNode) -> Declaration:
    return Declaration(Template(node, {}), node)


def create_continuous_parent_error(child: str, parent: str) -> ModelError:
    return ModelError(
        f"{child} has the continuous parent {parent}, but only a Gaussian can depend on a Gaussian;"
        f" replace {parent} with a Node that has interval states (edges=[...])"
    )


def _bind_node(node: BaseNode, parents: tuple[Variable, ...]) -> BaseNode:
    for parent in parents:
        if parent.kind is _CONTINUOUS and node.variable.kind is not _CONTINUOUS:
            raise create_continuous_parent_error(node.name, parent.name)
        if parent.kind is _UTILITY and node.variable.kind is not _UTILITY:
            raise ModelError(
                f"{node.name} has the utility {parent.name} as a parent, but only a utility can"
                f" depend on a utility; make {parent.name} a chance node, or remove the arc"
            )
    return node.bind(parents)
