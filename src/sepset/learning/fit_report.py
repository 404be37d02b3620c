"""The result of `fit` and `learn`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from sepset.learning.arc_strengths import ArcStrengths
from sepset.learning.estimation_problem import make_estimators
from sepset.learning.estimators import NodeEstimator
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.moments import Moments
from sepset.model.intervals import format_edge
from sepset.model.nodes import Node
from sepset.network.bayesian import BayesianNetwork
from sepset.support.formatting import (
    DisplayTable,
    Tabular,
    format_list,
    format_number,
    format_quantity,
)
from sepset.support.immutable import Floats, Immutable, lazy_property, make_read_only
from sepset.support.pickling import Picklable, State

_MAX_DISPLAYED_ROWS = 10
_REPORT_FIELDS = (
    "network",
    "row_count",
    "log_likelihood",
    "history",
    "converged",
    "starts",
    "hidden",
    "untouched",
    "floored",
)


class ThinRow(NamedTuple):
    """A low-support CPT row, and its total data weight."""

    variable: str
    row: str  # such as "A=yes, B=no"; empty if the variable has no parents
    support: float


class UpdateState(NamedTuple):
    """What a later `fit` needs in order to add rows. The keys are names of parameter groups."""

    fitted_names: Sequence[str]
    statistics: Mapping[str, Any]  # of all data so far, without the prior
    pseudo_counts: Mapping[str, float]
    nonzero_masks: Mapping[str, Any]  # only of the groups that have structural zeros


class Fit(Picklable, Immutable, Tabular):
    """A fitted network and its diagnostics. Pass it to `fit` again to add more rows.

    Attributes:
        network: The fitted network.
        row_count: The number of rows in the data.
        log_likelihood: The weighted log-likelihood of the rows under `network`.
        history: The log-likelihood plus log prior, initially and after each EM iteration.
        converged: Whether EM reached `tolerance`, or was not needed.
        starts: The final objective of each EM run, with the selected run first.
        hidden: The latent variables: those with an observed descendant but no observed value.
        untouched: The barren nodes, which keep their parameters.
        floored: The Gaussians with a variance at the floor.
        binned: The columns that were discretised. Their nodes hold the `edges`.
        arc_strengths: The bootstrap support of each arc, if `learn` was given `bootstrap`.
    """

    network: BayesianNetwork
    row_count: int
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool
    starts: tuple[float, ...]
    hidden: tuple[str, ...]
    untouched: tuple[str, ...]
    floored: tuple[str, ...]
    binned: tuple[str, ...] = ()
    arc_strengths: ArcStrengths | None = None
    total_weight: float | None = None  # internal; None in a pickle from before 0.3.0
    update_state: UpdateState  # internal

    def __init__(self, **fields: object) -> None:
        self.__dict__.update(fields)

    def copy_with(self, **changes: object) -> "Fit":
        """A copy with these attributes replaced, without validation."""
        return Fit(**self.__dict__ | changes)

    @property
    def iterations(self) -> int:
        """The number of EM iterations in the selected run; 0 for a closed-form estimate."""
        return len(self.history) - 1

    @property
    def bic(self) -> float | None:
        """`log_likelihood` − k ln(n) / 2 (Schwarz, 1978), so that higher is better.

        k counts the fitted nodes' free parameters, and n is the rows' total weight. None if the
        report was pickled by 0.2.0, which did not record n.
        """
        if self.total_weight is None:
            return None
        parameter_count = 0
        for estimator in self._estimators:
            node, mask = estimator.group.bound, self.update_state.nonzero_masks.get(estimator.name)
            parameter_count += node.count_free_parameters()
            if isinstance(node, Node) and mask is not None:
                parameter_count -= mask.size - int(mask.sum())  # structural zeros are not free
        return self.log_likelihood - parameter_count * math.log(max(self.total_weight, 1)) / 2

    @property
    def counts(self) -> Mapping[str, Floats]:
        """The counts or expected counts of each fitted node, without the prior."""
        statistics = self.update_state.statistics
        counts = {
            estimator.name: make_read_only(estimator.get_counts(statistics[estimator.name]).view())
            for estimator in self._estimators
        }
        return MappingProxyType(counts)

    @property
    def thin_rows(self) -> list[ThinRow]:
        """The fitted CPT rows with a total data weight below 5, in ascending order of it.

        A Gaussian's limit is higher by 1 for each of its weights.
        """
        return list(self._find_thin_rows()[1])

    def to_dict(self) -> dict[str, Any]:
        """Convert the diagnostics to plain data. To store the network, use `sepset.save`.

        Returns:
            A JSON-serialisable dict.
        """
        bic, strengths = self.bic, self.arc_strengths
        return {
            "rows": self.row_count,
            "log_likelihood": self.log_likelihood,
            **({} if bic is None else {"bic": bic}),
            "converged": self.converged,
            "iterations": self.iterations,
            "hidden": list(self.hidden),
            "untouched": list(self.untouched),
            "floored": list(self.floored),
            **({"binned": self._list_cut_points()} if self.binned else {}),
            "thin_rows": [row._asdict() for row in self.thin_rows],
            **({} if strengths is None else {"arc_strengths": strengths.to_dict()}),
        }

    @lazy_property
    def _estimators(self) -> list[NodeEstimator]:
        estimators = make_estimators(self.network)
        return [estimators[name] for name in self.update_state.fitted_names]

    def _get_state(self) -> State:
        statistics = dict(self.update_state.statistics)
        for name, value in statistics.items():
            if isinstance(value, Moments):
                statistics[name] = {
                    "weights": value.weights,
                    "means": value.means,
                    "roots": value.roots,
                }
        return {name: getattr(self, name) for name in _REPORT_FIELDS} | {
            "binned": self.binned,
            "arc_strengths": self.arc_strengths,
            "total_weight": self.total_weight,
            "fitted": self.update_state.fitted_names,
            "statistics": statistics,
            "priors": self.update_state.pseudo_counts,
            "masks": self.update_state.nonzero_masks,
        }

    def _set_state(self, state: State) -> None:
        statistics = dict(state["statistics"])
        for name, value in statistics.items():
            if isinstance(value, dict) and "squares" in value:  # release 0.2.0 had only leaves
                roots = np.sqrt(value["squares"]).reshape(-1, 1, 1)
                statistics[name] = Moments(value["weights"], value["means"][:, None], roots)
            elif isinstance(value, dict):
                statistics[name] = Moments(value["weights"], value["means"], value["roots"])
        self.__dict__.update(
            {name: state[name] for name in _REPORT_FIELDS},
            binned=state.get("binned", ()),
            arc_strengths=state.get("arc_strengths"),
            total_weight=state.get("total_weight"),
            update_state=UpdateState(state["fitted"], statistics, state["priors"], state["masks"]),
        )

    def _find_thin_rows(self) -> tuple[int, Iterator[ThinRow]]:
        """The number of low-support rows, and an iterator that describes them lazily."""
        statistics = self.update_state.statistics
        arrays = [
            estimator.compute_support(statistics[estimator.name]) for estimator in self._estimators
        ]
        offsets, supports = np.cumsum([0, *map(len, arrays)]), np.concatenate([[], *arrays])
        minima = np.repeat([item.get_min_support() for item in self._estimators], np.diff(offsets))
        indices = np.flatnonzero(supports < minima * (1 - 1e-9))  # allows for rounding
        indices = indices[np.argsort(supports[indices], kind="stable")]

        def make_row(index: int, group: int) -> ThinRow:
            estimator = self._estimators[group]
            description = estimator.describe_row(int(index - offsets[group]))
            return ThinRow(estimator.name, description, float(supports[index]))

        groups = np.searchsorted(offsets, indices, "right") - 1
        return len(indices), map(make_row, indices.tolist(), groups.tolist())

    def _list_cut_points(self) -> dict[str, list[float]]:
        return {name: list((self.network[name].edges or ())[1:-1]) for name in self.binned}

    def _build_binned_rows(self, max_rows: float) -> list[list[str]]:
        texts = [
            f"{name} at {format_list(map(format_edge, cut_points), last=None)}"
            if cut_points
            else f"{name} in one bin"
            for name, cut_points in self._list_cut_points().items()
        ]
        if len(texts) > max_rows:
            texts[int(max_rows) :] = [f"... and {len(texts) - int(max_rows):,} more in .binned"]
        return [["" if index else "binned", text] for index, text in enumerate(texts)]

    def _build_summary(self) -> list[list[str]]:
        has_regression = any(
            isinstance(item, GaussianEstimator) and item.regressor_count
            for item in self._estimators
        )
        method = "least squares" if has_regression else "counts"
        if self.iterations:
            outcome = "converged" if self.converged else "NOT converged"
            method = f"EM, {outcome} after {format_quantity(self.iterations, 'iteration')}"
            method += f", best of {len(self.starts)} starts" if len(self.starts) > 1 else ""
        rows = [
            ["rows", f"{self.row_count:,}"],
            ["method", method],
            ["log-likelihood", format_number(self.log_likelihood)],
            ["BIC", "" if (bic := self.bic) is None else format_number(bic)],
            ["hidden", format_list(self.hidden)],
            ["no data, so left as given", format_list(self.untouched)],
            ["sd at its floor", format_list(self.floored)],
        ]
        if self.arc_strengths is not None:
            replicates = format_quantity(self.arc_strengths.replicate_count, "replicate")
            rows.append(["bootstrap", f"{replicates}, in .arc_strengths"])
        return [row for row in rows if row[1]]

    def _build_table(self, max_rows: float) -> DisplayTable:
        count, thin_rows = self._find_thin_rows()
        rows = self._build_summary() + self._build_binned_rows(max_rows)
        for index, (name, row, support) in enumerate(
            itertools.islice(thin_rows, _MAX_DISPLAYED_ROWS)
        ):
            description = f"{name} given {row}" if row else name
            rows.append(["" if index else "thin rows (support)", f"{description} ({support:.3g})"])
        omitted_count = count - _MAX_DISPLAYED_ROWS
        return DisplayTable(
            [], rows, f"... and {omitted_count:,} more in .thin_rows" if omitted_count > 0 else ""
        )
