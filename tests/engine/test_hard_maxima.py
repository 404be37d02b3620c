"""The MPE pipeline where elimination is out of reach: conflicts, the k best, parts and toulbar2."""

import itertools
import math

import numpy as np
import pytest

import sepset
from sepset.engine import api as engine
from sepset.engine.external import toulbar2
from sepset.engine.factor_graph import Potential
from sepset.engine.search import map_query, mpe_solver
from sepset.engine.search.mpe_solver import MpeSolver
from sepset.engine.simplification.simplifier import run_simplification
from tests.engine.test_simplification import (
    assert_best,
    build_markov_network,
    build_planted_model,
    build_spin_glass,
    enumerate_log_values,
    plan_mpe,
)


def build_random_clique(random, variables, state_count=3):
    scopes, shape = itertools.combinations(variables, 2), (state_count, state_count)
    return [Potential(scope, random.uniform(0.1, 1.0, shape)) for scope in scopes]


def test_parts_are_solved_after_a_sweep_has_fixed_some_of_their_variables(compiled, monkeypatch):
    random, sizes = np.random.default_rng(0), [2] * 20
    potentials = build_random_clique(random, range(10), 2)
    potentials += build_random_clique(random, range(10, 20), 2)
    potentials += [Potential([variable], np.array([1e-30, 1.0])) for variable in (3, 14)]
    solver = MpeSolver(plan_mpe(sizes, potentials), 1)
    list(itertools.islice(solver._competitors[0].method, 2))
    assert np.isneginf(solver._simplified.model.values[:41]).any()
    solver._solve_components()
    assert solver.incumbents.is_optimal
    assert_best(solver.incumbents.summarise().solutions, enumerate_log_values(sizes, potentials), 1)


def build_gated_colouring():
    """A dense model in which v0 = v1 = 1 requires three colours for a clique of four."""
    sizes, potentials, _ = build_planted_model(0, variable_count=45, state_count=3)
    potentials = [
        Potential([first + 2, second + 2], table) for (first, second), table in potentials
    ]
    constraint = np.ones((2, 2, 3, 3))
    constraint[1, 1] -= np.eye(3)
    pairs = itertools.combinations(range(2, 6), 2)
    potentials += [Potential([0, 1, *pair], constraint) for pair in pairs]
    potentials += build_zero_clique(range(6, 47))
    return build_markov_network([2, 2, *sizes], potentials)


def build_zero_clique(variables):
    table = np.ones((3, 3))
    table[2, 2] = 0
    return [Potential(scope, table) for scope in itertools.combinations(variables, 2)]


def test_a_conflict_beyond_propagation_and_elimination_is_minimal(compiled):
    case = build_gated_colouring().given(v0="1", v1="1", v20="0", v30="1")
    with pytest.raises(sepset.ImpossibleEvidence, match=r"cannot occur together$") as error:
        case.mpe()
    assert error.value.findings == {"v0": "1", "v1": "1"}


def test_a_conflict_search_stops_after_a_few_checks_exceed_the_limits(monkeypatch):
    calls = []

    def refuse_check(*arguments):
        calls.append(arguments)
        raise sepset.TooLarge("too large", 0, 0)

    monkeypatch.setattr(engine, "is_possible", refuse_check)
    network = build_markov_network([3] * 12, build_zero_clique(range(12)))
    with pytest.raises(sepset.ImpossibleEvidence, match="perhaps") as error:
        network.given(dict.fromkeys(network.variables, "2")).mpe()
    assert (len(error.value.findings), len(calls)) == (12, 3)


@pytest.mark.parametrize("field", [0.0, 0.3])
def test_the_k_best_of_a_spin_glass_need_no_elimination(compiled, monkeypatch, field):
    case = build_markov_network(*build_spin_glass(3, 9, field)).given()
    solver = MpeSolver(plan_mpe(*build_spin_glass(3, 9, field)), 4)
    list(itertools.islice(solver._competitors[1].method, 500))
    assert solver.incumbents.is_optimal
    log_values = [solution.log_value for solution in solver.incumbents.summarise().solutions]
    monkeypatch.setattr(map_query, "_MIN_SIMPLIFIED_WORK", math.inf)
    assert log_values == pytest.approx([best.log_joint for best in case.mpe(top=4)], abs=1e-9)


@pytest.mark.parametrize("has_failed", [False, True])
def test_toulbar2_runs_early_and_the_search_resumes_if_it_fails(compiled, monkeypatch, has_failed):
    pytest.importorskip("pytoulbar2")
    potentials, spent_work = build_random_clique(np.random.default_rng(1), range(19)), []
    solver = MpeSolver(plan_mpe([3] * 19, potentials), 1)
    list(run_simplification(solver._simplified, solver.incumbents))
    (expected,) = solver.incumbents.summarise().solutions

    def record_call(*arguments, solve=toulbar2.solve_mpe):
        spent_work.append(solver.work)
        states = None if has_failed else solve(*arguments)
        assert has_failed or states is not None
        return states

    monkeypatch.setattr(toulbar2, "solve_mpe", record_call)
    monkeypatch.setattr(mpe_solver, "_MAX_FULL_GAIN", 0)  # no tree search
    monkeypatch.setattr(mpe_solver, "_SECOND_BUDGET", 0)
    monkeypatch.setattr(mpe_solver, "_MAX_FIRST_BUDGET", 0)
    with sepset.options(memory="1GiB"):
        solver = MpeSolver(plan_mpe([3] * 19, potentials), 1)
        *_, progress = solver.iterate(is_anytime=False)
    assert len(spent_work) == 1
    assert (solver.work > spent_work[0]) == has_failed
    assert progress.solutions[0].states.tolist() == expected.states.tolist()
