"""Adds the results of `predict` to a table, as columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sepset.data.columns import Column, create_builder
from sepset.data.measurement_imputation import fill_measurements, holds_state_names
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.scoring import Scores
from sepset.model.variable import Variable
from sepset.runtime.options import get_limits


class ResultBuilder:
    """Converts input tables to result frames, and counts the total and the impossible rows.

    `targets` and the keys of `columns` are indices into `variables`.
    """

    def __init__(
        self,
        variables: Sequence[Variable],
        targets: list[int],
        names: Iterable[str],
        columns: dict[int, str],
        prefix: str,
        *,
        impute: bool,
        in_memory: bool,
    ) -> None:
        self._in_memory = in_memory  # files get categoricals, whose state names are written exactly
        self._variables, self._targets, self._columns = variables, targets, columns
        added_names = []
        if impute:
            added_names += [
                item.name for index, item in enumerate(variables) if index not in columns
            ]
        for index in targets:
            added_names += _list_prediction_columns(variables[index])
        self.added_names = [f"{prefix}{name}" for name in [*added_names, "log_likelihood"]]
        _reject_name_collisions(names, self.added_names)
        self.row_count, self.impossible_count, self.first_impossible_row = 0, 0, ""

    def build_frame(
        self, table: DataTable, rows: EncodedRows, scores: Scores, imputed_rows: EncodedRows | None
    ) -> Any:
        is_impossible = scores.log_likelihoods == -np.inf
        impossible_count = int(np.count_nonzero(is_impossible))
        if impossible_count and not self.impossible_count:
            self.first_impossible_row = table.describe_row(int(is_impossible.argmax()))
        self.row_count += len(table)
        self.impossible_count += impossible_count

        builder, may_have_nan = create_builder(table.frame.implementation), impossible_count > 0
        replaced, added = self._build_imputed_columns(table, rows, imputed_rows)
        targets = zip(self._targets, scores.posteriors, scores.modes, strict=True)
        for index, posterior, modes in targets:
            variable = self._variables[index]
            if variable.is_discrete and index in self._columns:
                original = table.get_column(self._columns[index])
                added.append(builder.build_states_like(original, variable, modes))
            elif variable.is_discrete:
                added.append(builder.build_categorical(variable.states, modes))
            added += [builder.build_floats(row, may_have_nan=may_have_nan) for row in posterior]
        added.append(builder.build_floats(scores.log_likelihoods, may_have_nan=False))
        added_by_name = dict(zip(self.added_names, added, strict=True))
        return builder.add_columns(table.frame.to_native(), replaced | added_by_name)

    def _build_imputed_columns(
        self, table: DataTable, rows: EncodedRows, imputed_rows: EncodedRows | None
    ) -> tuple[dict[Any, Column], list[Column]]:
        """Return replacement columns by label, and new columns for the variables without one."""
        if imputed_rows is None:
            return {}, []
        builder = create_builder(table.frame.implementation)
        continuous_values = iter(imputed_rows.continuous_values)
        replaced, added = {}, []
        is_whole = self._in_memory and get_limits().cluster is None
        for index, variable in enumerate(self._variables):
            original = table.get_column(self._columns[index]) if index in self._columns else None
            if not variable.is_discrete:
                column = builder.build_floats(next(continuous_values))
            elif original is None:
                column = builder.build_categorical(variable.states, imputed_rows.states[index])
            elif variable.accepts_numbers and not holds_state_names(
                original, variable, is_whole=is_whole
            ):
                is_observed = rows.states[index] >= 0
                if is_whole and is_observed.all():
                    continue
                column = fill_measurements(
                    builder, original, variable, imputed_rows.states[index], is_observed
                )
            else:
                column = builder.build_states_like(
                    original, variable, imputed_rows.states[index], keep_strings=self._in_memory
                )
            if original is None:
                added.append(column)
            else:
                replaced[table.column_labels[self._columns[index]]] = column
        return replaced, added


def _list_prediction_columns(target: Variable) -> list[str]:
    if not target.is_discrete:
        return [f"{target.name}_mean", f"{target.name}_sd"]
    return [f"{target.name}_predicted", *(f"{target.name}={state}" for state in target.states)]


def _reject_name_collisions(input_names: Iterable[str], added_names: list[str]) -> None:
    existing_names = set(input_names)
    for name, count in Counter(added_names).items():
        if name in existing_names:
            raise EvidenceError(
                f"the data already has a column {name!r}; drop it, or rename the added columns"
                ' with prefix="new_" (--prefix on the command line)'
            )
        if count > 1:
            raise EvidenceError(f"two added columns would be named {name!r}; rename a variable")
