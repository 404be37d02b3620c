"""Mutual information with a target, in bits, from distributions given each of its states."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.inference.results.distributions import Distribution, Mixture
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats

# The z-scores that bound the quadrature intervals, in each of which a density is nearly polynomial.
_Z_SCORES = np.array([-9, -7, -5.5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5.5, 7, 9])
_POINTS_PER_INTERVAL = 12
_MAX_DENSITIES_PER_CHUNK = 2**18


class Outcome(NamedTuple):
    probability: float
    posterior: Distribution | None  # of the target; None if the outcome is impossible
    log_probability: float


def compute_outcome_information(log_target: Floats, log_given: Floats) -> Floats:
    """Each outcome's term of the mutual information.

    `log_given` has a row for each possible state of the target, and a column for each outcome.
    """
    log_joint = log_target[:, None] + log_given
    log_outcomes = np.logaddexp.reduce(log_joint, axis=0)
    independent = np.exp(log_target[:, None] + log_outcomes)
    # The terms p log(p / q) - p + q have the same sum as p log(p / q), and none is negative.
    # So a small mutual information is not lost to cancellation.
    with np.errstate(invalid="ignore", over="ignore"):
        log_ratios = log_given - log_outcomes
        small_terms = independent * (log_ratios * np.exp(log_ratios) - np.expm1(log_ratios))
        terms = np.where(
            abs(log_ratios) < 1, small_terms, np.exp(log_joint) * (log_ratios - 1) + independent
        )
    terms = np.where(log_given == -np.inf, independent, terms)
    return np.asarray(np.maximum(terms, 0).sum(axis=0) / math.log(2))


def compute_mixture_information(
    log_states: Floats, mixtures: Sequence[Distribution], cache: dict[bytes, float]
) -> float | None:
    """Of a discrete variable and a Gaussian, or None if a range makes the Gaussian non-normal.

    `mixtures` has the Gaussian's posterior under each possible state of the discrete variable.
    """
    blocks = []
    for state, mixture in enumerate(mixtures):
        assert isinstance(mixture, Mixture)
        if not mixture.is_normal:
            return None
        weights = np.outer(np.arange(len(mixtures)) == state, mixture.array)
        blocks.append(np.vstack([mixture.means, mixture.sds, weights]))
    parameters = np.hstack(blocks)
    if (key := parameters.tobytes()) not in cache:
        cache[key] = integrate_gaussian_information(log_states, parameters[2:], *parameters[:2])
    return cache[key]


def integrate_gaussian_information(
    log_target: Floats, weights: Floats, means: Floats, sds: Floats
) -> float:
    """`weights` has a row for each possible target state, and a column for each component."""
    is_used = weights.any(axis=0)
    (means, sds), indices = np.unique([means[is_used], sds[is_used]], axis=1, return_inverse=True)
    weights = np.array([np.bincount(indices.ravel(), row[is_used]) for row in weights])
    is_point = sds == 0
    with np.errstate(divide="ignore"):
        total = float(compute_outcome_information(log_target, np.log(weights[:, is_point])).sum())
    if is_point.all():
        return total
    continuous = weights[:, ~is_point], means[~is_point], sds[~is_point]
    return total + _integrate_densities(log_target, *continuous)


def _integrate_densities(log_target: Floats, weights: Floats, means: Floats, sds: Floats) -> float:
    """Gauss-Legendre quadrature."""
    means = means - means[sds.argmin()]  # preserves the narrowest component's precision
    breakpoints = np.unique(means[:, None] + sds[:, None] * _Z_SCORES)
    nodes, node_weights = np.polynomial.legendre.leggauss(_POINTS_PER_INTERVAL)
    half_widths = np.diff(breakpoints)[:, None] / 2
    points, widths = (
        (breakpoints[:-1, None] + half_widths * (1 + nodes)).ravel(),
        (half_widths * node_weights).ravel(),
    )
    get_limits().check(0, float(weights.size + 20 * len(means)) * len(points))

    total, chunk_size = 0.0, max(1, _MAX_DENSITIES_PER_CHUNK // len(means))
    for start in range(0, len(points), chunk_size):
        chunk = slice(start, start + chunk_size)
        with np.errstate(over="ignore", divide="ignore"):
            scores = (points[chunk] - means[:, None]) / sds[:, None]
            masses = np.exp(-0.5 * scores**2) * widths[chunk] / sds[:, None]
            log_given = np.log(weights @ masses / math.sqrt(2 * math.pi))
        total += float(compute_outcome_information(log_target, log_given).sum())
    return total


def compute_entropy(logs: Floats) -> float:
    possible = logs[logs > -np.inf]
    return float(np.exp(possible) @ abs(possible)) / math.log(2)
