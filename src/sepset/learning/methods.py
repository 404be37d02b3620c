"""Validates the options of structure learning, and runs the selected method on encoded rows."""

import math
from collections.abc import Sequence
from numbers import Real

from sepset.errors import EvidenceError, OptionError, TooLarge
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import make_seed_sequence
from sepset.learning.chow_liu import build_naive_bayes, find_chow_liu_tree
from sepset.learning.constraints import (
    Arcs,
    Graph,
    build_constraints,
    validate_arcs,
)
from sepset.learning.gaussian_independence import GaussianTester
from sepset.learning.independence_tests import IndependenceTester
from sepset.learning.pc import find_pc_graph
from sepset.learning.scores import FamilyScorer, ScorerFactory, build_scorer, compute_bic_penalty
from sepset.learning.structural_em import StructuralEM
from sepset.learning.tabu_search import search_structure
from sepset.learning.training_data import has_missing_values
from sepset.learning.weights import are_proportions, rescale_weights
from sepset.model.variable import Variable, get_shape
from sepset.runtime.options import get_limits
from sepset.support.formatting import format_count, format_list
from sepset.support.immutable import Floats

_METHODS = ("tabu", "pc", "chow-liu", "naive-bayes", "tan")
SEARCH_METHODS = ("tabu", "pc")  # these decide on each arc, which depends on the sample size
_DEFAULT_SIGNIFICANCE = 0.01
_SCORES = ("bic", "bdeu")
_MAX_VARIABLES = 2_000
_MAX_TOTAL_STATES = 20_000
_MAX_EQUIVALENT_SAMPLE_SIZE = 1e6  # above it, rounding errors exceed BDeu's differences
_BYTES_PER_COUNT = 24  # scoring may hold three arrays


def learn_graph(
    variables: Sequence[Variable],
    rows: EncodedRows,
    weights: Floats,
    method: str,
    target: int | None,
    *,
    score: str | None = None,
    equivalent_sample_size: float | None = None,
    significance: float | None = None,
    required: Arcs = (),
    forbidden: Arcs = (),
    max_parents: int | None = None,
    seed: int = 0,
) -> Graph:
    """Validate the options, which are those of `learn`, and return the learned graph."""
    _check_choice("method", method, _METHODS)
    make_seed_sequence(seed)
    variable_count = len(variables)
    required, forbidden = validate_arcs(required, "required"), validate_arcs(forbidden, "forbidden")
    if method != "tabu" and (score is not None or equivalent_sample_size is not None):
        raise OptionError(
            f"score and equivalent_sample_size apply only to method 'tabu', got {method!r}"
        )
    if method != "pc" and significance is not None:
        raise OptionError(f"significance applies only to method 'pc', got {method!r}")
    if method not in SEARCH_METHODS and (required or forbidden or max_parents is not None):
        raise OptionError(
            "max_parents, required and forbidden apply only to method 'tabu' or 'pc', got"
            f" {method!r}"
        )
    if method in ("naive-bayes", "tan") and target is None:
        raise OptionError(f"{method} needs a target: the column that holds the class")
    if method in SEARCH_METHODS and target is not None:
        raise OptionError(f"target does not apply to method {method!r}; use 'naive-bayes' or 'tan'")
    discrete = [index for index, variable in enumerate(variables) if variable.is_discrete]
    if score == "bdeu" and len(discrete) < variable_count:
        raise OptionError(
            "score 'bdeu' applies only to discrete variables; use 'bic' for Gaussians"
        )
    root = next(iter(discrete), 0) if target is None else target
    if discrete and not variables[root].is_discrete:
        name = variables[root].name
        raise OptionError(
            f"{method} makes the target an ancestor of every column, but {name} is a Gaussian and"
            f" {variables[discrete[0]].name} is discrete. Give {name} interval states with"
            f" bins={{{name!r}: 'auto'}} (--bins), or use method 'tabu'"
        )
    if method == "naive-bayes":
        return build_naive_bayes(variable_count, root)

    _check_size(variables)
    if not weights.any():
        raise EvidenceError("there are no rows to learn from, or all have the weight 0")
    if method not in SEARCH_METHODS and are_proportions(weights):
        weights = rescale_weights(weights)  # for structural EM's prior; trees ignore the scale
    if not weights.all():
        rows, weights = rows.take(weights > 0), weights[weights > 0]
    if method == "pc":
        return _run_pc(variables, rows, weights, significance, required, forbidden, max_parents)
    if method == "tabu":
        constraints = build_constraints(variables, required, forbidden, max_parents)
        _check_required(variables, constraints.required)
        initial_graph, make_scorer = (
            constraints.required,
            _select_score(score, equivalent_sample_size),
        )

        def improve_graph(scorer: FamilyScorer, graph: Graph) -> Graph:
            return search_structure(scorer, constraints, graph, seed)
    else:
        others = [variable for variable in range(variable_count) if variable != root]
        initial_graph, make_scorer = (
            build_naive_bayes(variable_count, root) if method == "tan" else [()] * variable_count,
            FamilyScorer,
        )

        def improve_graph(scorer: FamilyScorer, graph: Graph) -> Graph:
            return find_chow_liu_tree(
                scorer, initial_graph, others if method == "tan" else [root, *others]
            )

    if has_missing_values(variables, rows):
        structural_em = StructuralEM(variables, rows, weights, make_scorer, improve_graph, seed)
        return structural_em.find_graph(initial_graph)
    return improve_graph(build_scorer(make_scorer, variables, rows, weights), initial_graph)


