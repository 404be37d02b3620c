"""A Gaussian's parameters from its moments, with a floor on the variance."""

import math
from typing import NamedTuple

import numpy as np

from sepset.learning.moments import Moments
from sepset.runtime.array_types import Array

_ROUNDING_RESIDUAL = 1e-14  # relative to a regression's terms; a smaller sd is an exact relation
_MIN_ROWS_PER_PARAMETER = 2  # with fewer, the pooled regression's residual would be too small


class NormalParameters(NamedTuple):
    means: Array  # (configurations,): the intercepts
    sds: Array
    weights: Array  # (configurations, regressors)


class LeastSquares:
    """One regression for each discrete configuration. Call `set_defaults` before estimating."""

    def set_defaults(
        self,
        mean: float,
        variance: float,
        pooled: Moments | None,
        row_count: float,
        variance_floor: float,
    ) -> None:
        """Set the floor, and the parameters that a configuration's rows leave undetermined.

        `mean` and `variance` are the Gaussian's own. `pooled` is of its `row_count` complete
        families in all configurations, or None if it has no regressor.
        """
        self._floor = variance_floor * variance or variance_floor * max(mean**2, 1.0)
        self._mean, self._variance = mean, max(variance, self._floor)
        self._weights = np.zeros(pooled.means.shape[1] - 1 if pooled else 0)
        self._pseudo_row: Moments | None = None
        if pooled and row_count >= _MIN_ROWS_PER_PARAMETER * (len(self._weights) + 2):
            self._set_pooled_regression(pooled, variance_floor)

    def _set_pooled_regression(self, pooled: Moments, variance_floor: float) -> None:
        [self._weights] = coefficients = pooled.solve_least_squares(self._weights)
        [self._mean], [squares] = pooled.compute_residuals(coefficients)
        roots = pooled.roots / math.sqrt(pooled.weights[0])
        magnitudes = np.abs(pooled.means[0]) + np.linalg.norm(roots[0], axis=0)
        rounding = _ROUNDING_RESIDUAL * (magnitudes @ np.abs([*self._weights, 1.0]))
        variance = squares / pooled.weights[0]
        if variance > rounding**2:
            self._floor = variance_floor * variance
        self._variance = max(variance, self._floor)
        self._pseudo_row = Moments(np.ones(1), pooled.means, roots)

    def estimate_parameters(self, statistics: Moments) -> NormalParameters:
        has_data, weights = statistics.weights > 0, statistics.solve_least_squares(self._weights)
        means, squares = statistics.compute_residuals(weights)
        variances = np.maximum(squares / np.where(has_data, statistics.weights, 1), self._floor)
        sds = np.sqrt(np.where(has_data, variances, self._variance))
        return NormalParameters(np.where(has_data, means, self._mean), sds, weights)

    def compute_log_likelihood(self, statistics: Moments, parameters: NormalParameters) -> float:
        has_data = statistics.weights > 0
        weights, sds = statistics.weights[has_data], parameters.sds[has_data]
        means, squares = statistics.compute_residuals(parameters.weights)
        z_scores = (means - parameters.means)[has_data] / sds
        terms = weights * (np.log(sds) + 0.5 * (math.log(2 * math.pi) + z_scores**2))
        return -float((terms + 0.5 * squares[has_data] / sds / sds).sum())

    def is_floored(self, parameters: NormalParameters) -> bool:
        return bool(parameters.sds.min() <= math.sqrt(self._floor))
