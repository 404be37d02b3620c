"""Value of information and evidence impact, against enumeration, and the diagnosis report."""

import json
import math
import pickle
import re
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import assume, given, settings

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.cli import main
from sepset.diagnosis.report import diagnose
from sepset.diagnosis.subnetwork import select_subnetwork
from sepset.engine.planning import plan
from sepset.engine.rows import retraction
from tests import oracle
from tests.builders import YES_NO, build_two_layer
from tests.explanation.test_renderers import MARKUP_NAMES, ParsedPage
from tests.strategies import cases

ASIA = sepset.example("asia")


def assume_valid_target(network, evidence, target):
    case = network.given(evidence)
    assume(not isinstance(case.evidence.get(target), str) and case.log_likelihood() > -math.inf)
    assume(math.prod(len(network[name].states) for name in network) <= 100)
    return case


def explain_by(method, case, target):
    """`why`, with findings retracted in gradient passes however few they are, or one at a time."""
    min_size = 1 if method == "passes" else math.inf
    with (
        mock.patch.object(retraction, "_get_min_group_size", return_value=min_size),
        mock.patch.object(retraction, "_CIRCUIT_SPEEDUP", 1),
        mock.patch.object(retraction, "_estimate_cost", return_value=math.inf),
    ):
        return sepset.why(case, target)


def compute_normalised_joint(assignments, *names):
    weights = oracle.compute_joint(assignments, names)
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items()}


def compute_log2(fraction):
    return oracle.compute_log(fraction) / math.log(2)


@settings(max_examples=60)
@given(example=cases())
def test_next_tests_match_enumeration(compiled, example):
    network, evidence, (target, *_) = example
    case = assume_valid_target(network, evidence, target)
    assignments = list(oracle.enumerate_assignments(network, evidence))
    tests, marginal = sepset.next_test(case, target), compute_normalised_joint(assignments, target)
    hard = {
        name
        for name, finding in evidence.items()
        if sum(oracle.get_finding_weight(finding, state) > 0 for state in network[name].states) == 1
    }
    assert {test.variable for test in tests} == set(network) - hard - {target}
    assert [test.information for test in tests] == sorted(test.information for test in tests)[::-1]
    assert tests.entropy == pytest.approx(-sum(p * compute_log2(p) for p in marginal.values() if p))
    for test in tests:
        joint = compute_normalised_joint(assignments, target, test.variable)
        outcome_marginal = compute_normalised_joint(assignments, test.variable)
        terms = (
            p * compute_log2(p / marginal[t,] / outcome_marginal[x,])
            for (t, x), p in joint.items()
            if p
        )
        assert test.information == pytest.approx(sum(terms), abs=1e-11)
        for outcome, (probability, posterior, _) in test.outcomes.items():
            assert probability == pytest.approx(float(outcome_marginal[outcome,]), rel=1e-9)
            assert (posterior is None) == (outcome_marginal[outcome,] == 0)
            for state in posterior or ():
                expected = joint[state, outcome] / outcome_marginal[outcome,]
                assert posterior[state] == pytest.approx(float(expected), rel=1e-9)


