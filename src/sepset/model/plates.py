"""Plates: nodes that are declared once and repeated with tied parameters."""

from collections.abc import Iterable
from numbers import Integral

from sepset.errors import ModelError
from sepset.model.nodes import BaseNode, Template
from sepset.model.tying import reject_tied_instances
from sepset.support.immutable import Immutable
from sepset.support.pickling import Picklable, State


class Plate(Picklable, Immutable):
    """Repeats nodes with tied parameters. The instances of X are X[0], X[1] and so on.

    Inside, a parent in the same plate means the instance with the same index, and "X[t-2]" means
    the instance 2 earlier along the plate called t. From outside, "X" means all of its instances,
    and "X[-1]" the last.

    Args:
        name: An identifier for the plate's index.
        size: The number of instances.
        nodes: The nodes and nested plates to repeat.
        first: Versions of the nodes for the first indices, which lack some predecessors. List a
            node's versions in order: each takes over as soon as its parents exist, and at least
            one index after the previous one. The version in `nodes` comes last.

    Raises:
        ModelError: `name` or `size` is invalid, or a node in `first` matches none in `nodes`.

    >>> from sepset import Node
    >>> start = Node("Rain", ["yes", "no"], table=[0.5, 0.5])
    >>> later = Node("Rain", ["yes", "no"], ["Rain[day-1]"], [[0.7, 0.3], [0.3, 0.7]])
    >>> Plate("day", 30, [later], first=[start])
    Plate('day', 30, ['Rain'])
    """

    name: str
    size: int
    templates: tuple[Template, ...]

    def __init__(
        self,
        name: str,
        size: int,
        nodes: Iterable["BaseNode | Plate"],
        *,
        first: Iterable[BaseNode] = (),
    ) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise ModelError(f"the name of a plate must be one word, such as 'i', got {name!r}")
        size = validate_plate_size(name, size)
        templates = collect_templates(nodes)
        reject_tied_instances(templates, name)
        for index, template in enumerate(templates):
            if name in template.plates:
                raise ModelError(f"the plate {name} is inside another of the same name")
            templates[index] = template._replace(plates={name: size, **template.plates})
        indices = {template.node.name: index for index, template in enumerate(templates)}
        for first_node, *_ in collect_templates(first):
            if first_node.name not in indices:
                raise ModelError(f"{first_node.name} is in `first`, but not in the plate {name}")
            index = indices[first_node.name]
            templates[index] = _add_first_node(templates[index], first_node, name)
        self.__dict__.update(name=name, size=size, templates=tuple(templates))

    def __repr__(self) -> str:
        names = [template.node.name for template in self.templates]
        return f"Plate({self.name!r}, {self.size}, {names})"

    def _get_state(self) -> State:
        templates = [template.get_state() for template in self.templates]
        return {"name": self.name, "size": self.size, "templates": templates}

    def _set_state(self, state: State) -> None:
        templates = tuple(map(Template.from_state, state["templates"]))
        self.__dict__.update(name=state["name"], size=state["size"], templates=templates)


def validate_plate_size(plate: str, size: object) -> int:
    if not isinstance(size, Integral) or isinstance(size, bool) or int(size) < 1:
        raise ModelError(f"the size of the plate {plate} must be 1 or more, got {size!r}")
    return int(size)


def collect_templates(items: Iterable[BaseNode | Plate]) -> list[Template]:
    """Flatten nodes and plates to one template per declared node."""
    templates: list[Template] = []
    for item in items if isinstance(items, Iterable) else [items]:
        if isinstance(item, BaseNode):
            templates.append(Template(item, {}))
        elif isinstance(item, Plate):
            templates += item.templates
        elif isinstance(item, Template):  # from the library's own editing functions
            templates.append(item)
        else:
            raise ModelError(f"a network is made of nodes and plates, got {item!r}")
    return templates


def _add_first_node(template: Template, first: BaseNode, plate: str) -> Template:
    if template.first and template.first_plate != plate:
        raise ModelError(
            f"{first.name} is given `first` nodes in two plates, {template.first_plate} and {plate}"
        )
    if first.states != template.node.states:
        raise ModelError(f"the `first` node of {first.name} must have the same states as the rest")
    return template._replace(first=(*template.first, first), first_plate=plate)
