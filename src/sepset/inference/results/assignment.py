"""A most probable assignment."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from types import MappingProxyType
from typing import Any

import numpy as np

from sepset.inference.results.normaliser import Normaliser
from sepset.model.names import make_unknown_variable_error
from sepset.model.variable_index import name_instance
from sepset.runtime.array_types import Array
from sepset.support.formatting import DisplayTable, Tabular, format_number, format_omission_note
from sepset.support.frames import Columns, FrameConvertible
from sepset.support.immutable import Immutable
from sepset.support.pickling import Picklable, State


class Assignment(Picklable, Immutable, Tabular, FrameConvertible, Mapping[str, str]):
    """A mapping from variable names to states: the result of an MPE or marginal MAP query.

    A maximum can be far cheaper than the likelihood of the evidence, so `probability` and
    `log_probability` are computed when first read. Printing, `to_dict` and pickling compute them
    only if that takes about a second or less.

    Attributes:
        log_joint: The natural logarithm of P(assignment, evidence).
    """

    log_joint: float
    _states: Mapping[str, str]
    _plate_shapes: Mapping[str, tuple[int, ...]] = MappingProxyType({})
    _log_value: float  # the log probability plus the log partition function of `_normaliser`
    _normaliser: Normaliser | None  # None if `_log_value` is normalised

    def __init__(self, states: dict[str, str], log_probability: float, log_joint: float) -> None:
        self.__dict__.update(
            _states=states, _log_value=log_probability, log_joint=log_joint, _normaliser=None
        )

    @property
    def states(self) -> dict[str, str]:
        """The mapping as a new dict."""
        return dict(self._states)

    @property
    def probability(self) -> float:
        """P(assignment | evidence). It raises TooLarge if the likelihood exceeds the limits."""
        return math.exp(self.log_probability)

    @property
    def log_probability(self) -> float:
        """The natural logarithm of `probability`, even where that underflows."""
        if self._normaliser is None:
            return self._log_value
        return min(self._log_value - self._normaliser.compute_log_partition(), 0.0)

    def __getitem__(self, name: str) -> str:
        if name not in self._states:
            raise make_unknown_variable_error(name, self._states)
        return self._states[name]

    def __contains__(self, name: object) -> bool:
        return name in self._states

    def __iter__(self) -> Iterator[str]:
        return iter(self._states)

    def __len__(self) -> int:
        return len(self._states)

    def to_array(self, name: str) -> Array:
        """Collect the states of a plate's node.

        Args:
            name: The node, such as "X" for X[0], X[1] and so on.

        Returns:
            The state names, with an axis for each plate. An instance that the assignment lacks,
            such as an observed one, has the empty string.

        Raises:
            EvidenceError: The assignment has no instance of `name`.
        """
        shape = self._plate_shapes.get(name, ())
        instances = [name_instance(name, indices) for indices in np.ndindex(shape)]
        if not any(instance in self._states for instance in instances):
            raise make_unknown_variable_error(name, {key.partition("[")[0]: 0 for key in self})
        return np.array([self._states.get(instance, "") for instance in instances]).reshape(shape)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The keys "states", "probability", "log_probability" and "log_joint". The
            probabilities are None if they are expensive and neither has been read.
        """
        log_probability = compute_cheap_log_probability(self)
        return {
            "states": self.states,
            "probability": None if log_probability is None else math.exp(log_probability),
            "log_probability": log_probability,
            "log_joint": self.log_joint,
        }

    def _build_table(self, max_rows: float) -> DisplayTable:
        return tabulate_assignments([self], max_rows)

    def _build_columns(self) -> Columns:
        return {"variable": list(self._states), "state": list(self._states.values())}

    def _get_state(self) -> State:
        log_probability = compute_cheap_log_probability(self)
        logs = {"log_probability": log_probability, "log_joint": self.log_joint}
        state: State = {"states": self.states, **logs}
        if self._plate_shapes:
            state["plate_shapes"] = dict(self._plate_shapes)
        if log_probability is None and self._normaliser is not None:
            state.update(log_value=self._log_value, case=self._normaliser.case)
        return state

    def _set_state(self, state: State) -> None:
        Assignment.__init__(self, state["states"], state["log_probability"], state["log_joint"])
        set_plate_shapes(self, state.get("plate_shapes", {}))
        if "case" in state:
            defer_probability(self, state["log_value"], Normaliser(state["case"]))


def defer_probability(assignment: Assignment, log_value: float, normaliser: Normaliser) -> None:
    """Give a new assignment the probability `exp(log_value)` divided by `normaliser`."""
    vars(assignment).update(_log_value=log_value, _normaliser=normaliser)


def set_plate_shapes(assignment: Assignment, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Give a new assignment the shape of each node in a plate, for `to_array`."""
    vars(assignment)["_plate_shapes"] = shapes


def compute_cheap_log_probability(assignment: Assignment) -> float | None:
    """`assignment.log_probability`, or None if that would start an expensive query."""
    normaliser = assignment._normaliser  # noqa: SLF001
    is_expensive = normaliser is not None and normaliser.compute_if_cheap() is None
    return None if is_expensive else assignment.log_probability


def tabulate_assignments(assignments: list[Assignment], max_rows: float = math.inf) -> DisplayTable:
    """Assignments of the same variables, one in each column."""
    name_count = len(assignments[0])
    shown = list(islice(assignments[0], int(min(max_rows, name_count))))
    columns = [[*shown, "", "probability", "log joint"]]
    for assignment in assignments:
        probability = "not computed"
        if (log_probability := compute_cheap_log_probability(assignment)) is not None:
            probability = format_number(math.exp(log_probability), log_probability)
        states = map(assignment.__getitem__, shown)
        columns.append([*states, "", probability, format_number(assignment.log_joint)])
    rows = list(zip(*columns, strict=True))
    headings = (
        ["state"] if len(assignments) == 1 else [f"#{i + 1}" for i in range(len(assignments))]
    )
    note = format_omission_note(name_count - len(shown), "variable")
    return DisplayTable(["variable", *headings], rows, note)
