"""A query, the factors that it is computed from, and their notation in a derivation."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sepset.errors import TooLarge
from sepset.explanation import document as doc
from sepset.explanation.document import Inline, Math, Name, Subscript
from sepset.inference.case import Case
from sepset.inference.evidence import Evidence
from sepset.inference.gaussian_evidence import GaussianEvidence
from sepset.model.factor import Factor, make_factor, make_factor_from_logs
from sepset.model.variable import Variable
from sepset.network.bayesian import BayesianNetwork
from sepset.network.markov import MarkovNetwork
from sepset.support.formatting import format_count, format_quantity

MAX_STEPS, MAX_ENTRIES = 200, 500_000  # a larger derivation is unreadable
MAX_INLINE_FINDINGS = 5  # more evidence than this is abbreviated to e

POSTERIOR, LIKELIHOOD, MAP = "posterior", "likelihood", "map"


@dataclass(frozen=True)
class FactorTerm:
    """One factor of the joint. A CPT is fetched lazily, since a noisy-MAX's may be exponential."""

    scope: tuple[str, ...]
    source: Factor | str  # the factor, or the name of the node whose CPT it is
    variable: str = ""  # the child of a CPT, or the variable of a finding
    symbol: Inline = ""  # empty for a CPT or a density
    is_finding: bool = field(default=False, kw_only=True)
    # Of a density: the further Gaussians that it covers, and observed parents outside its scope.
    other_outcomes: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()

    @property
    def mentioned_names(self) -> tuple[str, ...]:
        return (*self.scope, self.variable, *self.other_outcomes, *self.conditions)


class DerivationQuery:
    """A query on a case. `kind` is POSTERIOR, MAP or LIKELIHOOD, which has no `targets`."""

    def __init__(self, case: Case, kind: str = LIKELIHOOD, targets: Sequence[str] = ()) -> None:
        self.case, self.kind, self.targets = case, kind, tuple(targets)
        self.network = case.network
        self.evidence = case.evidence
        all_variables = case.encoded_evidence.encoding.variables
        self.variables = {
            variable.name: variable for variable in all_variables if variable.is_discrete
        }
        self.hard_evidence = {
            name: value
            for name, value in self.evidence.items()
            if isinstance(value, str) and name in self.variables
        }
        self.unobserved = [name for name in self.variables if name not in self.hard_evidence]
        self.is_directed = isinstance(self.network, BayesianNetwork)
        self.joint_noun = "joint" if self.is_directed else "unnormalised joint"
        self.terms = [*self._build_model_terms(), *self._build_soft_evidence_terms()]

    def count_entries(self, scope: Iterable[str]) -> int:
        return math.prod(len(self.variables[name].states) for name in scope)

    def count_term_entries(self, terms: Iterable[FactorTerm]) -> int:
        return sum(self.count_entries(term.scope) for term in terms)

    def get_reduced_scope(self, term: FactorTerm) -> tuple[str, ...]:
        return tuple(name for name in term.scope if name not in self.hard_evidence)

    def get_factor(self, term: FactorTerm) -> Factor:
        if isinstance(term.source, Factor):
            return term.source
        assert isinstance(self.network, BayesianNetwork)
        return self.network.factor(term.source)

    def reduce_factor(self, term: FactorTerm) -> Factor:
        """The term's factor, reduced by the hard evidence."""
        observed = (name for name in term.scope if name in self.hard_evidence)
        return self.get_factor(term).reduce({name: self.hard_evidence[name] for name in observed})

    def build_evidence_terms(self) -> list[FactorTerm]:
        """Every finding as a factor. That of a hard finding is an indicator."""
        indicators = []
        for name, observed in self.hard_evidence.items():
            variable = self.variables[name]
            factor = Factor([variable], [float(state == observed) for state in variable.states])
            indicators.append(FactorTerm((name,), factor, name, "λ", is_finding=True))
        return indicators + [term for term in self.terms if term.is_finding]

    def format_term(self, term: FactorTerm, *, with_evidence: bool = True) -> Inline:
        format_name = self.format_variable if with_evidence else Name
        if term.symbol:
            return [term.symbol, doc.format_probability([*map(format_name, term.scope)], symbol="")]
        parents = [format_name(name) for name in term.scope if name != term.variable]
        if term.variable in self.variables:
            return doc.format_probability([format_name(term.variable)], parents)
        outcomes = [*map(self.format_variable, (term.variable, *term.other_outcomes))]
        parents += map(self.format_variable, term.conditions)
        return doc.format_probability(outcomes, parents, symbol="p")

    def format_product(self, terms: Iterable[FactorTerm], *, with_evidence: bool = True) -> Inline:
        labels = (self.format_term(term, with_evidence=with_evidence) for term in terms)
        return doc.join_inline(labels, " ") or "1"

    def format_variable(self, name: str) -> Inline:
        """The variable's name, with its value if it is observed."""
        value = self.evidence.get(name)
        if isinstance(value, str) and name not in self.variables:  # a range
            return [Name(name), ": ", Name(value, is_state=True)]
        if isinstance(value, float):
            value = repr(value).removesuffix(".0")  # at full precision, regardless of `digits`
        return format_assignments({name: value})[0] if isinstance(value, str) else Name(name)

    @functools.cached_property
    def evidence_labels(self) -> list[Inline]:
        """The evidence as it is written after a conditioning bar."""
        if len(self.evidence) > MAX_INLINE_FINDINGS:
            return ["e"]
        return [
            doc.format_function("λ", [name])
            if isinstance(value, tuple | dict)
            else self.format_variable(name)
            for name, value in self.evidence.items()
        ]

    def format_joint(self, outcomes: Iterable[Inline] = ()) -> Inline:
        """P(outcomes, evidence), or the unnormalised Z(...) in a Markov network."""
        arguments = [*outcomes, *self.evidence_labels]
        if not self.is_directed:
            return doc.format_probability(arguments, symbol="Z") if arguments else "Z"
        has_density = any(isinstance(value, float) for value in self.evidence.values())
        return doc.format_probability(arguments or ["anything"], symbol="p" if has_density else "P")

    def format_target_joint(self) -> Inline:
        return self.format_joint(map(Name, self.targets))

    def format_posterior(self) -> Inline:
        return doc.format_probability([*map(Name, self.targets)], self.evidence_labels)

    def format_title(self) -> Inline:
        if self.kind == POSTERIOR:
            return Math(self.format_posterior())
        if self.kind == LIKELIHOOD:
            return Math(self.format_joint())
        if len(self.targets) == len(self.unobserved):
            return "The most probable explanation"
        return ["The most probable assignment in ", Math(self.format_posterior())]

    def _build_model_terms(self) -> list[FactorTerm]:
        if isinstance(self.network, MarkovNetwork):
            terms = [
                FactorTerm(factor.variables, factor, symbol=["ψ", Subscript(str(number))])
                for number, factor in enumerate(self.network.factors, start=1)
            ]
            covered = {name for term in terms for name in term.scope}
            return terms + [
                FactorTerm((name,), create_unit_factor([variable]), symbol="ψ")
                for name, variable in self.variables.items()
                if name not in covered
            ]
        assert isinstance(self.network, BayesianNetwork)
        nodes = (node for node in self.network.nodes if node.is_discrete)
        return [FactorTerm((*node.parents, node.name), node.name, node.name) for node in nodes]

    def _build_soft_evidence_terms(self) -> Iterable[FactorTerm]:
        """The findings on Gaussians that unobserved ones link have one density."""
        evidence = self.case.encoded_evidence
        variables, components = evidence.encoding.variables, list_components(evidence)
        for finding_index, finding in sorted(evidence.soft.items()):
            observed, (indices, log_weights) = variables[finding_index], finding.log_weights
            if not observed.is_discrete and finding_index not in components:
                continue
            scope = [variables[index] for index in indices if variables[index].is_discrete]
            shape = [len(variable.states) for variable in scope]
            logs = log_weights.reshape(shape) if scope else np.array(log_weights.flat[0])
            factor = make_factor_from_logs(scope, logs + finding.log_offset)
            term = FactorTerm(factor.variables, factor, observed.name, "λ", is_finding=True)
            yield (
                term
                if observed.is_discrete
                else self._name_density(term, components[finding_index])
            )

    def _name_density(self, term: FactorTerm, members: Sequence[int]) -> FactorTerm:
        names, parents = self.network.variables, self.network.graph.parents
        outcomes = [names[member] for member in members if names[member] in self.evidence]
        given = dict.fromkeys(names[parent] for member in members for parent in parents[member])
        conditions = (
            name
            for name in given
            if name in self.evidence and name not in outcomes and name not in term.scope
        )
        return replace(
            term, symbol="", other_outcomes=tuple(outcomes[1:]), conditions=tuple(conditions)
        )