@pytest.mark.parametrize("method", ["passes", "queries"])
@settings(max_examples=60)
@given(example=cases())
def test_reasons_match_enumeration(compiled, method, example):
    network, evidence, (target, *_) = example
    case = assume_valid_target(network, evidence, target)
    reasons = explain_by(method, case, target)
    assignments = list(oracle.enumerate_assignments(network, {}))

    def weight_by_findings(names):
        get_weight = oracle.get_finding_weight
        return [
            (states, weight * math.prod(get_weight(evidence[name], states[name]) for name in names))
            for states, weight in assignments
        ]

    def compute_probability(names):
        return Fraction(
            sum(weight for _, weight in weight_by_findings(names)),
            sum(weight for _, weight in assignments),
        )

    def compute_posterior(names):
        return [*map(float, compute_normalised_joint(weight_by_findings(names), target).values())]

    assert {reason.variable for reason in reasons} == set(evidence)
    assert reasons.prior.array == pytest.approx(compute_posterior([]))
    assert reasons.posterior.array == pytest.approx(
        compute_posterior({*evidence} - {*reasons.irrelevant})
    )
    independent = math.prod(compute_probability([name]) for name in evidence)
    assert reasons.conflict == pytest.approx(
        compute_log2(independent / compute_probability(evidence)), abs=1e-8
    )
    for reason in reasons:
        others = [name for name in evidence if name != reason.variable]
        assert reason.without.array == pytest.approx(compute_posterior(others))
        assert reason.effect == reasons.posterior[reasons.state] - reason.without[reasons.state]
        ratio = (
            compute_probability([reason.variable])
            * compute_probability(others)
            / compute_probability(evidence)
        )
        assert reason.conflict == pytest.approx(compute_log2(ratio), abs=1e-8)


def test_weight_is_the_log_likelihood_ratio():
    reasons = sepset.why(sepset.example("burglary").given(JohnCalls="yes", MaryCalls="no"), "Alarm")
    assert reasons.state == "yes"
    assert [reason.weight for reason in reasons] == pytest.approx(np.log2([0.9 / 0.05, 0.3 / 0.99]))
    assert sepset.why(ASIA.given(either="no"), "lung", "yes")[0].weight == -math.inf


@pytest.mark.parametrize(
    ("findings", "irrelevant"),
    [
        ({"asia": "yes", "smoke": "yes"}, ("asia",)),
        ({"asia": "yes", "xray": {"yes": 3, "no": 1}}, ()),  # a soft finding opens a v-structure
        ({"either": "yes", "xray": "yes"}, ("xray",)),
        ({"either": {"yes": 3, "no": 1}, "xray": "yes"}, ()),  # and blocks nothing
        ({"either": {"yes": 3, "no": 0}, "xray": "yes"}, ("xray",)),  # one non-zero weight is hard
    ],
)
def test_irrelevant_findings(findings, irrelevant):
    assert sepset.why(ASIA.given(findings), "lung").irrelevant == irrelevant


def test_finding_with_the_highest_conflict_is_named():
    case = ASIA.given(smoke="yes", lung="yes", dysp="yes", xray="no")
    assert "disagree, and xray=no fits least" in str(sepset.why(case, "bronc"))
    assert sepset.why(case, "bronc").to_dict()["least_fitting"] == ["xray"]


@pytest.mark.parametrize("xray", ["no", {"yes": 1e-90, "no": 3e-80}])
def test_two_conflicting_findings_always_tie(xray):
    report = diagnose(ASIA.given(lung="yes", xray=xray), "smoke")
    assert report.to_dict()["why"]["least_fitting"] == ["lung", "xray"]
    for text in (str(report), report.html()):
        assert "the findings disagree, and none fits worse than another" in text
        assert "fits least" not in text


@pytest.mark.parametrize(
    ("states", "expected", "verdict"),
    [
        ("aab", "Z", "Z=b fits least"),
        ("aabc", "YZ", "Y=b and Z=c tie for the worst fit"),
        ("abc", "XYZ", "none fits worse than another"),
        ("aaa", "", "the findings do not disagree"),
    ],
)
def test_symmetric_findings_tie(states, expected, verdict):
    names, table = "TUVWXYZ"[-len(states) :], 0.1 + 0.7 * np.eye(3)
    sensors = [Node(name, [*"abc"], ["Cause"], table) for name in names]
    network = BayesianNetwork([Node("Cause", [*"abc"], table=[1 / 3] * 3), *sensors])
    reasons = sepset.why(network.given(dict(zip(names, states, strict=True))), "Cause")
    assert reasons.least_fitting == tuple(expected)
    assert verdict in str(reasons)


def test_tied_states_are_all_named_as_most_probable():
    assert "The states yes and no tie as the most" in str(sepset.sensitivity(ASIA, smoke="no"))
    assert "The most probable state is no." in str(sepset.sensitivity(ASIA, lung="yes"))


