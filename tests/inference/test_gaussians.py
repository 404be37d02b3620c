"""Gaussian leaves: mixtures, densities, and precision for outliers."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node
from tests.builders import YES_NO

pytestmark = pytest.mark.usefixtures("both_paths")


def build_mixture(prior, **parameters):
    kind = Node("Kind", range(len(prior)), table=prior)
    return BayesianNetwork([kind, Gaussian("X", ["Kind"], **parameters)])


def test_textbook_measurements():
    case = sepset.example("measurements").given(X=[1.2, 0.4, 1.9, 0.8, 1.1])
    assert case["Mu"].array == pytest.approx([0.0091582182, 0.9702954031, 0.0205463787], abs=1e-10)
    assert case.marginals()["Sigma"].array == pytest.approx([0.8041747074, 0.1958252926], abs=1e-10)
    assert case.log_likelihood() == pytest.approx(-5.2225434908, abs=1e-10)
    assert (case["X[1]"].mean, case["X[1]"].variance) == (0.4, 0)


@pytest.mark.parametrize("size", [3, 17], ids=["same plan", "separate query"])
def test_a_mixture_and_an_observation_match_their_formulas(size):
    random = np.random.default_rng(0)
    prior, rows = random.dirichlet(np.ones(size)), random.dirichlet(np.ones(size), size)
    mean, sd = random.normal(size=(size, size)), random.uniform(0.5, 2, (size, size))
    leaves = [Gaussian(name, ["B", "A"], mean=mean, sd=sd) for name in "XY"]
    parents = [Node("A", range(size), table=prior), Node("B", range(size), ["A"], rows)]
    case = BayesianNetwork([*leaves, *parents]).given(X=0.7)
    weights = (prior[:, None] * rows).T * np.vectorize(lambda m, s: NormalDist(m, s).pdf(0.7))(
        mean, sd
    )
    assert case.likelihood() == pytest.approx(weights.sum())
    assert case.mpe().log_joint == pytest.approx(math.log(weights.max()))
    assert list(case.mpe().states) == ["A", "B"]
    weights /= weights.sum()
    for mixture in (case["Y"], case.marginals()["Y"]):
        assert mixture["B=1, A=2"] == pytest.approx(weights[1, 2])
        assert mixture.mean == pytest.approx((weights * mean).sum())
        second_moment = (weights * (mean**2 + sd**2)).sum()
        assert mixture.variance == pytest.approx(second_moment - mixture.mean**2)


@pytest.mark.parametrize("value", [50, 1e9, -1e18, 1e140])
def test_an_outlier_keeps_its_exact_odds(value):
    """Two states share a mean, so they keep their prior odds. The third's log odds are linear."""
    sign = math.copysign(1, value)
    case = build_mixture([0.1, 0.3, 0.6], mean=[sign, sign, 0], sd=1).given(X=value)
    assert case["Kind"].array[:2] == pytest.approx([0.25, 0.75], rel=1e-12)
    assert case["Kind"].log_array[2] == pytest.approx(math.log(1.5) + 0.5 - abs(value), rel=1e-12)
    assert case.log_likelihood() == pytest.approx(
        -0.5 * (abs(value) - 1) ** 2 + math.log(0.4 / math.tau**0.5)
    )


def test_an_outlier_that_favours_an_impossible_state():
    case = build_mixture([0.25, 0.75, 0], mean=[0, 0, 1], sd=[1, 1, 2]).given(X=1e12)
    assert case["Kind"].array == pytest.approx([0.25, 0.75, 0], rel=1e-12)


@pytest.mark.parametrize("value", [1e5, 1e9, 1e17])
@pytest.mark.parametrize("excluded_by", ["a finding", "a zero"])
def test_an_impossible_high_variance_component_loses_no_precision(value, excluded_by):
    prior, findings = ([1, 0], {}) if excluded_by == "a zero" else ([0.5, 0.5], {"Spread": "no"})
    network = BayesianNetwork(
        [
            Node("Spread", ["no", "yes"], table=prior),
            Node("Mean", [0, 1], table=[0.3, 0.7]),
            Node("Sign", YES_NO, ["Mean"], [[0.2, 0.8], [0.6, 0.4]]),
            Gaussian("X", ["Spread", "Mean"], mean=[0, 1, 0, 1], sd=[1, 1, 2, 2]),
        ]
    )
    case = network.given(X=value).given(findings)
    for probability in (case["Sign"]["yes"], case.probability(Sign="yes"), case.mpe().probability):
        assert probability == pytest.approx(0.6, abs=1e-12)
    assert case["Mean"].log_array[0] == pytest.approx(math.log(3 / 7) + 0.5 - value, rel=1e-12)


def test_mixtures_over_a_parent_with_many_states_come_from_a_single_pass(monkeypatch):
    monkeypatch.setattr(sepset.Case, "joint", lambda *_: pytest.fail("a second query"))
    network = build_mixture([1 / 300] * 300, mean=range(300), sd=1)
    assert network.given().marginals()["X"].mean == pytest.approx(149.5)


def test_a_gaussian_without_parents():
    network = BayesianNetwork([Gaussian("X", mean=1e9, sd=2)])
    assert (network.given()["X"].mean, network.given()["X"].variance) == (1e9, 4)
    assert network.given(X=1e9 + 1).likelihood() == pytest.approx(NormalDist(0, 2).pdf(1))


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: build_mixture([0.5, 0.5], mean=0, sd=[1, -1]), "sd of X is -1.0 for Kind=1"),
        (lambda: build_mixture([0.5, 0.5], mean=[0, math.nan], sd=1), "mean of X is nan"),
        (lambda: build_mixture([0.5, 0.5], mean=[0, 1, 2], sd=1), "needs 2 numbers"),
        (lambda: build_mixture([1], mean=0, sd=1).given(X=math.inf), "finite number"),
        (lambda: build_mixture([1], mean=0, sd=1).given(X=True), "finite number"),
        (lambda: build_mixture([1], mean=0, sd=1).given(X=1e200), "standard deviations"),
        (lambda: build_mixture([1], mean=0, sd=1).given().map("X"), "X is continuous"),
        (lambda: build_mixture([1], mean=0, sd=1).given().probability(X=1), "X is continuous"),
        (
            lambda: BayesianNetwork(
                [Gaussian("X", mean=0, sd=1), Node("Y", YES_NO, ["X"], [1, 0])]
            ),
            "Y has the continuous parent X",
        ),
    ],
)
def test_invalid_input_is_named_in_the_error(invalid_call, message):
    with pytest.raises(sepset.SepsetError, match=message):
        invalid_call()


@pytest.mark.parametrize("prior", [[0.2, 0.3, 0.5], [0.4, 0.6, 0]])
def test_an_outlier_keeps_its_precision_if_given_under_tight_limits(prior):
    network = BayesianNetwork(
        [
            Node("A", ["x", "y", "z"], table=prior),
            Gaussian("X", ["A"], mean=[0, 1e-9, 1e9], sd=1),
        ]
    )
    with sepset.options(work=0.5):
        case = network.given(A={"x", "y"}, X=1e9)
    assert case["A"]["y"] == pytest.approx(0.6 * math.e / (0.4 + 0.6 * math.e), rel=1e-12)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_standard_deviation_whose_square_is_out_of_range(scale):
    mixture = build_mixture([0.5, 0.5], mean=[0, 8 * scale], sd=3 * scale).given()["X"]
    assert mixture.sd / scale == pytest.approx(5)
    single_component = build_mixture([1, 0], mean=0, sd=[2, scale]).given()["X"]
    assert (single_component.sd, single_component.variance) == (2, 4)
