"""The variables relevant to a target, by the Bayes ball algorithm (Shachter, 1998)."""

from typing import NamedTuple

from sepset.errors import EvidenceError
from sepset.graph.bayes_ball import DOWN, NO_INDEX, UP
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import reject_counterfactual
from sepset.model.variable import Variable
from sepset.network.base import Network, ensure_case
from sepset.network.separation import partition_findings
from sepset.runtime.array_types import Array


class TargetRelevance(NamedTuple):
    case: Case
    target_index: int
    is_connected: Array  # by variable: d-connected to the target, given the other findings
    is_requisite: Array  # by variable: its CPT can change the target's posterior

    @property
    def variable(self) -> Variable:
        return self.case.encoded_evidence.encoding.variables[self.target_index]


def find_target_relevance(source: Case | Network, target: str) -> TargetRelevance:
    case = reject_counterfactual(ensure_case(source))
    network, evidence = case.network, case.encoded_evidence
    index = network.variable_index.get_index(target)
    findings = case.evidence
    if evidence.observed[index] >= 0 or isinstance(findings.get(network.variables[index]), float):
        raise EvidenceError(f"{target} is observed, so it cannot be the target")

    graph = network.graph
    observed, soft = partition_findings(network.variable_index, findings)
    observed += range(len(network), len(graph.parents))  # a Markov network's factors
    traversal = graph.traverse([index], observed, soft=soft)
    visited = traversal.predecessors.reshape(-1, 2) != NO_INDEX
    is_requisite = visited[:, UP].copy()
    is_requisite[observed] = visited[observed, DOWN]
    is_requisite[soft] |= visited[soft, DOWN]  # the ball returns from the virtual child
    count = len(network)
    return TargetRelevance(case, index, traversal.get_visited_mask()[:count], is_requisite[:count])
