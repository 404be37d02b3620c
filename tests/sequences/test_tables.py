"""`fit`, `predict` and `sample` on one row per slice, against one row per sequence."""

import datetime as dt
import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.cli import main
from sepset.engine.chains import passes
from sepset.engine.chains.layout import ChainLayout
from sepset.inference.sequences import batch
from tests.sequences.models import STRUCTURES, build_gate_network, build_hmm, build_network

pytestmark = pytest.mark.usefixtures("compiled")
KEYS = {"sequence": "id", "time": "t"}
LENGTHS = [5, 1, 2, 5, 4, 6]


@pytest.fixture(params=["chain", "unrolled"])
def both_engines(request, monkeypatch):
    monkeypatch.setattr(passes, "_CHUNK_ENTRIES", 20)
    monkeypatch.setattr(batch, "_MAX_GROUP_ENTRIES", 50)
    if request.param == "unrolled":
        monkeypatch.setattr(ChainLayout, "is_efficient", False)


def draw_rows(network, lengths=LENGTHS, missing_rates=None):
    """Shuffled rows, in which a static variable is missing in a whole sequence."""
    frame = sepset.sample(network, len(lengths), lengths=lengths, seed=1, library="pandas", **KEYS)
    generator = np.random.default_rng(0)
    for name in frame.columns[2:]:
        rate = (missing_rates or {}).get(name, 0.0 if name in "YZ" else 0.7)
        draws = generator.random(len(frame))
        frame[name] = frame[name].mask((draws[frame["id"]] if name.islower() else draws) < rate)
    return frame.sample(frac=1, random_state=0).reset_index(drop=True)


def name_instance(name, time):
    return name if name.islower() else f"{name}[{time}]"


def pivot_rows(frame):
    records = {key: {} for key in sorted(set(frame["id"]))}
    for row in frame.to_dict("records"):
        key, time = row.pop("id"), row.pop("t")
        records[key] |= {name_instance(name, time): value for name, value in row.items()}
    return pd.DataFrame([*records.values()], index=[*records])


def list_parameters(network):
    nodes = [node for item in network.declarations for node in item.bound_versions]
    arrays = [node.table if node.is_discrete else node.stack_parameters() for node in nodes]
    return np.concatenate([array.ravel() for array in arrays])


@pytest.mark.parametrize("structure", STRUCTURES)
def test_em_matches_one_row_per_sequence(structure, both_engines):
    network = build_network(structure, 5, zero_fraction=0.2)
    frame = draw_rows(network, [5] * 6, {"Noise": 0, "label": 0})
    options = {"start": "network", "iterations": 2}
    weights = np.array([1, 2, 0, 0.5, 3, 1])
    expected = sepset.fit(network, pivot_rows(frame), weights=weights, **options)
    fitted = sepset.fit(network, frame, weights=weights[frame["id"]], **KEYS, **options)
    assert fitted.history == pytest.approx(expected.history, rel=1e-10)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))
    assert len(fitted.network) == len(network)
    assert pickle.loads(pickle.dumps(fitted)).to_dict() == fitted.to_dict()


@pytest.mark.parametrize("structure", ["order two", "coupled", "static"])
def test_unequal_lengths_give_the_same_fit_on_both_engines(structure, monkeypatch):
    frame = draw_rows(build_network(structure, 1), missing_rates={"Noise": 0, "label": 0})
    fitted = sepset.fit(build_network(structure, 1), frame, iterations=2, **KEYS)
    cases = (
        fitted.network.with_plate_sizes(t=6).given(row.dropna().to_dict())
        for _, row in pivot_rows(frame).iterrows()
    )
    assert fitted.log_likelihood == pytest.approx(sum(case.log_likelihood() for case in cases))
    monkeypatch.setattr(ChainLayout, "is_efficient", False)
    expected = sepset.fit(build_network(structure, 1), frame, iterations=2, **KEYS)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))


@pytest.mark.parametrize("structure", STRUCTURES)
def test_complete_sequences_are_counted(structure):
    network = build_network(structure, 6)
    frame = sepset.sample(network, 30, lengths=LENGTHS * 5, seed=0, library="pandas", **KEYS)
    fitted, expected = sepset.fit(network, frame, **KEYS), sepset.fit(network, pivot_rows(frame))
    assert fitted.iterations == 0
    assert fitted.log_likelihood == pytest.approx(expected.log_likelihood)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))


