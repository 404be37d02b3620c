"""The tasks of the UAI competitions, which identify variables and states by index."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.evidence_parsing import require_discrete
from sepset.network.base import Network, get_encoding

TASKS = ("PR", "MAR", "MPE", "MMAP")


def resolve_indexed_findings(network: Network, findings: Mapping[str, str]) -> dict[str, str]:
    named_states = {}
    for index, state in findings.items():
        name = _get_variable_name(network, index)
        states = _get_states(network, name)
        if int(state) >= len(states):
            raise EvidenceError(
                f"variable {index} has no state {state}; its last is {len(states) - 1}"
            )
        named_states[name] = states[int(state)]
    return named_states


def solve_task(case: Case, task: str, query: Sequence[str] = ()) -> list[float]:
    """Return the numbers of the result line. `query` has the variable indices for MMAP."""
    names = list_task_variables(case.network, task, query)
    solvers: dict[str, Callable[[], Any]] = {
        "PR": case.log_likelihood,
        "MAR": case.marginals,
        "MPE": case.mpe,
        "MMAP": lambda: case.map(names) if names else {},
    }
    return encode_result(case, task, query, solvers[task]())


def list_task_variables(network: Network, task: str, query: Sequence[str]) -> list[str]:
    """The names of the variables that the result line lists, which must be discrete."""
    if task == "PR":
        return []
    names = (
        [_get_variable_name(network, index) for index in query] if task == "MMAP" else [*network]
    )
    for name in names:
        _get_states(network, name)
    return names


def encode_result(case: Case, task: str, query: Sequence[str], result: Any) -> list[float]:
    """The numbers for a natural log-likelihood, for marginals, or for an assignment."""
    network = case.network
    if task == "PR":
        return [result / math.log(10)]
    if task == "MMAP":
        names, assignment = list_task_variables(network, task, query), result
        pairs = zip(map(int, query), _get_state_indices(network, names, assignment), strict=True)
        return [len(names), *(number for pair in pairs for number in pair)]
    if task == "MPE":
        return [
            len(network),
            *_get_state_indices(network, network.variables, case.evidence | result.states),
        ]
    numbers: list[float] = [len(network)]
    for marginal in result.values():
        numbers += [len(marginal), *marginal.array.tolist()]
    return numbers


def _get_variable_name(network: Network, index: str) -> str:
    if int(index) >= len(network):
        raise EvidenceError(f"there is no variable {index}; the last is {len(network) - 1}")
    return network.variables[int(index)]


def _get_states(network: Network, name: str) -> tuple[str, ...]:
    return require_discrete(get_encoding(network).state_slices[name][0]).states


def _get_state_indices(
    network: Network, names: Sequence[str], states: Mapping[str, object]
) -> list[int]:
    return [_get_states(network, name).index(states[name]) for name in names]
