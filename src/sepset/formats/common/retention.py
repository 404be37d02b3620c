"""Retains what a file holds besides the model, as text in `network.metadata`.

An entry is one line of JSON, its header, followed by text in the file's own syntax. The header of
a node has a snapshot of it as loaded, from which a writer can tell which content is stale.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sepset.errors import FormatError
from sepset.model.gaussian import Gaussian
from sepset.model.nodes import BaseNode
from sepset.model.noisy_max import NoisyMax
from sepset.model.variable import Variable

NETWORK_KEY = ""


class Snapshot(NamedTuple):
    kind: str
    states: list[str]
    parents: list[str]
    domain: str  # a digest of the states and their numbers
    family: str  # a digest of the names and domains of the node and its parents
    definition: str  # a digest of the family and the parameters


class Entry(NamedTuple):
    header: dict[str, Any]
    text: str

    @classmethod
    def parse(cls, entry: str) -> "Entry":
        header, _, text = entry.partition("\n")
        return cls(json.loads(header), text)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(**self.header["snapshot"])


def format_entry(text: str, snapshot: Snapshot | None = None, **header: object) -> str:
    if snapshot:
        header["snapshot"] = snapshot._asdict()
    return f"{json.dumps(header, ensure_ascii=False)}\n{text}"


def take_snapshot(node: BaseNode, *later_nodes: BaseNode) -> Snapshot:
    """The nodes are bound. In a dynamic network, `later_nodes` has that of the later slices."""
    nodes = node, *later_nodes
    family = compute_digest(
        (variable.name, _describe_domain(variable))
        for member in nodes
        for variable in (*member.parent_variables, member.variable)
    )
    definition = hashlib.sha256(family.encode())
    for member in nodes:
        definition.update(f"{type(member).__name__} {getattr(member, 'formula', '')}".encode())
        for array in _list_parameters(member):
            definition.update(array.astype("<f8", order="C", copy=False))
    return Snapshot(
        type(node).__name__,
        [*node.states],
        [*node.parents],
        compute_digest([_describe_domain(node.variable)]),
        family,
        definition.hexdigest()[:16],
    )


def compute_digest(items: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps([*items]).encode()).hexdigest()[:16]


@contextmanager
def report_invalid_metadata(format: str) -> Iterator[None]:
    """Metadata passes through TOML files, where anyone can edit it."""
    try:
        yield
    except (ValueError, KeyError, TypeError, SyntaxError, FormatError) as error:
        raise FormatError(
            f"network.metadata[{format!r}] is invalid ({error!r}); build the network without it"
        ) from None


def _describe_domain(variable: Variable) -> object:
    intervals = variable.declared_intervals
    return variable.states, intervals and [*map(str, intervals.items)], variable.declared_values


def _list_parameters(node: BaseNode) -> list[Any]:
    if isinstance(node, NoisyMax):
        return [*node.effects, node.get_leak_distribution()]
    if isinstance(node, Gaussian):
        return [node.stack_parameters()]
    table = vars(node).get("table")  # a gate would compute its table
    return [] if table is None else [table]
