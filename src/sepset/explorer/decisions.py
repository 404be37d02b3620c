"""The expected utilities and the policies of an influence diagram."""

import itertools
import time

import numpy as np

from sepset.explorer.api_request import ApiRequest, Payload
from sepset.explorer.cards import list_state_titles
from sepset.explorer.node_tables import compute_max_rows
from sepset.inference.decisions.expectations import compute_fixed_utilities
from sepset.inference.decisions.strategy import Strategy
from sepset.support.formatting import format_number, format_quantity

FIXED_OPTIONS_BUDGET_SECONDS = 2.0  # each option costs one solution of the diagram
MAX_POLICIES = 12

_MEMORY_NOTES = {
    True: "Each decision knows its parents, the findings, and all that the earlier ones knew.",
    False: "Each decision knows only its parents and the findings.",
}


def describe_utilities(request: ApiRequest) -> Payload:
    """The maximum expected utility, and its value with a decision fixed to each of its options."""
    strategy, options = request.get_strategy(), {}
    case = strategy.diagram.given(strategy.evidence)
    deadline = time.thread_time() + FIXED_OPTIONS_BUDGET_SECONDS
    for name in dict.fromkeys([*strategy.policies, *strategy.diagram.decisions]):
        if time.thread_time() < deadline:
            options[name] = compute_fixed_utilities(case, name)
    return {"expected_utility": strategy.expected_utility, "option_utilities": [*options.items()]}


def handle_policies(request: ApiRequest) -> Payload:
    strategy = request.get_strategy()
    names = [*strategy.policies]
    return {
        "policies": [describe_policy(strategy, name) for name in names[:MAX_POLICIES]],
        "omitted": len(names[MAX_POLICIES:]),
        "memory": _MEMORY_NOTES[strategy.no_forgetting],
    }


def describe_policy(strategy: Strategy, decision: str) -> Payload:
    """A row for each situation that can occur, with each option's expected utility."""
    policy, utilities = strategy.policies[decision], strategy.option_utilities(decision)
    *titles, options = (
        list_state_titles(strategy.diagram[name].variable) for name in (*policy.variables, decision)
    )
    max_rows = compute_max_rows(len(titles) + len(options))
    situations = map(tuple, itertools.islice(np.argwhere(utilities.is_possible), max_rows))
    rows = [
        {
            "situation": [states[index] for states, index in zip(titles, indices, strict=True)],
            "utilities": [*map(format_number, utilities.array[indices].tolist())],
            "choice": int(policy.choices[indices]),
        }
        for indices in situations
    ]
    possible_count = int(utilities.is_possible.sum())
    notes = []
    if len(rows) < possible_count:
        notes.append(f"{len(rows):,} of {possible_count:,} situations. Findings narrow them.")
    if impossible_count := utilities.is_possible.size - possible_count:
        notes.append(f"{format_quantity(impossible_count, 'other situation')} cannot occur.")
    table = {"conditions": policy.variables, "columns": options, "rows": rows}
    return {"decision": decision, **table, "note": " ".join(notes)}
