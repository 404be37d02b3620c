"""Builds a plate from the nodes of a GeNIe dynamic network."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sepset.errors import FormatError, ModelError
from sepset.formats.common.delay_builder import PLATE_NAME
from sepset.formats.common.network_builder import NetworkBuilder
from sepset.formats.xdsl.temporal import ANCHOR, PLATE, TERMINAL, is_multi_attribute
from sepset.model.nodes import BaseNode
from sepset.model.plates import Plate
from sepset.model.references import format_lagged_reference
from sepset.model.variable import Variable


class TemporalBuilder(NetworkBuilder):
    """The nodes that are added as usual serve slice 0. Without any role, the network is static."""

    def __init__(self, create_error: Callable[[object, Any], FormatError]) -> None:
        super().__init__(create_error)
        self._roles: dict[str, str] = {}
        self._later_nodes: dict[str, list[BaseNode]] = {}  # by ascending order
        self._lagged_parents: dict[str, list[Variable]] = {}
        self._orders: dict[str, int] = {}  # the highest so far
        self._slice_count = 0

    def set_role(self, name: str, role: str) -> None:
        if role not in (PLATE, ANCHOR, TERMINAL):
            raise ModelError(
                f"{name} has dynamic={role!r}, but expected {PLATE!r}, {ANCHOR!r} or {TERMINAL!r}"
            )
        self._roles[name] = role

    @contextmanager
    def define_later_slices(
        self, name: str, temporal_parents: Sequence[str], order: str
    ) -> Iterator[list[Variable]]:
        """Yield the family of `name` from slice `order` on, for the node that is added inside.

        Orders must ascend. The parents of the lower orders precede `temporal_parents`.
        """
        if not re.fullmatch(r"[1-9][0-9]{0,4}", order):
            raise ModelError(f"{name} has the order {order!r}, but expected 1 to 99,999")
        for member in (name, *temporal_parents):
            if self._roles.get(member) != PLATE:
                raise ModelError(f"{member} is in <dynamic>, but is not a node of the plate")
        if self._orders.get(name) == int(order):
            raise ModelError(f"{name} has two tables of order {order}")
        first = self._nodes.pop(name)
        parents = [parent for parent in first.parents if self._roles.get(parent) != ANCHOR]
        *family, child = self.get_family(name, parents)
        lagged = self._lagged_parents.setdefault(name, [])
        for parent in self.get_family(name, temporal_parents)[:-1]:
            reference = format_lagged_reference(parent.name, PLATE_NAME, int(order))
            lagged.append(parent.copy_with(name=reference))
        location, later_nodes = self._node_locations[name], self._later_nodes.setdefault(name, [])
        previous_order, self._orders[name] = self._orders.get(name, 0), int(order)
        if not temporal_parents and previous_order + 1 < int(order):
            raise ModelError(f"the table of order {order} of {name} has no temporal parents")
        if not previous_order and int(order) > 1 and len(parents) < len(first.parents):
            raise ModelError(f"{name} has an anchor as parent, so it needs a table of order 1")
        yield [*family, *lagged, child]
        later_nodes.append(self._nodes[name])
        self._nodes[name] = first
        self._node_locations[name] = location

    def check_roles(self, slice_count: str) -> None:
        """Validate the arcs between the roles, and the `numslices` of <dynamic>."""
        if not self._roles:
            return
        for name, node in self._nodes.items():
            self.location, role = self._node_locations[name], self._roles.get(name)
            if role == PLATE and not re.fullmatch(r"[1-9][0-9]{0,8}", slice_count.strip()):
                raise ModelError(
                    f"{name} is a temporal node, so <dynamic> needs a positive numslices"
                )
            for parent in node.parents:
                parent_role = self._roles.get(parent)
                if parent_role in (PLATE, TERMINAL) and role not in (parent_role, TERMINAL):
                    raise ModelError(
                        f"{name} has the {parent_role} node {parent} as parent, so it needs"
                        f" dynamic={parent_role!r}"
                    )
                if (parent_role, role) == (ANCHOR, PLATE) and name not in self._later_nodes:
                    raise ModelError(
                        f"{name} has the anchor {parent} as parent, but no table for later slices"
                    )
        if PLATE in self._roles.values():
            self._slice_count = int(slice_count)

    def _list_items(self) -> list[BaseNode | Plate]:
        """One plate for each node keeps the file's order. Plates of one name share their index."""
        if not self._roles:
            return super()._list_items()
        return [self._make_item(self._nodes[name]) for name in self.declarations]

    def _make_item(self, node: BaseNode) -> BaseNode | Plate:
        if later := self._later_nodes.get(node.name):
            return Plate(PLATE_NAME, self._slice_count, later[-1:], first=[node, *later[:-1]])
        if self._roles.get(node.name) == PLATE:
            return Plate(PLATE_NAME, self._slice_count, [node])
        if is_multi_attribute(node):  # it sums a parent over all slices
            return node
        parents = [
            f"{parent}[-1]" if self._roles.get(parent) == PLATE else parent
            for parent in node.parents
        ]
        return node.copy_with(parents=tuple(parents))
