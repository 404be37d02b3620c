"""Diagnosis of a Gaussian target, against a dense covariance matrix and numerical integration."""

import json
import math
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, EvidenceError, Gaussian, Node, Plate
from sepset.cli import main
from sepset.diagnosis import gaussian_targets


def build_linear_network(seed, size=6):
    """A network with its mean vector and covariance matrix."""
    generator = np.random.default_rng(seed)
    weights = np.tril(generator.normal(size=(size, size)), -1)
    weights *= generator.random((size, size)) < 0.5
    intercepts, sds = generator.normal(size=size), generator.uniform(0.5, 2, size)
    nodes = []
    for index, row in enumerate(weights):
        parents = {f"x{parent}": row[parent] for parent in row.nonzero()[0]}
        parameters = {"mean": intercepts[index], "sd": sds[index], "weights": parents}
        nodes.append(Gaussian(f"x{index}", [*parents], **parameters))
    inverse = np.linalg.inv(np.eye(size) - weights)
    return BayesianNetwork(nodes), inverse @ intercepts, inverse * sds**2 @ inverse.T


def condition_normal(mean, covariance, values):
    indices = [*values]
    gain = covariance[:, indices] @ np.linalg.inv(covariance[np.ix_(indices, indices)])
    residuals = np.array([*values.values()]) - mean[indices]
    return mean + gain @ residuals, covariance - gain @ covariance[indices]


