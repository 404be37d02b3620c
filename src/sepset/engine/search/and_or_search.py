"""MPE, marginal MAP and the k best by AND/OR branch and bound, as a resumable object.

Each round builds a heuristic with larger mini-buckets, and then searches for as long as that took.
A round first looks for any better solution. It then searches against thresholds that descend from
the upper bound, as in iterative deepening, so a poor incumbent costs little and each failure
lowers that bound.
"""

import math
from contextlib import closing
from typing import TypeAlias

import numpy as np

from sepset.engine.bounds.ordered_model import build_ordered_model
from sepset.engine.search.heuristic_rounds import HeuristicRounds, RoundPlan
from sepset.engine.search.parallel_search import ParallelSearch
from sepset.engine.search.ranking import SubproblemQueue
from sepset.engine.search.resumable import ResumableSearch, Steps
from sepset.engine.search.subproblem import Incumbent, SubproblemSearch
from sepset.runtime.array_types import Array

Search: TypeAlias = SubproblemSearch | ParallelSearch

_PROBE_FRACTION = 0.25  # of a round's search
_FIRST_WINDOW = 0.25  # from the upper bound down to the threshold
_MIN_WORK_RATIO, _MAX_WORK_RATIO = 2, 6  # between consecutive thresholds, which the window aims for
_MAX_WINDOW = 1e300
_MIN_PARALLEL_WORK = 3e9  # of one search, which then gives up its shared cache


