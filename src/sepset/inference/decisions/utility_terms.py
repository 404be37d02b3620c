"""Rewrites the total utility as a sum of products of tables over discrete variables."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from sepset.engine.api import Potential
from sepset.errors import ModelError, TooLarge
from sepset.graph.dag import Adjacency, find_children, sort_topologically
from sepset.model.cpt_validation import MAX_AXES
from sepset.model.formula import NEGATE, apply_operation, fold_formula
from sepset.model.nodes import BaseNode
from sepset.model.utility import Utility
from sepset.model.variable import Variable, describe_row
from sepset.runtime.limits import INTRACTABLE_WORK
from sepset.runtime.options import get_limits

Terms: TypeAlias = list[list[Potential]]  # a sum of products

MAX_TERM_COUNT = 10**6

_MAX_EAGER_TABLE_SIZE = 2**8  # a larger product stays factorised


def expand_utilities(
    variables: Sequence[Variable],
    nodes: Sequence[BaseNode],
    parents: Adjacency,
    *,
    includes_attributes: bool = False,
) -> dict[int, Terms]:
    """The terms of each utility without a child or, with `includes_attributes`, of every utility.

    `nodes` supply only parameters.
    """
    children, terms = find_children(parents), dict[int, Terms]()
    for index in sort_topologically(parents, children):
        if not isinstance(node := nodes[index], Utility):
            continue
        if (formula := node.formula) is None:
            terms[index] = [[Potential(parents[index], node.table)]]
            continue
        operands = [terms[parent] for parent in parents[index]]
        terms[index] = fold_formula(formula, _make_constant, operands, _apply_to_terms)
        if not children[index]:
            _check_finite(terms[index], variables, variables[index].name)
    return {i: terms[i] for i in sorted(terms) if includes_attributes or not children[i]}


def tabulate_utilities(nodes: Sequence[BaseNode]) -> list[Utility]:
    """Utilities with tables and the same total, for a format without multi-attribute utilities."""
    indices = {node.name: index for index, node in enumerate(nodes)}
    parents = [[indices[parent] for parent in node.parents] for node in nodes]
    variables, utilities = [node.variable for node in nodes], []
    for index, terms in expand_utilities(variables, nodes, parents).items():
        node = nodes[index]
        numbered = (f"{node.name}_{number}" for number in itertools.count(1))
        names = itertools.chain([node.name], (name for name in numbered if name not in indices))
        for name, term in zip(names, terms, strict=False):
            scope, table = tabulate_terms([term])
            parent_variables = tuple([variables[parent] for parent in scope])
            parent_names = [parent.name for parent in parent_variables]
            position = node.position if name == node.name else None
            utility = Utility(name, parent_names, table, label=node.label, position=position)
            utilities.append(utility.bind(parent_variables))
    return utilities


def tabulate_terms(terms: Terms) -> Potential:
    """One table for a sum of products."""
    products = [_apply_to_tables("*", term) for term in terms]
    return _apply_to_tables("+", products)


def _make_constant(value: float) -> Terms:
    return [[Potential((), np.asarray(value))]]


def _apply_to_terms(operation: str, operands: list[Terms]) -> Terms:
    if operation == NEGATE:
        return _scale_terms(operands[0], "*", -1.0)
    if operation == "-":
        operation, operands = "+", [operands[0], _scale_terms(operands[1], "*", -1.0)]
    if operation in ("+", "Sum"):
        _check_term_count(sum(map(len, operands)))
        return [*itertools.chain(*operands)]
    if operation == "*" and _is_constant(operands[0]):
        operands = operands[::-1]
    if operation in ("*", "/") and _is_constant(operands[1]):
        return _scale_terms(operands[0], operation, float(tabulate_terms(operands[1]).table))
    if operation == "*" and not _is_small(itertools.chain(*operands)):
        left, right = ([[tabulate_terms(t)]] if _is_small(t) else t for t in operands)
        _check_term_count(len(left) * len(right))
        return [[*first, *second] for first in left for second in right]
    return [[_apply_to_tables(operation, [*map(tabulate_terms, operands)])]]


def _scale_terms(terms: Terms, operation: str, constant: float) -> Terms:
    if constant == 1.0:
        return terms
    return [
        [Potential(first.scope, apply_operation(operation, [first.table, constant])), *others]
        for first, *others in terms
    ]


def _apply_to_tables(operation: str, tables: Sequence[Potential]) -> Potential:
    """An elementwise operation over the union of the scopes. "+" and "*" take any number."""
    is_folded = operation in ("+", "*")
    if is_folded and len(tables) == 1:
        return tables[0]
    sizes = _collect_sizes(tables)
    size = float(min(math.prod(sizes.values()), INTRACTABLE_WORK))
    get_limits().check(24 * size, INTRACTABLE_WORK if len(sizes) > MAX_AXES else size * len(tables))
    axes, arrays = {variable: axis for axis, variable in enumerate(sizes)}, []
    for scope, table in tables:
        order = sorted(range(len(scope)), key=[axes[variable] for variable in scope].__getitem__)
        shape = [size if variable in scope else 1 for variable, size in sizes.items()]
        arrays.append(table.transpose(order).reshape(shape))
    result = arrays[0] if is_folded else apply_operation(operation, arrays)
    for array in arrays[1:] if is_folded else ():
        result = apply_operation(operation, [result, array])
    return Potential([*sizes], result)


def _collect_sizes(tables: Iterable[Potential]) -> dict[int, int]:
    return {v: size for scope, table in tables for v, size in zip(scope, table.shape, strict=True)}


def _is_constant(terms: Terms) -> bool:
    return not any(factor.scope for term in terms for factor in term)


def _is_small(terms: Iterable[list[Potential]]) -> bool:
    return math.prod(_collect_sizes(itertools.chain(*terms)).values()) <= _MAX_EAGER_TABLE_SIZE


def _check_term_count(count: int) -> None:
    if count > MAX_TERM_COUNT:
        raise TooLarge(f"a multi-attribute utility expands to over {MAX_TERM_COUNT:,} terms")


def _check_finite(terms: Terms, variables: Sequence[Variable], name: str) -> None:
    for scope, table in itertools.chain(*terms):
        if not (is_finite := np.isfinite(table)).all():
            row = describe_row([variables[index] for index in scope], int(is_finite.argmin()))
            raise ModelError(
                f"the utility {name} is not a finite number{f' at {row}' if row else ''}; check its"
                " expression for a division by zero, or a logarithm or root of a negative number"
            )
