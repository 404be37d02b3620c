"""The continuous part of a step: a bank of square-root Kalman filters, as one linear system."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from sepset.engine.api import UNOBSERVED, gaussian
from sepset.errors import EvidenceError, ModelError
from sepset.inference.filtering.belief import Belief
from sepset.inference.filtering.window import Window
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.formatting import format_list


class GaussianStep:
    """Depends on which variables are observed, and on the discrete ones' states.

    Attributes:
        bank: The hidden discrete variables that the next belief's Gaussians depend on.
        scope: Those, followed by the others that the density of the readings depends on.
    """

    def __init__(
        self,
        window: Window,
        states: Sequence[int],
        valued: Collection[int],
        ranged: Collection[int],
        kept: Sequence[int],
        kept_discrete: Sequence[int],
    ) -> None:
        """The last four are variables: with a value, with a range, and those to remember."""
        self._window, self._states = window, states
        assert window.encoding.gaussians is not None
        self._model = model = window.encoding.gaussians
        self._variables = variables = model.variables.tolist()
        self._is_observed = np.array([variable in valued for variable in variables])
        self._kept = model.get_nodes([variable for variable in kept if variable not in valued])
        is_required = np.array([variable in ranged for variable in variables])
        is_required[self._kept] = True
        labels = gaussian.label_components(model, self._is_observed, is_required)
        # The density of a remembered value was counted in its own slice.
        labels[self._is_observed & (model.variables < window.memory_count)] = -1
        self._active = np.flatnonzero(labels >= 0)
        self._carried = np.flatnonzero(np.isin(labels, labels[self._kept]))
        if carried_ranges := [index for index in ranged if model.get_nodes(index) in self._carried]:
            raise EvidenceError(
                f"a range for {format_list(window.variables[index] for index in carried_ranges)}"
                " would make the filter's state non-Gaussian, so it cannot be filtered exactly;"
                " give a number, or leave the reading out"
            )
        switches = self._list_hidden_parents(self._carried)
        if lost := sorted(switches.difference(kept_discrete)):
            raise _make_switching_error([window.variables[index] for index in lost])
        self.bank = [index for index in kept_discrete if index in switches]
        self.scope = self.bank + sorted(self._list_hidden_parents(self._active) - switches)

    def plan(self, *, with_densities: bool) -> None:
        """Without densities, the system has only what the next belief needs."""
        model, window, limits = self._model, self._window, get_limits()
        nodes, scope = (self._active, self.scope) if with_densities else (self._carried, self.bank)
        shape = [len(window.scope[index].states) for index in scope]
        lane_count = math.prod(shape)
        limits.check(8.0 * lane_count * len(window.scope), lane_count * len(nodes))
        states = np.array(self._states).clip(0)[:, None].repeat(lane_count, axis=1)
        states[scope] = np.indices(shape).reshape(len(shape), lane_count)
        self._lane_step = math.prod(shape[len(self.bank) :])
        self._system = None
        if len(nodes):
            self._configurations = model.find_configurations(nodes, states)
            self._system = gaussian.plan_system(model, nodes, ~self._is_observed, limits)
        self._rows = np.searchsorted(nodes, self._kept)

    def run(
        self, belief: Belief, values: dict[int, float]
    ) -> tuple[Array, Array, Array, Array] | None:
        """Each lane's log density and point count, and the next belief's means and loadings."""
        if self._system is None:
            return None
        model = self._window.build_gaussians(belief)
        row = np.array([[values.get(variable, math.nan) for variable in self._variables]])
        joint = self._rows if len(self._rows) else None
        result = gaussian.solve_system(
            model, self._system, self._configurations, row, get_limits(), joint=joint
        )
        means = result.means[:: self._lane_step].take(self._rows, axis=1)
        loadings = result.loadings[:: self._lane_step]
        return result.log_densities[:, 0], result.point_counts, means, loadings

    def _list_hidden_parents(self, nodes: Array) -> set[int]:
        parents = self._model.discrete_parents[self._model.list_discrete_arcs(nodes)[0]]
        return {parent for parent in parents.tolist() if self._states[parent] == UNOBSERVED}


def _make_switching_error(names: list[str]) -> ModelError:
    return ModelError(
        f"this switching model cannot be filtered exactly: its continuous state depends on"
        f" {format_list(names)}, which is unobserved and changes with time, so the number of"
        " mixture components would multiply with every slice. Observe it in every slice, make it"
        " a static node, or use `given` on a short sequence"
    )
