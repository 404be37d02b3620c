"""MPE and marginal MAP queries, between variable indices and named assignments."""

import math
from numbers import Integral
from typing import Any

from sepset.engine import api as engine
from sepset.errors import EvidenceError
from sepset.inference.evidence import Evidence
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.inference.results.assignment import Assignment, defer_probability, set_plate_shapes
from sepset.inference.results.normaliser import Normaliser
from sepset.inference.results.plan_summary import Plan
from sepset.runtime.options import get_limits

MAX_TOP = 10**6


def find_assignments(
    case: Any, indices: list[int], top: int | None
) -> Assignment | list[Assignment]:
    """The best assignment of the variables `indices` in a Case, or a list of the `top` best."""
    if top is not None and (not isinstance(top, Integral) or not 1 <= top <= MAX_TOP):
        raise EvidenceError(f"top must be an integer from 1 to {MAX_TOP:,}, got {top!r}")
    count = 1 if top is None else int(top)  # a narrow NumPy integer would overflow
    evidence = case.encoded_evidence
    targets = list_graph_targets(evidence, indices)
    log_partition, solutions = engine.find_best_assignments(evidence, targets, count, get_limits())
    if not solutions:
        raise build_conflict_error(evidence)
    normaliser = Normaliser(case, log_partition)
    assignments = [build_assignment(normaliser, indices, solution) for solution in solutions]
    return assignments[0] if top is None else assignments


def plan_assignment(evidence: Evidence, indices: list[int]) -> Plan:
    """The plan for the best assignment of the variables `indices`."""
    targets = list_graph_targets(evidence, indices)
    return Plan(*engine.estimate_map_cost(evidence, targets, get_limits()))


def list_graph_targets(evidence: Evidence, indices: list[int]) -> list[int]:
    """`indices`, and the auxiliary variables that they and the findings determine."""
    if not evidence.encoding.counters:
        return indices
    is_decided = evidence.graph.make_mask(indices) | (evidence.observed >= 0)
    return indices + evidence.encoding.list_determined_auxiliaries(is_decided)


def build_assignment(
    normaliser: Normaliser, indices: list[int], solution: engine.Solution
) -> Assignment:
    evidence = normaliser.case.encoded_evidence
    variables, chosen = evidence.encoding.variables, solution.states.tolist()
    named_states = {variables[i].name: variables[i].states[chosen[i]] for i in indices}
    assignment = Assignment(named_states, math.nan, solution.log_value + evidence.log_offset)
    defer_probability(assignment, solution.log_value, normaliser)
    if groups := evidence.encoding.variable_index.all_groups:
        set_plate_shapes(assignment, {name: group.shape for name, group in groups.items()})
    return assignment
