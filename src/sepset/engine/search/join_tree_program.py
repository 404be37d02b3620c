"""Plans incremental join tree bounds for marginal MAP (Yuan and Hansen, 2009).

The tree ignores the rule that sums precede maxima, which keeps its tables small and makes its
result an upper bound (Park and Darwiche, 2003). The search assigns the targets in the order of a
walk around the tree, so each message is recomputed at most once. A message keeps targets in its
scope for as long as the size limit allows, since a later maximum gives a tighter bound.
"""

import math
from typing import NamedTuple

import numpy as np

from sepset.engine.kernels.bounds.records import OrderedModel
from sepset.engine.kernels.search.join_tree import LEVEL_STEP_DTYPE, LevelProgram
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled

# Times, as equivalent numbers of multiplications.
_STEP_WORK, _ENTRY_WORK, _MAX_TERM_WORK, _SUM_TERM_WORK = 30, 3, 2, 10


class _Table(NamedTuple):
    offset: int
    strides: dict[int, int]  # by variable
    last_valid_level: float = math.inf  # the first level of a target that it has maximised over


class JoinTree:
    """An unrooted binary tree. Its leaves are the input tables, and a unit table for each target.

    Attributes:
        targets: The maximised variables, in the order of the search.
        leaves: The leaf of each target's unit table, where its bounds arrive.
    """

    def __init__(self, model: OrderedModel, is_target: Array) -> None:
        self.model, unit_offset = model, len(model.log_values)
        axes = [*zip(model.scopes.tolist(), model.strides.tolist(), strict=True)]
        self.tables = [
            _Table(offset, dict(axes[first : first + arity]))
            for offset, first, arity in model.tables[["offset", "first_axis", "arity"]].tolist()
        ]
        self.leaves = {}
        for target in np.flatnonzero(is_target).tolist():
            self.leaves[target] = len(self.tables)
            self.tables.append(_Table(unit_offset, {target: 0}))
        self.tables.append(_Table(unit_offset, {}))  # so that every inner node has three neighbours
        self.neighbours: list[list[int]] = [[] for _ in self.tables]
        self._scopes = [{*table.strides} for table in self.tables]  # on the edge to a higher node
        self._join_buckets()
        self.targets = self._order_targets()

    def get_separator(self, node: int, neighbour: int) -> set[int]:
        return self._scopes[min(node, neighbour)]

    def _join_buckets(self) -> None:
        """Join the tables of each bucket, smallest first, as variable elimination would."""
        scopes, neighbours, root = self._scopes, self.neighbours, len(self.model.sizes)
        buckets: list[list[int]] = [[] for _ in range(root + 1)]
        for leaf, scope in enumerate(scopes[:-1]):
            buckets[min(scope, default=root)].append(leaf)
        for variable, bucket in enumerate(buckets):
            node, *others = sorted(bucket, key=lambda member: len(scopes[member]))
            for other in others:
                for member in (node, other):
                    neighbours[member].append(len(scopes))
                neighbours.append([node, other])
                scopes.append(scopes[node] | scopes[other])
                node = len(scopes) - 1
            if variable < root:
                scopes[node].discard(variable)
                buckets[min(scopes[node], default=root)].append(node)
        neighbours[node].append(len(self.tables) - 1)
        neighbours[len(self.tables) - 1].append(node)

    def _order_targets(self) -> list[int]:
        """Walk from a peripheral leaf, and into the smaller subtree first."""
        targets = {leaf: target for target, leaf in self.leaves.items()}
        start = next(node for node in reversed(self._list_parents(0)) if node in targets)
        parents, sizes = self._list_parents(start), [1] * len(self.neighbours)
        for node in reversed(parents):
            sizes[parents[node]] += sizes[node]
        order, stack = [], [start]
        while stack:
            if (node := stack.pop()) in targets:
                order.append(targets[node])
            children = [other for other in self.neighbours[node] if other != parents[node]]
            stack += sorted(children, key=sizes.__getitem__, reverse=True)
        return order

    def _list_parents(self, start: int) -> dict[int, int]:
        """Each node's neighbour towards `start`, keyed in breadth-first order."""
        parents, queue = {start: start}, [start]
        for node in queue:
            for neighbour in self.neighbours[node]:
                if neighbour not in parents:
                    parents[neighbour] = node
                    queue.append(neighbour)
        return parents


