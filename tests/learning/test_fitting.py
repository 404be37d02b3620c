"""Fitting, against closed forms and against an E step done by enumeration."""

import math
import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import sepset
from sepset import BayesianNetwork, Deterministic, Gaussian, Node, NoisyMax, NoisyOr, Plate
from sepset.inference.batch.scoring import score_rows
from sepset.learning.fitting import fit
from sepset.learning.row_fitting import fit_rows
from sepset.network.base import get_encoding
from tests import oracle
from tests.builders import YES_NO, build_grid
from tests.inference.test_batch_inference import (
    add_soft_evidence,
    build_mixed_network,
    draw_samples,
    force_strategy,
    get_row_findings,
)
from tests.strategies import networks, noisy_max_networks, random_generators

pytestmark = pytest.mark.usefixtures("compiled")

UNIFORM = [0.5, 0.5]
PAIR = BayesianNetwork(
    [Node("A", ["a0", "a1"], table=UNIFORM), Node("B", ["b0", "b1"], ["A"], [UNIFORM, UNIFORM])]
)
FREQUENCIES = pl.DataFrame(
    {
        "A": ["a0", "a0", "a1", "a1", "a1"],
        "B": ["b0", "b1", "b0", "b1", None],
        "n": [30, 10, 5, 15, 40],
    }
)


def sample_with_missing(network, count, missing_rate, seed=0, latent=()):
    rows, random = draw_samples(network.given(), count, seed), np.random.default_rng(seed)
    rows.states[random.random(rows.states.shape) < missing_rate] = -1
    rows.continuous_values[random.random(rows.continuous_values.shape) < missing_rate] = np.nan
    rows.states[network.variable_index.expand(latent)] = -1
    return rows


def assert_monotone(report):
    assert np.diff(report.history).min() >= -1e-12 * max(abs(report.history[-1]), 1)


def test_a_row_with_a_missing_leaf_is_counted():
    repeated = FREQUENCIES[np.repeat(range(5), FREQUENCIES["n"])].drop("n")
    for report in (fit(PAIR, repeated, prior=None), fit(PAIR, FREQUENCIES, prior=0, weights="n")):
        np.testing.assert_allclose(report.network["A"].table, [0.4, 0.6])
        np.testing.assert_allclose(report.network["B"].table, [[0.75, 0.25], [0.25, 0.75]])
        assert (report.converged, report.iterations) == (True, 0)


def test_a_missing_parent_uses_em():
    reversed_pair = BayesianNetwork(
        [Node("B", ["b0", "b1"], table=UNIFORM), Node("A", ["a0", "a1"], ["B"], [UNIFORM, UNIFORM])]
    )
    report = fit(reversed_pair, FREQUENCIES, prior=0, weights="n", tolerance=0)
    joint = report.network.given().joint("A", "B").array
    np.testing.assert_allclose(joint, [[0.3, 0.1], [0.15, 0.45]], atol=1e-7)
    assert report.converged
    assert_monotone(report)


def test_pseudo_counts_apply_per_node():
    default_fit = fit(PAIR, FREQUENCIES, weights="n")
    np.testing.assert_allclose(default_fit.network["A"].table, [41 / 102, 61 / 102])
    np.testing.assert_array_equal(default_fit.counts["B"], [[30, 10], [5, 15]])
    mixed = fit(PAIR, FREQUENCIES, weights=FREQUENCIES["n"], prior={"A": 0}).network
    np.testing.assert_allclose(mixed["A"].table, [0.4, 0.6])
    np.testing.assert_allclose(mixed["B"].table[1], [6 / 22, 16 / 22])


