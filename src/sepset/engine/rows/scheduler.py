"""Runs a task over all rows in chunks: as a batch where it can, and otherwise row by row."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from sepset.engine.execution.batched import BatchPlan, BatchQuery
from sepset.engine.kernels.batch.records import (
    BatchInputs,
    BatchMode,
    BatchOutputs,
    BatchPredictions,
)
from sepset.engine.planning.plan import compute_peak_memory
from sepset.engine.query import Query
from sepset.engine.rows.inputs import OUTLIER_LOG_WEIGHT, EvidenceBatch, RetractableEvidence
from sepset.engine.solver import plan_query
from sepset.runtime.array_types import Array
from sepset.runtime.jit import should_compile
from sepset.runtime.limits import Limits
from sepset.runtime.parallel import count_threads_within_memory, map_locally

Result = TypeVar("Result")

QUERY_OVERHEAD = 1e5  # of starting a single query, as an equivalent number of multiplications

_CHUNK_COST = 2**23
_MAX_CHUNK_FINDINGS = 2**20
_MIN_THREADED_ROW_COST = 2**26  # from here, threads share each row's steps instead of the rows
_MAX_COSTED_ROWS, _ROWS_PER_COSTED_ROW = 5, 64
_NO_PREDICTIONS = BatchPredictions(np.empty((0, 0)), np.empty((0, 0), np.int32), first_row=0)


class RepeatedQuery(NamedTuple):
    query: Query
    repeats: float  # the number of similar queries that it represents


class Chunk(NamedTuple):
    """Consecutive rows, and the arrays that receive their results."""

    rows: slice
    outputs: BatchOutputs
    predictions: BatchPredictions
    generator: "np.random.Generator | None"


class RowTask(ABC):
    """What to compute for every row, described both for a batch and for a single row."""

    rows: EvidenceBatch
    mode: BatchMode
    targets: Array  # as in BatchQuery
    is_repeated = False  # whether one schedule serves many runs
    queries_per_row = 1  # at least, in `run_row`
    row_weights: Array | None = None

    def make_batch_query(self, limits: Limits) -> BatchQuery:
        soft_factors = self.rows.soft_factors
        return BatchQuery(
            self.rows.graph,
            self.mode,
            np.flatnonzero(self.rows.states.max(axis=1, initial=-1) >= 0),
            [factor.scope for factor in soft_factors.values()],
            [*map(self.needs_soft_posterior, soft_factors)],
            self.targets,
            limits,
        )

    def needs_soft_posterior(self, variable: int) -> bool:
        return False

    def get_batch_states(self) -> Array:
        return self.rows.states

    @abstractmethod
    def list_queries(
        self, evidence: RetractableEvidence, limits: Limits
    ) -> Sequence[RepeatedQuery]:
        """The queries of `run_row`, to estimate its cost."""

    @abstractmethod
    def run_row(
        self, evidence: RetractableEvidence, chunk: Chunk, column: int, limits: Limits
    ) -> float:
        """Fill one column of the chunk's results as a batch would. Returns the log partition."""


