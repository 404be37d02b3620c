"""Parses a column as floating-point numbers."""

import math
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from sepset.data.decimal_marks import (
    AMBIGUITY_ADVICE,
    AMBIGUOUS_NUMBER,
    DECIMAL_COMMA,
    NumberFormat,
    find_decimal_marks,
    normalize_numbers,
)
from sepset.data.factorize import factorize_column
from sepset.data.missing_values import (
    COMMON_MARKERS,
    MissingMarkers,
    UnknownPolicy,
    format_missing_advice,
)
from sepset.data.polars_threads import require_polars_threads
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError
from sepset.model.names import Names
from sepset.support.immutable import Floats

_SAMPLE_SIZE = 100
_DIGIT_GROUP = r"[0-9][.,\s'][0-9]{3}[.,]|[0-9][\s'][0-9]{3}"
_THOUSANDS_SEPARATORS = {  # by the pattern of an unambiguously grouped number
    r"^[-+]?[0-9]{1,3}(?:,[0-9]{3})+(?:,[0-9]{3}|\.[0-9]+)$": ",",
    r"^[-+]?[0-9]{1,3}(?:\.[0-9]{3})+(?:\.[0-9]{3}|,[0-9]+)$": r"\.",
    r"^[-+]?[0-9]{1,3}(?:[\s'][0-9]{3})+(?:[.,][0-9]+)?$": r"[\s']",
}


class _ParsedNumbers(NamedTuple):
    numbers: Floats
    is_invalid: NDArray[np.bool_]  # neither a finite number nor a missing value
    is_ambiguous: NDArray[np.bool_]  # invalid because the decimal mark is undetermined


def read_floats(
    table: DataTable, name: str, *, unknown: UnknownPolicy = "error", blanks: Names = ()
) -> Floats:
    """The column as finite floats, with NaN for missing values. Text may use any locale."""
    column, markers = table.get_column(name), MissingMarkers(blanks)
    if column.dtype.is_numeric():
        floats = column if column.dtype == nw.Float64 else column.cast(nw.Float64)
        numbers = np.array(floats.to_numpy(), np.float64)
        if not len(markers.numbers) and not np.isinf(numbers).any():
            return numbers
        is_invalid = np.isinf(numbers) & ~np.isin(numbers, markers.numbers)
        is_ambiguous = np.zeros(len(numbers), np.bool_)
    else:
        require_polars_threads()
        numbers, is_invalid, is_ambiguous = parse_numbers(
            _convert_to_strings(column), name, markers, table.number_format
        )
    # unknown="blank" must not discard a file's valid numbers because of their locale.
    is_error = is_invalid if unknown == "error" else is_ambiguous & table.is_text_file
    if is_error.any():
        row = int(is_error.argmax())
        advice = AMBIGUITY_ADVICE
        if not is_ambiguous[row]:
            is_rare = bool(is_invalid.sum() <= np.isfinite(numbers).sum())
            advice = f"it must be a finite number. {format_missing_advice(is_rare=is_rare)}"
        text = str(column.item(row))
        raise EvidenceError(f"{table.describe_value(row, name)} has {text!r}, but {advice}")
    return np.where(is_invalid | np.isin(numbers, markers.numbers), math.nan, numbers)


def _parse_plain_numbers(texts: pl.Series) -> Floats | None:
    """The fast path: None unless all are empty, or finite numbers with decimal points."""
    parsed = texts.cast(pl.Float64, strict=False)
    has_words = parsed.has_nulls() and parsed.null_count() > (texts == "").sum()
    if has_words or parsed.is_infinite().any():
        return None
    if (
        find_decimal_marks(texts.head(_SAMPLE_SIZE))
        or not texts.str.contains(AMBIGUOUS_NUMBER).any()
    ):
        return parsed.to_numpy()
    return None


def _convert_to_strings(column: nw.Series[Any]) -> pl.Series:
    if column.dtype == nw.String and not column.implementation.is_pandas():
        return column.to_polars().fill_null("")
    texts, codes, _ = factorize_column(column)
    return pl.Series([*texts, ""]).gather(codes)


def parse_numbers(
    texts: pl.Series, name: str, markers: MissingMarkers, number_format: NumberFormat | None
) -> _ParsedNumbers:
    """Parse the non-null `texts` of the column `name`. A value that is not a number gives NaN."""
    if (plain := _parse_plain_numbers(texts)) is not None:
        return _ParsedNumbers(plain, *np.zeros((2, len(plain)), np.bool_))
    is_missing = texts.str.strip_chars().str.strip_chars("'").is_in(list(markers.texts))
    values = normalize_numbers(texts)
    is_missing |= values.is_in([*COMMON_MARKERS, "none"])
    is_ambiguous = values.str.contains(AMBIGUOUS_NUMBER) & ~is_missing
    if is_ambiguous.any():
        if number_format is None:  # a frame has no locale, so the separator can only be decimal
            mark = "," if "," in find_decimal_marks(values.filter(~is_missing)) else "."
            is_ambiguous &= ~values.str.contains(mark, literal=True)
        elif file_mark := number_format.infer_decimal_mark(name, markers):
            ungrouped = values.str.replace("," if file_mark == "." else ".", "", literal=True)
            values = ungrouped.zip_with(is_ambiguous, values)
            is_ambiguous &= False
    if values.str.contains(_DIGIT_GROUP).any():
        for pattern, separator in _THOUSANDS_SEPARATORS.items():
            ungrouped = values.str.replace_all(separator, "")
            values = ungrouped.zip_with(values.str.contains(pattern), values)
    if (has_comma := values.str.contains(DECIMAL_COMMA)).any():
        values = values.str.replace(",", ".").zip_with(has_comma, values)
    parsed = values.cast(pl.Float64, strict=False)
    numbers = parsed.zip_with(~(is_missing | is_ambiguous), pl.Series([math.nan])).to_numpy()
    is_invalid = ~(np.isfinite(numbers) | is_missing.to_numpy())
    return _ParsedNumbers(numbers, is_invalid, is_ambiguous.to_numpy())
