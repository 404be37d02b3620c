"""Reads a column of numbers or dates as times, and converts them to slice indices."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import narwhals as nw
import numpy as np

from sepset.data.factorize import factorize_column
from sepset.data.numbers import read_floats
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError
from sepset.runtime.array_types import Array

_NUMBER = re.compile(r"(?!\s*\d{1,4}\.\d{1,2}\.\d)\W*\d[\d\s.,'\u2019]*(?:[eE][-+]?\d+)?\s*")
_MAX_COINCIDENCE_ODDS = 100  # against irregular intervals that all share a divisor
_MIN_YEAR, _MAX_YEAR, _MAX_WEEK = 1900, 2199, 53
_STEP_TOLERANCE = 1e-3  # of a fractional step, for times that were rounded
_RENUMBER_ADVICE = "number the slices 0, 1, 2 and so on, or sort the rows and omit time"


def read_times(table: DataTable, name: str, row_sequences: Array) -> tuple[Array, bool]:
    """A number for each row, and whether a difference of 1 is one slice."""
    column = table.get_column(name)
    dtype = column.dtype
    if dtype.is_integer() or (
        dtype in (nw.Date, nw.Datetime, nw.Duration) and not getattr(dtype, "time_zone", None)
    ):
        if column.null_count():
            _reject_missing(table, name, column.is_null().to_numpy())
        if dtype.is_integer():  # a float cannot hold a count of nanoseconds
            return _read_integers(name, column.to_numpy().astype(np.int64), row_sequences)
        unit = "ns" if getattr(dtype, "time_unit", None) == "ns" else "us"
        if dtype == nw.Duration:
            return np.asarray(column.to_numpy(), f"timedelta64[{unit}]").view(np.int64), False
        dates = np.asarray(column.to_numpy(), f"datetime64[{unit}]")
        return _count_calendar_units(dates, row_sequences), False
    if not dtype.is_numeric():
        texts, codes, _ = factorize_column(column)
        sample = [*filter(str.strip, texts[:100])]
        if 2 * sum(bool(_NUMBER.fullmatch(text)) for text in sample) < len(sample):
            is_blank = np.array([*(not text.strip() for text in texts), True])
            _reject_missing(table, name, is_blank[codes])
            dates = _parse_dates(table, name, texts, codes)
            return _count_calendar_units(dates, row_sequences), False
    times = read_floats(table, name)
    _reject_missing(table, name, np.isnan(times))
    if (times == times.round()).all():
        return _read_integers(name, times, row_sequences)
    return times, False


def count_steps(
    table: DataTable, name: str, intervals: Array, rows: Array, *, is_index: bool
) -> Array:
    """The number of slices that each positive interval spans. It ends at `rows`."""
    if not len(intervals):
        return intervals
    step = intervals.min()
    if is_index:
        divisor = np.gcd.reduce(np.minimum(intervals, 2**62).astype(np.int64)) if step > 1 else 1
        if int(divisor) ** min(len(intervals) - 1, 8) >= _MAX_COINCIDENCE_ODDS:
            raise EvidenceError(
                f"the times in the column {name!r} advance in multiples of {divisor:,}, which could"
                f" be one slice or {divisor:,} slices. For one slice, divide the times by"
                f" {divisor:,}, or sort the rows and omit time. For {divisor:,} slices, add a row"
                " with missing values at 1 after some row's time"
            )
        return intervals
    ratios = intervals / step
    if (is_irregular := np.abs(ratios - ratios.round()) > _STEP_TOLERANCE).any():
        row, shortest = int(rows[is_irregular.argmax()]), int(rows[intervals.argmin()])
        raise EvidenceError(
            f"{table.describe_value(row, name)}: the time since the previous row is not a multiple"
            f" of the shortest interval, which ends at {table.describe_row(shortest)};"
            f" {_RENUMBER_ADVICE}"
        )
    return np.asarray(ratios.round())


def _read_integers(name: str, times: Array, row_sequences: Array) -> tuple[Array, bool]:
    """As `read_times`. Dates without separators would otherwise have a gap at each carry."""
    lowest, highest = times.min(), times.max()
    if _MIN_YEAR <= lowest // 10_000 <= highest // 10_000 <= _MAX_YEAR:
        distinct, codes = np.unique(times, return_inverse=True)
        if None not in (parsed := [_parse_date(str(int(time))) for time in distinct]):
            dates = np.array(parsed, "datetime64[us]")[codes]
            return _count_calendar_units(dates, row_sequences), False
    if (
        _MIN_YEAR <= lowest // 100 < highest // 100 <= _MAX_YEAR
        and (times % 100 <= _MAX_WEEK).all()
    ):
        raise EvidenceError(
            f"the times in the column {name!r}, such as {int(lowest)}, could be slice numbers or a"
            f" year and its month or week; write them as dates such as 2024-01,"
            f" {_RENUMBER_ADVICE}"
        )
    return times, True


def _parse_dates(table: DataTable, name: str, texts: list[str], codes: Array) -> Array:
    parsed = [*map(_parse_date, texts)]
    if (is_invalid := np.array([moment is None for moment in parsed])[codes]).any():
        row = int(is_invalid.argmax())
        raise EvidenceError(
            f"{table.describe_value(row, name)} has {texts[codes[row]]!r}, but a time must be a"
            " number or an ISO 8601 date, such as 2024-01-31 or 2024-01-31 09:30; convert the"
            " column, or sort the rows and omit time"
        )
    moments = [moment or parsed[codes[0]] for moment in parsed]  # a category may be unused
    has_offset = np.array([moment.tzinfo is not None for moment in moments])[codes]
    if has_offset.any() and not has_offset.all():
        raise EvidenceError(
            f"{table.describe_value(int(has_offset.argmin()), name)} has no UTC offset, but"
            f" {table.describe_row(int(has_offset.argmax()))} has one; give all times one, or none"
        )
    # Daily times follow the wall clock across a change to daylight saving time.
    if len({moment.time() for moment in moments}) > 1:
        moments = [item.astimezone(UTC) if item.tzinfo else item for item in moments]
    times = np.array([moment.replace(tzinfo=None) for moment in moments], "datetime64[us]")
    return times[codes]


def _parse_date(text: str) -> Any:
    """A datetime, or None. The year comes first, so slashes are as unambiguous as hyphens."""
    text = text.strip().replace("/", "-")
    with suppress(ValueError):
        return datetime.fromisoformat(f"{text}-01" if len(text) == len("2024-01") else text)
    return None


def _count_calendar_units(times: Array, row_sequences: Array) -> Array:
    """Months if each sequence keeps one offset from a month's start or end, else `times`' unit."""
    months = times.astype("datetime64[M]")
    representatives = np.empty(row_sequences.max() + 1, np.int64)
    representatives[row_sequences] = np.arange(len(times))
    is_monthly = np.zeros(len(representatives), np.bool_)
    for offsets in (times - months, times - (months + 1)):
        differs = offsets != offsets[representatives][row_sequences]
        is_monthly |= np.bincount(row_sequences, differs) == 0
    return (months if is_monthly.all() else times).view(np.int64)


def _reject_missing(table: DataTable, name: str, is_missing: Array) -> None:
    if is_missing.any():
        location = table.describe_value(int(is_missing.argmax()), name)
        raise EvidenceError(f"{location} has no time; fill it in, or drop the row")
