"""The `explore` command."""

import functools
from pathlib import PurePath
from typing import Any

import click

import sepset
from sepset.cli.common import format_examples, print_json, with_case


@click.command(
    epilog=format_examples(
        "sepset explore",
        "sepset explore burglary",
        "sepset explore asia --given dysp=yes --no-browser",
    )
)
@functools.partial(with_case, accepts_diagram=True, is_network_optional=True)
@click.option("--port", default=0, help="The TCP port.  [default: any free port]")
@click.option("--no-browser", is_flag=True, help="Only print the URL.")
def explore(case: Any, port: int, no_browser: bool, as_json: bool) -> None:
    """Query and edit a network in a browser, or build one without NETWORK. Ctrl-C stops it."""
    source = click.get_current_context().params["source"] or ""
    network = case.network if isinstance(case, sepset.Case) else case.diagram
    title = network.name or click.format_filename(PurePath(source).name)
    explorer = sepset.explore(case, title=title, port=port, browser=not no_browser, block=False)
    with explorer:
        if as_json:
            print_json({"url": explorer.url})
        else:
            click.echo(explorer.url)
        click.echo("Ctrl-C stops the explorer.", err=True)
        explorer.wait()
        if explorer.has_unsaved_edits:
            message = "The network has edits that were not downloaded. Ctrl-C again discards them."
            click.echo(message, err=True)
            explorer.wait()
