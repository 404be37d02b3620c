"""Samples rows from a posterior, and imputes missing values by MPE or by sampling."""

import functools
from collections.abc import Callable, Iterator, Mapping
from numbers import Integral

import numpy as np

from sepset.engine import api as engine
from sepset.errors import OptionError
from sepset.inference.batch.encoded_rows import (
    MISSING,
    EncodedBatch,
    EncodedRows,
    has_only_leaves,
)
from sepset.inference.case import Case
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.gaussian_evidence import GaussianEvidence
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.model.intervals import Interval
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.runtime.parallel import count_threads_within_memory, map_locally

_CHUNK_VALUES, _MIN_CHUNK_ROWS = 2**18, 16
_MAX_ROWS = 1e15


def sample_rows(case: Case, count: int, seed: int | None) -> Iterator[EncodedRows]:
    """Independent samples from the case's posterior, in one or more chunks."""
    evidence, seeds, limits = case.encoded_evidence, make_seed_sequence(seed), get_limits()
    if not isinstance(count, Integral) or isinstance(count, bool) or not 0 <= count <= _MAX_ROWS:
        raise OptionError(
            f"the number of rows must be an integer from 0 to {_MAX_ROWS:.0e}, got {count!r}"
        )
    count = int(count)  # a narrow NumPy integer would overflow
    sampler = engine.build_sampler(evidence, limits)
    if sampler is None:
        raise build_conflict_error(evidence)
    observed_values = np.empty((0, 1))
    ranges: Mapping[int, Interval] = {}
    if isinstance(evidence, GaussianEvidence):
        observed_values, ranges = evidence.values[:, None], evidence.findings.ranges
    impute = _plan_imputation(evidence.encoding, observed_values, ranges)
    chunk_size = max(_MIN_CHUNK_ROWS, _CHUNK_VALUES // max(evidence.graph.variable_count, 1))

    def sample_chunk(first_row: int) -> EncodedRows:
        generator, row_count = _make_generator(seeds, first_row), min(chunk_size, count - first_row)
        states = sampler.draw_samples(generator, row_count)
        return impute(states, observed_values.repeat(row_count, 1), generator)

    first_rows = range(0, max(count, 1), chunk_size)
    memory = sampler.estimate_memory(chunk_size)
    thread_count = count_threads_within_memory(limits, memory, len(first_rows))
    return map_locally(sample_chunk, first_rows, limits, thread_count)


def complete_rows(
    encoding: EncodedNetwork, rows: EncodedRows, seed: int | None = None
) -> EncodedRows:
    """`rows` with missing values imputed. Impossible rows stay as they are.

    Each row gets its most probable explanation, and each Gaussian its mean given that. With a
    `seed`, it gets one sample from its posterior instead.
    """
    seeds = None if seed is None else make_seed_sequence(seed)
    completed = EncodedRows(rows.states.astype(np.int32, order="C"), rows.continuous_values.copy())
    mask = encoding.discrete_mask
    targets = np.flatnonzero(
        mask | encoding.graph.make_mask(encoding.list_determined_auxiliaries(mask))
    )
    impute = _plan_imputation(encoding, rows.continuous_values, {})
    for indices, batch in _iter_batches(encoding, rows):
        # A group's rows may not be consecutive, but no two chunks start at the same row.
        make_generator = (
            None if seeds is None else functools.partial(_make_group_generator, seeds, indices)
        )
        for chunk, states, is_possible, generator in engine.complete_rows(
            batch, targets, make_generator, get_limits()
        ):
            selection = chunk if len(indices) == rows.row_count else indices[chunk]
            imputed = impute(states, rows.continuous_values[:, selection], generator)
            for result, array in zip(completed[:2], imputed[:2], strict=True):
                result[:, selection] = np.where(is_possible, array, result[:, selection])
    return completed


def _iter_batches(
    encoding: EncodedNetwork, rows: EncodedRows
) -> Iterator[tuple[Array, engine.EvidenceBatch]]:
    """The ascending indices of each group of rows, and its problem on the discrete variables."""
    if has_only_leaves(encoding):
        yield np.arange(rows.row_count), EncodedBatch(encoding, rows)
        return
    from sepset.inference.batch.lanes import plan_groups  # rarely needed
    from sepset.inference.batch.solved_rows import SolvedRows

    for group in plan_groups(encoding, rows):
        yield group.indices, SolvedRows(encoding, group).batch


def make_seed_sequence(seed: int | None) -> np.random.SeedSequence:
    if seed is not None and (not isinstance(seed, Integral) or seed < 0):
        raise OptionError(f"seed must be a non-negative integer, got {seed!r}")
    return np.random.SeedSequence(seed)


def _make_generator(seeds: np.random.SeedSequence, first_row: int) -> np.random.Generator:
    """Each chunk has its own stream, so the result does not depend on which thread runs it."""
    return np.random.default_rng(np.random.SeedSequence(seeds.entropy, spawn_key=[first_row]))


def _make_group_generator(
    seeds: np.random.SeedSequence, indices: Array, first_row: int
) -> np.random.Generator:
    return _make_generator(seeds, int(indices[first_row]))


def _plan_imputation(
    encoding: EncodedNetwork, values: Array, ranges: Mapping[int, Interval]
) -> Callable[[Array, Array, np.random.Generator | None], EncodedRows]:
    """A function that makes rows from complete states and a selection of the rows of `values`.

    It replaces each NaN by a sample or, with no generator, by its mean.
    """
    variable_count, model = len(encoding.variables), encoding.gaussians
    if model is None:
        return lambda states, values, _: EncodedRows(states[:variable_count], values)
    from sepset.inference.batch.gaussian_sampling import GaussianSampler  # rarely needed

    sampler = GaussianSampler(model, values, ranges)

    def impute_gaussians(
        states: Array, values: Array, generator: np.random.Generator | None
    ) -> EncodedRows:
        filled = sampler.fill_values(states, values, generator)
        states[model.variables] = MISSING
        return EncodedRows(states[:variable_count], filled)

    return impute_gaussians