@pytest.mark.parametrize("state_count", [2, 3, 4, 11])
def test_em_on_dense_runs(state_count):
    nodes = {"S": (state_count, [[], ["S[t-1]"]]), "Y": (30, [["S"]]), "Z": (0, [["S"]])}
    network, weights = build_network(nodes, 60), np.array([2, 0.5])
    frame, options = draw_rows(network, [60, 60], {"S": 1}), {"start": "network", "iterations": 2}
    fitted = sepset.fit(network, frame, weights=weights[frame["id"]], **KEYS, **options)
    expected = sepset.fit(network, pivot_rows(frame), weights=weights, **options)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))


def test_moments_do_not_cancel_far_from_the_initial_means():
    values = 1e9 + np.random.default_rng(0).normal(size=50)
    network = build_hmm([0.5, 0.5], np.full((2, 2), 0.5), Gaussian("Y", ["S"], mean=0, sd=1))
    frame = pl.DataFrame({"t": range(50), "Y": values})
    fitted = sepset.fit(network, frame, time="t", start="network", iterations=1)
    assert fitted.network["Y[0]"].sd == pytest.approx([values.std()] * 2, rel=1e-9)


def test_underflow_does_not_change_expected_counts(both_paths):
    emission = Gaussian("Y", ["S"], mean=[0, 50, 100], sd=1)
    network = build_hmm([0.9, 0.1, 0], [[0.9, 0.1, 0], [0, 0.5, 0.5], [0, 0, 1]], emission, 6)
    frame = pd.DataFrame({"id": 0, "t": range(6), "Y": [100, 0.5, 51, 25.01, 99, 1]})
    fitted = sepset.fit(network, frame, start="network", iterations=1, **KEYS)
    with sepset.options(compiled=True):
        expected = sepset.fit(network, pivot_rows(frame), start="network", iterations=1)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))


def test_gates_and_terminal_nodes_are_fitted():
    network = build_gate_network(4).with_nodes(
        Node("end", ["a", "b"], ["S[-1]"], [[0.9, 0.1], [0.3, 0.7]])
    )
    frame = draw_rows(network, [4] * 8, {"end": 0})
    fitted = sepset.fit(network.with_plate_sizes(t=2), frame, start="network", iterations=2, **KEYS)
    expected = sepset.fit(network, pivot_rows(frame), start="network", iterations=2)
    assert list_parameters(fitted.network) == pytest.approx(list_parameters(expected.network))


def test_an_autoregression_is_least_squares():
    later = Gaussian("X", ["X[t-1]", "X[t-2]"], mean=0, sd=1, weights={"X[t-1]": 0, "X[t-2]": 0})
    network = BayesianNetwork([Plate("t", 3, [later], first=[Gaussian("X", mean=0, sd=1)])])
    values = np.random.default_rng(0).normal(size=200).cumsum()
    node = sepset.fit(network, pl.DataFrame({"t": range(200), "X": values}), time="t").network[
        "X[2]"
    ]
    design = np.column_stack([np.ones(198), values[1:-1], values[:-2]])
    assert [node.mean, *node.weights.values()] == pytest.approx(
        np.linalg.lstsq(design, values[2:], rcond=None)[0]
    )


def test_symmetric_states_are_separated():
    emission = Gaussian("Y", ["S"], mean=[-2, 3], sd=1)
    sticky = [[0.9, 0.1], [0.1, 0.9]]
    frame = sepset.sample(build_hmm([0.5, 0.5], sticky, emission, 500), 1, time="t", seed=0).drop(
        "S"
    )
    fitted = sepset.fit(
        build_hmm([0.5, 0.5], sticky, Gaussian("Y", ["S"], mean=0, sd=1)),
        frame,
        time="t",
        iterations=40,
    )
    assert sorted(fitted.network["Y[0]"].mean) == pytest.approx([-2, 3], abs=0.2)
    assert len(fitted.starts) == 5
    assert len(sepset.fit(fitted.network, frame, time="t").starts) == 1


@pytest.mark.parametrize("structure", ["skipping lag", "coupled", "autoregressive", "static"])
@pytest.mark.parametrize("leave_one_out", [False, True])
def test_predictions_match_queries(structure, leave_one_out, both_engines):
    network = build_network(structure, 6)
    frame = draw_rows(network, LENGTHS[:4], {"Y": 0.3, "kind": 0.5})
    targets = None if leave_one_out else [*frame.columns[2:4]]
    result, wide = sepset.predict(network, frame, targets, **KEYS), pivot_rows(frame)
    assert result[frame.columns].equals(frame)
    for row in result.to_dict("records"):
        case = network.given(wide.loc[row["id"]].dropna().to_dict())
        assert row["log_likelihood"] == pytest.approx(case.log_likelihood())
        for name in targets or frame.columns[2:]:
            instance = name_instance(name, row["t"])
            posterior = case.without(targets or instance)[instance]
            expected = {f"{name}={state}": value for state, value in posterior.items()}
            if not network[instance].is_discrete:
                expected = {f"{name}_mean": posterior.mean, f"{name}_sd": posterior.sd}
            assert {key: row[key] for key in expected} == pytest.approx(expected)


