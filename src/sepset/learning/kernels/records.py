"""The arrays that the structure-learning kernels share."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.runtime.array_types import (
    Array,
    ArrayType,
    BoolArray1D,
    Float64Array1D,
    Float64Array2D,
    Int16Array2D,
    Int32Array2D,
    Int64Array1D,
    Int64Array2D,
    UInt16Array1D,
    UInt64Array1D,
)

BoolArray2D: TypeAlias = Annotated[Array, ArrayType(np.bool_, 2)]
Int32Array1D: TypeAlias = Annotated[Array, ArrayType(np.int32, 1)]
UInt8Array2D: TypeAlias = Annotated[Array, ArrayType(np.uint8, 2)]
UInt32Array1D: TypeAlias = Annotated[Array, ArrayType(np.uint32, 1)]
UInt64Array2D: TypeAlias = Annotated[Array, ArrayType(np.uint64, 2)]

NO_INDEX = -1
TOTAL_SLOT = 0


class CountingData(NamedTuple):
    """Complete weighted rows, recoded so that each variable's mode is state 0.

    A count matrix has a row per configuration of some variables, and a column per slot. TOTAL_SLOT
    counts all data rows, and each other slot those with one nonzero state of one variable. State 0
    has no slot, since subtraction gives its count. The rows are stored either as `indicators` or
    as `slots`, and the other array is empty.
    """

    state_counts: Int64Array1D
    slot_offsets: Int64Array1D  # the slot of each variable's state 1, and last the slot count
    columns: Int16Array2D  # (variables, rows) states
    weights: Float64Array1D
    slot_totals: Float64Array1D  # the count of each slot in all rows
    indicators: UInt64Array2D  # [w, row]: bit j of byte b is set for the slot 64w + 8j + b
    slots: UInt16Array1D  # the slots of all rows, concatenated
    row_offsets: UInt64Array1D  # into `slots`
    configurations: Int32Array1D  # scratch: one per row
    selected_rows: UInt32Array1D  # scratch
    byte_counts: UInt8Array2D  # scratch: partial counts
    byte_sums: UInt64Array2D  # the same memory as `byte_counts`
    counts: Float64Array2D  # the output of `count_slots`


class RegressionData(NamedTuple):
    """Complete weighted rows with Gaussians, and a cache of their cross products.

    `columns` and `entries` have two pseudo-variables after the real ones: the constant, and the
    squares of all columns. Without Gaussians, only `columns` is read.
    """

    columns: Int64Array1D  # each variable's column of `values`; 0 if discrete; NO_INDEX for squares
    state_counts: Int64Array1D
    states: Int16Array2D  # (variables, rows)
    values: Float64Array2D  # (rows, columns): a constant 1, and each Gaussian standardised
    weights: Float64Array1D
    # A trie of the sorted sets of discrete variables. [node, variable] is the node of the extended
    # set if the variable is discrete, and otherwise the first row of its `products`; or NO_INDEX.
    entries: Int32Array2D
    products: Float64Array2D  # a row per configuration of a set; first those of the empty set
    used_counts: Int64Array1D  # the rows in use of `entries` and of `products`
    extended_scores: Float64Array1D  # output, by column: the score with it as one more parent
    discrete_parents: Int64Array1D  # scratch
    regressors: Int64Array1D  # scratch
    offsets: Int64Array1D  # scratch: into `products`
    configurations: Int32Array1D  # scratch: one per row
    factors: Float64Array2D  # scratch: rows of a Cholesky factor


class ScoreCache(NamedTuple):
    """A score function on sets of variables, and a trie of its results by sorted members.

    The family of a Gaussian is stored under the child followed by its parents.
    """

    penalty: float  # per table entry
    equivalent_sample_size: float  # positive for BDeu
    tolerance: float  # scores that differ by less are tied
    entropy_terms: Float64Array1D  # n log n for small integers n
    node_count: Int64Array1D  # has one element
    children: Int32Array2D  # [node, variable]: the trie node of the extended set, or NO_INDEX
    scores: Float64Array1D  # by node; NaN until computed
    changes: Float64Array2D  # [node, variable]: the change of score if it joins or leaves the set
    members: Int64Array1D  # scratch: one family
    regression: RegressionData


class SearchState(NamedTuple):
    """A DAG, its constraints and the gain of toggling each arc. Matrices are [child, parent]."""

    is_fixed: BoolArray2D  # the arc may be neither added nor deleted
    required_counts: Int64Array1D  # the number of required parents
    max_parents: int
    max_table_size: int
    parents: Int64Array2D  # sorted, and padded with NO_INDEX
    parent_counts: Int64Array1D
    is_adjacent: BoolArray2D  # symmetric
    family_scores: Float64Array1D
    gains: Float64Array2D  # of adding an absent arc or deleting a present one; -inf if forbidden
    gain_bounds: Float64Array1D  # by child, an upper bound on the gain of an addition
    is_stale: BoolArray1D  # the child's score and gains need recomputing
    tabu_until: Int64Array2D  # the first step at which the arc may be toggled again
    step: Int64Array1D  # has one element
    undo_children: Int64Array1D  # the undo log: each toggle since the last accepted graph
    undo_parents: Int64Array1D
    undo_length: Int64Array1D  # has one element
    is_visited: BoolArray1D  # scratch; all False between calls
    queue: Int64Array1D  # scratch
    is_cancelled: BoolArray1D  # has one element, which another thread may set
