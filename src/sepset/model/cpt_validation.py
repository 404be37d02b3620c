"""Conversion of user-supplied tables to validated arrays.

Each `subject` parameter names the table in error messages, such as 'the table of Flu'.
"""

import functools
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import EvidenceError, ModelError, SepsetWarning
from sepset.model.variable import Variable, describe_row, get_shape
from sepset.support.formatting import format_number, format_quantity
from sepset.support.immutable import Floats, make_read_only

MAX_AXES = 64  # NumPy's limit
MAX_TABLE_ENTRIES = 2**28
MAX_ROW_SUM_ERROR = 0.02

_MAX_SILENT_ROW_SUM_ERROR = 1e-5
_EPSILON = float(np.finfo(np.float64).eps)


def copy_values(values: object, subject: str) -> Any:
    """Copy nested lists to a read-only array, or a mapping to a dict of such arrays."""
    if isinstance(values, float):
        return make_read_only(np.array(values))
    if type(values) is not np.ndarray:
        if hasattr(values, "iloc"):
            values = _key_by_labels(values, subject)
        if isinstance(values, Mapping):
            return {key: copy_values(value, subject) for key, value in values.items()}
    try:
        array = np.array(values, order="C")
        if array.dtype.kind in "fiubO" and values is not None:
            return make_read_only(array.astype(np.float64, copy=False))
    except (TypeError, ValueError, OverflowError):
        pass
    raise ModelError(f"{subject} must hold only numbers, in rows of equal length")


def _key_by_labels(table: Any, subject: str) -> Any:
    """A pandas Series or DataFrame as a dict, unless it has only default labels."""
    is_labelled = [
        axis.name is not None or type(axis).__name__ != "RangeIndex" for axis in table.axes
    ]
    if not any(is_labelled):
        return table
    if not is_labelled[0] or not table.index.is_unique:
        raise ModelError(
            f"{subject} is a pandas table whose index does not label each row with its own states;"
            " set that index, or pass .to_numpy() to read the table by position"
        )
    return dict(table.items() if table.ndim == 1 else table.iterrows())


def validate_shape(variables: Sequence[Variable], subject: str) -> tuple[int, ...]:
    """The shape of a table over `variables`. Raises ModelError if it exceeds the size limits."""
    return check_shape(get_shape(variables), subject)


def check_shape(shape: tuple[int, ...], subject: str) -> tuple[int, ...]:
    if len(shape) > MAX_AXES or math.prod(shape) > MAX_TABLE_ENTRIES:
        raise ModelError(
            f"{subject} is over {len(shape)} variables and is too large: the limits are"
            f" {MAX_TABLE_ENTRIES:,} entries and {MAX_AXES} variables"
        )
    return shape


def build_table_array(values: Any, variables: Sequence[Variable], subject: str) -> Floats:
    """Convert a result of `copy_values` to an array with one axis per variable.

    `values` may be keyed by states, have that shape already, be a list of rows, or be flat.
    """
    shape = validate_shape(variables, subject)
    if isinstance(values, dict):
        return make_read_only(_build_from_keys(values, variables, subject))
    size = math.prod(shape)
    if values.shape == shape:
        return values  # type: ignore[no-any-return]
    if values.shape in ((size,), (math.prod(shape[:-1]), *shape[-1:])):
        return values.reshape(shape)  # type: ignore[no-any-return]
    expected = format_quantity(shape[-1] if shape else 1, "number")
    if len(shape) > 1:
        expected = f"{format_quantity(size // shape[-1], 'row')} of {expected}"
    actual = " × ".join(map(str, values.shape)) or "a single number"
    raise ModelError(f"{subject} needs {expected}, but has {actual}")


