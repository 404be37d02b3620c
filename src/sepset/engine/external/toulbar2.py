"""The most probable explanation by toulbar2, a solver for cost function networks."""

import math

import numpy as np

from sepset.engine.bounds.ordered_model import build_unordered_model
from sepset.engine.external import worker
from sepset.engine.external.potentials import list_normalised_potentials
from sepset.engine.external.process import can_run, run_in_child
from sepset.engine.query import Query
from sepset.runtime.array_types import Array
from sepset.runtime.limits import Limits

_MAX_TOTAL_COST = 2.0**52  # whole costs up to here are exact as doubles
_MAX_ROUNDING_ERROR = 1e-7  # in the log value of an assignment, in the worst case
_MAX_ENTRIES = 2e7


def is_available(limits: Limits, work: float) -> bool:
    return can_run("pytoulbar2", limits, work)


def solve_mpe(query: Query, work: float, incumbent: Array | None = None) -> Array | None:
    """Each variable's state in a proved maximum, which is `incumbent` unless that is beaten.

    `query` sums over no variable. None means that toulbar2 exceeded a limit, found no possible
    assignment or failed a check.
    """
    model = build_unordered_model(query)
    if model is None or len(model.log_values) > _MAX_ENTRIES:
        return None
    potentials, log_constant = list_normalised_potentials(model)

    def compute_log_value(ranks: list[int]) -> float:
        entries = (table[*[ranks[variable] for variable in scope]] for scope, table in potentials)
        return log_constant + math.fsum(entries)

    incumbent_value = -math.inf
    if incumbent is not None:
        is_chosen = model.states == incumbent[model.model_indices].repeat(model.sizes)
        ranks = np.flatnonzero(is_chosen) - model.state_offsets[:-1]
        incumbent_value = compute_log_value(ranks.tolist())

    # An entry that alone costs more than the incumbent is in no better assignment.
    max_cost = log_constant - incumbent_value + _MAX_ROUNDING_ERROR
    costs = [np.where(-table < max_cost, -table, np.inf) for _, table in potentials]
    total_cost = sum(cost.max(where=cost < np.inf, initial=0) for cost in costs)
    scale = _MAX_TOTAL_COST / (total_cost + 1)
    if log_constant == -math.inf or len(costs) / scale > _MAX_ROUNDING_ERROR:
        return None
    functions = [
        (scope, np.rint(scale * cost).ravel().tolist())
        for (scope, _), cost in zip(potentials, costs, strict=True)
    ]
    upper_bound = math.ceil(scale * min(max_cost, total_cost)) + len(costs) + 1
    arguments = (model.sizes.tolist(), functions, upper_bound)
    reply = run_in_child(worker.minimise_costs, arguments, query.limits.max_memory, work)
    if reply is None or reply.result is None:
        return None

    log_value = compute_log_value(reply.result)
    if log_value == -math.inf or log_value < incumbent_value - _MAX_ROUNDING_ERROR:
        return None
    if log_value <= incumbent_value:
        return incumbent
    return model.decode(np.array(reply.result))
