"""The marginal distributions of several variables, stored in one array."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.mixture_table import MixtureTable
from sepset.model.names import list_names, make_unknown_variable_error
from sepset.model.variable import Variable
from sepset.model.variable_index import name_instance
from sepset.support.formatting import (
    DisplayTable,
    ProbabilityBar,
    Tabular,
    format_omission_note,
)
from sepset.support.frames import Columns, FrameConvertible
from sepset.support.immutable import Floats, make_read_only
from sepset.support.pickling import Picklable, State, restore_arrays


class Marginals(Picklable, Tabular, FrameConvertible, Mapping[str, Distribution]):
    """A mapping from variable names to their marginal distributions."""

    __slots__ = ("_flat", "_logs", "_mixtures", "_slices")

    def __init__(
        self,
        slices: Mapping[str, tuple[Variable, slice]],
        flat: Floats,
        logs: Floats | None,
        mixtures: Mapping[str, Mixture] | None = None,
    ) -> None:
        self._slices = slices
        self._flat = flat
        self._mixtures = mixtures
        self._logs = logs

    @property
    def slices(self) -> Mapping[str, tuple[Variable, slice]]:
        """By name, each variable and the range of its states in `flat_array`."""
        return self._slices

    @property
    def flat_array(self) -> Floats:
        """The probabilities of all variables' states, concatenated."""
        return self._flat

    @property
    def stored_logs(self) -> Floats | None:
        """The logarithms of `flat_array` if any probability underflows, and otherwise None."""
        return self._logs

    @property
    def mixtures(self) -> Mapping[str, Mixture]:
        """The continuous variables' distributions, which `flat_array` does not hold."""
        return self._mixtures or {}

    def select(self, names: Iterable[str]) -> "Marginals":
        """These variables alone, in this order, for use inside the package."""
        slices = {name: self._slices[name] for name in names}
        return Marginals(slices, self._flat, self._logs, self._mixtures)

    def to_array(self, name: str) -> Floats:
        """Collect the posteriors of all instances of a plate's node.

        Args:
            name: The node, such as "X" for X[0], X[1] and so on.

        Returns:
            A read-only array with an axis for each plate, and a last axis of the probabilities of
            the states. For a Gaussian, the last axis holds the mean and the standard deviation.

        Raises:
            EvidenceError: The result lacks `name`, or some of its instances.
        """
        mixtures = self._mixtures
        if (
            isinstance(mixtures, MixtureTable)
            and (moments := mixtures.get_moments(name)) is not None
        ):
            return moments
        shape = () if name in self else self._find_shape(name)
        names = [name_instance(name, indices) for indices in np.ndindex(shape)]
        rows = [
            (item.mean, item.sd) if isinstance(item, Mixture) else item.array
            for item in map(self.__getitem__, names)
        ]
        return make_read_only(np.array(rows).reshape(*shape, -1))

    def collect_moments(self, names: Iterable[str] | None = None) -> Floats:
        """Collect the means and standard deviations of Gaussians or of numeric states.

        Args:
            names: Some variables. The default is all, in the order of iteration.

        Returns:
            A read-only array with a row for each variable: its mean, and then its sd.

        Raises:
            EvidenceError: The result lacks a name, or a variable's states are not numeric.
        """
        listed, mixtures = [*self] if names is None else list_names(names), self._mixtures
        if (
            isinstance(mixtures, MixtureTable)
            and (moments := mixtures.get_moments(listed)) is not None
        ):
            return moments
        rows = [(item.mean, item.sd) for item in map(self.__getitem__, listed)]
        return make_read_only(np.array(rows).reshape(-1, 2))

    def _find_shape(self, name: str) -> tuple[int, ...]:
        """The smallest that covers the instances of `name`."""
        pattern = re.compile(re.escape(str(name)) + r"\[(\d+(?:\]\[\d+)*)\]")
        matches = filter(None, map(pattern.fullmatch, self))
        axes = zip(*(map(int, match[1].split("][")) for match in matches), strict=False)
        if not (shape := tuple([max(indices) + 1 for indices in axes])):
            raise make_unknown_variable_error(name, {key.partition("[")[0] for key in self})
        return shape

    def __getitem__(self, name: str) -> Distribution:
        if self._mixtures and name in self._mixtures:
            return self._mixtures[name]
        distribution = Distribution()
        try:
            distribution._variable, state_slice = self._slices[name]  # noqa: SLF001
        except KeyError:
            raise make_unknown_variable_error(name, self._slices) from None
        distribution._array = self._flat[state_slice]  # noqa: SLF001
        distribution._logs = None if self._logs is None else self._logs[state_slice]  # noqa: SLF001
        return distribution

    def __contains__(self, name: object) -> bool:
        return name in self._slices

    def __iter__(self) -> Iterator[str]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            A dict of variable names to the `to_dict()` of their distributions.
        """
        return {name: distribution.to_dict() for name, distribution in self.items()}

    def _build_table(self, max_rows: float) -> DisplayTable:
        rows: list[list[str | ProbabilityBar]] = []
        shown_count = 0
        for name in self:
            if len(rows) >= max_rows:
                break
            names = itertools.chain([name], itertools.repeat(""))
            pairs = zip(names, self[name].format_rows(), strict=False)
            rows += [[label, *row] for label, row in pairs]
            if moments := self[name].format_moments():
                rows.append(["", f"({moments})", "", ""])
            shown_count += 1
        note = format_omission_note(len(self) - shown_count, "variable")
        return DisplayTable(["variable", "state", "probability", ""], rows, note)

    def _build_columns(self) -> Columns:
        """A row per state, or per component of a mixture, which then adds its mean and sd."""
        names = ["variable", "state", "probability"]
        if self._has_mixtures():
            names += ["mean", "sd"]
        columns: Columns = {name: [] for name in names}
        for variable, distribution in self.items():
            part = {"variable": [variable] * len(distribution), **distribution._build_columns()}  # noqa: SLF001
            for name, column in columns.items():
                column += part.get(name, [None] * len(distribution))
        return columns

    def _has_mixtures(self) -> bool:
        return bool(self._mixtures) and any(map(self.mixtures.__contains__, self))

    def _get_state(self) -> State:
        ranges = [(variable, span.start, span.stop) for variable, span in self._slices.values()]
        arrays = {"array": self._flat, "log_array": self._logs}
        mixtures = self._mixtures and {
            name: self.mixtures[name] for name in self if name in self.mixtures
        }
        return {"ranges": ranges, "mixtures": mixtures, **arrays}

    def _set_state(self, state: State) -> None:
        slices = {variable.name: (variable, slice(*ends)) for variable, *ends in state["ranges"]}
        flat, logs = restore_arrays(state["array"]), restore_arrays(state["log_array"])
        Marginals.__init__(self, slices, flat, logs, state["mixtures"])
