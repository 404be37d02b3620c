"""The result of `approximate_map`."""

import math
from itertools import islice
from typing import Any

from sepset.inference.approximation.results import format_duration, format_log
from sepset.inference.results.assignment import Assignment
from sepset.support.formatting import DisplayTable, format_omission_note
from sepset.support.pickling import State

_FIELDS = ("upper_bound", "is_optimal", "is_log_joint_exact", "seconds", "was_interrupted")


class ApproximateAssignment(Assignment):
    """The best assignment that was found within a timeout.

    Printing and `to_dict` omit `probability`, since it needs the likelihood of the evidence.

    Attributes:
        upper_bound: A certain bound on the `log_joint` of any assignment.
        is_optimal: Whether this assignment is proved to be the best.
        is_log_joint_exact: False if summing out the other variables was too expensive even for
            this assignment. `log_joint` is then an estimate, or NaN if there is none.
        seconds: The time taken.
        was_interrupted: Whether Ctrl-C ended the search.
    """

    upper_bound: float
    is_optimal: bool
    is_log_joint_exact: bool
    seconds: float
    was_interrupted: bool

    def __init__(self, assignment: Assignment, **fields: float) -> None:
        self.__dict__.update(vars(assignment), **fields)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            "is_approximate", which is always True, "states", "log_joint" and the other attributes.
        """
        basics = {"is_approximate": True, "states": self.states, "log_joint": self.log_joint}
        return basics | {name: getattr(self, name) for name in _FIELDS}

    def describe_quality(self) -> str:
        """Summarise the search.

        Returns:
            One line on how long it took, and whether it proved the assignment optimal.
        """
        duration = format_duration(self.seconds, was_interrupted=self.was_interrupted)
        verdict = "is proved optimal" if self.is_optimal else "may not be the best"
        return f"{duration}: the assignment {verdict}."

    def format_rows(self) -> list[list[str]]:
        """A display row for the assignment's value, and one for the bound."""
        value = format_log(self.log_joint) + " (estimated)" * (not self.is_log_joint_exact)
        return [
            ["log joint", "unknown" if math.isnan(self.log_joint) else value],
            ["upper bound", f"{format_log(self.upper_bound)} for certain"],
        ]

    def _build_table(self, max_rows: float) -> DisplayTable:
        rows = [list(item) for item in islice(self.items(), int(min(max_rows, len(self))))]
        notes = format_omission_note(len(self) - len(rows), "variable"), self.describe_quality()
        return DisplayTable(
            ["variable", "approximate state"],
            [*rows, ["", ""], *self.format_rows()],
            "\n".join(filter(None, notes)),
        )

    def _get_state(self) -> State:
        return super()._get_state() | {name: getattr(self, name) for name in _FIELDS}

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        self.__dict__.update({name: state[name] for name in _FIELDS})
