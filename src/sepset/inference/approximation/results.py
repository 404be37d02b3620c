"""The result of `approximate`."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from sepset.inference.approximation.marginals import MarginalEstimates
from sepset.support.formatting import DisplayTable, Tabular, format_count, format_number
from sepset.support.pickling import PicklableRecord

_MAX_REPR_ROWS = 40
_LOG_DIGITS = 8  # a logarithm's leading digits are only the exponent


@dataclass(frozen=True, repr=False)
class LikelihoodEstimate(PicklableRecord, Tabular):
    """An estimate of a natural log-likelihood, with bounds.

    Attributes:
        estimate: The estimate, or NaN if no sample had a positive weight.
        standard_error: Its standard error, or infinity if the samples cannot tell.
        lower: The tightest lower bound.
        upper: The tightest upper bound.
        lower_probability: 1 if `lower` is certain, and otherwise the least probability that it
            holds, which is 0.975.
        upper_probability: Likewise for `upper`.
        certain_lower: The tightest lower bound that is certain.
        certain_upper: The tightest upper bound that is certain.
    """

    estimate: float
    standard_error: float
    lower: float
    upper: float
    lower_probability: float
    upper_probability: float
    certain_lower: float
    certain_upper: float

    def to_dict(self) -> dict[str, float]:
        """Convert the result to plain data.

        Returns:
            The attributes by name.
        """
        return asdict(self)

    def format_rows(self) -> list[list[str]]:
        """A display row for the estimate, and one for each side's bounds."""
        estimate = "unknown" if math.isnan(self.estimate) else format_log(self.estimate)
        if math.isfinite(self.standard_error):
            estimate += f" (standard error {format_number(self.standard_error, digits=2)})"
        rows = [["approximate log-likelihood", estimate]]
        for side, bound, probability, certain in (
            ("lower", self.lower, self.lower_probability, self.certain_lower),
            ("upper", self.upper, self.upper_probability, self.certain_upper),
        ):
            probable = f"{format_log(bound)} with probability {probability}; " * (probability < 1)
            rows.append([f"{side} bound", f"{probable}{format_log(certain)} for certain"])
        return rows

    def _build_table(self, max_rows: float) -> DisplayTable:
        return DisplayTable([], self.format_rows())


@dataclass(frozen=True, repr=False)
class Approximation(PicklableRecord):
    """The log-likelihood and the marginals of a case, as far as a timeout allowed.

    Attributes:
        log_likelihood: Its estimate and bounds.
        marginals: By name, each discrete variable's estimates, standard errors and 95% intervals.
        is_exact: Whether exact inference was affordable, so that all errors are zero.
        is_reliable: Whether the samples suffice for standard errors. If not, the bounds still
            hold, but the estimates may be far off and their intervals are from 0 to 1.
        sample_count: The samples behind the estimates.
        effective_sample_size: About how many independent posterior samples they are worth.
        seconds: The time taken.
        was_interrupted: Whether Ctrl-C ended the computation.
    """

    log_likelihood: LikelihoodEstimate
    marginals: MarginalEstimates
    is_exact: bool
    is_reliable: bool
    sample_count: int
    effective_sample_size: float
    seconds: float
    was_interrupted: bool

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The attributes by name, after "is_approximate", which is always True.
        """
        parts = {name: getattr(self, name).to_dict() for name in ("log_likelihood", "marginals")}
        return {"is_approximate": True, **self._get_state(), **parts}

    def describe_quality(self) -> str:
        """Summarise the run.

        Returns:
            One line on how the result was found, and how far it can be trusted.
        """
        duration = format_duration(self.seconds, was_interrupted=self.was_interrupted)
        if self.is_exact:
            return f"{duration}: exact inference was affordable, so the error is zero."
        samples = (
            f"{duration}: {format_count(self.sample_count)} samples, with an effective size of"
            f" {format_count(self.effective_sample_size)}."
        )
        warning = " Only the bounds are reliable; allow more time or memory."
        return samples if self.is_reliable else samples + warning

    def _list_tables(self, max_rows: float) -> list[DisplayTable]:
        summary = DisplayTable([], self.log_likelihood.format_rows(), self.describe_quality())
        marginals = self.marginals._build_table(max_rows)  # noqa: SLF001
        return [marginals, summary] if self.marginals else [summary]

    def __str__(self) -> str:
        return "\n\n".join(table.to_text() for table in self._list_tables(math.inf))

    def __repr__(self) -> str:
        return "\n\n".join(table.to_text() for table in self._list_tables(_MAX_REPR_ROWS))

    def _repr_html_(self) -> str:
        return "".join(table.to_html() for table in self._list_tables(_MAX_REPR_ROWS))


def format_log(log_value: float) -> str:
    return format_number(log_value, digits=_LOG_DIGITS)


def format_duration(seconds: float, *, was_interrupted: bool) -> str:
    return f"Approximation {'interrupted ' * was_interrupted}after {seconds:.3g} s"
