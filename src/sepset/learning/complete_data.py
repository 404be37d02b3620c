"""The default estimate for a learned graph on complete rows, without building it twice."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.constraints import Graph
from sepset.learning.estimators import locate_entries
from sepset.learning.fit_report import Fit, UpdateState
from sepset.learning.least_squares import LeastSquares
from sepset.learning.moments import Moments, validate_magnitude
from sepset.learning.row_fitting import DEFAULT_PSEUDO_COUNT, DEFAULT_VARIANCE_FLOOR
from sepset.model.cpt_validation import check_shape, validate_shape
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode, Node
from sepset.model.variable import Variable, get_shape
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array


class _Estimate(NamedTuple):
    node: BaseNode
    statistics: Array | Moments
    log_likelihood: float
    log_prior: float = 0.0
    is_floored: bool = False


def fit_complete_rows(variables: Sequence[Variable], graph: Graph, rows: EncodedRows) -> Fit:
    """Equal to `fit_rows` with default options, whose setup costs as much as a small search."""
    gaussians = [index for index, variable in enumerate(variables) if not variable.is_discrete]
    columns = dict(zip(gaussians, rows.continuous_values, strict=True))
    for index, values in columns.items():
        validate_magnitude(variables[index].name, values)
    estimates = [
        _estimate_gaussian(variables, [*parents, index], rows.states, columns)
        if index in columns
        else _estimate_table(variables, [*parents, index], rows.states)
        for index, parents in enumerate(graph)
    ]
    nodes, _, log_likelihoods, log_priors, _ = zip(*estimates, strict=True)
    statistics = {estimate.node.name: estimate.statistics for estimate in estimates}
    log_likelihood = math.fsum(log_likelihoods)
    history = (log_likelihood + math.fsum(log_priors),)
    pseudo_counts = dict.fromkeys(statistics, DEFAULT_PSEUDO_COUNT)
    return Fit(
        network=BayesianNetwork(nodes),
        row_count=rows.row_count,
        total_weight=float(rows.row_count),
        log_likelihood=log_likelihood,
        history=history,
        converged=True,
        starts=history,
        hidden=(),
        untouched=(),
        floored=tuple(estimate.node.name for estimate in estimates if estimate.is_floored),
        update_state=UpdateState(list(statistics), statistics, pseudo_counts, {}),
    )


def _estimate_table(variables: Sequence[Variable], family: list[int], states: Array) -> _Estimate:
    *parents, variable = scope = [variables[member] for member in family]
    shape = validate_shape(scope, f"the table of {variable.name}")
    _, entries = locate_entries(states, family, shape)
    counts = np.bincount(entries, minlength=math.prod(shape)).astype(np.float64)
    counts = counts.reshape(-1, shape[-1])
    table = counts + DEFAULT_PSEUDO_COUNT
    table /= table.sum(axis=1, keepdims=True)
    log_table = np.log(table)
    node = Node(variable.name, variable, [item.name for item in parents], table.reshape(shape))
    log_prior = DEFAULT_PSEUDO_COUNT * log_table.sum()
    return _Estimate(node, counts, (counts * log_table).sum(), log_prior)


def _estimate_gaussian(
    variables: Sequence[Variable], family: list[int], states: Array, columns: Mapping[int, Array]
) -> _Estimate:
    *parents, variable = (variables[member] for member in family)
    discrete = [member for member in family if member not in columns]
    shape, row_count = get_shape([variables[member] for member in discrete]), states.shape[1]
    check_shape(shape, f"the mean of {variable.name}")
    _, configurations = locate_entries(states, discrete, shape)
    values = np.array([columns[member] for member in family if member in columns])
    moments = Moments.from_rows(values, np.ones(row_count), configurations, math.prod(shape))
    pooled, regression = moments.pool_configurations(), LeastSquares()
    mean, variance = pooled.means[0, -1], (pooled.roots[0, :, -1] ** 2).sum() / row_count
    regression.set_defaults(
        mean, variance, pooled if len(values) > 1 else None, row_count, DEFAULT_VARIANCE_FLOOR
    )
    means, sds, weights = parameters = regression.estimate_parameters(moments)
    regressors = [parent.name for parent in parents if not parent.is_discrete]
    node = Gaussian(
        variable.name,
        [parent.name for parent in parents],
        mean=means.reshape(shape),
        sd=sds.reshape(shape),
        weights={name: row.reshape(shape) for name, row in zip(regressors, weights.T, strict=True)},
    )
    log_likelihood = regression.compute_log_likelihood(moments, parameters)
    return _Estimate(node, moments, log_likelihood, is_floored=regression.is_floored(parameters))
