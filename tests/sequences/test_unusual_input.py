"""Outliers, ambiguous shapes and time columns, and structures given as arcs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner

import sepset
from sepset import Gaussian
from sepset.cli import main
from sepset.cli.findings import parse_findings
from tests.sequences.models import build_hmm, build_network

KEYS = {"sequence": "id", "time": "t"}
SYMBOLS = ["s0", "s3", "s1"]


def test_an_outlier_does_not_cancel_a_path_s_probability():
    emission = Gaussian("Y", ["S"], mean=[0, 1], sd=[1, 2])
    network = build_hmm([0.5, 0.5], [[0.7, 0.3], [0.4, 0.6]], emission)
    case = network.given(Y=[1e9, None, None])
    assert case.mpe().probability == pytest.approx(0.6 * 0.6)
    assert case.map("S").probability == pytest.approx(0.6 * 0.6)


def test_em_is_exact_for_an_outlier_nearest_to_an_impossible_state():
    emission = Gaussian("Y", ["S"], mean=[0, 0, 0], sd=[1, 1, 2])
    network = build_hmm([0.3, 0.7, 0], [[0.9, 0.1, 0], [0.2, 0.8, 0], [0, 0, 1]], emission, 2)
    frame = pl.DataFrame({"t": [0, 1], "Y": [0.0, 1e9]})
    report = sepset.fit(network, frame, time="t", prior=0, start="network", iterations=1, fixed="Y")
    assert report.network["S[0]"].table == pytest.approx([0.3, 0.7, 0])
    assert report.network["S[1]"].table == pytest.approx(network["S[1]"].table)


@pytest.mark.parametrize("values", [[SYMBOLS], [SYMBOLS, ["s1", "s2"]], np.array([SYMBOLS] * 4)])
def test_stacked_sequences_do_not_resize_the_plate(values):
    with pytest.raises(sepset.EvidenceError, match="one sequence at a time"):
        build_network("hmm", 3).given(Y=values)


def test_alternative_states_may_resize_the_plate():
    network = build_network("hmm", 3)
    expected = network.with_plate_sizes(t=2).given(Y=[["s0", "s1"], ["s2", "s3"]]).log_likelihood()
    assert network.given(Y=[{"s0", "s1"}, {"s2", "s3"}]).log_likelihood() == expected
    assert len(network.given(Y=[["s0", "s1"], "s2"]).network) == 4


@pytest.mark.parametrize(
    "times",
    [
        [20240131, 20240201, 20240203],
        ["20231231", "20240101", "20240103"],
        [2**60, 2**60 + 1, 2**60 + 3],
        pd.to_datetime([0, 1500, 4500], unit="ns"),
        pd.to_timedelta([0, 1500, 4500], unit="ns"),
    ],
)
def test_times_keep_their_unit(times):
    network = build_network("hmm", 4)
    expected = network.given(Y=["s0", "s3", None, "s1"]).log_likelihood()
    frame = pd.DataFrame({"t": times, "Y": SYMBOLS}).iloc[::-1]
    for data in (frame, pl.from_pandas(frame)):
        result = sepset.predict(network, data, "S", time="t")
        assert [*result["log_likelihood"]] == pytest.approx([expected] * 3)


def test_monthly_sequences_may_start_on_different_days():
    times = ["2024-01-15", "2024-02-15", "2024-03-15", "2024-01-31", "2024-02-29", "2024-03-31"]
    network = build_network("hmm", 3)
    frame = pl.DataFrame({"id": [*"aaabbb"], "t": times, "Y": SYMBOLS * 2})
    expected = network.given(Y=SYMBOLS).log_likelihood()
    result = sepset.predict(network, frame, "S", **KEYS)
    assert [*result["log_likelihood"]] == pytest.approx([expected] * 6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"t": [202311, 202312, 202401, 202402]}, "a year and its month or week"),
        ({"t": [5, 65, 125, 185]}, "divide the times by 60, or sort the rows and omit time"),
        ({"t": ["2024Q1", "2024Q2", "2024Q3", "2024Q4"]}, "ISO 8601.*omit time"),
        ({"t": ["0", "1", "two", "3"]}, "row 2, column 't' has 'two'"),
        ({"t": ["2024-01-01", " ", "2024-01-03", "2024-01-04"]}, "row 1, column 't' has no time"),
        ({"t": ["2024-01-01T00:00Z", *["2024-01-01T01:00"] * 3]}, "row 1.* has no UTC offset"),
        ({"id": ["99", "99", "NA", "b"]}, "row 2, column 'id' has no sequence identifier"),
    ],
)
def test_ambiguous_keys_are_refused(changes, message):
    frame = pl.DataFrame({"id": ["a"] * 4, "t": range(4), "Y": ["s0"] * 4} | changes)
    with pytest.raises(sepset.EvidenceError, match=message):
        sepset.fit(build_network("hmm", 2), frame, blanks=["NA", "99"], **KEYS)


def test_an_identifier_ignores_unicode_form_but_not_case():
    network = build_network("hmm", 2)
    frame = pl.DataFrame({"id": ["zo\u00eb", "zoe\u0308 ", "Zo\u00eb"], "Y": SYMBOLS})
    expected = [network.given(Y=part).log_likelihood() for part in (SYMBOLS[:2], SYMBOLS[2:])]
    result = sepset.predict(network, frame, "S", sequence="id")
    assert [*result["log_likelihood"]] == pytest.approx([expected[0], *expected])


def test_a_late_instance_names_its_parameter_group():
    network = build_network("hmm", 30)
    frame = sepset.sample(network, 2, seed=0, lengths=np.array(9), **KEYS)
    fitted = sepset.fit(network, frame, fixed="S[7]", prior={"Y[9]": 1e12}, **KEYS).network
    assert fitted["S[1]"].table.tolist() == network["S[1]"].table.tolist()
    assert fitted["S[0]"].table != pytest.approx(network["S[0]"].table)
    assert fitted["Y[0]"].table == pytest.approx(np.full((3, 4), 0.25))


def test_lagged_arcs_give_the_fit_of_the_declared_network():
    network = build_network("order two", 3)
    frame = sepset.sample(network, 20, lengths=10, seed=0, **KEYS).with_columns(note=pl.lit("x"))
    arcs = [("S[t-2]", "S"), ("S[t-1]", "S"), ("S", "Y")]
    fitted = sepset.fit(arcs, frame.reverse(), **KEYS).network
    expected = sepset.fit(network, frame, **KEYS).network
    assert fitted.arcs == expected.arcs
    for name in expected:
        assert fitted[name].table == pytest.approx(expected[name].table)


@pytest.mark.parametrize("continuous", ["gaussian", "bins"])
def test_lagged_arcs_between_measurements(continuous):
    values = np.random.default_rng(0).normal(size=60).cumsum()
    frame = pl.DataFrame({"day": range(60), "X": values})
    report = sepset.fit([("X[day-1]", "X")], frame, time="day", continuous=continuous)
    node = report.network["X[1]"]
    if continuous == "gaussian":
        slope = np.polyfit(values[:-1], values[1:], 1)[0]
        assert float(*node.weights.values()) == pytest.approx(slope)
    else:
        assert report.binned == ("X",)
        assert report.counts["X"].sum() == 59


@pytest.mark.parametrize(
    ("arcs", "keys", "message"),
    [
        ([("S[t-1]", "S")], {}, "a lagged parent needs sequence or time"),
        ([("S", "S[t-1]")], KEYS, "only an arc's parent"),
        ([("S[t-1]", "S"), ("S[day-1]", "Y")], KEYS, "along day and t"),
        ([("S", "Y"), ("Y", "S")], KEYS, "form a cycle"),
        ([("Q[t-1]", "S")], KEYS, "no column 'Q'"),
        ([("id", "S")], KEYS, "'id' is a variable"),
    ],
)
def test_invalid_lagged_arcs_are_refused(arcs, keys, message):
    frame = pl.DataFrame({"id": ["a"] * 3, "t": range(3), "S": SYMBOLS, "Y": SYMBOLS})
    with pytest.raises(sepset.SepsetError, match=message):
        sepset.fit(arcs, frame, **keys)


def test_lagged_arcs_on_the_command_line(tmp_path):
    data, output = tmp_path / "days.csv", tmp_path / "fitted.toml"
    data.write_text("t,S\n2,b\n0,a\n1,a\n3,b\n")
    options = ["--arc", "S[t-1]", "S", "--time", "t", "--prior", "0", "-o", str(output)]
    result = CliRunner().invoke(main, ["fit", str(data), *options])
    assert result.exit_code == 0, result.output
    assert sepset.load(output)["S[1]"].table.tolist() == [[0.5, 0.5], [0, 1]]


def test_a_range_is_one_slice_s_finding_on_the_command_line():
    findings = parse_findings(build_network("gaussian", 2), ["Y=1.2,(0,1],?,[2, 3)"])
    assert findings == {"Y": ["1.2", "(0,1]", None, "[2, 3)"]}
