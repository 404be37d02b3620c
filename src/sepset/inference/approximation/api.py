"""`approximate` and `approximate_map`, between names and the engine's anytime algorithms."""

import math
from collections.abc import Iterator
from numbers import Real

import numpy as np

from sepset.engine.api import Solution
from sepset.engine.api import bounds as engine
from sepset.errors import EvidenceError, ImpossibleEvidence, OptionError, TooLarge
from sepset.inference.approximation.assignment import ApproximateAssignment
from sepset.inference.approximation.marginals import MarginalEstimates
from sepset.inference.approximation.results import Approximation, LikelihoodEstimate
from sepset.inference.batch.sampling import make_seed_sequence
from sepset.inference.case import Case, find_discrete_indices
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.evidence import Evidence
from sepset.inference.map_queries import build_assignment, list_graph_targets
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.inference.results.normaliser import Normaliser
from sepset.model.names import Names, list_names
from sepset.runtime.options import get_limits


def approximate(
    case: Case, timeout: float = 10, seed: int | None = 0, *, names: Names | None = None
) -> Approximation:
    """Bound the log-likelihood, and estimate it and the marginals, within a timeout.

    Weighted mini-buckets give certain bounds, and are the proposal of importance sampling. The
    exact answer is used if it fits the timeout and the memory limit. Ctrl-C returns the best
    result so far.

    Args:
        case: A network with findings, or a network.
        timeout: The time allowed, in seconds.
        seed: The random seed, or None for a new one. The result also depends on how much work
            fits the timeout.
        names: The discrete variables whose marginals are estimated. The default is all, and an
            empty list leaves all the time to the log-likelihood.

    Returns:
        The estimates, with their bounds and standard errors.

    Raises:
        EvidenceError: `case` is neither a case nor a network, or a name is unknown or continuous.
        ImpossibleEvidence: The findings are proved impossible, and `names` is not empty.
        OptionError: `timeout` or `seed` is invalid.
    """
    budget, case = _start_budget(timeout), _require_case(case, "approximate")
    generator, evidence = np.random.default_rng(make_seed_sequence(seed)), case.encoded_evidence
    encoding = evidence.encoding
    indices = _list_discrete(case) if names is None else _find_indices(case, names)
    variables = [encoding.variables[index] for index in indices]
    is_full_query = len(indices) == len(encoding.variables)
    estimates, was_interrupted = engine.estimate_sum(
        evidence, None if is_full_query else indices, generator, budget, get_limits()
    )
    log_partition = estimates.log_partition
    if log_partition.certain_upper == -math.inf and indices:
        raise _explain_conflict(evidence, budget)
    # The offset is computed with the query, unless the timeout came first.
    log_offset = evidence.log_offset if log_partition.certain_upper < math.inf else 0.0
    return Approximation(
        log_likelihood=LikelihoodEstimate(*map(float, log_partition.add_constant(log_offset))),
        marginals=MarginalEstimates(
            variables,
            estimates.marginals[:, evidence.graph.list_state_indices(np.array(indices, np.int64))],
            is_complete=is_full_query,
        ),
        is_exact=estimates.is_exact,
        is_reliable=bool(estimates.is_reliable),
        sample_count=estimates.sample_count,
        effective_sample_size=float(estimates.effective_sample_size),
        seconds=budget.elapsed_seconds,
        was_interrupted=was_interrupted,
    )


def approximate_map(
    case: Case, names: Names | None = None, timeout: float = 10
) -> ApproximateAssignment:
    """Find the best assignment that a timeout allows, and a bound on how good any can be.

    It runs the exact methods of `case.mpe` and `case.map` beside a local search, and returns as
    soon as an assignment is proved optimal. Ctrl-C returns the best one so far.

    Args:
        case: A network with findings, or a network.
        names: The discrete variables to maximise over, with the rest summed out. The default is
            all unobserved ones, which gives the most probable explanation.
        timeout: The time allowed, in seconds.

    Returns:
        The assignment, with its `upper_bound` and whether it `is_optimal`.

    Raises:
        EvidenceError: `case` is neither a case nor a network, or `names` is empty or invalid.
        ImpossibleEvidence: The findings are proved impossible.
        OptionError: `timeout` is invalid.
        TooLarge: No possible assignment was found within the timeout.
    """
    budget, case = _start_budget(timeout), _require_case(case, "approximate_map")
    evidence = case.encoded_evidence
    if names is None:
        indices = [index for index in _list_discrete(case) if evidence.observed[index] < 0]
    elif not (indices := _find_indices(case, names)):
        raise EvidenceError("names is empty; omit it to maximise over all unobserved variables")
    progress, was_interrupted = engine.estimate_maximum(
        evidence, list_graph_targets(evidence, indices), budget, get_limits()
    )
    if progress.log_upper == -math.inf:
        raise _explain_conflict(evidence, budget)
    if progress.states is None or progress.log_value == -math.inf:
        if was_interrupted:
            raise KeyboardInterrupt
        raise TooLarge(
            f"no possible assignment was found within the timeout of {budget.timeout:g} s and the"
            " limits; allow more time, or check that the findings are possible"
        )
    solution = Solution(progress.log_value, progress.states)
    return ApproximateAssignment(
        build_assignment(Normaliser(case), indices, solution),
        upper_bound=float(max(progress.log_upper, progress.log_value) + evidence.log_offset),
        is_optimal=bool(progress.is_optimal),
        is_log_joint_exact=progress.is_value_exact,
        seconds=budget.elapsed_seconds,
        was_interrupted=was_interrupted,
    )


def _list_discrete(case: Case) -> list[int]:
    discrete_mask = case.encoded_evidence.encoding.discrete_mask
    return [*np.flatnonzero(discrete_mask[: len(get_visible_network(case))]).tolist()]


def _find_indices(case: Case, names: Names) -> list[int]:
    return find_discrete_indices(case, list_names(names))


def _start_budget(timeout: float) -> engine.Budget:
    if isinstance(timeout, bool) or not isinstance(timeout, Real) or not 0 < timeout < math.inf:
        raise OptionError(f"timeout must be a positive, finite number of seconds, got {timeout!r}")
    return engine.Budget(float(timeout), get_limits())


def _require_case(case: object, function_name: str) -> Case:
    given = getattr(case, "given", None)
    result = given() if callable(given) and not isinstance(case, Case) else case
    if not isinstance(result, Case):
        raise EvidenceError(
            f"{function_name} needs a Bayesian or Markov network or a case of one, as made by"
            f" net.given(...), got {type(case).__name__}"
        )
    return result


def _explain_conflict(evidence: Evidence, budget: engine.Budget) -> ImpossibleEvidence:
    """The error names the conflicting findings if they can be found within the timeout."""

    def iterate_errors() -> Iterator[ImpossibleEvidence]:
        yield build_conflict_error(evidence)

    error, _ = engine.run_until_timeout(iterate_errors(), budget.remaining_seconds)
    return error or ImpossibleEvidence("the evidence is impossible", evidence.to_dict())
