"""Removing an arc into a Gaussian, at extreme variances and in long plates."""

import math

import numpy as np
import pytest

from sepset import BayesianNetwork, Gaussian, Node, Plate


@pytest.mark.parametrize("has_switch", [False, True])
def test_a_small_residual_survives_a_large_variance(has_switch):
    kind = Node("Kind", ["a", "b"], table=[0.3, 0.7])
    large = Gaussian("A", ["Kind"] * has_switch, mean=0, sd=1.1e4)
    child = Gaussian("Y", ["A", "B"], mean=0, sd=1e-4, weights={"A": 3.3, "B": 1})
    network = BayesianNetwork([kind, large, Gaussian("B", mean=0, sd=1e-4), child])
    assert float(network.without_arc("B", "Y")["Y"].sd) == pytest.approx(math.sqrt(2e-8), rel=1e-9)


def test_a_long_chain_is_projected_onto_its_pooled_marginal():
    count, step = 5_000, Gaussian("X", ["X[t-1]"], mean=1, sd=0.5, weights={"X[t-1]": 1})
    chain = BayesianNetwork([Plate("t", count, [step], first=[Gaussian("X", mean=0, sd=3)])])
    node = chain.without_arc("X[t-1]", "X")["X[5]"]
    times = np.arange(1, count)
    expected = times.mean(), math.sqrt(times.var() + 9 + 0.25 * times.mean())
    assert (float(node.mean), float(node.sd)) == pytest.approx(expected, rel=1e-10)


def test_instances_with_the_same_parents_share_one_query():
    kind = Node("Kind", ["a", "b"], table=[0.5, 0.5])
    reading = Gaussian("X", ["Mu"], mean=0, sd=1, weights={"Mu": 2})
    mu = Gaussian("Mu", ["Kind"], mean=[0, 2], sd=1)
    node = BayesianNetwork([kind, mu, Plate("i", 5_000, [reading])]).without_arc("Mu", "X")["X[5]"]
    assert (float(node.mean), float(node.sd)) == pytest.approx((2, 3))


@pytest.mark.parametrize("parent", ["A", "B"])
@pytest.mark.parametrize("has_switch", [False, True])
def test_a_small_difference_of_two_parents_survives(parent, has_switch):
    network = BayesianNetwork(
        [
            Node("Kind", ["a", "b"], table=[0.3, 0.7]),
            Gaussian("A", ["Kind"] * has_switch, mean=1e9, sd=1e4),
            Gaussian("B", ["A"], mean=0, sd=1e-4, weights={"A": 1}),
            Gaussian("Y", ["A", "B"], mean=0, sd=1e-4, weights={"A": -1, "B": 1}),
        ]
    )
    assert float(network.without_arc(parent, "Y")["Y"].sd) == pytest.approx(2e-8**0.5, rel=1e-6)


def test_a_constant_parent_gets_no_weight_from_rounding():
    kind, constant = Node("Kind", [*"abc"], table=[0.1, 0.7, 0.2]), Gaussian("C", mean=3.3, sd=0)
    child = Gaussian("Y", ["Kind", "C"], mean=[0, 1, 5], sd=1, weights={"C": 1})
    node = BayesianNetwork([kind, constant, child]).without_arc("Kind", "Y")["Y"]
    assert (float(node.mean), float(node.weights["C"])) == pytest.approx((5, 0))
