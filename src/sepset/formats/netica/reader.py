"""Reads the nodes of a Netica network."""

import re
import warnings

import numpy as np

from sepset.errors import FormatError, ModelError, SepsetWarning
from sepset.formats.common.blocks import SyntaxBlock, read_blocks
from sepset.formats.common.delay_builder import DelayBuilder
from sepset.formats.common.errors import create_equation_error, create_unsupported_node_error
from sepset.formats.common.levels import INTERVALS_PROPERTY, Levels, decode_states
from sepset.formats.common.network_builder import NetworkBuilder
from sepset.formats.common.properties import PROPERTY_PREFIX, parse_no_forgetting
from sepset.formats.common.scanner import Scanner
from sepset.formats.netica.delays import resolve_delays
from sepset.formats.netica.retention import METADATA_KEY, extract_metadata
from sepset.formats.netica.statements import SYNTAX, UNTITLED, read_list
from sepset.formats.netica.tables import (
    UNDEFINED,
    has_state_indices,
    is_continuous,
    read_cpt,
    read_outcomes,
    read_partial_function,
    read_utilities,
)
from sepset.model.nodes import BaseNode
from sepset.model.variable import get_shape
from sepset.network.directed import DirectedNetwork
from sepset.support.deferred import DeferredMapping
from sepset.support.formatting import format_list


def read_network(text: str, slice_count: int | None = None) -> DirectedNetwork:
    scanner = Scanner(text, SYNTAX)
    blocks = read_blocks(scanner)
    if not blocks:
        raise FormatError("expected 'bnet', but found only comments")
    network_block = blocks[0]
    if network_block.kind != "bnet":
        raise scanner.create_error(
            f"expected 'bnet', but found {network_block.heading[0][:40]!r}", network_block.offset
        )
    if len(blocks) > 1:
        raise scanner.create_error(
            "expected the end of the file after the network", blocks[1].offset
        )
    with DelayBuilder(scanner.create_error, slice_count) as builder:
        nodes = [block for block in network_block.blocks if _is_variable(builder, block)]
        for node in nodes:
            builder.location = node.offset
            _declare_node(builder, node)
        parents = resolve_delays(builder, nodes)
        undefined_names = [*builder.clones]
        for node in nodes:
            builder.location = node.offset
            if not _add_relation(builder, node, parents[node.get_name()]):
                undefined_names.append(node.get_name())
        bound_nodes: list[BaseNode] = []
        retained = DeferredMapping(lambda: extract_metadata(text, bound_nodes))
        network = builder.build(
            _read_network_name(network_block),
            network_block.get_text("comment"),
            None if builder.temporal_names else {METADATA_KEY: retained},  # it is saved unrolled
            no_forgetting=parse_no_forgetting(_read_user_fields(network_block)),
        )
    bound_nodes += (declaration.bound for declaration in network.declarations)
    if undefined_names:
        names = format_list(undefined_names)
        message = f"the file omits probabilities of {names}; they are uniform, as in Netica"
        warnings.warn(message, SepsetWarning, stacklevel=4)
    return network


def _read_network_name(network: SyntaxBlock) -> str:
    title, identifier = network.get_text("title"), network.get_name()
    return title if title or (identifier == UNTITLED and "title" in network.values) else identifier


def _read_user_fields(block: SyntaxBlock) -> dict[str, str]:
    """The user-defined fields that sepset writes."""
    return {
        key: fields.get_text(key)
        for fields in block.blocks
        if fields.kind == "user"
        for key in fields.values
        if key.startswith(PROPERTY_PREFIX)
    }


def _get_kind(node: SyntaxBlock) -> str:
    return node.get_text("kind").lower() or "nature"


def _is_variable(builder: NetworkBuilder, block: SyntaxBlock) -> bool:
    """Whether a block is a variable. CONSTANT, formerly ASSUME, is a caption or parameter."""
    descendants = list(block.blocks)
    for nested in descendants:
        if nested.kind == "node":
            builder.location = nested.offset
            raise ModelError(
                f"the node {nested.get_name()} is inside another block; is a '}}' missing?"
            )
        descendants += nested.blocks
    builder.location = block.offset
    if block.kind not in ("node", "param"):
        if block.kind != "define" and block.values.keys() & {"kind", "probs", "functable"}:
            raise ModelError(f"expected 'node', but found {block.heading[0][:40]!r}")
        return False
    if len(block.heading) > 2:
        raise ModelError(f"{block.heading[1]} inherits from a class, which sepset does not read")
    kind = _get_kind(block)
    if kind not in ("nature", "decision", "utility", "constant", "assume"):
        raise create_unsupported_node_error(block.get_name(), kind)
    return kind not in ("constant", "assume")


