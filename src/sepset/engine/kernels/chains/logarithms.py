"""The log-domain steps of the forward-backward algorithm, for entries that would underflow.

An entry of a message or posterior is 0 if its state is impossible. One below MIN_LINEAR is stored
as its logarithm, which is negative.
"""

import math

import numpy as np

from sepset.engine.kernels.chains.blocks import SOURCES
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

MIN_LINEAR = 1e-290
MIN_LOG = math.log(MIN_LINEAR)
MIN_ACCURATE = 1e-200  # entries below MIN_LINEAR are negligible beside a sum of this size
MIN_TOTAL = 1e-40  # a weighted message with a lower total is rescaled
_NEGLIGIBLE_LOG = -50.0  # of a term, relative to the largest of its sum


@kernel(inline=True)
def _read_log(entry: float) -> float:
    if entry > 0.0:
        return math.log(entry)
    return entry if entry < 0.0 else -np.inf


@kernel(inline=True)
def _encode_log(log_value: float) -> float:
    if log_value >= MIN_LOG:
        return math.exp(log_value)
    return log_value if log_value > -np.inf else 0.0


@kernel()
def weight_logs(logs: Array, source: Array, log_weights: Array, indices: Array) -> float:
    """Write the logs of the weighted message, and return their maximum."""
    maximum = -np.inf
    for index in range(len(logs)):
        state = indices[SOURCES, index]
        logs[index] = log_weights[state]
        if logs[index] > -np.inf:
            logs[index] += _read_log(source[state])
        maximum = max(maximum, logs[index])
    return maximum


@kernel()
def rescale(weighted: Array, logs: Array, log_scale: float) -> float:
    """Subtract `log_scale` from `logs`, write their exponentials, and return the sum of those."""
    total = 0.0
    for index in range(len(logs)):
        if logs[index] > -np.inf:
            logs[index] -= log_scale
        weighted[index] = max(_encode_log(logs[index]), 0.0)
        total += weighted[index]
    return total


def _recompute_small_arrays(
    product: Array, logs: Array, transposed_logs: Array, size: int, offset: int
) -> None:
    small = np.flatnonzero(product[: len(logs)] < MIN_ACCURATE)
    matrix = transposed_logs[offset : offset + len(logs) * size].reshape(-1, size)
    sums = np.logaddexp.reduce(matrix[small] + logs.reshape(-1, size)[small // size], axis=1)
    product[small] = [*map(_encode_log, sums.tolist())]


@kernel(vectorised=_recompute_small_arrays)
def recompute_small(
    product: Array, logs: Array, transposed_logs: Array, size: int, offset: int
) -> None:
    """Recompute the entries of `product` below MIN_ACCURATE from the weighted message's `logs`."""
    for target in range(len(logs)):
        if product[target] >= MIN_ACCURATE:
            continue
        sources, entries = logs[target - target % size :], transposed_logs[offset + target * size :]
        maximum, total = -np.inf, 0.0
        for source in range(size):
            term = sources[source] + entries[source]
            if term > maximum:
                maximum, total = term, total * math.exp(maximum - term) + 1.0
            elif term > maximum + _NEGLIGIBLE_LOG:
                total += math.exp(term - maximum)
        product[target] = _encode_log(maximum + math.log(total)) if total > 0.0 else 0.0


@kernel()
def _read_log_product(left: float, right: float) -> float:
    if left > 0.0 and left * right >= MIN_LINEAR:
        return math.log(left * right)
    return _read_log(left) + _read_log(right)


@kernel()
def combine_logs(posterior: Array, message: Array, log_weights: Array) -> None:
    """Multiply a prediction by its weights and its backward message, and normalise it."""
    maximum, total = -np.inf, 0.0
    for state in range(len(posterior)):
        posterior[state] = _read_log_product(posterior[state], message[state]) + log_weights[state]
        maximum = max(maximum, posterior[state])
    for state in range(len(posterior)):
        if posterior[state] > -np.inf:
            posterior[state] -= maximum
            total += math.exp(posterior[state])
    log_total = math.log(max(total, 1.0))
    for state in range(len(posterior)):
        posterior[state] = _encode_log(posterior[state] - log_total)


@kernel()
def normalise_small(
    posterior: Array, message: Array, log_weights: Array, product: Array, total: float
) -> None:
    """Divide `product` by `total`, and recompute from its factors each entry that underflowed."""
    log_total = math.log(total)
    for state in range(len(posterior)):
        if product[state] >= MIN_LINEAR:
            posterior[state] = product[state] / total
        elif log_weights[state] == -np.inf:
            posterior[state] = 0.0
        else:
            log_product = _read_log_product(posterior[state], message[state])
            posterior[state] = _encode_log(log_product + log_weights[state] - log_total)


@kernel()
def add_shares(counts: Array, log_row: Array, logs: Array, weight: float, total: float) -> None:
    """Divide `weight` among the terms `exp(log_row + logs)`, whose sum is the entry `total`."""
    log_total = _read_log(total)
    for index in range(len(logs)):
        log_share = log_row[index] + logs[index] - log_total
        if log_share > MIN_LOG:
            counts[index] += weight * math.exp(log_share)
