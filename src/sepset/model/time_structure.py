"""A network as a dynamic Bayesian network: static nodes, time slices and terminal nodes."""

import itertools
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sepset.errors import ModelError
from sepset.graph.closure import find_closure
from sepset.graph.dag import find_children, sort_topologically
from sepset.model.names import format_suggestion
from sepset.model.nodes import BaseNode
from sepset.model.references import ParsedReference, parse_parent_reference
from sepset.model.unrolling import Declaration
from sepset.model.variable_index import name_instance
from sepset.support.formatting import format_list
from sepset.support.immutable import lazy_property


class SliceParent(NamedTuple):
    name: str  # of a `SliceNode`
    lag: int = 0  # 0 for the same slice, and for a static node


class SliceNode(NamedTuple):
    """One variable, named without its time index: X for X[t], and Z[2] for Z[t][2]."""

    name: str
    node: BaseNode  # bound, so with its parameters, but with the names of some instance
    parents: tuple[SliceParent, ...]  # one for each of `node.parent_variables`
    declared_name: str


class TimeStructure:
    """Built from the templates alone, so its cost does not depend on the number of slices.

    Attributes:
        plate: The name of the time plate.
        slice_count: Its size.
        static: The declarations outside the plate that do not descend from it.
        temporal: The declarations in the plate.
        terminal: The declarations outside the plate that descend from it.
        starts: The indices of the slices that differ from the one before, beginning with 0.
    """

    def __init__(self, declarations: Sequence[Declaration], plate: str) -> None:
        self.plate = plate
        self._declarations = {item.template.node.name: item for item in declarations}
        self.temporal = tuple(item for item in declarations if plate in item.template.plates)
        self.slice_count = self.temporal[0].template.plates[plate]
        vertices = {name: vertex for vertex, name in enumerate(self._declarations)}
        declared_parents = [*map(_list_parents, declarations)]
        parsed = {parent: self._parse(parent) for parent in set().union(*declared_parents)}
        parents = [[vertices[parsed[name][0].name] for name in names] for names in declared_parents]
        temporal = {vertices[item.template.node.name] for item in self.temporal}
        terminal = find_closure(temporal, find_children(parents)) - temporal
        self.terminal = tuple(declarations[vertex] for vertex in sorted(terminal))
        static = sorted({*range(len(declarations))} - temporal - terminal)
        self.static = tuple(declarations[vertex] for vertex in static)
        if terminal or any(fixed for _, fixed in parsed.values()):
            self._check_time_invariance()
        templates = [item.template for item in self.temporal if item.template.first_plate == plate]
        self.starts = sorted({0}.union(*(template.list_starts() for template in templates)))
        self._slices: dict[int, tuple[SliceNode, ...]] = {}

    @property
    def order(self) -> int:
        """The index of the first slice from which all are alike. No lag is longer."""
        return self.starts[-1]

    @lazy_property
    def static_nodes(self) -> tuple[SliceNode, ...]:
        """Parents come before their children."""
        return _sort_nodes([node for item in self.static for node in self._expand(item, 0)])

    @lazy_property
    def terminal_nodes(self) -> tuple[SliceNode, ...]:
        """Those that depend on no slice but the last, which is their lag 0. Parents come first."""
        excluded = {
            item.template.node.name
            for item in self.terminal
            if not all(map(self._is_last_or_timeless, _list_parents(item)))
        }
        kept = [item for item in self.terminal if item.template.node.name not in excluded]
        nodes = _sort_nodes([node for item in kept for node in self._expand(item, 0)])
        known = {node.name for node in (*self.static_nodes, *self.get_slice(0))}
        for node in nodes:
            if known.issuperset(parent.name for parent in node.parents):
                known.add(node.name)
        return tuple(node for node in nodes if node.name in known)

    @lazy_property
    def interface(self) -> Mapping[str, int]:
        """The variables that have a child in a later slice, with the longest lag of each."""
        lags: dict[str, int] = {}
        for node in itertools.chain.from_iterable(map(self.get_slice, self.starts)):
            for name, lag in node.parents:
                lags[name] = max(lag, lags.get(name, 0))
        return {node.name: lags[node.name] for node in self.get_slice(0) if lags.get(node.name)}

    def get_slice(self, index: int) -> tuple[SliceNode, ...]:
        """The nodes of slice `index`, which may exceed the plate's size. Parents come first."""
        start = self.starts[bisect_right(self.starts, index) - 1]
        if start not in self._slices:
            nodes = [node for item in self.temporal for node in self._expand(item, start)]
            self._slices[start] = _sort_nodes(nodes)
        return self._slices[start]

    def get_declared_name(self, parent: str) -> str:
        """The node that a declared parent refers to, such as X for X[t-1], X[-1] or X[3]."""
        return self._parse(parent)[0].name

    def name_instance(self, node: SliceNode, index: int) -> str:
        """The network's name for `node` in slice `index`, such as Z[7][2] for Z[2]."""
        indices = (
            index if isinstance(item, slice) else item for item in self.select_instances(node)
        )
        return name_instance(node.declared_name, indices)

    def select_instances(self, node: SliceNode) -> tuple[int | slice, ...]:
        """The index that picks `node` in every slice from an array over its declared plates."""
        plates = [*self._declarations[node.declared_name].template.plates]
        indices: list[int | slice] = [*_split_indices(node.name, node.declared_name)]
        if self.plate in plates:
            indices.insert(plates.index(self.plate), slice(None))
        return tuple(indices)

    def _parse(self, parent: str) -> tuple[ParsedReference, list[int] | None]:
        """A valid reference, with the declared name, and the indices of a fixed instance."""
        if parent in self._declarations:
            return ParsedReference(parent), None
        reference = parse_parent_reference(parent)
        if reference.is_last:
            (size,) = self._declarations[reference.name].template.plates.values()
            return reference, [size - 1]
        if reference.lag:
            return reference, None
        name = parent
        while name not in self._declarations:
            name = name.rpartition("[")[0]
        return ParsedReference(name), _split_indices(parent, name)

    def _is_last_or_timeless(self, parent: str) -> bool:
        reference, fixed = self._parse(parent)
        plates = [*self._declarations[reference.name].template.plates]
        if self.plate not in plates:
            return True
        return fixed is not None and fixed[plates.index(self.plate)] == self.slice_count - 1

    def _check_time_invariance(self) -> None:
        terminal = {item.template.node.name for item in self.terminal}
        for item in self.temporal:
            for parent in _list_parents(item):
                reference, fixed = self._parse(parent)
                is_temporal = self.plate in self._declarations[reference.name].template.plates
                if reference.name in terminal or (fixed and is_temporal):
                    raise ModelError(
                        f"the plate {self.plate} is not a sequence of like slices, because the"
                        f" parent {parent!r} of {item.template.node.name} depends on a fixed slice;"
                        f" use a lagged parent such as X[{self.plate}-1], or a static node"
                    )

    def _expand(self, declaration: Declaration, slice_index: int) -> Iterator[SliceNode]:
        """The instances of a declared node in one slice."""
        template = declaration.template
        name, starts = template.node.name, template.list_starts()
        sizes = {plate: size for plate, size in template.plates.items() if plate != self.plate}
        for indices in itertools.product(*map(range, sizes.values())):
            position = dict(zip(sizes, indices, strict=True))
            version = bisect_right(starts, position.get(template.first_plate, slice_index)) - 1
            parents = [
                member
                for parent in template.versions[version].parents
                for member in self._resolve(parent, position)
            ]
            bound = declaration.bound_versions[version]
            yield SliceNode(name_instance(name, indices), bound, tuple(parents), name)

    def _resolve(self, parent: str, position: Mapping[str, int]) -> Iterator[SliceParent]:
        """The variables that `parent` means for a child at `position` in the other plates."""
        (name, lagged, lag, _), fixed = self._parse(parent)
        axes: list[Sequence[int]] = []
        for axis, (plate, size) in enumerate(self._declarations[name].template.plates.items()):
            if plate == self.plate:
                continue
            if fixed or plate in position:
                axes.append([fixed[axis] if fixed else position[plate] - lag * (plate == lagged)])
            else:
                axes.append(range(size))
        for indices in itertools.product(*axes):
            yield SliceParent(name_instance(name, indices), lag * (lagged == self.plate))


