"""Solves linear systems for every configuration of the discrete variables that they depend on.

A *scope* is an ascending tuple of unobserved discrete variables. Scopes of one shape are enumerated
together, so a plate whose instances each have a discrete parent costs no more passes than one.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.gaussian.densities import truncate_normals
from sepset.engine.gaussian.findings import GaussianFindings
from sepset.engine.gaussian.model import GaussianModel, list_strides, sum_segments
from sepset.engine.gaussian.system import LaneResults, LinearSystem, solve_system
from sepset.engine.query import EncodedEvidence
from sepset.errors import TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits

Scope = tuple[int, ...]

_CHUNK_ENTRIES = 2**18
_COMPONENT_BYTES, _MIN_COMPONENT_WORK = 32, 100
_MAX_LOG_SIZE = 600.0


class ScopeBatch(NamedTuple):
    """Lane i is entry i of a row-major table over each of its scopes."""

    shape: tuple[int, ...]
    axes: dict[int, int]  # by discrete variable
    scope_indices: list[int]

    @property
    def lane_count(self) -> int:
        return math.prod(self.shape)


class BatchPlan(NamedTuple):
    """A system to solve in each lane of a batch. `targets` are the rows or labels to keep."""

    batch: ScopeBatch
    system: LinearSystem
    targets: Array
    solve_count: int  # for each lane

    @property
    def work(self) -> float:
        return self.solve_count * self.batch.lane_count * self.system.work

    @property
    def table_size(self) -> float:
        return float(self.batch.lane_count * len(self.targets))


def list_free_parents(
    model: GaussianModel, nodes: Array, evidence: EncodedEvidence
) -> tuple[Array, Array]:
    """The discrete parents that have several possible states, and their children's indices."""
    if not len(model.discrete_parents):
        return model.discrete_parents, model.discrete_parents
    arcs, children = model.list_discrete_arcs(nodes)
    parents = model.discrete_parents[arcs]
    is_free = (evidence.observed[parents] < 0) & (model.discrete_sizes[arcs] > 1)
    return parents[is_free], children[is_free]


def find_component_scopes(
    findings: GaussianFindings, evidence: EncodedEvidence, scopes: dict[Scope, int]
) -> Array:
    """The index in `scopes`, which this extends, of each component's scope. Index 0 is ()."""
    labels = findings.labels
    nodes, scope_indices = (labels >= 0).nonzero()[0], np.zeros(labels.max() + 1, np.int64)
    parents, children = list_free_parents(findings.model, nodes, evidence)
    if len(parents):
        keys = np.unique(labels[nodes[children]] * len(evidence.observed) + parents)
        components, variables = np.divmod(keys, len(evidence.observed))
        components, starts = np.unique(components, return_index=True)
        members, bounds = variables.tolist(), [*starts.tolist(), len(keys)]
        scope_indices[components] = [
            scopes.setdefault(tuple(members[start:stop]), len(scopes))
            for start, stop in itertools.pairwise(bounds)
        ]
    return scope_indices


def pack_scopes(
    scopes: Sequence[Scope], indices: Iterable[int], evidence: EncodedEvidence, limits: Limits
) -> list[ScopeBatch]:
    """First fit: a scope joins a batch in which none of its variables has another axis."""
    batches: dict[tuple[int, ...], list[ScopeBatch]] = {}
    for index in indices:
        scope = scopes[index]
        shape = tuple([evidence.graph.cardinalities.item(variable) for variable in scope])
        if shape not in batches:
            check_mixture_size(shape, limits)
        axes, candidates = (
            dict(zip(scope, range(len(scope)), strict=True)),
            batches.setdefault(shape, []),
        )
        for batch in candidates:
            if all(batch.axes.get(variable, axis) == axis for variable, axis in axes.items()):
                break
        else:
            candidates.append(batch := ScopeBatch(shape, {}, []))
        batch.axes.update(axes)
        batch.scope_indices.append(index)
    return [batch for candidates in batches.values() for batch in candidates]


def check_mixture_size(shape: Sequence[int], limits: Limits) -> None:
    if shape:
        size = math.exp(min(sum(map(math.log, shape)), _MAX_LOG_SIZE))
        _check_limits(len(shape), _COMPONENT_BYTES * size, _MIN_COMPONENT_WORK * size, limits)


def check_plans(plans: Sequence[BatchPlan], limits: Limits, *, is_result: bool = True) -> None:
    """Raise TooLarge before any of `plans` runs. A result will also name each component."""
    variable_count = max([len(plan.batch.shape) for plan in plans], default=0)
    lane_count = max([plan.batch.lane_count for plan in plans], default=0)
    memory = estimate_memory(plans) + is_result * lane_count * (200 + 16 * variable_count)
    _check_limits(variable_count, memory, sum(plan.work for plan in plans), limits)


