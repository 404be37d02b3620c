"""The E step of the Baum-Welch algorithm (Baum, Petrie, Soules and Weiss, 1970)."""

from typing import NamedTuple

import numpy as np

from sepset.engine.chains.findings import ENTRY_SECONDS, count_phases, list_table_rows
from sepset.engine.chains.layout import Axis
from sepset.engine.chains.passes import ChainRun
from sepset.engine.kernels.chains.emissions import add_deviations, add_rows
from sepset.runtime.array_types import Array
from sepset.runtime.jit import select_kernel

_MAX_MOMENT_PASSES, _MIN_RESIDUAL_FRACTION = 3, 0.01


class ChainStatistics(NamedTuple):
    """Expected statistics, with a parameter index for each family and phase that has any."""

    log_likelihoods: Array  # of each sequence
    counts: list[tuple[int, Array]]  # each in the shape of the CPT
    moments: list[tuple[int, Array]]  # by component: weights, means and sums of squared deviations


def compute_statistics(run: ChainRun, slice_weights: Array) -> ChainStatistics:
    """A leaf's missing values are not counted. `slice_weights` are at most 1."""
    layout = run.chain.layout
    log_likelihoods, posteriors, transitions = run.count_transitions(slice_weights)
    statistics = ChainStatistics(log_likelihoods, [], [])

    def add_counts(variables: list[int], slice_index: int, counts: Array, axes: list[Axis]) -> None:
        for variable in variables:
            parents, parameter_index = layout.variables[variable].get_family(slice_index)
            kept = [*map(axes.index, [*parents, (variable, 0)])]
            statistics.counts.append((parameter_index, np.einsum(counts, range(len(axes)), kept)))

    initial = posteriors[run.sequences.starts].sum(axis=0).reshape(layout.state_shape)
    add_counts(layout.inner_variables, 0, initial, layout.state_axes)
    shape = layout.get_shape(layout.transition_axes)
    for phase, counts in enumerate(transitions.reshape(-1, *shape), start=1):
        add_counts(layout.temporal_variables, phase, counts, layout.transition_axes)
    for leaf in filter(run.sequences.findings.__contains__, layout.leaves):
        if layout.variables[leaf].cardinality:
            statistics.counts.extend(_count_leaf(run, leaf, posteriors))
        else:
            statistics.moments.extend(_compute_leaf_moments(run, leaf, posteriors))
    return statistics


def _count_leaf(run: ChainRun, leaf: int, posteriors: Array) -> list[tuple[int, Array]]:
    chain, (slice_indices, findings, _) = run.chain, run.sequences
    variable, phase_count = chain.layout.variables[leaf], count_phases(chain, leaf)
    totals = np.zeros((phase_count * (variable.cardinality + 1), posteriors.shape[1]))
    run_kernel = select_kernel(add_rows, ENTRY_SECONDS * posteriors.size)
    for chunk in run.iter_chunks():
        rows = list_table_rows(chain, leaf, slice_indices[chunk], findings[leaf][chunk])
        run_kernel(totals, rows, posteriors[chunk])
    counts, axes = [], chain.layout.state_axes
    shape = (phase_count, variable.cardinality + 1, *chain.layout.state_shape)
    for (parents, parameter_index), table in zip(
        variable.families, totals.reshape(shape), strict=False
    ):
        kept = [*map(axes.index, parents), len(axes)]
        counts.append((parameter_index, np.einsum(table[1:], [len(axes), *range(len(axes))], kept)))
    return counts


def _compute_leaf_moments(run: ChainRun, leaf: int, posteriors: Array) -> list[tuple[int, Array]]:
    """Sums deviations from the present means, and again from the new ones if they cancel."""
    chain, (slice_indices, findings, _) = run.chain, run.sequences
    families = chain.layout.variables[leaf].families
    conditionals = [chain.get_conditional(leaf, phase) for phase in range(len(families))]
    means = [parameters[0] for parameters, _ in conditionals]
    run_kernel = select_kernel(add_deviations, ENTRY_SECONDS * posteriors.size)
    for _ in range(_MAX_MOMENT_PASSES):
        centres = np.array([means[phase][rows] for phase, (_, rows) in enumerate(conditionals)])
        sums = np.zeros((3 * len(families), posteriors.shape[1]))
        for chunk in run.iter_chunks():
            run_kernel(
                sums, centres, slice_indices[chunk], findings[leaf][chunk], posteriors[chunk]
            )
        moments, has_cancelled = [], False
        for phase, (_, rows) in enumerate(conditionals):
            weights, deviations, squares = (np.bincount(rows, row) for row in sums[3 * phase :][:3])
            shifts = deviations / np.where(weights > 0, weights, 1.0)
            means[phase], residuals = (
                means[phase] + shifts,
                np.maximum(squares - shifts * deviations, 0.0),
            )
            has_cancelled |= bool((residuals < _MIN_RESIDUAL_FRACTION * squares).any())
            moments.append(
                (families[phase].parameter_index, np.array([weights, means[phase], residuals]))
            )
        if not has_cancelled:
            break
    return moments
