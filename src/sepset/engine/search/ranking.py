"""The best solutions so far, and the disjoint subproblems that may hold better ones."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.search.records import RELATIVE_TOLERANCE, SearchSpace
from sepset.engine.results import Solution
from sepset.engine.search.k_best import round_log
from sepset.runtime.array_types import Array


class SolutionPool:
    """The best `count` distinct solutions that were added. Of tied ones, the earlier stay."""

    def __init__(self, count: int) -> None:
        self.count, self.best_value = count, -math.inf
        self.log_offset = (
            0.0  # a constant that all values exclude, except those of `list_solutions`
        )
        self._heap: list[tuple[float, int, bytes]] = []  # worst first
        self._keys: set[bytes] = set()
        self._serial_numbers = itertools.count()

    def __len__(self) -> int:
        return len(self._heap)

    def get_threshold(self, tolerance: float) -> float:
        """The value that a solution must exceed to enter."""
        if len(self._heap) < self.count:
            return -math.inf
        value = self._heap[0][0]
        return value + max(tolerance, RELATIVE_TOLERANCE * abs(value))

    def add(self, log_value: float, states: Array) -> None:
        if (key := states.tobytes()) not in self._keys:
            self._keys.add(key)
            self.best_value = max(self.best_value, log_value)
            heapq.heappush(self._heap, (log_value, -next(self._serial_numbers), key))
            if len(self._heap) > self.count:
                self._keys.remove(heapq.heappop(self._heap)[-1])

    def list_solutions(self) -> list[Solution]:
        ranked = sorted(self._heap, key=lambda entry: (-round_log(entry[0]), -entry[1]))
        return [
            Solution(value + self.log_offset, np.frombuffer(key, np.int64).copy())
            for value, _, key in ranked
        ]


class _Deviations(NamedTuple):
    """The assignments of a subproblem other than its best, by the rank where they first differ."""

    is_allowed: Array
    states: Array  # of the best, by rank
    ranks: Array  # those not yet queued, in descending order of `bounds`
    bounds: Array


class SubproblemQueue:
    """Masks of allowed states, by descending upper bound, as in Lawler's (1972) partitioning."""

    def __init__(self, space: SearchSpace, log_upper_bound: float) -> None:
        self._first_states = space.nodes["first_state"][space.preorder]
        ranks = np.where(space.nodes["is_summed"], len(space.preorder), space.nodes["rank"])
        self._state_ranks = ranks.repeat(space.nodes["size"])
        self._heap: list[tuple[float, int, Array | _Deviations]] = []
        self._serial_numbers = itertools.count()
        self.push(np.ones(len(self._state_ranks), np.bool_), log_upper_bound)

    @property
    def log_upper_bound(self) -> float:
        return -self._heap[0][0] if self._heap else -math.inf

    def push(self, subproblem: Array | _Deviations, log_upper_bound: float) -> None:
        heapq.heappush(self._heap, (-log_upper_bound, -next(self._serial_numbers), subproblem))

    def push_deviations(self, is_allowed: Array, states: Array, bounds: Array) -> None:
        """Queue all that `is_allowed` allows except `states`. `bounds` has one for each rank."""
        ranks = np.argsort(-bounds, kind="stable")
        self._push_next(_Deviations(is_allowed, states, ranks, bounds[ranks]))

    def pop(self) -> Array:
        subproblem = heapq.heappop(self._heap)[-1]
        if not isinstance(subproblem, _Deviations):
            return subproblem
        is_allowed, states, ranks, bounds = subproblem
        self._push_next(_Deviations(is_allowed, states, ranks[1:], bounds[1:]))
        chosen = (self._first_states + states)[: ranks[0] + 1]
        is_allowed = is_allowed & (self._state_ranks >= ranks[0])
        is_allowed[chosen[:-1]], is_allowed[chosen[-1]] = True, False
        return np.asarray(is_allowed)

    def _push_next(self, deviations: _Deviations) -> None:
        if len(deviations.ranks) and deviations.bounds[0] > -math.inf:
            self.push(deviations, float(deviations.bounds[0]))
