"""The arrays that the linear Gaussian kernels share.

A *node* is a Gaussian, numbered by its rank among the Gaussians. Each node of a system contributes
one equation, or *row*. Each node that may be unobserved is also a *column*, numbered in elimination
order. A *lane* is one discrete configuration with one vector of observed values.
"""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np

from sepset.runtime.array_types import (
    Array,
    ArrayType,
    Float64Array1D,
    Float64Array2D,
    Int64Array1D,
    Int64Array2D,
)

# Unsigned, so that indexing by its elements needs no check for negative indices.
UInt32Array1D: TypeAlias = Annotated[Array, ArrayType(np.uint32, 1)]

NONE = -1
EMPTY_VARIANCE = -1.0  # of a column that has no equation yet
MEAN, SD, FIRST_WEIGHT = range(3)  # the layout of one configuration's parameters


class Arcs(NamedTuple):
    """Each node's continuous parents, in CSR form."""

    parent_offsets: Int64Array1D
    parents: UInt32Array1D
    ranks: Int64Array1D  # by node: a topological order that departs from the nodes' only if it must


class Structure(NamedTuple):
    """The sparsity pattern of a system's triangular factor. Columns are in postorder."""

    nodes: Int64Array1D  # by row
    columns: Int64Array1D  # by node of the model; NONE if it has no column
    column_nodes: Int64Array1D  # by column
    entry_offsets: Int64Array1D  # by column: its range of `entry_columns`
    entry_columns: UInt32Array1D  # the later columns that it is regressed on, in ascending order
    row_offsets: Int64Array1D  # by column: the range of `row_order` that has it as first column
    row_order: Int64Array1D  # the rows by first column, and then those without any
    frame_slots: Int64Array1D  # by column: the buffer for its clique's covariance


class Factorisation(NamedTuple):
    """For column j: x[j] + Σ coefficients[e] × x[entry_columns[e]] ~ N(constants[j], variances[j]).

    `magnitudes`, `scales` and `ranks` are used only where the variance is 0.
    """

    coefficients: Float64Array1D
    constants: Float64Array1D
    variances: Float64Array1D
    magnitudes: Float64Array1D  # of the terms summed into the constant, which bound its rounding
    scales: Float64Array1D  # the divisor that normalised the equation
    ranks: Int64Array1D  # that of the last observed node that the equation depends on, or NONE
    starts: Int64Array1D  # of each column's final coefficients, which a repeated column shares


class Lanes(NamedTuple):
    """The inputs. An array with a single lane is shared by all lanes."""

    parameters: Float64Array1D
    parameter_offsets: Int64Array1D  # by node
    configurations: Int64Array2D  # (lanes, rows)
    values: Float64Array2D  # (lanes, nodes of the model); NaN if unobserved
    labels: Int64Array1D  # by row: the column of `log_densities` that it adds to
    noise: Float64Array2D  # (lanes, rows): standard normal numbers for `draws`
    family_offsets: Int64Array1D  # by row: its range of `families`
    joint_rows: Int64Array1D  # the rows of `loadings`


class Lane(NamedTuple):
    """One lane's inputs, and the outputs that its factorisation adds to."""

    parameters: Array
    parameter_offsets: Array
    configurations: Array
    values: Array
    labels: Array
    columns: Array  # as in `Structure`, but NONE for a node that this lane observes
    log_densities: Array
    point_counts: Array


class Repetition(NamedTuple):
    """The state of `steady_state`."""

    period: int  # in columns
    pending: Array  # by segment: its count of pending columns, or NONE if it must be computed
    tape: Array
    snapshot: Array  # (largest clique, largest clique): the pending equations, or a frame


class Outputs(NamedTuple):
    """The results, with lanes on the first axis. An array without entries is not computed."""

    log_densities: Float64Array2D
    point_counts: Int64Array2D
    means: Float64Array2D
    sds: Float64Array2D
    families: Float64Array2D
    draws: Float64Array2D
    loadings: Float64Array2D  # (lanes, joint rows × columns)
