"""`approximate` and `approximate_map`, against exact inference on seeded random models.

A work limit, unlike a timeout, makes a run repeat exactly.
"""

import _thread
import itertools
import math
import pickle
import threading

import numpy as np
import pytest
from hypothesis import given, settings

import sepset
from sepset import AtLeast, BayesianNetwork, Factor, Gaussian, MarkovNetwork, Node, Variable
from sepset.engine.anytime import maxima, sampler
from sepset.engine.anytime.deadline import Budget, run_until_timeout
from sepset.engine.anytime.sampler import Batch
from sepset.engine.anytime.statistics import SampleSums
from tests.builders import YES_NO, build_grid, observe_bottom_row
from tests.engine.test_mini_buckets import call_bound_kernels
from tests.strategies import cases

LONG_TIMEOUT = 1e6


def build_spin_glass(seed, coupling, size=20, zero_fraction=0.0):
    random = np.random.default_rng(seed)
    variables = [Variable(f"v{index}", YES_NO) for index in range(size)]
    factors = [Factor([variable], np.exp(random.normal(0, 0.5, 2))) for variable in variables]
    for pair in itertools.combinations(variables, 2):
        if random.random() < 0.6:
            table = np.exp(random.normal(0, coupling) * np.array([[1.0, -1.0], [-1.0, 1.0]]))
            table[0, 0] *= random.random() >= zero_fraction
            factors.append(Factor(pair, table))
    return MarkovNetwork(factors).given()


def approximate_within(case, work=3e7, memory="100KiB", **arguments):
    with sepset.options(work=work, memory=memory):
        return sepset.approximate(case, LONG_TIMEOUT, **arguments)


def call_approximation_kernels():
    call_bound_kernels()
    approximate_within(build_spin_glass(0, 0.3, size=12), work=1e3)


def compare_marginals(result, case):
    """For each uncertain state: its error, its standard error, and whether its interval has it."""
    rows = []
    for name, estimate in result.marginals.items():
        expected = case[name].array
        is_covered = (estimate.lower - 1e-12 <= expected) & (expected <= estimate.upper + 1e-12)
        rows += zip(
            abs(estimate.array - expected), estimate.standard_errors, is_covered, strict=True
        )
    return np.array(rows).T


def assert_certain_bounds(result, expected):
    likelihood = result.log_likelihood
    assert likelihood.certain_lower <= likelihood.lower <= likelihood.upper
    assert likelihood.upper <= likelihood.certain_upper < math.inf
    assert likelihood.certain_lower - 1e-11 <= expected <= likelihood.certain_upper + 1e-11


@pytest.fixture
def without_exact_attempts(monkeypatch):
    monkeypatch.setattr(Budget, "call_until", lambda *_: None)


def test_intervals_cover_about_95_percent(compiled, without_exact_attempts):
    rows = []
    for seed in range(60):
        case = build_spin_glass(seed, 0.25, 18, zero_fraction=0.03 * (seed % 2))
        result, expected = (
            approximate_within(case, memory="70KiB", seed=seed),
            case.log_likelihood(),
        )
        likelihood = result.log_likelihood
        assert_certain_bounds(result, expected)
        assert likelihood.standard_error > 0
        if not result.is_reliable:
            continue  # its intervals from 0 to 1 would inflate the coverage
        exact = case.marginals()
        errors, _, is_covered = compare_marginals(result, exact)
        is_close = abs(likelihood.estimate - expected) < 2 * likelihood.standard_error
        is_bounded = likelihood.lower <= expected <= likelihood.upper
        rows.append([errors.mean(), is_covered.mean(), is_close, is_bounded])
    error, coverage, likelihood_coverage, bound_coverage = np.mean(rows, axis=0)
    assert len(rows) >= 50
    assert error < 0.01
    assert 0.93 < coverage < 0.98
    assert 0.88 < likelihood_coverage < 1
    assert bound_coverage >= 0.95


