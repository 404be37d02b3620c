"""Builds the element that defines a node, with the retained parts of its loaded element."""

import re
from xml.etree.ElementTree import Element

import numpy as np

from sepset.formats.common.levels import INTERVALS_PROPERTY, encode_levels
from sepset.formats.common.naming import NameMap, NameRule, make_label
from sepset.formats.common.numbers import format_rows
from sepset.formats.common.writing import get_full_table
from sepset.formats.xdsl.equations import format_equation
from sepset.formats.xdsl.retention import PARAMETER_TAGS, RetainedNode
from sepset.formats.xdsl.temporal import GenieNode
from sepset.model.decision import Decision
from sepset.model.deterministic import Deterministic
from sepset.model.formula import format_formula
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import format_edge
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax
from sepset.model.utility import Utility
from sepset.support.immutable import Floats

# SMILE counts every non-ASCII character as a letter. Whitespace separates the ids in a list.
_LETTER = r"[^\x00-@\[-`{-\x7f\s\ufffe\uffff]"
ID_RULE = NameRule(
    re.compile(rf"{_LETTER}(?:{_LETTER}|[0-9_])*+"),
    "start with a letter and consist of letters, digits and _",
)
_STATE_TAGS = ("state", "intervals", "pointvalues")
CHANCE_TAGS = ("cpt", "deterministic", "noisymax")

_Definition = tuple[str, dict[str, str]]  # a tag, and the text of each child by its tag


def has_unnamed_states(node: BaseNode, retained: RetainedNode | None) -> bool:
    """Whether the reader generates the state names from the numbers, so that they need no ids."""
    if _can_reuse_states(retained):
        return True
    if all(map(ID_RULE.pattern.fullmatch, node.states)):
        return False
    levels = encode_levels(node.variable, allow_descending=False)
    is_stored = levels.are_edges or node.variable.declared_values is not None
    return is_stored and levels.generate_names(node.name) == [*node.states]


def build_elements(
    genie_node: GenieNode, names: NameMap, retained: RetainedNode | None
) -> tuple[Element, list[Element]]:
    """The element for <nodes>, and one for <dynamic> for each order of temporal parents."""
    node, role, later, _ = genie_node
    states, properties = _build_states(node, names, retained)
    state_ids = [state.get("id", "") for state in states if state.tag == "state"]
    versions = [node, *(item.node for item in later)]
    definitions = [_define(version, names, state_ids) for version in versions]
    if len({tag for tag, _ in definitions}) > 1:
        definitions = [*map(_define_table, versions)]
    attributes = {"id": names.get_name(node.name), **({"dynamic": role} if role else {})}
    is_reusable = bool(retained and retained.is_unchanged) and not any(names.renaming.values())
    element = _merge_element(
        retained.element if retained else None,
        definitions[0],
        attributes,
        names.get_parents(node),
        is_reusable=is_reusable,
    )
    element[:0] = states
    element.extend(properties)
    if retained and not retained.has_same_states:
        _remove_diagnostic_role(element)
    loaded = retained.temporal_element if retained else None
    return element, [
        _merge_element(
            loaded if loaded is not None and loaded.get("order", "1") == str(order) else None,
            definition,
            {"id": attributes["id"], "order": str(order)},
            [*map(names.get_name, temporal_parents)],
            is_reusable=is_reusable,
        )
        for (order, _, temporal_parents), definition in zip(later, definitions[1:], strict=True)
    ]


def _can_reuse_states(retained: RetainedNode | None) -> bool:
    if retained is None or not retained.has_same_states:
        return False
    state_ids = [state.get("id") for state in retained.element.findall("state")]
    return all(map(ID_RULE.pattern.fullmatch, filter(None, state_ids)))


