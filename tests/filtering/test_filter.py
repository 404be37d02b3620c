"""The online filter, against the unrolled network and textbook values."""

import gc
import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import BayesianNetwork, Gaussian, Node, Plate
from sepset.inference.filtering import component, step
from tests.filtering.models import YES_NO, build_random_network, build_random_walk, build_umbrella

pytestmark = pytest.mark.usefixtures("compiled")

SWITCH = (
    Node("S", YES_NO, ["S[t-1]"], [[0.8, 0.2], [0.4, 0.6]]),
    Node("S", YES_NO, table=[0.3, 0.7]),
)


def assert_same_posterior(actual, expected):
    if isinstance(expected, sepset.Mixture):
        assert actual.sd == pytest.approx(expected.sd, rel=1e-8, abs=1e-14)
        assert actual.mean == pytest.approx(expected.mean, rel=1e-9, abs=1e-7 * expected.sd + 1e-12)
    else:
        assert actual.log_array == pytest.approx(expected.log_array, rel=1e-8, abs=1e-8)


def check_against_unrolled(network, rows, static=None, steps=2):
    """Compare every posterior after every row, and the forecast at the end."""
    state, findings = network.start_filter(static), dict(static or {})
    for index, row in enumerate(rows):
        findings |= {f"{name}[{index}]": value for name, value in row.items()}
        case = network.with_plate_sizes(t=index + 1).given(findings)
        if case.log_likelihood() == -math.inf:
            with pytest.raises(sepset.ImpossibleEvidence):
                state.update(row)
            return None
        state, expected = state.update(row), case.marginals()
        assert state.log_likelihood() == pytest.approx(case.log_likelihood(), rel=1e-9, abs=1e-9)
        for name, posterior in state.marginals().items():
            assert posterior.name == name
            assert_same_posterior(
                posterior, expected[name if name in expected else f"{name}[{index}]"]
            )
    expected = network.with_plate_sizes(t=len(rows) + steps).given(findings).marginals()
    for index, marginals in enumerate(state.forecast(steps), len(rows)):
        for name, posterior in marginals.items():
            assert posterior.name == name
            assert_same_posterior(posterior, expected[f"{name}[{index}]"])
    return state


def draw_finding(rng, variable):
    if not variable.is_discrete:
        return rng.normal(0, 3)
    if rng.random() < 0.3:
        return dict(zip(variable.states, rng.random(len(variable.states)), strict=True))
    return str(rng.choice(variable.states))


@pytest.mark.parametrize("kind", ["discrete", "leaves", "linear"])
@pytest.mark.parametrize("seed", range(12))
def test_random_models_agree_with_the_unrolled_network(kind, seed, monkeypatch):
    if seed % 3 == 0:  # every step is then a query
        monkeypatch.setattr(step, "_MAX_TABLE_SIZE", 0)
    rng = np.random.default_rng(seed)
    network = build_random_network(rng, kind)
    static = [item.template.node.variable for item in network.time_structure.static]
    temporal = [item.template.node.variable for item in network.time_structure.temporal]
    start, *rows = (
        {variable.name: draw_finding(rng, variable) for variable in group if rng.random() < rate}
        for group, rate in [(static, 0.2), *[(temporal, 0.4)] * 5]
    )
    if network.given(start).likelihood() == 0:
        start = {}
    check_against_unrolled(network, rows, start)


def test_the_umbrella_and_kalman_textbook_values(both_paths):
    state = sepset.example("umbrella").start_filter().update(Umbrella="yes")
    assert state["Rain"]["yes"] == pytest.approx(9 / 11, rel=1e-14)
    assert state.update(Umbrella="yes")["Rain"]["yes"] == pytest.approx(0.883357, abs=1e-6)
    state = build_random_walk().start_filter().update().update(Z=23.1).update(Z=23.8)
    assert (state["X"].mean, state["X"].variance) == pytest.approx((23.713488463, 0.035148983))


@pytest.mark.parametrize("step_sd", [0, 1e-4, 1e4])
@pytest.mark.parametrize("reading_sd", [1e-4, 1e4])
def test_extreme_variances_follow_the_scalar_recursion(step_sd, reading_sd):
    state = build_random_walk((), step_sd, reading_sd).start_filter().update()
    mean, variance, log_likelihood = 20.0, 9.0, 0.0
    for reading in 21 + 1e-4 * np.random.default_rng(0).normal(size=20):
        variance += step_sd**2
        total = variance + reading_sd**2
        log_likelihood -= ((reading - mean) ** 2 / total + math.log(2 * math.pi * total)) / 2
        mean, variance = (
            mean + variance / total * (reading - mean),
            variance * reading_sd**2 / total,
        )
        state = state.update(Z=reading)
    assert (state["X"].mean, state["X"].variance) == pytest.approx((mean, variance), rel=1e-12)
    assert state.log_likelihood() == pytest.approx(log_likelihood, rel=1e-9)


