"""Edits, causal queries, diagnosis and derivations on networks of linked Gaussians."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, stats

import sepset
from sepset import BayesianNetwork, EvidenceError, Gaussian, ModelError, Node, Plate

KIND = Node("K", ["a", "b"], table=[0.3, 0.7])
SWITCH = Node("S", ["on", "off"], ["K"], [[0.9, 0.1], [0.4, 0.6]])
NETWORK = BayesianNetwork(
    [
        KIND,
        SWITCH,
        Gaussian("U", ["K"], mean=[0, 2], sd=[1, 0.5]),
        Gaussian("V", ["U"], mean=1, sd=2, weights={"U": -0.5}),
        Gaussian(
            "X", ["U", "S", "V"], mean=[1, -1], sd=[0.5, 1], weights={"U": [2, 1], "V": [0.3, -1]}
        ),
        Gaussian("Y", ["X", "K"], mean=[0, 1], sd=1, weights={"X": 0.5}),
    ]
)
CONTINUOUS = ["U", "V", "X", "Y"]


def build_dense_components(network):
    """By the states of K and S: the probability, and the mean and covariance of CONTINUOUS."""
    components = {}
    for kind, switch in itertools.product(range(2), repeat=2):
        slopes, intercepts, sds = np.zeros((4, 4)), np.zeros(4), np.zeros(4)
        for row, name in enumerate(CONTINUOUS):
            node, states = network[name], {"K": kind, "S": switch}
            index = tuple(states[parent] for parent in node.parents if parent in states)
            intercepts[row], sds[row] = node.mean[index], node.sd[index]
            for parent, weight in node.weights.items():
                slopes[row, CONTINUOUS.index(parent)] = weight[index]
        inverse = np.linalg.inv(np.eye(4) - slopes)
        probability = network["K"].table[kind] * network["S"].table[kind, switch]
        components[kind, switch] = probability, inverse @ intercepts, inverse * sds**2 @ inverse.T
    return components


def compute_dense_divergence(first, second):
    total = 0.0
    pairs = zip(*(build_dense_components(net).values() for net in (first, second)), strict=True)
    for (weight, mean, covariance), (other_weight, other_mean, other_covariance) in pairs:
        ratio, gap = np.linalg.solve(other_covariance, covariance), mean - other_mean
        distance = gap @ np.linalg.solve(other_covariance, gap)
        normal = (ratio.trace() + distance - 4 - np.linalg.slogdet(ratio)[1]) / 2
        total += weight * (math.log(weight / other_weight) + normal)
    return total


@pytest.mark.parametrize(("parent", "child"), [("S", "V"), ("V", "Y"), ("K", "X"), ("U", "Y")])
def test_an_added_arc_changes_nothing_and_can_be_removed(parent, child):
    wider = NETWORK.with_arc(parent, child)
    assert compute_dense_divergence(NETWORK, wider) == pytest.approx(0, abs=1e-12)
    restored = wider.without_arc(parent, child)[child]
    assert (restored.stack_parameters() == NETWORK[child].stack_parameters()).all()


@pytest.mark.parametrize(("parent", "child"), [("U", "X"), ("S", "X"), ("X", "Y"), ("K", "Y")])
def test_removing_an_arc_minimises_the_divergence(parent, child):
    reduced = NETWORK.without_arc(parent, child)
    node, least = reduced[child], compute_dense_divergence(NETWORK, reduced)
    assert parent not in node.parents
    assert sepset.compare(NETWORK, reduced).kl_divergence == pytest.approx(least, rel=1e-10)
    for index in np.ndindex(node.stack_parameters().shape):
        for step in (-1e-4, 1e-4):
            parameters = node.stack_parameters().copy()
            parameters[index] += step
            mean, sd, *weights = np.moveaxis(parameters, -1, 0)
            weights = dict(zip(node.weights, weights, strict=True))
            moved = Gaussian(child, node.parents, mean=mean, sd=sd, weights=weights)
            assert compute_dense_divergence(NETWORK, reduced.with_nodes(moved)) > least


def test_removing_a_lagged_arc_pools_the_instances():
    step = Gaussian("X", ["X[t-1]"], mean=1, sd=1, weights={"X[t-1]": 1})
    walk = BayesianNetwork([Plate("t", 4, [step], first=[Gaussian("X", mean=0, sd=1)])])
    node = walk.without_arc("X[t-1]", "X")["X[2]"]
    assert (node.mean, node.sd**2) == pytest.approx((2, 3 + 2 / 3))


def test_reordered_states_keep_their_weights():
    reordered = Node("S", ["off", "on"], ["K"], [[0.1, 0.9], [0.6, 0.4]])
    for network in (
        NETWORK.with_nodes(reordered),
        BayesianNetwork([reordered, *(node for node in NETWORK.nodes if node.name != "S")]),
    ):
        assert network["X"].weights["V"].tolist() == [-1, 0.3]
        assert sepset.compare(NETWORK, network).kl_divergence == 0


def test_the_divergence_with_a_reversed_arc():
    other = NETWORK.with_nodes(
        Gaussian("V", mean=1, sd=2),
        Gaussian("U", ["V", "S"], mean=[0, 1], sd=[2, 1], weights={"V": [0.1, -0.4]}),
    )
    for first, second in itertools.permutations([NETWORK, other]):
        expected = compute_dense_divergence(first, second)
        assert sepset.compare(first, second).kl_divergence == pytest.approx(expected, rel=1e-10)
    with pytest.raises(ModelError, match="sd of 0"):
        _ = sepset.compare(NETWORK, NETWORK.do(V=1)).kl_divergence


def test_an_intervention_cuts_the_parents_and_keeps_the_children():
    case = NETWORK.do(X=4).given(Y=3)
    assert case["Y"].mean == 3
    assert (case["X"].mean, case["X"].sd) == (4, 0)
    odds = 0.3 * stats.norm.pdf(3, 2) / (0.7 * stats.norm.pdf(3, 3))
    assert case["K"]["a"] == pytest.approx(odds / (1 + odds))


def test_a_counterfactual_keeps_the_noise():
    actual = NETWORK.given(K="a", S="on", U=1, V=0.5, X=4, Y=1)
    world = sepset.counterfactual(actual, U=2)
    expected = {"U": 2, "V": 0, "X": 4 + 2 - 0.15, "Y": 1 + 0.5 * 1.85}
    for name, value in expected.items():
        assert (world[name].mean, world[name].sd) == pytest.approx((value, 0), abs=1e-12)
    standardised_noise = (4 - 1 - 2 - 0.15) / 0.5
    switched = sepset.counterfactual(actual, S="off")
    assert switched["X"].mean == pytest.approx(-1 + 1 - 0.5 + standardised_noise)


def test_a_counterfactual_with_hidden_causes():
    actual = NETWORK.given(Y=1)
    shift = 0.5 * (3 - actual["X"].mean)
    world = sepset.counterfactual(actual, X=3)
    assert (world["Y"].mean, world["Y"].sd) == pytest.approx((1 + shift, actual["X"].sd / 2))


@pytest.mark.parametrize("findings", [{"V": 0.5, "Y": 2, "S": "on"}, {"U": 1, "X": 3, "Y": "1..2"}])
def test_why_equals_retraction(findings):
    case = NETWORK.given(findings)
    for reason in sepset.why(case, "K"):
        others = case.without(reason.variable)
        assert reason.without.array == pytest.approx(others["K"].array)
        alone = NETWORK.given({reason.variable: findings[reason.variable]})
        nats = alone.log_likelihood() + others.log_likelihood() - case.log_likelihood()
        assert reason.conflict == pytest.approx(nats / math.log(2))


def test_sensitivity_equals_a_finite_difference():
    findings = {"V": 0.5, "Y": 2}
    parameters = sepset.sensitivity(NETWORK.given(findings), {"K": "a"})
    derivative = max(abs(row.derivative) for row in parameters if row.variable == "K")
    lower, upper = (
        NETWORK.with_table("K", [prior, 1 - prior]).given(findings)["K"]["a"]
        for prior in (0.3 - 1e-6, 0.3 + 1e-6)
    )
    assert derivative == pytest.approx((upper - lower) / 2e-6, rel=1e-6)


def test_the_information_of_a_linked_gaussian():
    case = NETWORK.given(V=0.5)
    prior = case["K"]

    def compute_term(value):
        densities = np.array([case.given(K=state)["Y"].pdf(value) for state in prior])
        return prior.array @ (densities * np.log2(densities / (prior.array @ densities)))

    expected = integrate.fixed_quad(np.vectorize(compute_term), -12, 14, n=120)[0]
    assert sepset.next_test(case, "K", among="Y")[0].information == pytest.approx(expected)


def test_a_point_mass_is_an_outcome_of_its_own():
    network = BayesianNetwork([KIND, Gaussian("X", ["K"], mean=0, sd=[0, 1])])
    tests = sepset.next_test(network, "K")
    assert tests[0].information == pytest.approx(tests.entropy)


@pytest.mark.parametrize("method", ["elimination", "junction-tree", "enumeration"])
@pytest.mark.parametrize(
    "findings", [{"Y": 2}, {"V": 1, "Y": 2}, {"U": 1, "X": 0, "S": "on"}, {"U": 1, "Y": ">2"}]
)
def test_derivations_reach_the_engines_answers(method, findings):
    case = NETWORK.given(findings)
    assert sepset.explain(case, "K", method=method).answer.array == pytest.approx(case["K"].array)
    assert sepset.explain(case, method=method).answer == pytest.approx(case.likelihood())


def test_the_derivation_of_a_mixture():
    case = NETWORK.given(V=1, Y=2)
    explanation = sepset.explain(case, "X")
    weights = explanation.steps[-2]["result"].array.ravel()
    assert explanation.steps[-1]["components"].weights == pytest.approx(weights)
    assert "p(V=1, Y=2 | K, S)" in explanation.text()
    assert explanation.answer.mean == case["X"].mean


def test_the_derivation_of_an_unknown_mean():
    reading = Gaussian("X", ["Mu"], mean=0, sd=1, weights={"Mu": 1})
    network = BayesianNetwork([Gaussian("Mu", mean=0, sd=1), Plate("i", 2, [reading])])
    explanation = sepset.explain(network.given(X=[1.2, 0.4]), "Mu", digits=3)
    [row] = [line for line in explanation.text().splitlines() if line.lstrip().startswith("X[1]")]
    assert row.split()[1:] == ["0.4", "0.6", "1.22", "0.333", "0.533", "0.577"]


def test_numerical_independence_of_normal_variables():
    cancelling = NETWORK.with_nodes(
        Gaussian("X", ["U", "V"], mean=0, sd=1, weights={"U": 1, "V": 2})
    )
    result = cancelling.independent("U", "X", {"K": "a"})
    assert (result.structural, result.numerical) == (False, True)
    result = cancelling.independent("U", "X", {"K": "a", "V": None})
    assert "partial correlation of 0.696" in result.counterexample
    with pytest.raises(EvidenceError, match="jointly normal"):
        cancelling.independent("U", "X")


def test_a_discrete_candidate_is_scored_under_a_range_finding():
    case = sepset.example("incinerator").given(L="1..2")
    joint = case.joint("B", "W").array
    expected = (joint * np.log2(joint / np.outer(joint.sum(axis=1), joint.sum(axis=0)))).sum()
    assert sepset.next_test(case, "B")["W"].information == pytest.approx(expected)