def _build_states(
    node: BaseNode, names: NameMap, retained: RetainedNode | None
) -> tuple[list[Element], list[Element]]:
    """The elements for the states and their numbers, and the properties that these need."""
    loaded = retained.element if retained else Element("cpt")
    exact_intervals = loaded.findall(f"property[@id='{INTERVALS_PROPERTY}']")
    if _can_reuse_states(retained):
        return [child for child in loaded if child.tag in _STATE_TAGS], exact_intervals
    loaded_states = retained.loaded.states if retained else []
    existing = dict(zip(loaded_states, loaded.findall("state"), strict=False))
    is_unnamed, elements = has_unnamed_states(node, None), []
    for state, state_id in zip(node.states, names.get_states(node), strict=True):
        elements.append(element := existing.get(state, Element("state")))
        element.set("id", "" if is_unnamed else state_id)
        if state_id != state:
            element.attrib.setdefault("label", make_label(state))
    variable = names.get_numeric_variable(node)
    if not (is_unnamed or variable.declared_intervals or variable.declared_values):
        return elements, []
    levels = encode_levels(variable, allow_descending=False)
    if levels.numbers:
        tag = "intervals" if levels.are_edges else "pointvalues"
        elements.append(_make_element(tag, " ".join(map(format_edge, levels.numbers))))
    if not levels.exact_intervals:
        return elements, []
    return elements, [_make_element("property", levels.exact_intervals, id=INTERVALS_PROPERTY)]


def _merge_element(
    loaded: Element | None,
    definition: _Definition,
    attributes: dict[str, str],
    parents: list[str],
    *,
    is_reusable: bool,
) -> Element:
    """With `is_reusable`, the parameters keep their form, such as the order of strengths."""
    tag, texts = definition
    if loaded is None:
        loaded = Element(tag)
    elif is_reusable and loaded.tag != "cpt":
        tag = loaded.tag
        texts = {child.tag: child.text or "" for child in loaded if child.tag in PARAMETER_TAGS}
    element = Element(tag, attributes)
    if tag == loaded.tag or (tag in CHANCE_TAGS and loaded.tag in CHANCE_TAGS):
        extra = {key: value for key, value in loaded.items() if key not in ("id", "dynamic")}
        element.attrib.update(extra)
    for child_tag, text in {"parents": " ".join(parents), **texts}.items():
        child = loaded.find(child_tag)
        if text or child_tag != "parents":
            element.append(
                _make_element(child_tag, text, **({} if child is None else child.attrib))
            )
    element.extend(
        child
        for child in (loaded if (tag == "equation") == (loaded.tag == "equation") else ())
        if child.tag not in (*_STATE_TAGS, "parents", *PARAMETER_TAGS)
        and child.get("id") != INTERVALS_PROPERTY
    )
    return element


def _remove_diagnostic_role(element: Element) -> None:
    """A diagnostic target needs a fault state."""
    if element.get("diagtype") == "target" and element.find("state[@fault='true']") is None:
        del element.attrib["diagtype"]


def _define(node: BaseNode, names: NameMap, state_ids: list[str]) -> _Definition:
    if isinstance(node, Decision):
        return "decision", {}
    if isinstance(node, Gaussian):
        return "equation", {"definition": format_equation(node, names)}
    if isinstance(node, Utility):
        if node.weights is not None:
            return "mau", {"weights": " ".join(map(format_edge, node.weights))}
        if node.formula is not None:
            return "maux", {"expression": format_formula(node.formula, names.get_parents(node))}
        return "utility", {"utilities": _format_flat(node.table)}
    if isinstance(node, Deterministic) and all(state_ids):
        outcomes = map(state_ids.__getitem__, node.table.argmax(axis=-1).ravel().tolist())
        return "deterministic", {"resultingstates": " ".join(outcomes)}
    if isinstance(node, NoisyMax) and (gate := _format_gate(node)):
        return "noisymax", gate
    return _define_table(node)


def _define_table(node: BaseNode) -> _Definition:
    return "cpt", {"probabilities": _format_flat(get_full_table(node, "XDSL"))}


def _make_element(tag: str, text: str, /, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = text
    return element


def _format_gate(node: NoisyMax) -> dict[str, str]:
    """Empty, unless the last state means absent and each parent has a state with no effect."""
    if node.absent != node.states[-1] or not node.parents:
        return {}
    strengths, rows = [], []
    for effect in node.effects:
        inactive = ~effect[:, :-1].any(axis=1)
        if not inactive.any():
            return {}
        order = np.argsort(inactive, kind="stable")
        strengths += order.tolist()
        rows.append(effect[order])
    parameters = _format_flat(np.vstack([*rows, node.get_leak_distribution()]))
    return {"strengths": " ".join(map(str, strengths)), "parameters": parameters}


def _format_flat(table: Floats) -> str:
    return format_rows(table.ravel(), " ", " ")
