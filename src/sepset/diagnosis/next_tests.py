"""The result of `next_test`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sepset.diagnosis.information import (
    Outcome,
    compute_entropy,
)
from sepset.diagnosis.rankings import (
    Ranking,
    format_mean_and_sd,
    format_short_number,
    format_short_probability,
)
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.model.variable import Variable
from sepset.support.formatting import DisplayTable, ProbabilityBar, Tabular, format_list
from sepset.support.frames import Columns, transpose_rows
from sepset.support.immutable import Floats, make_read_only

_MAX_HEADINGS_WIDTH = 50  # characters; longer headings omit the target's name


@dataclass(frozen=True, repr=False)
class Candidate(Tabular):
    """A variable that could be observed. For a Gaussian, `outcomes` is empty."""

    variable: str
    information: float  # bits
    cost: float | None
    outcomes: Mapping[str, Outcome]

    @property
    def information_per_cost(self) -> float | None:
        return None if self.cost is None else self.information / self.cost

    def to_dict(self) -> dict[str, Any]:
        outcomes = {
            state: {"probability": probability, "posterior": posterior and posterior.to_dict()}
            for state, (probability, posterior, _) in self.outcomes.items()
        }
        numbers = {
            "information": self.information,
            "information_per_cost": self.information_per_cost,
        }
        if self.information == math.inf:  # JSON has no infinity
            numbers = dict.fromkeys(numbers)
        return {**vars(self), **numbers, "outcomes": outcomes}

    def _build_table(self, max_rows: float) -> DisplayTable:
        posteriors = filter(None, (outcome.posterior for outcome in self.outcomes.values()))
        return _tabulate_candidates([self], next(posteriors, None))


class ScoredVariable(NamedTuple):
    variable: Variable
    state_slice: slice
    information: float
    cost: float | None


class NextTests(Ranking[Candidate]):
    """The result of `next_test`: the candidates by information, of which `entropy` is the bound.

    A Gaussian target's `entropy` is None. `omitted` has the variables that are not ranked because
    their information has no exact form.
    """

    target: str
    posterior: Distribution
    entropy: float | None
    omitted: tuple[str, ...]
    _ranked: Sequence[ScoredVariable]
    _log_joint: Floats  # (target states, states of all variables)

    def __init__(
        self,
        posterior: Distribution,
        ranked: Sequence[ScoredVariable],
        log_joint: Floats,
        omitted: tuple[str, ...],
    ) -> None:
        self.__dict__.update(
            target=posterior.name,
            posterior=posterior,
            entropy=compute_entropy(posterior.log_array),
            omitted=omitted,
            _ranked=ranked,
            _log_joint=log_joint,
        )

    def __len__(self) -> int:
        return len(self._ranked)

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """Convert the result to plain data.

        Args:
            top: The number of candidates to include, in rank order. The default is all.

        Returns:
            A JSON-compatible dict.
        """
        return {
            "target": self.target,
            "posterior": self.posterior.to_dict(),
            "entropy": self.entropy,
            "tests": self._serialise_top_rows(top),
        } | ({"omitted": list(self.omitted)} if self.omitted else {})

    def _list_names(self) -> Sequence[str]:
        return [variable.name for variable, *_ in self._ranked]

    def _build_row(self, rank: int) -> Candidate:
        variable, state_slice, information, cost = self._ranked[rank]
        outcomes = {}
        for state, logs in zip(variable.states, self._log_joint[:, state_slice].T, strict=False):
            log_outcome, posterior = float(np.logaddexp.reduce(logs)), None
            if log_outcome > -math.inf:
                logs = make_read_only(logs - log_outcome)
                posterior = Distribution.from_arrays(
                    self.posterior.variable, make_read_only(np.exp(logs)), logs
                )
            outcomes[state] = Outcome(
                math.exp(min(log_outcome, 0.0)), posterior, min(log_outcome, 0.0)
            )
        return Candidate(variable.name, information, cost, outcomes)

    def _build_columns(self) -> Columns:
        rows = [
            (variable.name, information, cost, cost and information / cost)
            for variable, _, information, cost in self._ranked
        ]
        has_costs = any(scored.cost for scored in self._ranked)
        names = ["variable", "information", *["cost", "information_per_cost"] * has_costs]
        return transpose_rows(names, rows)

    def format_summary(self) -> list[str]:
        if self.entropy is None:
            mean, sd = format_mean_and_sd(self.posterior)
            summary = f"{self.target} has mean {mean} and sd {sd}."
        else:
            summary = f"{self.target} has {format_short_number(self.entropy)} bits of entropy."
        if self.omitted:
            return [summary, f"Not ranked: {describe_omission(self.omitted, self.posterior)}."]
        return [summary if self._ranked else f"{summary} There is nothing left to observe."]

    def _build_table(self, max_rows: float) -> DisplayTable:
        candidates = self._list_top_rows(max_rows)
        if not candidates:
            return DisplayTable([], [])
        return _tabulate_candidates(candidates, self.posterior)


class GaussianNextTests(NextTests):
    """For a Gaussian target, whose posterior under each outcome is computed in advance."""

    _outcomes: Mapping[str, Mapping[str, Outcome]]

    def __init__(
        self,
        posterior: Distribution,
        ranked: Sequence[ScoredVariable],
        outcomes: Mapping[str, Mapping[str, Outcome]],
        omitted: tuple[str, ...],
    ) -> None:
        self.__dict__.update(target=posterior.name, posterior=posterior, entropy=None)
        self.__dict__.update(omitted=omitted, _ranked=ranked, _outcomes=outcomes)

    def _build_row(self, rank: int) -> Candidate:
        variable, _, information, cost = self._ranked[rank]
        outcomes = dict(self._outcomes.get(variable.name, {}))
        return Candidate(variable.name, information, cost, outcomes)


def describe_omission(names: Sequence[str], target: Distribution) -> str:
    cause = "a range among the findings makes a posterior non-normal"
    if isinstance(target, Mixture) and target.is_normal:
        cause = (
            f"the joint posterior with {target.name} is not normal (a mixture becomes normal once"
            " its discrete variables are observed)"
        )
    return f"{format_list(names)}, whose information has no exact form because {cause}"


def _tabulate_candidates(
    candidates: Sequence[Candidate], target: Distribution | None
) -> DisplayTable:
    has_costs = candidates[0].cost is not None
    header = ["test", "bits", *["cost", "bits per cost"] * has_costs, "outcome", "probability"]
    header += _format_headings(target) if target else []
    rows: list[list[str | ProbabilityBar]] = []
    for candidate in candidates:
        prefix = [candidate.variable, format_short_number(candidate.information)]
        prefix += [
            format_short_number(cell)
            for cell in (candidate.cost, candidate.information_per_cost)
            if cell is not None
        ]
        outcome_cells = [
            [state, *_format_outcome(outcome)] for state, outcome in candidate.outcomes.items()
        ]
        number_cells = ["(a number)"]
        if isinstance(target, Mixture):  # the sd that any value of the candidate leaves
            number_cells += ["", "", format_short_number(target.sd * 2**-candidate.information)]
        for outcome in outcome_cells or [number_cells]:
            rows.append([*prefix, *outcome, *[""] * (len(header) - len(prefix) - len(outcome))])
            prefix = [""] * len(prefix)
    return DisplayTable(header, rows)


def _format_headings(target: Distribution) -> list[str]:
    if isinstance(target, Mixture):
        return [f"mean of {target.name}", f"sd of {target.name}"]
    headings = [f"P({target.name}={state})" for state in target]
    return (
        headings
        if len("".join(headings)) <= _MAX_HEADINGS_WIDTH
        else [f"P({state})" for state in target]
    )


def _format_outcome(outcome: Outcome) -> list[str]:
    posterior = outcome.posterior
    cells: Iterable[str] = ()
    if isinstance(posterior, Mixture):
        cells = format_mean_and_sd(posterior)
    elif posterior:
        cells = map(format_short_probability, posterior.array, posterior.log_array)
    return [format_short_probability(outcome.probability, outcome.log_probability), *cells]
