"""A dynamic network's variables as the columns of a sequence, and their encoding as a chain."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.api import chains
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode
from sepset.model.time_structure import TimeStructure
from sepset.model.variable import Variable
from sepset.model.variable_index import name_instance
from sepset.support.immutable import lazy_property

_INSTANCE_NAME = re.compile(r"([^\[]+)((?:\[(?:0|[1-9][0-9]{0,8})\])+)")
_MAX_ORDER = 64  # each first slice has a transition operator of its own
MAX_KNOWN_INSTANCES = 2**14
_MAX_CACHED_LAYOUTS, _MAX_CACHED_COLUMNS = 32, 256

# The declared name, the column, the slice and the variable. A NamedTuple is slower to unpack.
Instance: TypeAlias = tuple[str, int, int, Variable]

# Layouts are immutable and each dict operation is atomic, so threads need no lock.
_layouts: dict[Hashable, chains.ChainLayout] = {}


class NodeColumns(NamedTuple):
    """The columns of one declared node, in row-major order of its plates other than time."""

    variable: Variable
    columns: range
    other_sizes: tuple[int, ...]
    time_axis: int | None  # among its plates; None outside the time plate

    def get_shape(self, slice_count: int) -> tuple[int, ...]:
        axis, sizes = self.time_axis, self.other_sizes
        return sizes if axis is None else (*sizes[:axis], slice_count, *sizes[axis:])

    def locate(self, indices: Sequence[int]) -> tuple[int, int]:
        """The column and the slice of an instance. One outside the time plate is in slice 0."""
        others, offset = list(indices), 0
        slice_index = 0 if self.time_axis is None else others.pop(self.time_axis)
        for index, size in zip(others, self.other_sizes, strict=True):
            offset = offset * size + index
        return self.columns[offset], slice_index

    def stack_columns(self, arrays: Sequence[Any]) -> Any:
        """An array with an axis for each plate, from each column's array by slice."""
        stacked = arrays[0][None] if len(arrays) == 1 else np.array(arrays)
        stacked = stacked.reshape(*self.other_sizes, *arrays[0].shape)
        if self.time_axis is None:
            return stacked.take(0, axis=len(self.other_sizes))
        return (
            np.moveaxis(stacked, len(self.other_sizes), self.time_axis)
            if self.other_sizes
            else stacked
        )


