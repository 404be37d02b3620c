"""Structural EM (Friedman, 1997), with posterior samples instead of expected counts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import TooLarge
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import complete_rows
from sepset.learning.constraints import Graph, build_unfitted_network
from sepset.learning.row_fitting import fit_rows
from sepset.learning.scores import FamilyScorer, ScorerFactory, build_scorer
from sepset.learning.thin_configurations import pool_thin_configurations
from sepset.learning.training_data import find_missing_values
from sepset.model.variable import Variable
from sepset.network.base import get_encoding
from sepset.support.immutable import Floats
from sepset.support.progress import track_progress

GraphSearch = Callable[[FamilyScorer, Graph], Graph]

_MAX_ROUNDS = 10
_MAX_PERTURBATIONS = 3
_MAX_IMPUTATIONS_PER_ROW = 8
_TARGET_IMPUTATION_COUNT = 16_000  # over all incomplete rows
_MAX_EXPANDED_ROWS = 100_000  # up to this total, a row is imputed once per unit of weight
_MAX_WEIGHT_INFLATION = 8.0
_INTERMEDIATE_FIT_OPTIONS: dict[str, Any] = {
    "prior": 0.1,
    "restarts": 0,
    "iterations": 100,
    "tolerance": 1e-5,
}


class _ScoredGraph(NamedTuple):
    graph: Graph
    imputed: EncodedRows  # under the network fitted to `graph`
    scorer: FamilyScorer  # on the imputed rows
    score: float  # the observed-data log-likelihood minus the complexity penalty


class StructuralEM:
    """Alternates between imputing missing values and searching on the imputed rows."""

    def __init__(
        self,
        variables: Sequence[Variable],
        rows: EncodedRows,
        weights: Floats,
        make_scorer: ScorerFactory,
        improve_graph: GraphSearch,
        seed: int,
    ) -> None:
        self._variables, self._rows, self._weights = variables, rows, weights
        self._make_scorer, self._improve_graph, self._seed = make_scorer, improve_graph, seed
        is_missing = find_missing_values(variables, rows)
        is_incomplete = np.asarray(is_missing.any(axis=0))
        incomplete_weights = weights[is_incomplete]
        row_count, total_weight = len(incomplete_weights), incomplete_weights.sum()
        budget = max(
            row_count,
            min(total_weight, _MAX_EXPANDED_ROWS),
            min(_MAX_IMPUTATIONS_PER_ROW * total_weight, _TARGET_IMPUTATION_COUNT),
        )
        repeats = np.maximum(1, np.round(budget * incomplete_weights / total_weight)).astype(
            np.int64
        )
        self._complete_rows = rows.take(~is_incomplete)
        self._repeated_rows = rows.take(np.repeat(is_incomplete.nonzero()[0], repeats))
        # An imputation with a weight above 1 would make its sampling noise significant.
        self._scale = min(1.0, budget / total_weight)
        repeated_weights = np.repeat(incomplete_weights / repeats, repeats)
        self._imputed_weights = self._scale * np.concatenate(
            [weights[~is_incomplete], repeated_weights]
        )
        observed_fraction = 1 - np.average(is_missing.mean(axis=0), weights=weights)
        self._inflation = 1 / max(observed_fraction**2, 1 / _MAX_WEIGHT_INFLATION)

    def find_graph(self, initial_graph: Graph) -> Graph:
        """Return a result of `improve_graph`, which `initial_graph` need not be."""
        with track_progress("Structural EM", None) as self._advance:
            best = self._run_rounds(
                self._improve_graph(self._evaluate_graph(initial_graph).scorer, initial_graph)
            )
            # Imputed values agree with the current graph, which hides missing arcs. A search
            # with inflated weights proposes them, and the later rounds remove false ones.
            for _ in range(_MAX_PERTURBATIONS):
                proposal = self._improve_graph(
                    self._build_scorer(best.imputed, self._inflation), best.graph
                )
                if proposal == best.graph:
                    break
                try:
                    candidate = self._run_rounds(proposal)
                except TooLarge:
                    break
                if candidate.score <= best.score:
                    break
                best = candidate
        return best.graph

    def _run_rounds(self, graph: Graph) -> _ScoredGraph:
        best = self._evaluate_graph(graph)
        for _ in range(_MAX_ROUNDS):
            scorer, graph = best.scorer, self._improve_graph(best.scorer, best.graph)
            if scorer.score_graph(graph) <= scorer.score_graph(best.graph) + scorer.tolerance:
                break
            if (candidate := self._evaluate_graph(graph)).score <= best.score:
                break
            best = candidate
        return best

    def _evaluate_graph(self, graph: Graph) -> _ScoredGraph:
        fit = fit_rows(
            build_unfitted_network(self._variables, graph),
            self._rows,
            weights=self._weights,
            **_INTERMEDIATE_FIT_OPTIONS,
        )
        fit = pool_thin_configurations(fit, self._rows, self._weights)
        imputed = EncodedRows.concatenate(
            [
                self._complete_rows,
                complete_rows(get_encoding(fit.network), self._repeated_rows, self._seed),
            ]
        )
        scorer = self._build_scorer(imputed)
        # Exact for BIC; for BDeu, the approximation of Cheeseman and Stutz (1996).
        likelihood_scorer = FamilyScorer(scorer.data, regression=scorer.regression)
        penalty = likelihood_scorer.score_graph(graph) - scorer.score_graph(graph)
        self._advance(1)
        return _ScoredGraph(graph, imputed, scorer, self._scale * fit.log_likelihood - penalty)

    def _build_scorer(self, imputed: EncodedRows, inflation: float = 1.0) -> FamilyScorer:
        weights = inflation * self._imputed_weights
        return build_scorer(self._make_scorer, self._variables, imputed, weights)
