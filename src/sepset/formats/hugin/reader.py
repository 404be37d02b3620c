"""Reads a Hugin network or influence diagram, or a class that wraps one."""

import functools

import numpy as np

from sepset.errors import ModelError
from sepset.formats.common.bare_names import parse_with_bare_names
from sepset.formats.common.blocks import SyntaxBlock, read_blocks
from sepset.formats.common.delay_builder import DelayBuilder
from sepset.formats.common.errors import (
    check_count,
    create_equation_error,
    create_missing_cpt_error,
    create_missing_utilities_error,
    create_unsupported_node_error,
)
from sepset.formats.common.network_builder import NetworkBuilder
from sepset.formats.common.properties import parse_no_forgetting
from sepset.formats.common.scanner import Scanner
from sepset.formats.hugin.bare_names import SYNTAX, quote_bare_names
from sepset.formats.hugin.continuous import read_distributions
from sepset.formats.hugin.remembered_arcs import REMEMBERED_KEY, find_remembered_parents
from sepset.formats.hugin.states import read_properties, read_states
from sepset.model.cpt_validation import sum_rows
from sepset.model.variable import Variable, VariableKind
from sepset.network.directed import DirectedNetwork
from sepset.support.immutable import Floats

_UNSUPPORTED_KINDS = ("function", "instance")
_ROUNDING_ERROR = 9e-6  # the CPT validation rescales such row sums without a warning


def read_network(text: str, slice_count: int | None = None) -> DirectedNetwork:
    parse_network = functools.partial(_parse_network, slice_count=slice_count)
    return parse_with_bare_names(text, parse_network, quote_bare_names)


def _parse_network(text: str, slice_count: int | None) -> DirectedNetwork:
    scanner = Scanner(text, SYNTAX)
    blocks = read_blocks(scanner)
    name, header = "", None
    if len(blocks) == 1 and blocks[0].kind == "class":
        name, header, blocks = blocks[0].get_name(), blocks[0], blocks[0].blocks
    with DelayBuilder(scanner.create_error, slice_count) as builder:
        decisions: dict[str, SyntaxBlock] = {}
        potentials: list[tuple[SyntaxBlock, str, list[str]]] = []
        clones: list[SyntaxBlock] = []
        for block in blocks:
            builder.location, kind = block.offset, block.kind
            if kind == "net":
                name, header = block.get_text("name"), block
            elif kind == "potential":
                potentials.append((block, *_read_family(block)))
            elif kind == "temporal":
                clones.append(block)
            elif _declare_node(builder, block) == "decision":
                decisions[block.get_name()] = block
            if block.blocks:
                raise scanner.create_error("expected '='", block.blocks[0].offset)
        if clones:
            builder.temporal_names = {*builder.declarations}
        for block in clones:
            builder.location = block.offset
            _declare_clone(builder, block)
        builder.location = header.offset if header else 0
        no_forgetting = parse_no_forgetting(read_properties(header)) if header else None
        if decisions and no_forgetting:
            _remove_remembered_parents(decisions, potentials)
        with np.errstate(all="ignore"):  # weights may overflow or be infinite
            for block, child, parents in potentials:
                builder.location = block.offset
                family = builder.get_family(child, parents)
                if child in decisions:
                    builder.add_decision(family)  # its data, if any, is a policy
                elif family[-1].kind is VariableKind.CONTINUOUS:
                    builder.add_gaussian(family, read_distributions(block, family))
                else:
                    _add_table(builder, block, family)
        for decision in decisions:
            if not builder.has_node(decision):
                builder.add_decision(builder.get_family(decision, ()))
        description = header.get_text("hr_desc") if header else ""
        return builder.build(name, description, no_forgetting=no_forgetting)


