"""Depth-first AND/OR branch and bound with context caching (Marinescu and Dechter, 2009).

A subproblem is solved against a threshold. The result is its value, if that is above the threshold,
and otherwise an upper bound. The cache keeps both kinds. Summed variables are not pruned.

The search finds only the states that it branches on. Decoding then fills in the subtrees whose
value came from the cache or from an exact bound.
"""

import numpy as np

from sepset.engine.kernels.records import NONE, Array
from sepset.engine.kernels.search.cache import find_slot, store_result, update_key
from sepset.engine.kernels.search.heuristic import (
    assign_state,
    compute_state_bounds,
    find_best_state,
)
from sepset.engine.kernels.search.records import (
    RELATIVE_TOLERANCE,
    TIE_TOLERANCE,
    CacheArray,
    SearchSpace,
    SearchStack,
)
from sepset.engine.kernels.semiring import add_log_term
from sepset.runtime.jit import entry_kernel, kernel

_DECODING_MARGIN = 1e-6  # below a cached value, relative to it: far more than any rounding error
# Times, as equivalent numbers of multiplications.
_STEP_WORK, _CACHE_WORK, _LOG_SUM_WORK = 12, 60, 30


@entry_kernel
def advance_search(
    space_fields: SearchSpace, stack_fields: SearchStack, cache: CacheArray, max_work: int
) -> None:
    """Search, and then decode from the cursor's `next_rank`, until its `work` reaches `max_work`.

    If the cursor's `top` is NONE, this starts at the root, against the threshold in its frame.
    """
    space, stack = SearchSpace(*space_fields), SearchStack(*stack_fields)
    cursor = stack.cursor[0]
    while cursor["work"] < max_work:
        if cursor["variable"] != NONE:
            _search_subproblem(space, stack, cache, max_work)
            continue
        is_start = cursor["top"] == NONE
        if not is_start and cursor["next_rank"] == len(space.preorder):
            break
        rank = 0 if is_start else cursor["next_rank"]
        variable = space.preorder[rank]
        frame = stack.frames[variable]
        cursor["work"] += _STEP_WORK + update_key(space, stack, variable)
        cursor["work"] += compute_state_bounds(space, stack, variable)
        if space.nodes[variable]["is_exact"] and not frame["is_restricted"]:
            stack.solution[rank] = find_best_state(space, stack, variable, TIE_TOLERANCE)
        if is_start or stack.solution[rank] == NONE:
            threshold = frame["threshold"] if is_start else _get_decoding_threshold(cache, frame)
            _open_frame(stack, variable, threshold, 0)
            cursor["top"] = cursor["variable"] = variable
        else:
            cursor["work"] += assign_state(space, stack, variable, stack.solution[rank])
            cursor["next_rank"] += 1


@kernel()
def _search_subproblem(space: SearchSpace, stack: SearchStack, cache: Array, max_work: int) -> None:
    """Continue from the deepest open frame, until the top one closes or the work runs out."""
    nodes, frames, cursor = space.nodes, stack.frames, stack.cursor[0]
    variable = cursor["variable"]
    while cursor["work"] < max_work:
        cursor["work"] += _STEP_WORK
        frame = frames[variable]
        child = frame["child"]
        if child == NONE:
            if _start_next_state(space, stack, variable):
                continue
            value, is_exact = _close_frame(space, stack, cache, variable)
            if variable == cursor["top"]:
                variable = NONE
                break
            variable = nodes[variable]["parent"]
        else:
            node, child_frame = nodes[child], frames[child]
            frame["pending_bound"] -= child_frame["bound"]
            value, is_exact = child_frame["bound"], True
            if child_frame["is_restricted"] or not node["is_exact"]:
                threshold = frame["threshold"] - frame["value"] - frame["pending_bound"]
                cursor["work"] += update_key(space, stack, child)
                slot = NONE
                if _uses_cache(space, stack, child):
                    slot = find_slot(cache, child_frame)
                    cursor["work"] += _CACHE_WORK
                if slot == NONE or not (
                    cache[slot]["is_exact"] or cache[slot]["value"] <= threshold
                ):
                    offset = frame["saved_offset"]
                    offset += nodes[variable]["subtree_size"] if frame["is_saved"] else 0
                    _open_frame(stack, child, -np.inf if node["is_summed"] else threshold, offset)
                    cursor["work"] += compute_state_bounds(space, stack, child)
                    variable = child
                    continue
                value, is_exact = cache[slot]["value"], cache[slot]["is_exact"]
                if not node["is_summed"]:
                    stack.solution[node["rank"]] = NONE
        _add_child_result(space, stack, variable, value, is_exact)
    cursor["variable"] = variable


