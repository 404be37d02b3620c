"""The `fit` and `learn` commands."""

from pathlib import Path
from typing import Any

import click

import sepset
from sepset.cli.bins import bins_option, continuous_option
from sepset.cli.common import (
    encoding_option,
    format_examples,
    json_option,
    load_network,
    print_json,
    print_result,
    rename_option,
    save_network,
    select_encoding,
    with_limits,
    with_overwrite_check,
)
from sepset.cli.data import data_argument, sheet_option, with_sequence_options, with_value_options
from sepset.formats import registry

_output_option = click.option(
    "-o", "--output", metavar="FILE", help="Save the network, in the format that the suffix names."
)
_weights_option = click.option(
    "--weights", metavar="COLUMN", help="The column of frequency weights."
)
_sample_size_option = click.option(
    "--sample-size", type=float, help="Rescale normalized or survey weights to this sum."
)
_seed_option = click.option("--seed", default=0, show_default=True, help="The random seed.")


def _get_optional_argument(
    _context: object, _option: object, values: tuple[str, ...]
) -> str | None:
    if len(values) > 1:
        raise click.UsageError(f"expected NETWORK and DATA, got {len(values) + 1} arguments")
    return values[0] if values else None


@click.command(
    epilog=format_examples(
        "sepset sample asia -n 2000 --seed 0 -o patients.csv",
        "sepset fit asia patients.csv -o fitted.toml",
        "sepset fit fitted.toml patients.csv --experience 500 --fixed either -o updated.toml",
        "sepset fit patients.csv --arc smoke lung --arc lung xray -o chain.toml",
    )
)
@click.argument("source", metavar="[NETWORK]", nargs=-1, callback=_get_optional_argument)
@data_argument
@_output_option
@click.option(
    "--arc",
    "arcs",
    nargs=2,
    multiple=True,
    metavar="PARENT CHILD",
    help="In place of NETWORK, an arc between two columns; repeat for more.",
)
@continuous_option
@bins_option
@click.option("-t", "--target", metavar="COLUMN", help="With --arc, supervises the binning.")
@_weights_option
@_sample_size_option
@click.option(
    "--prior", type=float, help="The pseudo-count per CPT entry.  [default: 1, or 0 in an update]"
)
@click.option(
    "--experience",
    type=float,
    metavar="ROWS",
    help="Update the CPTs, with this equivalent sample size per CPT row.",
)
@click.option("--fixed", multiple=True, metavar="NAME", help="A node not to fit; repeat for more.")
@click.option(
    "--keep-zeros/--no-keep-zeros",
    default=True,
    show_default=True,
    help="Keep the network's zero probabilities.",
)
@click.option(
    "--start",
    type=click.Choice(["data", "network"]),
    help="EM starts from the data's counts, or from the network's parameters.  [default: data]",
)
@click.option(
    "--restarts",
    type=int,
    help="Random starts for EM.  [default: 4 if a latent variable's states are symmetric]",
)
@click.option("--iterations", type=int, help="The maximum per EM run.  [default: 1000]")
@_seed_option
@with_sequence_options
@with_value_options
@rename_option
@encoding_option
@sheet_option
@with_overwrite_check
@json_option
@with_limits
def fit(
    source: str | None,
    data: str,
    arcs: tuple[tuple[str, str], ...],
    output: str | None,
    as_json: bool,
    rename: bool,
    encoding: str | None,
    **settings: Any,
) -> None:
    """Fit a network's CPTs to the rows of a file.

    DATA is a CSV, Parquet or Netica case file, or - for standard input, with columns named after
    variables. Missing values and latent variables are handled by EM. With --arc, the states come
    from the data, and measurements are discretised.
    """
    if (source is None) != bool(arcs):
        raise click.UsageError("give either NETWORK and DATA, or DATA and --arc PARENT CHILD")
    _check_output_format(output)
    specified = {name: value for name, value in settings.items() if value is not None}
    network = arcs if source is None else load_network(source, encoding)
    encoding = encoding if source is None else select_encoding(data, encoding)
    result = sepset.fit(network, data, encoding=encoding, **specified)
    _save_and_print(result, output, rename=rename, as_json=as_json, with_arcs=bool(arcs))