def test_the_subnetwork_follows_a_path_that_a_soft_finding_opens():
    case = ASIA.given(asia="yes", xray={"yes": 3, "no": 1})
    assert select_subnetwork(case, "lung", ["asia"]) == {"lung", "either", "tub", "asia"}


@pytest.mark.parametrize(
    ("means", "sds"), [([0, 1, 1], [1, 1, 3]), ([0, 0, 4], [0.02, 2, 1]), ([0, 15, 30], [1, 1, 1])]
)
def test_gaussian_information_matches_numerical_integration(means, sds):
    prior, rows = np.array([0.3, 0.7]), np.array([[0.7, 0.2, 0.1], [0.0, 0.5, 0.5]])
    network = BayesianNetwork(
        [
            Node("T", ["a", "b"], table=prior),
            Node("Kind", ["x", "y", "z"], ["T"], rows),
            Plate("i", 2, [Gaussian("X", ["Kind"], mean=means, sd=sds)]),
        ]
    )
    points, step = np.linspace(-30, 40, 70_001, retstep=True)
    densities = np.exp(-0.5 * ((points[:, None] - means) / sds) ** 2) / sds / math.sqrt(2 * math.pi)
    given_target = densities @ rows.T + 1e-300
    terms = prior * given_target * np.log2(given_target / (given_target @ prior)[:, None])
    tests = sepset.next_test(network, "T", among="X")
    assert [test.information for test in tests] == pytest.approx([terms.sum() * step] * 2, abs=1e-7)
    assert [test.variable for test in sepset.next_test(network.given(X=[1, None]), "T")] == [
        "Kind",
        "X[1]",
    ]


def test_next_test_runs_one_query_per_target_state(monkeypatch):
    passes, marginals = [], sepset.Case._compute_marginals
    monkeypatch.setattr(
        sepset.Case,
        "_compute_marginals",
        lambda *arguments: passes.append(arguments[1]) or marginals(*arguments),
    )
    assert len(sepset.next_test(ASIA, "lung")) == 7
    assert passes == [[ASIA.variables.index("lung")], None, None]


def test_costs_select_and_rank_the_candidates():
    case = ASIA.given(dysp="yes")
    information = {test.variable: test.information for test in sepset.next_test(case, "lung")}
    tests = sepset.next_test(case, "lung", costs={"xray": 40, "smoke": 1, "dysp": 1})
    assert tests["xray"].cost == 40
    assert [(test.variable, test.information_per_cost) for test in tests] == [
        ("smoke", pytest.approx(information["smoke"])),
        ("xray", pytest.approx(information["xray"] / 40)),
    ]


def test_separated_candidates_have_exactly_no_information():
    tests = sepset.next_test(ASIA, "lung")
    assert {test.variable for test in tests if test.information == 0} == {"asia", "tub"}


@pytest.mark.parametrize("analyse", [sepset.next_test, sepset.why, diagnose])
@pytest.mark.parametrize("findings", [{}, {"either": "no", "asia": "yes"}])
def test_results_print_pickle_and_are_json(analyse, findings):
    result = analyse(ASIA.given(findings), "lung")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
    assert "lung" in result._repr_html_()
    with pytest.raises(AttributeError):
        result.target = "tub"


