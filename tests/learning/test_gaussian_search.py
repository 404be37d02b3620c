"""Structure learning with conditional linear Gaussians."""

import itertools
import json
import math

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import stats

import sepset
from sepset.cli import main
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning import regression_data
from sepset.learning.gaussian_independence import GaussianTester
from sepset.learning.independence_tests import Neighbourhood
from sepset.learning.scores import FamilyScorer, build_scorer
from sepset.model.variable import Variable
from sepset.runtime import jit
from tests.inference.test_linked_rows import hide_values

TRUE_ARCS = {("K", "A"), ("J", "C"), ("A", "C"), ("B", "C"), ("C", "D")}


def make_data(row_count=600, seed=0):
    generator = np.random.default_rng(seed)
    kinds, levels = generator.integers(0, [[2], [3]], (2, row_count))
    first, second, third, fourth = generator.normal(size=(4, row_count))
    first += 2 * kinds
    third += first * (1 + levels) - second
    columns = [kinds, levels, first, second, third, 1e9 + third + fourth]
    return pl.DataFrame(dict(zip("KJABCD", columns, strict=True)))


def compute_family_score(data, weights, child, parents, penalty):
    discrete = [name for name in parents if name in "KJ"]
    design = np.column_stack(
        [np.ones(len(data)), *(data[name] for name in parents if name not in "KJ")]
    )
    response, score = data[child].to_numpy(), 0.0
    for states in itertools.product(*(data[name].unique() for name in discrete)):
        scales = (
            np.sqrt(weights) * np.all(data[discrete].to_numpy() == states, axis=1)
            if discrete
            else np.sqrt(weights)
        )
        [squares] = np.linalg.lstsq(design * scales[:, None], response * scales)[1]
        total = scales @ scales
        score -= total / 2 * math.log(squares / total) + penalty * (design.shape[1] + 1)
    return score


@pytest.mark.parametrize("form", ["vectorised", "loops", "evicting"])
def test_gains_equal_differences_of_least_squares_scores(form, monkeypatch):
    monkeypatch.setattr(jit, "interprets_loops", form == "loops")
    if form == "evicting":
        monkeypatch.setattr(regression_data, "_MAX_PRODUCT_BYTES", 30 * 5 * 8)
    data = make_data(70).with_columns(pl.col("D") - 1e9).select(*"AKBCJD")
    names, weights = data.columns, np.random.default_rng(0).uniform(1, 2, 70)
    variables = [
        Variable(name, range(data[name].n_unique()))
        if name in "KJ"
        else Variable.make_continuous(name)
        for name in names
    ]
    states = np.where([[name in "KJ"] for name in names], data.to_numpy().T, -1).astype(np.int32)
    rows = EncodedRows(states, data.select(*"ABCD").to_numpy().T)
    with sepset.options(compiled=False):
        scorer = build_scorer(
            lambda data, **options: FamilyScorer(data, 1.5, **options), variables, rows, weights
        )
        for child, parents in [("C", ""), ("C", "AJ"), ("A", "KBD"), ("B", "KJ"), ("D", "AJ")]:
            gains = scorer.score_family(names.index(child), tuple(map(names.index, parents))).gains
            score = compute_family_score(data, weights, child, parents, 1.5)
            for other in sorted(set(names) - {child}):
                toggled = compute_family_score(
                    data, weights, child, sorted({*parents} ^ {other}), 1.5
                )
                assert gains[names.index(other)] == pytest.approx(toggled - score, abs=1e-8)


def test_the_generating_graph_is_recovered(both_paths):
    report = sepset.learn(make_data(), continuous="gaussian")
    assert set(report.network.arcs) == TRUE_ARCS
    assert report.network["C"].weights["A"] == pytest.approx([1, 2, 3], abs=0.2)
    assert not report.binned


def test_constraints_and_bins_by_column_apply():
    options = {"continuous": "gaussian", "required": [("D", "K")], "forbidden": [("B", "C")]}
    with pytest.raises(sepset.OptionError, match="D → K gives a discrete variable a Gaussian"):
        sepset.learn(make_data(), **options)
    report = sepset.learn(make_data(), bins={"D": 2, "J": "gaussian"}, max_parents=2, **options)
    arcs = set(report.network.arcs)
    assert report.binned == ("D",)
    assert ("D", "K") in arcs
    assert ("B", "C") not in arcs
    assert isinstance(report.network["J"], sepset.Gaussian)
    assert max(len(node.parents) for node in report.network.nodes) == 2


def test_a_rare_state_does_not_attract_arcs():
    data = make_data().with_columns(Rare=np.arange(600) < 1, Pair=np.arange(600) > 597)
    report = sepset.learn(data, continuous="gaussian")
    assert {arc for arc in report.network.arcs if arc[1] in "ABCD"} == TRUE_ARCS
    assert not report.floored


