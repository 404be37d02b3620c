"""The marginal distribution of one variable, as queries return it."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sepset.errors import EvidenceError
from sepset.inference.results.moments import (
    PiecewiseUniform,
    UndefinedStatistic,
    compute_mean_and_sd,
    compute_mixture_cdf,
    compute_mixture_pdf,
    compute_mixture_quantile,
)
from sepset.model.factor import compute_logs
from sepset.model.variable import Variable
from sepset.support.formatting import (
    DisplayTable,
    ProbabilityBar,
    Tabular,
    format_number,
)
from sepset.support.frames import Columns, FrameConvertible
from sepset.support.immutable import Floats
from sepset.support.pickling import Picklable, State, restore_arrays


class Distribution(Picklable, Tabular, FrameConvertible, Mapping[str, float]):
    """The marginal distribution of one variable: a mapping from states to probabilities."""

    __slots__ = ("_array", "_logs", "_variable")
    _variable: Variable
    _array: Floats
    _logs: Floats | None

    # There is no __init__, because calling one would slow down `Marginals.__getitem__`.
    @classmethod
    def from_arrays(cls, variable: Variable, array: Floats, logs: Floats | None) -> "Distribution":
        """Wrap arrays without copying. `logs` is None unless a probability underflows."""
        distribution = cls()
        distribution._variable, distribution._array, distribution._logs = variable, array, logs
        return distribution

    @property
    def variable(self) -> Variable:
        """The variable, with its states."""
        return self._variable

    @property
    def name(self) -> str:
        """The name of the variable."""
        return self._variable.name

    @property
    def states(self) -> tuple[str, ...]:
        """The states, in the order of `array`."""
        return self._variable.states

    # This is read once per variable of a query, and attrgetter avoids a Python call.
    array: Floats = property(  # type: ignore[assignment]
        operator.attrgetter("_array"), doc="The probabilities in state order. It is read-only."
    )

    @property
    def log_array(self) -> Floats:
        """Their natural logarithms, exact even where a probability underflows a double."""
        return compute_logs(self._array) if self._logs is None else self._logs

    @property
    def mean(self) -> float:
        """The mean of numeric states, each uniform within its interval.

        It raises EvidenceError for other states, or if a possible state has an infinite end.
        """
        return self._to_piecewise_uniform().compute_mean_and_sd()[0]

    @property
    def sd(self) -> float:
        """The standard deviation, which is defined where `mean` is."""
        return self._to_piecewise_uniform().compute_mean_and_sd()[1]

    def cdf(self, x: float) -> float:
        """Compute the cumulative distribution function. A state is uniform within its interval.

        Args:
            x: A number.

        Returns:
            The probability that the variable is at most `x`.

        Raises:
            EvidenceError: The states are not numeric, or `x` is inside a possible state that has
                an infinite end.
        """
        return self._to_piecewise_uniform().compute_cdf(x)

    def quantile(self, q: float) -> float:
        """Invert `cdf`.

        Args:
            q: A probability. 0.5 gives the median.

        Returns:
            The least possible x for which `cdf(x)` is at least `q`.

        Raises:
            EvidenceError: `q` is not a probability, the states are not numeric, or x is inside a
                state that has an infinite end.
        """
        return self._to_piecewise_uniform().compute_quantile(q)

    def compute_moments(self) -> dict[str, float]:
        """The "mean" and "sd" of numeric states, or an empty dict where they are undefined."""
        try:
            mean, sd = self._to_piecewise_uniform().compute_mean_and_sd()
        except UndefinedStatistic:
            return {}
        return {"mean": mean, "sd": sd}

    def _to_piecewise_uniform(self) -> PiecewiseUniform:
        return PiecewiseUniform(self._variable, self._array, self.log_array)

    def __getitem__(self, state: object) -> float:
        return float(self._array[self._variable.index(state)])

    def __iter__(self) -> Iterator[str]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self._array)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            A dict of states to probabilities.
        """
        return dict(zip(self.states, self._array.tolist(), strict=True))

    def format_rows(self) -> list[list[str | ProbabilityBar]]:
        """A display row per state: its name, its probability and a bar."""
        logs = [None] * len(self) if self._logs is None else self._logs.tolist()
        return [
            [state, format_number(probability, log), ProbabilityBar(probability)]
            for state, probability, log in zip(self.states, self._array.tolist(), logs, strict=True)
        ]

    def format_moments(self) -> str:
        """Such as 'mean 3, sd 0.5'. Empty for states named by numbers, which may be codes."""
        moments = self.compute_moments() if self._variable.accepts_numbers else {}
        return ", ".join(f"{name} {format_number(value)}" for name, value in moments.items())

    def _build_table(self, max_rows: float) -> DisplayTable:
        return DisplayTable(
            [self.name, "probability", ""], self.format_rows(), self.format_moments()
        )

    def _build_columns(self) -> Columns:
        return {"state": list(self.states), "probability": self._array.tolist()}

    def _get_state(self) -> State:
        return {"variable": self._variable, "array": self._array, "log_array": self._logs}

    def _set_state(self, state: State) -> None:
        self._variable = state["variable"]
        self._array, self._logs = restore_arrays(state["array"]), restore_arrays(state["log_array"])