@pytest.mark.parametrize("has_soft_evidence", [False, True])
@settings(max_examples=60)
@given(
    networks(["normal", "zeros", "underflow"]),
    random_generators(),
    st.sampled_from(["batch", "per-row"]),
)
def test_an_iteration_agrees_with_enumeration(has_soft_evidence, network, random, strategy):
    """A row counts towards the tables of its observed variables and of their ancestors."""
    rows = sample_with_missing(network, 4, 0.5, int(random.integers(99)))
    assume((rows.states >= 0).any())
    if has_soft_evidence:
        rows = add_soft_evidence(network, rows, random)
        assume(score_rows(get_encoding(network), rows).log_likelihoods.min() > -math.inf)
    weights = random.uniform(0.1, 3, 4)
    with force_strategy(strategy), sepset.options(compiled=random.random() < 0.7):
        report = fit_rows(network, rows, weights=weights, prior=0.5, start="network", iterations=1)
    counts = {name: np.zeros(network[name].table.shape) for name in network}
    for row, weight in enumerate(weights):
        findings = get_row_findings(network, rows, row)
        assignments, ancestors = [*oracle.enumerate_assignments(network, findings)], list(findings)
        for name in ancestors:
            ancestors += [parent for parent in network[name].parents if parent not in ancestors]
        total = sum(probability for _, probability in assignments)
        for node in map(network.__getitem__, ancestors):
            family = [*node.parents, node.name]
            for states, probability in oracle.compute_joint(assignments, family).items():
                entry = tuple(
                    network[name].states.index(state)
                    for name, state in zip(family, states, strict=True)
                )
                counts[node.name][entry] += weight * float(probability / total)
    assert not any(counts.pop(name).any() for name in report.untouched)
    for name, expected in counts.items():
        np.testing.assert_allclose(report.counts[name], expected, rtol=1e-9, atol=1e-29)
        smoothed = expected + 0.5 * (network[name].table > 0)
        table = smoothed / smoothed.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(report.network[name].table, table, rtol=1e-9)


@settings(max_examples=60)
@given(
    st.one_of(networks(), noisy_max_networks(), st.just(build_mixed_network())),
    st.sampled_from([0, 0.5]),
    st.sampled_from(["batch", "per-row"]),
    st.integers(0, 99),
)
def test_the_objective_is_monotone_and_matches_the_fitted_network(network, prior, strategy, seed):
    rows = sample_with_missing(network, 12, 0.3, seed)
    with force_strategy(strategy):
        report = fit_rows(network, rows, prior=prior, iterations=6, restarts=seed % 2, seed=seed)
    if report.iterations:
        assert_monotone(report)
    log_likelihood = score_rows(get_encoding(report.network), rows).log_likelihoods.sum()
    assert report.log_likelihood == pytest.approx(log_likelihood, rel=1e-9, abs=1e-9)


def test_an_update_changes_only_the_observed_cpt_row():
    table = np.random.default_rng(0).dirichlet([1, 1], (3, 2))
    network = BayesianNetwork(
        [
            Node("A", YES_NO, table=UNIFORM),
            Node("Y", YES_NO, ["Z", "A"], table),
            Node("Z", ["z0", "z1", "z2"], table=[0.2, 0.3, 0.5]),
        ]
    )
    row = pl.DataFrame({"A": ["yes"], "Y": ["no"], "Z": ["z1"]})
    table[1, 0] = (9 * table[1, 0] + [0, 1]) / 10
    np.testing.assert_allclose(fit(network, row, experience=9).network["Y"].table, table, 1e-14)


def test_updating_a_fit_equals_fitting_all_rows():
    network = BayesianNetwork(build_mixed_network().nodes[:-1])
    rows = sample_with_missing(network, 300, 0.0)
    early = pickle.loads(pickle.dumps(fit_rows(network, rows.take(slice(100)), prior=2)))
    late, single_fit = (
        fit_rows(early, rows.take(slice(100, None))),
        fit_rows(network, rows, prior=2),
    )
    for one, other in zip(late.network.nodes, single_fit.network.nodes, strict=True):
        for attribute in ["table"] if one.is_discrete else ["mean", "sd"]:
            np.testing.assert_allclose(
                getattr(one, attribute), getattr(other, attribute), rtol=1e-12
            )


def build_latent_class_model(tables):
    features = [Node(f"S{i}", YES_NO, ["Class"], table) for i, table in enumerate(tables)]
    return BayesianNetwork([Node("Class", YES_NO, table=[0.3, 0.7]), *features])


