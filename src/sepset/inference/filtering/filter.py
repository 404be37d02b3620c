"""The public `Filter`."""

from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from sepset.errors import EvidenceError
from sepset.inference.filtering.belief import Belief, collect_marginals
from sepset.inference.filtering.component import STATIC_SLICE
from sepset.inference.filtering.model import FilterModel
from sepset.inference.filtering.posteriors import (
    ComponentState,
    compute_posteriors,
    iter_forecast,
    read_belief,
)
from sepset.inference.results.distributions import Distribution
from sepset.inference.results.marginals import Marginals
from sepset.model.names import Names, merge_findings
from sepset.support.formatting import DisplayTable, Tabular, format_number, format_quantity
from sepset.support.pickling import Picklable, State

MAX_FORECAST_SIZE = 10**6  # slices times the variables of a slice

_BELIEF_FIELDS = ("belief", "previous", "initial")  # of a ComponentState


class Filter(Picklable, Tabular):
    """The posterior of a dynamic network's latest slice, as made by `net.start_filter()`.

    It is immutable, and its size does not depend on the number of updates. Variables are named
    without a time index.

    >>> from sepset import BayesianNetwork, Node, Plate
    >>> rain = Node("Rain", ["yes", "no"], ["Rain[t-1]"], [[0.7, 0.3], [0.3, 0.7]])
    >>> umbrella = Node("Umbrella", ["yes", "no"], ["Rain"], [[0.9, 0.1], [0.2, 0.8]])
    >>> start = Node("Rain", ["yes", "no"], table=[0.5, 0.5])
    >>> net = BayesianNetwork([Plate("t", 1, [rain, umbrella], first=[start])])
    >>> round(net.start_filter().update(Umbrella="yes").update(Umbrella="yes")["Rain"]["yes"], 3)
    0.883
    """

    __slots__ = ("_log_likelihood", "_model", "_slice_count", "_states")
    _model: FilterModel
    _slice_count: int
    _states: list[ComponentState]  # one for each of the model's components
    _log_likelihood: tuple[float, float]  # a sum, and its accumulated rounding error

    @property
    def network(self) -> Any:
        """The BayesianNetwork that this filter was started from."""
        return self._model.network

    @property
    def slice_count(self) -> int:
        """The number of updates so far."""
        return self._slice_count

    def update(self, findings: Mapping[str, object] | None = None, /, **named: object) -> "Filter":
        """Advance by one slice.

        Args:
            findings: The slice's findings by variable name, in the forms that `net.given` accepts.
                A reading that is absent, None or NaN is missing.
            **named: Further findings, as keywords.

        Returns:
            A new filter. This one is unchanged, also after an error.

        Raises:
            EvidenceError: A name or finding is invalid.
            ImpossibleEvidence: The findings have probability zero, given the earlier ones.
            ModelError: The continuous state would depend on the history of an unobserved switch.
            TooLarge: The joint table of the hidden variables to remember exceeds the limits.
        """
        model, count, states, term = self._model, self._slice_count, [], 0.0
        parts = model.split_findings(merge_findings(findings, named))
        for index, (belief, _, _, initial, static_findings) in enumerate(self._states):
            advanced, own_term, copied = model.components[index].advance(
                count, belief, parts[index]
            )
            states.append(ComponentState(advanced, belief, copied, initial, static_findings))
            term += own_term
        updated = object.__new__(type(self))
        updated._model, updated._slice_count, updated._states = model, count + 1, states
        previous, error = self._log_likelihood
        total = previous + term  # with the error of Knuth's TwoSum
        rounded_term = total - previous
        error += (previous - (total - rounded_term)) + (term - rounded_term)
        updated._log_likelihood = total, error
        return updated

    def __getitem__(self, name: str) -> Distribution:
        """Compute one variable's posterior in the latest slice, or that of a static variable.

        Args:
            name: The variable.

        Returns:
            A Distribution, or a Mixture for a Gaussian.

        Raises:
            EvidenceError: `name` is unknown, or is not static and there has been no update.
        """
        model = self._model
        model.variable_index.get_index(name)
        index = model.component_indices[name]
        belief = self._states[index].belief
        posterior = read_belief(model.components[index], belief, self._slice_count, name)
        return self.marginals(name)[name] if posterior is None else posterior

    __iter__ = None  # otherwise Python would iterate by calling __getitem__ with 0, 1, 2...

    def marginals(self, *names: Names) -> Marginals:
        """Compute posteriors given all findings so far.

        Args:
            *names: The variables. The default is all; before the first update, the static ones.

        Returns:
            Each variable's posterior, by name.

        Raises:
            EvidenceError: A name is unknown, or is not static and there has been no update.
        """
        model, index = self._model, self._model.variable_index
        known = model.variables if self._slice_count else model.static
        selected = [name for group in names for name in index.get_names(index.expand(group))]
        if unknown := [name for name in selected if name not in known]:
            raise EvidenceError(
                f"{unknown[0]} has no posterior before the first slice; call update, or"
                " forecast(1) for its prior"
            )
        listed, groups = dict.fromkeys(selected if names else known), defaultdict(list)
        for name in listed:
            groups[model.component_indices[name]].append(name)
        posteriors: dict[str, Distribution] = {}
        for key, group in groups.items():
            component, state = model.components[key], self._states[key]
            posteriors.update(compute_posteriors(component, state, self._slice_count, group))
        return collect_marginals([(model.variables[name], posteriors[name]) for name in listed])

    def log_likelihood(self) -> float:
        """Give the natural logarithm of the probability, or density, of all findings so far.

        Returns:
            log P(findings), including those on static variables.
        """
        return sum(self._log_likelihood)

    def forecast(self, steps: int) -> list[Marginals]:
        """Compute the posteriors of future slices.

        Args:
            steps: The number of slices.

        Returns:
            The marginals of each slice's variables, beginning with the next slice.

        Raises:
            EvidenceError: `steps` is not an integer from 0 to a million variables' worth.
            TooLarge: The query exceeds the limits, as a long forecast of a switching model does.
        """
        model = self._model
        max_steps = max(1, MAX_FORECAST_SIZE // len(model.temporal))
        if (
            not isinstance(steps, Integral)
            or isinstance(steps, bool)
            or not 0 <= steps <= max_steps
        ):
            raise EvidenceError(f"steps must be an integer from 0 to {max_steps:,}, got {steps!r}")
        if not steps:
            return []
        posteriors: dict[tuple[str, int], Distribution] = {}
        for component, state in zip(model.components, self._states, strict=True):
            posteriors.update(iter_forecast(component, state.belief, self._slice_count, int(steps)))
        return [
            collect_marginals(
                [(model.variables[name], posteriors[name, step]) for name in model.temporal]
            )
            for step in range(steps)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The "slice_count", the "log_likelihood" and the "marginals".
        """
        summary = {"slice_count": self._slice_count, "log_likelihood": self.log_likelihood()}
        return {**summary, "marginals": self.marginals().to_dict()}

    def _build_table(self, max_rows: float) -> DisplayTable:
        table = self.marginals()._build_table(max_rows)  # noqa: SLF001
        summary = (
            f"after {format_quantity(self._slice_count, 'slice')},"
            f" log-likelihood {format_number(self.log_likelihood())}"
        )
        return DisplayTable(
            table.header, table.rows, "; ".join(filter(None, (table.note, summary)))
        )

    def _get_state(self) -> State:
        return {
            "network": self.network,
            "slice_count": self._slice_count,
            "log_likelihood": self._log_likelihood,
            "components": [
                {
                    field: value._asdict() if field in _BELIEF_FIELDS else value
                    for field, value in state._asdict().items()
                }
                for state in self._states
            ],
        }

    def _set_state(self, state: State) -> None:
        self._states = [
            ComponentState(**fields | {key: Belief(**fields[key]) for key in _BELIEF_FIELDS})
            for fields in state["components"]
        ]
        self._model = get_filter_model(state["network"])
        self._slice_count, self._log_likelihood = state["slice_count"], state["log_likelihood"]


def get_filter_model(network: Any) -> FilterModel:
    """The network's model, which is built on first use and then cached."""
    return network._filter_model  # type: ignore[no-any-return]  # noqa: SLF001


def start_filter(model: FilterModel, findings: Mapping[str, object]) -> Filter:
    states, log_likelihood = [], 0.0
    for component, part in zip(model.components, model.split_findings(findings), strict=True):
        belief, term, copied = component.advance(STATIC_SLICE, Belief(), part)
        states.append(ComponentState(belief, belief, copied, belief, copied))
        log_likelihood += term
    state = Filter()
    state._model, state._slice_count, state._states = model, 0, states  # noqa: SLF001
    state._log_likelihood = log_likelihood, 0.0  # noqa: SLF001
    return state
