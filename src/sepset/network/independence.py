"""Numerical conditional independence, which can hold without d-separation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.model.factor import Factor
from sepset.model.variable import describe_row
from sepset.network.separation import BooleanResult, describe_claim
from sepset.support.formatting import format_number
from sepset.support.pickling import PicklableRecord

_RELATIVE_TOLERANCE = 1e-9  # relative, so that a dependence between rare events is detected


@dataclass(frozen=True, repr=False, eq=False)
class Independence(PicklableRecord, BooleanResult):
    """True if P(x, y | given) = P(x | given) P(y | given) for all states.

    Attributes:
        structural: Whether the graph implies it for any parameters.
        numerical: Whether it holds for these parameters.
        counterexample: If not, the states at which it fails by the largest ratio.
    """

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]
    structural: bool
    numerical: bool
    counterexample: str = ""

    def __bool__(self) -> bool:
        return self.numerical

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The keys "independent", "structural" and "counterexample".
        """
        return {
            "independent": self.numerical,
            "structural": self.structural,
            "counterexample": self.counterexample or None,
        }

    def format_lines(self) -> list[str]:
        if self.structural:
            reason = "The graph promises it, whatever the tables."
        elif self:
            reason = "The graph does not promise it, but these tables have it."
        else:
            reason = self.counterexample
        relation = "independent" if self else "not independent"
        return [describe_claim(self.x, self.y, self.given, relation), reason]


def describe_dependence(
    case: Case, x: Sequence[str], y: Sequence[str], given: Sequence[str], context: Sequence[str]
) -> str:
    """How the independence of `x` and `y` for all values of `given` fails, or "" if it holds."""
    joint = case.joint(given, x, y)
    if isinstance(joint, Factor):
        return find_counterexample(joint, x, y, given, context)
    is_mixture = np.count_nonzero(joint.weights) > 1
    if (
        is_mixture
        or len(joint.variables) < len(x) + len(y) + len(given)
        or not all(
            posterior.is_normal for posterior in case.marginals(x, y, given).mixtures.values()
        )
    ):
        raise EvidenceError(
            "the graph does not imply this independence, and the numerical test needs variables"
            " that are all discrete or jointly normal; observe the discrete variables that they"
            " depend on, or use d_separated"
        )
    # A normal distribution's covariances do not depend on the values that it is conditioned on.
    covariance = case.given(dict(zip(given, joint.mean, strict=False))).joint(x, y).covariance
    sds = np.sqrt(covariance.diagonal())
    sds[sds == 0] = 1
    correlations = (covariance / np.outer(sds, sds))[: len(x), len(x) :]
    row, column = divmod(int(abs(correlations).argmax()), len(y))
    if abs(correlation := correlations[row, column]) <= _RELATIVE_TOLERANCE:
        return ""
    kind = "partial correlation" if given else "correlation"
    return f"{x[row]} and {y[column]} have a {kind} of {format_number(correlation)}."


def find_counterexample(
    joint: Factor, x: Sequence[str], y: Sequence[str], given: Sequence[str], context: Sequence[str]
) -> str:
    """Describe the states at which independence fails by the largest ratio, or return "".

    `context` describes the findings that `joint` is already conditioned on.
    """
    actual = joint.conditional(*x, *y, given=given)
    factorised = joint.conditional(*x, given=given) * joint.conditional(*y, given=given)
    with np.errstate(invalid="ignore"):  # an entry that is zero on both sides gives NaN
        errors = np.nan_to_num(np.abs(actual.log_array - factorised.log_array))
    # Logarithms in the thousands have more rounding error than the tolerance allows for.
    rounding = 1e-14 * np.abs(np.nan_to_num(factorised.log_array, neginf=0.0))
    if (errors <= _RELATIVE_TOLERANCE + rounding).all():
        return ""

    entry = int(errors.argmax())
    states = np.unravel_index(entry, errors.shape)
    by_name = {
        variable.name: describe_row([variable], int(state))
        for variable, state in zip(actual.scope, states, strict=True)
    }
    conditions = ", ".join([*context, *(by_name[name] for name in given)])

    def format_term(names: Sequence[str]) -> str:
        return f"P({', '.join(by_name[name] for name in names)}{conditions and ' | '}{conditions})"

    digits = 6 if errors.flat[entry] > 1e-4 else 12  # enough to show the difference
    left, right = (
        format_number(factor.array.flat[entry], factor.log_array.flat[entry], digits)
        for factor in (actual, factorised)
    )
    return f"{format_term([*x, *y])} = {left}, but {format_term(x)} {format_term(y)} = {right}."
