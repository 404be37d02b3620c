"""A set of findings on an encoded network."""

from collections.abc import Container, Iterable, Iterator, Mapping

import numpy as np

from sepset.engine.api import UNOBSERVED, Potential, RetractableEvidence
from sepset.errors import EvidenceError
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence_parsing import (
    SoftFinding,
    make_indicator,
    parse_finding,
    parse_plate_findings,
    parse_state_set,
    require_discrete,
)
from sepset.runtime.array_types import Array


class Evidence(RetractableEvidence):
    """An immutable set of findings, at most one for each variable.

    Attributes:
        observed: Each variable's hard finding as a state index, or UNOBSERVED.
        soft: Soft findings, by variable index.
        log_offset: The constant taken out of `log_weights`, which a log-likelihood adds back.
    """

    __slots__ = ("encoding", "log_offset", "soft")

    def __init__(
        self, encoding: EncodedNetwork, observed: Array, soft: dict[int, SoftFinding]
    ) -> None:
        self.encoding, self.soft = encoding, soft
        # Set directly, because a call of the base constructor would slow the smallest queries.
        self.graph, self.observed, self.log_weights = encoding.graph, observed, ()
        self.log_offset = 0.0
        if soft:
            self.log_weights = [soft[index].log_weights for index in sorted(soft)]

    @property
    def soft_variables(self) -> list[int]:
        return sorted(self.soft)

    @property
    def has_outliers(self) -> bool:
        return False

    def list_unpruned_weights(self) -> list[Potential]:
        """`log_weights` with the entries of impossible states, as a zero parameter may increase."""
        return [*self.log_weights]

    def with_findings(self, findings: Mapping[str, object]) -> "Evidence":
        """This evidence with `findings`, which replace any on the same variables."""
        encoding, observed, soft = self.encoding, self.observed.copy(), self.soft.copy()
        state_lookup = encoding.state_lookup
        unparsed = []
        for name, value in findings.items():
            try:  # the common case: the exact name of a state
                index, state_indices = state_lookup[name]
                observed[index] = state_indices[value]  # type: ignore[index]
            except (KeyError, TypeError):
                unparsed.append((name, value))
                continue
            if soft:
                soft.pop(index, None)
        if unparsed:
            for index, value in expand_plates(encoding, unparsed, findings):
                finding = parse_finding(encoding.variables[index], index, value)
                if isinstance(finding, SoftFinding):
                    observed[index], soft[index] = UNOBSERVED, finding
                else:
                    observed[index] = finding
                    soft.pop(index, None)
        return Evidence(encoding, observed, soft)

    def without_variables(self, indices: list[int]) -> "Evidence":
        observed, soft = self.observed.copy(), self.soft.copy()
        observed[indices] = UNOBSERVED
        for index in indices:
            soft.pop(index, None)
        return Evidence(self.encoding, observed, soft)

    def restrict_to(self, indices: Iterable[int]) -> "Evidence":
        kept = self.graph.make_mask([*indices])
        soft = {index: finding for index, finding in self.soft.items() if kept[index]}
        return Evidence(self.encoding, np.where(kept, self.observed, UNOBSERVED), soft)

    def list_variables(self) -> list[int]:
        """The indices of the variables that have a finding, in ascending order."""
        return sorted([*np.flatnonzero(self.observed >= 0).tolist(), *self.soft])

    def to_dict(self) -> dict[str, object]:
        """The findings by name, in a form that `given` accepts."""
        findings: dict[str, object] = {}
        for index in self.list_variables():
            variable = self.encoding.variables[index]
            if index in self.soft:
                value = self.soft[index].value
                findings[variable.name] = dict(value) if isinstance(value, dict) else value
            else:
                findings[variable.name] = variable.states[self.observed[index]]
        return findings


def parse_event(encoding: EncodedNetwork, event: Mapping[str, object]) -> list[Potential]:
    """Log indicators that exclude every assignment outside `event`."""
    indicators = []
    for index, value in expand_plates(encoding, event.items(), event):
        variable = require_discrete(encoding.variables[index])
        indicators.append(make_indicator(variable, index, parse_state_set(variable, value)))
    return indicators


def expand_plates(
    encoding: EncodedNetwork, findings: Iterable[tuple[str, object]], all_names: Container[str]
) -> Iterator[tuple[int, object]]:
    """Each finding by variable index. A plate's sequence gives one for each instance."""
    variable_index = encoding.variable_index
    for name, value in findings:
        if name not in variable_index.all_groups:
            yield variable_index.get_index(name), value
            continue
        indices, shape = variable_index.all_groups[name]
        for index, item in zip(indices, parse_plate_findings(name, value, shape), strict=True):
            if item is None:
                continue
            if (instance := variable_index.names[index]) in all_names:
                raise EvidenceError(f"{instance} is given both by itself and as part of {name}")
            yield index, item
