"""Infers a variable for each column, discretising the measurements, and encodes the rows."""

from collections.abc import Sequence
from typing import NamedTuple

import narwhals as nw
import numpy as np

from sepset.data.encoding import encode_columns
from sepset.data.missing_values import UnknownPolicy
from sepset.data.numbers import read_floats
from sepset.data.states import MAX_DECLARED_STATES, MAX_STATES, infer_variables
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError
from sepset.inference.batch.encoded_rows import MISSING, EncodedRows
from sepset.learning.discretisation import (
    BinRule,
    Bins,
    Continuous,
    discretise_column,
    extend_rare_extremes,
    parse_bins,
)
from sepset.learning.measurements import is_measurement, read_candidate_numbers
from sepset.learning.weights import are_proportions, rescale_weights
from sepset.model.names import Names, list_names
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.support.immutable import Floats


class TrainingData(NamedTuple):
    variables: list[Variable]
    rows: EncodedRows
    binned: tuple[str, ...]  # the names of the discretised columns


def encode_training_data(
    table: DataTable,
    names: Sequence[str],
    weights: Floats,
    *,
    bins: Bins = "auto",
    continuous: Continuous = "bins",
    target: str | None = None,
    blanks: Names | None = None,
    unknown: UnknownPolicy = "error",
) -> TrainingData:
    """Encode the columns `names`, which include `target`. The options are those of `learn`."""
    blanks = None if blanks is None else list_names(blanks)
    markers = blanks or ()
    if are_proportions(weights):
        weights = rescale_weights(weights)
    default_rule, rules = parse_bins(bins, table.column_names, continuous)
    measurements: dict[str, tuple[Floats, BinRule]] = {}
    variables: dict[str, Variable] = {}
    categorical_names = table.factorize_categoricals(names)
    has_candidates = not markers and len(categorical_names) < len(names)
    floats = table.read_finite_floats(names) if has_candidates else {}
    for name in names:
        if (rule := rules.get(name, default_rule)) is None:
            continue
        is_supervised = rule == "auto" and target not in (None, name)
        if name in rules:
            measurements[name] = _read_requested_column(table, name, markers), rule
            continue
        if (values := floats.get(name)) is None and name not in categorical_names:
            values = read_candidate_numbers(table, name, markers)
        if values is None:
            continue
        if is_measurement(
            name, values, weights, is_target=name == target, is_supervised=is_supervised
        ):
            measurements[name] = values, rule
        elif name == target and len(np.unique(values)) > MAX_STATES:
            [variables[name]] = infer_variables(
                table, [name], max_states=MAX_DECLARED_STATES, blanks=blanks
            )
    others = [name for name in names if name not in measurements and name not in variables]
    variables.update(zip(others, infer_variables(table, others, blanks=blanks), strict=True))

    binned = tuple(name for name, (_, rule) in measurements.items() if rule != "gaussian")
    classes = None
    if target in measurements:
        values, rule = measurements.pop(target)
        variables[target] = discretise_column(target, values, weights, rule, None)
    if target is not None and set(binned) - {target}:
        classes = encode_columns(table, [variables[target]], {0: target}, unknown, markers).codes[0]
    for name, (values, rule) in measurements.items():
        variables[name] = discretise_column(name, values, weights, rule, classes)

    scope = [variables[name] for name in names]
    # A Gaussian's column is read again only if a NaN may stand for an invalid value.
    gaussians = {
        index: measurements[name][0]
        for index, name in enumerate(names)
        if name in measurements
        and not scope[index].is_discrete
        and not np.isnan(measurements[name][0]).any()
    }
    columns = {index: name for index, name in enumerate(names) if index not in gaussians}
    encoded = encode_columns(table, scope, columns, unknown, markers)
    gaussians |= encoded.continuous_values
    for index, name in enumerate(names):
        is_feature = target not in (None, name) and rules.get(name, default_rule) is not None
        if (
            is_feature
            and scope[index].is_discrete
            and scope[index].values
            and not _is_categorical(table, scope[index])
        ):
            totals = np.bincount(encoded.codes[index] + 1, weights, len(scope[index].states) + 1)
            scope[index] = extend_rare_extremes(scope[index], totals[1:])
    values = np.array([gaussians[index] for index in sorted(gaussians)]).reshape(-1, len(table))
    return TrainingData(scope, EncodedRows(encoded.codes, values, encoded.soft_evidence), binned)


def find_missing_values(variables: Sequence[Variable], rows: EncodedRows) -> Array:
    """The (variables, rows) mask of the values without hard evidence."""
    is_missing: Array = rows.states == MISSING
    is_gaussian = [not variable.is_discrete for variable in variables]
    is_missing[is_gaussian] = np.isnan(rows.continuous_values)
    return is_missing


def has_missing_values(variables: Sequence[Variable], rows: EncodedRows) -> bool:
    if len(rows.continuous_values):
        return bool(find_missing_values(variables, rows).any())
    return bool(rows.states.min() == MISSING)


def _is_categorical(table: DataTable, variable: Variable) -> bool:
    """Whether the numbers are declared categories, or zero-padded codes."""
    is_padded = any(state[0] == "0" and state[1:2].isdigit() for state in variable.states)
    return is_padded or table.get_column(variable.name).dtype in (nw.Categorical, nw.Enum)


def _read_requested_column(table: DataTable, name: str, blanks: Names) -> Floats:
    values = read_floats(table, name, unknown="blank", blanks=blanks)
    if np.isnan(values).all():
        raise EvidenceError(f"bins names the column {name!r}, but it has no numbers")
    return values
