"""The writers' checks for content that a format cannot hold."""

import math

from sepset.errors import FormatError
from sepset.formats.writer_output import AnyNetwork
from sepset.model.cpt_validation import MAX_AXES
from sepset.model.gates import Gate
from sepset.model.nodes import BaseNode
from sepset.model.variable import VariableKind, get_shape
from sepset.network.bayesian import BayesianNetwork
from sepset.network.markov import MarkovNetwork
from sepset.support.immutable import Floats

MAX_GATE_ROWS = 2**20  # of a gate that is expanded to a full CPT


def create_unrepresentable_error(format: str, subject: str) -> FormatError:
    return FormatError(f"{format} cannot hold {subject}; save as .toml instead")


def get_discrete_nodes(network: AnyNetwork, format: str) -> tuple[BaseNode, ...]:
    """Return the nodes of a Bayesian network, with plates unrolled."""
    if not isinstance(network, BayesianNetwork | MarkovNetwork):
        raise FormatError(
            f"{format} cannot hold an influence diagram; save as .toml, .xdsl, .net, .dne or"
            " .xmlbif instead"
        )
    return get_directed_nodes(network, format)


def get_directed_nodes(
    network: AnyNetwork,
    format: str,
    *,
    has_gaussians: bool = False,
    has_multi_attribute_utilities: bool = False,
) -> tuple[BaseNode, ...]:
    """Return the nodes of a Bayesian network or an influence diagram, with plates unrolled.

    Unless the format has multi-attribute utilities, tables with the same total replace them.
    """
    if isinstance(network, MarkovNetwork):
        raise FormatError(f"{format} cannot hold a Markov network; save as .toml or .uai instead")
    nodes = network.nodes
    if not nodes:
        raise create_unrepresentable_error(format, "a network with no variables")
    others = [node for node in nodes if not node.is_discrete]
    utilities = [node for node in others if node.variable.kind is VariableKind.UTILITY]
    gaussians = [node for node in others if node.variable.kind is VariableKind.CONTINUOUS]
    if gaussians and not has_gaussians:
        raise FormatError(
            f"{format} cannot hold the continuous {gaussians[0].name}; save as .toml, .net or"
            " .xdsl instead"
        )
    if has_multi_attribute_utilities or all(node.table is not None for node in utilities):
        return nodes
    from sepset.inference.decisions.utility_terms import tabulate_utilities

    return (*(node for node in nodes if node.is_discrete), *gaussians, *tabulate_utilities(nodes))


def get_full_table(node: BaseNode, format: str) -> Floats:
    if isinstance(node, Gate):
        shape = get_shape(node.parent_variables)
        if len(shape) >= MAX_AXES or math.prod(shape) > MAX_GATE_ROWS:
            raise create_unrepresentable_error(
                format, f"the gate {node.name}, whose table is too large"
            )
    return node.table
