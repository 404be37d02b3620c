"""The best solutions and the upper bound that the methods for one MPE share."""

import bisect
import math
from collections.abc import Iterator
from typing import TypeAlias

from sepset.engine.results import MapProgress, Solution

# A method updates an `Incumbents`, and yields the work of each step, of at most about STEP_WORK.
Method: TypeAlias = Iterator[float]
STEP_WORK = 3e7

_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE = 1e-11, 1e-13  # on log values


class Incumbents:
    """Up to `count` distinct solutions. Among tied ones, those found first are kept."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._bound = math.inf
        self._solutions: list[Solution] = []  # the best first
        self._keys: set[bytes] = set()

    @property
    def threshold(self) -> float:
        """The log value that a solution must exceed to be better by more than rounding error."""
        if len(self._solutions) < self.count:
            return -math.inf
        log_value = self._solutions[-1].log_value
        return log_value + _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * abs(log_value)

    @property
    def log_remaining_bound(self) -> float:
        """An upper bound on the solutions above the threshold that have not been added."""
        return self._bound

    @property
    def is_optimal(self) -> bool:
        return self._bound <= self.threshold

    def add_solution(self, solution: Solution) -> None:
        if solution.log_value <= self.threshold or (key := solution.states.tobytes()) in self._keys:
            return
        self._keys.add(key)
        bisect.insort(self._solutions, solution, key=lambda item: -item.log_value)
        if len(self._solutions) > self.count:
            self._keys.remove(self._solutions.pop().states.tobytes())

    def tighten_bound(self, log_bound: float) -> None:
        self._bound = min(self._bound, log_bound)

    def summarise(self) -> MapProgress:
        solutions = self._solutions.copy()
        log_best = solutions[0].log_value if solutions else -math.inf
        log_bound = log_best if self.is_optimal else max(log_best, self._bound)
        return MapProgress(solutions, log_bound, self.is_optimal)