def _run_pc(
    variables: Sequence[Variable],
    rows: EncodedRows,
    weights: Floats,
    significance: float | None,
    required: Arcs,
    forbidden: Arcs,
    max_parents: int | None,
) -> Graph:
    """Run PC on the variables sorted by name, so that column order does not even break ties."""
    significance = _DEFAULT_SIGNIFICANCE if significance is None else significance
    if not isinstance(significance, Real) or not 0 < significance < 1:
        raise OptionError(f"significance must be a number between 0 and 1, got {significance!r}")
    order = sorted(range(len(variables)), key=lambda index: variables[index].name)
    ordered = [variables[index] for index in order]
    constraints = build_constraints(ordered, required, forbidden, max_parents)
    _check_required(ordered, constraints.required)
    if len(rows.continuous_values):
        tester: IndependenceTester = GaussianTester(variables, rows, weights, order)
    else:
        tester = IndependenceTester(rows.states[order], get_shape(ordered), weights)
    graph: Graph = [()] * len(order)
    for child, parents in zip(order, find_pc_graph(tester, constraints, significance), strict=True):
        graph[child] = tuple(sorted(order[parent] for parent in parents))
    return graph


def _select_score(score: str | None, equivalent_sample_size: float | None) -> ScorerFactory:
    _check_choice("score", score or "bic", _SCORES)
    if score != "bdeu":
        if equivalent_sample_size is not None:
            raise OptionError("equivalent_sample_size applies only to score 'bdeu'")
        return lambda data, **options: FamilyScorer(
            data, compute_bic_penalty(data.weights.sum()), **options
        )
    size = 1.0 if equivalent_sample_size is None else equivalent_sample_size
    if not isinstance(size, Real) or not 0 < size <= _MAX_EQUIVALENT_SAMPLE_SIZE:
        raise OptionError(
            "equivalent_sample_size must be a positive number up to"
            f" {_MAX_EQUIVALENT_SAMPLE_SIZE:,.0f}, got {size!r}"
        )
    return lambda data: FamilyScorer(data, equivalent_sample_size=size)


def _check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        alternatives = format_list(map(repr, choices), last="or")
        raise OptionError(f"{name} must be {alternatives}, got {value!r}")


def _check_size(variables: Sequence[Variable]) -> None:
    state_count = sum(len(variable.states) for variable in variables)
    if len(variables) > _MAX_VARIABLES or state_count > _MAX_TOTAL_STATES:
        raise TooLarge(
            f"structure search supports {_MAX_VARIABLES:,} columns with {_MAX_TOTAL_STATES:,}"
            f" states in total, got {len(variables):,} with {state_count:,}; select fewer"
            " columns, or use naive-bayes"
        )


def _check_required(variables: Sequence[Variable], graph: Graph) -> None:
    state_counts = [max(count, 1) for count in get_shape(variables)]
    for child, parents in enumerate(graph):
        entry_count = math.prod(state_counts[member] for member in (child, *parents))
        if entry_count > get_limits().max_memory / (_BYTES_PER_COUNT * sum(state_counts)):
            raise TooLarge(
                f"the required arcs give {variables[child].name} a table of"
                f" {format_count(entry_count)} entries, too many to count within the memory limit;"
                " require fewer parents"
            )
