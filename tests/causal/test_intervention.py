import pickle

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, EvidenceError, Node, NoisyOr, Plate
from tests.causal.models import build_model, compute_truncated_joint, draw_query

YES_NO = ["yes", "no"]


def build_sequence(length=4):
    rain = Node("Rain", YES_NO, ["Rain[t-1]"], [[0.7, 0.3], [0.2, 0.8]])
    umbrella = Node("Umbrella", YES_NO, ["Rain"], [[0.9, 0.1], [0.2, 0.8]])
    plate = Plate("t", length, [rain, umbrella], first=[Node("Rain", YES_NO, table=[0.4, 0.6])])
    wind = Plate("t", length, [Node("Wind", YES_NO, table=[0.3, 0.7])])
    return BayesianNetwork([plate, wind, NoisyOr("Flood", {"Rain": 0.3}, 0.01)])


def test_textbook_values():
    network = sepset.example("irrigation")
    case = network.do(Irrigate="yes").given()
    assert case["Crop"]["yes"] == pytest.approx(0.78)
    assert case.given(Crop="yes")["Season"]["yes"] == pytest.approx(0.369230769, abs=1e-9)
    assert network.given(Irrigate="yes")["Crop"]["yes"] == pytest.approx(0.75)
    assert sepset.explain(case, "Crop").answer["yes"] == pytest.approx(0.78)
    assert set(sepset.sample(case, 50, seed=0)["Irrigate"]) == {"yes"}


def test_random_interventions_match_the_truncated_factorisation():
    random = np.random.default_rng(0)
    for _ in range(25):
        arcs, treatments, *_ = draw_query(random, 5, 1)
        network = build_model(arcs, random, zero_fraction=0.2)
        values = dict.fromkeys(treatments, "s1")
        values[treatments[-1]] = random.dirichlet(np.ones(len(network[treatments[-1]].states)))
        joint = network.do(values).given().joint(network.variables)
        expected = compute_truncated_joint(network, values, network.variables)
        np.testing.assert_allclose(joint.array, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("values", "by_instance", "tied"),
    [
        ({"Rain": "no"}, dict.fromkeys(range(4), "no"), "Rain Umbrella Wind"),
        ({"Rain": {"yes": 1}}, dict.fromkeys(range(4), "yes"), "Rain Umbrella Wind"),
        ({"Rain": ["no"] * 4}, dict.fromkeys(range(4), "no"), "Rain Umbrella Wind"),
        ({"Rain[0]": "no"}, {0: "no"}, "Rain Umbrella Wind"),
        ({"Rain": [None, *["no"] * 3]}, dict.fromkeys([1, 2, 3], "no"), "Rain Umbrella Wind"),
        ({"Rain[2]": "no"}, {2: "no"}, "Wind"),
        ({"Rain": ["no", None, "yes", [0.5, 0.5]]}, {0: "no", 2: "yes", 3: [0.5, 0.5]}, "Wind"),
    ],
)
def test_plates(values, by_instance, tied, tmp_path):
    network = build_sequence()
    result = network.do(values)
    assert result.variables == network.variables
    assert list(result.variable_index.groups) == tied.split()
    names = [*(f"Rain[{index}]" for index in range(4)), "Flood", "Umbrella[2]"]
    distributions = {f"Rain[{index}]": value for index, value in by_instance.items()}
    expected = compute_truncated_joint(network, distributions, names)[..., 0]
    sepset.save(result, tmp_path / "saved.toml")
    for copy in (result, sepset.load(tmp_path / "saved.toml"), pickle.loads(pickle.dumps(result))):
        joint = copy.given(Umbrella=[None, None, "yes", None]).joint("Rain", "Flood")
        np.testing.assert_allclose(joint.array, expected / expected.sum(), atol=1e-14)


def test_successive_interventions_on_an_unrolled_plate():
    network = build_sequence().do({"Rain[2]": "no"}).do(Rain="yes")
    assert network.given()["Flood"]["no"] == pytest.approx(0.99 * 0.7**4)


def test_a_long_plate_stays_tied():
    assert len(build_sequence(5000).do(Umbrella="no").declarations) == 4


