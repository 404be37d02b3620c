"""The mapping between a network's variable names and their indices."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sepset.errors import UnknownName
from sepset.model.names import Names, list_names, make_unknown_variable_error
from sepset.support.immutable import lazy_property

_INSTANCE_NAME = re.compile(r"([^\[]+)((?:\[\d{1,9}\])+)")


class InstanceGroup(NamedTuple):
    """The instances of one node of a plate. They are contiguous, in row-major order."""

    indices: range
    shape: tuple[int, ...]  # the sizes of the enclosing plates, outermost first


class VariableIndex:
    """Resolves names, including those of plates' nodes, to indices. It is never mutated."""

    def __init__(self, declared_names: Sequence[str], groups: Mapping[str, InstanceGroup]) -> None:
        self._declared_names = declared_names
        self.groups = groups  # by the name of the plate's node, such as X for X[0], X[1], ...
        self.count = len(declared_names) + sum(len(group.indices) - 1 for group in groups.values())

    @lazy_property
    def names(self) -> tuple[str, ...]:
        names: list[str] = []
        for name in self._declared_names:
            is_plated = name in self.groups
            names += _name_instances(name, self.groups[name].shape) if is_plated else [name]
        return tuple(names)

    @lazy_property
    def all_groups(self) -> Mapping[str, InstanceGroup]:
        """`groups`, and each complete run of untied instances, as `do` can leave them."""
        groups, last_names = dict(self.groups), {}
        for name in self._declared_names:
            if name[-1] == "]" and (match := _INSTANCE_NAME.fullmatch(name)):
                last_names[match[1]] = match
        for stem, match in last_names.items():
            shape = tuple([int(index) + 1 for index in match[2][1:-1].split("][")])
            stop = self.indices[match[0]] + 1
            start = stop - math.prod(shape)
            is_free = start >= 0 and stem not in self.indices
            if is_free and [*self.names[start:stop]] == _name_instances(stem, shape):
                groups.setdefault(stem, InstanceGroup(range(start, stop), shape))
        return groups

    @lazy_property
    def indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def get_index(self, name: str) -> int:
        """The index of one variable. Raises UnknownName for any other name."""
        try:
            return self.indices[name]
        except (KeyError, TypeError):
            raise make_unknown_name_error(name, self.names, self.groups) from None

    def iter_unplated(self) -> Iterator[tuple[str, int]]:
        """The names and indices of the variables outside plates, without naming any instance."""
        index = 0
        for name in self._declared_names:
            if name in self.groups:
                index += len(self.groups[name].indices)
            else:
                yield name, index
                index += 1

    def get_names(self, indices: Iterable[int]) -> tuple[str, ...]:
        return tuple([self.names[index] for index in indices])

    def expand(self, names: Names) -> list[int]:
        """The indices of these variables. The name of a plate's node gives all its instances."""
        listed = list_names(names)
        try:
            return [self.indices[name] for name in listed]
        except (KeyError, TypeError):
            indices: list[int] = []
            for name in listed:
                group = self.all_groups.get(name) if isinstance(name, str) else None
                indices += group.indices if group else [self.get_index(name)]
            return indices


def name_instance(name: str, plate_indices: Iterable[int]) -> str:
    return name + "".join([f"[{index}]" for index in plate_indices])


def _name_instances(name: str, shape: Iterable[int]) -> list[str]:
    instances = [name]
    for size in shape:
        instances = [f"{stem}[{index}]" for stem in instances for index in range(size)]
    return instances


def make_unknown_name_error(
    name: object, known: Iterable[str], groups: Mapping[str, InstanceGroup]
) -> UnknownName:
    """The error for a name that is not among the `known` variables, with a plate-aware hint."""
    if isinstance(name, str) and name in groups:
        first = name_instance(name, [0] * len(groups[name].shape))
        return UnknownName(f"{name} is in a plate; here, name one instance, such as {first}")
    stem = str(name).partition("[")[0]
    if stem in groups:
        last = name_instance(stem, [size - 1 for size in groups[stem].shape])
        return UnknownName(f"there is no variable {name!r}; the last instance of {stem} is {last}")
    outside_plates = [other for other in known if other.partition("[")[0] not in groups]
    return make_unknown_variable_error(name, [*outside_plates, *groups])
