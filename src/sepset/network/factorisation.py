"""A network's joint distribution as a product of conditionals, with its parameter counts."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sepset.model.nodes import BaseNode
from sepset.model.references import ParsedReference, parse_parent_reference
from sepset.model.unrolling import Declaration, list_parameter_groups
from sepset.model.variable import Variable
from sepset.support.formatting import escape_unprintable, format_count, format_latex_name
from sepset.support.pickling import PicklableRecord


@dataclass(frozen=True, repr=False)
class Factorisation(PicklableRecord):
    """The chain-rule factorisation of a Bayesian network.

    Attributes:
        text: The product of the conditionals.
        latex: The same for mathematics mode.
        free_parameters: Their number of free parameters. Those that a plate ties count once.
        joint_parameters: That of a single table over all the variables.
    """

    text: str
    latex: str
    free_parameters: int
    joint_parameters: int

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The attributes. A count too large for JSON readers is None, beside its logarithm.
        """
        return {
            "text": self.text,
            "latex": self.latex,
            "free_parameters": self.free_parameters,
            "joint_parameters": self.joint_parameters if self.joint_parameters < 1e300 else None,
            "log10_joint_parameters": math.log10(max(self.joint_parameters, 1)),
        }

    def __repr__(self) -> str:
        counts = (
            f"{format_count(self.free_parameters)}, against {format_count(self.joint_parameters)}"
        )
        return f"{escape_unprintable(self.text)}\nFree parameters: {counts} for the full joint."

    def _repr_latex_(self) -> str:
        return f"${self.latex}$"


class _Notation(NamedTuple):
    escape: Callable[[str], str]
    product_sign: str  # a format string for the index ranges
    condition_bar: str
    separator: str


_TEXT = _Notation(str, "∏[{}] ", " | ", " ")
_LATEX = _Notation(format_latex_name, r"\prod_{{{}}} ", r" \mid ", r"\, ")


def build_factorisation(
    declarations: Sequence[Declaration], scope: Sequence[Variable]
) -> Factorisation:
    groups = list_parameter_groups(declarations)
    free_count = sum(group.bound.count_free_parameters() for group in groups)
    sizes = Counter(len(variable.states) for variable in scope if variable.is_discrete)
    configuration_count = math.prod(size**count for size, count in sizes.items())
    # Each configuration needs a mean and a variance for each continuous variable, and a
    # covariance for each pair unless the discrete variables make them independent.
    continuous_count = len(scope) - sizes.total()
    is_linked = any(
        not parent.is_discrete for group in groups for parent in group.bound.parent_variables
    )
    moment_count = 2 * continuous_count + is_linked * math.comb(continuous_count, 2)
    joint_count = configuration_count * (1 + moment_count) - 1
    text, latex = (_format_product(declarations, notation) for notation in (_TEXT, _LATEX))
    return Factorisation(text, latex, free_count, joint_count)


def _format_product(declarations: Sequence[Declaration], notation: _Notation) -> str:
    escape = notation.escape
    plates = {template.node.name: list(template.plates) for template, *_ in declarations}

    def format_reference(reference: str, indices: dict[str, str]) -> str:
        """A name with its plate indices. An index that the child lacks is written as a colon."""
        is_plain = reference in plates
        name, lagged, lag, is_last = (
            ParsedReference(reference) if is_plain else parse_parent_reference(reference)
        )
        axes = (
            "-1" if is_last else indices.get(plate, ":") + f"-{lag}" * (plate == lagged)
            for plate in plates.get(name, ())
        )
        return escape(name) + "".join(f"[{axis}]" for axis in axes)

    def format_term(node: BaseNode, indices: dict[str, str], ranges: list[str]) -> str:
        parents = ", ".join(format_reference(parent, indices) for parent in node.parents)
        condition = parents and notation.condition_bar + parents
        prefix = notation.product_sign.format(", ".join(ranges)) if ranges else ""
        return f"{prefix}P({format_reference(node.name, indices)}{condition})"

    terms = []
    for template, *_ in declarations:
        node, sizes, first, first_plate = template
        indices = {plate: escape(plate) for plate in sizes}
        ranges = [index for plate, index in indices.items() if plate != first_plate]
        if first:
            starts, index = template.list_starts(), indices[first_plate]
            for version, start, stop in zip(first, starts, starts[1:], strict=False):
                if stop == start + 1:
                    terms.append(format_term(version, {**indices, first_plate: str(start)}, ranges))
                else:
                    span = f"{start - 1}<" * (start > 0) + f"{index}<{stop}"
                    terms.append(format_term(version, indices, [span, *ranges]))
            ranges.insert(0, f"{index}>{starts[-1] - 1}")
        terms.append(format_term(node, indices, ranges))
    return f"P({', '.join(map(escape, plates))}) = {notation.separator.join(terms) or 1}"
