"""Evaluates the mini-bucket heuristic along a path, incrementally (Kask and Dechter, 2001).

A subproblem's bound is the sum of the messages that leave its subtree. Going down one variable
removes the messages that its bucket sent, and adds those that it received.
"""

import numpy as np

from sepset.engine.kernels.records import NONE
from sepset.engine.kernels.search.records import SearchSpace, SearchStack
from sepset.runtime.jit import kernel

# Times, as equivalent numbers of multiplications.
_TERM_WORK, _AXIS_WORK, _CHILD_WORK = 12, 1, 8


@kernel(inline=True)
def compute_state_bounds(space: SearchSpace, stack: SearchStack, variable: int) -> int:
    """Fill the variable's `state_values` and `state_bounds`, and return the work."""
    node, log_values = space.nodes[variable], space.log_values
    values, bounds = stack.state_values, stack.state_bounds
    first_state, size = node["first_state"], node["size"]
    sent = _sum_messages(space, stack, node["first_message"], node["message_end"])
    passing = stack.frames[variable]["bound"] - sent
    for state in range(first_state, first_state + size):
        values[state], bounds[state] = 0.0, passing if stack.is_allowed[state] else -np.inf
    work = 0
    for index in range(node["first_term"], node["term_end"]):
        term = space.terms[index]
        offset = term["offset"]
        for axis in range(term["first_axis"], term["axis_end"]):
            offset += stack.states[space.scopes[axis]] * space.strides[axis]
        stack.term_offsets[index] = offset
        totals = bounds if term["is_message"] else values
        for state in range(size):
            totals[first_state + state] += log_values[offset + state]
        work += _TERM_WORK + size + _AXIS_WORK * (term["axis_end"] - term["first_axis"])
    for state in range(first_state, first_state + size):
        bounds[state] += values[state]
    return int(work)


@kernel(inline=True)
def assign_state(space: SearchSpace, stack: SearchStack, variable: int, state: int) -> int:
    """Start the AND node of a state, divide its bound among the children, and return the work."""
    node, frame = space.nodes[variable], stack.frames[variable]
    stack.states[variable] = state
    frame["value"] = stack.state_values[node["first_state"] + state]
    remainder = stack.state_bounds[node["first_state"] + state] - frame["value"]
    frame["pending_bound"], frame["child"] = remainder, node["first_child"]
    child, work = node["first_child"], 0
    while child != NONE:
        record, bound = space.nodes[child], remainder
        if record["next_sibling"] != NONE:
            bound = _sum_messages(space, stack, record["first_message"], record["outgoing_end"])
            work += 2 * (record["outgoing_end"] - record["first_message"])
        stack.frames[child]["bound"] = bound
        remainder -= bound
        child, work = record["next_sibling"], work + _CHILD_WORK
    return int(work)


@kernel(inline=True)
def find_best_state(space: SearchSpace, stack: SearchStack, variable: int, tolerance: float) -> int:
    """Return the untried state with the highest bound. Within `tolerance`, the first one wins."""
    node, bounds = space.nodes[variable], stack.state_bounds
    first_state, best_state = node["first_state"], 0
    for state in range(1, node["size"]):
        if bounds[first_state + state] > bounds[first_state + best_state] + tolerance:
            best_state = state
    return best_state


@kernel(inline=True)
def _sum_messages(space: SearchSpace, stack: SearchStack, first: int, end: int) -> float:
    total = 0.0
    for index in range(first, end):
        term = space.message_terms[index]
        state = stack.states[space.terms[term]["bucket"]]
        total += space.log_values[stack.term_offsets[term] + state]
    return total
