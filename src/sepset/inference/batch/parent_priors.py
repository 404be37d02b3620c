"""The prior of a Gaussian's parents, as the lanes of one row without values."""

from typing import NamedTuple

import numpy as np

from sepset.engine.api import gaussian
from sepset.inference.batch.encoded_rows import MISSING, EncodedRows
from sepset.inference.batch.lanes import get_model, plan_groups
from sepset.inference.batch.solved_rows import SolvedRows
from sepset.inference.encoding import EncodedNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


class ParentPrior(NamedTuple):
    """A normal mixture of the continuous parents. Possible components are on the first axis.

    Square roots keep a small difference of two parents, which is lost in their covariance.
    """

    weights: Array
    configurations: Array  # of the discrete parents: a flat index into the Gaussian's mean
    means: Array  # (components, parents)
    roots: Array  # (components, parents, parents): the covariance is roots @ roots.T


def compute_parent_prior(encoding: EncodedNetwork, variable: int) -> ParentPrior:
    model = get_model(encoding)
    states = np.full((len(encoding.variables), 1), MISSING, np.int32)
    row = EncodedRows(states, np.full((model.node_count, 1), np.nan))
    [group] = plan_groups(encoding, row, [variable])
    solved = SolvedRows(encoding, group, moments=True)
    posteriors = solved.infer_scopes()[1] if solved.has_scopes else np.empty(0)
    [(lanes, weights)] = solved.iter_lane_weights(posteriors)  # its ancestors are one component
    block, nodes, is_possible = lanes.block, model.get_nodes([variable]), weights[:, 0] > 0
    parents = block.nodes.searchsorted(model.parents[model.list_arcs(nodes)[0]])
    configurations = lanes.configurations[is_possible]
    roots = np.zeros((len(configurations), len(parents), len(parents)))
    if len(parents):
        loadings = gaussian.solve_system(
            model, block.system, configurations, lanes.values[:1], get_limits(), joint=parents
        ).loadings
        upper = np.asarray(np.linalg.qr(loadings.swapaxes(1, 2), mode="r"))
        roots[:, :, : upper.shape[1]] = upper.swapaxes(1, 2)
    return ParentPrior(
        weights[is_possible, 0],
        configurations[:, block.nodes.searchsorted(nodes[0])],
        lanes.result.means[is_possible][:, parents],
        roots,
    )


def compute_square_roots(covariances: Array) -> Array:
    """For a stack of matrices. An eigenvalue within rounding error of 0 is taken as 0."""
    scales = np.sqrt(np.maximum(covariances.diagonal(axis1=1, axis2=2), 0.0))[:, :, None]
    divisors = np.where(scales > 0, scales, 1.0)
    eigenvalues, vectors = np.linalg.eigh(covariances / divisors / divisors.swapaxes(1, 2))
    eigenvalues[eigenvalues < covariances.shape[1] * np.finfo(np.float64).eps] = 0.0
    return np.asarray(np.sqrt(eigenvalues)[:, None, :] * vectors * scales)