class ProgramBuilder:
    """The program of a tree, in which no step exceeds `max_size` terms for the sake of a target.

    Attributes:
        value_count: The entries of all tables: the model's, one of log 1, and then the results.
        max_step_size: The most entries of a result, or terms of an entry.
    """

    def __init__(self, tree: JoinTree, first_max_size: float, max_size: float) -> None:
        self._tree, self._max_size, self._sizes = tree, first_max_size, tree.model.sizes.tolist()
        self._levels = [len(tree.targets)] * len(self._sizes)  # summed variables come last
        for level, target in enumerate(tree.targets):
            self._levels[target] = level
        self._summed = {*range(len(self._sizes))} - {*tree.targets}
        self._unit = tree.tables[-1]
        self.value_count, self.max_step_size = self._unit.offset + 1, 1
        self._messages: dict[tuple[int, int], _Table] = {}
        self._steps: list[tuple[int, ...]] = []
        self._axes: list[tuple[int, int, int]] = []
        step_ends = []
        for self._level, target in enumerate(tree.targets):
            leaf = tree.leaves[target]
            message = self._request_message(tree.neighbours[leaf][0], leaf)
            if self._level == 0:
                self._shrink_messages(max_size)
            reduced = self._list_free(message) - {target}
            self._add_step(message, tree.tables[leaf], reduced, is_max=True)
            step_ends.append(len(self._steps))
        self.program = LevelProgram(
            np.array(self._steps, LEVEL_STEP_DTYPE),
            np.array(self._axes, np.int64),
            np.array(step_ends, np.int64),
            tree.model.sizes[tree.targets],
        )

    def _request_message(self, source: int, destination: int) -> _Table:
        """Add the steps for a message, and for those that it needs, unless they are still valid."""
        neighbours, stack = self._tree.neighbours, [(source, destination)]
        while stack:
            raise_if_cancelled()
            node, receiver = edge = stack[-1]
            incoming = [(other, node) for other in neighbours[node] if other != receiver]
            if self._is_valid(edge):
                stack.pop()
            elif missing := [edge for edge in incoming if not self._is_valid(edge)]:
                stack += missing
            else:
                operands = [*map(self._messages.__getitem__, incoming)]
                left, right = operands or (self._tree.tables[node], self._unit)
                self._messages[edge] = self._contract(left, right, self._tree.get_separator(*edge))
        return self._messages[source, destination]

    def _shrink_messages(self, max_size: float) -> None:
        """Lower the size limit, and apply it to the messages so far, so that nodes need not."""
        self._max_size = max_size
        for edge, message in self._messages.items():
            scope = self._list_free(message)
            if maximised := self._choose_maximised(scope, scope - self._tree.get_separator(*edge)):
                self._messages[edge] = self._add_step(message, self._unit, maximised, is_max=True)

    def _choose_maximised(self, scope: set[int], candidates: set[int]) -> set[int]:
        """The targets among `candidates` that a table over `scope` must lose, the latest first."""
        size, maximised, has_sums = self._count_entries(scope), set(), scope & self._summed
        for target in sorted(candidates - self._summed, key=self._levels.__getitem__, reverse=True):
            if size > self._max_size or not has_sums:
                maximised.add(target)
                size //= self._sizes[target]
        return maximised

    def _is_valid(self, edge: tuple[int, int]) -> bool:
        return edge in self._messages and self._messages[edge].last_valid_level >= self._level

    def _contract(self, left: _Table, right: _Table, separator: set[int]) -> _Table:
        """Sum out what `separator` lacks, after the maxima that the size limit requires."""
        left_scope, right_scope = self._list_free(left), self._list_free(right)
        scope = left_scope | right_scope
        maximised = self._choose_maximised(scope, (left_scope ^ right_scope) - separator)
        summed = (scope & self._summed) - separator
        if maximised & left_scope:
            left = self._add_step(left, self._unit, maximised & left_scope, is_max=True)
        if maximised & right_scope:
            right = self._add_step(right, self._unit, maximised & right_scope, is_max=True)
        if right is self._unit and not summed:
            return left
        return self._add_step(left, right, summed, is_max=False)

    def _add_step(self, left: _Table, right: _Table, reduced: set[int], *, is_max: bool) -> _Table:
        levels, sizes, axes = self._levels, self._sizes, self._axes
        scope = sorted(left.strides.keys() | right.strides.keys(), key=levels.__getitem__)
        assigned = [variable for variable in scope if levels[variable] < self._level]
        kept = [variable for variable in scope[len(assigned) :] if variable not in reduced]
        bounds = [len(axes)]
        for variables, numbers in ((assigned, levels), (kept, sizes), (sorted(reduced), sizes)):
            axes += [
                (numbers[variable], left.strides.get(variable, 0), right.strides.get(variable, 0))
                for variable in variables
            ]
            bounds.append(len(axes))
        strides, entry_count, term_count = {}, 1, self._count_entries(reduced)
        for variable in reversed(kept):
            strides[variable], entry_count = entry_count, entry_count * sizes[variable]
        term_work = _MAX_TERM_WORK if is_max or not reduced else _SUM_TERM_WORK
        work = _STEP_WORK + len(scope) + entry_count * (_ENTRY_WORK + term_work * term_count)
        offset, self.value_count = self.value_count, self.value_count + entry_count
        self._steps.append((offset, left.offset, right.offset, *bounds, work, is_max))
        self.max_step_size = max(self.max_step_size, entry_count, term_count)
        valid_levels = [levels[target] for target in reduced] if is_max else []
        return _Table(
            offset, strides, min(left.last_valid_level, right.last_valid_level, *valid_levels)
        )

    def _list_free(self, table: _Table) -> set[int]:
        """The variables of a table that are unassigned at the current level."""
        return {variable for variable in table.strides if self._levels[variable] >= self._level}

    def _count_entries(self, variables: set[int]) -> int:
        return math.prod(map(self._sizes.__getitem__, variables))
