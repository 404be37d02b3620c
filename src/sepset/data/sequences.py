"""Encodes a table with one row for each slice of a dynamic network."""

import unicodedata
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.data.encoding import check_pandas_nulls, encode_columns
from sepset.data.factorize import factorize_column
from sepset.data.headers import match_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.table_source import DataTable
from sepset.data.time_column import count_steps, read_times
from sepset.errors import EvidenceError, ModelError, OptionError, TooLarge
from sepset.inference.sequences.batch import SequenceBatch
from sepset.inference.sequences.findings import is_observed, make_missing
from sepset.inference.sequences.model import SequenceModel
from sepset.inference.sequences.scoring import score_sequences
from sepset.model.names import Names, list_names, make_match_key, make_unknown_variable_error
from sepset.model.time_structure import TimeStructure, build_time_structure
from sepset.network.base import Network
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.formatting import format_count


class EncodedSequences(NamedTuple):
    model: SequenceModel
    batch: SequenceBatch
    row_slices: Array  # each row's index among the slices of `batch`
    row_sequences: Array  # each row's sequence
    table: DataTable
    row_findings: Mapping[int, Array]  # by column, in the order of the rows
    column_names: dict[int, str]  # in `table`

    @property
    def row_count(self) -> int:
        return len(self.row_slices)

    def collect_constants(self, values: Array, subject: str) -> Array:
        """Each sequence's one value among those of its rows, which may be missing."""
        rows = is_observed(values).nonzero()[0]
        first_rows = np.full(len(self.batch.lengths), self.row_count)
        np.minimum.at(first_rows, self.row_sequences[rows], rows)
        references = first_rows[self.row_sequences[rows]]
        if (differs := values[rows] != values[references]).any():
            pair = (references[differs.argmax()], rows[differs.argmax()])
            first, second = (self.table.describe_row(int(row)) for row in pair)
            raise EvidenceError(
                f"{subject} must be constant within a sequence, but it differs between {first} and"
                f" {second}"
            )
        padded = np.append(values, np.nan if values.dtype.kind == "f" else -1)
        return np.asarray(padded[first_rows])

    def score_first_rows(self, network: BayesianNetwork) -> Array:
        """Each sequence's log-likelihood under `network` at its first slice's row, and else 0."""
        model = SequenceModel(
            TimeStructure(network.declarations, self.model.plate), network.declarations
        )
        log_likelihoods = score_sequences(network, model, self.batch).log_likelihoods
        is_first = self.row_slices == self.batch.starts[self.row_sequences]
        return np.where(is_first, log_likelihoods[self.row_slices], 0.0)


class SequenceFormat:
    """The columns of a table of slices. At least one of `sequence` and `time` is given.

    Attributes:
        keys: Those of the two that are given.
        names: The keys, and the names of the variables' columns.
    """

    def __init__(self, network: Network, sequence: str | None, time: str | None) -> None:
        self.sequence, self.time = sequence, time
        self.keys = [name for name in (sequence, time) if name is not None]
        if not isinstance(network, BayesianNetwork):
            raise ModelError("sequence and time need a BayesianNetwork with time slices")
        if not all(isinstance(name, str) for name in self.keys) or sequence == time:
            raise OptionError(
                f"sequence and time must name two different columns, got {sequence!r} and {time!r}"
            )
        declarations = network.declarations
        is_plate = any(time in item.template.plates for item in declarations)
        structure = network.time_structure or build_time_structure(
            declarations, time if is_plate else None
        )
        self.model = SequenceModel(structure, declarations)
        for name in filter(self.model.names.__contains__, self.keys):
            raise OptionError(
                f"{name!r} is a variable, so it cannot also be the sequence or time column; use a"
                " column of another name"
            )
        self.names = [*self.keys, *self.model.names]

    def list_columns(self, names: Names) -> list[int]:
        """The distinct columns of nodes, or of instances along plates other than time."""
        model, columns = self.model, []
        for name in list_names(names):
            if isinstance(name, str) and name in model.nodes:
                columns += [*model.nodes[name].columns]
            elif name in model.names:
                columns.append(model.names.index(name))
            else:
                raise make_unknown_variable_error(name, model.names)
        return [*dict.fromkeys(columns)]

    def encode(
        self,
        table: DataTable,
        ignore: Collection[str],
        unknown: UnknownPolicy,
        blanks: list[str],
        **null_check: Any,
    ) -> EncodedSequences:
        """`null_check` has the options of `check_pandas_nulls`."""
        model = self.model
        names = match_columns(table.column_names, model.names, [*map(str, ignore), *self.keys])
        check_pandas_nulls(table, model.variables, names, blanks, **null_check)
        row_sequences = _number_sequences(table, self.sequence, blanks)
        lengths, row_slices = _locate_rows(table, self, row_sequences)
        encoded = encode_columns(table, model.variables, names, unknown, blanks)
        for column in encoded.soft_evidence:
            raise EvidenceError(
                f"the column {names[column]!r} has uncertain values, which sequence and time do"
                " not support; use one row for each sequence, and one column for each instance"
            )
        by_row = {
            column: encoded.continuous_values.get(column, encoded.codes[column]) for column in names
        }
        findings: dict[int, Array] = {}
        batch = SequenceBatch(lengths, findings)
        result = EncodedSequences(model, batch, row_slices, row_sequences, table, by_row, names)
        for column, values in by_row.items():
            if not is_observed(values).any():
                continue
            findings[column] = make_missing(model.variables[column], batch.slice_count)
            if model.is_temporal[column]:
                findings[column][row_slices] = values
            else:
                subject = f"{names[column]!r} is outside the plate {model.plate}, so it"
                findings[column][batch.starts] = result.collect_constants(values, subject)
        return result


