"""A connected part of a dynamic network: its memory, and a cache of planned steps."""

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from sepset.errors import EvidenceError, ImpossibleEvidence
from sepset.graph.closure import find_closure
from sepset.graph.dag import find_children
from sepset.inference.evidence_parsing import describe_findings
from sepset.inference.filtering.belief import Belief
from sepset.inference.filtering.readings import ReadingParser, expand_findings
from sepset.inference.filtering.step import Step, Transition
from sepset.inference.filtering.window import Memory, Window
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.model.time_structure import SliceNode, SliceParent, TimeStructure
from sepset.model.variable import Variable
from sepset.model.variable_index import VariableIndex
from sepset.support.formatting import escape_unprintable, format_list

STATIC_SLICE = -1  # the index of the step that enters the static variables

# The cache is emptied at this many table entries, so memory does not grow with the updates.
_MAX_CACHE_SIZE, _ENTRY_OVERHEAD = 2**20, 2**10


class Slices(NamedTuple):
    """Some of the nodes of `structure`, in its order."""

    structure: TimeStructure
    static_nodes: Sequence[SliceNode]
    versions: Sequence[Sequence[SliceNode]]  # the slice at each of `structure.starts`
    terminal_nodes: Sequence[SliceNode]

    def get_slice(self, index: int) -> Sequence[SliceNode]:
        return self.versions[bisect_right(self.structure.starts, index) - 1]


class Component:
    """Threads may share it: a cache entry is complete when stored, and never changes.

    Attributes:
        variables: Those of the whole network by name, without a time index.
        temporal: The names of its own variables in a slice.
        static: The names of its own static variables.
    """

    def __init__(
        self, slices: Slices, variables: Mapping[str, Variable], variable_index: VariableIndex
    ) -> None:
        self._slices, self.variables, self._variable_index = slices, variables, variable_index
        self.static, self.temporal = (
            dict.fromkeys(node.name for node in group)
            for group in (slices.static_nodes, slices.get_slice(0))
        )
        lags = slices.structure.interface
        self._interface = {name: lags[name] for name in self.temporal if name in lags}
        self._static_memory = self._find_static_memory()
        self._order, self._plate = slices.structure.order, slices.structure.plate
        self._cache: dict[Hashable, Any] = {}
        self._cache_size = 0

    def get_memory(self, index: int) -> Memory:
        """What a filter remembers before slice `index`."""
        key = "memory", min(index, self._order)
        if (memory := self._cache.get(key)) is None:
            slots = [SliceParent(name) for name in self._static_memory if index != STATIC_SLICE]
            slots += [
                SliceParent(name, lag)
                for name, max_lag in self._interface.items()
                for lag in range(min(max_lag, index), 0, -1)
            ]
            discrete = tuple([slot for slot in slots if self.variables[slot.name].is_discrete])
            continuous = [slot for slot in slots if not self.variables[slot.name].is_discrete]
            memory = self._store(key, Memory(discrete, tuple(continuous)), len(slots))
        return memory  # type: ignore[no-any-return]

    def advance(
        self, index: int, belief: Belief, findings: Mapping[str, object]
    ) -> tuple[Belief, float, dict[str, object]]:
        """The belief after slice `index`, the findings' log-likelihood, and a copy of them."""
        transition, parser = self._get_transition(index, belief)
        readings = parser.parse(belief, findings)
        if readings is None:
            findings = dict(expand_findings(self._variable_index, findings))
            if (readings := parser.parse(belief, findings)) is None:
                raise self._make_role_error(index, findings)
        key = parser, readings.pattern
        if (step := self._cache.get(key)) is None:
            step = Step(transition, belief, readings)
            self._store(key, step, step.size)
        if (result := step.run(belief, readings)) is None:
            raise _make_conflict_error(transition.window, index, belief, readings.findings)
        return result[0], result[1], readings.findings

    def get_window(self, index: int, belief: Belief) -> Window:
        return self._get_transition(index, belief)[0].window

    def build_forecast_window(self, index: int, belief: Belief, slice_count: int) -> Window:
        slices = [*map(self._slices.get_slice, range(index, index + slice_count))]
        return Window(self.get_memory(index), belief, slices, self.variables, self._plate)

    def _get_transition(self, index: int, belief: Belief) -> tuple[Transition, ReadingParser]:
        hidden = [value is None for value in belief.values] if belief.values else ()
        key = min(index, self._order), belief.bank, *hidden
        return self._cache.get(key) or self._build_transition(key, index, belief)

    def _build_transition(
        self, key: Hashable, index: int, belief: Belief
    ) -> tuple[Transition, ReadingParser]:
        slices, is_static = self._slices, index == STATIC_SLICE
        nodes = (
            slices.static_nodes if is_static else (*slices.get_slice(index), *slices.terminal_nodes)
        )
        window = Window(self.get_memory(index), belief, [nodes], self.variables, self._plate)
        discrete, continuous = (
            [window.indices[name, 1 - lag if lag else 0] for name, lag in slots]
            for slots in self.get_memory(index + 1)
        )
        parser = ReadingParser(window, self.static if is_static else self.temporal, discrete)
        entry = Transition(window, discrete, continuous), parser
        self._store(key, entry, 64 * len(window.scope))
        return entry

    def _store(self, key: Hashable, value: Any, size: int) -> Any:
        if self._cache_size > _MAX_CACHE_SIZE + 4 * size:
            self._cache, self._cache_size = {}, 0
        self._cache[key] = value
        self._cache_size += size + _ENTRY_OVERHEAD
        return value

    def _find_static_memory(self) -> list[str]:
        """The static variables given which the other static ones are independent of all slices.

        They are the slices' parents, the Gaussians linked to those, and their discrete parents.
        """
        nodes = self._slices.static_nodes
        vertices = {node.name: vertex for vertex, node in enumerate(nodes)}
        groups = (*self._slices.versions, self._slices.terminal_nodes)
        used = {name for group in groups for node in group for name, _ in node.parents}
        parents = [[vertices[name] for name, _ in node.parents] for node in nodes]
        neighbours = [
            [] if node.node.is_discrete else [*node_parents, *children]
            for node, node_parents, children in zip(
                nodes, parents, find_children(parents), strict=True
            )
        ]
        kept = find_closure([vertices[name] for name in used & vertices.keys()], neighbours)
        return [nodes[vertex].name for vertex in sorted(kept)]

    def _make_role_error(self, index: int, findings: Mapping[str, object]) -> EvidenceError:
        allowed = self.static if index == STATIC_SLICE else self.temporal
        name = next(name for name in findings if name not in allowed)
        if name in self.static:
            return EvidenceError(f"{name} is static, so give its finding to start_filter")
        if name in self.temporal:
            return EvidenceError(f"{name} is in every slice, so give its findings to update")
        return EvidenceError(
            f"{name} depends on the last slice, so a filter takes no finding on it"
        )


def _make_conflict_error(
    window: Window, index: int, belief: Belief, findings: dict[str, object]
) -> ImpossibleEvidence:
    error = build_conflict_error(window.build_case(belief, findings).encoded_evidence)
    if index == STATIC_SLICE:
        return error
    conflict = {name: value for name, value in error.findings.items() if name in findings}
    described = escape_unprintable(format_list(describe_findings(conflict or findings)))
    history = ", given the earlier findings" if index or belief.states or belief.values else ""
    return ImpossibleEvidence(
        f"the evidence is impossible: {described} cannot occur in slice {index:,}{history}",
        conflict or findings,
    )
