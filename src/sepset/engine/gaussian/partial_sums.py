"""Splits a node with very many parents into a chain of noiseless partial sums.

Its equation would otherwise join all those parents in one clique.
"""

from typing import NamedTuple

import numpy as np

from sepset.engine.factor_graph import accumulate_offsets, concatenate_ranges
from sepset.engine.gaussian.model import GaussianModel
from sepset.engine.kernels.linear.records import FIRST_WEIGHT
from sepset.runtime.array_types import Array

_TERMS_PER_SUM = 4
_ZERO, _ONE = -2, -1  # indices of the two constants that follow the parameters


class PartialSums(NamedTuple):
    """A model with auxiliary nodes after the original ones."""

    model: GaussianModel  # for its arcs; the parameters come from `pad_inputs`
    owner_rows: Array  # for each auxiliary node, the row of the node that it is a part of
    sources: Array  # the index of each added parameter among the original ones

    def pad_inputs(
        self, original: GaussianModel, configurations: Array, values: Array, noise: Array | None
    ) -> tuple[GaussianModel, Array, Array, Array | None]:
        """The arguments of `solve_system`, extended to the auxiliary nodes."""
        added = np.append(original.parameters, [0.0, 1.0])[self.sources]
        model = self.model.with_parameters(np.concatenate([original.parameters, added]))
        count = len(self.owner_rows)
        if noise is not None:  # given the later columns, a partial sum may be random
            seeds = np.ascontiguousarray(noise[:1, :4], np.float64).view(np.uint64).ravel()
            noise = np.hstack(
                [noise, np.random.default_rng(seeds).normal(size=(len(noise), count))]
            )
        values = np.hstack([values, np.full((len(values), count), np.nan)])
        return model, np.hstack([configurations, configurations[:, self.owner_rows]]), values, noise


def split_rows(model: GaussianModel, nodes: Array, rows: Array) -> PartialSums:
    """Give each of `nodes[rows]` its last partial sum as its only parent."""
    arrays = (model.parent_offsets[:-1], model.parent_counts, model.parameter_offsets)
    arc_starts, arc_counts, offsets = ([array.copy()] for array in arrays)
    parents, sources, owner_rows = [model.parents], [], []
    node_count, arc_count = model.node_count, len(model.parents)
    parameter_count = len(model.parameters)

    def add_block(block_parents: Array, block_sources: Array) -> tuple[Array, Array, Array]:
        """Store (nodes, arcs) parents and (nodes, configurations, parameters) sources."""
        nonlocal arc_count, parameter_count
        steps, width = np.arange(len(block_parents)), block_parents.shape[1]
        starts = arc_count + width * steps
        block_offsets = parameter_count + block_sources.size // max(len(steps), 1) * steps
        parents.append(block_parents)
        sources.append(block_sources)
        arc_count += block_parents.size
        parameter_count += block_sources.size
        return starts, np.full(len(steps), width), block_offsets

    for row in rows.tolist():
        node = nodes[row]
        terms = model.parents[model.parent_offsets[node] : model.parent_offsets[node + 1]]
        shape = (model.configuration_counts[node], FIRST_WEIGHT + len(terms))
        indices = model.parameter_offsets[node] + np.arange(shape[0] * shape[1]).reshape(shape)
        first_count = (len(terms) - 1) % _TERMS_PER_SUM + 1
        later_terms = terms[first_count:].reshape(-1, _TERMS_PER_SUM)
        sums = node_count + np.arange(1 + len(later_terms))
        weights = indices[:, FIRST_WEIGHT:]
        later_weights = (
            weights[:, first_count:].reshape(shape[0], -1, _TERMS_PER_SUM).swapaxes(0, 1)
        )
        for block in (
            add_block(
                terms[None, :first_count], _prepend([_ZERO, _ZERO], weights[None, :, :first_count])
            ),
            add_block(
                np.column_stack([sums[:-1], later_terms]),
                _prepend([_ZERO, _ZERO, _ONE], later_weights),
            ),
        ):
            for column, part in zip((arc_starts, arc_counts, offsets), block, strict=True):
                column.append(part)
        own_sources = np.column_stack([indices[:, :FIRST_WEIGHT], np.full(shape[0], _ONE)])
        own = add_block(sums[None, -1:], own_sources[None])
        for column, part in zip((arc_starts, arc_counts, offsets), own, strict=True):
            column[0][node] = part[0]
        owner_rows.append(np.full(len(sums), row))
        node_count += len(sums)

    counts = np.concatenate(arc_counts)
    arcs = concatenate_ranges(np.concatenate(arc_starts), counts)
    expanded = model.with_arcs(
        accumulate_offsets(counts),
        np.concatenate(parents, axis=None)[arcs],
        np.concatenate(offsets),
    )
    return PartialSums(expanded, np.concatenate(owner_rows), np.concatenate(sources, axis=None))


def _prepend(constants: list[int], weights: Array) -> Array:
    return np.dstack([np.broadcast_to(constants, (*weights.shape[:2], len(constants))), weights])
