"""Builds the network to fit from a list of arcs and the data's own states."""

from collections.abc import Collection, Sequence
from typing import Any

from sepset.data.headers import require_columns
from sepset.data.table_source import DataTable
from sepset.errors import EvidenceError, ModelError, OptionError
from sepset.graph.dag import find_children, find_cycle
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.learning.constraints import (
    Arcs,
    Graph,
    build_unfitted_network,
    build_unfitted_node,
    reject_discrete_children,
    validate_arcs,
)
from sepset.learning.training_data import TrainingData, encode_training_data
from sepset.model.names import make_unknown_variable_error
from sepset.model.plates import Plate
from sepset.model.references import parse_parent_reference
from sepset.network.bayesian import BayesianNetwork
from sepset.support.formatting import format_list
from sepset.support.immutable import Floats


def list_arcs(arcs: Arcs) -> list[tuple[str, str]]:
    pairs = [(str(parent), str(child)) for parent, child in validate_arcs(arcs, "network")]
    if not pairs:
        raise ModelError("network is an empty list of arcs; give at least one (parent, child) pair")
    return pairs


def list_arc_columns(arcs: Sequence[tuple[str, str]], *, has_lags: bool) -> list[str]:
    """The distinct columns that the arcs name. With `has_lags`, the parent X[t-1] names X."""
    pairs = [(_remove_lag(parent), child) for parent, child in arcs] if has_lags else arcs
    return [*dict.fromkeys(name for pair in pairs for name in pair)]


def build_network_from_arcs(
    arcs: Sequence[tuple[str, str]],
    table: DataTable,
    ignored: Collection[str],
    weights: Floats,
    **options: Any,
) -> tuple[BayesianNetwork, EncodedRows, tuple[str, ...]]:
    """The network with uniform CPTs, the encoded rows, and the names of the binned columns.

    `options` are those of `encode_training_data`.
    """
    for parent, _ in arcs:
        if parent not in table.column_names and parse_parent_reference(parent).lag:
            raise OptionError(
                f"there is no column {parent!r}; a lagged parent needs sequence or time"
                " (--sequence or --time), and one row per slice"
            )
    names = _select_columns(list_arc_columns(arcs, has_lags=False), table, ignored)
    graph = _build_acyclic_graph(arcs, names)
    variables, rows, binned = _encode_columns(table, names, weights, **options)
    reject_discrete_children(variables, graph)
    return build_unfitted_network(variables, graph), rows, binned


def build_dynamic_network(
    arcs: Sequence[tuple[str, str]],
    table: DataTable,
    ignored: Collection[str],
    weights: Floats,
    **options: Any,
) -> tuple[BayesianNetwork, tuple[str, ...]]:
    """As `build_network_from_arcs`, in the shortest plate that has every version of each node.

    A node has a version for each of its lags, with the parents up to that lag.
    """
    references = {parent: parse_parent_reference(parent) for parent, _ in arcs}
    plates = sorted({item.plate for item in references.values() if item.plate}) or ["t"]
    if len(plates) > 1:
        raise ModelError(f"the arcs have lags along {format_list(plates)}; use one name for time")
    for _, child in arcs:
        if parse_parent_reference(child).lag:
            raise ModelError(f"the child {child!r} has a lag; only an arc's parent can have one")
    names = _select_columns(list_arc_columns(arcs, has_lags=True), table, ignored)
    _build_acyclic_graph([arc for arc in arcs if not references[arc[0]].lag], names)
    variables, _, binned = _encode_columns(table, names, weights, **options)
    first, nodes, graph = [], [], []
    for variable in variables:
        parents = {
            parent: names.index(_remove_lag(parent))
            for parent, child in arcs
            if child == variable.name
        }
        graph.append(tuple(parents.values()))
        lagged = [
            (references[name].lag, variables[parents[name]].copy_with(name=name))
            for name in parents
        ]
        *earlier, last = (
            build_unfitted_node(variable, [parent for lag, parent in lagged if lag <= max_lag])
            for max_lag in sorted({0, *(lag for lag, _ in lagged)})
        )
        first += earlier
        nodes.append(last)
    reject_discrete_children(variables, graph)
    size = 1 + max(reference.lag for reference in references.values())
    return BayesianNetwork([Plate(plates[0], size, nodes, first=first)]), binned


def _remove_lag(parent: str) -> str:
    reference = parse_parent_reference(parent)
    return reference.name if reference.lag else parent


def _select_columns(endpoints: list[str], table: DataTable, ignored: Collection[str]) -> list[str]:
    """`endpoints` in the table's order."""
    selected = dict.fromkeys(endpoints)
    require_columns(selected, table.column_names)
    for name in ignored:
        if name in selected:
            raise OptionError(f"{name!r} is in an arc, so it must not be ignored or be the weights")
    return [name for name in table.column_names if name in selected]


def _encode_columns(
    table: DataTable, names: list[str], weights: Floats, *, target: object, **options: Any
) -> TrainingData:
    if not len(table):
        raise EvidenceError("there are no rows to fit")
    if target is not None and str(target) not in names:
        raise make_unknown_variable_error(str(target), names)
    return encode_training_data(
        table, names, weights, target=None if target is None else str(target), **options
    )


def _build_acyclic_graph(arcs: Sequence[tuple[str, str]], names: list[str]) -> Graph:
    """Each column's parents, in the order of the arcs."""
    indices = {name: index for index, name in enumerate(names)}
    graph: Graph = [() for _ in names]
    for parent, child in dict.fromkeys(arcs):
        graph[indices[child]] += (indices[parent],)
    if cycle := find_cycle(graph, find_children(graph)):
        path = " → ".join(names[index] for index in [*cycle, cycle[0]])
        raise ModelError(f"the arcs form a cycle: {path}; remove or reverse one of them")
    return graph
