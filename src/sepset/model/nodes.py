"""The base class of all nodes, the node with a full CPT, and the template of a plate's node."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.errors import ModelError
from sepset.model.cpt_validation import build_table_array, copy_values, normalise_rows
from sepset.model.intervals import ClosedEnd
from sepset.model.names import validate_names
from sepset.model.parameter_grid import ParameterGrid
from sepset.model.references import find_max_lag
from sepset.model.variable import Edges, Variable, get_shape
from sepset.support.formatting import DisplayTable, escape_unprintable
from sepset.support.immutable import Floats, Immutable
from sepset.support.pickling import Picklable, State, restore_arrays

TableLike = ArrayLike | Mapping[Any, Any]

_MAX_REPR_ROWS, _MAX_REPR_COLUMNS = 64, 16


class Template(NamedTuple):
    """A declared node, and the plates that repeat it.

    Along `first_plate`, each of `versions` takes over at the first index at which its parents
    exist, and at least one index after the version before it.
    """

    node: "BaseNode"
    plates: dict[str, int]  # name to size, outermost first
    first: "tuple[BaseNode, ...]" = ()  # replace `node` at the first indices of `first_plate`
    first_plate: str = ""

    @property
    def instance_count(self) -> int:
        return math.prod(self.plates.values())

    @property
    def versions(self) -> "tuple[BaseNode, ...]":
        return (*self.first, self.node)

    def list_starts(self) -> list[int]:
        """For each of `versions`, the index of `first_plate` at which it takes over."""
        starts = [0]
        for node in self.versions[1:]:
            starts.append(max(starts[-1] + 1, find_max_lag(node.parents, self.first_plate)))
        return starts

    def split_instances(self) -> list[NDArray[np.int64]]:
        """For each of `versions`, its instances as flat indices in row-major order."""
        instances = np.arange(self.instance_count, dtype=np.int64)
        if not self.first:
            return [instances]
        grid = instances.reshape(tuple(self.plates.values()))
        outer_axes = (slice(None),) * [*self.plates].index(self.first_plate)
        bounds = itertools.pairwise([*self.list_starts(), None])
        return [grid[(*outer_axes, slice(start, stop))].ravel() for start, stop in bounds]

    def list_instances(self) -> list[list[int]]:
        if not self.plates:
            return [[0]]
        return [part.tolist() for part in self.split_instances()]

    def list_first_nodes(self, count: int) -> "list[BaseNode]":
        """The version at each of the first `count` indices, whatever the plate's size."""
        starts, versions = self.list_starts(), self.versions
        return [versions[bisect_right(starts, index) - 1] for index in range(count)]

    def with_versions(self, versions: "Sequence[BaseNode]") -> Self:
        return self._replace(node=versions[-1], first=tuple(versions[:-1]))

    def with_first_nodes(self, nodes: "Sequence[BaseNode]", plate: str) -> Self:
        """A template that has `nodes[i]` at index i of `plate`, and `node` from there on.

        A run of one node becomes one version where the next version's lag implies its length.
        """
        first: list[BaseNode] = []
        successor, successor_start = self.node, len(nodes)
        for index in reversed(range(len(nodes))):
            is_implied = find_max_lag(successor.parents, plate) == successor_start
            if not (index and nodes[index - 1] is nodes[index] and is_implied):
                successor, successor_start = nodes[index], index
                first.append(successor)
        return self._replace(first=tuple(first[::-1]), first_plate=plate if first else "")

    def get_state(self) -> State:
        first = self.first[0] if len(self.first) == 1 else list(self.first) or None
        plates = {"plates": self.plates, "first": first, "first_plate": self.first_plate}
        return {"node": self.node, **(plates if self.plates else {})}

    @classmethod
    def from_state(cls, state: State) -> Self:
        if "plates" not in state:
            return cls(state["node"], {})
        first = state["first"] or []
        first = tuple(first) if isinstance(first, list) else (first,)
        return cls(state["node"], state["plates"], first, state["first_plate"])


