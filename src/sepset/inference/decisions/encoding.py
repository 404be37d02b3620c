"""An influence diagram as integers and arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from sepset.engine import api as engine
from sepset.engine.api import Diagram, FactorGraph, Potential
from sepset.errors import EvidenceError, ModelError, SepsetError
from sepset.graph.dag import Adjacency
from sepset.inference.case import make_empty_evidence
from sepset.inference.decisions.utility_terms import expand_utilities
from sepset.inference.evidence import Evidence
from sepset.inference.node_encoders import encode_nodes
from sepset.model.decision import Decision
from sepset.model.nodes import BaseNode, Node
from sepset.model.utility import Utility
from sepset.model.variable import Variable, VariableKind
from sepset.model.variable_index import VariableIndex
from sepset.support.immutable import lazy_property


class EncodedDiagram:
    """Decisions and utilities are encoded as uniform roots, so findings parse as in a network."""

    def __init__(
        self,
        variables: Sequence[Variable],
        nodes: Sequence[BaseNode],
        parents: Adjacency,
        variable_index: VariableIndex,
        no_forgetting: bool,
    ) -> None:
        self.variables, self.variable_index = variables, variable_index
        chance_nodes, chance_parents = list(nodes), list(parents)
        roots: dict[int, Node] = {}  # by number of states
        information = {}
        for index, node in enumerate(nodes):
            if isinstance(node, Decision):
                information[index] = parents[index]
            elif not isinstance(node, Utility):
                continue
            if (count := len(node.states) or 1) not in roots:
                roots[count] = Node("root", range(count), table=np.full(count, 1 / count))
            chance_nodes[index], chance_parents[index] = roots[count], ()
        encoding = encode_nodes(variables, chance_nodes, chance_parents, variable_index)
        self.empty_evidence = make_empty_evidence(encoding)
        terms = expand_utilities(variables, nodes, parents).values()
        self.diagram = Diagram(
            encoding.graph.cardinalities.tolist(),
            _list_cpts(encoding.graph),
            information,
            [term for group in terms for term in group],
            no_forgetting,
        )

    @lazy_property
    def solver(self) -> "engine.DecisionSolver":
        return engine.build_decision_solver(self.diagram)

    def add_findings(self, evidence: Evidence, findings: Mapping[str, object]) -> Evidence:
        if not findings:
            return evidence
        for name in findings:
            if self.variables[self.variable_index.expand([name])[0]].kind is VariableKind.UTILITY:
                raise EvidenceError(f"{name} is a utility, so it cannot have a finding")
        evidence = evidence.with_findings(findings)
        for index in evidence.soft:
            if index in self.diagram.information:
                name = self.variables[index].name
                raise EvidenceError(f"{name} is a decision, so its finding must be one option")
        return evidence

    def get_decision_index(self, name: str) -> int:
        index = self.variable_index.get_index(name)
        if index not in self.diagram.information:
            raise EvidenceError(f"{name} is not a decision")
        return index

    def with_policies(self, cpts: Mapping[int, Potential]) -> Diagram:
        """The diagram in which each decision is a chance variable, by default a uniform root."""
        replaced = [cpts.get(index, cpt) for index, cpt in enumerate(self.diagram.cpts)]
        return self.diagram._replace(cpts=replaced, information={})

    def translate_error(
        self, error: engine.AmbiguousOrder | engine.ObservedConsequence, evidence: Evidence
    ) -> SepsetError:
        if isinstance(error, engine.AmbiguousOrder):
            decision, other, variable = self.variable_index.get_names(error.args)
            return ModelError(
                f"no path orders the decisions {other} and {decision}, and their order matters:"
                f" {decision} could use {variable} if it came after {other}; add an arc from the"
                " earlier decision to the later one, or solve without no-forgetting"
            )
        index, decision_index = error.args
        if index >= len(self.diagram.cpts):
            index = evidence.soft_variables[index - len(self.diagram.cpts)]
        variable, decision = self.variable_index.get_names([index, decision_index])
        return EvidenceError(
            f"{variable} is a consequence of the decision {decision}, so it cannot have a finding"
            f" while {decision} is open; give {decision} a finding too, or retract {variable}"
        )


def _list_cpts(graph: FactorGraph) -> list[Potential]:
    """Views of the graph's tables. Tied CPTs share one."""
    cardinalities, scopes = graph.cardinalities.tolist(), graph.list_parents()
    cpts, tables = [], {}
    for index, entries in enumerate(graph.list_value_slices(np.arange(graph.factor_count))):
        scope = (*scopes[index], index)
        if entries.start not in tables:
            tables[entries.start] = graph.values[entries].reshape([cardinalities[v] for v in scope])
        cpts.append(Potential(scope, tables[entries.start]))
    return cpts
