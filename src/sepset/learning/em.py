"""The EM algorithm (Dempster, Laird and Rubin, 1977) for Bayesian networks (Lauritzen, 1995)."""

import math
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.encoding import EncodedNetwork
from sepset.learning.e_step import EStep
from sepset.learning.estimators import NodeEstimator, WeightedRows
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.model.noisy_max import NoisyMax
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array
from sepset.support.progress import ProgressCallback


class EmRun(NamedTuple):
    """The result of one run. `parameters` is the estimate from `statistics` and the prior."""

    parameters: list[Any]
    statistics: list[Any]
    log_likelihood: float
    history: tuple[float, ...]  # of the objective
    converged: bool


class Evaluation(NamedTuple):
    log_likelihood: float
    objective: float
    statistics: list[Any]  # of all rows: counted plus expected


class EmObjective:
    """The log-likelihood of `data`, plus the log prior that `prior_statistics` represent.

    The `fixed_estimators` only contribute to the likelihood. `encode_untied` is called only if
    some row needs inference.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        data: WeightedRows,
        is_observed: Array,
        estimators: Sequence[NodeEstimator],
        fixed_estimators: Sequence[NodeEstimator],
        prior_statistics: Sequence[Any],
        encode_untied: Callable[[], EncodedNetwork],
    ) -> None:
        self._estimators, self._prior_statistics = estimators, prior_statistics
        point_masses = {
            index
            for estimator in fixed_estimators
            if isinstance(estimator, GaussianEstimator)
            and not estimator.declared_parameters.sds.all()
            for index in estimator.group.indices
        }
        is_countable = _find_countable_rows(network, is_observed, point_masses)
        for log_likelihoods in data.rows.soft_evidence.values():
            is_countable &= ~log_likelihoods.any(axis=0)
        countable, parents = data.take(is_countable), network.graph.parents
        self._counted = [estimator.count_statistics(countable, parents) for estimator in estimators]
        self._fixed_log_likelihood = sum(
            estimator.compute_log_likelihood(
                estimator.count_statistics(countable, parents), estimator.declared_parameters
            )
            for estimator in fixed_estimators
        )
        self._e_step = None
        if not is_countable.all():
            self._e_step = EStep(encode_untied(), estimators, data.take(~is_countable))

    @property
    def has_closed_form(self) -> bool:
        return self._e_step is None

    def solve_closed_form(self) -> EmRun:
        parameters = self._run_m_step(self._counted)
        log_likelihood, objective, _ = self._evaluate_parameters(parameters)
        return EmRun(parameters, self._counted, log_likelihood, (objective,), converged=True)

    def run_em(
        self, parameters: list[Any], max_iterations: int, min_gain: float, advance: ProgressCallback
    ) -> EmRun:
        """Iterate from `parameters`. Stops immediately if they make a row impossible."""
        log_likelihood, objective, expected = self._evaluate_parameters(parameters)
        statistics, history, converged = expected, [objective], False
        while log_likelihood > -math.inf and len(history) <= max_iterations and not converged:
            statistics, parameters = expected, self._run_m_step(expected)
            log_likelihood, objective, expected = self._evaluate_parameters(parameters)
            converged = objective - history[-1] <= min_gain
            history.append(objective)
            advance(1)
        advance(max_iterations + 1 - len(history))
        return EmRun(parameters, statistics, log_likelihood, tuple(history), converged)

    def _run_m_step(self, statistics: Sequence[Any]) -> list[Any]:
        groups = zip(self._estimators, statistics, self._prior_statistics, strict=True)
        return [estimator.estimate_parameters(data + prior) for estimator, data, prior in groups]

    def _evaluate_parameters(self, parameters: Sequence[Any]) -> Evaluation:
        statistics = self._counted
        log_likelihood = self._fixed_log_likelihood + self._sum_terms(statistics, parameters)
        if self._e_step:
            inferred_log_likelihood, expected = self._e_step.compute_expectations(parameters)
            log_likelihood += inferred_log_likelihood
            statistics = [left + right for left, right in zip(statistics, expected, strict=True)]
        log_prior = self._sum_terms(self._prior_statistics, parameters)
        return Evaluation(log_likelihood, log_likelihood + log_prior, statistics)

    def _sum_terms(self, statistics: Sequence[Any], parameters: Sequence[Any]) -> float:
        """The log-likelihood of `statistics`, summed over the parameter groups."""
        groups = zip(self._estimators, statistics, parameters, strict=True)
        return math.fsum(estimator.compute_log_likelihood(*pair) for estimator, *pair in groups)


def _find_countable_rows(
    network: BayesianNetwork, is_observed: Array, point_masses: Container[int]
) -> Array:
    """The mask of rows that need no inference, since no missing value has an observed child."""
    needs_inference = np.zeros(is_observed.shape[1], np.bool_)
    has_missing = np.asarray(~is_observed.all(axis=1))
    for index, (node, parents) in enumerate(zip(network.nodes, network.graph.parents, strict=True)):
        # A point mass has no density, so inference decides whether a value is possible.
        if isinstance(node, NoisyMax) or index in point_masses:
            needs_inference |= is_observed[index]
        elif incomplete_parents := [parent for parent in parents if has_missing[parent]]:
            needs_inference |= is_observed[index] & ~is_observed[incomplete_parents].all(axis=0)
    return ~needs_inference