def test_noiseless_readings_must_agree():
    state = build_random_walk((), 0, 0).start_filter().update(Z=21.5).update(Z=21.5)
    assert (state["X"].mean, state["X"].sd) == (21.5, 0)
    with pytest.raises(sepset.ImpossibleEvidence, match=r"Z=22.0 cannot occur in slice 2"):
        state.update(Z=22)


def test_an_observed_switch_is_exact_and_a_hidden_one_is_refused():
    network = build_random_walk(SWITCH, [0.1, 2])
    rows = [{"Z": 21}, {"S": "no", "Z": 23}, {"S": "yes"}, {"Z": 22}]
    state = check_against_unrolled(network, rows, steps=3)
    with pytest.raises(sepset.ModelError, match=r"cannot be filtered exactly.*S\[t-1\]"):
        state.update(Z=22.5)


def test_a_switching_autoregression_is_exact_while_it_is_observed():
    rows = [{"X": 21}, {"X": 23}, {}, {"X": 22.5}, {"X": 22.6, "Z": 22}]
    check_against_unrolled(build_random_walk(SWITCH, [0.1, 2]), rows)


def test_outliers_point_masses_and_ranges_on_leaves():
    states = ["a", "b", "c"]
    hidden = Node("S", states, ["S[t-1]"], [[0.5, 0.5, 0], [0.2, 0.8, 0], [0, 0, 1]])
    leaves = [
        Gaussian("Y", ["S"], mean=[0, 0, 1e9], sd=1),
        Gaussian("P", ["S"], mean=0, sd=[0, 1, 1]),
    ]
    first = [Node("S", states, table=[0.3, 0.7, 0])]
    network = BayesianNetwork([Plate("t", 2, [hidden, *leaves], first=first)])
    assert network.start_filter().update(Y=1e9)["S"]["a"] == pytest.approx(0.3, rel=1e-12)
    check_against_unrolled(network, [{"P": 0}, {"Y": ">1"}, {"P": 0.5}])
    with pytest.raises(sepset.EvidenceError, match="a range for Z would make"):
        build_random_walk().start_filter().update(Z=">20")


def test_a_state_that_underflows_is_kept():
    reading = Node("Y", ["a", "b", "c"], ["K"], [[1e-4, 0.4999, 0.5], [0.5, 0.5, 0]])
    state = BayesianNetwork(
        [Node("K", YES_NO, table=[0.5, 0.5]), Plate("t", 1, [reading])]
    ).start_filter()
    for _ in range(150):
        state = state.update(Y="a")
    assert state["K"].log_array[0] == pytest.approx(150 * math.log(2e-4), rel=1e-12)
    assert state.update(Y="c")["K"]["yes"] == 1


@pytest.mark.parametrize("leak", [0, 1e-300, 0.1])
def test_many_states_agree_with_the_unrolled_network(leak):
    rng, states = np.random.default_rng(0), range(20)
    transition = (1 - leak) * np.roll(np.eye(20), 1, axis=1) + leak * rng.dirichlet([1] * 20, 20)
    later = [
        Node("S", states, ["S[t-1]"], transition),
        Node("Y", YES_NO, ["S"], [[p, 1 - p] for p in 10.0 ** rng.uniform(-200, 0, 20)]),
    ]
    first = [Node("S", states, table=rng.dirichlet([1] * 20))]
    rows = [{"Y": "no"}, {}, *[{"Y": "yes"}] * 4]
    check_against_unrolled(BayesianNetwork([Plate("t", 1, later, first=first)]), rows)


def test_an_impossible_reading_leaves_the_filter_usable():
    network = build_umbrella().with_table("Rain", np.eye(2))
    state = network.start_filter().update(Rain="yes")
    with pytest.raises(sepset.ImpossibleEvidence, match="Rain=no cannot occur in slice 1") as error:
        state.update(Rain="no", Umbrella="yes")
    assert error.value.findings == {"Rain": "no"}
    assert state.update(Umbrella="no").log_likelihood() == pytest.approx(math.log(0.05))


def test_missing_readings_are_alike():
    for network, name in ((build_umbrella(), "Umbrella"), (build_random_walk(), "Z")):
        state = network.start_filter()
        for missing in (None, math.nan, np.float32("nan"), pd.NA):
            assert state.update({name: missing}).to_dict() == state.update().to_dict()


