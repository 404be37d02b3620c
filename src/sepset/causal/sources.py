"""The observed distribution that a formula is evaluated on: a network's, or that of a table."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sepset.causal.tables import States
from sepset.engine import api as engine
from sepset.errors import EvidenceError
from sepset.model.factor import Factor, check_table_size, make_factor
from sepset.model.names import Names, list_names
from sepset.model.variable import Variable, get_shape
from sepset.network.base import Network, get_encoding
from sepset.runtime.options import get_limits

if TYPE_CHECKING:
    from sepset.data.table_source import DataSource


class ObservedDistribution(NamedTuple):
    variables: Mapping[int, Variable]  # by vertex, in ascending order
    # The joint of some vertices given the states of others: zeros, if those cannot occur.
    compute_joint: Callable[[list[int], States], Factor]
    noun: str  # for error messages


def observe_network(network: Network, names: Mapping[int, str]) -> ObservedDistribution:
    """The marginal distribution of the variables in `names`, which is keyed by vertex."""
    encoding = get_encoding(network)
    indices = {vertex: encoding.variable_index.get_index(name) for vertex, name in names.items()}
    variables = {
        vertex: _require_states(encoding.variables[index]) for vertex, index in indices.items()
    }

    def compute_joint(targets: list[int], findings: States) -> Factor:
        scope = [variables[vertex] for vertex in targets]
        check_table_size(scope)
        evidence = engine.EncodedEvidence(encoding.graph, encoding.graph.make_unobserved())
        for vertex, state in findings.items():
            evidence.observed[indices[vertex]] = state
        target_indices = [indices[vertex] for vertex in targets]
        joint = engine.compute_joint(evidence, target_indices, get_limits())
        return make_factor(scope, *(joint or [np.zeros(get_shape(scope))]))

    return ObservedDistribution(variables, compute_joint, "the network")


def observe_data(
    data: "DataSource",
    names_by_vertex: Mapping[int, str],
    declared: Mapping[str, Variable],
    weights: str | ArrayLike | None,
    blanks: Names | None,
    encoding: str | None,
) -> ObservedDistribution:
    """The empirical distribution of a table. Without `declared`, the data give their states."""
    from sepset.data.encoding import check_pandas_nulls, encode_columns
    from sepset.data.headers import match_columns, require_columns
    from sepset.data.row_weights import parse_weights
    from sepset.data.states import infer_variables
    from sepset.data.table_source import read_table
    from sepset.data.weight_columns import read_weights

    names = [*names_by_vertex.values()]
    table = read_table(data, names, encoding=encoding)
    weights, ignored = read_weights(table, weights, names, [])
    row_weights = parse_weights(weights, len(table), table.describe_row)
    if not row_weights.any():
        raise EvidenceError("the data has no row with a positive weight")
    # Another variable's column must not be taken for a misspelling of one that is needed.
    has_all = set(names) <= set(table.column_names)
    candidates = [name for name in table.column_names if not has_all or name in names]
    columns = match_columns([name for name in candidates if name not in ignored], names)
    unmatched = [name for index, name in enumerate(names) if index not in columns]
    require_columns(unmatched, table.column_names)
    if declared:
        scope = [_require_states(declared[name]) for name in names]
    else:
        matched = [columns[index] for index in range(len(names))]
        inferred = infer_variables(table, matched, blanks=blanks)
        scope = [old.copy_with(name=name) for name, old in zip(names, inferred, strict=True)]
    markers = list_names(() if blanks is None else blanks)
    check_pandas_nulls(table, scope, columns, markers)
    encoded = encode_columns(table, scope, columns, "error", markers)
    codes = dict(zip(names_by_vertex, encoded.codes[:, row_weights > 0], strict=True))
    for name, column in zip(names, codes.values(), strict=True):
        if (column < 0).any():
            row = table.describe_row(int(np.flatnonzero(row_weights)[column.argmin()]))
            raise EvidenceError(
                f"{row} has no value for {name}, and dropping incomplete rows can bias the effect;"
                " fit a network to the data and evaluate on that, or drop those rows yourself"
            )
    variables, row_weights = dict(zip(codes, scope, strict=True)), row_weights[row_weights > 0]

    def count_rows(targets: list[int], findings: States) -> Factor:
        target_scope = [variables[vertex] for vertex in targets]
        check_table_size(target_scope)
        shape, selected_weights = get_shape(target_scope), row_weights
        for vertex, state in findings.items():
            selected_weights = selected_weights * (codes[vertex] == state)
        keys = np.ravel_multi_index([codes[vertex] for vertex in targets], shape)
        counts = np.bincount(keys, selected_weights, math.prod(shape))
        return make_factor(target_scope, counts.reshape(shape) / (counts.sum() or 1.0))

    return ObservedDistribution(variables, count_rows, "the data")


def _require_states(variable: Variable) -> Variable:
    if not variable.is_discrete:
        raise EvidenceError(
            f"{variable.name} is continuous, and an estimand is evaluated by summing over states;"
            " query net.do(...) on a network that has every confounder, or give"
            f" {variable.name} interval states"
        )
    return variable
