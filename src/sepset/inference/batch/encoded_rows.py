"""Many cases at once, as integer codes."""

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.api import (
    OUTLIER_LOG_WEIGHT,
    UNOBSERVED,
    ChunkWeights,
    EvidenceBatch,
    Potential,
    SoftFactor,
    gaussian,
)
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence import Evidence
from sepset.inference.evidence_parsing import SoftFinding
from sepset.inference.gaussian_evidence import GaussianEvidence, make_outlier_error
from sepset.runtime.array_types import Array

MISSING = UNOBSERVED


class EncodedRows(NamedTuple):
    """Data rows for one network. The last axis of each array is the data row.

    Attributes:
        states: int32, (variables, rows), in the network's order. A Gaussian's are all MISSING.
        continuous_values: float64, (Gaussians, rows), in the network's order; NaN if missing.
        soft_evidence: Log-likelihoods of shape (states, rows), by the index of a discrete variable.
            They are all 0 in a row without soft evidence; in any other row, the state is MISSING.
    """

    states: Array
    continuous_values: Array
    soft_evidence: Mapping[int, Array] = {}

    @classmethod
    def concatenate(cls, chunks: Sequence["EncodedRows"]) -> "EncodedRows":
        """Concatenate complete rows, which have no soft evidence."""
        assert not any(chunk.soft_evidence for chunk in chunks)
        states = np.concatenate([chunk.states for chunk in chunks], axis=1)
        return cls(states, np.concatenate([chunk.continuous_values for chunk in chunks], axis=1))

    @property
    def row_count(self) -> int:
        return int(self.states.shape[1])

    def take(self, selection: slice | Array) -> "EncodedRows":
        """The rows that a slice, a mask or an array of indices selects."""
        states, continuous_values, *log_likelihoods = (
            np.ascontiguousarray(array[:, selection])
            for array in (self.states, self.continuous_values, *self.soft_evidence.values())
        )
        selected = zip(self.soft_evidence, log_likelihoods, strict=True)
        soft_evidence = {index: logs for index, logs in selected if logs.any()}
        return EncodedRows(states, continuous_values, soft_evidence)


