"""--timeout on the commands that take it."""

import json

import pytest
from click.testing import CliRunner

from sepset.cli import main

FINDING = ["asia", "-g", "xray=yes"]
COMMANDS = [
    ["query", *FINDING, "lung"],
    ["likelihood", *FINDING],
    ["map", *FINDING],
    *(["solve", *FINDING, "--task", task] for task in ("PR", "MAR", "MPE")),
]

pytestmark = pytest.mark.usefixtures("compiled")


def run_command(*arguments):
    return CliRunner().invoke(main, arguments)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_output_says_that_it_is_approximate(command):
    assert "approximate" in run_command(*command, "--timeout", "600").output
    assert json.loads(run_command(*command, "--timeout", "600", "--json").stdout)["is_approximate"]


@pytest.mark.parametrize("task", ["PR", "MAR", "MPE", "MMAP"])
def test_solve_keeps_the_competition_format(task, tmp_path):
    (query_path := tmp_path / "query").write_text("2 1 3")
    command = ["solve", *FINDING, "--task", task, *["--query", str(query_path)] * (task == "MMAP")]
    heading, *numbers = run_command(*command, "--timeout", "600").stdout.split()
    _, *expected = run_command(*command).stdout.split()
    assert heading == task
    assert [*map(float, numbers)] == pytest.approx([*map(float, expected)])


def test_query_lists_only_its_targets():
    output = json.loads(run_command(*COMMANDS[0], "--timeout", "600", "--json").stdout)
    expected = json.loads(run_command(*COMMANDS[0], "--json").stdout)["marginals"]["lung"]["yes"]
    assert list(output["marginals"]) == ["lung"]
    assert output["marginals"]["lung"]["yes"]["probability"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "asia", "--joint", "--timeout", "1"], "omit it or --joint"),
        (["map", "asia", "--top", "2", "--timeout", "1"], "omit it or --top"),
        (["likelihood", "asia", "--timeout", "0"], "timeout must be a positive"),
    ],
)
def test_invalid_options_are_refused(arguments, message):
    result = run_command(*arguments)
    assert result.exit_code != 0
    assert message in result.output
