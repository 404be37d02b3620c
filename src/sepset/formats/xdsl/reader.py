"""Reads GeNIe's networks and influence diagrams, static or dynamic."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any
from xml.etree.ElementTree import Element

from sepset.errors import ModelError, SepsetWarning
from sepset.formats.common.bare_names import NameSplitter, parse_with_bare_names
from sepset.formats.common.errors import (
    check_count,
    create_missing_cpt_error,
    create_missing_utilities_error,
    create_unsupported_node_error,
)
from sepset.formats.common.levels import INTERVALS_PROPERTY, Levels, decode_states
from sepset.formats.common.network_builder import NetworkBuilder
from sepset.formats.common.numbers import clip_negative_residues
from sepset.formats.common.properties import parse_no_forgetting
from sepset.formats.common.xml_io import (
    ElementError,
    escape_agrum_names,
    find_optional,
    find_required,
    get_text,
    parse_element_numbers,
    parse_xml,
)
from sepset.formats.xdsl.definitions import CHANCE_TAGS
from sepset.formats.xdsl.equations import read_equation, reject_truncation
from sepset.formats.xdsl.layout import read_appearance
from sepset.formats.xdsl.retention import METADATA_KEY, extract_metadata
from sepset.formats.xdsl.temporal_builder import TemporalBuilder
from sepset.model.noisy_max import NoisyMax
from sepset.model.unrolling import Declaration
from sepset.model.variable import Variable, get_shape
from sepset.network.directed import DirectedNetwork
from sepset.support.deferred import DeferredMapping

_DEFINITION_TAGS = {
    "cpt": "probabilities",
    "deterministic": "resultingstates",
    "noisymax": "parameters",
    "decision": "",
    "utility": "utilities",
    "mau": "weights",
    "maux": "expression",
    "equation": "definition",
}
_NUMERIC_TAGS = frozenset(("intervals", "pointvalues", "property"))
_UTILITY_TAGS = ("utility", "mau", "maux")
_VERIFIED_AGRUM_VERSIONS = re.compile(r"aGrUM (?:[0-2]|3\.[0-3])\.")


def read_network(text: str) -> DirectedNetwork:
    return parse_with_bare_names(text, _parse_network, escape_agrum_names)


def _parse_network(text: str) -> DirectedNetwork:
    with parse_xml(text, "smile") as root, TemporalBuilder(ElementError) as builder:
        nodes, dynamic = find_required(root, "nodes"), find_optional(root, "dynamic")
        genie = find_optional(find_optional(root, "extensions"), "genie")
        icons = {_get_id(icon): icon for icon in genie.iter("node")}
        agrum_order = _has_agrum_order(genie.get("app", ""))
        for node in nodes:
            builder.location = node
            _declare_node(builder, node, icons.get(_get_id(node)))
        direct_children = {*nodes, *dynamic}
        for node in chain.from_iterable(map(root.iter, _DEFINITION_TAGS)):
            if node not in direct_children:
                raise ElementError(f"the node {_get_id(node)} is not directly inside <nodes>", node)
        # pgmpy and aGrUM write ids that contain spaces, although spaces separate the parents.
        has_spaces = any(" " in name for name in builder.declarations)
        split_parents = (
            NameSplitter(builder.declarations, r"\s+").split if has_spaces else str.split
        )
        for node in nodes:
            builder.location = node
            parents = split_parents(get_text(find_optional(node, "parents")))
            family = builder.get_family(_get_id(node), parents)
            _add_definition(builder, family, node, node, agrum_order=agrum_order)
            if node.tag == "equation":
                reject_truncation(root, node)
        nodes_by_id = {_get_id(node): node for node in nodes} if len(dynamic) else {}
        for node in sorted(dynamic, key=lambda node: node.get("order", "1").zfill(10)):
            builder.location, name = node, _get_id(node)
            parents = split_parents(get_text(find_optional(node, "parents")))
            with builder.define_later_slices(name, parents, node.get("order", "1")) as family:
                _check_temporal_tag(node, nodes_by_id[name])
                _add_definition(builder, family, node, nodes_by_id[name], agrum_order=agrum_order)
        builder.check_roles(dynamic.get("numslices", ""))
        declarations: list[Declaration] = []
        network = builder.build(
            genie.get("name", _get_id(root)),
            find_optional(genie, "comment").text or "",
            {METADATA_KEY: DeferredMapping(lambda: extract_metadata(text, declarations))},
            no_forgetting=parse_no_forgetting(_read_properties(find_optional(root, "properties"))),
        )
    declarations += network.declarations
    return network


def _declare_node(builder: TemporalBuilder, node: Element, icon: Element | None) -> None:
    name = _get_id(node)
    if node.tag not in _DEFINITION_TAGS:
        raise create_unsupported_node_error(name, node.tag)
    if role := node.get("dynamic"):
        builder.set_role(name, role)
    label, position = read_appearance(icon, name)
    if node.tag in _UTILITY_TAGS:
        builder.declare_utility(name, label, position)
    elif node.tag == "equation":
        builder.declare_gaussian(name, label, position)
    else:
        states, numeric_states = _read_states(node)
        builder.declare_variable(name, states, label, position, **numeric_states)


def _check_temporal_tag(temporal: Element, node: Element) -> None:
    if temporal.tag == "maux":
        raise ModelError(f"{_get_id(node)} is a maux node, which cannot have temporal parents")
    if temporal.tag == "equation":
        raise ModelError(f"{_get_id(node)} has a temporal equation, which sepset does not read")
    if temporal.tag != node.tag and not {temporal.tag, node.tag} <= {*CHANCE_TAGS}:
        raise ModelError(f"{_get_id(node)} is a <{node.tag}>, but in <dynamic> a <{temporal.tag}>")


def _has_agrum_order(program: str) -> bool:
    """aGrUM, unlike GeNIe, writes CPTs with the first parent fastest."""
    agrum_order = program.startswith("aGrUM")
    if agrum_order and not _VERIFIED_AGRUM_VERSIONS.match(program):
        message = f"the tables of {program} are read first parent fastest, as up to aGrUM 3.3"
        warnings.warn(message, SepsetWarning, stacklevel=7)
    return agrum_order


def _get_id(element: Element) -> str:
    return element.get("id", "")


def _read_properties(element: Element) -> dict[str, str]:
    return {_get_id(child): child.text or "" for child in element.findall("property")}


def _read_states(node: Element) -> tuple[list[str], dict[str, Any]]:
    declared_states = [state.get("id", "") for state in node.findall("state")]
    if all(declared_states) and _NUMERIC_TAGS.isdisjoint([child.tag for child in node]):
        return declared_states, {}
    edges = parse_element_numbers(find_optional(node, "intervals")).tolist()
    numbers = edges or parse_element_numbers(find_optional(node, "pointvalues")).tolist()
    exact_intervals = _read_properties(node).get(INTERVALS_PROPERTY, "")
    levels = Levels(tuple(numbers), bool(edges), exact_intervals)
    return decode_states(_get_id(node), declared_states, levels)


def _add_definition(
    builder: NetworkBuilder,
    family: Sequence[Variable],
    node: Element,
    declaration: Element,
    *,
    agrum_order: bool,
) -> None:
    """`declaration` has the states. It is `node` itself, except in <dynamic>."""
    if node.tag == "decision":
        builder.add_decision(family)
        return
    content = find_optional(node, _DEFINITION_TAGS[node.tag])
    if node.tag == "mau":
        builder.add_utility(family, weights=parse_element_numbers(content))
    elif node.tag == "maux":
        builder.add_utility(family, expression=get_text(content))
    elif node.tag == "equation":
        builder.add_gaussian(family, read_equation(content, family))
    elif not content.text:
        is_utility = node.tag == "utility"
        create_error = create_missing_utilities_error if is_utility else create_missing_cpt_error
        raise create_error(_get_id(node))
    elif node.tag == "cpt":
        builder.add_cpt(family, parse_element_numbers(content), agrum_order=agrum_order)
    elif node.tag == "utility":
        builder.add_utility(family, parse_element_numbers(content))
    elif node.tag == "noisymax":
        _add_noisy_max(builder, family, node)
    else:
        # A state without an id is referenced by its index.
        states = zip(declaration.findall("state"), family[-1].states, strict=False)
        states_by_index = {
            str(index): state
            for index, (element, state) in enumerate(states)
            if not _get_id(element)
        }
        builder.add_deterministic(
            family, [states_by_index.get(token, token) for token in get_text(content).split()]
        )


def _add_noisy_max(builder: NetworkBuilder, family: Sequence[Variable], node: Element) -> None:
    """<parameters> has a row for each parent state in <strengths> order, then the leak."""
    *parents, child = family
    strengths = parse_element_numbers(find_optional(node, "strengths")).tolist()
    if not strengths:  # the default is each parent's own order of states
        strengths = [index for size in get_shape(parents) for index in range(size)]
    parameters = parse_element_numbers(find_required(node, "parameters"))
    row_count, state_count = sum(get_shape(parents)), len(child.states)
    check_count(len(strengths), row_count, f"the list of strengths of {child.name}")
    check_count(len(parameters), (row_count + 1) * state_count, f"the gate {child.name}")
    rows = clip_negative_residues(parameters).reshape(-1, state_count).tolist()
    no_effect = [0.0] * (state_count - 1) + [1.0]
    causes, start = {}, 0
    for parent in parents:
        end = start + len(parent.states)
        if sorted(strengths[start:end]) != list(range(len(parent.states))):
            raise ModelError(
                f"the strengths of {child.name} must list each state of {parent.name} once"
            )
        effects = zip(strengths[start:end], rows[start:end], strict=True)
        causes[parent.name] = {
            parent.states[int(index)]: row for index, row in effects if row != no_effect
        }
        start = end
    builder.add_node(NoisyMax, child.name, causes, rows[-1], absent=child.states[-1])