def list_components(evidence: Evidence) -> dict[int, list[int]]:
    """The Gaussians that each density covers or integrates out, by its first finding's variable."""
    if not isinstance(evidence, GaussianEvidence):
        return {}
    findings, variables = evidence.findings, evidence.model.variables.tolist()
    labels = findings.label_ancestors(findings.has_finding).tolist()
    members, first_findings = defaultdict(list), dict[int, int]()
    for variable, label, has_finding in zip(variables, labels, findings.has_finding, strict=True):
        members[label].append(variable)
        if has_finding:
            first_findings.setdefault(label, variable)
    return {variable: members[label] for label, variable in first_findings.items()}


def format_assignments(states: Mapping[str, str]) -> list[Inline]:
    return [[Name(name), "=", Name(state, is_state=True)] for name, state in states.items()]


def create_unit_factor(scope: Sequence[Variable]) -> Factor:
    return make_factor(scope, np.ones([len(variable.states) for variable in scope]))


def multiply_factors(factors: Iterable[Factor]) -> Factor:
    return Factor([], 1).product(*factors)


def check_size(query: DerivationQuery, step_count: int, entry_count: int, advice: str) -> None:
    """Raise TooLarge, ending in `advice`, if a derivation exceeds MAX_STEPS or MAX_ENTRIES."""
    largest = max(query.terms, key=lambda term: query.count_entries(term.scope), default=None)
    largest_size = query.count_entries(largest.scope) if largest else 0
    if largest and largest.variable and entry_count >= largest_size > MAX_ENTRIES:
        advice = f"The full CPT of {largest.variable} alone exceeds the limit."
    check_derivation_size(step_count, entry_count, advice)


def check_derivation_size(step_count: int, entry_count: int, advice: str) -> None:
    if step_count > MAX_STEPS or entry_count > MAX_ENTRIES:
        raise TooLarge(
            f"this derivation is too large to read: it has {format_quantity(step_count, 'step')}"
            f" and {format_count(entry_count)} table entries, where the limits are {MAX_STEPS} and"
            f" {MAX_ENTRIES:,}. {advice}",
            work=float(min(entry_count, 10**300)),
        )
