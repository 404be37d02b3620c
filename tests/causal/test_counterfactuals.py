import itertools
import math
import pickle
from collections import defaultdict

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Deterministic, ModelError, Node, NoisyMax, NoisyOr, Plate
from tests.oracle import get_finding_weight

YES_NO, LEVELS = ["yes", "no"], ["high", "mild", "no"]


def build_root(name, probability=0.5):
    return Node(name, YES_NO, table=[probability, 1 - probability])


def draw_network(random):
    nodes = [build_root(name, random.random()) for name in "AB"]
    for name in "CDE":
        parents = [nodes[index] for index in random.choice(len(nodes), 2, replace=False)]
        names, kind = [parent.name for parent in parents], random.integers(4)
        active = {parent.name: parent.states[0] for parent in parents}
        if kind == 0:
            keys = itertools.product(*(parent.states for parent in parents))
            rule = {key: YES_NO[random.integers(2)] for key in keys}
            nodes.append(Deterministic(name, YES_NO, names, rule))
        elif kind == 1:
            nodes.append(sepset.AtLeast(name, int(random.integers(1, 3)), active))
        elif kind == 2 and name == "D":
            causes = {pair: random.dirichlet([1] * 3) for pair in active.items()}
            nodes.append(NoisyMax(name, LEVELS, causes, random.dirichlet([1] * 3)))
        else:
            causes = {pair: random.random() for pair in active.items()}
            nodes.append(NoisyOr(name, causes, random.random() / 2))
    return BayesianNetwork(nodes)


def enumerate_noise(network, findings, values):
    """The counterfactual joint, by running both worlds on each value of all the noise."""
    sources = {}
    for node in network.nodes:
        if isinstance(node, NoisyMax):
            sources[node.name, "leak"] = node.get_leak_distribution()
            sources |= {
                (node.name, p): e[0] for p, e in zip(node.parents, node.effects, strict=True)
            }
        elif not node.parents:
            sources[node.name, "leak"] = node.table

    def run_world(noise, fixed):
        world = {}
        for node in network.nodes:
            if node.name in fixed:
                world[node.name] = node.states.index(fixed[node.name])
            elif (node.name, "leak") in noise:
                active = [parent for parent in node.parents if world[parent] == 0]
                world[node.name] = min(noise[node.name, source] for source in ["leak", *active])
            else:
                world[node.name] = int(tables[node.name][*map(world.get, node.parents)].argmax())
        return world

    tables, joint = {node.name: node.table for node in network.nodes}, defaultdict(float)
    for draws in itertools.product(*(range(len(row)) for row in sources.values())):
        noise = dict(zip(sources, draws, strict=True))
        actual = run_world(noise, {})
        weight = math.prod(sources[source][draw] for source, draw in noise.items())
        for name, finding in findings.items():
            weight *= float(get_finding_weight(finding, network[name].states[actual[name]]))
        joint[*run_world(noise, values).values()] += weight
    return joint


def test_random_counterfactuals_match_enumerating_the_noise(compiled):
    random = np.random.default_rng(0)
    for _ in range(40):
        network = draw_network(random)
        findings = {name: "no" for name in "ABCD" if random.random() < 0.3}
        findings["E"] = {"yes": 5, "no": 1} if random.random() < 0.3 else YES_NO[random.integers(2)]
        names = random.choice(list("ABCD"), random.integers(1, 3), replace=False).tolist()
        values = {name: network[name].states[-random.integers(2)] for name in names}
        expected = enumerate_noise(network, findings, values)
        if not (total := sum(expected.values())):
            with pytest.raises(sepset.ImpossibleEvidence):
                sepset.counterfactual(network.given(findings), values)
            continue
        joint = sepset.counterfactual(network.given(findings), values).joint(list("ABCDE")).array
        for states, weight in expected.items():
            assert joint[states] == pytest.approx(weight / total, abs=1e-12)


def test_textbook_value():
    gate = NoisyOr("E", {"A": 0.7, "B": 0.4}, 0.05)
    network = BayesianNetwork([build_root("A"), build_root("B", 0.2), gate])
    world = sepset.counterfactual(network.given(A="yes", E="yes"), A="no")
    for case in (world, pickle.loads(pickle.dumps(world))):
        assert case["E"]["yes"] == pytest.approx(0.170777989, abs=1e-9)
        assert (case["A"]["no"], case["A (actual)"]["yes"]) == (1, 1)


@pytest.mark.parametrize("finding", ["yes", {"yes": 2, "no": 1}])
def test_a_plain_table_is_refused_by_name(finding):
    case = sepset.example("irrigation").given(Irrigate="yes", Crop=finding)
    with pytest.raises(ModelError, match="Crop has a plain table"):
        sepset.counterfactual(case, Irrigate="no")


