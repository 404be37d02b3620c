"""Reads an expression as a linear Gaussian, by arithmetic on its coefficients."""

import functools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from sepset.errors import ModelError
from sepset.model.formula import NEGATE, apply_operation, fold_formula, parse_formula
from sepset.model.intervals import format_edge
from sepset.model.names import format_suggestion
from sepset.model.variable import Variable, get_shape
from sepset.runtime.array_types import Array
from sepset.support.immutable import Floats

MAX_PARAMETERS = 2**22  # of one node

_FUNCTIONS = {"Normal": 2, "Choose": None, "Switch": None}  # with their operand counts
_QUOTED_STATE = re.compile(r'"[^"]*"')
_MEAN, _SD = 0, 1  # the weights follow, as in `Gaussian.stack_parameters`


class _Value(NamedTuple):
    """A linear form, a discrete parent, or a quoted state."""

    form: Floats  # broadcastable to (*discrete parents, 2 + continuous parents)
    variable: Variable | None = None
    state: str | None = None


def parse_linear_gaussian(text: str, parents: Sequence[Variable], subject: str) -> Floats:
    """The mean, sd and weights, of shape (*discrete parents, 2 + continuous parents).

    Each call of Normal is a separate draw. `subject` names the expression in errors.
    """
    evaluator = _Evaluator(parents, subject)
    states = [*dict.fromkeys(_QUOTED_STATE.findall(text))]
    formula = parse_formula(text, [*(p.name for p in parents), *states], subject, _FUNCTIONS)
    values = evaluator.list_parent_values()
    values += [evaluator.make_constant(math.nan)._replace(state=state[1:-1]) for state in states]
    with np.errstate(all="ignore"):
        form = fold_formula(formula, evaluator.make_constant, values, evaluator.apply).form
    if not np.isfinite(form).all():
        raise ModelError(f"{subject} has no finite value for some states of its parents")
    return np.broadcast_to(form, evaluator.shape) + 0.0


def format_linear_terms(weights: Sequence[float], parents: Sequence[str], space: str = "") -> str:
    """Terms to append to an intercept, such as '+2*A-0.5*B'."""
    return "".join(
        space.join(["", "-" if weight < 0 else "+", format_edge(abs(weight)), "*", parent])
        for weight, parent in zip(weights, parents, strict=True)
    )


class _Evaluator:
    """Every discrete configuration is evaluated at once, by broadcasting."""

    def __init__(self, parents: Sequence[Variable], subject: str) -> None:
        self._parents, self._subject = parents, subject
        self._discrete = [parent for parent in parents if parent.is_discrete]
        self.shape = (*get_shape(self._discrete), 2 + len(parents) - len(self._discrete))
        if math.prod(self.shape) > MAX_PARAMETERS or len(self.shape) > 32:
            raise ModelError(f"{subject} exceeds the limit of {MAX_PARAMETERS:,} parameters")

    def make_constant(self, number: float | Floats, column: int = _MEAN) -> _Value:
        form = np.zeros((*np.shape(number), self.shape[-1]))
        form[..., column] = number
        return _Value(form)

    def list_parent_values(self) -> list[_Value]:
        """As a number, a discrete parent is its state's value or index. An interval has none."""
        values, columns = [], iter(range(2, self.shape[-1]))
        for parent in self._parents:
            if not parent.is_discrete:
                values.append(self.make_constant(1.0, next(columns)))
                continue
            numbers = np.array(parent.declared_values or range(len(parent.states)), float)
            numbers *= math.nan if parent.declared_intervals else 1
            values.append(
                self.make_constant(self._align(numbers, parent))._replace(variable=parent)
            )
        return values

    def apply(self, operation: str, operands: list[_Value]) -> _Value:
        first, *others = operands
        if operation in ("+", "-", "Sum"):
            sign = -1.0 if operation == "-" else 1.0
            terms = (self._scale(other.form, sign) for other in others)
            return _Value(functools.reduce(_add_forms, terms, first.form))
        if operation == NEGATE:
            return _Value(self._scale(first.form, -1.0))
        if operation == "*":
            return _Value(self._multiply(first.form, others[0].form))
        if operation == "/":
            divisor = self._require_constant(others[0], "divides by")[..., None]
            quotient = first.form / divisor
            quotient[..., _SD] = abs(quotient[..., _SD])
            return _Value(quotient)
        if operation == "Normal":
            if ((sd := self._require_constant(others[0], "has an sd that depends on")) < 0).any():
                raise ModelError(f"{self._subject} has a negative sd")
            return _Value(_add_forms(first.form, self.make_constant(sd, _SD).form))
        if operation in ("=", "<>"):
            return self.make_constant(self._compare(first, others[0]) == (operation == "="))
        if operation in ("If", "Choose", "Switch"):
            return self._select(operation, first, others)
        numbers = [self._require_constant(item, f"applies {operation} to") for item in operands]
        return self.make_constant(apply_operation(operation, numbers))

    def _select(self, operation: str, selector: _Value, others: list[_Value]) -> _Value:
        result = self.make_constant(math.nan).form
        if operation == "Switch":
            result = others.pop().form if len(others) % 2 else result
            masks, branches = [self._compare(selector, key) for key in others[::2]], others[1::2]
        else:
            number, branches = self._require_constant(selector, "branches on"), others
            masks = [number == index for index in range(len(others))]
            masks = [np.asarray(number != 0), number == 0] if operation == "If" else masks
        for mask, branch in zip(masks[::-1], branches[::-1], strict=True):
            result = np.where(np.expand_dims(mask, -1), branch.form, result)
        return _Value(result)

    def _compare(self, left: _Value, right: _Value) -> Array:
        variable, state = left.variable or right.variable, left.state or right.state
        if variable is None or state is None:
            numbers = [self._require_constant(value, "compares") for value in (left, right)]
            return np.asarray(numbers[0] == numbers[1])
        if state not in variable.states:
            hint = format_suggestion(state, variable.states, "states")
            raise ModelError(f"{self._subject} has {state!r}, no state of {variable.name}{hint}")
        return self._align(np.array([name == state for name in variable.states]), variable)

    def _multiply(self, left: Floats, right: Floats) -> Floats:
        is_left_random, is_right_random = left[..., 1:].any(axis=-1), right[..., 1:].any(axis=-1)
        if (is_left_random & is_right_random).any():
            self._raise_nonlinear("multiplies two random terms")
        return np.where(
            np.expand_dims(is_left_random, -1),
            self._scale(left, right[..., :1]),
            self._scale(right, left[..., :1]),
        )

    def _scale(self, form: Floats, factor: float | Floats) -> Floats:
        product = form * factor
        product[..., _SD] = abs(product[..., _SD])
        return product

    def _require_constant(self, value: _Value, action: str) -> Floats:
        if value.form[..., 1:].any():
            self._raise_nonlinear(f"{action} a continuous variable")
        if np.isnan(value.form).any():
            self._raise_nonlinear(f"{action} an interval or an undefined value")
        return value.form[..., _MEAN]

    def _align(self, entries: Floats, variable: Variable) -> Floats:
        """One entry per state, along the variable's axis."""
        return entries.reshape([-1 if other is variable else 1 for other in self._discrete])

    def _raise_nonlinear(self, problem: str) -> NoReturn:
        raise ModelError(f"{self._subject} is not linear Gaussian: it {problem}")


def _add_forms(left: Floats, right: Floats) -> Floats:
    total = left + right
    total[..., _SD] = np.hypot(left[..., _SD], right[..., _SD])
    return total
