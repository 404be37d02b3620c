"""The mutual information of candidates with a Gaussian target."""

import itertools
import math
from collections.abc import Mapping

import numpy as np

from sepset.diagnosis.information import Outcome, compute_mixture_information
from sepset.errors import TooLarge
from sepset.inference.case import Case
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.support.progress import track_progress

MAX_OUTCOME_QUERIES = 5_000  # so that the time is not quadratic in the size of a large plate

_TOLERANCE = 1e-13  # relative; components that agree so closely are taken as equal


def score_for_gaussian(
    case: Case, posterior: Mixture, candidates: Mapping[int, Variable], is_connected: Array
) -> tuple[dict[int, float], dict[str, dict[str, Outcome]]]:
    """The information of each candidate that has an exact one, and the discrete ones' outcomes."""
    discrete = {index: item.name for index, item in candidates.items() if item.is_discrete}
    query_count = sum(len(candidates[index].states) for index in discrete if is_connected[index])
    if query_count > MAX_OUTCOME_QUERIES:
        raise TooLarge(
            f"{query_count:,} states of candidates would take a query each, and the limit is"
            f" {MAX_OUTCOME_QUERIES:,}; select fewer candidates with among (--among)"
        )
    informations = {index: 0.0 for index in candidates if not is_connected[index]}
    gaussians = {
        index: item.name
        for index, item in candidates.items()
        if is_connected[index] and not item.is_discrete
    }
    informations |= _score_gaussians(case, posterior, gaussians)
    marginals, outcomes = case.marginals(posterior.name, *discrete.values()), {}
    with track_progress("Scoring tests", len(discrete)) as advance:
        for index, name in discrete.items():
            marginal, mixtures = marginals[name], {}
            is_possible = marginal.log_array > -np.inf
            for state in itertools.compress(marginal.states, is_possible):
                given = case.given({name: state})[posterior.name] if is_connected[index] else None
                mixtures[state] = posterior if given is None else given
                raise_if_cancelled()
            outcomes[name] = {
                state: Outcome(marginal[state], mixtures.get(state), log)
                for state, log in zip(marginal.states, marginal.log_array.tolist(), strict=True)
            }
            if is_connected[index]:
                logs = marginal.log_array[is_possible]
                information = compute_mixture_information(logs, [*mixtures.values()], {})
                if information is not None:
                    informations[index] = information
            advance(1)
    return informations, outcomes


def _score_gaussians(case: Case, posterior: Mixture, names: Mapping[int, str]) -> dict[int, float]:
    """For a jointly normal pair, it is log2 of the factor by which one reduces the other's sd.

    The pair is jointly normal if each is one normal, and the candidate remains one when the target
    is observed away from its mean, so that all components also have the same covariance.
    """
    if not names or (target_sd := _find_normal_sd(posterior)) is None:
        return {}
    if not target_sd:
        return dict.fromkeys(names, 0.0)
    before = case.marginals(*names.values())
    after = case.given({posterior.name: posterior.mean + target_sd}).marginals(*names.values())
    informations = {}
    for index, name in names.items():
        sd, reduced_sd = _find_normal_sd(before[name]), _find_normal_sd(after[name])
        if sd is None or reduced_sd is None:
            continue
        if reduced_sd >= sd * (1 - _TOLERANCE):
            informations[index] = 0.0
        else:
            informations[index] = math.log2(sd / reduced_sd) if reduced_sd else math.inf
    return informations


def _find_normal_sd(mixture: Distribution) -> float | None:
    """The sd if the possible components are all the same normal, and otherwise None."""
    assert isinstance(mixture, Mixture)
    if not mixture.is_normal:
        return None
    if len(mixture) == 1:
        return float(mixture.sds[0])
    is_possible = mixture.log_array > -np.inf
    means, sds = mixture.means[is_possible], mixture.sds[is_possible]
    is_single = np.ptp(sds) <= _TOLERANCE * sds[0]
    is_single &= np.ptp(means) <= _TOLERANCE * (sds[0] + abs(means[0]))
    return float(sds[0]) if is_single else None
