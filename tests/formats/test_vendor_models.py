"""Names, numeric states, influence diagrams and dynamic networks in GeNIe and Netica files."""

import math
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import sepset
from sepset import (
    BayesianNetwork,
    Decision,
    Deterministic,
    FormatError,
    InfluenceDiagram,
    Node,
    NoisyOr,
    Utility,
)
from tests.formats.test_retention import describe_nodes
from tests.formats.vendor_samples import DYNAMIC, GENIE, NETICA

SUFFIXES = ["xdsl", "dne"]
YES_NO = ["yes", "no"]


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(network, suffix, **options):
        sepset.save(network, tmp_path / f"saved.{suffix}", **options)
        return sepset.load(tmp_path / f"saved.{suffix}")

    return round_trip


def build_root(states, **numbers):
    return BayesianNetwork([Node("X", states, table=[1 / len(states)] * len(states), **numbers)])


@pytest.mark.parametrize("name", ["", "Untitled", "Demo", 'a "b" \\n\n\t// é'])
def test_netica_keeps_order_titles_and_functions(round_trip, name):
    states = ["<18", "18 to 64", "1,5 mg", "0", 'a"\\b', "x" * 31]
    network = BayesianNetwork(
        [
            Deterministic("Copy", states, ["A"], lambda state: state, label=name),
            Node("A", states, table=[1 / 7, 1e-12, 6 / 7 - 1e-12, 0, 0, 0]),
            Deterministic("Only", ["one"], [], lambda: "one"),
        ],
        name=name,
        description=name,
    )
    loaded = round_trip(network, "dne")
    assert describe_nodes(loaded) == describe_nodes(network)
    assert (loaded.name, loaded.description) == (name, name)


@pytest.mark.parametrize("name", ["_a", "1a", "a b", "Größe", "a" * 31])
def test_netica_identifiers_are_short_and_ascii(round_trip, name):
    network = BayesianNetwork([Node(item, YES_NO, table=[0.5, 0.5]) for item in (name, "a" * 30)])
    with pytest.raises(FormatError, match=r"at most 30 in all; pass rename=True"):
        round_trip(network, "dne")
    renamed = round_trip(network, "dne", rename=True).nodes[0]
    assert re.fullmatch(r"[A-Za-z]\w{,29}", renamed.name, re.ASCII)
    assert renamed.label == name


@pytest.mark.parametrize("text", [GENIE, NETICA], ids=SUFFIXES)
def test_named_states_keep_their_edges(load_text, text):
    network = load_text(text)
    assert (network["Age"].edges, network["Age"].closed) == ((0, 5, math.inf), "lower")
    assert network.given(Age=5)["Age"]["old"] == 1


def test_descending_netica_levels_include_the_lower_edge(load_text):
    network = load_text(NETICA.replace("(0, 5, INFINITY)", "(9, 5, -INFINITY)"))
    assert network.given(Age=5)["Age"]["recent"] == 1
    assert network["Load"].values == (1, 2)


def test_omitted_netica_state_titles_keep_their_positions(load_text):
    text = NETICA.replace('("Worn", "Intact")', '(, "Fine")')
    assert load_text(text).given(Seal="Fine")["Seal"]["intact"] == 1
    text = NETICA.replace('states = (recent, old); statetitles = ("New",', "statetitles = (,")
    assert load_text(text)["Age"].states == ("0..5", "Aged")


def test_a_netica_row_may_be_the_index_of_a_certain_state(load_text):
    assert load_text(NETICA.replace("(0.5, 0.5)", "(#1)"))["Load"].table.tolist() == [0, 1]


