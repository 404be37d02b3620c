"""What all the filters of one network share: its variables, in independent components."""

from collections.abc import Mapping, Sequence
from typing import Any

from sepset.graph.closure import find_closure
from sepset.inference.filtering.component import Component, Slices
from sepset.inference.filtering.readings import expand_findings
from sepset.model.time_structure import SliceNode, TimeStructure, build_time_structure
from sepset.model.variable_index import VariableIndex


class FilterModel:
    """No arc joins two of its components, so the belief is the product of theirs.

    Attributes:
        variables: The static, temporal and terminal variables by name, without a time index.
        temporal: The names of a slice's variables.
        static: The names of the static variables.
        component_indices: By the name of each variable.
    """

    def __init__(self, network: Any) -> None:
        self.network = network
        self.structure = structure = network.time_structure or build_time_structure(
            network.declarations
        )
        self._ranks = {item.template.node.name: n for n, item in enumerate(network.declarations)}
        groups = (structure.static_nodes, structure.get_slice(0), structure.terminal_nodes)
        nodes = self._sort([node for group in groups for node in group])
        self.variables = {node.name: node.node.variable.copy_with(name=node.name) for node in nodes}
        self.variable_index = VariableIndex([*self.variables], {})
        self.static, self.temporal = (
            dict.fromkeys(node.name for node in self._sort(group)) for group in groups[:2]
        )
        self.component_indices = _label_components(structure, self.variable_index)
        self._count = max(self.component_indices.values()) + 1
        static, terminal = self._split(structure.static_nodes), self._split(groups[2])
        slices = [self._split(structure.get_slice(start)) for start in structure.starts]
        self.components = [
            Component(
                Slices(structure, static[index], [item[index] for item in slices], terminal[index]),
                self.variables,
                self.variable_index,
            )
            for index in range(self._count)
        ]

    def split_findings(self, findings: Mapping[str, object]) -> Sequence[Mapping[str, object]]:
        """Each component's findings. Raises EvidenceError for an unknown name."""
        if self._count == 1:
            return (findings,)
        parts: list[dict[str, object]] = [{} for _ in self.components]
        for name, finding in expand_findings(self.variable_index, findings):
            parts[self.component_indices[name]][name] = finding
        return parts

    def _split(self, nodes: Sequence[SliceNode]) -> list[list[SliceNode]]:
        parts: list[list[SliceNode]] = [[] for _ in range(self._count)]
        for node in nodes:
            parts[self.component_indices[node.name]].append(node)
        return parts

    def _sort(self, nodes: Sequence[SliceNode]) -> list[SliceNode]:
        """In the network's order."""
        select = self.structure.select_instances
        return sorted(nodes, key=lambda node: (self._ranks[node.declared_name], select(node)))


def _label_components(structure: TimeStructure, variable_index: VariableIndex) -> dict[str, int]:
    """The connected components with something to remember. The other variables join the first."""
    vertices, static = variable_index.indices, {node.name for node in structure.static_nodes}
    temporal = [node for start in structure.starts for node in structure.get_slice(start)]
    neighbours: list[list[int]] = [[] for _ in vertices]
    for node in (*structure.static_nodes, *temporal, *structure.terminal_nodes):
        for name, _ in node.parents:
            neighbours[vertices[name]].append(vertices[node.name])
            neighbours[vertices[node.name]].append(vertices[name])
    labels: dict[int, int] = {}
    count = 0
    for node in temporal:
        has_memory = any(lag or name in static for name, lag in node.parents)
        if has_memory and vertices[node.name] not in labels:
            labels |= dict.fromkeys(find_closure([vertices[node.name]], neighbours), count)
            count += 1
    return {name: labels.get(vertex, 0) for name, vertex in vertices.items()}
