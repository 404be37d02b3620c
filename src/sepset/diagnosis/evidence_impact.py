"""Leave-one-out evidence impact, and the conflict measure (Jensen and others, 1990)."""

import math
from collections.abc import Sequence

import numpy as np

from sepset.diagnosis.reasons import GaussianReason, GaussianReasons, Reason, Reasons
from sepset.diagnosis.target_relevance import find_target_relevance
from sepset.engine import api as engine
from sepset.errors import EvidenceError, TooLarge
from sepset.inference.case import Case
from sepset.inference.evidence_parsing import describe_findings
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.network.base import Network
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.options import get_limits
from sepset.support.immutable import make_read_only
from sepset.support.progress import track_progress

__all__ = ["Reasons", "why"]

MAX_SEPARATE_FINDINGS = 2_000  # that take a query each, so that the time is quadratic in them

_LOG_2 = math.log(2)
_TOLERANCE = 1e-12  # logarithms that agree so closely are taken as equal
_TIE_BITS = 1e-9  # conflicts this close are tied


def why(case: Case | Network, target: str, /, state: object = None) -> Reasons:
    """Evidence impact: how each finding changes the posterior of `target`, given all the others.

    Many findings are retracted at once, by differentiation (fast retraction; Darwiche, 2003).

    Args:
        case: A case, or a network without evidence.
        target: An unobserved variable.
        state: The state of a discrete `target` to analyse; by default, the one with the largest
            increase.

    Returns:
        The prior, the posterior and the findings, by decreasing weight of evidence or, for a
        Gaussian, by decreasing change of its mean and sd.

    Raises:
        EvidenceError: `target` is unknown or observed, or `state` is unknown.
        ImpossibleEvidence: The evidence has probability zero.
        TooLarge: The computation exceeds the limits.

    >>> import sepset
    >>> case = sepset.example("burglary").given(JohnCalls="yes", MaryCalls="yes")
    >>> strongest = why(case, "Burglary")[0]
    >>> strongest.finding, round(strongest.without["yes"], 4)
    ('MaryCalls=yes', 0.0163)
    """
    case, target_index, is_connected, _ = find_target_relevance(case, target)
    network, evidence = case.network, case.encoded_evidence
    indices = evidence.list_variables()
    unobserved = network.given()
    posterior, prior = case[target], unobserved[target]
    state_index = _select_state(prior, posterior, state)
    # Z, the first of these, is 1 except in a Markov network.
    log_none, log_all = unobserved.log_likelihood(), case.log_likelihood()

    log_marginals, log_retracted, log_joints = (
        ({}, {}, {})
        if state_index is None
        else engine.compute_finding_ratios(
            evidence, target_index, posterior.log_array, is_connected, get_limits()
        )
    )
    count = sum(
        index not in (log_joints if is_connected[index] else log_retracted) for index in indices
    )
    if count > MAX_SEPARATE_FINDINGS:
        raise TooLarge(
            f"{count:,} findings would have to be retracted one at a time, and the limit is"
            f" {MAX_SEPARATE_FINDINGS:,}"
        )

    reasons: list[Reason | GaussianReason] = []
    log_singles = []
    with track_progress("Leaving out findings", len(indices)) as advance:
        for index, finding in zip(indices, describe_findings(case.evidence), strict=True):
            name, relevant = network.variables[index], bool(is_connected[index])
            log_offset = evidence.soft[index].log_offset if index in evidence.soft else 0.0
            if index in log_retracted:
                log_others = log_all + (log_retracted[index] - log_offset)
            else:
                log_others = case.without(name).log_likelihood()
            if not relevant:
                without = posterior
            elif index in log_joints:
                logs = make_read_only(log_joints[index] - log_retracted[index])
                without = Distribution.from_arrays(
                    prior.variable, make_read_only(np.exp(logs)), logs
                )
            else:
                without = case.without(name)[target]
            if index in log_marginals:
                log_singles.append(log_marginals[index] + log_offset)
            else:
                single = Case(network, evidence.restrict_to([index]))
                log_singles.append(single.log_likelihood() - log_none)
            effects = _compute_effects(posterior, without, state_index)
            conflict = _compute_log2_ratio(log_singles[-1] + log_others, log_all)
            reason_type = GaussianReason if state_index is None else Reason
            reasons.append(reason_type(name, finding, without, *effects, conflict, relevant))
            advance(1)
            raise_if_cancelled()
    conflict = _compute_log2_ratio(math.fsum([*log_singles, log_none]), log_all)
    least_fitting = _find_least_fitting(reasons, log_all) if conflict > 0 else ()
    ranked = tuple(sorted(reasons, key=_compute_sort_key))
    if state_index is None:
        return GaussianReasons(None, prior, posterior, ranked, conflict, least_fitting)
    return Reasons(prior.states[state_index], prior, posterior, ranked, conflict, least_fitting)


def _select_state(prior: Distribution, posterior: Distribution, state: object) -> int | None:
    """The index of the state to analyse, or None for a Gaussian."""
    if isinstance(prior, Mixture):
        if state is not None:
            raise EvidenceError(f"{prior.name} is continuous and has no states, got {state!r}")
        return None
    if state is not None:
        return prior.variable.index(state)
    increases = posterior.array - prior.array
    return int((increases if increases.max() > _TOLERANCE else posterior.array).argmax())


def _compute_effects(
    posterior: Distribution, without: Distribution, state: int | None
) -> tuple[float, float]:
    """The changes of the probability and log odds of `state`, or else of the mean and sd."""
    if state is None:
        return posterior.mean - without.mean, posterior.sd - without.sd
    log_odds = (_compute_log_odds(distribution, state) for distribution in (posterior, without))
    return float(posterior.array[state] - without.array[state]), _compute_log2_ratio(*log_odds)


def _compute_sort_key(reason: Reason | GaussianReason) -> tuple[float, ...]:
    if isinstance(reason, GaussianReason):  # the 2-Wasserstein distance between two normals
        return not reason.relevant, -math.hypot(reason.effect, reason.sd_effect)
    return not reason.relevant, -abs(reason.weight), -abs(reason.effect)


def _find_least_fitting(
    reasons: Sequence[Reason | GaussianReason], log_likelihood: float
) -> tuple[str, ...]:
    """The variables with the highest conflict, up to the rounding error of the logarithms."""
    tolerance = _TIE_BITS + _TOLERANCE * abs(log_likelihood)
    threshold = max(reason.conflict for reason in reasons) - tolerance
    return tuple(reason.variable for reason in reasons if reason.conflict >= threshold)


def _compute_log_odds(distribution: Distribution, state: int) -> float:
    logs = distribution.log_array
    return float(logs[state] - np.logaddexp.reduce(np.delete(logs, state), initial=-np.inf))


def _compute_log2_ratio(log_numerator: float, log_denominator: float) -> float:
    """The base-2 logarithm of a ratio, where two equal infinities cancel."""
    if math.isclose(log_numerator, log_denominator, rel_tol=_TOLERANCE / 100, abs_tol=_TOLERANCE):
        return 0.0
    return (log_numerator - log_denominator) / _LOG_2
