"""The first and last steps of a derivation, which all methods share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sepset.explanation import document as doc
from sepset.explanation.document import (
    NBSP,
    DerivationStep,
    DocumentBlock,
    FactorColumn,
    FactorTable,
    Inline,
    InlineTable,
    Math,
    Name,
    Number,
    Paragraph,
)
from sepset.explanation.query import (
    MAX_INLINE_FINDINGS,
    DerivationQuery,
    format_assignments,
    list_components,
    multiply_factors,
)
from sepset.inference.case import exp_or_infinity
from sepset.inference.results.assignment import Assignment
from sepset.inference.results.distributions import Distribution
from sepset.model.factor import Factor, make_factor_from_logs
from sepset.network.bayesian import BayesianNetwork

_TIE_TOLERANCE = 1e-9  # on logarithms


class MethodCost(NamedTuple):
    """The induced width and operation counts of a method. Comparisons count as additions."""

    width: int
    largest_table: int
    multiplications: int
    additions: int


def compute_enumeration_cost(query: DerivationQuery, kept: Sequence[str]) -> MethodCost:
    size = query.count_entries(query.unobserved)
    width, multiplications = max(len(query.unobserved) - 1, 0), max(len(query.terms) - 1, 0) * size
    return MethodCost(width, size, multiplications, size - query.count_entries(kept))


def describe_factorisation(query: DerivationQuery) -> DerivationStep:
    terms = [term for term in query.terms if not term.is_finding]
    product = query.format_product(terms, with_evidence=False)
    joint = doc.format_probability(doc.format_arguments(list(query.variables), 12))
    blocks: list[DocumentBlock] = [
        Paragraph(
            "The joint distribution is the product of each variable's table, given its parents."
        )
        if query.is_directed
        else Paragraph("The joint distribution is the product of the potentials, over its sum Z."),
        doc.format_equation(joint, [product, "" if query.is_directed else " / Z"]),
    ]
    nodes = query.network.nodes if isinstance(query.network, BayesianNetwork) else ()
    legend = [[Name(node.name), Name(node.label, is_state=True)] for node in nodes if node.label]
    if legend:
        blocks.append(InlineTable(["variable", "meaning"], legend))
    if len(query.evidence) > MAX_INLINE_FINDINGS:
        findings = doc.join_with_and(Math(query.format_variable(name)) for name in query.evidence)
        blocks.append(Paragraph(["The evidence ", Math("e"), " is on ", findings, "."]))
    if soft_terms := [term for term in query.terms if term.is_finding]:
        opening = (
            "A finding that does not fix a state weighs the states instead, so it joins the product"
            " as one more table: "
        )
        labels = doc.join_with_and(Math(query.format_term(term)) for term in soft_terms)
        closing = ". Totals are then weighted sums or densities, and may be more than one."
        blocks.append(Paragraph([opening, labels, closing]))
        blocks += [
            doc.tabulate_factor(query.format_term(term), query.get_factor(term))
            for term in soft_terms
            if term.symbol
        ]
    blocks += _describe_integration(query)
    facts = {"scopes": [term.scope for term in terms]}
    return DerivationStep("factorise", "The joint distribution", facts, blocks)


def _describe_integration(query: DerivationQuery) -> list[DocumentBlock]:
    names, blocks = query.network.variables, list[DocumentBlock]()
    components = list_components(query.case.encoded_evidence).values()
    linking = [names[index] for members in components for index in members]
    if linking := [name for name in linking if name not in query.evidence]:
        opening = (
            "Given the discrete variables, the continuous ones are jointly normal. So those above a"
            " finding are integrated out first, in closed form, which removes "
        )
        blocks.append(Paragraph([opening, doc.format_names(linking), " and leaves these tables."]))
        blocks += [
            doc.tabulate_factor(query.format_term(term), query.get_factor(term))
            for term in query.terms
            if term.is_finding and not term.symbol
        ]
    included = query.variables.keys() | query.evidence.keys() | {*linking}
    if barren := [name for name in names if name not in included]:
        reason = "An unobserved continuous variable integrates to one, which removes "
        blocks.append(Paragraph([reason, doc.format_names(barren), "."]))
    return blocks


def describe_normalisation(
    query: DerivationQuery, unnormalised: Factor, label: Inline, *, is_joint: bool
) -> DerivationStep:
    """`is_joint` means that no constant factor was pruned, so the total is the likelihood."""
    total, result = unnormalised.marginal(), unnormalised.normalise()
    text: list[Inline] = ["The entries of ", Math(label), " add up to ", doc.get_entry(total, {})]
    if is_joint and (query.evidence or not query.is_directed):
        text += [", which is ", Math(query.format_joint())]
    blocks: list[DocumentBlock] = [
        Paragraph([text, ". Dividing by it gives the answer."]),
        FactorTable([FactorColumn(query.format_posterior(), result, [unnormalised], total)]),
    ]
    answer: Factor | Distribution = result
    if len(result.scope) == 1:
        answer = Distribution.from_arrays(result.scope[0], result.array, result.stored_logs)
    facts = {"total": total, "result": result, "answer": answer}
    return DerivationStep("normalise", "Normalise", facts, blocks)


def describe_likelihood(
    query: DerivationQuery, scalars: Sequence[Factor], reason: Inline
) -> DerivationStep:
    """The likelihood as the product of `scalars`, which are factors with empty scopes."""
    result = multiply_factors(scalars)
    formula = doc.format_equation(query.format_joint(), doc.format_scalar_product(result, scalars))
    facts = {"result": result, "answer": result.total()}
    return DerivationStep("likelihood", "The likelihood", facts, [Paragraph(reason), formula])


def find_argmax(factor: Factor, tie_break: Mapping[str, str]) -> dict[str, str]:
    """The states of the factor's largest entry. `tie_break`, the engine's result, wins a tie."""
    logs = factor.log_array
    indices = tuple(variable.state_indices[tie_break[variable.name]] for variable in factor.scope)
    if logs[indices] < logs.max() - _TIE_TOLERANCE:
        indices = tuple(map(int, np.unravel_index(logs.argmax(), logs.shape)))
    pairs = zip(factor.scope, indices, strict=True)
    return {variable.name: variable.states[index] for variable, index in pairs}


def format_argmax(factor: Factor, states: Mapping[str, str]) -> list[Inline]:
    """Two cells of a traceback table: the maximising `states`, and the factor's entry there."""
    assignments = doc.join_inline(format_assignments(states), ", ")
    return [Math(assignments), doc.get_entry(factor.reduce(states), {})]


