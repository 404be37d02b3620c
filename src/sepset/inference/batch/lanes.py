"""Plans the Gaussians of many rows as lanes: one for each row and assignment of a discrete scope.

The Gaussians fall into components that are independent given the discrete variables. A component's
scope is its discrete parents that some row lacks.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.api import gaussian
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.encoding import EncodedNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

# Past both, planning rows with different missing values apart costs less than a common scope.
_MAX_SHARED_ENTRIES, _MAX_SHARED_LANES = 32, 2**15
_MAX_GROUP_BYTES = 2**26
_ARRAYS_PER_NODE = 6  # the values, configurations, means and sds of a lane, and temporary copies

Scope = tuple[int, ...]


class SolvedBlock(NamedTuple):
    """The lanes of a block, in ascending order of their rows. Lanes are on the first axis."""

    block: "LaneBlock"
    rows: Array
    entries: Array
    values: Array  # (lanes, all nodes); NaN where unobserved
    configurations: Array  # (lanes, the block's nodes)
    result: gaussian.LaneResults  # a lane that contradicts a scope's states has a density of 0


class LaneBlock:
    """The components whose scopes have equally many entries. Each scope is one label."""

    def __init__(
        self,
        encoding: EncodedNetwork,
        nodes: Array,
        labels: Array,
        scopes: Sequence[Scope],
        is_hidden: Array,
    ) -> None:
        model, limits, graph = get_model(encoding), get_limits(), encoding.graph
        self.nodes, self.labels, self.scopes = nodes, labels, scopes
        shapes = [graph.cardinalities[[*scope]].tolist() for scope in scopes]
        self.entry_count = math.prod(shapes[0])
        self.system = gaussian.plan_system(model, nodes, is_hidden, limits, labels)
        width = _ARRAYS_PER_NODE * model.node_count + int(self.system.family_offsets[-1])
        size = float(min(self.entry_count, 2**1000))
        self.row_memory, self.row_work = 8 * size * width, size * self.system.work
        limits.check(self.row_memory, self.row_work)

        # One row for each variable of each scope: its state in each of the scope's entries.
        self._entry_states = np.concatenate(
            [np.indices(shape).reshape(len(shape), self.entry_count) for shape in shapes]
        )
        self._variables = np.array([index for scope in scopes for index in scope], np.int64)
        sizes = np.array([*map(len, scopes)])
        self._scope_starts = sizes.cumsum() - sizes
        keys = np.arange(len(scopes)).repeat(sizes) * graph.variable_count + self._variables
        arcs, children = model.list_discrete_arcs(nodes)
        is_enumerated = np.isin(model.discrete_parents[arcs], self._variables)
        arcs, children = arcs[is_enumerated], children[is_enumerated]
        arc_keys = labels[children] * graph.variable_count + model.discrete_parents[arcs]
        terms = self._entry_states[keys.searchsorted(arc_keys)] * model.discrete_strides[arcs, None]
        self._entry_configurations = np.zeros((self.entry_count, len(nodes)), np.int64)
        np.add.at(self._entry_configurations.T, children, terms)

    def solve(
        self, model: gaussian.GaussianModel, rows: EncodedRows, **outputs: Any
    ) -> SolvedBlock:
        """Solve the lanes that agree with their row's states. `outputs` go to `solve_system`."""
        is_excluded = np.zeros((len(self.scopes), rows.row_count, self.entry_count), np.bool_)
        states = rows.states
        if len(self._variables):
            observed = states[self._variables, :, None]
            conflicts = (observed >= 0) & (observed != self._entry_states[:, None])
            is_excluded = np.logical_or.reduceat(conflicts, self._scope_starts)
            states = states.copy()
            states[self._variables] = 0
        lane_rows, entries = np.nonzero(~is_excluded.all(axis=0))
        configurations = model.find_configurations(self.nodes, states)[lane_rows]
        configurations += self._entry_configurations[entries]
        values = rows.continuous_values.T[lane_rows]
        result = gaussian.solve_system(
            model, self.system, configurations, values, get_limits(), **outputs
        )
        result.log_densities[is_excluded[:, lane_rows, entries].T] = -np.inf
        return SolvedBlock(self, lane_rows, entries, values, configurations, result)


class RowGroup(NamedTuple):
    """Rows that share a plan, and whose lanes fit in memory together."""

    indices: Array
    rows: EncodedRows
    blocks: list[LaneBlock]


def get_model(encoding: EncodedNetwork) -> gaussian.GaussianModel:
    assert encoding.gaussians is not None
    return encoding.gaussians


