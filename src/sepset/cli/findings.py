"""Parses the NAME=STATE syntax. Names and states may themselves contain =, commas and colons."""

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from sepset import EvidenceError, Variable
from sepset.errors import UnknownName
from sepset.model.variable_index import make_unknown_name_error
from sepset.network.base import BaseNetwork, Network

_GROUPED_DIGITS = re.compile(r"\s*[-+]?[\d.]+(,[\d.]+)+\s*")


def parse_findings(network: BaseNetwork, texts: Iterable[str]) -> dict[str, object]:
    findings: dict[str, object] = {}
    for text in texts:
        for name, value in _iterate_findings(network, text):
            if findings.setdefault(name, value) != value:
                raise EvidenceError(f"{name} is given twice; for one of two states, use {name}=a,b")
    return findings


def parse_interventions(network: BaseNetwork, texts: Iterable[str]) -> dict[str, object]:
    """Parse the values of --do. Unlike a finding, one value may stand for a whole plate."""
    values: dict[str, object] = {}
    for text in texts:
        for name, value in _iterate_findings(network, text, is_intervention=True):
            if values.setdefault(name, value) != value:
                raise EvidenceError(f"--do sets {name} twice")
    return values


def parse_names(network: BaseNetwork, text: str) -> list[str]:
    """Parse one name, or a comma-separated list of names."""
    return [text] if _is_name(network, text) else [name.strip() for name in text.split(",")]


def parse_targets(network: BaseNetwork, texts: Iterable[str]) -> list[str]:
    names = [name for text in texts for name in parse_names(network, text)]
    for name in names:
        if ("=" in name or "|" in name) and not _is_name(network, name):
            raise EvidenceError(
                f"{name!r} is not a variable. Name each target without a state, and put"
                " --given before each finding: P(A | B=b) is A --given B=b"
            )
    return names


def parse_conditions(network: BaseNetwork, texts: Iterable[str]) -> dict[str, object]:
    """Parse findings. A variable that is named without a state maps to None."""
    with_state = [text for text in texts if "=" in text and not _is_name(network, text)]
    bare = [name for text in texts if text not in with_state for name in parse_names(network, text)]
    return dict.fromkeys(bare) | parse_findings(network, with_state)


def _iterate_findings(
    network: BaseNetwork, text: str, *, is_intervention: bool = False
) -> Iterator[tuple[str, object]]:
    """Yield the name and value of each comma-separated finding."""
    while True:
        split = _split_name(network, text)
        if split is None and "=" not in text:
            subject = "--do" if is_intervention else "a finding"
            raise EvidenceError(f"{subject} must have the form NAME=STATE, got {text!r}")
        if split is None:
            raise make_unknown_name_error(
                text.partition("=")[0].strip(), network.variables, network.variable_index.all_groups
            )
        name, remainder = split
        variable = network.scope[network.variable_index.expand(name)[0]]
        commas = (
            []
            if _is_state(variable, remainder) or "=" not in remainder
            else re.finditer(",", remainder)
        )
        end = next(
            (comma.start() for comma in commas if _split_name(network, remainder[comma.end() :])),
            None,
        )
        value = remainder[:end]
        # In an intervention on a plate, one state or one distribution is for all instances.
        if name in network or (is_intervention and _is_single_value(variable, value)):
            yield name, _parse_value(variable, value)
        else:
            shape = network.variable_index.all_groups[name].shape
            if not is_intervention and _is_only_along_time(network, name):
                shape = (len(_split_items(variable, value)),)
            yield name, _parse_plate_values(variable, value, shape)
        if end is None:
            return
        text = remainder[end + 1 :]


def _is_name(network: BaseNetwork, text: str) -> bool:
    return text in network or text in network.variable_index.all_groups


def _split_name(network: BaseNetwork, text: str) -> tuple[str, str] | None:
    for equals in re.finditer("=", text):
        for name in (text[: equals.start()], text[: equals.start()].strip()):
            if _is_name(network, name):
                return name, text[equals.end() :]
    return None


def _is_only_along_time(network: BaseNetwork, name: str) -> bool:
    """Whether `name` is a node of the time plate and no other, whose findings set its size."""
    structure = network.time_structure if isinstance(network, Network) else None
    return structure is not None and any(
        template.node.name == name and len(template.plates) == 1
        for template, *_ in structure.temporal
    )


def _parse_plate_values(variable: Variable, text: str, shape: tuple[int, ...]) -> object:
    """A finding for each plate instance, last index fastest. An empty item or ? is unobserved."""
    items = [
        None if item.strip() in ("", "?") and not _is_state(variable, item) else item
        for item in _split_items(variable, text)
    ]
    if len(items) != math.prod(shape):
        name = variable.name.removesuffix("[0]" * len(shape))
        counts = f"{math.prod(shape):,} findings, not {len(items):,}"
        raise EvidenceError(f"{name} needs {counts}; use ? for any that is unobserved")
    return np.array(items, object).reshape(shape).tolist()


def _parse_value(variable: Variable, text: str) -> object:
    if not variable.is_discrete or _is_state(variable, text) or not re.search("[,:]", text):
        return text
    parts = _split_items(variable, text)
    are_states = all(_is_state(variable, part) for part in parts)
    if not are_states and variable.accepts_numbers and _GROUPED_DIGITS.fullmatch(text):
        raise EvidenceError(
            f"{variable.name}={text} could be one number or several; write one with a decimal point"
            " and no thousands separator, or name the states"
        )
    if are_states or not all(":" in part for part in parts):
        return set(parts)
    weights = {}
    for state, _, weight in (part.rpartition(":") for part in parts):
        if state in weights:
            raise EvidenceError(f"{variable.name}={state} is given two weights")
        try:
            weights[state] = float(weight)
        except ValueError:
            finding = f"{variable.name}={state}:{weight}"
            raise EvidenceError(f"the weight in {finding} is not a number") from None
    return weights


def _is_single_value(variable: Variable, text: str) -> bool:
    items = _split_items(variable, text)
    return len(items) == 1 or all(":" in item and not _is_state(variable, item) for item in items)


def _split_items(variable: Variable, text: str) -> list[str]:
    """Split at each comma that is not inside the name of a state, such as (5,10]."""
    if not variable.is_discrete:  # a range such as (0,1] is one item
        return re.split(r",(?![^,(\[]*[)\]])", text)
    items: list[str] = []
    for part in text.split(","):
        if items and not _is_state(variable, items[-1]):
            endings = (part, part.rpartition(":")[0])  # the second is without a weight
            if any(_is_state(variable, f"{items[-1]},{ending}") for ending in endings):
                items[-1] += f",{part}"
                continue
        items.append(part)
    return items


def _is_state(variable: Variable, text: str) -> bool:
    try:
        variable.index(text)
    except UnknownName:
        return False
    return True
