"""Retains the statements of a Netica file, and removes those that edits have made stale."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sepset.formats.common.naming import NameMap, make_identity_map
from sepset.formats.common.placement import Point
from sepset.formats.common.retention import (
    NETWORK_KEY,
    Entry,
    Snapshot,
    compute_digest,
    format_entry,
    report_invalid_metadata,
    take_snapshot,
)
from sepset.formats.netica.statements import (
    Statement,
    format_items,
    format_statement,
    parse_statements,
)
from sepset.model.nodes import BaseNode
from sepset.model.unrolling import Declaration

METADATA_KEY = "dne"
# The keys of a node's statements, by what they depend on.
DECLARATION_KEYS = ("discrete", "numstates", "states", "levels")
RELATION_KEYS = ("chance", "probs", "functable")
_FINDING_KEYS = ("evidence", "likelihood")
_TABLE_KEYS = ("numcases", "experbase", "equation", "eqndirty")
_PER_STATE_KEYS = ("statetitles", "statecomments")


class RetainedFile(NamedTuple):
    """What is still valid of the file from which a network was loaded."""

    network: Statement  # without the blocks of the variables
    node_offset: int  # where those belong among its children
    blocks: dict[str, Statement]  # by variable
    complete_names: set[str]  # of the blocks that still have their declaration and relation


def extract_metadata(text: str, nodes: Sequence[BaseNode]) -> dict[str, str]:
    """`nodes` are those that were read from `text`."""
    network, names = parse_statements(text)[0], {node.name for node in nodes}
    statements, network.children = network.children, []
    blocks: dict[str, Statement] = {}
    node_offset = 0
    for block in statements:
        if block.key not in ("node", "param") or block.name not in names:
            network.children.append(block)
            node_offset += not blocks
            continue
        blocks[block.name], probabilities = block, block.find("probs")
        if probabilities and "@" not in (probabilities.value or ""):  # the writer regenerates it
            block.remove("probs")
            names.remove(block.name)
    return _format_entries(RetainedFile(network, node_offset, blocks, names), nodes)


def prune_metadata(
    metadata: Mapping[str, str], declarations: Sequence[Declaration]
) -> dict[str, str]:
    """Return `metadata` without the statements that edits have made stale."""
    nodes = [declaration.bound for declaration in declarations]
    # A name that is not an identifier would not survive in a list of nodes.
    list_items = {node.name: f"#{index}" for index, node in enumerate(nodes)}
    file = restore_file(metadata, nodes, make_identity_map(nodes), list_items)
    return _format_entries(file, nodes)


def _format_entries(file: RetainedFile, nodes: Sequence[BaseNode]) -> dict[str, str]:
    """Lists of nodes refer to variables by index, so that a removed one leaves no name behind."""
    network, node_offset, blocks, complete_names = file
    indices = {node.name: index for index, node in enumerate(nodes)}
    snapshots = [*map(take_snapshot, nodes)]
    entries = {
        name: format_entry(
            format_statement(block),
            snapshots[indices[name]],
            index=indices[name],
            position=nodes[indices[name]].position,
            is_complete=name in complete_names,
        )
        for name, block in blocks.items()
    }
    for block, key in _find_node_lists(network):
        items = [f"#{indices[item]}" if item in indices else item for item in block.get_items(key)]
        block.assign(key, format_items(items))
    digest = compute_digest(sorted(snapshot.definition for snapshot in snapshots))
    entries[NETWORK_KEY] = format_entry(
        format_statement(network), node_offset=node_offset, digest=digest
    )
    return entries


def restore_file(
    metadata: Mapping[str, str],
    nodes: Sequence[BaseNode],
    names: NameMap,
    list_items: Mapping[str, str] | None = None,
) -> RetainedFile:
    """Parse the entries of `metadata`, and remove what does not hold for `nodes`.

    `list_items` replaces names in the lists of nodes.
    """
    if NETWORK_KEY not in metadata:
        return RetainedFile(Statement("bnet"), 0, {}, set())
    snapshots = {node.name: take_snapshot(node) for node in nodes}
    digest = compute_digest(sorted(snapshot.definition for snapshot in snapshots.values()))
    with report_invalid_metadata(METADATA_KEY):
        header, text = Entry.parse(metadata[NETWORK_KEY])
        (network,) = parse_statements(text)
        entries = {name: Entry.parse(metadata[name]) for name in snapshots if name in metadata}
        moved = {
            node.name
            for node in nodes
            if node.name in entries
            and node.position
            and [*node.position] != entries[node.name].header["position"]
        }
        written_names = {names.get_name(name) for name in snapshots}
        references = {
            f"#{entry.header['index']}": names.get_name(name) for name, entry in entries.items()
        }
        constants = _rename_constants(network, written_names)
        references |= constants
        invalid_words = {name for name, written in constants.items() if name != written}
        invalid_words.update(names.renaming["variables"])
        for block, key in _find_node_lists(network):
            items = [references[item] for item in block.get_items(key) if item in references]
            block.assign(key, format_items((list_items or {}).get(item, item) for item in items))
        if header["digest"] != digest:
            network.remove("elimorder")
        file = RetainedFile(network, int(header["node_offset"]), {}, set())
        for name, entry in entries.items():
            (block,) = parse_statements(entry.text)
            old, new = entry.snapshot, snapshots[name]
            _update_states(block, old, new)
            _update_links(block, old.parents, new.parents, moved, is_moved=name in moved)
            if old.definition != new.definition:
                block.remove(*RELATION_KEYS, *_TABLE_KEYS)
            elif entry.header["is_complete"]:
                file.complete_names.add(name)
            if header["digest"] != digest:
                _remove_results(block, new)
            _remove_equation(block, invalid_words)
            file.blocks[name] = block
        _update_constants(network, {*references.values()}, invalid_words)
    return file


def get_centre(block: Statement) -> Point | None:
    visual = block.find("visual")
    try:
        x, y = map(float, visual.get_items("center") if visual else ())
    except ValueError:
        return None
    return (x, y) if abs(x) + abs(y) < float("inf") else None


def _find_node_lists(network: Statement) -> Iterator[tuple[Statement, str]]:
    lists = [(network, "elimorder"), *((block, "nodes") for block in network.find_all("nodeset"))]
    return ((block, key) for block, key in lists if block.find(key))


def _rename_constants(network: Statement, variable_names: set[str]) -> dict[str, str]:
    """Rename each constant whose name a new variable has taken. Returns the names of all."""
    constants = network.find_all("node")
    used = variable_names | {constant.name for constant in constants}
    renaming = {}
    for constant in constants:
        name = new_name = constant.name
        if name in variable_names:
            candidates = (f"{name[:20]}_{suffix}" for suffix in range(2, len(used) + 3))
            new_name = next(candidate for candidate in candidates if candidate not in used)
            used.add(new_name)
            constant.heading = f"node {new_name}"
        renaming[name] = new_name
    return renaming


def _update_constants(network: Statement, valid_names: set[str], invalid_words: set[str]) -> None:
    """A constant that has lost a parent keeps only its value."""
    for constant in network.find_all("node"):
        if not valid_names.issuperset(parents := constant.get_items("parents")):
            _update_links(constant, parents, [], set(), is_moved=False)
            constant.remove(*RELATION_KEYS, *_TABLE_KEYS)
        _remove_equation(constant, invalid_words)


def _update_states(block: Statement, old: Snapshot, new: Snapshot) -> None:
    is_utility = "Utility" in (old.kind, new.kind)  # whose levels are a part of its table
    if old.definition == new.definition if is_utility else old.domain == new.domain:
        return
    block.remove(*DECLARATION_KEYS, *_FINDING_KEYS, "value")
    for key in _PER_STATE_KEYS:
        _reorder_items(block, key, old.states, new.states, '""')


def _update_links(
    block: Statement, old: list[str], new: list[str], moved: set[str], *, is_moved: bool
) -> None:
    """A `link` block is numbered after its parent, and its path runs between their positions."""
    if old != new:
        _reorder_items(block, "inputs", old, new, "")
        block.remove("parents", "delays")
    parents_by_number = {str(number): parent for number, parent in enumerate(old, 1)}
    for visual in block.find_all("visual"):
        links = visual.find_all("link")
        visual.remove("link")
        for link in links:
            if (parent := parents_by_number.get(link.name)) in new:
                link.heading = f"link {new.index(parent) + 1}"
                if is_moved or parent in moved:
                    link.remove("path", "labelposn")
                visual.children.append(link)


def _reorder_items(block: Statement, key: str, old: list[str], new: list[str], blank: str) -> None:
    items = dict(zip(old, block.get_items(key), strict=False))
    if any(items.get(name, blank) != blank for name in new):
        block.assign(key, format_items(items.get(name, blank) for name in new))
    else:
        block.remove(key)


def _remove_results(block: Statement, snapshot: Snapshot) -> None:
    """Remove what Netica computed from the whole network: beliefs, values and policies."""
    block.remove("belief")
    if not block.find("evidence"):
        block.remove("value")
    if snapshot.kind == "Decision":
        block.remove("probs", "functable", *_TABLE_KEYS)


def _remove_equation(block: Statement, invalid_words: set[str]) -> None:
    equation = block.find("equation")
    text = re.sub(r"\\\n\s*|\\[nt]", " ", equation.value or "") if equation else ""
    if not invalid_words.isdisjoint(re.findall(r"\w+", text)):
        block.remove("equation", "eqndirty")