class SequenceModel:
    """Has a column for each variable of a slice or outside the time plate, at any plate size.

    Attributes:
        nodes: By the name of each declared node, in the network's order.
        known_instances: By name, a bounded cache of the results of `resolve_instance`.
    """

    def __init__(self, structure: TimeStructure, declarations: Sequence[Any]) -> None:
        self.structure, self.plate = structure, structure.plate
        self._declarations = declarations
        self.nodes: dict[str, NodeColumns] = {}
        self.names: list[str] = []
        self.is_temporal: list[bool] = []
        self.known_instances: dict[str, Instance] = {}
        for (node, plates, *_), *_ in declarations:
            sizes = tuple([size for plate, size in plates.items() if plate != self.plate])
            columns = range(len(self.names), len(self.names) + math.prod(sizes))
            axis = [*plates].index(self.plate) if self.plate in plates else None
            self.nodes[node.name] = NodeColumns(node.variable, columns, sizes, axis)
            self.names += (
                [name_instance(node.name, item) for item in np.ndindex(sizes)]
                if sizes
                else [node.name]
            )
            self.is_temporal += [axis is not None] * len(columns)

    @lazy_property
    def variables(self) -> list[Variable]:
        """One for each column."""
        return [
            node.variable.copy_with(name=self.names[column])
            for node in self.nodes.values()
            for column in node.columns
        ]

    @lazy_property
    def chain(self) -> "ChainEncoding | None":
        """None unless the slices fold into a Markov chain with few enough states."""
        structure = self.structure
        if structure.terminal or structure.order > _MAX_ORDER:
            return None
        if any(getattr(declared.bound, "weights", None) for declared in structure.temporal):
            return None  # known without expanding the slices
        nodes = [node for declaration in self._declarations for node in declaration.bound_versions]
        if (layout := _layouts.get(key := self._describe_structure())) is None:
            layout = self._build_layout(nodes)
            if len(self.names) <= _MAX_CACHED_COLUMNS:
                if len(_layouts) >= _MAX_CACHED_LAYOUTS:
                    _layouts.clear()
                _layouts[key] = layout
        encoding = ChainEncoding(layout, nodes)
        return encoding if encoding.is_supported else None

    def find_instance(self, name: object, slice_count: int) -> tuple[str, int, int] | None:
        """The declared name, the column and the slice of the variable `name`, if there is one."""
        if not isinstance(name, str):
            return None
        stem, _, digits = name[:-1].partition("[")
        node = self.nodes.get(stem)
        if node and node.time_axis == 0 and not node.other_sizes and digits.isdecimal():
            index = int(digits[:10])  # the common case, without a regular expression
            is_valid = index < slice_count and name == f"{stem}[{index}]"
            return (stem, node.columns.start, index) if is_valid else None
        indices: list[int] = []
        if name not in self.nodes and (match := _INSTANCE_NAME.fullmatch(name)):
            name, indices = match[1], [*map(int, match[2][1:-1].split("]["))]
        if (node := self.nodes.get(name)) is None:
            return None
        shape = node.get_shape(slice_count)
        if len(indices) != len(shape) or not all(map(int.__lt__, indices, shape)):
            return None
        return name, *node.locate(indices)

    def resolve_instance(self, name: Any, slice_count: int) -> Instance | None:
        """`find_instance` with the variable, which results on the same network then share."""
        if (found := self.find_instance(name, slice_count)) is None:
            return None
        instance = (*found, self.nodes[found[0]].variable.copy_with(name=name))
        if len(self.known_instances) < MAX_KNOWN_INSTANCES:
            self.known_instances[name] = instance
        return instance

    def name_tied_instance(self, name: str) -> str:
        """The instance up to slice `order` with the parameters of `name`, or else `name`."""
        order = self.structure.order
        instance = self.find_instance(name, self.structure.slice_count)
        return self.name_variable(instance[1], order) if instance and instance[2] > order else name

    def name_variable(self, column: int, slice_index: int) -> str:
        """The network's name for a column's variable in one slice."""
        name, node = next(item for item in self.nodes.items() if column in item[1].columns)
        indices = (
            [*map(int, np.unravel_index(column - node.columns[0], node.other_sizes))]
            if node.other_sizes
            else []
        )
        if node.time_axis is not None:
            indices.insert(node.time_axis, slice_index)
        return name_instance(name, indices)

    def _describe_structure(self) -> Hashable:
        """All that the layout depends on, which excludes the parameters and the slice count."""
        return self.plate, *(
            (
                name,
                len(columns.variable.states),
                columns.other_sizes,
                (template.first_plate, *template.plates),
                tuple([node.parents for node in template.versions]),
            )
            for (name, columns), (template, _, _) in zip(
                self.nodes.items(), self._declarations, strict=True
            )
        )

    def _build_layout(self, bound_nodes: Sequence[BaseNode]) -> chains.ChainLayout:
        structure = self.structure
        columns = {name: column for column, name in enumerate(self.names)}
        parameter_indices = {id(node): index for index, node in enumerate(bound_nodes)}
        families: list[list[chains.Family]] = [[] for _ in columns]
        for items in (
            structure.static_nodes,
            *map(structure.get_slice, range(structure.order + 1)),
        ):
            for name, node, parents, _ in items:
                axes = tuple([(columns[parent], lag) for parent, lag in parents])
                families[columns[name]].append(chains.Family(axes, parameter_indices[id(node)]))
        variables = []
        for versions, is_temporal in zip(families, self.is_temporal, strict=True):
            while len(versions) > 1 and versions[-1] == versions[-2]:
                versions.pop()
            cardinality = len(bound_nodes[versions[0].parameter_index].states)
            variables.append(chains.ChainVariable(cardinality, not is_temporal, versions))
        return chains.ChainLayout(variables)


class ChainEncoding:
    """Variable i of the chain is column i. Its parameters are those of `bound_nodes`."""

    def __init__(self, layout: chains.ChainLayout, bound_nodes: list[BaseNode]) -> None:
        self.layout, self.bound_nodes = layout, bound_nodes

    @property
    def is_supported(self) -> bool:
        return self.layout.is_efficient and all(
            not isinstance(node, Gaussian) or (not node.weights and node.sd.all())
            for node in self.bound_nodes
        )

    @lazy_property
    def declared(self) -> chains.Chain:
        """The chain with the network's parameters."""
        return chains.Chain(self.layout, [*map(get_parameters, self.bound_nodes)])


def get_parameters(node: BaseNode) -> Any:
    return (node.mean, node.sd) if isinstance(node, Gaussian) else node.table