class EncodedBatch(EvidenceBatch):
    """Encoded rows as the engine takes them. A Gaussian in `targets` always has a soft factor."""

    def __init__(
        self, encoding: EncodedNetwork, rows: EncodedRows, targets: Sequence[int] = ()
    ) -> None:
        assert has_only_leaves(encoding)
        self.encoding, self.rows = encoding, rows
        self.graph, self.states, self.soft_factors = encoding.graph, rows.states, {}
        target_set, offset = set(targets), 0
        for index, leaf in encoding.gaussian_leaves.items():
            mask = ~np.isnan(rows.continuous_values[leaf.array_row])
            if index in target_set or mask.any():
                entries = slice(offset, offset := offset + leaf.node.mean.size)
                self.soft_factors[index] = SoftFactor(
                    leaf.density_scope, leaf.mixture_scope, entries, mask, is_continuous=True
                )
        self._tied_leaves = [*encoding.group_tied_leaves(self.soft_factors)]
        for index, logs in rows.soft_evidence.items():
            entries = slice(offset, offset := offset + len(logs))
            self.soft_factors[index] = SoftFactor(
                [index], [index], entries, np.asarray(logs.any(axis=0)), is_continuous=False
            )

    def with_encoding(self, encoding: EncodedNetwork) -> "EncodedBatch":
        """The same rows for a network that differs only in its parameter values."""
        evidence_rows = copy.copy(self)
        evidence_rows.encoding, evidence_rows.graph = encoding, encoding.graph
        return evidence_rows

    def compute_weights(self, chunk: slice) -> ChunkWeights:
        row_count, leaves = chunk.stop - chunk.start, self.encoding.gaussian_leaves
        log_weights, log_offsets = np.zeros((self.soft_entry_count, row_count)), np.zeros(row_count)
        for indices in self._tied_leaves:
            node = leaves[indices[0]].node
            values = self.rows.continuous_values[[leaves[key].array_row for key in indices], chunk]
            is_present = ~np.isnan(values)
            offsets, tables = np.zeros(values.shape), np.zeros((*values.shape, node.mean.size))
            offsets[is_present], tables[is_present] = gaussian.compute_leaf_densities(
                values[is_present], node.mean.reshape(1, -1), node.sd.reshape(1, -1)
            )
            for leaf, row in np.argwhere(np.isnan(offsets))[:1].tolist():
                raise make_outlier_error(self.encoding, indices[leaf], values[leaf, row])
            log_weights[self.list_entry_indices(indices)] = tables.transpose(0, 2, 1)
            log_offsets += offsets.sum(axis=0)
        has_outliers = log_weights.min(initial=0.0) < OUTLIER_LOG_WEIGHT
        for index, logs in self.rows.soft_evidence.items():
            maxima = logs[:, chunk].max(axis=0)
            log_weights[self.soft_factors[index].entries] = logs[:, chunk] - maxima
            log_offsets += maxima
        return ChunkWeights(log_weights, log_offsets, has_outliers)

    def list_entry_indices(self, variables: Sequence[int]) -> Array:
        """The entries of one or more soft factors of equal size, shaped (variables, entries)."""
        entries = [self.soft_factors[variable].entries for variable in variables]
        starts = np.array([entry.start for entry in entries])
        return np.asarray(starts[:, None] + np.arange(entries[0].stop - entries[0].start))

    def get_evidence(self, row: int) -> Evidence:
        encoding, rows = self.encoding, self.rows
        observed = self.graph.make_unobserved()
        observed[: len(rows.states)] = rows.states[:, row]
        soft = {}
        for index, log_likelihoods in rows.soft_evidence.items():
            if (logs := log_likelihoods[:, row]).any():
                weights = zip(encoding.variables[index].states, np.exp(logs).tolist(), strict=True)
                soft[index] = SoftFinding(dict(weights), Potential((index,), logs))
        if encoding.gaussians is None:
            return Evidence(encoding, observed, soft)
        return GaussianEvidence(encoding, observed, soft, rows.continuous_values[:, row].copy())


def has_point_masses(encoding: EncodedNetwork) -> bool:
    """Whether a Gaussian has an sd of 0, so that likelihoods may not be comparable densities."""
    return encoding.gaussians is not None and encoding.gaussians.has_point_masses


def has_only_leaves(encoding: EncodedNetwork) -> bool:
    """Whether each Gaussian's density is a table over its parents, as `EncodedBatch` requires."""
    model = encoding.gaussians
    return model is None or not (model.is_linked or model.has_point_masses)


def get_evidence_mask(
    encoding: EncodedNetwork, rows: EncodedRows, variables: Sequence[int]
) -> Array:
    """A (variables, rows) mask of the values that have hard, continuous or soft evidence."""
    mask: Array = (rows.states >= 0)[variables]
    for variable_mask, variable in zip(mask, variables, strict=True):
        if leaf := encoding.gaussian_leaves.get(variable):
            variable_mask |= ~np.isnan(rows.continuous_values[leaf.array_row])
        elif variable in rows.soft_evidence:
            variable_mask |= rows.soft_evidence[variable].any(axis=0)
    return mask


def remove_evidence(
    encoding: EncodedNetwork, rows: EncodedRows, variables: Sequence[int]
) -> EncodedRows:
    """A copy of `rows` in which `variables` are missing."""
    states, continuous_values = rows.states.copy(), rows.continuous_values.copy()
    states[variables] = MISSING
    continuous_values[np.isin([*encoding.gaussian_leaves], variables)] = np.nan
    remaining = sorted(rows.soft_evidence.keys() - variables)
    soft_evidence = {index: rows.soft_evidence[index] for index in remaining}
    return EncodedRows(states, continuous_values, soft_evidence)


def map_continuous_indices(encoding: EncodedNetwork) -> dict[int, int]:
    """Each Gaussian's index in `continuous_values`, by its variable index."""
    variables = encoding.gaussians.variables.tolist() if encoding.gaussians else []
    return {index: array_row for array_row, index in enumerate(variables)}