class AndOrSearch(ResumableSearch):
    """It suits any treewidth, and prunes well unless mini-buckets have to split a sum."""

    _rounds: HeuristicRounds
    _queue: SubproblemQueue
    _next_round: RoundPlan | None
    _round_end: float

    def _run(self) -> Steps[None]:
        if (model := build_ordered_model(self.query)) is None:
            self._open_bound = -math.inf
            return
        self._rounds = HeuristicRounds(self.query, model)
        self.pool.log_offset = self._rounds.log_offset
        self._window, self._last_attempt_work = _FIRST_WINDOW, 0.0
        try:
            self._plan_round()
            self.is_exhausted = self._next_round is None
            while not self.is_exhausted and self._open_bound > self._cutoff:
                if self._next_round is not None:
                    yield from self._start_round()
                elif self.work >= self._round_end:
                    self._plan_round()
                else:
                    yield from self._lower_threshold()
        finally:
            del self._rounds

    def _plan_round(self) -> None:
        """Plan a stronger heuristic or, if there is none, extend the current round."""
        self._next_round = self._rounds.plan_next(self.work)
        self.work += self._rounds.take_work()
        self._round_end = 2 * self.work
        self._rounds.grow_cache(self.work)

    def _start_round(self) -> Steps[None]:
        """Build the planned heuristic, and look for a better solution with it."""
        assert self._next_round is not None
        rounds, (model, plan), start = self._rounds, self._next_round, self.work
        self._next_round = None
        if is_new_tree := rounds.adopt_order(model):
            self._open_bound = max(self._open_bound, self.pool.best_value)
        for log_upper_bound in rounds.build(plan, self._cutoff, self.work):
            self._open_bound = min(self._open_bound, log_upper_bound)
            self.work += rounds.take_work()
            yield
        if is_new_tree:
            self._queue = SubproblemQueue(rounds.setup.space, self._open_bound)
        self.is_exhausted, self._tolerance = not rounds.fits_in_memory, rounds.tolerance
        round_work = max(self.work - start, start / 2)
        self._round_end = self.work + round_work
        yield
        if not len(self.pool):
            yield from self._find_any_solution(_PROBE_FRACTION * round_work)
        if self._open_bound > self._cutoff:
            yield from self._search_subproblem(self._cutoff, _PROBE_FRACTION * round_work)

    def _find_any_solution(self, max_work: float) -> Steps[None]:
        """Unlike the search proper, this does not solve one component before it starts the next."""
        setup = self._rounds.setup._replace(tolerance=math.inf)
        is_allowed = np.ones(setup.state_count, np.bool_)
        search = SubproblemSearch(setup, self._rounds.cache, is_allowed, -math.inf)
        while not search.is_finished and search.work < max_work:
            yield from self._advance_search(search, max_work - search.work)
        if (incumbent := search.get_incumbent()) and incumbent.log_value > self._cutoff:
            yield from self._add_solution(incumbent, is_allowed)

    def _lower_threshold(self) -> Steps[None]:
        """Search against the next threshold, and adapt the window to the growth of the work."""
        threshold, start = self._open_bound - self._window, self.work
        if threshold - self._cutoff < self._window / 2:
            threshold = self._cutoff
        solution_count = len(self.pool)
        yield from self._search_subproblem(threshold, math.inf)
        if self._next_round is None and len(self.pool) == solution_count:
            work = self.work - start
            if work < _MIN_WORK_RATIO * self._last_attempt_work:
                self._window = min(2 * self._window, _MAX_WINDOW)
            elif work > _MAX_WORK_RATIO * self._last_attempt_work:
                self._window /= 2
            self._last_attempt_work = work

    def _search_subproblem(self, threshold: float, max_work: float) -> Steps[None]:
        """Search the one with the highest bound, until `max_work` or the next round."""
        rounds, queue, is_allowed = self._rounds, self._queue, self._queue.pop()
        search: Search = SubproblemSearch(rounds.setup, rounds.cache, is_allowed, threshold)
        yield from self._run_search(search, is_allowed, min(max_work, _MIN_PARALLEL_WORK))
        if not search.is_finished and search.work < max_work and self._next_round is None:
            assert isinstance(search, SubproblemSearch)
            search = ParallelSearch(search, threshold, self.query.limits, rounds.parallel_memory)
            with closing(search):
                yield from self._run_search(search, is_allowed, max_work)
        incumbent = search.get_incumbent()
        if not (search.is_finished and incumbent):
            bound = min(search.compute_upper_bound(), threshold if search.is_finished else math.inf)
            queue.push(is_allowed, min(bound, self._open_bound))
        elif incumbent.log_value > self._cutoff:
            decoder = yield from self._add_solution(incumbent, is_allowed)
            if incumbent.log_value > self._cutoff:
                bounds = np.minimum(decoder.compute_deviation_bounds(), incumbent.log_value)
                queue.push_deviations(is_allowed, decoder.get_decoded_states(), bounds)
        self._open_bound = min(self._open_bound, queue.log_upper_bound)

    def _run_search(self, search: Search, is_allowed: Array, max_work: float) -> Steps[None]:
        """Advance it and record its incumbents, until it ends, `max_work` or the next round."""
        added_value = -math.inf
        while search.work < max_work and self._next_round is None:
            yield from self._advance_search(search, max_work - search.work)
            if search.is_finished:
                return
            incumbent = search.get_incumbent()
            if incumbent and incumbent.log_value > max(self._cutoff, added_value):
                added_value = incumbent.log_value
                yield from self._add_solution(incumbent, is_allowed)
            if self.work >= self._round_end:
                self._plan_round()
                if isinstance(search, SubproblemSearch):
                    search.cache = self._rounds.cache

    def _add_solution(self, incumbent: Incumbent, is_allowed: Array) -> Steps[SubproblemSearch]:
        """Decode a solution and add it to the pool. Return the search that decoded it."""
        rounds = self._rounds
        decoder = SubproblemSearch.for_decoding(rounds.setup, rounds.cache, is_allowed, incumbent)
        while not decoder.is_finished:
            yield from self._advance_search(decoder, math.inf)
        self._record_solution(incumbent.log_value, rounds.tree.decode(decoder.get_decoded_states()))
        return decoder

    def _advance_search(self, search: Search, max_work: float) -> Steps[None]:
        yield
        round_work = self._round_end - self.work if self.work < self._round_end else math.inf
        self.work += search.advance(min(max_work, round_work, self._pause_work - self.work))
