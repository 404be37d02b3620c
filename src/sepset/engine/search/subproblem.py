"""One resumable depth-first search, over the assignments that a mask of states allows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.records import NONE
from sepset.engine.kernels.search.depth_first import advance_search
from sepset.engine.kernels.search.records import (
    CACHE_DTYPE,
    CURSOR_DTYPE,
    FRAME_DTYPE,
    SearchSpace,
    SearchStack,
)
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel

MAX_WORK_PER_CALL = 4e7  # bounds KeyboardInterrupt latency
CALL_WORK = 3e4  # of Python, for each call of a kernel

_INTERPRETED_SECONDS_PER_WORK = 3e-7
_INTERPRETED_WORK_PER_CALL = 1e5
_WORK_PER_CACHE_SLOT = 500


class SearchSetup(NamedTuple):
    """What the searches under one heuristic share."""

    space: SearchSpace
    saved_state_count: int
    tolerance: float  # values that differ by less are tied

    @property
    def state_count(self) -> int:
        return int(self.space.nodes["first_state"][-1]) + 1

    @property
    def stack_memory(self) -> float:
        """The bytes that one search holds."""
        frame_bytes = (FRAME_DTYPE.itemsize + 12) * len(self.space.nodes)
        state_bytes = 17 * self.state_count + 4 * self.saved_state_count
        return frame_bytes + state_bytes + 8.0 * len(self.space.terms)


class Incumbent(NamedTuple):
    """A solution, in the numbering of a search space."""

    log_value: float
    states: Array  # by rank; until it is decoded, only those that the search branched on are valid


def count_cache_slots(work: float, max_memory: float) -> int:
    """The size of a cache for a search of `work`: a power of 2."""
    slot_count = min(work / _WORK_PER_CACHE_SLOT, max_memory / CACHE_DTYPE.itemsize)
    return 1 << int(math.log2(max(slot_count, 2)))


class SubproblemSearch:
    """Finds the best allowed assignment, if its value exceeds `threshold`.

    The ancestors of a variable with an excluded state must each have one allowed state.
    """

    def __init__(
        self, setup: SearchSetup, cache: Array, is_allowed: Array, threshold: float
    ) -> None:
        self.setup, self.cache, self.work = setup, cache, 0.0
        nodes, preorder, *_ = space = setup.space
        self._stack = stack = SearchStack(
            cursor=np.zeros(1, CURSOR_DTYPE),
            frames=np.zeros(len(nodes), FRAME_DTYPE),
            states=np.zeros(len(nodes), np.int64),
            is_allowed=is_allowed,
            state_values=np.empty(len(is_allowed)),
            state_bounds=np.empty(len(is_allowed)),
            term_offsets=np.empty(len(space.terms), np.int64),
            solution=np.zeros(len(preorder), np.int32),
            saved_solutions=np.empty(setup.saved_state_count, np.int32),
        )
        stack.frames["is_restricted"] = ~np.logical_and.reduceat(is_allowed, nodes["first_state"])
        stack.frames["threshold"][-1] = threshold
        stack.cursor[0] = NONE, NONE, len(preorder), 0, setup.tolerance

    @classmethod
    def for_decoding(
        cls, setup: SearchSetup, cache: Array, is_allowed: Array, incumbent: Incumbent
    ) -> "SubproblemSearch":
        """A search that only completes the states of `incumbent`."""
        search = cls(setup, cache, is_allowed, -math.inf)
        search._stack.solution[:] = incumbent.states
        search._stack.cursor[["top", "next_rank"]] = len(setup.space.nodes) - 1, 0
        return search

    @property
    def is_finished(self) -> bool:
        top, variable, next_rank, *_ = self._stack.cursor.item(0)
        return bool(top != NONE and variable == NONE and next_rank == len(self._stack.solution))

    def advance(self, max_work: float) -> float:
        """Search for about `max_work` at most, and return the work done."""
        max_work = min(max_work, MAX_WORK_PER_CALL)
        cursor, space = self._stack.cursor[0], self.setup.space
        expected_work = min(max_work, _INTERPRETED_WORK_PER_CALL + cursor["work"])
        kernel = select_kernel(advance_search, _INTERPRETED_SECONDS_PER_WORK * expected_work)
        raise_if_cancelled()
        start = int(cursor["work"])
        kernel(space, self._stack, self.cache, start + math.ceil(max_work))
        work = float(cursor["work"]) - start + CALL_WORK
        self.work += work
        return work

    def get_incumbent(self) -> Incumbent | None:
        """The best solution so far: that of the deepest frame on the main path that has one."""
        stack, nodes, frames = self._stack, self.setup.space.nodes, self._stack.frames
        path = self._list_main_path()
        solved = np.flatnonzero(frames["best"][path] > -math.inf)
        if not len(solved):
            return None
        frame, states = frames[path[solved[-1]]], stack.solution.copy()
        if frame["is_saved"] and not self.is_finished:
            subtree = states[nodes["rank"][path[solved[-1]]] :]
            subtree[:] = stack.saved_solutions[frame["saved_offset"] :][: len(subtree)]
        return Incumbent(float(frames["value"][path[: solved[-1]]].sum() + frame["best"]), states)

    def compute_upper_bound(self) -> float:
        """An upper bound on all allowed assignments. `advance` must have been called."""
        nodes, frames = self.setup.space.nodes, self._stack.frames
        path = self._list_path()
        own_bounds = np.maximum(frames["best"][path], frames["pruned_bound"][path])
        untried = np.maximum.reduceat(self._stack.state_bounds, nodes["first_state"])[path]
        others = frames["value"][path] + frames["pending_bound"][path]
        above = np.concatenate([[0.0], np.cumsum(others[:-1])])
        bound = float((above + np.maximum(own_bounds, untried)).max())
        if (child := frames["child"][path[-1]]) != NONE:
            is_started = self._stack.cursor["variable"][0] != path[-1]
            bound = max(bound, above[-1] + others[-1] + is_started * frames["bound"][child])
        return bound

    def get_decoded_states(self) -> Array:
        return self._stack.solution

    def compute_deviation_bounds(self) -> Array:
        """After decoding: for each rank, a bound on the assignments that first differ there."""
        nodes, preorder, *_ = self.setup.space
        bounds, first_states = self._stack.state_bounds.copy(), nodes["first_state"]
        chosen = first_states[preorder] + self._stack.solution
        subtree_bounds = self._stack.frames["bound"][preorder]
        changes = bounds[chosen] - subtree_bounds
        bounds[chosen] = -math.inf
        alternatives = np.maximum.reduceat(bounds, first_states)[preorder] - subtree_bounds
        return np.asarray(np.cumsum(changes) - changes + alternatives)

    def split_remainder(self) -> Iterator[Array]:
        """Masks that partition the assignments that a paused search has not ruled out."""
        stack, nodes = self._stack, self.setup.space.nodes
        is_allowed = stack.is_allowed.copy()
        for variable in self._list_main_path().tolist():
            first_state, frame = nodes["first_state"][variable], stack.frames[variable]
            states = slice(first_state, first_state + nodes["size"][variable])
            is_allowed[states] = stack.state_bounds[states] > frame["threshold"]
            if is_allowed[states].any():
                yield is_allowed.copy()
            if frame["child"] == NONE:
                return
            is_allowed[states] = False
            is_allowed[first_state + stack.states[variable]] = True
        yield is_allowed

    def _list_path(self) -> Array:
        """The maximised variables with an open frame, from the root down, or else the root."""
        nodes, variable = self.setup.space.nodes, int(self._stack.cursor["variable"][0])
        parents, path = nodes["parent"], [len(nodes) - 1 if variable == NONE else variable]
        while (parent := parents.item(path[-1])) != NONE:
            path.append(parent)
        variables = np.array(path[::-1])
        return np.asarray(variables[~nodes["is_summed"][variables]])

    def _list_main_path(self) -> Array:
        """The start of the path, as far as it follows last children, so all before it is solved."""
        path = self._list_path()
        is_last = self.setup.space.nodes["next_sibling"][path] == NONE
        return np.asarray(path[np.logical_and.accumulate(is_last)])
