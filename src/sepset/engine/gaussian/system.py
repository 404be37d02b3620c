"""Plans and solves the linear system of some Gaussians, for given discrete configurations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.factor_graph import accumulate_offsets
from sepset.engine.gaussian.model import MAX_SD, GaussianModel
from sepset.engine.gaussian.partial_sums import PartialSums, split_rows
from sepset.engine.kernels.linear import lanes as lane_kernels
from sepset.engine.kernels.linear import ordering, regressions, symbolic
from sepset.engine.kernels.linear.records import Lanes, Outputs, Structure
from sepset.errors import EvidenceError, ModelError, TooLarge
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import call_interruptibly, select_kernel
from sepset.runtime.limits import Limits

# Up to this much fill, searching for an order would cost more than it could save.
_CHEAP_ENTRIES_PER_COLUMN, _CHEAP_ENTRIES_PER_ARC = 24, 3
_MAX_HIDDEN_PARENTS = 200
_MIN_PERIOD, _MAX_PERIOD, _MIN_SEGMENT_COUNT = 8, 256, 8
_ROW_WORK = 20  # the overhead of a row, as a number of multiplications
_WORK_PER_CALL = 5e7  # bounds KeyboardInterrupt latency
_INTERPRETED_SECONDS_PER_MULTIPLICATION = 5e-7
_ENTRY_BYTES, _ROW_BYTES = 16, 160

_NO_INDICES, _NO_NOISE = np.empty(0, np.int64), np.empty((0, 0))


class LinearSystem(NamedTuple):
    """A plan that suits any parameters, configurations and values."""

    structure: Structure
    labels: Array  # by row of `structure`
    label_count: int
    frame_shape: tuple[int, int]  # the number of covariance frames, and the largest clique's size
    work: float  # multiplications per lane
    memory: float  # bytes, without the inputs and outputs
    parent_counts: Array  # by row
    period: int  # the column count after which it appears to repeat, or 0
    partial_sums: PartialSums | None = None  # if so, `structure` has their rows at its end

    @property
    def nodes(self) -> Array:
        return self.structure.nodes[: len(self.parent_counts)]

    @property
    def family_offsets(self) -> Array:
        return accumulate_offsets((self.parent_counts + 1) ** 2)


class LaneResults(NamedTuple):
    """Lanes are on the first axis. What was not requested has no entries."""

    log_densities: Array  # (lanes, labels), of the observed values; -inf for a contradiction
    point_counts: Array  # (lanes, labels): the observed values that the others determine
    means: Array  # (lanes, nodes)
    sds: Array  # (lanes, nodes)
    families: Array  # each node's covariance of (parents, itself), flat, at `family_offsets`
    draws: Array  # (lanes, nodes)
    loadings: Array  # (lanes, joint, columns): the joint covariance is loadings @ loadings.T


def plan_system(
    model: GaussianModel,
    nodes: Array,
    is_hidden: Array,
    limits: Limits,
    labels: Array | None = None,
    max_width: int = ordering.MAX_ORDERED_WIDTH,
) -> LinearSystem:
    """Plan for `nodes`, which include their hidden parents. A hidden node may be unobserved.

    `labels` assigns each of `nodes` to a column of the log densities, in whole components. The
    search for an order gives up at `max_width`.
    """
    nodes = _prepare(nodes, np.int64)
    labels = np.zeros(len(nodes), np.int64) if labels is None else np.array(labels, np.int64)
    parent_counts = model.parent_counts[nodes]
    if len(wide_rows := _find_wide_rows(model, nodes, parent_counts, is_hidden)):
        sums = split_rows(model, nodes, wide_rows)
        added = np.arange(model.node_count, sums.model.node_count)
        is_hidden = np.append(is_hidden, np.ones(len(added), np.bool_))
        nodes, labels = np.append(nodes, added), np.append(labels, labels[sums.owner_rows])
        system = plan_system(sums.model, nodes, is_hidden, limits, labels, max_width)
        return system._replace(parent_counts=parent_counts, partial_sums=sums)
    has_column = np.zeros(model.node_count, np.bool_)
    has_column[nodes] = is_hidden[nodes]
    # Children go first, so that back-substitution runs along the arcs. With noiseless nodes, the
    # other direction amplifies rounding errors in a process that decays.
    order = model.order[::-1][has_column[model.order[::-1]]]
    arc_count = int(parent_counts.sum())
    max_entries = _CHEAP_ENTRIES_PER_COLUMN * len(order) + _CHEAP_ENTRIES_PER_ARC * arc_count
    analyse = select_kernel(symbolic.analyse_order, 4 * model.interpreted_seconds)
    entry_count, arrays = analyse(model.arcs, nodes, order, max_entries)
    if entry_count > max_entries:
        order = _find_min_fill_order(model, nodes, order, max_width, limits)
        # The work is at least the squared entry count divided by the column count.
        max_entries = int(min(limits.max_memory / _ENTRY_BYTES, (limits.work * len(order)) ** 0.5))
        entry_count, arrays = call_interruptibly(analyse, model.arcs, nodes, order, max_entries)
        limits.check(_ENTRY_BYTES * entry_count, entry_count**2 / len(order))
    structure = Structure(nodes, *arrays)
    sizes = np.subtract(structure.entry_offsets[1:], structure.entry_offsets[:-1], dtype=float)
    sizes += 1.0
    row_offsets = structure.row_offsets[: len(order) + 1]
    costs = np.subtract(row_offsets[1:], row_offsets[:-1], dtype=float)
    costs += 2.0
    costs *= sizes
    work = float(np.einsum("i,i", costs, sizes)) + _ROW_WORK * len(nodes) + arc_count
    slot_count, size = int(structure.frame_slots.max(initial=0)) + 1, int(sizes.max(initial=1))
    memory = _ENTRY_BYTES * entry_count + _ROW_BYTES * len(nodes) + 8.0 * slot_count * size**2
    label_count = int(labels.max(initial=0)) + 1
    period = _guess_period(model, structure.column_nodes, sizes) if model.has_plates else 0
    return LinearSystem(
        structure, labels, label_count, (slot_count, size), work, memory, parent_counts, period
    )


def solve_system(
    model: GaussianModel,
    system: LinearSystem,
    configurations: Array,
    values: Array,
    limits: Limits,
    *,
    moments: bool = False,
    families: bool = False,
    noise: Array | None = None,
    joint: Array | Sequence[int] | None = None,
) -> LaneResults:
    """Condition on each lane's observed values. An input with one lane is shared by all.

    `configurations` is (lanes, system's nodes), and `values` is (lanes, model's nodes) with NaN
    where unobserved. `noise`, standard normal of shape (lanes, system's nodes), requests `draws`.
    `joint`, indices into the system's nodes, requests `means` and `loadings`.
    """
    if model.has_extreme_sds:
        raise ModelError(
            f"this query needs the sd of every Gaussian to be 0 or from {1 / MAX_SD:g} to"
            f" {MAX_SD:g}; change the units of those that are not"
        )
    lane_counts = {len(configurations), len(values), 1 if noise is None else len(noise)}
    lane_count = 0 if 0 in lane_counts else max(lane_counts)
    if (sums := system.partial_sums) is not None:
        if families:
            raise TooLarge(
                f"a Gaussian has {system.parent_counts.max():,} continuous parents that may be"
                f" unobserved, and their covariances are limited to {_MAX_HIDDEN_PARENTS} parents"
            )
        model, configurations, values, noise = sums.pad_inputs(model, configurations, values, noise)
    row_count, column_count = len(system.structure.nodes), len(system.structure.column_nodes)
    joint_rows = _NO_INDICES if joint is None else np.array(joint, np.int64)
    family_offsets = system.family_offsets if families else _NO_INDICES
    widths = (
        row_count if moments or families or joint is not None else 0,
        row_count if moments or families else 0,
        int(family_offsets[-1]) if families else 0,
        0 if noise is None else row_count,
        len(joint_rows) * column_count,
    )
    lane_work = system.work * (1 + len(joint_rows) / system.frame_shape[1])
    memory = system.memory + 8.0 * lane_count * (sum(widths) + 2 * system.label_count)
    limits.check(memory, lane_count * lane_work)
    outputs = Outputs(
        np.zeros((lane_count, system.label_count)),
        np.zeros((lane_count, system.label_count), np.int64),
        *[np.zeros((lane_count, width)) for width in widths],
    )
    lanes = Lanes(
        model.parameters,
        model.parameter_offsets,
        _prepare(configurations, np.int64),
        _prepare(values, np.float64),
        system.labels,
        _NO_NOISE if noise is None else _prepare(noise, np.float64),
        family_offsets,
        joint_rows,
    )
    seconds = _INTERPRETED_SECONDS_PER_MULTIPLICATION * lane_count * lane_work
    solve = select_kernel(lane_kernels.solve_lanes, seconds)
    period = (
        0 if model.has_point_masses else system.period
    )  # their rounding bounds are not replayed
    arguments = (model.arcs, system.structure, lanes, outputs, system.frame_shape, period)
    step = max(1, int(_WORK_PER_CALL / (lane_work + 1)))
    is_interpreted = solve is lane_kernels.solve_lanes
    for first in range(0, lane_count, step):
        raise_if_cancelled()
        lane_range = (first, min(first + step, lane_count))
        if is_interpreted:
            with np.errstate(all="ignore"):
                is_finite = solve(*arguments, lane_range)
        elif lane_work > _WORK_PER_CALL:
            is_finite = call_interruptibly(solve, *arguments, lane_range)
        else:
            is_finite = solve(*arguments, lane_range)
        if not is_finite:
            raise EvidenceError(
                "a mean or a variance of the continuous variables overflows a double; rescale them,"
                " or check the findings and the weights"
            )
    log_densities, point_counts, means, sds, covariances, draws, loadings = outputs
    loadings = loadings.reshape(lane_count, len(joint_rows), column_count)
    if sums is not None:
        means, sds, draws = (array[:, : len(system.nodes)] for array in (means, sds, draws))
    return LaneResults(log_densities, point_counts, means, sds, covariances, draws, loadings)


def triangularise(means: Array, loadings: Array) -> Array:
    """Regressions with (lanes, n) `means`, and the covariances `loadings @ loadings.T`.

    The result is (lanes, n, 2 + n): each variable's intercept, sd, and weights on those before it.
    """
    lane_count, count, width = loadings.shape
    rows, work = np.zeros((lane_count * count, 2 + count)), loadings.size * count
    fill = select_kernel(
        regressions.fill_regressions, _INTERPRETED_SECONDS_PER_MULTIPLICATION * work
    )
    arguments = (
        _prepare(means, np.float64),
        _prepare(loadings.reshape(len(rows), width), np.float64),
    )
    if work > _WORK_PER_CALL:
        call_interruptibly(fill, *arguments, rows)
    else:
        fill(*arguments, rows)
    return rows.reshape(lane_count, count, 2 + count)


def _prepare(array: Array, dtype: type) -> Array:
    """The array with the layout of the kernel's signature, so that no other form is compiled."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.writeable else array.copy()


def _guess_period(model: GaussianModel, column_nodes: Array, sizes: Array) -> int:
    """A multiple of the distance from the middle column to the next one like it, or 0."""
    if len(column_nodes) < _MIN_SEGMENT_COUNT * _MIN_PERIOD:
        return 0
    middle = len(column_nodes) // 2
    window = slice(middle, middle + min(_MAX_PERIOD, len(column_nodes) // _MIN_SEGMENT_COUNT) + 1)
    offsets, sizes = model.parameter_offsets[column_nodes[window]], sizes[window]
    distances = ((offsets == offsets[0]) & (sizes == sizes[0])).nonzero()[0]
    distance: int = distances.item(1) if len(distances) > 1 else 0
    return distance and distance * math.ceil(_MIN_PERIOD / distance)


def _find_wide_rows(model: GaussianModel, nodes: Array, counts: Array, is_hidden: Array) -> Array:
    """The rows to split into partial sums. In a dense model, splitting would not save any fill."""
    rows = (counts > _MAX_HIDDEN_PARENTS).nonzero()[0]
    if len(rows):
        arcs, children = model.list_arcs(nodes[rows])
        hidden_counts = np.bincount(children, is_hidden[model.parents[arcs]])
        rows = rows[(hidden_counts > _MAX_HIDDEN_PARENTS) & (hidden_counts > 10 * len(rows))]
    return rows


def _find_min_fill_order(
    model: GaussianModel, nodes: Array, order: Array, max_width: int, limits: Limits
) -> Array:
    """The planner's order of the nodes in `order`, or `order` if the graph is too wide for it."""
    vertices = np.full(model.node_count, -1)
    vertices[order] = np.arange(len(order))
    arcs, children = model.list_arcs(nodes)
    members = vertices[np.concatenate([model.parents[arcs], nodes])]
    rows = np.concatenate([children, np.arange(len(nodes))])[members >= 0]
    members = members[members >= 0][rows.argsort(kind="stable")]
    sizes = np.bincount(rows)
    largest = float(sizes.max())
    limits.check(_ENTRY_BYTES * largest**2 / 2, largest**3 / 3)
    if largest >= max_width:
        return order
    ranks = np.empty(len(order), np.int64)
    find_order = select_kernel(ordering.order_by_min_fill, 100 * model.interpreted_seconds)
    is_complete = call_interruptibly(
        find_order, accumulate_offsets(sizes), members, max_width, ranks
    )
    return order[ranks] if is_complete else order
