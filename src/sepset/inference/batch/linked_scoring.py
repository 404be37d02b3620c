"""`score_rows` for Gaussians that have Gaussian parents or an sd of 0."""

from collections.abc import Sequence

import numpy as np

from sepset.engine import api as engine
from sepset.inference.batch.encoded_rows import (
    MISSING,
    EncodedRows,
    get_evidence_mask,
    remove_evidence,
)
from sepset.inference.batch.lanes import get_model, plan_groups
from sepset.inference.batch.solved_rows import SolvedRows
from sepset.inference.encoding import EncodedNetwork
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


def score_linked_rows(
    encoding: EncodedNetwork, rows: EncodedRows, targets: Sequence[int]
) -> engine.RowScores:
    """The posteriors include each Gaussian target's mean and sd, and `modes` has a row for it.

    The targets must be distinct. One whose value changes the Gaussians' tables takes its own pass.
    """
    model, graph = get_model(encoding), encoding.graph
    affects_tables = graph.make_mask(np.append(model.variables, model.discrete_parents))[targets]
    has_evidence = get_evidence_mask(encoding, rows, targets).any(axis=1)
    needs_pass = ((affects_tables | model.has_point_masses) & has_evidence).tolist()
    is_gaussian = encoding.gaussian_leaves.__contains__
    sizes = [2 if is_gaussian(target) else graph.cardinalities[target] for target in targets]
    scores = engine.RowScores(
        np.empty(rows.row_count),
        {
            target: np.empty((size, rows.row_count))
            for target, size in zip(targets, sizes, strict=True)
        },
        np.full((len(targets), rows.row_count), MISSING, np.int32),
    )
    modes = dict(zip(targets, scores.modes, strict=True))

    def run_pass(rows: EncodedRows, targets: list[int], *, needs_likelihood: bool) -> None:
        gaussians = [*filter(is_gaussian, targets)]
        discrete = [target for target in targets if not is_gaussian(target)]
        needs_all_findings = needs_likelihood or bool(discrete)
        for group in plan_groups(encoding, rows, gaussians, needs_all_findings=needs_all_findings):
            solved = SolvedRows(encoding, group, moments=bool(gaussians))
            log_likelihoods, posteriors = solved.batch.log_offsets, np.empty(0)
            if gaussians and solved.has_scopes:
                log_likelihoods, posteriors = solved.infer_scopes()
            if discrete or (
                needs_likelihood and not posteriors.size and encoding.has_discrete_variables
            ):
                result = engine.score_rows(solved.batch, discrete, lambda *_: None, get_limits())
                log_likelihoods = result.log_likelihoods
                for target, target_modes in zip(discrete, result.modes, strict=True):
                    scores.posteriors[target][:, group.indices] = result.posteriors[target]
                    modes[target][group.indices] = target_modes
            if needs_likelihood:
                scores.log_likelihoods[group.indices] = log_likelihoods
            if gaussians:
                moments = _compute_moments(solved, posteriors, model.get_nodes(gaussians))
                for target, target_moments in zip(gaussians, moments, strict=True):
                    scores.posteriors[target][:, group.indices] = target_moments

    pairs = [*zip(targets, needs_pass, strict=True)]
    run_pass(rows, [target for target, is_own in pairs if not is_own], needs_likelihood=True)
    for target in [target for target, is_own in pairs if is_own]:
        run_pass(remove_evidence(encoding, rows, [target]), [target], needs_likelihood=False)
    if len(impossible := np.flatnonzero(scores.log_likelihoods == -np.inf)):
        scores.modes[:, impossible] = MISSING
        for posterior in scores.posteriors.values():
            posterior[:, impossible] = np.nan
    return scores


def _compute_moments(solved: SolvedRows, posteriors: Array, nodes: Array) -> Array:
    """The (nodes, 2, rows) mean and sd of each node's mixture over a row's lanes."""
    moments = np.empty((len(nodes), 2, solved.batch.row_count))
    for (block, rows, *_, result), weights in solved.iter_lane_weights(posteriors):
        is_member = np.isin(nodes, block.nodes)
        columns = block.nodes.searchsorted(nodes[is_member])
        means, sds = result.means[:, columns], result.sds[:, columns]
        if block.entry_count > 1:
            weights = weights[:, block.labels[columns]]
            starts = rows.searchsorted(np.arange(solved.batch.row_count))
            mixture_means = np.add.reduceat(weights * means, starts)
            squares = weights * (sds**2 + (means - mixture_means[rows]) ** 2)
            means, sds = mixture_means, np.sqrt(np.add.reduceat(squares, starts))
        moments[is_member, 0], moments[is_member, 1] = means.T, sds.T
    return moments