def test_invalid_levels_of_named_states_are_ignored_with_a_warning(load_text):
    with pytest.warns(sepset.SepsetWarning, match="states of Age are ignored: .* in order"):
        assert load_text(NETICA.replace("(0, 5, INFINITY)", "(0, 5, 1)"))["Age"].edges is None


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "numbers",
    [
        {"values": [0.1, -2, 1e-30]},
        *(
            {"edges": edges, "closed": closed}
            for edges in ([-math.inf, 0.1, 1 / 3, math.inf], [9, 5, 2, 0], [0, 0, 5, 9])
            for closed in ("lower", "upper")
        ),
    ],
    ids=str,
)
def test_numeric_states_round_trip(round_trip, suffix, numbers):
    network = build_root(["a", "b", "c"], **numbers)
    assert describe_nodes(round_trip(network, suffix)) == describe_nodes(network)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("states", [["0..5", "5..inf"], ["(-inf,2.5]", "(2.5,inf)"]], ids=str)
def test_states_named_after_intervals_need_no_renaming(round_trip, suffix, states):
    assert describe_nodes(round_trip(build_root(states), suffix)) == describe_nodes(
        build_root(states)
    )


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("states", [["<5", "5-12", ">12"], ["0-3", "7-9"], ["1", "2.5"]], ids=str)
def test_renamed_states_keep_their_numbers(round_trip, suffix, states):
    loaded = round_trip(build_root(states), suffix, rename=True)
    assert loaded["X"].variable.numeric_states == build_root(states)["X"].variable.numeric_states


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_upper_closed_edges_give_the_same_states_in_the_other_program(tmp_path, load_text, suffix):
    sepset.save(build_root(["a", "b"], edges=[0, 5, 9], closed="upper"), tmp_path / f"x.{suffix}")
    text = (tmp_path / f"x.{suffix}").read_text()
    native = load_text(text.replace("sepset_intervals", "unread"))["X"].variable
    assert [*map(native.locate_number, [0, 5, math.nextafter(5, 9), 9])] == [0, 0, 1, 1]
    assert load_text(text.replace("5.000000000000001", "6"))["X"].edges == (0, 6, 9)


def build_diagram(*utilities, **settings):
    nodes = [
        Node("Oil", YES_NO, table=[0.25, 0.75]),
        Decision("Drill", YES_NO),
        Utility("Pay", ["Drill", "Oil"], [100, -1 / 3, 0, 0]),
        Utility("Fee", [], -2),
    ]
    return InfluenceDiagram([*nodes, *utilities], **settings)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("no_forgetting", [True, False])
def test_diagrams_round_trip(round_trip, suffix, no_forgetting):
    diagram = build_diagram(no_forgetting=no_forgetting)
    loaded = round_trip(diagram, suffix)
    assert (describe_nodes(loaded), loaded.no_forgetting) == (
        describe_nodes(diagram),
        no_forgetting,
    )
    switched = round_trip(loaded.with_no_forgetting(not no_forgetting), suffix)
    assert switched.no_forgetting is not no_forgetting


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_multi_attribute_utilities_keep_their_total(round_trip, suffix):
    diagram = build_diagram(
        Utility("Net pay", ["Pay", "Fee"], weights=[2, 0.5]),
        Utility("Total", ["Net pay", "Fee"], weights=[1, 1]),
        Utility("Risk", ["Total", "Fee"], expression="-Max(Total, 0) * Fee"),
    )
    loaded = round_trip(diagram, suffix, rename=True)
    assert loaded.solve().expected_utility == pytest.approx(0.25 * 197 * 2)


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("discrete = FALSE; functable = (-1.5, @imposs);", [-1.5, 0]),
        ("levels = (-4, 8); functable = (#1, #0);", [8, -4]),
        ("states = (a, b); levels = (-4, 8); functable = (b, a);", [8, -4]),
        ("levels = (-4, 8); probs = ((0.5, 0.5), (1, 0));", [2, -4]),
    ],
)
def test_netica_utility_tables(load_text, definition, expected):
    utility = f"node U {{ kind = UTILITY; parents = (Seal); {definition} }};"
    assert (
        load_text(NETICA.replace("node Rate", f"{utility} node Rate"))["U"].table.tolist()
        == expected
    )


def test_undefined_netica_utilities_are_zero_with_a_warning(load_text):
    utility = "node U { kind = UTILITY; parents = (Seal); functable = (1, @undef); };"
    with pytest.warns(sepset.SepsetWarning, match="omits entries of the utility U; they are 0"):
        diagram = load_text(NETICA.replace("node Rate", f"{utility} node Rate"))
    assert diagram["U"].table.tolist() == [1, 0]


