"""The kinds of node in a TOML file, and the versions of the format."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from sepset.model.nodes import BaseNode

LATEST_VERSION = 2


class Kind(NamedTuple):
    """A class of node. Its keys are the names of its parameters."""

    module: str  # under sepset.model; imported on first use
    class_name: str
    required_keys: list[str]
    optional_keys: list[str]
    version: int = 1  # the first that has it
    has_states: bool = True

    def import_class(self) -> Callable[..., BaseNode]:
        module = import_module(f"sepset.model.{self.module}")
        return getattr(module, self.class_name)  # type: ignore[no-any-return]


KINDS = {
    "table": Kind("nodes", "Node", ["states", "table"], ["parents"]),
    "noisy-or": Kind("noisy_max", "NoisyOr", ["causes"], ["leak", "states", "absent"]),
    "noisy-max": Kind("noisy_max", "NoisyMax", ["states", "causes"], ["leak", "absent"]),
    "deterministic": Kind("deterministic", "Deterministic", ["states", "parents", "rule"], []),
    "gaussian": Kind(
        "gaussian", "Gaussian", ["mean", "sd"], ["parents", "weights"], has_states=False
    ),
    "at-least": Kind(
        "at_least", "AtLeast", ["k", "parents"], ["active_states", "states", "absent"], 2
    ),
    "decision": Kind("decision", "Decision", ["states"], ["parents"], 2),
    "utility": Kind(
        "utility", "Utility", [], ["parents", "table", "weights", "expression"], 2, has_states=False
    ),
}
DIAGRAM_KINDS = ("decision", "utility")
