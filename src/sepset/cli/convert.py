"""The `convert` command."""

import click

import sepset
from sepset.cli.common import (
    encoding_option,
    format_examples,
    load_network,
    rename_option,
    save_network,
    with_overwrite_check,
)
from sepset.formats import registry


@click.command(
    epilog=format_examples(
        "sepset convert asia asia.xdsl",
        "sepset convert burglary burglary.net.gz",
        "sepset convert oil oil.net",
        "sepset convert chain chain.net --rename",
        "sepset convert cardiac cardiac.txt --to bif",
    )
)
@click.argument("source", metavar="NETWORK")
@click.argument("output")
@click.option(
    "--from",
    "source_format",
    type=click.Choice(registry.READABLE_FORMATS, case_sensitive=False),
    help="The format of NETWORK.  [default: by content]",
)
@click.option(
    "--to",
    "target_format",
    type=click.Choice(registry.WRITABLE_FORMATS, case_sensitive=False),
    help="The format of OUTPUT.  [default: by suffix]",
)
@click.option(
    "--slices", type=click.IntRange(min=1), help="The number of time slices of a dynamic network."
)
@rename_option
@encoding_option
@with_overwrite_check
def convert(
    source: str,
    output: str,
    source_format: str | None,
    target_format: str | None,
    slices: int | None,
    rename: bool,
    encoding: str | None,
) -> None:
    """Save a network or an influence diagram in another format.

    The suffix of OUTPUT names the format: .toml, .bif, .xmlbif, .net, .xdsl, .dne or .uai, with .gz
    to compress. Only .toml holds every model, .bif and .uai hold no diagram, and .uai keeps no
    names, edges or values. An existing file is replaced atomically. With --rename, a BIF file has
    only names that pyAgrum can parse.
    """
    if source_format or slices:
        network = sepset.load(source, source_format, encoding=encoding, slices=slices)
    else:
        network = load_network(source, encoding)
    save_network(network, output, target_format, rename=rename)