def test_a_dynamic_network_has_anchors_static_and_terminal_nodes(load_text):
    transitions = np.array([[[0.95, 0.05], [0.1, 0.9]], [[0.85, 0.15], [0.2, 0.8]]])
    last = np.array([[[0.8, 0.2]], [[0.7, 0.3]]]) @ transitions @ transitions
    expected = np.array([0.25, 0.75]) @ last[:, 0] @ [[1, 0], [0.5, 0.5]]
    np.testing.assert_allclose(load_text(DYNAMIC).given()["Report"].array, expected)


def test_an_edited_dynamic_network_stays_dynamic(load_text, round_trip, tmp_path):
    network = load_text(DYNAMIC).without_nodes("Report").with_plate_sizes(t=4)
    gate = NoisyOr("Alarm", {"Alarm[t-1]": 0.5, "State": {"down": 0.75}}, 0.125, label="Bell")
    first = NoisyOr("Alarm", {"State": {"down": 0.25}})
    network = network.with_nodes(sepset.Plate("t", 4, [gate], first=[first]))
    network = network.with_nodes(Node("Site", YES_NO, table=[0.4, 0.6])).with_arc("Site", "State")
    network = network.with_nodes(Node("End", YES_NO, ["Alarm[3]"], [[0.9, 0.1], [0.2, 0.8]]))
    loaded = round_trip(network, "xdsl")
    assert loaded["Alarm[3]"].label == "Bell"
    root = ElementTree.parse(tmp_path / "saved.xdsl")
    assert {node.get("id"): node.get("dynamic") for node in root.find("nodes")} == {
        "Make": None,
        "Site": None,
        "Start": "anchor",
        "End": "terminal",
        "State": "plate",
        "Alarm": "plate",
    }
    for name in network:
        np.testing.assert_allclose(
            loaded.given(End="yes")[name].array, network.given(End="yes")[name].array
        )


def test_a_plate_that_genie_cannot_express_is_unrolled(load_text, round_trip):
    network = load_text(DYNAMIC).with_nodes(Node("Early", YES_NO, ["State[1]"], np.eye(2)))
    with pytest.raises(FormatError, match=r"as a dynamic network.*rename=True"):
        round_trip(network, "xdsl")
    loaded = round_trip(network, "xdsl", rename=True)
    np.testing.assert_allclose(loaded.given()["Early"].array, network.given()["Early"].array)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('order="1"', 'order="2"', "State has an anchor as parent, so it needs a table of order 1"),
        (' numslices="3"', "", "State is a temporal node, so <dynamic> needs a positive numslices"),
        (' dynamic="terminal"', "", "Report has the plate node State as parent"),
        ('"terminal"', '"last"', "Report has dynamic='last'"),
        ("State</parents><prob", "Make</parents><prob", "Make is in <dynamic>, but is not a node"),
        ("0.2 0.8<", "0.2<", "the table of State has too few numbers"),
    ],
)
def test_invalid_dynamic_networks(load_text, old, new, message):
    with pytest.raises(FormatError, match=rf"line \d+: {message}"):
        load_text(DYNAMIC.replace(old, new))


def test_a_single_slice_keeps_its_temporal_tables(load_text, round_trip):
    single = round_trip(load_text(DYNAMIC.replace('numslices="3"', 'numslices="1"')), "xdsl")
    actual, expected = single.with_plate_sizes(t=3).given(), load_text(DYNAMIC).given()
    np.testing.assert_allclose(actual["State[2]"].array, expected["State[2]"].array)


def test_netica_state_titles_may_resemble_indices(round_trip):
    copy = sepset.Deterministic("Rank", ["#1", "#0"], ["A"], {"yes": "#1", "no": "#0"}.get)
    network = sepset.BayesianNetwork([Node("A", YES_NO, table=[0.25, 0.75]), copy])
    assert round_trip(network, "dne")["Rank"].table.tolist() == [[1, 0], [0, 1]]
