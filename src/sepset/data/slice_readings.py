"""Turns data with one row per slice into the findings that a filter takes."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sepset.data.encoding import encode_columns
from sepset.data.headers import match_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.table_source import DataTable
from sepset.data.weight_columns import find_reserved_columns
from sepset.inference.batch.encoded_rows import MISSING
from sepset.model.variable import Variable


def iterate_findings(
    tables: Iterable[DataTable],
    variables: Sequence[Variable],
    *,
    unknown: UnknownPolicy,
    blanks: Sequence[str],
    ignore: Sequence[str],
) -> Iterator[tuple[DataTable, int, dict[str, object]]]:
    """Each row's table and index, with a finding or None for each variable that has a column."""
    names, columns = [variable.name for variable in variables], None
    for table in tables:
        if columns is None:
            ignored = [*ignore, *find_reserved_columns(table, names)]
            columns = match_columns(table.column_names, names, ignored)
        if not len(table):
            continue
        encoded = encode_columns(table, variables, columns, unknown, blanks)
        findings: dict[str, list[object]] = {}
        for index in columns:
            states = variables[index].states
            if states:
                codes = encoded.codes[index].tolist()
                column: list[object] = [None if code == MISSING else states[code] for code in codes]
            else:
                values = encoded.continuous_values[index].tolist()
                column = [None if math.isnan(value) else value for value in values]
            if (log_weights := encoded.soft_evidence.get(index)) is not None:
                for row in np.flatnonzero(log_weights.any(axis=0)).tolist():
                    column[row] = dict(zip(states, map(math.exp, log_weights[:, row]), strict=True))
            findings[names[index]] = column
        for row, items in enumerate(zip(*findings.values(), strict=True)):
            yield table, row, dict(zip(findings, items, strict=True))
