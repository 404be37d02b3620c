"""Combines the solved lanes of a group of rows with inference on the discrete variables."""

from collections.abc import Iterable, Iterator

import numpy as np

from sepset.engine import api as engine
from sepset.errors import EvidenceError
from sepset.inference.batch.lanes import RowGroup, SolvedBlock, get_model
from sepset.inference.batch.table_batch import TableBatch
from sepset.inference.encoding import EncodedNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits

_LOG_WEIGHT_PER_POINT_MASS = 1e4  # exceeds the log ratio of any two discrete probabilities in use


class SolvedRows:
    """`batch` is the discrete problem that remains once the Gaussians are integrated out."""

    def __init__(self, encoding: EncodedNetwork, group: RowGroup, **outputs: bool) -> None:
        """`outputs` are the flags of `solve_system`."""
        self._encoding, self._rows, model = encoding, group.rows, get_model(encoding)
        self.blocks = [block.solve(model, group.rows, **outputs) for block in group.blocks]
        self._scopes: dict[int, tuple[int, ...]] = {}
        self._log_offsets = np.zeros(group.rows.row_count)
        for block, *_, result in self.blocks:
            if block.scopes[0]:
                nodes = block.nodes[np.unique(block.labels, return_index=True)[1]]
                self._scopes.update(zip(model.variables[nodes].tolist(), block.scopes, strict=True))
            else:
                self._log_offsets = result.log_densities[:, 0]
        log_tables = self._tabulate([solved.result.log_densities for solved in self.blocks])
        if model.has_point_masses:
            self._keep_point_masses(log_tables)
        self.batch = self._build_batch(log_tables)

    @property
    def has_scopes(self) -> bool:
        return bool(self._scopes)

    def infer_scopes(self) -> tuple[Array, Array]:
        """Each row's log-likelihood, and the (entries, rows) posteriors of the scopes."""
        return _infer_scopes(self.batch)

    def iter_lane_weights(self, posteriors: Array) -> Iterator[tuple[SolvedBlock, Array]]:
        """Each block with its (lanes, labels) posterior probabilities."""
        offset = 0
        for solved in self.blocks:
            block = solved.block
            if not block.scopes[0]:
                yield solved, np.ones((len(solved.rows), 1))
                continue
            tables = posteriors[offset : (offset := offset + len(block.scopes) * block.entry_count)]
            tables = tables.reshape(len(block.scopes), block.entry_count, -1)
            yield solved, tables[:, solved.entries, solved.rows].T

    def _tabulate(self, lane_values: list[Array]) -> Array:
        """The (entries, rows) array of each block's (lanes, labels) values; -inf without a lane."""
        row_count = self._rows.row_count
        tables = [np.empty((0, row_count))]
        for (block, rows, entries, *_), values in zip(self.blocks, lane_values, strict=True):
            if block.scopes[0]:
                table = np.full((len(block.scopes), block.entry_count, row_count), -np.inf)
                table[:, entries, rows] = values.T
                tables.append(table.reshape(-1, row_count))
        return np.concatenate(tables)

    def _build_batch(self, log_tables: Array) -> TableBatch:
        graph = self._encoding.graph
        return TableBatch(graph, self._rows, self._scopes, log_tables, self._log_offsets)

    def _keep_point_masses(self, log_tables: Array) -> None:
        """Exclude the entries with fewer point masses than some possible assignment has."""
        counts = self._tabulate([solved.result.point_counts for solved in self.blocks])
        blocks = [solved.block for solved in self.blocks if solved.block.scopes[0]]
        sizes = np.array([block.entry_count for block in blocks for _ in block.scopes], np.int64)
        starts = sizes.cumsum() - sizes

        def have_unequal_counts() -> bool:
            possible = np.where(log_tables > -np.inf, counts, np.nan)
            return bool(
                (np.fmin.reduceat(possible, starts) < np.fmax.reduceat(possible, starts)).any()
            )

        if not blocks or not have_unequal_counts():
            return
        log_weights = np.where(log_tables > -np.inf, _LOG_WEIGHT_PER_POINT_MASS * counts, -np.inf)
        log_tables[~(_infer_scopes(self._build_batch(log_weights))[1][: len(counts)] > 0)] = -np.inf
        if have_unequal_counts():
            raise EvidenceError(
                "a row matches several Gaussians with an sd of 0 in discrete states that exclude"
                " each other; give those states a small positive sd"
            )


def collect_chunks(
    batch: TableBatch, chunks: Iterable[engine.ChunkCounts]
) -> tuple[Array, Array, Array]:
    """The log-likelihoods, the soft factors' posteriors and the summed expected counts."""
    log_likelihoods, counts = np.empty(batch.row_count), np.zeros(1)
    posteriors = np.empty((batch.soft_entry_count, batch.row_count))
    for chunk in chunks:
        log_likelihoods[chunk.rows], posteriors[:, chunk.rows] = (
            chunk.log_likelihoods,
            chunk.soft_posteriors,
        )
        counts = counts + chunk.counts
    posteriors[:, log_likelihoods == -np.inf] = 0.0
    return log_likelihoods, posteriors, counts


def _infer_scopes(batch: TableBatch) -> tuple[Array, Array]:
    count_chunks = engine.plan_expected_counts(batch, np.ones(batch.row_count), [], get_limits())
    return collect_chunks(batch, count_chunks(batch))[:2]
