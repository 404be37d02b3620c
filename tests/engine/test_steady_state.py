"""Replaying a converged factorisation must give the answers of computing every segment."""

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.engine.api import gaussian
from sepset.engine.kernels.linear import covariances, factorisation
from sepset.runtime.options import get_limits


def build_chain(random, dimension, step_count, sds, *, lag=1, has_static=False):
    """A state space model with a known input U, whose reading noise depends on Mode."""
    states = [f"X{index}" for index in range(dimension)]
    transition = 0.8 * np.linalg.qr(random.normal(size=(dimension, dimension)))[0]
    parents = [*(f"{name}[t-{lag}]" for name in states), "U"]
    nodes = [
        Gaussian(
            name, parents, mean=1, sd=sds[0], weights=dict(zip(parents, [*row, 2], strict=True))
        )
        for name, row in zip(states, transition, strict=True)
    ]
    weights = dict(zip(states, random.normal(size=dimension), strict=True))
    weights |= {"Bias": 1} if has_static else {}
    nodes.append(Gaussian("Z", ["Mode", *weights], mean=0, sd=[sds[1], 1], weights=weights))
    nodes.append(Gaussian("U", mean=0, sd=1))
    first = [Gaussian(name, mean=0, sd=3) for name in states]
    static = [Node("Mode", ["a", "b"], table=[0.5, 0.5]), Gaussian("Bias", mean=0, sd=1)]
    return BayesianNetwork([*static, Plate("t", step_count, nodes, first=first)])


def solve_both_ways(network, random, missing):
    """Three lanes: both modes, and then a change of mode halfway along the chain."""
    readings, inputs = random.normal(size=(2, network.time_structure.slice_count))
    readings[missing] = np.nan
    evidence = network.given(Z=readings, U=inputs).encoded_evidence
    model, values = evidence.model, evidence.values[None]
    labels = gaussian.label_components(model, ~np.isnan(values[0]), np.zeros_like(values[0], bool))
    nodes = np.flatnonzero(labels >= 0)
    system = gaussian.plan_system(model, nodes, np.isnan(values[0]), get_limits())
    configurations = np.outer([0, 1, 1], model.discrete_counts[nodes])
    configurations[2, configurations[2].nonzero()[0][len(readings) // 2 :]] = 0
    rows = np.isnan(values[0, nodes]).nonzero()[0][[500, 501]]
    return [
        gaussian.solve_system(
            model, plan, configurations, values, get_limits(), moments=True, joint=rows
        )
        for plan in (system, system._replace(period=0))
    ]


@pytest.mark.parametrize("sds", [(0.5, 0.8), (1e4, 1e-4), (1e-4, 1e4), (1e-2, 1)], ids=str)
@pytest.mark.parametrize(
    ("dimension", "options"),
    [(1, {}), (2, {}), (5, {}), (2, {"lag": 2}), (2, {"has_static": True})],
    ids=str,
)
def test_replay_matches_the_full_factorisation(dimension, options, sds):
    random = np.random.default_rng(dimension)
    with sepset.options(compiled=True):
        network = build_chain(random, dimension, 1200, sds, **options)
        replayed, expected = solve_both_ways(network, random, [300, *range(800, 950), 1199])
    np.testing.assert_allclose(replayed.sds, expected.sds, rtol=1e-11)
    np.testing.assert_allclose(replayed.log_densities, expected.log_densities, rtol=1e-11)
    joints = [item.loadings @ item.loadings.swapaxes(1, 2) for item in (replayed, expected)]
    np.testing.assert_allclose(*joints, atol=1e-10 * joints[1].max(), rtol=0)
    tolerance = 1e-10 * (expected.sds + abs(expected.means))
    assert (abs(replayed.means - expected.means) <= tolerance).all()


def test_a_converged_chain_skips_most_of_its_rotations(monkeypatch):
    calls = {"_merge_row": 0, "_fill_frame": 0}

    def count_calls(module, name):
        function = getattr(module, name)

        def call(*arguments):
            calls[name] += 1
            return function(*arguments)

        monkeypatch.setattr(module, name, call)

    count_calls(factorisation, "_merge_row")
    count_calls(covariances, "_fill_frame")
    random = np.random.default_rng(0)
    with sepset.options(compiled=False):
        network = build_chain(random, 1, 400, (1, 0.01))
        case = network.given(Mode="a", Z=random.normal(size=400), U=np.zeros(400))
        assert case.marginals("X0").to_array("X0")[200, 1] < 0.1
    assert 0 < calls["_merge_row"] < 200
    assert 0 < calls["_fill_frame"] < 100