@pytest.mark.parametrize(
    ("analyse", "message"),
    [
        (lambda: sepset.why(ASIA.given(lung="yes"), "lung"), "lung is observed"),
        (lambda: sepset.why(ASIA, "lungs"), "did you mean 'lung'"),
        (lambda: sepset.why("asia", "lung"), "must be a BayesianNetwork, MarkovNetwork or Case"),
        (lambda: sepset.why(ASIA.given(tub="yes", either="no"), "lung"), "impossible"),
        (lambda: sepset.why(sepset.example("measurements"), "X[0]", "high"), "continuous"),
        (lambda: sepset.next_test(ASIA, "lung", costs={"xray": 0}), "above 0"),
        (lambda: sepset.next_test(ASIA, "lung", costs={"xray": math.nan}), "above 0"),
        (lambda: sepset.next_test(ASIA, "lung", costs={"xrays": 1}), "did you mean"),
        (lambda: sepset.next_test(ASIA, "lung", costs={"xray": 1}, among="tub"), "no cost for tub"),
        (lambda: sepset.next_test(ASIA, "lung")["lung"], "not ranked"),
        (lambda: diagnose(ASIA, "lung", top=0), "top must be"),
    ],
)
def test_invalid_arguments_raise_evidence_error(analyse, message):
    with pytest.raises(sepset.EvidenceError, match=message):
        analyse()


def test_too_many_separate_retractions_raise_too_large():
    outliers = Plate("i", 2_001, [Gaussian("X", ["C"], mean=[0, 1e6], sd=1)])
    network = BayesianNetwork([Node("C", YES_NO, table=[0.5, 0.5]), outliers])
    with pytest.raises(sepset.TooLarge, match="2,001 findings"):
        sepset.why(network.given(X=[0] * 2_001), "C")


