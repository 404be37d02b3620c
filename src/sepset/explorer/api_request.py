"""The fields of a request from the page."""

import math
import unicodedata
from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from sepset.errors import EvidenceError, ModelError
from sepset.formats.writer_output import AnyNetwork
from sepset.inference.case import Case
from sepset.inference.decisions.case import DecisionCase
from sepset.inference.decisions.strategy import Strategy
from sepset.network.directed import DirectedNetwork

MAX_COORDINATE = 1e7

Payload = dict[str, Any]

# A network caches its query plans, so a change of findings should not intervene again.
_last_interventions = WeakKeyDictionary[DirectedNetwork, tuple[Payload, DirectedNetwork]]()


class ApiRequest:
    """A request's JSON fields, each validated on access, and the network that they are about."""

    def __init__(self, network: AnyNetwork, fields: Mapping[str, Any]) -> None:
        self.network = network
        self._fields = fields
        self._entered_case: Case | DecisionCase | None = None
        self._strategy: Strategy | None = None

    def __contains__(self, field: str) -> bool:
        return field in self._fields

    def get_intervened_network(self) -> AnyNetwork:
        """The network under "interventions", which has a state or a number for each name."""
        if not (values := self._get_object("interventions")):
            return self.network
        if not isinstance(self.network, DirectedNetwork):
            raise EvidenceError("an intervention needs arcs, which a Markov network does not have")
        cached_values, intervened = _last_interventions.get(self.network, (None, None))
        if intervened is None or values != cached_values:
            intervened = self.network.do(values)
            _last_interventions[self.network] = values, intervened
        return intervened

    def get_entered_case(self) -> Case | DecisionCase:
        """The "findings" on the intervened network."""
        if self._entered_case is None:
            network: Any = self.get_intervened_network()
            self._entered_case = network.given(self._get_object("findings"))
        return self._entered_case

    def get_strategy(self) -> Strategy:
        if not isinstance(case := self.get_entered_case(), DecisionCase):
            raise EvidenceError("the network has no decisions and no utilities")
        self._strategy = self._strategy or case.solve()
        return self._strategy

    def get_case(self) -> Case:
        """In an influence diagram, the case in which the decisions follow the optimal policies."""
        if isinstance(case := self.get_entered_case(), Case):
            return case
        return self.get_strategy().network.given(case.evidence)  # type: ignore[no-any-return]

    def get_directed_network(self) -> DirectedNetwork:
        if not isinstance(self.network, DirectedNetwork):
            raise ModelError("a Markov network cannot be edited, as it has factors and no arcs")
        return self.network

    def get_string(self, field: str) -> str:
        if not isinstance(value := self._fields.get(field), str):
            raise EvidenceError(f"{field!r} must be a string, got {type(value).__name__}")
        return value

    def get_typed_name(self, field: str) -> str:
        """A new name for a node or a state."""
        name = self.get_string(field).strip()
        if not name or any(unicodedata.category(character) == "Cc" for character in name):
            raise ModelError(f"a name must have text and no control characters, got {name!r}")
        return name

    def get_flag(self, field: str) -> bool:
        return self._fields.get(field) is True

    def get_integer(self, field: str, limit: float = math.inf) -> int:
        """An integer from 0 up to but excluding `limit`."""
        return validate_index(self._fields.get(field), repr(field), limit)

    def get_list(self, field: str) -> list[Any]:
        if not isinstance(value := self._fields.get(field), list):
            raise EvidenceError(f"{field!r} must be a list, got {type(value).__name__}")
        return value

    def get_point(self, field: str) -> tuple[float, float]:
        match self._fields.get(field):
            case [int() | float() as x, int() | float() as y] if abs(x) + abs(y) < MAX_COORDINATE:
                return float(x), float(y)
        raise EvidenceError(f"{field!r} must be two numbers below {MAX_COORDINATE:g}")

    def get_names(self, field: str) -> list[str]:
        names = self._fields.get(field, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise EvidenceError(f"{field!r} must be a list of variable names")
        return names

    def _get_object(self, field: str) -> dict[str, Any]:
        if not isinstance(value := self._fields.get(field, {}), dict):
            raise EvidenceError(f"{field!r} must be an object, got {type(value).__name__}")
        return value


def validate_index(value: object, subject: str, limit: float) -> int:
    if type(value) is not int or not 0 <= value < limit:
        bound = "" if limit == math.inf else f" and below {limit}"
        raise EvidenceError(f"{subject} must be an integer of 0 or more{bound}")
    return value
