"""Mixtures with awkward state names, scales and sizes."""

import json
from statistics import NormalDist

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.cli import main


def test_components_stay_distinct_when_states_contain_separators():
    network = BayesianNetwork(
        [
            Node("A", ["x", "x, B=y"], table=[0.3, 0.7]),
            Node("B", ["y, B=z", "z"], table=[0.4, 0.6]),
            Gaussian("X", ["A", "B"], mean=[[0, 1], [2, 3]], sd=1),
        ]
    )
    case = network.given()
    assert case["X"].states[1] == "'A'='x', 'B'='z'"
    for result in (case["X"], case.marginals()["X"], case.joint("X")):
        weights = [item["weight"] for item in result.to_dict()["components"].values()]
        assert weights == pytest.approx([0.12, 0.18, 0.28, 0.42])


def test_a_small_variance_survives_a_huge_mean():
    gap = 2.0**-10
    switch = Node("A", ["a", "b"], table=[0.3, 0.7])
    network = BayesianNetwork([switch, Gaussian("X", ["A"], mean=[1e12, 1e12 + gap], sd=1e-4)])
    case, expected = network.given(), 1e-8 + 0.21 * gap**2
    variances = [
        case["X"].variance,
        case["X"].sd ** 2,
        case.marginals().collect_moments(["X"])[0, 1] ** 2,
        case.joint("X").covariance[0, 0],
    ]
    np.testing.assert_allclose(variances, expected, rtol=1e-12)


@pytest.mark.parametrize("parent_count", [0, 1, 2, 9])
def test_one_leaf_matches_all_marginals(parent_count):
    random = np.random.default_rng(parent_count)
    parents = [
        Node(f"P{i}", ["a", "b"], table=random.dirichlet([1, 1])) for i in range(parent_count)
    ]
    names = [parent.name for parent in reversed(parents)]
    leaves = [
        Gaussian(name, names, mean=random.normal(size=(2,) * len(names)), sd=2) for name in "XY"
    ]
    case = BayesianNetwork([*parents, *leaves]).given(dict.fromkeys(names[1:2], "b"), Y=1.0)
    actual, expected = case["X"], case.marginals()["X"]
    assert (actual.name, actual.states) == (expected.name, expected.states)
    for field in ("array", "means", "sds"):
        np.testing.assert_allclose(getattr(actual, field), getattr(expected, field), rtol=1e-12)


def build_noisy_walk(step_count):
    step = Gaussian("X", ["X[t-1]"], mean=0, sd=1, weights={"X[t-1]": 1})
    reading = Gaussian("Z", ["X", "Noise"], mean=0, sd=[1, 2], weights={"X": 1})
    plate = Plate("t", step_count, [step, reading], first=[Gaussian("X", mean=0, sd=1)])
    return BayesianNetwork([Node("Noise", ["low", "high"], table=[0.5, 0.5]), plate])


def test_a_chain_of_100_000_has_linear_cost_and_the_stationary_variance(compiled):
    short, long = (build_noisy_walk(count).given(Z=np.zeros(count)) for count in (1000, 100_000))
    short_plan, long_plan = short.plan("X"), long.plan("X")
    assert long_plan.work < 101 * short_plan.work
    assert long_plan.peak_memory < 101 * short_plan.peak_memory
    sd = long.marginals("X").to_array("X")[50_000, 1]
    assert sd**2 == pytest.approx(5**-0.5, rel=1e-12)  # the smoother's fixed point at unit noise


def test_the_command_line_takes_a_range(tmp_path):
    network, path = build_noisy_walk(1), tmp_path / "walk.toml"
    sepset.save(network, path)
    result = CliRunner().invoke(main, ["query", str(path), "-g", "Z[0]=(-1,2]", "--json"])
    low, high = (NormalDist(0, variance**0.5) for variance in (2, 5))
    masses = [normal.cdf(2) - normal.cdf(-1) for normal in (low, high)]
    posterior = json.loads(result.output)["marginals"]["Noise"]
    assert posterior["low"] == pytest.approx(masses[0] / sum(masses), rel=1e-12)
