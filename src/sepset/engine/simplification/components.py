"""Solves the independent parts of a simplified model in parallel."""

import math
import operator
from collections.abc import Callable

import numpy as np

from sepset.engine.query import Query
from sepset.engine.results import Solution
from sepset.engine.simplification.simplified_model import SimplifiedModel
from sepset.runtime.limits import Limits
from sepset.runtime.parallel import map_in_order

_MAX_GROUP_COUNT, _MAX_THREAD_COUNT = 64, 4
_MIN_COMPONENT_SIZE = 8  # in variables; a smaller one joins another's group


def solve_components(
    simplified: SimplifiedModel, solve: Callable[[Query], list[Solution]], limits: Limits
) -> list[Solution] | None:
    """The model's best assignment, if any is possible, or None if the model does not split.

    `simplified` must have dropped its removed states, as a part keeps all its variables.
    Each group of components gets an equal share of the limits. The shares do not depend on the
    number of threads, so neither does the result.
    """
    roots = simplified.find_component_roots()
    is_large = np.bincount(roots) >= _MIN_COMPONENT_SIZE
    group_count = min(int(is_large.sum()), _MAX_GROUP_COUNT)
    if group_count < 2:
        return None
    masks = np.cumsum(is_large)[roots] % group_count == np.arange(group_count)[:, None]
    max_thread_count = min(group_count, _MAX_THREAD_COUNT)
    group_limits = limits.for_one_task()._replace(
        work=limits.work / group_count, memory=limits.max_memory / max_thread_count
    )
    parts = map(simplified.extract_components, masks)
    queries = (part.make_query()._replace(limits=group_limits) for part in parts)
    thread_count = min(limits.thread_count, max_thread_count)
    states, log_values = np.zeros(simplified.variable_count, np.int64), [simplified.log_upper_bound]
    results = map_in_order(operator.call, solve, queries, limits, thread_count)
    for solutions, mask in zip(results, masks, strict=True):
        if not solutions:
            return []
        states[mask] = solutions[0].states
        log_values.append(solutions[0].log_value)
    return [Solution(math.fsum(log_values), states)]
