"""Continues a long search as independent subproblems, on threads or a Dask cluster.

The subproblems of a wave share one threshold, and each has its own cache and a counted budget. So
the results do not depend on the number of threads, or on which subproblem ends first.
"""

import math
from collections import deque
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.search.records import CACHE_DTYPE, RELATIVE_TOLERANCE
from sepset.engine.search.subproblem import (
    Incumbent,
    SearchSetup,
    SubproblemSearch,
    count_cache_slots,
)
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits
from sepset.runtime.parallel import count_threads_within_memory, map_in_order

_FIRST_TASK_WORK, _TASK_WORK_GROWTH = 2e8, 2  # of each subproblem, from wave to wave
_TASK_CACHE_FRACTION, _QUEUE_FRACTION = 1 / 16, 1 / 4  # of the memory


class _Task(NamedTuple):
    is_allowed: Array
    log_upper_bound: float


class _Wave(NamedTuple):
    setup: SearchSetup
    threshold: float
    task_work: float
    cache_slot_count: int


class _TaskResult(NamedTuple):
    work: float
    incumbent: Incumbent | None
    log_upper_bound: float
    remainder: list[Array]  # what is left to search, as masks of allowed states


class ParallelSearch:
    """Takes over from a paused SubproblemSearch, with the same interface and `memory` bytes."""

    def __init__(
        self, search: SubproblemSearch, threshold: float, limits: Limits, memory: float
    ) -> None:
        self.work, self._setup, self._threshold = search.work, search.setup, threshold
        self._limits, self._memory = limits, memory
        self._incumbent, bound = search.get_incumbent(), search.compute_upper_bound()
        self._tasks = deque(_Task(mask, bound) for mask in search.split_remainder())
        self._results = self._run_waves()

    @property
    def is_finished(self) -> bool:
        return not self._tasks

    def advance(self, max_work: float) -> float:
        """Wait for the next subproblem, whatever `max_work` is, and return its work."""
        work = next(self._results, 0.0)
        self.work += work
        return work

    def get_incumbent(self) -> Incumbent | None:
        return self._incumbent

    def compute_upper_bound(self) -> float:
        return max([self._get_threshold(), *(task.log_upper_bound for task in self._tasks)])

    def close(self) -> None:
        """Cancel the subproblems that are running."""
        self._results.close()

    def _get_threshold(self) -> float:
        if self._incumbent is None:
            return self._threshold
        value = self._incumbent.log_value
        return value + max(self._setup.tolerance, RELATIVE_TOLERANCE * abs(value))

    def _run_waves(self) -> Generator[float, None, None]:
        setup, tasks, task_work = self._setup, self._tasks, _FIRST_TASK_WORK
        max_task_count = _QUEUE_FRACTION * self._memory / setup.state_count
        while tasks:
            slot_count = count_cache_slots(task_work, _TASK_CACHE_FRACTION * self._memory)
            wave = _Wave(setup, self._get_threshold(), task_work, slot_count)
            thread_count = count_threads_within_memory(
                self._limits._replace(memory=(1 - _QUEUE_FRACTION) * self._memory),
                slot_count * CACHE_DTYPE.itemsize + 2 * setup.stack_memory,
                len(tasks),
            )
            masks = [task.is_allowed for task in tasks]
            for result in map_in_order(_run_task, wave, masks, self._limits, thread_count):
                task = tasks.popleft()
                if result.incumbent and result.incumbent.log_value > self._get_threshold():
                    self._incumbent = result.incumbent
                remainder = result.remainder
                if remainder and len(tasks) + len(remainder) > max_task_count:
                    remainder = [task.is_allowed]
                bound = min(task.log_upper_bound, result.log_upper_bound)
                tasks.extend(_Task(mask, bound) for mask in remainder)
                yield result.work
            task_work *= _TASK_WORK_GROWTH


def _run_task(wave: _Wave, is_allowed: Array) -> _TaskResult:
    cache = np.zeros(wave.cache_slot_count, CACHE_DTYPE)
    search = SubproblemSearch(wave.setup, cache, is_allowed.copy(), wave.threshold)
    while not search.is_finished and search.work < wave.task_work:
        search.advance(wave.task_work - search.work)
    work = search.work
    if incumbent := search.get_incumbent():
        decoder = SubproblemSearch.for_decoding(wave.setup, cache, is_allowed.copy(), incumbent)
        while not decoder.is_finished:
            work += decoder.advance(math.inf)
        incumbent = incumbent._replace(states=decoder.get_decoded_states())
    remainder = [] if search.is_finished else [*search.split_remainder()]
    return _TaskResult(work, incumbent, search.compute_upper_bound(), remainder)
