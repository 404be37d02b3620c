"""The E step: the expected sufficient statistics of rows with missing values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.engine import api as engine
from sepset.inference.batch.encoded_rows import EncodedBatch, has_only_leaves
from sepset.inference.encoding import EncodedNetwork
from sepset.learning.estimators import NodeEstimator, TableEstimator, WeightedRows
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.linked_e_step import LinkedEStep
from sepset.learning.moments import Moments
from sepset.model.gaussian import Gaussian
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

# Relative to the smallest row weight. Without a prior, smaller counts would decay into underflow.
NEGLIGIBLE_COUNT = 1e-30


class EStep:
    """Planned once for `data`, and then run for each new set of parameter values.

    No two estimators may share a table in `encoding`.
    """

    def __init__(
        self, encoding: EncodedNetwork, estimators: Sequence[NodeEstimator], data: WeightedRows
    ) -> None:
        self._encoding, self._estimators = encoding, estimators
        self._data = _merge_duplicate_rows(encoding, data)
        self._factors = {
            estimator: encoding.get_factor_indices(estimator.group.indices[0])
            for estimator in estimators
            if isinstance(estimator, TableEstimator)
        }
        self._value_slices = {
            estimator: encoding.graph.list_value_slices(factors)
            for estimator, factors in self._factors.items()
        }
        counted = [factor for factors in self._factors.values() for factor in factors]
        self._gaussians = [item for item in estimators if isinstance(item, GaussianEstimator)]
        self._compute_statistics = self._compute_leaf_statistics
        if has_only_leaves(encoding):
            self._rows = EncodedBatch(encoding, self._data.rows)
            self._count_chunks = engine.plan_expected_counts(
                self._rows, self._data.weights, counted, get_limits()
            )
        else:
            linked = LinkedEStep(encoding, self._gaussians, counted, self._data)
            self._compute_statistics = linked.compute_statistics

    def compute_expectations(self, parameters: Sequence[Any]) -> tuple[float, list[Any]]:
        """The rows' log-likelihood, and the expected statistics for each estimator."""
        log_likelihood, counts, moments = self._compute_statistics(
            self._encode_parameters(parameters)
        )
        counts[counts < NEGLIGIBLE_COUNT * self._data.weights.min()] = 0.0
        statistics: dict[NodeEstimator, Any] = dict(moments.items())
        for estimator, values in zip(self._estimators, parameters, strict=True):
            if isinstance(estimator, TableEstimator):
                factor_counts = [counts[entries] for entries in self._value_slices[estimator]]
                statistics[estimator] = estimator.compute_expected_statistics(factor_counts, values)
        return log_likelihood, [statistics[estimator] for estimator in self._estimators]

    def _compute_leaf_statistics(
        self, encoding: EncodedNetwork
    ) -> tuple[float, Array, dict[GaussianEstimator, Moments]]:
        moments = {gaussian: gaussian.make_prior_statistics(0.0) for gaussian in self._gaussians}
        log_likelihood, counts, weights = 0.0, np.zeros(1), self._data.weights
        for chunk in self._count_chunks(self._rows.with_encoding(encoding)):
            log_likelihood += float((weights[chunk.rows] * chunk.log_likelihoods).sum())
            counts = counts + chunk.counts
            for gaussian in moments:
                moments[gaussian] += self._compute_moments(gaussian, chunk)
        return log_likelihood, counts, moments

    def _encode_parameters(self, parameters: Sequence[Any]) -> EncodedNetwork:
        tables: dict[int, Array] = {}
        gaussians: dict[int, Gaussian] = {}
        for estimator, values in zip(self._estimators, parameters, strict=True):
            if isinstance(estimator, TableEstimator):
                tables.update(
                    zip(self._factors[estimator], estimator.iter_factor_values(values), strict=True)
                )
            elif isinstance(estimator, GaussianEstimator):
                node = estimator.build_bound_node(values)
                gaussians.update(dict.fromkeys(estimator.group.indices, node))
        return self._encoding.with_parameters(tables, gaussians)

    def _compute_moments(self, gaussian: GaussianEstimator, chunk: engine.ChunkCounts) -> Moments:
        (rows, weights), leaves = self._data, self._encoding.gaussian_leaves
        indices = [index for index in gaussian.group.indices if index in self._rows.soft_factors]
        if not indices:
            return gaussian.make_prior_statistics(0.0)
        values = rows.continuous_values[[leaves[index].array_row for index in indices], chunk.rows]
        posteriors = chunk.soft_posteriors[self._rows.list_entry_indices(indices)]
        return gaussian.compute_expected_moments(
            values, weights[chunk.rows], posteriors.transpose(0, 2, 1)
        )


def _merge_duplicate_rows(encoding: EncodedNetwork, data: WeightedRows) -> WeightedRows:
    """Only if a row fits in one integer; otherwise few rows are likely to be equal."""
    (states, continuous_values, soft_evidence), weights = data
    observable = np.flatnonzero(states.max(axis=1) >= 0).tolist()
    radices = [len(encoding.variables[index].states) + 1 for index in observable]
    if len(continuous_values) or soft_evidence or sum(map(math.log2, radices)) > 62:
        return data
    keys = np.ravel_multi_index(states[observable] + 1, radices)
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    return WeightedRows(data.rows.take(first_rows), np.bincount(groups, weights))
