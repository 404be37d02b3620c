"""Parses hard findings into an array for each column, without Python code for each slice.

Anything else, such as soft evidence or a malformed finding, is left to the general parser.
"""

import itertools
from collections.abc import Iterable, Mapping, Sized
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from sepset.engine.api import UNOBSERVED
from sepset.errors import EvidenceError
from sepset.inference.sequences.model import NodeColumns, SequenceModel
from sepset.model.intervals import NO_STATE
from sepset.model.names import make_match_key
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array

Columns: TypeAlias = Mapping[int, Array]  # as `findings` in the engine's `Sequences`

_SCALAR_TYPES = (str, Real, np.bool_, type(None))
_UNORDERED_OR_TEXT = (str, Mapping, set, frozenset)
_NUMBER_TYPES = (float, int, np.floating, np.integer)
_MAX_INTEGER_RANGE = 2**16
_UNMATCHED = UNOBSERVED - 1


def find_slice_counts(model: SequenceModel, findings: Mapping[str, Any]) -> dict[str, int]:
    """The length along the time plate of each finding that is a non-empty sequence."""
    counts = {}
    for name, node in model.nodes.items():
        if node.time_axis is None or name not in findings:
            continue
        values = findings[name]
        for _ in range(node.time_axis):
            values = next(filter(_is_sequence, values), None) if _is_sequence(values) else None
        if _is_sequence(values) and len(values):
            counts[name] = len(values)
    return counts


def reject_stacked_sequences(
    model: SequenceModel, findings: Mapping[str, Any], names: Iterable[str]
) -> None:
    """Raise EvidenceError if a finding that resizes the plate has an axis too many.

    A list of states is also a finding, so each of several sequences would become one slice.
    """
    for name in names:
        node, entries = model.nodes[name], iter(findings[name])
        for _ in node.other_sizes:
            entries = itertools.chain.from_iterable(filter(_is_sequence, entries))
        are_lists = (_is_sequence(item) and len(item) > 1 for item in entries)
        if node.variable.is_discrete and next(are_lists, False) and all(are_lists):
            raise EvidenceError(
                f"{name} has a list in place of each finding along the plate {model.plate}; pass"
                " one sequence at a time, or write a slice's alternative states as a set"
            )


def parse_columns(
    model: SequenceModel, slice_count: int, earlier: Columns, findings: Mapping[str, Any]
) -> Columns | None:
    """`earlier` with `findings` added, or None if one needs the general parser."""
    added: dict[int, Array] = {}
    instances = []
    for name, value in findings.items():
        if (node := model.nodes.get(name)) is None or not node.get_shape(slice_count):
            instances.append((name, value))
        elif (parsed := _parse_plate(node, slice_count, value)) is None:
            return None
        else:
            added.update(zip(node.columns, parsed, strict=True))
    for name, value in instances:
        instance = model.find_instance(name, slice_count)
        if instance is None or not isinstance(value, _SCALAR_TYPES) or _is_missing(value):
            return None
        variable, (_, column, slice_index) = model.nodes[instance[0]].variable, instance
        if not (variable.is_discrete or _is_number(value)):
            return None
        if column not in added:
            added[column] = make_missing(variable, slice_count)
        elif is_observed(added[column][slice_index]):
            return None
        added[column][slice_index] = (
            variable.copy_with(name=name).match_finding(value) if variable.is_discrete else value
        )
    for column in added.keys() & earlier.keys():
        added[column] = np.where(is_observed(added[column]), added[column], earlier[column])
    return {**earlier, **added}


def format_columns(model: SequenceModel, columns: Columns) -> dict[str, Any]:
    """The findings in a form that `given` accepts."""
    findings = {}
    for name, node in model.nodes.items():
        if present := [columns[column] for column in node.columns if column in columns]:
            missing = make_missing(node.variable, len(present[0]))
            values = node.stack_columns([columns.get(column, missing) for column in node.columns])
            if values.ndim or is_observed(values):
                states = np.array([*node.variable.states, None], object)
                findings[name] = states[values] if node.variable.is_discrete else values
    return findings


def is_observed(values: Array) -> Array:
    return values >= 0 if values.dtype.kind == "i" else ~np.isnan(values)


