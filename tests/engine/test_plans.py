"""The cost of plans, tested separately because any elimination order gives the right result."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given

import sepset
from sepset.engine.execution.workspace_pool import SHARED_POOL
from sepset.engine.kernels.records import OrderSearch
from sepset.engine.planning.plan import build_plan
from sepset.runtime import jit
from sepset.runtime.options import get_limits
from tests.builders import (
    YES_NO,
    build_chain,
    build_grid,
    build_network,
    build_two_layer,
    observe_bottom_row,
)
from tests.strategies import cases

ROWS = [[0.9, 0.1], [0.2, 0.8]]


@given(cases())
def test_both_paths_make_the_same_plan(example):
    network, evidence, targets = example
    plans = []
    for compiled in (False, True):
        with sepset.options(compiled=compiled):
            plans.append((network.given(evidence).plan(), network.given(evidence).plan(targets)))
    assert plans[0] == plans[1]


@pytest.mark.parametrize("trial", range(8))
@pytest.mark.parametrize("interprets_loops", [False, True])
def test_both_paths_find_the_same_order(monkeypatch, trial, interprets_loops):
    monkeypatch.setattr(jit, "interprets_loops", interprets_loops)
    evidence = build_grid(6, state_count=3).given(observe_bottom_row(6)).encoded_evidence
    query = evidence.make_marginals_query(None, get_limits())
    order_indices = []
    for compiled in (False, True):
        with sepset.options(compiled=compiled):
            order_indices.append(
                build_plan(query, OrderSearch(trial, 1, 1e30))
                .arrays.variables["order_index"]
                .tolist()
            )
    assert order_indices[0] == order_indices[1]


@pytest.mark.parametrize(
    ("parents", "width"),
    [
        (lambda i: [i - 1] * (i > 0), 1),
        (lambda i: [0] * (i > 0), 1),
        (lambda i: [(i - 1) // 2] * (i > 0), 1),
        (lambda i: [0] * (i > 0) + [i - 1] * (i > 1), 2),
        (lambda i: [i - 2] * (i > 1) + [i - 1] * (i % 2), 2),
    ],
    ids=["chain", "star", "tree", "fan", "ladder"],
)
def test_low_treewidth_networks_have_minimum_width_and_linear_work(compiled, parents, width):
    work = []
    for size in (500, 5000):
        network = build_network([parents(i) for i in range(size)])
        plan = network.given({name: {"0": 1, "1": 2} for name in network}).plan()
        assert plan.width == width
        work.append(plan.work)
    assert work[1] < 10.2 * work[0]


def test_the_width_of_a_grid_plan_is_near_its_treewidth(compiled):
    assert build_grid(20).given(observe_bottom_row(20)).plan().width <= 21


def test_one_target_costs_only_its_relevant_subnetwork(compiled):
    network = build_chain(2000, [0.5, 0.5], ROWS)
    assert network.given().plan("v1").work < 20
    assert network.given(v5="no", v1999="yes").plan("v1").work < 100


def test_an_intractable_disconnected_component_is_pruned(compiled):
    nodes = [*build_grid(40).nodes, sepset.Node("Isolated", YES_NO, table=[0.3, 0.7])]
    case = sepset.BayesianNetwork(nodes).given(observe_bottom_row(40))
    assert case["Isolated"]["yes"] == pytest.approx(0.3)
    assert case.probability(Isolated="no") == pytest.approx(0.7)


def test_irrelevant_evidence_costs_nothing(both_paths):
    case = sepset.example("cardiac").given(H=True, L=True)
    assert case.given(A=True).plan("O") == case.plan("O")


@pytest.mark.parametrize("value_set", ["normal", "underflow"])
def test_a_diagnostic_network_is_split(compiled, value_set):
    network = build_two_layer(60, 400, value_set=value_set)
    case = network.given({f"v{index}": "0" for index in range(60, 460, 40)})
    plan, marginals = case.plan(), case.marginals()
    assert plan.groups > 1
    assert plan.work < 2e7
    for name in network:
        np.testing.assert_allclose(marginals[name].log_array, case[name].log_array, atol=1e-9)


def test_the_groups_of_a_large_network_each_hold_only_their_subnetwork(compiled):
    memory = []
    for findings in (2000, 8000):
        network = build_two_layer(60, findings)
        case = network.given({f"v{index}": {"0": 1, "1": 3} for index in range(60, 70)}, v75="0")
        memory.append(case.plan().peak_memory)
    assert memory[1] < 5 * memory[0]
    marginals = case.marginals()
    for name in (*network.variables[:80], *network.variables[::97]):
        np.testing.assert_allclose(marginals[name].array, case[name].array, atol=1e-12)


def test_a_large_conflict_set_is_reported_within_the_search_budget(compiled, monkeypatch):
    causes = sepset.Plate("i", 2000, [sepset.Node("Cause", YES_NO, table=[0.1, 0.9])])
    network = sepset.BayesianNetwork([causes, sepset.NoisyOr("Effect", {"Cause": 0.3})])
    monkeypatch.setattr(sepset.inference.minimal_conflict, "_SEARCH_BUDGET", 0)
    with pytest.raises(sepset.ImpossibleEvidence, match="perhaps") as error:
        network.given(Cause=["no"] * 2000, Effect="yes").marginals()
    assert len(error.value.findings) == 2001


def test_a_split_query_still_detects_impossible_evidence(compiled):
    xor_table = [[0, 1], [1, 0], [1, 0], [0, 1]]
    tests = [
        sepset.Node(f"T{a}", YES_NO, [f"v{a}", f"v{(a + 1) % 3}"], xor_table) for a in range(3)
    ]
    network = sepset.BayesianNetwork([*build_two_layer(60, 400).nodes, *tests])
    with pytest.raises(sepset.ImpossibleEvidence):
        network.given(T0="yes", T1="yes", T2="yes").marginals()


def test_too_large_is_raised_before_allocating(compiled):
    case = build_grid(40).given(observe_bottom_row(40))
    case.plan("v0")
    tracemalloc.start()
    with pytest.raises(sepset.TooLarge, match=r"more than 4 TiB of memory.*approximate") as error:
        case.marginals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e8
    assert error.value.memory > 8 * 2**38


@pytest.mark.parametrize("limit", ["memory", "work"])
def test_too_large_names_a_sufficient_limit(compiled, limit):
    case = build_grid(12).given(observe_bottom_row(12))
    with sepset.options(**{limit: 1000}), pytest.raises(sepset.TooLarge) as error:
        case.marginals()
    sufficient = str(error.value).split(f"--{limit} ")[1].split()[0]
    with sepset.options(**{limit: sufficient}):
        assert len(case.marginals()) == 144


def test_a_dense_network_is_rejected_as_intractable(compiled):
    network = build_two_layer(600, 4000)
    with pytest.raises(sepset.TooLarge, match="no machine"):
        network.given({f"v{index}": "0" for index in range(600, 4600)}).marginals()


def test_an_oversized_joint_raises_too_large():
    network = build_chain(2000, [0.5, 0.5], ROWS)
    for count in (45, 2000):
        with pytest.raises(sepset.TooLarge):
            network.given().joint(network.variables[:count])


def test_predicted_memory_matches_the_measured_peak(compiled):
    case = build_grid(8, state_count=8).given(observe_bottom_row(8))
    case.marginals()
    predicted = case.plan().peak_memory
    SHARED_POOL.clear()
    tracemalloc.start()
    case.marginals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.9 * predicted < peak < 1.1 * predicted
