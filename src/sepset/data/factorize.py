"""Factorizes a column into distinct values and integer codes, by each library's fastest method."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from sepset.data.arrow_types import get_arrow_array, normalize_array
from sepset.data.polars_threads import require_polars_threads

Codes = NDArray[np.signedinteger[Any]]

_NUMPY_INTEGERS = (pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8)


class Factorization(NamedTuple):
    texts: list[str]
    codes: Codes  # each row's index in `texts`, or -1 for null and NaN
    is_declared: bool = False  # `texts` are declared categories, in order; some may be unused


def factorize_column(column: nw.Series[Any]) -> Factorization:
    native = column.to_native()
    if column.implementation.is_pandas():
        if column.dtype == nw.Categorical and (array := get_arrow_array(native)) is not None:
            return _factorize_arrow_dictionary(array)
        return _factorize_pandas(native)
    if column.implementation.is_pyarrow() and column.dtype == nw.Categorical:
        return _factorize_arrow_dictionary(native)
    return _factorize_polars(column.to_polars())


def factorize_pandas_categorical(array: Any) -> Factorization:
    return Factorization(_list_strings(array.categories), array.codes, is_declared=True)


def _factorize_pandas(column: Any) -> Factorization:
    if column.dtype == "category":
        return factorize_pandas_categorical(column.array)
    if (
        column.dtype == object
        and nw.dependencies.get_pandas().api.types.infer_dtype(column) != "string"
    ):
        column = column.astype(str).mask(column.isna())  # pandas would otherwise merge True with 1
    codes, values = column.factorize()
    return Factorization(_list_strings(values), codes)


def _factorize_polars(column: pl.Series) -> Factorization:
    if isinstance(column.dtype, pl.Enum):
        return Factorization(
            column.dtype.categories.to_list(), _get_physical_codes(column), is_declared=True
        )
    if isinstance(column.dtype, pl.Categorical):
        return _factorize_polars_categorical(column)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if column.null_count() == len(column):
        return Factorization([], np.full(len(column), -1, np.int8))
    if (
        column.dtype in _NUMPY_INTEGERS
        and not column.has_nulls()
        and (factorization := _factorize_narrow_integers(column.to_numpy()))
    ):
        return factorization
    values = column.unique().drop_nulls()
    if column.dtype == pl.String:
        codes = _get_physical_codes(column.cast(pl.Enum(values)))
    else:
        codes = _get_physical_codes(
            column.replace_strict(values, pl.int_range(len(values), eager=True))
        )
    return Factorization(_list_strings(values), codes)


def _factorize_narrow_integers(numbers: Codes) -> Factorization | None:
    """By direct indexing, which is several times faster than hashing. None for a wide range."""
    lowest = int(numbers.min())
    if int(numbers.max()) - lowest > len(numbers):
        return None
    offsets = np.subtract(numbers, lowest, dtype=np.intp)
    is_used = np.bincount(offsets) > 0
    texts = [str(lowest + offset) for offset in is_used.nonzero()[0].tolist()]
    return Factorization(texts, (is_used.cumsum(dtype=np.int32) - 1).take(offsets))


def _factorize_polars_categorical(column: pl.Series) -> Factorization:
    """Keep only the categories in use, since Polars shares them with other columns."""
    codes = _get_physical_codes(column).astype(
        np.intp
    )  # avoids a conversion in each indexing operation
    is_used = np.zeros(codes.max(initial=0) + 2, np.bool_)
    is_used[codes] = True
    used_codes = np.flatnonzero(is_used[:-1])
    values = pl.Series(used_codes, dtype=column.to_physical().dtype).cat.to(column.dtype)
    return Factorization(values.to_list(), np.append(is_used[:-1].cumsum() - 1, -1).take(codes))


def _factorize_arrow_dictionary(column: Any) -> Factorization:
    require_polars_threads()
    dictionary_array = normalize_array(column).chunk(0)
    codes = dictionary_array.indices.fill_null(-1).to_numpy()
    return Factorization(
        _list_strings(pl.Series(dictionary_array.dictionary)), codes, is_declared=True
    )


def _get_physical_codes(column: pl.Series) -> Codes:
    codes = pl.lit(column).to_physical().cast(pl.Int32).fill_null(-1)
    return pl.select(codes).to_series().to_numpy()


def _list_strings(values: Any) -> list[str]:
    # Converted to a Python float, a float32 0.1 would print as 0.10000000149.
    items: Iterable[object] = (
        values.to_numpy() if "float32" in str(values.dtype).lower() else values
    )
    return list(map(str, items))
