"""Writes sepset's TOML format, with one line per CPT row."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from sepset.errors import FormatError
from sepset.formats.numeric_states import encode_numeric_states
from sepset.formats.registry import import_writer
from sepset.formats.toml.kinds import DIAGRAM_KINDS, KINDS
from sepset.formats.writer_output import AnyNetwork, WriterOutput
from sepset.model.deterministic import Deterministic
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import format_edge
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax
from sepset.model.variable import Variable
from sepset.network.directed import DirectedNetwork
from sepset.network.markov import MarkovNetwork
from sepset.support.immutable import Floats

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_NOT_LITERAL = re.compile(r"'''|'\Z|[\x00-\x08\x0b-\x1f\x7f]")  # in a multi-line literal string
_RETAINING_FORMATS = ("xdsl", "dne")
_KINDS_BY_CLASS_NAME = {kind.class_name: name for name, kind in KINDS.items()}


def write_network(network: AnyNetwork, *, rename: bool = False) -> WriterOutput:
    version = _select_version(network)
    lines = [*_format_settings(sepset=version, name=network.name, description=network.description)]
    if isinstance(network, MarkovNetwork):
        lines += _format_factors(network)
    else:
        if hasattr(network, "no_forgetting"):
            lines.append(f"no_forgetting = {_format_value(network.no_forgetting)}")
        lines += [*_format_nodes(network), *_format_metadata(network)]
    return WriterOutput("\n".join([*lines, ""]))


def _select_version(network: AnyNetwork) -> int:
    """Return the lowest version that holds `network`, so that older releases read what they can."""
    if isinstance(network, MarkovNetwork):
        variables = network.scope
    else:
        templates = [declaration.template for declaration in network.declarations]
        nodes = [node for item in templates for node in item.versions]
        if (
            hasattr(network, "no_forgetting")
            or any(network.metadata.values())
            or any(item.list_starts()[-1] > 1 for item in templates if item.first)
            or any(parent.endswith("[-1]") for node in nodes for parent in node.parents)
            or any(
                isinstance(node, Gaussian) and (node.weights or not node.sd.all()) for node in nodes
            )
            or any(KINDS[_get_kind(node)].version > 1 for node in nodes)
        ):
            return 2
        variables = tuple(node.variable for node in nodes)
    return 2 if any(any(_format_variable(variable)) for variable in variables) else 1


def _get_kind(node: BaseNode) -> str:
    class_names = (node_class.__name__ for node_class in type(node).__mro__)
    return next(filter(None, map(_KINDS_BY_CLASS_NAME.get, class_names)), "table")


def _format_factors(network: MarkovNetwork) -> Iterator[str]:
    yield "\n[variables]"
    for variable in network.scope:
        key, states = _format_key(variable.name), _format_value(variable.states)
        if lines := [*_format_variable(variable)]:
            yield from (f"{key}.{line}" for line in [f"states = {states}", *lines])
        else:
            yield f"{key} = {states}"
    for factor in network.factors:
        yield f"\n[[factors]]\nvariables = {_format_value(factor.variables)}"
        yield from _format_keyed("table", factor.scope[:-1], factor.array)


def _format_nodes(network: DirectedNetwork) -> Iterator[str]:
    declarations = network.declarations
    if sizes := {
        name: size
        for declaration in declarations
        for name, size in declaration.template.plates.items()
    }:
        yield "\n[plates]"
        yield from (f"{_format_key(plate)} = {size}" for plate, size in sizes.items())
    if not declarations:
        yield "\n[nodes]"
    for template, bound, bound_first in declarations:
        heading = f"nodes.{_format_key(template.node.name)}"
        yield f"\n[{heading}]"
        yield from _format_settings(plates=list(template.plates))
        yield from _format_node(template.node, bound, "table")
        for first, bound_version in zip(template.first, bound_first, strict=True):
            first_heading = f"[{heading}.first.{_format_key(template.first_plate)}]"
            yield f"\n[{first_heading}]" if len(bound_first) > 1 else f"\n{first_heading}"
            kind = _get_kind(template.node)
            default_kind = kind if kind in DIAGRAM_KINDS else "table"
            yield from _format_node(first, bound_version, default_kind)


def _format_node(declared: BaseNode, bound: BaseNode, default_kind: str) -> Iterator[str]:
    """`declared` has the parents as the user named them; `bound` has the validated parameters."""
    kind = _get_kind(declared)
    yield from _format_settings(
        kind=None if kind == default_kind else kind,
        label=declared.label,
        position=declared.position,
        states=declared.states,
    )
    yield from _format_variable(declared.variable)
    parents = bound.parent_variables
    if isinstance(declared, NoisyMax):
        yield f"absent = {_format_value(declared.absent)}"
        if declared.leak is not None:
            yield from _format_nested("leak", declared.leak)
        yield from _format_nested(
            "causes", dict(zip(declared.parents, declared.strengths, strict=True))
        )
        return
    if declared.parents or "parents" in KINDS[kind].required_keys:
        yield f"parents = {_format_value(declared.parents)}"
    if isinstance(bound, Gaussian):
        assert isinstance(declared, Gaussian)
        yield from _format_keyed("mean", bound.discrete_parents, bound.mean)
        yield from _format_keyed("sd", bound.discrete_parents, bound.sd)
        for parent, weight in declared.weights.items():
            path = f"weights.{_format_key(parent)}"
            yield from _format_keyed(path, bound.discrete_parents, weight)
    elif isinstance(bound, Deterministic):
        for key, state in bound.get_outcomes().items():
            yield f"{'.'.join(['rule', *map(_format_key, key)])} = {_format_value(state)}"
    elif kind == "at-least":
        yield from _format_at_least(declared)
    elif kind == "utility" and bound.table is None:
        yield _format_multi_attribute(declared)
    elif kind != "decision":
        yield from _format_keyed("table", parents, bound.table)


def _format_variable(variable: Variable) -> Iterator[str]:
    """The keys besides `states`."""
    for key, value in encode_numeric_states(variable).items():
        if key in ("edges", "values"):  # JSON has no infinity
            yield f"{key} = [{', '.join(map(format_edge, value))}]"
        else:
            yield f"{key} = {_format_value(value)}"
    for alias, index in variable.aliases.items():
        yield f"aliases.{_format_key(alias)} = {_format_value(variable.states[index])}"


def _format_at_least(gate: Any) -> Iterator[str]:
    yield f"k = {gate.k}\nabsent = {_format_value(gate.absent)}"
    for parent, states in zip(gate.parents, gate.active_states, strict=True):
        if states is not None:
            yield f"active_states.{_format_key(parent)} = {_format_value(states)}"


def _format_multi_attribute(utility: Any) -> str:
    key = "expression" if utility.weights is None else "weights"
    return f"{key} = {_format_value(getattr(utility, key))}"


def _prune_metadata(network: DirectedNetwork, format: str) -> Mapping[str, str]:
    """Omit what is about removed nodes, arcs and states. Text of an unknown form is kept whole."""
    texts = network.metadata[format]
    if format in _RETAINING_FORMATS and "" in texts:  # the entry of the network as a whole
        with suppress(FormatError):
            texts = import_writer(format).prune_metadata(texts, network.declarations)
    return texts


def _format_metadata(network: DirectedNetwork) -> Iterator[str]:
    """Literal strings keep another format's text free of escapes."""
    for format in network.metadata:
        texts = _prune_metadata(network, format)
        if texts:
            yield f"\n[metadata.{_format_key(format)}]"
        for name, text in texts.items():
            is_literal = "\n" in text and not _NOT_LITERAL.search(text)
            value = f"'''\n{text}'''" if is_literal else _format_value(text)
            yield f"{_format_key(name)} = {value}"


def _format_keyed(name: str, variables: Sequence[Variable], array: Floats) -> Iterator[str]:
    """A line for each combination of the states of the array's leading axes."""
    keys = itertools.product(
        [name], *([*map(_format_key, variable.states)] for variable in variables)
    )
    rows = array.reshape(-1, *array.shape[len(variables) :]).tolist()
    for key, row in zip(keys, rows, strict=True):
        yield f"{'.'.join(key)} = {row}"


def _format_nested(path: str, parameters: Any) -> Iterator[str]:
    if not isinstance(parameters, dict):
        yield f"{path} = {parameters.tolist()}"
    elif not parameters:
        yield f"{path} = {{}}"
    else:
        for key, value in parameters.items():
            yield from _format_nested(f"{path}.{_format_key(str(key))}", value)


def _format_settings(**settings: object) -> Iterator[str]:
    return (f"{key} = {_format_value(value)}" for key, value in settings.items() if value)


def _format_key(name: str) -> str:
    return name if _BARE_KEY.fullmatch(name) else _format_value(name)


def _format_value(value: object) -> str:
    # JSON's numbers, strings and lists are valid TOML, but TOML forbids an unescaped U+007F.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