@click.command(
    epilog=format_examples(
        "sepset sample asia -n 2000 --seed 0 -o patients.csv",
        "sepset learn patients.csv -o learned.toml",
        "sepset learn patients.csv --require smoke lung --forbid dysp bronc --max-parents 2",
        "sepset learn patients.csv --method tan --target lung --ignore either",
        "sepset learn patients.csv --method pc --significance 0.05 --bootstrap 20",
    )
)
@data_argument
@_output_option
@click.option(
    "--method",
    default="tabu",
    show_default=True,
    type=click.Choice(["tabu", "pc", "chow-liu", "naive-bayes", "tan"], case_sensitive=False),
)
@click.option(
    "-t",
    "--target",
    metavar="COLUMN",
    help="The class, or the root of chow-liu. Supervises the binning.",
)
@continuous_option
@bins_option
@click.option(
    "--score", type=click.Choice(["bic", "bdeu"], case_sensitive=False), help="[default: bic]"
)
@click.option("--equivalent-sample-size", type=float, help="For bdeu.  [default: 1]")
@click.option("--significance", type=float, help="The level of pc's tests.  [default: 0.01]")
@click.option(
    "--bootstrap", type=int, metavar="REPLICATES", help="Estimate arc strengths from resamples."
)
@click.option(
    "--draw", "picture_path", metavar="FILE", help="Save the graph, with strengths as line widths."
)
@click.option(
    "--require", "required", nargs=2, multiple=True, metavar="PARENT CHILD", help="A required arc."
)
@click.option(
    "--forbid", "forbidden", nargs=2, multiple=True, metavar="PARENT CHILD", help="A forbidden arc."
)
@click.option("--max-parents", type=int, help="The maximum number of parents per variable.")
@click.option(
    "--column", "columns", multiple=True, metavar="COLUMN", help="A column to use.  [default: all]"
)
@with_value_options
@_weights_option
@_sample_size_option
@click.option("--prior", type=float, help="The pseudo-count per CPT entry.  [default: 1]")
@_seed_option
@rename_option
@encoding_option
@sheet_option
@with_overwrite_check
@json_option
@with_limits
def learn(
    data: str,
    output: str | None,
    as_json: bool,
    rename: bool,
    picture_path: str | None,
    columns: tuple[str, ...],
    blanks: tuple[str, ...],
    **settings: Any,
) -> None:
    """Learn a network's structure and CPTs from the rows of a file.

    DATA is a CSV, Parquet or Netica case file, or - for standard input, and each column becomes a
    variable. An empty value or ? is missing. The options that name an arc or a column may be
    repeated.
    """
    _check_output_format(output)
    specified = {name: value for name, value in settings.items() if value is not None}
    result = sepset.learn(data, columns=columns or None, blanks=blanks or None, **specified)
    _save_and_print(result, output, rename=rename, as_json=as_json, with_arcs=True)
    if picture_path is not None:
        sepset.draw(result).save(picture_path)


def _check_output_format(output: str | None) -> None:
    """Reject an unknown suffix before the computation starts."""
    if output is not None:
        registry.import_writer(registry.get_suffix(Path(output)))


def _save_and_print(
    result: "sepset.Fit", output: str | None, *, rename: bool, as_json: bool, with_arcs: bool
) -> None:
    if output is not None:
        save_network(result.network, output, rename=rename)
    if as_json:
        print_json({**result.to_dict(), "network": result.network.to_dict()})
    else:
        print_result(f"{result.network}\n\n{result}" if with_arcs else result)
        if result.arc_strengths is not None:
            print_result(f"\n{result.arc_strengths}")
    if output is None:
        click.echo("The network was not saved; to save it, add -o FILE", err=True)