def test_observed_variables_at_long_lags_need_no_table():
    rain = Node("Rain", YES_NO, ["Rain[t-70]"], [[0.9, 0.1], [0.2, 0.8]])
    state = build_umbrella().with_nodes(rain).start_filter()
    for index in range(75):
        state = state.update(Rain=YES_NO[index == 5])
    assert [step["Rain"]["yes"] for step in state.forecast(2)] == pytest.approx([0.2, 0.9])
    with sepset.options(memory="1MiB"), pytest.raises(sepset.TooLarge):  # noqa: PT012
        for _ in range(70):
            state = state.update()


def test_a_nested_plate_takes_a_list():
    sensors = Plate("s", 3, [Node("Wet", YES_NO, ["Rain"], [[0.8, 0.2], [0.1, 0.9]])])
    network = build_umbrella().with_nodes(Plate("t", 3, [sensors]))
    state = network.start_filter().update(Wet=["yes", None, "no"]).update({"Wet[1]": "yes"})
    case = network.given({"Wet[0][0]": "yes", "Wet[0][2]": "no", "Wet[1][1]": "yes"})
    assert list(state.marginals("Wet")) == ["Wet[0]", "Wet[1]", "Wet[2]"]
    assert_same_posterior(state["Wet[2]"], case["Wet[1][2]"])


def test_filters_are_pickled_and_shared_between_threads():
    network = build_random_network(np.random.default_rng(1), "linear")
    weights = {"s0": 1, "s1": 3}
    state = network.start_filter(Nu=1).update(Z=1).update(Y=2, C=weights)
    expected = state.to_dict()
    weights["s0"] = 100
    copy = pickle.loads(pickle.dumps(state))
    assert copy.to_dict() == state.to_dict() == expected
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda z: copy.update(Z=z).log_likelihood(), range(16)))
    assert results == [state.update(Z=z).log_likelihood() for z in range(16)]
    with pytest.raises(AttributeError):
        state.slice_count = 0


def test_memory_and_rounding_do_not_accumulate():
    state = build_umbrella().start_filter().update(Rain="yes").update(Rain="yes")
    size, term = (
        len(pickle.dumps(state)),
        state.update(Rain="yes").log_likelihood() - state.log_likelihood(),
    )
    tracemalloc.start()
    for _ in range(5000):
        state = state.update(Rain="yes")
    gc.collect()
    retained, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained < 10_000
    assert len(pickle.dumps(state)) < size + 100
    assert state.log_likelihood() == pytest.approx(math.log(0.5) + 5001 * term, rel=2e-15, abs=0)


def test_the_cache_of_steps_is_bounded(monkeypatch):
    monkeypatch.setattr(component, "_MAX_CACHE_SIZE", 0)
    rng = np.random.default_rng(0)
    rows = [{"Rain": str(rng.choice(YES_NO))} if index % 3 else {} for index in range(8)]
    network = build_umbrella()
    check_against_unrolled(network, rows)
    assert len(network._filter_model.components[0]._cache) <= 2


def test_printing():
    state = build_umbrella().start_filter()
    assert "after 0 slices" in repr(state)
    text = str(state.update(Umbrella="yes"))
    assert "0.818182" in text
    assert "after 1 slice, log-likelihood -0.597837" in text


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda net: net.start_filter(Rain="yes"), "give its findings to update"),
        (lambda net: net.start_filter().update(K="yes"), "give its finding to start_filter"),
        (lambda net: net.start_filter().update(End="yes"), "depends on the last slice"),
        (lambda net: net.start_filter().update(Umbrela="yes"), "Umbrella"),
        (lambda net: net.start_filter().update({"Rain[0]": "yes"}), "no variable"),
        (lambda net: net.start_filter().update(Rain="maybe"), "maybe"),
        (lambda net: net.start_filter()["Rain"], "before the first slice"),
        (lambda net: net.start_filter().forecast(-1), "steps must be"),
        (lambda net: net.start_filter().forecast(10**9), "steps must be"),
        (lambda net: sepset.example("asia").start_filter(), "no time slices"),
        (lambda net: build_random_walk().start_filter().update(Z="high"), "Z is continuous"),
    ],
)
def test_invalid_use_is_explained(act, message):
    outside = [Node("K", YES_NO, table=[0.5, 0.5]), Node("End", YES_NO, ["Rain[-1]"], np.eye(2))]
    with pytest.raises(sepset.SepsetError, match=message):
        act(build_umbrella(*outside))
