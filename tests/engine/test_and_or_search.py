"""Branch and bound against enumeration, on random models with zeros and ties."""

import math
import tracemalloc

import numpy as np
import pytest

import sepset
from sepset.engine.factor_graph import FactorGraph, Potential
from sepset.engine.kernels.records import Task
from sepset.engine.query import EncodedEvidence
from sepset.engine.search import (
    and_or_search,
    heuristic_rounds,
    join_tree_search,
    parallel_search,
    search_schedule,
    subproblem,
)
from sepset.engine.search.and_or_search import AndOrSearch
from sepset.engine.search.join_tree_search import JoinTreeSearch
from sepset.engine.search.map_query import iterate_map, solve_map
from sepset.engine.search.summed_model import eliminate_sums
from sepset.runtime.limits import Limits


def build_random_problem(seed, max_variable_count=11):
    """A MAP query, and the log value of each assignment of its targets."""
    rng = np.random.default_rng(seed)
    variable_count = int(rng.integers(1, max_variable_count + 1))
    cardinalities = rng.choice([1, 2, 2, 2, 3], variable_count)
    scopes = [[variable] for variable in range(variable_count)]
    for _ in range(rng.integers(2 * variable_count + 1)):
        scopes.append(rng.permutation(variable_count)[: rng.integers(2, 4)].tolist())
    has_ties, zero_fraction = rng.random() < 0.5, rng.choice([0, 0.05, 0.2])
    potentials, operands = [], []
    for scope in scopes:
        shape = cardinalities[scope]
        table = rng.choice([0.1, 0.3], shape) if has_ties else rng.exponential(size=shape)
        table *= rng.random(shape) >= zero_fraction * (len(scope) > 1)
        potentials.append(Potential(scope, table))
        operands += [table, scope]
    graph = FactorGraph(cardinalities, potentials, is_directed=False)
    observed = graph.make_unobserved()
    for variable in np.flatnonzero(rng.random(variable_count) < 0.1).tolist():
        observed[variable] = rng.integers(cardinalities[variable])
        operands += [np.eye(cardinalities[variable])[observed[variable]], [variable]]
    targets = np.flatnonzero(rng.random(variable_count) < rng.choice([0.3, 0.7, 1])).tolist()
    joint = np.ones(cardinalities)
    for table, scope in zip(operands[::2], operands[1::2], strict=True):
        joint = np.einsum(joint, range(variable_count), table, scope, range(variable_count))
    with np.errstate(divide="ignore"):
        log_values = np.log(np.einsum(joint, range(variable_count), targets))
    return EncodedEvidence(graph, observed).make_query(Task.MAP, Limits(), targets), log_values


def check_solutions(query, log_values, solutions, count, threshold=-math.inf):
    expected = np.sort(log_values[log_values > threshold], axis=None)[::-1][:count]
    assignments = [tuple(states[query.is_target]) for _, states in solutions]
    assert len(set(assignments)) == len(assignments)
    assert [solution.log_value for solution in solutions] == pytest.approx(expected, abs=1e-10)
    assert [log_values[states] for states in assignments] == pytest.approx(expected, abs=1e-10)


def check_search(query, log_values, count, step_work, threshold=-math.inf, method=AndOrSearch):
    """At every pause the bound holds, and each incumbent has the value that it claims."""
    search = method(query, count, threshold)
    while not search.is_finished:
        search.advance(step_work)
        assert not search.is_exhausted
        assert search.log_upper_bound >= log_values.max() - 1e-10
        for log_value, states in search.solutions:
            assert log_value == pytest.approx(log_values[tuple(states[query.is_target])], abs=1e-10)
    check_solutions(query, log_values, search.solutions, count, threshold)
    return search


