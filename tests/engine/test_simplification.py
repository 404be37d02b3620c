"""Simplification and the choice of method for an MPE, against enumeration or elimination."""

import itertools
import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sepset
from sepset.engine.factor_graph import FactorGraph, Potential
from sepset.engine.kernels.records import Task
from sepset.engine.planning.plan import build_plan
from sepset.engine.query import EncodedEvidence
from sepset.engine.search import map_query, mpe_solver
from sepset.engine.search.max_product import run_max_product
from sepset.engine.search.mpe_solver import MpeSolver
from sepset.engine.simplification.cycle_relaxation import CycleRelaxation, is_sparse_ising
from sepset.engine.simplification.incumbents import Incumbents
from sepset.engine.simplification.simplified_model import SimplifiedModel
from sepset.engine.simplification.simplifier import run_simplification
from sepset.runtime import jit
from sepset.runtime.options import get_limits
from tests import oracle
from tests.strategies import cases


def build_random_model(seed, variable_count=8):
    """Scopes repeat and nest. Even seeds have ties, and two seeds in three have zeros."""
    random = np.random.default_rng(seed)
    sizes = random.choice([1, 2, 2, 2, 3, 4], variable_count)
    scopes = [[variable] for variable in range(variable_count)]
    for arity in random.choice([2, 2, 3], random.integers(4, 3 * variable_count)):
        scopes.append(random.choice(variable_count, arity, replace=False).tolist())
    potentials = []
    for scope in scopes:
        shape = sizes[scope]
        table = random.exponential(size=shape) if seed % 2 else 2.0 ** random.integers(0, 2, shape)
        is_possible = random.random(shape) >= 0.08 * (seed % 3) * (table.size > 4)
        potentials.append(Potential(scope, table * is_possible))
    return sizes, potentials


def build_spin_glass(seed, side, field=0.3, has_ties=False):
    """A toroidal grid. Each pairwise table has a field of its own."""
    random, potentials = np.random.default_rng(seed), []
    for row, column in np.ndindex(side, side):
        for other in ((row + 1) % side * side + column, row * side + (column + 1) % side):
            coupling = random.choice([-1.0, 1.0]) if has_ties else random.normal()
            log_table = coupling * np.array([[1, -1], [-1, 1]]) + field * random.normal(size=(2, 2))
            potentials.append(Potential([row * side + column, other], np.exp(log_table)))
    return np.full(side * side, 2), potentials


def enumerate_log_values(sizes, potentials):
    states = np.indices(sizes, sparse=True)
    with np.errstate(divide="ignore"):
        return sum(np.log(table)[*(states[axis] for axis in scope)] for scope, table in potentials)


def plan_mpe(sizes, potentials):
    graph = FactorGraph(sizes, potentials, is_directed=False)
    evidence = EncodedEvidence(graph, graph.make_unobserved())
    return build_plan(evidence.make_query(Task.MAP, get_limits(), None))


def run_method(method, incumbents, log_maximum):
    for _ in itertools.islice(method, 5000):
        assert incumbents.summarise().log_upper_bound >= log_maximum - 1e-9
    assert incumbents.is_optimal
    return incumbents.summarise().solutions


def assert_best(solutions, log_values, count):
    expected = np.sort(log_values[log_values > -math.inf])[::-1][:count]
    assert [solution.log_value for solution in solutions] == pytest.approx(expected, abs=1e-9)
    assert [log_values[*states] for _, states in solutions] == pytest.approx(expected, abs=1e-9)
    assert len({tuple(states) for _, states in solutions}) == len(solutions)


def check_simplification(seed, count):
    model = build_random_model(seed)
    log_values, plan, solutions = enumerate_log_values(*model), plan_mpe(*model), []
    if plan is not None:
        incumbents = Incumbents(count)
        method = run_simplification(SimplifiedModel(plan), incumbents)
        solutions = run_method(method, incumbents, log_values.max())
    assert_best(solutions, log_values, count)
    return [(log_value, states.tolist()) for log_value, states in solutions]


def check_cycle_relaxation(seed):
    model = build_spin_glass(seed, 4, field=0.3 * (seed % 3 > 0), has_ties=seed % 2 == 0)
    log_values, incumbents = enumerate_log_values(*model), Incumbents(1)
    simplified = SimplifiedModel(plan_mpe(*model))
    assert is_sparse_ising(simplified)
    solutions = run_method(
        CycleRelaxation(simplified, incumbents, run_max_product).run(), incumbents, log_values.max()
    )
    assert_best(solutions, log_values, 1)
    return solutions[0].states.tolist()


