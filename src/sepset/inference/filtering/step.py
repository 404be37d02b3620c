"""One step of the forward algorithm: from a belief and a slice's findings to the next belief."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine import api as engine
from sepset.engine.api import OUTLIER_LOG_WEIGHT, UNOBSERVED, EncodedEvidence
from sepset.inference.filtering.belief import Belief, sum_log_rows
from sepset.inference.filtering.gaussian_step import GaussianStep
from sepset.inference.filtering.readings import Readings
from sepset.inference.filtering.window import Window
from sepset.model.factor import check_table_size, compute_logs
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats

_MAX_TABLE_SIZE, _MAX_LANES = 2**16, 2**10  # above them, planning each step costs less
_MAX_LOG_DOMAIN_SIZE, _MIN_EXACT_SUM = 256, 1e-280
_CERTAIN = Belief().log_table


class Transition(NamedTuple):
    """A window, and its variables that the next belief is over."""

    window: Window
    kept_discrete: Sequence[int]
    kept_continuous: Sequence[int]


class _Alignment(NamedTuple):
    """Makes a table broadcast against a step's table."""

    order: tuple[int, ...]
    shape: tuple[int, ...]

    def apply(self, table: Floats) -> Floats:
        return table.transpose(self.order).reshape(self.shape)


class _ScaledMatrix:
    """A table of logs in the linear domain, where summing out the first axes is one product."""

    def __init__(self, logs: Floats, summed_count: int) -> None:
        self._shape = (1,) * summed_count + logs.shape[summed_count:]
        logs = logs.reshape(-1, math.prod(self._shape))
        self._log_scales = logs.max(axis=0)
        is_possible = self._log_scales > -np.inf
        with np.errstate(under="ignore"):
            self._values = np.exp(logs - np.where(is_possible, self._log_scales, 0.0))
        self._values[:, ~is_possible] = 1.0  # their log scale keeps them impossible

    def multiply(self, log_prior: Floats) -> Floats | None:
        """The logs of the product, or None if underflow may have affected an entry."""
        with np.errstate(under="ignore"):
            sums = np.exp(log_prior.ravel()) @ self._values
        if sums.min() < _MIN_EXACT_SUM:
            return None
        return (np.log(sums) + self._log_scales).reshape(self._shape)  # type: ignore[no-any-return]


