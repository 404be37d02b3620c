"""The Bayesian network."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from sepset.errors import EvidenceError, ModelError
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.node_encoders import encode_model
from sepset.model.decision import Decision
from sepset.model.factor import Factor, make_factor
from sepset.model.names import Names, merge_findings
from sepset.model.noisy_max import NoisyMax
from sepset.model.unrolling import Declaration
from sepset.model.utility import Utility
from sepset.network.base import Network
from sepset.network.directed import DirectedNetwork
from sepset.network.equivalence import EquivalenceClass, build_equivalence_class
from sepset.network.factorisation import Factorisation, build_factorisation
from sepset.network.separation import Blanket, Separation
from sepset.support.immutable import lazy_property

if TYPE_CHECKING:
    from sepset.inference.filtering.filter import Filter
    from sepset.inference.filtering.model import FilterModel

_DIAGRAM_NODES = (Decision, Utility)


class BayesianNetwork(DirectedNetwork, Network):
    """A directed acyclic graph with a conditional distribution for each variable.

    Args:
        nodes: Nodes and plates, in any order. The instances of a plate's node, as found in another
            network's `nodes`, form that plate again and keep their parameters tied.
        name: A title for display and for saved files.
        description: Free text.
        metadata: What a file held that sepset does not use, so that `save` can write it back.

    Raises:
        ModelError: A parent is unknown, the arcs form a cycle, a node's parameters are invalid, or
            several but not all instances of a plate's node are given.

    >>> from sepset import Node
    >>> net = BayesianNetwork([
    ...     Node("Flu", ["yes", "no"], table=[0.1, 0.9]),
    ...     Node("Fever", ["yes", "no"], ["Flu"], {"yes": [0.9, 0.1], "no": [0.1, 0.9]}),
    ... ])
    >>> round(net.given(Fever="yes")["Flu"]["yes"], 6)
    0.5
    """

    def factor(self, name: str) -> Factor:
        """Convert a node's CPT to a factor.

        Args:
            name: A discrete variable.

        Returns:
            A factor over the variable's parents followed by the variable.

        Raises:
            EvidenceError: `name` is unknown or continuous.
            TooLarge: The full table of a gate exceeds the limits.
        """
        node = self[name]
        if not node.is_discrete:
            raise EvidenceError(f"{name} is continuous, so it has no table")
        if isinstance(node, NoisyMax):
            return node.build_factor()
        return make_factor([*node.parent_variables, node.variable], node.table)

    def start_filter(
        self, findings: Mapping[str, object] | None = None, /, **named: object
    ) -> "Filter":
        """Start filtering online, before the first slice. The time plate's size is ignored.

        Args:
            findings: Findings on static variables by name, in the forms that `given` accepts.
            **named: The same as keywords.

        Returns:
            A filter, whose `update` takes each slice's findings.

        Raises:
            ModelError: The network has no plate that is clearly time.
            EvidenceError: A name or finding is invalid, or the variable is not static.
            ImpossibleEvidence: The findings have probability zero.
        """
        from sepset.inference.filtering.filter import start_filter

        return start_filter(self._filter_model, merge_findings(findings, named))

    def factorisation(self) -> Factorisation:
        """Write the joint distribution as a product of conditionals.

        Returns:
            The product as text and LaTeX, with its number of free parameters.
        """
        return build_factorisation(self.declarations, self.scope)

    def d_separated(self, x: Names, y: Names, given: Names = ()) -> Separation:
        """Test d-separation with the Bayes-ball algorithm (Shachter, 1998).

        Args:
            x: One name or several.
            y: One name or several.
            given: The observed variables, or a dict of findings, which may be soft.

        Returns:
            A result that is true if x and y are d-separated, and that prints its reason.

        Raises:
            EvidenceError: A name is unknown, or the sets are empty or overlap.
        """
        return Separation(self.variables, self.graph, self._resolve_query(x, y, given))

    def reachable(self, x: Names, given: Names = ()) -> tuple[str, ...]:
        """Find the variables that are d-connected to x.

        Args:
            x: One name or several.
            given: The observed variables, or a dict of findings, which may be soft.

        Returns:
            Their names, without those in `x` and the observed ones.

        Raises:
            EvidenceError: A name is unknown, `x` is empty, or the sets overlap.
        """
        query = self._resolve_query(x, None, given)
        traversal = self.graph.traverse(query.sources, query.observed, soft=query.soft)
        reached = traversal.get_visited_mask()
        reached[[*query.sources, *query.observed]] = False
        return self.variable_index.get_names(np.flatnonzero(reached).tolist())

    def minimal_separator(self, x: Names, y: Names) -> tuple[str, ...] | None:
        """Find a minimal d-separator (Tian, Paz and Pearl, 1998).

        Args:
            x: One name or several.
            y: One name or several.

        Returns:
            Variables that d-separate x and y, as no proper subset does. None if no set does.

        Raises:
            EvidenceError: A name is unknown, or the sets are empty or overlap.
        """
        query = self._resolve_query(x, y, ())
        separator = self.graph.find_minimal_separator(query.sources, query.targets)
        return None if separator is None else self.variable_index.get_names(separator)

    def equivalence_class(self) -> EquivalenceClass:
        """Find the DAGs that have the same d-separations (Chickering, 1995).

        Returns:
            The arcs whose direction they all share, and the undirected rest.
        """
        return build_equivalence_class(self.variables, self.graph.parents)

    def markov_blanket(self, name: str) -> Blanket:
        """Find a variable's Markov blanket.

        Args:
            name: The variable.

        Returns:
            Its parents, its children, and their other parents.

        Raises:
            EvidenceError: `name` is unknown.
        """
        index = self.variable_index.get_index(name)
        parents, children = self.graph.parents[index], self.graph.children[index]
        coparents = {parent for child in children for parent in self.graph.parents[child]}
        coparents.difference_update(parents, children, [index])
        groups = (parents, children, sorted(coparents))
        return Blanket(name, *map(self.variable_index.get_names, groups))

    @lazy_property
    def _filter_model(self) -> "FilterModel":
        from sepset.inference.filtering.model import FilterModel  # not needed at start-up

        return FilterModel(self)

    def _check_nodes(self, declarations: Iterable[Declaration]) -> None:
        for _, node, first in declarations:
            if isinstance(node, _DIAGRAM_NODES) or (
                first and any(isinstance(version, _DIAGRAM_NODES) for version in first)
            ):
                raise ModelError(
                    f"{node.name} is a decision or a utility, which a BayesianNetwork cannot have;"
                    " build an InfluenceDiagram"
                )

    def _encode(self) -> EncodedNetwork:
        return encode_model(self._model)
