"""The engine's result types. Logarithms are natural."""

from typing import NamedTuple

import numpy as np

from sepset.runtime.array_types import Array
from sepset.support.immutable import make_read_only


class RunOutcome(NamedTuple):
    """What running a query returns, besides the output buffer that it fills."""

    log_partition: float  # -inf if the evidence is impossible; for Task.MAP, the maximum
    has_log_entries: bool  # negative output entries are logs of probabilities that underflow


class Probabilities(NamedTuple):
    """Normalised posterior probabilities, in read-only arrays."""

    values: Array
    log_values: Array | None  # None unless some value underflows

    @classmethod
    def from_output(cls, output: Array, outcome: RunOutcome) -> "Probabilities | None":
        if outcome.log_partition == -np.inf:
            return None
        if not outcome.has_log_entries:
            return cls(make_read_only(output), None)
        is_log = output < 0
        with np.errstate(under="ignore", divide="ignore"):
            values = np.where(is_log, np.exp(output), output)
            return cls(
                make_read_only(values), make_read_only(np.where(is_log, output, np.log(values)))
            )


class Gradients(NamedTuple):
    """The partition function Z, and its derivative by each entry of the marked factors."""

    log_partition: float
    log_gradients: Array  # laid out by the graph's `gradient_offsets`


class Solution(NamedTuple):
    """An assignment of the targets of a maximisation."""

    log_value: float  # unnormalised: the joint of the assignment and the evidence
    states: Array  # indexed by variable; only the targets' are meaningful


class MapProgress(NamedTuple):
    """The state of a maximisation between two steps."""

    solutions: list[Solution]  # the best so far, in order
    log_upper_bound: float  # on the best solution
    is_optimal: bool  # then no solutions means that the evidence is impossible


class QueryCost(NamedTuple):
    """The fields of `sepset.Plan`, which documents them."""

    work: float
    largest_table: float
    peak_memory: float
    width: int
    groups: int
    steps: int
    slices: int
    method: str = "elimination"
