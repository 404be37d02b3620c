"""The indices of a network's variables, and the references to the instances of its plates."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from operator import lt, mul
from typing import NamedTuple

import numpy as np

from sepset.errors import ModelError
from sepset.graph.dag import find_children, find_cycle, sort_topologically
from sepset.model.names import format_suggestion
from sepset.model.nodes import Template
from sepset.model.references import ParsedReference, parse_parent_reference
from sepset.model.variable_index import InstanceGroup, VariableIndex, name_instance
from sepset.runtime.array_types import Array

MAX_UNROLLED_SIZE = 10**7  # variables plus arcs that plates may create in one network
MAX_LAG = 100_000
INSTANCE_NAME = re.compile(r".+\[\d+\]")


class ParentReference(NamedTuple):
    """For the child with plate indices i, it means the variables `offsets + strides @ i`."""

    name: str  # of the declared node
    offsets: Array
    strides: Array
    lag: int = 0  # along the child's `first_plate`
    is_aligned: bool = True  # false for one fixed instance, or all instances along some plate

    def resolve(self, plate_indices: Sequence[int]) -> list[int]:
        shift = sum(map(mul, self.strides.tolist(), plate_indices))
        return [offset + shift for offset in self.offsets.tolist()]


class PlateLayout:
    """Depends only on the declared names and their plates, so most edits share it.

    Attributes:
        plates: Those of each node that is in one.
        offsets: The index of each declared node's first variable.
        instance_count: The number of variables in plates.
    """

    def __init__(self, templates: Mapping[str, Template]) -> None:
        self.plates = {name: plates for name, (_, plates, _, _) in templates.items() if plates}
        counts = {name: math.prod(plates.values()) for name, plates in self.plates.items()}
        self.instance_count = sum(counts.values())
        check_unrolled_size(self.instance_count)
        self._check_plate_sizes()
        offsets = itertools.accumulate((dict.fromkeys(templates, 1) | counts).values(), initial=0)
        self.offsets = dict(zip(templates, offsets, strict=False))
        groups = {
            name: InstanceGroup(
                range(self.offsets[name], self.offsets[name] + counts[name]), tuple(plates.values())
            )
            for name, plates in self.plates.items()
        }
        self.variable_index = VariableIndex(tuple(templates), groups)
        self._references: dict[tuple[object, ...], ParentReference] = {}  # siblings share them

    def name_variable(self, name: str, index: int) -> str:
        """The name of variable `index`, which is an instance of the declared node `name`."""
        instance, plate_indices = index - self.offsets[name], []
        for size in reversed(self.plates.get(name, {}).values()):
            instance, plate_index = divmod(instance, size)
            plate_indices.append(plate_index)
        return name_instance(name, plate_indices[::-1])

    def parse_reference(self, parent: str, template: Template, start: int) -> ParentReference:
        """`parent` in the version of `template` that begins at index `start` of `first_plate`."""
        key = (parent, start, template.first_plate, *template.plates)
        if (reference := self._references.get(key)) is None:
            reference = self._references[key] = self._build_reference(parent, template, start)
        return reference

    def _build_reference(self, parent: str, template: Template, start: int) -> ParentReference:
        child, strides = template.node.name, np.zeros(len(template.plates), np.int64)
        parsed = (
            ParsedReference(parent) if parent in self.plates else parse_parent_reference(parent)
        )
        if fixed := self._find_variable(parent):
            if parsed.lag > 1 and parsed.plate == template.first_plate:
                raise ModelError(f"the name {parent!r} reads as a lagged parent; rename that node")
            name, index = fixed
            return ParentReference(name, np.array([index]), strides, 0, name == parent)
        name, lagged, lag, is_last = parsed
        if name not in self.plates:
            known = [*self.plates, *self.variable_index.names[:10_000]]
            hint = format_suggestion(name, known, "variables")
            raise ModelError(f"{child} has the unknown parent {parent!r}{hint}")
        plates = self.plates[name]
        if is_last:
            if len(plates) > 1:
                raise ModelError(
                    f"{child} has the parent {parent!r}, but {name} is in nested plates"
                )
            last = self.variable_index.groups[name].indices[-1]
            return ParentReference(name, np.array([last]), strides, 0, is_aligned=False)
        if lagged and (lagged not in template.plates or lagged not in plates):
            raise ModelError(f"{child} has the parent {parent!r}, but they share no plate {lagged}")
        if lagged and lagged != template.first_plate:
            raise ModelError(
                f"the first instance of {child} cannot have the parent {parent!r}; give the plate"
                f" {lagged} a `first` version of {child} without it"
            )
        if lag > start:
            raise ModelError(
                f"{child} cannot have the parent {parent!r} at index {start} of the plate {lagged};"
                f" list the `first` versions of {child} in order, beginning with one without lags"
            )
        if lag > MAX_LAG:
            raise ModelError(
                f"{child} has the parent {parent!r}, but the longest lag is {MAX_LAG:,}"
            )

        offsets, stride = [self.offsets[name]], 1
        for plate, size in reversed(plates.items()):
            if plate in template.plates:
                strides[[*template.plates].index(plate)] = stride
                offsets = [offset - stride * lag * (plate == lagged) for offset in offsets]
            else:  # from outside a plate, a name means all of its instances
                offsets = [stride * index + offset for index in range(size) for offset in offsets]
            stride *= size
        return ParentReference(
            name, np.array(offsets), strides, lag, plates.keys() <= template.plates.keys()
        )

    def _find_variable(self, name: str) -> tuple[str, int] | None:
        """The declared name and the index of the one variable called `name`, if there is one."""
        if name in self.offsets and name not in self.plates:
            return name, self.offsets[name]
        groups = self.variable_index.groups if INSTANCE_NAME.fullmatch(name) else {}
        for stem, (indices, shape) in groups.items():
            if name.startswith(f"{stem}["):
                plate_indices = [*map(int, re.findall(r"\[(\d{1,9})\]", name[len(stem) :]))]
                is_valid = len(plate_indices) == len(shape) and all(map(lt, plate_indices, shape))
                if is_valid and name == name_instance(stem, plate_indices):
                    return stem, indices[np.ravel_multi_index(plate_indices, shape)]
        return None

    def _check_plate_sizes(self) -> None:
        sizes: dict[str, int] = {}
        for plates in self.plates.values():
            for plate, size in plates.items():
                if sizes.setdefault(plate, size) != size:
                    raise ModelError(
                        f"two plates are called {plate}, but their sizes differ:"
                        f" {sizes[plate]} and {size}"
                    )


def check_unrolled_size(size: int) -> None:
    if size > MAX_UNROLLED_SIZE:
        raise ModelError(f"the plates exceed the limit of {MAX_UNROLLED_SIZE:,} variables and arcs")


def resolve_references(
    references: Sequence[ParentReference], plate_indices: Sequence[Array], count: int
) -> Array:
    """The (count, parents) variable indices, given `count` instances' indices along each plate."""
    sizes = [len(reference.offsets) for reference in references]
    indices = np.empty((sum(sizes), count), np.int32)  # NumPy is slow along a short last axis
    if references:
        indices[:] = np.concatenate([reference.offsets for reference in references])[:, None]
        strides = np.array([reference.strides for reference in references]).repeat(sizes, axis=0)
        for axis, axis_indices in enumerate(plate_indices):
            is_uniform = (strides[:, axis] == strides[0, axis]).all()
            shifts = strides[: 1 if is_uniform else None, axis, None] * axis_indices
            indices += shifts.astype(np.int32)
    return indices.T


