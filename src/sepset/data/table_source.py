"""Reads a frame or a file as a DataTable, whole or in chunks."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from sepset.data.arrow_types import get_arrow_array, normalize_array
from sepset.data.case_files import is_case_file, read_case_file
from sepset.data.csv_reading import FileChunk, LineNumbers, read_csv, read_text_block
from sepset.data.decimal_marks import NumberFormat
from sepset.data.factorize import Factorization, factorize_pandas_categorical
from sepset.data.headers import require_columns, validate_column_names
from sepset.data.polars_threads import require_polars_threads
from sepset.data.workbooks import SheetPath, is_workbook, read_sheet
from sepset.errors import EvidenceError, FormatError
from sepset.support.file_io import open_text
from sepset.support.immutable import Floats

DataSource = Any  # a pandas, Polars or Arrow frame, the path of a file, or a DataTable

PARQUET_SUFFIXES = (".parquet", ".pq")
PARQUET_CHUNK_VALUE_COUNT = 2**21


class DataTable:
    """A frame, with the provenance that error messages and number parsing need."""

    def __init__(
        self,
        native: Any,
        path: Path | None = None,
        *,
        row_offset: int = 0,
        line_numbers: LineNumbers | None = None,
        fraction: float = 1.0,
        number_format: NumberFormat | None = None,
        is_case_file: bool = False,
        sheet: str | None = None,
    ) -> None:
        labels = _get_column_labels(native)
        if not nw.dependencies.is_pandas_dataframe(native):
            require_polars_threads()
        self.column_names = validate_column_names(labels, str(path or "the frame"))
        # A pandas label need not be a string.
        self.column_labels = dict(zip(self.column_names, labels, strict=True))
        self.frame: nw.DataFrame[Any] = nw.from_native(native, eager_only=True)
        self.path, self.row_offset, self.line_numbers = path, row_offset, line_numbers
        self.is_text_file = line_numbers is not None  # CSV, a case file or a workbook's sheet
        self.sheet = sheet
        self.is_case_file = is_case_file  # whether the values have Netica's syntax
        self.number_format = number_format  # None unless the source is a text file
        self.fraction = fraction  # of the whole source, for progress reporting
        # By column name. Stored by state inference and consumed by encoding, so it runs once.
        self.factorizations: dict[str, Factorization] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def get_column(self, name: str) -> nw.Series[Any]:
        require_columns([name], self.column_labels)
        column = self.frame.get_column(self.column_labels[name])
        native, is_pandas = column.to_native(), self.frame.implementation.is_pandas()
        array = get_arrow_array(native) if is_pandas else None
        if is_pandas and array is None:
            return column
        if self.frame.implementation.is_polars():
            if column.dtype.is_nested() or column.dtype == nw.Object:
                raise EvidenceError(f"the column {name!r} holds {column.dtype}, not single values")
        else:
            array = normalize_array(array if is_pandas else native)
            if nw.dependencies.get_pyarrow().types.is_nested(array.type):
                raise EvidenceError(f"the column {name!r} holds {array.type}, not single values")
            if is_pandas:
                values = nw.dependencies.get_pandas().arrays.ArrowExtensionArray(array)
                array = type(native)(values, native.index)
            column = nw.from_native(array, series_only=True)
        # Polars would interpret a name such as * or ^a$ as a pattern.
        return column.alias("values")

    def factorize_categoricals(self, names: Iterable[str]) -> set[str]:
        """Store the factorizations of the pandas categoricals among `names`; return their names.

        On a small frame, wrapping each column in `get_column` costs more than reading it.
        """
        if not self.frame.implementation.is_pandas():
            return set()
        native, pandas = self.frame.to_native(), nw.dependencies.get_pandas()
        dtypes = dict(zip(self.column_names, native.dtypes.tolist(), strict=True))
        selected = {name for name in names if isinstance(dtypes.get(name), pandas.CategoricalDtype)}
        for name in selected:
            array = native[self.column_labels[name]].array
            self.factorizations[name] = factorize_pandas_categorical(array)
        return selected

    def read_finite_floats(self, names: Iterable[str]) -> dict[str, Floats]:
        """The pandas float64 columns among `names` that have no infinity, read in one call."""
        if not self.frame.implementation.is_pandas():
            return {}
        native, selected = self.frame.to_native(), set(names)
        pairs = enumerate(zip(self.column_names, native.dtypes.tolist(), strict=True))
        indices = {
            name: index
            for index, (name, dtype) in pairs
            if name in selected and isinstance(dtype, np.dtypes.Float64DType)
        }
        if not indices:
            return {}
        columns = np.ascontiguousarray(native.take([*indices.values()], axis=1).to_numpy().T)
        is_finite = ~np.isinf(columns).any(axis=1)
        return dict(itertools.compress(zip(indices, columns, strict=True), is_finite))

    def describe_row(self, row: int) -> str:
        """The row's location for a message. File rows are 1-based, and frame rows 0-based."""
        number = self.row_offset + row
        if self.sheet is not None and self.line_numbers is not None:
            return f"{self.path}, sheet {self.sheet!r}, row {self.line_numbers[row]}"
        if self.path is not None:
            line = "" if self.line_numbers is None else f" (line {self.line_numbers[row]})"
            return f"{self.path}, row {number + 1}{line}"
        index = nw.maybe_get_index(self.frame)
        label = number if index is None else index[row : row + 1].tolist()[0]
        return f"row {number}" + ("" if repr(label) == str(number) else f" (index {label!r})")

    def describe_value(self, row: int, name: str) -> str:
        return f"{self.describe_row(row)}, column {name!r}"

    def split_rows(self, max_rows: int) -> Iterator["DataTable"]:
        """Yield the rows in order, in at least one chunk."""
        if len(self) <= max_rows:
            yield self
            return
        for start in range(0, len(self), max_rows):
            rows = slice(start, start + max_rows)
            chunk = self.frame[rows]
            yield DataTable(
                chunk.to_native(),
                self.path,
                row_offset=self.row_offset + start,
                line_numbers=None if self.line_numbers is None else self.line_numbers[rows],
                fraction=self.fraction * len(chunk) / len(self),
                number_format=self.number_format,
                is_case_file=self.is_case_file,
                sheet=self.sheet,
            )