def _number_sequences(table: DataTable, name: str | None, blanks: list[str]) -> Array:
    """Each row's sequence, numbered in order of first appearance."""
    if name is None or not len(table):
        return np.zeros(len(table), np.int64)
    texts, codes, _ = factorize_column(table.get_column(name))
    # A numeric marker, such as 99, is also a plausible identifier.
    markers = [text for text in map(str, blanks) if isinstance(make_match_key(text), str)]
    distinct = dict.fromkeys(["", *map(str.strip, markers)], -1)
    marker_count = len(distinct)
    keys = (unicodedata.normalize("NFC", text.strip()) for text in texts)
    merged = [distinct.setdefault(key, len(distinct) - marker_count) for key in keys]
    codes = np.array([*merged, -1])[codes]
    if codes.min() < 0:
        location = table.describe_value(int(codes.argmin()), name)
        raise EvidenceError(f"{location} has no sequence identifier; fill it in, or drop the row")
    first_rows = np.full(len(distinct), len(codes))
    np.minimum.at(first_rows, codes, np.arange(len(codes)))
    return np.asarray(first_rows.argsort(kind="stable").argsort()[codes])


def _locate_rows(
    table: DataTable, layout: SequenceFormat, row_sequences: Array
) -> tuple[Array, Array]:
    """Each sequence's length, and each row's slice. A sequence starts at its earliest row."""
    if not len(table):
        return row_sequences, row_sequences
    if layout.time is None:
        order, steps = row_sequences.argsort(kind="stable"), np.ones(len(table))
    else:
        times, is_index = read_times(table, layout.time, row_sequences)
        is_sorted = layout.sequence is None and (times[:-1] < times[1:]).all()
        order = np.arange(len(table)) if is_sorted else np.lexsort((times, row_sequences))
        steps = np.ones(len(table))
    is_later = np.diff(row_sequences[order], prepend=-1) == 0
    if layout.time is not None:
        later = is_later.nonzero()[0]
        intervals = np.diff(times[order])[later - 1]
        if not intervals.all():
            index = later[intervals.argmin()]
            raise _make_duplicate_error(table, layout, int(order[index - 1]), int(order[index]))
        steps[later] = count_steps(table, layout.time, intervals, order[later], is_index=is_index)
        memory = 8 * (len(layout.names) + 2) * steps.sum()
        if steps.max() > 1 and not get_limits().allows_memory(memory):
            location = table.describe_value(int(order[steps.argmax()]), layout.time)
            raise TooLarge(
                f"{location}: the time is {format_count(steps.max())} slices after the previous"
                " row's, and the missing slices exceed the memory limit; correct it, or sort the"
                " rows and omit time",
                memory,
            )
    slices, row_slices = steps.astype(np.int64).cumsum() - 1, np.empty(len(table), np.int64)
    row_slices[order] = slices
    return np.diff(slices[~is_later], append=slices[-1] + 1), row_slices


def _make_duplicate_error(
    table: DataTable, layout: SequenceFormat, first: int, second: int
) -> EvidenceError:
    values = " and ".join(f"{name}={table.get_column(name).item(second)}" for name in layout.keys)
    advice = (
        "" if layout.sequence else ", or name the column that tells sequences apart as sequence"
    )
    return EvidenceError(
        f"{table.describe_row(first)} and {table.describe_row(second)} both have {values}; a slice"
        f" needs one row, so merge or drop them{advice}"
    )