@pytest.mark.parametrize("coupling", [1, 2, 3, 100])
def test_degenerate_weights_give_no_small_error_for_a_wrong_value(
    compiled, without_exact_attempts, coupling
):
    for seed in (2, 3, 4, 23):  # the proposal misses a mode in most of these
        case = build_spin_glass(seed, coupling)
        result, expected = approximate_within(case), case.log_likelihood()
        assert_certain_bounds(result, expected)
        errors, standard_errors, _ = compare_marginals(result, case.marginals())
        assert (errors <= 5 * standard_errors + 1e-12).all()
        likelihood = result.log_likelihood
        assert abs(likelihood.estimate - expected) <= 5 * likelihood.standard_error + 1e-11
        assert result.is_reliable or "Only the bounds are reliable" in str(result)


def test_every_form_of_the_kernels_draws_the_same_samples(both_paths):
    case = build_spin_glass(1, 1.0, size=9, zero_fraction=0.2)
    with sepset.options(compiled=True):
        expected = approximate_within(case, work=100, memory="8KiB")
    result = approximate_within(case, work=100, memory="8KiB")
    assert result.sample_count > 0
    assert result.log_likelihood.to_dict() == pytest.approx(expected.log_likelihood.to_dict())
    for name, estimate in result.marginals.items():
        np.testing.assert_allclose(estimate.array, expected.marginals[name].array, atol=1e-9)


def test_a_seed_repeats_a_run(compiled):
    case = build_spin_glass(0, 0.3)
    first, second, other = (approximate_within(case, seed=seed) for seed in (1, 1, 2))
    assert first.marginals.to_dict() == second.marginals.to_dict() != other.marginals.to_dict()


def test_probable_bounds_hold_for_heavy_tails():
    random, failures = np.random.default_rng(0), np.zeros(2)
    for _ in range(200):
        # Rare weights of 1 carry most of the mean.
        weights = np.where(random.random(400) < 0.004, 1.0, 0.001)
        sums = SampleSums(0.0, False).with_batch(Batch(np.log(weights), np.empty(0), 1.0, 0.0))
        log_mean = math.log(0.004 + 0.996 * 0.001)
        failures += sums.compute_log_lower() > log_mean, sums.compute_log_upper() < log_mean
        assert sums.compute_log_upper() < -2
    assert (failures <= 5).all()


def test_a_bayesian_network_with_gates_and_every_kind_of_finding(compiled):
    causes = [f"v{index}" for index in range(100, 110)]
    network = build_grid(12).with_nodes(
        AtLeast("Many", 4, dict.fromkeys(causes, "1"), states=YES_NO),
        sepset.NoisyOr("Any", {cause: {"1": 0.3} for cause in causes[:5]}, states=YES_NO),
        Gaussian("Level", ["v90"], mean=[0, 3], sd=0.5),
        Gaussian("Reading", ["Level"], mean=0, sd=1, weights={"Level": 2.0}),
    )
    case = network.given(Many="yes", Reading=40.0, v131={"0": 3, "1": 1}, v119="1")
    result = approximate_within(case, work=2e8, memory="150KiB")
    assert result.is_reliable
    assert not result.is_exact
    assert_certain_bounds(result, case.log_likelihood())
    assert result.log_likelihood.estimate == pytest.approx(case.log_likelihood(), abs=0.1)
    errors, _, is_covered = compare_marginals(result, case.marginals())
    assert errors.max() < 0.06
    assert is_covered.mean() > 0.88
    assert result.marginals["v119"].to_dict()["1"] == {
        "probability": 1.0,
        "standard_error": 0.0,
        "lower": 1.0,
        "upper": 1.0,
    }
    with pytest.raises(sepset.EvidenceError, match="'Level', as approximate covers only discrete"):
        result.marginals["Level"]
    with pytest.raises(sepset.EvidenceError, match="Level"):
        sepset.approximate(case, names="Level")


def test_barren_variables_do_not_loosen_the_likelihood(compiled):
    case = build_grid(30).given(v31="0")
    result = approximate_within(case, work=2e8, memory="4MiB")
    assert result.log_likelihood.estimate == pytest.approx(case.log_likelihood(), abs=1e-12)
    assert result.log_likelihood.standard_error == 0
    assert result.effective_sample_size == pytest.approx(result.sample_count, rel=0.3)
    assert result.marginals["v95"].array == pytest.approx(case["v95"].array, abs=0.03)


def test_a_bayesian_network_is_sampled_at_least_as_well_as_by_likelihood_weighting(compiled):
    case = build_grid(25).given(observe_bottom_row(25))
    result = approximate_within(case, work=2e8, memory="4MiB")
    assert result.effective_sample_size > 0.2 * result.sample_count
    assert result.log_likelihood.certain_upper < result.log_likelihood.estimate + 3 < 0


