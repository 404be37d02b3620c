"""Likelihoods, posteriors and imputations for every slice of many sequences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sepset.engine.api import chains
from sepset.inference.batch.encoded_rows import MISSING
from sepset.inference.batch.sampling import complete_rows
from sepset.inference.batch.scoring import Scores, score_held_out, score_rows
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.sequences.batch import (
    SequenceBatch,
    allocate_columns,
    fill_columns,
    find_chain,
)
from sepset.inference.sequences.findings import make_missing
from sepset.inference.sequences.model import SequenceModel
from sepset.inference.sequences.posteriors import SmoothedSequence
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


def score_sequences(
    network: Any,
    model: SequenceModel,
    batch: SequenceBatch,
    targets: Sequence[int] = (),
    *,
    leave_one_out: bool = False,
) -> Scores:
    """As `score_held_out` or `score_rows`, with columns as `targets` and a result for each slice.

    Every slice has the log-likelihood of its whole sequence.
    """
    variables, count = [model.variables[target] for target in targets], batch.slice_count
    posteriors = [np.empty((len(variable.states) or 2, count)) for variable in variables]
    log_likelihoods = _score_chain(
        model, batch, dict(zip(targets, posteriors, strict=True)), leave_one_out
    )
    if log_likelihoods is None:
        log_likelihoods = np.empty(len(batch.lengths))
        for group in batch.group_by_length(network, model):
            instances = [group.unrolled.indices[target].tolist() for target in targets]
            scores = (score_rows if leave_one_out else score_held_out)(
                _get_encoding(group.unrolled.network),
                group.gather_rows(batch.findings),
                [index for indices in instances for index in indices],
            )
            log_likelihoods[group.members], start = scores.log_likelihoods, 0
            for posterior, indices in zip(posteriors, instances, strict=True):
                parts = scores.posteriors[start : (start := start + len(indices))]
                posterior[:, group.slices] = np.stack(parts, axis=1)
    log_likelihoods = log_likelihoods.repeat(batch.lengths)
    modes, impossible = (
        np.full((len(targets), count), MISSING, np.int32),
        log_likelihoods == -np.inf,
    )
    for variable, posterior, mode in zip(variables, posteriors, modes, strict=True):
        posterior[:, impossible] = np.nan
        if variable.is_discrete:
            mode[:] = np.where(impossible, MISSING, posterior.argmax(axis=0))
    return Scores(log_likelihoods, posteriors, modes)


def complete_sequences(network: Any, model: SequenceModel, batch: SequenceBatch) -> list[Array]:
    """Every column, with each sequence's missing values imputed as by `complete_rows`."""
    columns = allocate_columns(model, batch.slice_count)
    if not _complete_chain(model, batch, columns):
        for group in batch.group_by_length(network, model):
            encoding = _get_encoding(group.unrolled.network)
            group.scatter_rows(complete_rows(encoding, group.gather_rows(batch.findings)), columns)
    return columns


def _score_chain(
    model: SequenceModel, batch: SequenceBatch, posteriors: dict[int, Array], leave_one_out: bool
) -> Array | None:
    """Fill `posteriors` and return the log-likelihoods, or None if that needs unrolling."""
    if (chain := find_chain(model, batch.findings)) is None:
        return None
    observed = [target for target in posteriors if target in batch.findings]
    # Each pass has its targets, and the one whose own finding a slice's posterior ignores.
    passes: list[tuple[list[int], int | None]] = []
    if leave_one_out:
        passes = [([target], target) for target in observed]
    if together := [target for target in posteriors if not leave_one_out or target not in observed]:
        passes.append((together, None))
    log_likelihoods, limits = np.empty(len(batch.lengths)), get_limits()
    for members, slices, group in batch.split(chain.layout.state_count):
        run = held_out_run = chains.ChainRun(chain, group.sequences, limits)
        if observed and not leave_one_out:
            kept = {key: values for key, values in group.findings.items() if key not in observed}
            held_out_run = chains.ChainRun(chain, group.sequences._replace(findings=kept), limits)
        for targets, held_out in passes:
            log_likelihoods[members], states = held_out_run.compute_posteriors(held_out)
            smoothed = SmoothedSequence(model, chain, group.sequences, states)
            for target in targets:
                values = smoothed.compute_column(target, applies_findings=False)
                if not model.is_temporal[target]:
                    values = values[group.starts].repeat(group.lengths, axis=0)
                posteriors[target][:, slices] = values.T
        if not passes or held_out_run is not run:
            log_likelihoods[members] = run.compute_log_likelihoods()
        if not (run.is_precise and held_out_run.is_precise):
            return None
    return log_likelihoods


def _complete_chain(model: SequenceModel, batch: SequenceBatch, columns: list[Array]) -> bool:
    """Fill `columns`, or return False if that needs unrolling."""
    if (chain := find_chain(model, batch.findings)) is None:
        return False
    for _, slices, group in batch.split(chain.layout.state_count):
        run = chains.ChainRun(chain, group.sequences, get_limits())
        log_joints, path = run.find_best_paths()
        if not run.is_precise:
            return False
        impossible = (log_joints == -np.inf).repeat(group.lengths).nonzero()[0]
        for column, values in enumerate(fill_columns(model, run, group, path, None)):
            given = group.findings.get(column)
            if given is not None and not model.is_temporal[column]:
                given = given[group.starts].repeat(group.lengths)
            values[impossible] = (
                make_missing(model.variables[column], ()) if given is None else given[impossible]
            )
            columns[column][slices] = values
    return True


def _get_encoding(network: Any) -> EncodedNetwork:
    return network._empty_evidence.encoding  # type: ignore[no-any-return]  # noqa: SLF001