@kernel(inline=True)
def _open_frame(stack: SearchStack, variable: int, threshold: float, saved_offset: int) -> None:
    frame = stack.frames[variable]
    frame["threshold"], frame["best"], frame["pruned_bound"] = threshold, -np.inf, -np.inf
    frame["child"], frame["is_saved"], frame["saved_offset"] = NONE, False, saved_offset
    frame["start_work"] = stack.cursor[0]["work"]


@kernel(inline=True)
def _start_next_state(space: SearchSpace, stack: SearchStack, variable: int) -> bool:
    """Assign the best untried state, unless its bound does not exceed the threshold."""
    node, frame, cursor = space.nodes[variable], stack.frames[variable], stack.cursor[0]
    state = find_best_state(space, stack, variable, TIE_TOLERANCE)
    bound = stack.state_bounds[node["first_state"] + state]
    cursor["work"] += node["size"]
    if bound <= frame["threshold"]:
        frame["pruned_bound"] = max(frame["pruned_bound"], bound)
        return False
    if not node["is_summed"]:
        if frame["best"] > -np.inf and not frame["is_saved"]:
            for index in range(node["subtree_size"]):
                state_found = stack.solution[node["rank"] + index]
                stack.saved_solutions[frame["saved_offset"] + index] = state_found
            frame["is_saved"] = True
            cursor["work"] += node["subtree_size"]
        stack.solution[node["rank"]] = state
    cursor["work"] += assign_state(space, stack, variable, state)
    stack.state_bounds[node["first_state"] + state] = -np.inf
    if node["first_child"] == NONE:
        _finish_state(space, stack, variable)
    return True


@kernel(inline=True)
def _add_child_result(
    space: SearchSpace, stack: SearchStack, variable: int, value: float, is_exact: bool
) -> None:
    """Move on to the next child, or end the current state."""
    frame = stack.frames[variable]
    frame["value"] += value
    bound = frame["value"] + frame["pending_bound"]
    if not is_exact or bound <= frame["threshold"]:
        frame["pruned_bound"], frame["child"] = max(frame["pruned_bound"], bound), NONE
        return
    frame["child"] = space.nodes[frame["child"]]["next_sibling"]
    if frame["child"] == NONE:
        _finish_state(space, stack, variable)


@kernel(inline=True)
def _finish_state(space: SearchSpace, stack: SearchStack, variable: int) -> None:
    """Accept the current state, all of whose children are solved."""
    frame, cursor = stack.frames[variable], stack.cursor[0]
    value = frame["value"]
    if space.nodes[variable]["is_summed"]:
        frame["best"] = add_log_term(frame["best"], value, False)
        cursor["work"] += _LOG_SUM_WORK
    else:
        frame["best"], frame["is_saved"] = value, False
        frame["threshold"] = value + max(cursor["tolerance"], RELATIVE_TOLERANCE * abs(value))


@kernel(inline=True)
def _close_frame(
    space: SearchSpace, stack: SearchStack, cache: Array, variable: int
) -> tuple[float, bool]:
    """Return the subproblem's value and True, or an upper bound and False."""
    node, frame, cursor = space.nodes[variable], stack.frames[variable], stack.cursor[0]
    if frame["is_saved"]:
        for index in range(node["subtree_size"]):
            state = stack.saved_solutions[frame["saved_offset"] + index]
            stack.solution[node["rank"] + index] = state
    is_exact = frame["best"] > -np.inf
    value = frame["best"] if is_exact else frame["pruned_bound"]
    if _uses_cache(space, stack, variable):
        store_result(cache, frame, value, is_exact, cursor["work"] - frame["start_work"])
    return value, is_exact


@kernel(inline=True)
def _uses_cache(space: SearchSpace, stack: SearchStack, variable: int) -> bool:
    node = space.nodes[variable]
    is_optimal = node["is_summed"] or stack.cursor[0]["tolerance"] < np.inf
    return bool(node["is_cached"] and is_optimal and not stack.frames[variable]["is_restricted"])


@kernel(inline=True)
def _get_decoding_threshold(cache: Array, frame: Array) -> float:
    slot = find_slot(cache, frame)
    if slot == NONE or not cache[slot]["is_exact"]:
        return -np.inf
    value = cache[slot]["value"]
    return float(value - _DECODING_MARGIN * (1.0 + abs(value) + abs(frame["bound"])))
