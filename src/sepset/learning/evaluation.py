"""Scores a network's predictions against the labels in data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepset.data.encoding import check_pandas_nulls, encode_columns
from sepset.data.headers import match_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.prediction import MIN_ROWS_FOR_NULL_CHECK, compute_cluster_chunk_size
from sepset.data.table_source import DataSource, DataTable, read_table
from sepset.data.weight_columns import read_weights
from sepset.data.workbooks import select_sheet
from sepset.errors import EvidenceError, SepsetWarning
from sepset.inference.batch.encoded_rows import EncodedRows, has_point_masses, remove_evidence
from sepset.inference.batch.scoring import score_rows
from sepset.learning.evaluation_metrics import Predictions, compute_metrics
from sepset.learning.evaluation_report import Evaluation
from sepset.learning.weights import validate_weights
from sepset.model.names import Names, list_names
from sepset.network.base import Network, describe_wrong_type, get_encoding
from sepset.runtime import options
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.runtime.parallel import map_in_order
from sepset.support.formatting import format_list, format_quantity

_MIN_PRECISE_PROBABILITY = 1e-290  # a smaller posterior may have underflowed


def evaluate(
    network: Network,
    data: DataSource,
    targets: Names | None = None,
    *,
    leave_one_out: bool = False,
    weights: str | ArrayLike | None = None,
    skip_impossible: bool = False,
    encoding: str | None = None,
    sheet: str | int | None = None,
    unknown: UnknownPolicy = "error",
    blanks: Names = (),
    ignore: Names = (),
    cluster: Any = None,
) -> Evaluation:
    """Predict the targets in each row from its other values, and score those predictions.

    The values of named targets are held out together: none is evidence for any prediction. A row
    without a value for a target does not count for that target. A row whose evidence is impossible
    has no prediction, and counts as the worst possible one.

    Args:
        network: The Bayesian or Markov network.
        data: A frame or a file, as for `predict`.
        targets: The discrete variables to score. A plate's node pools its instances. By default
            all that have values, each given the rest of its row.
        leave_one_out: Hold out only each target's own value, so the other targets are evidence.
        weights: A column name, or one weight per row. By default a case file's NumCases.
        skip_impossible: Leave the rows with impossible evidence out of the metrics.
        encoding: The text encoding of the `data` file, such as "cp1251".
        sheet: The name of a workbook's sheet, or its number from 1.
        unknown: For a value that matches no state, "error" raises and "blank" treats it as missing.
        blanks: Additional missing-value markers, such as "NA".
        ignore: Columns that are not evidence.
        cluster: A Dask client or scheduler address to distribute the rows over.

    Returns:
        The metrics of each target, by name.

    Raises:
        EvidenceError: A target, column, value or weight does not match the network, or a target is
            continuous or has no value in `data`.
        FormatError: `data` cannot be read.
        OptionError: `unknown` or `sheet` is invalid.
        TooLarge: Inference or the posteriors would exceed a limit.

    >>> import polars, sepset
    >>> rows = polars.DataFrame({"Alarm": ["yes", "no", "no"], "JohnCalls": ["yes", "no", "yes"]})
    >>> evaluate(sepset.example("burglary"), rows, "JohnCalls")["JohnCalls"].confusion_matrix
    array([[1, 1],
           [0, 1]])
    """
    if not isinstance(network, Network):
        raise EvidenceError(
            f"network must be a BayesianNetwork or MarkovNetwork, {describe_wrong_type(network)}"
        )
    groups = None if targets is None else _resolve_targets(network, targets)
    data = select_sheet(data, sheet)
    table = read_table(data, network.variables, encoding=encoding, keep_empty_rows=True)
    ignored = [*map(str, list_names(ignore))]
    weights, ignored = read_weights(table, weights, network.variables, ignored)
    row_weights = validate_weights(weights, len(table), table.describe_row)
    columns = match_columns(table.column_names, network.variables, ignored)
    blanks = list_names(blanks)
    check_pandas_nulls(table, network.scope, columns, blanks, min_row_count=MIN_ROWS_FOR_NULL_CHECK)
    rows = encode_columns(table, network.scope, columns, unknown, blanks).to_rows(network)
    has_label = np.asarray((rows.states >= 0).any(axis=1, where=row_weights > 0))
    if groups is None:
        groups, leave_one_out = _find_labelled_targets(network, has_label), True
    for name, group in groups.items():
        if not has_label[group].any():
            raise EvidenceError(_describe_missing_labels(name, group, columns, table))

    indices = [*dict.fromkeys(index for group in groups.values() for index in group)]
    state_count = sum(len(network.scope[index].states) for index in indices)
    get_limits().check(memory=8.0 * len(table) * (state_count + 2 * len(indices)), work=0)
    with options.options(cluster=cluster):
        predictions = _predict_targets(_HoldOutTask(network, indices, leave_one_out), rows)
    results = {}
    for name, group in groups.items():
        pooled = Predictions.concatenate([predictions[index] for index in group])
        results[name] = compute_metrics(
            name,
            network.scope[group[0]].states,
            pooled,
            np.tile(row_weights, len(group)),
            skip_impossible=skip_impossible,
        )
    if not skip_impossible:
        _warn_of_impossible_rows(table, [*predictions.values()], row_weights)
    return Evaluation(results)


class _HoldOutTask(NamedTuple):
    """The arguments that a worker needs in addition to the rows."""

    network: Network
    targets: list[int]
    leave_one_out: bool

    def predict_rows(self, rows: EncodedRows) -> list[Predictions]:
        encoding, all_labels = get_encoding(self.network), rows.states[self.targets]
        if not self.leave_one_out:
            rows = remove_evidence(encoding, rows, self.targets)
        scores, results = score_rows(encoding, rows, self.targets), []
        for target, labels, posteriors, modes in zip(
            self.targets, all_labels, scores.posteriors, scores.modes, strict=True
        ):
            probabilities = posteriors[labels, np.arange(rows.row_count)]
            with np.errstate(divide="ignore"):
                predictions = Predictions(labels, posteriors, modes, np.log(probabilities))
            # NaN is included: with leave-one-out, the label alone may make its row impossible.
            is_imprecise = (labels >= 0) & ~(probabilities > _MIN_PRECISE_PROBABILITY)
            if is_imprecise.any():
                self._recompute_rows(rows.take(is_imprecise), target, predictions, is_imprecise)
            results.append(predictions)
        return results

    def _recompute_rows(
        self, rows: EncodedRows, target: int, predictions: Predictions, mask: Array
    ) -> None:
        """Overwrite the masked predictions, with each label's probability as a likelihood ratio."""
        encoding = get_encoding(self.network)
        rows = remove_evidence(encoding, rows, [target])
        scores = score_rows(encoding, rows, [target])
        predictions.posteriors[:, mask] = scores.posteriors[0]
        predictions.modes[mask] = scores.modes[0]
        rows.states[target] = predictions.labels[mask]
        log_joints = score_rows(encoding, rows).log_likelihoods
        if has_point_masses(encoding):  # the ratio of a density to a point mass is 0
            log_joints[
                scores.posteriors[0][rows.states[target], np.arange(rows.row_count)] == 0
            ] = -np.inf
        log_evidence = np.where(log_joints > -np.inf, scores.log_likelihoods, 0.0)
        predictions.log_probabilities[mask] = log_joints - log_evidence


