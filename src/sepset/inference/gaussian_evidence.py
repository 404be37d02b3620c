"""A set of findings on a network that has Gaussians."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.engine.api import UNOBSERVED, EncodedEvidence, FactorGraph, Potential, gaussian
from sepset.engine.api.gaussian import DensityTables, GaussianFindings
from sepset.errors import EvidenceError
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence import Evidence, expand_plates
from sepset.inference.evidence_parsing import (
    RangeFinding,
    SoftFinding,
    parse_measurement,
    parse_plate_numbers,
)
from sepset.inference.gaussian_factors import (
    DensityFactor,
    build_factors,
    find_outliers,
    rebase_outliers,
    resolve_point_masses,
)
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import lazy_property


class _Weights(NamedTuple):
    factors: dict[int, DensityFactor]  # by variable; a finding that affects no state may have none
    variables: list[int]  # of `log_weights`
    log_weights: list[Potential]


class GaussianEvidence(Evidence):
    """Its `log_weights` integrate out the Gaussians. They are computed at the first query.

    Attributes:
        discrete: The findings on discrete variables alone.
        values: Each Gaussian's observed value or NaN, by its index among the Gaussians.
        ranges: The range findings, by that index.
    """

    def __init__(
        self,
        encoding: EncodedNetwork,
        observed: Array,
        soft: dict[int, SoftFinding],
        values: Array,
        ranges: Mapping[int, RangeFinding] | None = None,
    ) -> None:
        """`soft` holds findings on discrete variables only."""
        assert encoding.gaussians is not None
        self.encoding, self.observed, self.values = encoding, observed, values
        self.model, self.ranges, self._discrete_soft = encoding.gaussians, ranges or {}, soft
        intervals = {node: finding.interval for node, finding in self.ranges.items()}
        self.findings = GaussianFindings(self.model, values, intervals)
        if not self.model.is_linked:
            self._unlinked_tables  # noqa: B018 (reports an extreme value where it is given)

    @classmethod
    def make_empty(cls, encoding: EncodedNetwork) -> "GaussianEvidence":
        assert encoding.gaussians is not None
        values = np.full(encoding.gaussians.node_count, np.nan)
        return cls(encoding, np.full(encoding.variable_count, UNOBSERVED), {}, values)

    @property
    def graph(self) -> FactorGraph:  # type: ignore[override]
        return self.encoding.graph

    @lazy_property
    def discrete(self) -> Evidence:
        return Evidence(self.encoding, self.observed, self._discrete_soft)

    @property
    def log_weights(self) -> Sequence[Potential]:  # type: ignore[override]
        return self._weights.log_weights

    @property
    def soft_variables(self) -> list[int]:
        return self._weights.variables

    @lazy_property
    def log_offset(self) -> float:
        offsets = [factor.log_offset for factor in self._weights.factors.values()]
        offsets += [group.log_offsets.sum() for group in self._constant_tables]
        return math.fsum(offsets)

    @property
    def has_outliers(self) -> bool:
        """It is also true if findings on Gaussians interact, as they then share their factors."""
        return (
            self.model.is_linked
            or self.model.has_point_masses
            or any(find_outliers(group).any() for group in self._unlinked_tables)
        )

    @lazy_property
    def soft(self) -> dict[int, SoftFinding]:
        """With every finding on a Gaussian. A component's factor belongs to its first finding."""
        constants = dict(build_factors(self.findings, self, self._constant_tables))
        factors, soft = constants | self._weights.factors, self._discrete_soft.copy()
        for variable, value in self._list_measurements():
            if variable in factors:
                soft[variable] = SoftFinding(value, *factors[variable][:2])
            else:
                ones = np.zeros(self.graph.cardinalities[variable])
                soft[variable] = SoftFinding(value, Potential([variable], ones))
        return soft

    def list_unpruned_weights(self) -> list[Potential]:
        weights = dict(zip(self.soft_variables, self.log_weights, strict=True))
        groups = [] if self.model.has_point_masses else self._unlinked_tables
        for key, ((_, original), offset, _) in build_factors(self.findings, self, groups):
            if key in weights:
                (scope, logs), rebased_offset, _ = self._weights.factors[key]
                restored = np.where(logs > -np.inf, logs, original + (offset - rebased_offset))
                weights[key] = Potential(scope, restored)
        return [*weights.values()]

    def check_ranges(self) -> None:
        if pair := self.ranges and self.findings.find_dependent_ranges():
            first, second = map(self._get_name, pair)
            raise EvidenceError(
                f"{first} and {second} both have a range, and depend on each other through"
                " unobserved continuous variables, so their joint probability has no exact form;"
                " give one of them a number, or observe the continuous variables between them"
            )

    def with_findings(self, findings: Mapping[str, object]) -> "GaussianEvidence":
        if not findings:
            return self
        model, variable_index = self.model, self.encoding.variable_index
        values, ranges = self.values.copy(), dict(self.ranges)
        discrete, measurements = {}, []
        nodes_by_name = self.encoding.gaussian_nodes
        plain = {  # the common case: a number for a Gaussian outside plates
            name: value
            for name, value in findings.items()
            if isinstance(value, float) and name in nodes_by_name and math.isfinite(value)
        }
        values[[*map(nodes_by_name.__getitem__, plain)]] = [*plain.values()]
        for name, value in findings.items() if len(plain) < len(findings) else ():
            if name in plain:
                continue
            group = variable_index.all_groups.get(name)
            variable = group.indices[0] if group else variable_index.get_index(name)
            if (first := model.find_node(variable)) is None:
                discrete[name] = value
            elif (
                group
                and not any(str(other).startswith(f"{name}[") for other in findings)
                and (numbers := parse_plate_numbers(value, group.shape)) is not None
            ):
                np.copyto(values[first : first + len(numbers)], numbers, where=~np.isnan(numbers))
            else:
                measurements.append((name, value))
        for variable, value in expand_plates(self.encoding, measurements, findings):
            node, name = int(model.get_nodes(variable)), variable_index.names[variable]
            if not isinstance(finding := parse_measurement(name, value), RangeFinding):
                values[node] = finding
            elif model.has_children(node):
                raise EvidenceError(
                    f"{name} has children, so its finding must be a number, got {value!r}; only a"
                    " Gaussian without children can have a range"
                )
            else:
                values[node], ranges[node] = np.nan, finding
        ranges = {node: finding for node, finding in ranges.items() if math.isnan(values[node])}
        observed, soft = self.observed, self._discrete_soft
        if discrete:
            evidence = self.discrete.with_findings(discrete)
            observed, soft = evidence.observed, evidence.soft
        return GaussianEvidence(self.encoding, observed, soft, values, ranges)

    def without_variables(self, indices: list[int]) -> "GaussianEvidence":
        return self._select(~self.graph.make_mask(indices))

    def restrict_to(self, indices: Iterable[int]) -> "GaussianEvidence":
        return self._select(self.graph.make_mask([*indices]))

    def list_variables(self) -> list[int]:
        continuous = self.model.variables[self.findings.has_finding].tolist()
        return sorted([*self.discrete.list_variables(), *continuous])

    def to_dict(self) -> dict[str, object]:
        names = self.encoding.variable_index.names
        findings = {names[variable]: value for variable, value in self._list_measurements()}
        if self.encoding.has_discrete_variables:
            findings |= self.discrete.to_dict()
            return {names[index]: findings[names[index]] for index in self.list_variables()}
        return findings

    def _list_measurements(self) -> list[tuple[int, object]]:
        """Each variable with its observed value, or with the text of its range."""
        nodes = self.findings.has_finding.nonzero()[0]
        columns = (nodes, self.model.variables[nodes], self.values[nodes])
        return [
            (variable, self.ranges[node].text if node in self.ranges else value)
            for node, variable, value in zip(*(column.tolist() for column in columns), strict=True)
        ]

    def _select(self, is_kept: Array) -> "GaussianEvidence":
        soft = {index: finding for index, finding in self._discrete_soft.items() if is_kept[index]}
        is_node_kept = is_kept[self.model.variables]
        return GaussianEvidence(
            self.encoding,
            np.where(is_kept, self.observed, UNOBSERVED),
            soft,
            np.where(is_node_kept, self.values, np.nan),
            {node: finding for node, finding in self.ranges.items() if is_node_kept[node]},
        )

    def _get_name(self, node: int) -> str:
        return self.encoding.variable_index.names[int(self.model.variables[node])]

    def make_unlinked_evidence(self) -> EncodedEvidence:
        """The evidence without the factors that need a linear system solved, for planning."""
        groups = [group for group in self._unlinked_tables if group.log_tables.shape[1] > 1]
        factors = [item.log_weights for _, item in build_factors(self.findings, self, groups)]
        return EncodedEvidence(self.graph, self.observed, [*self.discrete.log_weights, *factors])

    @lazy_property
    def _unlinked_tables(self) -> list[DensityTables]:
        groups = [*gaussian.iter_unlinked_tables(self.findings)]
        for nodes, _, offsets, *_ in groups:
            if math.isnan(offsets.sum()):
                node = nodes[np.isnan(offsets).argmax()]
                raise make_outlier_error(
                    self.encoding, self.model.variables[node], self.values[node]
                )
        return groups

    @lazy_property
    def _constant_tables(self) -> list[DensityTables]:
        """The factors that are the same for all states, which a posterior seldom needs."""
        groups = [group for group in self._unlinked_tables if group.log_tables.shape[1] == 1]
        return groups + self._solve_components(are_constant=True)

    def _solve_components(self, *, are_constant: bool) -> list[DensityTables]:
        if not self.model.is_linked or not (are_constant or len(self.model.discrete_parents)):
            return []
        self.check_ranges()
        findings, limits = self.findings, get_limits()
        return [*gaussian.iter_component_tables(findings, self, limits, are_constant=are_constant)]

    @lazy_property
    def _weights(self) -> _Weights:
        findings, limits = self.findings, get_limits()
        groups = [
            rebase_outliers(findings, self.discrete, group, limits)
            for group in (self._unlinked_tables if len(self.model.discrete_parents) else ())
            if group.log_tables.shape[1] > 1
        ]
        groups += self._solve_components(are_constant=False)
        factors = dict(build_factors(findings, self, groups)) if groups else {}
        if self.model.has_point_masses:
            for group in self._constant_tables:
                for variable in self.model.variables[group.nodes[group.log_tables[:, 0] < 0][:1]]:
                    zeros = np.full(self.graph.cardinalities[variable], -np.inf)
                    factors[int(variable)] = DensityFactor(Potential([int(variable)], zeros), 0.0)
            factors = resolve_point_masses(self.discrete, factors, limits) if factors else {}
        weights = {key: item.log_weights for key, item in self._discrete_soft.items()}
        weights |= {key: item.log_weights for key, item in factors.items()}
        variables = sorted(weights)
        return _Weights(factors, variables, [weights[variable] for variable in variables])


def make_outlier_error(encoding: EncodedNetwork, variable: int, value: float) -> EvidenceError:
    return EvidenceError(
        f"{value} is more than {gaussian.MAX_Z_SCORE:g} standard deviations from a mean of"
        f" {encoding.variable_index.names[variable]}"
    )
