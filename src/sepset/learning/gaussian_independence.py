"""Likelihood-ratio tests of conditional independence that involve Gaussians."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.constraints import VariableSet
from sepset.learning.independence_tests import IndependenceTester
from sepset.learning.kernels.independence import compute_log_chi_square_tail
from sepset.learning.kernels.regression import MIN_DEGREES, MIN_VARIANCE
from sepset.learning.regression_data import standardise_columns
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array

_MAX_CACHED_ENTRIES = 2**23


class GaussianTester(IndependenceTester):
    """Compares nested regressions of a Gaussian, one per configuration of the discrete variables.

    The statistic has Bartlett's correction. Two discrete variables get the G-test, and only given
    discrete ones, which suffice because no Gaussian is their ancestor.
    """

    def __init__(
        self, variables: Sequence[Variable], rows: EncodedRows, weights: Array, order: Sequence[int]
    ) -> None:
        """The tester's variable i is `variables[order[i]]`."""
        is_gaussian = np.array([not variable.is_discrete for variable in variables])
        self._columns = (is_gaussian * is_gaussian.cumsum())[order]  # 0 if discrete
        self._states = np.where(is_gaussian[:, None], 0, rows.states)[order]
        self._values, self._weights = standardise_columns(variables, rows, weights).T, weights
        self._is_incomplete = np.asarray(np.isnan(self._values).any(axis=1))
        # Without one of its discrete parents, a Gaussian is a mixture of regressions.
        self.needs_all_parents = not is_gaussian.all()
        self._products: dict[VariableSet, Array] = {}
        state_counts = [max(len(variables[index].states), 1) for index in order]
        super().__init__(self._states, state_counts, weights)

    def find_duplicates(self) -> Iterator[list[int]]:
        """Also yield each set of complete Gaussians that are linear functions of one another."""
        yield from super().find_duplicates()
        gaussians = np.flatnonzero((self._columns > 0) & ~self._is_incomplete[self._columns])
        values = self._values[self._columns[gaussians]]
        correlations = (values * self._weights) @ values.T / self.total_weight
        for index, is_equal in enumerate(correlations**2 > 1 - MIN_VARIANCE):
            if is_equal.sum() > 1 and is_equal.argmax() == index:
                yield gaussians[is_equal].tolist()

    def _test_batch(
        self, sets: Sequence[VariableSet], masks: Array, threshold: float, log_p_values: Array
    ) -> None:
        is_discrete, maxima = self._columns == 0, self.max_log_p_values
        has_gaussians = np.array([not is_discrete[[*members]].all() for members in sets])
        if (discrete_masks := masks & is_discrete & ~has_gaussians[:, None]).any():
            super()._test_batch(sets, discrete_masks, threshold, log_p_values)
        for (*given, variable), mask, results in zip(sets, masks, log_p_values, strict=True):
            mask = mask & (maxima[variable] <= threshold)
            strata = tuple([index for index in given if is_discrete[index]])
            regressors = [0, *(self._columns[index] for index in given if not is_discrete[index])]
            if len(others := np.flatnonzero(mask & ~is_discrete)):
                results[others] = self._test(strata, regressors, variable, self._columns[others])
            for other in (
                () if is_discrete[variable] else np.flatnonzero(mask & is_discrete).tolist()
            ):
                [results[other]] = self._test(strata, regressors, other, self._columns[[variable]])
            if not given:  # without evidence of a dependence, there is no edge
                results[mask & np.isnan(results)] = 0.0
            maxima[variable] = maxima[:, variable] = np.fmax(maxima[variable], results)

    def _test(
        self, strata: VariableSet, regressors: list[int], variable: int, responses: Array
    ) -> Array:
        """The log p-value of adding `variable` to each response's regression; NaN without rows."""
        is_gaussian = bool(self._columns[variable])
        shared = [*regressors, self._columns[variable]] if is_gaussian else regressors
        columns = np.column_stack([np.tile(shared, (len(responses), 1)), responses])
        products = self._gather_products(strata if is_gaussian else (*strata, variable), columns)
        size = columns.shape[1]
        products = products.reshape(len(responses), -1, self.state_counts[variable], size, size)
        products[products[..., 0, 0] < len(shared) + MIN_DEGREES] = 0.0
        restricted = np.r_[: len(regressors), size - 1]
        null = _regress(products.sum(axis=2)[..., restricted[:, None], restricted])
        full = _regress(products).sum(axis=3)
        # Where the regressors determine the response, the variable has nothing to explain.
        has_noise = null[3] > 0
        statistics, expectations, degrees = ((null - full)[:3] * has_noise).sum(axis=2).tolist()
        log_p_values = [
            compute_log_chi_square_tail(statistic * -count / expectation, round(-count))
            if count < 0 < expectation
            else 0.0
            for statistic, expectation, count in zip(statistics, expectations, degrees, strict=True)
        ]
        return np.where(products[..., 0, 0].any(axis=(1, 2)), log_p_values, np.nan)

    def _gather_products(self, strata: VariableSet, columns: Array) -> Array:
        """For each row of `columns`, their (configurations, columns, columns) cross products."""
        entry_count = (
            math.prod(self.state_counts[index] for index in strata) * len(self._values) ** 2
        )
        if self._is_incomplete[columns].any() or entry_count > _MAX_CACHED_ENTRIES:
            return np.array([self._sum_products(strata, self._values[row]) for row in columns])
        if strata not in self._products:
            if entry_count + sum(map(np.size, self._products.values())) > _MAX_CACHED_ENTRIES:
                self._products.clear()
            self._products[strata] = self._sum_products(strata, np.nan_to_num(self._values))
        gathered = self._products[strata][:, columns[:, :, None], columns[:, None, :]]
        return np.ascontiguousarray(gathered.swapaxes(0, 1))

    def _sum_products(self, strata: VariableSet, values: Array) -> Array:
        """The cross products by configuration, over the rows that have all the values."""
        shape = [self.state_counts[index] for index in strata]
        configurations = np.zeros(len(self._weights), np.int64)
        for index, state_count in zip(strata, shape, strict=True):
            configurations = configurations * state_count + self._states[index]
        is_complete = ~np.isnan(values).any(axis=0) & (self._states[[*strata]] >= 0).all(axis=0)
        rows = np.flatnonzero(is_complete)
        rows = rows[configurations[rows].argsort(kind="stable")]
        scaled = values[:, rows] * np.sqrt(self._weights[rows])
        stops = np.bincount(configurations[rows], minlength=math.prod(shape)).cumsum()
        return np.array([block @ block.T for block in np.split(scaled, stops[:-1], axis=1)])