def iter_keyed_entries(
    keyed: Mapping[Any, Any],
    variables: Sequence[Variable],
    subject: str,
    prefix: tuple[int, ...] = (),
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Yield (state indices, value) pairs. Keys are states or tuples of states, and may nest."""
    for key, value in keyed.items():
        states = key if isinstance(key, tuple) else (key,)
        remaining = variables[len(prefix) :]
        if len(states) > len(remaining):
            raise ModelError(f"{subject} has too many states in the key {key!r}")
        try:
            index = (*prefix, *map(Variable.index, remaining, states))
        except EvidenceError as error:
            is_dotted = any(state.startswith(f"{key}.") for state in remaining[0].states)
            hint = " (in TOML, a key with a dot needs quotes)" if is_dotted else ""
            raise ModelError(f"in {subject}: {error}{hint}") from None
        if isinstance(value, Mapping):
            yield from iter_keyed_entries(value, variables, subject, index)
        else:
            yield index, value


def _build_from_keys(keyed: dict[Any, Any], variables: Sequence[Variable], subject: str) -> Floats:
    array = np.empty(get_shape(variables))
    filled = np.zeros(array.shape, np.bool_)
    for index, values in iter_keyed_entries(keyed, variables, subject):
        is_duplicate = np.count_nonzero(filled[index])  # several times faster than `any`
        if is_duplicate or values.shape != array.shape[len(index) :]:
            row = int(np.ravel_multi_index(index, array.shape[: len(index)])) if index else 0
            location = f"the row {describe_row(variables[: len(index)], row)} of {subject}"
            if is_duplicate:
                raise ModelError(f"{location} is given twice")
            if len(index) == len(variables) and values.size > 1:
                raise ModelError(f"{location} has several numbers; is a parent missing?")
            values = build_table_array(values, variables[len(index) :], location)
        array[index], filled[index] = values, True
    if not filled.all():
        missing = int(filled.argmin())
        if (
            len(variables) > 1
            and not filled.reshape(-1, array.shape[-1])[missing // array.shape[-1]].any()
        ):
            variables, missing = variables[:-1], missing // array.shape[-1]
        raise ModelError(f"{subject} has nothing for {describe_row(variables, missing)}")
    return array


def check_non_negative(array: Floats, variables: Sequence[Variable], subject: str) -> None:
    valid = (array >= 0) & (array < np.inf)
    if not valid.all():
        entry = int(valid.argmin())
        location = f" at {describe_row(variables, entry)}" if variables else ""
        raise ModelError(
            f"{subject} has {array.flat[entry]}{location}; it must be finite and 0 or more"
        )


def sum_rows(array: Floats) -> Floats:
    """Sum over the last axis, keeping it. For short rows, a dot product is faster than `sum`."""
    length = array.shape[-1]
    return array.reshape(-1, length).dot(_get_ones(length)).reshape(*array.shape[:-1], 1)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=64)
def _get_ones(length: int) -> Floats:
    return np.ones(length)


def sum_table_rows(tables: Sequence[Floats]) -> tuple[Floats, Floats, NDArray[np.intp]]:
    """The entries of one or more tables in one new array, and each row's sum and length."""
    values = np.concatenate(tables, axis=None)
    lengths = np.array([table.shape[-1] for table in tables])
    lengths = lengths.repeat([table.size for table in tables] // lengths)
    with np.errstate(all="ignore"):
        return values, np.add.reduceat(values, lengths.cumsum() - lengths), lengths


def normalise_tables(tables: Sequence[Floats]) -> list[Floats | None]:
    """`normalise_rows` of each table, or None where that would warn or raise."""
    if not tables:
        return []
    values, sums, lengths = sum_table_rows(tables)
    errors = np.abs(sums - 1.0)
    sizes = np.array([table.size for table in tables])
    starts = sizes.cumsum() - sizes
    first_rows = lengths.cumsum().searchsorted(starts, "right")
    is_exact, is_close = errors <= _compute_tolerance(lengths), errors <= _MAX_SILENT_ROW_SUM_ERROR
    is_valid = np.logical_and.reduceat(is_close, first_rows)
    is_valid &= np.logical_and.reduceat(values >= 0, starts)
    results = [
        table if flag else None for table, flag in zip(tables, is_valid.tolist(), strict=True)
    ]
    if is_exact.all():
        return results
    values /= np.where(is_close & ~is_exact, sums, 1.0).repeat(lengths)
    make_read_only(values)
    is_scaled = is_valid & ~np.logical_and.reduceat(is_exact, first_rows)
    for index, start in zip(
        is_scaled.nonzero()[0].tolist(), starts[is_scaled].tolist(), strict=True
    ):
        results[index] = values[start : start + tables[index].size].reshape(tables[index].shape)
    return results


def _compute_tolerance(row_length: Any) -> Any:
    """A row whose sum is this close to 1 is kept, so that saving and loading changes no digit."""
    return _EPSILON * np.maximum(4, row_length)


_get_tolerance = functools.lru_cache(maxsize=64)(_compute_tolerance)  # for one row length


def normalise_rows(array: Floats, variables: Sequence[Variable], subject: str) -> Floats:
    """Scale each row to sum to one. Raises ModelError if a sum is off by more than rounding."""
    tolerance = _get_tolerance(array.shape[-1])
    with np.errstate(all="ignore"):
        sums = sum_rows(array)
    errors = np.abs(sums - 1.0)
    max_error = np.maximum.reduce(errors, axis=None)
    if not (max_error < np.inf and np.minimum.reduce(array, axis=None) >= 0):
        check_non_negative(array, variables, subject)
    if max_error <= tolerance:
        return array
    if max_error > _MAX_SILENT_ROW_SUM_ERROR:
        row = int(errors.argmax())
        location = f"the row {describe_row(variables[:-1], row)} of " if array.ndim > 1 else ""
        message = f"{location}{subject} sums to {format_number(sums.flat[row])}"
        if max_error > MAX_ROW_SUM_ERROR + tolerance:
            raise ModelError(f"{message}, not 1")
        message += " and was scaled to 1"
        if other_count := int((errors > _MAX_SILENT_ROW_SUM_ERROR).sum()) - 1:
            verb = "was" if other_count == 1 else "were"
            message += f", as {verb} {format_quantity(other_count, 'other row')}"
        warnings.warn(message, SepsetWarning, stacklevel=2)
    sums[errors <= tolerance] = 1.0
    return make_read_only(array / sums)