def test_an_observed_gaussian_keeps_its_noise():
    network = sepset.example("measurements")
    assert sepset.counterfactual(network.given(Mu=0), Mu=2)["X[0]"].mean == pytest.approx(2)
    world = sepset.counterfactual(network.given({"X[1]": 0.3, "Mu": 0}), Mu=2)
    assert (world["X[1]"].mean, world["X[1]"].sd) == pytest.approx((2.3, 0))


def test_plain_tables_that_cannot_matter():
    network = sepset.example("irrigation")
    world = sepset.counterfactual(network.given(Irrigate="yes"), Irrigate="no")
    assert world["Crop"]["yes"] == pytest.approx(0.7 * 0.15 + 0.3 * 0.4)
    case = network.given(Irrigate="yes", Crop={"yes", "no"})
    assert sepset.counterfactual(case, Irrigate="no")["Crop"] == pytest.approx(world["Crop"])
    unchanged = sepset.counterfactual(network.given(Irrigate="yes", Crop="no"), Irrigate="yes")
    assert unchanged["Crop"]["no"] == 1
    # A table of zeros and ones, and below it a plain table whose parent cannot have changed.
    case = sepset.example("asia").given(tub="yes", lung="yes", xray="no")
    assert sepset.counterfactual(case, lung="no")["xray"]["no"] == 1


def test_a_change_between_two_active_states_is_refused():
    dose = Node("Dose", LEVELS, table=[0.3, 0.3, 0.4])
    network = BayesianNetwork([dose, NoisyOr("E", {"Dose": {"high": 0.9, "mild": 0.5}}, 0.2)])
    case = network.given(Dose="high", E="yes")
    assert sepset.counterfactual(case, Dose="no")["E"]["yes"] == pytest.approx(0.2 / 0.92)
    with pytest.raises(ModelError, match=r"gate E .* from 'high' to 'mild'"):
        sepset.counterfactual(case, Dose="mild")


def test_wide_gates_cost_linear_work(compiled):
    causes = Plate("i", 100, [NoisyOr("C", {"A": 0.1}, 0.05)])
    gates = [NoisyOr("E", {"C": 0.3}, 0.01), sepset.AtLeast("K", 2, ["C"])]
    network = BayesianNetwork([build_root("A"), causes, *gates])
    world = sepset.counterfactual(network.given(A="yes", E="yes"), A="no")
    absent, actual_absent = 0.99 * (1 - 0.3 * 0.05) ** 100, 0.99 * (1 - 0.3 * 0.145) ** 100
    assert world["E"]["yes"] == pytest.approx((1 - absent) / (1 - actual_absent))
    assert world.plan("E").work < 1e6
    world = sepset.counterfactual(network.given(A="yes", K="yes"), A="no")
    below = [(1 - p) ** 100 + 100 * p * (1 - p) ** 99 for p in (0.05, 0.145)]
    assert world["K"]["yes"] == pytest.approx((1 - below[0]) / (1 - below[1]))
    assert world.plan("K").work < 1e6


def build_textbook_world():
    gate = NoisyOr("E", {"A": 0.7, "B": 0.4}, 0.05)
    network = BayesianNetwork([gate, build_root("A"), build_root("B", 0.2)])
    return sepset.counterfactual(network.given(A="yes", E="yes"), A="no")


def test_queries_default_to_the_counterfactual_variables():
    world = build_textbook_world()
    joint = world.joint("E", "A", "B").array
    for case in (world, pickle.loads(pickle.dumps(world)), world.given(B="no").without("B")):
        assert list(case.marginals()) == ["E", "A", "B"]
        for best in (case.mpe(), sepset.explain(case, question="map").answer):
            assert best.states == {"E": "no", "A": "no", "B": "no"}
            assert best.probability == pytest.approx(joint.max())
    assert "actual" not in sepset.draw(world).svg()
    assert "actual" in sepset.draw(world, "graph").svg()


def test_the_actual_findings_cannot_change():
    # `either` is one node in this twin network only because tub=yes.
    world = sepset.counterfactual(sepset.example("asia").given(tub="yes", xray="no"), lung="no")
    assert world.given(tub="yes", smoke="yes")["bronc"]["yes"] == pytest.approx(0.6)
    with pytest.raises(sepset.EvidenceError, match="actual finding on tub"):
        world.without("tub")
    with pytest.raises(sepset.EvidenceError, match="actual finding on tub"):
        world.given(smoke="yes").given(tub="no")
    with pytest.raises(sepset.EvidenceError, match="twin network is valid only"):
        sepset.counterfactual(world, tub="no")
