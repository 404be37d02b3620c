"""The E step of EM: the expected count of each factor entry, summed over weighted rows.

An entry's expected count is the entry times the derivative of log Z by it (Darwiche, 2003).
"""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.engine.factor_graph import UNOBSERVED, Indices
from sepset.engine.kernels.batch.records import BARREN, BatchMode
from sepset.engine.kernels.records import Task
from sepset.engine.query import Query
from sepset.engine.rows.inputs import EvidenceBatch, RetractableEvidence
from sepset.engine.rows.scheduler import Chunk, RepeatedQuery, RowSchedule, RowTask
from sepset.engine.solver import run_gradients_query
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits


class ChunkCounts(NamedTuple):
    rows: slice
    log_likelihoods: Array  # (rows,)
    counts: Array  # indexed by `FactorGraph.list_value_slices`; tied factors' are summed
    soft_posteriors: Array  # (entries of all soft factors, rows), where the finding is present


class ExpectedCountsTask(RowTask):
    mode = BatchMode.EXPECTED_COUNTS
    is_repeated = True
    row_weights: Array

    def __init__(self, rows: EvidenceBatch, row_weights: Array, factors: Indices) -> None:
        self.rows, self.row_weights = rows, row_weights
        offsets = rows.graph.arrays.factors["offset"]
        self._is_counted = np.isin(offsets, offsets[factors])  # with all tied factors
        self.targets = np.flatnonzero(self._is_counted)
        self._value_indices = rows.graph.list_value_indices(self.targets)
        self._batch_states = _mark_barren_variables(rows)
        # A row's evidence omits the factors with a single entry.
        slices = [factor.entries for factor in rows.soft_factors.values()]
        self._constant_entries = [item.start for item in slices if item.stop == item.start + 1]

    def with_rows(self, rows: EvidenceBatch) -> "ExpectedCountsTask":
        """The task for the same findings under other parameter values."""
        task = copy.copy(self)
        task.rows = rows
        return task

    def run(self, schedule: RowSchedule) -> Iterator[ChunkCounts]:
        def count_chunk(rows: slice) -> ChunkCounts:
            log_likelihoods, soft_posteriors, _, counts = schedule.run_chunk(self, rows)
            return ChunkCounts(rows, log_likelihoods, counts, soft_posteriors)

        return schedule.map_chunks(count_chunk)

    def needs_soft_posterior(self, variable: int) -> bool:
        return self.rows.soft_factors[variable].is_continuous

    def get_batch_states(self) -> Array:
        return self._batch_states

    def list_queries(self, evidence: RetractableEvidence, limits: Limits) -> list[RepeatedQuery]:
        return [RepeatedQuery(self._make_query(evidence, limits), 1.0)]

    def run_row(
        self, evidence: RetractableEvidence, chunk: Chunk, column: int, limits: Limits
    ) -> float:
        query = self._make_query(evidence, limits)
        log_partition, log_gradients = run_gradients_query(query)
        if log_partition == -math.inf:
            return log_partition
        by_value, by_weight = np.split(log_gradients - log_partition, [len(self._value_indices)])
        is_reached = by_value > -np.inf
        indices = self._value_indices[is_reached]
        with np.errstate(divide="ignore"):
            counts = np.exp(by_value[is_reached] + np.log(query.graph.arrays.values[indices]))
        row_weight = self.row_weights[chunk.rows.start + column]
        np.add.at(chunk.outputs.expected_counts, indices, row_weight * counts)
        chunk.outputs.soft_posteriors[self._constant_entries, column] = 1.0
        offset = 0
        for variable, (_, table) in zip(evidence.soft_variables, evidence.log_weights, strict=True):
            posterior = np.exp(by_weight[offset : offset + table.size] + table.ravel())
            chunk.outputs.soft_posteriors[self.rows.soft_factors[variable].entries, column] = (
                posterior
            )
            offset += table.size
        return log_partition

    def _make_query(self, evidence: RetractableEvidence, limits: Limits) -> Query:
        query = evidence.make_query(Task.GRADIENTS, limits)
        is_marked = np.concatenate([self._is_counted, np.ones(len(evidence.log_weights), np.bool_)])
        return query._replace(graph=query.graph.with_gradients(is_marked))


def _mark_barren_variables(rows: EvidenceBatch) -> Array:
    """The states of all variables, BARREN where a row has no information about that CPT."""
    states = np.full((rows.graph.variable_count, rows.row_count), UNOBSERVED, np.int32)
    states[: len(rows.states)] = rows.states
    is_informed = states >= 0
    for factor in rows.soft_factors.values():
        is_informed[list(factor.scope)] |= factor.is_present
    for variable, parents in reversed(rows.graph.list_parents().items()):
        for parent in parents:
            is_informed[parent] |= is_informed[variable]
    states[~is_informed] = BARREN
    return states
