"""Builds a plate from one time slice whose nodes have earlier copies of variables as parents."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sepset.errors import FormatError, ModelError
from sepset.formats.common.network_builder import NetworkBuilder
from sepset.model.nodes import BaseNode
from sepset.model.plates import Plate
from sepset.model.references import format_lagged_reference

PLATE_NAME = "t"
MAX_DELAY = 1000  # a node has a version for each slice up to its longest delay


class Delayed(NamedTuple):
    """A variable, `lag` slices earlier."""

    name: str
    lag: int


class DelayBuilder(NetworkBuilder):
    """A clone is a static node for a time before slice 0. Later slices use its source instead.

    Attributes:
        clones: What each clone stands for, by its name.
        temporal_names: The nodes that are in every slice. With none, the network is static.
    """

    def __init__(
        self, create_error: Callable[[object, Any], FormatError], slice_count: int | None
    ) -> None:
        super().__init__(create_error)
        self.clones: dict[str, Delayed] = {}
        self.temporal_names: set[str] = set()
        self._slice_count = slice_count

    def declare_clone(
        self, name: str, source: str, label: str = "", position: list[float] | None = None
    ) -> None:
        """Declare `name` as `source`, which may itself be a clone, one slice earlier."""
        [variable] = self.get_family(source, ())
        self._declare(variable.copy_with(name=name), label, position)
        source, lag = self.clones.get(source, (source, 0))
        if lag >= MAX_DELAY:
            raise ModelError(f"a delay of {source} exceeds the limit of {MAX_DELAY:,} slices")
        self.clones[name] = Delayed(source, lag + 1)

    def _list_items(self) -> list[BaseNode | Plate]:
        if not self.temporal_names:
            return super()._list_items()
        if self._slice_count is None:
            self.location = self.declarations[min(self.temporal_names)].location
            raise ModelError(
                "this is a dynamic network, and the file does not state its number of time slices;"
                " pass slices=N to load, or run: sepset convert FILE model.toml --slices N"
            )
        clone_names = {delayed: name for name, delayed in self.clones.items()}
        items: list[BaseNode | Plate] = []
        for name in self.declarations:
            node, self.location = self._nodes[name], self._node_locations[name]
            if name in self.temporal_names:
                *first, last = self._list_versions(node, clone_names)
                items.append(Plate(PLATE_NAME, self._slice_count, [last], first=first))
            elif parents := self.temporal_names.intersection(node.parents):
                raise ModelError(f"the temporal clone {name} cannot depend on {min(parents)}")
            else:
                items.append(node)
        return items

    def _list_versions(self, node: BaseNode, clone_names: dict[Delayed, str]) -> list[BaseNode]:
        def name_parent(parent: str, index: int) -> str:
            source, lag = self.clones.get(parent, (parent, 0))
            if lag > index:
                return clone_names[Delayed(source, lag - index)]
            return format_lagged_reference(source, PLATE_NAME, lag) if lag else parent

        lags = [self.clones[parent].lag for parent in node.parents if parent in self.clones]
        return [
            node.copy_with(parents=tuple([name_parent(parent, index) for parent in node.parents]))
            for index in range(max(lags, default=0) + 1)
        ]
