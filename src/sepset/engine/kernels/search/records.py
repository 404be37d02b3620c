"""The records of AND/OR branch and bound. All values are natural logarithms.

Variables are those of an `OrderedModel`, so an ancestor in the pseudo tree has a higher index. One
more variable, with a single state, is the root: it joins the connected components. The *subproblem*
of a variable is its subtree, given the states of its ancestors.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.kernels.records import Array, make_record_dtype
from sepset.runtime.array_types import (
    ArrayType,
    BoolArray1D,
    Float64Array1D,
    Int64Array1D,
    Int64Array2D,
)

TIE_TOLERANCE = 1e-12  # between two values, of which the first then wins
RELATIVE_TOLERANCE = 1e-13  # of a value's magnitude, for the rounding error of a long path

# A variable in the pseudo tree. Each first_x and x_end pair is a range of the array named.
NODE_DTYPE = make_record_dtype(
    size=np.int64,
    first_state=np.int64,  # in any array over all states
    parent=np.int64,
    first_child=np.int64,  # summed children come first, and then the smaller subtrees
    next_sibling=np.int64,
    rank=np.int64,  # of a maximised variable, in `preorder`
    subtree_size=np.int64,  # the maximised variables in its subtree, which have consecutive ranks
    first_context=np.int64,  # `context_variables`
    context_end=np.int64,
    first_term=np.int64,  # `terms`: the tables in its bucket
    term_end=np.int64,
    first_message=np.int64,  # `message_terms`: see there
    message_end=np.int64,
    outgoing_end=np.int64,
    is_summed=np.bool_,
    is_exact=np.bool_,  # no bucket in its subtree is split, so its bound is its value
    is_cached=np.bool_,  # False if its context includes its parent's, so no key could recur
    has_relative_context=np.bool_,  # it lists what its context lacks of its parent and that context
)

# An input table or a message. Its entries for the states of its bucket's variable are contiguous.
TERM_DTYPE = make_record_dtype(
    offset=np.int64,  # in `log_values`
    first_axis=np.int64,  # `scopes` and `strides`, without the bucket's variable
    axis_end=np.int64,
    bucket=np.int64,
    is_message=np.bool_,
)

# The OR node of a variable on the current path, and the AND node of its current state.
FRAME_DTYPE = make_record_dtype(
    bound=np.float64,  # the heuristic's upper bound on the subproblem, set by the parent
    threshold=np.float64,  # only a value above it is of use
    best=np.float64,  # the best value found or, for a summed variable, the sum so far
    pruned_bound=np.float64,  # the highest bound of a state that did not reach the threshold
    value=np.float64,  # of the current state: its input tables and its solved children
    pending_bound=np.float64,  # of the children that are not yet started
    child=np.int64,  # the child in progress, or NONE between states
    saved_offset=np.int64,  # of its best solution in `saved_solutions`
    start_work=np.int64,
    key=np.int64,  # with `check`, a 126-bit Zobrist hash of the states of its context
    check=np.int64,
    is_saved=np.bool_,  # its best solution is in `saved_solutions`, not in `solution`
    is_restricted=np.bool_,  # a state in its subtree is excluded, so the cache does not apply
)

CURSOR_DTYPE = make_record_dtype(
    top=np.int64,  # the variable whose subproblem is being solved
    variable=np.int64,  # the deepest open frame, or NONE
    next_rank=np.int64,  # the next variable to decode, once no frame is open
    work=np.int64,
    tolerance=np.float64,  # the least improvement on a solution; infinite to accept the first
)

# Slots are in pairs: the first keeps the entry that took more work, and the second the latest.
CACHE_DTYPE = make_record_dtype(
    key=np.int64,
    check=np.int64,
    value=np.float64,
    work=np.int32,  # 0 in an empty slot
    is_exact=np.bool_,  # otherwise `value` is an upper bound
)

NodeArray: TypeAlias = Annotated[Array, ArrayType(NODE_DTYPE, 1)]
TermArray: TypeAlias = Annotated[Array, ArrayType(TERM_DTYPE, 1)]
FrameArray: TypeAlias = Annotated[Array, ArrayType(FRAME_DTYPE, 1)]
CursorArray: TypeAlias = Annotated[Array, ArrayType(CURSOR_DTYPE, 1)]
CacheArray: TypeAlias = Annotated[Array, ArrayType(CACHE_DTYPE, 1)]
Int32Array1D: TypeAlias = Annotated[Array, ArrayType(np.int32, 1)]


class SearchSpace(NamedTuple):
    """A pseudo tree and a mini-bucket heuristic. A search only reads it."""

    nodes: NodeArray
    preorder: Int64Array1D  # the root and the maximised variables, in the order of the search
    context_variables: Int64Array1D
    hash_codes: Int64Array2D  # (state_count + node_count, 2): for each state, then for each node
    terms: TermArray  # grouped by bucket
    # For each node, the messages that its bucket sends and then, unless it is a last child, those
    # from below it that go to its ancestors.
    message_terms: Int64Array1D
    scopes: Int64Array1D
    strides: Int64Array1D
    log_values: Float64Array1D


class SearchStack(NamedTuple):
    """The state of one depth-first search. A variable is on the path at most once."""

    cursor: CursorArray  # one record
    frames: FrameArray  # for each variable
    states: Int64Array1D  # for each variable
    is_allowed: BoolArray1D  # for each state
    state_values: Float64Array1D  # for each state: the sum of its bucket's input tables
    state_bounds: Float64Array1D  # for each state: its upper bound, or -inf once it is tried
    term_offsets: Int64Array1D  # for each term: its entry for state 0 of its bucket's variable
    solution: Int32Array1D  # by rank: a state, or NONE for a subtree that came from the cache
    saved_solutions: Int32Array1D