def read_table(
    source: DataSource,
    expected_names: Collection[str] = (),
    *,
    encoding: str | None = None,
    keep_empty_rows: bool = False,
) -> DataTable:
    """Read a whole table. The parameters are those of `stream_chunks`."""
    chunks = list(
        stream_chunks(source, expected_names, encoding=encoding, keep_empty_rows=keep_empty_rows)
    )
    first = chunks[0]
    if len(chunks) == 1:
        return first
    frame = pl.concat([chunk.frame.to_native() for chunk in chunks])
    if first.number_format is None:
        return DataTable(frame, first.path)
    line_numbers = [chunk.line_numbers for chunk in chunks if chunk.line_numbers is not None]
    return DataTable(
        frame,
        first.path,
        line_numbers=np.concatenate(line_numbers),
        number_format=NumberFormat(first.number_format.delimiter, [frame]),
        is_case_file=first.is_case_file,
    )


def stream_chunks(
    source: DataSource,
    expected_names: Collection[str] = (),
    *,
    encoding: str | None = None,
    keep_empty_rows: bool = False,
) -> Iterator[DataTable]:
    """Yield a frame unchanged, or a file in at least one chunk of bounded size.

    Args:
        source: A frame, a DataTable, or the path of a workbook or a CSV, Parquet or case file.
        expected_names: The column names that identify a CSV file's header.
        encoding: The text encoding of a text file. Other sources ignore it.
        keep_empty_rows: Keep every CSV row of nulls, even if it looks like spreadsheet padding.
    """
    if not isinstance(source, str | os.PathLike):
        table = source if isinstance(source, DataTable) else DataTable(source)
        _reject_variable_in_index(table, expected_names)
        yield table
        return
    path, row_offset, fraction_read = Path(source), 0, 0.0
    require_polars_threads()
    if is_workbook(path):
        sheet = source.sheet if isinstance(source, SheetPath) else None
        chunks = iter([read_sheet(path, sheet, expected_names)])
    elif path.suffix.lower() in PARQUET_SUFFIXES:
        chunks = _read_parquet(path)
    else:
        chunks = _read_text(path, expected_names, encoding, keep_empty_rows=keep_empty_rows)
    for chunk in chunks:
        yield DataTable(
            chunk.frame,
            path,
            row_offset=row_offset,
            line_numbers=chunk.line_numbers,
            fraction=chunk.fraction_read - fraction_read,
            number_format=chunk.number_format,
            is_case_file=chunk.is_case_file,
            sheet=chunk.sheet,
        )
        row_offset, fraction_read = row_offset + len(chunk.frame), chunk.fraction_read


def _reject_variable_in_index(table: DataTable, expected_names: Collection[str]) -> None:
    index = nw.maybe_get_index(table.frame)
    for name in () if index is None else index.names:
        if name is not None and name not in table.column_labels and name in expected_names:
            raise EvidenceError(
                f"{name!r} is in the frame's index; reset_index() makes it a column"
            )


def _read_text(
    path: Path, expected_names: Collection[str], encoding: str | None, *, keep_empty_rows: bool
) -> Iterator[FileChunk]:
    with open_text(path, encoding) as file:
        has_case_syntax = is_case_file(path, read_text_block(path, file), expected_names)
        file.seek(0)
        read_chunks = read_case_file if has_case_syntax else read_csv
        yield from read_chunks(path, file, expected_names, keep_empty_rows=keep_empty_rows)


def _read_parquet(path: Path) -> Iterator[FileChunk]:
    # Slicing bounds memory use. Polars' batched reader reads ahead and maps the whole file.
    try:
        path.stat()
        scan = pl.scan_parquet(path.absolute(), glob=False)
        chunk_size = PARQUET_CHUNK_VALUE_COUNT // max(len(scan.collect_schema()), 1) + 1
        row_count = max(scan.select(pl.len()).collect().item(), 1)
        for start in range(0, row_count, chunk_size):
            fraction_read = min((start + chunk_size) / row_count, 1)
            yield FileChunk(scan.slice(start, chunk_size).collect(), None, fraction_read)
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror or error}") from error
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise FormatError(f"{path}: the file cannot be read as Parquet: {reason}") from error


def _get_column_labels(native: Any) -> list[Any]:
    if nw.dependencies.is_pyarrow_table(native):
        return list(native.column_names)
    if nw.dependencies.is_pandas_dataframe(native) or isinstance(native, pl.DataFrame):
        return list(native.columns)
    raise FormatError(
        "data must be a pandas or Polars DataFrame, an Arrow Table, or the path of a CSV,"
        f" Parquet or Excel file, got {type(native).__name__}"
    )
