"""`fit` for linear Gaussians on complete data, against NumPy's least squares."""

import math
import pickle

import numpy as np
import polars as pl
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate


def make_network():
    return BayesianNetwork(
        [
            Node("K", ["a", "b", "c"], table=[0.3, 0.3, 0.4]),
            Gaussian("U", mean=0, sd=1),
            Gaussian("V", mean=0, sd=1),
            Gaussian("Y", ["V", "K", "U"], mean=0, sd=1, weights={"U": 1, "V": -1}),
        ]
    )


def make_data(row_count=90, seed=0):
    generator = np.random.default_rng(seed)
    kinds, (first, second, noise) = np.arange(row_count) % 3, generator.normal(size=(3, row_count))
    response = kinds + (1 + kinds) * first - 2 * second + 0.5 * noise
    return pl.DataFrame({"K": np.array([*"abc"])[kinds], "U": first, "V": second, "Y": response})


def solve_regression(columns, response, weights=None):
    """The intercept, the sd and the coefficients."""
    weights = np.ones(len(response)) if weights is None else np.asarray(weights)
    design = np.column_stack([np.ones(len(response)), *columns]) * np.sqrt(weights)[:, None]
    solution, [squares], *_ = np.linalg.lstsq(design, np.asarray(response) * np.sqrt(weights))
    return [solution[0], math.sqrt(squares / weights.sum()), *solution[1:]]


def test_each_configuration_is_a_weighted_regression():
    data = make_data().with_columns(w=np.random.default_rng(1).uniform(0.5, 2, 90))
    report = sepset.fit(make_network(), data, weights="w")
    for index, state in enumerate("abc"):
        rows = data.filter(K=state)
        expected = solve_regression([rows["V"], rows["U"]], rows["Y"], rows["w"])
        assert report.network["Y"].stack_parameters()[index] == pytest.approx(expected, abs=1e-12)
    network, kinds = report.network, np.arange(90) % 3
    total = np.log(network["K"].table[kinds])
    for node in map(network.__getitem__, "UVY"):
        selection = kinds if node.name == "Y" else ()
        residuals = data[node.name].to_numpy() - node.mean[selection]
        for parent, weight in node.weights.items():
            residuals -= weight[selection] * data[parent].to_numpy()
        sds = node.sd[selection]
        total += -0.5 * (residuals / sds) ** 2 - np.log(sds * math.sqrt(2 * math.pi))
    assert report.log_likelihood == pytest.approx(total @ data["w"].to_numpy(), rel=1e-12)
    penalty = (2 + 2 + 2 + 3 * 4) * math.log(data["w"].sum()) / 2
    assert report.bic == pytest.approx(report.log_likelihood - penalty)
    assert "least squares" in str(report)


def test_large_offsets_change_only_the_intercepts():
    data = make_data()
    expected = sepset.fit(make_network(), data).network["Y"].stack_parameters()
    shifted = sepset.fit(make_network(), data.with_columns(pl.col("U", "V", "Y") + 1e9))
    assert shifted.network["Y"].stack_parameters()[:, 1:] == pytest.approx(
        expected[:, 1:], abs=1e-6
    )


def test_a_residual_far_below_the_spread_is_not_floored():
    data = make_data().with_columns(U=1e9 * pl.col("U"))
    data = data.with_columns(Y=pl.col("U") + pl.col("V"))
    report = sepset.fit([("U", "Y")], data, bins={"U": "gaussian", "Y": "gaussian"})
    assert report.network["Y"].sd == pytest.approx(
        solve_regression([data["U"]], data["V"])[1], 1e-6
    )
    assert not report.floored


@pytest.mark.parametrize("offset", [0, 1e9])
def test_collinear_parents_share_the_effect(offset):
    data = make_data().with_columns(U=pl.col("U") + offset).with_columns(V=0.3 * pl.col("U") + 7)
    node = sepset.fit(make_network(), data).network["Y"]
    rows = data.filter(K="b")
    _, sd, slope = solve_regression([rows["U"] - offset], rows["Y"])
    assert node.sd[1] == pytest.approx(sd, 1e-6)
    assert node.weights["U"][1] + 0.3 * node.weights["V"][1] == pytest.approx(slope, 1e-6)
    assert np.abs(node.stack_parameters()[:, 2:]).max() < 10


def test_configurations_with_too_few_rows_take_the_pooled_weights():
    data = pl.concat([make_data().filter(K="a"), make_data().filter(K="b")[:1]])
    report = sepset.fit(make_network(), data)
    pooled = solve_regression([data["V"], data["U"]], data["Y"])
    parameters = report.network["Y"].stack_parameters()
    assert parameters[2] == pytest.approx(pooled)
    assert parameters[1, 1:] == pytest.approx([pooled[1] * 1e-9**0.5, *pooled[2:]])
    assert report.floored == ("Y",)
    assert report.thin_rows == [("Y", "K=c", 0), ("Y", "K=b", 1)]


def test_an_exact_relation_is_floored():
    data = make_data().with_columns(Y=0.1 * pl.col("U") + pl.col("V"))
    report = sepset.fit(make_network(), data)
    assert report.floored == ("Y",)
    assert report.network["Y"].sd == pytest.approx(data["Y"].std(ddof=0) * 1e-9**0.5)


def test_an_update_of_a_pickled_report_equals_one_fit():
    data = make_data()
    first = pickle.loads(pickle.dumps(sepset.fit(make_network(), data[:4])))
    expected = sepset.fit(make_network(), data).network["Y"].stack_parameters()
    assert sepset.fit(first, data[4:]).network["Y"].stack_parameters() == pytest.approx(expected)


def test_a_fixed_node_keeps_its_weights():
    network = sepset.fit(make_network(), make_data(), fixed="Y").network
    assert network["Y"].weights["V"].tolist() == [-1, -1, -1]
    assert network["U"].mean == pytest.approx(make_data()["U"].mean())


def test_a_plate_has_one_regression_and_a_whole_plate_one_weight():
    step = Gaussian("X", ["X[t-1]"], mean=0, sd=1, weights={"X[t-1]": 0})
    network = BayesianNetwork(
        [
            Plate("t", 3, [step], first=[Gaussian("X", mean=0, sd=1)]),
            Gaussian("Total", ["X"], mean=0, sd=1, weights={"X": 0}),
        ]
    )
    values = np.random.default_rng(0).normal(size=(4, 30)).cumsum(axis=0)
    data = pl.DataFrame(dict(zip(["X[0]", "X[1]", "X[2]", "Total"], values, strict=True)))
    fitted = sepset.fit(network, data).network
    expected = solve_regression([values[:2].ravel()], values[1:3].ravel())
    assert fitted["X[2]"].stack_parameters() == pytest.approx(expected)
    *expected, weight = solve_regression([values[:3].sum(axis=0)], values[3])
    assert fitted["Total"].stack_parameters() == pytest.approx([*expected, *[weight] * 3])
