"""Mini-bucket bounds on sums, maxima and marginal MAP, against the enumerated joint."""

import itertools
import math

import numpy as np
import pytest

from sepset.engine.bounds import mini_buckets
from sepset.engine.bounds.mini_buckets import compute_bound, plan_mini_buckets, plan_within_memory
from sepset.engine.bounds.ordered_model import build_ordered_model
from sepset.engine.factor_graph import UNOBSERVED, FactorGraph, Potential
from sepset.engine.kernels.bounds.elementary import compute_exp, compute_log
from sepset.engine.kernels.records import Task
from sepset.engine.query import EncodedEvidence
from sepset.runtime.options import get_limits

KINDS = ["sum", "max", "mixed"]


def make_random_query(seed, kind, zero_fraction=0.1, variable_count=8, factor_count=14):
    """Return a query with hard evidence, zeros and log factors, and its log joint."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 4, variable_count)
    scopes = [[variable] for variable in range(variable_count)]
    scopes += [
        random.permutation(variable_count)[: random.integers(2, 4)] for _ in range(factor_count)
    ]
    potentials, joint = [], np.zeros(sizes)
    for scope in scopes:
        table = random.normal(0, 1.5, sizes[scope])
        table[random.random(table.shape) < zero_fraction] = -np.inf
        potentials.append(Potential(scope, table))
        absent = [variable for variable in range(variable_count) if variable not in scope]
        joint += np.expand_dims(table.transpose(np.argsort(scope)), absent)
    linear = [Potential(scope, np.exp(table)) for scope, table in potentials[:-3]]
    observed = np.full(variable_count, UNOBSERVED)
    observed[0], joint[:1], joint[2:] = 1, -np.inf, -np.inf
    graph = FactorGraph(sizes, linear, is_directed=False)
    targets = {"sum": [], "max": range(variable_count), "mixed": range(1, variable_count, 2)}[kind]
    task = Task.PARTITION_FUNCTION if kind == "sum" else Task.MAP
    evidence = EncodedEvidence(graph, observed, potentials[-3:])
    return evidence.make_query(task, get_limits(), [*targets]), joint


def reduce_joint(query, joint):
    return np.logaddexp.reduce(joint, tuple(np.flatnonzero(~query.is_target))).max()


def make_grid_query(side, kind):
    random, cells = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    edges = [*zip(cells[1:].flat, cells[:-1].flat, strict=True)]
    edges += zip(cells[:, 1:].flat, cells[:, :-1].flat, strict=True)
    potentials = [Potential(edge, np.exp(random.normal(0, 1, (2, 2)))) for edge in edges]
    graph = FactorGraph([2] * cells.size, potentials, is_directed=False)
    evidence = EncodedEvidence(graph, graph.make_unobserved())
    if kind == "sum":
        return evidence.make_query(Task.PARTITION_FUNCTION, get_limits())
    return evidence.make_query(Task.MAP, get_limits(), None)


def call_bound_kernels():
    model = build_ordered_model(make_grid_query(3, "sum"))
    compute_bound(model, plan_mini_buckets(model, 4))


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_contain_the_value_and_are_exact_without_splits(both_paths, kind):
    for seed in range(5):
        query, joint = make_random_query(seed, kind)
        expected, model = reduce_joint(query, joint), build_ordered_model(query)
        if model is None:
            assert expected == -math.inf
            continue
        exact_plan = plan_mini_buckets(model, math.inf)
        assert exact_plan.is_exact
        assert compute_bound(model, exact_plan).log_upper == pytest.approx(expected, abs=1e-11)
        bound = compute_bound(model, plan_mini_buckets(model, 12))
        for _ in range(2):
            assert bound.log_upper >= expected - 1e-11
            assert (bound.log_values < math.inf).all()
            bound.tighten()


@pytest.mark.parametrize("kind", KINDS)
def test_tightened_bounds_contain_the_value(compiled, kind):
    for seed, zero_fraction in itertools.product(range(25), [0, 0.2]):
        query, joint = make_random_query(seed, kind, zero_fraction)
        expected, model = reduce_joint(query, joint), build_ordered_model(query)
        if model is not None:
            bound = compute_bound(model, plan_mini_buckets(model, 1 + seed))
            for _ in range(4):
                bound.tighten()
                assert math.inf > bound.log_upper >= expected - 1e-11


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_and_pauses_do_not_change_the_messages(both_paths, monkeypatch, kind):
    model = build_ordered_model(make_random_query(1, kind, 0.05)[0])
    plan = plan_mini_buckets(model, 50)
    expected = compute_bound(model, plan)
    expected.tighten()
    monkeypatch.setattr(mini_buckets, "_MAX_BLOCK_SIZE", 9)
    monkeypatch.setattr(mini_buckets, "_WORK_PER_CALL", 150.0)
    bound = compute_bound(model, plan)
    bound.tighten()
    assert not plan.is_exact
    np.testing.assert_allclose(bound.log_values, expected.log_values, atol=1e-9)


def test_tables_sum_to_the_joint_of_the_decoded_assignment(both_paths):
    query, joint = make_random_query(3, "max")
    model = build_ordered_model(query, priorities=np.arange(8)[::-1].copy())
    for assignment in np.random.default_rng(0).integers(model.sizes, size=(50, len(model.sizes))):
        steps = np.add.reduceat(
            assignment[model.scopes] * model.strides, model.tables["first_axis"]
        )
        total = model.log_constant + model.log_values[model.tables["offset"] + steps].sum()
        assert total == pytest.approx(joint[tuple(model.decode(assignment))])


@pytest.mark.parametrize("kind", ["sum", "max"])
def test_tightening_lowers_the_bound_on_a_grid(compiled, kind):
    model = build_ordered_model(make_grid_query(10, kind))
    exact = compute_bound(model, plan_mini_buckets(model, math.inf)).log_upper
    bound = compute_bound(model, plan_mini_buckets(model, 16))
    first_gap = bound.log_upper - exact
    for _ in range(10):
        bound.tighten()
    assert -1e-9 < bound.log_upper - exact < 0.7 * first_gap


def test_a_plan_fits_the_memory_limit(compiled):
    model = build_ordered_model(make_grid_query(30, "sum"))
    assert 1e6 < plan_within_memory(model, 3e6).memory <= 3e6


def test_variables_are_sorted_by_degree_if_the_greedy_order_is_abandoned(compiled):
    query, joint = make_random_query(1, "mixed", 0)
    model = build_ordered_model(query, max_clique_total=10.0)
    bound = compute_bound(model, plan_mini_buckets(model, math.inf))
    assert bound.log_upper == pytest.approx(reduce_joint(query, joint))


def test_polynomials_agree_with_the_standard_library():
    for exponent in np.linspace(-30, 3, 331):
        assert compute_exp(exponent) == pytest.approx(math.exp(exponent), rel=1e-14, abs=0)
        assert compute_log(math.exp(exponent)) == pytest.approx(exponent, abs=1e-14)
