"""Changes to one declared node's parents, with the parameters that follow from them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from sepset.errors import ModelError
from sepset.model.at_least import AtLeast
from sepset.model.cpt_validation import check_shape, copy_values
from sepset.model.decision import Decision
from sepset.model.deterministic import Deterministic
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node, TableLike
from sepset.model.noisy_max import NoisyMax, NoisyOr
from sepset.model.unrolling import ParentGroup
from sepset.model.utility import Utility
from sepset.model.variable import Variable, get_shape
from sepset.support.immutable import Floats, make_read_only

AnyNode = TypeVar("AnyNode", bound=BaseNode)


def build_with_table(node: BaseNode, table: TableLike) -> BaseNode:
    """`node` with another table. A discrete kind that has other parameters becomes a `Node`."""
    if isinstance(node, Node | Utility) and node.table is not None:
        return node.copy_with(table=copy_values(table, f"the table of {node.name}"))
    if not node.is_discrete or isinstance(node, Decision):
        raise ModelError(f"the {type(node).__name__} {node.name} has no table; use with_nodes")
    return Node(
        node.name, node.variable, node.parents, table, label=node.label, position=node.position
    )


def reindex_parent(
    node: BaseNode,
    groups: Sequence[ParentGroup],
    index: int,
    old: Variable,
    new: Variable,
    rows: list[int],
) -> BaseNode:
    """Adapt `node` to its parent number `index`, whose state i was state `rows[i]` of `old`."""
    if isinstance(node, NoisyMax):
        keyed = node._key_by_state(old, node.strengths[index])  # noqa: SLF001
        by_row = {old.index(state): strength for state, strength in keyed.items()}
        pairs = zip(new.states, rows, strict=True)
        strengths = {state: by_row[row] for state, row in pairs if row in by_row}
        return node.copy_with(strengths=_splice(node.strengths, index, 1, [strengths]))
    if isinstance(node, AtLeast):
        indices = node.find_active_states(index, old)
        active = tuple(state for state, row in zip(new.states, rows, strict=True) if row in indices)
        return node.copy_with(active_states=_splice(node.active_states, index, 1, [active]))
    start, size = sum(group.size for group in groups[:index]), groups[index].size
    first_axis = count_axes(node, groups[:index])
    for axis in range(first_axis, first_axis + size):
        node = take_parent_rows(node, axis, rows)
    if isinstance(node, Deterministic):
        parents = _splice(node.parent_variables, start, size, [new] * size)
        return node.copy_with(parent_variables=parents)
    # Those of an earlier binding no longer describe the rows.
    return node.copy_with(parent_variables=()) if "parent_variables" in vars(node) else node


def count_axes(node: BaseNode, groups: Sequence[ParentGroup]) -> int:
    """The table axes of the first parents of `node`. A Gaussian's continuous parent has none."""
    weights = node.parent_weights if isinstance(node, Gaussian) else ()
    continuous = {index for index, weight in enumerate(weights) if weight is not None}
    return sum(group.size for index, group in enumerate(groups) if index not in continuous)


def take_parent_rows(node: BaseNode, axis: int, rows: list[int]) -> BaseNode:
    """Index each parameter array of `node` with `rows` along one parent's `axis`."""
    return map_tables(node, lambda table: table.take(rows, axis))


