"""The `draw` command."""

from pathlib import Path

import click

import sepset
from sepset.cli.common import format_examples, print_json, with_any_case, with_overwrite_check
from sepset.cli.findings import parse_findings, parse_names


@click.command(
    epilog=format_examples(
        "sepset draw burglary --given JohnCalls=yes -o burglary.svg",
        "sepset draw measurements --view graph -o plates.dot",
        "sepset draw asia --view junction-tree -o tree.svg",
        "sepset draw oil --view strategy -o strategy.svg",
        "sepset draw asia --ball tub smoke -g dysp=yes -o path.svg",
        "sepset draw asia --blanket lung -o blanket.svg",
        "sepset draw asia --tornado lung=yes -g dysp=yes -o tornado.svg",
    )
)
@with_any_case
@click.option(
    "--view",
    help="beliefs, graph, moral, triangulated, junction-tree or equivalence-class; with time"
    " slices, also two-slice or timeline; for an influence diagram, graph or strategy.",
)
@click.option("--ball", nargs=2, metavar="X Y", help="The Bayes-ball path, given the findings.")
@click.option("--blanket", metavar="NAME", help="A variable's Markov blanket.")
@click.option(
    "--tornado", metavar="NAME=STATE", help="The CPT entries to which this state is most sensitive."
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="A .svg, .dot or .gv file.")
@click.option("--dot", "as_dot", is_flag=True, help="Print DOT instead of SVG.")
@with_overwrite_check
def draw(
    case: sepset.Case,
    view: str | None,
    ball: tuple[str, str] | None,
    blanket: str | None,
    tornado: str | None,
    output: Path | None,
    as_dot: bool,
    as_json: bool,
) -> None:
    """Draw a network, by default with its states and belief bars, or an influence diagram.

    Without -o, the SVG goes to standard output.
    """
    if sum(option is not None for option in (view, ball, blanket, tornado)) > 1:
        raise click.UsageError("choose one of --view, --ball, --blanket and --tornado")
    if as_dot and as_json:
        raise click.UsageError("choose one of --dot and --json")
    if not isinstance(case, sepset.Case) and (ball, blanket, tornado) != (None, None, None):
        raise click.UsageError("--ball, --blanket and --tornado do not take an influence diagram")
    if tornado is not None:
        event = parse_findings(case.network, [tornado])
        if any(isinstance(value, set | dict) for value in event.values()):
            raise click.UsageError(f"--tornado takes one state, got {tornado!r}")
        picture = sepset.draw(sepset.sensitivity(case, event))
    elif ball is None and blanket is None:
        is_dot = as_dot or (output is not None and output.suffix.lower() in (".dot", ".gv"))
        if view is None and isinstance(case, sepset.Case):
            if not case.evidence:
                view = "two-slice" if getattr(case.network, "time_structure", None) else None
            elif is_dot:  # a timeline is not a graph
                view = "beliefs"
        picture = sepset.draw(case, view)
    else:
        picture = sepset.draw(case.network, highlight=_compute_highlight(case, ball, blanket))
    if output:
        picture.save(output)
    if as_json:
        print_json(picture.to_dict())
    elif as_dot or not output:
        # As bytes, since both formats are UTF-8 whatever the terminal's encoding.
        click.echo((picture.dot() if as_dot else picture.svg()).encode())


def _compute_highlight(
    case: sepset.Case, ball: tuple[str, str] | None, blanket: str | None
) -> sepset.Separation | sepset.Blanket:
    network = case.network
    if not isinstance(network, sepset.BayesianNetwork):
        raise sepset.EvidenceError(
            "--ball and --blanket require a Bayesian network, got a Markov network"
        )
    if ball is None:
        return network.markov_blanket(str(blanket))
    x_names, y_names = (parse_names(network, text) for text in ball)
    return network.d_separated(x_names, y_names, case.evidence)