def test_imputation_is_each_sequence_s_mpe(both_engines):
    network = build_network("static", 1)
    frame = draw_rows(network, missing_rates={"Y": 0.3})
    given, imputed = (
        pivot_rows(frame),
        pivot_rows(sepset.predict(network, frame, impute=True, **KEYS)[frame.columns]),
    )
    for key, length in enumerate(LENGTHS):
        case = network.with_plate_sizes(t=length).given(given.loc[key].dropna().to_dict())
        states = imputed.loc[key].dropna().drop("age").to_dict()
        assert case.given(states).log_likelihood() == pytest.approx(case.mpe().log_joint)


def test_impossible_sequences(both_engines):
    network = build_hmm([0.5, 0.5], np.eye(2), Node("Y", ["a", "b"], ["S"], np.eye(2)))
    frame = pl.DataFrame({"id": [1, 2, 2, 2], "Y": ["a", "a", None, "b"]})
    with pytest.warns(sepset.SepsetWarning, match="3 impossible rows of 4"):
        result = sepset.predict(network, frame, "S", impute=True, sequence="id")
    assert result["S=0"].to_list() == [1, None, None, None]
    assert result["Y"].to_list() == ["a", "a", None, "b"]
    with pytest.raises(sepset.ImpossibleEvidence, match="the sequence of row 1 is impossible"):
        sepset.fit(network, frame, sequence="id")


def test_samples_follow_the_posterior(both_engines, monkeypatch):
    monkeypatch.setattr(passes, "_CHUNK_ENTRIES", 10**4)
    monkeypatch.setattr(batch, "_MAX_GROUP_ENTRIES", 10**4)
    case = build_network("coupled", 4).given(Y=["s0", None, "s1", None], Z=[None, 1.5, None, None])
    frame = sepset.sample(case, 4000, seed=0, library="pandas", **KEYS)
    assert frame.equals(sepset.sample(case, 4000, seed=0, library="pandas", **KEYS))
    wide = frame.pivot(index="id", columns="t")
    joint = pd.crosstab(wide["B", 0], [wide["A", 2], wide["Y", 3]], normalize=True).to_numpy()
    assert joint.ravel() == pytest.approx(
        case.joint("B[0]", "A[2]", "Y[3]").array.ravel(), abs=0.025
    )
    assert set(wide["Z", 1]) == {1.5}
    assert wide["Z", 2].std() == pytest.approx(case["Z[2]"].sd, rel=0.05)
    with pytest.raises(sepset.OptionError, match="fix the length"):
        sepset.sample(case, 1, lengths=9, **KEYS)


def test_static_findings_suit_any_length(both_engines):
    case = build_network("static", 3).given(label="s1")
    frame = sepset.sample(case, 2, lengths=[5, 2], seed=0, **KEYS)
    assert frame["t"].to_list() == [0, 1, 2, 3, 4, 0, 1]
    assert set(frame["label"]) == {"s1"}
    assert frame.n_unique(["id", "age", "kind"]) == 2
    assert sepset.sample(case, 0, **KEYS).shape == (0, 8)