def test_a_latent_variable_is_recovered_from_uniform_cpts_reproducibly():
    truth = build_latent_class_model([[[0.9, 0.1], [0.2, 0.8]]] * 5)
    rows, uniform = (
        sample_with_missing(truth, 5000, 0.0, latent="Class"),
        build_latent_class_model([[UNIFORM] * 2] * 5),
    )
    report = fit_rows(uniform, rows)
    assert (report.hidden, len(report.starts), report.converged) == (("Class",), 5, True)
    assert report.log_likelihood >= score_rows(get_encoding(truth), rows).log_likelihoods.sum()
    assert sorted(report.network["S0"].table[:, 0]) == pytest.approx([0.2, 0.9], abs=0.03)
    assert (
        report.history == fit_rows(uniform, rows).history != fit_rows(uniform, rows, seed=1).history
    )
    assert fit_rows(uniform, rows, restarts=0).log_likelihood == pytest.approx(
        report.log_likelihood
    )
    for seed in range(4):  # no label switching
        assert fit_rows(truth, rows, seed=seed, restarts=4).network["S0"].table[0, 0] > 0.8


def test_a_better_maximum_does_not_relabel_latent_states():
    """Class is declared to explain S0 and S1, but the other features cluster more strongly."""
    clear, flat = [[0.95, 0.05], [0.05, 0.95]], [UNIFORM, UNIFORM]
    rows = sample_with_missing(
        build_latent_class_model([clear] * 2 + [flat] * 4), 2000, 0.0, latent="Class"
    )
    rows.states[3:] = sample_with_missing(
        build_latent_class_model([clear] * 4), 2000, 0.0, seed=1
    ).states[1:]
    network = build_latent_class_model([clear] * 2 + [flat] * 4)
    kept, free = fit_rows(network, rows), fit_rows(network, rows, restarts=4)
    assert kept.network["S0"].table[:, 0] == pytest.approx([0.95, 0.05], abs=0.05)
    assert free.log_likelihood > kept.log_likelihood + 100


def test_a_latent_variable_is_recovered_if_cpts_differ_only_by_another_parent():
    def build_network(table):
        features = [Node(f"S{i}", YES_NO, ["A", "Class"], table) for i in range(4)]
        return BayesianNetwork([PAIR["A"], Node("Class", YES_NO, table=UNIFORM), *features])

    truth = build_network([[[0.9, 0.1], [0.2, 0.8]]] * 2)
    rows = sample_with_missing(truth, 2000, 0.0, latent="Class")
    report = fit_rows(build_network([[[0.6, 0.4]] * 2, [UNIFORM] * 2]), rows, restarts=0)
    assert report.log_likelihood > score_rows(get_encoding(truth), rows).log_likelihoods.sum()


@pytest.mark.parametrize("options", [{}, {"experience": 5}, {"restarts": 2}, {"prior": 0}])
@pytest.mark.parametrize(("missing_rate", "latent"), [(0, ()), (0.3, ()), (0.1, "either")])
def test_structural_zeros_are_kept(options, missing_rate, latent):
    asia = sepset.example("asia")
    either = Node("either", YES_NO, asia["either"].parents, asia["either"].table)
    network = BayesianNetwork([either if node.name == "either" else node for node in asia.nodes])
    rows = sample_with_missing(network, 200, missing_rate, latent=latent)
    report = fit_rows(fit_rows(network, rows, iterations=5, **options), rows, iterations=5)
    np.testing.assert_array_equal(report.network["either"].table, either.table)


def test_a_row_that_contradicts_a_zero_is_reported_unless_zeros_are_fitted():
    network = BayesianNetwork([PAIR["A"], Node("B", ["b0", "b1"], ["A"], [[1, 0], UNIFORM])])
    with pytest.raises(sepset.ImpossibleEvidence, match=r"row 1 .*keep_zeros=False"):
        fit(network, FREQUENCIES, weights="n")
    unconstrained = fit(network, FREQUENCIES, weights="n", keep_zeros=False)
    np.testing.assert_allclose(unconstrained.network["B"].table[0], [31 / 42, 11 / 42])
    # A sampling zero is not structural.
    early = fit(PAIR, FREQUENCIES[:1], prior=0)
    np.testing.assert_allclose(fit(early, FREQUENCIES[1:2]).network["B"].table[0], UNIFORM)


