"""The buffers of the threads that share large steps."""

import weakref

from sepset.engine.execution.thread_pool import StepThreadPool
from sepset.runtime.limits import Limits
from sepset.support.progress import ignore_progress


def test_packing_buffers_are_freed_when_the_run_ends():
    references = []

    def allocate_buffer(tile_size, context):
        references.append(weakref.ref(context.get_packing_buffer(tile_size)))

    with StepThreadPool(2, Limits(), ignore_progress) as pool:
        pool.run_tasks(allocate_buffer, [1000] * 4, 2)
        assert all(reference() is not None for reference in references)
    assert [reference() for reference in references] == [None] * 4
