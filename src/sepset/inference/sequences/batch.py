"""Many sequences at once: as one chain, or as rows of the network unrolled to each length."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.api import chains
from sepset.inference.batch.encoded_rows import MISSING, EncodedRows
from sepset.inference.sequences.findings import Columns, make_missing
from sepset.inference.sequences.model import SequenceModel
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property

_MAX_GROUP_ENTRIES = 2**21  # of the posteriors that a group of short sequences holds at a time


class SequenceBatch:
    """The slices of several sequences. A variable outside the time plate has a value in slice 0."""

    def __init__(self, lengths: Array, findings: Columns) -> None:
        self.lengths, self.findings = lengths, findings
        self.starts, self.slice_count = lengths.cumsum() - lengths, int(lengths.sum())

    @lazy_property
    def sequences(self) -> chains.Sequences:
        return chains.Sequences.from_lengths(self.lengths, self.findings)

    def select(self, mask: Array) -> "SequenceBatch":
        """The sequences that `mask` marks."""
        if mask.all():
            return self
        slices = mask.repeat(self.lengths)
        findings = {column: values[slices] for column, values in self.findings.items()}
        return SequenceBatch(self.lengths[mask], findings)

    def split(self, entries_per_slice: int) -> Iterator[tuple[slice, slice, "SequenceBatch"]]:
        """Consecutive groups of bounded memory, each with its range of sequences and of slices."""
        first, max_slices = 0, _MAX_GROUP_ENTRIES // entries_per_slice + 1
        while first < len(self.lengths):
            start = int(self.starts[first])
            stop = int(np.searchsorted(self.starts, start + max_slices))
            lengths = self.lengths[first:stop]
            slices = slice(start, start + int(lengths.sum()))
            findings = {column: values[slices] for column, values in self.findings.items()}
            yield slice(first, stop), slices, SequenceBatch(lengths, findings)
            first = stop

    def group_by_length(self, network: Any, model: SequenceModel) -> Iterator["LengthGroup"]:
        order = self.lengths.argsort(kind="stable")
        lengths, firsts = np.unique(self.lengths[order], return_index=True)
        for length, members in zip(lengths.tolist(), np.split(order, firsts[1:]), strict=False):
            slices = self.starts[members] + np.arange(length)[:, None]
            unrolled = UnrolledColumns.build(network, model, length)
            yield LengthGroup(unrolled, members, slices)


class UnrolledColumns(NamedTuple):
    """A network of some length, and the index there of each column's variable in each slice."""

    network: Any
    indices: list[Array]  # one entry for a column outside the time plate
    is_discrete: list[bool]
    array_rows: Array  # by variable index, a Gaussian's row of `continuous_values`

    @classmethod
    def build(cls, network: Any, model: SequenceModel, length: int) -> "UnrolledColumns":
        if length != model.structure.slice_count:
            network = network.with_plate_sizes(**{model.plate: length})
        indices, is_discrete, masks, offset = [], [], [], 0
        for node in model.nodes.values():
            shape = node.get_shape(length)
            instances = np.arange(offset, offset := offset + int(np.prod(shape))).reshape(shape)
            if node.time_axis is not None:
                instances = np.moveaxis(instances, node.time_axis, -1)
            indices += [*instances.reshape(len(node.columns), -1)]
            is_discrete += [node.variable.is_discrete] * len(node.columns)
            masks.append(np.full(instances.size, not node.variable.is_discrete))
        return cls(network, indices, is_discrete, np.concatenate(masks).cumsum() - 1)

    def make_empty_rows(self, row_count: int) -> EncodedRows:
        states = np.full((len(self.array_rows), row_count), MISSING, np.int32)
        return EncodedRows(states, np.full((self.array_rows[-1] + 1, row_count), np.nan))

    def locate(self, rows: EncodedRows, column: int) -> tuple[Array, Array]:
        """The array of `rows` that holds a column's values, and its index there for each slice."""
        if self.is_discrete[column]:
            return rows.states, self.indices[column]
        return rows.continuous_values, self.array_rows[self.indices[column]]


class LengthGroup(NamedTuple):
    """The sequences of one length, each of which is a row of the unrolled network."""

    unrolled: UnrolledColumns
    members: Array
    slices: Array  # of the batch, with shape (length, members)

    def gather_rows(self, findings: Columns) -> EncodedRows:
        rows = self.unrolled.make_empty_rows(len(self.members))
        for column, values in findings.items():
            array, indices = self.unrolled.locate(rows, column)
            array[indices] = values[self.slices[: len(indices)]]
        return rows

    def scatter_rows(self, rows: EncodedRows, columns: Sequence[Array]) -> None:
        """Write to `columns`. A value outside the time plate is repeated in every slice."""
        for column, values in enumerate(columns):
            array, indices = self.unrolled.locate(rows, column)
            values[self.slices] = array[indices]


def find_chain(model: SequenceModel, findings: Columns) -> chains.Chain | None:
    """The model's chain, unless the unrolled network suits these findings better."""
    if model.chain is None or not chains.is_suitable(model.chain.declared, findings):
        return None
    return model.chain.declared


def allocate_columns(model: SequenceModel, slice_count: int) -> list[Array]:
    return [make_missing(variable, slice_count) for variable in model.variables]


def fill_columns(
    model: SequenceModel,
    run: chains.ChainRun,
    batch: SequenceBatch,
    path: Array,
    generator: np.random.Generator | None,
) -> list[Array]:
    """Every column's values given `path`, as `LengthGroup.scatter_rows` writes them."""
    columns = []
    for column, is_temporal in enumerate(model.is_temporal):
        values = chains.fill_findings(run.chain, run.sequences, column, path, generator)
        columns.append(values if is_temporal else values[batch.starts].repeat(batch.lengths))
    return columns


def pack_columns(
    variables: Sequence[Variable], columns: Mapping[int, Array], row_count: int
) -> EncodedRows:
    """Rows with a variable for each column."""
    continuous = [index for index, variable in enumerate(variables) if not variable.is_discrete]
    states = np.full((len(variables), row_count), MISSING, np.int32)
    values = np.full((len(continuous), row_count), np.nan)
    for column, array in columns.items():
        if variables[column].is_discrete:
            states[column] = array
        else:
            values[continuous.index(column)] = array
    return EncodedRows(states, values)
