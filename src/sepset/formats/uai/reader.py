"""Reads a UAI model. The format has no names, so variables and states are named by index."""

import math
import warnings
from collections.abc import Sequence

from sepset.errors import ModelError, SepsetWarning
from sepset.formats.common.construction import VariableFactory, create_node
from sepset.formats.common.numbers import convert_agrum_order
from sepset.formats.uai.table_order import (
    Scope,
    has_agrum_order,
    read_agrum_axes,
    resolve_pgmpy_order,
)
from sepset.formats.uai.tokenizer import Tokenizer
from sepset.model.cpt_validation import MAX_ROW_SUM_ERROR, validate_shape
from sepset.model.factor import Factor
from sepset.model.names import validate_names
from sepset.model.variable import Variable
from sepset.network.bayesian import BayesianNetwork
from sepset.network.markov import MarkovNetwork
from sepset.support.immutable import Floats

# States beyond one for each token of the file, since one token can declare any cardinality.
_MAX_EXTRA_STATES = 2**20


def read_network(text: str) -> BayesianNetwork | MarkovNetwork:
    tokens = Tokenizer(text)
    is_directed = tokens.read_keyword("BAYES", "MARKOV") == "BAYES"
    variables = _read_variables(tokens)
    scopes, scope_end_indices = [], []
    is_agrum_markov = not is_directed and "nbr Factors" in tokens.comments.get(tokens.index, "")
    for _ in range(tokens.read_count("the number of factors")):
        size = tokens.read_count("the size of a scope")
        scopes.append(
            [variables[tokens.read_count("a variable", len(variables))] for _ in range(size)]
        )
        scope_end_indices.append(tokens.index - 1)
    agrum_order = is_directed and has_agrum_order(tokens, scopes, scope_end_indices)

    tables: list[Floats] = []
    start_indices = []
    for scope in scopes:
        start_indices.append(tokens.index)
        if is_agrum_markov:
            scope[:] = read_agrum_axes(tokens, scope)
        tables.append(_read_table(tokens, scope, f"factor {len(tables)}", agrum_order=agrum_order))
    tokens.expect_end()

    fallback_reason = ""
    if is_directed:
        try:
            return _build_bayesian_network(text, variables, scopes, tables)
        except ModelError as error:
            fallback_reason = str(error)
    factors = []
    for scope, table, start_index in zip(scopes, tables, start_indices, strict=True):
        try:
            factors.append(Factor(scope, table))
        except ModelError as error:
            raise tokens.create_error(error, start_index) from None
    if fallback_reason:
        message = f"the file says BAYES, but {fallback_reason}, so it is read as a Markov network"
        warnings.warn(message, SepsetWarning, stacklevel=4)
    return MarkovNetwork(factors, variables)


def _read_variables(tokens: Tokenizer) -> list[Variable]:
    variable_count = tokens.read_count("the number of variables")
    cardinalities = [
        tokens.read_count("a number of states", minimum=1) for _ in range(variable_count)
    ]
    if sum(cardinalities) > _MAX_EXTRA_STATES + len(tokens):
        raise tokens.create_error(
            f"the states exceed the limit of {_MAX_EXTRA_STATES:,} more than the file has numbers",
            tokens.index - 1,
        )
    states, factory = tuple(map(str, range(max(cardinalities, default=0)))), VariableFactory()
    return [
        factory.create_variable(str(index), states[:size])
        for index, size in enumerate(cardinalities)
    ]


def _read_table(tokens: Tokenizer, scope: Scope, subject: str, *, agrum_order: bool) -> Floats:
    try:
        shape = validate_shape(scope, subject)
    except ModelError as error:
        raise tokens.create_error(error, tokens.index) from None
    size = math.prod(shape)
    tokens.read_count(f"the size of {subject}", minimum=size, limit=size + 1)
    numbers = tokens.read_numbers(size, subject)
    return convert_agrum_order(numbers, shape) if agrum_order else numbers.reshape(shape)


def _build_bayesian_network(
    text: str, variables: Sequence[Variable], scopes: Sequence[Scope], tables: list[Floats]
) -> BayesianNetwork:
    """Raises ModelError, before any row is rescaled, if the tables are not CPTs."""
    children = {scope[-1].name for scope in scopes if scope}
    if not len(children) == len(scopes) == len(variables):
        raise ModelError("its variables do not have one table each")
    cpts, row_sum_error = resolve_pgmpy_order(text, tables)
    if row_sum_error > MAX_ROW_SUM_ERROR:
        raise ModelError(f"the sum of a row differs from 1 by {row_sum_error:.3g}")
    nodes = {}
    for (*parents, child), cpt in zip(scopes, cpts, strict=True):
        names = [parent.name for parent in parents]
        if len(set(names)) < len(names):
            validate_names(names, f"the parents of {child.name}")  # raises, naming the duplicate
        nodes[child.name] = create_node(child, names, cpt)
    return BayesianNetwork([nodes[variable.name] for variable in variables])
