"""The expected utilities that annotate the nodes of an influence diagram."""

import math
from contextlib import suppress

from sepset.errors import SepsetError, TooLarge
from sepset.inference.case import Case
from sepset.inference.decisions.case import DecisionCase
from sepset.inference.decisions.utility_terms import expand_utilities, tabulate_terms


def compute_fixed_utilities(case: DecisionCase, decision: str) -> list[float]:
    """The maximum expected utility with `decision` fixed to each option in every situation.

    It is NaN for an option under which the findings are impossible, or which cannot be solved.
    """
    options = case.diagram[decision].states
    utilities = [math.nan] * len(options)
    for index, option in enumerate(options):
        with suppress(SepsetError):
            utilities[index] = case.given({decision: option}).solve().expected_utility
    return utilities


def compute_node_utilities(case: DecisionCase, policy_case: Case) -> dict[str, float]:
    """Each utility node's expectation in a strategy's network, or NaN if it exceeds the limits."""
    diagram, expectations = case.diagram, {}
    parents = diagram.graph.parents
    utilities = expand_utilities(diagram.scope, diagram.nodes, parents, includes_attributes=True)
    for index, terms in utilities.items():
        total = 0.0
        try:
            for term in terms:
                scope, table = tabulate_terms([term])
                joint = policy_case.joint(diagram.variable_index.get_names(scope))
                total += float((joint.array * table).sum())
        except TooLarge:
            total = math.nan
        expectations[diagram.variables[index]] = total
    return expectations