def append_parent(node: BaseNode, parent: str, variables: list[Variable], axis: int) -> BaseNode:
    """Add a parent that has no effect. Its `variables` get the axes from `axis` on."""
    parents = (*node.parents, parent)
    if isinstance(node, Utility) and node.weights is not None:
        return node.copy_with(parents=parents, weights=(*node.weights, 0.0))
    if isinstance(node, Gaussian) and not variables[0].is_discrete:
        padding = [None] * (len(node.parents) - len(node.parent_weights))
        weight = make_read_only(np.zeros_like(node.mean))
        return node.copy_with(
            parents=parents, parent_weights=(*node.parent_weights, *padding, weight)
        )
    if not variables[0].is_discrete:
        return node.copy_with(parents=parents)  # binding decides whether that is valid
    if isinstance(node, AtLeast):
        return node.copy_with(parents=parents, active_states=(*node.active_states, ()))
    if isinstance(node, NoisyMax):
        absent = [float(state == node.absent) for state in node.states]
        strength = copy_values(0.0 if isinstance(node, NoisyOr) else absent, "")
        strengths = dict.fromkeys(variables[0].states[:1], strength)
        return node.copy_with(parents=parents, strengths=(*node.strengths, strengths))

    def repeat_rows(table: Floats) -> Floats:
        added = get_shape(variables)
        shape = (*table.shape[:axis], *added, *table.shape[axis:])
        check_shape(shape, f"the table of {node.name}")
        expanded = np.expand_dims(table, tuple(range(axis, axis + len(added))))
        return np.broadcast_to(expanded, shape).copy()

    node = map_tables(node, repeat_rows).copy_with(parents=parents)
    if isinstance(node, Deterministic):
        return node.copy_with(parent_variables=(*node.parent_variables, *variables))
    return node


def drop_parent(node: AnyNode, index: int) -> AnyNode:
    """Remove a parent, and its strengths or weight. Tables are the caller's to adapt."""
    if isinstance(node, NoisyMax):
        node = node.copy_with(strengths=_splice(node.strengths, index, 1, ()))
    elif isinstance(node, AtLeast):
        node = node.copy_with(active_states=_splice(node.active_states, index, 1, ()))
    elif isinstance(node, Gaussian):
        node = node.copy_with(parent_weights=_splice(node.parent_weights, index, 1, ()))
    return node.copy_with(parents=_splice(node.parents, index, 1, ()))


def keep_only_cause(gate: NoisyMax, index: int) -> NoisyMax:
    return gate.copy_with(parents=(gate.parents[index],), strengths=(gate.strengths[index],))


def replace_leak(gate: NoisyMax, distribution: Floats) -> NoisyMax:
    distribution = distribution / distribution.sum()
    leak = (
        distribution[int(gate.states[0] == gate.absent)]
        if isinstance(gate, NoisyOr)
        else distribution
    )
    return gate.copy_with(leak=copy_values(leak, ""))


def average_parent(
    node: BaseNode, bound: BaseNode, index: int, weights: Floats, axes: tuple[int, ...]
) -> BaseNode:
    """Remove parent number `index` by a weighted mean over its `axes`. `bound` is an instance."""
    table = bound.table
    if node.is_discrete:
        weights = weights[..., None]
    # Where all rows agree they are kept, so that removing an arc just added changes no digit.
    lowest = table.min(axes)
    averaged = np.where(lowest == table.max(axes), lowest, (weights * table).sum(axes))
    if isinstance(node, Deterministic) and (averaged.max(axis=-1) == 1).all():
        parents = _splice(node.parent_variables, axes[0], len(axes), ())
        table = make_read_only(averaged.round())
        return drop_parent(node, index).copy_with(table=table, parent_variables=parents)
    return build_with_table(drop_parent(node, index), averaged)


def map_tables(node: AnyNode, transform: Callable[..., Floats]) -> AnyNode:
    """Transform each parameter array. Its leading axes are the discrete parents."""
    if isinstance(node, Gaussian):
        weights = [
            None if weight is None else make_read_only(transform(weight))
            for weight in node.parent_weights
        ]
        node = node.copy_with(parent_weights=tuple(weights))
    tables = {name: vars(node).get(name) for name in ("table", "mean", "sd")}
    return node.copy_with(
        **{
            name: make_read_only(transform(table))
            for name, table in tables.items()
            if table is not None
        }
    )


def _splice(
    items: Sequence[object], start: int, count: int, inserted: Sequence[object]
) -> tuple[object, ...]:
    return (*items[:start], *inserted, *items[start + count :])
