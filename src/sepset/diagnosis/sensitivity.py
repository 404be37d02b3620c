"""One-way sensitivity analysis: the derivative of a posterior by each CPT parameter."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.diagnosis.covariation import Competitor, compute_slopes, find_tipping_point
from sepset.diagnosis.parameter_blocks import BlockKind
from sepset.diagnosis.parameters import ParameterVector, get_parameter_vector
from sepset.diagnosis.rankings import Ranking, format_short_number, format_short_probability
from sepset.diagnosis.target_likelihoods import differentiate_likelihoods
from sepset.diagnosis.target_relevance import TargetRelevance, find_target_relevance
from sepset.diagnosis.tornado_ranges import compute_ranges, compute_tied_range
from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.model.names import merge_findings
from sepset.model.variable import get_shape
from sepset.network.base import Network
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.formatting import DisplayTable, escape_unprintable, format_list, format_number
from sepset.support.frames import Columns, transpose_rows
from sepset.support.immutable import Floats

if TYPE_CHECKING:
    from sepset.pictures.picture import Picture

_PEAK_ARRAY_COUNT = 12  # of the size of the gradients
_DEFAULT_BAR_COUNT = 12
_TIE_PROBABILITY = 1e-12  # posteriors this close are tied
_MIN_RELATIVE_RANGE = 1e-12  # relative to the posterior; a smaller range is rounding error


@dataclass(frozen=True)
class Entry:
    """One declared probability, and the derivative of the posterior with respect to it."""

    variable: str
    state: str
    given: Mapping[str, str]
    kind: str  # the value of a BlockKind
    value: float
    derivative: float
    tipping_point: float | None  # the nearest value past which another state is most probable
    tips_to: str | None
    shared: bool  # tied across a plate's instances; then no tipping point is computed

    @property
    def label(self) -> str:
        """Such as 'P(Fever=high | Flu=yes)'."""
        given = ", ".join(f"{name}={state}" for name, state in self.given.items())
        if self.kind != BlockKind.TABLE:
            given = f"{given or self.kind} alone"
        return f"P({self.variable}={self.state}{f' | {given}' if given else ''})"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __repr__(self) -> str:
        return escape_unprintable(
            f"<Entry {self.label}: derivative {format_number(self.derivative)}>"
        )


class Sensitivity(Ranking[Entry]):
    """The result of `sensitivity`: the parameters, ranked by the magnitude of their derivatives.

    A binary row has one free parameter, so only its first entry is ranked.
    """

    target: str
    state: str
    probability: float
    log_probability: float
    most_probable: str
    _relevance: TargetRelevance
    _parameters: ParameterVector
    _order: Array
    _log_gradients: Floats
    _derivatives: Floats
    _margins: Mapping[str, float]  # the mode's probability minus each other state's
    _margin_slopes: Floats  # (other states, parameters): the rates at which the margins decrease

    def __init__(self, **attributes: object) -> None:
        self.__dict__.update(attributes)

    def __len__(self) -> int:
        return len(self._order)

    def entry(
        self,
        name: str,
        state: object,
        given: Mapping[str, object] | None = None,
        /,
        **named: object,
    ) -> Entry:
        """Look up one parameter.

        Args:
            name: The variable whose CPT holds the parameter.
            state: The parameter's state of that variable.
            given: The parents' states. For a noisy-MAX gate, one cause, or none for the leak.
            **named: More of `given`, as keywords.

        Returns:
            The parameter, with its derivative and tipping point.

        Raises:
            EvidenceError: The arguments do not identify a parameter.
        """
        return self._build_entry(
            self._parameters.find_index(name, state, merge_findings(given, named))
        )

    def to_dict(self, top: int | None = None) -> dict[str, Any]:
        """Convert the result to plain data.

        Args:
            top: The number of entries to include, in rank order. The default is all.

        Returns:
            A JSON-compatible dict.
        """
        names = ("target", "state", "probability", "most_probable")
        return {
            **{name: getattr(self, name) for name in names},
            "entries": self._serialise_top_rows(top),
        }

    def _picture(self) -> "Picture":
        return self.build_tornado(_DEFAULT_BAR_COUNT)

    def build_tornado(self, max_bars: int) -> "Picture":
        from sepset.pictures.tornado import Tornado, TornadoBar

        log_gradients = _sum_logs(self._log_gradients)
        endpoints = compute_ranges(
            self._parameters, self.probability, self._derivatives, log_gradients
        )
        state_index = self._relevance.variable.index(self.state)
        min_width, bars = max(_MIN_RELATIVE_RANGE * self.probability, 1e-300), []
        widths = abs(endpoints[1] - endpoints[0])[self._order]
        for index in self._order[(-widths).argsort(kind="stable")[:max_bars]].tolist():
            entry = self._build_entry(index)
            if entry.shared and entry.derivative:
                endpoints[:, index] = compute_tied_range(self._relevance, self._parameters, index)[
                    :, state_index
                ]
            lowered, raised = endpoints[:, index].tolist()
            if abs(raised - lowered) > min_width:
                value_text = format_short_probability(entry.value)
                bars.append(TornadoBar(entry.label, entry.value, value_text, lowered, raised))
        bars.sort(key=lambda bar: -abs(bar.raised - bar.lowered))
        return Tornado(*self._format_event(), self.probability, tuple(bars))

    def _list_names(self) -> Sequence[str]:
        raise EvidenceError("a variable has many entries; find one with entry(name, state, ...)")

    def _build_columns(self) -> Columns:
        names = ["label", *(field.name for field in fields(Entry) if field.name != "given")]
        return transpose_rows(names, map(operator.attrgetter(*names), self))

    def _build_row(self, rank: int) -> Entry:
        return self._build_entry(int(self._order[rank]))

    def _build_entry(self, index: int) -> Entry:
        parameters = self._parameters
        block, offset = parameters.locate_entry(index)
        family = (*block.parents, block.variable)
        states = zip(family, np.unravel_index(offset, get_shape(family)), strict=True)
        *given, (name, state) = ((member.name, member.states[row]) for member, row in states)
        value, shared = float(parameters.values[index]), bool(parameters.is_tied[index])
        derivative = float(self._derivatives[index]) + 0.0  # never -0
        competitors = map(
            Competitor,
            self._margins,
            self._margins.values(),
            self._margin_slopes[:, index].tolist(),
        )
        point, tips_to = find_tipping_point(value, () if shared else competitors)
        kind = block.kind.value
        return Entry(name, state, dict(given), kind, value, derivative, point, tips_to, shared)

    def format_summary(self) -> list[str]:
        event_text, value_text = self._format_event()
        tied = [state for state, margin in self._margins.items() if margin <= _TIE_PROBABILITY]
        if tied:
            states = format_list(
                sorted([self.most_probable, *tied], key=self._relevance.variable.index)
            )
            return [f"{event_text} is {value_text}. The states {states} tie as the most probable."]
        return [f"{event_text} is {value_text}. The most probable state is {self.most_probable}."]

    def _format_event(self) -> tuple[str, str]:
        value_text = format_short_probability(self.probability, self.log_probability)
        return f"P({self.target}={self.state})", value_text

    def _build_table(self, max_rows: float) -> DisplayTable:
        def format_tipping_point(entry: Entry) -> str:
            if entry.tipping_point is None:
                return "(shared in a plate)" if entry.shared else "never"
            side = "above" if entry.tipping_point > entry.value else "below"
            return f"to {entry.tips_to} {side} {format_short_probability(entry.tipping_point)}"

        rows = [
            [
                entry.label,
                format_short_probability(entry.value),
                format_short_number(entry.derivative),
                format_tipping_point(entry),
            ]
            for entry in self._list_top_rows(max_rows)
        ]
        return DisplayTable(["entry", "value", "derivative", "tips"], rows)


def sensitivity(
    case: Case | Network, event: Mapping[str, object] | None = None, /, **named: object
) -> Sensitivity:
    """Sensitivity analysis: the exact derivative of one posterior by every CPT parameter.

    The derivatives come from one backward pass for each target state (Darwiche, 2003). As an entry
    varies, the rest of its row covaries proportionally, or uniformly if it is all zero.

    Args:
        case: A case, or a Bayesian network without evidence.
        event: One unobserved discrete variable, mapped to one of its states.
        **named: The event as a keyword instead.

    Returns:
        The parameters, ranked by the magnitude of their derivatives.

    Raises:
        EvidenceError: The event is not one state of an unobserved discrete variable, or the
            network is a Markov network.
        ImpossibleEvidence: The evidence has probability zero.
        TooLarge: The computation exceeds the limits.

    >>> import sepset
    >>> case = sepset.example("burglary").given(JohnCalls="yes", MaryCalls="yes")
    >>> sensitivity(case, Burglary="yes")[0]
    <Entry P(Burglary=yes): derivative 203.622>
    """
    events = merge_findings(event, named) if not isinstance(event, str) else {}
    if len(events) != 1:
        raise EvidenceError('event must be one variable and its state, as in Flu="yes"')
    ((target, state),) = events.items()
    relevance = find_target_relevance(case, target)
    if not relevance.variable.is_discrete:
        raise EvidenceError(
            f"{target} is continuous, and sensitivity differentiates the probability of a state;"
            f" choose a discrete target, or use why to see how each finding changes {target}"
        )
    network = relevance.case.network
    if not isinstance(network, BayesianNetwork):
        raise EvidenceError("sensitivity varies CPT parameters, and a Markov network has no CPTs")
    variable = relevance.variable
    state_index, parameters = variable.index(state), get_parameter_vector(network)
    log_partition, log_posterior, log_gradients = _compute_log_gradients(relevance, parameters)

    states = range(len(variable.states))
    posterior, mode = np.exp(log_posterior), int(log_posterior.argmax())
    others, competitors = (
        [index for index in states if index != excluded] for excluded in (state_index, mode)
    )
    # Row 0 differentiates the posterior by the quotient rule, and the rest Z(s) - Z(mode).
    log_positive = log_gradients[[state_index, *competitors]]
    log_negative = log_gradients[[mode] * len(states)]
    log_event, log_complement = log_posterior[state_index], _sum_logs(log_posterior[others])
    log_positive[0] += log_complement
    log_negative[0] = _sum_logs(log_gradients[others]) + log_event
    magnitude = sum(
        abs(log) for log in (log_partition, log_event, log_complement) if log > -math.inf
    )
    slope_rows = compute_slopes(parameters, log_positive, log_negative, magnitude)
    return Sensitivity(
        target=target,
        state=variable.states[state_index],
        probability=float(posterior[state_index]),
        log_probability=float(log_event),
        most_probable=variable.states[mode],
        _relevance=relevance,
        _parameters=parameters,
        _order=parameters.ranked_indices[
            (-abs(slope_rows[0][parameters.ranked_indices])).argsort(kind="stable")
        ],
        _log_gradients=log_gradients,
        _derivatives=slope_rows[0],
        _margins={
            variable.states[index]: float(posterior[mode] - posterior[index])
            for index in competitors
        },
        _margin_slopes=slope_rows[1:],
    )


def _compute_log_gradients(
    relevance: TargetRelevance, parameters: ParameterVector
) -> tuple[float, Floats, Floats]:
    """The logarithms of Z, and for each state s of Z(s) / Z and of each entry's dZ(s) / Z."""
    evidence, state_count = relevance.case.encoded_evidence, len(relevance.variable.states)
    get_limits().check(
        8.0 * _PEAK_ARRAY_COUNT * state_count * int(parameters.graph.gradient_offsets[-1]), 0
    )
    log_gradients = np.full((state_count, parameters.graph.gradient_offsets[-1]), -np.inf)
    log_partitions = differentiate_likelihoods(relevance, parameters.graph, log_gradients)
    log_partition = _sum_logs(log_partitions)
    if log_partition == -math.inf:
        raise build_conflict_error(evidence)
    # The derivatives by a non-requisite CPT are exactly zero, rather than rounding error.
    log_scales = np.where(
        relevance.is_requisite[parameters.factor_variables], -log_partition, -np.inf
    )
    log_gradients += np.repeat(log_scales, parameters.gradient_sizes)
    return log_partition, log_partitions - log_partition, parameters.gather_gradients(log_gradients)


def _sum_logs(logs: Floats) -> Any:
    return logs[0] if len(logs) == 1 else np.logaddexp.reduce(logs, axis=0, initial=-np.inf)