@pytest.fixture(
    params=["weak heuristic", "weak heuristic and tiny cache", "growing heuristic", "waves"]
)
def forced_search(request, monkeypatch):
    """Mini-buckets so small that even these models need a search."""
    monkeypatch.setattr(heuristic_rounds, "_FIRST_MAX_SIZE", 1)
    monkeypatch.setattr(heuristic_rounds, "_SIZE_GROWTH", 1)
    if request.param == "weak heuristic and tiny cache":
        monkeypatch.setattr(subproblem, "_WORK_PER_CACHE_SLOT", math.inf)
    elif request.param == "waves":
        monkeypatch.setattr(and_or_search, "_MIN_PARALLEL_WORK", 300)
        monkeypatch.setattr(parallel_search, "_FIRST_TASK_WORK", 300)
    elif request.param == "growing heuristic":
        monkeypatch.setattr(heuristic_rounds, "_SIZE_GROWTH", 2)
        monkeypatch.setattr(heuristic_rounds, "_ROUND_OVERHEAD", 0)
        monkeypatch.setattr(heuristic_rounds, "_MIN_ORDER_GAIN", 0.5)  # so that orders change


@pytest.mark.parametrize(("is_compiled", "seed_count"), [(True, 40), (False, 6)])
def test_matches_enumeration(forced_search, is_compiled, seed_count):
    with sepset.options(compiled=is_compiled):
        for seed in range(seed_count):
            query, log_values = build_random_problem(seed)
            check_search(query, log_values, 1, step_work=200)
            check_search(query, log_values, 2 + seed % 7, step_work=1e7)


def test_eliminating_the_sums_preserves_the_best_assignments(compiled):
    for seed in range(40):
        query, log_values = build_random_problem(seed)
        if (summed := eliminate_sums(query)) is None:
            assert log_values.max() == -math.inf
            continue
        assert summed.query.is_target.all()
        solutions = [*map(summed.expand, solve_map(summed.query, 3))]
        check_solutions(query, log_values, solutions, 3)


@pytest.mark.parametrize("max_size", [1, 4])
@pytest.mark.parametrize(("is_compiled", "seed_count"), [(True, 50), (False, 12)])
def test_join_tree_search_matches_enumeration(monkeypatch, is_compiled, seed_count, max_size):
    monkeypatch.setattr(join_tree_search, "_FIRST_MAX_SIZE", max_size)
    monkeypatch.setattr(join_tree_search, "_FIRST_LEVEL_RATIO", max_size)
    with sepset.options(compiled=is_compiled):
        for seed in range(seed_count):
            query, log_values = build_random_problem(seed)
            if np.isfinite(log_values).sum() > 1:  # or there is no target to branch on
                check_search(query, log_values, 1, step_work=200, method=JoinTreeSearch)
                check_search(query, log_values, 2 + seed % 7, 1e7, method=JoinTreeSearch)


def test_only_solutions_above_the_threshold_are_found(compiled, forced_search):
    for seed in range(15):
        query, log_values = build_random_problem(seed)
        for margin in (-0.5, 0.5):
            check_search(query, log_values, 3, 1e7, threshold=log_values.max() + margin)


def build_hidden_chain(length, state_count, seed, limits):
    """The query for the outputs of a random hidden Markov model, and its two tables."""
    rng = np.random.default_rng(seed)
    transition, emission = rng.dirichlet(np.ones(state_count), (2, state_count))
    potentials = [Potential([0], np.full(state_count, 1 / state_count))]
    potentials += [Potential([step - 1, step], transition) for step in range(1, length)]
    potentials += [Potential([step, length + step], emission) for step in range(length)]
    graph = FactorGraph([state_count] * 2 * length, potentials, is_directed=True)
    evidence = EncodedEvidence(graph, graph.make_unobserved())
    return evidence.make_query(Task.MAP, limits, range(length, 2 * length)), transition, emission


