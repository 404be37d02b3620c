"""The likelihood of a value or of a range under each of several univariate normal distributions."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.model.intervals import Interval
from sepset.runtime.array_types import Array

MAX_Z_SCORE = 1e150  # beyond it, even the log density overflows a double

_QUADRATURE_ORDER = 72
_TAIL_DEVIANCE = 84.0  # where the density has fallen by exp(-42), the rest is below rounding
_CHUNK_SIZE = 4096


class TruncatedNormals(NamedTuple):
    """The log probability of a range, and the moments within it."""

    log_probabilities: Array
    means: Array
    sds: Array


def compute_leaf_densities(
    values: Array, means: Array, sds: Array, possible: Array | None = None
) -> tuple[Array, Array]:
    """Each value's maximum log density, and each component's log density relative to it.

    `means`, the positive `sds` and the mask `possible` are (values or 1, components). For an
    outlier, subtracting two log densities would cancel catastrophically, so the differences are
    computed directly. A value more than MAX_Z_SCORE sds from a mean gets NaN.
    """
    rows = np.arange(len(values))[:, None]
    parameter_rows = rows if len(means) > 1 else 0
    with np.errstate(over="ignore", invalid="ignore"):
        scores, log_sds = (values[:, None] - means) / sds, np.log(sds)
        scores[np.abs(scores) >= MAX_Z_SCORE] = np.nan
    penalty = 0.0 if possible is None else np.where(possible, 0.0, np.inf)
    best = (0.5 * scores**2 + log_sds + penalty).argmin(axis=1)[:, None]  # or the first NaN
    for _ in range(2):  # rounding can make the first estimate of the argmax wrong
        reference = (parameter_rows, best)
        best_scores, best_log_sds = scores[rows, best], log_sds[reference]
        with np.errstate(over="ignore"):
            gaps = (means[reference] - means) / sds
        gaps = np.where(sds == sds[reference], gaps, scores - best_scores)
        relative = best_log_sds - log_sds - 0.5 * gaps * (scores + best_scores) - penalty
        if relative.max(initial=0.0) <= 0:
            break
        best = relative.argmax(axis=1)[:, None]
    maxima = -0.5 * best_scores**2 - best_log_sds - 0.5 * math.log(2 * math.pi)
    return maxima[:, 0], relative


def truncate_normals(ranges: Sequence[Interval], means: Array, sds: Array) -> TruncatedNormals:
    """Restrict the normals in each row of `means` and `sds` to that row's range.

    The closed forms cancel in a narrow or a distant range, so the integrals are taken by
    Gauss-Legendre quadrature, which is accurate to rounding here.
    """
    lower, upper, has_lower, has_upper = np.array(ranges, np.float64).T[:, :, None]
    modes, scales = np.clip(means, lower, upper), np.where(sds > 0, sds, 1.0)
    with np.errstate(over="ignore"):
        scores = np.clip((modes - means) / scales, -MAX_Z_SCORE, MAX_Z_SCORE)
        reach = _TAIL_DEVIANCE / (np.hypot(scores, _TAIL_DEVIANCE**0.5) + np.abs(scores))
        starts = np.maximum((lower - modes) / scales, -reach)
        widths = np.minimum((upper - modes) / scales, reach) - starts
    flat = np.array([scores, starts, widths]).reshape(3, -1, 1)
    chunks = range(0, means.size, _CHUNK_SIZE)
    integrals = [_integrate(*flat[:, first : first + _CHUNK_SIZE]) for first in chunks]
    masses, centres, spreads = np.concatenate(integrals, axis=1).reshape(3, *means.shape)
    with np.errstate(divide="ignore"):
        logs = np.log(masses * widths) - 0.5 * (scores**2 + math.log(2 * math.pi))
    is_inside = (means > lower) | (means == lower) & (has_lower > 0)
    is_inside &= (means < upper) | (means == upper) & (has_upper > 0)
    return TruncatedNormals(
        np.where(sds > 0, np.minimum(logs, 0.0), np.where(is_inside, 0.0, -np.inf)),
        np.where(sds > 0, modes + sds * (starts + widths * centres), means),
        sds * widths * spreads,
    )


def _integrate(scores: Array, starts: Array, widths: Array) -> tuple[Array, Array, Array]:
    """The mass, mean and sd on [0, 1] of the density at `scores + starts + widths × t`."""
    points, weights = _compute_quadrature_rule()
    offsets = starts + widths * points
    terms = weights * np.exp(-0.5 * offsets * (offsets + 2 * scores))
    masses = terms.sum(axis=1)
    centres = terms @ points / masses
    return masses, centres, np.sqrt((terms * (points - centres[:, None]) ** 2).sum(axis=1) / masses)


@functools.cache
def _compute_quadrature_rule() -> tuple[Array, Array]:
    points, weights = np.polynomial.legendre.leggauss(_QUADRATURE_ORDER)
    return (points + 1) / 2, weights / 2
