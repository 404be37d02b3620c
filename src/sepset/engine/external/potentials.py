"""Presents the tables of an OrderedModel as the arrays that the solvers' encoders read."""

import math

from sepset.engine.factor_graph import Potential
from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.runtime.array_types import Array


def list_normalised_potentials(model: OrderedModel) -> tuple[list[Potential], float]:
    """Log tables whose maxima are 0, and the log constant that completes their product.

    Equal tables are one object, as encoded formulas repeat a few.
    """
    scopes, sizes = model.scopes.tolist(), model.sizes.tolist()
    records = model.tables[["first_axis", "arity", "offset", "size"]].tolist()
    potentials, maxima = [], [model.log_constant]
    normalised: dict[object, tuple[Array, float]] = {}
    for first_axis, arity, offset, size in records:
        scope, entries = scopes[first_axis : first_axis + arity], model.log_values[offset:][:size]
        shape = tuple([sizes[variable] for variable in scope])
        if (key := (entries.tobytes(), shape)) not in normalised:
            table, maximum = entries.reshape(shape), float(entries.max())
            normalised[key] = (table - maximum if maximum > -math.inf else table), maximum
        table, maximum = normalised[key]
        potentials.append(Potential(scope, table))
        maxima.append(maximum)
    return potentials, math.fsum(maxima)
