"""Removes barren nodes (Shachter, 1986) and factors that are d-separated from the targets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from sepset.explanation import document as doc
from sepset.explanation.document import (
    DerivationStep,
    DocumentBlock,
    Inline,
    InlineTable,
    Math,
    Name,
    Paragraph,
)
from sepset.explanation.query import POSTERIOR, DerivationQuery, FactorTerm
from sepset.network.bayesian import BayesianNetwork
from sepset.network.separation import Junction

_MAX_EXPLAINED_FINDINGS = 12  # further irrelevant findings are only listed


class Pruning(NamedTuple):
    terms: list[FactorTerm]  # those that remain
    has_pruned_constant: bool  # if so, their product is only proportional to the joint
    steps: list[DerivationStep]  # empty if nothing was pruned


def prune_terms(query: DerivationQuery) -> Pruning:
    barren = _find_barren_terms(query)
    terms = _subtract_terms(query.terms, barren)
    constants = _find_disconnected_terms(query, terms) if query.kind == POSTERIOR else []
    relevant = _subtract_terms(terms, constants)
    if not barren and not constants:
        return Pruning(relevant, has_pruned_constant=False, steps=[])

    blocks: list[DocumentBlock] = []
    if barren:
        reason = (
            "A variable that is not observed, not asked about and nobody's parent is barren: it is"
            " in no table but its own, and that sums to one. Removing it may leave its parents"
            " barren, so the order matters."
        )
        rows: list[list[Inline]] = []
        for term in barren:
            total = [doc.format_operator("Σ", [term.variable]), query.format_term(term)]
            rows.append([Name(term.variable), Math([total, " = 1"])])
        blocks += [Paragraph(reason), InlineTable(["variable", "goes because"], rows)]
    retained = {name for term in relevant for name in term.mentioned_names}
    pruned = dict.fromkeys(name for term in constants for name in term.mentioned_names)
    separated = [name for name in pruned if name and name not in retained]
    if constants:
        blocks += _describe_constants(query, constants, separated)
    facts = {"barren": [term.variable for term in barren], "separated": separated}
    step = DerivationStep("drop", "What drops out", facts, blocks)
    return Pruning(relevant, has_pruned_constant=bool(constants), steps=[step])


def _subtract_terms(terms: Sequence[FactorTerm], removed: Sequence[FactorTerm]) -> list[FactorTerm]:
    removed_ids = set(map(id, removed))
    return [term for term in terms if id(term) not in removed_ids]


def _find_barren_terms(query: DerivationQuery) -> list[FactorTerm]:
    """The CPTs of the barren nodes, each after those of its children."""
    cpts = {term.variable: term for term in query.terms if term.variable and not term.is_finding}
    reference_counts = Counter(name for term in query.terms for name in term.scope)
    reference_counts.update([*query.targets, *query.hard_evidence])
    barren = [term for name, term in reversed(cpts.items()) if reference_counts[name] == 1]
    for term in barren:
        for parent in term.scope[:-1]:
            reference_counts[parent] -= 1
            if reference_counts[parent] == 1:
                barren.append(cpts[parent])
    return barren


def _find_disconnected_terms(
    query: DerivationQuery, terms: Sequence[FactorTerm]
) -> list[FactorTerm]:
    """The terms that no path of unobserved variables connects to a target."""
    incident_terms = defaultdict(list)
    for term in terms:
        for name in query.get_reduced_scope(term):
            incident_terms[name].append(term)
    connected = []
    queue = list(query.targets)
    for name in queue:
        for term in incident_terms.pop(name, ()):
            connected.append(term)
            queue += query.get_reduced_scope(term)
    return _subtract_terms(terms, connected)


def _describe_constants(
    query: DerivationQuery, constants: list[FactorTerm], separated: list[str]
) -> list[Paragraph]:
    targets = doc.format_names(query.targets)
    tables: Inline = f"{len(constants):,} tables"
    if len(constants) < 13:
        tables = doc.join_with_and(Math(query.format_term(term)) for term in constants)
    conclusion = ". That leaves one common factor in every answer, which normalising cancels."
    texts: list[Inline] = [
        ["No chain of unobserved variables links ", tables, " to ", targets, conclusion]
    ]
    relation = "d-separated" if query.is_directed else "separated"
    if hidden := [name for name in separated if name not in query.evidence]:
        verb = " is " if len(hidden) == 1 else " are "
        condition = " given the evidence." if query.evidence else "."
        texts.append([doc.format_names(hidden), verb, f"{relation} from ", targets, condition])
    findings = [name for name in separated if name in query.evidence]
    for name in findings[:_MAX_EXPLAINED_FINDINGS]:
        condition = " given the other findings." if len(query.evidence) > 1 else "."
        claim: Inline = ["The finding on ", Name(name), " is irrelevant, because ", Name(name)]
        reason = _describe_blocked_paths(query, name)
        texts.append([claim, f" is {relation} from ", targets, condition, reason])
    if unexplained := findings[_MAX_EXPLAINED_FINDINGS:]:
        texts.append(["The same goes for ", doc.format_names(unexplained), "."])
    return [*map(Paragraph, texts)]


def _describe_blocked_paths(query: DerivationQuery, name: str) -> Inline:
    if not isinstance(query.network, BayesianNetwork):
        return ""
    excluded = {name, *query.targets}
    given = {other: value for other, value in query.evidence.items() if other not in excluded}
    stops = query.network.d_separated(name, query.targets, given).stops
    if not stops:
        return " No path joins them."
    triples = [*map(_describe_blocked_triple, stops[:3]), *["the like"] * (len(stops) > 3)]
    return [" Every path is blocked, at ", doc.join_with_and(triples), "."]


def _describe_blocked_triple(stop: Junction) -> Inline:
    first, second = (f" {'→' if arrow == '->' else '←'} " for arrow in stop.arrows)
    triple = Math([Name(stop.before), first, Name(stop.variable), second, Name(stop.after)])
    reason = "has no finding on or below it" if stop.kind == "v-structure" else "is observed"
    return [f"the {stop.kind} ", triple, " (", Name(stop.variable), f" {reason})"]
