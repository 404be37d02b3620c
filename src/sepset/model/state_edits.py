"""Changes to one declared node's own states, with the parameters that follow from them."""

from collections.abc import Sequence
from typing import Any, Final, TypeAlias

import numpy as np

from sepset.errors import ModelError
from sepset.model.cpt_validation import copy_values
from sepset.model.decision import Decision
from sepset.model.deterministic import Deterministic
from sepset.model.gates import Gate
from sepset.model.intervals import Intervals
from sepset.model.node_edits import build_with_table
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax, NoisyOr
from sepset.model.variable import Variable
from sepset.support.immutable import Floats, make_read_only

NEW_STATE: Final = None
# Each state's name, with the index of the previous state that it stands for, or NEW_STATE.
StateSources: TypeAlias = Sequence[tuple[str, int | None]]


def select_states(old: Variable, sources: StateSources) -> Variable:
    """A variable whose states keep the intervals, values and aliases of their sources."""
    if not old.is_discrete:
        raise ModelError(f"{old.name} has no states")
    indices = [source for _, source in sources]
    kept = [source for source in indices if source is not NEW_STATE]
    if not kept:
        raise ModelError(f"{old.name} must keep at least one of its states")
    intervals, values = old.declared_intervals, old.declared_values
    if len(kept) < len(indices) and (intervals or values):
        raise ModelError(
            f"each state of {old.name} has {'an interval' if intervals else 'a value'}, which a"
            " new state would lack; replace the node in Python, with with_nodes"
        )
    variable = Variable(
        old.name,
        [state for state, _ in sources],
        edges=intervals and Intervals(tuple(intervals.items[index] for index in kept)),
        values=values and [values[index] for index in kept],
    )
    aliases = {alias: indices.index(index) for alias, index in old.aliases.items() if index in kept}
    return variable.copy_with(aliases=aliases) if aliases else variable


def replace_own_states(node: BaseNode, variable: Variable, sources: StateSources) -> BaseNode:
    """`variable` is the result of `select_states`."""
    indices = [source for _, source in sources]
    if isinstance(node, Decision):
        return node.copy_with(variable=variable)
    if isinstance(node, Gate):
        return _replace_levels(node, variable, indices)
    table = np.zeros((*node.table.shape[:-1], len(indices)))
    for column, source in enumerate(indices):
        if source is not NEW_STATE:
            table[..., column] = node.table[..., source]
    if not set(indices).issuperset(range(len(node.states))):
        table[~table.any(axis=-1)] = 1.0
        table /= table.sum(axis=-1, keepdims=True)
    return replace_table_keeping_kind(node.copy_with(variable=variable), table)


def replace_table_keeping_kind(node: BaseNode, table: Floats) -> BaseNode:
    """As `build_with_table`, but a deterministic node remains one if `table` is a function."""
    if isinstance(node, Deterministic) and (np.count_nonzero(table, axis=-1) == 1).all():
        return node.copy_with(table=make_read_only(np.sign(table)))
    return build_with_table(node, table)


def _replace_levels(gate: Gate, variable: Variable, indices: list[int | None]) -> Gate:
    order = list(range(len(gate.states)))
    if indices not in (order, order[::-1]):
        raise ModelError(
            f"the states of the gate {gate.name} are its levels of severity, so they can only be"
            " renamed or reversed"
        )
    absent = variable.states[indices.index(gate.states.index(gate.absent))]
    if not isinstance(gate, NoisyMax) or isinstance(gate, NoisyOr):
        return gate.copy_with(variable=variable, absent=absent)

    def convert_row(values: Any) -> Any:
        """A row may be keyed by the previous names, so it becomes an array."""
        return copy_values(gate._build_row(values, gate.name).take(np.array(indices)), "")  # noqa: SLF001

    strengths = tuple(
        {state: convert_row(row) for state, row in rows.items()}
        if isinstance(rows, dict)
        else convert_row(rows)
        for rows in gate.strengths
    )
    leak = None if gate.leak is None else convert_row(gate.leak)
    return gate.copy_with(variable=variable, absent=absent, strengths=strengths, leak=leak)
