"""Posteriors, likelihoods and imputations for every row of a frame or a file."""

import itertools
import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from sepset.data.columns import concatenate_frames
from sepset.data.conversion import convert_to_polars
from sepset.data.encoding import EncodedTable, check_pandas_nulls, encode_columns
from sepset.data.headers import match_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.prediction_columns import ResultBuilder
from sepset.data.table_source import DataSource, DataTable, read_table, stream_chunks
from sepset.data.weight_columns import find_reserved_columns
from sepset.data.workbooks import select_sheet
from sepset.data.writing import (
    CHUNK_VALUE_COUNT,
    Output,
    WriteSummary,
    check_result_memory,
    write_frames,
)
from sepset.errors import EvidenceError, FormatError, SepsetWarning
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import complete_rows
from sepset.inference.batch.scoring import Scores, score_held_out, score_rows
from sepset.model.names import Names, list_names
from sepset.network.base import Network, describe_wrong_type, get_encoding
from sepset.runtime import options
from sepset.runtime.options import get_limits
from sepset.runtime.parallel import map_in_order
from sepset.support.file_io import is_same_file
from sepset.support.formatting import format_quantity
from sepset.support.progress import ignore_progress, track_progress

if TYPE_CHECKING:
    from sepset.data.sequences import EncodedSequences

_CLUSTER_CHUNK_COUNT = 32
_MIN_CLUSTER_CHUNK_SIZE = 256
MIN_ROWS_FOR_NULL_CHECK = 20  # a few cases commonly have nulls and lack some states


def predict(
    network: Network,
    data: DataSource,
    targets: Names | None = None,
    *,
    sequence: str | None = None,
    time: str | None = None,
    leave_one_out: bool = False,
    impute: bool = False,
    output: Output | None = None,
    overwrite: bool = False,
    encoding: str | None = None,
    sheet: str | int | None = None,
    unknown: UnknownPolicy = "error",
    blanks: Names = (),
    ignore: Names = (),
    prefix: str = "",
    cluster: Any = None,
) -> Any:
    """Compute each target's posterior and most probable state, and each row's log-likelihood.

    The values of named targets are held out together: none is evidence for any prediction. An
    impossible row gets null posteriors and a log-likelihood of -inf, and a warning counts them.

    Args:
        network: The Bayesian or Markov network.
        data: A pandas, Polars or Arrow frame, or the path of a workbook or of a CSV, Parquet or
            Netica case file.
        targets: The variables to predict. By default all, each given the rest of its row, or
            none if `impute` is set.
        sequence: For a dynamic network with one row per slice, the column that identifies each
            row's sequence. A row is then predicted from its whole sequence, and has that
            sequence's log-likelihood. With only `time`, all rows form one sequence.
        time: The column of slice numbers or dates. Without it, a sequence's rows are in order.
        leave_one_out: Hold out only each target's own value, so the other targets are evidence.
        impute: Replace each row's missing values with their most probable explanation (MPE).
        output: A CSV or Parquet path, or a binary file object for CSV, to stream the result to.
        overwrite: Allow `output` to replace the `data` file.
        encoding: The text encoding of the `data` file, such as "cp1251".
        sheet: The name of a workbook's sheet, or its number from 1. By default, the only sheet
            with a column named after a variable.
        unknown: For a value that matches no state, "error" raises and "blank" treats it as missing.
        blanks: Additional missing-value markers, such as "NA".
        ignore: Columns to copy to the result without using them as evidence.
        prefix: A prefix for the name of every added column.
        cluster: A Dask client or scheduler address to distribute the rows over.

    Returns:
        `data` with the added columns, as a frame of the same library, or of Polars for a path.
        With `output`, a summary with the counts `rows` and `impossible`.

    Raises:
        EvidenceError: A target, column or value does not match the network, or an added column's
            name is already in use.
        FormatError: `data` cannot be read, or `output` cannot be written or is the `data` file.
        OptionError: `unknown`, `sheet` or `output` is invalid.
        TooLarge: Inference or the returned frame would exceed a limit.

    >>> import polars, sepset
    >>> calls = polars.DataFrame({"JohnCalls": ["yes", "yes"], "MaryCalls": ["yes", None]})
    >>> predict(sepset.example("burglary"), calls, "Burglary")["Burglary=yes"].round(4).to_list()
    [0.2842, 0.0163]
    """
    if not isinstance(network, Network):
        raise EvidenceError(
            f"network must be a BayesianNetwork or MarkovNetwork, {describe_wrong_type(network)}"
        )
    if (
        not overwrite
        and isinstance(data, str | os.PathLike)
        and isinstance(output, str | os.PathLike)
        and is_same_file(data, output)
    ):
        raise FormatError(
            f"{output}: output is also the data file; choose another path, or pass overwrite=True"
        )
    data = select_sheet(data, sheet)
    layout, in_memory, blanks = None, output is None, list_names(blanks)
    if sequence is not None or time is not None:
        from sepset.data.sequences import SequenceFormat

        layout = SequenceFormat(network, sequence, time)
    variables = layout.model.variables if layout else network.scope
    names = layout.names if layout else network.variables
    if targets is None:
        targets, leave_one_out = () if impute else [item.name for item in variables], True
    expand = layout.list_columns if layout else network.variable_index.expand
    target_indices = list(dict.fromkeys(expand(targets)))
    task = _PredictionTask(network, target_indices, impute=impute, leave_one_out=leave_one_out)
    if in_memory or layout:
        tables = iter([read_table(data, names, encoding=encoding, keep_empty_rows=not layout)])
    else:
        tables = stream_chunks(data, names, encoding=encoding, keep_empty_rows=True)
    table = next(tables)
    ignored = [*map(str, list_names(ignore)), *find_reserved_columns(table, names)]
    null_check: dict[str, Any] = {
        "held_out": () if leave_one_out and len(target_indices) > 1 else target_indices,
        "min_row_count": MIN_ROWS_FOR_NULL_CHECK,
    }
    if layout:
        encoded = layout.encode(table, ignored, unknown, blanks, **null_check)
        columns = encoded.column_names
    else:
        columns = match_columns(table.column_names, names, ignored)
        check_pandas_nulls(table, variables, columns, blanks, **null_check)
    if not in_memory and not table.frame.implementation.is_polars():
        table = DataTable(convert_to_polars(table.frame))
    builder = ResultBuilder(
        variables,
        target_indices,
        table.column_names,
        columns,
        prefix,
        impute=impute,
        in_memory=in_memory,
    )
    max_rows = (
        None if in_memory else CHUNK_VALUE_COUNT // (len(builder.added_names) + len(variables)) + 1
    )
    if layout:
        frames = _generate_sequence_frames(task, encoded._replace(table=table), builder, max_rows)
    else:
        encode = partial(
            encode_columns, variables=variables, columns=columns, unknown=unknown, blanks=blanks
        )
        frames = _generate_frames(task, encode, builder, itertools.chain([table], tables), max_rows)
    with options.options(cluster=cluster), closing(frames):
        if output is None:
            check_result_memory(len(table), len(builder.added_names))
            result = concatenate_frames(list(frames))
        else:
            write_frames(frames, output)
            result = WriteSummary(builder.row_count, builder.impossible_count)
    if builder.impossible_count:
        warnings.warn(
            f"{format_quantity(builder.impossible_count, 'impossible row')} of"
            f" {builder.row_count:,} got no prediction and a log-likelihood of -inf; the first"
            f" is {builder.first_impossible_row}",
            SepsetWarning,
            stacklevel=2,
        )
    return result


