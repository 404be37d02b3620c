"""The shortcut of `learn` for complete rows, against the general estimator."""

import numpy as np
import pandas as pd
import pytest

import sepset


def build_frame(row_count):
    generator = np.random.default_rng(row_count)
    kind = generator.choice(3, row_count, p=[0.6, 0.35, 0.05])
    x, noise = generator.normal(size=(2, row_count))
    y = (1 + kind) * x + noise
    columns = {"x": x + 1e6, "y": y, "twice": 2 * y, "constant": 1.5, "tiny": 1e-9 * (x + kind)}
    return pd.DataFrame({"kind": np.array([*"abc"])[kind], **columns})


@pytest.mark.parametrize("row_count", [25, 300])
@pytest.mark.parametrize("options", [{}, {"method": "tan", "target": "kind"}])
def test_the_default_estimate_equals_that_with_unit_weights(row_count, options):
    frame = build_frame(row_count)
    actual = sepset.learn(frame, continuous="gaussian", **options)
    expected = sepset.learn(frame, continuous="gaussian", weights=np.ones(row_count), **options)
    assert (actual.network.arcs, actual.floored) == (expected.network.arcs, expected.floored)
    assert "constant" in actual.floored
    updated = [sepset.fit(report, build_frame(40)) for report in (actual, expected)]
    for first, second in [(actual, expected), updated]:
        assert first.log_likelihood == pytest.approx(second.log_likelihood, rel=1e-6)
        assert first.bic == pytest.approx(second.bic, rel=1e-6)
        for left, right in zip(first.network.nodes[1:], second.network.nodes[1:], strict=True):
            assert left.sd == pytest.approx(right.sd, rel=1e-6, abs=0)
            marginals = [report.network.given()[left.name] for report in (first, second)]
            assert abs(marginals[0].mean - marginals[1].mean) <= 1e-6 * marginals[1].sd


def test_float_columns_keep_their_markers_and_their_errors():
    frame = build_frame(50)[["x", "y"]]
    frame.loc[3, "y"] = -999.0
    learned = sepset.learn(frame, continuous="gaussian", blanks=["-999"], max_parents=0).network
    assert float(learned["y"].mean) == pytest.approx(frame["y"].drop(3).mean())
    frame.loc[3, "y"] = np.inf
    with pytest.raises(sepset.EvidenceError, match="row 3, column 'y'"):
        sepset.learn(frame, continuous="gaussian")
