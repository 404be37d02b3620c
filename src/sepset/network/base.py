"""The base classes of Bayesian networks, Markov networks and influence diagrams."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from sepset.errors import EvidenceError, ModelError
from sepset.graph.bayes_ball import NO_INDEX, BayesBallGraph
from sepset.inference.case import Case, make_empty_evidence
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence import Evidence
from sepset.inference.evidence_parsing import describe_findings
from sepset.model.names import Names, merge_findings
from sepset.model.variable import Variable
from sepset.model.variable_index import VariableIndex
from sepset.network.independence import Independence, describe_dependence
from sepset.network.separation import SeparationQuery, partition_findings, resolve_variable_sets
from sepset.runtime.garbage_collection import pause_garbage_collection
from sepset.support.formatting import Tabular, escape_unprintable, format_quantity
from sepset.support.immutable import Immutable, lazy_property
from sepset.support.pickling import MIGRATION_HINT, Picklable, legacy_converters

if TYPE_CHECKING:
    from sepset.inference.sequences.model import SequenceModel


class BaseNetwork(Picklable, Immutable, Tabular):
    """Named variables and their graph. It can be pickled and shared between threads."""

    name: str
    description: str
    variable_index: VariableIndex
    graph: BayesBallGraph  # a vertex per variable; in a Markov network, then one per factor

    if not TYPE_CHECKING:  # a type checker must take the signature from __init__

        def __new__(cls, *args, **kwargs):
            # An old pickle calls this without arguments, before it fails on an old module path.
            if not (args or kwargs or legacy_converters) and cls.__module__.startswith("sepset."):
                raise TypeError(f"{cls.__name__}() needs its nodes or factors; {MIGRATION_HINT}")
            return super().__new__(cls)

    def __init__(
        self,
        variable_index: VariableIndex,
        graph: BayesBallGraph,
        name: str,
        description: str,
    ) -> None:
        if not isinstance(name, str) or not isinstance(description, str):
            raise ModelError(f"name and description must be text, got {name!r} and {description!r}")
        self.__dict__.update(name=name, description=description)
        self.__dict__.update(variable_index=variable_index, graph=graph)

    @lazy_property
    def variables(self) -> tuple[str, ...]:
        """The names of all variables, with plates unrolled."""
        return self.variable_index.names

    @property
    def scope(self) -> tuple[Variable, ...]:
        """The variables with their states, in the order of `variables`."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def __contains__(self, name: object) -> bool:
        return name in self.variable_index.indices

    def __iter__(self) -> Iterator[str]:
        return iter(self.variables)

    def __len__(self) -> int:
        return self.variable_index.count

    def _format_summary(self, size: str) -> str:
        title = f"{type(self).__name__} {self.name}".rstrip()
        return escape_unprintable(f"<{title}: {format_quantity(len(self), 'variable')}, {size}>")


class Network(BaseNetwork):
    """A network with a joint distribution, which can be queried."""

    time_structure: Any = None  # a dynamic Bayesian network overrides it

    def given(self, findings: Mapping[str, object] | None = None, /, **named: object) -> Case:
        """Enter evidence, which may be empty.

        A finding is a state (hard evidence), a set of possible states, or a dict that gives every
        state a likelihood weight (soft evidence). A Gaussian takes a number, and the node of a
        plate a sequence of findings. Along a plate with lagged parents, that sequence may have any
        length, and the case's network is resized to it.

        Args:
            findings: A dict of variable names to findings.
            **named: The same as keywords.

        Returns:
            The case on which to run queries.

        Raises:
            EvidenceError: A variable or state is unknown, or a finding is malformed.
        """
        findings = merge_findings(findings, named)
        if self.time_structure is None:
            return Case(self, self._empty_evidence.with_findings(findings))
        from sepset.inference.sequences.case import enter_sequence  # not needed at start-up

        return enter_sequence(self, self._sequence_model, findings)

    def independent(
        self, x: Names, y: Names, given: Names | Mapping[str, object] = ()
    ) -> Independence:
        """Test conditional independence, both in the graph and in the distribution.

        Args:
            x: One name or several.
            y: One name or several.
            given: The conditioning variables, over all of their states. As a dict it holds
                findings, and a variable whose finding is None again ranges over all states.

        Returns:
            A result that is true if x and y are independent under these parameters.

        Raises:
            EvidenceError: A name is unknown, or the sets are empty or overlap.
            ImpossibleEvidence: The findings have probability zero.
            TooLarge: The joint table over the three sets exceeds the limits.
        """
        query = self._resolve_query(x, y, given)
        case = self._enter_conditions(given)
        findings = case.evidence
        if findings:
            case.joint()  # raises for impossible findings
        x_names, y_names, observed, _ = map(self.variable_index.get_names, query)
        free = tuple(name for name in observed if name not in findings)
        descriptions = describe_findings(findings)
        claim = (x_names, y_names, (*descriptions, *free))
        factor_vertices = range(len(self), len(self.graph.parents))
        traversal = self.graph.traverse(
            query.sources, [*query.observed, *factor_vertices], query.targets, soft=query.soft
        )
        if traversal.target_visit == NO_INDEX:
            return Independence(*claim, structural=True, numerical=True)
        failure = describe_dependence(case, x_names, y_names, free, descriptions)
        return Independence(*claim, structural=False, numerical=not failure, counterexample=failure)

    def _resolve_query(self, x: Names, y: Names | None, given: Names) -> SeparationQuery:
        """Validate a query. `given` is names, or a mapping from names to findings or None."""
        index = self.variable_index
        if not isinstance(given, Mapping):
            return resolve_variable_sets(index, x, y, given)
        unfixed = index.expand([name for name, finding in given.items() if finding is None])
        hard, soft = partition_findings(index, self._enter_conditions(given).evidence)
        observed = {*hard, *unfixed}
        names = index.get_names(filter(observed.__contains__, index.expand(given)))
        query = resolve_variable_sets(index, x, y, names)
        return query._replace(soft=[vertex for vertex in soft if vertex not in observed])

    def _enter_conditions(self, given: Names) -> Case:
        findings = given if isinstance(given, Mapping) else {}
        fixed = {name: value for name, value in findings.items() if value is not None}
        return Case(self, self._empty_evidence.with_findings(fixed))

    @lazy_property
    def _sequence_model(self) -> "SequenceModel":
        from sepset.inference.sequences.model import SequenceModel

        return SequenceModel(self.time_structure, self.declarations)  # type: ignore[attr-defined]

    @lazy_property
    def _empty_evidence(self) -> Evidence:
        with pause_garbage_collection():
            return make_empty_evidence(self._encode())

    def _encode(self) -> EncodedNetwork:
        raise NotImplementedError


def get_encoding(network: Network) -> EncodedNetwork:
    """The network's factor graph, which is built on first use and then cached."""
    return network._empty_evidence.encoding  # noqa: SLF001


def ensure_case(source: Network | Case) -> Case:
    """`source` itself, or for a network its case without evidence."""
    if isinstance(source, Case):
        return source
    if not isinstance(source, Network):
        expected = "a BayesianNetwork, MarkovNetwork or Case"
        raise EvidenceError(f"source must be {expected}, {describe_wrong_type(source)}")
    return source.given()


def describe_wrong_type(value: object) -> str:
    """The suffix of an error message about a `value` that should have been a network."""
    hint = "; pass its .network" if isinstance(getattr(value, "network", None), Network) else ""
    if hasattr(value, "solve"):  # an influence diagram or its case
        hint = "; solve it with .solve() or `sepset decide`, and use the strategy's .network"
    return f"got {type(value).__name__}{hint}"
