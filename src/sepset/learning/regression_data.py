"""Prepares complete rows with Gaussians for the regression kernels."""

from collections.abc import Sequence

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.kernels.records import NO_INDEX, RegressionData
from sepset.learning.moments import validate_magnitude
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

_MAX_PRODUCT_BYTES = 2**28  # pages that are never written take no memory
_PRODUCT_MEMORY_FRACTION = 1 / 8  # of the memory limit; structural EM holds several caches
_MAX_TRIE_ENTRIES = 2**22


def estimate_product_bytes(variables: Sequence[Variable]) -> float:
    """The size of the cache of cross products by discrete configuration."""
    if len({variable.is_discrete for variable in variables}) < 2:
        return 0.0
    return min(_MAX_PRODUCT_BYTES, _PRODUCT_MEMORY_FRACTION * get_limits().max_memory)


def standardise_columns(variables: Sequence[Variable], rows: EncodedRows, weights: Array) -> Array:
    """A (rows, columns) matrix: a constant 1, and each Gaussian with mean 0 and variance 1."""
    gaussians = [variable for variable in variables if not variable.is_discrete]
    columns = np.full((1 + len(gaussians), len(weights)), np.nan)
    columns[0] = 1.0
    for variable, source, column in zip(
        gaussians, rows.continuous_values, columns[1:], strict=True
    ):
        is_present = ~np.isnan(source)
        present, fractions = source[is_present], weights[is_present] / weights[is_present].sum()
        validate_magnitude(variable.name, present)
        present -= present[:1].copy()  # exact for a constant or a large offset
        present -= present @ fractions
        column[is_present] = present / (np.sqrt((present * present) @ fractions) or 1.0)
    return columns.T


def build_regression_data(
    variables: Sequence[Variable], rows: EncodedRows, weights: Array
) -> RegressionData:
    """The kernels' arrays, with the cross products of all rows already cached."""
    values = np.ascontiguousarray(standardise_columns(variables, rows, weights))
    is_gaussian = np.array([not variable.is_discrete for variable in variables])
    columns = np.append(is_gaussian * is_gaussian.cumsum(), [0, NO_INDEX]).astype(np.int64)
    width, node_count = values.shape[1], 1
    if not is_gaussian.all():
        node_count = len(columns) + _MAX_TRIE_ENTRIES // len(columns)
    entries = np.empty((node_count, len(columns)), np.int32)
    entries[0] = [*np.where(is_gaussian, columns[:-2], NO_INDEX), 0, width]
    capacity = 2 * (width + 2) + int(estimate_product_bytes(variables) / values[0].nbytes)
    products = np.empty((capacity, width))
    products[:width] = (values.T * weights) @ values
    products[width] = products.diagonal()
    return RegressionData(
        columns=columns,
        state_counts=np.array([max(len(variable.states), 1) for variable in variables], np.int64),
        states=np.maximum(rows.states, 0).astype(np.int16, order="C"),
        values=values,
        weights=np.array(weights, np.float64),
        entries=entries,
        products=products,
        used_counts=np.array([1, width + 1], np.int64),
        extended_scores=np.empty(width),
        discrete_parents=np.empty(len(columns), np.int64),
        regressors=np.empty(len(columns), np.int64),
        offsets=np.empty(len(columns), np.int64),
        configurations=np.empty(len(weights), np.int32),
        factors=np.empty((width, width)),
    )


def build_empty_regression_data(variable_count: int) -> RegressionData:
    """The arrays for variables that are all discrete."""
    indices, vector, matrix = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))
    return RegressionData(
        columns=np.zeros(variable_count, np.int64),
        state_counts=indices,
        states=np.empty((0, 0), np.int16),
        values=matrix,
        weights=vector,
        entries=np.empty((0, 0), np.int32),
        products=matrix,
        used_counts=indices,
        extended_scores=vector,
        discrete_parents=indices,
        regressors=indices,
        offsets=indices,
        configurations=np.empty(0, np.int32),
        factors=matrix,
    )
