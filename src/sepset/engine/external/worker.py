"""The script that a child process runs: one pickled request in, one JSON reply out.

It imports neither sepset nor NumPy, so that it starts in milliseconds.
"""

import json
import math
import os
import pickle
import signal
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

Clauses = Sequence[Sequence[int]]

_SCALE_STEP = 2.0**900  # two steps are narrower than the range of normal doubles


def count_models(
    variable_count: int, clauses: Clauses, weights: Mapping[int, float], literals: Sequence[int]
) -> list[float]:
    """The log of the weighted model count with each of `literals` asserted; 0 asserts nothing."""
    return [
        _count_in_log_domain(variable_count, [*clauses, [literal]] if literal else clauses, weights)
        for literal in literals
    ]


def minimise_costs(
    cardinalities: Sequence[int],
    functions: Sequence[tuple[list[int], list[float]]],
    upper_bound: float,
) -> list[int] | None:
    """The states with the least total cost below `upper_bound`. Costs are whole or infinite."""
    from pytoulbar2 import CFN

    problem = CFN(upper_bound)
    try:
        for index, cardinality in enumerate(cardinalities):
            problem.AddVariable(f"x{index}", range(cardinality))
        for scope, costs in functions:
            problem.AddFunction(scope, costs)
        solution = problem.Solve()
    except problem.Contradiction:
        return None
    return list(solution[0]) if solution else None


def _count_in_log_domain(
    variable_count: int, clauses: Clauses, weights: Mapping[int, float]
) -> float:
    import pyganak

    if not weights:
        count = _load_clauses(pyganak.Counter(), variable_count, clauses).count()
        return math.log(count) if count else -math.inf

    # Ganak's arithmetic has no range limit, but its result is a double. Unit clauses rescale it.
    exponent = 0
    while True:
        scale_variables = range(variable_count + 1, variable_count + 1 + abs(exponent))
        scales = dict.fromkeys(scale_variables, _SCALE_STEP ** math.copysign(1, exponent))
        scaled_clauses = [*clauses, *([variable] for variable in scales)]
        counter = pyganak.WeightedCounter()
        _load_clauses(counter, variable_count + len(scales), scaled_clauses)
        for literal, weight in {**weights, **scales}.items():
            counter.set_lit_weight(literal, weight)
            counter.set_lit_weight(-literal, weights.get(-literal, 1.0))
        count = counter.count()
        if sys.float_info.min < count < math.inf:
            return math.log(count) - exponent * math.log(_SCALE_STEP)
        if exponent == 0 and count == 0 and not _is_satisfiable(variable_count, clauses):
            return -math.inf
        exponent += -2 if count == math.inf else 2


def _is_satisfiable(variable_count: int, clauses: Clauses) -> bool:
    import pyganak

    counter = _load_clauses(pyganak.Counter(), variable_count, clauses)
    counter.set_sampling_set([1])
    return bool(counter.count())


def _load_clauses(counter: Any, variable_count: int, clauses: Clauses) -> Any:
    counter.new_vars(variable_count)
    counter.add_clauses(clauses)
    return counter


if __name__ == "__main__":
    reply_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the solvers print
    function_name, arguments, cpu_seconds = pickle.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)  # it also ends an orphaned process
    result = globals()[function_name](*arguments)
    json.dump([result, time.process_time()], reply_stream)
    reply_stream.flush()
    os._exit(0)  # freeing a solver's memory can take seconds
