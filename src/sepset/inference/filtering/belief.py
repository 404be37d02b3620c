"""What a filter remembers: the joint posterior of the variables that later slices depend on."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engine.api import UNOBSERVED
from sepset.inference.results.marginals import Marginals
from sepset.model.variable import Variable
from sepset.support.immutable import Floats, make_read_only

_MAX_PAIRWISE_ENTRIES = 256  # up to here, `logaddexp` is faster than shifting by the maxima
_LOG_UNDERFLOW = math.log(1e-290)
_LOWEST = np.finfo(np.float64).min
_EMPTY = make_read_only(np.empty((1, 0)))


class Belief(NamedTuple):
    """Over the discrete and the continuous variables of a `Memory`, in its order.

    An observed variable is kept as its state or value, and is not stored in the arrays. The others
    are jointly normal for each assignment of `bank`, which is one *lane* of the arrays.
    """

    states: tuple[int, ...] = ()  # UNOBSERVED if hidden
    log_table: Floats = np.zeros(())  # normalised, with an axis for each hidden discrete variable
    values: tuple[float | None, ...] = ()  # None if hidden
    bank: tuple[int, ...] = ()  # ascending indices into `states`
    means: Floats = _EMPTY  # (lanes, hidden continuous variables)
    loadings: Floats = _EMPTY[..., None]  # (lanes, those, columns): covariance = loadings @ its T

    def list_hidden(self) -> list[int]:
        """The index into `states` of each axis of `log_table`."""
        return [index for index, state in enumerate(self.states) if state == UNOBSERVED]

    def compute_log_marginal(self, indices: Sequence[int]) -> Floats:
        """The flat joint of some hidden discrete variables."""
        axes = [*map(self.list_hidden().index, indices)]
        others = [axis for axis in range(self.log_table.ndim) if axis not in axes]
        size = math.prod([self.log_table.shape[axis] for axis in axes])
        return sum_log_rows(self.log_table.transpose(*others, *axes).reshape(-1, size))


def sum_log_rows(logs: Floats) -> Floats:
    """The log of the sum over the first axis of a matrix of logs."""
    if logs.size <= _MAX_PAIRWISE_ENTRIES or len(logs) <= 2:
        return np.logaddexp.reduce(logs)  # type: ignore[no-any-return]
    maxima = np.maximum(logs.max(axis=0), _LOWEST)
    with np.errstate(divide="ignore", under="ignore"):
        return np.log(np.exp(logs - maxima).sum(axis=0)) + maxima  # type: ignore[no-any-return]


def exponentiate_logs(logs: Floats) -> tuple[Floats, Floats | None]:
    """The probabilities, and the logs too if some probability underflows."""
    logs = np.minimum(logs, 0.0)
    if logs.min() > _LOG_UNDERFLOW:
        return make_read_only(np.exp(logs)), None
    with np.errstate(under="ignore"):
        return make_read_only(np.exp(logs)), make_read_only(logs)


def collect_marginals(posteriors: Sequence[tuple[Variable, Any]]) -> Marginals:
    """One result for posteriors from several queries, under the names of their variables."""
    slices, mixtures, offset = {}, {}, 0
    arrays, logs = [np.empty(0)], [np.empty(0)]
    for variable, posterior in posteriors:
        slices[variable.name] = variable, slice(offset, offset := offset + len(variable.states))
        if variable.is_discrete:
            arrays.append(posterior.array)
            logs.append(posterior.log_array)
        else:
            mixtures[variable.name] = _rename_posterior(posterior, variable.name)
    flat, flat_logs = make_read_only(np.concatenate(arrays)), make_read_only(np.concatenate(logs))
    underflows = ((flat_logs > -np.inf) & (flat_logs < _LOG_UNDERFLOW)).any()
    return Marginals(slices, flat, flat_logs if underflows else None, mixtures)


def _rename_posterior(posterior: Any, name: str) -> Any:
    if posterior.name == name:
        return posterior
    renamed = copy.copy(posterior)
    renamed._variable = posterior.variable.copy_with(name=name)  # noqa: SLF001
    return renamed
