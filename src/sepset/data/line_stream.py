"""Reads CSV from a pipe as the lines arrive, where `stream_chunks` would wait for the end."""

import codecs
import csv
import io
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from sepset.data.csv_dialect import infer_dialect
from sepset.data.csv_reading import MAX_LINE_LENGTH
from sepset.data.decimal_marks import NumberFormat
from sepset.data.headers import validate_column_names
from sepset.data.table_source import DataTable
from sepset.errors import FormatError
from sepset.support.formatting import format_quantity

_ORIGIN = Path("standard input")
_READ_SIZE = 2**16


def stream_lines(
    stream: io.BufferedIOBase, expected_names: Collection[str], encoding: str | None = None
) -> Iterator[DataTable]:
    """Yield the rows received so far. The first line with text is the header; a row is one line."""
    names: tuple[str, ...] = ()
    delimiter, line_number, row_offset = ",", 0, 0
    for lines in _read_available_lines(stream, encoding or "utf-8-sig"):
        rows, line_numbers = [], []
        for line in lines:
            line_number += 1
            if not names:
                if dialect := infer_dialect([line], expected_names):
                    names = validate_column_names(dialect.header, str(_ORIGIN))
                    delimiter = dialect.delimiter
            elif line.strip() or len(names) == 1:
                rows.append(_split_line(line, line_number, delimiter, len(names)))
                line_numbers.append(line_number)
        if names:
            frame = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
            yield DataTable(
                frame,
                _ORIGIN,
                row_offset=row_offset,
                line_numbers=np.array(line_numbers, np.int64),
                number_format=NumberFormat(delimiter if len(names) > 1 else None, [frame]),
            )
            row_offset += len(rows)
    if not names:
        raise FormatError(f"{_ORIGIN} is empty; it must begin with a line of column names")


def _read_available_lines(stream: io.BufferedIOBase, encoding: str) -> Iterator[list[str]]:
    try:
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        partial = ""
        while block := stream.read1(_READ_SIZE):
            *lines, partial = (partial + decoder.decode(block)).split("\n")
            if len(partial) > MAX_LINE_LENGTH:
                raise FormatError(f"{_ORIGIN}: a line exceeds {MAX_LINE_LENGTH:,} characters")
            yield lines
        if partial := partial + decoder.decode(b"", True):
            yield [partial.removesuffix("\n")]
    except (UnicodeError, LookupError) as error:
        raise FormatError(f"{_ORIGIN}: {error}; name its encoding with --encoding") from None


def _split_line(line: str, line_number: int, delimiter: str, count: int) -> list[str | None]:
    try:
        (fields,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise FormatError(f"{_ORIGIN}, line {line_number}: {error}") from None
    values = [field.strip() or None for field in fields or [""]]
    if len(values) < count or any(values[count:]):
        raise FormatError(
            f"{_ORIGIN}, line {line_number}: it has {format_quantity(len(values), 'field')}, but"
            f" the header, which must be the first line, has {count}"
        )
    return values[:count]