def describe_assignment(
    query: DerivationQuery, states: Mapping[str, str], joint: Factor, total: Factor | None = None
) -> DerivationStep:
    """`joint` is the scalar P(states, evidence), and `total` the likelihood if it is known."""
    states = {name: states[name] for name in query.targets}
    reason = "Its probability is its joint with the evidence over the likelihood"
    if total is None:
        total = make_factor_from_logs([], np.array(query.case.log_likelihood()))
        reason += ", which is a separate sum"
    log_posterior = float((joint / total).log_array)
    is_short = len(states) < 4
    outcomes = format_assignments(states) if is_short else ["x"]
    rows = [[Name(name), Name(state, is_state=True)] for name, state in states.items()]
    blocks: list[DocumentBlock] = [
        Paragraph(["The most probable assignment ", [] if is_short else Math("x "), "is:"]),
        InlineTable(["variable", "state"], rows),
        Paragraph(f"{reason}."),
        doc.format_equation(
            doc.format_probability(outcomes, query.evidence_labels),
            [doc.get_entry(joint, {}), f"{NBSP}/ ", doc.get_entry(total, {})],
            Number(exp_or_infinity(log_posterior), log_posterior),
        ),
    ]
    answer = Assignment(states, min(log_posterior, 0.0), float(joint.log_array))
    return DerivationStep("assignment", "The answer", {"result": joint, "answer": answer}, blocks)