@pytest.mark.parametrize("missing_fraction", [0, 0.02])
def test_a_parent_with_a_rare_state_is_kept_and_that_state_is_pooled(missing_fraction, both_paths):
    data = hide_values(make_data(150).select(*"KA"), missing_fraction).drop_nulls("A")
    data = pl.concat([data, pl.DataFrame({"K": [2], "A": [0.5]})])
    report = sepset.learn(data, continuous="gaussian")
    node = report.network["A"]
    assert node.parents == ("K",)
    assert (node.mean[2], node.sd[2]) == pytest.approx((data["A"].mean(), data["A"].std(ddof=0)))
    assert not report.floored
    expected = sepset.predict(report.network, data, [])["log_likelihood"].sum()
    assert report.log_likelihood == pytest.approx(expected)


def test_constant_and_duplicate_columns_get_at_most_one_parent():
    data = make_data().select(*"ABC", Constant=0.1, Copy=3 * pl.col("B"))
    network = sepset.learn(data, continuous="gaussian").network
    assert not any("Constant" in arc for arc in network.arcs)
    assert network["Copy"].parents == ("B",) or network["B"].parents == ("Copy",)


def test_trees_put_discrete_variables_above_gaussians():
    data = make_data().select(*"ACDK")
    tree = sepset.learn(data, "chow-liu", continuous="gaussian").network
    assert set(tree.arcs) == {("K", "A"), ("A", "C"), ("C", "D")}
    tan = sepset.learn(data, "tan", target="K", continuous="gaussian").network
    assert set(tan.arcs) == {*tree.arcs, ("K", "C"), ("K", "D")}


def test_the_bootstrap_never_directs_an_arc_into_a_discrete_variable():
    data = make_data(200).select(*"KA")
    strengths = sepset.learn(data, continuous="gaussian", bootstrap=3).arc_strengths
    assert (
        strengths.to_dict()
        == sepset.learn(
            data, continuous="gaussian", bootstrap=3, required=[("K", "A")]
        ).arc_strengths.to_dict()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"continuous": "normal"}, "continuous must be"),
        ({"bins": 4}, "bins must name the columns"),
        ({"score": "bdeu"}, "applies only to discrete"),
        ({"method": "tan", "target": "A"}, "A is a Gaussian and K is discrete"),
    ],
)
def test_inapplicable_options_are_refused(options, message):
    with pytest.raises(sepset.OptionError, match=message):
        sepset.learn(make_data(50), **{"continuous": "gaussian", **options})


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_pc_recovers_the_generating_graph(missing_fraction, compiled):
    data = hide_values(make_data(2000), missing_fraction)
    assert set(sepset.learn(data, "pc", continuous="gaussian").network.arcs) == TRUE_ARCS


@pytest.mark.parametrize("given", [(), (2,), (1, 2)])
def test_p_values_are_uniform_under_independence(given):
    """Variable 0 or 3 is tested against 400 independent Gaussians, with few rows per stratum."""
    generator = np.random.default_rng(0)
    variables = [Variable("K", range(2)), Variable("J", range(2))]
    variables += [Variable.make_continuous(f"X{index}") for index in range(402)]
    states = np.full((404, 36), -1, np.int32)
    states[:2] = np.indices((2, 2, 9)).reshape(3, -1)[:2]
    rows = EncodedRows(states, generator.normal(size=(402, 36)))
    tester = GaussianTester(variables, rows, np.ones(36), list(range(404)))
    for variable in (0, 3):
        group = Neighbourhood(variable, given, list(range(4, 404)))
        [result] = tester.run_tests([group], range(len(given), len(given) + 1))
        assert stats.kstest(np.exp(result.log_p_values[0, 4:]), "uniform").pvalue > 0.01


def test_pc_makes_a_linear_copy_a_child_of_its_original():
    data = make_data().select(*"ABC", Copy=2 * pl.col("C") + 1, Constant=0.5)
    arcs = sepset.learn(data, "pc", continuous="gaussian").network.arcs
    assert set(arcs) == {("A", "C"), ("B", "C"), ("C", "Copy")}


def test_two_gaussians_get_the_p_value_of_their_correlation():
    data = make_data(40).select(*"BC")
    variables = [*map(Variable.make_continuous, "BC")]
    rows = EncodedRows(np.full((2, 40), -1, np.int32), data.to_numpy().T)
    tester = GaussianTester(variables, rows, np.ones(40), [0, 1])
    [result] = tester.run_tests([Neighbourhood(0, (), [1])], range(1))
    expected = stats.pearsonr(data["B"], data["C"]).pvalue
    assert math.exp(result.log_p_values[0, 1]) == pytest.approx(expected, rel=0.01)


def test_structural_em_recovers_the_generating_graph(compiled):
    report = sepset.learn(hide_values(make_data(300), 0.05), continuous="gaussian")
    assert set(report.network.arcs) == TRUE_ARCS
    assert report.iterations


def test_the_commands_take_continuous_and_gaussian_bins(tmp_path):
    make_data(200).write_csv(path := tmp_path / "data.csv")
    for arguments in (
        ["learn", str(path), "--column", "J", "--column", "A", "--continuous", "gaussian"],
        ["fit", str(path), "--arc", "J", "A", "--bins", "A=gaussian"],
    ):
        output = CliRunner().invoke(main, [*arguments, "--json"]).stdout
        variables = json.loads(output)["network"]["variables"]
        assert (variables["A"]["states"], variables["J"]["states"]) == ([], ["0", "1", "2"])
