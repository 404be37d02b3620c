"""Carries the content that GeNIe and Netica files keep over the renaming of a node or a state."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import fromstring

from sepset.formats.common.retention import (
    NETWORK_KEY,
    Entry,
    Snapshot,
    compute_digest,
    format_entry,
    report_invalid_metadata,
    take_snapshot,
)
from sepset.formats.common.scanner import Scanner
from sepset.formats.netica.statements import (
    SYNTAX,
    Statement,
    format_items,
    format_statement,
    parse_statements,
)
from sepset.formats.registry import import_writer
from sepset.formats.xdsl.retention import format_xml
from sepset.network.directed import DirectedNetwork
from sepset.network.editing import Directed
from sepset.network.restructuring import replace_settings

_NETICA_IDENTIFIER = re.compile(r"[A-Za-z]\w{0,29}", re.ASCII)
_XDSL_TAGS_WITH_NAMES = ("<resultingstates", "<expression", "<definition")  # in their text


class NameChange(NamedTuple):
    old: str
    new: str
    owner: str | None = None  # the node whose state is renamed; None if a node is renamed

    def apply(self, name: str) -> str:
        return self.new if name == self.old else name


def rename_in_metadata(before: DirectedNetwork, after: Directed, change: NameChange) -> Directed:
    """`after`, which is `before` with `change` applied, with metadata under the new name."""
    if not any(before.metadata.values()):
        return after
    snapshots = {
        old.template.node.name: (take_snapshot(old.bound), take_snapshot(new.bound))
        for old, new in zip(before.declarations, after.declarations, strict=True)
    }
    metadata = {}
    for file_format, texts in before.metadata.items():
        entries = dict(texts)
        if change.owner is None and change.new != change.old:
            entries.pop(change.new, None)  # that of a removed node
        if file_format in _TEXT_RENAMERS:
            # A removed node or state may have had the name `change.new`.
            is_used = any(map(_compile_word(change.new).search, texts.values()))
            if NETWORK_KEY in texts and is_used:
                entries = import_writer(file_format).prune_metadata(texts, before.declarations)
            with report_invalid_metadata(file_format):
                entries = {
                    key: _rename_entry(file_format, key, Entry.parse(text), change, snapshots)
                    for key, text in entries.items()
                }
        metadata[file_format] = {
            key if change.owner else change.apply(key): text for key, text in entries.items()
        }
    return replace_settings(after, metadata=metadata)


def _rename_entry(
    file_format: str,
    key: str,
    entry: Entry,
    change: NameChange,
    snapshots: Mapping[str, tuple[Snapshot, Snapshot]],
) -> str:
    """A digest that matched the network before the change is updated, so nothing becomes stale."""
    header, text = dict(entry.header), entry.text
    if change.owner in (None, key):
        text = _TEXT_RENAMERS[file_format](text, change)
    if key == NETWORK_KEY and "digest" in header:
        old_digest, new_digest = (
            compute_digest(sorted(pair[side].definition for pair in snapshots.values()))
            for side in (0, 1)
        )
        header["digest"] = new_digest if header["digest"] == old_digest else header["digest"]
    if key in snapshots:
        fields, (old, new) = dict(header.pop("snapshot")), snapshots[key]
        digests = ["domain", "family", "definition"]
        if file_format == "xdsl":
            if change.owner == key and '<state id=""' in text:  # its name was generated
                digests = ["family"]
            elif any(tag in text for tag in _XDSL_TAGS_WITH_NAMES):
                digests.remove("definition")  # so that the writer regenerates the names in it
        for digest in digests:
            if fields[digest] == getattr(old, digest):
                fields[digest] = getattr(new, digest)
        if change.owner in (None, key):
            names = "states" if change.owner else "parents"
            fields[names] = [*map(change.apply, fields[names])]
        return format_entry(text, Snapshot(**fields), **header)
    return format_entry(text, **header)


def _rename_in_xdsl(text: str, change: NameChange) -> str:
    if "<!DOCTYPE" in text:  # which could declare entities
        raise ValueError("the text has a DOCTYPE")
    root = fromstring(text)
    definitions = [*root.findall("nodes/*"), *root.findall("dynamic/*")]
    for element in root.iter():
        if change.owner:
            keys = ["state", "id"] if element.tag == "state" else ["state"]
        else:
            has_node_id = element.tag == "node" or element in definitions
            keys = ["node", "child", "parent", *["id"] * has_node_id]
            if element.tag == "parents" and element.text:
                element.text = " ".join(map(change.apply, element.text.split()))
        element.attrib.update({key: change.new for key in keys if element.get(key) == change.old})
    return format_xml(root)


def _rename_in_netica(text: str, change: NameChange) -> str:
    (root,) = parse_statements(text)
    is_identifier = bool(_NETICA_IDENTIFIER.fullmatch(change.new))
    for block in [root, *root.find_all("node")]:
        if change.owner:
            _rename_netica_state(block, change, is_identifier=is_identifier)
        elif is_identifier:
            if block.key == "node" and block.name == change.old:
                block.heading = f"node {change.new}"
            if change.old in (parents := block.get_items("parents")):
                block.assign("parents", format_items(map(change.apply, parents)))
        # In an equation, the word could also be a link's name, or a state of another node.
        is_unambiguous = not change.owner and change.old not in block.get_items("inputs")
        if _substitute_word(block, "equation", change) and not (is_identifier and is_unambiguous):
            block.remove("equation", "eqndirty")
    return format_statement(root)


def _rename_netica_state(block: Statement, change: NameChange, *, is_identifier: bool) -> None:
    has_names = bool(block.find("states"))
    for key in ("states", "functable", "evidence", "value"):
        _substitute_word(block, key, change)
    if not (has_names and is_identifier):  # the writer then declares the states again
        block.remove("discrete", "numstates", "states", "levels", "functable", "evidence", "value")
    titles = (
        Scanner(item, SYNTAX).unquote(item).strip() for item in block.get_items("statetitles")
    )
    if not has_names and change.old in titles:  # the titles were read as the states' names
        block.remove("statetitles")


def _substitute_word(block: Statement, key: str, change: NameChange) -> bool:
    """Whether the value of `key` had the old name."""
    if not (statement := block.find(key)) or not statement.value:
        return False
    value = re.sub(r"\\\n\s*", "", statement.value)  # a continued string may split a word
    value, count = _compile_word(change.old).subn(lambda _: change.new, value)
    if count:
        statement.value = value
    return count > 0


def _compile_word(word: str) -> re.Pattern[str]:
    """A pattern for the whole `word`, which may follow an escaped line break or tab."""
    return re.compile(rf"(?:(?<![\w\\])|(?<=\\[nt])){re.escape(word)}(?!\w)")


_TEXT_RENAMERS: dict[str, Callable[[str, NameChange], str]] = {
    "xdsl": _rename_in_xdsl,
    "dne": _rename_in_netica,
}
