"""The sparse linear Gaussian solver, against dense conditioning in rational arithmetic."""

import math

import numpy as np
import pytest

from sepset.engine.api import gaussian
from sepset.engine.gaussian import system as system_module
from sepset.runtime.options import get_limits
from tests.gaussian_oracle import condition_dense

pytestmark = pytest.mark.usefixtures("both_paths")


def build_model(means, sds, weights):
    blocks = []
    for node, row in enumerate(weights):
        parents = np.flatnonzero(row)
        parameters = np.array([means[node], sds[node], *row[parents]])
        blocks.append(
            gaussian.GaussianBlock(np.array([node]), parents[None], np.empty((1, 0)), parameters)
        )
    return gaussian.GaussianModel(blocks)


def solve(model, values, **requests):
    nodes, is_hidden = np.arange(model.node_count), np.isnan(values).any(axis=0)
    system = gaussian.plan_system(model, nodes, is_hidden, get_limits())
    configurations = np.zeros((1, len(nodes)))
    return system, gaussian.solve_system(
        model, system, configurations, values, get_limits(), **requests
    )


def run_linear_kernels():
    """Call each entry kernel of engine/kernels/linear once."""
    model = build_model([0, 0], [1, 1], np.array([[0, 0], [1.0, 0]]))
    nodes, is_observed = np.arange(2), np.zeros(2, bool)
    gaussian.label_components(model, is_observed, is_observed)
    system_module._find_min_fill_order(model, nodes, nodes, 10, get_limits())
    solve(model, np.full((1, 2), math.nan))
    gaussian.triangularise(np.zeros((1, 1)), np.ones((1, 1, 1)))


@pytest.mark.parametrize("is_noiseless", [False, True], ids=["wide variances", "zero variances"])
@pytest.mark.parametrize("seed", range(12))
def test_lanes_match_dense_conditioning(seed, is_noiseless, monkeypatch):
    if seed % 2:  # the planner's order
        monkeypatch.setattr(system_module, "_CHEAP_ENTRIES_PER_COLUMN", 0)
        monkeypatch.setattr(system_module, "_CHEAP_ENTRIES_PER_ARC", 0)
    random, count = np.random.default_rng(seed), 8
    weights = np.tril(random.integers(-12, 13, (count, count)) / 8, -1)
    weights *= random.random((count, count)) < 0.45
    means = random.integers(-5, 5, count) * 1.0
    sds = (
        random.integers(0, 3, count) // 2 * 1.5 if is_noiseless else 10 ** random.uniform(-4, 4, 8)
    )
    noise = sds * random.integers(-16, 17, (2, count)) / 8
    values = means + noise
    for node in range(count):
        values[:, node] += values @ weights[node]
    values[random.random(values.shape) < 0.6] = math.nan
    # The density of redundant values depends on their order.
    order = np.arange(count) if is_noiseless else random.permutation(count)
    means, sds, weights, values = (
        means[order],
        sds[order],
        weights[order][:, order],
        values[:, order],
    )

    model = build_model(means, sds, weights)
    system, result = solve(model, values, families=True, joint=range(count))
    for lane, lane_values in enumerate(values):
        expected = condition_dense(means, sds, weights, lane_values)
        covariance = expected.covariance.astype(float)
        expected_sds = np.sqrt(covariance.diagonal())
        scales = expected_sds + (1e-3 if is_noiseless else 1e-20)
        assert result.point_counts[lane, 0] == expected.point_count
        assert result.log_densities[lane, 0] == pytest.approx(expected.log_density, abs=1e-6)
        assert result.means[lane] == pytest.approx(expected.mean.astype(float), rel=1e-9, abs=1e-9)
        assert result.sds[lane] == pytest.approx(expected_sds, rel=1e-9, abs=1e-13)
        tolerances = 1e-7 * np.outer(scales, scales)
        loadings = result.loadings[lane]
        assert (abs(loadings @ loadings.T - covariance) <= tolerances).all()
        for node, flat in enumerate(np.split(result.families[lane], system.family_offsets[1:-1])):
            family = np.ix_(*[[*np.flatnonzero(weights[node]), node]] * 2)
            assert (abs(flat - covariance[family].ravel()) <= tolerances[family].ravel()).all()
        draws = solve(model, lane_values[None], noise=np.eye(count))[1].draws - result.means[lane]
        assert (abs(draws.T @ draws - covariance) <= 10 * tolerances).all()


def test_triangularise_reproduces_a_singular_covariance():
    loadings = np.random.default_rng(0).normal(size=(2, 4, 3))
    loadings[0, 1] = 0.3 * loadings[0, 0]
    means = np.arange(8.0).reshape(2, 4)
    rows = gaussian.triangularise(means, loadings)
    intercepts, sds, weights = rows[..., :1], rows[..., 1], rows[..., 2:]
    assert intercepts + weights @ means[..., None] == pytest.approx(means[..., None])
    assert (sds == 0).tolist() == [[False, True, False, False], [False, False, False, True]]
    assert not np.triu(weights).any()
    root = np.linalg.inv(np.eye(4) - weights) * sds[:, None, :]
    assert root @ root.swapaxes(1, 2) == pytest.approx(loadings @ loadings.swapaxes(1, 2))
