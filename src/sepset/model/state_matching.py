"""Keeps a child's rows with their parent states when two versions of the parent differ."""

from collections import defaultdict
from collections.abc import Mapping

from sepset.errors import ModelError
from sepset.model.decision import Decision
from sepset.model.deterministic import Deterministic
from sepset.model.gates import Gate
from sepset.model.names import make_match_key
from sepset.model.node_edits import take_parent_rows
from sepset.model.nodes import BaseNode, Template
from sepset.model.variable import Variable


def match_states(old: Variable, new: Variable) -> list[int | None]:
    """For each state of `new`, the index of the state of `old` with its name, or None.

    Names that differ only in case, whitespace or number formatting match if that is unambiguous.
    """
    indices = [old.state_indices.get(state) for state in new.states]
    unmatched: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, (variable, other) in enumerate([(old, new), (new, old)]):
        for index, state in enumerate(variable.states):
            if state not in other.state_indices:
                unmatched[make_match_key(state)][side].append(index)
    for old_indices, new_indices in unmatched.values():
        if len(old_indices) == len(new_indices) == 1:
            indices[new_indices[0]] = old_indices[0]
    return indices


def align_bound_nodes(
    templates: list[Template], existing: Mapping[str, Template]
) -> list[Template]:
    """Permute the rows of nodes from a network in which a parent had its states in another order.

    A parent is the one among `templates`, or else among `existing`.
    """
    given = {template.node.name: template for template in templates}

    def align_node(node: BaseNode) -> BaseNode:
        for axis, old in enumerate(node.__dict__.get("parent_variables", ())):
            for name in (old.name, old.name.partition("[")[0]):
                if parent := given.get(name) or existing.get(name):
                    if parent.node.variable.states != old.states:
                        node = _permute_axis(node, axis, parent.node.variable)
                    break
        return node

    aligned = []
    for template in templates:
        node, first = align_node(template.node), tuple(map(align_node, template.first))
        is_same = node is template.node and first == template.first
        aligned.append(template if is_same else template._replace(node=node, first=first))
    return aligned


def _permute_axis(node: BaseNode, axis: int, new: Variable) -> BaseNode:
    parents = [*node.parent_variables]
    old = parents[axis]
    rows = [row for row in match_states(old, new) if row is not None]
    if (
        isinstance(node, Gate | Deterministic | Decision)  # these bind by name, or have no rows
        or tuple(parent.name for parent in parents) != node.parents
        or not len(rows) == len(old.states) == len(new.states)
        or rows == sorted(rows)
    ):
        return node
    if node.origin is not None:
        raise ModelError(
            f"{node.name} is from a network with plates in which {old.name} has the states"
            f" {list(old.states)}, not {list(new.states)}; reorder them in that network with"
            " with_nodes, or pass node.untie()"
        )
    parents[axis] = new.copy_with(name=old.name)
    table_axis = sum(parent.is_discrete for parent in parents[:axis])
    return take_parent_rows(node, table_axis, rows).copy_with(parent_variables=tuple(parents))
