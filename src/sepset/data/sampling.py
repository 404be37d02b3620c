"""Samples rows from a network's prior or posterior into a frame or a file."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import narwhals as nw
import numpy as np

from sepset.data.columns import create_builder
from sepset.data.polars_threads import require_polars_threads
from sepset.data.sampled_columns import build_sampled_columns
from sepset.data.writing import (
    CHUNK_VALUE_COUNT,
    Output,
    WriteSummary,
    check_result_memory,
    write_frames,
)
from sepset.errors import OptionError
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import sample_rows
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import get_visible_network
from sepset.network.base import Network, ensure_case
from sepset.support.frames import FrameLibrary, validate_library
from sepset.support.progress import track_progress


def sample(
    source: Network | Case,
    count: int,
    *,
    sequence: str | None = None,
    time: str | None = None,
    lengths: int | Iterable[int] | None = None,
    seed: int | None = None,
    output: Output | None = None,
    library: FrameLibrary = "polars",
) -> Any:
    """Draw independent, exact samples from a network's prior or a case's posterior.

    Args:
        source: A network, or a case whose evidence conditions the samples.
        count: The number of rows or, with `sequence` or `time`, of sequences.
        sequence: For one row per slice of a dynamic network, the name of an added column that
            numbers the sequences from 0.
        time: The name of an added column that numbers each sequence's slices from 0.
        lengths: The number of slices of all sequences, or of each. The default is the plate's size.
        seed: The random seed. Equal seeds give equal rows; None gives new rows in each call.
        output: A CSV or Parquet path, or a binary file object for CSV, to stream the rows to.
        library: The library of the returned frame.

    Returns:
        A frame with a categorical column for each discrete variable and a float column for each
        continuous one. With `output`, a summary whose `rows` is the row count.

    Raises:
        OptionError: `count`, `lengths`, `seed`, `output` or `library` is invalid.
        ImpossibleEvidence: The evidence has probability zero.
        TooLarge: Inference or the returned frame would exceed a limit.
        FormatError: `output` cannot be written.

    >>> import sepset
    >>> case = sepset.example("asia").given(either="no")
    >>> sample(case, 100, seed=0)["lung"].unique().to_list()
    ['no']
    """
    case = ensure_case(source)
    validate_library(library)
    if output is not None or library != "pandas":
        require_polars_threads()
    if sequence is not None or time is not None:
        from sepset.data.sequence_sampling import sample_sequences

        return sample_sequences(case, count, sequence, time, lengths, seed, output, library)
    if lengths is not None:
        raise OptionError("lengths applies only with sequence or time, to one row per slice")
    network = case.network
    code_dtype = np.min_scalar_type(
        -1 - max((len(variable.states) for variable in network.scope), default=0)
    )
    chunks = (
        EncodedRows(rows.states.astype(code_dtype), rows.continuous_values)
        for rows in sample_rows(case, count, seed)
    )
    if output is None:
        check_result_memory(count, len(network))
        (rows,) = _merge_chunks(chunks, count, min_rows=count)
        return _build_frame(case, rows, library)
    min_rows = CHUNK_VALUE_COUNT // max(len(network), 1)
    with closing(_merge_chunks(chunks, count, min_rows)) as batches:
        write_frames((_build_frame(case, rows, "polars") for rows in batches), output)
    return WriteSummary(count)


def _merge_chunks(
    chunks: Iterable[EncodedRows], count: int, min_rows: int
) -> Generator[EncodedRows, None, None]:
    """Merge chunks up to `min_rows` rows, to amortize the per-column cost of building a frame."""
    buffer, row_count = [], 0
    with track_progress("Sampling", count) as advance:
        for rows in chunks:
            buffer.append(rows)
            row_count += rows.row_count
            advance(rows.row_count)
            if row_count >= min_rows:
                yield EncodedRows.concatenate(buffer)
                buffer, row_count = [], 0
        if buffer:
            yield EncodedRows.concatenate(buffer)


def _build_frame(case: Case, rows: EncodedRows, library: str) -> Any:
    builder = create_builder(nw.Implementation.from_string(library))
    return builder.build_frame(
        build_sampled_columns(builder, get_visible_network(case).scope, rows)
    )
