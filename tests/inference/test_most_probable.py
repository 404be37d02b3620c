"""MPE, marginal MAP and the k best of each."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sepset
from sepset import BayesianNetwork, Node, NoisyOr, Plate
from sepset.engine.search import heuristic_rounds, map_query, search_schedule, summed_model
from tests import oracle
from tests.builders import YES_NO, build_chain, build_network
from tests.strategies import cases


def check_against_enumeration(network, evidence, targets, top):
    assignments = list(oracle.enumerate_assignments(network, evidence))
    total = sum(weight for _, weight in assignments)
    if not total:
        return
    case = network.given(evidence)
    unobserved = [name for name in network if not isinstance(case.evidence.get(name), str)]
    for names, best, ranked in (
        (unobserved, case.mpe(), case.mpe(top=top)),
        (targets, case.map(targets), case.map(targets, top=top)),
    ):
        table = oracle.compute_joint(assignments, names)
        expected = sorted(filter(None, table.values()), reverse=True)[:top]
        assert [assignment.log_joint for assignment in ranked] == pytest.approx(
            [*map(oracle.compute_log, expected)], abs=1e-9
        )
        assert best.states == ranked[0].states
        assert len({tuple(assignment.states.values()) for assignment in ranked}) == len(ranked)
        for assignment in (best, *ranked):
            assert list(assignment.states) == names
            weight = table[tuple(assignment.states.values())]
            assert assignment.log_joint == pytest.approx(oracle.compute_log(weight), abs=1e-9)
            assert assignment.log_probability == pytest.approx(
                oracle.compute_log(weight / total), abs=1e-9
            )


@given(cases(), st.sampled_from([2, 5, 40]))
def test_matches_enumeration(both_paths, example, top):
    check_against_enumeration(*example, top)


@given(cases(), st.sampled_from([2, 5]))
def test_branch_and_bound_matches_enumeration(monkeypatch, example, top):
    """With mini-buckets of one table each, even these small networks have to branch."""
    monkeypatch.setattr(map_query, "_should_search", lambda plan: True)
    monkeypatch.setattr(summed_model, "_MAX_BUCKET_SIZE", 4)
    monkeypatch.setattr(search_schedule, "_PLAN_FRACTION", 1e12)
    monkeypatch.setattr(heuristic_rounds, "_FIRST_MAX_SIZE", 1)
    with sepset.options(compiled=False, memory="1GiB"):  # a limit disables the fast path
        check_against_enumeration(*example, top)


@pytest.mark.parametrize("seed", range(4))
def test_branch_and_bound_is_the_fallback_when_a_plan_is_too_large(compiled, seed):
    length = 18
    parents = [[i - 1] * (i > 0) for i in range(length)] + [[i] for i in range(length)]
    case = build_network(parents, seed=seed).given()
    leaves = [f"v{length + i}" for i in range(length)]
    expected = np.sort(case.joint(leaves).log_array.ravel())[::-1][:3]
    with sepset.options(memory="200KiB"):
        ranked = case.map(leaves, top=3)
    assert [assignment.log_joint for assignment in ranked] == pytest.approx(expected, abs=1e-9)
    assert [case.log_probability(assignment.states) for assignment in ranked] == pytest.approx(
        expected, abs=1e-9
    )


def build_gate_network(count):
    causes = Plate("i", count, [Node("Cause", YES_NO, table=[0.1, 0.9])])
    return BayesianNetwork([causes, NoisyOr("Effect", {"Cause": 0.3}, leak=0.01)])


@pytest.mark.parametrize(("count", "evidence"), [(500, {"Effect": "no"}), (100, {})])
def test_mpe_of_a_large_gate_whose_effect_is_absent(compiled, count, evidence):
    best = build_gate_network(count).given(evidence).mpe()
    assert set(best.states.values()) == {"no"}
    assert len(best.states) == count + 1 - len(evidence)
    assert best.log_joint == pytest.approx(math.log(0.99 * 0.9**count))


def test_mpe_of_a_large_gate_whose_effect_is_present(compiled):
    best = build_gate_network(60).given(Effect="yes").mpe()
    assert list(best.states.values()).count("yes") == 1
    assert best.log_joint == pytest.approx(math.log(0.1 * 0.9**59 * (1 - 0.99 * 0.7)))


def test_branch_and_bound_respects_the_work_limit(compiled):
    with sepset.options(work=1e7), pytest.raises(sepset.TooLarge, match="branch and bound"):
        build_gate_network(60).given(Effect="yes").mpe()


def test_ties_are_broken_identically_on_both_paths():
    """Each sum is mathematically the same, but is rounded in a different order."""
    row = np.random.default_rng(0).dirichlet(np.ones(40))
    hidden = Node("H", range(40), ["A"], [np.roll(row, shift) for shift in range(9)])
    network = BayesianNetwork([Node("A", range(9), table=[1 / 9] * 9), hidden])
    for compiled in (False, True):
        with sepset.options(compiled=compiled):
            ranked = network.given(H=dict.fromkeys(hidden.states, 0.7)).map("A", top=9)
        assert [assignment["A"] for assignment in ranked] == list(network["A"].states)


def test_k_best_with_many_near_ties_in_one_variable(compiled):
    """Adjacent weights differ by about the tie tolerance. No state may be lost or repeated."""
    weights = 1 + 7e-13 * np.random.default_rng(0).permutation(1500)
    case = BayesianNetwork([Node("A", range(1500), table=weights / weights.sum())]).given()
    ranked = case.mpe(top=2000)
    assert sorted(int(assignment["A"]) for assignment in ranked) == list(range(1500))
    assert np.diff([weights[int(assignment["A"])] for assignment in ranked]).max() < 3e-12
    with sepset.options(work=1e5), pytest.raises(sepset.TooLarge):
        case.mpe(top=2000)


def test_textbook_values(both_paths):
    burglary = sepset.example("burglary")
    best = burglary.given(JohnCalls="yes", MaryCalls="yes").mpe()
    assert best.states == {"Burglary": "no", "Earthquake": "no", "Alarm": "yes"}
    assert dict(best) == best.states
    assert best.probability == pytest.approx(0.3013824615, abs=1e-10)
    alarm = burglary.given(Burglary="yes", MaryCalls="yes").map("Alarm")
    assert (alarm["Alarm"], alarm.probability) == ("yes", pytest.approx(0.9990892994, abs=1e-10))


@pytest.mark.parametrize("length", [60, 20_000])
def test_a_long_chain(compiled, length):
    best = build_chain(length, [0.6, 0.4], [[0.9, 0.1], [0.2, 0.8]]).given().mpe()
    assert set(best.states.values()) == {"yes"}
    assert best.log_joint == pytest.approx(math.log(0.6) + (length - 1) * math.log(0.9), rel=1e-12)


@pytest.mark.parametrize(
    ("run_query", "message"),
    [
        (lambda case: case.map(), "use mpe"),
        (lambda case: case.map("Mu", "Mu"), "twice"),
        (lambda case: case.map("X[0]"), "continuous"),
        (lambda case: case.mpe(top=0), "top must be"),
        (lambda case: case.mpe(top=1.5), "top must be"),
    ],
)
def test_an_invalid_query_is_rejected(run_query, message):
    with pytest.raises(sepset.EvidenceError, match=message):
        run_query(sepset.example("measurements").given())
