"""The cache of subproblems: a transposition table, keyed by the states of a variable's context."""

from sepset.engine.kernels.records import NONE, Array, Record
from sepset.engine.kernels.search.records import SearchSpace, SearchStack
from sepset.runtime.jit import kernel

_MAX_RECORDED_WORK = 2**31 - 1


@kernel(inline=True)
def update_key(space: SearchSpace, stack: SearchStack, variable: int) -> int:
    """Hash the variable's context into its frame, and return the number of variables read."""
    node, frame, codes = space.nodes[variable], stack.frames[variable], space.hash_codes
    node_codes = len(codes) - len(space.nodes)
    key, check = codes[node_codes + variable, 0], codes[node_codes + variable, 1]
    if node["has_relative_context"]:
        parent = node["parent"]
        row = space.nodes[parent]["first_state"] + stack.states[parent]
        key ^= stack.frames[parent]["key"] ^ codes[node_codes + parent, 0] ^ codes[row, 0]
        check ^= stack.frames[parent]["check"] ^ codes[node_codes + parent, 1] ^ codes[row, 1]
    for index in range(node["first_context"], node["context_end"]):
        ancestor = space.context_variables[index]
        row = space.nodes[ancestor]["first_state"] + stack.states[ancestor]
        key ^= codes[row, 0]
        check ^= codes[row, 1]
    frame["key"], frame["check"] = key, check
    return int(node["context_end"] - node["first_context"])


@kernel(inline=True)
def find_slot(cache: Array, frame: Record) -> int:
    """Return the slot of the frame's subproblem, or NONE. The cache's size is a power of 2."""
    first_slot = int(frame["key"] & (len(cache) - 2))
    for slot in range(first_slot, first_slot + 2):
        if cache[slot]["key"] == frame["key"] and cache[slot]["check"] == frame["check"]:
            return slot
    return NONE


@kernel(inline=True)
def store_result(cache: Array, frame: Record, value: float, is_exact: bool, work: int) -> None:
    """Record a subproblem's value, or an upper bound on it, which took `work` to find."""
    slot, work = find_slot(cache, frame), min(work, _MAX_RECORDED_WORK)
    if slot == NONE:
        slot = int(frame["key"] & (len(cache) - 2))
        if cache[slot]["work"] > work:
            slot += 1
        else:
            cache[slot + 1] = cache[slot]
    else:
        work = max(work, cache[slot]["work"])
    entry = cache[slot]
    entry["key"], entry["check"], entry["work"] = frame["key"], frame["check"], work
    entry["value"], entry["is_exact"] = value, is_exact
