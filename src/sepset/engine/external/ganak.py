"""Likelihoods and marginals of mostly deterministic models, by Ganak's weighted model counting."""

import math
import sys

import numpy as np

from sepset.engine.bounds.ordered_model import build_unordered_model
from sepset.engine.external import worker
from sepset.engine.external.cnf import WeightedFormula
from sepset.engine.external.potentials import list_normalised_potentials
from sepset.engine.external.process import Reply, can_run, run_in_child
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.records import UNIT_TABLE, Task
from sepset.engine.kernels.scaling import MIN_SAFE_VALUE
from sepset.engine.planning.plan import ExecutionPlan
from sepset.engine.query import Query
from sepset.engine.results import RunOutcome
from sepset.runtime.array_types import Array
from sepset.runtime.parallel import map_locally
from sepset.support.progress import track_progress

_MIN_CONSTRAINT_FRACTION = 0.75  # of the tables over several variables, those with a zero
_MAX_ENTRIES, _MAX_STATE_PAIRS = 4e6, 1e6  # encoding more would take minutes
_MIN_LOG_WEIGHT = math.log(sys.float_info.min)
_MIN_LOG_OUTPUT = math.log(MIN_SAFE_VALUE)  # a smaller probability is written as its logarithm
_TOLERANCE = 1e-9  # between a total and the sum of its parts, in the log domain
_NO_LITERAL = 0


def is_suitable(plan: ExecutionPlan) -> bool:
    """Whether Ganak is installed, and the query has enough determinism for it to have a chance."""
    query, (variables, tables, *_) = plan.query, plan.arrays
    inputs = tables[UNIT_TABLE + 1 : plan.input_table_count]
    has_zero = query.graph.arrays.factors["has_zero"][inputs["factor"][inputs["arity"] > 1]]
    return bool(
        query.task in (Task.PARTITION_FUNCTION, Task.MARGINALS)
        and has_zero.sum() > _MIN_CONSTRAINT_FRACTION * len(has_zero)
        and inputs["size"].sum() <= _MAX_ENTRIES
        and np.square(variables["size"], dtype=float).sum() <= _MAX_STATE_PAIRS
        and can_run("pyganak", plan.limits, plan.limits.work)
    )


def run_counts(query: Query, output: Array) -> RunOutcome | None:
    """Answer `query`. None means that Ganak exceeded a limit or failed a check."""
    model, limits = build_unordered_model(query), query.limits
    potentials, log_constant = list_normalised_potentials(model) if model else ([], -math.inf)
    if model is None or log_constant == -math.inf:
        return RunOutcome(-math.inf, has_log_entries=False)
    tables = {id(table): table for _, table in potentials}.values()
    if any(table.min(where=table > -np.inf, initial=0) < _MIN_LOG_WEIGHT for table in tables):
        return None
    formula = WeightedFormula(model.sizes.tolist(), potentials)
    targets = np.flatnonzero(query.is_target[model.model_indices]).tolist()
    literal_groups = [formula.state_literals[target] for target in targets]

    with track_progress("Counting models", 1 + len(targets)) as report_progress:
        # The first count gets only its share, so a query with too many counts is refused early.
        share = limits.work / (1 + sum(map(len, literal_groups)))
        total = _count(formula, limits.max_memory, share, [_NO_LITERAL])
        if total is None or not total.result[0] <= _bound_log_count(model.sizes.tolist()):
            return None
        (log_total,) = total.result
        if log_total == -math.inf:
            return RunOutcome(-math.inf, has_log_entries=False)
        report_progress(1)

        thread_count, remaining_work = limits.thread_count, limits.work - total.work
        log_marginals = []

        def count_states(literals: list[int]) -> Reply | None:
            return _count(formula, limits.max_memory / thread_count, remaining_work, literals)

        for reply in map_locally(count_states, literal_groups, limits, thread_count):
            if reply is None or not abs(np.logaddexp.reduce(reply.result) - log_total) < _TOLERANCE:
                return None
            log_marginals.append(np.minimum(np.array(reply.result) - log_total, 0.0))
            remaining_work -= reply.work
            report_progress(1)

    has_log_entries = query.task == Task.MARGINALS and _write_marginals(
        query, model, dict(zip(targets, log_marginals, strict=True)), output
    )
    return RunOutcome(log_total + log_constant, has_log_entries)


def _count(
    formula: WeightedFormula, max_memory: float, max_work: float, literals: list[int]
) -> Reply | None:
    arguments = (formula.variable_count, formula.clauses, formula.weights, literals)
    return run_in_child(worker.count_models, arguments, max_memory, max_work)


def _bound_log_count(cardinalities: list[int]) -> float:
    """No weight exceeds 1, so no count exceeds the number of assignments."""
    return math.fsum(map(math.log, cardinalities)) + _TOLERANCE


def _write_marginals(
    query: Query, model: OrderedModel, log_marginals: dict[int, Array], output: Array
) -> bool:
    """Fill the output of Task.MARGINALS, and return whether it has log entries."""
    offsets = query.graph.state_offsets[:-1]
    fixed_states = np.where(query.observed >= 0, query.observed, model.fixed_states)
    output[(offsets + fixed_states)[query.is_target & (fixed_states >= 0)]] = 1.0
    for target, values in log_marginals.items():
        states = model.states[model.state_offsets[target] : model.state_offsets[target + 1]]
        is_tiny = (values > -np.inf) & (values < _MIN_LOG_OUTPUT)
        with np.errstate(under="ignore"):
            entries = np.where(is_tiny, values, np.exp(values))
        output[offsets[model.model_indices[target]] + states] = entries
    return bool((output < 0).any())
