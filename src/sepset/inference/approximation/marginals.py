"""Estimated marginal distributions, with standard errors and 95% intervals."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sepset.errors import UnknownName
from sepset.inference.results.distributions import Distribution
from sepset.model.names import format_suggestion, make_unknown_variable_error
from sepset.model.variable import Variable
from sepset.support.formatting import (
    DisplayTable,
    ProbabilityBar,
    Tabular,
    format_number,
    format_omission_note,
)
from sepset.support.frames import Columns, FrameConvertible
from sepset.support.immutable import Floats, Immutable, lazy_property, make_read_only
from sepset.support.pickling import Picklable, State, restore_arrays

_FIELDS = ("probability", "standard_error", "lower", "upper")  # the rows of an array of estimates
_HEADINGS = ("approximate probability", "standard error", "95% interval", "")


class MarginalEstimate(Distribution):
    """One variable's approximate posterior: a mapping from states to estimated probabilities."""

    __slots__ = ("_estimates",)

    def __init__(self, variable: Variable, estimates: Floats) -> None:
        self._variable, self._array, self._logs = variable, estimates[0], None
        self._estimates = estimates

    @property
    def standard_errors(self) -> Floats:
        """The standard error of each probability, in state order."""
        return self._estimates[1, :]

    @property
    def lower(self) -> Floats:
        """The lower end of each probability's 95% interval."""
        return self._estimates[2, :]

    @property
    def upper(self) -> Floats:
        """The upper end of each probability's 95% interval."""
        return self._estimates[3, :]

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            For each state, its "probability", "standard_error", "lower" and "upper".
        """
        rows = (dict(zip(_FIELDS, row, strict=True)) for row in self._estimates.T.tolist())
        return dict(zip(self.states, rows, strict=True))

    def format_rows(self) -> list[list[str | ProbabilityBar]]:
        return [
            [
                state,
                format_number(value),
                format_number(error, digits=2),
                f"{format_number(lower, digits=4)} to {format_number(upper, digits=4)}",
                ProbabilityBar(value),
            ]
            for state, value, error, lower, upper in zip(
                self.states, *self._estimates.tolist(), strict=True
            )
        ]

    def _build_table(self, max_rows: float) -> DisplayTable:
        return DisplayTable([self.name, *_HEADINGS], self.format_rows())

    def _build_columns(self) -> Columns:
        return {"state": list(self.states), **dict(zip(_FIELDS, self._estimates, strict=True))}

    def _get_state(self) -> State:
        return {"variable": self._variable, "estimates": self._estimates}

    def _set_state(self, state: State) -> None:
        MarginalEstimate.__init__(self, state["variable"], restore_arrays(state["estimates"]))


class MarginalEstimates(
    Picklable, Immutable, Tabular, FrameConvertible, Mapping[str, MarginalEstimate]
):
    """A mapping from the names of discrete variables to their approximate posteriors."""

    _variables: tuple[Variable, ...]
    _estimates: Floats  # a row for each of _FIELDS, and a column for each state
    _is_complete: bool  # whether it has every variable of the network

    def __init__(self, variables: Sequence[Variable], estimates: Floats, is_complete: bool) -> None:
        self.__dict__.update(
            _variables=tuple(variables),
            _estimates=make_read_only(estimates),
            _is_complete=is_complete,
        )

    @lazy_property
    def _locations(self) -> dict[str, tuple[Variable, int]]:
        counts = (len(variable.states) for variable in self._variables)
        pairs = zip(self._variables, itertools.accumulate(counts, initial=0), strict=False)
        return {variable.name: (variable, start) for variable, start in pairs}

    def __getitem__(self, name: str) -> MarginalEstimate:
        if name not in self._locations:
            if self._is_complete:
                raise make_unknown_variable_error(name, self._locations)
            raise UnknownName(
                f"there is no estimate for {name!r}, as approximate covers only discrete variables,"
                f" and only `names` if given{format_suggestion(name, self._locations, 'variables')}"
            )
        variable, start = self._locations[name]
        return MarginalEstimate(variable, self._estimates[:, start : start + len(variable.states)])

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._variables)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            A dict of variable names to the `to_dict()` of their estimates.
        """
        return {name: estimate.to_dict() for name, estimate in self.items()}

    def _build_table(self, max_rows: float) -> DisplayTable:
        rows: list[list[str | ProbabilityBar]] = []
        shown_count = 0
        for name in self:
            if len(rows) >= max_rows:
                break
            first, *others = self[name].format_rows()
            rows += [[name, *first], *(["", *row] for row in others)]
            shown_count += 1
        note = format_omission_note(len(self) - shown_count, "variable")
        return DisplayTable(["variable", "state", *_HEADINGS], rows, note)

    def _build_columns(self) -> Columns:
        return {
            "variable": [variable.name for variable in self._variables for _ in variable.states],
            "state": [state for variable in self._variables for state in variable.states],
            **dict(zip(_FIELDS, self._estimates, strict=True)),
        }

    def _get_state(self) -> State:
        return {
            "variables": self._variables,
            "estimates": self._estimates,
            "is_complete": self._is_complete,
        }

    def _set_state(self, state: State) -> None:
        MarginalEstimates.__init__(
            self, state["variables"], restore_arrays(state["estimates"]), state["is_complete"]
        )
