"""Value of information: the mutual information of each unobserved variable with a target."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from sepset.diagnosis.gaussian_targets import score_for_gaussian
from sepset.diagnosis.information import (
    compute_mixture_information,
    compute_outcome_information,
)
from sepset.diagnosis.next_tests import (
    GaussianNextTests,
    NextTests,
    ScoredVariable,
    describe_omission,
)
from sepset.diagnosis.target_relevance import find_target_relevance
from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.marginals import Marginals
from sepset.model.factor import compute_logs
from sepset.model.names import Names
from sepset.model.variable import Variable
from sepset.network.base import Network
from sepset.network.separation import partition_findings
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.options import get_limits
from sepset.support.formatting import format_list
from sepset.support.immutable import Floats, make_read_only
from sepset.support.progress import track_progress

__all__ = ["NextTests", "next_test"]


def next_test(
    case: Case | Network,
    target: str,
    /,
    *,
    costs: Mapping[str, float] | None = None,
    among: Names | None = None,
) -> NextTests:
    """Rank the unobserved variables by value of information: mutual information with `target`.

    Args:
        case: A case, or a network without evidence.
        target: An unobserved variable.
        costs: A positive cost for each candidate, to rank by information per cost. A variable
            without a cost is not a candidate.
        among: The only variables to consider.

    Returns:
        The candidates, most informative first. A Gaussian target omits the Gaussians that are not
        jointly normal with it, and a range among the findings omits those that it makes non-normal.

    Raises:
        EvidenceError: `target` is unknown or observed, a cost is missing or invalid, or `among` or
            `costs` has a candidate that would be omitted.
        ImpossibleEvidence: The evidence has probability zero.
        TooLarge: The computation exceeds the limits.

    >>> import sepset
    >>> best = next_test(sepset.example("burglary").given(JohnCalls="yes"), "Burglary")[0]
    >>> best.variable, round(best.outcomes["yes"].posterior["yes"], 4)
    ('Alarm', 0.3736)
    """
    case, target_index, is_connected, _ = find_target_relevance(case, target)
    encoding = case.encoded_evidence.encoding
    candidate_costs = _select_candidates(case, target_index, costs, among)
    posterior, is_restricted = case[target], costs is not None or among is not None
    variables = {index: encoding.variables[index] for index in candidate_costs}
    if isinstance(posterior, Mixture):
        informations, outcomes = score_for_gaussian(case, posterior, variables, is_connected)
    else:
        queried = [target, *(item.name for item in variables.values())] if is_restricted else []
        informations, log_joint = _score_for_discrete(
            case, posterior, variables, is_connected, queried
        )
    omitted = tuple(item.name for index, item in variables.items() if index not in informations)
    if omitted and is_restricted:
        raise EvidenceError(
            f"cannot rank {describe_omission(omitted, posterior)}; choose other candidates"
        )
    ranked = [
        ScoredVariable(item, encoding.state_slices[item.name][1], informations[index], cost)
        for (index, cost), item in zip(candidate_costs.items(), variables.values(), strict=True)
        if index in informations
    ]
    ranked.sort(key=lambda scored: -scored.information / (scored.cost or 1.0))
    if isinstance(posterior, Mixture):
        return GaussianNextTests(posterior, ranked, outcomes, omitted)
    return NextTests(posterior, ranked, log_joint, omitted)


def _score_for_discrete(
    case: Case,
    posterior: Distribution,
    candidates: Mapping[int, Variable],
    is_connected: Array,
    queried: Sequence[str],
) -> tuple[dict[int, float], Floats]:
    """The information of each candidate that has an exact one, and `NextTests._log_joint`."""
    encoding = case.encoded_evidence.encoding
    target, log_target = posterior.name, posterior.log_array
    possible = np.flatnonzero(log_target > -np.inf)
    get_limits().check(8.0 * 8 * len(log_target) * encoding.graph.state_count, 0)
    conditionals: list[Marginals] = []
    with track_progress("Scoring tests", len(possible)) as advance:
        for state in possible:
            conditionals.append(case.given({target: posterior.states[state]}).marginals(*queried))
            advance(1)
            raise_if_cancelled()
    log_given = np.full((len(log_target), encoding.graph.state_count), -np.inf)
    log_given[possible] = [
        compute_logs(marginals.flat_array)
        if marginals.stored_logs is None
        else marginals.stored_logs
        for marginals in conditionals
    ]
    terms = compute_outcome_information(log_target[possible], log_given[possible])
    totals = np.add.reduceat(terms, encoding.graph.state_offsets[:-1]).tolist()

    informations = {}
    integrals: dict[bytes, float] = {}  # a plate's instances often have equal mixtures
    for index, variable in candidates.items():
        if variable.is_discrete or not is_connected[index]:
            informations[index] = totals[index] if is_connected[index] else 0.0
            continue
        mixtures = [marginals[variable.name] for marginals in conditionals]
        information = compute_mixture_information(log_target[possible], mixtures, integrals)
        if information is not None:
            informations[index] = information
    return informations, make_read_only(log_target[:, None] + log_given)


def _select_candidates(
    case: Case, target: int, costs: Mapping[str, float] | None, among: Names | None
) -> dict[int, float | None]:
    """The cost of each candidate, by variable index. A soft finding does not exclude one."""
    network = case.network
    candidate_costs: dict[int, float | None] = dict.fromkeys(range(len(network)))
    if costs is not None:
        if not isinstance(costs, Mapping):
            raise EvidenceError(f"costs must be a dict of variables to numbers, got {costs!r}")
        candidate_costs = {}
        for name in sorted(costs, key=network.__contains__):  # an instance overrides its plate
            if not isinstance(cost := costs[name], Real) or not 0 < float(cost) < math.inf:
                raise EvidenceError(f"the cost of {name} must be a number above 0, got {cost!r}")
            candidate_costs |= dict.fromkeys(network.variable_index.expand([name]), float(cost))

    observed, _ = partition_findings(network.variable_index, case.evidence)
    excluded = {target, *observed}
    candidates = sorted(
        {*(candidate_costs if among is None else network.variable_index.expand(among))} - excluded
    )
    if without_cost := [
        network.variables[index] for index in candidates if index not in candidate_costs
    ]:
        raise EvidenceError(f"there is no cost for {format_list(without_cost)}")
    return {index: candidate_costs[index] for index in candidates}
