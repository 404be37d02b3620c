"""The `data` of a continuous node: `normal ( mean, variance )` for each discrete configuration."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sepset.errors import ModelError
from sepset.formats.common.blocks import SyntaxBlock
from sepset.formats.common.errors import check_count, create_equation_error
from sepset.formats.common.linear_forms import format_linear_terms, parse_linear_gaussian
from sepset.formats.common.scanner import END
from sepset.formats.common.writing import create_unrepresentable_error
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import format_edge
from sepset.model.variable import Variable, get_shape
from sepset.support.immutable import Floats


def read_distributions(block: SyntaxBlock, family: Sequence[Variable]) -> Floats:
    """The parameters in the layout of `Gaussian.stack_parameters`."""
    *parents, child = family
    if "data" not in block.values:
        if "model_data" in block.values:
            raise create_equation_error(child.name)
        raise ModelError(f"{child.name} has no distribution")
    shape = get_shape([parent for parent in parents if parent.is_discrete])
    continuous = [parent for parent in parents if not parent.is_discrete]
    arguments = [*_iter_arguments(block, child.name)]
    check_count(len(arguments), math.prod(shape), child.name, "distributions")
    rows = []
    for mean, variance in arguments:
        row = parse_linear_gaussian(mean, continuous, f"the mean of {child.name}")
        value, sd = parse_linear_gaussian(variance, (), f"the variance of {child.name}")
        if value < 0 or sd or row[1]:
            raise ModelError(f"{child.name} needs a linear mean and a variance of 0 or more")
        row[1] = math.sqrt(value)
        rows.append(row)
    return np.reshape(rows, (*shape, -1))


def format_distributions(node: Gaussian, parent_names: Sequence[str]) -> str:
    pairs = zip(parent_names, node.parent_variables, strict=True)
    continuous = [name for name, parent in pairs if not parent.is_discrete]

    def format_nested(parameters: Floats) -> str:
        if parameters.ndim > 1:
            return "(" + "\n     ".join(map(format_nested, parameters)) + ")"
        mean, sd, *weights = parameters.tolist()
        if math.sqrt(sd * sd) != sd:
            raise create_unrepresentable_error("Hugin .net", f"the variance of {node.name}")
        terms = format_linear_terms(weights, continuous, " ")
        return f"normal ( {format_edge(mean)}{terms}, {format_edge(sd * sd)} )"

    return format_nested(node.stack_parameters())


def _iter_arguments(block: SyntaxBlock, name: str) -> Iterator[tuple[str, str]]:
    """The text of each distribution's mean and variance."""
    scanner = block.scanner
    scanner.seek(block.get_value("data").offset)
    while scanner.token not in (";", END):
        if scanner.token in ("(", ")"):
            scanner.read_token()
            continue
        scanner.expect("normal")
        scanner.expect("(")
        tokens, depth = [], 0
        while (token := scanner.read_token()) not in (";", END) and (token != ")" or depth):
            depth += (token == "(") - (token == ")")
            tokens.append(token)
        mean, comma, variance = " ".join(tokens).rpartition(",")
        if not comma or token != ")":
            raise ModelError(f"expected 'normal ( MEAN, VARIANCE )' for {name}")
        yield mean, variance
