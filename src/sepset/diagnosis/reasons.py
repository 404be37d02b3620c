"""The result of `why`."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sepset.diagnosis.rankings import (
    SHORT_DIGITS,
    Ranking,
    format_mean_and_sd,
    format_short_probability,
)
from sepset.inference.results.distributions import Distribution
from sepset.support.formatting import DisplayTable, escape_unprintable, format_list
from sepset.support.frames import Columns, transpose_rows


@dataclass(frozen=True)
class Reason:
    """The impact of one finding, measured by retracting it and keeping all the others."""

    variable: str
    finding: str  # formatted, such as "Fever=high"
    without: Distribution  # the target's posterior
    effect: float  # what it adds to the probability of the analysed state
    weight: float  # and to that state's log odds, in bits
    conflict: float  # bits by which the other findings make it less likely
    relevant: bool  # false if they d-separate it from the target

    def to_dict(self) -> dict[str, Any]:
        weight = self.weight if math.isfinite(self.weight) else None
        return {**vars(self), "without": self.without.to_dict(), "weight": weight}

    def __repr__(self) -> str:
        return _format_reason(self, ("effect", "weight", "conflict"))


@dataclass(frozen=True)
class GaussianReason:
    """The impact of one finding on a Gaussian target. See `Reason` for the other fields."""

    variable: str
    finding: str
    without: Distribution
    effect: float  # what it adds to the target's mean
    sd_effect: float  # and to its sd
    conflict: float
    relevant: bool

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "without": self.without.to_dict()}

    def __repr__(self) -> str:
        return _format_reason(self, ("effect", "sd_effect", "conflict"))


class Reasons(Ranking[Any]):
    """The result of `why`: the findings, by decreasing weight of evidence.

    `conflict` is log2 of the product of their marginal probabilities over their joint. Findings
    that fit the model support each other, which makes it negative. If it is positive,
    `least_fitting` has every variable whose finding ties for the highest conflict.
    """

    target: str
    state: str | None  # None for a Gaussian target
    prior: Distribution
    posterior: Distribution
    conflict: float
    least_fitting: tuple[str, ...]
    _findings: Sequence[Any]

    def __init__(
        self,
        state: str | None,
        prior: Distribution,
        posterior: Distribution,
        findings: Sequence[Reason | GaussianReason],
        conflict: float,
        least_fitting: tuple[str, ...],
    ) -> None:
        self.__dict__.update(target=prior.name, state=state, prior=prior, posterior=posterior)
        self.__dict__.update(conflict=conflict, least_fitting=least_fitting, _findings=findings)

    @property
    def irrelevant(self) -> tuple[str, ...]:
        """The variables whose findings can all be dropped without changing the posterior."""
        return tuple(reason.variable for reason in self._findings if not reason.relevant)

    def __len__(self) -> int:
        return len(self._findings)

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """Convert the result to plain data.

        Args:
            top: The number of findings to include, in rank order. The default is all.

        Returns:
            A JSON-compatible dict.
        """
        return {
            "target": self.target,
            "state": self.state,
            "prior": self.prior.to_dict(),
            "posterior": self.posterior.to_dict(),
            "conflict": self.conflict,
            "least_fitting": list(self.least_fitting),
            "irrelevant": list(self.irrelevant),
            "findings": self._serialise_top_rows(top),
        }

    def _list_names(self) -> Sequence[str]:
        return [reason.variable for reason in self._findings]

    def _build_row(self, rank: int) -> Any:
        return self._findings[rank]

    def _build_columns(self) -> Columns:
        """`without` is the probability of the analysed state."""
        names = ("variable", "finding", "without", "effect", "weight", "conflict", "relevant")
        columns = transpose_rows(names, map(operator.attrgetter(*names), self))
        return columns | {"without": [without[self.state] for without in columns["without"]]}

    def _format_probability(self, distribution: Distribution) -> str:
        index = distribution.states.index(self.state)
        return format_short_probability(distribution.array[index], distribution.log_array[index])

    def _describe_change(self) -> str:
        event_text = f"P({self.target}={self.state})"
        prior_text = self._format_probability(self.prior)
        if not self._findings:
            return f"{event_text} is {prior_text}."
        return f"{event_text} went from {prior_text} to {self._format_probability(self.posterior)}."

    def format_summary(self) -> list[str]:
        if not self._findings:
            return [f"{self._describe_change()} There are no findings."]
        summary = [self._describe_change()]
        if irrelevant := [reason.finding for reason in self._findings if not reason.relevant]:
            summary.append(f"Irrelevant, by d-separation: {format_list(irrelevant)}.")
        if len(self) > 1:
            verdict = self._describe_conflict()
            summary.append(f"The conflict is {_format_signed(self.conflict)} bits: {verdict}.")
        return summary

    def _describe_conflict(self) -> str:
        names = set(self.least_fitting)
        tied = [reason.finding for reason in self._findings if reason.variable in names]
        if not tied:
            return "the findings do not disagree"
        if len(tied) == len(self):
            return "the findings disagree, and none fits worse than another"
        if len(tied) == 1:
            return f"the findings disagree, and {tied[0]} fits least"
        return f"the findings disagree, and {format_list(tied)} tie for the worst fit"

    def _build_table(self, max_rows: float) -> DisplayTable:
        rows = [
            [
                reason.finding,
                self._format_probability(reason.without),
                *map(_format_signed, (reason.effect, reason.weight, reason.conflict)),
            ]
            for reason in self._list_top_rows(max_rows)
        ]
        header = ["finding", "without it", "effect", "weight (bits)", "conflict (bits)"]
        return DisplayTable(header if rows else [], rows)


class GaussianReasons(Reasons):
    """For a Gaussian target, the findings are ranked by their change of its mean and sd."""

    def _build_columns(self) -> Columns:
        names = ["variable", "finding", "mean_without", "sd_without"]
        names += ["effect", "sd_effect", "conflict", "relevant"]
        fields = (*names[:2], "without.mean", "without.sd", *names[4:])
        return transpose_rows(names, map(operator.attrgetter(*fields), self))

    def _describe_change(self) -> str:
        prior, posterior = (
            "mean {} and sd {}".format(*format_mean_and_sd(distribution))
            for distribution in (self.prior, self.posterior)
        )
        if not self._findings:
            return f"{self.target} has {prior}."
        return f"{self.target} went from {prior} to {posterior}."

    def _build_table(self, max_rows: float) -> DisplayTable:
        rows = [
            [
                reason.finding,
                *format_mean_and_sd(reason.without),
                *map(_format_signed, (reason.effect, reason.sd_effect, reason.conflict)),
            ]
            for reason in self._list_top_rows(max_rows)
        ]
        header = ["finding", "mean without it", "sd without it", "effect", "sd effect"]
        return DisplayTable([*header, "conflict (bits)"] if rows else [], rows)


def _format_reason(reason: Reason | GaussianReason, field_names: Sequence[str]) -> str:
    fields = (f"{name} {_format_signed(getattr(reason, name))}" for name in field_names)
    return escape_unprintable(f"<Reason {reason.finding}: {', '.join(fields)}>")


def _format_signed(value: float) -> str:
    return f"{value:+.{SHORT_DIGITS}g}" if value else "0"
