"""Graph traversals on the arcs between Gaussians."""

import numpy as np

from sepset.engine.kernels.linear.records import NONE, Arcs, UInt32Array1D
from sepset.runtime.array_types import Array, BoolArray1D, Int64Array1D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def sort_nodes(arcs: Arcs, order: Int64Array1D) -> None:
    """Fill `arcs.ranks` by a depth-first search, and `order` by ascending depth."""
    parent_offsets, parents, ranks = arcs
    node_count, rank = len(order), 0
    depths, stack = np.zeros(node_count, np.uint32), order
    cursors = np.empty(node_count + 1, np.int64)  # by height in `stack`
    for node in range(node_count):
        ranks[node] = NONE
    for start in range(node_count):
        stack[0], cursors[0] = start, parent_offsets[start]
        height = 0 if ranks[start] == NONE else -1
        while height >= 0:
            node, arc = stack[height], cursors[height]
            depth, stop = int(depths[node]), parent_offsets[node + 1]
            while arc < stop and ranks[parents[arc]] != NONE:
                depth = max(depth, int(depths[parents[arc]]) + 1)
                arc += 1
            depths[node], cursors[height] = depth, arc
            if arc == stop:
                ranks[node], rank, height = rank, rank + 1, height - 1
            else:
                height += 1
                stack[height], cursors[height] = parents[arc], parent_offsets[parents[arc]]
    for depth in range(node_count + 1):  # a counting sort
        cursors[depth] = 0
    for node in range(node_count):
        cursors[depths[node] + 1] += 1
    for depth in range(node_count):
        cursors[depth + 1] += cursors[depth]
    for node in range(node_count):
        order[cursors[depths[node]]] = node
        cursors[depths[node]] += 1


@entry_kernel
def label_nodes(
    parent_offsets: Int64Array1D,
    parents: UInt32Array1D,
    order: Int64Array1D,
    is_observed: BoolArray1D,
    is_required: BoolArray1D,
    labels: Int64Array1D,
) -> None:
    """Fill `labels` with the connected components, numbered by their lowest node.

    Arcs out of observed nodes are cut. A node gets NONE unless it is required, or reaches a
    required node along uncut arcs.
    """
    for node in range(len(order)):
        labels[node] = node if is_required[node] else NONE
    for index in range(len(order) - 1, -1, -1):  # `labels` is a union-find forest here
        node = order[index]
        if labels[node] == NONE:
            continue
        root = _find_root(labels, node)
        for arc in range(parent_offsets[node], parent_offsets[node + 1]):
            parent = int(parents[arc])
            if not is_observed[parent]:
                other = parent if labels[parent] == NONE else _find_root(labels, parent)
                labels[root] = labels[other] = root = min(root, other)
    label_count = 0
    for node in range(len(order)):  # every link points to a lower node, which has its label
        if labels[node] == node:
            labels[node] = label_count
            label_count += 1
        elif labels[node] != NONE:
            labels[node] = labels[labels[node]]


@kernel(inline=True)
def _find_root(links: Array, node: int) -> int:
    while links[node] != node:
        links[node] = links[links[node]]
        node = links[node]
    return node
