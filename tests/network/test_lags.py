"""Parents at any lag, the versions of the first slices, and the time structure."""

import pickle

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, ModelError, Node, Plate
from sepset.model.time_structure import build_time_structure, find_time_structure

YES_NO = ["yes", "no"]


def make_node(name, parents=(), seed=0):
    rows = np.random.default_rng([seed, len(parents)]).dirichlet([1, 1], 2 ** len(parents))
    return Node(name, YES_NO, parents, rows if parents else rows[0])


START = make_node("R")
SECOND = make_node("R", ["R[t-1]"])
LATER = make_node("R", ["R[t-1]", "R[t-2]"])
SEASONAL = make_node("R", ["R[t-3]"], seed=1)
SENSOR = make_node("U", ["R"], seed=2)


def build_chain(first, later=LATER, size=5, outside=()):
    return BayesianNetwork([Plate("t", size, [later, SENSOR], first=first), *outside])


def list_tables(network):
    return [(node.name, node.parents, node.table.tolist()) for node in network.nodes]


def list_parents(network):
    return [node.parents for node in network.nodes if node.name.startswith("R")]


def compute_joint(network):
    return network.given().joint(*[f"R[{index}]" for index in range(5)]).array


def test_a_second_order_chain_is_the_product_of_its_versions():
    network = build_chain([START, SECOND])
    later = network["R[4]"].table
    tables = [network["R[0]"].table, network["R[1]"].table, later, later, later]
    expected = np.einsum("a,ab,bac,cbd,dce->abcde", *tables)
    assert compute_joint(network) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ([START], LATER, [(), (), ("R[1]", "R[0]"), ("R[2]", "R[1]"), ("R[3]", "R[2]")]),
        ([START, SECOND], SEASONAL, [(), ("R[0]",), ("R[1]",), ("R[0]",), ("R[1]",)]),
        ([START, make_node("R", seed=5)], SECOND, [(), (), ("R[1]",), ("R[2]",), ("R[3]",)]),
    ],
)
def test_each_version_takes_over_when_its_parents_exist(first, later, expected):
    network = build_chain(first, later)
    assert list_parents(network) == expected
    for size in (1, 2, 3):
        short = network.with_plate_sizes(t=size)
        assert list_parents(short) == expected[:size]
        assert list_tables(short.with_plate_sizes(t=5)) == list_tables(network)


@pytest.mark.parametrize("first", [[START], [START, SECOND]])
def test_versions_survive_pickling_rebuilding_and_saving(first, tmp_path):
    network = build_chain(first, SEASONAL, outside=[make_node("End", ["R[-1]"])])
    sepset.save(network, tmp_path / "chain.toml")
    copies = [pickle.loads(pickle.dumps(network)), BayesianNetwork(network.nodes)]
    for copy in [*copies, sepset.load(tmp_path / "chain.toml")]:
        assert list_tables(copy.with_plate_sizes(t=7)) == list_tables(network.with_plate_sizes(t=7))


def test_the_last_instance_follows_the_size():
    network = build_chain([START, SECOND], outside=[make_node("End", ["R[-1]"])])
    assert network["End"].parents == ("R[4]",)
    assert network.with_plate_sizes(t=9)["End"].parents == ("R[8]",)
    assert network.do({"R[3]": "yes"})["End"].parents == ("R[4]",)


def test_factorisation_gives_the_range_of_each_version():
    text = build_chain([START, SECOND], SEASONAL).factorisation().text
    for term in ["P(R[0])", "0<t<3", "P(R[t] | R[t-1])", "t>2", "P(R[t] | R[t-3])"]:
        assert term in text


@pytest.mark.parametrize("index", [0, 1, 2])
def test_editing_one_first_instance_leaves_the_others(index):
    network = build_chain([START], SEASONAL)
    for edited in (network.with_table(f"R[{index}]", [1, 0]), network.do({f"R[{index}]": "yes"})):
        expected = list_tables(network)
        expected[index] = (f"R[{index}]", (), [1, 0])
        assert list_tables(edited) == expected
        assert len(edited.declarations) == 2


