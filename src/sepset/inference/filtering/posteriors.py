"""The posteriors of one component's variables, from its beliefs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sepset.engine.api import UNOBSERVED, Potential
from sepset.inference.filtering.belief import Belief, exponentiate_logs
from sepset.inference.filtering.component import STATIC_SLICE, Component
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.marginals import Marginals
from sepset.inference.results.mixture_table import name_components
from sepset.model.time_structure import SliceParent
from sepset.support.immutable import make_read_only


class ComponentState(NamedTuple):
    """What a filter keeps for one component."""

    belief: Belief
    previous: Belief  # before the latest slice
    findings: dict[str, object]  # of the latest slice
    initial: Belief  # before the first slice
    static_findings: dict[str, object]


def compute_posteriors(
    component: Component, state: ComponentState, slice_count: int, names: list[str]
) -> Mapping[str, Distribution]:
    read = {name: read_belief(component, state.belief, slice_count, name) for name in names}
    posteriors = {name: posterior for name, posterior in read.items() if posterior is not None}
    if slice_count and len(posteriors) < len(read):
        window = component.get_window(slice_count - 1, state.previous)
        pending = [name for name in read if name not in posteriors and (name, 0) in window.indices]
        if pending:
            posteriors.update(window.build_case(state.previous, state.findings).marginals(pending))
    if pending := [name for name in read if name not in posteriors]:
        posteriors.update(_query_static_variables(component, state, pending))
    return posteriors


def read_belief(
    component: Component, belief: Belief, slice_count: int, name: str
) -> Distribution | None:
    """The posterior if `name` is hidden and remembered, which needs no query."""
    memory, variables = component.get_memory(slice_count), component.variables
    slot = SliceParent(name, int(name in component.temporal))
    if (
        slot in memory.discrete
        and belief.states[index := memory.discrete.index(slot)] == UNOBSERVED
    ):
        logs = belief.compute_log_marginal([index])
        return Distribution.from_arrays(variables[name], *exponentiate_logs(logs))
    pairs = zip(memory.continuous, belief.values, strict=True)
    if slot not in (hidden := [item for item, value in pairs if value is None]):
        return None
    bank = tuple([variables[memory.discrete[index].name] for index in belief.bank])
    means, loadings = (array[:, hidden.index(slot)] for array in (belief.means, belief.loadings))
    return Mixture(
        name_components(bank).copy_with(name=name),
        *exponentiate_logs(belief.compute_log_marginal(belief.bank)),
        make_read_only(means.copy()),
        make_read_only(np.hypot.reduce(loadings, axis=1, initial=0.0)),
    )


def iter_forecast(
    component: Component, belief: Belief, slice_count: int, steps: int
) -> Iterator[tuple[tuple[str, int], Distribution]]:
    """The posterior of each temporal variable, keyed by its name and the number of the step."""
    window = component.build_forecast_window(slice_count, belief, steps)
    marginals = window.build_case(belief, {}).marginals(window.variables[window.memory_count :])
    for key, index in window.indices.items():
        if index >= window.memory_count:
            yield key, marginals[window.variables[index]]


def _query_static_variables(
    component: Component, state: ComponentState, names: list[str]
) -> Marginals:
    """The slices enter as a likelihood on the remembered static variables (Jeffrey's rule)."""
    window, initial = component.get_window(STATIC_SLICE, Belief()), state.initial
    slots, indices = component.get_memory(0).discrete, initial.list_hidden()
    # The static slots lead every later memory too.
    logs = state.belief.compute_log_marginal(indices).reshape(initial.log_table.shape)
    ratio = logs - np.where(logs > -np.inf, initial.log_table, 0.0)
    scope = [window.indices[slots[index].name, 0] for index in indices]
    case = window.build_case(Belief(), state.static_findings, Potential(scope, ratio))
    return case.marginals(names)
