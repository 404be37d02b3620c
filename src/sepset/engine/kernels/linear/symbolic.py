"""Symbolic factorisation: the elimination tree and the fill of a given order (Liu, 1990)."""

import numpy as np

from sepset.engine.kernels.linear.records import NONE, Arcs, Structure
from sepset.runtime.array_types import Array, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def analyse_order(
    arc_arrays: Arcs, nodes: Int64Array1D, order: Int64Array1D, max_entries: int
) -> tuple[int, tuple[Array, ...]]:
    """Return the number of entries and, if that is at most `max_entries`, a `Structure`'s fields.

    `order` lists the nodes that have a column. They are renumbered in a postorder of the
    elimination tree with the largest subtree first. That bounds both the pivots that a row
    passes through and the covariance frames that are live at once.
    """
    arcs = Arcs(*arc_arrays)
    node_count, column_count = len(arcs.parent_offsets) - 1, len(order)
    columns, first_columns = np.empty(node_count, np.int64), np.empty(len(nodes), np.int32)
    tree_parents, widths = np.empty(column_count, np.int32), np.empty(column_count, np.int32)
    marks, numbers = np.empty(column_count, np.int32), np.empty(column_count, np.int32)
    column_nodes, slots = np.empty(column_count, np.int64), np.empty(column_count, np.int64)
    offsets = np.zeros(column_count + 1, np.int64)
    row_offsets, row_order = np.empty(column_count + 3, np.int64), np.empty(len(nodes), np.int64)
    entries = np.empty(min(max_entries, column_count**2 // 2) + column_count, np.uint32)

    _find_first_columns(arcs, nodes, order, columns, first_columns)
    _sort_rows(nodes, columns, first_columns, row_offsets, row_order)
    structure = Structure(nodes, columns, order, offsets, entries, row_offsets, row_order, slots)
    count = _fill_entries(arcs, structure, tree_parents, (marks, numbers, widths), max_entries)
    if count <= max_entries:
        for column in range(column_count):
            widths[column] = offsets[column + 1] - offsets[column]
        _number_in_postorder(tree_parents, widths, marks, column_nodes, numbers, slots)
        is_renumbered = False
        for column in range(column_count):
            column_nodes[numbers[column]], columns[order[column]] = order[column], numbers[column]
            is_renumbered |= numbers[column] != column
        if is_renumbered:
            offsets, entries = np.zeros(column_count + 1, np.int64), np.empty(count, np.uint32)
            _renumber_entries(structure, numbers, offsets, entries)
            for row in range(len(nodes)):
                if first_columns[row] < column_count:
                    first_columns[row] = numbers[first_columns[row]]
            _sort_rows(nodes, columns, first_columns, row_offsets, row_order)
    return count, (columns, column_nodes, offsets, entries[:count], row_offsets, row_order, slots)


@kernel()
def _find_first_columns(
    arcs: Arcs, nodes: Array, order: Array, columns: Array, first_columns: Array
) -> None:
    """Fill `columns`, and `first_columns` by row. A row without any has the column count."""
    for node in range(len(columns)):
        columns[node] = NONE
    for column in range(len(order)):
        columns[order[column]] = column
    for row in range(len(nodes)):
        node = nodes[row]
        first = len(order) if columns[node] == NONE else columns[node]
        parents = arcs.parents[arcs.parent_offsets[node] : arcs.parent_offsets[node + 1]]
        for arc in range(len(parents)):
            if NONE < columns[parents[arc]] < first:
                first = columns[parents[arc]]
        first_columns[row] = first


@kernel()
def _fill_entries(
    arcs: Arcs,
    structure: Structure,
    tree_parents: Array,
    scratch: tuple[Array, Array, Array],
    max_entries: int,
) -> int:
    """Give each column the union of its rows' and its tree children's columns. Return the total."""
    marks, first_children, siblings = scratch
    columns, offsets, entries = structure.columns, structure.entry_offsets, structure.entry_columns
    for column in range(len(marks)):
        marks[column], first_children[column] = NONE, NONE
    count = 0
    for column in range(len(marks)):
        own, size, marks[column] = entries[count:], 0, column
        child = first_children[column]
        while child != NONE:
            inherited = entries[offsets[child] + 1 : offsets[child + 1]]
            for index in range(len(inherited)):
                if marks[inherited[index]] != column:
                    marks[inherited[index]], own[size] = column, inherited[index]
                    size += 1
            child = siblings[child]
        for index in range(structure.row_offsets[column], structure.row_offsets[column + 1]):
            node = structure.nodes[structure.row_order[index]]
            parents = arcs.parents[arcs.parent_offsets[node] : arcs.parent_offsets[node + 1]]
            for arc in range(len(parents), -1, -1):  # later parents tend to have lower columns
                member = columns[parents[arc]] if arc < len(parents) else columns[node]
                if member != NONE and marks[member] != column:
                    marks[member], own[size] = column, member
                    size += 1
        _sort_by_insertion(own[:size])
        offsets[column + 1] = count = count + size
        if count > max_entries:
            break
        tree_parents[column] = NONE
        if size:
            tree_parents[column] = own[0]
            siblings[column], first_children[own[0]] = first_children[own[0]], column
    return count


@kernel(inline=True)
def _sort_by_insertion(values: Array) -> None:
    for index in range(1, len(values)):
        if values[index - 1] > values[index]:
            value, target = values[index], index
            while target > 0 and values[target - 1] > value:
                values[target] = values[target - 1]
                target -= 1
            values[target] = value


@kernel()
def _renumber_entries(old: Structure, numbers: Array, offsets: Array, entries: Array) -> None:
    """A column's entries are its ancestors, so a postorder keeps them in ascending order."""
    for column in range(len(numbers)):
        offsets[numbers[column] + 1] = old.entry_offsets[column + 1] - old.entry_offsets[column]
    for column in range(len(numbers)):
        offsets[column + 1] += offsets[column]
    for column in range(len(numbers)):
        source = old.entry_columns[old.entry_offsets[column] : old.entry_offsets[column + 1]]
        target = entries[offsets[numbers[column]] :]
        for index in range(len(source)):
            target[index] = numbers[source[index]]


@kernel()
def _number_in_postorder(
    tree_parents: Array,
    widths: Array,
    sizes: Array,
    heavy_children: Array,
    numbers: Array,
    slots: Array,
) -> None:
    """Fill `numbers` by old column and `slots` by new one.

    `sizes` and `heavy_children` are scratch. The heavy child is its parent's last use, so it may
    extend the parent's frame in place.
    """
    for column in range(len(sizes)):
        sizes[column], heavy_children[column] = 1, NONE
    for column in range(len(sizes)):
        parent = tree_parents[column]
        if parent != NONE:
            sizes[parent] += sizes[column]
            if heavy_children[parent] == NONE or sizes[column] > sizes[heavy_children[parent]]:
                heavy_children[parent] = column
    # From the roots down. Once a column is numbered, `sizes` is the end of its unassigned range.
    end = len(sizes)
    for column in range(len(sizes) - 1, -1, -1):
        parent, size = tree_parents[column], sizes[column]
        if parent == NONE:
            number, slot = end - 1, 0
            end -= size
        elif heavy_children[parent] == column:
            number, slot = tree_parents[parent] + size - 1, slots[numbers[parent]]
            slot ^= 0 if widths[column] > widths[parent] else 1
        else:
            number, slot = sizes[parent] - 1, (slots[numbers[parent]] | 1) + 1
            sizes[parent] -= size
        numbers[column], sizes[column], slots[number] = number, number, slot
        tree_parents[column] = number - size + 1  # now the start of its subtree's range


@kernel()
def _sort_rows(
    nodes: Array, columns: Array, first_columns: Array, offsets: Array, row_order: Array
) -> None:
    """A counting sort by first column. A column's own row leads, so it needs no rescaling."""
    for column in range(len(offsets)):
        offsets[column] = 0
    for row in range(len(nodes)):
        offsets[first_columns[row] + 2] += 1
    for column in range(2, len(offsets)):
        offsets[column] += offsets[column - 1]
    for sweep in range(2):
        for row in range(len(nodes)):
            first = first_columns[row]
            if (first == columns[nodes[row]]) == (sweep == 0):
                row_order[offsets[first + 1]] = row
                offsets[first + 1] += 1
