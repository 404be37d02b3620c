"""Z(s), the probability of the evidence with the target in state s."""

from collections.abc import Iterator, Sequence

import numpy as np

from sepset.diagnosis.target_relevance import TargetRelevance
from sepset.engine import api as engine
from sepset.engine.api import EncodedEvidence, FactorGraph, Potential
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats


def compute_log_likelihoods(relevance: TargetRelevance, log_factors: Sequence[Potential]) -> Floats:
    """log Z(s) for each state, after multiplying the graph by `log_factors`."""
    graph = relevance.case.encoded_evidence.graph.with_log_factors(log_factors)
    cases, limits = _condition_on_each_state(relevance, graph), get_limits()
    return np.array([engine.compute_log_partition(evidence, limits) for evidence in cases])


def differentiate_likelihoods(
    relevance: TargetRelevance, graph: FactorGraph, log_gradients: Floats
) -> Floats:
    """Fill one row of `log_gradients` for each state, and return log Z(s)."""
    log_partitions = np.empty(len(log_gradients))
    for state, evidence in enumerate(_condition_on_each_state(relevance, graph)):
        log_partitions[state], log_gradients[state] = engine.compute_gradients(
            evidence, get_limits()
        )
    return log_partitions


def _condition_on_each_state(
    relevance: TargetRelevance, graph: FactorGraph
) -> Iterator[EncodedEvidence]:
    evidence = relevance.case.encoded_evidence
    log_weights = evidence.list_unpruned_weights()
    for state in range(len(relevance.variable.states)):
        observed = evidence.observed.copy()
        observed[relevance.target_index] = state
        yield EncodedEvidence(graph, observed, log_weights)
