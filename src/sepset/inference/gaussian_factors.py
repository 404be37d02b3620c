"""The findings on Gaussians as log factors for the discrete engine."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine import api as engine
from sepset.engine.api import OUTLIER_LOG_WEIGHT, EncodedEvidence, Potential, gaussian
from sepset.engine.api.gaussian import DensityTables, GaussianFindings
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits


class DensityFactor(NamedTuple):
    """The likelihood of one finding, or of all findings in its component."""

    log_weights: Potential
    log_offset: float
    point_counts: Array | None = None  # for each entry, if they differ


def build_factors(
    findings: GaussianFindings, evidence: EncodedEvidence, groups: Sequence[DensityTables]
) -> Iterator[tuple[int, DensityFactor]]:
    """Each factor by its finding's variable. One without discrete variables is on that variable."""
    model, cardinalities = findings.model, evidence.graph.cardinalities
    for nodes, scopes, offsets, tables, counts in groups:
        is_mixed = np.zeros(len(nodes), np.bool_)
        if counts is not None:
            is_mixed = (counts != counts[:, :1]).any(axis=1)
        for row, (node, offset) in enumerate(zip(nodes.tolist(), offsets.tolist(), strict=True)):
            variable = model.variables.item(node)
            scope = model.get_discrete_parents(node) if scopes is None else scopes[row]
            table = tables[row] if scope else tables[row].repeat(cardinalities[variable])
            if len(scope) > 1:
                table = table.reshape([*map(cardinalities.item, scope)])
            row_counts = counts[row] if counts is not None and is_mixed[row] else None
            yield variable, DensityFactor(Potential(scope or [variable], table), offset, row_counts)


def find_outliers(group: DensityTables) -> Array:
    """A mask of the factors with a finite entry that is far below their largest."""
    tables = group.log_tables
    return np.asarray(((tables < OUTLIER_LOG_WEIGHT) & (tables > -np.inf)).any(axis=1))


def rebase_outliers(
    findings: GaussianFindings, evidence: EncodedEvidence, group: DensityTables, limits: Limits
) -> DensityTables:
    """Unlinked values' tables, with each outlier's relative to its densest possible component.

    Relative to an impossible component, the differences between the others would be rounded away.
    """
    rows = (find_outliers(group) & findings.is_observed[group.nodes]).nonzero()[0]
    if not len(rows):
        return group
    graph, nodes = evidence.graph, group.nodes[rows]
    scopes = [findings.model.get_mixture_scope(node, graph) for node in nodes.tolist()]
    targets = [variable for scope in scopes for variable in scope]
    if (possible_states := engine.find_possible_states(evidence, targets, limits)) is None:
        return group
    possible = [
        functools.reduce(
            np.logical_and.outer,
            (possible_states[graph.get_state_slice(variable)] for variable in scope),
        ).ravel()
        for scope in scopes
    ]
    rebased = gaussian.tabulate_values(findings, nodes, np.array(possible))
    offsets, tables = group.log_offsets.copy(), group.log_tables.copy()
    offsets[rows], tables[rows] = rebased.log_offsets, rebased.log_tables
    return group._replace(log_offsets=offsets, log_tables=tables)


def resolve_point_masses(
    evidence: EncodedEvidence, factors: dict[int, DensityFactor], limits: Limits
) -> dict[int, DensityFactor]:
    """Exclude the assignments that explain fewer values by point masses than another one does.

    A point mass is infinitely denser than any density. Usually each factor can have its own
    highest possible count. If those exclude each other, they are compared in one joint table.
    """
    mixed = {
        key: item.point_counts for key, item in factors.items() if item.point_counts is not None
    }
    if not mixed:
        return factors

    def enter(current: dict[int, DensityFactor]) -> EncodedEvidence:
        supports = [
            Potential(scope, np.where(table > -np.inf, 0.0, table))
            for (scope, table), _, _ in current.values()
        ]
        return EncodedEvidence(
            evidence.graph, evidence.observed, [*evidence.log_weights, *supports]
        )

    def find_possible(scopes: Sequence[Sequence[int]]) -> tuple[Array, Array] | None:
        if (
            result := gaussian.compute_scope_posteriors(enter(factors), scopes, [], limits)
        ) is None:
            return None
        (values, logs), offsets = result
        return values > 0 if logs is None else logs > -np.inf, offsets

    if (possible := find_possible([factors[key].log_weights.scope for key in mixed])) is None:
        return factors
    resolved, contested = factors.copy(), []
    for (key, counts), offset in zip(mixed.items(), possible[1].tolist(), strict=True):
        is_possible = possible[0][offset : offset + len(counts)]
        resolved[key] = _keep_highest(factors[key], counts, is_possible)
        if counts[is_possible].min() < counts[is_possible].max():
            contested.append(key)
    if len(contested) < 2 or engine.is_possible(enter(resolved), limits):
        return resolved

    scope = sorted({variable for key in contested for variable in factors[key].log_weights.scope})
    shape = evidence.graph.cardinalities[scope].tolist()
    size = math.exp(min(sum(map(math.log, shape)), 600.0))
    limits.check(40 * size, len(contested) * size)
    logs, counts = np.zeros(shape), np.zeros(shape, np.int64)
    for key in contested:
        (own_scope, table), offset, _ = factors[key]
        axes = [*map(scope.index, own_scope)]
        logs += _broadcast(table, axes, shape) + offset
        counts += _broadcast(mixed[key], axes, shape)
        resolved[key] = DensityFactor(Potential(own_scope, np.zeros(table.shape)), 0.0)
    possible = find_possible([scope])
    assert possible is not None
    is_possible = possible[0][possible[1][0] :][: logs.size]
    merged = DensityFactor(Potential(scope, logs), 0.0)
    return resolved | {contested[0]: _keep_highest(merged, counts.ravel(), is_possible)}


def _keep_highest(factor: DensityFactor, counts: Array, is_possible: Array) -> DensityFactor:
    (scope, table), offset, _ = factor
    is_kept = is_possible & (counts == counts[is_possible].max())
    table = np.where(is_kept.reshape(table.shape), table, -np.inf)
    maximum = float(table.max())
    return DensityFactor(Potential(scope, table - maximum), offset + maximum)


def _broadcast(table: Array, axes: list[int], shape: list[int]) -> Array:
    """A table over some `axes` of `shape`, with a length of 1 along the others."""
    table = table.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
    return table.reshape([size if axis in axes else 1 for axis, size in enumerate(shape)])
