"""The posterior queries of a Case on a network that has Gaussians."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sepset.engine import api as engine
from sepset.engine.api import EncodedEvidence, Potential, Probabilities, gaussian
from sepset.engine.api.gaussian import QueryCost
from sepset.errors import EvidenceError
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence import expand_plates
from sepset.inference.evidence_parsing import (
    RangeFinding,
    make_indicator,
    parse_measurement,
    parse_state_set,
)
from sepset.inference.gaussian_evidence import GaussianEvidence
from sepset.inference.map_queries import list_graph_targets
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.joint_mixture import JointMixture
from sepset.inference.results.marginals import Marginals
from sepset.inference.results.mixture_table import (
    MixtureTable,
    build_observed_mixture,
    get_leaf_components,
    name_components,
)
from sepset.inference.results.plan_summary import Plan
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import lazy_property, make_read_only

_NO_PROBABILITIES, _NO_OFFSETS = Probabilities(np.empty(0), None), np.empty(0, np.int64)


def compute_marginals(evidence: GaussianEvidence, indices: Sequence[int] | None) -> Marginals:
    """The posteriors of the variables `indices`, or of all."""
    mixtures = _try_all_leaves(evidence) if indices is None else None
    if mixtures is None:
        mixtures = _compute_mixtures(evidence, *_split_targets(evidence, indices))
    # Auxiliary variables may follow the network's own, and `flat_array` must not have them.
    values, logs = mixtures.weights
    count = len(values) and evidence.encoding.graph.state_count  # the graph is built on demand
    logs = None if logs is None else logs[:count]
    return Marginals(_StateSlices(evidence.encoding, indices), values[:count], logs, mixtures)


def compute_posterior(evidence: GaussianEvidence, index: int) -> Distribution:
    """One posterior. A discrete variable or a plain leaf needs no pass over the other Gaussians."""
    encoding, model = evidence.encoding, evidence.model
    if (node := model.find_node(index)) is None:
        evidence.check_ranges()
        posterior = _compute_scope_posterior(evidence, (index,))
        return Distribution.from_arrays(encoding.variables[index], *posterior)
    if model.is_linked or node in evidence.ranges:
        return _compute_mixtures(evidence, *_split_targets(evidence, [index])).build_mixture(node)
    if evidence.findings.is_observed.item(node):
        _compute_scope_posterior(evidence, (index,))  # raises if the evidence is impossible
        return build_observed_mixture(
            encoding.variable_index.names[index], evidence.values.item(node)
        )
    components = get_leaf_components(encoding, node)
    posterior = _compute_scope_posterior(
        evidence, model.get_mixture_scope(node, evidence.graph) or (index,)
    )
    start = model.parameter_offsets.item(node)
    parameters = make_read_only(model.parameters[start : start + 2 * len(components.states)])
    return Mixture(components, *posterior, parameters[::2], parameters[1::2])


def _compute_scope_posterior(
    evidence: GaussianEvidence, scope: gaussian.Scope
) -> tuple[Array, Array | None]:
    """The flat joint posterior of `scope`, and its logs if some probability underflows."""
    if len(scope) == 1:
        result = engine.compute_marginals(evidence, [*scope], get_limits())
        entries = evidence.graph.get_state_slice(scope[0])
    else:
        result, entries = engine.compute_joint(evidence, scope, get_limits()), slice(None)
    if result is None:
        raise build_conflict_error(evidence)
    values, logs = result
    return make_read_only(values.ravel()[entries]), None if logs is None else make_read_only(
        logs.ravel()[entries]
    )


def compute_joint(evidence: GaussianEvidence, indices: Sequence[int]) -> JointMixture:
    """`indices` are distinct, and some are continuous. The others index the components."""
    evidence.check_ranges()
    model, encoding, limits = evidence.model, evidence.encoding, get_limits()
    continuous = [index for index in indices if model.find_node(index) is not None]
    discrete = tuple({*indices}.difference(continuous))
    scope, means, covariances = gaussian.compute_joint_components(
        evidence.findings, evidence, model.get_nodes(continuous), discrete, limits
    )
    (weights, _), offsets = _compute_weights(evidence, [scope] if scope else [], [])
    return JointMixture(
        encoding.variable_index.get_names(continuous),
        name_components(tuple([encoding.variables[index] for index in scope])).states,
        weights[offsets[0] :][: len(means)].copy() if scope else np.ones(1),
        means,
        covariances,
    )


def compute_log_probability(evidence: GaussianEvidence, event: Mapping[str, object]) -> float:
    """The event may have ranges of Gaussians that are independent given the discrete variables."""
    encoding, model, limits = evidence.encoding, evidence.model, get_limits()
    indicators, ranges = [], {}
    for index, value in expand_plates(encoding, event.items(), event):
        if (node := model.find_node(index)) is None:
            variable = encoding.variables[index]
            indicators.append(make_indicator(variable, index, parse_state_set(variable, value)))
            continue
        name = encoding.variable_index.names[index]
        if not isinstance(finding := parse_measurement(name, value), RangeFinding):
            raise EvidenceError(
                f"{name} is continuous, so an event needs a range of it, such as '1..2' or '>0';"
                " for a density, use the pdf of its posterior"
            )
        ranges[node] = finding.interval
    if not ranges:
        log_probability = engine.compute_log_probability(evidence, indicators, limits)
        if log_probability is None:
            raise build_conflict_error(evidence)
        return log_probability

    is_target = np.zeros(model.node_count, np.bool_)
    is_target[[*ranges]] = True
    _require_independent(evidence, is_target & evidence.findings.is_hidden)
    mixtures = _compute_mixtures(evidence, is_target, [])
    for node, interval in ranges.items():
        mixture = mixtures.build_mixture(node)
        mixture.require_normal("the probability of a range")
        logs = gaussian.truncate_normals([interval], mixture.means[None], mixture.sds[None])[0][0]
        if not (scope := mixtures.get_scope(node)):  # a constant, as a factor on its own variable
            scope = (model.variables.item(node),)
            logs = logs.repeat(evidence.graph.cardinalities[scope])
        indicators.append(Potential(scope, logs.reshape(evidence.graph.cardinalities[[*scope]])))
    restricted = EncodedEvidence(
        evidence.graph, evidence.observed, [*evidence.log_weights, *indicators]
    )
    log_partition = engine.compute_log_partition(evidence, limits)
    return min(engine.compute_log_partition(restricted, limits) - log_partition, 0.0)


def plan_marginals(evidence: GaussianEvidence, indices: Sequence[int] | None) -> Plan:
    (is_target, discrete_targets), limits = _split_targets(evidence, indices), get_limits()

    def estimate(weighted: EncodedEvidence, variables: list[int]) -> QueryCost:
        return engine.estimate_marginals_cost(weighted, discrete_targets + variables, limits)

    unlinked = evidence.make_unlinked_evidence()
    return Plan(
        *gaussian.estimate_posteriors_cost(evidence.findings, unlinked, is_target, estimate, limits)
    )


def plan_assignment(evidence: GaussianEvidence, indices: list[int]) -> Plan:
    is_target, limits = np.zeros(evidence.model.node_count, np.bool_), get_limits()

    def estimate(weighted: EncodedEvidence, _variables: list[int]) -> QueryCost:
        return engine.estimate_map_cost(weighted, list_graph_targets(evidence, indices), limits)

    unlinked = evidence.make_unlinked_evidence()
    return Plan(
        *gaussian.estimate_posteriors_cost(evidence.findings, unlinked, is_target, estimate, limits)
    )


def compute_log_likelihood(evidence: GaussianEvidence) -> float:
    if not evidence.encoding.has_discrete_variables:
        return -math.inf if evidence.log_weights else evidence.log_offset
    return engine.compute_log_partition(evidence, get_limits()) + evidence.log_offset


def _split_targets(
    evidence: GaussianEvidence, indices: Sequence[int] | None
) -> tuple[Array, list[int]]:
    """A mask of the targets among the Gaussians, and the discrete targets."""
    model = evidence.model
    if indices is None and not evidence.encoding.has_discrete_variables:
        return model.full_mask, []
    is_queried = np.zeros(evidence.encoding.variable_index.count, np.bool_)
    if isinstance(indices, range):
        is_queried[indices.start : indices.stop] = True
    else:
        is_queried[slice(None) if indices is None else indices] = True
    is_target = is_queried[model.variables]
    is_queried[model.variables] = False
    return is_target, is_queried.nonzero()[0].tolist()


def _try_all_leaves(evidence: GaussianEvidence) -> MixtureTable | None:
    """All posteriors from a plan that suits any evidence, if each leaf's scope is one variable."""
    model, findings, limits = evidence.model, evidence.findings, get_limits()
    if model.is_linked or evidence.ranges or not len(model.discrete_parents):
        return None
    if "leaves" not in model.plan_cache:  # threads that race here build the same plan
        empty = GaussianEvidence.make_empty(evidence.encoding)
        plan = gaussian.plan_posteriors(empty.findings, empty, model.full_mask, limits)
        offsets = evidence.graph.state_offsets[[0, *(scope[0] for scope in plan.scopes[1:])]]
        model.plan_cache["leaves"] = (plan, offsets) if max(map(len, plan.scopes)) == 1 else None
    if (cached := model.plan_cache["leaves"]) is None:
        return None
    if (weights := engine.compute_marginals(evidence, None, limits)) is None:
        raise build_conflict_error(evidence)
    (is_target, _, scopes, scope_indices, _), offsets = cached
    is_hidden = findings.is_hidden
    plan = gaussian.PosteriorPlan(is_target, is_hidden, scopes, scope_indices * is_hidden, [])
    components = gaussian.compute_components(findings, evidence, plan, limits)
    return MixtureTable(evidence.encoding, findings, plan, components, weights, offsets)


