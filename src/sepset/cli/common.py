"""The arguments, options and output that the commands share."""

import functools
import itertools
import json
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import sepset
from sepset.cli.findings import parse_findings, parse_interventions
from sepset.model.names import format_suggestion
from sepset.network.base import BaseNetwork, Network, describe_wrong_type
from sepset.network.directed import DirectedNetwork
from sepset.support import file_io
from sepset.support.formatting import escape_unprintable

if TYPE_CHECKING:
    from sepset.formats.writer_output import AnyNetwork

Command = Callable[..., None]
NetworkType = TypeVar("NetworkType", bound=BaseNetwork)

# The command parameters that name input files, and what error messages call each.
_INPUT_PARAMETERS = {
    "source": "network",
    "data": "data",
    "evidence": "evidence",
    "second": "network",
}

_ASCII_FALLBACKS = {
    **str.maketrans("█▉▊▋▌×–₀₁₂₃₄₅₆₇₈₉", "#####*-0123456789", "▍▎▏"),
    **str.maketrans({"Σ": "sum", "∏": "prod", "Φ": "Phi", "Ψ": "Psi", "ψ": "psi", "λ": "lambda"}),
    **str.maketrans({"→": "->", "←": "<-", "…": "...", "—": "--"}),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    help="The text encoding of the input, such as cp1251 or gbk.  [default: detected]",
)
do_option = click.option(
    "--do",
    "interventions",
    multiple=True,
    metavar="NAME=STATE",
    help="An intervention; repeat for more. NAME=a:0.3,b:0.7 sets a distribution. A plate takes"
    " one state for all instances, or one for each with ? for those to leave alone.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="Approximate, with bounds, for at most this long. Ctrl-C prints the best result so far.",
)
rename_option = click.option(
    "--rename", is_flag=True, help="Replace the names that the output format cannot hold."
)


def with_overwrite_check(command: Command) -> Command:
    """Add --overwrite, without which no output parameter may name an input file."""

    @click.option("--overwrite", is_flag=True, help="Allow the output to replace an input file.")
    @functools.wraps(command)
    def run_command(*args: Any, overwrite: bool, **kwargs: Any) -> None:
        parameters = click.get_current_context().params
        outputs = (parameters["output"], parameters.get("picture_path"))
        for output, (name, role) in itertools.product(outputs, _INPUT_PARAMETERS.items()):
            path = parameters.get(name)
            if not overwrite and path and output and file_io.is_same_file(path, output):
                raise sepset.FormatError(
                    f"{output}: the output is also the input {role} file; choose another output"
                    " path, or pass --overwrite to replace it"
                )
        command(*args, **kwargs)

    return run_command


def with_limits(command: Command) -> Command:
    """Add the resource limit options, and run the command inside `sepset.options`."""

    @click.option(
        "--memory", metavar="SIZE", help="Memory limit, such as 2GiB.  [default: half of RAM]"
    )
    @click.option("--work", type=float, help="Limit on multiplications.  [default: 2e11]")
    @click.option("--threads", type=int, help="Thread count for large jobs.  [default: all cores]")
    @click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler, for large jobs.")
    @click.option("--gpu", is_flag=True, help="Run large steps on an NVIDIA GPU.")
    @functools.wraps(command)
    def run_command(**parameters: Any) -> None:
        names = ("memory", "work", "threads", "cluster", "gpu")
        settings = {name: parameters.pop(name) for name in names}
        with sepset.options(**settings):
            command(**parameters)

    return run_command


def with_any_case(command: Command) -> Command:
    """`with_case`, for a command that also takes an influence diagram."""
    return with_case(command, accepts_diagram=True)


