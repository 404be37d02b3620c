"""The exact Kullback-Leibler divergence between two Bayesian networks.

KL(P || Q) is the sum over the variables of E[ln P(x | its parents in P) - ln Q(x | its parents
in Q)], under P. Each expectation needs only P's marginal of one family. It is the marginal of a
leaf that is added below that family, so one query gives them all, and the engine can partition it.
"""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import ModelError, TooLarge
from sepset.learning.state_alignment import StateOrders, align_states
from sepset.model.at_least import AtLeast
from sepset.model.factor import compute_logs
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node
from sepset.model.noisy_max import NoisyMax
from sepset.model.variable import Variable, get_shape
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats

_MAX_EXPANDED_ROWS = 2**10  # a gate with more is reduced to its distinct rows, if they are few
_MAX_CHAIN_ENTRIES = 2**24
_BYTES_PER_ENTRY = 96  # of an expanded table, with its temporaries and the copies of its leaf
_ROW_DECIMALS = 12  # rows whose logs agree to these decimals differ only by rounding


class _LogCpt(NamedTuple):
    parents: Sequence[str]
    logs: Floats  # (*parents, states), in the first network's order of states


def compute_kl_divergence(first: BayesianNetwork, second: BayesianNetwork) -> float:
    """KL(first || second) in nats. The networks must have the same variable names."""
    terms = _ExpectationSum(first)
    orders = align_states(first, second)
    for node in first.nodes:
        other = second[node.name]
        if isinstance(node, Gaussian) and isinstance(other, Gaussian):
            _add_gaussian_terms(terms, node, other, orders)
        elif (key := _make_gate_key(node)) is None or key != _make_gate_key(other):
            _add_discrete_terms(terms, node, other, orders)
    return max(terms.compute_total(), 0.0)


class _ExpectationSum:
    """A weighted sum of expectations under `network`, and the nodes that they add to it."""

    def __init__(self, network: BayesianNetwork) -> None:
        self.network = network
        self._nodes: list[BaseNode] = []
        self.constant = 0.0
        self._scales: dict[str, float] = {}  # by leaf
        self._squared_leaves: list[str] = []
        names = map("divergence {}".format, itertools.count())
        groups = network.variable_index.groups
        self._free_names = (name for name in names if name not in network and name not in groups)

    def add_node(self, parents: Sequence[str], table: Floats) -> str:
        name = next(self._free_names)
        self._nodes.append(Node(name, range(table.shape[-1]), parents, table))
        return name

    def add_voting_gate(self, k: int, active_states: Mapping[str, Sequence[str]]) -> str:
        """Add an `AtLeast` gate with the states (present, absent)."""
        name = next(self._free_names)
        self._nodes.append(AtLeast(name, k, active_states))
        return name

    def add_term(self, scope: Sequence[str], values: Floats, sign: float = 1.0) -> None:
        """Add `sign` times the expectation of `values`, which are from 0 to infinity."""
        if not values.any():
            return
        is_infinite = np.isinf(values)
        finite = np.where(is_infinite, 0.0, values.clip(0))
        scale = float(finite.max()) or 1.0
        table = np.stack([finite / scale, is_infinite, 1 - finite / scale - is_infinite], axis=-1)
        self._scales[self.add_node(scope, table)] = sign * scale

    def add_half_square(
        self, scope: Sequence[str], intercept: Floats, weights: Mapping[str, Any], divisor: Floats
    ) -> None:
        """Add E[z²] / 2, for z a linear function of continuous variables over `divisor`."""
        shape = get_shape([self.network[name].variable for name in scope])
        mean, *tables = (
            np.broadcast_to(table / divisor, shape) for table in (intercept, *weights.values())
        )
        name, scaled = next(self._free_names), dict(zip(weights, tables, strict=True))
        self._nodes.append(Gaussian(name, [*scope, *weights], mean=mean, sd=0, weights=scaled))
        self._squared_leaves.append(name)

    def compute_total(self) -> float:
        if not (leaves := [*self._scales, *self._squared_leaves]):
            return self.constant
        marginals: Any = self.network.with_nodes(*self._nodes).given().marginals(leaves)
        if any(marginals[leaf].log_array[1] > -math.inf for leaf in self._scales):
            return math.inf
        terms = [scale * marginals[leaf].array[0] for leaf, scale in self._scales.items()]
        mixtures = map(marginals.__getitem__, self._squared_leaves)
        terms += [(mixture.mean**2 + mixture.sd**2) / 2 for mixture in mixtures]
        return math.fsum([self.constant, *terms])


