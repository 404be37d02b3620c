"""Draws the missing Gaussians of rows with complete discrete states, or gives their means."""

from collections.abc import Mapping

import numpy as np

from sepset.engine.api import gaussian
from sepset.errors import EvidenceError
from sepset.model.intervals import Interval
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


class GaussianSampler:
    """Planned for the missing values of `values`, of shape (nodes, rows), and any of its rows.

    Only hidden nodes with an observed descendant need inference. The others are sampled forward.
    """

    def __init__(
        self, model: gaussian.GaussianModel, values: Array, ranges: Mapping[int, Interval] = {}
    ) -> None:
        """`ranges` restrict missing nodes, at most one in each component."""
        self._model, self._nodes, self._system = model, np.arange(model.node_count), None
        self._ranges = ranges
        self._steps: list[tuple[int, slice]] = []
        if not model.is_linked and not ranges:
            return
        is_missing = np.isnan(values)
        is_hidden = np.asarray(is_missing.any(axis=1))
        has_finding = np.asarray(~is_missing.all(axis=1))
        has_finding[[*ranges]] = True
        labels = gaussian.label_components(model, ~is_hidden, has_finding)
        is_solved = (labels >= 0) & (np.bincount(labels + 1)[labels + 1] > 1)
        is_solved[[*ranges]] = True
        if is_solved.any():
            nodes = np.flatnonzero(is_solved)
            self._system = gaussian.plan_system(model, nodes, is_hidden, get_limits())
        offsets, is_forward = model.parent_offsets.tolist(), is_hidden & ~is_solved
        for node in model.order[(is_forward & (model.parent_counts > 0))[model.order]].tolist():
            self._steps.append((node, slice(offsets[node], offsets[node + 1])))

    def fill_values(
        self, states: Array, values: Array, generator: np.random.Generator | None
    ) -> Array:
        """`values` with each NaN replaced by a draw or, with no generator, by its mean."""
        model, noise = self._model, np.zeros(values.shape)
        if generator:
            generator.standard_normal(out=noise)
        configurations = model.find_configurations(self._nodes, states)
        # A configuration's parameters are its mean, its sd and its weights.
        starts = np.multiply(configurations.T, 2 + model.parent_counts[:, None], order="C")
        starts += model.parameter_offsets[:, None]
        if self._ranges:
            values = self._draw_ranges(configurations, values, generator)
        is_missing = np.isnan(values)
        filled: Array = model.parameters[1:].take(starts)
        filled *= noise
        filled += model.parameters.take(starts)
        np.copyto(filled, values, where=~is_missing)
        if self._system:
            nodes = self._system.nodes
            result = gaussian.solve_system(
                model,
                self._system,
                configurations[:, nodes],
                values.T,
                get_limits(),
                noise=noise[nodes].T,  # without noise, the draw is the mean
            )
            filled[nodes] = result.draws.T
        with np.errstate(over="ignore", invalid="ignore"):
            for node, arcs in self._steps:
                weights = model.parameters[starts[node] + 2 + np.c_[: arcs.stop - arcs.start]]
                terms = weights * filled[model.parents[arcs]]
                filled[node] += terms.sum(axis=0) * is_missing[node]
        if self._steps and not np.isfinite(filled).all():
            raise EvidenceError("a Gaussian's value overflows a double; check the weights")
        return filled

    def _draw_ranges(
        self, configurations: Array, values: Array, generator: np.random.Generator | None
    ) -> Array:
        """`values` with a draw from its truncated normal posterior for each node with a range."""
        from scipy.stats import truncnorm  # slow to import

        assert self._system
        nodes, values = self._system.nodes, values.copy()
        result = gaussian.solve_system(
            self._model,
            self._system,
            configurations[:, nodes],
            values.T,
            get_limits(),
            moments=True,
        )
        for node, (lower, upper, *_) in self._ranges.items():
            column = nodes.searchsorted(node)
            means, sds = result.means[:, column], result.sds[:, column]
            bounds = (np.array([[lower], [upper]]) - means) / np.where(sds > 0, sds, 1.0)
            scores = truncnorm.rvs(*bounds, size=len(means), random_state=generator)
            values[node] = np.clip(means + sds * scores, lower, upper)
        return values
