"""Naive Bayes, Chow-Liu trees (1968) and TAN (Friedman, Geiger and Goldszmidt, 1997)."""

import math

import numpy as np

from sepset.learning.constraints import Graph
from sepset.learning.scores import FamilyScorer


def build_naive_bayes(variable_count: int, target: int) -> Graph:
    return [() if variable == target else (target,) for variable in range(variable_count)]


def find_chow_liu_tree(scorer: FamilyScorer, base: Graph, members: list[int]) -> Graph:
    """Add the maximum-likelihood tree over `members`, which have equal parents, to `base`.

    The first member is the root. An arc's gain is a conditional mutual information, which is
    symmetric, so Prim's algorithm (1957) applies. Gaussians cannot have discrete children, so they
    join after the discrete members.
    """
    graph = list(base)
    best_gains, best_parents = np.full(len(base), -math.inf), np.zeros(len(base), np.int64)

    def grow_tree(last_added: int | None, pending: list[int]) -> None:
        is_pending = np.zeros(len(base), np.bool_)
        is_pending[pending] = True
        while is_pending.any():
            if last_added is not None:
                gains = scorer.score_family(last_added, base[last_added]).gains
                is_better = is_pending & (gains > best_gains + scorer.tolerance)
                best_gains[is_better], best_parents[is_better] = gains[is_better], last_added
            last_added = int((best_gains >= best_gains.max() - scorer.tolerance).argmax())
            graph[last_added] = tuple(sorted((*base[last_added], int(best_parents[last_added]))))
            is_pending[last_added], best_gains[last_added] = False, -math.inf

    discrete = [member for member in members if not scorer.is_gaussian[member]]
    gaussians = [member for member in members if scorer.is_gaussian[member]]
    if first := discrete or gaussians:
        grow_tree(first[0], first[1:])
    if discrete:
        for child in gaussians:
            gains = scorer.score_family(child, base[child]).gains[discrete]
            best_gains[child], best_parents[child] = gains.max(), discrete[gains.argmax()]
        grow_tree(None, gaussians)
    return graph
