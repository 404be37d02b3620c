"""Integrates out the unobserved Gaussians, which leaves log factors on discrete variables.

Eliminating a component joins all its discrete parents in any strong junction tree (Lauritzen,
1992), so one factor over them loses nothing.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.gaussian.densities import compute_leaf_densities, truncate_normals
from sepset.engine.gaussian.enumeration import (
    BatchPlan,
    RangeConditioner,
    Scope,
    check_plans,
    find_component_scopes,
    iter_configurations,
    pack_scopes,
)
from sepset.engine.gaussian.findings import GaussianFindings, group_by_size
from sepset.engine.gaussian.system import plan_system, solve_system
from sepset.engine.kernels.linear.factorisation import POINT_TOLERANCE
from sepset.engine.query import EncodedEvidence
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits


class DensityTables(NamedTuple):
    """Factors of equal size. Entry j of factor i is log_offsets[i] + log_tables[i, j]."""

    nodes: Array  # the finding of each factor; for a component, its first
    scopes: Sequence[Sequence[int]] | None  # None: each node's discrete parents
    log_offsets: Array
    log_tables: Array
    point_counts: Array | None  # like `log_tables`: the values that are point masses, not densities


class ComponentPlans(NamedTuple):
    """The targets of each plan are labels of `GaussianFindings.labels`."""

    plans: list[BatchPlan]
    scopes: list[Scope]  # by label


def iter_unlinked_tables(findings: GaussianFindings) -> Iterator[DensityTables]:
    """A factor over all its discrete parents for each finding that is a component by itself."""
    model = findings.model
    for nodes in group_by_size(model, findings.is_observed & ~findings.is_linked):
        yield tabulate_values(findings, nodes)
    if findings.ranges:
        mask = findings.has_finding & findings.is_hidden & ~findings.is_linked
        for nodes in group_by_size(model, mask):
            means, sds, _ = model.condition_on_parents(nodes, findings.values)
            ranges = [findings.ranges[node] for node in nodes.tolist()]
            logs = truncate_normals(ranges, means, sds).log_probabilities
            yield DensityTables(nodes, None, *split_maxima(logs), None)


def tabulate_values(
    findings: GaussianFindings, nodes: Array, possible: Array | None = None
) -> DensityTables:
    """For observed, unlinked nodes of one size, relative to their densest `possible` components."""
    values = findings.values[nodes]
    means, sds, magnitudes = findings.model.condition_on_parents(nodes, findings.values)
    if not findings.model.has_point_masses:
        return DensityTables(
            nodes, None, *compute_leaf_densities(values, means, sds, possible), None
        )
    is_point, column = sds == 0, values[:, None]
    is_match = is_point & (abs(column - means) <= POINT_TOLERANCE * (magnitudes + abs(column)))
    is_dense = ~is_point if possible is None else ~is_point & possible
    has_density = is_dense.any(axis=1, keepdims=True)
    offsets, tables = compute_leaf_densities(
        values, np.where(is_point, column, means), sds + is_point, is_dense | ~has_density
    )
    offsets *= has_density[:, 0]
    tables = np.where(is_match, -offsets[:, None], np.where(is_dense, tables, -np.inf))
    return DensityTables(nodes, None, offsets, tables, is_match.astype(np.int64))


def plan_components(
    findings: GaussianFindings, evidence: EncodedEvidence, limits: Limits, *, are_constant: bool
) -> ComponentPlans:
    """Plan the components without unobserved discrete parents, or those with some."""
    model, labels = findings.model, findings.labels
    scope_numbers: dict[Scope, int] = {(): 0}
    scope_indices = find_component_scopes(findings, evidence, scope_numbers)
    scopes, plans = [*scope_numbers], []
    indices = [0] if are_constant else range(1, len(scopes))
    for batch in pack_scopes(scopes, indices, evidence, limits):
        is_in_batch = np.zeros(len(scopes), np.bool_)
        is_in_batch[batch.scope_indices] = True
        is_target = np.append(is_in_batch[scope_indices], False)  # the last is for label -1
        if len(nodes := is_target[labels].nonzero()[0]):
            local_labels = is_target.cumsum()[labels[nodes]] - 1
            system = plan_system(model, nodes, findings.is_hidden, limits, local_labels)
            plans.append(BatchPlan(batch, system, is_target.nonzero()[0], 1))
    return ComponentPlans(plans, [scopes[index] for index in scope_indices.tolist()])


def iter_component_tables(
    findings: GaussianFindings, evidence: EncodedEvidence, limits: Limits, *, are_constant: bool
) -> Iterator[DensityTables]:
    """A factor for each component of `plan_components`, valid under the hard evidence."""
    model, values = findings.model, findings.values[None]
    plans, scopes = plan_components(findings, evidence, limits, are_constant=are_constant)
    check_plans(plans, limits, is_result=False)
    for plan in plans:
        system, conditioner = plan.system, RangeConditioner(findings, plan.system.nodes)
        logs = np.empty((len(plan.targets), plan.batch.lane_count))
        counts = np.empty(logs.shape, np.int64) if model.has_point_masses else None
        has_ranges = conditioner.pass_count > 0
        for lanes, configurations in iter_configurations(model, plan, evidence.observed):
            result = solve_system(model, system, configurations, values, limits, moments=has_ranges)
            logs[:, lanes] = result.log_densities.T
            if has_ranges:
                range_labels = system.labels[conditioner.rows]
                logs[range_labels, lanes] += conditioner.compute_log_probabilities(result)
            if counts is not None:
                counts[:, lanes] = result.point_counts.T
        rows = findings.has_finding[system.nodes].nonzero()[0]
        first_nodes = np.full(len(logs), model.node_count)
        np.minimum.at(first_nodes, system.labels[rows], system.nodes[rows])
        target_scopes = [scopes[label] for label in plan.targets.tolist()]
        yield DensityTables(first_nodes, target_scopes, *split_maxima(logs), counts)


def split_maxima(logs: Array) -> tuple[Array, Array]:
    """Each row's maximum, or 0 if it is all -inf, and the rows relative to that."""
    maxima = logs.max(axis=1)
    maxima[maxima == -np.inf] = 0.0
    return maxima, logs - maxima[:, None]
