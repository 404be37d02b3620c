"""Completes each row with its MAP assignment, or with one sample from its posterior."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.batch.records import BatchMode
from sepset.engine.kernels.records import Task
from sepset.engine.query import Query
from sepset.engine.rows.inputs import EvidenceBatch, RetractableEvidence
from sepset.engine.rows.scheduler import Chunk, RepeatedQuery, RowSchedule, RowTask
from sepset.engine.sampling import build_sampler
from sepset.engine.search.map_query import solve_map
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits
from sepset.support.immutable import lazy_property

GeneratorFactory = Callable[[int], "np.random.Generator"]  # takes the first row of a chunk


class CompletedChunk(NamedTuple):
    rows: slice
    states: Array  # (variable_count, rows); 0 in an impossible row
    is_possible: Array
    generator: "np.random.Generator | None"  # the chunk's stream, for further draws


class CompletionTask(RowTask):
    def __init__(
        self, rows: EvidenceBatch, targets: Array, make_generator: GeneratorFactory | None
    ) -> None:
        self.rows, self.targets, self._make_generator = rows, targets, make_generator
        self.mode = BatchMode.SAMPLED_STATES if make_generator else BatchMode.MAP_STATES

    def run(self, schedule: RowSchedule) -> Iterator[CompletedChunk]:
        def complete_chunk(rows: slice) -> CompletedChunk:
            generator = self._make_generator(rows.start) if self._make_generator else None
            outputs = schedule.run_chunk(self, rows, generator=generator)
            is_possible = outputs.log_partitions > -np.inf
            outputs.states[:, ~is_possible] = 0
            return CompletedChunk(rows, outputs.states, is_possible, generator)

        return schedule.map_chunks(complete_chunk)

    def list_queries(self, evidence: RetractableEvidence, limits: Limits) -> list[RepeatedQuery]:
        if self.mode == BatchMode.SAMPLED_STATES:
            return [RepeatedQuery(evidence.make_query(Task.PARTITION_FUNCTION, limits), 1.0)]
        return [RepeatedQuery(self._make_map_query(evidence, limits), 1.0)]

    def run_row(
        self, evidence: RetractableEvidence, chunk: Chunk, column: int, limits: Limits
    ) -> float:
        states = chunk.outputs.states[:, column]
        if chunk.generator:
            if sampler := build_sampler(evidence, limits, self._topological_order):
                states[:] = sampler.draw_samples(chunk.generator, 1)[:, 0]
                return sampler.log_partition
        elif solutions := solve_map(self._make_map_query(evidence, limits), 1):
            states[:] = np.where(evidence.observed < 0, solutions[0].states, evidence.observed)
            return solutions[0].log_value
        return -math.inf

    def _make_map_query(self, evidence: RetractableEvidence, limits: Limits) -> Query:
        return evidence.make_query(
            Task.MAP, limits, self.targets[evidence.observed[self.targets] < 0]
        )

    @lazy_property
    def _topological_order(self) -> Array:
        return np.array([*self.rows.graph.list_parents()], np.int64)
