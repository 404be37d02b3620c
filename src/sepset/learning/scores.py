"""Decomposable structure scores, and their change under one parent more or fewer."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.constraints import VariableSet
from sepset.learning.counting import allocate_counts, build_counting_data, estimate_counting_seconds
from sepset.learning.kernels.records import CountingData, RegressionData, ScoreCache
from sepset.learning.kernels.scores import run_family_score
from sepset.learning.regression_data import build_empty_regression_data, build_regression_data
from sepset.model.variable import Variable, get_shape
from sepset.runtime.jit import select_kernel
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats

_MAX_CACHE_BYTES = 2**27
_CACHE_MEMORY_FRACTION = 1 / 8  # of the memory limit; structural EM holds several caches
_BYTES_PER_CACHED_VARIABLE = 12
_MAX_SETS_PER_VARIABLE = 256  # about ten times what a search needs
_TABULATED_COUNTS = 2**13
_RELATIVE_TOLERANCE = 1e-10  # of the total weight: far above rounding, which must not break ties


class FamilyScore(NamedTuple):
    score: float
    gains: Floats  # the change of score if each other variable joins or leaves the parents


def compute_bic_penalty(total_weight: float) -> float:
    """The search's penalty per parameter, which must stay positive for a sample size up to 1."""
    return math.log(max(total_weight, 2)) / 2


def estimate_cache_bytes(variable_count: int) -> float:
    """The size of one scorer's cache, without the few sets that it always holds."""
    useful_bytes = _BYTES_PER_CACHED_VARIABLE * _MAX_SETS_PER_VARIABLE * variable_count**2
    return min(useful_bytes, _MAX_CACHE_BYTES, _CACHE_MEMORY_FRACTION * get_limits().max_memory)


class FamilyScorer:
    """BIC (Schwarz, 1978), BDeu (Buntine, 1991) or the log-likelihood, in natural logarithms.

    Each scores a family as f(parents and child) − f(parents), for one function f of variable sets.
    `penalty` is per free parameter, and a positive `equivalent_sample_size` selects BDeu.
    With `regression`, a Gaussian child has the conditional linear Gaussian score, and in `data` it
    is a variable with one state.
    """

    def __init__(
        self,
        data: CountingData,
        penalty: float = 0.0,
        equivalent_sample_size: float = 0.0,
        *,
        regression: RegressionData | None = None,
    ) -> None:
        self.data, variable_count = data, len(data.state_counts)
        self.regression = regression or build_empty_regression_data(variable_count)
        self.is_gaussian = self.regression.columns[:variable_count] > 0
        self.tolerance = _RELATIVE_TOLERANCE * float(data.weights.sum())
        set_bytes = _BYTES_PER_CACHED_VARIABLE * variable_count
        capacity = int(estimate_cache_bytes(variable_count) / set_bytes) + 2 * variable_count + 1
        integers = np.arange(min(_TABULATED_COUNTS, data.weights.sum() + 1), dtype=np.float64)
        self.cache = ScoreCache(
            penalty=float(penalty),
            equivalent_sample_size=float(equivalent_sample_size),
            tolerance=self.tolerance,
            entropy_terms=integers * np.log(np.maximum(integers, 1)),
            node_count=np.zeros(1, np.int64),
            children=np.empty((capacity, variable_count), np.int32),
            scores=np.empty(capacity),
            changes=np.empty((capacity, variable_count)),
            members=np.empty(variable_count, np.int64),
            regression=self.regression[:],  # type: ignore[arg-type]  # a kernel takes plain tuples
        )

    def score_graph(self, graph: Sequence[VariableSet]) -> float:
        return math.fsum(self.score_family(*family).score for family in enumerate(graph))

    def score_family(self, child: int, parents: VariableSet) -> FamilyScore:
        self.reserve_counts(child, parents)
        gains = np.empty(len(self.data.state_counts))
        run_kernel = select_kernel(run_family_score, self.estimate_set_seconds())
        score = run_kernel(self.data, self.cache, child, np.array(parents, np.int64), gains)
        return FamilyScore(score, gains)

    def estimate_set_seconds(self) -> float:
        """The time to score one typical set or Gaussian family without compiled kernels."""
        seconds = estimate_counting_seconds(self.data)
        if self.is_gaussian.any():
            discrete_count = int(np.count_nonzero(~self.is_gaussian))
            seconds += 3e-4 + discrete_count * (2e-4 + 2e-9 * self.regression.values.size)
        return seconds

    def reserve_counts(self, child: int, parents: VariableSet) -> None:
        """Enlarge the count matrix if this family does not fit."""
        table_size = math.prod(self.data.state_counts[[child, *parents]].tolist())
        if table_size > len(self.data.counts) and not self.is_gaussian[child]:
            self.data = allocate_counts(self.data, table_size)


# Takes `data` and the keyword `regression`, as FamilyScorer does.
ScorerFactory = Callable[..., FamilyScorer]


def build_scorer(
    make_scorer: ScorerFactory, variables: Sequence[Variable], rows: EncodedRows, weights: Floats
) -> FamilyScorer:
    """A scorer on complete `rows`."""
    if not len(rows.continuous_values):
        return make_scorer(build_counting_data(rows.states, get_shape(variables), weights))
    regression = build_regression_data(variables, rows, weights)
    data = build_counting_data(regression.states, regression.state_counts.tolist(), weights)
    return make_scorer(data, regression=regression)
