"""Converts sampled rows to the columns of a frame."""

from collections.abc import Sequence

import numpy as np

from sepset.data.columns import Column, ColumnBuilder
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.model.intervals import format_edge
from sepset.model.variable import Variable


def build_sampled_columns(
    builder: ColumnBuilder, variables: Sequence[Variable], rows: EncodedRows
) -> dict[str, Column]:
    """A column by name for each of `variables`, which are the first of `rows`."""
    columns, continuous_values = {}, iter(rows.continuous_values)
    for index, variable in enumerate(variables):
        values = variable.declared_values
        if not variable.is_discrete:
            column = builder.build_floats(next(continuous_values))
        elif values and variable.states == (format_edge(values[0]),):  # a Gaussian set by `do`
            column = builder.build_floats(np.full(rows.row_count, values[0]))
        else:
            column = builder.build_categorical(variable.states, rows.states[index])
        columns[variable.name] = column
    return columns
