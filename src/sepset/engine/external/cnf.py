"""A product of tables as a weighted CNF formula (after Chavira and Darwiche, 2008)."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sepset.engine.factor_graph import Potential
from sepset.runtime.array_types import Array

Cube = list[tuple[int, int]]  # the entries of a table that have these states on these axes


class WeightedFormula:
    """Its weighted model count is the sum of the product of tables whose log entries are at most 0.

    Attributes:
        state_literals: The literal that is true in each state of each variable.
        weights: Those of the literals whose weight is not 1.
    """

    def __init__(self, cardinalities: list[int], log_potentials: list[Potential]) -> None:
        self.variable_count = 0
        self.clauses: list[list[int]] = []
        self.weights: dict[int, float] = {}
        self.state_literals = [*map(self._add_indicators, cardinalities)]
        cubes: dict[int, list[tuple[float, Cube]]] = {}
        for scope, table in log_potentials:
            if id(table) not in cubes:
                cubes[id(table)] = [*_cover_entries(table)]
            for log_value, cube in cubes[id(table)]:
                literals = [self.state_literals[scope[axis]][state] for axis, state in cube]
                self._weigh_conjunction(literals, log_value)

    def _add_variable(self) -> int:
        self.variable_count += 1
        return self.variable_count

    def _add_indicators(self, cardinality: int) -> list[int]:
        if cardinality == 2:
            variable = self._add_variable()
            return [-variable, variable]
        literals = [self._add_variable() for _ in range(cardinality)]
        self.clauses.append(literals)
        self.clauses += ([-one, -other] for one, other in itertools.combinations(literals, 2))
        return literals

    def _weigh_conjunction(self, literals: list[int], log_value: float) -> None:
        negations = [-literal for literal in literals]
        if log_value == -math.inf:
            self.clauses.append(negations)
            return
        parameter = literals[0]
        if len(literals) > 1 or parameter in self.weights:
            parameter = self._add_variable()
            self.clauses.append([parameter, *negations])
            self.clauses += ([-parameter, literal] for literal in literals)
        self.weights[parameter] = math.exp(log_value)


def _cover_entries(table: Array) -> Iterator[tuple[float, Cube]]:
    """Maximal cubes of equal entries that cover all but those of log value 0.

    Cubes of impossible entries may overlap. The others may not, or a weight would count twice.
    """
    is_uncovered = table < 0
    for entry in map(tuple, np.argwhere(is_uncovered).tolist()):
        if not is_uncovered[entry]:
            continue
        log_value = float(table[entry])
        index: list[Any] = [*entry]
        for axis in range(table.ndim):
            wider = (*index[:axis], slice(None), *index[axis + 1 :])
            may_overlap = log_value == -math.inf
            if (table[wider] == log_value).all() and (may_overlap or is_uncovered[wider].all()):
                index[axis] = slice(None)
        is_uncovered[tuple(index)] = False
        yield log_value, [item for item in enumerate(index) if item[1] != slice(None)]
