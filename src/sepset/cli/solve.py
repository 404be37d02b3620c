"""The `solve` command."""

from typing import Any

import click

import sepset
from sepset.cli.common import format_examples, print_json, print_result, timeout_option, with_case
from sepset.formats.uai.results import TASKS, encode_result, list_task_variables, solve_task
from sepset.support.formatting import DisplayTable


@click.command(
    epilog=format_examples(
        "sepset solve asia --task MAR", "sepset solve asia --task PR -g xray=yes"
    )
)
@with_case
@click.option("--task", required=True, type=click.Choice(TASKS, case_sensitive=False))
@click.option("--query", metavar="FILE", help="A UAI query file, with the variables of an MMAP.")
@timeout_option
def solve(
    case: sepset.Case, task: str, query: str | None, timeout: float | None, as_json: bool
) -> None:
    """Solve a task in the result format of the UAI competitions, at full precision.

    PR is the base-10 logarithm of the likelihood, MAR is all marginals, MPE is the most probable
    explanation, and MMAP is the most probable states of the query's variables. With --timeout, the
    result is approximate, and its bounds go to standard error.
    """
    if (task == "MMAP") != (query is not None):
        raise sepset.EvidenceError("--task MMAP needs --query FILE, and no other task takes it")
    encoding = click.get_current_context().params["encoding"]
    variables = () if query is None else sepset.load_uai_query(query, encoding=encoding)
    names = list_task_variables(case.network, task, variables)
    details: dict[str, Any] = {}
    if timeout is None or (task == "MMAP" and not names):
        numbers = solve_task(case, task, variables)
    else:
        result, details, report = _approximate_task(case, task, names, timeout)
        numbers = encode_result(case, task, variables, result)
        if not as_json:
            click.echo(f"The {task} result is approximate.\n{report.to_text()}", err=True)
    if as_json:
        return print_json({task: numbers, **details})
    return print_result(f"{task}\n{' '.join(map(repr, numbers))}")


def _approximate_task(
    case: sepset.Case, task: str, names: list[str], timeout: float
) -> tuple[object, dict[str, Any], DisplayTable]:
    """The result for `encode_result`, and its bounds as plain data and as a table."""
    if task in ("MPE", "MMAP"):
        best = sepset.approximate_map(case, names if task == "MMAP" else None, timeout)
        details = {key: value for key, value in best.to_dict().items() if key != "states"}
        return best, details, DisplayTable([], best.format_rows(), best.describe_quality())
    approximation = sepset.approximate(case, timeout, names=names)
    likelihood = approximation.log_likelihood
    report = DisplayTable([], likelihood.format_rows(), approximation.describe_quality())
    result = likelihood.estimate if task == "PR" else approximation.marginals
    return result, approximation.to_dict(), report
