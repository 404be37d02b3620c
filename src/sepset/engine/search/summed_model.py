"""Turns marginal MAP into MPE, where the summed variables are cheap to eliminate first."""

from typing import NamedTuple

import numpy as np

from sepset.engine.bounds.mini_buckets import compute_bound, plan_mini_buckets
from sepset.engine.bounds.ordered_model import build_ordered_model
from sepset.engine.factor_graph import FactorGraph, Potential
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.records import NONE, Task
from sepset.engine.query import EncodedEvidence, Query
from sepset.engine.results import Solution

_MAX_BUCKET_SIZE = 2**12  # beyond which the tables that are left make simplification slow
_MEMORY_FRACTION = 0.25  # of the limit, as the MPE query copies the tables


class SummedModel(NamedTuple):
    """An MPE query whose assignments have the values of those of a marginal MAP query."""

    query: Query
    model: OrderedModel

    def expand(self, solution: Solution) -> Solution:
        """The solution of the marginal MAP query that `solution` stands for."""
        assignment = np.append(np.zeros(self.model.summed_count, np.int64), solution.states[1:])
        return Solution(solution.log_value, self.model.decode(assignment))


def eliminate_sums(query: Query) -> SummedModel | None:
    """Sum out all that is not a target, or return None if that takes large tables."""
    if (model := build_ordered_model(query, trial_count=1)) is None:
        return None
    plan, summed_count = plan_mini_buckets(model, _MAX_BUCKET_SIZE), model.summed_count
    is_split = plan.first_messages[summed_count] - plan.first_messages[0] > summed_count
    if is_split or not query.limits.allows(plan.memory / _MEMORY_FRACTION, plan.work):
        return None
    log_values = compute_bound(model, plan).log_values

    # Variable 0 has one state, and holds the constant. The maximised variables follow it.
    tables = plan.tables[: plan.first_messages[summed_count]]
    log_constant = model.log_constant + log_values[tables["offset"][tables["bucket"] == NONE]].sum()
    potentials = [Potential([0], np.array([log_constant]))]
    scopes, kept = (plan.scopes - summed_count + 1).tolist(), tables["bucket"] >= summed_count
    for first, arity, offset, size in tables[kept][
        ["first_axis", "arity", "offset", "size"]
    ].tolist():
        potentials.append(
            Potential(scopes[first : first + arity], log_values[offset : offset + size])
        )
    graph = FactorGraph([1, *model.sizes[summed_count:]], [], is_directed=False)
    evidence = EncodedEvidence(graph.with_log_factors(potentials), graph.make_unobserved())
    return SummedModel(evidence.make_query(Task.MAP, query.limits, None), model)