def test_outputs_of_a_long_hidden_chain(compiled):
    """The value is the forward algorithm's, and no single change improves it."""
    query, transition, emission = build_hidden_chain(100, 3, 2, Limits(work=1e9))

    def compute_log_probability(outputs):
        weights = np.full(3, 1 / 3)
        for output in outputs:
            weights = (weights * emission[:, output]) @ transition
        return math.log(weights.sum())

    ((log_value, states),) = solve_map(query, 1)
    assert log_value == pytest.approx(compute_log_probability(states[100:]), abs=1e-10)
    for changes in np.concatenate([np.eye(100, dtype=int), 2 * np.eye(100, dtype=int)]):
        assert compute_log_probability((states[100:] + changes) % 3) <= log_value + 1e-10


def build_spin_glass(variable_count, target_count, limits):
    """A fully connected model, whose two best assignments tie."""
    rng = np.random.default_rng(0)
    potentials = [
        Potential([first, second], np.exp(rng.normal() * np.array([[1, -1], [-1, 1]])))
        for second in range(variable_count)
        for first in range(second)
    ]
    graph = FactorGraph([2] * variable_count, potentials, is_directed=False)
    evidence = EncodedEvidence(graph, graph.make_unobserved())
    return evidence.make_query(Task.MAP, limits, range(target_count))


def test_a_search_that_makes_too_little_progress_is_abandoned(compiled, monkeypatch):
    monkeypatch.setattr(search_schedule, "_MIN_ABANDONED_WORK", 5e7)
    monkeypatch.setattr(search_schedule, "_MIN_ABANDONED_FRACTION", 0)
    monkeypatch.setattr(search_schedule, "_MIN_ABANDONED_SETUP_RATIO", 0)
    steps = iterate_map(build_spin_glass(80, 78, Limits(work=4e9)), 1)
    with pytest.raises(sepset.TooLarge, match="branch and bound"):
        list(zip(range(40), steps, strict=False))  # the work limit allows a hundred steps


@pytest.mark.parametrize(("variable_count", "expected"), [(10, True), (30, False), (45, True)])
def test_a_search_with_few_expensive_nodes_is_not_abandoned(compiled, variable_count, expected):
    query = build_spin_glass(variable_count, variable_count - 2, Limits())
    portfolio = search_schedule._Portfolio(query, 1, has_sums=True)
    portfolio._gaps += [search_schedule._Gap(work, 10.0) for work in (1e8, 2e10)]
    assert portfolio._should_abandon() == expected


def test_search_stays_within_the_limits(compiled):
    search = AndOrSearch(build_spin_glass(60, 60, Limits(memory=2**23, work=2e8)))
    call_search_kernels()
    tracemalloc.start()
    search.advance(math.inf)
    peak_memory = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert search.is_exhausted
    assert 2e8 <= search.work < 2.5e8
    assert 2**21 < peak_memory < 2**23


def search_in_waves(monkeypatch, **limits):
    monkeypatch.setattr(heuristic_rounds, "_SIZE_GROWTH", 1)
    monkeypatch.setattr(and_or_search, "_MIN_PARALLEL_WORK", 1e5)
    monkeypatch.setattr(parallel_search, "_FIRST_TASK_WORK", 2e5)
    search = AndOrSearch(build_spin_glass(20, 20, Limits(memory=2**26, compiled=True, **limits)))
    search.advance(math.inf)
    ((log_value, states),) = search.solutions
    return log_value, states.tolist(), search.work


def test_waves_do_not_depend_on_the_thread_count(compiled, monkeypatch):
    thread_counts, map_in_order = set(), parallel_search.map_in_order
    monkeypatch.setattr(
        parallel_search,
        "map_in_order",
        lambda *arguments: thread_counts.add(arguments[-1]) or map_in_order(*arguments),
    )
    result = search_in_waves(monkeypatch, threads=1)
    assert result == search_in_waves(monkeypatch, threads=3)
    assert {1, 3} <= thread_counts
    assert result[0] == pytest.approx(solve_map(build_spin_glass(20, 20, Limits()), 1)[0].log_value)


def call_search_kernels():
    """Call each entry kernel of the searches once."""
    query = build_hidden_chain(3, 2, 0, Limits())[0]
    for method in (AndOrSearch, JoinTreeSearch):
        method(query).advance(1e9)