class RowSchedule:
    """`row_cost` and `thread_memory` are those of `batch` or, without one, of single queries.

    A schedule that `is_interpreted` runs `batch` without Numba, a wide block at a time.
    """

    def __init__(
        self,
        rows: EvidenceBatch,
        batch: BatchPlan | None,
        row_cost: float,
        thread_memory: float,
        limits: Limits,
        *,
        is_interpreted: bool = False,
    ) -> None:
        self._batch, self._limits, self.is_interpreted = batch, limits, is_interpreted
        block_size, row_count = batch.block_size if batch else 1, rows.row_count
        finding_count = rows.graph.variable_count + rows.soft_entry_count
        max_size = min(
            _CHUNK_COST / max(row_cost, 1.0), _MAX_CHUNK_FINDINGS / max(finding_count, 1)
        )
        size = block_size * max(1, int(max_size / block_size))
        if batch and is_interpreted:
            size = batch.interpreted_block_size
        self._chunks = [slice(row, min(row + size, row_count)) for row in range(0, row_count, size)]
        if batch and not should_compile(limits, batch.estimate_interpreted_seconds(row_count)):
            thread_memory = math.inf  # Python holds the GIL, and its blocks take more memory
        elif not batch and row_cost >= _MIN_THREADED_ROW_COST:
            thread_memory = math.inf
        self._thread_count = count_threads_within_memory(limits, thread_memory, len(self._chunks))
        self._row_limits = limits.for_one_task() if self._thread_count > 1 else limits

    def map_chunks(self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """`function` of each chunk, in order. The chunks do not depend on the thread count."""
        return map_locally(function, self._chunks, self._limits, self._thread_count)

    def run_chunk(
        self,
        task: RowTask,
        rows: slice,
        predictions: BatchPredictions = _NO_PREDICTIONS,
        generator: "np.random.Generator | None" = None,
    ) -> BatchOutputs:
        """The results of some rows. Their `log_partitions` are complete log-likelihoods."""
        graph, row_count = task.rows.graph, rows.stop - rows.start
        has_states = task.mode in (BatchMode.MAP_STATES, BatchMode.SAMPLED_STATES)
        outputs = BatchOutputs(
            np.empty(row_count),
            np.zeros((task.rows.soft_entry_count, row_count)),
            np.zeros((graph.variable_count if has_states else 0, row_count), np.int32),
            np.zeros(len(graph.arrays.values) if task.mode == BatchMode.EXPECTED_COUNTS else 0),
        )
        chunk = Chunk(rows, outputs, predictions, generator)
        columns = _run_batch(self._batch, task, chunk) if self._batch else range(row_count)
        for column in columns:
            evidence = task.rows.get_evidence(rows.start + column)
            log_partition = task.run_row(evidence, chunk, column, self._row_limits)
            outputs.log_partitions[column] = log_partition + evidence.log_offset
        return outputs


def _run_batch(batch: BatchPlan, task: RowTask, chunk: Chunk) -> Sequence[int]:
    """Returns the columns that outliers made imprecise, which must be run one at a time."""
    graph, (rows, outputs, predictions, generator) = task.rows.graph, chunk
    log_partitions, weights = outputs.log_partitions, task.rows.compute_weights(rows)
    uniforms_shape = (graph.variable_count, len(log_partitions))
    inputs = BatchInputs(
        np.array(task.get_batch_states()[:, rows], np.int32, order="C"),
        weights.log_weights,
        np.empty(0) if task.row_weights is None else np.array(task.row_weights[rows], np.float64),
        generator.random(uniforms_shape) if generator else np.empty((0, 0)),
    )
    min_log_partition = OUTLIER_LOG_WEIGHT if weights.has_outliers else -np.inf
    batch.run(graph, inputs, outputs, predictions, min_log_partition)
    is_imprecise = (log_partitions > -np.inf) & (log_partitions <= min_log_partition)
    log_partitions += weights.log_offsets
    return np.flatnonzero(is_imprecise).tolist()


def estimate_row_cost(task: RowTask, limits: Limits) -> tuple[float, float]:
    """The mean cost of a few evenly spaced rows as single queries, and their maximum memory."""
    row_count = task.rows.row_count
    sample_size = min(math.ceil(row_count / _ROWS_PER_COSTED_ROW), _MAX_COSTED_ROWS)
    cost = memory = 0.0
    for index in range(sample_size):
        evidence = task.rows.get_evidence((2 * index + 1) * row_count // (2 * sample_size))
        for query, repeats in task.list_queries(evidence, limits):
            plans = plan_query(query)
            work = sum(plan.work + plan.planning_work for plan in plans)
            cost += repeats * (QUERY_OVERHEAD + work) / sample_size
            memory = max(memory, compute_peak_memory(plans))
    return cost, memory