def _add_discrete_terms(
    terms: _ExpectationSum, node: BaseNode, other: BaseNode, orders: StateOrders
) -> None:
    cpt, other_cpt = _build_log_cpt(terms, node, {}), _build_log_cpt(terms, other, orders)
    if {*cpt.parents} == {*other_cpt.parents}:
        # Each row's own divergence, which avoids cancellation and is exactly 0 for equal rows.
        other_logs = _broadcast_axes(other_cpt.logs, other_cpt.parents, cpt.parents)
        terms.add_term(cpt.parents, _compute_row_divergences(cpt.logs, other_logs))
    else:
        entropies = -_compute_row_divergences(cpt.logs, np.zeros(()))
        terms.add_term(cpt.parents, entropies, sign=-1.0)
        terms.add_term([*other_cpt.parents, node.name], -other_cpt.logs)


def _compute_row_divergences(logs: Floats, other_logs: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        log_ratios = np.where(logs > -np.inf, logs - other_logs, 0.0)
        products = np.where(log_ratios == np.inf, np.inf, np.exp(logs) * log_ratios)
    return np.asarray(products.sum(axis=-1))


def _add_gaussian_terms(
    terms: _ExpectationSum, node: Gaussian, other: Gaussian, orders: StateOrders
) -> None:
    """E[ln(other sd / sd)] + (E[z²] - 1) / 2, for z the standardised residual under `other`."""
    axes, other_axes = ([parent.name for parent in n.discrete_parents] for n in (node, other))
    scope = [*dict.fromkeys(axes + other_axes)]
    _check_working_memory([terms.network[name].variable for name in scope])
    parameters = _broadcast_axes(node.stack_parameters(), axes, scope)
    other_parameters = _reorder_states(other.stack_parameters(), other_axes, orders)
    mean, sd, *weights = np.moveaxis(parameters, -1, 0)
    other_mean, other_sd, *other_weights = np.moveaxis(
        _broadcast_axes(other_parameters, other_axes, scope), -1, 0
    )
    differences = dict(zip(node.weights, weights, strict=True))
    for parent, weight in zip(other.weights, other_weights, strict=True):
        differences[parent] = differences.get(parent, 0.0) - weight
    differences = {parent: weight for parent, weight in differences.items() if weight.any()}
    if not differences and (mean == other_mean).all() and (sd == other_sd).all():
        return
    if not (sd.all() and other_sd.all()):
        raise ModelError(
            f"the networks differ in {node.name}, which has an sd of 0 and so no density"
        )

    log_ratio = np.log(sd) - np.log(other_sd)
    if differences.keys() <= node.weights.keys():
        # The node's own noise is independent of the rest of z, so nothing cancels.
        with np.errstate(over="ignore"):
            values = np.expm1(2 * log_ratio) / 2 - log_ratio
            z_score = (mean - other_mean) / other_sd
            terms.add_term(scope, np.asarray(values + (0 if differences else z_score**2 / 2)))
        if differences:
            terms.add_half_square(scope, mean - other_mean, differences, other_sd)
    else:
        terms.add_term(scope, np.asarray(log_ratio.max() - log_ratio))
        terms.constant -= float(log_ratio.max()) + 0.5
        residual = dict(zip(other.weights, map(np.negative, other_weights), strict=True))
        terms.add_half_square(scope, -other_mean, residual | {node.name: 1.0}, other_sd)


def _build_log_cpt(terms: _ExpectationSum, node: BaseNode, orders: StateOrders) -> _LogCpt:
    if isinstance(node, AtLeast):
        return _copy_voting_gate(terms, node, orders)
    if not isinstance(node, NoisyMax):
        logs = compute_logs(node.table)
    else:
        row_count = math.prod(len(parent.states) for parent in node.parent_variables)
        if row_count > _MAX_EXPANDED_ROWS and (cpt := _reduce_gate(terms, node, orders, row_count)):
            return cpt
        try:
            _check_working_memory([*node.parent_variables, node.variable])
            logs = node.build_factor().log_array
        except TooLarge as error:
            raise TooLarge(
                f"the networks differ in the gate {node.name}, whose {len(node.parents)} parents"
                f" give too many distinct rows for an exact KL divergence: {error}"
            ) from None
    return _LogCpt(node.parents, _reorder_states(logs, [*node.parents, node.name], orders))


def _copy_voting_gate(terms: _ExpectationSum, gate: AtLeast, orders: StateOrders) -> _LogCpt:
    """The gate as the identity function of a copy of it, which the engine decomposes."""
    active_states = {}
    for cause, parent in enumerate(gate.parents):
        states, active = terms.network[parent].states, gate.get_active_states(cause)
        indices = zip(states, orders.get(parent, range(len(states))), strict=True)
        active_states[parent] = [state for state, index in indices if index in active]
    is_absent = np.array(gate.states) == gate.absent
    logs = _reorder_states(np.where([~is_absent, is_absent], 0.0, -np.inf), ["", gate.name], orders)
    return _LogCpt([terms.add_voting_gate(gate.k, active_states)], logs)


def _reduce_gate(
    terms: _ExpectationSum, gate: NoisyMax, orders: StateOrders, row_count: int
) -> _LogCpt | None:
    """The gate's distinct rows, below a chain of deterministic nodes that selects among them.

    With equal strengths, n causes give n + 1 rows. None if the chain would be no smaller than the
    full table.
    """
    prior, *links = gate.build_links()
    rows, budget = compute_logs(prior)[None], min(row_count, _MAX_CHAIN_ENTRIES)
    selectors = []
    for parent, link in zip(gate.parents, links, strict=True):
        if len(rows) * link.size > budget:
            return None
        link = _reorder_states(link, ["", parent], orders)
        extended = np.logaddexp.reduce(rows[:, :, None, None] + compute_logs(link), axis=1)
        extended = extended.reshape(-1, link.shape[-1])
        _, firsts, indices = np.unique(
            extended.round(_ROW_DECIMALS) + 0.0, axis=0, return_index=True, return_inverse=True
        )
        budget -= len(extended) * len(firsts)
        selectors.append((parent, indices.reshape(len(rows), -1), len(firsts)))
        rows = extended[firsts]
    if budget < 0:
        return None
    previous = terms.add_node([], np.ones(1))
    for parent, indices, state_count in selectors:
        previous = terms.add_node([previous, parent], np.eye(state_count)[indices])
    return _LogCpt([previous], _reorder_states(rows, ["", gate.name], orders))


def _make_gate_key(node: BaseNode) -> Hashable | None:
    """A key that is equal for equal gates, in any order of parents and states; None for others."""
    causes: list[Hashable]
    if isinstance(node, AtLeast):
        causes = [
            (parent.name, parent.states[state])
            for index, parent in enumerate(node.parent_variables)
            for state in node.get_active_states(index)
        ]
        return node.k, node.absent, frozenset(causes)
    if not isinstance(node, NoisyMax):
        return None
    levels = slice(None, None, 1 if node.absent == node.states[0] else -1)
    causes = [
        (parent.name, state, row[levels].tobytes())
        for parent, effect in zip(node.parent_variables, node.effects, strict=True)
        for state, row in zip(parent.states, effect, strict=True)
    ]
    return node.states[levels], node.get_leak_distribution()[levels].tobytes(), frozenset(causes)


def _check_working_memory(scope: Sequence[Variable]) -> None:
    size = float(min(math.prod(get_shape(scope)), 10**300))
    get_limits().check(memory=_BYTES_PER_ENTRY * size, work=size)


def _reorder_states(array: Floats, axes: Sequence[str], orders: StateOrders) -> Floats:
    for axis, name in enumerate(axes):
        if name in orders:
            array = array.take(orders[name], axis=axis)
    return array


def _broadcast_axes(array: Floats, axes: Sequence[str], scope: Sequence[str]) -> Floats:
    """`array` with its leading `axes` in the order of `scope`, and size 1 for the other names."""
    padded = np.expand_dims(array, tuple(range(len(axes), len(scope))))
    names = [*axes, *(name for name in scope if name not in axes)]
    return padded.transpose([*map(names.index, scope), *range(len(scope), padded.ndim)])
