"""Renaming a node or a state keeps what a vendor's file holds about it."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import sepset
from sepset import Node
from sepset.formats.in_memory import format_network, parse_network
from sepset.formats.metadata_renaming import NameChange, rename_in_metadata
from sepset.network.restructuring import remove_node, rename_node, replace_states

FILES = [
    "xdsl/genie_asia.xdsl",
    "xdsl/genie_dementia.xdsl",
    "xdsl/genie_logical_gates.xdsl",
    "xdsl/genie_noisymax.xdsl",
    "xdsl/genie_market_research.xdsl",
    "dne/netica_chest_clinic.dne",
    "dne/netica_findings.dne",
    "dne/netica_functable.dne",
    "dne/netica_language.dne",
]


def load_quietly(path):
    with warnings.catch_warnings(action="ignore", category=sepset.SepsetWarning):
        return sepset.load(path)


def rename_everything(network, node_suffix, state_suffix):
    """Append the suffixes to the name of each node, and of its first state."""
    for node in network.nodes:
        if node.states and state_suffix:
            change = NameChange(node.states[0], node.states[0] + state_suffix, node.name)
            sources = [(change.apply(state), index) for index, state in enumerate(node.states)]
            network = rename_in_metadata(
                network, replace_states(network, node.name, sources), change
            )
        change = NameChange(node.name, node.name + node_suffix)
        network = rename_in_metadata(network, rename_node(network, change.old, change.new), change)
    return network


@pytest.mark.parametrize("path", FILES)
def test_renamed_network_is_written_as_before_but_for_the_names(shared, path):
    network, file_format = load_quietly(shared / "formats" / path), Path(path).suffix[1:]
    texts = [
        format_network(version, file_format, rename=False).text
        for version in (network, rename_everything(network, "Qq", "Qq"))
    ]
    assert "Qq" in texts[1]
    expected, actual = (re.sub(r"\s+", "", text.replace("Qq", "")) for text in texts)
    assert actual == expected


@pytest.mark.parametrize("path", [FILES[2], FILES[5], FILES[7]])
def test_name_that_the_format_cannot_hold_leaves_a_valid_file(shared, path):
    network, file_format = load_quietly(shared / "formats" / path), Path(path).suffix[1:]
    renamed = rename_everything(network, ' <"&>', " );")
    renamed = parse_network(format_network(renamed, "toml", rename=False).text, Path("a.toml"))
    text = format_network(renamed, file_format, rename=True).text
    for node, original in zip(parse_network(text, Path(path)).nodes, network.nodes, strict=True):
        np.testing.assert_array_equal(node.table, original.table)


def apply_renaming(network, old, new):
    return rename_in_metadata(network, rename_node(network, old, new), NameChange(old, new))


def write_text(network, file_format):
    return format_network(network, file_format, rename=False).text


def test_equations_follow_two_swapped_names(shared):
    network = load_quietly(shared / "formats/xdsl/genie_gaussian_collider.xdsl")
    first, second = network.variables[:2]
    for old, new in [(first, "Temporary"), (second, first), ("Temporary", second)]:
        network = apply_renaming(network, old, new)
        loaded = parse_network(write_text(network, "xdsl"), Path("a.xdsl"))
        for node in network.nodes:
            assert loaded[node.name].weights == node.weights
            assert (loaded[node.name].mean, loaded[node.name].sd) == (node.mean, node.sd)


@pytest.mark.parametrize("path", [FILES[0], FILES[5]])
@pytest.mark.parametrize("order", [1, -1])
def test_node_renamed_as_a_removed_node_keeps_its_own_content(shared, path, order):
    network, file_format = load_quietly(shared / "formats" / path), Path(path).suffix[1:]
    kept, removed = [network.variables[0], network.variables[-1]][::order]
    network = network.without_nodes(removed) if order == 1 else remove_node(network, removed)
    expected = write_text(apply_renaming(network, kept, "Qq"), file_format).replace("Qq", removed)
    assert write_text(apply_renaming(network, kept, removed), file_format) == expected


@pytest.mark.parametrize("path", [FILES[0], FILES[5]])
def test_new_node_gets_no_content_of_a_removed_node(shared, path):
    network, file_format = load_quietly(shared / "formats" / path), Path(path).suffix[1:]
    removed = network.variables[-1]
    network = remove_node(network, removed)
    actual, expected = (
        write_text(network.with_nodes(Node(name, ["a", "b"], table=[0.5, 0.5])), file_format)
        for name in (removed, "Qq")
    )
    assert actual == expected.replace("Qq", removed)


def test_state_renamed_as_a_removed_state_keeps_its_own_title():
    text = """bnet N { node A { kind = NATURE; discrete = TRUE; states = (a, b, c);
        statetitles = ("First", "Second", "Third"); parents = (); probs = (0.2, 0.3, 0.5); }; };"""
    before = replace_states(parse_network(text, Path("a.dne")), "A", [("a", 0), ("c", 2)])
    after = replace_states(before, "A", [("b", 0), ("c", 1)])
    text = write_text(rename_in_metadata(before, after, NameChange("a", "b", "A")), "dne")
    assert 'statetitles = ("First", "Third");' in text


@pytest.mark.parametrize("name", ["Two words", 'a"b'])
def test_netica_node_lists_survive_toml_under_any_name(shared, name):
    network = apply_renaming(load_quietly(shared / "formats" / FILES[7]), "Alert", name)
    loaded = parse_network(write_text(network, "toml"), Path("a.toml"))
    assert format_network(loaded, "dne", rename=True) == format_network(network, "dne", rename=True)