class Origin(NamedTuple):
    """What the instances of a template need for a new network to tie them again."""

    template: Template
    parent_plates: dict[str, dict[str, int]]  # the plates of each plate node that it has as parent


class BaseNode(Picklable, Immutable):
    """A variable, the names of its parents, and its conditional distribution.

    Full validation needs the parents' states, so a network holds copies that are bound to them.
    """

    variable: Variable
    parents: tuple[str, ...]
    label: str
    position: tuple[float, float] | None
    parent_variables: tuple[Variable, ...]  # once bound
    table: Floats  # once bound, of shape (*parents, states)
    origin: Origin | None = None  # of an unmodified instance of a template

    # The attributes that hold the parameters: arrays, or before `bind` also dicts of arrays.
    _parameter_names: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        variable: Variable,
        parents: Iterable[str],
        label: str,
        position: Sequence[float] | None,
    ) -> None:
        name = variable.name
        if not isinstance(label, str):
            raise ModelError(f"the label of {name} must be a string, got {label!r}")
        self.__dict__.update(
            variable=variable,
            parents=validate_names(
                [parents] if isinstance(parents, str) else parents, f"the parents of {name}"
            ),
            label=label,
            position=None if position is None else validate_position(position, name),
        )

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def states(self) -> tuple[str, ...]:
        return self.variable.states

    @property
    def is_discrete(self) -> bool:
        return self.variable.is_discrete

    @property
    def edges(self) -> tuple[float, ...] | None:
        return self.variable.edges

    @property
    def closed(self) -> ClosedEnd | None:
        return self.variable.closed

    @property
    def values(self) -> tuple[float, ...] | None:
        return self.variable.values

    def untie(self) -> Self:
        """Detach an instance of a plate's node from its plate.

        Returns:
            A copy that a new network treats as an ordinary node, with parameters of its own.
        """
        return self.copy_with()

    def copy_with(self, **changes: object) -> Self:
        """A copy with these attributes replaced, without validation. It has no `origin`."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, **changes)
        if self.origin is not None and "origin" not in changes:
            del copy.__dict__["origin"]
        return copy

    def bind(self, parents: tuple[Variable, ...]) -> Self:
        """A copy whose parameters are validated against these parents."""
        raise NotImplementedError

    def expand_parents(self, groups: Sequence[Sequence[str]]) -> Self:
        """A copy in which each parent is replaced by its group of plate instances."""
        parents = [parent for group in groups for parent in group]
        return self.copy_with(parents=validate_names(parents, f"the parents of {self.name}"))

    def adopt_parameters(self, bound: Self) -> Self:
        """A copy of this declared node with the validated parameters of one of its instances."""
        return self.copy_with(**{name: getattr(bound, name) for name in self._parameter_names})

    def count_free_parameters(self) -> int:
        """The number of free parameters of a bound node."""
        raise NotImplementedError

    def build_parameter_grid(self) -> ParameterGrid | None:
        """The parameters of a bound node for display, or None if it has none in a table."""
        if (table := self.__dict__.get("table")) is None:
            return None
        if not self.is_discrete:
            columns = [self.variable.kind.value]
            return ParameterGrid.from_array("", self.parent_variables, columns, table[..., None])
        return ParameterGrid.from_array("", self.parent_variables, self._label_states(), table)

    def __repr__(self) -> str:
        return self._format_text(_MAX_REPR_ROWS, _MAX_REPR_COLUMNS)

    def __str__(self) -> str:
        return self._format_text(math.inf, math.inf)

    def _repr_html_(self) -> str | None:
        if (display := self._build_display(_MAX_REPR_ROWS, _MAX_REPR_COLUMNS)) is None:
            return None
        title, table = display
        return DisplayTable([title], []).to_html() + table.to_html()

    def _format_text(self, max_rows: float, max_columns: float) -> str:
        if display := self._build_display(max_rows, max_columns):
            return f"{escape_unprintable(display[0])}\n{display[1].to_text()}"
        states = f", {list(self.states)}" if self.is_discrete else ""
        parents = f", parents={list(self.parents)}" if self.parents else ""
        return f"{type(self).__name__}({self.name!r}{states}{parents})"

    def _build_display(
        self, max_rows: float, max_columns: float
    ) -> tuple[str, DisplayTable] | None:
        """A title and a table, if the node is bound."""
        if "parent_variables" not in self.__dict__ or not (grid := self.build_parameter_grid()):
            return None
        title = f"{type(self).__name__} {self.name}" + (f" ({self.label})" if self.label else "")
        title += f": {grid.title}" if grid.title else ""
        return title, grid.format_table(max_rows, max_columns)

    def _label_states(self) -> Sequence[str]:
        """The states, each with its declared interval or value unless its name shows that."""
        numbers = self.variable.numeric_states
        if numbers is None or numbers == Variable(self.name, self.states).numeric_states:
            return self.states
        return [f"{state} {item}" for state, item in zip(self.states, numbers.items, strict=True)]

    def _get_state(self) -> State:
        names = ("variable", "parents", "label", "position", "parent_variables")
        state = {name: self.__dict__.get(name) for name in (*names, *self._parameter_names)}
        if self.origin is not None:
            template, parent_plates = self.origin
            state["template"] = {**template.get_state(), "parent_plates": parent_plates}
        return state

    def _set_state(self, state: State) -> None:
        attributes = self.__dict__
        attributes |= {name: state[name] for name in ("variable", "parents", "label", "position")}
        attributes |= {name: restore_arrays(state[name]) for name in self._parameter_names}
        if state["parent_variables"] is not None:
            attributes["parent_variables"] = state["parent_variables"]
        if template := state.get("template"):
            attributes["origin"] = Origin(Template.from_state(template), template["parent_plates"])


class Node(BaseNode):
    """A discrete variable with a conditional probability table (CPT).

    Args:
        name: The name of the variable.
        states: Its states in order.
        parents: The names of its parents.
        table: A dict keyed by the parents' states (tuples or nested dicts for several parents), a
            list of rows with the last parent changing fastest, or an array. In a network it is a
            read-only array of shape (*parents, states).
        edges: Makes the states intervals, as in `Variable`.
        closed: The end of an interval that holds a shared edge: "lower" or "upper".
        values: A number for each state.
        label: A description for display.
        position: The (x, y) coordinates in a drawing.

    Raises:
        ModelError: An argument is malformed. The network validates the table's shape and sums.

    >>> Node("Fever", ["high", "none"], parents=["Flu"], table={"yes": [.9, .1], "no": [.1, .9]})
    Node('Fever', ['high', 'none'], parents=['Flu'])
    """

    _parameter_names = ("table",)

    def __init__(
        self,
        name: str,
        states: Iterable[object] | Variable,
        parents: Iterable[str] = (),
        table: TableLike | None = None,
        *,
        edges: Edges | None = None,
        closed: ClosedEnd | None = None,
        values: Iterable[float] | None = None,
        label: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        variable = Variable.make_discrete(name, states, edges, closed, values)
        super().__init__(variable, parents, label, position)
        if table is None:
            raise ModelError(f"{name} has no table of probabilities; give it as table=")
        self.__dict__["table"] = copy_values(table, f"the table of {name}")

    def bind(self, parents: tuple[Variable, ...]) -> Self:
        family, subject = (*parents, self.variable), f"the table of {self.name}"
        table = normalise_rows(build_table_array(self.table, family, subject), family, subject)
        return self.copy_with(table=table, parent_variables=parents)

    def count_free_parameters(self) -> int:
        return math.prod(get_shape(self.parent_variables)) * (len(self.states) - 1)


def validate_position(position: Sequence[float], name: str) -> tuple[float, float]:
    try:
        x, y = map(float, position)
        if math.isfinite(x + y):
            return x, y
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"the position of {name} must be two numbers, got {position!r}")
