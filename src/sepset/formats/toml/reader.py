"""Reads sepset's TOML format."""

from collections.abc import Collection, Sequence
from typing import Any

import tomli  # a compiled build of tomllib, twice as fast

from sepset.errors import FormatError
from sepset.formats.numeric_states import NUMERIC_KEYS, decode_numeric_states
from sepset.formats.toml.kinds import DIAGRAM_KINDS, KINDS, LATEST_VERSION
from sepset.formats.writer_output import AnyNetwork
from sepset.model.factor import Factor
from sepset.model.names import format_suggestion, validate_names
from sepset.model.nodes import BaseNode
from sepset.model.plates import Plate
from sepset.model.variable import Variable
from sepset.network.bayesian import BayesianNetwork
from sepset.network.directed import Metadata
from sepset.network.markov import MarkovNetwork

_VARIABLE_KEYS = (*NUMERIC_KEYS, "aliases")  # those besides `states`


def read_network(text: str) -> AnyNetwork:
    try:
        document = tomli.loads(text)
    except ValueError as error:
        from sepset.formats.toml.syntax_hints import create_syntax_error

        raise create_syntax_error(text, error) from None
    except RecursionError:
        raise FormatError("the file is nested too deeply") from None
    try:
        return _build_network(document)
    except RecursionError:
        raise FormatError("the keys of a table are nested too deeply") from None


def _build_network(document: dict[str, Any]) -> AnyNetwork:
    version = document.get("sepset")
    if type(version) is not int or version < 1:
        raise FormatError("the file must start with the format's version: sepset = 1")
    if version > LATEST_VERSION:
        raise FormatError(f"the file is in format {version}, which needs a newer sepset")
    settings = {key: document.get(key, "") for key in ("name", "description")}
    if "nodes" not in document and ("variables" in document or "factors" in document):
        _check_keys(document, "the file", ["sepset", "variables"], [*settings, "factors"])
        declared = _require_table(document["variables"], "variables")
        variables = {name: _build_markov_variable(name, entry) for name, entry in declared.items()}
        return MarkovNetwork(
            _build_factors(document.get("factors", []), variables), variables.values(), **settings
        )
    for key, entry in document.items():
        is_section = key in ("nodes", "plates", "metadata")
        if not is_section and isinstance(entry, dict) and entry.keys() & {"states", "kind"}:
            raise FormatError(f"the heading of the node {key} must be [nodes.{key}]")
    _check_keys(
        document,
        "the file",
        ["sepset", "nodes"],
        [*settings, "plates", "no_forgetting", "metadata"],
    )
    plate_sizes = _require_table(document.get("plates", {}), "plates")
    entries = _require_table(document["nodes"], "nodes")
    items = [_build_plated_node(name, entry, plate_sizes) for name, entry in entries.items()]
    settings["metadata"] = _parse_metadata(document.get("metadata", {}))
    if "no_forgetting" in document or any(map(_is_diagram_node, entries.values())):
        from sepset.network.influence_diagram import InfluenceDiagram

        no_forgetting = document.get("no_forgetting", True)
        if not isinstance(no_forgetting, bool):
            raise FormatError("no_forgetting must be true or false, without quotes")
        return InfluenceDiagram(items, no_forgetting=no_forgetting, **settings)
    return BayesianNetwork(items, **settings)


def _is_diagram_node(entry: dict[str, Any]) -> bool:
    return entry.get("kind") in DIAGRAM_KINDS or any(
        first.get("kind") in DIAGRAM_KINDS
        for versions in entry.get("first", {}).values()
        for first in _list_versions(versions)
    )


def _list_versions(value: Any) -> list[Any]:
    """The `first` versions of a node are one table, or an array of tables."""
    return value if isinstance(value, list) else [value]


def _build_plated_node(name: str, entry: Any, plate_sizes: dict[str, Any]) -> BaseNode | Plate:
    """Return the node, nested in the plates that `entry` lists."""
    node = _build_node(name, entry, ["plates", "first"])
    item: BaseNode | Plate = node
    plates = _parse_names(entry.get("plates", []), f"the plates of {name}")
    first_entries = _require_table(entry.get("first", {}), f"`first` of {name}")
    _check_keys(first_entries, f"`first` of {name}", [], plates)
    for plate in reversed(plates):
        if plate not in plate_sizes:
            raise FormatError(f"{name} is in the plate {plate!r}, which has no size under [plates]")
        first = []
        for version in _list_versions(first_entries.get(plate, [])):
            first_entry = _require_table(version, f"`first` of {name}")
            first.append(_build_node(name, _inherit_keys(first_entry, entry, node), []))
        item = Plate(plate, plate_sizes[plate], [item], first=first)
    return item


def _inherit_keys(first: dict[str, Any], entry: dict[str, Any], node: BaseNode) -> dict[str, Any]:
    """A first instance has its node's states and, for a decision or a utility, its kind."""
    keys = ["kind"] if entry.get("kind") in DIAGRAM_KINDS else []
    if first.keys().isdisjoint(_VARIABLE_KEYS):
        keys += _VARIABLE_KEYS
    states = {"states": list(node.states)} if node.is_discrete else {}
    return states | {key: entry[key] for key in keys if key in entry} | first


