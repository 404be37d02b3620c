"""The `query`, `likelihood` and `map` commands."""

import click

import sepset
from sepset import Case, Marginals, TooLarge
from sepset.cli.common import format_examples, print_json, print_result, timeout_option, with_case
from sepset.cli.findings import parse_targets
from sepset.inference.case import exp_or_infinity
from sepset.inference.results.assignment import tabulate_assignments
from sepset.support.formatting import DisplayTable, format_number


@click.command(
    epilog=format_examples(
        "sepset query cardiac L --given C=high",
        "sepset query burglary -g JohnCalls=yes -g MaryCalls=yes --json",
        "sepset query burglary Burglary Earthquake --joint -g Alarm=yes",
        "sepset query asia lung -g xray=yes:4,no:1",
        "sepset query asia lung -g xray=yes --timeout 5",
        "sepset query measurements Mu 'X[4]' -g 'X=1.2,0.4,1.9,0.8,?'",
    )
)
@with_case
@click.argument("targets", nargs=-1)
@click.option("--joint", is_flag=True, help="Print the joint posterior of TARGETS.")
@timeout_option
def query(
    case: Case, targets: tuple[str, ...], joint: bool, timeout: float | None, as_json: bool
) -> None:
    """The posteriors of TARGETS, or of all variables."""
    names = parse_targets(case.network, targets)
    if timeout is not None:
        if joint:
            raise sepset.OptionError("--timeout estimates marginals only; omit it or --joint")
        approximation = sepset.approximate(case, timeout, names=names or None)
        return print_json(approximation.to_dict()) if as_json else print_result(approximation)
    if joint:
        key, result = "joint", case.joint(names or case.network.variables)
    else:
        key, result = "marginals", case.marginals(*names)
    if not as_json:
        return print_result(result)
    try:
        log_likelihood = case.log_likelihood()
    except TooLarge:  # it depends on all findings, whereas the targets may not
        click.echo("Warning: the log-likelihood exceeds the limits, and is omitted", err=True)
        log_likelihood = None
    output = {key: result.to_dict(), "log_likelihood": log_likelihood}
    if isinstance(result, Marginals) and (moments := _compute_moments(result)):
        output["moments"] = moments
    return print_json(output)


def _compute_moments(marginals: Marginals) -> dict[str, object]:
    """Those of each variable with numeric states, where they are defined."""
    numeric = (item for item in marginals.values() if item.variable.numeric_states)
    return {item.name: moments for item in numeric if (moments := item.compute_moments())}


@click.command(
    epilog=format_examples(
        "sepset likelihood burglary -g Burglary=yes -g MaryCalls=yes",
        "sepset likelihood cardiac --given C=high --json",
    )
)
@with_case
@timeout_option
def likelihood(case: Case, timeout: float | None, as_json: bool) -> None:
    """The probability of the findings, and its natural logarithm."""
    if timeout is not None:
        approximation = sepset.approximate(case, timeout, names=[])
        return print_json(approximation.to_dict()) if as_json else print_result(approximation)
    log_likelihood = case.log_likelihood()
    value = exp_or_infinity(log_likelihood)
    if as_json:
        return print_json({"likelihood": value, "log_likelihood": log_likelihood})
    rows = [
        ["likelihood", format_number(value, log_likelihood)],
        ["log-likelihood", format_number(log_likelihood)],
    ]
    return print_result(DisplayTable([], rows).to_text())


@click.command(
    "map",
    epilog=format_examples(
        "sepset map burglary -g JohnCalls=yes -g MaryCalls=yes",
        "sepset map asia tub lung bronc -g dysp=yes --top 3",
    ),
)
@with_case
@click.argument("targets", nargs=-1)
@click.option("--top", type=int, metavar="K", help="Print the K best assignments.")
@timeout_option
def find_map(
    case: Case, targets: tuple[str, ...], top: int | None, timeout: float | None, as_json: bool
) -> None:
    """The marginal MAP of TARGETS, or the MPE of all unobserved variables."""
    names = parse_targets(case.network, targets)
    if timeout is not None:
        if top is not None:
            raise sepset.OptionError("--timeout finds one assignment; omit it or --top")
        best = sepset.approximate_map(case, names or None, timeout)
        return print_json(best.to_dict()) if as_json else print_result(best)
    count = 1 if top is None else top
    assignments = case.map(names, top=count) if names else case.mpe(top=count)
    if not as_json:
        return print_result(tabulate_assignments(assignments).to_text())
    return print_json(
        assignments[0].to_dict() if top is None else [entry.to_dict() for entry in assignments]
    )