def estimate_memory(plans: Sequence[BatchPlan]) -> float:
    return sum(plan.system.memory + _COMPONENT_BYTES * plan.table_size for plan in plans)


def iter_configurations(
    model: GaussianModel, plan: BatchPlan, observed: Array
) -> Iterator[tuple[slice, Array]]:
    """Chunks of lanes, each with the (lanes, rows) configurations of the system's nodes."""
    batch, nodes = plan.batch, plan.system.nodes
    if not batch.shape and not len(model.discrete_parents):
        yield slice(0, 1), np.zeros((1, len(nodes)), np.int64)
        return
    arcs, children = model.list_discrete_arcs(nodes)
    parents, strides = model.discrete_parents[arcs], model.discrete_strides[arcs, None]
    axes = np.full(len(observed), len(batch.shape))  # an extra axis of size 1 for the others
    axes[[*batch.axes]] = [*batch.axes.values()]
    shape = np.array([*batch.shape, 1])[:, None]
    lane_strides = np.array([*list_strides(batch.shape), 1])[:, None]
    fixed_states = np.maximum(observed[parents, None], 0)
    step = max(1, _CHUNK_ENTRIES // (model.node_count + len(arcs)))
    for first in range(0, batch.lane_count, step):
        stop = min(first + step, batch.lane_count)
        states = (np.arange(first, stop) // lane_strides % shape)[axes[parents]] + fixed_states
        yield slice(first, stop), sum_segments(states * strides, children, len(nodes)).T


class RangeConditioner:
    """Applies the ranges among a system's nodes, each to the normal posterior given the values."""

    def __init__(self, findings: GaussianFindings, nodes: Array) -> None:
        self._findings = findings
        self.rows = (findings.has_finding[nodes] & findings.is_hidden[nodes]).nonzero()[0]
        self._nodes = nodes[self.rows]
        self._ranges = [findings.ranges[node] for node in self._nodes.tolist()]
        # Ranges that no variable depends on together are perturbed in one pass.
        self._passes = np.zeros(len(self.rows), np.int64)
        if len(self.rows) > 1:
            is_member = np.zeros(findings.model.node_count, np.bool_)
            is_member[nodes] = True
            labels = findings.label_ancestors(is_member)[self._nodes]
            order = labels.argsort(kind="stable")
            self._passes[order] = np.arange(len(order)) - labels[order].searchsorted(labels[order])
        self.pass_count = int(self._passes.max(initial=-1)) + 1

    def compute_log_probabilities(self, predicted: LaneResults) -> Array:
        """Of shape (ranges, lanes)."""
        means, sds = predicted.means.T[self.rows], predicted.sds.T[self.rows]
        return truncate_normals(self._ranges, means, sds).log_probabilities

    def solve(
        self, system: LinearSystem, configurations: Array, limits: Limits, joint: Array | None
    ) -> tuple[LaneResults, Iterator[Array]]:
        """The posterior with each range at its mean, and the loadings on the ranges' variation.

        Means are linear in the observed values, so moving one by its sd gives those loadings.
        """
        model, values = self._findings.model, self._findings.values[None]
        if not self._ranges:
            result = solve_system(
                model, system, configurations, values, limits, moments=joint is None, joint=joint
            )
            return result, iter(())
        predicted = solve_system(model, system, configurations, values, limits, moments=True)
        _, means, sds = truncate_normals(
            self._ranges, predicted.means.T[self.rows], predicted.sds.T[self.rows]
        )
        values = values.repeat(len(configurations), axis=0)
        values[:, self._nodes] = means.T
        result = solve_system(
            model, system, configurations, values, limits, moments=True, joint=joint
        )

        def compute_loadings(index: int) -> Array:
            values[:, self._nodes] = means.T + sds.T * (self._passes == index)
            moved = solve_system(model, system, configurations, values, limits, moments=True)
            return np.asarray(moved.means - result.means)

        return result, map(compute_loadings, range(self.pass_count))


def _check_limits(variable_count: int, memory: float, work: float, limits: Limits) -> None:
    try:
        limits.check(memory, work)
    except TooLarge as error:
        if not variable_count:
            raise
        raise TooLarge(
            "the continuous variables form a mixture with a component for each combination of"
            f" {variable_count:,} unobserved discrete parents, so {error}",
            error.memory,
            error.work,
        ) from None