class Mixture(Distribution):
    """A Gaussian variable's posterior: a normal component per assignment of discrete variables.

    As a mapping it gives the components' weights. An observed variable has a single component. A
    component whose sd is 0 is a point mass.
    """

    __slots__ = ("_is_normal", "_means", "_sds")

    def __init__(
        self,
        components: Variable,
        weights: Floats,
        logs: Floats | None,
        means: Floats,
        sds: Floats,
        is_normal: bool = True,
    ) -> None:
        self._variable, self._array, self._logs = components, weights, logs
        self._means, self._sds, self._is_normal = means, sds, is_normal

    @property
    def is_normal(self) -> bool:
        """False if a range among the findings truncates or skews the components.

        Their means and sds are still exact, but `cdf`, `quantile` and `pdf` raise EvidenceError.
        """
        return self._is_normal

    @property
    def means(self) -> Floats:
        """The mean of each component."""
        return self._means

    @property
    def sds(self) -> Floats:
        """The standard deviation of each component."""
        return self._sds

    @property
    def mean(self) -> float:
        """The mean of the mixture."""
        return float(self._array @ self._means)

    @property
    def variance(self) -> float:
        """The variance of the mixture."""
        with np.errstate(over="ignore"):
            halves = self._means / 2 - self.mean / 2  # recentred as in `sd`
            deviations = np.array([self._sds, 2 * (halves - self._array @ halves)])
            return float((self._array * deviations * deviations).sum())

    @property
    def sd(self) -> float:
        """The standard deviation of the mixture."""
        return float(compute_mean_and_sd(self._array, self._means, self._sds)[1])

    def cdf(self, x: float) -> float:
        """Compute the cumulative distribution function.

        Args:
            x: A number.

        Returns:
            The probability that the variable is at most `x`.
        """
        self.require_normal("the CDF")
        return compute_mixture_cdf(self._array, self._means, self._sds, x)

    def pdf(self, x: float) -> float:
        """Compute the probability density.

        Args:
            x: A number.

        Returns:
            The density at `x`, which is infinite at a point mass.
        """
        self.require_normal("the density")
        return compute_mixture_pdf(self.log_array, self._means, self._sds, x)

    def quantile(self, q: float) -> float:
        """Invert `cdf`.

        Args:
            q: A probability strictly between 0 and 1.

        Returns:
            The least x for which `cdf(x)` is at least `q`.

        Raises:
            EvidenceError: `q` is out of range.
        """
        self.require_normal("a quantile")
        return compute_mixture_quantile(self._array, self._means, self._sds, q)

    def require_normal(self, statistic: str) -> None:
        """Raise EvidenceError unless `is_normal`, for use inside the package."""
        if not self._is_normal:
            raise EvidenceError(
                f"{statistic} of {self.name} is not available, because a range among the findings"
                " makes its posterior non-normal; its mean, sd and variance are exact"
            )

    def compute_moments(self) -> dict[str, float]:
        return {"mean": self.mean, "sd": self.sd}

    def format_moments(self) -> str:
        return ""  # the first of `format_rows` has them

    def _build_columns(self) -> Columns:
        return super()._build_columns() | {"mean": self._means.tolist(), "sd": self._sds.tolist()}

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The "mean", the "variance", and the weight, mean and sd of each of the "components".
        """
        columns = (self._array.tolist(), self._means.tolist(), self._sds.tolist())
        components = {
            label: {"weight": weight, "mean": mean, "sd": sd}
            for label, weight, mean, sd in zip(self.states, *columns, strict=True)
        }
        return {"mean": self.mean, "variance": self.variance, "components": components}

    def format_rows(self) -> list[list[str | ProbabilityBar]]:
        summary = f"mean {format_number(self.mean)}, variance {format_number(self.variance)}"
        rows = super().format_rows() if len(self) > 1 else []
        for row, mean, sd in zip(rows, self._means, self._sds, strict=False):
            row[0] = f"  {row[0]}: mean {format_number(mean)}, sd {format_number(sd)}"
        return [[summary, "", ""], *rows]

    def _get_state(self) -> State:
        moments = {"means": self._means, "sds": self._sds}
        return super()._get_state() | moments | ({} if self._is_normal else {"is_normal": False})

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        self._means, self._sds = restore_arrays(state["means"]), restore_arrays(state["sds"])
        self._is_normal = state.get("is_normal", True)
