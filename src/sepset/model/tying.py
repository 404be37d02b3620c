"""Restores plates from their instances, so that `BayesianNetwork(net.nodes)` stays tied."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from sepset.errors import ModelError
from sepset.model.nodes import Origin, Template
from sepset.support.pickling import make_state_key

_UNTIE_HINT = "to give each instance parameters of its own, pass node.untie() in its place"


class _Instances(NamedTuple):
    """The unmodified instances of one template among a constructor's nodes."""

    origin: Origin
    indices: list[int]  # into the constructor's templates


def restore_plates(templates: list[Template], existing: Mapping[str, Template]) -> list[Template]:
    """Replace each complete set of instances by its template, at the index of the first one.

    A single instance that cannot be restored is an ordinary node. Several are ambiguous, since
    they could be meant to share parameters or not, and raise ModelError. A parent may also be
    among `existing`, the templates of the network that is being edited.
    """
    complete = []
    for group in _group_instances(templates):
        template, count = group.origin.template, len(group.indices)
        if count == template.instance_count:
            complete.append(group)
        elif count > 1:
            raise ModelError(
                f"nodes has {count:,} of the {template.instance_count:,} instances of"
                f" {template.node.name}, which share their parameters in a plate; to keep them"
                f" tied, pass all of them or a new Plate; {_UNTIE_HINT}"
            )
    if not complete:
        return templates
    restored: list[Template | None] = list(templates)
    for origin, indices in _select_restorable(complete, [*existing.values(), *templates]):
        for index in indices:
            restored[index] = None
        restored[indices[0]] = origin.template
    return [template for template in restored if template is not None]


def reject_tied_instances(templates: Sequence[Template], plate: str) -> None:
    """Raise ModelError if the nodes of a new plate include several instances of one template."""
    for origin, indices in _group_instances(templates):
        if len(indices) > 1:
            raise ModelError(
                f"the plate {plate} is given {len(indices):,} instances of"
                f" {origin.template.node.name}, which share their parameters in another plate; to"
                f" keep them tied, nest that Plate instead; {_UNTIE_HINT}"
            )


def _group_instances(templates: Sequence[Template]) -> list[_Instances]:
    """Templates are compared by value, because separately copied instances do not share theirs."""
    groups: dict[Hashable, _Instances] = {}
    groups_by_identity: dict[tuple[int, ...], _Instances] = {}
    seen_names = set()
    for index, candidate in enumerate(templates):
        node = candidate.node
        if node.origin is None or candidate.plates or node.name in seen_names:
            continue  # a duplicate name is reported by unrolling
        seen_names.add(node.name)
        template = node.origin.template
        if (identity := tuple(map(id, template.versions))) not in groups_by_identity:
            group = groups.setdefault(make_state_key(node.origin), _Instances(node.origin, []))
            groups_by_identity[identity] = group
        groups_by_identity[identity].indices.append(index)
    return list(groups.values())


def _select_restorable(groups: list[_Instances], templates: Sequence[Template]) -> list[_Instances]:
    """The groups whose parents, such as X or X[t-1], still resolve to the same instances."""
    while True:
        declared = (*templates, *(group.origin.template for group in groups))
        plates_by_name = {node.name: [*plates.items()] for node, plates, *_ in declared if plates}
        restorable = []
        for group in groups:
            changed = [
                name
                for name, plates in group.origin.parent_plates.items()
                if plates_by_name.get(name) != [*plates.items()]
            ]
            if not changed:
                restorable.append(group)
            elif len(group.indices) > 1:
                raise ModelError(
                    f"the instances of {group.origin.template.node.name} share their parameters in"
                    f" a plate, but their parent {changed[0]} is no longer in the same plates; to"
                    f" keep them tied, pass {changed[0]} in a Plate too; {_UNTIE_HINT}"
                )
        if len(restorable) == len(groups):
            return groups
        groups = restorable