def _predict_targets(task: _HoldOutTask, rows: EncodedRows) -> dict[int, Predictions]:
    limits, chunks = get_limits(), [rows]
    if limits.cluster is not None:
        size = compute_cluster_chunk_size(rows.row_count)
        chunks = [rows.take(slice(start, start + size)) for start in range(0, rows.row_count, size)]
    results = map_in_order(_HoldOutTask.predict_rows, task, chunks, limits, thread_count=1)
    by_target = map(Predictions.concatenate, zip(*results, strict=True))
    return dict(zip(task.targets, by_target, strict=True))


def _resolve_targets(network: Network, targets: Names) -> dict[str, list[int]]:
    """The variable indices of each target: one, or a plate's instances."""
    names = list_names(targets)
    indices = [network.variable_index.expand([name]) for name in names]
    groups = dict(zip(names, indices, strict=True))
    if not groups:
        raise EvidenceError("targets is empty; name a variable, or omit targets to score all")
    for name, group in groups.items():
        if not all(network.scope[index].is_discrete for index in group):
            raise EvidenceError(
                f"the target {name} is continuous, and the metrics need states; use `predict` for"
                " its posterior mean and sd"
            )
    return groups


def _find_labelled_targets(network: Network, has_label: Array) -> dict[str, list[int]]:
    """The declared nodes that have a state in some row."""
    plate_nodes = {
        index: name
        for name, group in network.variable_index.groups.items()
        for index in group.indices
    }
    groups: dict[str, list[int]] = {}
    for index in np.flatnonzero(has_label).tolist():
        groups.setdefault(plate_nodes.get(index, network.variables[index]), []).append(index)
    if not groups:
        raise EvidenceError("no row with a positive weight has a state of any variable to score")
    return groups


def _describe_missing_labels(
    name: str, group: Sequence[int], columns: Mapping[int, str], table: DataTable
) -> str:
    if columns.keys() & group:
        return f"no row with a positive weight has a state of the target {name} to score against"
    return (
        f"the target {name} has no column of true values, or it is ignored; the columns are"
        f" {format_list(map(repr, table.column_names))}"
    )


def _warn_of_impossible_rows(
    table: DataTable, predictions: Sequence[Predictions], weights: Array
) -> None:
    masks = [(target.labels >= 0) & (target.modes < 0) for target in predictions]
    if len(impossible := np.flatnonzero(np.any(masks, axis=0) & (weights > 0))):
        warnings.warn(
            f"the evidence is impossible in {format_quantity(len(impossible), 'row')} of"
            f" {len(table):,}, first in {table.describe_row(int(impossible[0]))}. Each counts as"
            " the worst prediction; to leave them out, pass skip_impossible=True"
            " (--skip-impossible on the command line)",
            SepsetWarning,
            stacklevel=3,
        )
