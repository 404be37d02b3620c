"""Writes a Hugin network or influence diagram."""

import re
from collections.abc import Iterator

from sepset.formats.common.naming import NameMap, NameRule
from sepset.formats.common.numbers import format_nested
from sepset.formats.common.properties import generate_diagram_properties
from sepset.formats.common.writing import (
    create_unrepresentable_error,
    get_directed_nodes,
    get_full_table,
)
from sepset.formats.hugin.continuous import format_distributions
from sepset.formats.hugin.remembered_arcs import REMEMBERED_KEY, find_remembered_parents
from sepset.formats.hugin.states import format_numeric_attributes
from sepset.formats.writer_output import AnyNetwork, WriterOutput
from sepset.model.decision import Decision
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode

_FORMAT = "Hugin .net"
_KEYWORDS = (
    "net|class|node|discrete|continuous|decision|utility|function|temporal|instance|potential|data"
)
_VARIABLE = NameRule(
    re.compile(rf"(?!(?:{_KEYWORDS})\Z)[A-Za-z_][A-Za-z0-9_]*"),
    "consist of ASCII letters, digits and _, with no digit first, and not be a keyword",
)
_STATE = NameRule(
    re.compile(r"(?!\s)[^\r\0]+(?<!\s)"), "have no outer whitespace or carriage return"
)
_PARENTHESES = str.maketrans("[],", "() ")


def write_network(network: AnyNetwork, *, rename: bool = False) -> WriterOutput:
    """Plates are unrolled, and gates and multi-attribute utilities become tables."""
    nodes = get_directed_nodes(network, _FORMAT, has_gaussians=True)
    names = NameMap(nodes, _FORMAT, _VARIABLE, _STATE, rename=rename)
    lines = ["net\n{", "  node_size = (80 40);"]
    if network.name:
        lines.append(f"  name = {_format_string(network.name)};")
    if network.description:
        lines.append(f"  HR_Desc = {_format_string(network.description)};")
    lines += [f'  {key} = "{text}";' for key, text in generate_diagram_properties(network)]
    lines.append("}")
    parents = {names.get_name(node.name): names.get_parents(node) for node in nodes}
    remembered = {}
    if getattr(network, "no_forgetting", False):
        decisions = {names.get_name(node.name) for node in nodes if isinstance(node, Decision)}
        remembered = find_remembered_parents(parents, decisions)
    for node, name in zip(nodes, parents, strict=True):
        lines += _format_node(names.relabel(node), names, remembered.get(name, []))
    for node, name in zip(nodes, parents, strict=True):
        listed = " ".join([*parents[name], *remembered.get(name, ())])
        lines.append(f"\npotential ({name} | {listed})" if listed else f"\npotential ({name})")
        if isinstance(node, Decision):
            lines.append("{\n}")
        elif isinstance(node, Gaussian):
            lines.append(f"{{\n  data =\n    {format_distributions(node, parents[name])};\n}}")
        else:
            data = format_nested(get_full_table(node, _FORMAT)).replace("],", "]\n    ")
            lines.append(f"{{\n  data =\n    {data.translate(_PARENTHESES)};\n}}")
    return WriterOutput("\n".join([*lines, ""]), names.renaming)


def _format_node(node: BaseNode, names: NameMap, remembered: list[str]) -> Iterator[str]:
    kind = "decision" if isinstance(node, Decision) else "node" if node.is_discrete else "utility"
    kind = "continuous node" if isinstance(node, Gaussian) else kind
    yield f"\n{kind} {names.get_name(node.name)}\n{{"
    if node.label:
        yield f"  label = {_format_string(node.label)};"
    if node.position:
        yield f"  position = ({round(node.position[0])} {round(node.position[1])});"
    if node.is_discrete:
        yield f"  states = ({' '.join(map(_format_string, names.get_states(node)))});"
        for attribute in format_numeric_attributes(names.get_numeric_variable(node)):
            yield f"  {attribute}"
    if remembered:
        yield f'  {REMEMBERED_KEY} = "{" ".join(remembered)}";'
    yield "}"


def _format_string(text: str) -> str:
    if "\r" in text or "\0" in text:
        raise create_unrepresentable_error(_FORMAT, f"the text {text!r}")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
