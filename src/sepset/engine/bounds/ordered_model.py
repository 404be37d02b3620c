"""Reduces a query to log tables over variables that are numbered in elimination order."""

import functools
import math

import numpy as np

from sepset.engine.factor_graph import FactorGraph, accumulate_offsets, concatenate_ranges
from sepset.engine.kernels.bounds.preparation import load_tables, search_order
from sepset.engine.kernels.bounds.records import BOUND_TABLE_DTYPE, OrderedModel
from sepset.engine.kernels.records import NONE, OrderSearch, Relevance, Role, Task
from sepset.engine.kernels.relevance import select_factors
from sepset.engine.planning.order_search import HEURISTIC_COUNT
from sepset.engine.planning.plan import ExecutionPlan, build_plan
from sepset.engine.query import Query
from sepset.runtime.array_types import Array
from sepset.runtime.jit import call_interruptibly, select_kernel

MAX_CLIQUE_TOTAL = 1e100  # a greedy order is abandoned here, as its time grows with the width

_MAX_ORDERING_STEPS = 4e8  # trials × variables × the square of a clique's size in bits
_LONG_ORDER_VARIABLES = 3000
_NO_PRIORITIES = np.empty(0, np.int64)
_REDUCTION_ONLY = OrderSearch(first_trial=0, trial_count=0, max_clique_total=0.0)


def build_ordered_model(
    query: Query,
    trial_count: int = HEURISTIC_COUNT,
    first_trial: int = 0,
    priorities: Array = _NO_PRIORITIES,
    max_clique_total: float | None = None,
) -> OrderedModel | None:
    """The model of a MAP or partition function query, or None if pruning refutes its evidence.

    The order is that of `priorities`, if any, or else the best of the greedy trials. If none stays
    below `max_clique_total`, variables are sorted by degree, and `width` is a lower bound.
    Its default falls as the model grows, so that the search takes a few seconds at most.
    Summed targets that the evidence does not depend on come first, children before parents.
    """
    plan = build_plan(query, _REDUCTION_ONLY)
    if plan is None:
        return None
    variables, tables, _, axes, *_ = plan.arrays
    barren = _mark_barren(plan)
    trial_count = 1 if len(priorities) else trial_count
    if max_clique_total is None:
        bit_count = math.sqrt(_MAX_ORDERING_STEPS / max(len(variables) * trial_count, 1))
        max_clique_total = 2.0 ** min(max(bit_count, 64), math.log2(MAX_CLIQUE_TOTAL))
    search = OrderSearch(first_trial, trial_count, max_clique_total)
    kernel = select_kernel(search_order, query.graph.interpreted_seconds * search.trial_count)
    if kernel is not search_order and len(variables) >= _LONG_ORDER_VARIABLES:
        kernel = functools.partial(call_interruptibly, kernel)
    order, total_clique_size, width = kernel(variables, tables, axes, priorities, search)
    if total_clique_size >= max_clique_total:
        keys = variables["reference_count"]
        if len(priorities):
            keys = priorities[variables["model_index"]]
        order = np.lexsort((keys, variables["stage"]))[len(barren) :]
    order = np.concatenate([barren, order[: len(variables) - len(barren)]])
    is_sweep = len(priorities) > 0 and not query.graph.is_directed
    return _load_model(plan, order, len(barren), width, total_clique_size, sorts_tables=is_sweep)


def build_unordered_model(query: Query) -> OrderedModel | None:
    """Like `build_ordered_model`, but the variables stay as they are, and no width is computed."""
    plan = build_plan(query, _REDUCTION_ONLY)
    return plan and _load_model(plan, np.arange(len(plan.arrays.variables)), 0, NONE, math.inf)


def rank_topologically(graph: FactorGraph) -> Array:
    """Each variable's index in a topological order of a directed graph."""
    ranks = np.arange(graph.variable_count)
    children = ranks.repeat(graph.arrays.factors["arity"][: len(ranks)])
    is_sorted = (graph.arrays.scopes[: len(children)] <= children).all()
    return ranks if is_sorted else np.argsort([*graph.list_parents()])