def call_simplification_kernels():
    """Call each entry kernel of `kernels/simplification` on a tiny input."""
    for seed in range(4):
        check_simplification(seed, 1)
    check_simplification(1, 3)
    check_cycle_relaxation(1)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_simplification_matches_enumeration(compiled, count):
    for seed in range(200 if count == 1 else 60):
        check_simplification(seed, count)


def test_cycle_relaxation_matches_enumeration(compiled):
    for seed in range(12):
        check_cycle_relaxation(seed)


def test_ties_are_broken_identically_by_every_form_of_the_kernels(monkeypatch):
    results = []
    for is_compiled, interprets_loops in ((True, False), (False, False), (False, True)):
        monkeypatch.setattr(jit, "interprets_loops", interprets_loops)
        with sepset.options(compiled=is_compiled):
            results.append(
                [check_simplification(seed, 1 + seed // 10) for seed in range(0, 18, 2)]
                + [check_cycle_relaxation(0)]
            )
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("budget", [1.0, 1e5, 2e5])
def test_elimination_completes_an_interrupted_simplification(compiled, monkeypatch, budget, count):
    monkeypatch.setattr(mpe_solver, "_MAX_FIRST_BUDGET", budget)
    monkeypatch.setattr(mpe_solver, "_MIN_FIRST_PASSES", 0)
    monkeypatch.setattr(mpe_solver, "_PLAN_FRACTION", 1e9)
    monkeypatch.setattr(mpe_solver, "_MIN_SIMPLIFIED_GAIN", 0)
    for seed in range(30):
        model = build_random_model(seed, 10)
        if (plan := plan_mpe(*model)) is not None:
            *_, progress = MpeSolver(plan, count).iterate(is_anytime=False)
            assert_best(progress.solutions, enumerate_log_values(*model), count)


@pytest.mark.parametrize("count", [1, 4])
def test_and_or_search_completes_an_interrupted_simplification(compiled, count):
    for seed in range(30):
        model = build_random_model(seed, 10)
        if (plan := plan_mpe(*model)) is not None:
            solver = MpeSolver(plan, count)
            list(itertools.islice(solver._competitors[0].method, 1 + seed % 4))
            if not solver.incumbents.is_optimal:
                list(solver._run_and_or_search())
            assert solver.incumbents.is_optimal
            solutions = solver.incumbents.summarise().solutions
            assert_best(solutions, enumerate_log_values(*model), count)


@settings(max_examples=60)
@given(cases(), st.sampled_from([1, 3]))
def test_a_case_with_any_findings_matches_enumeration(compiled, monkeypatch, example, top):
    network, evidence, _ = example
    monkeypatch.setattr(map_query, "_should_simplify", lambda plan, count: True)
    monkeypatch.setattr(mpe_solver, "_PLAN_FRACTION", 1e9)
    assignments = list(oracle.enumerate_assignments(network, evidence))
    if not sum(weight for _, weight in assignments):
        return
    with sepset.options(memory="1GiB"):  # a limit disables the fast path
        ranked = network.given(evidence).mpe(top=top)
    table = oracle.compute_joint(assignments, list(ranked[0]))
    expected = [*map(oracle.compute_log, sorted(filter(None, table.values()), reverse=True)[:top])]
    weights = [table[tuple(assignment.values())] for assignment in ranked]
    assert [assignment.log_joint for assignment in ranked] == pytest.approx(expected, abs=1e-9)
    assert [*map(oracle.compute_log, weights)] == pytest.approx(expected, abs=1e-9)


def build_markov_network(sizes, potentials):
    variables = [sepset.Variable(f"v{index}", range(size)) for index, size in enumerate(sizes)]
    return sepset.MarkovNetwork(
        [sepset.Factor([variables[index] for index in scope], table) for scope, table in potentials]
    )


def build_planted_model(seed, variable_count=60, state_count=4):
    """A complete graph whose every table is highest at the returned states, so they are the MPE."""
    random, potentials = np.random.default_rng(seed), []
    states = random.integers(state_count, size=variable_count)
    for scope in itertools.combinations(range(variable_count), 2):
        table = random.uniform(0.1, 1.0, (state_count, state_count))
        table[*states[[*scope]]] = 1.0
        potentials.append(Potential(scope, table))
    return np.full(variable_count, state_count), potentials, states


def test_an_mpe_needs_no_partition_function(compiled):
    *model, states = build_planted_model(0)
    best = build_markov_network(*model).given(v0=str(states[0])).mpe()
    assert best.states == {f"v{index}": str(states[index]) for index in range(1, 60)}
    assert best.log_joint == 0.0
    assert "not computed" in str(best)
    assert best.to_dict()["probability"] is best.to_dict()["log_probability"] is None
    for assignment in (best, pickle.loads(pickle.dumps(best))):
        assert assignment == best
        with pytest.raises(sepset.TooLarge):
            _ = assignment.probability


def test_a_probability_obeys_the_limits_of_its_query_unless_others_are_set(compiled):
    *model, _ = build_planted_model(0, variable_count=12)
    case = build_markov_network(*model).given()
    with sepset.options(work=2e6):
        best = case.mpe()
        restored = pickle.loads(pickle.dumps(best))
    with pytest.raises(sepset.TooLarge, match="work limit is 2"):
        _ = best.probability
    with sepset.options(work=1e10):
        assert best.log_probability == restored.log_probability == -case.log_likelihood()
    assert best.to_dict()["probability"] == best.probability


@pytest.mark.parametrize("has_ties", [False, True])
def test_a_spin_glass_matches_elimination(compiled, monkeypatch, has_ties):
    case = build_markov_network(*build_spin_glass(5, 10, has_ties=has_ties)).given()
    with sepset.options(memory="2MiB", work=3e8):
        best = case.mpe()
    monkeypatch.setattr(map_query, "_MIN_SIMPLIFIED_WORK", math.inf)
    assert best.log_joint == pytest.approx(case.mpe().log_joint, abs=1e-9)


def test_independent_parts_give_the_same_result_on_any_thread_count(compiled, monkeypatch):
    parts = [build_planted_model(seed, 20)[1] for seed in range(3)]
    potentials = [
        Potential([3 * variable + index for variable in scope], table)
        for index, part in enumerate(parts)
        for scope, table in part
    ]
    expected = np.column_stack([build_planted_model(seed, 20)[2] for seed in range(3)]).ravel()
    for thread_count in (1, 3):
        with sepset.options(threads=thread_count):
            solver = MpeSolver(plan_mpe([4] * 60, potentials), 1)
            solver._solve_components()
        assert solver.incumbents.is_optimal
        assert solver.incumbents.summarise().solutions[0].states.tolist() == expected.tolist()


def test_progress_brackets_the_maximum_until_the_work_limit(compiled):
    random, scopes = np.random.default_rng(0), itertools.combinations(range(60), 2)
    potentials = [Potential(scope, random.uniform(0.1, 1.0, (3, 3))) for scope in scopes]
    steps = []
    with sepset.options(work=2e8), pytest.raises(sepset.TooLarge, match="approximate_map"):
        steps.extend(map_query.iterate_map(plan_mpe([3] * 60, potentials).query, 1))
    values = [step.solutions[0].log_value for step in steps if step.solutions]
    bounds = [step.log_upper_bound for step in steps]
    assert values == sorted(values)
    assert bounds == sorted(bounds, reverse=True)
    assert values[-1] < bounds[-1] < bounds[0]


def test_a_plan_names_the_method(compiled):
    asia = sepset.example("asia").given(dysp="yes")
    plans = [asia.plan(), asia.plan(query="mpe"), asia.plan("lung", "bronc", query="map")]
    assert [plan.method for plan in plans] == ["elimination"] * 3
    planted = build_markov_network(*build_planted_model(0)[:2]).given()
    assert planted.plan(query="mpe").method == "simplification"
    random, scopes = np.random.default_rng(0), itertools.combinations(range(40), 2)
    potentials = [Potential(scope, random.uniform(0.1, 1.0, (3, 3))) for scope in scopes]
    with sepset.options(work=1e8):
        assert (
            build_markov_network([3] * 40, potentials).given().plan(query="mpe").method == "search"
        )
    for names, query in (([], "map"), (["lung"], "mpe"), ([], "MPE")):
        with pytest.raises(sepset.EvidenceError, match="query must be"):
            asia.plan(*names, query=query)


@pytest.mark.parametrize(
    "name", ["pdb1doi", "or_chain_39", "BN_64", "iscas-s953", "ising-grid20x20-f10"]
)
def test_competition_problems_take_little_work(compiled, shared, name):
    answers = json.loads((shared / "uai-hard/answers.json").read_text())
    expected = next(item for item in answers if (item["task"], item["name"]) == ("MPE", name))
    network = sepset.load(shared / f"uai-hard/MPE/{name}.uai.gz")
    case = network.given(sepset.load_uai_evidence(shared / f"uai-hard/MPE/{name}.uai.evid"))
    with sepset.options(work=5e8):
        assert case.mpe().log_joint == pytest.approx(expected["log_value"], abs=1e-6)
