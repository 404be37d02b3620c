"""Predicts a plan's running time. One unit of cost is one multiplication in a matrix product.

Plans are compared by cost and never by the clock, so that a query always gets the same plan.
"""

from sepset.engine.kernels.records import Task
from sepset.engine.planning.plan import ExecutionPlan

COST_PER_SECOND = 1.5e10  # on one core, roughly
MEMORY_ACCESS_COST = 8  # of reading or writing one entry
STEP_OVERHEAD = 1500
GPU_SPEEDUP = 20  # over one core: a conservative estimate, which only shortens the search

_PAGE_FAULT_COST = 40  # for each entry of newly allocated memory

# Without Numba: the seconds for each step, entry accessed, and multiplication.
_STEP_SECONDS, _ACCESS_SECONDS, _MATMUL_SECONDS, _BROADCAST_SECONDS = 4e-5, 6e-9, 1e-10, 3e-9
_MIN_ITEMISED_WORK = 1e7  # in a smaller plan, counting accesses would slow the compiled run


def estimate_slice_cost(plan: ExecutionPlan) -> float:
    overhead = MEMORY_ACCESS_COST * _count_accesses(plan) + STEP_OVERHEAD * len(plan.arrays.steps)
    return float(plan.work / plan.slice_count + overhead)


def estimate_allocation_cost(plan: ExecutionPlan) -> float:
    return _PAGE_FAULT_COST * plan.workspace_size


def estimate_interpreted_seconds(plan: ExecutionPlan) -> float:
    """The time to execute all slices with NumPy, in the linear domain."""
    slice_seconds = _STEP_SECONDS * len(plan.arrays.steps)
    work_seconds = _BROADCAST_SECONDS
    if plan.work >= _MIN_ITEMISED_WORK:
        slice_seconds += _ACCESS_SECONDS * _count_accesses(plan)
        if plan.query.task != Task.MAP:
            work_seconds = _MATMUL_SECONDS
    return plan.slice_count * slice_seconds + work_seconds * plan.work


def _count_accesses(plan: ExecutionPlan) -> float:
    _, tables, steps, *_ = plan.arrays
    sizes = tables["size"].astype(float)
    return float(sum(sizes[steps[operand]].sum() for operand in ("result", "left", "right")))
