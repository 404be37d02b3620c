import math
import pickle

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.engine.chains import passes
from sepset.inference.sequences.case import SequenceCase, enter_general_findings
from tests import oracle
from tests.sequences.models import STRUCTURES, build_gate_network, build_hmm, build_network


def draw_findings(network, length, seed):
    """Part of a sample, so that the findings are possible."""
    generator, resized = np.random.default_rng(seed), network.with_plate_sizes(t=length)
    with sepset.options(compiled=True):
        row = sepset.sample(resized, 1, seed=seed).row(0, named=True)
    findings = {}
    for name in (declaration.template.node.name for declaration in network.declarations):
        rate = 0.8 if name in "YZ" else 0.2
        if name not in row:
            values = (row[f"{name}[{index}]"] for index in range(length))
            findings[name] = [value if generator.random() < rate else None for value in values]
        elif generator.random() < 0.5:
            findings[name] = row[name]
    return findings


def assert_matches_unrolled(network, findings):
    case = network.given(findings)
    assert isinstance(case, SequenceCase)
    marginals, log_likelihood, best = case.marginals(), case.log_likelihood(), case.mpe()
    names = [declaration.template.node.name for declaration in network.declarations]
    arrays = [marginals.to_array(name) for name in names]
    assert case._general is None
    with sepset.options(compiled=True):
        general = enter_general_findings(case.network, findings)
        expected, expected_best = general.marginals(), general.mpe()
        assert log_likelihood == pytest.approx(general.log_likelihood(), rel=1e-12, abs=1e-12)
        assert best.log_probability == pytest.approx(expected_best.log_probability, abs=1e-9)
        assert best.log_joint == pytest.approx(general.given(best).log_likelihood(), rel=1e-12)
    assert list(marginals) == list(expected)
    assert len(marginals) == len(expected)
    assert dict(marginals.items()) == dict(zip(marginals, marginals.values(), strict=True))
    assert dict(marginals.items()) == dict(marginals)
    assert list(best) == list(expected_best)
    assert len(best) == len(expected_best)
    assert best.states == dict(best)
    for name, distribution in expected.items():
        assert marginals[name].states == distribution.states
        np.testing.assert_allclose(marginals[name].log_array, distribution.log_array, 1e-11, 1e-10)
    for name, array in zip(names, arrays, strict=True):
        np.testing.assert_allclose(array, expected.to_array(name), 1e-9, 1e-300)
    assert case.evidence == general.evidence


@pytest.mark.parametrize("structure", STRUCTURES)
def test_queries_match_the_unrolled_network(structure, both_paths, monkeypatch):
    monkeypatch.setattr(passes, "_CHUNK_ENTRIES", 12)
    for seed, length in enumerate([1, 3, 8]):
        network = build_network(structure, 50, seed, zero_fraction=0.3 * (seed % 2))
        assert_matches_unrolled(network, draw_findings(network, length, seed))


def test_gates_and_nested_plates(compiled):
    assert_matches_unrolled(build_gate_network(1), {"Y": ["yes", None, "no"]})
    state = Node(
        "S", range(2), ["S[t-1]", "Bias"], [[0.9, 0.1], [0.6, 0.4], [0.3, 0.7], [0.2, 0.8]]
    )
    first = Node("S", range(2), table=[0.45, 0.55])
    sensor = Gaussian("Y", ["S"], mean=[0, 1], sd=[1, 2])
    bias = Node("Bias", range(2), table=[0.3, 0.7])
    inner = BayesianNetwork([bias, Plate("t", 1, [state, Plate("i", 2, [sensor])], first=[first])])
    assert_matches_unrolled(inner, {"Y": [[0.1, 2], [None, 1], [3, -1]], "S[1]": 0})
    outer = BayesianNetwork([Plate("i", 2, [bias, Plate("t", 1, [state, sensor], first=[first])])])
    assert_matches_unrolled(
        outer, {"Y": np.array([[0.1, 2, 0], [np.nan, 1, 4]]), "Bias": [1, None]}
    )


def test_matches_enumeration(compiled):
    case = build_network("order two", 1).given(Y=["s0", None, "s2", "s1"])
    likelihood = oracle.compute_likelihood(case.network, case.evidence)
    assert case.likelihood() == pytest.approx(float(likelihood), rel=1e-12)
    joint = oracle.compute_likelihood(case.network, {**case.evidence, "Y[1]": "s1"})
    assert case["Y[1]"]["s1"] == pytest.approx(float(joint / likelihood), rel=1e-12)