def _declare_node(builder: NetworkBuilder, node: SyntaxBlock) -> None:
    name, levels = node.get_name(), node.get_numbers("levels").tolist()
    visuals = [block for block in node.blocks if block.kind == "visual"]
    position = visuals[0].get_position("center") if visuals else None
    if _get_kind(node) == "utility":
        builder.declare_utility(name, node.get_text("title"), position)
        return
    titles = _read_state_titles(node, len(levels) - is_continuous(node))
    declared_states = node.get_texts("states") or titles
    if not declared_states and not levels:
        if is_continuous(node):
            raise create_unsupported_node_error(name, "continuous")
        declared_states = [""] * _read_state_count(node)
    exact_intervals = _read_user_fields(node).get(INTERVALS_PROPERTY, "")
    states, numeric_states = decode_states(
        name, declared_states, Levels(tuple(levels), is_continuous(node), exact_intervals)
    )
    aliases = _collect_aliases(states, titles, [] if is_continuous(node) else [*map(repr, levels)])
    builder.declare_variable(
        name, states, node.get_text("title"), position, aliases, **numeric_states
    )
    if node.values.keys() & {"evidence", "likelihood"}:
        builder.observed_names.append(name)


def _read_state_titles(node: SyntaxBlock, state_count: int) -> list[str]:
    """A title may be omitted, as in `(, , "high")`, also at the end. `state_count` may be 0."""
    if "statetitles" not in node.values:
        return []
    node.scanner.seek(node.get_value("statetitles").offset)
    titles = [node.scanner.unquote(item).strip() for item in read_list(node.scanner)]
    if state_count > 0 and not any(titles[state_count:]):
        return (titles + [""] * state_count)[:state_count]
    return titles


def _collect_aliases(states: list[str], *alias_lists: list[str]) -> dict[str, int]:
    """Case files may give a state by title or level. An alias of two states is omitted."""
    indices: dict[str, set[int]] = {}
    for aliases in alias_lists:
        for index, alias in enumerate(aliases[: len(states)]):
            if alias and alias != states[index]:
                indices.setdefault(alias, set()).add(index)
    return {alias: matches.pop() for alias, matches in indices.items() if len(matches) == 1}


def _read_state_count(node: SyntaxBlock) -> int:
    """Return `numstates`, bounded by the size of `probs` since one token can declare any count."""
    count = node.get_text("numstates")
    if not re.fullmatch(r"[0-9]{1,9}", count):
        return 0
    if int(count) > max(len(node.get_value("probs").items), 100):
        raise ModelError(f"{node.get_name()} has more states than probabilities")
    return int(count)


def _add_relation(builder: NetworkBuilder, node: SyntaxBlock, parents: list[str]) -> bool:
    """Add the node with its table, and return whether the file defines all of its rows."""
    name = node.get_name()
    family = builder.get_family(name, parents)
    kind, states = _get_kind(node), family[-1].states
    if kind == "decision":  # its table is a saved policy
        builder.add_decision(family)
        return True
    if kind == "utility":
        builder.add_utility(family, read_utilities(node, family))
        return True
    if items := node.get_value("probs").items:
        if has_state_indices(node):
            builder.reserve_entries(family)
        builder.add_cpt(family, read_cpt(node, family))
        return UNDEFINED not in items
    if UNDEFINED in node.get_value("functable").items:
        builder.reserve_entries(family)
        builder.add_cpt(family, read_partial_function(node, family))
        return False
    if node.get_value("functable").items:
        builder.add_deterministic(family, read_outcomes(node, states))
        return True
    if node.get_text("equation"):
        raise create_equation_error(name)
    builder.reserve_entries(family)
    builder.add_cpt(family, np.full(get_shape(family), 1 / len(states)))
    return len(states) == 1
