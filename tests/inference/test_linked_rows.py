"""Inference on rows for linear Gaussians, against one dense Gaussian per discrete assignment."""

import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.inference.batch import lanes
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import complete_rows
from sepset.network.base import get_encoding
from tests.gaussian_oracle import DenseMixture
from tests.inference.test_batch_inference import force_strategy


def make_network(seed):
    generator, sizes = np.random.default_rng(seed), {"A": 2, "B": 3, "C": 2}
    nodes = [
        Node(name, range(sizes[name]), parents, generator.dirichlet([2] * sizes[name], shape))
        for name, parents, shape in [("A", [], ()), ("B", ["A"], 2), ("C", ["B"], 3)]
    ]
    for index, name in enumerate("WXYZ"):
        candidates = generator.permutation([*"ABC", *"WXYZ"[:index]]).tolist()
        parents = [parent for parent in candidates if generator.random() < 0.45 or parent == "Y"]
        shape = [sizes[parent] for parent in parents if parent in sizes]
        weights = {
            parent: generator.normal(size=shape) for parent in parents if parent not in sizes
        }
        mean, sd = generator.normal(size=shape), generator.uniform(0.3, 2, shape)
        nodes.append(Gaussian(name, parents, mean=mean, sd=sd, weights=weights))
    return BayesianNetwork([nodes[index] for index in generator.permutation(len(nodes))])


def hide_values(data, fraction, seed=1):
    masks = np.random.default_rng(seed).random((data.width, len(data))) < fraction
    pairs = zip(data.columns, masks, strict=True)
    return data.select(pl.when(pl.Series(~mask)).then(name) for name, mask in pairs)


def sample_incomplete(network, row_count, fraction, seed=0):
    return hide_values(sepset.sample(network, row_count, seed=seed), fraction, seed)


def list_findings(data):
    return [
        {name: value for name, value in row.items() if value is not None} for row in data.to_dicts()
    ]


def check_predictions(network, data):
    """Every variable, given the rest of its row."""
    for findings, row in zip(
        list_findings(data), sepset.predict(network, data).to_dicts(), strict=True
    ):
        assert row["log_likelihood"] == pytest.approx(
            DenseMixture(network, findings).log_likelihood
        )
        for node in network.nodes:
            oracle = DenseMixture(
                network, findings | {node.name: None if node.is_discrete else math.nan}
            )
            if node.is_discrete:
                actual = [row[f"{node.name}={state}"] for state in node.states]
                assert actual == pytest.approx(oracle.compute_marginal(node.variable), abs=1e-10)
            else:
                (means, covariance), index = oracle.compute_moments(), oracle.names.index(node.name)
                actual = row[f"{node.name}_mean"], row[f"{node.name}_sd"] ** 2
                assert actual == pytest.approx((means[index], covariance[index, index]), abs=1e-10)


@pytest.mark.parametrize("seed", range(3))
def test_predictions_are_exact(seed):
    network = make_network(seed)
    check_predictions(network, sample_incomplete(network, 4, 0.4, seed))


def test_the_grouping_of_rows_does_not_matter(monkeypatch):
    network = make_network(3)
    data = sample_incomplete(network, 12, 0.3)
    expected = sepset.predict(network, data, ["B", "X"]).select(pl.col(pl.Float64)).to_numpy()
    for name in ("_MAX_SHARED_ENTRIES", "_MAX_SHARED_LANES", "_MAX_GROUP_BYTES"):
        monkeypatch.setattr(lanes, name, 1)
    actual = sepset.predict(network, data, ["B", "X"]).select(pl.col(pl.Float64)).to_numpy()
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_rows_planned_one_at_a_time_agree_with_a_batch():
    network = make_network(6)
    data = sample_incomplete(network, 3, 0.4)
    with force_strategy("per-row"):
        check_predictions(network, data)