def plan_groups(
    encoding: EncodedNetwork,
    rows: EncodedRows,
    targets: Sequence[int] = (),
    *,
    needs_all_findings: bool = True,
) -> Iterator[RowGroup]:
    """Partition the rows. The blocks include the Gaussians whose variable indices are `targets`.

    Unless it `needs_all_findings`, a plan omits the other components if the targets' have no scope.
    """
    model, limits = get_model(encoding), get_limits()
    target_nodes = model.get_nodes(np.array(targets, np.int64))
    pending = [(np.arange(rows.row_count), rows)] if rows.row_count else []
    while pending:
        indices, part = pending.pop()
        is_missing, is_unobserved = np.isnan(part.continuous_values), part.states < 0
        is_hidden, is_required = (
            np.asarray(is_missing.any(axis=1)),
            np.asarray(~is_missing.all(axis=1)),
        )
        is_required[target_nodes] = True
        labels = gaussian.label_components(model, ~is_hidden, is_required)
        scopes = _find_scopes(model, labels, np.asarray(is_unobserved.any(axis=1)))
        if not needs_all_findings and scopes.keys().isdisjoint(labels[target_nodes].tolist()):
            labels, scopes = np.where(np.isin(labels, labels[target_nodes]), labels, -1), {}
        cardinalities = encoding.graph.cardinalities.tolist()
        sizes = {
            scope: math.prod(cardinalities[index] for index in scope) for scope in scopes.values()
        }
        if sizes:
            label, scope = max(scopes.items(), key=lambda item: sizes[item[1]])
            if sizes[scope] > max(_MAX_SHARED_ENTRIES, _MAX_SHARED_LANES / len(indices)):
                mask = _select_split(is_unobserved[[*scope]], is_missing[labels == label])
                if mask is not None:
                    pending += [(indices[side], part.take(side)) for side in (~mask, mask)]
                    continue
        blocks = _build_blocks(encoding, labels, scopes, sizes, is_hidden)
        max_bytes = min(_MAX_GROUP_BYTES, limits.max_memory / 2)
        max_rows = min(
            max_bytes / sum((block.row_memory for block in blocks), 1.0),
            limits.work / sum((block.row_work for block in blocks), 1.0),
            len(indices),
        )
        for start in range(0, len(indices), step := max(int(max_rows), 1)):
            selection = slice(start, start + step)
            yield RowGroup(indices[selection], part.take(selection), blocks)


def _find_scopes(
    model: gaussian.GaussianModel, labels: Array, is_enumerated: Array
) -> dict[int, Scope]:
    """The sorted scope of each component that has one, by label."""
    nodes = np.flatnonzero(labels >= 0)
    arcs, children = model.list_discrete_arcs(nodes)
    parents = model.discrete_parents[arcs]
    keys = np.unique(
        (labels[nodes[children]] * len(is_enumerated) + parents)[is_enumerated[parents]]
    )
    scopes: dict[int, Scope] = defaultdict(tuple)
    for key in keys.tolist():
        scopes[key // len(is_enumerated)] += (key % len(is_enumerated),)
    return dict(scopes)


def _select_split(*candidates: Array) -> Array | None:
    """The most balanced row mask in the first of `candidates` that has one that is not constant."""
    for masks in candidates:
        counts = masks.sum(axis=1)
        if (smaller_sides := np.minimum(counts, masks.shape[1] - counts)).any():
            return np.asarray(masks[smaller_sides.argmax()])
    return None


def _build_blocks(
    encoding: EncodedNetwork,
    labels: Array,
    scopes: dict[int, Scope],
    sizes: dict[Scope, int],
    is_hidden: Array,
) -> list[LaneBlock]:
    """The block without a scope, if there is one, comes first."""
    by_size: dict[int, list[Scope]] = {0: [()]}
    for scope, size in sizes.items():
        by_size.setdefault(size, []).append(scope)
    locations = {
        scope: (block, index)
        for block, members in enumerate(by_size.values())
        for index, scope in enumerate(members)
    }
    by_label = np.zeros((labels.max() + 2, 2), np.int64)
    by_label[-1] = -1  # for barren nodes
    for label, scope in scopes.items():
        by_label[label] = locations[scope]
    node_blocks, node_labels = by_label[labels].T
    return [
        LaneBlock(encoding, nodes, node_labels[nodes], members, is_hidden)
        for block, members in enumerate(by_size.values())
        if len(nodes := np.flatnonzero(node_blocks == block))
    ]
