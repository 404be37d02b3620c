"""The "timeline" view: each variable's posterior in every slice, or in every step of a forecast."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.marginals import Marginals
from sepset.model.variable import Variable
from sepset.model.variable_index import name_instance
from sepset.pictures.style import format_figure
from sepset.pictures.timeline_chart import Timeline, TimelinePanel
from sepset.pictures.two_slice import require_time_structure
from sepset.runtime.array_types import Array
from sepset.support.formatting import format_number, format_quantity
from sepset.support.immutable import Floats

MAX_PANELS, MAX_POINTS, MAX_STATES, MAX_NOTES = 12, 250, 6, 6


def build_case_timeline(case: Case) -> Timeline:
    structure = require_time_structure(case.network, "timeline")
    nodes = structure.get_slice(0)
    shown = nodes[:MAX_PANELS]
    timeless = [
        name_instance(template.node.name, indices)
        for template, *_ in (*structure.static, *structure.terminal)
        for indices in np.ndindex(*template.plates.values())
    ]
    names, noted = dict.fromkeys(node.declared_name for node in shown), timeless[:MAX_NOTES]
    marginals = case.marginals([*names, *noted])
    arrays = {name: (marginals.to_array(name), _mark_findings(case, name)) for name in names}
    panels = []
    for node in shown:
        instances = structure.select_instances(node)
        values, is_observed = (array[instances] for array in arrays[node.declared_name])
        panels.append(_build_panel(node.name, node.node.variable, values, is_observed))
    notes = [_summarise(marginals[name]) for name in noted]
    omitted_count = len(nodes) - len(shown) + len(timeless) - len(noted)
    return _build_timeline(structure.plate, 0, structure.slice_count, panels, notes, omitted_count)


def _mark_findings(case: Case, name: str) -> Array:
    """Whether each instance of a plate's node has a finding, with an axis for each plate."""
    from sepset.inference.sequences import findings
    from sepset.inference.sequences.case import SequenceCase

    indices, shape = case.network.variable_index.groups[name]
    if not isinstance(case, SequenceCase):
        return np.isin(indices, case.encoded_evidence.list_variables()).reshape(shape)
    node, arrays = case.model.nodes[name], case.sequences.findings  # this avoids unrolling
    masks = [
        findings.is_observed(arrays[column])
        if column in arrays
        else np.zeros(case.sequences.slice_count, np.bool_)
        for column in node.columns
    ]
    return np.asarray(node.stack_columns(masks))


def build_forecast_timeline(forecast: Sequence[Marginals]) -> Timeline:
    if any(step.keys() != forecast[0].keys() for step in forecast):
        raise EvidenceError("the Marginals of a forecast must all have the same variables")
    panels = []
    for name in itertools.islice(forecast[0], MAX_PANELS):
        posteriors = [step[name] for step in forecast]
        variable = posteriors[0].variable
        if isinstance(posteriors[0], Mixture):
            variable = Variable.make_continuous(name)
            values = np.array([[posterior.mean, posterior.sd] for posterior in posteriors])
        else:
            values = np.array([posterior.array for posterior in posteriors])
        panels.append(_build_panel(name, variable, values, np.zeros(len(forecast), np.bool_)))
    omitted_count = len(forecast[0]) - len(panels)
    return _build_timeline("slices ahead", 1, len(forecast), panels, [], omitted_count)


def _build_timeline(
    axis: str,
    start: int,
    slice_count: int,
    panels: list[TimelinePanel],
    notes: list[str],
    omitted_count: int,
) -> Timeline:
    bin_size = _get_bin_size(slice_count)
    if bin_size > 1:
        notes = [*notes, f"Each step of the curves summarises {bin_size:,} slices."]
    if omitted_count:
        notes = [*notes, f"Omitted: {format_quantity(omitted_count, 'more variable')}."]
    edges = [*range(start, start + slice_count, bin_size), start + slice_count]
    return Timeline(axis, edges, panels, notes)


def _get_bin_size(slice_count: int) -> int:
    return math.ceil(slice_count / MAX_POINTS)


def _build_panel(
    name: str, variable: Variable, values: Floats, is_observed: Array
) -> TimelinePanel:
    """`values` has a row for each slice: the probabilities, or a Gaussian's mean and sd."""
    starts = np.arange(0, len(values), _get_bin_size(len(values)))
    sizes = np.diff(starts, append=len(values))
    averages = np.add.reduceat(values, starts) / sizes[:, None]
    observed = np.logical_or.reduceat(is_observed, starts).tolist()
    if not variable.is_discrete:
        means, sds = values.T
        band = {
            "mean": averages[:, 0].tolist(),
            "lower": np.minimum.reduceat(means - 2 * sds, starts).tolist(),
            "upper": np.maximum.reduceat(means + 2 * sds, starts).tolist(),
        }
        return TimelinePanel(name, "continuous", band, observed)
    series = dict(zip(variable.states, averages.T.tolist(), strict=True))
    if len(series) > MAX_STATES:
        top, rest = np.split(np.argsort(-averages.sum(axis=0), kind="stable"), [MAX_STATES - 1])
        series = {variable.states[state]: averages[:, state].tolist() for state in sorted(top)}
        series[f"({len(rest):,} others)"] = averages[:, rest].sum(axis=1).tolist()
    return TimelinePanel(name, "discrete", series, observed)


def _summarise(posterior: Distribution) -> str:
    """A variable outside the plate: its mean and sd, or its most probable state."""
    if isinstance(posterior, Mixture):
        return (
            f"{posterior.name}: {format_figure(posterior.mean)} ± {format_figure(posterior.sd, 3)}"
        )
    state = posterior.states[int(posterior.array.argmax())]
    return f"P({posterior.name} = {state}) = {format_number(posterior[state], digits=4)}"