def _compute_mixtures(
    evidence: GaussianEvidence, is_target: Array, discrete_targets: list[int]
) -> MixtureTable:
    evidence.check_ranges()
    findings, limits = evidence.findings, get_limits()
    is_whole = is_target is evidence.model.full_mask or is_target.all()
    if is_whole and (components := gaussian.try_whole_model(findings, limits)):
        weights, _ = _compute_weights(evidence, [], discrete_targets)
        scope_indices = np.zeros(len(is_target), np.int64)
        plan = gaussian.PosteriorPlan(is_target, is_target, [()], scope_indices, [])
        return MixtureTable(evidence.encoding, findings, plan, components, weights, scope_indices)
    plan = gaussian.plan_posteriors(findings, evidence, is_target, limits)
    components, used = gaussian.compute_components(findings, evidence, plan, limits), []
    if len(plan.scopes) > 1:
        used = (np.bincount(plan.scope_indices[is_target])[1:].nonzero()[0] + 1).tolist()
    weights, offsets = _compute_weights(
        evidence, [plan.scopes[index] for index in used], discrete_targets
    )
    weight_offsets = np.zeros(len(plan.scopes), np.int64)
    weight_offsets[used] = offsets
    return MixtureTable(evidence.encoding, findings, plan, components, weights, weight_offsets)


