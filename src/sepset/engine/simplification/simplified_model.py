"""A log-domain model that shrinks, and the map from its assignments back to the query's."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sepset.engine.factor_graph import FactorGraph, accumulate_offsets, concatenate_ranges
from sepset.engine.kernels.records import FACTOR_DTYPE, NONE, Relevance, Task
from sepset.engine.kernels.simplification.components import find_components
from sepset.engine.kernels.simplification.elimination import (
    TablePool,
    eliminate_cheap_variables,
    recover_eliminated_states,
)
from sepset.engine.kernels.simplification.records import (
    CALL_WORK,
    CONSTANT,
    LOG_TABLE_DTYPE,
    LogModel,
)
from sepset.engine.kernels.simplification.restriction import restrict_model
from sepset.engine.planning.plan import ExecutionPlan
from sepset.engine.query import Query
from sepset.engine.results import Solution
from sepset.runtime.array_types import Array
from sepset.runtime.jit import call_interruptibly, select_kernel

_INTERPRETED_SECONDS_PER_WORK = 2e-7
_MAX_UNINTERRUPTED_WORK = 2e8
_MAX_PRODUCT_SIZE = 1024  # of a cheap elimination
_SPARE_AXES = 64


def call_kernel(function: Callable[..., Any], work: float, *arguments: Any) -> Any:
    """Call an entry kernel that does about `work`."""
    selected = select_kernel(function, _INTERPRETED_SECONDS_PER_WORK * work)
    if selected is not function and work > _MAX_UNINTERRUPTED_WORK:
        return call_interruptibly(selected, *arguments)
    return selected(*arguments)


def label_components(endpoints: Array, is_cut: Array, vertex_count: int) -> tuple[Array, Array]:
    """The `roots` and `sides` of `find_components`."""
    roots, sides = np.empty(vertex_count, np.int64), np.empty(vertex_count, np.bool_)
    call_kernel(find_components, CALL_WORK * len(endpoints), endpoints, is_cut, roots, sides)
    return roots, sides


class SimplifiedModel:
    """The factors of an MPE plan, as a LogModel that each reduction replaces."""

    model: LogModel
    conflict_counts: Array  # by variable, which successive searches of `model` accumulate
    pass_work: float  # of one loop over each table for each of its variables

    def __init__(self, plan: ExecutionPlan) -> None:
        self.limits = plan.limits
        graph, arrays = plan.query.graph, plan.arrays
        self._graph = graph
        factors = graph.arrays.factors[arrays.tables["factor"][1 : plan.input_table_count]]
        self._expansions: tuple[Callable[[Array], Array], ...] = ()

        values, log_values = graph.values, graph.arrays.log_values
        first_entry = 1 + graph.state_count
        self._values = np.zeros(first_entry + len(values) + len(log_values))
        with np.errstate(divide="ignore"):
            np.log(values, out=self._values[first_entry:][: len(values)])
        self._values[first_entry + len(values) :] = log_values
        tables = np.zeros(len(factors), LOG_TABLE_DTYPE)
        tables["first_axis"], tables["arity"] = factors["first_axis"], factors["arity"]
        tables["offset"] = first_entry + factors["offset"] + len(values) * factors["is_log"]
        self._index_factors(tables)

        sizes = np.maximum(arrays.domain_sizes, 1)  # a variable that is irrelevant gets state 0
        offsets = accumulate_offsets(sizes)
        positions = concatenate_ranges(graph.state_offsets[:-1], sizes)
        states = np.where(arrays.domain_sizes.repeat(sizes), arrays.domain_states[positions], 0)
        self._is_free, self._first_states = sizes > 1, states[offsets[:-1]]
        scopes = graph.arrays.scopes
        self._restrict(graph.state_offsets + 1, tables, scopes, self._values, offsets, states)

    @property
    def variable_count(self) -> int:
        return len(self.model.state_offsets) - 1

    @property
    def log_upper_bound(self) -> float:
        return float(self.model.values[CONSTANT])

    def snapshot(self) -> "SimplifiedModel":
        """A copy whose `expand` later reductions do not affect. It shares the model's entries."""
        return copy.copy(self)

    def drop_removed_states(self) -> None:
        state_offsets, tables, scopes, values, *_ = self.model
        if values[CONSTANT] > -math.inf and values[: state_offsets[-1]].min() == -math.inf:
            self._restrict_to_finite_states(tables, scopes, values)

    def eliminate_cheap_variables(self) -> None:
        """It preserves only the best assignment."""
        state_offsets, tables, scopes, values, *_ = self.model
        if values[CONSTANT] == -math.inf:
            return
        table_capacity = len(tables) + self.variable_count
        spare_count = 2 * len(values) + _MAX_PRODUCT_SIZE
        pool = TablePool(
            _copy_with_capacity(tables, table_capacity),
            _copy_with_capacity(scopes, 3 * len(scopes) + _SPARE_AXES),
            _copy_with_capacity(values, len(values) + spare_count),
            np.zeros(table_capacity, np.bool_),
            np.empty(self.variable_count, np.int64),
            np.empty(spare_count, np.int64),
        )
        arguments = self.model, pool, _MAX_PRODUCT_SIZE
        count = call_kernel(eliminate_cheap_variables, self.pass_work, *arguments)
        if count == 0:
            return
        used_tables = pool.tables[: len(tables) + count]
        results = used_tables[len(tables) :]
        choices = pool.choices[: results["size"].sum()].copy()
        record = state_offsets, results, pool.scopes, pool.order[:count], choices
        self._expansions += (functools.partial(_recover_eliminated, record),)
        live_tables = used_tables.compress(~pool.is_consumed[: len(used_tables)])
        self._restrict_to_finite_states(live_tables, pool.scopes, pool.values)

    def expand(self, states: Array) -> Solution:
        """The query's assignment for one of this model."""
        for expansion in reversed(self._expansions):
            states = expansion(states)
        return self.score(states)

    def score(self, states: Array) -> Solution:
        """An assignment of the query's variables, with its value on the query's own factors."""
        states = np.where(self._is_free, states, self._first_states)
        steps = states[self._axis_variables] * self._axis_strides
        entries = self._values[self._table_offsets + np.add.reduceat(steps, self._first_axes)]
        return Solution(float(entries.sum()), states)

    def find_component_roots(self) -> Array:
        """For each variable, the last one that is connected to it."""
        tables, scopes = self.model.tables, self.model.scopes
        first_variables = scopes[tables["first_axis"]].repeat(tables["arity"])
        endpoints = np.column_stack([first_variables, scopes[_list_axes(tables)]])
        is_cut = np.zeros(len(endpoints), np.bool_)
        return label_components(endpoints, is_cut, self.variable_count)[0]

    def extract_components(self, variable_mask: Array) -> "SimplifiedModel":
        """The variables of whole components, renumbered, and their tables. It cannot `expand`."""
        state_offsets, tables, scopes, values, *_ = self.model
        values = values.copy()
        values[1 : state_offsets[-1]][~variable_mask.repeat(np.diff(state_offsets))] = -math.inf
        values[CONSTANT] = values[state_offsets[:-1][~variable_mask]] = 0.0
        part = self.snapshot()
        tables = tables.compress(variable_mask[scopes[tables["first_axis"]]])
        part._restrict_to_finite_states(tables, scopes, values)  # noqa: SLF001
        return part

    def make_query(self) -> Query:
        """An MPE query on the model as it stands, which must have a variable."""
        state_offsets, tables, scopes, values, *_ = self.model
        cardinalities, variables = np.diff(state_offsets), np.arange(self.variable_count)
        graph = FactorGraph(cardinalities, [], is_directed=False)
        values = values.copy()
        values[1 : state_offsets[1]] += values[CONSTANT]
        arities = np.concatenate([np.ones_like(variables), tables["arity"]])
        factors = np.zeros(len(arities), FACTOR_DTYPE)
        factors["arity"], factors["first_axis"] = arities, np.cumsum(arities) - arities
        factors["offset"] = offsets = np.concatenate([state_offsets[:-1], tables["offset"]])
        scopes = np.concatenate([variables, scopes[_list_axes(tables)]])
        sizes = np.concatenate([cardinalities, tables["size"]])
        factors["row_count"] = sizes // cardinalities[scopes[np.cumsum(arities) - 1]]
        factors["has_zero"] = np.minimum.reduceat(values, offsets) == -math.inf
        factors["is_log"], factors["gradient_offset"] = True, NONE
        graph.arrays = graph.arrays._replace(factors=factors, scopes=scopes, log_values=values)
        observed, relevance = graph.make_unobserved(), Relevance.TARGETS_AND_EVIDENCE
        return Query(graph, observed, graph.primary_mask, Task.MAP, relevance, self.limits)

    def _index_factors(self, tables: Array) -> None:
        """Store each axis's variable and stride, by which `expand` finds the tables' entries."""
        arities = tables["arity"]
        self._table_offsets, self._first_axes = tables["offset"], np.cumsum(arities) - arities
        self._axis_variables = self._graph.arrays.scopes[_list_axes(tables)]
        sizes = self._graph.cardinalities[self._axis_variables]
        self._axis_strides = np.ones(len(sizes), np.int64)
        for distance in range(2, arities.max() + 1):
            axes = (self._first_axes + arities - distance)[arities >= distance]
            self._axis_strides[axes] = self._axis_strides[axes + 1] * sizes[axes + 1]

    def _restrict_to_finite_states(self, tables: Array, scopes: Array, values: Array) -> None:
        state_offsets = self.model.state_offsets
        positions = np.flatnonzero(values[1 : state_offsets[-1]] > -math.inf) + 1
        offsets = positions.searchsorted(state_offsets)
        states = positions - state_offsets[:-1].repeat(offsets[1:] - offsets[:-1])
        self._restrict(state_offsets, tables, scopes, values, offsets, states)

    def _restrict(self, *arrays: Array) -> None:
        """`arrays` are the first six arguments of `restrict_model`."""
        _, tables, _, values, offsets, states = arrays
        kept = np.flatnonzero(offsets[1:] - offsets[:-1] > 1)
        work = len(values) + 16 * CALL_WORK * len(tables)
        self.model = model = LogModel(*call_kernel(restrict_model, work, *arrays, kept))
        self.conflict_counts = model.edge_offsets[1:] - model.edge_offsets[:-1] + 1.0
        self.pass_work = float(
            model.edges["size"].sum() + CALL_WORK * (len(model.edges) + len(kept) + 1)
        )
        self._expansions += (functools.partial(_recover_restricted, offsets[:-1], states, kept),)


def _list_axes(tables: Array) -> Array:
    """The tables' indices into `scopes`, concatenated."""
    return concatenate_ranges(tables["first_axis"], tables["arity"])


def _copy_with_capacity(array: Array, capacity: int) -> Array:
    result = np.empty(capacity, array.dtype)
    result.view(np.uint8)[: array.nbytes] = array.view(np.uint8)  # NumPy copies records slowly
    return result


def _recover_restricted(offsets: Array, domain_states: Array, kept: Array, states: Array) -> Array:
    positions = offsets.copy()
    positions[kept] += states
    return np.asarray(domain_states[positions])


def _recover_eliminated(record: tuple[Array, ...], states: Array) -> Array:
    call_kernel(recover_eliminated_states, CALL_WORK * len(states), *record, states)
    return states