def build_mixed_network(weight=1.0):
    return BayesianNetwork(
        [
            Node("Kind", ["a", "b", "never"], table=[0.3, 0.7, 0]),
            Node("Coin", ["heads", "tails"], table=[0.5, 0.5]),
            Gaussian("X", ["Kind"], mean=[0, 2, 9], sd=[1, 2, 1]),
            Gaussian("Y", ["X"], mean=0, sd=1, weights={"X": weight}),
            Gaussian("Z", ["X"], mean=0, sd=1, weights={"X": 1}),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_effects_and_information_match_the_dense_normal(seed):
    network, mean, covariance = build_linear_network(seed)
    values = {0: 1.5, 3: -2.0, 5: 0.25}
    case = network.given({f"x{index}": value for index, value in values.items()})
    means, posterior = condition_normal(mean, covariance, values)

    reasons = sepset.why(case, "x2")
    for index in values:
        others = {key: value for key, value in values.items() if key != index}
        other_means, without = condition_normal(mean, covariance, others)
        expected = means[2] - other_means[2], posterior[2, 2] ** 0.5 - without[2, 2] ** 0.5
        reason = reasons[f"x{index}"]
        assert (reason.effect, reason.sd_effect) == pytest.approx(expected, abs=1e-10)
    norms = [math.hypot(reason.effect, reason.sd_effect) for reason in reasons]
    assert norms == sorted(norms, reverse=True)

    tests = sepset.next_test(case, "x2")
    assert (len(tests), tests.entropy, tests.omitted) == (2, None, ())
    for index in (1, 4):
        squared = posterior[2, index] ** 2 / (posterior[2, 2] * posterior[index, index])
        expected = -math.log2(1 - squared) / 2
        assert tests[f"x{index}"].information == pytest.approx(expected, abs=1e-10)


def test_discrete_candidates_match_numerical_integration():
    points, step = np.linspace(-20, 25, 9001, retstep=True)
    means, sds, weights = np.array([[0, 2], [1, 2], [0.3, 0.7]])[:, :, None]
    densities = np.exp(-(((points - means) / sds) ** 2) / 2) / sds / math.sqrt(math.tau)
    ratios = densities / (weights * densities).sum(axis=0)
    expected = (weights * densities * np.log2(ratios)).sum() * step

    tests = sepset.next_test(build_mixed_network(), "X")
    assert tests["Kind"].information == pytest.approx(expected, rel=1e-9)
    assert tests["Coin"].information == 0
    outcomes = tests["Kind"].outcomes
    assert (outcomes["b"].posterior.mean, outcomes["b"].posterior.sd) == pytest.approx((2, 2))
    assert outcomes["b"].probability == pytest.approx(0.7)
    assert outcomes["never"] == (0, None, -math.inf)


def test_a_pair_that_is_not_jointly_normal_is_omitted_or_refused():
    network = build_mixed_network()
    tests = sepset.next_test(network, "X")
    assert tests.omitted == ("Y", "Z")
    assert "Not ranked: Y and Z" in str(tests)
    with pytest.raises(EvidenceError, match="joint posterior with X is not normal"):
        sepset.next_test(network, "X", among=["Y"])
    information = sepset.next_test(network.given(Kind="b"), "X")["Y"].information
    assert information == pytest.approx(math.log2(5) / 2)


def test_normal_marginals_do_not_imply_a_normal_pair():
    network = BayesianNetwork(
        [
            Node("Sign", ["plus", "minus"], table=[0.5, 0.5]),
            Gaussian("X", mean=0, sd=1),
            Gaussian("Y", ["Sign", "X"], mean=0, sd=1, weights={"X": [1, -1]}),
        ]
    )
    assert sepset.next_test(network, "X").omitted == ("Y",)


@pytest.mark.parametrize(("target", "omitted"), [("Kind", ("X", "Y")), ("X", ("Kind", "Y"))])
def test_a_range_omits_the_candidates_that_it_makes_non_normal(target, omitted):
    diagnosis = sepset.diagnose(build_mixed_network().given(Z=">3"), target)
    assert set(diagnosis.tests.omitted) - {"Z"} == set(omitted)
    assert "a range among the findings" in str(diagnosis)


def test_a_candidate_that_determines_the_target_has_infinite_information():
    copy = Gaussian("Y", ["X"], mean=1, sd=0, weights={"X": 0.3})
    network = BayesianNetwork([Gaussian("X", mean=0.1, sd=3), copy, Gaussian("Z", mean=0, sd=1)])
    for target, other in ("XY", "YX"):
        tests = sepset.next_test(network, target, costs={other: 2, "Z": 1})
        assert [row.information for row in tests] == [math.inf, 0]
        assert json.loads(json.dumps(tests.to_dict()))["tests"][0]["information"] is None
    assert sepset.next_test(network.given(Y=2), "X")["Z"].information == 0


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (lambda net: sepset.why(net.given(X=1), "X"), "X is observed"),
        (lambda net: sepset.next_test(net.given(X=1), "X"), "X is observed"),
        (lambda net: sepset.why(net, "X", "high"), "has no states"),
        (lambda net: sepset.sensitivity(net, X=">1"), "use why"),
        (lambda net: sepset.identify_effect(net, "Kind", "Y").evaluate(net, {"Kind": "a"}), "do"),
    ],
)
def test_invalid_queries_name_the_cause(query, message):
    with pytest.raises(EvidenceError, match=message):
        query(build_mixed_network())


def test_the_number_of_queries_is_limited(monkeypatch):
    monkeypatch.setattr(gaussian_targets, "MAX_OUTCOME_QUERIES", 5)
    flag = Node("Flag", ["on", "off"], ["Kind"], table=[[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]])
    network = BayesianNetwork([*build_mixed_network().nodes, Plate("i", 3, [flag])])
    with pytest.raises(sepset.TooLarge, match="among"):
        sepset.next_test(network, "X")


def test_the_report_prints_pickles_and_converts(tmp_path):
    network = build_mixed_network()
    diagnosis = sepset.diagnose(network.given(Y=3), "X")
    assert diagnosis.sensitivity is None
    assert "each bit halves the sd" in diagnosis.html()
    assert str(pickle.loads(pickle.dumps(diagnosis))) == str(diagnosis)
    frame = diagnosis.reasons.to_frame()
    assert frame["mean_without"].to_list() == pytest.approx([1.4])

    sepset.save(network, path := tmp_path / "model.toml")
    result = CliRunner().invoke(main, ["diagnose", str(path), "X", "-g", "Y=3", "--json"])
    assert json.loads(result.output) == json.loads(json.dumps(diagnosis.to_dict()))