def is_provably_valid(
    templates: Mapping[str, Template], references_by_name: Mapping[str, list[list[ParentReference]]]
) -> bool:
    """Whether the templates alone rule out repeated names, repeated parents and cycles.

    Along aligned arcs a plate index never decreases, so a cycle of those has no lagged arc.
    """
    vertices = {name: vertex for vertex, name in enumerate(templates)}
    parents, unlagged_parents, unaligned_arcs = [], [], []
    for child, (name, template) in enumerate(templates.items()):
        references = [*itertools.chain.from_iterable(references_by_name.get(name, ()))]
        names = [reference.name for reference in references] or template.node.parents
        lagged = [reference.lag for reference in references] or [0] * len(names)
        unaligned = {reference.name for reference in references if not reference.is_aligned}
        is_repeated = template.plates and any(names.count(stem) > 1 for stem in unaligned)
        if "[" in name or is_repeated:
            return False
        parents.append([vertices[parent] for parent in names])
        unlagged_parents.append(
            [vertex for vertex, lag in zip(parents[-1], lagged, strict=True) if not lag]
        )
        unaligned_arcs += [(vertices[parent], child) for parent in unaligned]
    if find_cycle(unlagged_parents, find_children(unlagged_parents)):
        return False
    if not unaligned_arcs:
        return True
    children = find_children(parents)
    acyclic = {*sort_topologically(parents, children), *sort_topologically(children, parents)}
    return all(acyclic.intersection(arc) for arc in unaligned_arcs)
