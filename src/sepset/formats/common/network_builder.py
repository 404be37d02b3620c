"""Collects a file's variables and tables, and reports each error with its line."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from sepset.errors import FormatError, ModelError, SepsetWarning
from sepset.formats.common.construction import VariableFactory, create_node
from sepset.formats.common.errors import (
    check_count,
    create_missing_cpt_error,
    create_missing_utilities_error,
)
from sepset.formats.common.numbers import clip_negative_residues, convert_agrum_order
from sepset.model.cpt_validation import MAX_TABLE_ENTRIES, validate_shape
from sepset.model.deterministic import Deterministic
from sepset.model.gaussian import Gaussian
from sepset.model.names import format_suggestion, validate_names
from sepset.model.nodes import BaseNode
from sepset.model.plates import Plate
from sepset.model.unrolling import create_continuous_parent_error
from sepset.model.variable import Variable, VariableKind, get_shape
from sepset.network.bayesian import BayesianNetwork
from sepset.network.directed import DirectedNetwork, Metadata
from sepset.support.formatting import format_list
from sepset.support.immutable import Floats


class _DeclaredVariable(NamedTuple):
    variable: Variable
    label: str
    position: Sequence[float] | None
    location: Any


class NetworkBuilder:
    """Inside `with`, a ModelError becomes a FormatError at the current `location`.

    A location is a text offset or an XML element: the second argument of `create_error`.
    """

    def __init__(self, create_error: Callable[[object, Any], FormatError]) -> None:
        self.location: Any = None
        self.declarations: dict[str, _DeclaredVariable] = {}
        self.observed_names: list[str] = []
        self.is_diagram = False
        self._has_gaussians = False
        self._create_error = create_error
        self._variable_factory = VariableFactory()
        self._nodes: dict[str, BaseNode] = {}
        self._node_locations: dict[str, Any] = {}
        self._reserved_entry_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, ModelError):
            raise self._create_error(error, self.location) from None

    def declare_variable(
        self,
        name: str,
        states: Iterable[str],
        label: str = "",
        position: Sequence[float] | None = None,
        aliases: Mapping[str, int] | None = None,
        **numeric_states: Any,
    ) -> None:
        """Declare a chance node or a decision. `numeric_states` are keywords of `Variable`."""
        if numeric_states:
            variable = Variable(name, states, **numeric_states)
        else:
            variable = self._variable_factory.create_variable(name, tuple(states))
        self._declare(variable.copy_with(aliases=aliases) if aliases else variable, label, position)

    def declare_utility(
        self, name: str, label: str = "", position: Sequence[float] | None = None
    ) -> None:
        self.is_diagram = True
        self._declare(Variable.make_utility(name), label, position)

    def declare_gaussian(
        self, name: str, label: str = "", position: Sequence[float] | None = None
    ) -> None:
        self._has_gaussians = True
        self._declare(Variable.make_continuous(name), label, position)

    def has_node(self, name: str) -> bool:
        return name in self._nodes

    def get_family(self, name: str, parents: Sequence[str]) -> list[Variable]:
        """Return the variables of `parents`, followed by the child `name`."""
        declarations = self.declarations
        try:
            child = declarations[name].variable
            family = [declarations[parent].variable for parent in parents]
        except KeyError as error:
            hint = format_suggestion(error.args[0], declarations, "variables")
            raise ModelError(f"the variable {error.args[0]!r} is not declared{hint}") from None
        if name in self._nodes:
            raise ModelError(f"{name} has two tables")
        if len(set(parents)) < len(parents):
            validate_names(parents, f"the parents of {name}")  # raises, naming the duplicate
        family.append(child)
        if self._has_gaussians and child.kind is not VariableKind.CONTINUOUS:
            for parent in family:
                if parent.kind is VariableKind.CONTINUOUS:
                    raise create_continuous_parent_error(name, parent.name)
        if self.is_diagram and child.kind is not VariableKind.UTILITY:
            for parent in family:
                if parent.kind is VariableKind.UTILITY:
                    raise ModelError(
                        f"the utility {parent.name} is a parent of {name}, but only a utility can"
                        " have a utility as parent"
                    )
        return family

    def reserve_entries(self, family: Sequence[Variable]) -> None:
        """Count a CPT against the size limit, since a default row can declare any size."""
        name = family[-1].name
        self._reserved_entry_count += math.prod(validate_shape(family, f"the table of {name}"))
        if self._reserved_entry_count > MAX_TABLE_ENTRIES:
            raise ModelError(
                f"with {name}, the tables exceed the limit of {MAX_TABLE_ENTRIES:,} entries"
            )

    def add_node(
        self, node_class: Callable[..., BaseNode], name: str, *args: Any, **kwargs: Any
    ) -> None:
        """`args` and `kwargs` are the arguments of `node_class` that follow the states."""
        variable, label, position, _ = self.declarations[name]
        node = node_class(name, variable, *args, label=label, position=position, **kwargs)
        self._nodes[name], self._node_locations[name] = node, self.location

    def add_cpt(
        self, family: Sequence[Variable], numbers: Floats, *, agrum_order: bool = False
    ) -> None:
        """`numbers` has the last parent fastest or, with `agrum_order`, the first."""
        *parents, name = [variable.name for variable in family]
        subject = f"the table of {name}"
        shape = validate_shape(family, subject)
        check_count(numbers.size, math.prod(shape), subject)
        numbers = clip_negative_residues(numbers)
        cpt = convert_agrum_order(numbers, shape) if agrum_order else numbers.reshape(shape)
        variable, label, position, _ = self.declarations[name]
        node = create_node(variable, parents, cpt, label, position)
        self._nodes[name], self._node_locations[name] = node, self.location

    def add_deterministic(self, family: Sequence[Variable], outcomes: Sequence[str]) -> None:
        """`outcomes` has the child's state for each parent configuration, last parent fastest."""
        *parents, child = family
        self.reserve_entries(family)
        row_count = math.prod(get_shape(parents))
        check_count(len(outcomes), row_count, f"the rule of {child.name}", "states")
        keys = itertools.product(*(parent.states for parent in parents))
        rule = dict(zip(keys, outcomes, strict=True))
        parent_names = [parent.name for parent in parents]
        self.add_node(Deterministic, child.name, parent_names, lambda *key: rule[key])

    def add_gaussian(self, family: Sequence[Variable], parameters: Floats) -> None:
        """`parameters` has the layout of `Gaussian.stack_parameters`."""
        *parents, name = [variable.name for variable in family]
        continuous = [parent.name for parent in family[:-1] if not parent.is_discrete]
        mean, sd, *tables = np.moveaxis(parameters, -1, 0)
        weights = dict(zip(continuous, tables, strict=True))
        _, label, position, _ = self.declarations[name]
        node = Gaussian(
            name, parents, mean=mean, sd=sd, weights=weights, label=label, position=position
        )
        self._nodes[name], self._node_locations[name] = node, self.location

    def add_decision(self, family: Sequence[Variable]) -> None:
        from sepset.model.decision import Decision

        *parents, name = [variable.name for variable in family]
        self.is_diagram = True
        self.add_node(Decision, name, parents)

    def add_utility(
        self, family: Sequence[Variable], numbers: Floats | None = None, **definition: Any
    ) -> None:
        """`numbers` has the last parent fastest. `definition` is `weights` or `expression`."""
        from sepset.model.utility import Utility

        *parents, name = [variable.name for variable in family]
        if numbers is not None and all(parent.is_discrete for parent in family[:-1]):
            shape = validate_shape(family[:-1], f"the table of {name}")
            check_count(numbers.size, math.prod(shape), f"the table of {name}")
            numbers = numbers.reshape(shape)
        _, label, position, _ = self.declarations[name]
        node = Utility(name, parents, numbers, label=label, position=position, **definition)
        self._nodes[name], self._node_locations[name] = node, self.location

    def build(
        self,
        name: str = "",
        description: str = "",
        metadata: Metadata | None = None,
        *,
        no_forgetting: bool | None = None,
    ) -> DirectedNetwork:
        """Return a diagram if there is a decision, a utility or a value for `no_forgetting`."""
        if not self.declarations:
            raise FormatError("the file declares no variables")
        for variable_name, declaration in self.declarations.items():
            if variable_name not in self._nodes:
                self.location = declaration.location
                if declaration.variable.kind is VariableKind.UTILITY:
                    raise create_missing_utilities_error(variable_name)
                raise create_missing_cpt_error(variable_name)
        settings: dict[str, Any] = {"name": name, "description": description, "metadata": metadata}
        items = self._list_items()
        try:
            network = (
                _build_diagram(items, no_forgetting=no_forgetting is not False, **settings)
                if self.is_diagram or no_forgetting is not None
                else BayesianNetwork(items, **settings)
            )
        except ModelError as error:
            for node in self._nodes.values():  # the invalid one raises again, with its location
                self.location = self._node_locations[node.name]
                node.bind(tuple(self.declarations[parent].variable for parent in node.parents))
            raise FormatError(str(error)) from None
        if self.observed_names:
            names = format_list(self.observed_names)
            message = f"the findings saved in the file, on {names}, are ignored"
            warnings.warn(message, SepsetWarning, stacklevel=2)
        return network

    def _declare(self, variable: Variable, label: str, position: Sequence[float] | None) -> None:
        if variable.name in self.declarations:
            raise ModelError(f"{variable.name} is declared twice")
        self.declarations[variable.name] = _DeclaredVariable(
            variable, label, position, self.location
        )

    def _list_items(self) -> list[BaseNode | Plate]:
        """Return the argument of the network's constructor."""
        return [self._nodes[name] for name in self.declarations]


def _build_diagram(items: Sequence[BaseNode | Plate], **settings: Any) -> DirectedNetwork:
    from sepset.formats.common.diagram_tables import complete_tables
    from sepset.network.influence_diagram import InfluenceDiagram

    nodes = [item for item in items if isinstance(item, BaseNode)]
    return InfluenceDiagram(
        complete_tables(nodes) if len(nodes) == len(items) else items, **settings
    )
