"""The components of the Gaussians' posterior mixtures. The discrete engine gives their weights."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sepset.engine.gaussian.densities import truncate_normals
from sepset.engine.gaussian.enumeration import (
    BatchPlan,
    RangeConditioner,
    Scope,
    ScopeBatch,
    check_mixture_size,
    check_plans,
    find_component_scopes,
    iter_configurations,
    list_free_parents,
    pack_scopes,
)
from sepset.engine.gaussian.findings import GaussianFindings, group_by_size
from sepset.engine.gaussian.model import GaussianModel
from sepset.engine.gaussian.system import LinearSystem, plan_system, solve_system
from sepset.engine.query import EncodedEvidence
from sepset.errors import TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits

_MIN_RELATIVE_LOADING = 1e-9  # a smaller effect of a range on a variable is rounding
_MAX_REUSED_WIDTH, _MAX_REUSED_WORK = 150, 2e7


class PosteriorPlan(NamedTuple):
    """The targets of each of `plans` are rows of its system."""

    is_target: Array  # by node
    is_local: Array  # by node: a target whose components are its own parameters
    scopes: list[Scope]  # the variables whose joint posterior is a mixture's weights
    scope_indices: Array  # by node; 0 is the empty scope
    plans: list[BatchPlan]


class MixtureComponents(NamedTuple):
    """A target's components start at its offset, in row-major order of its scope's states."""

    offsets: Array  # by node
    means: Array
    sds: Array
    is_normal: Array  # by node: False if a range truncates or skews its components


class JointComponents(NamedTuple):
    scope: Scope
    means: Array  # (components, targets)
    covariances: Array  # (components, targets, targets)


def plan_posteriors(
    findings: GaussianFindings, evidence: EncodedEvidence, is_target: Array, limits: Limits
) -> PosteriorPlan:
    """A local target's scope is all its discrete parents, or its own variable if that selects them.

    Any other's is the unobserved discrete parents of the nodes that its posterior depends on.
    """
    model = findings.model
    scope_numbers: dict[Scope, int] = {(): 0}
    scope_indices, plans = np.zeros(model.node_count, np.int64), []
    is_local = is_target & findings.is_hidden
    if model.is_linked:
        is_solved = is_local & (findings.is_linked | (findings.labels >= 0))
        is_local ^= is_solved
        if is_solved.any():
            scope_indices = _find_scopes(findings, evidence, is_solved, scope_numbers, limits)
            indices = np.bincount(scope_indices[is_solved]).nonzero()[0].tolist()
            for batch in pack_scopes([*scope_numbers], indices, evidence, limits):
                is_in_batch = np.zeros(len(scope_numbers), np.bool_)
                is_in_batch[batch.scope_indices] = True
                is_in_batch = is_solved & is_in_batch[scope_indices]
                plans.append(_plan_batch(findings, batch, is_in_batch, limits))
    for node in (is_local & (model.discrete_counts > 0)).nonzero()[0].tolist():
        scope = model.get_mixture_scope(node, evidence.graph)
        scope_indices[node] = scope_numbers.setdefault(scope, len(scope_numbers))
    return PosteriorPlan(is_target, is_local, [*scope_numbers], scope_indices, plans)


def compute_components(
    findings: GaussianFindings, evidence: EncodedEvidence, plan: PosteriorPlan, limits: Limits
) -> MixtureComponents:
    model, count = findings.model, findings.model.node_count
    if not model.is_linked and not findings.ranges:  # the parameters alternate: mean, sd
        offsets = np.where(findings.is_hidden, model.parameter_offsets // 2 + count, model.order)
        means = np.concatenate([findings.values, model.parameters[::2]])
        sds = np.concatenate([np.zeros(count), model.parameters[1::2]])
        return MixtureComponents(offsets, means, sds, model.full_mask)
    check_plans(plan.plans, limits)
    offsets, is_normal = np.arange(count), findings.is_observed | ~findings.has_finding
    all_means, all_sds = [findings.values], [np.zeros(count)]  # those of the observed nodes
    for nodes, means, sds in _iter_components(findings, evidence, plan, is_normal, limits):
        offsets[nodes] = np.arange(count, count := count + means.size, means.shape[1])
        all_means.append(means)
        all_sds.append(sds)
    return MixtureComponents(
        offsets, np.concatenate(all_means, axis=None), np.concatenate(all_sds, axis=None), is_normal
    )


def try_whole_model(findings: GaussianFindings, limits: Limits) -> MixtureComponents | None:
    """The posteriors of all nodes from one system, or None unless each is a single normal.

    Nothing is pruned, so the plan of a model that is not too wide can serve any evidence.
    """
    model = findings.model
    if not model.is_linked or len(model.discrete_parents) or findings.ranges:
        return None
    if (system := _get_reusable_system(model)) is None or not limits.allows(
        system.memory, system.work
    ):
        system = plan_system(model, np.arange(model.node_count), findings.is_hidden, limits)
    configurations = np.zeros((1, model.node_count), np.int64)
    result = solve_system(
        model, system, configurations, findings.values[None], limits, moments=True
    )
    return MixtureComponents(system.nodes, result.means[0], result.sds[0], model.full_mask)


def _get_reusable_system(model: GaussianModel) -> LinearSystem | None:
    if "whole" not in model.plan_cache:  # threads that race here build the same plan
        system, is_hidden = None, np.ones(model.node_count, np.bool_)
        if not model.has_plates:  # a plate's observed leaves would add many idle columns
            with suppress(TooLarge):
                nodes, limits = np.arange(model.node_count), Limits(work=_MAX_REUSED_WORK)
                system = plan_system(model, nodes, is_hidden, limits, max_width=_MAX_REUSED_WIDTH)
        is_cheap = system is not None and system.work <= _MAX_REUSED_WORK
        model.plan_cache["whole"] = system if is_cheap else None
    return model.plan_cache["whole"]  # type: ignore[no-any-return]


def compute_joint_components(
    findings: GaussianFindings,
    evidence: EncodedEvidence,
    nodes: Array,
    discrete_targets: Scope,
    limits: Limits,
) -> JointComponents:
    """The mean and covariance of `nodes` for each assignment of a scope with `discrete_targets`."""
    model = findings.model
    scope_numbers: dict[Scope, int] = {(): 0}
    is_target = np.zeros(model.node_count, np.bool_)
    is_target[nodes] = is_hidden = findings.is_hidden[nodes]
    scope_indices = _find_scopes(findings, evidence, is_target, scope_numbers, limits)
    scopes = [*scope_numbers]
    members = (scopes[index] for index in set(scope_indices[is_target].tolist()))
    scope = tuple(sorted({*discrete_targets}.union(*members)))
    [batch] = pack_scopes([scope], [0], evidence, limits)
    # The configuration of an observed target is fixed already.
    axes = {
        variable: axis for variable, axis in batch.axes.items() if evidence.observed[variable] < 0
    }
    plan = _plan_batch(findings, batch._replace(axes=axes), is_target, limits)
    table_size = batch.lane_count * len(nodes) ** 2
    check_plans([plan], limits)
    limits.check(32.0 * table_size, plan.work + table_size * len(plan.system.nodes))
    means = findings.values[nodes][None].repeat(batch.lane_count, axis=0)
    covariances = np.zeros((batch.lane_count, len(nodes), len(nodes)))
    rows, positions = plan.system.nodes.searchsorted(nodes[is_hidden]), is_hidden.nonzero()[0]
    conditioner = RangeConditioner(findings, plan.system.nodes)
    for lanes, configurations in iter_configurations(model, plan, evidence.observed):
        result, effects = conditioner.solve(plan.system, configurations, limits, rows)
        loadings = np.dstack([result.loadings, *(effect[:, rows] for effect in effects)])
        means[lanes, positions] = result.means[:, rows]
        covariances[lanes, positions[:, None], positions] = loadings @ loadings.swapaxes(1, 2)
    return JointComponents(scope, means, covariances)


def _iter_components(
    findings: GaussianFindings,
    evidence: EncodedEvidence,
    plan: PosteriorPlan,
    is_normal: Array,
    limits: Limits,
) -> Iterator[tuple[Array, Array, Array]]:
    """Groups of nodes with their (nodes, components) means and sds. It updates `is_normal`."""
    model = findings.model
    for nodes in group_by_size(model, plan.is_local):
        means, sds, _ = model.condition_on_parents(nodes, findings.values)
        if findings.ranges and (rows := findings.has_finding[nodes]).any():
            ranges = [findings.ranges[node] for node in nodes[rows].tolist()]
            _, means[rows], sds[rows] = truncate_normals(ranges, means[rows], sds[rows])
        yield nodes, means, sds
    for batch_plan in plan.plans:
        system, rows = batch_plan.system, batch_plan.targets
        nodes, conditioner = system.nodes[rows], RangeConditioner(findings, system.nodes)
        means, sds = np.empty((2, len(rows), batch_plan.batch.lane_count))
        for lanes, configurations in iter_configurations(model, batch_plan, evidence.observed):
            result, effects = conditioner.solve(system, configurations, limits, None)
            means[:, lanes], sds[:, lanes] = result.means.T[rows], result.sds.T[rows]
            for effect in effects:
                loadings = abs(effect.T[rows])
                is_normal[nodes] &= (loadings <= _MIN_RELATIVE_LOADING * sds[:, lanes]).all(axis=1)
                sds[:, lanes] = np.hypot(sds[:, lanes], loadings)
        yield nodes, means, sds


def _plan_batch(
    findings: GaussianFindings, batch: ScopeBatch, is_target: Array, limits: Limits
) -> BatchPlan:
    """The targets, their unobserved ancestors, and the findings that any of those explain."""
    is_member, labels = findings.label_ancestors(is_target) >= 0, findings.labels
    is_reached = np.zeros(labels.max() + 2, np.bool_)
    is_reached[labels[is_member]] = True
    is_reached[-1] = False  # label -1
    nodes = (is_member | is_reached[labels]).nonzero()[0]
    system = plan_system(findings.model, nodes, findings.is_hidden, limits)
    pass_count = RangeConditioner(findings, nodes).pass_count if findings.ranges else 0
    return BatchPlan(
        batch, system, is_target[nodes].nonzero()[0], pass_count + 2 if pass_count else 1
    )


def _find_scopes(
    findings: GaussianFindings,
    evidence: EncodedEvidence,
    is_target: Array,
    scope_numbers: dict[Scope, int],
    limits: Limits,
) -> Array:
    """The scope index of each target and of its unobserved ancestors. It extends `scope_numbers`.

    A node with a finding below it has its component's scope. Any other inherits its parents'.
    """
    model, labels = findings.model, findings.labels
    if not len(model.discrete_parents):
        return np.zeros(model.node_count, np.int64)
    scope_indices = np.append(find_component_scopes(findings, evidence, scope_numbers), 0)[labels]
    scope_indices[findings.is_observed] = 0
    is_barren = (findings.label_ancestors(is_target) >= 0) & (labels < 0)
    nodes = model.order[is_barren[model.order]]
    variables, children = list_free_parents(model, nodes, evidence)
    if len(scope_numbers) == 1 and not len(variables):
        return scope_indices
    own_variables: list[list[int]] = [[] for _ in nodes]
    for child, variable in zip(children.tolist(), variables.tolist(), strict=True):
        own_variables[child].append(variable)
    indices, scopes = scope_indices.tolist(), [*scope_numbers]
    offsets, parents = model.parent_offsets.tolist(), model.parents.tolist()
    for node, own in zip(nodes.tolist(), own_variables, strict=True):
        inherited = {indices[parent] for parent in parents[offsets[node] : offsets[node + 1]]}
        scope = tuple(sorted({*own}.union(*map(scopes.__getitem__, inherited))))
        if scope not in scope_numbers:
            check_mixture_size(evidence.graph.cardinalities[[*scope]].tolist(), limits)
            scope_numbers[scope] = len(scopes)
            scopes.append(scope)
        indices[node] = scope_numbers[scope]
    return np.array(indices)
