"""The `predict` and `sample` commands, and the options for reading data."""

import sys
from typing import Any

import click

import sepset
from sepset.cli.common import (
    Command,
    apply_interventions,
    do_option,
    encoding_option,
    format_examples,
    load_network,
    reject_diagram,
    select_encoding,
    with_limits,
    with_overwrite_check,
)
from sepset.cli.findings import parse_findings
from sepset.support.formatting import escape_unprintable, format_quantity

_output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="A .csv, .tsv, .csv.gz or .parquet file.  [default: CSV on standard output]",
)


_missing_value_option = click.option(
    "--blank",
    "blanks",
    multiple=True,
    metavar="TEXT",
    help="A missing-value marker, such as NA; repeat for more.",
)
_ignore_option = click.option(
    "--ignore", multiple=True, metavar="COLUMN", help="A column to skip; repeat for more."
)
sheet_option = click.option(
    "--sheet", metavar="NAME", help="The sheet of a workbook, by name or by number from 1."
)
data_argument = click.argument(
    "data", callback=lambda _context, _argument, name: "/dev/stdin" if name == "-" else name
)


def with_target_options(command: Command) -> Command:
    """Add the argument `targets`, and the options `option_targets` and `leave_one_out`."""
    argument = click.argument("targets", metavar="[TARGET]...", nargs=-1)
    target_option = click.option(
        "-t",
        "--target",
        "option_targets",
        multiple=True,
        metavar="NAME",
        help="The same as TARGET.",
    )
    leave_one_out_option = click.option(
        "--leave-one-out", is_flag=True, help="Use each TARGET's value as evidence for the others."
    )
    return argument(target_option(leave_one_out_option(command)))


def with_sequence_options(command: Command) -> Command:
    """Add the options `sequence` and `time`."""
    sequence_option = click.option(
        "--sequence", metavar="COLUMN", help="With a row per slice, identifies its sequence."
    )
    time_option = click.option(
        "--time", metavar="COLUMN", help="With a row per slice, its number or date."
    )
    return sequence_option(time_option(command))


def with_value_options(command: Command) -> Command:
    """Add the options `unknown`, `blanks` and `ignore`."""
    unknown_option = click.option(
        "--unknown",
        type=click.Choice(["error", "blank"]),
        default="error",
        show_default=True,
        help="Whether a value that matches no state is an error or missing.",
    )
    return unknown_option(_missing_value_option(_ignore_option(command)))


@click.command(
    epilog=format_examples(
        "sepset sample asia -n 1000 --seed 0 -o patients.csv",
        "sepset predict asia patients.csv lung tub -o scored.csv",
        "sepset predict asia patients.csv --ignore lung --prefix new_ --impute -o filled.parquet",
    )
)
@click.argument("source", metavar="NETWORK")
@data_argument
@with_target_options
@_output_option
@click.option("--impute", is_flag=True, help="Fill missing values with each row's MPE.")
@with_sequence_options
@with_value_options
@click.option("--prefix", default="", help="A prefix for the name of every added column.")
@sheet_option
@encoding_option
@with_overwrite_check
@with_limits
def predict(
    source: str,
    data: str,
    targets: tuple[str, ...],
    option_targets: tuple[str, ...],
    output: str | None,
    encoding: str | None,
    **settings: Any,
) -> None:
    """Add posteriors and a log-likelihood to every row of a file.

    DATA is a CSV, Parquet or Netica case file of any size, a workbook, or - for standard input,
    with columns named after variables. An empty value or ? is missing. The values of all TARGETs
    are held out together. Without a TARGET, every variable is predicted from the rest of its row.
    """
    written = sepset.predict(
        load_network(source, encoding),
        data,
        targets + option_targets or None,
        output=output or sys.stdout.buffer,
        overwrite=True,  # with_overwrite_check has already compared the paths
        encoding=select_encoding(data, encoding),
        **settings,
    )
    _print_row_count(written.rows, output)


@click.command(
    epilog=format_examples(
        "sepset sample asia -n 5 --seed 0",
        "sepset sample burglary -n 10000 --given Alarm=yes -o alarms.parquet",
    )
)
@click.argument("source", metavar="NETWORK")
@click.option(
    "-n",
    "--rows",
    "row_count",
    default=1000,
    show_default=True,
    help="The number of rows or sequences.",
)
@click.option("-g", "--given", multiple=True, metavar="NAME=STATE", help="A finding, as for query.")
@do_option
@with_sequence_options
@click.option(
    "--length", "lengths", type=int, help="Slices per sequence.  [default: the plate's size]"
)
@click.option("--seed", type=int, help="The random seed.  [default: random]")
@_output_option
@encoding_option
@with_overwrite_check
@with_limits
def sample(
    source: str,
    row_count: int,
    given: tuple[str, ...],
    interventions: tuple[str, ...],
    output: str | None,
    encoding: str | None,
    **settings: Any,
) -> None:
    """Draw random rows from a network, or exactly from its posterior."""
    network = apply_interventions(reject_diagram(load_network(source, encoding)), interventions)
    case = network.given(parse_findings(network, given))
    _print_row_count(
        sepset.sample(case, row_count, output=output or sys.stdout.buffer, **settings).rows, output
    )


def _print_row_count(row_count: int, output: str | None) -> None:
    if output:
        click.echo(
            escape_unprintable(f"Wrote {format_quantity(row_count, 'row')} to {output}"), err=True
        )
