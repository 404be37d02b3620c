"""The interface for estimating one parameter group, and its implementation for CPTs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.model.nodes import BaseNode
from sepset.model.unrolling import ParameterGroup
from sepset.model.variable import describe_row, get_shape
from sepset.runtime.array_types import Array
from sepset.support.immutable import make_read_only

_MIN_SUPPORT = 5.0
_UNIFORM_FRACTION = 0.1  # mixed into initial parameters, so that no entry is zero


class WeightedRows(NamedTuple):
    rows: EncodedRows
    weights: Array

    def take(self, mask: Array) -> "WeightedRows":
        return self if mask.all() else WeightedRows(self.rows.take(mask), self.weights[mask])


class NodeEstimator:
    """Maps between the sufficient statistics and the parameters of one parameter group.

    Statistics can be added and the log-likelihood is linear in them, so a prior and earlier data
    are represented as statistics too.
    """

    declared_parameters: Any

    def __init__(self, group: ParameterGroup) -> None:
        self.group, self.name = group, group.name

    def count_statistics(self, data: WeightedRows, parents: list[list[int]]) -> Any:
        """The statistics of the rows that observe an instance and all of its parents."""
        raise NotImplementedError

    def make_prior_statistics(self, pseudo_count: float) -> Any:
        raise NotImplementedError

    def make_experience_statistics(self, experience: float) -> Any:
        """The declared parameters as statistics of `experience` rows per parent configuration."""
        raise NotImplementedError

    def estimate_parameters(self, statistics: Any) -> Any:
        """The M step: the parameters that maximise the likelihood of `statistics`."""
        raise NotImplementedError

    def compute_log_likelihood(self, statistics: Any, parameters: Any) -> float:
        raise NotImplementedError

    def initialise_as_declared(self) -> Any:
        return self.declared_parameters

    def initialise_near_declared(self) -> Any:
        """Parameters close enough to the declared ones that latent states keep their labels."""
        return self.initialise_as_declared()

    def initialise_from_statistics(self, statistics: Any) -> Any:
        """A smoothed estimate, which makes no row impossible."""
        raise NotImplementedError

    def initialise_randomly(self, generator: np.random.Generator) -> Any:
        """Parameters that break the symmetry between the states of a latent parent."""
        raise NotImplementedError

    def depends_on_parent(self, axis: int) -> bool:
        """Whether the declared parameters differ between the states of parent number `axis`."""
        raise NotImplementedError

    def build_node(self, parameters: Any) -> BaseNode:
        """The declared node with `parameters` substituted."""
        raise NotImplementedError

    def compute_support(self, statistics: Any) -> Array:
        """The total data weight for each row of parameters."""
        raise NotImplementedError

    def get_min_support(self) -> float:
        """A row of parameters with less data weight is reported in `thin_rows`."""
        return _MIN_SUPPORT

    def get_counts(self, statistics: Any) -> Array:
        """The statistics in the shape of `Fit.counts`."""
        raise NotImplementedError

    def describe_row(self, row: int) -> str:
        return describe_row(self.group.bound.parent_variables, row)


class TableEstimator(NodeEstimator):
    """Parameters and statistics are matrices with a distribution, or its counts, in each row."""

    declared_parameters: Array

    def __init__(self, group: ParameterGroup) -> None:
        super().__init__(group)
        self.declared_parameters = self._build_declared_rows()
        self.nonzero_mask: Array | bool = True  # False at structural zeros

    def _build_declared_rows(self) -> Array:
        return self.group.bound.table.reshape(-1, len(self.group.bound.states))

    def count_statistics(self, data: WeightedRows, parents: list[list[int]]) -> Array:
        node, counts = self.group.bound, np.zeros(self.declared_parameters.shape)
        shape = get_shape([*node.parent_variables, node.variable])
        located = [
            locate_entries(data.rows.states, [*parents[index], index], shape)
            for index in self.group.indices
        ]
        entries = np.concatenate([entries for _, entries in located])
        weights = np.concatenate([data.weights[selection] for selection, _ in located])
        counts += np.bincount(entries, weights, counts.size).reshape(counts.shape)
        return counts

    def iter_factor_values(self, parameters: Array) -> Iterator[Array]:
        """The values of the node's factors, in the order of `get_factor_indices`."""
        yield parameters

    def compute_expected_statistics(self, factor_counts: list[Array], parameters: Array) -> Array:
        """The statistics, from the flat expected counts of each of the node's factors."""
        return factor_counts[0].reshape(parameters.shape)

    def make_prior_statistics(self, pseudo_count: float) -> Array:
        return np.full(self.declared_parameters.shape, pseudo_count * self.nonzero_mask)

    def make_experience_statistics(self, experience: float) -> Array:
        return experience * self.declared_parameters

    def estimate_parameters(self, statistics: Array) -> Array:
        statistics = statistics * self.nonzero_mask
        totals = statistics.sum(axis=1, keepdims=True)
        parameters = self.declared_parameters.copy()
        np.divide(statistics, totals, out=parameters, where=totals > 0)
        return parameters

    def compute_log_likelihood(self, statistics: Array, parameters: Array) -> float:
        is_positive = statistics > 0
        with np.errstate(divide="ignore"):
            return float((statistics[is_positive] * np.log(parameters[is_positive])).sum())

    def initialise_near_declared(self) -> Array:
        return self._mix_with_uniform(self.declared_parameters)

    def initialise_from_statistics(self, statistics: Array) -> Array:
        return self.estimate_parameters(statistics + 1 / statistics.shape[1])

    def initialise_randomly(self, generator: np.random.Generator) -> Array:
        row_count, state_count = self.declared_parameters.shape
        return self._mix_with_uniform(generator.dirichlet([1] * state_count, row_count))

    def _mix_with_uniform(self, rows: Array) -> Array:
        mixture = (1 - _UNIFORM_FRACTION) * rows + _UNIFORM_FRACTION / rows.shape[1]
        return self.estimate_parameters(mixture)

    def depends_on_parent(self, axis: int) -> bool:
        return bool(np.ptp(self.group.bound.table, axis).any())

    def build_node(self, parameters: Array) -> BaseNode:
        table = parameters.reshape(self.group.bound.table.shape).copy()
        return self.group.declared.copy_with(table=make_read_only(table))

    def compute_support(self, statistics: Array) -> Array:
        return np.asarray(statistics.sum(axis=1))

    def get_counts(self, statistics: Array) -> Array:
        return statistics.reshape(self.group.bound.table.shape)


def locate_entries(
    states: Array, variables: list[int], shape: tuple[int, ...]
) -> tuple[Array | slice, Array]:
    """An index that selects the rows that observe `variables`, and their flat table indices."""
    selected = states[variables]
    selection: Array | slice = slice(None)
    if selected.min(initial=0) < 0:
        selection = selected.min(axis=0) >= 0
    entries = np.zeros(states.shape[1], np.intp)
    for column, state_count in zip(selected, shape, strict=True):
        entries *= state_count
        entries += column
    return selection, entries[selection]
