"""Running sums over batches of weighted particles, and the estimates and bounds that they give.

Standard errors come from the variation between batches, by the delta method. The bounds assume
only that weights are independent, unbiased and between 0 and the upper bound. They hold at any
stopping time.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.anytime.sampler import Batch
from sepset.runtime.array_types import Array

BOUND_PROBABILITY = 0.975  # of each side, so that both hold with probability 0.95

_NORMAL_QUANTILE = 1.959964  # at BOUND_PROBABILITY
_STREAM_COUNT = 2  # the lower bound is the better of those with and without resampling
_BETS = np.array([0.9, *(0.5 ** np.arange(1, 12))])
_BET_PENALTIES = -np.log1p(-_BETS) - _BETS
_DEAD_BATCH_WEIGHT = 1e-9  # a batch with no positive weight matters only if all are like that


class SampleSums(NamedTuple):
    """Sums over batches. w is a batch's mean weight over exp(`log_scale`), and f its marginals."""

    log_upper: float  # of the weights
    resamples: bool
    split_count: int = 0  # the proposal's buckets that have several mini-buckets
    local_log_gap: float = 0.0  # the part of the bound's gap that is in unusually loose buckets
    log_scale: float = -math.inf  # relative to `log_upper`
    batch_count: int = 0
    particle_count: int = 0
    weight: float = 0.0  # Σ w
    square: float = 0.0  # Σ w²
    independent_square: float = 0.0  # Σ w², over the particles unless they were resampled
    family_square: float = 0.0  # Σ w², over the families of particles with one first ancestor
    live_count: float = 0.0  # of batches with w > 0
    marginal_sums: Array | float = 0.0  # rows Σ w f, Σ w² f, Σ w² f² and, over live batches, Σ f

    def with_batch(self, batch: Batch) -> "SampleSums":
        log_scale = max(self.log_scale, float(batch.log_weights.max()))
        offset = log_scale if log_scale > -math.inf else 0.0
        with np.errstate(under="ignore"):
            weights, decay = np.exp(batch.log_weights - offset), math.exp(self.log_scale - offset)
            weight, marginals = float(weights.mean()), batch.marginals
            square = weight * weight
            independent_square = square if self.resamples else float(np.square(weights).sum())
            live_count = 1.0 if batch.log_weights.max() > -math.inf else _DEAD_BATCH_WEIGHT
            terms = np.multiply.outer([weight, square, square, live_count], marginals)
            terms[2] *= marginals
            terms += np.array([[decay], [decay**2], [decay**2], [1.0]]) * self.marginal_sums
        return self._replace(
            log_scale=log_scale,
            batch_count=self.batch_count + 1,
            particle_count=self.particle_count + len(weights),
            weight=decay * self.weight + weight,
            square=decay**2 * self.square + square,
            independent_square=decay**2 * self.independent_square + independent_square,
            family_square=decay**2 * self.family_square + square / batch.effective_count,
            live_count=self.live_count + live_count,
            marginal_sums=terms,
        )

    @property
    def effective_batch_count(self) -> float:
        return self.weight**2 / self.square if self.weight else 0.0

    @property
    def effective_sample_size(self) -> float:
        return self.weight**2 / self.family_square if self.weight else 0.0

    @property
    def log_mean(self) -> float:
        """The logarithm of an unbiased estimate of the partition function."""
        if not self.weight:
            return -math.inf
        return self.log_upper + self.log_scale + math.log(self.weight / self.batch_count)

    def compute_log_mean_error(self) -> float:
        """The standard error of `log_mean`, for at least two batches."""
        relative_variance = max(self.batch_count / self.effective_batch_count - 1.0, 0.0)
        unseen = 1.0 / self.effective_sample_size
        return math.sqrt(relative_variance / (self.batch_count - 1) + unseen**2)

    def compute_log_lower(self) -> float:
        """A lower bound on the log partition function, by betting or by Markov's inequality.

        The capital Π (1 + bet × (w / Z - 1)) is a martingale, so it is rarely large (Waudby-Smith
        and Ramdas, 2024). Its logarithm is at least a quadratic in 1 / Z (Fan et al., 2015).
        """
        if not self.weight:
            return -math.inf
        threshold = math.log(_STREAM_COUNT * (len(_BETS) + 1) / (1 - BOUND_PROBABILITY))
        count = self.batch_count if self.resamples else self.particle_count
        mean = self.weight / self.batch_count
        ratio = _find_least_root(
            _BET_PENALTIES * self.independent_square / mean**2,
            (_BETS + 2 * _BET_PENALTIES) * count,
            (_BETS + _BET_PENALTIES) * count + threshold,
        )
        return self.log_mean - min(math.log(ratio), threshold)

    def compute_log_upper(self) -> float:
        """An empirical Bernstein bound, from the capital Π (1 + bet × (Z - w) / upper bound)."""
        if not self.batch_count:
            return self.log_upper
        threshold = math.log(len(_BETS) / (1 - BOUND_PROBABILITY))
        count = self.batch_count if self.resamples else self.particle_count
        total = count * math.exp(self.log_mean - self.log_upper)
        square_total = self.independent_square * math.exp(2 * self.log_scale)
        fraction = _find_least_root(
            _BET_PENALTIES * count,
            _BETS * count + 2 * _BET_PENALTIES * total,
            _BETS * total + _BET_PENALTIES * square_total + threshold,
        )
        return self.log_upper + min(math.log(fraction), 0.0)

    def estimate_marginals(self) -> Array:
        """Rows of estimates, standard errors, and the lower and upper ends of 95% intervals.

        The unweighted mean of the batches is biased but far less noisy. Estimates are shrunk
        towards it by the James-Stein rule, by at most one standard error (Efron and Morris, 1972).
        Intervals are around the weighted mean.
        """
        assert isinstance(self.marginal_sums, np.ndarray)
        weighted, linear, quadratic, unweighted = self.marginal_sums
        unweighted = unweighted / self.live_count
        degrees = self.effective_batch_count - 1.0
        if degrees < 1.0:
            return describe_unreliable(unweighted)
        means = weighted / self.weight
        deviations = np.maximum(quadratic - 2 * means * linear + means**2 * self.square, 0.0)
        variances = deviations / self.square / degrees
        # One more effective sample could differ from all that were seen.
        errors = np.sqrt(variances + (_NORMAL_QUANTILE / self.effective_sample_size) ** 2)
        noise = variances.sum() * (1.0 - self.effective_batch_count / self.batch_count)
        shifts = unweighted - means
        shrinkage = min(max(noise, 0.0) / (np.square(shifts).sum() + 1e-300), 1.0)
        shifts *= shrinkage
        # Student's quantile, to first order in 1 / degrees.
        margins = errors * _NORMAL_QUANTILE * (1.0 + (_NORMAL_QUANTILE**2 + 1) / (4 * degrees))
        return np.array(
            [means + np.clip(shifts, -errors, errors), errors, means - margins, means + margins]
        )


def describe_unreliable(means: Array) -> Array:
    """The rows of `estimate_marginals` for means that could be anywhere from 0 to 1."""
    errors = np.maximum(means, 1.0 - means) / 2
    return np.array([means, errors, np.zeros_like(means), np.ones_like(means)])


def _find_least_root(quadratic: Array, linear: Array, constant: Array) -> float:
    """The least x with quadratic × x² - linear × x + constant = 0 for some element, or inf."""
    discriminants = linear**2 - 4 * quadratic * constant
    roots = 2 * constant / (linear + np.sqrt(np.abs(discriminants)))
    return float(roots.min(initial=math.inf, where=discriminants >= 0))
