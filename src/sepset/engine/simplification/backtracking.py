"""Branch and bound with soft arc consistency, on a simplified model."""

import math
from collections.abc import Generator

import numpy as np

from sepset.engine.kernels.records import NONE
from sepset.engine.kernels.simplification import backtracking
from sepset.engine.kernels.simplification.backtracking import SearchState, run_backtracking
from sepset.engine.simplification.incumbents import STEP_WORK, Incumbents
from sepset.engine.simplification.simplified_model import SimplifiedModel, call_kernel

_TRAIL_PASSES, _MIN_TRAIL_SIZE, _MAX_TRAIL_SIZE = 16, 2**14, 2**23
_TRAIL_ENTRY_BYTES, _TRAIL_MEMORY_FRACTION = 16, 0.125
_CALL_WORK = 3e4  # of Python, which also scores each solution


def search_above(
    simplified: SimplifiedModel, incumbents: Incumbents, log_target: float, budget: float
) -> Generator[float, None, float]:
    """Add the solutions above `log_target`, which then bounds the rest if `budget` suffices.

    It yields the work of each step, and returns the total.
    """
    model = simplified.model._replace(values=simplified.model.values.copy())
    state, states = _make_state(simplified), np.empty(simplified.variable_count, np.int64)
    status, work = backtracking.PAUSED, 0.0
    while work < budget and status in (backtracking.PAUSED, backtracking.FOUND):
        threshold, step_work = max(log_target, incumbents.threshold), min(budget - work, STEP_WORK)
        state.counters[backtracking.WORK] = 0
        status = call_kernel(
            run_backtracking, step_work, model, state, threshold, step_work, states
        )
        if status == backtracking.FOUND:
            incumbents.add_solution(simplified.expand(states))
        elif status == backtracking.EXHAUSTED:
            incumbents.tighten_bound(threshold)
        step_work = float(state.counters[backtracking.WORK]) + _CALL_WORK
        work += step_work
        yield step_work
    return work


def _make_state(simplified: SimplifiedModel) -> SearchState:
    model, variable_count = simplified.model, simplified.variable_count
    max_trail_bytes = _TRAIL_MEMORY_FRACTION * (simplified.limits.memory or math.inf)
    trail_size = _MIN_TRAIL_SIZE + _TRAIL_PASSES * simplified.pass_work
    trail_size = int(min(trail_size, _MAX_TRAIL_SIZE, max_trail_bytes / _TRAIL_ENTRY_BYTES))
    counters = np.zeros(backtracking.COUNTER_COUNT, np.int64)
    counters[backtracking.QUEUE_TAIL], counters[backtracking.LAST_CONFLICT] = variable_count, NONE
    return SearchState(
        counters,
        decisions=np.empty((variable_count, 3), np.int64),
        trail_indices=np.empty(trail_size, np.int64),
        trail_values=np.empty(trail_size),
        queue=np.arange(variable_count - 1, -1, -1),
        is_queued=np.ones(variable_count, np.bool_),
        conflict_counts=simplified.conflict_counts,
        scratch=np.empty(model.state_offsets[-1]),
    )
