"""Edits of names and states, against networks that are built with the result."""

import numpy as np
import pytest

import sepset
from sepset import AtLeast, BayesianNetwork, Deterministic, Gaussian, Node, NoisyMax, NoisyOr, Plate
from sepset.network.restructuring import remove_node, rename_node, replace_states

PRIOR = {"yes": 0.2, "maybe": 0.3, "no": 0.5}


def build_network(name="A", sources=(("yes", 0), ("maybe", 1), ("no", 2))):
    """A root whose states stand for those of `PRIOR`, with every kind of child."""
    states = [state for state, _ in sources]
    prior = np.array([0 if index is None else [*PRIOR.values()][index] for _, index in sources])
    rows = [2 if index is None else index for _, index in sources]
    active = [state for state, index in sources if index == 0]
    table = np.array([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]])[rows]
    rule = {state: "no" if row else "yes" for state, row in zip(states, rows, strict=True)}
    chain = Node("Chain", ["yes", "no"], ["Chain[t-1]", name], [table, table[:, ::-1]])
    return BayesianNetwork(
        [
            Node(name, states, table=prior / prior.sum()),
            Node("Table", ["yes", "no"], [name], table),
            NoisyOr("Or", {name: dict.fromkeys(active, 0.7), "Table": 0.4}, leak=0.1),
            NoisyMax(
                "Max", ["high", "low", "none"], {name: {state: [0.5, 0.3, 0.2] for state in active}}
            ),
            AtLeast("Vote", 1, {name: active, "Table": None}),
            Deterministic("Rule", ["yes", "no"], [name], rule),
            Gaussian("Level", [name], mean=rows, sd=1),
            Plate("t", 3, [chain], first=[Node("Chain", ["yes", "no"], [name], table)]),
        ]
    )


def assert_same_network(actual, expected):
    assert actual.to_dict() == expected.to_dict()
    for node, other in zip(actual.nodes, expected.nodes, strict=True):
        assert type(node) is type(other)
        attribute = "table" if node.is_discrete else "mean"
        np.testing.assert_allclose(getattr(node, attribute), getattr(other, attribute), rtol=1e-15)


def test_renamed_node_is_renamed_in_every_kind_of_child():
    assert_same_network(rename_node(build_network(), "A", "new name"), build_network("new name"))


def test_renamed_plate_node_keeps_its_lags_and_its_ties():
    network = rename_node(build_network(), "Chain", "Row").with_plate_sizes(t=5)
    assert network["Row[4]"].parents == ("Row[3]", "A")


@pytest.mark.parametrize(
    "sources",
    [
        [("on", 0), ("maybe", 1), ("no", 2)],
        [("no", 0), ("maybe", 1), ("yes", 2)],
        [("no", 2), ("yes", 0), ("maybe", 1)],
        [("yes", 0), ("new", None), ("maybe", 1), ("no", 2)],
        [("yes", 0), ("no", 2)],
        [("maybe", 1), ("no", 2)],
    ],
    ids=["rename", "swap names", "reorder", "add", "remove", "remove the cause"],
)
def test_rows_of_children_follow_the_states(sources):
    assert_same_network(replace_states(build_network(), "A", sources), build_network("A", sources))


@pytest.mark.parametrize("name", ["Table", "Or", "Max", "Vote", "Rule", "Chain"])
def test_reversing_and_renaming_states_changes_no_answer(name):
    network, variable = build_network(), "Chain[2]" if name == "Chain" else name
    states = network[variable].states
    sources = [(f"{state}!", index) for index, state in enumerate(states)][::-1]
    edited = replace_states(network, name, sources)
    assert type(edited[variable]) is type(network[variable])
    with sepset.options(compiled=False):
        expected = network.given({variable: states[0]})["A"].array
        np.testing.assert_allclose(edited.given({variable: f"{states[0]}!"})["A"].array, expected)


def test_row_whose_only_state_is_removed_becomes_uniform():
    network = replace_states(build_network(), "Rule", [("yes", 0), ("no", 1), ("other", None)])
    assert isinstance(network["Rule"], Deterministic)
    network = replace_states(network, "Rule", [("no", 1), ("other", 2)])
    assert network["Rule"].table.tolist() == [[0.5, 0.5], [1, 0], [1, 0]]


def test_intervals_follow_their_states():
    network = BayesianNetwork(
        [Node("Age", ["young", "old"], table=[0.25, 0.75], edges=[0, 40, 80])]
    )
    edited = replace_states(network, "Age", [("senior", 1), ("young", 0)])
    assert edited.given(Age=50).evidence == {"Age": "senior"}
    with pytest.raises(sepset.ModelError, match="has an interval"):
        replace_states(network, "Age", [("young", 0), ("old", 1), ("new", None)])


def test_removed_node_leaves_the_marginals_of_its_children():
    network = build_network()
    with sepset.options(compiled=False):
        edited = remove_node(network, "A")
        assert "A" not in edited
        for name in ("Table", "Or", "Max", "Vote", "Rule", "Chain[0]"):
            np.testing.assert_allclose(edited.given()[name].array, network.given()[name].array)
        assert "Chain[0]" not in remove_node(network, "Chain")


@pytest.mark.parametrize(
    ("name", "sources", "message"),
    [
        ("Or", [("yes", 0)], "renamed or reversed"),
        ("A", [], "at least one"),
        ("Level", [], "no states"),
    ],
)
def test_impossible_edit_of_states_is_refused(name, sources, message):
    with pytest.raises(sepset.ModelError, match=message):
        replace_states(build_network(), name, sources)


@pytest.mark.parametrize(
    ("name", "new_name"),
    [("Level", "Chain[t-1]"), ("Level", "Chain[-1]"), ("Chain", "X[0]"), ("Chain", "X[t-1]")],
)
def test_name_with_the_syntax_of_an_instance_is_refused(name, new_name):
    with pytest.raises(sepset.ModelError, match="read as an instance"):
        rename_node(build_network(), name, new_name)


def test_renamed_lag_cannot_refer_to_another_node():
    network = rename_node(build_network(), "Table", "X[t-1]")
    with pytest.raises(sepset.ModelError, match="rename it first"):
        rename_node(network, "Chain", "X")
