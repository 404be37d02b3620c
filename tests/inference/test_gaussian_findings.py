"""Ranges, point masses, large plates and limits in conditional linear Gaussian networks."""

import json
import math
import pickle
from statistics import NormalDist

import numpy as np
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.cli import main
from tests.builders import YES_NO
from tests.inference.test_linear_gaussians import (
    READINGS,
    build_chain,
    build_incinerator,
    build_unknown_mean,
    check_against_oracle,
)

pytestmark = pytest.mark.usefixtures("compiled")

STANDARD = NormalDist()
COIN = [0.5, 0.5]


def build_linear(name, sd, *discrete_parents, mean=0, **weights):
    return Gaussian(name, [*discrete_parents, *weights], mean=mean, sd=sd, weights=weights)


def test_a_range_on_a_leaf_weighs_its_parent_and_round_trips():
    network = BayesianNetwork(
        [Node("K", YES_NO, table=[0.3, 0.7]), build_linear("X", [1, 2], "K", mean=[0, 1])]
    )
    case = network.given(X="1..2")
    parts = [(0.3, STANDARD), (0.7, NormalDist(1, 2))]
    masses = [weight * (normal.cdf(2) - normal.cdf(1)) for weight, normal in parts]
    assert case.likelihood() == pytest.approx(sum(masses), rel=1e-13)
    assert network.given().probability(X="1..2", K="no") == pytest.approx(masses[1], rel=1e-13)
    assert case["K"]["yes"] == pytest.approx(masses[0] / sum(masses), rel=1e-13)
    assert pickle.loads(pickle.dumps(case)).evidence == case.evidence == {"X": "1..2"}
    assert case.given(X=1.5).evidence == {"X": 1.5}
    assert not pickle.loads(pickle.dumps(case.marginals()))["X"].is_normal
    with pytest.raises(sepset.EvidenceError, match="non-normal"):
        case["X"].cdf(1.5)


@pytest.mark.parametrize(
    ("text", "log_probability", "mean", "sd"),
    [
        (">0", math.log(0.5), (2 / math.pi) ** 0.5, (1 - 2 / math.pi) ** 0.5),
        ("<=-1e4", -5e7 - math.log(1e4 * math.tau**0.5) - 1e-8, -1e4 - 1e-4, 1e-4),
        (f"1..{1 + 2**-40}", math.log(2**-40 * STANDARD.pdf(1)), 1, 2**-40 / 12**0.5),
        ("-50..50", 0, 0, 1),
    ],
)
def test_distant_and_narrow_ranges_keep_their_precision(text, log_probability, mean, sd):
    case = BayesianNetwork([build_linear("X", 1)]).given(X=text)
    assert case.log_likelihood() == pytest.approx(log_probability, rel=1e-13, abs=1e-13)
    assert case["X"].mean == pytest.approx(mean, rel=1e-12, abs=1e-13)
    assert case["X"].sd == pytest.approx(sd, rel=1e-7, abs=0)


def test_ranges_give_exact_moments_to_the_variables_that_they_skew():
    nodes = [build_linear(name, 1) for name in "ABC"]
    nodes += [build_linear("Ya", 1, A=1), build_linear("Yb", 1, B=1)]
    case = BayesianNetwork([*nodes, build_linear("S", 0, A=1, B=1, C=1)]).given(Ya=">0", Yb="<0")
    marginals, variance = case.marginals(), 1 - 1 / math.pi  # of a skew normal
    assert case.likelihood() == pytest.approx(0.25)
    assert (marginals["A"].mean, marginals["A"].variance) == pytest.approx(
        (math.pi**-0.5, variance)
    )
    assert (marginals["S"].mean, marginals["S"].variance) == pytest.approx((0, 1 + 2 * variance))
    assert [name for name in marginals if marginals[name].is_normal] == ["C"]
    assert case.joint("A", "S").covariance[0] == pytest.approx([variance, variance])