def build_hidden_markov_case(length):
    """It has hard, soft and Gaussian findings, and the last state of H[2] is impossible."""
    step = [
        Node("H", [*"abc"], ["H[t-1]"], [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.3, 0.4]]),
        Node("O", YES_NO, ["H"], [[0.9, 0.1], [0.2, 0.8], [0, 1]]),
        Gaussian("X", ["H", "O"], mean=[[0, 1], [2, 3], [4, 5]], sd=0.5),
    ]
    network = BayesianNetwork(
        [Plate("t", length, step, first=[Node("H", [*"abc"], table=[0.5, 0.3, 0.2])])]
    )
    findings = [{"yes": 3, "no": 1}, "no", "yes", None] * (length // 4)
    return network.given(O=findings, X=np.random.default_rng(0).normal(2, 3, length))


def assert_same_reasons(actual, expected):
    assert actual.conflict == pytest.approx(expected.conflict, rel=1e-12)
    for reason in expected:
        other = actual[reason.variable]
        np.testing.assert_allclose(other.without.array, reason.without.array, rtol=1e-13)
        assert other.weight == pytest.approx(reason.weight, abs=1e-11)
        assert other.conflict == pytest.approx(reason.conflict, abs=1e-10)


def test_passes_are_as_precise_as_separate_queries(compiled):
    case = build_hidden_markov_case(200)
    assert case.log_likelihood() < -1000
    assert_same_reasons(sepset.why(case, "H[2]"), explain_by("queries", case, "H[2]"))


def test_plan_count_does_not_grow_with_the_findings(compiled):
    plan_counts = []
    for length in (600, 2400):
        case = build_hidden_markov_case(length)
        with mock.patch.object(plan, "_call_pipeline", side_effect=plan._call_pipeline) as planner:
            assert len(sepset.why(case, "H[2]")) == length * 7 // 4
        plan_counts.append(planner.call_count)
    assert plan_counts[1] <= plan_counts[0] < 20


def test_findings_that_reduce_the_treewidth_are_retracted_in_groups(compiled):
    case = build_two_layer(60, 200).given({f"v{index}": "0" for index in range(1, 260)})
    with mock.patch.object(retraction, "_run_passes", side_effect=retraction._run_passes) as run:
        reasons = sepset.why(case, "v0")
    assert 0 < max(len(call.args[1]) for call in run.call_args_list) < len(reasons)
    assert_same_reasons(reasons, explain_by("queries", case, "v0"))


def test_report_escapes_markup_in_names():
    root = Node(MARKUP_NAMES[1], MARKUP_NAMES, table=np.arange(1, 9) / 36)
    rows = [[tenths / 10, 1 - tenths / 10] for tenths in range(1, 9)]
    others = [
        Node(name, MARKUP_NAMES[1:3], [root.name], rows)
        for name in MARKUP_NAMES
        if name != root.name
    ]
    network = BayesianNetwork([root, *others], name="</title><img src=x>")
    page = ParsedPage(diagnose(network.given({MARKUP_NAMES[2]: MARKUP_NAMES[1]}), root.name).html())
    assert set(MARKUP_NAMES) <= set(page.cells)
    assert not page.tags & {"script", "img", "a", "link"}
    assert not page.attributes & {"src", "href"}


def test_extreme_probabilities_do_not_round_to_0_or_1():
    states = ["yes", "no"]
    network = BayesianNetwork(
        [
            Node("A", states, table=[1e-200, 1]),
            Node("B", states, ["A"], [[1e-200, 1], [0, 1]]),
            Node("C", states, ["A"], [[0.99999, 0.00001], [0.3, 0.7]]),
        ]
    )
    assert "1e-400" in str(sepset.next_test(network, "A", among="B"))
    text = str(sepset.sensitivity(network.given(C="no"), A="no"))
    assert f"to yes above {0.7 / 0.70001:.6f}" in text
    assert " 0.99999 " in text


@pytest.mark.parametrize("finding", ["on", {"on": 3, "off": 1}])
def test_large_network_report_draws_the_paths_to_its_findings(compiled, finding):
    states, rows = ["on", "off"], [[0.9, 0.1], [0.2, 0.8]]
    tree = [Node(f"N{i}", states, [f"N{(i - 1) // 2}"], rows) for i in range(1, 127)]
    network = BayesianNetwork([Node("N0", states, table=[0.5, 0.5]), *tree])
    page = diagnose(network.given(N7=finding), "N0", among="N5").html()
    assert set(re.findall(r">(N\d+)</text>", page)) == {"N0", "N1", "N3", "N7", "N2", "N5"}


def test_large_markov_network_report_draws_target_findings_and_tests(compiled):
    pairs = ({f"N{i}": ["on", "off"], f"N{i + 1}": ["on", "off"]} for i in range(20))
    network = sepset.MarkovNetwork([sepset.Factor(pair, [[3, 1], [1, 3]]) for pair in pairs])
    page = diagnose(network.given(N7="on"), "N0", among="N1").html()
    assert set(re.findall(r">(N\d+)</text>", page)) == {"N0", "N1", "N7"}
    assert "The sensitivity is left out" in page


def test_report_omits_a_sensitivity_analysis_past_the_limits():
    causes = [Node(name, range(30), table=[1 / 30] * 30) for name in "AB"]
    network = BayesianNetwork([*causes, Node("C", ["on", "off"], ["A", "B"], [[0.2, 0.8]] * 900)])
    with sepset.options(memory="1MiB"):
        report = diagnose(network.given(C="on"), "A")
    assert report.reasons[0].variable == "C"
    assert report.to_dict()["sensitivity"] is None
    for text in (repr(report), report.html(), report.to_dict()["omission"]):
        assert "The sensitivity is left out: this job needs" in text


def test_diagnose_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        return CliRunner().invoke(main, ["diagnose", "asia", "lung", "-g", "dysp=yes", *arguments])

    data = json.loads(
        run_command("--json", "--cost", "xray=40", "--cost", "smoke=1", "--top", "3").stdout
    )
    assert [test["variable"] for test in data["next_test"]["tests"]] == ["smoke", "xray"]
    assert data["why"]["posterior"] == pytest.approx(ASIA.given(dysp="yes")["lung"].to_dict())
    assert len(data["sensitivity"]["entries"]) == 3
    assert run_command("-o", "report.html").output == ""
    assert Path("report.html").read_text(encoding="utf-8").count("<svg") == 2
    for invalid in (
        ["--cost", "xray"],
        ["--cost", "4"],
        ["--state", "maybe"],
        ["-o", "report.pdf"],
    ):
        assert (run_command(*invalid).exit_code, run_command(*invalid).stdout) == (2, "")
