"""Posterior variances and covariances, from the roots of the elimination tree down.

A column's *clique* is its entry columns in descending order, and then itself. The clique's
covariance is kept as L D Lᵀ in a *frame*: frame[c, c] is D[c], and frame[c, r] is L[r, c] for
r > c. Explicit covariances would lose a small variance that is a difference of large ones.
"""

from sepset.engine.kernels.linear.records import NONE, Arcs, Factorisation, Repetition, Structure
from sepset.engine.kernels.linear.steady_state import exchange_value
from sepset.runtime.array_types import Array
from sepset.runtime.jit import kernel

_MIN_VARIANCE = 1e-290  # dividing by less could overflow


@kernel()
def fill_variances(
    arcs: Arcs,
    structure: Structure,
    factors: Factorisation,
    repetition: Repetition,
    buffers: tuple[Array, Array, Array],
    family_offsets: Array,
    families: Array,
    variances: Array,
) -> None:
    """Fill `variances` by column, and `families` unless it is empty."""
    frames, indices, vector = buffers
    period, pending, _, snapshot = repetition
    offsets, is_steady, was_copy = structure.entry_offsets, False, False
    for segment in range(len(pending), -1, -1):
        start, is_last = segment * period, segment == len(pending)
        stop = len(variances) if is_last else start + period
        is_copy = not is_last and pending[segment] != NONE and not len(families)
        if is_steady and is_copy:
            for column in range(start, stop):
                variances[column] = variances[column + period]
            continue
        if is_steady:
            size = offsets[stop + 1] - offsets[stop] + 1
            _copy_frame(snapshot, frames[structure.frame_slots[stop]], size)
        for column in range(stop - 1, start - 1, -1):
            variances[column] = _fill_frame(structure, factors, frames, column, indices, vector)
            if len(families):
                frame = frames[structure.frame_slots[column]]
                _fill_families(arcs, structure, frame, column, indices, family_offsets, families)
        is_steady = False
        if is_copy:
            size = offsets[start + 1] - offsets[start] + 1
            is_steady = (
                _copy_frame(frames[structure.frame_slots[start]], snapshot, size) and was_copy
            )
        was_copy = is_copy


@kernel()
def _copy_frame(source: Array, target: Array, size: int) -> bool:
    """Return whether `target` held the same values already, up to rounding."""
    is_unchanged = True
    for index in range(size):
        for later in range(index, size):
            is_unchanged &= exchange_value(target[index], later, source[index, later])
    return is_unchanged


@kernel(inline=True)
def _fill_frame(
    structure: Structure,
    factors: Factorisation,
    frames: Array,
    column: int,
    indices: Array,
    vector: Array,
) -> float:
    """Derive a column's frame from its tree parent's, and return the column's variance."""
    start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
    frame, width = frames[structure.frame_slots[column]], stop - start
    if (
        width
        and structure.frame_slots[structure.entry_columns[start]] != structure.frame_slots[column]
    ):
        _marginalise_parent(structure, frames, column, indices, vector)
    for index in range(width):
        vector[index] = factors.coefficients[factors.starts[column] + width - 1 - index]
    frame[width, width] = variance = factors.variances[column]
    for index in range(width):
        loading, weights, loadings = (
            vector[index],
            vector[index + 1 : width],
            frame[index, index + 1 :],
        )
        for later in range(len(weights)):
            loading += weights[later] * loadings[later]
        frame[index, width] = -loading
        variance += loading * frame[index, index] * loading
    return variance  # type: ignore[no-any-return]


@kernel(inline=True)
def _marginalise_parent(
    structure: Structure, frames: Array, column: int, kept: Array, vector: Array
) -> None:
    """Copy the members that the parent's clique shares, and fold in the noise of each other one."""
    entry_columns = structure.entry_columns
    start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
    parent, width = int(entry_columns[start]), stop - start
    frame, source = frames[structure.frame_slots[column]], frames[structure.frame_slots[parent]]
    parent_stop = structure.entry_offsets[parent + 1]
    parent_width, count = parent_stop - structure.entry_offsets[parent], 0
    for index in range(parent_width):
        if entry_columns[parent_stop - 1 - index] == entry_columns[stop - 1 - count]:
            kept[count] = index
            count += 1
    kept[count] = parent_width
    for index in range(width):
        for later in range(index, width):
            frame[index, later] = source[kept[index], kept[later]]
    first = 0
    for dropped in range(parent_width):
        if kept[first] == dropped:
            first += 1
            continue
        for index in range(first, width):
            vector[index] = source[dropped, kept[index]]
        variance = source[dropped, dropped]
        for index in range(first, width):  # add variance × vector vectorᵀ
            leading = vector[index]
            added = leading * variance * leading
            if added < _MIN_VARIANCE:
                continue
            total = frame[index, index] + added
            retained, gain = frame[index, index] / total, leading * variance / total
            frame[index, index] = total
            variance *= retained
            remainder, loadings = vector[index + 1 : width], frame[index, index + 1 :]
            for later in range(len(remainder)):
                incoming, loading = remainder[later], loadings[later]
                remainder[later] = incoming - leading * loading
                loadings[later] = retained * loading + gain * incoming


@kernel()
def _fill_families(
    arcs: Arcs,
    structure: Structure,
    frame: Array,
    column: int,
    clique_indices: Array,
    offsets: Array,
    families: Array,
) -> None:
    """Write the covariance of (parents, node) for each row whose first column is `column`."""
    start, stop = structure.entry_offsets[column], structure.entry_offsets[column + 1]
    for entry in range(start, stop):
        clique_indices[structure.entry_columns[entry]] = stop - 1 - entry
    clique_indices[column] = stop - start
    for position in range(structure.row_offsets[column], structure.row_offsets[column + 1]):
        row = structure.row_order[position]
        node = structure.nodes[row]
        first_arc = arcs.parent_offsets[node]
        last = arcs.parent_offsets[node + 1] - first_arc
        for left in range(last + 1):
            left_column = structure.columns[
                int(arcs.parents[first_arc + left]) if left < last else node
            ]
            for right in range(left + 1 if left_column != NONE else 0):
                other = structure.columns[
                    int(arcs.parents[first_arc + right]) if right < last else node
                ]
                if other == NONE:
                    continue
                low = min(clique_indices[left_column], clique_indices[other])
                high = max(clique_indices[left_column], clique_indices[other])
                covariance = frame[low, low] * (1.0 if low == high else frame[low, high])
                for index in range(low):
                    covariance += frame[index, low] * frame[index, index] * frame[index, high]
                families[offsets[row] + left * (last + 1) + right] = covariance
                families[offsets[row] + right * (last + 1) + left] = covariance