def test_plate_instances_share_one_cpt(tmp_path):
    def build_weather(transitions, mean):
        later = Node("Rain", YES_NO, ["Rain[t-1]"], transitions)
        first = Node("Rain", YES_NO, table=[0.9, 0.1])
        gauge = Gaussian("Gauge", ["Rain"], mean=mean, sd=1)
        return BayesianNetwork([Plate("t", 30, [later, gauge], first=[first])], name="weather")

    truth = build_weather([[0.7, 0.3], [0.1, 0.9]], [4, 0])
    rows = sample_with_missing(truth, 200, 0.1, latent="Rain")
    report = fit_rows(build_weather([[0.6, 0.4], [0.4, 0.6]], [2, 1]), rows, restarts=0)
    assert_monotone(report)
    sepset.save(report.network, tmp_path / "fitted.toml")
    assert "Rain[t-1]" in (tmp_path / "fitted.toml").read_text()
    fitted = sepset.load(tmp_path / "fitted.toml")
    np.testing.assert_allclose(fitted["Rain[29]"].table, truth["Rain[1]"].table, atol=0.03)
    np.testing.assert_allclose(fitted["Rain[0]"].table, [0.9, 0.1], atol=0.06)
    np.testing.assert_allclose(fitted["Gauge[3]"].mean, [4, 0], atol=0.1)
    assert report.counts["Rain"].sum() == pytest.approx(200 * 29, rel=0.01)
    assert (fitted.name, report.counts["Rain[0]"].sum()) == ("weather", pytest.approx(200))


def test_untied_instances_have_separate_cpts():
    plated = BayesianNetwork([PAIR["A"], Plate("i", 2, [Node("B", YES_NO, ["A"], [UNIFORM] * 2)])])
    frame = pl.DataFrame({"A": ["a0", None], "B[0]": ["yes"] * 2, "B[1]": ["no"] * 2})
    fitted = fit(BayesianNetwork(node.untie() for node in plated.nodes), frame, prior=0).network
    assert (fitted["B[0]"].table[0, 0], fitted["B[1]"].table[0, 0]) == (1, 0)


def test_gates_are_fitted_as_gates():
    def build_network(flu, winter, leak, levels):
        return BayesianNetwork(
            [
                Plate("i", 2, [Node("Flu", YES_NO, table=[0.4, 0.6])]),
                Node("Season", ["winter", "other"], table=UNIFORM),
                NoisyOr("Ill", {"Flu": flu, "Season": {"winter": winter}}, leak),
                NoisyMax(
                    "Fever", ["none", "default_fit", "high"], {"Flu[0]": levels, "Ill": levels}
                ),
            ]
        )

    rows = sample_with_missing(build_network(0.6, 0.3, 0.1, [0.2, 0.5, 0.3]), 30_000, 0.1)
    report = fit_rows(build_network(0.5, 1, 0, [1, 0, 0]), rows, keep_zeros=False)
    ill, fever = report.network["Ill"], report.network["Fever"]
    estimates = [ill.strengths[0], ill.strengths[1], ill.strengths[2]["winter"], ill.leak]
    np.testing.assert_allclose(estimates, [0.6, 0.6, 0.3, 0.1], atol=0.02)
    np.testing.assert_allclose(fever.strengths, [[0.2, 0.5, 0.3]] * 2, atol=0.02)
    assert (type(ill), fever.leak) == (NoisyOr, None)
    assert_monotone(report)


