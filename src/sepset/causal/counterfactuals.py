"""Counterfactuals by a twin network (Balke and Pearl, 1994).

A variable that the intervention can change is in the network twice if a finding depends on it. The
two copies must then share their noise, so the node has to say what that noise is.
"""

from collections.abc import Mapping

import numpy as np

from sepset.causal.twin_gates import NameAllocator, build_twin_gate, mark_random_rows
from sepset.engine import api as engine
from sepset.errors import EvidenceError, ModelError
from sepset.graph.closure import find_closure
from sepset.graph.dag import sort_topologically
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import CounterfactualCase, reject_counterfactual
from sepset.inference.evidence import Evidence
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.model.at_least import AtLeast
from sepset.model.gaussian import Gaussian
from sepset.model.names import merge_findings
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax
from sepset.network.base import ensure_case
from sepset.network.bayesian import BayesianNetwork
from sepset.network.intervention import list_intervened, rename_node
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import make_read_only


def counterfactual(
    case: Case | BayesianNetwork, values: Mapping[str, object] | None = None, /, **named: object
) -> Case:
    """Ask what would have happened under an intervention, given what did happen.

    Args:
        case: The findings in the actual world, on a Bayesian network.
        values: The intervention, in the forms that `net.do` accepts.
        **named: The same as keywords.

    Returns:
        A case in which each original name means its variable in the counterfactual world. Where
        the actual world's variable X may differ, it is called "X (actual)". `marginals` and `mpe`
        cover the original names, and the actual findings cannot be replaced or retracted.

    Raises:
        EvidenceError: The intervention is invalid, or the network is not Bayesian.
        ImpossibleEvidence: The findings have probability zero.
        ModelError: A node does not determine the counterfactual. It has a plain table, the
            intervention can change it, and there is a finding on or below it.

    >>> from sepset import Node, NoisyOr
    >>> cause = Node("A", ["yes", "no"], table=[0.5, 0.5])
    >>> net = BayesianNetwork([cause, NoisyOr("E", {"A": 0.6}, leak=0.2)])
    >>> round(counterfactual(net.given(A="yes", E="yes"), A="no")["E"]["yes"], 4)
    0.2941
    """
    case, values = reject_counterfactual(ensure_case(case)), merge_findings(values, named)
    network = case.network
    if not isinstance(network, BayesianNetwork):
        raise EvidenceError("a counterfactual needs a Bayesian network, got a Markov network")
    world = network.do(values)
    twin = _TwinBuilder(case, world, values)
    findings = {twin.actual_names.get(name, name): value for name, value in case.evidence.items()}
    twin_case = twin.build_network().given(findings)
    return CounterfactualCase(twin_case, world, frozenset(findings))


class _TwinBuilder:
    """Decides for each variable, parents first, whether the two worlds can differ in it."""

    def __init__(self, case: Case, intervened: BayesianNetwork, values: Mapping[str, object]):
        self._network: BayesianNetwork = case.network
        self._intervened, self._names = intervened, NameAllocator(self._network.variables)
        graph, evidence = self._network.graph, case.encoded_evidence
        self._targets = list_intervened(self._network.variable_index, values).keys()
        twinned = find_closure(self._targets, graph.children)
        twinned &= find_closure(_list_informative_findings(evidence), graph.parents)
        queried = twinned.union(*[graph.parents[index] for index in twinned])
        mask = engine.find_possible_states(evidence, sorted(queried), get_limits())
        if mask is None:
            raise build_conflict_error(evidence)
        # The states that each variable may have, in the actual and in the counterfactual world.
        self._actual = {index: mask[evidence.graph.get_state_slice(index)] for index in queried}
        self._hypothetical = dict(self._actual)
        self.actual_names: dict[str, str] = {}
        self._nodes: dict[int, list[BaseNode]] = {}
        for index in sort_topologically(graph.parents, graph.children):
            if index in twinned:
                self._nodes[index] = self._build_copies(index)

    def build_network(self) -> BayesianNetwork:
        intervened = self._intervened
        if not self._nodes:
            return intervened
        nodes = [node.copy_with() for node in intervened.nodes]
        for index, copies in self._nodes.items():
            nodes[index] = copies.pop()
            nodes += copies
        return BayesianNetwork(nodes, name=intervened.name, description=intervened.description)

    def _build_copies(self, index: int) -> list[BaseNode]:
        """The nodes that stand for one variable. The last has its name."""
        node, parents = self._network.nodes[index], self._network.graph.parents[index]
        actual_parents = tuple([self.actual_names.get(name, name) for name in node.parents])
        actual = node.copy_with(parents=actual_parents)
        if index not in self._targets and actual_parents == node.parents:
            return [actual]
        hypothetical = self._intervened.nodes[index].copy_with()
        possible = self._find_hypothetical_states(index, hypothetical)
        if node.is_discrete and possible.sum() == 1 and (possible == self._actual[index]).all():
            return [actual]  # it has one and the same state in both worlds
        self._hypothetical[index] = possible
        name = self.actual_names[node.name] = self._names.allocate(f"{node.name} (actual)")
        actual = rename_node(actual, name).copy_with(position=None)
        if index in self._targets or isinstance(node, AtLeast):
            return [actual, hypothetical]
        if isinstance(node, Gaussian):
            noise = Gaussian(self._names.allocate(f"{node.name} (noise)"), mean=0, sd=1)
            return [noise, *(_attach_noise(copy, noise.name) for copy in (actual, hypothetical))]
        worlds = [
            [states[parent] for parent in parents] for states in (self._actual, self._hypothetical)
        ]
        if isinstance(node, NoisyMax):
            return build_twin_gate(node, actual, parents, worlds, self._names)
        # If either world's outcome is certain, the copies have no noise to share.
        if not all(_has_random_row(node, states) for states in worlds):
            return [actual, hypothetical]
        raise ModelError(
            f"{node.name} has a plain table, which does not determine a counterfactual: the"
            " intervention can change it, and there is a finding on or below it. Declare it as a"
            " noisy gate, or as Deterministic with its noise as a parent"
        )

    def _find_hypothetical_states(self, index: int, node: BaseNode) -> Array:
        """A mask that includes every state that the counterfactual copy can have."""
        if not node.is_discrete or isinstance(node, NoisyMax | AtLeast):
            return np.ones(len(node.states), np.bool_)
        masks = [self._hypothetical[parent] for parent in self._intervened.graph.parents[index]]
        return np.asarray(_select_rows(node, masks).any(axis=0))


def _attach_noise(node: BaseNode, noise_name: str) -> BaseNode:
    """A Gaussian as a function of its parents and of a standard normal variable."""
    assert isinstance(node, Gaussian)
    return node.copy_with(
        parents=(*node.parents, noise_name),
        parent_weights=(*node.parent_weights, node.sd),
        sd=make_read_only(np.zeros_like(node.sd)),
    )


def _list_informative_findings(evidence: Evidence) -> list[int]:
    """The variables with a finding, except those whose states all have the same weight."""
    soft, variables = evidence.soft, evidence.encoding.variables
    uniform = {
        index
        for index, finding in soft.items()
        if variables[index].is_discrete and len(set(finding.log_weights.table)) == 1
    }
    return [index for index in evidence.list_variables() if index not in uniform]


def _select_rows(node: BaseNode, parent_masks: list[Array]) -> Array:
    return np.asarray(node.table[np.ix_(*parent_masks)].reshape(-1, len(node.states)))


def _has_random_row(node: BaseNode, parent_masks: list[Array]) -> bool:
    return bool(mark_random_rows(_select_rows(node, parent_masks)).any())
