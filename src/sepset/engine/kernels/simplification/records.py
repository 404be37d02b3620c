"""The log-domain model that simplification rewrites, and the loops over one of its tables.

The log value of an assignment is the sum of a constant, a unary entry for each variable, and an
entry of each table. No unary or table entry is positive, so the constant is an upper bound. A state
is removed by setting its unary entry to -inf, and a constant of -inf means that nothing is left.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.engine.kernels.records import Array, Record, make_record_dtype
from sepset.runtime.array_types import ArrayType, Float64Array1D, Int64Array1D
from sepset.runtime.jit import kernel

CONSTANT = 0  # its index in `values`
CALL_WORK = 12  # the overhead of a loop over a table, as an equivalent number of entries

LOG_TABLE_DTYPE = make_record_dtype(
    first_axis=np.int64,  # its scope is scopes[first_axis : first_axis + arity], slowest axis first
    arity=np.int64,
    offset=np.int64,  # of its entries in `values`
    size=np.int64,
)

# One axis of one table.
EDGE_DTYPE = make_record_dtype(table=np.int64, offset=np.int64, size=np.int64, stride=np.int64)

LogTableArray: TypeAlias = Annotated[Array, ArrayType(LOG_TABLE_DTYPE, 1)]
EdgeArray: TypeAlias = Annotated[Array, ArrayType(EDGE_DTYPE, 1)]


class LogModel(NamedTuple):
    """Variables of two or more states, and tables over two or more variables in ascending order.

    No scope is a subset of another.
    """

    state_offsets: Int64Array1D  # (variable_count + 1,): of the unary entries in `values`, from 1
    tables: LogTableArray
    scopes: Int64Array1D
    values: Float64Array1D  # the constant, the unary entries, then the tables' entries
    edge_offsets: Int64Array1D  # variable v has edges[edge_offsets[v] : edge_offsets[v + 1]]
    edges: EdgeArray


# These return slices, because returning a view would need Numba's reference counting.
@kernel(inline=True)
def locate_unary(model: LogModel, variable: int) -> slice:
    return slice(model.state_offsets[variable], model.state_offsets[variable + 1])


@kernel(inline=True)
def locate_entries(table_or_edge: Record) -> slice:
    return slice(table_or_edge["offset"], table_or_edge["offset"] + table_or_edge["size"])


@kernel(inline=True)
def locate_scope(table: Record) -> slice:
    return slice(table["first_axis"], table["first_axis"] + table["arity"])


@kernel(inline=True)
def find_argmax(values: Array) -> int:
    """The first index of the maximum."""
    best = 0
    for index in range(1, len(values)):
        if values[index] > values[best]:
            best = index
    return best


def _maximise_onto_axis_vectorised(entries: Array, stride: int, output: Array) -> None:
    output[:] = entries.reshape(-1, len(output), stride).max(axis=(0, 2))


@kernel(vectorised=_maximise_onto_axis_vectorised)
def maximise_onto_axis(entries: Array, stride: int, output: Array) -> None:
    """Write the max-marginal of the axis that has this stride and `len(output)` states."""
    for state in range(len(output)):
        output[state] = -np.inf
    start = 0
    while start < len(entries):
        if stride == 1:
            for state in range(len(output)):
                entry = entries[np.uint64(start + state)]
                output[state] = entry if entry > output[state] else output[state]
            start += len(output)
            continue
        for state in range(len(output)):
            maximum = output[state]
            for index in range(stride):
                entry = entries[np.uint64(start + index)]
                maximum = entry if entry > maximum else maximum
            output[state] = maximum
            start += stride


def _shift_axis_vectorised(entries: Array, stride: int, shifts: Array, cutoff: float) -> None:
    entries.reshape(-1, len(shifts), stride)[:] += shifts[:, None]
    entries[entries <= cutoff] = -np.inf


@kernel(vectorised=_shift_axis_vectorised)
def shift_axis(entries: Array, stride: int, shifts: Array, cutoff: float) -> None:
    """Add `shifts` along the axis that has this stride. A sum of at most `cutoff` becomes -inf."""
    start = 0
    while start < len(entries):
        if stride == 1:
            for state in range(len(shifts)):
                entry = entries[np.uint64(start + state)] + shifts[state]
                entries[np.uint64(start + state)] = entry if entry > cutoff else -np.inf
            start += len(shifts)
            continue
        for state in range(len(shifts)):
            shift = shifts[state]
            for index in range(stride):
                entry = entries[np.uint64(start + index)] + shift
                entries[np.uint64(start + index)] = entry if entry > cutoff else -np.inf
            start += stride


def _extend_indices_vectorised(indices: Array, count: int, steps: Array) -> int:
    indices[: count * len(steps)] = (indices[:count, None] + steps).ravel()
    return count * len(steps)


@kernel(vectorised=_extend_indices_vectorised)
def extend_indices(indices: Array, count: int, steps: Array) -> int:
    """Give the first `count` indices a new fastest axis that adds `steps`. Return their count."""
    for row in range(count - 1, -1, -1):
        base = indices[row]
        for column in range(len(steps)):
            indices[np.uint64(row * len(steps) + column)] = base + steps[column]
    return count * len(steps)


def _add_gathered_vectorised(output: Array, values: Array, indices: Array) -> None:
    output += values[indices[: len(output)]]


@kernel(vectorised=_add_gathered_vectorised)
def add_gathered(output: Array, values: Array, indices: Array) -> None:
    for index in range(len(output)):
        output[index] += values[np.uint64(indices[index])]


@kernel()
def find_stride(state_offsets: Array, scope: Array, variable: int) -> int:
    """The variable's stride in a table over `scope`, or 0 if it is not in scope."""
    stride = 1
    for axis in range(len(scope) - 1, -1, -1):
        if scope[axis] == variable:
            return stride
        stride *= state_offsets[scope[axis] + 1] - state_offsets[scope[axis]]
    return 0


@kernel()
def normalise(values: Array, entries: Array) -> None:
    """Move the maximum of `entries` to the constant."""
    maximum = entries[find_argmax(entries)]
    values[CONSTANT] += maximum
    if maximum != 0.0 and maximum > -np.inf:
        for index in range(len(entries)):
            entries[index] -= maximum
