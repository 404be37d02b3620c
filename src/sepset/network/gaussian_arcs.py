"""Removing an arc into a Gaussian: the regression on the other parents that fits the prior best."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from sepset.engine.api import gaussian
from sepset.inference.batch.lanes import get_model
from sepset.inference.batch.parent_priors import (
    ParentPrior,
    compute_parent_prior,
    compute_square_roots,
)
from sepset.inference.encoding import EncodedNetwork
from sepset.model import node_edits
from sepset.model.cpt_validation import copy_values
from sepset.model.gaussian import Gaussian
from sepset.model.unrolling import ParentGroup
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

_RANK_TOLERANCE = 1e-10  # regressors are collinear below this fraction of their sds
_WORK_PER_VARIABLE = 1e4  # of one query
_MAX_SEPARATE_QUERIES = 100  # past it, one solution's covariances replace square roots if they can


def drop_ineffective_parent(
    node: Gaussian, groups: Sequence[ParentGroup], index: int
) -> Gaussian | None:
    """`node` without its parent number `index`, or None if the parameters depend on that."""
    weights = [*node.parent_weights, *[None] * (len(groups) - len(node.parent_weights))]
    if weights[index] is not None:
        return None if np.any(weights[index]) else node_edits.drop_parent(node, index)
    first_rows = (slice(None),) * node_edits.count_axes(node, groups[:index])
    kept_rows = first_rows + (slice(1),) * groups[index].size
    tables = [node.mean, node.sd, *node.weights.values()]
    if any((table != table[kept_rows]).any() for table in tables):
        return None
    rows = first_rows + (0,) * groups[index].size
    return node_edits.map_tables(
        node_edits.drop_parent(node, index), lambda table: table[*rows, ...]
    )


def regress_without_parent(
    node: Gaussian,
    bound: Gaussian,
    groups: Sequence[ParentGroup],
    index: int,
    encoding: EncodedNetwork,
    scopes: Mapping[int, Sequence[int]],
) -> Gaussian:
    """The moment projection of `node` onto its other parents. `scopes` is by instance."""
    group_indices = np.repeat(range(len(groups)), [group.size for group in groups])
    is_discrete = np.array([parent.is_discrete for parent in bound.parent_variables])
    kept_groups = [
        group for group in dict.fromkeys(group_indices[~is_discrete].tolist()) if group != index
    ]
    # A whole plate has one weight, so its regressor is the sum of its instances.
    regressors = np.equal.outer(kept_groups, group_indices[~is_discrete]).astype(float)

    weights, configurations, means, roots = _pool_priors(encoding, scopes)
    shape = np.array(bound.mean.shape, np.int64)
    states = np.indices(bound.mean.shape).reshape(len(shape), bound.mean.size).T[configurations]
    is_kept = group_indices[is_discrete] != index

    def regress(components: Array, component_states: Array) -> Array:
        parameters = bound.stack_parameters()[tuple(component_states.T)]
        parameters = np.broadcast_to(parameters, (len(components), parameters.shape[-1]))
        moments = weights[components], means[components], roots[components]
        return _regress(parameters, regressors, *moments)

    result = np.empty((*shape[is_kept], 2 + len(kept_groups)))
    get_limits().check(0, math.prod(result.shape) * len(weights))
    for configuration in np.ndindex(result.shape[:-1]):
        components = np.flatnonzero((states[:, is_kept] == configuration).all(axis=1))
        if not len(components):  # it is impossible, so the other parents keep their marginal
            components = np.arange(len(weights))
        component_states = states[components]
        component_states[:, is_kept] = configuration
        result[configuration] = regress(components, component_states)

    mean, sd, *slopes = (copy_values(table, "") for table in np.moveaxis(result, -1, 0))
    by_group = dict(zip(kept_groups, slopes, strict=True))
    parent_weights = tuple(map(by_group.get, range(len(groups))))
    return node_edits.drop_parent(
        node.copy_with(mean=mean, sd=sd, parent_weights=parent_weights), index
    )


def _pool_priors(encoding: EncodedNetwork, scopes: Mapping[int, Sequence[int]]) -> ParentPrior:
    """One query for each distinct scope, weighted by its number of instances."""
    counts = Counter(map(tuple, scopes.values()))
    if len(counts) > _MAX_SEPARATE_QUERIES and not len(get_model(encoding).discrete_parents):
        return _compute_normal_priors(get_model(encoding), [*scopes])
    get_limits().check(0, _WORK_PER_VARIABLE * len(counts) * encoding.variable_count)
    parts = []
    for scope, instance in {tuple(scope): key for key, scope in scopes.items()}.items():
        prior = compute_parent_prior(encoding, instance)
        parts.append(prior._replace(weights=counts[scope] * prior.weights))
    return ParentPrior(*map(np.concatenate, zip(*parts, strict=True)))


def _compute_normal_priors(model: gaussian.GaussianModel, instances: list[int]) -> ParentPrior:
    """If no Gaussian has a discrete parent, one solution gives the parents of all instances."""
    nodes, limits, count = model.get_nodes(instances), get_limits(), model.node_count
    system = gaussian.plan_system(model, np.arange(count), np.ones(count, np.bool_), limits)
    inputs = np.zeros((1, count), np.int64), np.full((1, count), np.nan)
    result = gaussian.solve_system(model, system, *inputs, limits, families=True)
    parents = model.parents[model.list_arcs(nodes)[0]].reshape(len(nodes), -1)
    size = parents.shape[1] + 1
    families = result.families[0, system.family_offsets[nodes, None] + np.arange(size**2)]
    roots = compute_square_roots(families.reshape(-1, size, size)[:, :-1, :-1])
    return ParentPrior(np.ones(len(nodes)), np.zeros_like(nodes), result.means[0, parents], roots)


def _regress(
    parameters: Array, regressors: Array, weights: Array, means: Array, roots: Array
) -> Array:
    """The intercept, sd and slopes by least squares over a mixture, with a row per component."""
    weights = weights / weights.sum()
    # One linear map of the parents gives the regressors, and then the child without its noise.
    repeated = np.broadcast_to(regressors, (len(weights), *regressors.shape))
    maps = np.concatenate([repeated, parameters[:, None, 2:]], axis=1)
    values = (maps @ means[..., None])[..., 0]
    values[:, -1] += parameters[:, 0]
    centre = values[0] + weights @ (values - values[0])
    deviations = np.dstack([maps @ roots, values - centre]) * np.sqrt(weights)[:, None, None]
    rows = deviations.swapaxes(1, 2).reshape(-1, len(centre))  # rows.T @ rows is the covariance

    design, response = rows[:, :-1], rows[:, -1]
    scales = np.linalg.norm(design, axis=0)
    scales[scales == 0] = 1
    slopes = np.linalg.lstsq(design / scales, response, _RANK_TOLERANCE)[0] / scales
    unexplained = ((response - design @ slopes) ** 2).sum()
    sd = math.sqrt(weights @ parameters[:, 1] ** 2 + unexplained)
    return np.array([centre[-1] - slopes @ centre[:-1], sd, *slopes])