def _regress(products: Array) -> Array:
    """Regress the last column on the others, of which the first is the constant.

    Returns, on a new first axis: n log(variance); its expectation at a true variance of 1; the
    number of parameters; and whether a residual remains. All are 0 where there are no rows.
    """
    residuals, has_rows = products.copy(), products[..., 0, 0] > 0
    weights, ranks = np.where(has_rows, products[..., 0, 0], 1.0), np.zeros(has_rows.shape)
    for index in range(products.shape[-1] - 1):
        pivots = residuals[..., index, index]
        ranks += (is_independent := pivots > MIN_VARIANCE * weights)
        slopes = residuals[..., index, :] / np.where(is_independent, pivots, np.inf)[..., None]
        residuals -= residuals[..., :, index, None] * slopes[..., None, :]
    variances = residuals[..., -1, -1] / weights
    # E[log χ²(k)] = ψ(k / 2) + log 2, and ψ(x + 1/2) ≈ log x + 1 / (24 x²).
    points = np.where(has_rows, (weights - ranks - 1) / 2, 1.0)
    log_ratios = np.log1p(-(ranks + 1) / np.where(has_rows, weights, np.inf))
    expectations = weights * (log_ratios + 1 / (24 * points**2))
    deviances = weights * np.log(np.maximum(variances, MIN_VARIANCE))
    return np.array([deviances, expectations, ranks + 1, variances > MIN_VARIANCE]) * has_rows
