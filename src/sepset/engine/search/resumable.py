"""What the searches share: pausing by counted work, and a pool of the best solutions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import TypeAlias, TypeVar

import numpy as np

from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.search.records import TIE_TOLERANCE
from sepset.engine.query import Query
from sepset.engine.results import Solution
from sepset.engine.search.ranking import SolutionPool
from sepset.runtime.array_types import Array

Result = TypeVar("Result")
Steps: TypeAlias = Generator[None, None, Result]  # it yields wherever the search may pause

SOLUTION_FRACTION = 0.1  # of the memory limit

_SOLUTION_BYTES_PER_VARIABLE = 40
_STOPPED = object()


class ResumableSearch(ABC):
    """The best `count` assignments of a MAP query's targets, among those above `threshold`.

    Attributes:
        threshold: A log value, such as that of a known solution. It may be raised at any time.
        pool: The solutions. Before they start, searches of one query may be given the same one.
        work: The time spent so far, as an equivalent number of multiplications.
        is_finished: Whether `solutions` are proved to be the best.
        is_exhausted: Whether the query's limits ended the search before that.
    """

    def __init__(self, query: Query, count: int = 1, threshold: float = -math.inf) -> None:
        self.query, self.threshold, self.pool, self.work = (
            query,
            threshold,
            SolutionPool(count),
            0.0,
        )
        self.is_finished = self.is_exhausted = False
        self._steps, self._pause_work, self._tolerance = self._run(), 0.0, TIE_TOLERANCE
        self._open_bound = math.inf  # on what is left to search, without the pool's offset

    @property
    def solutions(self) -> list[Solution]:
        """The best that were found so far, best first."""
        return self.pool.list_solutions()

    @property
    def log_upper_bound(self) -> float:
        """No assignment has a higher value."""
        bound = max(self._open_bound, self.pool.best_value) + self.pool.log_offset
        return max(bound, self.threshold)

    @property
    def log_gap(self) -> float:
        """How far the bound on what is left to search exceeds the worst of `count` solutions."""
        return self._open_bound - self.pool.get_threshold(0.0)

    def advance(self, work: float) -> None:
        """Continue for about `work`. A pass that builds a heuristic may take longer."""
        self._pause_work = min(self.work + work, self.query.limits.work)
        while not (self.is_finished or self.is_exhausted) and self.work < self._pause_work:
            if next(self._steps, _STOPPED) is _STOPPED:  # also after an exception in a step
                self.is_finished = not self.is_exhausted and self._open_bound <= self._cutoff
                self.close()
        if self.is_exhausted or self.work >= self.query.limits.work:
            self.close()

    def close(self) -> None:
        """End the search and free its memory. The solutions and the bound remain."""
        self.is_exhausted = not self.is_finished
        self._steps.close()

    @property
    def _cutoff(self) -> float:
        """The value that a new solution must exceed, without the pool's offset."""
        return max(self.pool.get_threshold(self._tolerance), self.threshold - self.pool.log_offset)

    def _record_solution(self, log_value: float, states: Array) -> None:
        self.pool.add(log_value, states)
        memory = (len(self.pool) - 1) * _SOLUTION_BYTES_PER_VARIABLE * len(states)
        self.is_exhausted |= not self.query.limits.allows_memory(memory / SOLUTION_FRACTION)

    @abstractmethod
    def _run(self) -> Steps[None]:
        """Lower `_open_bound` to `_cutoff`, or return early if the limits do not allow that."""


def normalise_tables(model: OrderedModel) -> tuple[OrderedModel, float]:
    """Move each table's maximum to a constant, which then causes no rounding error."""
    maxima = np.maximum.reduceat(model.log_values, model.tables["offset"])
    maxima[maxima == -math.inf] = 0.0
    log_values = model.log_values - maxima.repeat(model.tables["size"])
    log_constant = model.log_constant + float(maxima.sum())
    return model._replace(log_values=log_values, log_constant=0.0), log_constant
