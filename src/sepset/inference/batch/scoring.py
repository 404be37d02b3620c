"""The likelihood of each of many rows, and the posteriors of some variables in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine import api as engine
from sepset.inference.batch.encoded_rows import (
    MISSING,
    EncodedBatch,
    EncodedRows,
    get_evidence_mask,
    has_only_leaves,
    remove_evidence,
)
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.results.moments import compute_mean_and_sd
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


class Scores(NamedTuple):
    """An impossible row has a log-likelihood of -inf, NaN posteriors and MISSING modes."""

    log_likelihoods: Array  # (rows,), of each whole row
    posteriors: list[Array]  # (states, rows) for each target; a Gaussian has its mean and sd
    modes: Array  # (targets, rows): the first most probable state; MISSING for a Gaussian


def score_rows(encoding: EncodedNetwork, rows: EncodedRows, targets: Sequence[int] = ()) -> Scores:
    """Leave-one-out: each target's posterior is given its row without its own value."""
    distinct, leaves = [*dict.fromkeys(map(int, targets))], encoding.gaussian_leaves
    if not has_only_leaves(encoding):
        from sepset.inference.batch.linked_scoring import score_linked_rows  # rarely needed

        return _order_scores(score_linked_rows(encoding, rows, distinct), targets, {})
    moments = {target: np.empty((2, rows.row_count)) for target in distinct if target in leaves}

    def read_mixture(target: int, chunk: slice, weights: Array) -> None:
        node = leaves[target].node
        means, sds = node.mean.reshape(-1, 1), node.sd.reshape(-1, 1)
        moments[target][:, chunk] = compute_mean_and_sd(weights, means, sds)

    evidence_rows = EncodedBatch(encoding, rows, distinct)
    scores = engine.score_rows(evidence_rows, distinct, read_mixture, get_limits())
    return _order_scores(scores, targets, moments)


def _order_scores(
    scores: engine.RowScores, targets: Sequence[int], moments: dict[int, Array]
) -> Scores:
    """One entry for each of `targets`, which may repeat, from `scores` or else from `moments`."""
    log_likelihoods, posteriors, modes = scores
    if [*posteriors] != [*targets]:
        by_target, no_modes = (
            dict(zip(posteriors, modes, strict=True)),
            np.full(len(log_likelihoods), MISSING),
        )
        modes = np.array([by_target.get(target, no_modes) for target in targets], np.int32)
    posteriors |= moments
    return Scores(log_likelihoods, [posteriors[target] for target in targets], modes)


def score_held_out(encoding: EncodedNetwork, rows: EncodedRows, targets: Sequence[int]) -> Scores:
    """Like `score_rows`, but no target's value is evidence for any other target."""
    has_label = get_evidence_mask(encoding, rows, targets)
    if len(targets) == 1 or not has_label.any():
        return score_rows(encoding, rows, targets)
    scores = score_rows(encoding, remove_evidence(encoding, rows, targets), targets)
    # The log-likelihood includes the labels, which takes one more forward pass.
    is_labelled = np.asarray(has_label.any(axis=0))
    labelled_rows = rows if is_labelled.all() else rows.take(is_labelled)
    scores.log_likelihoods[is_labelled] = score_rows(encoding, labelled_rows).log_likelihoods
    impossible = np.flatnonzero(scores.log_likelihoods == -np.inf)
    scores.modes[:, impossible] = MISSING
    for posterior in scores.posteriors:
        posterior[:, impossible] = np.nan
    return scores