def test_a_mixture_that_is_too_large_is_refused():
    step = Gaussian("X", ["S", "X[t-1]"], mean=[0, 1], sd=1, weights={"X[t-1]": 0.9})
    nodes = [Node("S", ["a", "b"], table=[0.5, 0.5]), step]
    network = BayesianNetwork([Plate("t", 100, nodes, first=[Gaussian("X", mean=0, sd=1)])])
    with pytest.raises(sepset.TooLarge):
        sepset.predict(network, pl.DataFrame({"X[99]": [1.0, None]}), "S[0]")


def make_income_network():
    return BayesianNetwork(
        [
            Node("Age", ["child", "adult"], table=[0.3, 0.7]),
            Node("Job", ["no", "yes"], ["Age"], [[0.9, 0.1], [0, 1]]),
            Gaussian("Wage", ["Job"], mean=[0, 3], sd=[0, 2]),
            Gaussian("Gift", mean=1, sd=1),
            Gaussian("Total", ["Wage", "Gift"], mean=0, sd=0, weights={"Wage": 1, "Gift": 1}),
        ]
    )


def test_a_point_mass_outweighs_a_density_only_if_it_is_possible():
    rows = [(None, 0, None, 1), ("adult", 0, 1, 1), (None, 2, None, None), (None, None, 1, 1)]
    schema = {"Age": pl.String} | dict.fromkeys(["Wage", "Gift", "Total"], pl.Float64)
    check_predictions(make_income_network(), pl.DataFrame(rows, schema, orient="row"))


def test_a_contradicted_relation_makes_its_row_impossible():
    data = pl.DataFrame({"Wage": [1.0, 1.0], "Gift": [1.0, 1.0], "Total": [2.0, 3.0]})
    with pytest.warns(sepset.SepsetWarning, match="1 impossible row"):
        result = sepset.predict(make_income_network(), data, "Job")
    assert result["Job=yes"].to_list() == [1, None]
    assert result["log_likelihood"][1] == -math.inf


def test_imputation_gives_the_means_under_the_most_probable_states():
    network = make_network(4)
    data = sample_incomplete(network, 6, 0.5)
    imputed = sepset.predict(network, data, impute=True).to_dicts()
    for findings, row in zip(list_findings(data), imputed, strict=True):
        oracle = DenseMixture(network, findings)
        best = oracle.weights.argmax()
        assert {name: int(row[name]) for name in "ABC"} == oracle.assignments[best]
        assert [row[name] for name in oracle.names] == pytest.approx(oracle.means[best])


def check_moments(values, oracle):
    """`values` is (Gaussians, rows). The tolerances are over 4 standard errors."""
    means, covariance = oracle.compute_moments()
    scales = np.sqrt(covariance.diagonal()) + 1e-9
    assert (values.mean(axis=1) - means) / scales == pytest.approx(0, abs=0.06)
    assert (np.cov(values) - covariance) / np.outer(scales, scales) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("findings", [{}, {"Y": 1.5, "C": "0"}, {"Z": -1.0}])
def test_samples_have_the_posterior_moments(findings, compiled):
    network = make_network(5)
    oracle, data = (
        DenseMixture(network, findings),
        sepset.sample(network.given(findings), 5000, seed=0),
    )
    check_moments(data[oracle.names].to_numpy().T, oracle)


def test_sampled_completions_have_the_posterior_moments(compiled):
    network = make_network(5)
    oracle = DenseMixture(network, {"Z": -1.0})
    values = np.where(np.c_[oracle.names] == "Z", -1.0, np.full(5000, np.nan))
    rows = EncodedRows(np.full((len(network), 5000), -1, np.int32), values)
    check_moments(complete_rows(get_encoding(network), rows, seed=0).continuous_values, oracle)


def test_samples_obey_a_range(compiled):
    network = BayesianNetwork(
        [Gaussian("X", mean=0, sd=3), Gaussian("Y", ["X"], mean=0, sd=4, weights={"X": 1})]
    )
    data = sepset.sample(network.given(Y=">200"), 2000, seed=0)
    assert stats.kstest(data["Y"], stats.truncnorm(40, math.inf, 0, 5).cdf).pvalue > 0.01
    assert stats.kstest(data["X"] - 0.36 * data["Y"], stats.norm(0, 2.4).cdf).pvalue > 0.01
