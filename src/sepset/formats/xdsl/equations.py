"""GeNIe's equation nodes, as far as they are conditional linear Gaussians."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from sepset.errors import ModelError
from sepset.formats.common.linear_forms import format_linear_terms, parse_linear_gaussian
from sepset.formats.common.naming import NameMap
from sepset.model.gaussian import Gaussian
from sepset.model.intervals import format_edge
from sepset.model.variable import Variable
from sepset.support.immutable import Floats


def read_equation(definition: Element, family: Sequence[Variable]) -> Floats:
    """The parameters in the layout of `Gaussian.stack_parameters`."""
    *parents, child = family
    name, equals, expression = (definition.text or "").partition("=")
    if not equals or name.strip() != child.name:
        raise ModelError(f"the equation of {child.name} must start with '{child.name}='")
    return parse_linear_gaussian(expression, parents, f"the equation of {child.name}")


def reject_truncation(root: Element, node: Element) -> None:
    """The bounds of a definition only affect GeNIe's plots, unless it rejects outliers."""
    if root.get("rejectoutliers", "").lower() != "true":
        return
    for definition in node.findall("definition"):
        if not all(map(_is_infinite, filter(None, map(definition.get, ("lower", "upper"))))):
            raise ModelError(
                f"{node.get('id')} is truncated to its bounds by rejectoutliers, so it is not"
                " Gaussian; turn that setting off in GeNIe"
            )


def format_equation(node: Gaussian, names: NameMap) -> str:
    """Each discrete parent is a Switch on its states."""
    pairs = [*zip(node.parents, node.parent_variables, strict=True)]
    continuous = [names.get_name(name) for name, parent in pairs if not parent.is_discrete]
    discrete = [(name, parent) for name, parent in pairs if parent.is_discrete]

    def format_nested(parameters: Floats) -> str:
        if parameters.ndim == 1:
            mean, sd, *weights = parameters.tolist()
            noise = f"Normal({format_edge(mean)},{format_edge(sd)})" if sd else format_edge(mean)
            return noise + format_linear_terms(weights, continuous)
        name, parent = discrete[1 - parameters.ndim]
        renamed = names.renaming["states"].get(name, {})
        branches = (
            f'"{renamed.get(state, state)}",{format_nested(rows)}'
            for state, rows in zip(parent.states, parameters, strict=True)
        )
        return f"Switch({names.get_name(name)},{','.join(branches)})"

    return f"{names.get_name(node.name)}={format_nested(node.stack_parameters())}"


def _is_infinite(text: str) -> bool:
    return text.strip().lstrip("+-").lower().startswith("inf")
