"""Distinguishes columns of measurements from those of codes, class labels and identifiers."""

import re

import narwhals as nw
import numpy as np

from sepset.data.factorize import factorize_column
from sepset.data.missing_values import COMMON_MARKERS, MissingMarkers
from sepset.data.numbers import read_floats
from sepset.data.states import MAX_DECLARED_STATES
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError
from sepset.model.names import Names
from sepset.runtime.array_types import Array
from sepset.support.immutable import Floats

MAX_INTEGER_CODES = 20  # a column with more distinct integers is a measurement
_MAX_SUPERVISED_CODES = 12  # beyond it, supervised bins predict better than separate states
_SMALL_CODES = frozenset(map(str, range(_MAX_SUPERVISED_CODES)))
_MAX_FRACTIONAL_LEVELS = 10  # such as doses or half-star ratings
_MIN_ROWS_PER_CLASS = 5
_SAMPLED_TEXT_COUNT, _SAMPLED_VALUE_COUNT = 1000, 100
_NUMBER = re.compile(r"[-+−]?(?:[.,]?\d[\d.,\s']*(?:e[-+]?\d+)?|inf)")
_ZERO_PADDED = re.compile(r"0\d+")  # such as a postal code
_IDENTIFIER_NAME = re.compile(r"(?i:(?:^|[\W_])id)$|[a-z]I[dD]$")


def read_candidate_numbers(table: DataTable, name: str, blanks: Names = ()) -> Floats | None:
    """The column as floats, or None if a cheap test rules out a measurement.

    Invalid values become NaN here. Encoding the column reports them.
    """
    column = table.get_column(name)
    if (dtype := column.dtype) in (nw.String, nw.Object):
        table.factorizations[name] = factorize_column(column)
        if not _are_number_texts(table.factorizations[name].texts, MissingMarkers(blanks)):
            return None
    elif not dtype.is_numeric() or (dtype.is_integer() and _has_small_span(column.to_numpy())):
        return None
    return read_floats(table, name, unknown="blank", blanks=blanks)


def _has_small_span(integers: Array) -> bool:
    """A fast test for the commonest codes. Nulls make the array a float or an object one."""
    is_complete = integers.dtype.kind in "iu" and len(integers) > 0
    return is_complete and int(integers.max()) - int(integers.min()) < _MAX_SUPERVISED_CODES


def _are_number_texts(texts: list[str], markers: MissingMarkers) -> bool:
    """Among many numbers, a few other texts are errors. Among a few, they are further states."""
    if _SMALL_CODES.issuperset(texts):
        return False
    sample = [
        text.strip(" \t'").lower() for text in texts[:_SAMPLED_TEXT_COUNT] if text not in markers
    ]
    numbers = list(filter(_NUMBER.fullmatch, sample))
    are_digits = all(map(str.isdigit, numbers))
    if not numbers or (are_digits and any(map(_ZERO_PADDED.match, numbers))):
        return False
    other_count = len(sample) - len(numbers) - sum(map(sample.count, (*COMMON_MARKERS, "*")))
    max_levels = MAX_INTEGER_CODES if are_digits else _MAX_FRACTIONAL_LEVELS
    return not other_count or len(numbers) > max(max_levels, other_count)


def _get_max_codes(*, is_supervised: bool) -> int:
    return _MAX_SUPERVISED_CODES if is_supervised else MAX_INTEGER_CODES


def are_integer_codes(distinct: Floats, sample_size: float, *, is_supervised: bool) -> bool:
    """Whether the distinct values are a few repeated integers, such as flags or a scale."""
    max_count = min(_get_max_codes(is_supervised=is_supervised), max(3, sample_size / 2))
    return len(distinct) <= max_count and _are_integers(distinct)


def is_measurement(
    name: str, values: Floats, weights: Floats, *, is_target: bool, is_supervised: bool
) -> bool:
    """Whether to discretise a numeric column by default, rather than make each value a state.

    Raises:
        EvidenceError: The column holds row identifiers, whose order could reveal the target.
    """
    is_observed = ~np.isnan(values)
    values, weights = values[is_observed], weights[is_observed]
    if not len(values):
        return False
    are_integers, span = _are_integers(values), float(values.max()) - float(values.min())
    if are_integers and span < _get_max_codes(is_supervised=is_supervised):
        return False
    if (
        not are_integers
        and len(set(values[:_SAMPLED_VALUE_COUNT].tolist())) > _MAX_FRACTIONAL_LEVELS
    ):
        return True  # without sorting the column
    distinct, indices = np.unique(values, return_inverse=True)
    sample_size = weights.sum()
    if not are_integers:
        is_repeated = np.bincount(indices, weights).min() >= 2
        return not (1 < len(distinct) <= _MAX_FRACTIONAL_LEVELS and is_repeated)
    if are_integer_codes(distinct, sample_size, is_supervised=is_supervised):
        return False
    rows_per_class = 2 if span < len(distinct) else _MIN_ROWS_PER_CLASS  # labels are consecutive
    if is_target and len(distinct) <= min(MAX_DECLARED_STATES, sample_size / rows_per_class):
        return False
    is_unique = len(distinct) == len(values) > MAX_INTEGER_CODES and weights.max() <= 1
    if is_unique and (span < 2 * len(distinct) or _IDENTIFIER_NAME.search(name)):
        raise EvidenceError(
            f"the column {name!r} has {len(distinct):,} distinct values, one per row, like an id."
            f" Leave it out with ignore={name!r} (--ignore). If it is a measurement, give its"
            f" number of bins, as in bins={{{name!r}: 4}} (--bins)"
        )
    return True


def _are_integers(values: Floats) -> bool:
    return bool((values == values.round()).all())
