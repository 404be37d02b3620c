"""The stable PC algorithm (Colombo and Maathuis, 2014), with the max-p rule (Ramsey, 2016)."""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from sepset.graph.biconnected import find_biconnected_components
from sepset.graph.equivalence import Arc
from sepset.learning.constraints import Constraints, Graph, VariableSet
from sepset.learning.independence_tests import IndependenceTester, Neighbourhood
from sepset.runtime.array_types import Array

_MAX_EXHAUSTIVE_SET_SIZE = 2  # larger sets are tried only on pairs that no smaller set separates
_MIN_COLLIDER_LOG_RATIO = math.log(5)  # of p-values; Meek's rules propagate a false collider
_MIN_WEIGHT_PER_ENTRY = 2.0  # on average, in a CPT with several parents

_TestResults = dict[VariableSet, float]  # of one pair: the log p-value for each conditioning set


def find_pc_graph(
    tester: IndependenceTester, constraints: Constraints, significance: float
) -> Graph:
    """A DAG that satisfies `constraints`, even if the tests contradict one another."""
    threshold = math.log(significance)
    is_adjacent, max_set_size = _find_skeleton(tester, constraints, threshold)
    p_values = tester.max_log_p_values
    edges = [(first, second) for first, second in np.argwhere(np.triu(is_adjacent)).tolist()]
    pdag = constraints.build_pdag(sorted(edges, key=p_values.__getitem__))
    neighbours = _list_neighbours(is_adjacent)
    # The skeleton's sets omit one neighbour, the tested one, so these may have one more member.
    results = _test_unshielded_pairs(
        tester, neighbours, min(max_set_size + 1, constraints.max_parents), threshold
    )
    for _, first, second, child in sorted(_find_colliders(neighbours, results)):
        if _allows_parents(child, pdag.parents[child] | {first, second}, constraints, tester):
            pdag.orient_edges([first, second], child)  # unless a stronger collider contradicts it
    pdag.apply_meek_rules()
    return [
        _select_parents(
            child, sorted(parents, key=p_values[child].__getitem__), constraints, tester
        )
        for child, parents in enumerate(pdag.extend_to_dag())
    ]


def _find_skeleton(
    tester: IndependenceTester, constraints: Constraints, threshold: float
) -> tuple[Array, int]:
    """The adjacency matrix, and the size of the largest conditioning sets that were tried."""
    is_required = np.zeros_like(constraints.is_fixed)
    for child, parents in enumerate(constraints.required):
        if parents:
            is_required[child, parents] = is_required[parents, child] = True
    is_pending = ~(is_required | (constraints.is_fixed & constraints.is_fixed.T))
    np.fill_diagonal(is_pending, val=False)
    size, later_neighbours = 0, _list_neighbours(np.triu(is_pending))
    groups = [Neighbourhood(index, (), others) for index, others in enumerate(later_neighbours)]
    while True:
        tester.update_max_p_values(groups, size, threshold)
        is_pending &= tester.max_log_p_values <= threshold
        if size == 0:
            for duplicates in tester.find_duplicates():
                _detach_duplicates(duplicates, is_pending, is_required)
            marginal_log_p_values = np.where(is_pending, tester.max_log_p_values, 0.0)
        is_adjacent = is_pending | is_required
        groups = [
            Neighbourhood(variable, pool, [other for other in pool if is_pending[variable, other]])
            for variable, pool in _list_pools(tester, _list_neighbours(is_adjacent))
            if len(pool) > size + 1
        ]
        groups = [group for group in groups if tester.is_testable(group, size + 1)]
        if not groups or size == constraints.max_parents:
            _join_components(is_adjacent, marginal_log_p_values, threshold)
            return is_adjacent, size
        size += 1


def _detach_duplicates(duplicates: Sequence[int], is_pending: Array, is_required: Array) -> None:
    """Join each copy to one original alone, since each would separate the other from the rest."""
    original = max(
        duplicates, key=lambda index: (is_required[index].any(), is_pending[index].sum())
    )
    for copy in duplicates:
        if is_pending[original, copy] or is_required[original, copy]:
            is_shared = is_pending[original] | is_required[original]
            is_pending[copy, is_shared] = is_pending[is_shared, copy] = False


