"""Converts a numeric column to a variable of intervals, as the `bins` option requests."""

import itertools
import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np

from sepset.data.headers import require_columns
from sepset.errors import ModelError, OptionError
from sepset.learning.cut_points import find_entropy_splits, find_quantile_splits, round_cut_point
from sepset.model.intervals import validate_numbers
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.support.immutable import Floats

Bins: TypeAlias = (
    Literal["auto"]
    | int
    | Mapping[str, Literal["auto", "gaussian"] | int | Iterable[float] | None]
    | None
)
Continuous: TypeAlias = Literal["bins", "gaussian"]
# For one column: automatic, a Gaussian, a count of quantile bins, the inner edges, or its values.
BinRule: TypeAlias = Literal["auto", "gaussian"] | int | tuple[float, ...] | None

MAX_BINS = 1000
_MAX_AUTOMATIC_QUANTILES = 8
_RARE_COUNT, _RARE_FRACTION = 10, 0.05  # a rare state is below both


def parse_bins(
    bins: Bins, column_names: Collection[str], continuous: Continuous = "bins"
) -> tuple[BinRule, dict[str, BinRule]]:
    """Validate `bins`, and return the default rule and the rules of the columns that it names."""
    if not isinstance(continuous, str) or continuous not in ("bins", "gaussian"):
        raise OptionError(f'continuous must be "bins" or "gaussian", got {continuous!r}')
    if not isinstance(bins, Mapping):
        if isinstance(bins, Iterable) and not isinstance(bins, str):
            raise OptionError(f"bins must name the column of the edges, as in {{'Age': {bins!r}}}")
        rule = _parse_rule(bins, "bins", "a dict by column")
        if continuous == "gaussian" and isinstance(rule, int):
            raise OptionError(
                f'with continuous="gaussian", bins must name the columns to discretise, as in'
                f" {{'Age': {rule}}}"
            )
        return "gaussian" if continuous == "gaussian" else rule, {}
    require_columns(map(str, bins), column_names)
    rules: dict[str, BinRule] = {
        str(name): "gaussian"
        if isinstance(rule, str) and rule == "gaussian"
        else _parse_rule(rule, f"bins[{name!r}]", 'a list of edges, "gaussian"')
        for name, rule in bins.items()
    }
    return "gaussian" if continuous == "gaussian" else "auto", rules


def _parse_rule(rule: object, subject: str, alternative: str) -> BinRule:
    if rule is None or rule is False:
        return None
    if isinstance(rule, str) and rule == "auto":
        return "auto"
    if isinstance(rule, Integral) and 2 <= int(rule) <= MAX_BINS:
        return int(rule)
    if isinstance(rule, str) or not isinstance(rule, Iterable):
        raise OptionError(
            f'{subject} must be "auto", an integer from 2 to {MAX_BINS}, {alternative} or None,'
            f" got {rule!r}"
        )
    try:
        edges = validate_numbers(rule, subject)
    except ModelError as error:
        raise OptionError(str(error)) from None
    cut_points = tuple(filter(math.isfinite, edges))
    is_unordered = any(lower >= upper for lower, upper in itertools.pairwise(edges))
    if not 0 < len(cut_points) < MAX_BINS or is_unordered:
        raise OptionError(
            f"{subject} must have 1 to {MAX_BINS - 1} finite edges in increasing order,"
            f" got {list(edges)}"
        )
    return cut_points


def discretise_column(
    name: str, values: Floats, weights: Floats, rule: BinRule, classes: Array | None
) -> Variable:
    """A variable whose intervals cover every finite number, and include their lower edges.

    Args:
        name: The variable's name.
        values: The column, with NaN for a missing value.
        weights: The frequency of each row.
        rule: A rule other than None. "gaussian" gives a continuous variable instead.
        classes: Each row's state of the target, negative if missing; None without a target.
    """
    if rule == "gaussian":
        return Variable.make_continuous(name)
    if not isinstance(rule, tuple):
        is_used = ~np.isnan(values) & (weights > 0)
        classes = None if classes is None else classes[is_used]
        rule = _find_cut_points(values[is_used], weights[is_used], rule, classes)
    return Variable.make_binned(name, [-math.inf, *rule, math.inf])


def add_edges(
    variable: Variable, inner_edges: Floats, lower: float = -math.inf, upper: float = math.inf
) -> Variable:
    """Give the states intervals that include their upper edges."""
    edges = [lower, *inner_edges, upper]
    return Variable(variable.name, variable.states, edges=edges, closed="upper")


def extend_rare_extremes(variable: Variable, totals: Array) -> Variable:
    """Make an outer integer state unbounded if it is rare, as the largest value of a count is.

    New rows are then likely to have unseen values, which select the nearest state. Codes and
    scales, whose outer states are frequent, still reject them. `totals` has each state's weight.
    """
    values = np.array(variable.values or ())
    if not len(values) or (values % 1).any() or (np.diff(values) <= 0).any():
        return variable
    is_rare = totals[[0, -1]] < min(_RARE_COUNT, _RARE_FRACTION * totals.sum())
    is_unbounded = is_rare | (len(values) == 1)  # a constant does not affect any posterior
    if not is_unbounded.any():
        return variable
    lower, upper = np.where(is_unbounded, [-math.inf, math.inf], values[[0, -1]])
    return add_edges(variable, values[:-1] / 2 + values[1:] / 2, lower, upper)


def _find_cut_points(
    values: Floats, weights: Floats, rule: BinRule, classes: Array | None
) -> tuple[float, ...]:
    distinct, indices = np.unique(values, return_inverse=True)
    splits: list[int] = []
    if isinstance(rule, int):
        bin_count = rule
    elif classes is not None and (is_labelled := classes >= 0).any():
        labelled = indices[is_labelled], classes[is_labelled], weights[is_labelled]
        splits = find_entropy_splits(*labelled)
        bin_count = 2  # a column that is uninformative alone may be informative with another
    else:
        # A CPT of two parents has bins³ entries, so the count grows slowly with the sample.
        bin_count = min(max(round(weights.sum() ** 0.2), 2), _MAX_AUTOMATIC_QUANTILES)
    splits = splits or find_quantile_splits(np.bincount(indices, weights), bin_count)
    return tuple(round_cut_point(*distinct[split - 1 : split + 1].tolist()) for split in splits)
