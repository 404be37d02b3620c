"""The mean, sd, CDF and quantiles of numeric states, each uniform within its interval."""

import math
from numbers import Real

import numpy as np

from sepset.errors import EvidenceError
from sepset.model.intervals import Interval
from sepset.model.variable import Variable
from sepset.support.immutable import Floats

_ROUNDING_ERROR = 1e-12  # relative, of a cumulative probability


class UndefinedStatistic(EvidenceError, AttributeError):
    """As an AttributeError, it lets `hasattr` and introspection work on the properties."""


class PiecewiseUniform:
    """The possible states of a numeric variable, in ascending order, with their probabilities."""

    def __init__(self, variable: Variable, probabilities: Floats, logs: Floats) -> None:
        if (intervals := variable.numeric_states) is None:
            raise UndefinedStatistic(
                f"the states of {variable.name} are not numeric; give it `edges` or `values`"
            )
        possible = np.flatnonzero(logs > -math.inf).tolist()
        self._indices = sorted(possible, key=intervals.items.__getitem__)
        self._intervals: list[Interval] = [intervals.items[index] for index in self._indices]
        self._variable, self._weights = variable, probabilities[self._indices]

    def compute_mean_and_sd(self) -> tuple[float, float]:
        for rank in range(len(self._intervals)):
            self._require_bounded(rank, "the mean and sd")
        midpoints = np.array([interval.midpoint for interval in self._intervals])
        half_widths = np.array([upper / 2 - lower / 2 for lower, upper, *_ in self._intervals])
        mean, sd = compute_mean_and_sd(self._weights, midpoints, half_widths / math.sqrt(3))
        return float(mean), float(sd)

    def compute_cdf(self, x: float) -> float:
        if not isinstance(x, Real) or math.isnan(x):
            raise EvidenceError(f"x must be a number, got {x!r}")
        fractions = []
        for rank, (lower, upper, *_) in enumerate(self._intervals):
            if lower < x < upper:
                self._require_bounded(rank, f"the CDF at {x}")
            fractions.append((x - lower) / (upper - lower) if lower < x < upper else x >= upper)
        return 1.0 if min(fractions) == 1 else min(math.fsum(self._weights * fractions), 1.0)

    def compute_quantile(self, q: float) -> float:
        if not isinstance(q, Real) or not 0 <= q <= 1:
            raise EvidenceError(f"q must be a number from 0 to 1, got {q!r}")
        totals, last = np.cumsum(self._weights), len(self._weights) - 1
        rank = min(int(np.searchsorted(totals, q * (1 - _ROUNDING_ERROR))), last)
        rank = last if q == 1 else rank
        lower, upper, *_ = self._intervals[rank]
        is_at_upper = q == 1 or (q > 0 and totals[rank] <= q * (1 + _ROUNDING_ERROR))
        if (q == 0 or is_at_upper) and math.isfinite(edge := upper if is_at_upper else lower):
            return edge
        self._require_bounded(rank, f"the {q} quantile")
        fraction = (q - (totals[rank - 1] if rank else 0.0)) / self._weights[rank]
        return float(lower + fraction * (upper - lower))

    def _require_bounded(self, rank: int, statistic: str) -> None:
        if not math.isfinite((interval := self._intervals[rank]).midpoint):
            state = self._variable.states[self._indices[rank]]
            raise UndefinedStatistic(
                f"{statistic} of {self._variable.name} cannot be computed, because its state"
                f" {state!r} is possible and has an infinite end: {interval};"
                " give it finite `edges`"
            )


def compute_mean_and_sd(weights: Floats, means: Floats, sds: Floats) -> tuple[Floats, Floats]:
    """Of mixtures with their components along the first axis. `hypot` avoids overflow."""
    mean = (weights * means).sum(axis=0)
    halves = means / 2 - mean / 2  # whole deviations could overflow
    halves -= (weights * halves).sum(axis=0)  # the rounding of a large mean is not variance
    return mean, 2 * np.hypot.reduce(np.sqrt(weights) * np.hypot(sds / 2, halves), axis=0)


def compute_mixture_cdf(weights: Floats, means: Floats, sds: Floats, x: float) -> float:
    """Of a normal mixture. A component whose sd is 0 is a point."""
    if not isinstance(x, Real) or math.isnan(x):
        raise EvidenceError(f"x must be a number, got {x!r}")
    components = zip(weights.tolist(), means.tolist(), sds.tolist(), strict=True)
    terms = (
        weight * (math.erfc((mean - x) / (sd * math.sqrt(2))) / 2 if sd else x >= mean)
        for weight, mean, sd in components
    )
    return min(math.fsum(terms), 1.0)


def compute_mixture_pdf(log_weights: Floats, means: Floats, sds: Floats, x: float) -> float:
    """Of a normal mixture. It is infinite at a possible component whose sd is 0."""
    if not isinstance(x, Real) or math.isnan(x):
        raise EvidenceError(f"x must be a number, got {x!r}")
    is_dense = sds > 0
    if (~is_dense & (means == x) & (log_weights > -np.inf)).any():
        return math.inf
    with np.errstate(over="ignore", under="ignore"):
        scores = (float(x) - means[is_dense]) / sds[is_dense]
        logs = log_weights[is_dense] - 0.5 * scores**2 - np.log(sds[is_dense])
        return float(np.exp(logs).sum() / math.sqrt(math.tau))


def compute_mixture_quantile(weights: Floats, means: Floats, sds: Floats, q: float) -> float:
    """By bisection between the components' own quantiles."""
    from statistics import NormalDist

    if not isinstance(q, Real) or not 0 < q < 1:
        raise EvidenceError(f"q must be a number between 0 and 1, got {q!r}")

    def is_reached(x: float) -> bool:
        if q <= 0.5:
            return compute_mixture_cdf(weights, means, sds, x) >= q
        # The CDF is precise only in the lower tail. Mirrored, it must exclude a point mass at x.
        is_above = (sds > 0) | (means != x)
        return compute_mixture_cdf(weights * is_above, -means, sds, -x) <= 1 - q

    bounds = (means + sds * NormalDist().inv_cdf(q))[weights > 0]
    lower, upper = float(bounds.min()), float(bounds.max())
    if is_reached(lower):
        return lower
    while lower < (middle := lower / 2 + upper / 2) < upper:
        lower, upper = (lower, middle) if is_reached(middle) else (middle, upper)
    return upper