def build_time_structure(
    declarations: Sequence[Declaration], plate: str | None = None
) -> TimeStructure:
    """The structure along `plate`. Raises ModelError if it is unknown, ambiguous or irregular.

    By default that is the plate with lags, else the one with `first` nodes, else the only one.
    """
    templates = [item.template for item in declarations if item.template.plates]
    plates = dict.fromkeys(name for template in templates for name in template.plates)
    if not plates:
        raise ModelError(
            "the network has no time slices; put the nodes that repeat in a Plate, with lagged"
            " parents such as 'X[t-1]'"
        )
    if plate is not None:
        if plate not in plates:
            hint = format_suggestion(plate, plates, "plates")
            raise ModelError(f"there is no plate {plate!r}{hint}")
        return TimeStructure(declarations, plate)
    with_first = dict.fromkeys(template.first_plate for template in templates if template.first)
    candidates = list_lagged_plates(declarations) or [*(with_first or plates)]
    if len(candidates) > 1:
        raise ModelError(
            f"the plates {format_list(candidates)} could each be time; time must be the only plate"
            " with lagged parents, or the only one with `first` nodes"
        )
    return TimeStructure(declarations, candidates[0])


def find_time_structure(declarations: Sequence[Declaration]) -> TimeStructure | None:
    """The structure if exactly one plate has lags and its slices are alike, and else None."""
    if len(plates := list_lagged_plates(declarations)) != 1:
        return None
    try:
        return TimeStructure(declarations, plates[0])
    except ModelError:
        return None


def list_lagged_plates(declarations: Sequence[Declaration]) -> list[str]:
    lagged = (
        item.template.first_plate
        for item in declarations
        if item.template.first
        and any(
            parse_parent_reference(parent).plate == item.template.first_plate
            for parent in _list_parents(item)
        )
    )
    return [*dict.fromkeys(lagged)]


def _list_parents(declaration: Declaration) -> list[str]:
    return [parent for node in declaration.template.versions for parent in node.parents]


def _split_indices(instance: str, name: str) -> list[int]:
    return [int(index) for index in instance[len(name) + 1 : -1].split("][") if index]


def _sort_nodes(nodes: Sequence[SliceNode]) -> tuple[SliceNode, ...]:
    vertices = {SliceParent(node.name): vertex for vertex, node in enumerate(nodes)}
    parents = [[vertices[item] for item in node.parents if item in vertices] for node in nodes]
    order = sort_topologically(parents, find_children(parents))
    if len(order) < len(nodes):  # a plate that is too short has hidden it from validation
        names = (nodes[vertex].name for vertex in sorted({*range(len(nodes))}.difference(order)))
        raise ModelError(f"the arcs within a slice form a cycle among {format_list(names)}")
    return tuple(nodes[vertex] for vertex in order)
