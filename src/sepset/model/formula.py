"""Arithmetic formulas over a node's parents. They are parsed to data and never run as code."""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias, TypeVar

import numpy as np

from sepset.errors import ModelError
from sepset.model.names import format_suggestion

NUMBER, PARENT, NEGATE = "number", "parent", "negate"
MAX_NESTING_DEPTH = 60

# In postfix order: (NUMBER, value), (PARENT, index) or (a key of OPERATIONS, its operand count).
Formula: TypeAlias = tuple[tuple[str, Any], ...]
Value = TypeVar("Value")


class Operation(NamedTuple):
    """A function of arrays."""

    function: Callable[..., Any]
    operand_count: int | None = 1  # None for a binary function that is folded over one or more


OPERATIONS = {
    "+": Operation(np.add, 2),
    "-": Operation(np.subtract, 2),
    "*": Operation(np.multiply, 2),
    "/": Operation(np.divide, 2),
    "^": Operation(np.power, 2),
    "<": Operation(np.less, 2),
    "<=": Operation(np.less_equal, 2),
    ">": Operation(np.greater, 2),
    ">=": Operation(np.greater_equal, 2),
    "=": Operation(np.equal, 2),
    "<>": Operation(np.not_equal, 2),
    NEGATE: Operation(np.negative),
    "Abs": Operation(np.abs),
    "Sign": Operation(np.sign),
    "Sqrt": Operation(np.sqrt),
    "Exp": Operation(np.exp),
    "Ln": Operation(np.log),
    "Log2": Operation(np.log2),
    "Log10": Operation(np.log10),
    "Trunc": Operation(np.trunc),
    "Sin": Operation(np.sin),
    "Cos": Operation(np.cos),
    "Tan": Operation(np.tan),
    "Tanh": Operation(np.tanh),
    "Pow": Operation(np.power, 2),
    "If": Operation(np.where, 3),
    "Sum": Operation(np.add, None),
    "Min": Operation(np.minimum, None),
    "Max": Operation(np.maximum, None),
    "And": Operation(np.logical_and, None),
    "Or": Operation(np.logical_or, None),
}

_COMPARISONS = ("<", "<=", ">", ">=", "=", "<>")
_PRECEDENCE = {
    **dict.fromkeys(_COMPARISONS, 1),
    "+": 2,
    "-": 2,
    "*": 3,
    "/": 3,
    NEGATE: 4,
    "^": 5,
}
_ATOM_PRECEDENCE = 6
_SYNONYMS = {"**": "^", "==": "=", "!=": "<>"}
_OPERAND_COUNTS = {name: count for name, (_, count) in OPERATIONS.items() if name[0].isupper()}
_NUMBER_PATTERN = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WORD = re.compile(r"[^\W\d]\w*")


def parse_formula(
    text: str,
    parents: Sequence[str],
    subject: str,
    other_functions: Mapping[str, int | None] | None = None,
) -> Formula:
    """Parse infix `text`. `subject` names it in errors, such as 'the expression of Total'.

    `other_functions` has the operand counts of functions that the caller will apply itself.
    """
    parser = _Parser(text, parents, subject, _OPERAND_COUNTS | dict(other_functions or {}))
    parser.parse_expression(0, 0)
    parser.expect("")
    return tuple(parser.output)


def fold_formula(
    formula: Formula,
    convert_number: Callable[[float], Value],
    parents: Sequence[Value],
    apply: Callable[[str, list[Value]], Value],
) -> Value:
    """Evaluate `formula` over any type of value. `apply` takes an operation and its operands."""
    stack: list[Value] = []
    for operation, argument in formula:
        if operation == NUMBER:
            stack.append(convert_number(argument))
        elif operation == PARENT:
            stack.append(parents[argument])
        else:
            stack[-argument:] = [apply(operation, stack[-argument:])]
    return stack[0]


def apply_operation(operation: str, operands: Sequence[Any]) -> Any:
    """One operation on numbers or broadcastable arrays. An undefined result is NaN or infinite."""
    function, operand_count = OPERATIONS[operation]
    with np.errstate(all="ignore"):
        result = function(*operands) if operand_count else functools.reduce(function, operands)
    return np.asarray(result, np.float64)