def _compute_weights(
    evidence: GaussianEvidence, scopes: Sequence[gaussian.Scope], discrete_targets: list[int]
) -> tuple[Probabilities, Array]:
    may_be_impossible = evidence.model.has_point_masses or evidence.ranges
    if not evidence.encoding.has_discrete_variables and not (
        may_be_impossible and evidence.log_weights
    ):
        return _NO_PROBABILITIES, _NO_OFFSETS
    result = gaussian.compute_scope_posteriors(evidence, scopes, discrete_targets, get_limits())
    if result is None:
        raise build_conflict_error(evidence)
    return result


def _require_independent(evidence: GaussianEvidence, is_target: Array) -> None:
    findings, names = evidence.findings, evidence.encoding.variable_index.names
    labels = findings.label_ancestors(is_target | findings.has_finding)
    first_names: dict[int, str] = {}
    for node in is_target.nonzero()[0].tolist():
        name = names[evidence.model.variables[node]]
        if (first := first_names.setdefault(labels[node], name)) != name:
            raise EvidenceError(
                f"{first} and {name} are correlated, so the probability of a range of each has no"
                " exact form; ask for one at a time, or for their joint"
            )


class _StateSlices(Mapping[str, tuple[Variable, slice]]):
    """`encoding.state_slices` of some variables. A large plate's are costly, and seldom read."""

    def __init__(self, encoding: EncodedNetwork, indices: Sequence[int] | None) -> None:
        self._encoding, self._indices = encoding, indices

    @lazy_property
    def _names(self) -> Mapping[str, object]:
        variable_index = self._encoding.variable_index
        if self._indices is None:
            return variable_index.indices
        return dict.fromkeys(variable_index.get_names(self._indices))

    def __getitem__(self, name: str) -> tuple[Variable, slice]:
        if name not in self._names:
            raise KeyError(name)
        return self._encoding.state_slices[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
