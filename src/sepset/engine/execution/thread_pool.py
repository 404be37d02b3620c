"""The threads that share the large steps of one run."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import numpy as np

from sepset.engine.execution import blas_threads
from sepset.engine.kernels.contraction import SCRATCH_SHAPE
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import Cancelled, raise_if_cancelled
from sepset.runtime.limits import Limits
from sepset.runtime.options import use_limits
from sepset.support.progress import ProgressCallback

TaskType = TypeVar("TaskType")

_CACHE_PADDING = 136  # entries, so that the three packed tiles map to different cache sets


class WorkerContext:
    """One thread's buffers. `report_progress` raises once the run is cancelled."""

    def __init__(self, report_progress: ProgressCallback) -> None:
        self.report_progress = report_progress
        self.scratch = np.empty(SCRATCH_SHAPE, np.int64)
        self._packing_buffer = np.empty((3, 0))

    def get_packing_buffer(self, tile_size: int) -> Array:
        if self._packing_buffer.shape[1] < tile_size:
            self._packing_buffer = np.empty((3, tile_size + _CACHE_PADDING))
        return self._packing_buffer


class StepThreadPool(ExitStack):
    """The calling thread and `size - 1` others. It lasts one run: threads do not survive a fork."""

    def __init__(self, size: int, limits: Limits, report_progress: ProgressCallback) -> None:
        super().__init__()
        self.size, self._limits, self._advance, self._is_shut_down = (
            size,
            limits,
            report_progress,
            False,
        )
        self._contexts = [WorkerContext(self._report_progress) for _ in range(size)]
        # The contexts refer to this pool, so their buffers would wait for the cycle collector.
        self.callback(self._contexts.clear)
        self.enter_context(blas_threads.limit_process())
        self._executor = self.enter_context(ThreadPoolExecutor(size, thread_name_prefix="sepset"))
        self.callback(setattr, self, "_is_shut_down", True)

    def run_tasks(
        self,
        function: Callable[[TaskType, WorkerContext], None],
        tasks: Iterable[TaskType],
        thread_count: int,
    ) -> None:
        """Call `function(task, context)` for each of `tasks` on `thread_count` threads."""
        queue = iter(tasks)

        def drain_queue(context: WorkerContext) -> None:
            with use_limits(self._limits), blas_threads.limit_current_thread():
                for task in queue:
                    function(task, context)

        contexts = self._contexts[1:thread_count]
        futures = [self._executor.submit(drain_queue, context) for context in contexts]
        drain_queue(self._contexts[0])
        for future in futures:
            if not future.cancel():
                future.result()

    def _report_progress(self, work: float) -> None:
        if self._is_shut_down:
            raise Cancelled
        raise_if_cancelled()
        self._advance(work)