def format_formula(formula: Formula, parents: Sequence[str]) -> str:
    """Infix text in GeNIe's syntax, with the names in `parents`."""

    def format_operation(operation: str, operands: list[tuple[str, int]]) -> tuple[str, int]:
        if operation not in _PRECEDENCE:
            return f"{operation}({','.join(text for text, _ in operands)})", _ATOM_PRECEDENCE
        precedence = _PRECEDENCE[operation]
        if operation == NEGATE:  # readers disagree about -a^b and a*-b, so both get parentheses
            return f"-{_parenthesise(operands[0], _ATOM_PRECEDENCE)}", _PRECEDENCE["-"]
        left = _parenthesise(operands[0], precedence + (operation in ("^", *_COMPARISONS)))
        return f"{left}{operation}{_parenthesise(operands[1], precedence + 1)}", precedence

    def format_constant(value: float) -> tuple[str, int]:
        return repr(value).removesuffix(".0"), _PRECEDENCE["-"] if value < 0 else _ATOM_PRECEDENCE

    atoms = [(name, _ATOM_PRECEDENCE) for name in parents]
    return fold_formula(formula, format_constant, atoms, format_operation)[0]


def _parenthesise(operand: tuple[str, int], min_precedence: int) -> str:
    text, precedence = operand
    return text if precedence >= min_precedence else f"({text})"


class _Parser:
    """Precedence climbing. A parent's name is one token, whatever characters it has."""

    def __init__(
        self,
        text: str,
        parents: Sequence[str],
        subject: str,
        operand_counts: Mapping[str, int | None],
    ) -> None:
        self.subject, self.operand_counts = subject, operand_counts
        self.functions = {name.lower(): name for name in operand_counts}
        self.parent_indices = {name: index for index, name in enumerate(parents)}
        unusual = sorted((name for name in parents if not _WORD.fullmatch(name)), key=len)
        patterns = [rf"{re.escape(name)}(?![\w.])" for name in reversed(unusual)]
        patterns += [_NUMBER_PATTERN, _WORD.pattern, r"\*\*|<>|[<>=!]=|\S"]
        self.tokens = ["", *reversed(re.findall("|".join(patterns), text))]  # a stack
        self.output: list[tuple[str, Any]] = []

    def parse_expression(self, min_precedence: int, depth: int) -> None:
        if depth > MAX_NESTING_DEPTH:
            self._raise_error(f"is nested more than {MAX_NESTING_DEPTH} levels deep")
        self._parse_operand(depth + 1)
        operator = ""
        while True:
            previous = operator
            operator = _SYNONYMS.get(self.tokens[-1], self.tokens[-1])
            if operator == "?" and min_precedence == 0:
                for separator in "?:":
                    self.expect(separator)
                    self.parse_expression(0, depth + 1)
                self.output.append(("If", 3))
                return
            if operator == NEGATE or _PRECEDENCE.get(operator, -1) < min_precedence:
                return
            if previous in _COMPARISONS:  # a < b < c is a range in mathematics, but not in C
                self._raise_error("chains comparisons; for a < b < c, write And(a < b, b < c)")
            self.tokens.pop()
            self.parse_expression(_PRECEDENCE[operator] + (operator != "^"), depth + 1)
            self.output.append((operator, 2))

    def expect(self, expected: str) -> None:
        if (token := self.tokens.pop()) != expected:
            self._raise_unexpected(token, repr(expected) if expected else "an operator")

    def _parse_operand(self, depth: int) -> None:
        token = self.tokens.pop()
        if _WORD.fullmatch(token) and self.tokens[-1] == "(":
            self._parse_call(token, depth)
        elif token in self.parent_indices:
            self.output.append((PARENT, self.parent_indices[token]))
        elif token in ("-", "+"):
            self.parse_expression(_PRECEDENCE[NEGATE], depth)
            self.output += [(NEGATE, 1)] * (token == "-")
        elif token == "(":
            self.parse_expression(0, depth)
            self.expect(")")
        elif re.fullmatch(_NUMBER_PATTERN, token) and math.isfinite(float(token)):
            self.output.append((NUMBER, float(token)))
        elif _WORD.fullmatch(token):
            hint = format_suggestion(token, self.parent_indices, "parents")
            self._raise_error(f"has the name {token!r}, which is not a parent{hint}")
        else:
            self._raise_unexpected(token, "a finite number or a parent")

    def _parse_call(self, token: str, depth: int) -> None:
        if (name := self.functions.get(token.lower())) is None:
            hint = format_suggestion(token, self.functions.values(), "functions")
            self._raise_error(f"has the unknown function {token!r}{hint}")
        count = 0
        while count == 0 or self.tokens[-1] == ",":
            self.tokens.pop()
            self.parse_expression(0, depth)
            count += 1
        self.expect(")")
        if (expected := self.operand_counts[name]) not in (None, count):
            self._raise_error(f"calls {name} with {count} arguments instead of {expected}")
        self.output.append((name, count))

    def _raise_unexpected(self, token: str, expected: str) -> NoReturn:
        self._raise_error(f"{f'has {token!r}' if token else 'ends'} where {expected} is expected")

    def _raise_error(self, problem: str) -> NoReturn:
        raise ModelError(f"{self.subject} {problem}")
