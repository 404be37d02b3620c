"""The `filter` command."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

import sepset
from sepset.cli.common import (
    apply_interventions,
    do_option,
    encoding_option,
    format_examples,
    json_option,
    load_network,
    print_json,
    print_result,
    reject_diagram,
    select_encoding,
    with_limits,
)
from sepset.cli.data import sheet_option, with_value_options
from sepset.cli.findings import parse_findings
from sepset.support import optional_dependencies
from sepset.support.formatting import escape_unprintable, format_number

if TYPE_CHECKING:
    from sepset.data.table_source import DataTable
    from sepset.inference.filtering.filter import Filter


@click.command(
    name="filter",
    epilog=format_examples(
        "sepset sample umbrella -n 1 --time day --length 10 -o readings.csv",
        "sepset filter umbrella readings.csv Rain --forecast 3",
    ),
)
@click.argument("source", metavar="NETWORK")
@click.argument("data")
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@click.option(
    "-g", "--given", multiple=True, metavar="NAME=STATE", help="A finding on a static variable."
)
@do_option
@click.option(
    "--forecast",
    "steps",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Also print the N slices after the last row.",
)
@click.option("--last", "last_only", is_flag=True, help="Print only the state after the last row.")
@with_value_options
@sheet_option
@encoding_option
@json_option
@with_limits
def filter_readings(
    source: str,
    data: str,
    targets: tuple[str, ...],
    given: tuple[str, ...],
    interventions: tuple[str, ...],
    steps: int,
    last_only: bool,
    sheet: str | None,
    encoding: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Track a dynamic network through a sequence of readings, in constant memory.

    DATA is a file with one row per slice in time order, or - for CSV on standard input, where each
    line is answered as it arrives. An empty value or ? is missing. Each row prints one line, or one
    JSON object, with the posteriors of the TARGETs: by default, the variables without a column.
    """
    optional_dependencies.require_extra("data")
    from sepset.data.slice_readings import iterate_findings
    from sepset.inference.filtering.filter import get_filter_model

    network = apply_interventions(reject_diagram(load_network(source, encoding)), interventions)
    if not isinstance(network, sepset.BayesianNetwork):
        raise sepset.EvidenceError("filter needs time slices, which a Markov network does not have")
    static = parse_findings(network, given)
    state, model = network.start_filter(static), get_filter_model(network)
    names = model.variable_index.get_names(model.variable_index.expand(targets))
    variables = [model.variables[name] for name in (*model.static, *model.temporal)]
    tables = _read_tables(data, [variable.name for variable in variables], sheet, encoding)
    for table, row, findings in iterate_findings(tables, variables, **settings):
        names = names or tuple(
            [name for name in model.variables if name not in findings] or findings
        )
        constants = {name: findings.pop(name) for name in model.static if name in findings}
        try:
            if changed := {n: v for n, v in constants.items() if v not in (None, static.get(n))}:
                if state.slice_count or changed.keys() & static.keys():
                    raise sepset.EvidenceError(
                        f"{next(iter(changed))} is static, so its column must have one value, from"
                        " the first row on, and no --given; or skip it with --ignore"
                    )
                static |= changed
                state = network.start_filter(static)
            state = state.update(findings)
        except sepset.SepsetError as error:
            error.args = (f"{table.describe_row(row)}: {error}",)
            raise
        if not last_only:
            _print_state(state, names, as_json=as_json)
    _print_end(state, names, steps, last_only=last_only, as_json=as_json)


def _read_tables(
    data: str, names: Sequence[str], sheet: str | None, encoding: str | None
) -> Iterator["DataTable"]:
    from sepset.data.line_stream import stream_lines
    from sepset.data.table_source import stream_chunks
    from sepset.data.workbooks import select_sheet

    if data == "-":
        return stream_lines(sys.stdin.buffer, names, encoding)  # type: ignore[arg-type]
    encoding = select_encoding(data, encoding)
    return stream_chunks(select_sheet(data, sheet), names, encoding=encoding, keep_empty_rows=True)


def _print_state(state: "Filter", names: Sequence[str], *, as_json: bool) -> None:
    posteriors = state.marginals(names)
    if as_json:
        print_json(_describe_state(state, posteriors))
    else:
        log_likelihood = f"log-likelihood {format_number(state.log_likelihood())}"
        print_result(f"{state.slice_count - 1}: {_format_line(posteriors)}; {log_likelihood}")


def _print_end(
    state: "Filter", names: Sequence[str], steps: int, *, last_only: bool, as_json: bool
) -> None:
    forecast = [
        marginals.select([name for name in names if name in marginals] or marginals)
        for marginals in state.forecast(steps)
    ]
    if as_json:
        result = {"forecast": [marginals.to_dict() for marginals in forecast]} if steps else {}
        if last_only:
            posteriors = state.marginals(names) if state.slice_count else state.marginals()
            result = _describe_state(state, posteriors) | result
        if result:
            print_json(result)
        return
    if last_only and state.slice_count:
        _print_state(state, names, as_json=False)
    for index, marginals in enumerate(forecast, state.slice_count):
        print_result(f"{index} (forecast): {_format_line(marginals)}")


def _describe_state(state: "Filter", posteriors: sepset.Marginals) -> dict[str, Any]:
    summary = {"slice_count": state.slice_count, "log_likelihood": state.log_likelihood()}
    return {**summary, "marginals": posteriors.to_dict()}


def _format_line(posteriors: sepset.Marginals) -> str:
    parts = []
    for name, posterior in posteriors.items():
        if isinstance(posterior, sepset.Mixture):
            text = f"mean {format_number(posterior.mean)}, sd {format_number(posterior.sd)}"
        else:
            text = ", ".join(f"{state} {figure}" for state, figure, _ in posterior.format_rows())
        parts.append(f"{name} ({text})")
    return escape_unprintable("; ".join(parts))
