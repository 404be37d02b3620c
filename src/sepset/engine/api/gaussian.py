"""The engine's interface for conditional linear Gaussian variables.

The continuous variables are integrated out first, which leaves log factors for the discrete engine.
A posterior is then a mixture, whose weights are the posterior of a few discrete variables.
"""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from sepset.engine import api as engine
from sepset.engine.factor_graph import Potential
from sepset.engine.gaussian.densities import MAX_Z_SCORE, compute_leaf_densities, truncate_normals
from sepset.engine.gaussian.enumeration import Scope, estimate_memory
from sepset.engine.gaussian.findings import GaussianFindings
from sepset.engine.gaussian.likelihood import (
    DensityTables,
    iter_component_tables,
    iter_unlinked_tables,
    plan_components,
    split_maxima,
    tabulate_values,
)
from sepset.engine.gaussian.model import GaussianBlock, GaussianModel, label_components
from sepset.engine.gaussian.posteriors import (
    MixtureComponents,
    PosteriorPlan,
    compute_components,
    compute_joint_components,
    plan_posteriors,
    try_whole_model,
)
from sepset.engine.gaussian.system import (
    LaneResults,
    LinearSystem,
    plan_system,
    solve_system,
    triangularise,
)
from sepset.engine.query import EncodedEvidence
from sepset.engine.results import Probabilities, QueryCost
from sepset.errors import TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits

__all__ = [
    "MAX_Z_SCORE",
    "DensityTables",
    "GaussianBlock",
    "GaussianFindings",
    "GaussianModel",
    "LaneResults",
    "LinearSystem",
    "MixtureComponents",
    "PosteriorPlan",
    "QueryCost",
    "Scope",
    "compute_components",
    "compute_joint_components",
    "compute_leaf_densities",
    "compute_scope_posteriors",
    "estimate_posteriors_cost",
    "iter_component_tables",
    "iter_unlinked_tables",
    "label_components",
    "plan_posteriors",
    "plan_system",
    "solve_system",
    "split_maxima",
    "tabulate_values",
    "triangularise",
    "truncate_normals",
    "try_whole_model",
]

_MAX_SEPARATE_JOINTS = 4


def compute_scope_posteriors(
    evidence: EncodedEvidence, scopes: Sequence[Sequence[int]], targets: list[int], limits: Limits
) -> tuple[Probabilities, Array] | None:
    """The marginals of `targets` over all states, followed by any joint posteriors of `scopes`.

    Returns them with the offset of each scope's flat posterior, or None if evidence is impossible.
    """
    graph = evidence.graph
    marginal_targets = targets + [scope[0] for scope in scopes if len(scope) == 1]
    marginals = engine.compute_marginals(evidence, marginal_targets, limits)
    if marginals is None:
        return None
    offsets = graph.state_offsets[[scope[0] for scope in scopes]]
    if not (indices := [index for index, scope in enumerate(scopes) if len(scope) > 1]):
        return marginals, offsets
    parts = [marginals, *_compute_joints(evidence, [scopes[index] for index in indices], limits)]
    offsets[indices] = np.cumsum([part.values.size for part in parts[:-1]])
    values, logs = np.concatenate([part.values for part in parts], axis=None), None
    if any(part.log_values is not None for part in parts):
        with np.errstate(divide="ignore"):
            listed = [np.log(part) if part_logs is None else part_logs for part, part_logs in parts]
        logs = np.concatenate(listed, axis=None)
    return Probabilities(values, logs), offsets


def estimate_posteriors_cost(
    findings: GaussianFindings,
    evidence: EncodedEvidence,
    is_target: Array,
    estimate_discrete_cost: Callable[[EncodedEvidence, list[int]], QueryCost],
    limits: Limits,
) -> QueryCost:
    """The cost of the targets' posteriors, given `evidence` without the linked findings' factors.

    `estimate_discrete_cost` gets evidence of the right structure, and the mixtures' variables. This
    never raises TooLarge: for a mixture past the limits, it returns a lower bound.
    """
    try:
        components = plan_components(findings, evidence, limits, are_constant=False)
        posteriors = plan_posteriors(findings, evidence, is_target, limits)
    except TooLarge as error:
        return QueryCost(error.work, error.memory / 32, error.memory, 0, 1, 0, 1)
    graph, plans = evidence.graph, components.plans + posteriors.plans
    placeholders = [_make_unit_factor(evidence, scope) for scope in {*components.scopes} - {()}]
    used = {posteriors.scopes[index] for index in set(posteriors.scope_indices[is_target].tolist())}
    cost = estimate_discrete_cost(
        EncodedEvidence(graph, evidence.observed, [*evidence.log_weights, *placeholders]),
        [variable for scope in used for variable in scope],
    )
    widths = [len(plan.batch.shape) + plan.system.frame_shape[1] - 1 for plan in plans]
    return cost._replace(
        work=cost.work + sum(plan.work for plan in plans),
        largest_table=max([cost.largest_table, *(plan.table_size for plan in plans)]),
        peak_memory=cost.peak_memory + estimate_memory(plans),
        width=max([cost.width, *widths]),
    )


def _compute_joints(
    evidence: EncodedEvidence, scopes: Sequence[Sequence[int]], limits: Limits
) -> list[Probabilities]:
    """Many come from one pass, as the gradients by a factor of ones over each scope."""
    if len(scopes) > _MAX_SEPARATE_JOINTS:
        ones = [_make_unit_factor(evidence, scope) for scope in scopes]
        graph, first = evidence.graph.with_log_factors(ones), evidence.graph.factor_count
        graph = graph.with_gradients(np.arange(graph.factor_count) >= first)
        with suppress(TooLarge):  # the scopes together may widen the plan
            weighted = EncodedEvidence(graph, evidence.observed, evidence.log_weights)
            logs = engine.compute_gradients(weighted, limits).log_gradients
            starts, sizes = (
                graph.gradient_offsets[first:-1],
                np.diff(graph.gradient_offsets[first:]),
            )
            logs = logs - np.maximum.reduceat(logs, starts).repeat(sizes)
            logs -= np.logaddexp.reduceat(logs, starts).repeat(sizes)
            with np.errstate(under="ignore"):
                values = np.exp(logs)
            return [*map(Probabilities, np.split(values, starts[1:]), np.split(logs, starts[1:]))]
    return [*filter(None, (engine.compute_joint(evidence, [*scope], limits) for scope in scopes))]


def _make_unit_factor(evidence: EncodedEvidence, scope: Sequence[int]) -> Potential:
    return Potential(scope, _get_zeros(tuple(map(evidence.graph.cardinalities.item, scope))))


@functools.lru_cache(maxsize=1)  # a plate's factors then share one table
def _get_zeros(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(0.0, shape)
