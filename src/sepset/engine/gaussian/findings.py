"""Findings on Gaussians, and the components into which they divide the model."""

from collections.abc import Iterator, Mapping

import numpy as np

from sepset.engine.gaussian.model import GaussianModel, label_required
from sepset.model.intervals import Interval
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property


class GaussianFindings:
    """Immutable. A node is *linked* if it has an unobserved continuous parent.

    Attributes:
        values: By node; NaN if unobserved.
        ranges: By node. These nodes are unobserved, and no two are in one component.
    """

    def __init__(self, model: GaussianModel, values: Array, ranges: Mapping[int, Interval]) -> None:
        self.model, self.values, self.ranges = model, values, ranges
        self.is_hidden = np.isnan(values)
        self.is_observed = self.has_finding = ~self.is_hidden
        if ranges:
            self.has_finding = self.is_observed.copy()
            self.has_finding[[*ranges]] = True

    @lazy_property
    def is_linked(self) -> Array:
        model = self.model
        if not model.is_linked:
            return np.zeros(model.node_count, np.bool_)
        is_hidden = np.append(self.is_hidden[model.parents], False)
        has_hidden = np.logical_or.reduceat(is_hidden, model.parent_offsets[:-1])
        return np.asarray(has_hidden & (model.parent_counts > 0))

    @lazy_property
    def labels(self) -> Array:
        """The components of the linked findings and their unobserved ancestors; -1 for the rest."""
        return self.label_ancestors(self.has_finding & self.is_linked)

    def label_ancestors(self, is_required: Array) -> Array:
        """The components of these nodes and their unobserved ancestors; -1 for the rest."""
        if not self.model.is_linked or not is_required.any():
            return np.where(is_required, is_required.cumsum() - 1, -1)
        return label_required(self.model, self.is_observed, is_required)

    def find_dependent_ranges(self) -> tuple[int, int] | None:
        """Two nodes with a range in one component, whose joint probability has no closed form."""
        first_nodes: dict[int, int] = {}
        for node in filter(self.is_linked.__getitem__, sorted(self.ranges)):
            if (first := first_nodes.setdefault(self.labels[node], node)) != node:
                return first, node
        return None


def group_by_size(model: GaussianModel, mask: Array) -> Iterator[Array]:
    """The nodes of `mask`, in groups with equally many configurations."""
    nodes = mask.nonzero()[0]
    while len(nodes):
        counts = model.configuration_counts[nodes]
        is_member = counts == counts[0]
        yield nodes[is_member]
        nodes = nodes[~is_member]
