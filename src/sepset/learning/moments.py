"""The sufficient statistics of linear regressions, however they were gathered."""

from dataclasses import dataclass

import numpy as np

from sepset.errors import EvidenceError
from sepset.inference.batch.parent_priors import compute_square_roots
from sepset.runtime.array_types import Array

# In this range, weighted squares of values and of deviations neither overflow nor underflow.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 1e-100, 1e100
# Regressors are collinear in a direction whose variation is below this fraction of their scale.
_RANK_TOLERANCE = 1e-10
_MIN_RESIDUAL_FRACTION = 1e-10  # of a variance; covariances give a larger one to about 6 digits
_MEAN_SCALE = 1e-4  # this fraction of its mean adds to a regressor's scale, for rounded values


@dataclass(frozen=True)
class Moments:
    """Weighted first and second moments of a vector, for each configuration of discrete parents.

    The vector is a Gaussian's continuous parents followed by the Gaussian. The sum of products of
    deviations is stored as a triangular square root, which keeps a residual that is small next to
    the variances.
    """

    weights: Array  # (configurations,)
    means: Array  # (configurations, dimensions)
    roots: Array  # (configurations, dimensions, dimensions), upper triangular

    @classmethod
    def make_empty(cls, count: int, dimension: int) -> "Moments":
        roots = np.zeros((count, dimension, dimension))
        return cls(np.zeros(count), np.zeros((count, dimension)), roots)

    @classmethod
    def from_rows(
        cls, values: Array, weights: Array, configurations: Array, count: int
    ) -> "Moments":
        """`values` is (dimensions, rows), and each row has one of `count` configurations."""
        if count == 1 and len(weights):
            return cls._from_pooled_rows(values, weights)
        totals = np.bincount(configurations, weights, count).astype(np.float64)
        means, deviations = np.zeros((len(values), count)), np.empty_like(values, order="C")
        for column, mean, deviation in zip(values, means, deviations, strict=True):
            deviation[:] = column
            for _ in range(2):  # the second pass corrects the rounding error of the first
                sums = np.bincount(configurations, weights * deviation, count)
                mean += _divide_or_zero(sums, totals)
                np.subtract(column, mean[configurations], out=deviation)
        if len(values) == 1:
            squares = np.bincount(configurations, weights * deviations[0] ** 2, count)
            return cls(totals, means.T, np.sqrt(squares).reshape(count, 1, 1))
        deviations *= np.sqrt(weights)
        narrow = configurations.astype(np.min_scalar_type(count))  # for a radix sort
        deviations = deviations.take(narrow.argsort(kind="stable"), axis=1)
        roots, sizes = np.zeros((count, len(values), len(values))), np.bincount(configurations)
        stops = sizes.cumsum()
        for configuration in np.flatnonzero(sizes > 1).tolist():
            stop = stops[configuration]
            root = np.linalg.qr(deviations[:, stop - sizes[configuration] : stop].T, mode="r")
            roots[configuration, : len(root)] = root
        return cls(totals, means.T, roots)

    @classmethod
    def _from_pooled_rows(cls, values: Array, weights: Array) -> "Moments":
        total = weights.sum(keepdims=True)
        means = np.zeros((len(values), 1))
        for _ in range(2):  # as in `from_rows`
            means += ((values - means) * weights).sum(axis=1, keepdims=True) / (total[0] or 1.0)
        deviations = (values - means) * np.sqrt(weights)
        return cls(total, means.T, _merge_roots(deviations.T[None]))

    def __add__(self, other: "Moments") -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque (1979)."""
        if not other.weights.any():
            return self
        if not self.weights.any():
            return other
        weights, differences = self.weights + other.weights, other.means - self.means
        fractions = _divide_or_zero(other.weights, weights)[:, None]
        own_weights = self.weights[:, None]
        means = np.where(own_weights > 0, self.means + fractions * differences, other.means)
        between = np.sqrt(own_weights * fractions) * differences
        return Moments(weights, means, _merge_roots(self.roots, other.roots, between[:, None]))

    def add_covariances(self, sums: Array) -> "Moments":
        """Add the weighted sums of the rows' posterior covariances, in the shape of `roots`."""
        rows = compute_square_roots(sums).swapaxes(1, 2)
        return Moments(self.weights, self.means, _merge_roots(self.roots, rows))

    def add_loadings(self, loadings: Array, weights: Array, configurations: Array) -> "Moments":
        """`add_covariances` from their square roots, of shape (dimensions, rows, columns)."""
        points = np.concatenate([loadings, -loadings], axis=2)  # their mean is 0
        weights, indices = (item.repeat(points.shape[2]) for item in (weights / 2, configurations))
        points = points.reshape(len(points), -1)
        added = Moments.from_rows(points, weights, indices, len(self.weights))
        return Moments(self.weights, self.means, _merge_roots(self.roots, added.roots))

    def is_nearly_singular(self) -> bool:
        """Whether rounding errors of covariances could be significant next to a residual."""
        squares = self.roots**2
        residuals = squares.diagonal(axis1=1, axis2=2)
        return bool((residuals < _MIN_RESIDUAL_FRACTION * squares.sum(axis=1)).any())

    def pool_configurations(self) -> "Moments":
        """The moments of all configurations together."""
        if not self.weights.any():
            return Moments.make_empty(1, self.means.shape[1])
        if len(self.weights) == 1:
            return self
        zeros = np.zeros(len(self.weights), np.int64)
        between = Moments.from_rows(self.means.T, self.weights, zeros, 1)
        within = self.roots.reshape(1, -1, self.roots.shape[2])
        return Moments(between.weights, between.means, _merge_roots(between.roots, within))

    def select_child(self) -> "Moments":
        """The moments of the last dimension alone."""
        return Moments(self.weights, self.means[:, -1:], _merge_roots(self.roots[:, :, -1:]))

    def solve_least_squares(self, default: Array) -> Array:
        """The (configurations, parents) coefficients that minimise the squared residuals.

        Where the rows leave them undetermined, the solution closest to `default` is returned.
        """
        if not len(default):
            return np.zeros((len(self.weights), 0))
        design, responses = self.roots[:, :-1, :-1], self.roots[:, :-1, -1:]
        offsets = np.sqrt(self.weights)[:, None] * np.abs(self.means[:, :-1])
        scales = np.linalg.norm(design, axis=1) + _MEAN_SCALE * offsets
        scales[scales == 0] = 1.0
        left, singular, right = np.linalg.svd(design / scales[:, None, :])
        inverses = 1 / np.where(singular > _RANK_TOLERANCE, singular, np.inf)
        projections = left.swapaxes(1, 2) @ (responses - design @ default[:, None])
        steps = right.swapaxes(1, 2) @ (inverses[:, :, None] * projections)
        return np.asarray(default + steps[:, :, 0] / scales)

    def compute_residuals(self, coefficients: Array) -> tuple[Array, Array]:
        """The mean and the sum of squared deviations of the child minus its weighted parents."""
        if not coefficients.size:
            return self.means[:, 0], self.roots[:, 0, 0] ** 2
        means = self.means[:, -1] - (self.means[:, :-1] * coefficients).sum(axis=1)
        deviations = self.roots[:, :, -1:] - self.roots[:, :, :-1] @ coefficients[:, :, None]
        return means, (deviations**2).sum(axis=(1, 2))


def validate_magnitude(name: str, values: Array) -> None:
    """Raise EvidenceError if the moments of `values`, without NaN, would leave a double's range."""
    magnitude = np.abs(values).max(initial=0.0)
    if 0 < magnitude < _MIN_MAGNITUDE or magnitude > _MAX_MAGNITUDE:
        raise EvidenceError(
            f"the largest absolute value of {name} must be from {_MIN_MAGNITUDE:g} to"
            f" {_MAX_MAGNITUDE:g}, got {magnitude:g}; convert the values to other units"
        )


def _merge_roots(*blocks: Array) -> Array:
    """The triangular square root of the sum of each block's transpose times itself."""
    rows = np.concatenate(blocks, axis=1) if len(blocks) > 1 else blocks[0]
    if rows.shape[2] == 1:
        return np.asarray(np.sqrt((rows * rows).sum(axis=1, keepdims=True)))
    roots = np.zeros((len(rows), rows.shape[2], rows.shape[2]))
    roots[:, : rows.shape[1]] = np.linalg.qr(rows, mode="r")
    return roots


def _divide_or_zero(numerators: Array, weights: Array) -> Array:
    ratios: Array = np.divide(numerators, weights, out=np.zeros(len(weights)), where=weights > 0)
    return ratios
