"""One variable's posteriors or values, from those of a chain's state."""

from collections.abc import Iterator

import numpy as np

from sepset.engine.chains.findings import Sequences, count_phases
from sepset.engine.chains.model import Chain
from sepset.runtime.array_types import Array


def iter_phases(
    chain: Chain, variable: int, slice_indices: Array
) -> Iterator[tuple[int, Array | slice]]:
    """Each phase of a variable, with an index that selects its slices. A later one overrides."""
    yield (last := count_phases(chain, variable) - 1), slice(None)
    for phase in range(last):
        yield phase, (slice_indices == phase).nonzero()[0]


def sum_by_row(probabilities: Array, rows: Array) -> Array:
    """Add up the columns of `probabilities` that have equal `rows`. Every row must occur."""
    if rows.tolist() == [*range(len(rows))]:
        return probabilities
    return np.asarray(probabilities @ np.eye(rows.max() + 1)[rows])


def fill_findings(
    chain: Chain,
    sequences: Sequences,
    variable: int,
    path: Array,
    generator: np.random.Generator | None,
) -> Array:
    """A variable's findings, with each missing one sampled or else its mode, given `path`."""
    is_discrete = bool(chain.layout.variables[variable].cardinality)
    values = None
    for phase, selection in iter_phases(chain, variable, sequences.slice_indices[:-1]):
        parameters, rows = chain.get_conditional(variable, phase)
        rows = rows.take(path[selection])
        if parameters is None:
            return rows
        if is_discrete:
            chosen = _choose_states(parameters, rows, generator)
        else:
            chosen = parameters[0][rows]
            if generator:
                chosen += parameters[1][rows] * generator.standard_normal(len(rows))
        if values is None:
            values = chosen
        else:
            values[selection] = chosen
    assert values is not None
    if (findings := sequences.findings.get(variable)) is not None:
        np.copyto(values, findings, where=findings >= 0 if is_discrete else ~np.isnan(findings))
    return values


def _choose_states(table: Array, rows: Array, generator: np.random.Generator | None) -> Array:
    if generator is None:
        return np.asarray(table.argmax(axis=1)[rows])
    # Complex numbers sort by their real part first, so one search inverts the CDFs of all rows.
    totals = table.cumsum(axis=1)
    keys = np.arange(len(table))[:, None] + 1j * (totals / totals[:, -1:])
    entries = np.searchsorted(keys.ravel(), rows + 1j * generator.random(len(rows)), "right")
    return np.asarray(entries - rows * table.shape[1])
