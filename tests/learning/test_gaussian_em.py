"""EM with missing and latent Gaussians, and the classifier."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import sepset
from sepset import BayesianNetwork, Gaussian, Plate
from tests.gaussian_oracle import DenseMixture
from tests.inference.test_linked_rows import (
    list_findings,
    make_income_network,
    make_network,
    sample_incomplete,
)

pytestmark = pytest.mark.usefixtures("compiled")


def test_one_iteration_solves_the_expected_normal_equations():
    network = make_network(0)
    data = sample_incomplete(network, 60, 0.25).drop("Y").filter(pl.col("Z").is_not_null())
    weights = np.random.default_rng(0).uniform(1, 2, len(data))
    report = sepset.fit(network, data, weights=weights, prior=0, start="network", iterations=1)
    oracles = [DenseMixture(network, findings) for findings in list_findings(data)]
    assert report.history[0] == pytest.approx(weights @ [item.log_likelihood for item in oracles])
    node, names = report.network["Z"], oracles[0].names
    members = [*map(names.index, [*node.weights, "Z"])]
    products = np.zeros((*node.mean.shape, len(members) + 1, len(members) + 1))
    for weight, oracle in zip(weights, oracles, strict=True):
        for index, states in enumerate(oracle.assignments):
            vector = np.array([1, *oracle.means[index, members]])
            second_moments = np.outer(vector, vector)
            second_moments[1:, 1:] += oracle.covariances[index][np.ix_(members, members)]
            key = tuple(states[parent.name] for parent in node.discrete_parents)
            products[key] += weight * oracle.weights[index] * second_moments
    for key in np.ndindex(node.mean.shape):
        matrix = products[key]
        solution = np.linalg.solve(matrix[:-1, :-1], matrix[:-1, -1])
        sd = math.sqrt((matrix[-1, -1] - solution @ matrix[:-1, -1]) / matrix[0, 0])
        assert node.stack_parameters()[key] == pytest.approx([solution[0], sd, *solution[1:]])


@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_decreases(seed):
    network = make_network(seed)
    data = sample_incomplete(network, 60, 0.2, seed).drop("BX"[seed % 2])
    report = sepset.fit(network, data, iterations=6, restarts=0)
    assert np.diff(report.history).min() > 0
    expected = sepset.predict(report.network, data, [])["log_likelihood"].sum()
    assert report.log_likelihood == pytest.approx(expected)


def test_a_missing_parent_has_the_factored_estimate_at_a_large_offset():
    """With a monotone pattern, the likelihood factors as p(Y) p(X | Y) (Anderson, 1957)."""
    first, noise = np.random.default_rng(0).normal(size=(2, 50))
    second = first + noise
    data = pl.DataFrame({"X": [*(1e9 + first[:35]), *[None] * 15], "Y": 1e9 + second})
    network = BayesianNetwork(
        [Gaussian("X", mean=0, sd=1), Gaussian("Y", ["X"], mean=0, sd=1, weights={"X": 0})]
    )
    slope, intercept = np.polyfit(second[:35], first[:35], 1)
    variance = np.var(first[:35] - slope * second[:35]) + slope**2 * second.var()
    node = sepset.fit(network, data).network["X"]
    expected = intercept + slope * second.mean(), variance
    assert (node.mean - 1e9, node.sd**2) == pytest.approx(expected, abs=1e-3)


def test_a_latent_mean_gets_the_variance_components():
    measurement = Gaussian("X", ["Mu"], mean=0, sd=1, weights={"Mu": 0})
    network = BayesianNetwork([Gaussian("Mu", mean=0, sd=1), Plate("i", 3, [measurement])])
    generator = np.random.default_rng(0)
    values = 5 + generator.normal(size=(3, 30)) + 0.8 * generator.normal(size=30)
    data = pl.DataFrame({f"X[{index}]": column for index, column in enumerate(values)})
    report = sepset.fit(network, data, fixed="Mu", restarts=0)
    node, within = report.network["X[0]"], values.var(axis=0, ddof=1).mean()
    expected = values.mean(), within, values.mean(axis=0).var() - within / 3
    assert (node.mean, node.sd**2, node.weights["Mu"] ** 2) == pytest.approx(expected, abs=1e-3)
    assert report.hidden == ("Mu",)


def test_a_whole_plate_keeps_one_weight_with_missing_instances():
    total = Gaussian("Total", ["X"], mean=0, sd=0.5, weights={"X": 2})
    network = BayesianNetwork([Plate("i", 3, [Gaussian("X", mean=1, sd=1)]), total])
    report = sepset.fit(network, sample_incomplete(network, 1000, 0.2))
    assert np.diff(report.history).min() > 0
    assert report.network["Total"].stack_parameters() == pytest.approx([0, 0.5, 2, 2, 2], abs=0.1)


def test_a_fixed_deterministic_node_reveals_its_parent():
    network = make_income_network()
    data = sepset.sample(network, 40, seed=0)
    report = sepset.fit(network, data.drop("Gift"), fixed=["Wage", "Total"])
    assert report.network["Gift"].sd == pytest.approx(data["Gift"].std(ddof=0))
    with pytest.raises(sepset.ImpossibleEvidence, match="row 0"):
        sepset.fit(network, data.with_columns(pl.col("Total") + 1), fixed="Total")


def test_experience_stands_for_rows_from_the_network():
    network = BayesianNetwork(
        [Gaussian("X", mean=1, sd=2), Gaussian("Y", ["X"], mean=0, sd=1, weights={"X": 3})]
    )
    earlier = pl.DataFrame({"X": [-1.0, -1, 3, 3], "Y": [-4.0, -2, 8, 10]})
    new = pl.DataFrame({"X": [5.0], "Y": [0.0]})
    expected = sepset.fit(network, pl.concat([earlier, new])).network["Y"].stack_parameters()
    assert sepset.fit(network, new, experience=4).network["Y"].stack_parameters() == pytest.approx(
        expected
    )


def test_tan_on_two_features_is_quadratic_discriminant_analysis():
    labels, features = np.arange(60) % 2, np.random.default_rng(0).normal(size=(60, 2))
    features[:, 1] += (2 * labels - 1) * features[:, 0]
    model = sepset.Classifier("tan", continuous="gaussian").fit(features, labels)
    groups = [features[labels == label] for label in (0, 1)]
    normals = [
        stats.multivariate_normal(rows.mean(axis=0), np.cov(rows.T, ddof=0)) for rows in groups
    ]
    densities = np.transpose([normal.pdf(features) for normal in normals])
    assert model.predict_proba(features) == pytest.approx(
        densities / densities.sum(axis=1)[:, None]
    )
    data = pl.DataFrame({"x0": features[:, 0], "x1": features[:, 1], "class": labels})
    assert sepset.evaluate(model.network_, data)["class"].accuracy == model.score(features, labels)
    tabu = sepset.Classifier("tabu", continuous="gaussian").fit(features, labels)
    assert len(tabu.network_.arcs) == 2
    assert tabu.predict_proba([[np.nan, np.nan]]) == pytest.approx(np.array([[0.5, 0.5]]))
