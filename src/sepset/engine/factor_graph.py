"""A factor graph, stored as the flat arrays that the kernels read."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.kernels.records import BITS_PER_WORD, FACTOR_DTYPE, NONE, ModelArrays
from sepset.graph.dag import find_children, sort_topologically
from sepset.runtime.array_types import Array

Indices: TypeAlias = Sequence[int] | Array

UNOBSERVED = NONE
_MAX_LOOPED_INDICES = 12  # up to here, a loop is faster than indexing by a list


class Potential(NamedTuple):
    """A table with one axis for each variable of `scope`."""

    scope: Sequence[int]
    table: Array


class FactorGraph:
    """Discrete variables, and the factors whose product is their joint distribution. Immutable.

    If `is_directed`, potential i is the CPT of variable i, which is the last of its scope.
    Otherwise every variable must be in some scope. The first `primary_count` variables, by default
    all, are the ones that a query for all marginals covers; the rest are auxiliary. `is_unit` masks
    roots with one state, whose CPTs are then left out of `potentials`.
    """

    gradient_offsets: Array  # set by `with_gradients`

    def __init__(
        self,
        cardinalities: Indices,
        potentials: Sequence[Potential],
        *,
        is_directed: bool,
        primary_count: int | None = None,
        is_unit: Array | None = None,
    ) -> None:
        self.is_directed = is_directed
        self.cardinalities = np.array(cardinalities, np.int64)
        self.state_offsets = accumulate_offsets(self.cardinalities)
        self.variable_count, self.state_count = len(cardinalities), int(self.state_offsets[-1])
        self.primary_mask = np.zeros(self.variable_count, np.bool_)
        self.primary_mask[:primary_count] = True
        if is_unit is not None and is_unit.any():
            factors, scopes, values = _pack_with_units(potentials, self.cardinalities, is_unit)
        else:
            factors, scopes, values = _pack_potentials(potentials, self.cardinalities, is_log=False)
        factors["is_cpt"] = is_directed
        self.arrays = ModelArrays(
            self.state_offsets, factors, scopes, values, np.empty(0), _pack_nonzero_bits(values)
        )
        self.circuit_cache: dict[Any, Any] = {}  # owned by execution.circuit

    @property
    def factor_count(self) -> int:
        return len(self.arrays.factors)

    @property
    def values(self) -> Array:
        """The entries of all linear-domain factors."""
        return self.arrays.values

    @property
    def interpreted_seconds(self) -> float:
        """The predicted time to plan and run a small query without Numba."""
        return 3e-4 * len(self.arrays.factors) + 1e-8 * len(self.arrays.values)

    def make_mask(self, variables: Indices) -> Array:
        mask = np.zeros(self.variable_count, np.bool_)
        if len(variables) > _MAX_LOOPED_INDICES:
            mask[variables] = True
        else:
            for variable in variables:
                mask[variable] = True
        return mask

    def make_unobserved(self) -> Array:
        """An `observed` array without evidence."""
        return np.full(self.variable_count, UNOBSERVED, np.int64)

    def get_state_slice(self, variable: int) -> slice:
        """The variable's entries in an array over all states."""
        return slice(*self.state_offsets[variable : variable + 2].tolist())

    def list_state_indices(self, variables: Array) -> Array:
        """The variables' entries in an array over all states, concatenated."""
        return concatenate_ranges(self.state_offsets[variables], self.cardinalities[variables])

    def get_scope(self, factor: int) -> list[int]:
        record = self.arrays.factors[factor]
        scope: list[int] = self.arrays.scopes[record["first_axis"] :][: record["arity"]].tolist()
        return scope

    def list_value_slices(self, factors: Indices) -> list[slice]:
        """Each linear-domain factor's entries in `values`. Tied factors share theirs."""
        records = self.arrays.factors[factors]
        starts = records["offset"]
        return [*map(slice, starts.tolist(), (starts + self._count_entries(records)).tolist())]

    def list_value_indices(self, factors: Indices) -> Array:
        """Those entries as indices, concatenated."""
        records = self.arrays.factors[factors]
        return concatenate_ranges(records["offset"], self._count_entries(records))

    def list_parents(self) -> dict[int, list[int]]:
        """The parents of each variable that has a CPT, keyed in topological order."""
        cpts, scopes = (
            self.arrays.factors[self.arrays.factors["is_cpt"]],
            self.arrays.scopes.tolist(),
        )
        spans = zip(cpts["first_axis"].tolist(), cpts["arity"].tolist(), strict=True)
        parents = [scopes[first : first + arity - 1] for first, arity in spans]
        order = sort_topologically(parents, find_children(parents))
        return {variable: parents[variable] for variable in order}

    def with_tables(self, tables: Mapping[int, Array]) -> "FactorGraph":
        """New entries for some factors and all that are tied to them. None may be log-domain."""
        factors, values = self.arrays.factors.copy(), self.arrays.values.copy()
        for entries, table in zip(self.list_value_slices([*tables]), tables.values(), strict=True):
            values[entries] = table.ravel()
        _set_value_bounds(factors, values, *np.unique(factors["offset"], return_inverse=True))
        return self._with_arrays(
            factors=factors, values=values, nonzero_bits=_pack_nonzero_bits(values)
        )

    def with_log_factors(self, log_potentials: Sequence[Potential]) -> "FactorGraph":
        """The product with further factors, given as logarithms. Existing tables are shared."""
        _, factors, scopes, _, log_values, _ = self.arrays
        added, added_scopes, added_values = _pack_potentials(
            log_potentials, self.cardinalities, is_log=True
        )
        added["first_axis"] += len(scopes)
        added["offset"] += len(log_values)
        # As bytes, because NumPy copies records field by field.
        factors = np.concatenate([factors.view(np.uint8), added.view(np.uint8)]).view(FACTOR_DTYPE)
        return self._with_arrays(
            factors=factors,
            scopes=np.concatenate([scopes, added_scopes]),
            log_values=np.concatenate([log_values, added_values]),
        )

    def with_placeholders(self, scopes: Sequence[Sequence[int]]) -> "FactorGraph":
        """The product with a factor of ones over each scope, whose entries an executor supplies.

        No factor is marked as having zeros, so a plan prunes no state and suits any evidence.
        """
        cardinalities = self.cardinalities.tolist()
        shapes = [tuple([cardinalities[variable] for variable in scope]) for scope in scopes]
        log_ones = {shape: np.zeros(shape) for shape in set(shapes)}
        graph = self.with_log_factors([*map(Potential, scopes, map(log_ones.__getitem__, shapes))])
        graph.arrays.factors["has_zero"] = False
        return graph

    def with_gradients(self, factor_mask: Array) -> "FactorGraph":
        """This graph with some factors marked for differentiation.

        Factor i's gradient is `gradient_offsets[i]:gradient_offsets[i + 1]` of the output.
        """
        factors = self.arrays.factors.copy()
        offsets = accumulate_offsets(self._count_entries(factors) * factor_mask)
        factors["gradient_offset"] = np.where(factor_mask, offsets[:-1], NONE)
        graph = self._with_arrays(factors=factors)
        graph.gradient_offsets, graph.circuit_cache = offsets, self.circuit_cache
        return graph

    def extract_subgraph(self, factor_mask: Array) -> "FactorGraph":
        """A directed graph restricted to an ancestral set of factors, and renumbered."""
        factors, scopes = self.arrays.factors, self.arrays.scopes
        variable_mask = factor_mask[: self.variable_count]
        kept_factors = factors[factor_mask]
        kept_factors["first_axis"] = accumulate_offsets(kept_factors["arity"])[:-1]
        new_indices = np.cumsum(variable_mask, dtype=np.int64) - 1
        kept_scopes = new_indices[scopes[np.repeat(factor_mask, factors["arity"])]]
        graph = FactorGraph(self.cardinalities[variable_mask], [], is_directed=True)
        graph.arrays = self.arrays._replace(
            state_offsets=graph.state_offsets, factors=kept_factors, scopes=kept_scopes
        )
        return graph

    def _with_arrays(self, **arrays: Array) -> "FactorGraph":
        graph = copy.copy(self)
        graph.arrays, graph.circuit_cache = self.arrays._replace(**arrays), {}
        return graph

    def _count_entries(self, factors: Array) -> Array:
        last_variables = self.arrays.scopes[factors["first_axis"] + factors["arity"] - 1]
        return np.asarray(factors["row_count"] * self.cardinalities[last_variables])


