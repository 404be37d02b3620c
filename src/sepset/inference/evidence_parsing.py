"""Parses one finding, in each of the forms that users give."""

import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import NamedTuple, TypeGuard

import numpy as np

from sepset.engine.api import Potential
from sepset.errors import EvidenceError
from sepset.model.interval_names import parse_intervals
from sepset.model.intervals import Interval
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.support.formatting import format_list, format_number, format_quantity

_NUMBER_TYPES = (float, int, Real)  # the concrete types first, because they are faster to check
_PLAIN_NUMBER_TYPES = {float, int, np.float64, type(None)}


class SoftFinding(NamedTuple):
    """Virtual evidence (Pearl, 1988): a likelihood for each state instead of one observed state."""

    value: object  # a tuple of allowed states, a dict of weights, or a Gaussian's finding
    log_weights: Potential
    log_offset: float = 0.0  # common to all weights, and kept apart to preserve their precision


class RangeFinding(NamedTuple):
    """The finding that a Gaussian is within an interval."""

    text: str
    interval: Interval


def parse_finding(variable: Variable, index: int, value: object) -> int | SoftFinding:
    """The index of the observed state of `variable`, or a soft finding on variable `index`."""
    if isinstance(value, str | int):  # first, because checks for abstract types are slow
        return variable.match_finding(value)
    if isinstance(value, Mapping):
        weights = _parse_weights(variable, value)
        logs = [math.log(weight) if weight else -math.inf for weight in weights.values()]
        return SoftFinding(weights, Potential((index,), np.array(logs)))
    if not _is_collection(value):
        return variable.match_finding(value)
    allowed = parse_state_set(variable, value)
    if len(allowed) == 1:
        return allowed[0]
    states = tuple(variable.states[state] for state in allowed)
    return SoftFinding(states, make_indicator(variable, index, allowed))


def parse_state_set(variable: Variable, value: object) -> list[int]:
    """The indices of one state, or of a collection of states."""
    if isinstance(value, Mapping):
        raise EvidenceError(f"{variable.name} needs a state or a set of states here, not weights")
    if not _is_collection(value):
        return [variable.match_finding(value)]
    items = list(value)
    if not isinstance(value, set | frozenset) and not all(isinstance(item, str) for item in items):
        raise EvidenceError(
            f"the list given for {variable.name} could be states or weights; give a set for"
            " one of several states, or a dict of states to weights"
        )
    if not items:
        raise EvidenceError(f"the set of states given for {variable.name} is empty")
    return sorted({variable.match_finding(item) for item in items})


def make_indicator(variable: Variable, index: int, allowed: list[int]) -> Potential:
    """Log weights on variable `index` that exclude every state not in `allowed`."""
    log_weights = np.full(len(variable.states), -np.inf)
    log_weights[allowed] = 0.0
    return Potential((index,), log_weights)


def _parse_weights(variable: Variable, by_state: Mapping[object, object]) -> dict[str, float]:
    """A weight for every state, in state order."""
    weights: dict[str, float] = {}
    for value, weight in by_state.items():
        state = variable.states[variable.index(value)]
        if state in weights:
            raise EvidenceError(f"{variable.name}={state} is given two weights")
        if not isinstance(weight, _NUMBER_TYPES) or not 0 <= weight <= sys.float_info.max:  # type: ignore[operator]
            raise EvidenceError(
                f"the weight of {variable.name}={state} must be a finite non-negative number,"
                f" got {weight!r}"
            )
        weights[state] = float(weight)
    if missing := [repr(state) for state in variable.states if state not in weights]:
        raise EvidenceError(
            f"the weights of {variable.name} omit {format_list(missing)}; give every state a"
            " weight, with 0 for those that are excluded"
        )
    if not any(weights.values()):
        raise EvidenceError(f"the weights of {variable.name} are all zero")
    return {state: weights[state] for state in variable.states}


def require_discrete(variable: Variable) -> Variable:
    if not variable.is_discrete:
        raise EvidenceError(f"{variable.name} is continuous, and this query needs states")
    return variable


def parse_number(name: str, value: object, expected: str = "a finite number") -> float:
    try:
        is_real = not isinstance(value, bool | np.bool_ | np.complexfloating)
        if is_real and math.isfinite(number := float(value)):  # type: ignore[arg-type]
            return number
    except (TypeError, ValueError, OverflowError):
        pass
    raise EvidenceError(f"{name} is continuous and needs {expected}, got {value!r}")


def parse_measurement(name: str, value: object) -> float | RangeFinding:
    """A Gaussian's finding: a number, or text that names a range as an interval state would."""
    if isinstance(value, str) and (intervals := parse_intervals([value])):
        return RangeFinding(value, intervals.items[0])
    return parse_number(name, value, "a finite number, or a range as text such as '1..2' or '>0'")


def parse_plate_numbers(values: object, shape: tuple[int, ...]) -> Array | None:
    """A plate's numbers as a flat array with NaN if unobserved, or None for other findings."""
    if isinstance(values, list | tuple):
        items = values
        for _ in shape[1:]:
            if not all(type(row) in (list, tuple) for row in items):
                return None
            items = [*itertools.chain.from_iterable(items)]
        if not {*map(type, items)} <= _PLAIN_NUMBER_TYPES:
            return None
    elif hasattr(values, "filled") or np.asarray(values).dtype.kind not in "fiu":  # or masked
        return None
    try:
        array = np.asarray(values, np.float64)
    except (ValueError, OverflowError):
        return None
    return array.ravel() if array.shape == shape and not np.isinf(array).any() else None


def parse_plate_findings(name: str, values: object, shape: Sequence[int]) -> Iterator[object]:
    """A finding for each instance, last index fastest. None or NaN gives None: unobserved."""
    if not _is_collection(values) or isinstance(values, Mapping | set | frozenset):
        raise EvidenceError(f"{name} is in a plate and needs a list of findings, got {values!r}")
    items = values.tolist() if isinstance(values, np.ndarray) else list(values)
    if len(items) != shape[0]:
        expected = format_quantity(shape[0], "finding" if len(shape) == 1 else "list")
        raise EvidenceError(
            f"{name} needs {expected}, got {len(items):,}; use None for any that is unobserved"
        )
    for index, item in enumerate(items):
        if item is None or (isinstance(item, float | np.floating) and math.isnan(item)):
            yield from [None] * math.prod(shape[1:])
        elif len(shape) > 1:
            yield from parse_plate_findings(f"{name}[{index}]", item, shape[1:])
        else:
            yield item


def _is_collection(value: object) -> TypeGuard[Iterable[object]]:
    is_iterable = isinstance(value, Iterable) and not isinstance(value, str)
    return is_iterable and getattr(value, "ndim", 1) > 0


def describe_findings(findings: Mapping[str, object]) -> list[str]:
    """Each finding as text, such as 'Fever=high' or 'Fever=(high or mild)'."""
    descriptions = []
    for name, value in findings.items():
        if isinstance(value, dict):
            weights = (f"{state}:{format_number(weight)}" for state, weight in value.items())
            value = f"({', '.join(weights)})"
        elif isinstance(value, tuple):
            value = f"({' or '.join(value)})"
        descriptions.append(f"{name}={value}")
    return descriptions
