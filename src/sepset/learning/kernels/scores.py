"""Scores families through a cache of the scores of variable sets."""

import math

import numpy as np

from sepset.learning.kernels.counts import count_slots
from sepset.learning.kernels.records import (
    NO_INDEX,
    TOTAL_SLOT,
    CountingData,
    RegressionData,
    ScoreCache,
)
from sepset.learning.kernels.regression import score_regression
from sepset.runtime.array_types import Array, Float64Array1D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def run_family_score(
    data: CountingData, cache: ScoreCache, child: int, parents: Int64Array1D, gains: Float64Array1D
) -> float:
    return score_family(CountingData(*data), ScoreCache(*cache), child, parents, gains)


@kernel()
def score_family(
    data: CountingData, cache: ScoreCache, child: int, parents: Array, gains: Array
) -> float:
    """Return the score of `child` given the sorted `parents`.

    `gains` receives the change of score if each other variable joins or leaves the parents.
    """
    if cache.node_count[0] + 2 * len(parents) + 1 > len(cache.scores):
        cache.node_count[0] = 0  # evicts everything
    family = cache.members[: len(parents) + 1]
    regression = RegressionData(*cache.regression)
    if regression.columns[child]:
        family[0] = child
        _copy_array(parents, family[1:])
        node = _find_node(cache, family)
        if math.isnan(cache.scores[node]):
            changes = cache.changes[node]
            cache.scores[node] = score_regression(
                regression, cache.penalty, child, parents, changes
            )
        _copy_array(cache.changes[node], gains)
        return float(cache.scores[node])
    position = 0
    for index in range(len(parents)):
        is_before = parents[index] < child
        family[index if is_before else index + 1] = parents[index]
        position += 1 if is_before else 0
    family[position] = child
    family_node, parents_node = _find_node(cache, family), _find_node(cache, parents)
    for node, members in ((family_node, family), (parents_node, parents)):
        if math.isnan(cache.scores[node]):
            counts = data.counts[: count_slots(data, members)]
            cache.scores[node] = _score_set(data, cache, members, counts, cache.changes[node])
    _subtract_arrays(cache.changes[family_node], cache.changes[parents_node], gains)
    gains[child] = -math.inf
    return float(cache.scores[family_node] - cache.scores[parents_node])


@kernel(vectorised=np.positive, inline=True)
def _copy_array(source: Array, result: Array) -> None:
    for index in range(len(result)):
        result[index] = source[index]


@kernel(vectorised=np.subtract, inline=True)
def _subtract_arrays(left: Array, right: Array, result: Array) -> None:
    for index in range(len(result)):
        result[index] = left[index] - right[index]


@kernel(inline=True)
def _find_node(cache: ScoreCache, members: Array) -> int:
    """Return the trie node of the sorted `members`, adding it if necessary."""
    node = 0 if cache.node_count[0] else _add_node(cache)
    for member in members:
        if cache.children[node, member] == NO_INDEX:
            cache.children[node, member] = _add_node(cache)
        node = int(cache.children[node, member])
    return node


@kernel(inline=True)
def _add_node(cache: ScoreCache) -> int:
    node = int(cache.node_count[0])
    cache.node_count[0] += 1
    cache.children[node] = NO_INDEX
    cache.scores[node] = math.nan
    return node


def _score_set_vectorised(
    data: CountingData, cache: ScoreCache, members: Array, counts: Array, changes: Array
) -> float:
    def score_entries(entry_counts: Array, table_sizes: Array | int) -> Array:
        terms, is_positive = np.zeros(entry_counts.shape), entry_counts > 0
        positive = entry_counts[is_positive]
        if cache.equivalent_sample_size:
            priors = np.broadcast_to(cache.equivalent_sample_size / table_sizes, terms.shape)
            lgamma = np.frompyfunc(math.lgamma, 1, 1)
            terms[is_positive] = lgamma(positive + priors[is_positive]) - lgamma(
                priors[is_positive]
            )
        else:
            terms[is_positive] = positive * np.log(positive)
        return terms

    size, offsets, totals = len(counts), data.slot_offsets, counts[:, TOTAL_SLOT]
    occupied, extended_sizes = counts[totals > 0], size * data.state_counts
    # A single-state variable has no slot, which `reduceat` cannot express.
    has_slots = data.state_counts > 1
    starts = offsets[:-1][has_slots]
    mode_counts = np.repeat(occupied[:, :1], len(changes), axis=1)
    mode_counts[:, has_slots] -= np.add.reduceat(occupied, starts, axis=1)
    slot_sizes = np.append(size, extended_sizes.repeat(data.state_counts - 1))
    slot_terms = score_entries(occupied, slot_sizes).sum(axis=0)
    changes[:] = score_entries(mode_counts, extended_sizes).sum(0) - cache.penalty * extended_sizes
    changes[has_slots] += np.add.reduceat(slot_terms, starts)
    outer_size = 1
    for member, state_count in zip(members, data.state_counts[members], strict=True):
        marginal = totals.reshape(outer_size, state_count, -1).sum(axis=1)
        changes[member] = score_entries(marginal, marginal.size).sum()
        changes[member] -= cache.penalty * marginal.size
        outer_size *= state_count
    score = float(slot_terms[TOTAL_SLOT]) - cache.penalty * size
    changes -= score
    return score


@kernel(vectorised=_score_set_vectorised)
def _score_set(
    data: CountingData, cache: ScoreCache, members: Array, counts: Array, changes: Array
) -> float:
    """Return the score of a set. `changes` receives the effect of toggling each variable."""
    size, state_counts, offsets = len(counts), data.state_counts, data.slot_offsets
    terms, sample_size = cache.entropy_terms, cache.equivalent_sample_size
    score = -cache.penalty * size
    for variable in range(len(changes)):
        changes[variable] = -cache.penalty * size * state_counts[variable]
    for configuration in range(size):
        row = counts[configuration]
        if row[TOTAL_SLOT] <= 0:
            continue
        score += _score_entry(row[TOTAL_SLOT], sample_size / size, terms)
        for variable in range(len(changes)):
            prior = sample_size / (size * state_counts[variable]) if sample_size else 0.0
            mode_count, change = row[TOTAL_SLOT], 0.0
            for slot in range(np.uint64(offsets[variable]), np.uint64(offsets[variable + 1])):
                mode_count -= row[slot]
                change += _score_entry(row[slot], prior, terms)
            changes[variable] += change + _score_entry(mode_count, prior, terms)
    stride = size
    for member in members:
        state_count = state_counts[member]
        stride //= state_count
        changes[member] = -cache.penalty * (size // state_count)
        for outer in range(0, size, stride * state_count):
            for first in range(outer, outer + stride):
                total = 0.0
                for state in range(state_count):
                    total += counts[first + state * stride, TOTAL_SLOT]
                changes[member] += _score_entry(total, sample_size * state_count / size, terms)
    for variable in range(len(changes)):
        changes[variable] -= score
    return float(score)


@kernel(inline=True)
def _score_entry(count: float, prior: float, entropy_terms: Array) -> float:
    if prior > 0:
        return math.lgamma(count + prior) - math.lgamma(prior) if count > 0 else 0.0
    if 0 <= count < len(entropy_terms) and int(count) == count:
        return float(entropy_terms[np.uint64(int(count))])
    return count * math.log(count) if count > 0 else 0.0