def with_case(
    command: Command,
    *,
    accepts_diagram: bool = False,
    applies_interventions: bool = True,
    is_network_optional: bool = False,
) -> Command:
    """Add NETWORK and the evidence, --do and limit options, and pass the resulting `case`.

    Without `applies_interventions`, the command gets the texts of --do as `interventions`. With
    `is_network_optional`, an omitted NETWORK is an empty one.
    """

    @click.argument(
        "source",
        metavar="[NETWORK]" if is_network_optional else "NETWORK",
        required=not is_network_optional,
    )
    @click.option(
        "-g",
        "--given",
        multiple=True,
        metavar="NAME=STATE",
        help="A finding; repeat for more. NAME=a,b means one of these states, and NAME=a:4,b:1"
        " gives each state a likelihood weight. A plate takes one finding for each instance, with"
        " commas between and ? for unobserved.",
    )
    @do_option
    @click.option("--evidence", metavar="FILE", help="Findings from a UAI evidence file.")
    @encoding_option
    @json_option
    @with_limits
    @functools.wraps(command)
    def run_command(
        source: str | None,
        given: tuple[str, ...],
        evidence: str | None,
        encoding: str | None,
        **parameters: Any,
    ) -> None:
        network = sepset.BayesianNetwork([]) if source is None else load_network(source, encoding)
        if not accepts_diagram:
            reject_diagram(network)
        if applies_interventions:
            network = apply_interventions(network, parameters.pop("interventions"))
        target = network  # unlike a case, it lets the findings set the length of a time plate
        if evidence is not None:
            from sepset.formats.uai.results import resolve_indexed_findings

            indexed_findings = sepset.load_uai_evidence(evidence, encoding=encoding)
            target = network.given(resolve_indexed_findings(network, indexed_findings))
        command(target.given(parse_findings(network, given)), **parameters)

    return run_command


def reject_diagram(network: BaseNetwork) -> Any:
    """`network`, unless it is an influence diagram, which has no joint distribution."""
    if not isinstance(network, Network):
        command = click.get_current_context().info_name
        raise sepset.EvidenceError(
            f"{command} needs a Bayesian or Markov network, {describe_wrong_type(network)}"
        )
    return network


def apply_interventions(network: NetworkType, texts: Sequence[str]) -> NetworkType:
    """The network under the values of --do."""
    if not texts:
        return network
    if not isinstance(network, DirectedNetwork):
        raise sepset.EvidenceError("--do needs arcs, which a Markov network does not have")
    return network.do(parse_interventions(network, texts))


def load_network(source: str, encoding: str | None = None) -> Any:
    """Load the file `source` or, if there is none, the bundled example of that name."""
    names = sepset.example_names()
    if source in names and not os.path.isfile(source):  # noqa: PTH113 (never raises, unlike Path)
        return sepset.example(source)
    if source.isidentifier() and not os.path.lexists(source):
        hint = format_suggestion(source, names, "examples")
        raise sepset.FormatError(f"there is no file or example {source!r}{hint}")
    return sepset.load(source, encoding=select_encoding(source, encoding))


def select_encoding(path: str, encoding: str | None) -> str | None:
    """Return the encoding for one input file.

    A command with both NETWORK and DATA has one --encoding, which skips a file that is UTF-8.
    """
    if encoding is None or not {"source", "data"} <= click.get_current_context().params.keys():
        return encoding
    return None if file_io.has_utf8_text(Path(path)) else encoding


def save_network(
    network: "AnyNetwork",
    output: str,
    format: str | None = None,
    *,
    rename: bool,
) -> None:
    """Save a network, and list any changed names on standard error."""
    renaming = sepset.save(network, output, format, rename=rename)
    if renaming is None:
        return
    for old, new in renaming["variables"].items():
        click.echo(escape_unprintable(f"Renamed variable {old!r} to {new!r}"), err=True)
    for variable, states in renaming["states"].items():
        for old, new in states.items():
            click.echo(
                escape_unprintable(f"Renamed state {old!r} of {variable!r} to {new!r}"), err=True
            )


def format_examples(*lines: str) -> str:
    """Format a help epilog. The backspace character stops click from rewrapping it."""
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


def print_result(result: object) -> None:
    """Print a result, replacing the characters that standard output cannot encode."""
    text, encoding = str(result), sys.stdout.encoding or "utf-8"
    if not encoding.lower().startswith("utf"):
        text = text.translate(_ASCII_FALLBACKS)
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def print_json(data: object) -> None:
    click.echo(json.dumps(_replace_non_finite(data)))


def _replace_non_finite(data: object) -> object:
    """Replace infinities and NaN by None, as JSON has neither."""
    if isinstance(data, dict):
        return {key: _replace_non_finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_replace_non_finite(item) for item in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