def _declare_node(builder: NetworkBuilder, block: SyntaxBlock) -> str:
    """Return the keyword of the node's kind."""
    has_prefix = block.kind in ("discrete", "continuous") and len(block.heading) > 1
    kind, *names = block.heading[has_prefix:]
    kind = kind.lower()
    if kind in _UNSUPPORTED_KINDS:
        has_source = names and kind == "instance"  # as in `instance COPY : CLASS`
        raise create_unsupported_node_error(
            names[0].partition(":")[0] if has_source else block.get_name(), kind
        )
    if kind == "class":
        raise ModelError("sepset reads a class only if it is alone in its file")
    if kind not in ("node", "decision", "utility") or len(names) != 1:
        found = " ".join(block.heading)[:60]
        raise ModelError(f"expected 'node NAME' or 'potential (...)', but found {found!r}")
    name, label, position = (
        block.get_name(),
        block.get_text("label"),
        block.get_position("position"),
    )
    if kind == "utility":
        builder.declare_utility(name, label, position)
    elif block.kind == "continuous" and kind == "node":
        builder.declare_gaussian(name, label, position)
    else:
        states, numeric_states = read_states(block, name)
        builder.declare_variable(name, states, label, position, **numeric_states)
    return kind


def _declare_clone(builder: DelayBuilder, block: SyntaxBlock) -> None:
    names = [name.strip() for name in " ".join(block.heading[1:]).split(":")]
    if len(names) != 2 or not all(names):
        raise ModelError("expected 'temporal CLONE : NODE'")
    clone, source = names
    builder.declare_clone(clone, source, block.get_text("label"), block.get_position("position"))


def _read_family(block: SyntaxBlock) -> tuple[str, list[str]]:
    """Return the child and the parents of a potential."""
    members = [*map(block.scanner.unquote, block.heading[1:])]
    if not members or members[1:2] not in ([], ["|"]):
        raise ModelError("expected 'potential (NODE)' or 'potential (NODE | PARENTS)'")
    return members[0], members[2:]


def _remove_remembered_parents(
    decisions: dict[str, SyntaxBlock], potentials: list[tuple[SyntaxBlock, str, list[str]]]
) -> None:
    """Remove the arcs that the writer added, unless an edit means that they are not implied."""
    parents = {child: names for _, child, names in potentials}
    added = {name: {*block.get_text(REMEMBERED_KEY).split()} for name, block in decisions.items()}
    drawn = {
        child: [name for name in names if name not in added.get(child, ())]
        for child, names in parents.items()
    }
    implied = find_remembered_parents(drawn, decisions)
    if all(names <= {*implied.get(decision, ())} for decision, names in added.items()):
        for child, names in parents.items():
            names[:] = drawn[child]


def _add_table(builder: NetworkBuilder, block: SyntaxBlock, family: list[Variable]) -> None:
    child, numbers = family[-1], block.get_numbers("data")
    # Beside an expression, a table of ones, or for a utility of zeros, is a placeholder.
    placeholder = 1 if child.is_discrete else 0
    if block.get_value("model_data").items and (numbers == placeholder).all():
        raise create_equation_error(child.name)
    if not child.is_discrete:
        if not numbers.size:
            raise create_missing_utilities_error(child.name)
        builder.add_utility(family, numbers)
    elif not numbers.size:
        raise create_missing_cpt_error(child.name)
    else:
        builder.add_cpt(family, _normalise_rows(block, numbers, child))


def _normalise_rows(block: SyntaxBlock, weights: Floats, child: Variable) -> Floats:
    """Hugin's rows are weights. Rows that cannot be normalised fail the CPT validation later."""
    state_count = len(child.states)
    if weights.size % state_count:
        return weights
    rows = weights.reshape(-1, state_count)
    sums = sum_rows(rows)
    lowest, highest = sums.item(sums.argmin()), sums.item(sums.argmax())
    if lowest >= 1 - _ROUNDING_ERROR and highest <= 1 + _ROUNDING_ERROR:
        return rows
    # Any numbers are valid weights, so only their nesting can reveal a wrong shape.
    sizes = block.scanner.count_row_items(block.get_value("data"))
    for size in sizes if len(sizes) > 1 else ():
        check_count(size, state_count, f"a row of {child.name}")
    return rows / np.where((sums > 0) & (sums < np.inf), sums, 1.0)
