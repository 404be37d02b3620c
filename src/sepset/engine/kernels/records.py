"""The records and enums that the kernels share with each other and with the rest of the engine.

The *model* is the arrays of a `FactorGraph`, and a *factor* is one of its potentials.
A *table* belongs to a plan: an input table is a factor restricted
to the remaining states, and every other table is the result of a step. All are dense and row-major.
The *remaining states* of a variable are those that neither evidence nor zeros rule out, and a table
is indexed by position in that list. The *workspace* is the float array that holds the tables.

Comparing a NumPy integer with an enum member takes 5 µs in plain Python, so kernels convert a
record's field with `int` first where that comparison is in a loop.
"""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from sepset.runtime.array_types import ArrayType, Float64Array1D, Int64Array1D, Int64Array2D

Array: TypeAlias = np.ndarray[Any, Any]
Record: TypeAlias = Any  # one element of a structured array

NONE = -1  # an absent index; in `observed`, an unobserved variable
SLICED = -2  # in `observed`: the plan is executed once for each state of this variable
UNIT_TABLE = 0  # the index of the table that holds the scalar 1
UNIT_OFFSET = 0  # of that table in the workspace
BITS_PER_WORD = 32  # of a BitArray, lowest first, so that two adjacent words fit in an int64


class Task(IntEnum):
    """What a plan computes besides the log partition function, and the layout of its output."""

    PARTITION_FUNCTION = 0  # no output
    MARGINALS = 1  # (state_count,): each target's posterior, from its state offset
    JOINT = 2  # the targets' joint posterior, row-major in the model's variable order
    GRADIENTS = 3  # log derivatives of the partition function, from each factor's gradient_offset
    MAP = 4  # (variable_count,): each variable's state


class Relevance(IntEnum):
    """Which factors a query includes. Those that its targets depend on always are."""

    TARGETS_AND_EVIDENCE = 0  # and all that the probability of the evidence depends on
    TARGETS_AND_ZEROS = 1  # and those whose zeros could make the evidence impossible
    TARGETS_ONLY = 2


class Role(IntEnum):
    """How a plan treats a variable."""

    SUMMED = 0
    MAXIMISED = 1
    KEPT = 2  # not eliminated: an axis of the joint posterior
    BARREN_LEAF = 3  # not eliminated: its marginal is its CPT times its one parent's marginal


class Operation(IntEnum):
    """What a step does."""

    LOAD = 0  # restrict a factor to the remaining states
    SUM = 1  # result = left × right, summed over the axes that the result lacks
    MAX = 2  # likewise, maximised


class RunStatus(IntEnum):
    """Why `execute_plan` returned."""

    FINISHED = 0
    PAUSED = 1  # to let Python handle signals
    LARGE_STEP = 2  # the caller must execute the next step, and resume after it


def make_record_dtype(**fields: type) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


# In a directed model, factor i is the CPT of variable i, which is the last of its scope.
FACTOR_DTYPE = make_record_dtype(
    first_axis=np.int64,  # its scope is scopes[first_axis : first_axis + arity], slowest axis first
    arity=np.int64,
    offset=np.int64,  # of its entries in `values`, or in `log_values` if is_log
    row_count=np.int64,  # its size divided by the state count of its last variable
    min_positive=np.float64,  # of its entries; unused if is_log
    max_value=np.float64,
    gradient_offset=np.int64,  # in the output of Task.GRADIENTS, or NONE if not differentiated
    has_zero=np.bool_,
    is_log=np.bool_,
    is_cpt=np.bool_,
)

# A variable of a plan: one that has at least two remaining states.
VARIABLE_DTYPE = make_record_dtype(
    model_index=np.int64,
    size=np.int64,  # the number of remaining states
    role=np.int64,  # a Role
    order_index=np.int64,  # in the elimination order
    reference_count=np.int64,  # during planning, the unconsumed tables that have it in scope
    cpt_table=np.int64,  # the input table of its CPT, or NONE
    marginal_table=np.int64,  # the table that receives its unnormalised marginal, or NONE
    stage=np.int32,  # lower stages are eliminated first; NONE if it is not eliminated
    is_target=np.bool_,  # of Task.MARGINALS
    needs_marginal=np.bool_,  # as a target, or as the parent of a barren leaf
)

# UNIT_TABLE comes first, then the input tables, then the results in the order of their steps.
TABLE_DTYPE = make_record_dtype(
    size=np.int64,
    first_axis=np.int64,  # its scope is axes[first_axis : first_axis + arity], slowest axis first
    arity=np.int64,
    factor=np.int64,  # the factor of an input table, or NONE
    offset=np.int64,  # of its entries in the workspace, or in the model's `values` if in_model
    gradient_table=np.int64,  # set by the backward pass
    in_model=np.bool_,  # an input table that equals its factor, and is read without a copy
    is_differentiated=np.bool_,  # its gradient is part of the output
    is_root_scalar=np.bool_,  # the partition function is the product of these scalars
    is_output=np.bool_,  # read after the last step, so its memory is never reused
    is_barren_cpt=np.bool_,  # the CPT of a barren leaf, which the forward pass omits
)