def accumulate_offsets(sizes: Indices) -> Array:
    """The offsets of consecutive segments of these sizes, followed by the total."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def concatenate_ranges(starts: Array, sizes: Array) -> Array:
    offsets = accumulate_offsets(sizes)
    return np.asarray((starts - offsets[:-1]).repeat(sizes) + np.arange(offsets[-1]))


def _pack_potentials(
    potentials: Sequence[Potential], cardinalities: Array, *, is_log: bool
) -> tuple[Array, Array, Array]:
    """The factor records, scopes and values. A table that potentials share is stored once."""
    factors = np.zeros(len(potentials), FACTOR_DTYPE)
    scopes = np.fromiter(chain.from_iterable(scope for scope, _ in potentials), np.int64)
    if not potentials:
        return factors, scopes, np.empty(0)
    tables = {id(table): table for _, table in potentials}
    index_by_id = {table_id: index for index, table_id in enumerate(tables)}
    table_indices = np.array([index_by_id[id(table)] for _, table in potentials])
    values = np.concatenate([table.ravel() for table in tables.values()], dtype=np.float64)
    sizes = np.array([table.size for table in tables.values()])
    offsets = np.cumsum(sizes) - sizes

    factors["arity"] = arities = np.array([len(scope) for scope, _ in potentials])
    factors["first_axis"] = np.cumsum(arities) - arities
    factors["offset"], factors["gradient_offset"] = offsets[table_indices], NONE
    # Not from the tables' shapes, which anyone who holds a node's table can change in place.
    last_variables = scopes[factors["first_axis"] + arities - 1]
    factors["row_count"] = sizes[table_indices] // cardinalities[last_variables]
    if is_log:
        factors["is_log"] = True
        factors["has_zero"] = (np.minimum.reduceat(values, offsets) == -np.inf)[table_indices]
    else:
        _set_value_bounds(factors, values, offsets, table_indices)
    return factors, scopes, values


def _pack_with_units(
    cpts: Sequence[Potential], cardinalities: Array, is_unit: Array
) -> tuple[Array, Array, Array]:
    """`_pack_potentials` with a CPT of one entry inserted for each variable of the mask."""
    unit = Potential([int(is_unit.argmax())], np.ones(1))
    factors, scopes, values = _pack_potentials([*cpts, unit], cardinalities, is_log=False)
    factors = factors.take(np.where(is_unit, len(cpts), (~is_unit).cumsum() - 1))
    scopes = scopes[concatenate_ranges(factors["first_axis"], factors["arity"])]
    factors["first_axis"] = accumulate_offsets(factors["arity"])[:-1]
    scopes[factors["first_axis"][is_unit]] = is_unit.nonzero()[0]
    return factors, scopes, values


def _pack_nonzero_bits(values: Array) -> Array:
    is_nonzero = np.zeros((len(values) // BITS_PER_WORD + 2) * BITS_PER_WORD, np.bool_)
    np.greater(values, 0.0, out=is_nonzero[: len(values)])
    return np.packbits(is_nonzero, bitorder="little").view("<u4").astype(np.uint32, copy=False)


def _set_value_bounds(factors: Array, values: Array, offsets: Array, table_indices: Array) -> None:
    """Factor i has the table that starts at `offsets[table_indices[i]]`."""
    positive = np.where(values > 0.0, values, np.inf)
    factors["has_zero"] = (np.minimum.reduceat(values, offsets) == 0.0)[table_indices]
    factors["max_value"] = np.maximum.reduceat(values, offsets)[table_indices]
    factors["min_positive"] = np.minimum.reduceat(positive, offsets)[table_indices]
