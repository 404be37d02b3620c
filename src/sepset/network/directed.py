"""The base class of Bayesian networks and influence diagrams."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from sepset.errors import ModelError
from sepset.graph.bayes_ball import BayesBallGraph
from sepset.model import edits
from sepset.model.names import merge_findings
from sepset.model.nodes import BaseNode, TableLike, Template
from sepset.model.plates import Plate, collect_templates
from sepset.model.state_matching import align_bound_nodes
from sepset.model.tying import restore_plates
from sepset.model.unrolling import Declaration, UnrolledModel
from sepset.model.variable import Variable
from sepset.network.arcs import add_arc, remove_arc
from sepset.network.base import BaseNetwork
from sepset.runtime.garbage_collection import pause_garbage_collection
from sepset.support.deferred import DeferredMapping
from sepset.support.formatting import DisplayTable, format_omission_note, format_quantity
from sepset.support.immutable import lazy_property
from sepset.support.pickling import State

if TYPE_CHECKING:
    from sepset.model.time_structure import TimeStructure

Metadata: TypeAlias = Mapping[str, Mapping[str, str]]  # by format, then by node; "" is the network


class DirectedNetwork(BaseNetwork):
    """Nodes and plates that form a directed acyclic graph. Each edit returns a new network."""

    metadata: Metadata
    _model: UnrolledModel

    def __init__(
        self,
        nodes: Iterable[BaseNode | Plate],
        *,
        name: str = "",
        description: str = "",
        metadata: Metadata | None = None,
    ) -> None:
        templates = collect_templates(nodes)
        with pause_garbage_collection():
            model = UnrolledModel(restore_plates(align_bound_nodes(templates, {}), {}))
        self._initialise(model, name=name, description=description, metadata=metadata)
        self._check_nodes(model.declarations.values())

    @lazy_property
    def declarations(self) -> tuple[Declaration, ...]:
        """One for each declared node, so plates are not unrolled."""
        return tuple(self._model.declarations.values())

    @lazy_property
    def time_structure(self) -> "TimeStructure | None":
        """The slices of a dynamic network, for use inside the package. None for any other."""
        if not any(self._model.templates[name].first for name in self.variable_index.groups):
            return None
        from sepset.model.time_structure import find_time_structure

        return find_time_structure(self.declarations)

    @property
    def nodes(self) -> tuple[BaseNode, ...]:
        """One node for each variable, with plates unrolled."""
        return self._model.nodes

    @property
    def scope(self) -> tuple[Variable, ...]:
        """The variables with their states, in the order of `variables`."""
        return self._model.variables

    def __getitem__(self, name: str) -> BaseNode:
        declaration = self._model.declarations.get(name) if isinstance(name, str) else None
        if declaration and not declaration.template.plates:
            return declaration.bound
        return self.nodes[self.variable_index.get_index(name)]

    @property
    def arcs(self) -> list[tuple[str, str]]:
        """Every (parent, child) pair."""
        return [(parent, node.name) for node in self.nodes for parent in node.parents]

    def children(self, name: str) -> tuple[str, ...]:
        """List a variable's children.

        Args:
            name: The variable.

        Returns:
            The children's names, in the order of `variables`.

        Raises:
            EvidenceError: `name` is unknown.
        """
        index = self.variable_index
        return index.get_names(self.graph.children[index.get_index(name)])

    def with_nodes(self, *nodes: BaseNode | Plate) -> Self:
        """Add nodes and plates, or replace those of the same name.

        A replacement stays in its plates, and keeps the label and position unless it has its own.
        If it reorders, renames or drops states, the rows of its children follow.

        Args:
            *nodes: Nodes and plates. In a plate, "X" is every instance. "X[0]" is the first, and
                "X[1]" and so on can be named where the plate has `first` versions for them.

        Returns:
            The edited network.

        Raises:
            ModelError: A node is invalid, the arcs form a cycle, or a child lacks rows for a new
                state.
        """
        return self._apply(edits.replace_nodes(self._model, nodes))

    def without_nodes(self, *names: str) -> Self:
        """Remove nodes.

        Args:
            *names: Their names. A plate's node is removed with all of its instances.

        Returns:
            The edited network.

        Raises:
            ModelError: A name is unknown, or a child of one of the nodes would remain.
        """
        return self._apply([], edits.resolve_removal(self._model, names))

    def with_table(self, name: str, table: TableLike) -> Self:
        """Replace a node's table. A gate or a deterministic node becomes a `Node`.

        Args:
            name: The node.
            table: The whole table, in any form that `Node` takes.

        Returns:
            The edited network.

        Raises:
            ModelError: `name` is unknown or has no table, or `table` is invalid.
        """
        return self._apply([edits.replace_table(self._model, name, table)])

    def with_arc(self, parent: str, child: str) -> Self:
        """Add an arc. The child's rows are repeated for the new parent, so no answer changes.

        Args:
            parent: The new parent, which in a plate may be lagged, as in "X[t-1]".
            child: The node that gets it. A noisy gate gets a cause of strength 0.

        Returns:
            The edited network.

        Raises:
            ModelError: A name is unknown, the arc exists or would close a cycle, or `parent` is a
                utility without children.
        """
        return self._apply([add_arc(self._model, parent, child)])

    def without_arc(self, parent: str, child: str) -> Self:
        """Remove an arc, by averaging the child's rows over the parent given its other parents.

        Args:
            parent: The parent, as the child declares it.
            child: The node that loses it.

        Returns:
            The edited network.

        Raises:
            ModelError: There is no such arc.
            TooLarge: The joint distribution of the child's parents exceeds the limits.
        """
        return self._apply([remove_arc(self._model, parent, child)])

    def with_plate_sizes(self, **sizes: int) -> Self:
        """Resize plates.

        Args:
            **sizes: The new size of each plate, by its name.

        Returns:
            The edited network.

        Raises:
            ModelError: A plate is unknown, a size is invalid, or a node outside the plate has a
                table over all of its instances.
        """
        return self._apply(edits.resize_plates(self._model, sizes))

    def do(self, values: Mapping[str, object] | None = None, /, **named: object) -> Self:
        """Intervene: set variables from outside, which removes the arcs into them.

        A value is a state, a distribution over the states, or a Gaussian's number. A plate's node
        takes one value for all instances, or a sequence in which None leaves an instance as it is.

        Args:
            values: A dict of variable names to values.
            **named: The same as keywords.

        Returns:
            The network under the intervention.

        Raises:
            EvidenceError: A variable or state is unknown, or a value is malformed.
        """
        from sepset.network.intervention import apply_intervention

        settings, values = self._get_settings(), merge_findings(values, named)
        no_forgetting = settings.get("no_forgetting", False)
        model = apply_intervention(self._model, values, no_forgetting=no_forgetting)
        network = object.__new__(type(self))
        network._initialise(model, **settings)
        return network

    def to_dict(self) -> dict[str, Any]:
        """Convert the structure to plain data. To keep the parameters too, use `sepset.save`.

        Returns:
            The name, the description, and each variable's states, parents and label.
        """
        variables = {
            node.name: {"states": [*node.states], "parents": [*node.parents], "label": node.label}
            for node in self.nodes
        }
        return {"name": self.name, "description": self.description, "variables": variables}

    def __repr__(self) -> str:
        return self._format_summary(format_quantity(sum(map(len, self.graph.parents)), "arc"))

    def _initialise(self, model: UnrolledModel, **settings: Any) -> None:
        """Store a validated model, and the settings that `_get_settings` returns."""
        graph = BayesBallGraph(lambda: model.parents)
        name, description = settings["name"], settings["description"]
        BaseNetwork.__init__(self, model.variable_index, graph, name, description)
        self.__dict__.update(_model=model, metadata=_freeze_metadata(settings["metadata"] or {}))

    def _get_settings(self) -> dict[str, Any]:
        """The constructor's keywords, which edits and pickles keep."""
        return {"name": self.name, "description": self.description, "metadata": self.metadata}

    def _check_nodes(self, declarations: Iterable[Declaration]) -> None:
        """Raise ModelError if this kind of network cannot have these new nodes."""

    def _apply(self, templates: Sequence[Template], removed: Collection[str] = ()) -> Self:
        model, settings = self._model.replace(templates, removed), self._get_settings()
        if removed:
            settings["metadata"] = {
                file_format: {name: texts[name] for name in texts if name not in removed}
                for file_format, texts in self.metadata.items()
            }
        network = object.__new__(type(self))
        network._initialise(model, **settings)
        network._check_nodes(model.declarations[template.node.name] for template in templates)
        return network

    def _build_table(self, max_rows: float) -> DisplayTable:
        nodes = self.nodes[: int(min(max_rows, len(self)))]
        column_count = 4 if any(node.label for node in nodes) else 3
        rows = [["variable", "states", "parents", "label"][:column_count]]
        for node in nodes:
            states = ", ".join(node.states) if node.is_discrete else "(a number)"
            rows.append([node.name, states, ", ".join(node.parents), node.label][:column_count])
        note = format_omission_note(len(self) - len(nodes), "variable")
        return DisplayTable(rows[0], rows[1:], note)

    def _get_state(self) -> State:
        templates = [declaration.template.get_state() for declaration in self.declarations]
        metadata = {file_format: dict(texts) for file_format, texts in self.metadata.items()}
        return {**self._get_settings(), "metadata": metadata, "templates": templates}

    def _set_state(self, state: State) -> None:
        model = UnrolledModel([*map(Template.from_state, state["templates"])])
        self._initialise(model, **{"metadata": None, **state})


def _freeze_metadata(metadata: Metadata) -> Metadata:
    if not isinstance(metadata, Mapping) or not all(
        isinstance(texts, Mapping) for texts in metadata.values()
    ):
        raise ModelError(f"metadata must be a dict of dicts of text, got {metadata!r}")
    return MappingProxyType(
        {
            key: texts if isinstance(texts, DeferredMapping) else DeferredMapping({**texts}.copy)
            for key, texts in metadata.items()
        }
    )