class Step:
    """Serves all readings with one `pattern`.

    Where the variables that the belief and the readings weight have a small joint, the engine
    computes it once, and a step multiplies and sums. Otherwise each step is a query.
    """

    def __init__(self, transition: Transition, belief: Belief, readings: Readings) -> None:
        self._transition = window, kept_discrete, kept_continuous = transition
        self._states = states = readings.states
        self._next_states = tuple([states[index] for index in kept_discrete])
        self._targets = [index for index in kept_discrete if states[index] == UNOBSERVED]
        check_table_size([window.scope[index] for index in self._targets])
        self._shape = self._get_shape(self._targets)
        self._bank: tuple[int, ...] = ()
        self._gaussians, lanes = None, []
        if not all(variable.is_discrete for variable in window.scope):
            self._gaussians = GaussianStep(
                window, states, readings.values, readings.ranged, kept_continuous, kept_discrete
            )
            self._bank = tuple(map(kept_discrete.index, self._gaussians.bank))
            lanes = self._gaussians.scope
        summed = {*belief.list_hidden(), *readings.log_weights, *lanes}.difference(self._targets)
        self._axes = [*sorted(summed), *self._targets]
        self._lane_shape = self._get_shape(lanes)
        is_small = (
            math.prod(self._get_shape(self._axes)) <= _MAX_TABLE_SIZE and len(self._axes) <= 30
        )
        is_tabulated = (
            is_small and math.prod(self._lane_shape) <= _MAX_LANES and not readings.ranged
        )
        if self._gaussians:
            self._gaussians.plan(with_densities=is_tabulated)
        self._table, self.size = None, len(states)
        if is_tabulated:
            evidence = EncodedEvidence(window.encoding.graph, self._pad(states))
            self._table = np.add(*self._query_joint(evidence, self._axes))
            self._prior, self._lanes = self._align(belief.list_hidden()), self._align(lanes)
            self._weights = [self._align([index]).shape for index in readings.log_weights]
            self._emissions = [*map(self._tabulate_emission, readings.emissions)]
            self.size += 2 * self._table.size + sum(table.size for table in self._emissions)
            scopes = [lanes, readings.log_weights, *(window.parents[i] for i in readings.emissions)]
            is_chain = summed == {*belief.list_hidden()} and all(map(summed.isdisjoint, scopes))
            self._matrix = None
            if is_chain and self._table.size > _MAX_LOG_DOMAIN_SIZE:
                self._matrix = _ScaledMatrix(self._table, len(summed))

    def run(self, belief: Belief, readings: Readings) -> tuple[Belief, float] | None:
        """The next belief and the log-likelihood of the readings. None if they are impossible."""
        solved = self._gaussians.run(belief, readings.values) if self._gaussians else None
        result = None if self._table is None else self._multiply(belief, readings, solved)
        if result is None:
            evidence = self._transition.window.build_case(
                belief, readings.findings
            ).encoded_evidence
            log_table, log_partition = self._query_joint(evidence, self._targets)
            result = log_table, log_partition + evidence.log_offset
        log_table, log_likelihood = result
        if log_likelihood == -math.inf:
            return None
        if not self._transition.kept_continuous:
            return Belief(self._next_states, log_table), log_likelihood
        values = tuple(map(readings.values.get, self._transition.kept_continuous))
        moments = solved[2:] if solved and None in values else ()
        return Belief(self._next_states, log_table, values, self._bank, *moments), log_likelihood

    def _multiply(
        self, belief: Belief, readings: Readings, solved: tuple[Floats, ...] | None
    ) -> tuple[Floats, float] | None:
        """None for an outlier or a point mass among lanes, which needs the care of a query."""
        prior, offset = self._prior.apply(belief.log_table), 0.0
        logs = self._matrix.multiply(prior) if self._matrix else None
        if logs is None:
            assert self._table is not None
            logs = self._table + prior
        for table, state in zip(self._emissions, readings.emissions.values(), strict=True):
            logs += table[state]
        if self._weights:
            for shape, weights in zip(self._weights, readings.log_weights.values(), strict=True):
                logs += weights.reshape(shape)
        if solved:
            log_densities, point_counts, *_ = solved
            if len(log_densities) == 1:
                offset = log_densities.item()
            elif log_densities.min() < OUTLIER_LOG_WEIGHT or point_counts.any():
                return None
            else:
                logs += self._lanes.apply(log_densities.reshape(self._lane_shape))
        if not self._axes:  # no discrete variable is hidden
            return _CERTAIN, float(logs) + offset
        sums = sum_log_rows(logs.reshape(-1, math.prod(self._shape)))
        if (total := float(sum_log_rows(sums))) > -math.inf:
            sums -= total
        return sums.reshape(self._shape), total + offset

    def _query_joint(self, evidence: EncodedEvidence, targets: list[int]) -> tuple[Floats, float]:
        """The log posterior, and the log partition function without the uniform roots."""
        joint = engine.compute_joint(evidence, targets, get_limits())
        if joint is None:
            return np.zeros(self._get_shape(targets)), -math.inf
        logs = compute_logs(joint.values) if joint.log_values is None else joint.log_values
        log_partition = engine.compute_log_partition(evidence, get_limits())
        return logs, log_partition - self._transition.window.log_prior

    def _tabulate_emission(self, index: int) -> Floats:
        """The log-likelihood of each state of a leaf, aligned with the step's table."""
        window = self._transition.window
        states = [self._states[parent] for parent in window.parents[index]]
        rows = window.nodes[index].table[
            tuple([slice(None) if state == UNOBSERVED else state for state in states])
        ]
        order, shape = self._align([p for p in window.parents[index] if p in self._axes])
        return compute_logs(rows.transpose(-1, *order).reshape(rows.shape[-1], *shape))

    def _align(self, scope: Sequence[int]) -> _Alignment:
        order = tuple([scope.index(index) for index in self._axes if index in scope])
        sizes = zip(self._axes, self._get_shape(self._axes), strict=True)
        return _Alignment(order, tuple([size if index in scope else 1 for index, size in sizes]))

    def _get_shape(self, scope: Sequence[int]) -> tuple[int, ...]:
        return tuple([len(self._transition.window.scope[index].states) for index in scope])

    def _pad(self, states: Sequence[int]) -> Array:
        observed = self._transition.window.encoding.graph.make_unobserved()
        observed[: len(states)] = states
        return observed
