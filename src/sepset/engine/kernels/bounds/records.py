"""The data layout of mini-bucket elimination.

Variables are numbered in elimination order, and states by position among the remaining ones. A
table holds natural logarithms, row-major, with its variables in descending order, so the states of
the one that is eliminated first are contiguous. A mini-bucket is identified by its message's index.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.kernels.records import Array, make_record_dtype
from sepset.runtime.array_types import ArrayType, Float64Array1D, Int64Array1D

BOUND_TABLE_DTYPE = make_record_dtype(
    first_axis=np.int64,  # its scope is scopes[first_axis : first_axis + arity]; likewise `strides`
    arity=np.int64,
    offset=np.int64,  # of its entries in `log_values`
    size=np.int64,
    bucket=np.int64,  # the last variable of its scope, or NONE for a scalar
    source=np.int64,  # the variable whose elimination made it, or NONE for an input table
    parent=np.int64,  # the mini-bucket that it is a member of, or NONE
    first_member=np.int64,  # the head of the linked list of a message's operands, or NONE
    next_member=np.int64,
    shift_offset=np.int64,  # of a mini-bucket's entries in `shifts`, one for each state of `source`
)

BoundTableArray: TypeAlias = Annotated[Array, ArrayType(BOUND_TABLE_DTYPE, 1)]


class OrderedModel(NamedTuple):
    """The factors of a query in the log domain, over the variables with several states left."""

    sizes: Int64Array1D  # (variable_count,): the numbers of remaining states
    model_indices: Int64Array1D  # (variable_count,): in the factor graph
    state_offsets: Int64Array1D  # (variable_count + 1,): into `states`
    states: Int64Array1D  # the factor graph's index of each remaining state
    fixed_states: Int64Array1D  # for each variable of the factor graph, its only state or NONE
    tables: BoundTableArray  # the input tables; none is a scalar
    scopes: Int64Array1D
    strides: Int64Array1D
    log_values: Float64Array1D
    log_constant: float  # the sum of the factors that have no variable left
    barren_count: int  # the first variables, each of whose buckets is a CPT that sums to 1
    summed_count: int  # the variables from this index on are maximised
    width: int
    total_clique_size: float

    def decode(self, assignment: Array) -> Array:
        """The states of the factor graph's variables. Those irrelevant to the query are NONE."""
        states = self.fixed_states.copy()
        states[self.model_indices] = self.states[self.state_offsets[:-1] + assignment]
        return states


class MiniBuckets(NamedTuple):
    """A partition of every bucket into mini-buckets. It depends on scopes only."""

    sizes: Int64Array1D  # of the variables
    tables: BoundTableArray  # the input tables, then the messages in order of `source`
    scopes: Int64Array1D
    strides: Int64Array1D
    first_messages: Int64Array1D  # variable v sends tables[first_messages[v]:first_messages[v + 1]]
    value_count: int  # the total size of the tables
    shift_count: int
    work: float  # the total size of the mini-buckets
    max_size: float  # the limit on the size of a mini-bucket

    @property
    def is_exact(self) -> bool:
        """Whether no bucket is split."""
        return len(self.tables) - int(self.first_messages[0]) == len(self.sizes)

    @property
    def memory(self) -> float:
        """The bytes that a forward pass holds. Tightening adds 8 × `value_count`."""
        structure = self.tables.nbytes + self.scopes.nbytes + self.strides.nbytes
        return structure + 8.0 * (self.value_count + 2 * self.shift_count + 3 * len(self.tables))


class BoundArrays(NamedTuple):
    """The numbers that the passes update."""

    log_values: Float64Array1D  # the entries of all tables
    backward: Float64Array1D  # empty, or each message's backward message at the same offset
    shifts: Float64Array1D  # a log factor in each mini-bucket; those of one bucket sum to 0
    moments: Float64Array1D  # like `shifts`: the log marginal or max-marginal of `source`
    weights: Float64Array1D  # for each table; a summed bucket's total 1, a maximised one's are 0
    entropies: Float64Array1D  # for each table: that of `source` given the message's scope
