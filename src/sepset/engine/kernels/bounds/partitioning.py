"""Partitions each bucket into mini-buckets (Dechter and Rish, 2003), by first-fit decreasing."""

import math

import numpy as np

from sepset.engine.kernels.bounds.records import BoundTableArray
from sepset.engine.kernels.records import NONE, Array
from sepset.runtime.array_types import Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel

MAX_ARITY = 64  # no table with this many axes fits in memory
_MAX_MISFITS = 64  # tables that a mini-bucket may reject, so that a hub's bucket is not quadratic


@entry_kernel
def partition_buckets(
    sizes: Int64Array1D,
    tables: BoundTableArray,
    scopes: Int64Array1D,
    strides: Int64Array1D,
    first_messages: Int64Array1D,
    input_count: int,
    barren_count: int,
    max_size: float,
) -> tuple[int, int, int, float]:
    """Append the messages to the first `input_count` tables, and fill `first_messages`.

    Returns the total length of the scopes, the total size of the tables, the number of shifts and
    the work. The first is NONE if `tables` or `scopes` is too short.
    """
    # Until a table joins a mini-bucket, `next_member` links it to the others of its bucket.
    heads, marks = np.full(len(sizes), NONE), np.full(len(sizes), NONE)
    size_classes = np.full(MAX_ARITY, NONE)
    axis_count = value_count = shift_count = 0
    for index in range(input_count):
        table = tables[index]
        table["next_member"], heads[table["bucket"]] = heads[table["bucket"]], index
        axis_count, value_count = axis_count + table["arity"], value_count + table["size"]
    index, work = input_count, 0.0
    for variable in range(len(sizes)):
        first_messages[variable] = index
        head = _sort_by_size(tables, heads[variable], size_classes)
        while head != NONE:
            if index == len(tables) or axis_count + MAX_ARITY > len(scopes):
                return NONE, 0, 0, 0.0
            message = tables[index]
            message["source"], message["first_axis"] = variable, axis_count
            message["offset"], message["shift_offset"] = value_count, shift_count
            head = _fill_mini_bucket(sizes, tables, scopes, marks, index, head, max_size)
            if variable < barren_count:
                message["arity"] = 0
            size = 1
            for axis in range(axis_count + message["arity"] - 1, axis_count - 1, -1):
                strides[axis], size = size, size * sizes[scopes[axis]]
            axis_count += message["arity"]
            message["size"] = size
            message["bucket"] = message["parent"] = message["next_member"] = NONE
            if message["arity"]:
                bucket = scopes[axis_count - 1]
                message["bucket"], message["next_member"] = bucket, heads[bucket]
                heads[bucket] = index
            value_count, shift_count = value_count + size, shift_count + sizes[variable]
            work += float(size * sizes[variable])
            index += 1
    first_messages[len(sizes)] = index
    return axis_count, value_count, shift_count, work


@kernel()
def _sort_by_size(tables: Array, head: int, size_classes: Array) -> int:
    """Relink a list of tables in descending order of ⌊log2 size⌋, and return its new head."""
    class_count = 0
    while head != NONE:
        table, index = tables[head], head
        size_class = int(math.log2(table["size"]))
        head, table["next_member"] = table["next_member"], size_classes[size_class]
        size_classes[size_class], class_count = index, max(class_count, size_class + 1)
    for size_class in range(class_count):
        while size_classes[size_class] != NONE:
            index = size_classes[size_class]
            size_classes[size_class] = tables[index]["next_member"]
            tables[index]["next_member"], head = head, index
    return head


@kernel()
def _fill_mini_bucket(
    sizes: Array, tables: Array, scopes: Array, marks: Array, index: int, head: int, max_size: float
) -> int:
    """Move the tables that fit from the list at `head` to mini-bucket `index`, and set its scope.

    The first table always fits, as does one that adds no variable. Returns the list's new head.
    """
    message = tables[index]
    first_axis = end = message["first_axis"]
    message["first_member"] = NONE
    size, misfit_count = float(sizes[message["source"]]), 0
    previous, candidate = NONE, head
    while candidate != NONE and misfit_count < _MAX_MISFITS:
        table, new_size = tables[candidate], size
        following = table["next_member"]
        first_member_axis = table["first_axis"]
        for axis in range(first_member_axis, first_member_axis + table["arity"] - 1):
            if marks[scopes[axis]] != index:
                new_size *= sizes[scopes[axis]]
        if new_size > max(size, max_size) and message["first_member"] != NONE:
            previous, misfit_count = candidate, misfit_count + 1
        else:
            for axis in range(first_member_axis, first_member_axis + table["arity"] - 1):
                variable = scopes[axis]
                if marks[variable] != index:
                    marks[variable], target = index, end
                    while target > first_axis and scopes[target - 1] < variable:
                        scopes[target] = scopes[target - 1]
                        target -= 1
                    scopes[target], end = variable, end + 1
            if previous == NONE:
                head = following
            else:
                tables[previous]["next_member"] = following
            table["parent"], table["next_member"] = index, message["first_member"]
            message["first_member"], size = candidate, new_size
        candidate = following
    message["arity"] = end - first_axis
    return head