def make_missing(variable: Variable, shape: int | tuple[int, ...]) -> Array:
    return np.full(shape, UNOBSERVED if variable.is_discrete else np.nan)


def _parse_plate(node: NodeColumns, slice_count: int, values: Any) -> Array | None:
    """A new array with a row for each column."""
    if not _is_sequence(values):
        return None
    shape, array = node.get_shape(slice_count), values
    if isinstance(values, np.ma.MaskedArray):
        array = values.tolist()
    elif hasattr(values, "dtype"):
        array = np.asarray(values)
    if type(array) is not np.ndarray or array.dtype.kind not in "iuf":
        try:
            array = np.array(array if isinstance(array, np.ndarray) else list(array), object)
        except ValueError:
            return None
    if array.shape != shape:
        return None
    variable = node.variable
    if variable.is_discrete:
        parsed = _match_states(variable, array.ravel())
    else:
        parsed = _read_numbers(array.ravel())
    if parsed is None:
        return None
    if node.time_axis is None:
        columns = make_missing(variable, (len(parsed), slice_count))
        columns[:, 0] = parsed
        return columns
    if node.other_sizes:
        parsed = np.moveaxis(parsed.reshape(shape), node.time_axis, -1).flatten()
    return parsed.reshape(-1, slice_count)


def _match_states(variable: Variable, values: Array) -> Array | None:
    """Matches each distinct value once."""
    if values.dtype.kind in "iu":
        lowest, highest = int(values.min()), int(values.max())
        if highest - lowest < min(_MAX_INTEGER_RANGE, len(values)):
            names = map(str, range(lowest, highest + 1))
            table = np.array([variable.state_indices.get(name, _UNMATCHED) for name in names])
            states = table.take(
                np.subtract(values, lowest, dtype=np.int64, casting="unsafe")
                if lowest or values.dtype != np.int64
                else values
            )
            if table.min() >= 0 or states.min() >= 0:
                return states
    if values.dtype.kind == "f" and (found := _locate_measurements(variable, values)) is not None:
        return found
    if values.dtype != object:
        distinct, inverse = np.unique(values, return_inverse=True)
        return np.array([_match_state(variable, value) for value in distinct.tolist()])[inverse]
    items = values.tolist()
    types = set(map(type, items))
    if not all(issubclass(item, _SCALAR_TYPES) for item in types):
        return None
    if not types.isdisjoint([bool, np.bool_]):  # True equals 1, but names another state
        items = [item if _is_missing(item) else str(item) for item in items]
    matches = {item: _match_state(variable, item) for item in dict.fromkeys(items)}
    return np.fromiter(map(matches.__getitem__, items), np.int64, len(items))


def _locate_measurements(variable: Variable, values: Array) -> Array | None:
    """Each number's interval. None if a number could be a state's name, or is in no interval."""
    names = (*variable.states, *variable.aliases)
    if variable.intervals is None or not all(
        isinstance(make_match_key(name), str) for name in names
    ):
        return None
    states = variable.intervals.locate(values.astype(np.float64), np.int64)
    is_missing = np.isnan(values)
    if ((states == NO_STATE) & ~is_missing).any() or np.isinf(values).any():
        return None
    return np.where(is_missing, UNOBSERVED, states)


def _match_state(variable: Variable, value: object) -> int:
    return UNOBSERVED if _is_missing(value) else variable.match_finding(value)


def _read_numbers(values: Array) -> Array | None:
    if values.dtype == object:
        types = set(map(type, values.tolist())) - {type(None)}
        if bool in types or not all(issubclass(item, _NUMBER_TYPES) for item in types):
            return None
    try:
        return values.astype(np.float64)
    except (OverflowError, TypeError):
        return None


def _is_sequence(value: object) -> bool:
    if type(value) is list:  # first, because checks for abstract types are slow
        return True
    return (
        isinstance(value, Sized)
        and not isinstance(value, _UNORDERED_OR_TEXT)
        and getattr(value, "ndim", 1) > 0
    )


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float | np.floating) and bool(np.isnan(value)))


def _is_number(value: object) -> bool:
    return isinstance(value, float | np.floating | np.integer) or (
        type(value) is int and abs(value) < 2**63
    )
