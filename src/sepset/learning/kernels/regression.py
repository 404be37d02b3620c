"""Scores the families of a Gaussian child: one linear regression per discrete configuration.

The rows are read only to compute cross products, which are cached by discrete parents and column.
"""

import math
from typing import Any

import numpy as np

from sepset.learning.kernels.records import NO_INDEX, RegressionData
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

MIN_VARIANCE = 1e-9  # of standardised values; a smaller residual variance is an exact relation
MIN_DEGREES = 3  # of freedom of a residual; with fewer, its variance may be near 0 by chance
_MIN_EXACT_WEIGHT = 5.0  # per parameter; with less, an exact relation may be due to duplicate rows
_MAX_DENSE_CONFIGURATIONS = 32  # up to here, a matrix product is faster than scattering
_OVERSIZE_PENALTY = 100.0  # per unit of total weight; above any gain in log-likelihood


@kernel()
def score_regression(
    data: RegressionData, penalty: float, child: int, parents: Array, gains: Array
) -> float:
    """`score_family` for a Gaussian child, up to a constant that depends on the child alone."""
    score = _score_toggled(data, penalty, child, parents, NO_INDEX)
    for variable in range(len(gains)):
        gains[variable] = data.extended_scores[data.columns[variable]] - score
    column = 0
    for variable in range(len(gains)):
        is_parent = column < len(parents) and parents[column] == variable
        column += 1 if is_parent else 0
        if is_parent or data.columns[variable] == 0:
            gains[variable] = _score_toggled(data, penalty, child, parents, variable) - score
    gains[child] = -math.inf
    return score


@kernel()
def _score_toggled(
    data: RegressionData, penalty: float, child: int, parents: Array, toggled: int
) -> float:
    """The score after `toggled` joins or leaves the sorted `parents`.

    With NO_INDEX it is that of `parents`, and `extended_scores` is filled too.
    """
    discrete, regressors = data.discrete_parents, data.regressors
    regressors[0] = len(data.state_counts)  # the constant
    discrete_count, regressor_count, size, is_added = 0, 1, 1.0, toggled != NO_INDEX
    for parent in parents:
        if parent == toggled:
            is_added = False
        elif data.columns[parent]:
            regressors[regressor_count] = parent
            regressor_count += 1
        else:
            discrete[discrete_count] = parent
            discrete_count += 1
            size *= data.state_counts[parent]
    if is_added:
        index = discrete_count
        while index > 0 and discrete[index - 1] > toggled:
            discrete[index] = discrete[index - 1]
            index -= 1
        discrete[index] = toggled
        discrete_count += 1
        size *= data.state_counts[toggled]
    regressors[regressor_count] = child
    members, total_weight = regressors[: regressor_count + 1], float(data.products[0, 0])
    is_extended, width = toggled == NO_INDEX, data.products.shape[1]
    if size > max(total_weight, 1.0) or width + size * (len(members) + 1) >= len(data.products):
        if is_extended:
            data.extended_scores[:] = -_OVERSIZE_PENALTY * total_weight * (size + 1)
        return -_OVERSIZE_PENALTY * total_weight * size
    regressors[len(members)] = len(data.state_counts) + 1  # the squares
    located = regressors[: len(members) + (1 if is_extended else 0)]
    _locate_products(data, discrete[:discrete_count], located, int(size))
    if is_extended:
        data.extended_scores[:] = -penalty * size * (len(members) + 1)
    log_likelihood = _regress(data, members, int(size), is_extended)
    return float(log_likelihood - penalty * size * len(members))


@kernel()
def _locate_products(data: RegressionData, discrete: Array, members: Array, size: int) -> None:
    """Set `offsets` to the first row of each member's products, computing those not cached."""
    entries, counts = data.entries, data.used_counts
    has_capacity = counts[0] + len(discrete) <= len(entries)
    if not has_capacity or counts[1] + size * len(members) > len(data.products):
        counts[0], counts[1] = 1, data.products.shape[1] + 1  # evicts all but the empty set
        for variable in range(len(data.state_counts)):
            if data.columns[variable] == 0:
                entries[0, variable] = NO_INDEX
    node, has_configurations = 0, False
    for parent in discrete:
        if entries[node, parent] == NO_INDEX:
            entries[node, parent] = counts[0]
            entries[counts[0]] = NO_INDEX
            counts[0] += 1
        node = int(entries[node, parent])
    for index in range(len(members)):
        if entries[node, members[index]] == NO_INDEX:
            if not has_configurations:
                _find_configurations(data, discrete)
                has_configurations = True
            products = data.products[counts[1] : counts[1] + size]
            _sum_products(data, data.columns[members[index]], products)
            entries[node, members[index]] = counts[1]
            counts[1] += size
        data.offsets[index] = entries[node, members[index]]


def _find_configurations_vectorised(data: RegressionData, discrete: Array) -> None:
    shape = data.state_counts[discrete].tolist()
    data.configurations[:] = np.ravel_multi_index(tuple(data.states[discrete]), shape)


@kernel(vectorised=_find_configurations_vectorised, inline=True)
def _find_configurations(data: RegressionData, discrete: Array) -> None:
    configurations = data.configurations
    configurations[:] = 0
    for parent in discrete:
        states, state_count = data.states[parent], np.int32(data.state_counts[parent])
        for row in range(len(states)):
            configurations[row] = configurations[row] * state_count + states[row]