@pytest.mark.parametrize("parent", ["R[t-3]", "U[t-1]", "U[t-4]"])
@pytest.mark.parametrize("first", [[START], [START, SECOND]])
def test_adding_and_removing_a_lagged_arc_changes_no_answer(first, parent):
    network = build_chain(first)
    extended = network.with_arc(parent, "R")
    assert extended["R[4]"].parents[-1] == f"{parent[0]}[{4 - int(parent[-2])}]"
    assert compute_joint(extended) == pytest.approx(compute_joint(network), rel=1e-12)
    assert list_tables(extended.without_arc(parent, "R")) == list_tables(network)


def test_a_replacement_keeps_the_instances_that_it_cannot_serve():
    network = build_chain([START], SECOND).with_nodes(SEASONAL)
    assert list_parents(network) == [(), ("R[0]",), ("R[1]",), ("R[0]",), ("R[1]",)]
    assert list_parents(network.with_nodes(SECOND)) == list_parents(build_chain([START], SECOND))


def test_reordered_states_reach_every_version():
    first = [make_node("R", ["S"]), make_node("R", ["R[t-1]", "S"])]
    network = build_chain(first, outside=[Node("S", YES_NO, table=[0.2, 0.8])])
    reordered = network.with_nodes(Node("S", YES_NO[::-1], table=[0.8, 0.2]))
    assert compute_joint(reordered) == pytest.approx(compute_joint(network), rel=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: build_chain([]), "give the plate t a `first` version of R"),
        (lambda: build_chain([SECOND, START]), "at index 0 of the plate t; list the `first`"),
        (lambda: build_chain([START], make_node("R", ["R[t-999999]"])), "the longest lag is"),
        (lambda: build_chain([START], make_node("R", ["R[t+1]"])), "unknown parent"),
        (lambda: build_chain([START], make_node("R", ["R[-1]"])), "cycle"),
        (lambda: build_chain([START]).with_arc("R[t-2]", "R[1]"), "at index 1"),
        (lambda: build_chain([START]).with_table("R[2]", [1, 0]), "shares its parameters"),
    ],
)
def test_invalid_lags_are_explained(build, message):
    with pytest.raises(ModelError, match=message):
        build()


def test_the_time_structure_agrees_with_the_unrolled_network():
    sensors = Plate(
        "s", 2, [make_node("Z", ["R", "Bias", "Z[t-1]"]), make_node("Y", ["Z"], seed=1)]
    )
    vote = Node("Vote", YES_NO, ["Z"], np.full((2, 2, 2), 0.5))
    outside = [
        make_node("Report", ["End"]),
        make_node("End", ["R[-1]", "Bias[1]"]),
        make_node("Early", ["R[0]"]),
        make_node("Late", ["Early"]),
        Plate("s", 2, [make_node("Bias")]),
    ]
    first = [START, SECOND, make_node("Z")]
    network = BayesianNetwork([Plate("t", 6, [vote, sensors, SEASONAL], first=first), *outside])
    structure = find_time_structure(network.declarations)
    assert (structure.plate, structure.order, structure.starts) == ("t", 3, [0, 1, 3])
    assert structure.interface == {"R": 3, "Z[0]": 1, "Z[1]": 1}
    assert [node.name for node in structure.static_nodes] == ["Bias[0]", "Bias[1]"]
    assert [node.name for node in structure.terminal_nodes] == ["End", "Report"]
    assert len(structure.terminal) == 4
    for index in range(6):
        nodes = structure.get_slice(index)
        known = {node.name: node for node in (*structure.static_nodes, *nodes)}
        for node in nodes:
            instance = network[structure.name_instance(node, index)]
            parents = [structure.name_instance(known[n], index - lag) for n, lag in node.parents]
            assert instance.parents == tuple(parents)
            assert instance.table is node.node.table


def test_a_network_without_a_regular_time_plate_is_explained():
    two_plates = [Plate("i", 2, [START]), Plate("j", 2, [make_node("S")])]
    fixed = [Plate("t", 3, [SECOND, make_node("U", ["R[0]"])], first=[START])]
    for nodes, message in [
        ([START], "no time"),
        (two_plates, "each be time"),
        (fixed, "fixed slice"),
    ]:
        declarations = BayesianNetwork(nodes).declarations
        assert find_time_structure(declarations) is None
        with pytest.raises(ModelError, match=message):
            build_time_structure(declarations)
