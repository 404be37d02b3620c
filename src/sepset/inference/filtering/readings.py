"""Sorts one slice's findings by how a step uses them."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sepset.engine.api import UNOBSERVED
from sepset.errors import EvidenceError
from sepset.inference.evidence_parsing import (
    SoftFinding,
    parse_finding,
    parse_number,
    parse_plate_findings,
)
from sepset.inference.filtering.belief import Belief
from sepset.inference.filtering.window import Window
from sepset.model.nodes import Node
from sepset.model.variable_index import VariableIndex
from sepset.support.immutable import Floats

_FLOAT_TYPES = (float, np.floating)


class Readings(NamedTuple):
    """Keyed by the window's variable indices. Remembered observations are included."""

    findings: dict[str, object]  # the slice's own, by name; they share nothing with the caller's
    states: list[int]  # hard findings, except for `emissions`
    emissions: dict[int, int]  # hard findings on leaves whose parents are all remembered
    log_weights: dict[int, Floats]  # soft findings
    values: dict[int, float]
    ranged: list[int]  # Gaussians whose finding is not a number

    @property
    def pattern(self) -> Hashable:
        """Equal for readings that one `Step` serves. Each None ends a group."""
        _, states, emissions, weights, values, ranged = self
        return (*states, *emissions, None, *weights, None, *values, None, *ranged)


class ReadingParser:
    def __init__(self, window: Window, observable: Collection[str], kept: Collection[int]) -> None:
        self._window = window
        self._unobserved = [UNOBSERVED] * (len(window.scope) - window.discrete_count)
        remembered = {*kept, *range(window.memory_count)}
        inner = remembered.union(*window.parents)
        self._lookup = {
            variable.name: (
                index,
                variable,
                isinstance(window.nodes[index], Node)
                and index not in inner
                and remembered.issuperset(window.parents[index]),
            )
            for index, variable in enumerate(window.scope)
            if variable.name in observable
        }

    def parse(self, belief: Belief, findings: Mapping[str, object]) -> Readings | None:
        """None if a name is not that of one observable variable."""
        readings = Readings({}, [*belief.states, *self._unobserved], {}, {}, {}, [])
        copied, states, emissions, log_weights, values, ranged = readings
        for index, value in enumerate(belief.values, len(belief.states)):
            if value is not None:
                values[index] = value
        for name, finding in findings.items():
            if (entry := self._lookup.get(name)) is None:
                return None
            index, variable, is_emission = entry
            if is_missing(finding):
                continue
            if variable.states:
                parsed = parse_finding(variable, index, finding)
                if isinstance(parsed, SoftFinding):
                    copied[name], log_weights[index] = parsed.value, parsed.log_weights.table
                else:
                    copied[name] = variable.states[parsed]
                    (emissions if is_emission else states)[index] = parsed
                continue
            try:
                copied[name] = values[index] = parse_number(name, finding)
            except EvidenceError:
                self._window.build_case(belief, {name: finding})  # raises unless it is a range
                copied[name] = finding
                ranged.append(index)
        return readings


def is_missing(finding: object) -> bool:
    """None, NaN, or the NA of pandas, which is not imported."""
    if isinstance(finding, _FLOAT_TYPES):
        return math.isnan(finding)
    return finding is None or type(finding).__name__ == "NAType"


def expand_findings(
    index: VariableIndex, findings: Mapping[str, object]
) -> Iterator[tuple[str, object]]:
    """A finding for each instance of a node in another plate. Raises for an unknown name."""
    for name, finding in findings.items():
        if name not in index.all_groups:
            yield index.names[index.get_index(name)], finding
        elif not is_missing(finding):
            indices, shape = index.all_groups[name]
            items = parse_plate_findings(name, finding, shape)
            for instance, item in zip(index.get_names(indices), items, strict=True):
                if item is not None:
                    if instance in findings:
                        raise EvidenceError(
                            f"{instance} is given both by itself and as part of {name}"
                        )
                    yield instance, item