def _sum_products_vectorised(data: RegressionData, column: int, products: Array) -> None:
    columns, factors = data.values, data.weights
    if column == NO_INDEX:
        columns = columns * columns
    else:
        factors = factors * columns[:, column]
    if len(products) <= _MAX_DENSE_CONFIGURATIONS:
        products[:] = ((data.configurations == np.c_[: len(products)]) * factors) @ columns
        return
    for other, values in enumerate(columns.T):
        products[:, other] = np.bincount(data.configurations, factors * values, len(products))


@kernel(vectorised=_sum_products_vectorised)
def _sum_products(data: RegressionData, column: int, products: Array) -> None:
    """For each configuration, the weighted sum of `column` times every column.

    With NO_INDEX, each column is multiplied by itself.
    """
    values, weights, configurations = data.values, data.weights, data.configurations
    products[:] = 0.0
    for row in range(len(values)):
        configuration, factor = np.uint64(configurations[row]), weights[row]
        if column == NO_INDEX:
            for other in range(values.shape[1]):
                products[configuration, other] += factor * values[row, other] * values[row, other]
        else:
            factor *= values[row, column]
            for other in range(values.shape[1]):
                products[configuration, other] += factor * values[row, other]


def _regress_vectorised(
    data: RegressionData, members: Array, size: int, is_extended: bool
) -> float:
    def score_residuals(squares: Array, parameter_count: int) -> Array:
        is_exact = squares <= MIN_VARIANCE * weights
        is_thin = lacks_support(weights, parameter_count, is_exact)
        scores = -0.5 * weights * np.log(np.maximum(squares / weights, MIN_VARIANCE))
        return np.asarray(np.where(is_thin, marginal_scores, scores).sum(axis=0))

    columns, offsets = data.columns[members], data.offsets[: len(members), None]
    occupied = np.flatnonzero(data.products[offsets[0, 0] : offsets[0, 0] + size, 0])
    residuals = data.products[offsets + occupied]  # (members, configurations, columns)
    weights, explained = residuals[0, :, :1].copy(), np.zeros(residuals.shape[1:])
    marginal_scores = 0.5 * (weights - residuals[-1, :, columns[-1], None])
    for index, column in enumerate(columns[:-1].tolist()):
        pivots = residuals[index, :, column, None]
        row = residuals[index] / np.sqrt(np.where(pivots > MIN_VARIANCE * weights, pivots, np.inf))
        residuals[index + 1 :] -= row.T[columns[index + 1 :], :, None] * row
        explained += row * row
    squares = residuals[-1, :, columns[-1], None]
    if is_extended:
        pivots = data.products[data.offsets[len(members)] + occupied] - explained
        pivots[pivots <= MIN_VARIANCE * weights] = np.inf
        extended = score_residuals(squares - residuals[-1] ** 2 / pivots, len(members) + 1)
        data.extended_scores[:] += extended
    return float(score_residuals(squares, len(members))[0])


@kernel(vectorised=_regress_vectorised)
def _regress(data: RegressionData, members: Array, size: int, is_extended: bool) -> float:
    """The log-likelihood of the last member given the others, by Cholesky decomposition."""
    factors, last, score = data.factors, len(members) - 1, 0.0
    width = data.products.shape[1]
    for configuration in range(size):
        weight = data.products[data.offsets[0] + configuration, 0]
        if weight <= 0:
            continue
        for index in range(len(members)):
            row, column = factors[index], data.columns[members[index]]
            products = data.products[data.offsets[index] + configuration]
            for step in range(width if is_extended else len(members)):
                other = step if is_extended else data.columns[members[step]]
                row[other] = products[other]
                for earlier in range(index):
                    row[other] -= factors[earlier, column] * factors[earlier, other]
            if index < last:  # a collinear regressor gets a row of zeros
                scale = 1 / math.sqrt(row[column]) if row[column] > MIN_VARIANCE * weight else 0.0
                for step in range(width if is_extended else len(members)):
                    row[step if is_extended else data.columns[members[step]]] *= scale
        column = data.columns[members[last]]
        squares = factors[last, column]
        marginal_score = 0.5 * (weight - data.products[data.offsets[last] + configuration, column])
        score += _score_residual(squares, weight, len(members), marginal_score)
        for other in range(width if is_extended else 0):
            pivot = data.products[data.offsets[len(members)] + configuration, other]
            for earlier in range(last):
                pivot -= factors[earlier, other] ** 2
            explained = factors[last, other] ** 2 / pivot if pivot > MIN_VARIANCE * weight else 0.0
            data.extended_scores[other] += _score_residual(
                squares - explained, weight, len(members) + 1, marginal_score
            )
    return score


@kernel(inline=True)
def _score_residual(
    squares: float, weight: float, parameter_count: int, marginal_score: float
) -> float:
    """A configuration that lacks support is scored as if the child had no parents."""
    if lacks_support(weight, parameter_count, squares <= MIN_VARIANCE * weight):
        return marginal_score
    return -0.5 * weight * math.log(max(squares / weight, MIN_VARIANCE))


@kernel(inline=True)
def lacks_support(weight: Any, parameter_count: int, is_exact: Any) -> Any:
    """Whether a regression's rows are too few for its variance. Takes numbers or arrays."""
    min_weight = parameter_count - 1 + MIN_DEGREES - 0.5  # sums of weights have rounding errors
    return (weight < min_weight) | (is_exact & (weight < _MIN_EXACT_WEIGHT * parameter_count - 0.5))