def test_an_affordable_answer_is_exact(both_paths):
    case = sepset.example("asia").given(xray="yes", smoke={"yes": 4, "no": 1})
    result = sepset.approximate(case, LONG_TIMEOUT)
    likelihood = result.log_likelihood
    assert result.is_exact
    assert likelihood.lower == likelihood.estimate == likelihood.upper
    assert likelihood.estimate == pytest.approx(case.log_likelihood())
    assert (likelihood.standard_error, likelihood.lower_probability) == (0, 1)
    errors, standard_errors, _ = compare_marginals(result, case)
    assert errors.max() < 1e-12
    assert not standard_errors.any()


def test_a_counterfactual_hides_its_twin_variables(compiled):
    case = sepset.counterfactual(sepset.example("asia").given(smoke="yes"), smoke="no")
    assert list(sepset.approximate(case).marginals) == list(case.marginals())
    assert sepset.approximate_map(case).states == case.mpe().states


def test_impossible_evidence(compiled):
    case = sepset.example("asia").given(lung="yes", either="no")
    for function in (sepset.approximate, sepset.approximate_map):
        with pytest.raises(sepset.ImpossibleEvidence, match="lung"):
            function(case)
    assert sepset.approximate(case, names=[]).log_likelihood.upper == -math.inf


@pytest.mark.parametrize("work", [1, 3e7])
def test_without_a_positive_weight_nothing_is_claimed(compiled, work):
    pigeons = [Variable(f"p{index}", range(11)) for index in range(12)]
    case = MarkovNetwork(
        [Factor(pair, 1 - np.eye(11)) for pair in itertools.combinations(pigeons, 2)]
    ).given()
    result = approximate_within(case, work, "1MiB")
    assert math.isnan(result.log_likelihood.estimate)
    assert result.log_likelihood.lower == -math.inf
    assert not result.is_reliable
    assert (result.marginals["p0"].lower.max(), result.marginals["p0"].upper.min()) == (0, 1)
    with sepset.options(work=1e6), pytest.raises(sepset.TooLarge, match="no possible assignment"):
        sepset.approximate_map(case, timeout=LONG_TIMEOUT)


def test_a_blocked_computation_does_not_delay_the_return():
    release = threading.Event()

    def iterate_items():
        release.wait()
        yield "late"

    assert run_until_timeout(iterate_items(), 0.01) == (None, False)
    release.set()


