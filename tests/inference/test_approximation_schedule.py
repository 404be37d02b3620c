"""The orders, reliability checks and first run of `approximate`."""

import itertools
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import sepset
from sepset import Factor, MarkovNetwork, Variable
from sepset.engine.anytime import deadline, rounds, sums
from sepset.engine.anytime.deadline import Budget
from sepset.engine.anytime.sampler import MiniBucketSampler
from sepset.engine.bounds.mini_buckets import compute_bound, plan_mini_buckets
from sepset.engine.execution.workspace_pool import SHARED_POOL
from sepset.engine.kernels.records import Task
from sepset.runtime.limits import Limits
from tests.builders import YES_NO
from tests.inference.test_approximation import (
    approximate_within,
    build_spin_glass,
    compare_marginals,
)

SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])


@pytest.fixture(autouse=True)
def without_exact_attempts(monkeypatch):
    monkeypatch.setattr(Budget, "call_until", lambda *_: None)


def build_shuffled_lattice(size, coupling):
    random = np.random.default_rng(0)
    variables = [Variable(f"g{index}", YES_NO) for index in range(size * size)]
    edges = [(index, index + 1) for index in range(size * size) if (index + 1) % size]
    edges += [(index, index + size) for index in range(size * size - size)]
    return [
        Factor([variables[first], variables[second]], np.exp(random.normal(0, coupling) * SIGNS))
        for first, second in random.permutation(edges)
    ]


def test_a_sweep_order_tightens_the_bound_on_a_lattice(compiled, monkeypatch):
    case, limits = MarkovNetwork(build_shuffled_lattice(16, 3.0)).given(), Limits(memory=2**24)
    query = case.encoded_evidence.make_query(Task.PARTITION_FUNCTION, limits, None)
    expected = case.log_likelihood()
    monkeypatch.setattr(rounds, "_MAX_TRIAL_COUNT", 4)
    monkeypatch.setattr(rounds, "_TRIAL_SIZE", 2**12)

    def measure_gap():
        schedule = rounds.BoundSchedule(query, Budget(1e6, limits))
        schedule.search_orders()
        plan = plan_mini_buckets(schedule.model, 2**12)
        return compute_bound(schedule.model, plan).log_upper - expected

    gap = measure_gap()
    monkeypatch.setattr(rounds.BoundSchedule, "_iterate_sweep_models", lambda _: ())
    assert 0 < gap < 0.8 * measure_gap()


def test_many_tight_buckets_do_not_hide_a_frustrated_cluster(compiled, monkeypatch):
    random = np.random.default_rng(0)
    factors = list(build_spin_glass(0, 2.0).network.factors)
    for clique in range(12):
        variables = [Variable(f"c{clique}_{index}", YES_NO) for index in range(12)]
        pairs = itertools.combinations(variables, 2)
        factors += [Factor(pair, random.uniform(1, 1.05, (2, 2))) for pair in pairs]
    case = MarkovNetwork(factors).given()
    monkeypatch.setattr(
        rounds, "plan_within_memory", lambda model, *_: plan_mini_buckets(model, 64)
    )
    monkeypatch.setattr(rounds.BoundSchedule, "search_orders", lambda _: None)
    result = approximate_within(case, 3e8, "4MiB")
    errors, standard_errors, _ = compare_marginals(result, case.marginals())
    assert not result.is_reliable
    assert (errors <= 5 * standard_errors).all()
    monkeypatch.setattr(sums, "MAX_LOG_GAP_PER_SPLIT", np.inf)
    assert approximate_within(case, 3e8, "4MiB").is_reliable  # the total gap alone looks harmless


def test_only_a_brief_first_run_is_uncompiled(monkeypatch):
    def select_compiled(timeout, limits):
        return deadline.select_limits(Budget(timeout, limits), limits).compiled

    monkeypatch.setattr(deadline, "sys", SimpleNamespace(modules={}))
    for timeout, compiled, expected in [(1, None, False), (10, None, None), (1, True, True)]:
        monkeypatch.setattr(deadline, "_is_first_run", True)
        assert select_compiled(timeout, Limits(compiled=compiled)) is expected
    assert select_compiled(1, Limits()) is None


def test_a_brief_uncompiled_run_plans_once_and_then_samples(monkeypatch):
    batches, draw_batch = [], MiniBucketSampler.draw_batch

    def record_batch(*arguments, **keywords):
        batches.append(draw_batch(*arguments, **keywords))
        return batches[-1]

    monkeypatch.setattr(MiniBucketSampler, "draw_batch", record_batch)
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=lambda: len(batches) / 30))
    monkeypatch.setattr(rounds.BoundSchedule, "search_orders", None)
    case = build_spin_glass(0, 0.1, size=30)
    with sepset.options(compiled=False, memory="2MiB"):
        result = sepset.approximate(case, timeout=1)
    assert result.is_reliable
    assert 0 < result.log_likelihood.standard_error < 0.05


def test_the_workspace_of_exact_inference_is_freed_before_a_bound(compiled):
    with SHARED_POOL.acquire(1 << 20, Limits()) as workspace:
        reference = weakref.ref(workspace)
    del workspace
    assert reference() is not None
    approximate_within(build_spin_glass(0, 0.3), work=1e6)
    assert reference() is None