def test_numeric_states_and_gaussians():
    age = Node("Age", ["young", "old"], table=[0.5, 0.5], edges=[0, 40, 80], label="Years")
    node = BayesianNetwork([age]).do(Age=47.5)["Age"]
    assert (node.table.tolist(), node.edges, node.label) == ([0, 1], (0, 40, 80), "Years")
    network = sepset.example("measurements")
    case = network.do({"X[0]": 1.9}).given({"X[1]": 0.4})
    assert (case["X[0]"].mean, case["X[0]"].sd) == (1.9, 0)
    assert case["Mu"].to_dict() == pytest.approx(network.given({"X[1]": 0.4})["Mu"].to_dict())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"Flod": "yes"}, "did you mean 'Flood'"),
        ({"Flood": "maybe"}, "no state 'maybe'"),
        ({"Flood": None}, "not a state of Flood"),
        ({"Flood": {"yes", "no"}}, "set of states"),
        ({"Flood": {"yes": 4, "no": 1}}, "needs a state or a distribution"),
        ({"Flood": ["yes", "no"]}, "needs a state or a distribution"),
        ({"Flood": {"yes": 0.5, "YES": 0.5}}, "two probabilities"),
        ({"Rain": ["yes", "no"]}, "needs 4"),
        ({"Rain": "yes", "Rain[1]": "no"}, "both alone and in its plate"),
        ({"Rain[4]": "no"}, "the last instance"),
    ],
)
def test_invalid_values(values, message):
    with pytest.raises(EvidenceError, match=message):
        build_sequence().do(values)


def build_treatment_diagram(no_forgetting=True):
    """A patient is ill or not, and is tested before each of three treatments."""
    later = Node(
        "Ill", YES_NO, ["Ill[t-1]", "Treat[t-1]"], [[0.5] * 2, [0.9, 0.1], [0.1, 0.9], [0.2, 0.8]]
    )
    stage = [
        later,
        Node("Test", YES_NO, ["Ill"], [[0.8, 0.2], [0.1, 0.9]]),
        sepset.Decision("Treat", YES_NO, ["Test"]),
        sepset.Utility("Pay", ["Ill", "Treat"], [-30, -100, -20, 0]),
    ]
    plate = Plate("t", 3, stage, first=[Node("Ill", YES_NO, table=[0.3, 0.7])])
    return sepset.InfluenceDiagram([plate], no_forgetting=no_forgetting)


@pytest.mark.parametrize("no_forgetting", [True, False])
@pytest.mark.parametrize("index", range(3))
def test_setting_a_decision_equals_fixing_it_by_a_finding(index, no_forgetting):
    diagram, values = build_treatment_diagram(no_forgetting), {f"Treat[{index}]": "yes"}
    expected = diagram.given(values).solve().expected_utility
    assert diagram.do(values).solve().expected_utility == pytest.approx(expected)


def test_decisions_keep_their_memory_when_the_path_between_them_is_cut():
    coin = Node("Coin", YES_NO, table=[0.5, 0.5])
    relay = Node("Relay", YES_NO, ["First"], [[0.6, 0.4], [0.3, 0.7]])
    decisions = [
        sepset.Decision("First", YES_NO, ["Coin"]),
        sepset.Decision("Guess", YES_NO, ["Relay"]),
    ]
    prize = sepset.Utility("Prize", ["Coin", "Guess"], [1, 0, 0, 1])
    diagram = sepset.InfluenceDiagram([coin, relay, *decisions, prize])
    for values in ({"Relay": "no"}, {"First": "no"}, {"Relay": "no", "First": "no"}):
        assert diagram.do(values).solve().expected_utility == pytest.approx(1)
    forgetful = diagram.with_no_forgetting(False).do(Relay="no")
    assert forgetful.solve().expected_utility == pytest.approx(0.5)
    with pytest.raises(EvidenceError, match="Prize is a utility"):
        diagram.do(Prize=1)


def test_a_chance_node_in_the_plate_of_a_diagram():
    assert build_treatment_diagram().do(Ill="yes").solve().expected_utility == pytest.approx(-90)


def test_memory_is_preserved_with_one_arc_for_each_decision():
    diagram = build_treatment_diagram().with_plate_sizes(t=30).do(Ill="yes")
    assert diagram["Treat[29]"].parents == ("Test[29]", "Treat[28]")