def _build_node(name: str, entry: Any, other_keys: list[str]) -> BaseNode:
    subject = f"the node {name}"
    kind_name = _require_table(entry, subject).get("kind", "table")
    if not isinstance(kind_name, str) or kind_name not in KINDS:
        hint = format_suggestion(kind_name, KINDS, "kinds")
        raise FormatError(f"{subject} has the unknown kind {kind_name!r}{hint}")
    if "no_forgetting" in entry:
        raise FormatError("no_forgetting must come before the first heading in brackets")
    kind = KINDS[kind_name]
    optional_keys = [*kind.optional_keys, "label", "position", "kind", *other_keys]
    optional_keys += _VARIABLE_KEYS if kind.has_states else ()
    if "kind" not in entry and len(entry.keys() & {"states", "table"}) == 1:
        _check_keys(entry, subject, [], ["states", "table", *optional_keys])
        key, kind_name = ("table", "decision") if "states" in entry else ("states", "utility")
        raise FormatError(f'{subject} has no {key!r}; a {kind_name} needs kind = "{kind_name}"')
    _check_keys(entry, subject, kind.required_keys, optional_keys)
    parameters = [*kind.required_keys, *kind.optional_keys, "label", "position"]
    arguments = {key: entry[key] for key in parameters if key in entry}
    if "states" in entry:
        arguments["states"] = _parse_states(entry["states"], name)
    if "parents" in entry:
        arguments["parents"] = _parse_names(entry["parents"], f"the parents of {name}")
    if isinstance(entry.get("rule"), str):  # a node without parents has a single outcome
        arguments["rule"] = {(): entry["rule"]}
    if "active_states" in entry:
        arguments["parents"] = _parse_active_states(
            arguments.pop("active_states"), arguments["parents"], name
        )
    node = kind.import_class()(name, **arguments)
    if entry.keys().isdisjoint(_VARIABLE_KEYS):
        return node
    return node.copy_with(variable=_build_variable(name, node.states, entry))


def _build_markov_variable(name: str, entry: Any) -> Variable:
    if not isinstance(entry, dict):
        return Variable(name, _parse_states(entry, name))
    _check_keys(entry, f"the variable {name}", ["states"], _VARIABLE_KEYS)
    return _build_variable(name, _parse_states(entry["states"], name), entry)


def _build_variable(name: str, states: Sequence[str], entry: dict[str, Any]) -> Variable:
    variable = Variable(name, states, **decode_numeric_states(name, entry))
    subject = f"`aliases` of {name}"
    aliases = _require_table(entry.get("aliases", {}), subject)
    targets = _parse_states([*aliases.values()], subject)
    _check_keys(dict.fromkeys(targets), subject, [], states, "state")
    indices = dict(zip(aliases, map(variable.index, targets), strict=True))
    return variable.copy_with(aliases=indices) if indices else variable


def _parse_active_states(entry: Any, parents: list[str], name: str) -> dict[str, list[str] | None]:
    subject = f"`active_states` of {name}"
    _check_keys(entry, subject, [], parents, "parent")
    return dict.fromkeys(validate_names(parents, f"the parents of {name}")) | {
        parent: _parse_states(states if isinstance(states, list) else [states], subject)
        for parent, states in entry.items()
    }


def _parse_metadata(section: Any) -> Metadata:
    for format, texts in _require_table(section, "metadata").items():
        for key, text in _require_table(texts, f"metadata.{format}").items():
            if not isinstance(text, str):
                raise FormatError(f"metadata.{format}.{key} must be text in quotes")
    return section  # type: ignore[no-any-return]


def _build_factors(entries: Any, variables: dict[str, Variable]) -> list[Factor]:
    if not isinstance(entries, list):
        raise FormatError("each factor must start with [[factors]]")
    factors = []
    for number, entry in enumerate(entries, start=1):
        _check_keys(entry, f"factor {number}", ["variables", "table"], [])
        names = _parse_names(entry["variables"], f"the variables of factor {number}")
        _check_keys(dict.fromkeys(names), f"factor {number}", [], variables, "variable")
        factors.append(Factor([variables[name] for name in names], entry["table"]))
    return factors


def _parse_states(states: Any, name: str) -> list[str]:
    """Numbers and booleans need no quotes."""
    if not isinstance(states, list) or not all(
        isinstance(state, str | int | float) for state in states
    ):
        raise FormatError(f'the states of {name} must be a list such as ["yes", "no"]')
    return [str(state).lower() if isinstance(state, bool) else str(state) for state in states]


def _parse_names(names: Any, subject: str) -> list[str]:
    name_list = [names] if isinstance(names, str) else names
    if not isinstance(name_list, list) or not all(isinstance(name, str) for name in name_list):
        raise FormatError(f"{subject} must be a list of names in quotes")
    return name_list


def _require_table(entry: Any, subject: str) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise FormatError(f"{subject} must be a TOML table, under a heading in brackets")
    return entry


def _check_keys(
    entry: Any, subject: str, required: Sequence[str], optional: Collection[str], noun: str = "key"
) -> None:
    for key in _require_table(entry, subject):
        if key not in required and key not in optional:
            hint = format_suggestion(key, [*required, *optional], f"{noun}s")
            raise FormatError(f"{subject} has the unknown {noun} {key!r}{hint}")
    for key in required:
        if key not in entry:
            raise FormatError(f"{subject} has no {key!r}")
