"""Samples the density of a Gaussian variable's posterior, for drawing."""

import math
from typing import NamedTuple

import numpy as np

from sepset.inference.results.distributions import Mixture

_GRID_SIZE, _MAX_REFINED_COMPONENTS = 65, 12
_REFINED_SCORES = np.linspace(-3.5, 3.5, 15)  # further points around a component, in its sds
_MIN_RELATIVE_WEIGHT = 1e-3  # a lighter component does not widen the range
_MIN_RELATIVE_SD = 1e-3  # of the range; a narrower component is drawn as a point mass
_MAX_POINT_MASSES = 64


class DensityCurve(NamedTuple):
    """A density at ascending `xs`, which is empty if all of the mass is in `point_masses`."""

    xs: list[float]
    densities: list[float]
    point_masses: list[tuple[float, float]]  # value and probability
    low: float  # the range of the x axis; the ends are equal for a single point mass
    high: float


def sample_density(mixture: Mixture) -> DensityCurve | None:
    """None if the posterior is not a mixture of normals, or its range overflows."""
    if not getattr(mixture, "is_normal", True):
        return None
    weights, means, sds = mixture.array, mixture.means, mixture.sds
    is_visible = weights >= _MIN_RELATIVE_WEIGHT * weights.max()
    with np.errstate(over="ignore"):
        low = float((means + _REFINED_SCORES[0] * sds)[is_visible].min())
        high = float((means + _REFINED_SCORES[-1] * sds)[is_visible].max())
    if not math.isfinite(high - low):
        return None
    is_point = (sds <= _MIN_RELATIVE_SD * (high - low)) | (low == high) | (sds < 1e-300)
    values, inverse = np.unique(means[is_point & is_visible], return_inverse=True)
    masses = np.bincount(inverse, weights[is_point & is_visible])
    heaviest = np.sort(np.argsort(-masses, kind="stable")[:_MAX_POINT_MASSES])
    point_masses = [*zip(values[heaviest].tolist(), masses[heaviest].tolist(), strict=True)]
    if not (is_visible & ~is_point).any():
        return DensityCurve([], [], point_masses, low, high)

    weights, means, sds = weights[~is_point], means[~is_point], sds[~is_point]
    heights = weights / sds / math.sqrt(2 * math.pi)
    tallest = np.argsort(-heights, kind="stable")[:_MAX_REFINED_COMPONENTS, None]
    refined = (means[tallest] + _REFINED_SCORES * sds[tallest]).clip(low, high)
    xs = np.union1d(np.linspace(low, high, _GRID_SIZE), refined).tolist()
    with np.errstate(over="ignore", under="ignore"):
        densities = [float(heights @ np.exp(-0.5 * ((x - means) / sds) ** 2)) for x in xs]
    return DensityCurve(xs, densities, point_masses, low, high)
