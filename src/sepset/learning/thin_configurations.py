"""Keeps a learned Gaussian from collapsing onto the few rows of a rare discrete configuration."""

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.scoring import score_rows
from sepset.learning.estimation_problem import make_estimators
from sepset.learning.fit_report import Fit
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.kernels.regression import MIN_VARIANCE, lacks_support
from sepset.learning.least_squares import NormalParameters
from sepset.learning.moments import Moments
from sepset.learning.weights import are_proportions
from sepset.network.base import get_encoding
from sepset.network.editing import replace_declared_nodes
from sepset.runtime.array_types import Array


def pool_thin_configurations(fit: Fit, rows: EncodedRows, weights: Array) -> Fit:
    """Give each configuration that lacks support the regression of all configurations together.

    `fit` must be that of `rows` and `weights`. The search gave those configurations no credit.
    """
    if not len(rows.continuous_values):
        return fit
    scale = np.count_nonzero(weights) / weights.sum() if are_proportions(weights) else 1.0
    if not any(_may_be_thin(item, scale) for item in fit.update_state.statistics.values()):
        return fit
    nodes, floored = {}, set(fit.floored)
    for name, estimator in make_estimators(fit.network).items():
        moments = fit.update_state.statistics[name]
        if not isinstance(estimator, GaussianEstimator) or len(moments.weights) == 1:
            continue
        pooled, (means, sds, coefficients) = (
            moments.pool_configurations(),
            estimator.declared_parameters,
        )
        if not (total_squares := pooled.select_child().roots.item() ** 2):
            continue
        is_exact = sds**2 <= (1 + 1e-6) * MIN_VARIANCE * total_squares / pooled.weights[0]
        is_thin = lacks_support(scale * moments.weights, estimator.regressor_count + 2, is_exact)
        if not (is_thin := is_thin & (moments.weights > 0)).any():
            continue
        pooled_coefficients = pooled.solve_least_squares(np.zeros(estimator.regressor_count))
        mean, squares = pooled.compute_residuals(pooled_coefficients)
        sd = np.sqrt(np.maximum(squares, MIN_VARIANCE * total_squares) / pooled.weights)
        nodes[name] = estimator.build_node(
            NormalParameters(
                np.where(is_thin, mean, means),
                np.where(is_thin, sd, sds),
                np.where(is_thin[:, None], pooled_coefficients, coefficients),
            )
        )
        if not (is_exact & ~is_thin).any():
            floored.discard(name)
    if not nodes:
        return fit
    network = replace_declared_nodes(fit.network, nodes)
    log_likelihoods = score_rows(get_encoding(network), rows.take(weights > 0)).log_likelihoods
    return fit.copy_with(
        network=network,
        log_likelihood=float((log_likelihoods * weights[weights > 0]).sum()),
        floored=tuple(filter(floored.__contains__, fit.floored)),
    )


def _may_be_thin(statistics: object, scale: float) -> bool:
    """Whether one of several configurations would lack support if its fit were exact."""
    if not isinstance(statistics, Moments) or len(statistics.weights) == 1:
        return False
    weights = scale * statistics.weights[statistics.weights > 0]
    return bool(np.any(lacks_support(weights, statistics.means.shape[1] + 1, True)))