def _join_components(is_adjacent: Array, marginal_log_p_values: Array, threshold: float) -> None:
    """Restore the strongest edges between dependent components, by Kruskal's algorithm (1956).

    Variables without a path are independent, so such a dependence shows that a conditional test
    lacked power. The threshold has the Bonferroni correction for the number of pairs.
    """
    labels = np.arange(len(is_adjacent))
    for first, second in np.argwhere(np.triu(is_adjacent)).tolist():
        labels[labels == labels[second]] = labels[first]
    threshold -= math.log(max(math.comb(len(labels), 2), 1))
    is_candidate = (marginal_log_p_values <= threshold) & (labels[:, None] < labels)
    order = marginal_log_p_values[is_candidate].argsort(kind="stable")
    for first, second in np.argwhere(is_candidate)[order].tolist():
        if labels[first] != labels[second]:
            labels[labels == labels[second]] = labels[first]
            is_adjacent[first, second] = is_adjacent[second, first] = True


def _list_neighbours(is_adjacent: Array) -> list[list[int]]:
    return [row.nonzero()[0].tolist() for row in is_adjacent]


def _list_pools(
    tester: IndependenceTester, neighbours: Sequence[Sequence[int]]
) -> Iterator[tuple[int, list[int]]]:
    """Each variable with its neighbours in each biconnected component.

    A minimal separator lies on paths between its pair, so it never spans two such components.
    """
    if tester.needs_all_parents:
        yield from ((variable, list(pool)) for variable, pool in enumerate(neighbours))
        return
    for component in find_biconnected_components(neighbours):
        for variable in sorted(component):
            yield variable, [other for other in neighbours[variable] if other in component]


def _test_unshielded_pairs(
    tester: IndependenceTester,
    neighbours: Sequence[Sequence[int]],
    max_set_size: int,
    threshold: float,
) -> dict[Arc, _TestResults]:
    """Test the pairs at distance 2, given subsets of the neighbours of either variable."""
    groups = []
    for variable, pool in _list_pools(tester, neighbours):
        reached = {other for middle in pool for other in neighbours[middle]}
        groups.append(Neighbourhood(variable, pool, list(reached.difference(pool, [variable]))))
    results: dict[Arc, _TestResults] = defaultdict(dict)
    is_separated = np.zeros((len(neighbours), len(neighbours)), np.bool_)
    sizes = range(min(max_set_size, _MAX_EXHAUSTIVE_SET_SIZE) + 1)
    while sizes[-1] <= max_set_size and (groups := [group for group in groups if group.candidates]):
        for sets, log_p_values in tester.run_tests(groups, sizes):
            indices, others = np.nonzero(~np.isnan(log_p_values))
            values = log_p_values[indices, others].tolist()
            for index, other, value in zip(indices.tolist(), others.tolist(), values, strict=True):
                variable = sets[index][-1]
                pair = (variable, other) if variable < other else (other, variable)
                results[pair][sets[index][:-1]] = value
                if value > threshold:
                    is_separated[variable, other] = is_separated[other, variable] = True
        sizes = range(sizes.stop, sizes.stop + 1)
        groups = [
            Neighbourhood(
                variable, pool, [other for other in candidates if not is_separated[variable, other]]
            )
            for variable, pool, candidates in groups
            if len(pool) >= sizes.start
        ]
    return results


def _find_colliders(
    neighbours: Sequence[Sequence[int]], results: dict[Arc, _TestResults]
) -> Iterator[tuple[float, int, int, int]]:
    """Yield (log p-value ratio, first, second, child) for each v-structure; lowest is strongest.

    The ratio is of the pair's highest p-value given the child to its highest without the child.
    """
    for child, others in enumerate(neighbours):
        for pair in itertools.combinations(others, 2):
            max_with = max_without = -math.inf
            for members, value in results.get(pair, {}).items():
                if child in members:
                    max_with = max(max_with, value)
                else:
                    max_without = max(max_without, value)
            if max_with < max_without - _MIN_COLLIDER_LOG_RATIO:
                yield max_with - max_without, *pair, child


def _select_parents(
    child: int, candidates: Sequence[int], constraints: Constraints, tester: IndependenceTester
) -> VariableSet:
    """The required parents, then the allowed `candidates` in order while they fit the limits."""
    parents = list(constraints.required[child])
    for parent in candidates:
        is_allowed = not constraints.is_fixed[child, parent]
        if is_allowed and _allows_parents(child, [*parents, parent], constraints, tester):
            parents.append(parent)
    return tuple(sorted(parents))


def _allows_parents(
    child: int, parents: Collection[int], constraints: Constraints, tester: IndependenceTester
) -> bool:
    """Whether the CPT is within the limits, and the rows suffice to estimate it."""
    table_size, observed_size = tester.state_counts[child], tester.observed_state_counts[child]
    for parent in parents:
        table_size *= tester.state_counts[parent]
        observed_size *= tester.observed_state_counts[parent]
    has_support = len(parents) == 1 or observed_size * _MIN_WEIGHT_PER_ENTRY <= tester.total_weight
    return (
        has_support
        and len(parents) <= constraints.max_parents
        and table_size <= tester.max_table_size
    )