def test_gaussians_are_accurate_for_large_means_and_have_a_variance_floor():
    network = BayesianNetwork(
        [
            Node("Kind", ["many", "one", "none"], table=[0.2, 0.3, 0.5]),
            Gaussian("X", ["Kind"], mean=0, sd=1),
            Gaussian("Same", mean=0, sd=1),
        ]
    )
    values = 1e12 + np.array([1.0, 3.0, 8.0])
    frame = pl.DataFrame({"Kind": ["many", "many", "one"], "X": values, "Same": [0.1] * 3})
    report = fit(network, frame, variance_floor=0.01)
    fitted = report.network
    assert report.floored == ("X", "Same")
    np.testing.assert_array_equal(fitted["X"].mean - 1e12, [2, 8, 4])
    np.testing.assert_allclose(fitted["X"].sd, [1, 0.1 * values.std(), values.std()])
    assert (fitted["Same"].mean, fitted["Same"].sd) == (0.1, 0.1)
    for scale in (1e-170, 1e150):
        with pytest.raises(sepset.EvidenceError, match="other units"):
            fit(network, frame.with_columns(X=pl.col("X") * scale))


def test_outliers_have_exact_posteriors():
    network = BayesianNetwork(
        [
            Node("Kind", ["a", "b", "never"], table=[0.5, 0.5, 0]),
            Gaussian("X", ["Kind"], mean=[0, 1e-8, 1e8], sd=1),
        ]
    )
    report = fit(network, pl.DataFrame({"X": [1e8]}), fixed="X", start="network", iterations=1)
    np.testing.assert_allclose(report.counts["Kind"], np.array([1, math.e, 0]) / (1 + math.e))


def test_fixed_deterministic_and_barren_nodes_are_unchanged():
    extra = [
        Deterministic("Same", YES_NO, ["A", "B"], lambda a, b: YES_NO[a[1] != b[1]]),
        Node("Unseen", YES_NO, ["B"], [[0.9, 0.1], [0.2, 0.8]]),
    ]
    network = BayesianNetwork([*PAIR.nodes, *extra])
    frame = pl.DataFrame({"A": ["a0", "a0", "a1"], "B": ["b0", None, "b1"], "Same": ["yes"] * 3})
    report = fit(network, frame, fixed="A")
    for name in ("A", "Same", "Unseen"):
        np.testing.assert_array_equal(report.network[name].table, network[name].table)
    np.testing.assert_allclose(report.network["B"].table[0], [0.75, 0.25])
    assert report.untouched == ("Unseen",)
    assert report.thin_rows == [("B", "A=a1", 1), ("B", "A=a0", 2)]
    assert report.to_dict()["thin_rows"][0] == {"variable": "B", "row": "A=a1", "support": 1}
    assert "B given A=a1" in str(report)
    for table in (frame, frame.drop_nulls()):
        with pytest.raises(sepset.ImpossibleEvidence, match=r"row 0.* 1 other row\."):
            fit(network, table.with_columns(Same=pl.lit("no")))


def test_a_fit_does_not_depend_on_the_thread_count():
    rows, histories = sample_with_missing(build_grid(7), 3000, 0.3), []
    for threads in (1, 3):
        with sepset.options(threads=threads):
            report = fit_rows(build_grid(7), rows, iterations=2)
        histories.append(report.history)
    assert histories[0] == histories[1]
    assert "NOT converged" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": -1}, "prior must be a number from 0"),
        ({"prior": "laplace"}, "prior must be a number"),
        ({"prior": {"C": 1}}, "no variable 'C'"),
        ({"weights": [1, 2]}, "5 rows"),
        ({"weights": [1, 1, -2, 1, 1]}, "row 2.* -2"),
        ({"weights": [1, 1, 1, None, 1]}, "row 3.* no weight"),
        ({"weights": [0] * 5}, "nothing to fit"),
        ({"weights": "m"}, "'m'"),
        ({"experience": 0}, "above 0"),
        ({"iterations": 0}, "iterations must be an integer of at least 1, got 0"),
        ({"restarts": 1.5}, "restarts must be an integer"),
        ({"tolerance": math.nan}, "tolerance"),
        ({"start": "random"}, "start must be"),
        ({"fixed": "C"}, "no variable 'C'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(sepset.SepsetError, match=message):
        fit(PAIR, FREQUENCIES, **options)


def test_a_markov_network_is_rejected():
    with pytest.raises(sepset.ModelError, match="got MarkovNetwork"):
        fit(sepset.MarkovNetwork([PAIR.factor("B")]), FREQUENCIES)
