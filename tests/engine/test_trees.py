"""A contraction tree that is annealed and sliced at random must give the same results."""

import numpy as np
import pytest
from hypothesis import given, settings

import sepset
from sepset.engine.kernels.records import Task
from sepset.engine.planning import planner, tree_decomposition
from sepset.engine.planning.contraction_tree import (
    HIGH_TEMPERATURE,
    AnnealingSchedule,
    ContractionTree,
)
from sepset.engine.planning.plan import build_plan
from sepset.engine.search import map_query, max_product
from sepset.runtime import jit
from sepset.runtime.options import get_limits
from tests.builders import build_grid, observe_bottom_row
from tests.engine import test_gradients
from tests.inference import test_most_probable, test_posteriors
from tests.strategies import cases, networks, random_generators


@pytest.fixture
def perturb_plans(monkeypatch):
    """A function that takes a random generator and makes the planner perturb every plan with it."""

    def install(random):
        # Equal plans get equal perturbations, as from the planner, so that ties break identically.
        seed, slice_count = int(random.integers(1000)), random.integers(3)

        def perturb_plan(plan, needs_full_traceback=False):
            if not plan.forward_step_count:
                return plan
            tree = ContractionTree.from_plan(plan).anneal(
                AnnealingSchedule(50, 50, 1.0, 1), 30, seed
            )
            for _ in range(slice_count):
                tree = tree.slice_best_variable() or tree
            return tree.to_plan()

        monkeypatch.setattr(planner, "optimise_tree", perturb_plan)
        monkeypatch.setattr(map_query, "optimise_tree", perturb_plan)
        monkeypatch.setattr(max_product, "optimise_tree", perturb_plan)

    with sepset.options(memory="1GiB", threads=1):  # an explicit limit disables the fast path
        yield install


@settings(max_examples=100)
@given(cases(), random_generators())
def test_posteriors_match_enumeration(compiled, perturb_plans, example, random):
    perturb_plans(random)
    test_posteriors.check_posteriors(*example)
    test_posteriors.check_likelihoods(*example)


@settings(max_examples=100)
@given(cases(), random_generators())
def test_mpe_matches_enumeration(both_paths, perturb_plans, example, random):
    perturb_plans(random)
    test_most_probable.check_against_enumeration(*example, top=4)


@settings(max_examples=40)
@given(cases(networks(max_assignments=60)), random_generators())
def test_gradients_match_enumeration(both_paths, perturb_plans, example, random):
    perturb_plans(random)
    test_gradients.check_gradients(*example)


def build_grid_plan(side, task, **options):
    evidence = build_grid(side, **options).given(observe_bottom_row(side)).encoded_evidence
    return build_plan(evidence.make_query(task, get_limits(), targets=None))


@pytest.mark.parametrize("interprets_loops", [False, True])
def test_both_paths_find_the_same_tree(monkeypatch, interprets_loops):
    monkeypatch.setattr(jit, "interprets_loops", interprets_loops)
    contractions = []
    for compiled in (False, True):
        with sepset.options(compiled=compiled):
            tree = ContractionTree.from_plan(
                build_grid_plan(6, Task.MARGINALS, state_count=3)
            ).anneal(HIGH_TEMPERATURE, 2e6, seed=1)
            contractions.append(tree.slice_best_variable().to_plan().contractions.tolist())
    assert contractions[0] == contractions[1]


def test_annealing_lowers_the_cost_and_predicts_the_plan(compiled):
    tree = ContractionTree.from_plan(build_grid_plan(16, Task.PARTITION_FUNCTION))
    annealed = tree.anneal(HIGH_TEMPERATURE, 3e8, seed=1)
    assert annealed.cost < tree.cost / 2
    for candidate in (annealed, annealed.slice_best_variable()):
        _, tables, steps, *_ = candidate.to_plan().arrays
        contractions = steps[tables["factor"][steps["result"]] < 0]
        assert candidate.slice_count * contractions["work"].sum() == candidate.work


def test_a_decomposition_gives_a_good_order(compiled):
    pytest.importorskip("goatd")
    plan = build_grid_plan(14, Task.PARTITION_FUNCTION)
    random_plan = build_plan(plan.query, priorities=np.random.default_rng(0).permutation(14 * 14))
    assert tree_decomposition.replan_by_decomposition(random_plan).width <= 15 < random_plan.width
