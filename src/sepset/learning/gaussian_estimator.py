"""Maximum-likelihood estimation for a Gaussian: least squares for each discrete configuration."""

import math

import numpy as np

from sepset.inference.batch.parent_priors import ParentPrior
from sepset.learning.estimators import NodeEstimator, WeightedRows, locate_entries
from sepset.learning.least_squares import LeastSquares, NormalParameters
from sepset.learning.moments import Moments, validate_magnitude
from sepset.model.gaussian import Gaussian
from sepset.model.unrolling import ParameterGroup
from sepset.model.variable import describe_row
from sepset.runtime.array_types import Array
from sepset.support.immutable import make_read_only


class GaussianEstimator(LeastSquares, NodeEstimator):
    """The statistics are `Moments`. There is no prior, but the variance has a floor.

    A regressor is a continuous parent, or the sum of the instances that share one weight.
    """

    declared_parameters: NormalParameters
    parent_prior: ParentPrior

    def __init__(self, group: ParameterGroup, array_rows: dict[int, int]) -> None:
        super().__init__(group)
        assert isinstance(group.bound, Gaussian)
        self._node, self._array_rows = group.bound, array_rows  # of `continuous_values`
        mean, sd, weights = self._node.mean, self._node.sd, self._node.parent_weights
        self._shape, self._count = mean.shape, mean.size
        self._is_continuous = [weight is not None for weight in weights]
        identities = [id(weight) for weight in weights if weight is not None]
        distinct = {id(weight): weight for weight in weights if weight is not None}
        self._regressors = {identity: index for index, identity in enumerate(distinct)}
        # Where each regressor's parents start in a family's vector, and last the child's index.
        self._starts = [*map(identities.index, distinct), len(identities)]
        matrix = np.array([*distinct.values()]).reshape(len(distinct), mean.size).T
        self.declared_parameters = NormalParameters(mean.ravel(), sd.ravel(), matrix)
        self._latent_scales: dict[int, float] = {}  # by regressor

    @property
    def regressor_count(self) -> int:
        return len(self._regressors)

    @property
    def declared_scale(self) -> float:
        """The root mean square of the declared sds."""
        return math.sqrt((self.declared_parameters.sds**2).mean())

    def set_pooled_moments(
        self,
        data: WeightedRows,
        parents: list[list[int]],
        earlier: Moments,
        variance_floor: float,
    ) -> None:
        """Set the floor and the default parameters from one regression over all configurations."""
        values = data.rows.continuous_values[
            [*map(self._array_rows.__getitem__, self.group.indices)]
        ]
        is_observed = ~np.isnan(values)
        validate_magnitude(self.name, values[is_observed])
        weights = np.broadcast_to(data.weights, values.shape)[is_observed]
        earlier, zeros = earlier.pool_configurations(), np.zeros(len(weights), np.int64)
        own = Moments.from_rows(values[is_observed][None], weights, zeros, 1)
        own += earlier.select_child()
        if own.weights[0]:
            mean, variance = own.means[0, 0], own.roots[0, 0, 0] ** 2 / own.weights[0]
        else:  # a latent variable has only its declared scale
            mean, variance = self.declared_parameters.means.mean(), self.declared_scale**2
        pooled = None
        if self.regressor_count:
            families, weights = self._gather_families(data, parents, by_configuration=False)[:2]
            pooled = Moments.from_rows(families, weights, zeros[: len(weights)], 1) + earlier
        row_count = len(weights) + earlier.weights[0]
        self.set_defaults(mean, variance, pooled, row_count, variance_floor)

    def count_statistics(self, data: WeightedRows, parents: list[list[int]]) -> Moments:
        return Moments.from_rows(*self._gather_families(data, parents), self._count)

    def _gather_families(
        self, data: WeightedRows, parents: list[list[int]], *, by_configuration: bool = True
    ) -> tuple[Array, Array, Array]:
        """The (regressors + 1, rows) values, weights and configurations of complete families."""
        members = np.array([[*parents[index], index] for index in self.group.indices])
        is_continuous = np.array([*self._is_continuous, True])
        array_rows = [
            [*map(self._array_rows.__getitem__, column)]
            for column in members.T[is_continuous].tolist()
        ]
        values = data.rows.continuous_values[array_rows].reshape(len(array_rows), -1)
        values, weights = (
            self._sum_tied(values, axis=0),
            np.concatenate([data.weights] * len(members)),
        )
        axes = members.T[~is_continuous][: None if by_configuration else 0]
        states = data.rows.states[axes].reshape(len(axes), len(weights))
        selection, configurations = locate_entries(
            states, list(range(len(axes))), self._shape[: len(axes)]
        )
        values, weights = values[:, selection], weights[selection]
        if (is_missing := np.isnan(values).any(axis=0)).any():
            return values[:, ~is_missing], weights[~is_missing], configurations[~is_missing]
        return values, weights, configurations

    def _sum_tied(self, families: Array, axis: int) -> Array:
        if len(self._starts) == families.shape[axis]:
            return families
        return np.add.reduceat(families, self._starts, axis=axis)

    def compute_expected_moments(self, values: Array, weights: Array, posteriors: Array) -> Moments:
        """A leaf's shapes are (instances, rows), (rows,) and (instances, rows, components)."""
        is_observed, count = ~np.isnan(values), self._count
        weighted = (posteriors * weights[:, None])[is_observed]
        configurations = np.tile(np.arange(count), len(weighted))
        repeated = values[is_observed].repeat(count)[None]
        return Moments.from_rows(repeated, weighted.ravel(), configurations, count)

    def compute_posterior_moments(
        self, means: Array, covariances: Array, weights: Array, configurations: Array
    ) -> Moments:
        """The statistics of n weighted normal posteriors of (continuous parents, child).

        `means` is (family size, n), and `covariances` is (n, family size, family size).
        """
        count, means = self._count, self._sum_tied(means, axis=0)
        moments = Moments.from_rows(means, weights, configurations, count)
        entries = self._sum_tied(self._sum_tied(covariances, 1), 2).reshape(-1, len(means) ** 2)
        if not entries.any():
            return moments
        sums = [np.bincount(configurations, weights * column, count) for column in entries.T]
        return moments.add_covariances(np.transpose(sums).reshape(moments.roots.shape))

    def compute_moments_from_loadings(
        self, means: Array, loadings: Array, weights: Array, configurations: Array
    ) -> Moments:
        """`compute_posterior_moments` with square roots, of shape (family size, n, columns)."""
        moments = Moments.from_rows(self._sum_tied(means, 0), weights, configurations, self._count)
        return moments.add_loadings(self._sum_tied(loadings, 0), weights, configurations)

    def make_prior_statistics(self, pseudo_count: float) -> Moments:
        return Moments.make_empty(self._count, self.regressor_count + 1)

    def make_experience_statistics(self, experience: float) -> Moments:
        """With regressors, `parent_prior` must be set first."""
        statistics = self.make_prior_statistics(0.0)
        if not experience:
            return statistics
        means, sds, weights = self.declared_parameters
        statistics.weights[:] = experience
        statistics.means[:, -1], statistics.roots[:, -1, -1] = means, math.sqrt(experience) * sds
        if not self.regressor_count:
            return statistics
        probabilities, _, means, roots = self.parent_prior
        mean = probabilities @ means
        deviations = np.dstack([roots, means - mean]) * np.sqrt(probabilities)[:, None, None]
        starts, identity = self._starts[:-1], np.eye(self.regressor_count)
        rows = np.add.reduceat(np.hstack(deviations), starts).T
        root = np.asarray(np.linalg.qr(rows, mode="r")).T
        # Maps the regressors to the family's vector, in each configuration.
        maps = np.concatenate([np.tile(identity, (self._count, 1, 1)), weights[:, None]], axis=1)
        statistics.means[:] += maps @ np.add.reduceat(mean, starts)
        loadings = (maps @ root).swapaxes(0, 1)
        return statistics.add_loadings(loadings, statistics.weights, np.arange(self._count))

    def initialise_as_declared(self) -> NormalParameters:
        sds = np.maximum(self.declared_parameters.sds, math.sqrt(self._floor))
        return self.declared_parameters._replace(sds=sds)

    def initialise_from_statistics(self, statistics: Moments) -> NormalParameters:
        """One pseudo-row with the pooled moments prevents a degenerate configuration."""
        count, pseudo_row = self._count, self._pseudo_row
        if pseudo_row is None and self.regressor_count:  # too few rows observe the whole family
            return self.estimate_parameters(self.make_prior_statistics(0.0))
        if pseudo_row is None:
            root = np.full((1, 1, 1), math.sqrt(self._variance))
            pseudo_row = Moments(np.ones(1), np.full((1, 1), self._mean), root)
        repeated = (np.repeat(array, count, axis=0) for array in vars(pseudo_row).values())
        return self.estimate_parameters(statistics + Moments(*repeated))

    def initialise_randomly(self, generator: np.random.Generator) -> NormalParameters:
        sds = np.full(self._count, math.sqrt(self._variance))
        means, weights = generator.normal(self._mean, sds), np.tile(self._weights, (self._count, 1))
        if self._latent_scales:  # a weight of 0 on a latent parent is a saddle point
            regressors, scales = zip(*self._latent_scales.items(), strict=True)
            noise = generator.standard_normal((self._count, len(scales)))
            weights[:, regressors] = noise * sds[0] / scales
        return NormalParameters(means, sds, weights)

    def set_latent_parents(self, sds: list[float | None]) -> None:
        """Give the scale of each parent that is a latent Gaussian, and None for the others."""
        pairs = zip(self._node.parent_weights, sds, strict=True)
        self._latent_scales = {self._regressors[id(weight)]: sd for weight, sd in pairs if sd}

    def depends_on_parent(self, axis: int) -> bool:
        if self._is_continuous[axis]:
            return bool(self._node.parent_weights[axis].any())
        discrete_axis = self._is_continuous[:axis].count(False)
        return bool(np.ptp(self._node.stack_parameters(), discrete_axis).any())

    def build_node(self, parameters: NormalParameters) -> Gaussian:
        assert isinstance(self.group.declared, Gaussian)
        return self._substitute_parameters(self.group.declared, parameters)

    def build_bound_node(self, parameters: NormalParameters) -> Gaussian:
        """The first instance with `parameters`, which has a weight for every unrolled parent."""
        return self._substitute_parameters(self._node, parameters)

    def _substitute_parameters(self, node: Gaussian, parameters: NormalParameters) -> Gaussian:
        mean, sd, *arrays = (
            make_read_only(array.reshape(self._shape).copy())
            for array in (parameters.means, parameters.sds, *parameters.weights.T)
        )
        identities = dict.fromkeys(
            id(weight) for weight in node.parent_weights if weight is not None
        )
        replacements = dict(zip(identities, arrays, strict=True))
        weights = tuple([replacements.get(id(weight)) for weight in node.parent_weights])
        return node.copy_with(mean=mean, sd=sd, parent_weights=weights)

    def compute_support(self, statistics: Moments) -> Array:
        return statistics.weights

    def get_min_support(self) -> float:
        return super().get_min_support() + self.regressor_count

    def get_counts(self, statistics: Moments) -> Array:
        return statistics.weights.reshape(self._shape)

    def describe_row(self, row: int) -> str:
        return describe_row(self._node.discrete_parents, row)
