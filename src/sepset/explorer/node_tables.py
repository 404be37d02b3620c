"""A node's parameters as display tables of bounded size."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.formats.writer_output import AnyNetwork
from sepset.model.decision import Decision
from sepset.model.gates import Gate
from sepset.model.gaussian import Gaussian
from sepset.model.utility import Utility
from sepset.model.variable import Variable
from sepset.network.markov import MarkovNetwork
from sepset.support.formatting import format_number, format_quantity
from sepset.support.immutable import Floats

MAX_CELLS = 4000
MAX_FACTORS = 20

DisplayTable = dict[str, Any]
Findings = Mapping[str, object]


def build_node_tables(network: AnyNetwork, name: str, findings: Findings) -> list[DisplayTable]:
    """The parameters or the factors of the variable `name`. A decision has none."""
    if isinstance(network, MarkovNetwork):
        return _build_factor_tables(network, name, findings)
    node = network[name]
    if isinstance(node, Gate):
        return [_build_gate_table(node)]
    if isinstance(node, Gaussian):
        columns: tuple[str, ...] = ("intercept" if node.weights else "mean", "sd")
        columns += tuple(f"weight of {parent}" for parent in node.weights)
        parameters = node.stack_parameters()
        return [_build_table("Normal", node.discrete_parents, columns, parameters, findings)]
    if isinstance(node, Utility):
        return [_build_utility_table(node, findings)]
    if isinstance(node, Decision):
        return []
    return [_build_table("Table", node.parent_variables, node.states, node.table, findings)]


def _build_factor_tables(
    network: MarkovNetwork, name: str, findings: Findings
) -> list[DisplayTable]:
    variable = network[name]
    incident_factors = [factor for factor in network.factors if name in factor.variables]
    return [
        _build_table(
            f"Factor {number} of {len(incident_factors):,}",
            tuple(neighbour for neighbour in factor.scope if neighbour != variable),
            variable.states,
            np.moveaxis(factor.array, factor.variables.index(name), -1),
            findings,
        )
        for number, factor in enumerate(incident_factors[:MAX_FACTORS], 1)
    ]


def _build_utility_table(utility: Utility, findings: Findings) -> DisplayTable:
    if utility.table is not None:
        values = utility.table[..., None]
        return _build_table("Utilities", utility.parent_variables, ("utility",), values, findings)
    if utility.weights is None:
        return _format_table("Expression", [utility.expression or ""], [], [], 0)
    pairs = zip(utility.parents, utility.weights, strict=True)
    rows = [([parent], [weight]) for parent, weight in pairs]
    return _format_table("Weighted sum", ["utility"], ["weight"], rows[:MAX_CELLS], len(rows))


def _build_gate_table(gate: Gate) -> DisplayTable:
    """One row for each active cause state, because the full CPT is exponential in the causes."""
    title, conditions, columns, rows, row_count = gate.build_parameter_grid()
    shown = list(itertools.islice(rows, compute_max_rows(len(conditions) + len(columns))))
    return _format_table(title, conditions, columns, shown, row_count)


def _build_table(
    title: str,
    conditions: tuple[Variable, ...],
    columns: tuple[str, ...],
    values: Floats,
    findings: Findings,
) -> DisplayTable:
    """One row per assignment of `conditions`; above the limit, only those matching `findings`."""
    state_ranges = [range(len(condition.states)) for condition in conditions]
    row_count = math.prod(map(len, state_ranges))
    max_rows = compute_max_rows(len(conditions) + len(columns))
    if row_count > max_rows:
        for axis, condition in enumerate(conditions):
            if isinstance(state := findings.get(condition.name), str):
                state_ranges[axis] = range(condition.index(state), condition.index(state) + 1)
    rows = [
        ([conditions[axis].states[index] for axis, index in enumerate(indices)], values[indices])
        for indices in itertools.islice(itertools.product(*state_ranges), max_rows)
    ]
    table = _format_table(
        title, [variable.name for variable in conditions], columns, rows, row_count
    )
    if row_count > max_rows:
        table["note"] += " Observing a variable on the left narrows them to its state."
    return table


def compute_max_rows(column_count: int) -> int:
    return max(1, MAX_CELLS // column_count)


def _format_table(
    title: str,
    conditions: Sequence[str],
    columns: Sequence[str],
    rows: Sequence[tuple[Sequence[str], Iterable[float]]],
    total_rows: int,
) -> DisplayTable:
    return {
        "title": title,
        "conditions": conditions,
        "columns": columns,
        "rows": [[*labels, *map(format_number, values)] for labels, values in rows],
        "note": f"{len(rows):,} of {format_quantity(total_rows, 'row')}."
        if len(rows) < total_rows
        else "",
    }
