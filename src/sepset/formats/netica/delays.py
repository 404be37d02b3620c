"""Netica's time delays. The shortest delay or persistence in a file is one slice."""

import math
from collections.abc import Sequence

import numpy as np

from sepset.errors import ModelError
from sepset.formats.common.blocks import SyntaxBlock
from sepset.formats.common.delay_builder import MAX_DELAY, DelayBuilder
from sepset.formats.common.errors import check_count
from sepset.graph.closure import find_closure
from sepset.graph.dag import find_children

_RELATIVE_TOLERANCE = 1e-6  # Netica writes seven digits


def resolve_delays(builder: DelayBuilder, nodes: Sequence[SyntaxBlock]) -> dict[str, list[str]]:
    """Each node's parents, with a clone for each delayed one. A clone is uniform.

    A node changes over time only if it, or an ancestor, has a delayed parent or a persistence.
    """
    parents = {node.get_name(): node.get_texts("parents") for node in nodes}
    timed = [node for node in nodes if node.values.keys() & {"delays", "persist"}]
    delays = {node.get_name(): _read_delays(builder, node) for node in timed}
    persistences = {
        node.get_name(): time
        for node in timed
        for time in node.get_numbers("persist").tolist()
        if 0 < time < math.inf
    }
    if not (times := [time for row in delays.values() for time in row if time]):
        return parents
    unit = min([*times, *persistences.values()])

    names = [*parents]
    indices = {name: index for index, name in enumerate(names)}
    graph = [[indices[name] for name in row if name in indices] for row in parents.values()]
    roots = [indices[name] for name, row in delays.items() if any(row) or name in persistences]
    builder.temporal_names = {names[index] for index in find_closure(roots, find_children(graph))}
    for node in timed:
        builder.location, name = node.offset, node.get_name()
        if name in persistences and _count_slices(persistences[name], unit, name) > 1:
            raise ModelError(f"{name} persists for several slices, which sepset does not read")
        for index, time in enumerate(delays[name]):
            if time and (parent := parents[name][index]) in builder.temporal_names:
                parents[name][index] = _ensure_clone(
                    builder, parent, _count_slices(time, unit, name)
                )
    for clone in builder.clones:
        family = builder.get_family(clone, ())
        builder.add_cpt(family, np.full(len(family[0].states), 1 / len(family[0].states)))
    return parents


def _read_delays(builder: DelayBuilder, node: SyntaxBlock) -> list[float]:
    builder.location, delays = node.offset, node.get_numbers("delays").tolist()
    if delays:
        subject = f"the list of delays of {node.get_name()}"
        check_count(len(delays), len(node.get_texts("parents")), subject)
        if not all(0 <= delay < math.inf for delay in delays):
            raise ModelError(f"{subject} must have finite numbers of 0 or more")
    return delays  # type: ignore[no-any-return]


def _count_slices(time: float, unit: float, name: str) -> int:
    count = round(min(time / unit, MAX_DELAY))
    if not math.isclose(count * unit, time, rel_tol=_RELATIVE_TOLERANCE):
        raise ModelError(
            f"{name} has the time {time:g}, which must be from 1 to {MAX_DELAY:,} whole slices of"
            f" {unit:g}, the shortest time in the file"
        )
    return count


def _ensure_clone(builder: DelayBuilder, name: str, lag: int) -> str:
    if not builder.declarations[name].variable.is_discrete:
        raise ModelError(f"the utility {name} cannot be a delayed parent")
    clone = name
    for step in range(1, lag + 1):
        source, clone = clone, f"{name} (t=-{step})"
        if clone not in builder.clones:
            builder.declare_clone(clone, source)
    return clone