def compute_cluster_chunk_size(row_count: int) -> int:
    return max(row_count // _CLUSTER_CHUNK_COUNT, _MIN_CLUSTER_CHUNK_SIZE)


class _PredictionTask(NamedTuple):
    """The arguments that a worker needs in addition to the rows."""

    network: Network
    targets: list[int]
    impute: bool
    leave_one_out: bool

    def infer_rows(self, rows: EncodedRows) -> tuple[Scores, EncodedRows | None]:
        imputed_rows = complete_rows(get_encoding(self.network), rows) if self.impute else None
        compute_scores = score_rows if self.leave_one_out else score_held_out
        return compute_scores(get_encoding(self.network), rows, self.targets), imputed_rows


def _generate_frames(
    task: _PredictionTask,
    encode: Callable[[DataTable], EncodedTable],
    builder: ResultBuilder,
    tables: Iterable[DataTable],
    max_rows: int | None,
) -> Generator[Any, None, None]:
    on_cluster = get_limits().cluster is not None
    pending_chunks: deque[tuple[DataTable, EncodedRows]] = deque()

    def encode_chunks() -> Iterator[EncodedRows]:
        for table in tables:
            chunk_size = max_rows or len(table)
            if on_cluster:
                chunk_size = min(chunk_size, compute_cluster_chunk_size(len(table)))
            for chunk in table.split_rows(chunk_size):
                rows = encode(chunk).to_rows(task.network)
                pending_chunks.append((chunk, rows))
                yield rows

    # Locally, chunks run sequentially, since the engine parallelizes within a chunk.
    results = map_in_order(
        _PredictionTask.infer_rows, task, encode_chunks(), get_limits(), thread_count=1
    )
    # The engine reports its own progress for a single chunk.
    is_single_chunk = max_rows is None and not on_cluster
    with (
        nullcontext(ignore_progress)
        if is_single_chunk
        else track_progress("Predicting", 1.0) as advance
    ):
        for scores, imputed_rows in results:
            chunk, rows = pending_chunks.popleft()
            yield builder.build_frame(chunk, rows, scores, imputed_rows)
            advance(chunk.fraction)


def _generate_sequence_frames(
    task: _PredictionTask, encoded: "EncodedSequences", builder: ResultBuilder, max_rows: int | None
) -> Generator[Any, None, None]:
    """The rows of a sequence may be anywhere in the table, so all are inferred first."""
    from sepset.inference.sequences.batch import pack_columns
    from sepset.inference.sequences.scoring import complete_sequences, score_sequences

    network, model, batch, table = task.network, encoded.model, encoded.batch, encoded.table
    scores = score_sequences(network, model, batch, task.targets, leave_one_out=task.leave_one_out)
    completed = complete_sequences(network, model, batch) if task.impute else []
    for chunk in table.split_rows(max_rows or len(table)):
        start = chunk.row_offset - table.row_offset
        selection = slice(start, start + len(chunk))
        slices = encoded.row_slices[selection]
        given = {column: values[selection] for column, values in encoded.row_findings.items()}
        imputed = {column: values[slices] for column, values in enumerate(completed)}
        posteriors = [posterior.take(slices, axis=1) for posterior in scores.posteriors]
        yield builder.build_frame(
            chunk,
            pack_columns(model.variables, given, len(chunk)),
            Scores(scores.log_likelihoods[slices], posteriors, scores.modes.take(slices, axis=1)),
            pack_columns(model.variables, imputed, len(chunk)) if task.impute else None,
        )
