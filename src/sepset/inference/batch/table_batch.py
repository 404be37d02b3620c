"""Rows whose continuous findings are already reduced to tables over discrete variables."""

from collections.abc import Mapping, Sequence

import numpy as np

from sepset.engine.api import (
    UNOBSERVED,
    ChunkWeights,
    EvidenceBatch,
    FactorGraph,
    Potential,
    RetractableEvidence,
    SoftFactor,
)
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.runtime.array_types import Array


class TableBatch(EvidenceBatch):
    """The discrete findings of `rows`, and a factor for each of `scopes`.

    `scopes` are keyed by the index of a Gaussian. `log_tables` has their entries in that order on
    its first axis, and the rows on its second. `log_offsets` is added to each row's log-likelihood.
    """

    def __init__(
        self,
        graph: FactorGraph,
        rows: EncodedRows,
        scopes: Mapping[int, Sequence[int]],
        log_tables: Array,
        log_offsets: Array,
    ) -> None:
        self.graph, self.states, self.soft_factors = graph, rows.states, {}
        all_rows, offset = np.ones(rows.row_count, np.bool_), 0
        for index, scope in scopes.items():
            entries = slice(offset, offset := offset + int(graph.cardinalities[[*scope]].prod()))
            self.soft_factors[index] = SoftFactor(scope, scope, entries, all_rows, True)
        for index, logs in rows.soft_evidence.items():
            entries = slice(offset, offset := offset + len(logs))
            is_present = np.asarray(logs.any(axis=0))
            self.soft_factors[index] = SoftFactor([index], [index], entries, is_present, False)
        self._log_weights = np.concatenate([log_tables, *rows.soft_evidence.values()])
        self.log_offsets = log_offsets.copy()
        for factor in self.soft_factors.values():
            table = self._log_weights[factor.entries]
            maxima = table.max(axis=0)
            self.log_offsets += maxima
            table[:, maxima == -np.inf] = 0.0  # the offset alone makes the row impossible
            table -= np.where(maxima == -np.inf, 0.0, maxima)

    def compute_weights(self, chunk: slice) -> ChunkWeights:
        log_weights = np.array(self._log_weights[:, chunk], order="C")
        return ChunkWeights(log_weights, self.log_offsets[chunk], has_outliers=False)

    def get_evidence(self, row: int) -> RetractableEvidence:
        graph, log_weights = self.graph, self._log_weights[:, row].copy()
        observed = graph.make_unobserved()
        observed[: len(self.states)] = self.states[:, row]
        factors = {
            index: Potential(scope, log_weights[entries].reshape(graph.cardinalities[[*scope]]))
            for index, (scope, _, entries, is_present, _) in self.soft_factors.items()
            if is_present[row]
        }
        return _TableEvidence(graph, observed, factors, float(self.log_offsets[row]))


class _TableEvidence(RetractableEvidence):
    def __init__(
        self, graph: FactorGraph, observed: Array, factors: dict[int, Potential], log_offset: float
    ) -> None:
        super().__init__(graph, observed, [*factors.values()])
        self._factors, self.log_offset = factors, log_offset

    @property
    def soft_variables(self) -> list[int]:
        return [*self._factors]

    @property
    def has_outliers(self) -> bool:
        return False

    def without_variables(self, indices: list[int]) -> "_TableEvidence":
        observed, removed = self.observed.copy(), set(indices)
        observed[indices] = UNOBSERVED
        factors = {index: item for index, item in self._factors.items() if index not in removed}
        return _TableEvidence(self.graph, observed, factors, self.log_offset)