@pytest.mark.parametrize("state_count", [2, 3, 4, 9, 17, 41])
def test_dense_runs_at_each_vector_width(state_count, both_paths, monkeypatch):
    monkeypatch.setattr(passes, "_CHUNK_ENTRIES", 20 * state_count)
    states = (state_count, [[], ["S[t-1]"], ["S[t-1]"]])
    network = build_network({"S": states, "Y": (5, [["S"]]), "Z": (0, [["S"], ["S"]])}, 1)
    findings = draw_findings(network, 32, 0)
    assert_matches_unrolled(network, {**findings, "S": [None] * 25 + findings["S"][25:]})


@pytest.mark.parametrize("state_count", [2, 3, 4, 5])
def test_dense_runs_rescale(state_count, compiled):
    rows = [[1e-30, 1], [3e-30, 1], [1e-300, 1], [1e-90, 1], [2e-30, 1]]
    emission = Node("Y", ["a", "b"], ["S"], rows[:state_count])
    initial, *transitions = np.random.default_rng(0).dirichlet([1] * state_count, state_count + 1)
    network = build_hmm(initial, transitions, emission)
    assert_matches_unrolled(network, {"Y": ["a", "b", "a"] * 20})


def test_a_path_survives_odds_beyond_a_double(both_paths):
    emission = Node("Y", [*"abc"], ["S"], [[1e-30, 0.5, 0.5], [1, 1e-30, 0]])
    network = build_hmm([0.3, 0.7], np.eye(2), emission)
    assert_matches_unrolled(network, {"Y": ["a"] * 25 + ["b"] * 25})
    case = network.given(Y=["a"] * 25 + ["c"])
    assert case.marginals("S").to_array("S").tolist() == [[1, 0]] * 26
    assert case.log_likelihood() == pytest.approx(math.log(0.15) + 25 * math.log(1e-30))


@pytest.mark.parametrize(
    "transitions", [np.full((3, 3), 1 / 3), [[0.9, 0.1, 0], [0, 1, 1e-300], [0, 0, 1]]]
)
def test_separated_gaussians_keep_exact_logarithms(transitions, both_paths):
    emission = Gaussian("Y", ["S"], mean=[0, 50, 100], sd=[1, 1.5, 1])
    network = build_hmm([0.9, 0.1, 0], transitions, emission)
    assert_matches_unrolled(network, {"Y": [100, 0.5, 51, None, 99, 1, 25.1, 100] * 3})


@pytest.mark.parametrize("initial", [[0.5, 0.5, 0], [0.3, 0.3, 0.4]])
def test_an_extreme_outlier_keeps_its_precision(initial, compiled):
    emission = Gaussian("Y", ["S"], mean=[0, 1e-9, 1e9 * (initial[2] == 0)], sd=1)
    case = build_hmm(initial, np.eye(3), emission).given(Y=[1e9, None])
    assert case["S[1]"]["1"] / case["S[1]"]["0"] == pytest.approx(math.e)
    assert case.mpe()["S[1]"] == "1"


def test_impossible_findings_are_named(compiled):
    network = build_hmm([0.5, 0.5], np.eye(2), Node("Y", ["a", "b"], ["S"], np.eye(2)))
    case = network.given(Y=["a", None, "b"])
    assert case.log_likelihood() == -math.inf
    for query in (case.marginals, case.mpe):
        with pytest.raises(sepset.ImpossibleEvidence, match=r"Y\[0\]=a and Y\[2\]=b"):
            query()


def test_a_long_sequence_is_never_unrolled(compiled):
    network = build_hmm([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], Node("Y", [5, 3], ["S"], np.eye(2)))
    symbols = np.random.default_rng(0).choice([5, 3], 300_000)
    case = network.given(Y=symbols)
    marginals, best = case.marginals("S"), case.mpe()
    assert (marginals.to_array("S")[:, 1] == (symbols == 3)).all()
    assert ((best.to_array("S") == "1") == (symbols == 3)).all()
    assert best.log_probability == pytest.approx(0, abs=1e-5)
    assert max(repr(item).count("\n") for item in (case, marginals, best)) < 250
    assert len(marginals) == len(best) == 300_000
    assert "S[299999]" in best
    restored = pickle.loads(pickle.dumps(marginals))
    assert restored["S[7]"] == marginals["S[7]"]
    assert "names" not in vars(case.network.variable_index)
    with sepset.options(memory="1MiB"), pytest.raises(sepset.TooLarge):
        network.given(Y=symbols).marginals()
    with sepset.options(work=1e5), pytest.raises(sepset.TooLarge):
        case.mpe()


