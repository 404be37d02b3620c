"""Reads the `probs` and `functable` values of a Netica node."""

import math
import warnings
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise

import numpy as np

from sepset.errors import EvidenceError, ModelError, SepsetWarning
from sepset.formats.common.blocks import SyntaxBlock
from sepset.formats.common.errors import (
    check_count,
    create_equation_error,
    create_missing_utilities_error,
)
from sepset.model.variable import Variable, describe_row, get_shape
from sepset.support.immutable import Floats

UNDEFINED = "@undef"  # fills a row that was never entered
_IMPOSSIBLE = "@imposs"  # fills the row of a parent configuration that cannot occur
_PLACEHOLDERS = frozenset((UNDEFINED, _IMPOSSIBLE))
_ROUNDING_ERROR = 1e-12


def is_continuous(node: SyntaxBlock) -> bool:
    return node.get_text("discrete").lower() == "false"


def has_state_indices(node: SyntaxBlock) -> bool:
    """Whether each row of `probs` is one certain state, such as #0."""
    return (
        next(filterfalse(_PLACEHOLDERS.__contains__, node.get_value("probs").items), "")[:1] == "#"
    )


def read_cpt(node: SyntaxBlock, family: Sequence[Variable]) -> Floats:
    """Return the rows of `probs`. A row of placeholders becomes uniform."""
    *parents, child = family
    value = node.get_value("probs")
    row_count, state_count = math.prod(get_shape(parents)), len(child.states)
    if has_state_indices(node):
        indices = {f"#{index}": index for index in range(state_count)} | {_IMPOSSIBLE: 0}
        if {*indices, UNDEFINED} >= {*value.items}:
            return _build_certain_rows([*map(indices.get, value.items)], family)
    is_short = len(value.items) == row_count * (state_count - 1)
    if not is_short:
        check_count(len(value.items), row_count * state_count, f"the table of {child.name}")
    if _PLACEHOLDERS.isdisjoint(value.items):
        rows = node.get_numbers("probs").reshape(row_count, -1)
    else:
        items = [repr(1 / state_count) if item in _PLACEHOLDERS else item for item in value.items]
        rows = node.scanner.parse_numbers(value._replace(items=items)).reshape(row_count, -1)
        mask = np.array([item in _PLACEHOLDERS for item in value.items]).reshape(rows.shape)
        if (is_mixed := mask.any(axis=1) & ~mask.all(axis=1)).any():
            row = f"the row {describe_row(parents, int(is_mixed.argmax()))}" if parents else "a row"
            raise ModelError(f"{row} of {child.name} mixes numbers with @imposs or @undef")
    return _complete_short_rows(node, rows) if is_short else rows


def read_partial_function(node: SyntaxBlock, family: Sequence[Variable]) -> Floats:
    """Return the rows of a `functable` that has undefined entries."""
    child = family[-1]
    outcomes = read_outcomes(node, child.states)
    try:
        indices = [None if state == UNDEFINED else child.index(state) for state in outcomes]
    except EvidenceError as error:
        raise ModelError(f"in the rule of {child.name}: {error}") from None
    return _build_certain_rows(indices, family)


def _build_certain_rows(indices: Sequence[int | None], family: Sequence[Variable]) -> Floats:
    """Each row has probability 1 at its state index, or is uniform if that is None."""
    *parent_shape, state_count = get_shape(family)
    check_count(len(indices), math.prod(parent_shape), f"the table of {family[-1].name}", "states")
    rows = np.zeros((len(indices), state_count))
    for row, index in zip(rows, indices, strict=True):
        if index is None:
            row[:] = 1 / state_count
        else:
            row[index] = 1
    return rows


def _complete_short_rows(node: SyntaxBlock, rows: Floats) -> Floats:
    """Old files omit the last probability of every row. A CPT that lacks rows must not match."""
    row_count, column_count = rows.shape
    state_count = column_count + 1
    with np.errstate(all="ignore"):
        row_sizes = node.scanner.count_row_items(node.get_value("probs"))
        if row_sizes != [column_count] * row_count and (
            len(row_sizes) > 1
            or (
                rows.size % state_count == 0
                and np.allclose(rows.reshape(-1, state_count).sum(1), 1)
            )
        ):
            raise ModelError(
                f"the table of {node.get_name()} has too few numbers: {rows.size}, not"
                f" {row_count * state_count}; if every row omits its last number, put each row in"
                " parentheses"
            )
        remainders = 1 - rows.sum(axis=1, keepdims=True)
    return np.hstack([rows, np.where(np.abs(remainders) < _ROUNDING_ERROR, 0, remainders)])


def read_utilities(node: SyntaxBlock, family: Sequence[Variable]) -> Floats:
    """An entry is a number or, in a discrete node, a state that stands for its level."""
    *parents, child = family
    value, probabilities = node.get_value("functable"), node.get_value("probs")
    levels = [] if is_continuous(node) else node.get_numbers("levels").tolist()
    if not value.items and UNDEFINED in probabilities.items:
        raise ModelError(f"the utility {child.name} has undefined entries; fill them in Netica")
    if not value.items:
        if probabilities.items and levels:
            rows = read_cpt(node, [*parents, Variable(child.name, range(len(levels)))])
            return np.asarray(rows @ levels)
        has_equation = node.get_text("equation")
        raise (create_equation_error if has_equation else create_missing_utilities_error)(
            child.name
        )
    if UNDEFINED in value.items:
        message = f"the file omits entries of the utility {child.name}; they are 0"
        warnings.warn(message, SepsetWarning, stacklevel=6)
    numbers = {f"#{index}": repr(level) for index, level in enumerate(levels)}
    numbers |= dict.fromkeys(_PLACEHOLDERS, "0")
    numbers.update(zip(node.get_texts("states"), map(repr, levels), strict=False))
    items = [numbers.get(item, item) for item in value.items]
    return node.scanner.parse_numbers(value._replace(items=items))


def read_outcomes(node: SyntaxBlock, states: Sequence[str]) -> list[str]:
    """Return the state of each `functable` entry: a name, an index such as #0, or a level."""
    entries = node.get_texts("functable")
    states_by_entry = dict(zip(states, states, strict=True))
    # An index wins over a state title such as "#1".
    states_by_entry.update((f"#{index}", state) for index, state in enumerate(states))
    states_by_entry[_IMPOSSIBLE] = states[0]
    levels, continuous = node.get_numbers("levels").tolist(), is_continuous(node)
    if len(levels) == len(states) + continuous:
        # An interval includes its lower bound. A discrete level is an interval of one point.
        bounds = map(sorted, pairwise(levels) if continuous else zip(levels, levels, strict=True))
        intervals = sorted(zip(bounds, states, strict=True))
        lower_bounds = [low for (low, _), _ in intervals]
        point_states = {low: state for (low, high), state in intervals if low == high}
        for entry in set(entries) - states_by_entry.keys():
            with suppress(ValueError):
                value = float(entry)
                (low, high), state = intervals[bisect_right(lower_bounds, value) - 1]
                if low <= value <= high:
                    states_by_entry[entry] = point_states.get(value, state)
    return [states_by_entry.get(entry, entry) for entry in entries]