def test_a_timeout_before_any_result_gives_trivial_bounds(compiled, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(
        "sepset.engine.anytime.rounds.build_ordered_model", lambda *_, **__: release.wait() and None
    )
    monkeypatch.setattr("sepset.engine.anytime.deadline._STOP_SECONDS", 0)
    result = sepset.approximate(sepset.example("asia").given(xray="yes"), 0.01)
    release.set()
    assert (result.log_likelihood.lower, result.log_likelihood.upper) == (-math.inf, math.inf)
    assert result.marginals["xray"]["yes"] == 1
    assert "0 to 1" in str(result)


@pytest.mark.parametrize("function", [sepset.approximate, sepset.approximate_map])
def test_ctrl_c_returns_the_best_so_far(compiled, monkeypatch, function):
    draw_batch, calls = sampler.MiniBucketSampler.draw_batch, itertools.count()

    def interrupt_second_batch(*arguments, **keywords):
        if next(calls) == 1:
            _thread.interrupt_main()
        return draw_batch(*arguments, **keywords)

    monkeypatch.setattr(sampler.MiniBucketSampler, "draw_batch", interrupt_second_batch)
    monkeypatch.setattr(maxima, "iterate_map", lambda *_: iter(()))
    with sepset.options(memory="1MiB"):
        result = function(build_spin_glass(0, 0.3, size=60), timeout=LONG_TIMEOUT)
    assert result.was_interrupted
    assert "interrupted" in str(result)
    assert math.isfinite(getattr(result, "log_joint", None) or result.log_likelihood.estimate)


@pytest.mark.parametrize("timeout", [0, -1, math.nan, math.inf, "1", None, True])
def test_an_invalid_timeout_is_refused(timeout):
    for function in (sepset.approximate, sepset.approximate_map):
        with pytest.raises(sepset.OptionError, match="timeout must be a positive"):
            function(sepset.example("asia"), timeout=timeout)


def test_other_invalid_arguments_are_refused():
    with pytest.raises(sepset.OptionError, match="seed"):
        sepset.approximate(sepset.example("asia"), seed=-1)
    with pytest.raises(sepset.EvidenceError, match="got InfluenceDiagram"):
        sepset.approximate(sepset.example("oil"))
    with pytest.raises(sepset.EvidenceError, match="names is empty"):
        sepset.approximate_map(sepset.example("asia"), [])


def test_results_are_immutable_and_pickle_and_print_as_approximate(compiled):
    case = BayesianNetwork([Node("<b>", YES_NO, table=[0.25, 0.75])]).given()
    result, best = sepset.approximate(case), sepset.approximate_map(case)
    marginals = result.marginals
    for item in (result, result.log_likelihood, marginals, marginals["<b>"], best):
        assert pickle.loads(pickle.dumps(item)).to_dict() == item.to_dict()
        assert all("approximate" in text for text in (str(item), repr(item), item._repr_html_()))
        assert "<b>" not in item._repr_html_()
        with pytest.raises(AttributeError):
            item.lower = 0
    assert not marginals["<b>"].lower.flags.writeable
    assert marginals.to_frame("pandas")["upper"].tolist() == [0.25, 0.75]
    assert best.probability == pytest.approx(0.75)


@pytest.mark.parametrize("names", [None, ["lung", "bronc"], "xray"])
def test_an_affordable_maximum_is_optimal(both_paths, names):
    case = sepset.example("asia").given(dysp="yes", xray="no")
    best, expected = sepset.approximate_map(case, names), case.map(names) if names else case.mpe()
    assert best.states == expected.states
    assert best.is_optimal
    assert best.log_joint == best.upper_bound == pytest.approx(expected.log_joint)


@pytest.mark.parametrize("names", [None, [f"v{index}" for index in range(12)]])
def test_local_search_alone_finds_good_assignments(compiled, monkeypatch, names):
    monkeypatch.setattr(maxima, "iterate_map", lambda *_: iter(()))
    losses = []
    for seed in range(8):
        case = build_spin_glass(seed, 1.0, zero_fraction=0.05)
        expected = (case.map(names) if names else case.mpe()).log_joint
        with sepset.options(work=1e8, memory="200KiB"):  # a subproblem's plan takes half
            best = sepset.approximate_map(case, names, LONG_TIMEOUT)
        assert best.log_joint == pytest.approx(case.given(best.states).log_likelihood())
        assert best.upper_bound >= expected - 1e-11
        assert not best.is_optimal or best.log_joint == pytest.approx(expected)
        losses.append(expected - best.log_joint)
    assert max(losses) < 1e-9


def test_an_intractable_sum_is_estimated(compiled):
    case, names = build_grid(14).given(observe_bottom_row(14)), ["v0", "v100", "v160"]
    with sepset.options(work=1e8, memory="150KiB"):
        best = sepset.approximate_map(case, names, LONG_TIMEOUT)
    assert not best.is_log_joint_exact
    assert not best.is_optimal
    assert best.log_joint == pytest.approx(case.given(best.states).log_likelihood(), abs=0.2)
    assert best.upper_bound >= case.map(names).log_joint
    assert "(estimated)" in str(best)


@settings(max_examples=20)
@given(drawn=cases())
def test_awkward_cases_with_the_smallest_mini_buckets(compiled, without_exact_attempts, drawn):
    network, findings, _ = drawn
    case = network.given(findings)
    expected = case.log_likelihood()
    if expected == -math.inf:
        likelihood = approximate_within(case, work=1e5, memory=1, names=[]).log_likelihood
        assert likelihood.lower == -math.inf
        return
    result, margin = approximate_within(case, work=1e6, memory=1), 1e-13 * (1 + abs(expected))
    assert result.log_likelihood.certain_lower <= expected + margin
    assert result.log_likelihood.certain_upper >= expected - margin
    errors, standard_errors, _ = compare_marginals(result, case.marginals())
    assert (errors <= 6 * standard_errors + 1e-12).all()