def _mark_barren(plan: ExecutionPlan) -> Array:
    """Exclude barren variables and their CPTs from ordering, and return them, children first."""
    query, (variables, tables, *_) = plan.query, plan.arrays
    graph = query.graph
    if query.task == Task.MAP or not graph.is_directed or not query.is_target.any():
        return np.empty(0, np.int64)
    is_relevant = select_kernel(select_factors, graph.interpreted_seconds / 10)(
        graph.arrays.factors,
        graph.arrays.scopes,
        query.observed,
        graph.make_mask(()),
        Relevance.TARGETS_AND_EVIDENCE,
    )
    tables["is_barren_cpt"][1:] = ~is_relevant[tables["factor"][1:]]
    barren = np.flatnonzero(~is_relevant[variables["model_index"]])
    variables["stage"][barren] = NONE
    return barren[np.argsort(-rank_topologically(graph)[variables["model_index"][barren]])]


def _load_model(
    plan: ExecutionPlan,
    order: Array,
    barren_count: int,
    width: int,
    total_clique_size: float,
    *,
    sorts_tables: bool = False,
) -> OrderedModel:
    graph = plan.query.graph
    variables, inputs, _, _, domain_sizes, domain_states = plan.arrays
    model_indices, sizes = variables["model_index"][order], variables["size"][order]
    ranks = np.full(graph.variable_count, NONE)
    ranks[model_indices] = np.arange(len(order))

    is_included = inputs["factor"] != NONE
    barren_cpts = np.flatnonzero(inputs["is_barren_cpt"])
    # The CPT of a barren variable with one remaining state holds only ones.
    is_included[barren_cpts] = ranks[inputs["factor"][barren_cpts]] != NONE
    indices = np.flatnonzero(is_included)
    if sorts_tables:  # so that neighbouring buckets break ties alike, and their splits line up
        arities = graph.arrays.factors["arity"]
        last_ranks = np.full(len(arities), NONE)
        np.maximum.at(
            last_ranks, np.arange(len(arities)).repeat(arities), ranks[graph.arrays.scopes]
        )
        indices = indices[np.argsort(last_ranks[inputs["factor"][indices]], kind="stable")]
    indices = indices[np.argsort(inputs["arity"][indices] == 0, kind="stable")]  # scalars last
    tables = np.zeros(len(indices), BOUND_TABLE_DTYPE)
    tables["arity"], tables["size"] = inputs["arity"][indices], inputs["size"][indices]
    first_axes, offsets = accumulate_offsets(tables["arity"]), accumulate_offsets(tables["size"])
    tables["first_axis"], tables["offset"] = first_axes[:-1], offsets[:-1]
    for field in ("source", "parent", "first_member", "next_member"):
        tables[field] = NONE
    scopes, strides = np.empty((2, first_axes[-1]), np.int64)
    log_values = np.empty(offsets[-1])
    select_kernel(load_tables, graph.interpreted_seconds / 5)(
        graph.arrays,
        domain_sizes,
        domain_states,
        ranks,
        inputs["factor"][indices],
        tables,
        scopes,
        strides,
        log_values,
        np.empty(tables["size"].max(initial=0), np.int64),
    )
    table_count = np.count_nonzero(tables["arity"])
    return OrderedModel(
        sizes=sizes,
        model_indices=model_indices,
        state_offsets=accumulate_offsets(sizes),
        states=domain_states[concatenate_ranges(graph.state_offsets[model_indices], sizes)],
        fixed_states=np.where(domain_sizes == 1, domain_states[graph.state_offsets[:-1]], NONE),
        tables=tables[:table_count],
        scopes=scopes,
        strides=strides,
        log_values=log_values[: offsets[table_count]],
        log_constant=float(log_values[offsets[table_count] :].sum()),
        barren_count=barren_count,
        summed_count=int(np.count_nonzero(variables["role"] != int(Role.MAXIMISED))),
        width=int(width),
        total_clique_size=float(total_clique_size),
    )