@pytest.mark.parametrize(
    "times",
    [
        [7, 8, 10],
        [7.0, 8.0, 10.0],
        ["7", "8", "10"],
        [0.1, 0.2, 0.4],
        [dt.date(2024, 2, 28), dt.date(2024, 2, 29), dt.date(2024, 3, 2)],
        [dt.date(2024, 1, 31), dt.date(2024, 2, 29), dt.date(2024, 4, 30)],
        ["2024/01/30", "2024/01/31", "2024/02/02"],
        ["2023-10", "2024-01", "2024-07"],
        ["2024-01-01 23:30", "2024-01-02T00:00:00", "2024-01-02 01:00"],
        pd.to_datetime(["2024-03-30", "2024-03-31", "2024-04-02"]).tz_localize("Europe/Paris"),
        pd.to_datetime(["2024-03-31 01:00", "2024-03-31 03:00", "2024-03-31 05:00"]).tz_localize(
            "Europe/Paris"
        ),
        pd.to_timedelta([0, 5, 15], "s"),
    ],
)
def test_a_gap_is_a_missing_slice(times):
    network = build_network("hmm", 4)
    expected = network.given(Y=["s0", "s3", None, "s1"]).log_likelihood()
    frame = pd.DataFrame({"t": times, "Y": ["s0", "s3", "s1"]}).iloc[::-1]
    for data in (frame, pl.from_pandas(frame)):
        result = sepset.predict(network, data, "S", time="t")
        assert [*result["log_likelihood"]] == pytest.approx([expected] * 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": [0, 1, 0, *range(7)]}, "row 0 and row 2 both have id=a and t=0"),
        ({"t": [None, *range(9)]}, "row 0, column 't' has no time"),
        ({"id": [None, *"aabbbbbbb"]}, "row 0, column 'id' has no sequence identifier"),
        ({"t": range(0, 100, 10)}, "multiples of 10"),
        ({"t": [0.0, 1.0, 2.3, *range(7)]}, "row 2, column 't': the time since"),
        ({"t": ["01/02/2024"] * 10}, "ISO 8601"),
        ({"t": [0, 1, 10**15, *range(7)]}, "row 2, column 't': the time is"),
        ({"kind": ["s0", None, "s1"] + [None] * 7}, "differs between row 0 and row 2"),
        ({"w": [1] * 9 + [2]}, "the weight must be constant within a sequence"),
    ],
)
def test_ambiguous_tables_are_refused(changes, message):
    columns = {"id": [*"aaabbbbbbb"], "t": range(10), "Y": ["s0"] * 10, "w": [1] * 10}
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.fit(build_network("static", 2), pl.DataFrame(columns | changes), weights="w", **KEYS)


def test_command_line(tmp_path):
    source, rows = str(tmp_path / "hmm.toml"), str(tmp_path / "rows.csv")
    sepset.save(build_network("hmm", 3), source)
    keys = ["--sequence", "id", "--time", "t"]

    def run_command(*arguments):
        result = CliRunner().invoke(main, [*arguments, *keys])
        assert result.exit_code == 0, result.output
        return result.stdout

    run_command("sample", source, "-n", "4", "--length", "7", "--seed", "0", "-o", rows)
    predicted = pl.read_csv(io.StringIO(run_command("predict", source, rows, "S")))
    expected = sepset.predict(build_network("hmm", 3), pl.read_csv(rows), "S", **KEYS)
    assert predicted["S=s0"].to_list() == pytest.approx(expected["S=s0"].to_list())
    assert '"rows": 28' in run_command("fit", source, rows, "--json")


def test_a_linear_gaussian_model_is_unrolled():
    level = Gaussian("X", ["X[t-1]"], mean=0.1, sd=0.5, weights={"X[t-1]": 0.8})
    reading = Gaussian("Y", ["X"], mean=0, sd=0.7, weights={"X": 1})
    network = BayesianNetwork(
        [Plate("t", 6, [level, reading], first=[Gaussian("X", mean=1, sd=2)])]
    )
    frame = draw_rows(network, [6] * 4).drop(columns="X")
    options = {"start": "network", "iterations": 3, "fixed": "Y"}
    fitted = sepset.fit(network, frame, **KEYS, **options)
    assert fitted.history == pytest.approx(
        sepset.fit(network, pivot_rows(frame), **options).history
    )
    frame = draw_rows(network).drop(columns="X")
    wide = pivot_rows(frame)
    for row in sepset.predict(network, frame, "X", **KEYS).to_dict("records"):
        posterior = network.given(wide.loc[row["id"]].dropna().to_dict())[f"X[{row['t']}]"]
        assert (row["X_mean"], row["X_sd"]) == pytest.approx((posterior.mean, posterior.sd))


def test_a_plate_without_lags(both_engines):
    for structure in ({"kind": (2, [[]]), "Y": (3, [["kind"]])}, {"Y": (3, [[]])}):
        network = build_network(structure, 6)
        frame = draw_rows(network)
        result, wide = sepset.predict(network, frame, **KEYS), pivot_rows(frame)
        expected = sepset.predict(network, wide, "Y[0]")["log_likelihood"][frame["id"]]
        assert [*result["log_likelihood"]] == pytest.approx([*expected])
        fitted = sepset.fit(network, frame, **KEYS)
        assert fitted.log_likelihood == pytest.approx(
            sepset.fit(network, wide).log_likelihood, 1e-4
        )