def test_findings_set_the_length_of_a_time_plate_only(compiled):
    network = build_network("coupled", 3)
    case = network.given(Y=["s0"] * 5)
    assert len(case.network) == 20
    assert len(network) == 12
    assert len(network.given(Y=[{"s0": 1, "s1": 2}] * 5).network) == 20
    with pytest.raises(sepset.EvidenceError, match="Y has 5 and Z has 3"):
        network.given(Y=["s0"] * 5, Z=[0.0] * 3)
    with pytest.raises(sepset.EvidenceError, match="Z needs 5 findings, got 3"):
        case.given(Z=[0.0] * 3)
    tosses = BayesianNetwork([Plate("i", 3, [Node("Y", ["s0", "s1"], table=[0.5, 0.5])])])
    with pytest.raises(sepset.EvidenceError, match="Y needs 3 findings, got 5"):
        tosses.given(Y=["s0"] * 5)


@pytest.mark.parametrize(
    "findings",
    [
        {"Y": ["s0", "s9"]},
        {"Y": np.array([0, 1])},
        {"Y": [True, 1]},
        {"Y": ["s0", "s1"], "Y[1]": "s0"},
        {"Y": ["s0", "s1"], "Y[2]": "s0"},
        {"Y": ["s0", None], "Y[01]": "s0"},
        {"Y": ["s0", "s1"], "Q": "s0"},
        {"Y": ["s0", "s1"], "A[0]": None},
        {"Z": [0.0, math.inf]},
        {"Z": [0.0, True]},
        {"Z": [0.0, 1e200]},
        {"Z": [0.0, np.complex128(1j)]},
        {"Z": [[0.0], [1.0]]},
    ],
)
def test_invalid_findings_are_refused(findings):
    with pytest.raises(sepset.EvidenceError):
        build_network("coupled", 1).given(findings)


def test_measurements_fall_into_intervals():
    emission = Node("Y", ["low", "high"], ["S"], np.eye(2), edges=[0, 10, 20])
    network = build_hmm([0.5, 0.5], np.full((2, 2), 0.5), emission)
    assert network.given(Y=np.array([9.5, np.nan, 10])).evidence == {"Y[0]": "low", "Y[2]": "high"}
    with pytest.raises(sepset.EvidenceError, match="25"):
        network.given(Y=np.array([9.5, 25]))


def test_other_queries_use_the_same_findings(compiled):
    case = build_network("static", 1).given(Y=["s0", None, "s1"], label="s2")
    changed = case.given({"Y": [None, "s0", "s0"], "age": 0.5}).without("Y[0]", "label")
    assert changed.evidence == {"age": 0.5, "Y[1]": "s0", "Y[2]": "s0"}
    assert case.evidence == {"label": "s2", "Y[0]": "s0", "Y[2]": "s1"}
    assert pickle.loads(pickle.dumps(changed)).evidence == changed.evidence
    assert pickle.loads(pickle.dumps(case.mpe())).to_dict() == case.mpe().to_dict()
    assert case.joint("S[1]").array == pytest.approx(case["S[1]"].array)
    assert case.map("S", "kind").states == case.general.map("S", "kind").states
    assert case.mpe(top=2)[0].states == case.mpe().states
    assert case.mpe().to_array("Y").tolist() == ["", case.mpe()["Y[1]"], ""]
    assert case.mpe().to_array("Y").tolist() == case.general.mpe().to_array("Y").tolist()
    assert case.marginals().flat_array == pytest.approx(case.general.marginals().flat_array)
    assert case.marginals().to_frame().shape == case.general.marginals().to_frame().shape
    assert list(case.marginals("S[2]", "kind")) == ["S[2]", "kind"]
    with pytest.raises(sepset.EvidenceError, match="there is no variable 'Y'"):
        case.marginals("S").to_array("Y")


def test_a_shared_layout_depends_on_structure_only(compiled):
    findings = {"Y": ["s0", "s1", None, "s1"]}
    variants = [
        {"S": (2, [[], ["S[t-1]"]]), "Y": (2, [["S"]])},
        {"S": (3, [[], ["S[t-1]"]]), "Y": (2, [["S"]])},
        {"S": (2, [[], ["S[t-2]"]]), "Y": (2, [["S"]])},
        {"S": (2, [[], ["S[t-1]"]]), "Y": (2, [[], ["S"]])},
    ]
    for structure in variants:
        first, second = build_network(structure, 2, seed=0), build_network(structure, 7, seed=1)
        assert_matches_unrolled(first, findings)
        assert_matches_unrolled(second, findings)
        assert first.given(findings).model.chain.layout is second.given(findings).model.chain.layout


def test_a_name_read_from_a_longer_sequence_is_unknown_in_a_shorter_one(compiled):
    network = build_network("hmm", 2)
    assert network.given(Y=["s0"] * 9).marginals()["S[8]"].name == "S[8]"
    for marginals in (
        network.given(Y=["s0"] * 8).marginals(),
        network.given(Y=["s0"] * 9).marginals("Y"),
    ):
        with pytest.raises(sepset.EvidenceError, match="no variable"):
            marginals["S[8]"]
