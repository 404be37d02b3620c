"""Alternates bounds, incumbents and reductions on an MPE problem, in rounds of growing length."""

import math
from collections.abc import Generator

import numpy as np

from sepset.engine.kernels.simplification.decoding import decode_assignment
from sepset.engine.kernels.simplification.dual_ascent import run_sweeps
from sepset.engine.simplification.backtracking import search_above
from sepset.engine.simplification.incumbents import STEP_WORK, Incumbents, Method
from sepset.engine.simplification.simplified_model import SimplifiedModel, call_kernel

_FIRST_SWEEP_COUNT, _MAX_SWEEP_COUNT = 2, 32
_MAX_EFFORT = 2**40  # in sweeps, by which a round's search is budgeted
_PASSES_PER_SWEEP, _PASSES_PER_REDUCTION = 4, 4
_SEARCH_RATIO = 3  # of a search's budget to the work of the sweeps
_MAX_DIVE_RATIO = 4  # to that budget, of the work to reach a first leaf
_MINOR_FRACTION = 0.25  # of that budget
_FIRST_WINDOW = 0.25  # below the upper bound, in log value
_SHRINK_RATIO = 0.7  # a round that shrinks the model to this fraction is repeated without a search
_CALL_WORK = 5e4  # of Python


def run_simplification(simplified: SimplifiedModel, incumbents: Incumbents) -> Method:
    """Shrink `simplified` until `incumbents` are optimal.

    It always keeps every assignment above the threshold or, if only one is needed, a best one.
    """
    window, effort = _FIRST_WINDOW, _FIRST_SWEEP_COUNT
    yield _reduce_model(simplified, incumbents)
    while not incumbents.is_optimal:
        previous_work = simplified.pass_work
        yield from _ascend_dual(simplified, incumbents, min(effort, _MAX_SWEEP_COUNT))
        previous_threshold = incumbents.threshold
        yield _decode_solution(simplified, incumbents)
        if incumbents.threshold > previous_threshold:
            yield from _ascend_dual(simplified, incumbents, 1)
        yield _reduce_model(simplified, incumbents)
        if incumbents.is_optimal or simplified.pass_work < _SHRINK_RATIO * previous_work:
            continue

        dive_work = 2.0 * simplified.variable_count * simplified.model.state_offsets[-1]
        budget = _SEARCH_RATIO * effort * _PASSES_PER_SWEEP * simplified.pass_work
        if dive_work < _MAX_DIVE_RATIO * budget:
            window = yield from _search_model(simplified, incumbents, window, budget + dive_work)
        effort = min(2 * effort, _MAX_EFFORT)


def _search_model(
    simplified: SimplifiedModel, incumbents: Incumbents, window: float, budget: float
) -> Generator[float, None, float]:
    """Search by iterative deepening, and then for any better solution. Return the next window.

    A target that is `window` below the bound prunes far more than a poor incumbent does.
    """
    spent = 0.0
    while (log_target := incumbents.log_remaining_bound - window) > incumbents.threshold:
        work = yield from search_above(simplified, incumbents, log_target, budget - spent)
        spent += work
        if incumbents.log_remaining_bound > log_target:
            break
        if work < _MINOR_FRACTION * budget:
            window *= 2
    if not incumbents.is_optimal:
        budget *= _MINOR_FRACTION if spent else 1
        yield from search_above(simplified, incumbents, -math.inf, budget)
    return window


def _ascend_dual(simplified: SimplifiedModel, incumbents: Incumbents, sweep_count: int) -> Method:
    sweep_work = _PASSES_PER_SWEEP * simplified.pass_work
    scratch = np.empty(2 * len(simplified.model.values))
    while sweep_count and not incumbents.is_optimal:
        count = min(sweep_count, math.ceil(STEP_WORK / sweep_work))
        arguments = simplified.model, incumbents.threshold, count, incumbents.count == 1, scratch
        call_kernel(run_sweeps, count * sweep_work, *arguments)
        incumbents.tighten_bound(simplified.log_upper_bound)
        sweep_count -= count
        yield count * sweep_work


def _decode_solution(simplified: SimplifiedModel, incumbents: Incumbents) -> float:
    states = np.empty(simplified.variable_count, np.int64)
    scratch = np.empty(2 * simplified.model.state_offsets[-1])
    call_kernel(decode_assignment, simplified.pass_work, simplified.model, states, scratch)
    incumbents.add_solution(simplified.expand(states))
    return simplified.pass_work + _CALL_WORK


def _reduce_model(simplified: SimplifiedModel, incumbents: Incumbents) -> float:
    if incumbents.is_optimal:
        return 0.0
    work = _PASSES_PER_REDUCTION * simplified.pass_work + _CALL_WORK
    simplified.drop_removed_states()
    if incumbents.count == 1:
        simplified.eliminate_cheap_variables()
    incumbents.tighten_bound(simplified.log_upper_bound)
    if simplified.variable_count == 0 and not incumbents.is_optimal:
        incumbents.add_solution(simplified.expand(np.empty(0, np.int64)))
        incumbents.tighten_bound(-math.inf)
    return work
