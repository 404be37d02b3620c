"""The E step for sequences: Baum-Welch on a chain, or the general one for each length."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sepset.engine.api import chains
from sepset.inference.batch.encoded_rows import get_evidence_mask
from sepset.inference.sequences.batch import LengthGroup, SequenceBatch
from sepset.inference.sequences.model import SequenceModel, get_parameters
from sepset.learning.e_step import NEGLIGIBLE_COUNT
from sepset.learning.em import EmObjective, Evaluation
from sepset.learning.estimation_problem import make_estimators
from sepset.learning.estimators import NodeEstimator, WeightedRows
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.moments import Moments
from sepset.network.base import get_encoding
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


class SequenceObjective(EmObjective):
    """The EM loop over statistics that have been counted already, and any E step."""

    def __init__(
        self,
        estimators: Sequence[NodeEstimator],
        prior_statistics: Sequence[Any],
        e_step: Any,
        counted: list[Any],
        fixed_log_likelihood: float,
    ) -> None:
        self._estimators, self._prior_statistics = estimators, prior_statistics
        self._e_step, self._counted = e_step, counted
        self._fixed_log_likelihood = fixed_log_likelihood
        self._has_prior = any(
            np.any(item.weights if isinstance(item, Moments) else item) for item in prior_statistics
        )

    def _evaluate_parameters(self, parameters: Sequence[Any]) -> Evaluation:
        """With an E step nothing has been counted, so the terms of the counts are skipped."""
        if not self._e_step:
            return super()._evaluate_parameters(parameters)
        log_likelihood, statistics = self._e_step.compute_expectations(parameters)
        log_prior = self._sum_terms(self._prior_statistics, parameters) if self._has_prior else 0.0
        return Evaluation(log_likelihood, log_likelihood + log_prior, statistics)


class ChainEStep:
    """`estimators` are those of the network of `model`, and none is a gate's.

    `build_fallback` is called if an outlier makes the chain's posteriors inaccurate.
    """

    def __init__(
        self,
        model: SequenceModel,
        estimators: Sequence[NodeEstimator],
        batch: SequenceBatch,
        weights: Array,
        build_fallback: Callable[[], "UnrolledEStep"],
    ) -> None:
        assert model.chain is not None
        self._get_fallback = functools.cache(build_fallback)
        self._layout, self._estimators = model.chain.layout, estimators
        nodes = model.chain.bound_nodes
        indices = {id(node): index for index, node in enumerate(nodes)}
        self._parameter_indices = [indices[id(estimator.group.bound)] for estimator in estimators]
        self._declared = [*map(get_parameters, nodes)]
        self._scale, self._min_count = weights.max(), NEGLIGIBLE_COUNT * weights.min()
        self._groups = [
            (
                group.sequences,
                weights[members],
                (weights[members] / self._scale).repeat(group.lengths),
            )
            for members, _, group in batch.split(self._layout.state_count)
        ]

    def compute_expectations(self, parameters: Sequence[Any]) -> tuple[float, list[Any]]:
        """The sequences' log-likelihood, and the expected statistics for each estimator."""
        tables = self._declared.copy()
        totals: dict[int, Any] = {}
        for index, estimator, values in zip(
            self._parameter_indices, self._estimators, parameters, strict=True
        ):
            is_gaussian = isinstance(estimator, GaussianEstimator)
            tables[index] = values[:2] if is_gaussian else values.reshape(tables[index].shape)
        chain, log_likelihood, scale = chains.Chain(self._layout, tables), 0.0, self._scale
        for sequences, weights, slice_weights in self._groups:
            run = chains.ChainRun(chain, sequences, get_limits())
            log_likelihoods, counts, moments = chains.compute_statistics(run, slice_weights)
            if not run.is_precise:
                return self._get_fallback().compute_expectations(parameters)
            log_likelihood += float(weights @ log_likelihoods)
            parts: list[tuple[int, Any]] = [
                (index, scale * table.reshape(-1, table.shape[-1])) for index, table in counts
            ]
            for index, (masses, means, squares) in moments:
                roots = np.sqrt(scale * squares).reshape(-1, 1, 1)
                parts.append((index, Moments(scale * masses, means[:, None], roots)))
            for index, part in parts:
                totals[index] = totals[index] + part if index in totals else part
        statistics = []
        for index, estimator in zip(self._parameter_indices, self._estimators, strict=True):
            total = totals[index] if index in totals else estimator.make_prior_statistics(0.0)
            if isinstance(total, np.ndarray):
                total[total < self._min_count] = 0.0
            statistics.append(total)
        return log_likelihood, statistics


class UnrolledEStep:
    """The sequences of each length are rows of `network`, unrolled to that length.

    No two of `estimators` may share a table in `network`.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        model: SequenceModel,
        estimators: Sequence[NodeEstimator],
        batch: SequenceBatch,
        weights: Array,
    ) -> None:
        self._estimators = estimators
        self._objectives = [
            self._build_objective(
                group, WeightedRows(group.gather_rows(batch.findings), weights[group.members])
            )
            for group in batch.group_by_length(network, model)
        ]

    def compute_expectations(self, parameters: Sequence[Any]) -> tuple[float, list[Any]]:
        """The sequences' log-likelihood, and the expected statistics for each estimator."""
        total, statistics = 0.0, [item.make_prior_statistics(0.0) for item in self._estimators]
        for indices, objective in self._objectives:
            evaluation = objective._evaluate_parameters([parameters[index] for index in indices])  # noqa: SLF001
            total += evaluation.log_likelihood
            for index, part in zip(indices, evaluation.statistics, strict=True):
                statistics[index] = statistics[index] + part
        return total, statistics

    def _build_objective(
        self, group: LengthGroup, data: WeightedRows
    ) -> tuple[list[int], EmObjective]:
        """It has only the estimators, by their indices, that have an instance at this length."""
        network = group.unrolled.network
        encoding, others = get_encoding(network), make_estimators(network)
        indices = [index for index, item in enumerate(self._estimators) if item.name in others]
        estimators = [others.pop(self._estimators[index].name) for index in indices]
        is_observed = get_evidence_mask(encoding, data.rows, range(len(network)))
        no_priors = [estimator.make_prior_statistics(0.0) for estimator in estimators]
        return indices, EmObjective(
            network, data, is_observed, estimators, [*others.values()], no_priors, lambda: encoding
        )
