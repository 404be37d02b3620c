"""The E step for Gaussians that have Gaussian parents or an sd of 0."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sepset.engine import api as engine
from sepset.engine.api.gaussian import GaussianModel, solve_system
from sepset.inference.batch.lanes import LaneBlock, RowGroup, SolvedBlock, get_model, plan_groups
from sepset.inference.batch.solved_rows import SolvedRows, collect_chunks
from sepset.inference.encoding import EncodedNetwork
from sepset.learning.estimators import WeightedRows
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.moments import Moments
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

_MAX_LOADINGS = 2**23  # per estimator and block; those of a long chain are quadratic in its length

_ChunkCounter = Callable[[engine.EvidenceBatch], Iterator[engine.ChunkCounts]]


class LinkedEStep:
    """Planned once for `data`. Gives the expected counts of `factors`, and Gaussians' moments."""

    def __init__(
        self,
        encoding: EncodedNetwork,
        estimators: Sequence[GaussianEstimator],
        factors: Sequence[int],
        data: WeightedRows,
    ) -> None:
        self._model = model = get_model(encoding)
        self._factors, self._weights = factors, data.weights
        self._nodes = {item: model.get_nodes(item.group.indices) for item in estimators}
        self._groups = [*plan_groups(encoding, data.rows)]
        self._counters: dict[int, _ChunkCounter] = {}  # by group
        self._columns: dict[LaneBlock, dict[GaussianEstimator, Array]] = {}
        # A value without an observed descendant adds no statistics, which would only slow EM.
        self._is_informed = ~np.isnan(data.rows.continuous_values)
        offsets, parents = model.parent_offsets.tolist(), model.parents.tolist()
        for node in model.order[::-1].tolist():
            for parent in parents[offsets[node] : offsets[node + 1]]:
                self._is_informed[parent] |= self._is_informed[node]

    def compute_statistics(
        self, encoding: EncodedNetwork
    ) -> tuple[float, Array, dict[GaussianEstimator, Moments]]:
        """The log-likelihood, the counts by factor entry, and each estimator's moments."""
        moments = {estimator: estimator.make_prior_statistics(0.0) for estimator in self._nodes}
        log_likelihood, counts = 0.0, np.zeros(1)
        for index, group in enumerate(self._groups):
            solved = SolvedRows(encoding, group, families=True)
            batch, weights = solved.batch, self._weights[group.indices]
            log_likelihoods, posteriors = batch.log_offsets, np.empty(0)
            if encoding.has_discrete_variables:
                if index not in self._counters:
                    self._counters[index] = engine.plan_expected_counts(
                        batch, weights, self._factors, get_limits()
                    )
                log_likelihoods, posteriors, added = collect_chunks(
                    batch, self._counters[index](batch)
                )
                counts = counts + added
            log_likelihood += float((weights * log_likelihoods).sum())
            for block, lane_weights in solved.iter_lane_weights(posteriors):
                lane_weights = lane_weights * weights[block.rows, None]
                for estimator, added_moments in self._iter_moments(
                    get_model(encoding), group, block, lane_weights
                ):
                    moments[estimator] += added_moments
        return log_likelihood, counts, moments

    def _iter_moments(
        self, model: GaussianModel, group: RowGroup, solved: SolvedBlock, lane_weights: Array
    ) -> Iterator[tuple[GaussianEstimator, Moments]]:
        block, means = solved.block, solved.values
        means[:, block.nodes] = solved.result.means
        is_informed = self._is_informed[np.ix_(block.nodes, group.indices)].T[solved.rows]
        weights, family_offsets = (
            lane_weights[:, block.labels] * is_informed,
            block.system.family_offsets,
        )
        for estimator, instances in self._find_columns(block).items():
            lanes, ranks = np.nonzero(weights[:, instances] > 0)
            columns, nodes = instances[ranks], block.nodes[instances]
            parents = model.parents[model.list_arcs(nodes)[0]].reshape(len(nodes), -1)
            members = np.vstack([parents.T, nodes])
            entries = family_offsets[columns, None] + np.arange(len(members) ** 2)
            covariances = solved.result.families[lanes[:, None], entries]
            covariances = covariances.reshape(-1, len(members), len(members))
            family_means = means[lanes, members[:, ranks]]
            keys = weights[lanes, columns], solved.configurations[lanes, columns]
            moments = estimator.compute_posterior_moments(family_means, covariances, *keys)
            if (
                len(members) > 1
                and moments.is_nearly_singular()
                and covariances.any()
                and len(means) * members.size * len(block.nodes) <= _MAX_LOADINGS
            ):
                loadings = _compute_loadings(model, group, solved, members)[:, lanes, ranks]
                moments = estimator.compute_moments_from_loadings(family_means, loadings, *keys)
            yield estimator, moments

    def _find_columns(self, block: LaneBlock) -> dict[GaussianEstimator, Array]:
        """The indices into the block's nodes of each estimator that has instances among them."""
        if block not in self._columns:
            indices = np.full(self._model.node_count, -1)
            indices[block.nodes] = np.arange(len(block.nodes))
            self._columns[block] = {
                estimator: columns[columns >= 0]
                for estimator, nodes in self._nodes.items()
                if (columns := indices[nodes]).max() >= 0
            }
        return self._columns[block]


def _compute_loadings(
    model: GaussianModel, group: RowGroup, solved: SolvedBlock, members: Array
) -> Array:
    """Square roots of the families' posterior covariances: (members, lanes, instances, columns).

    They cost a second solution, but keep a residual that is lost in a covariance matrix.
    """
    block, values = solved.block, group.rows.continuous_values.T[solved.rows]
    is_hidden = np.asarray(np.isnan(values).any(axis=0))[members]
    nodes, indices = np.unique(members[is_hidden], return_inverse=True)
    joint = block.nodes.searchsorted(nodes)
    result = solve_system(
        model, block.system, solved.configurations, values, get_limits(), joint=joint
    )
    loadings = np.zeros((len(values), *members.shape, result.loadings.shape[2]))
    loadings[:, is_hidden] = result.loadings[:, indices]
    return loadings.swapaxes(0, 1)