# The columns of `axes`, which has a row for each variable of each input table and of each step.
# A step's rows have three stride columns. A stride of 0 means that the table lacks the variable.
# A forward step lists the axes of its result first, slowest first, and then the eliminated ones.
VARIABLE_COLUMN, SIZE_COLUMN, RESULT_COLUMN, LEFT_COLUMN, RIGHT_COLUMN, AXIS_COLUMN_COUNT = range(6)

RESULT, LEFT, RIGHT = range(3)  # indices into any array with an element for each table of a step

STEP_DTYPE = make_record_dtype(
    operation=np.int32,  # an Operation
    stage=np.int32,  # of the variables that a forward step may eliminate; otherwise NONE
    result=np.int64,  # a table index, as are left and right
    left=np.int64,
    right=np.int64,
    first_axis=np.int64,  # it iterates over axes[first_axis : first_axis + axis_count]
    axis_count=np.int64,
    work=np.int64,  # the number of multiplications: the product of the axes' sizes
    result_column=np.int64,  # of the result's strides in `axes`
    left_column=np.int64,  # a backward step reuses its forward step's rows, with columns permuted
    right_column=np.int64,
)

# The scaling state of a table during execution: true value = entry × exp(log_scale).
SCALE_DTYPE = make_record_dtype(
    log_scale=np.float64,
    min_positive=np.float64,  # a lower bound on the positive entries
    max_value=np.float64,  # an upper bound on the entries
    is_log=np.bool_,  # the entries are logarithms: true value = exp(entry + log_scale)
    is_log_step=np.bool_,  # it was computed in the log domain, and may have been converted since
    on_gpu=np.bool_,  # its entries are in GPU memory, so the host must not rescale them
)

# One pairwise contraction of a forward pass. Contraction i makes table input_table_count + i.
CONTRACTION_DTYPE = make_record_dtype(
    left=np.int64,
    right=np.int64,
    role=np.int64,  # it eliminates each variable of this role and stage that no other table has
    stage=np.int64,
    axis_count=np.int64,  # the size of the union of the operands' scopes
)

BitArray: TypeAlias = Annotated[Array, ArrayType(np.uint32, 1)]
FactorArray: TypeAlias = Annotated[Array, ArrayType(FACTOR_DTYPE, 1)]
VariableArray: TypeAlias = Annotated[Array, ArrayType(VARIABLE_DTYPE, 1)]
TableArray: TypeAlias = Annotated[Array, ArrayType(TABLE_DTYPE, 1)]
StepArray: TypeAlias = Annotated[Array, ArrayType(STEP_DTYPE, 1)]
ScaleArray: TypeAlias = Annotated[Array, ArrayType(SCALE_DTYPE, 1)]
ContractionArray: TypeAlias = Annotated[Array, ArrayType(CONTRACTION_DTYPE, 1)]


class ModelArrays(NamedTuple):
    """A factor graph. Variable v has state_offsets[v + 1] - state_offsets[v] states."""

    state_offsets: Int64Array1D  # (variable_count + 1,); the last element is state_count
    factors: FactorArray  # (factor_count,)
    scopes: Int64Array1D  # the factors' variables, concatenated
    values: Float64Array1D  # the entries of the linear-domain factors, concatenated
    log_values: Float64Array1D  # the entries of the log-domain factors, concatenated
    nonzero_bits: BitArray  # bit i is set if values[i] > 0; at least one word of padding follows


class PlanArrays(NamedTuple):
    """A straight-line program for one query."""

    variables: VariableArray
    tables: TableArray
    steps: StepArray  # in execution order: the forward pass, then the backward pass
    axes: Int64Array2D  # (axis_count, AXIS_COLUMN_COUNT)
    domain_sizes: Int64Array1D  # (variable_count,): remaining states; 0 if irrelevant to the query
    domain_states: Int64Array1D  # (state_count,): those states, ascending from each state offset


class PlanCosts(NamedTuple):
    """The predicted costs of a plan. Work is counted in multiplications, and sizes in entries."""

    work: float
    workspace_size: float
    max_table_size: float
    width: int  # the induced width of the elimination order
    total_clique_size: float
    planning_work: float  # the time that planning took, as an equivalent amount of work
    input_table_count: int  # including UNIT_TABLE
    forward_step_count: int  # 0 if the order was rejected, in which case there are no steps


class OrderSearch(NamedTuple):
    """The greedy elimination orders to try. A trial's number selects its heuristic and seed."""

    first_trial: int
    trial_count: int
    max_clique_total: float  # an order is rejected once its total clique size reaches this


class PerOperand(NamedTuple):
    """One integer for each table of a step, such as a stride column or an offset."""

    result: int
    left: int
    right: int


class Arithmetic(NamedTuple):
    """The semiring of a step, and the domain of each of its tables."""

    maximise: bool = False
    result_is_log: bool = False  # False implies that both operands are linear too
    left_is_log: bool = False
    right_is_log: bool = False
