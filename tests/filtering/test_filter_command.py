"""`sepset filter`."""

import io
import json
import math

import pytest
from click.testing import CliRunner

import sepset
from sepset import Node
from sepset.cli import main
from sepset.data.line_stream import stream_lines
from tests.filtering.models import YES_NO, build_umbrella

BIAS = Node("Bias", YES_NO, table=[0.25, 0.75])


@pytest.fixture
def run_filter(tmp_path):
    sepset.save(build_umbrella(BIAS), tmp_path / "net.toml")

    def run_filter(text, *arguments, from_file=False):
        (tmp_path / "data.csv").write_text(text, encoding="utf-8", newline="")
        data = str(tmp_path / "data.csv") if from_file else "-"
        command = ["filter", str(tmp_path / "net.toml"), data, *arguments]
        return CliRunner().invoke(main, command, input=text.encode())

    return run_filter


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    "text", ["Umbrella\nyes\n\nno\n", "\ufeffday;umbrella\r\n1;Yes\r\n2;?\r\n3; no"]
)
def test_each_row_is_one_update(run_filter, text, from_file):
    result = run_filter(text, "--json", "--forecast", "2", from_file=from_file)
    *lines, end = map(json.loads, result.stdout.splitlines())
    state = build_umbrella(BIAS).start_filter()
    for line, reading in zip(lines, ["yes", None, "no"], strict=True):
        state = state.update(Umbrella=reading)
        assert line == state.to_dict() | {"marginals": state.marginals("Rain", "Bias").to_dict()}
    assert end == {"forecast": [{"Rain": step["Rain"].to_dict()} for step in state.forecast(2)]}


def test_text_output_and_the_last_state(run_filter):
    assert run_filter("Umbrella\nyes\nyes\n", "Rain", "--last", "--forecast", "1").stdout == (
        "1: Rain (yes 0.883357, no 0.116643); log-likelihood -1.04555\n"
        "2 (forecast): Rain (yes 0.653343, no 0.346657)\n"
    )


def test_a_static_column_is_one_finding(run_filter):
    result = run_filter("Bias,Umbrella\nyes,yes\nyes,\n", "--last", "--json")
    assert json.loads(result.stdout)["log_likelihood"] == pytest.approx(math.log(0.25 * 0.55))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "standard input is empty"),
        ("yes\nno\n", "no column is named after a variable"),
        ("Umbrella\nyes\nmaybe\n", "row 2 (line 3)"),
        ("Umbrella,Rain\nyes\n", "line 2: it has 1 field, but"),
        ("Bias,Umbrella\nyes,yes\nno,yes\n", "row 2 (line 3): Bias is static"),
    ],
)
def test_bad_input_is_explained(run_filter, text, message):
    result = run_filter(text)
    assert result.exit_code == 2
    assert message in result.stderr


def test_rows_are_yielded_before_the_input_ends():
    blocks = [b"Umbrella\nye", b"s\nn", b"o"]

    class Pipe(io.BufferedIOBase):
        def read1(self, _size):
            return blocks.pop(0) if blocks else b""

    tables = stream_lines(Pipe(), ["Umbrella"])
    received = [(table.get_column("Umbrella").to_list(), len(blocks)) for table in tables]
    assert received == [([], 2), (["yes"], 1), ([], 0), (["no"], 0)]
