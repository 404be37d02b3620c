"""Runs batches of conditional independence tests on weighted rows with missing values."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sepset.errors import TooLarge
from sepset.inference.batch.encoded_rows import MISSING
from sepset.learning.constraints import VariableSet
from sepset.learning.counting import allocate_counts, estimate_counting_seconds, recode_rows
from sepset.learning.kernels.independence import run_independence_tests
from sepset.learning.kernels.records import NO_INDEX
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel
from sepset.runtime.options import get_limits
from sepset.support.formatting import format_count
from sepset.support.progress import track_progress

_MIN_WEIGHT_PER_CONFIGURATION = 5.0  # of a variable and its conditioning set, on average
_MAX_SETS_PER_POOL = 1_000  # of one size: all the subsets of a pool of up to 12 variables
_MAX_BATCH_ENTRIES = 2**16  # sets times variables
_MAX_BATCH_SECONDS = 10.0  # when interpreted
_SLOTS_PER_OPERATION = 32  # in one pass over the rows
_MIN_OPERATIONS_PER_SET = 2_000
_INTERPRETED_SECONDS_PER_TEST = 5e-5


class Neighbourhood(NamedTuple):
    """The tests of `variable` against each candidate, given subsets of `pool` without it."""

    variable: int
    pool: Sequence[int]
    candidates: list[int]


class BatchResult(NamedTuple):
    sets: Sequence[VariableSet]  # each conditioning set, followed by the tested variable
    log_p_values: Array  # [set, candidate]; NaN if it was not tested


class IndependenceTester:
    """G-tests, each on the rows that observe all of its variables (test-wise deletion)."""

    needs_all_parents = False  # whether a test may be invalid given only a minimal separator

    def __init__(self, states: Array, state_counts: Sequence[int], weights: Array) -> None:
        self.state_counts, self.total_weight = list(state_counts), float(weights.sum())
        is_incomplete = states.min(axis=1) == MISSING
        if is_incomplete.any():  # a missing value is counted as one more state
            states = np.where(states == MISSING, np.array(state_counts, np.int32)[:, None], states)
        self._table_state_counts = (is_incomplete + state_counts).tolist()
        data, modes = recode_rows(states, self._table_state_counts, weights)
        self._data = allocate_counts(data, max(len(data.counts), *self._table_state_counts))
        self.max_table_size = len(self._data.counts)
        missing_states = np.where(np.equal(modes, state_counts), 0, state_counts)
        self._missing_states = np.where(is_incomplete, missing_states, NO_INDEX).astype(np.int64)
        self._scratch = np.empty((2, max(self._table_state_counts)))
        self._max_configurations = self.total_weight / _MIN_WEIGHT_PER_CONFIGURATION
        # Each variable's slots omit its mode. A declared state that never occurs needs no support.
        used_slots = np.diff((data.slot_totals > 0).cumsum()[data.slot_offsets - 1])
        self.observed_state_counts = np.maximum(used_slots + 1 - is_incomplete, 1).tolist()
        self.max_log_p_values = np.full((len(states), len(states)), -math.inf)

    def find_duplicates(self) -> Iterator[list[int]]:
        """Yield each set of non-constant variables that are equal but for their states' names."""
        totals, offsets = self._data.slot_totals.tolist(), self._data.slot_offsets.tolist()
        by_totals = defaultdict(list)  # a cheap necessary condition
        for variable, (start, stop) in enumerate(itertools.pairwise(offsets)):
            if self.observed_state_counts[variable] > 1:
                by_totals[tuple(sorted(filter(None, totals[start:stop])))].append(variable)
        by_partition = defaultdict(list)
        for variable in itertools.chain(*(group for group in by_totals.values() if len(group) > 1)):
            column = self._data.columns[variable]
            _, first_rows, indices = np.unique(column, return_index=True, return_inverse=True)
            labels = np.where(column == self._missing_states[variable], -1, first_rows[indices])
            by_partition[labels.tobytes()].append(variable)
        return (group for group in by_partition.values() if len(group) > 1)

    def is_testable(self, group: Neighbourhood, size: int) -> bool:
        """Whether the rows and the count matrix suffice for some conditioning set of `size`."""
        smallest = sorted(group.pool, key=self.observed_state_counts.__getitem__)[:size]
        return len(smallest) == size and self._allows_set((*smallest, group.variable))

    def update_max_p_values(
        self, groups: Sequence[Neighbourhood], size: int, threshold: float
    ) -> None:
        """Test with the sets of `size`, only for the effect on `max_log_p_values`."""
        deque(self.run_tests(groups, range(size, size + 1), threshold), maxlen=0)

    def run_tests(
        self, groups: Sequence[Neighbourhood], sizes: range, threshold: float = 0.0
    ) -> Iterator[BatchResult]:
        """Test with the sets of these `sizes`, until a pair's log p-value exceeds `threshold`."""
        data, variable_count = self._data, len(self.state_counts)
        groups = [self._limit_pool(group, sizes[-1]) for group in groups]
        set_count = sum(math.comb(len(group.pool), size) for group in groups for size in sizes)
        self._check_work(set_count, sizes[-1])
        is_candidate = np.zeros((len(groups), variable_count), np.bool_)
        for mask, group in zip(is_candidate, groups, strict=True):
            mask[group.candidates] = True
        seconds_per_set = estimate_counting_seconds(data)
        batch_size = min(_MAX_BATCH_ENTRIES / variable_count, _MAX_BATCH_SECONDS / seconds_per_set)
        pending = self._iter_sets(groups, sizes)
        with track_progress("Testing independence", set_count) as advance:
            while batch := list(itertools.islice(pending, math.ceil(batch_size))):
                raise_if_cancelled()
                group_indices, sets = zip(*batch, strict=True)
                masks = is_candidate[list(group_indices)]
                rows = np.arange(len(sets)).repeat([*map(len, sets)])
                masks[rows, [*itertools.chain(*sets)]] = False
                log_p_values = np.full(masks.shape, np.nan)
                self._test_batch(sets, masks, threshold, log_p_values)
                advance(len(sets))
                yield BatchResult(sets, log_p_values)

    def _test_batch(
        self, sets: Sequence[VariableSet], masks: Array, threshold: float, log_p_values: Array
    ) -> None:
        """Fill `log_p_values` where `masks` is set, and update `max_log_p_values`."""
        size = max(map(len, sets))
        padded = [(NO_INDEX,) * (size - len(members)) + members for members in sets]
        seconds = len(sets) * estimate_counting_seconds(self._data)
        seconds += _INTERPRETED_SECONDS_PER_TEST * np.count_nonzero(masks)
        select_kernel(run_independence_tests, seconds)(
            self._data,
            self._missing_states,
            np.array(padded, np.int64),
            masks,
            threshold,
            self.max_log_p_values,
            log_p_values,
            self._scratch,
        )

    def _limit_pool(self, group: Neighbourhood, size: int) -> Neighbourhood:
        """Keep as many of the most dependent neighbours as `_MAX_SETS_PER_POOL` allows."""
        pool_size = len(group.pool)
        while math.comb(pool_size, size) > _MAX_SETS_PER_POOL:
            pool_size -= 1
        if pool_size == len(group.pool):
            return group
        ranked = sorted(group.pool, key=self.max_log_p_values[group.variable].__getitem__)
        return group._replace(pool=sorted(ranked[:pool_size]))

    def _iter_sets(
        self, groups: Sequence[Neighbourhood], sizes: range
    ) -> Iterator[tuple[int, VariableSet]]:
        for index, (variable, pool, _) in enumerate(groups):
            for size in sizes:
                for subset in itertools.combinations(pool, size):
                    if self._allows_set(members := (*subset, variable)):
                        yield index, members

    def _allows_set(self, members: VariableSet) -> bool:
        configuration_count = table_size = 1
        for member in members:
            configuration_count *= self.observed_state_counts[member]
            table_size *= self._table_state_counts[member]
        has_support = len(members) == 1 or configuration_count <= self._max_configurations
        return has_support and table_size <= self.max_table_size

    def _check_work(self, set_count: int, size: int) -> None:
        operations_per_row = size + 1 + len(self._data.slot_totals) // _SLOTS_PER_OPERATION
        work = set_count * max(
            len(self._data.weights) * operations_per_row, _MIN_OPERATIONS_PER_SET
        )
        if work > get_limits().work:
            raise TooLarge(
                f"the PC algorithm needs {format_count(set_count)} conditioning sets of up to"
                f" {size} variables, about {format_count(work)} operations, but the work limit is"
                f" {format_count(get_limits().work)}; set max_parents (--max-parents) below {size},"
                " lower significance, raise the work limit, or use method 'tabu'"
            )
