"""EM where a residual's variance is below the rounding error of its parents' variances."""

import numpy as np
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node


def build_network(start_sd):
    """Next to a diffuse start, every `start_sd` gives the other parameters the same estimates."""
    return BayesianNetwork(
        [
            Node("Kind", ["a", "b"], table=[0.5, 0.5]),
            Gaussian("Start", mean=0, sd=start_sd),
            Gaussian("End", ["Start"], mean=0, sd=1, weights={"Start": 1}),
            Gaussian(
                "Cost", ["Kind", "Start", "End"], mean=[0, 3], sd=1, weights={"Start": -1, "End": 1}
            ),
        ]
    )


@pytest.mark.parametrize("has_missing_kinds", [False, True])
def test_estimates_do_not_depend_on_the_scale_of_a_diffuse_parent(has_missing_kinds):
    reports = []
    for start_sd in (1e4, 1e8):
        frame = sepset.sample(build_network(start_sd), 400, seed=0, library="pandas")
        is_missing = np.random.default_rng(0).random(frame.shape) < 0.2
        is_missing[:, 0] &= has_missing_kinds
        reports.append(sepset.fit(build_network(1), frame.mask(is_missing)))
    expected, actual = (report.network for report in reports)
    assert np.diff(reports[1].history).min() > -1e-6
    assert actual["End"].sd == pytest.approx(expected["End"].sd, rel=1e-3)
    assert actual["Cost"].sd == pytest.approx(expected["Cost"].sd, rel=1e-3)
    assert actual["Cost"].weights["End"] == pytest.approx(expected["Cost"].weights["End"], rel=1e-3)


def test_experience_outweighs_a_few_rows_next_to_a_diffuse_parent():
    network = build_network(1e8)
    fitted = sepset.fit(network, sepset.sample(network, 5, seed=0), experience=1e6).network
    assert fitted["Cost"].weights["End"] == pytest.approx([1, 1], abs=1e-4)
    assert fitted["Cost"].sd == pytest.approx([1, 1], abs=1e-4)