def test_redundant_values_are_accepted_within_rounding_and_contradictions_are_named():
    nodes = [build_linear("A", 1), build_linear("B", 1), build_linear("Other", 1)]
    nodes += [build_linear("S", 0, A=1, B=1), build_linear("T", 0, A=3, B=3)]
    network = BayesianNetwork(nodes)
    case = network.given(A=0.1, B=0.2, S=0.3)
    assert case.likelihood() == pytest.approx(STANDARD.pdf(0.1) * STANDARD.pdf(0.2))
    assert network.given(S=0.1, T=0.3).likelihood() == pytest.approx(NormalDist(0, 2**0.5).pdf(0.1))
    contradicted = network.given(S=0.1, T=0.3001, Other=1)
    assert contradicted.likelihood() == 0
    for query in (contradicted.marginals, contradicted.mpe, lambda: contradicted["Other"]):
        with pytest.raises(sepset.ImpossibleEvidence, match=r"S=0.1 and T=0.3001 cannot"):
            query()


def test_a_point_mass_outweighs_a_density_and_has_its_own_quantiles():
    network = BayesianNetwork(
        [Node("Rain", YES_NO, table=[0.4, 0.6]), build_linear("X", [1, 0], "Rain", mean=[9, 0])]
    )
    assert network.given(X=0)["Rain"].array.tolist() == [0, 1]
    assert network.given(X=0).likelihood() == pytest.approx(0.6)
    assert network.given(X=0, Rain="yes").likelihood() == pytest.approx(0.4 * STANDARD.pdf(9))
    assert network.given(X=">0")["Rain"]["no"] == 0
    prior = network.given()["X"]
    assert [prior.quantile(q) for q in (0.1, 0.55, 0.8)] == [0, 0, pytest.approx(9)]
    assert (prior.cdf(0), prior.pdf(0), prior.pdf(9)) == pytest.approx(
        (0.6, math.inf, 0.4 * STANDARD.pdf(0))
    )


def test_point_masses_that_exclude_each_other_are_compared_jointly():
    nodes = [Node("A", YES_NO, table=[0.3, 0.7]), Node("B", YES_NO, ["A"], [[0, 1], COIN])]
    nodes += [build_linear("X", [0, 1], "A"), build_linear("Y", [0, 2], "B")]
    check_against_oracle(BayesianNetwork(nodes), {"X": 0.0, "Y": 0.0})


def test_a_mixture_ranges_only_over_the_variables_that_it_depends_on():
    nodes = [
        Node("Kind", YES_NO, table=[0.25, 0.75]),
        build_linear("Y", 1, "Kind", "Shift", mean=[0, 10, 4, 14], Mu=1),
    ]
    shift = Node("Shift", YES_NO, table=[0.9, 0.1])
    network = BayesianNetwork([shift, *build_unknown_mean().nodes, Plate("j", 60, nodes)])
    marginals = network.given(X=READINGS).marginals()
    assert len(marginals["Mu"]) == 1
    assert marginals["Y[7]"].array == pytest.approx([0.225, 0.675, 0.025, 0.075])
    expected = np.tile([0.9 + 3 + 1, (1 / 6 + 1 + 3 + 9) ** 0.5], (60, 1))
    assert marginals.to_array("Y") == pytest.approx(expected)
    assert marginals.collect_moments(["Y[7]", "Mu"])[:, 0] == pytest.approx([4.9, 0.9])

    too_large = network.given(Y=np.zeros(60))
    with pytest.raises(sepset.TooLarge, match="each combination of 61 unobserved discrete"):
        too_large.marginals()
    assert min(too_large.plan(query=query).work for query in ("marginals", "mpe")) > 2**60


def test_a_switching_chain_is_a_mixture_over_all_its_switches():
    step = Gaussian("X", ["X[t-1]", "S"], mean=[0, 1], sd=1, weights={"X[t-1]": 1})
    nodes = [Node("S", YES_NO, table=COIN), step]
    case = BayesianNetwork([Plate("t", 14, nodes, first=[build_linear("X", 1)])]).given(
        {"X[13]": 5}
    )
    terms = [math.comb(13, k) / 2**13 * NormalDist(k, 14**0.5).pdf(5) for k in range(14)]
    assert case.likelihood() == pytest.approx(sum(terms))
    assert len(case["X[3]"]) == 2**13
    assert case["X[0]"].mean == pytest.approx(np.average(5 - np.arange(14), weights=terms) / 14)
    assert case.probability({"X[3]": "<1"}) == pytest.approx(case["X[3]"].cdf(1))


def test_a_large_plate_is_solved_without_an_object_for_each_instance():
    readings = np.random.default_rng(0).normal(3, 1, 100_000)
    readings[::10] = math.nan
    case = build_unknown_mean(len(readings)).given(X=readings)
    moments = case.marginals().to_array("X")
    assert moments[0] == pytest.approx([np.nansum(readings) / 90_001, (1 + 1 / 90_001) ** 0.5])
    assert moments[1].tolist() == [readings[1], 0]
    assert math.isfinite(case.log_likelihood())
    assert not {"variables", "graph"} & vars(case.encoded_evidence.encoding).keys()


def test_a_long_noiseless_decay_does_not_amplify_rounding():
    readings = [21.0, 10.0, *[None] * 3000, 0.3]
    case = build_chain(len(readings), weight=0.5, step_sd=0).given(Z=readings)
    precision = 1 / 9 + 25 + 25 / 4
    expected = ((20 / 9 + 21 * 25 + 5 * 25) / precision, 1 / precision)
    assert (case["X[0]"].mean, case["X[0]"].variance) == pytest.approx(expected)
    added = case.log_likelihood() - case.without("Z[3002]").log_likelihood()
    assert added == pytest.approx(math.log(NormalDist(0, 0.2).pdf(0.3)))


def test_the_sum_of_a_whole_plate_needs_no_clique_of_its_instances():
    size = 10_001
    total = Gaussian("Total", ["X", "Scale"], mean=0, sd=0, weights={"X": [1, 2]})
    network = build_unknown_mean(size).with_nodes(Node("Scale", [1, 2], table=COIN), total)
    case, variance = network.given(Total=2.0 * size, Scale=2), size**2 + size
    assert case["Mu"].mean == pytest.approx(size**2 / variance, rel=1e-10)
    assert case["Mu"].variance == pytest.approx(1 / (size + 1), rel=1e-9)
    density = NormalDist(0, 2 * variance**0.5).pdf(2 * size)
    assert case.likelihood() == pytest.approx(density / 2, rel=1e-8)


def test_a_joint_with_a_discrete_variable_has_a_component_for_each_state():
    case = build_incinerator().given(L=1.1, W="household")
    joint = pickle.loads(pickle.dumps(case.joint("C", "F", "L", "W")))
    assert joint.variables == ("C", "L")
    assert joint.components[-1] == "B=unstable, F=defect, W=household"
    assert joint.weights == pytest.approx(case.joint("B", "F", "W").array.ravel())
    assert joint.mean == pytest.approx([case["C"].mean, 1.1])
    assert joint.to_dict()["covariance"][0] == pytest.approx([case["C"].variance, 0])
    assert "covariance with C" in str(joint)


def test_the_command_line_takes_a_range():
    arguments = ["query", "measurements", "X[1]", "X[2]", "--joint", "-g", "X[0]=>2", "--json"]
    output = json.loads(CliRunner().invoke(main, arguments).stdout)
    expected = sepset.example("measurements").given({"X[0]": ">2"})["X[1]"].mean
    assert output["joint"]["mean"] == pytest.approx([expected, expected])


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: build_unknown_mean().given(Mu=">0"), "Mu has children"),
        (lambda: build_unknown_mean().given({"X[0]": (1, 2)}), "a range as text"),
        (lambda: build_unknown_mean(2).given(X=[">0", "<3"])["Mu"], "both have a range"),
        (lambda: build_unknown_mean(2).given().probability(X=[">0", "<3"]), "are correlated"),
        (lambda: build_unknown_mean(2).given(X=[1, True]), r"X\[1\] is continuous"),
        (lambda: build_unknown_mean(2).given({"X": [1, 2], "X[1]": 3.0}), "both by itself"),
        (lambda: build_chain(2000, weight=3).given().marginals(), "overflows"),
        (lambda: build_chain(2, step_sd=1e-200).given()["X[1]"], "0 or from 1e-75"),
        (lambda: Gaussian("X", ["A"], mean=0, sd=1, weights={"B": 1}), "not among its parents"),
        (lambda: Gaussian("X", ["A"], mean=0, sd=1, weights=[1]), "must be a dict"),
        (lambda: build_incinerator().with_nodes(build_linear("X", 1, "D")), "no weight for"),
        (lambda: build_incinerator().with_nodes(build_linear("X", 1, B=1)), "which is discrete"),
    ],
)
def test_invalid_input_is_named_in_the_error(invalid_call, message):
    with pytest.raises(sepset.SepsetError, match=message):
        invalid_call()
