"""Online filtering: the time of an update beside a peer's, and memory over a million updates."""

import functools
import gc

import numpy as np
import psutil
import pyagrum

import sepset
from benchmarks.harness import format_comparison, print_header, print_row, time_call

UPDATE_COUNT, LONG_UPDATE_COUNT = 2_000, 1_000_000


def build_hmm(state_count, rng, update_count):
    """A network, readings, and pyAgrum's filter, which is a two-slice query per reading."""
    prior, transition = (
        rng.dirichlet(np.ones(state_count)),
        rng.dirichlet(np.ones(state_count), state_count),
    )
    emission = rng.dirichlet(np.ones(5), state_count)
    states, symbols = [f"s{index}" for index in range(state_count)], [*"abcde"]
    later = [
        sepset.Node("S", states, ["S[t-1]"], transition),
        sepset.Node("Y", symbols, ["S"], emission),
    ]
    first = [sepset.Node("S", states, table=prior)]
    network = sepset.BayesianNetwork([sepset.Plate("t", 1, later, first=first)])
    readings = [{"Y": str(symbol)} for symbol in rng.choice(symbols, update_count)]

    def run_peer():
        peer = pyagrum.fastBN(f"Before[{state_count}]->S[{state_count}]->Y{{a|b|c|d|e}}")
        peer.cpt("Before").fillWith(1).normalize()
        peer.cpt("S")[:], peer.cpt("Y")[:] = transition, emission
        inference = pyagrum.LazyPropagation(peer)
        inference.addTarget("S")
        inference.setEvidence({"Before": prior.tolist(), "Y": "a"})
        belief = prior
        for reading in readings:
            inference.chgEvidence("Before", belief.tolist())
            inference.chgEvidence("Y", reading["Y"])
            belief = inference.posterior("S").toarray()
        return belief

    return network, readings, run_peer, lambda state: state["S"].array


def build_kalman(dimension, rng, update_count):
    """The same for statsmodels, whose online form is `extend`."""
    from statsmodels.tsa.statespace.mlemodel import MLEModel

    transition = 0.9 * np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
    design, names = rng.normal(size=dimension), [f"X{index}" for index in range(dimension)]
    previous = [f"{name}[t-1]" for name in names]
    later = [
        sepset.Gaussian(name, previous, mean=0, sd=1, weights=dict(zip(previous, row, strict=True)))
        for name, row in zip(names, transition, strict=True)
    ]
    later.append(
        sepset.Gaussian("Y", names, mean=0, sd=1, weights=dict(zip(names, design, strict=True)))
    )
    first = [sepset.Gaussian(name, mean=0, sd=1) for name in names]
    network = sepset.BayesianNetwork([sepset.Plate("t", 1, later, first=first)])
    readings = [{"Y": value} for value in rng.normal(size=update_count).tolist()]

    class StateSpace(MLEModel):
        def __init__(self, values):
            super().__init__(values, dimension)
            self["design"], self["transition"], self["obs_cov"] = design, transition, [[1]]
            self["selection"] = self["state_cov"] = np.eye(dimension)
            self.initialize_known(np.zeros(dimension), np.eye(dimension))

        def clone(self, endog, **_settings):
            return StateSpace(endog)

    def run_peer():
        result = StateSpace([np.nan]).filter([], cov_type="none")
        for reading in readings:
            result = result.extend([reading["Y"]])
        return result.filtered_state[:, -1]

    return network, readings, run_peer, lambda state: [state[name].mean for name in names]


def run_filter(network, readings):
    """The first slice has no reading, as in the peers."""
    return functools.reduce(sepset.Filter.update, readings, network.start_filter().update())


def measure_memory_growth(network, readings, update_count):
    """The growth of the resident set in bytes, from after one pass over `readings`."""
    state = run_filter(network, readings)
    gc.collect()
    baseline = psutil.Process().memory_info().rss
    for index in range(update_count):
        state = state.update(readings[index % len(readings)])
    return psutil.Process().memory_info().rss - baseline


def run_suite(config, update_count=UPDATE_COUNT, long_update_count=LONG_UPDATE_COUNT):
    builders = {f"hmm {size}": (build_hmm, size, "pyAgrum") for size in (2, 20, 200)}
    builders |= {f"kalman {size}": (build_kalman, size, "statsmodels") for size in (1, 4, 16)}
    columns = ("model", "peer", "sepset", "the peer", "ratio", "difference", "memory growth")
    print_header(f"Filtering: one update, and memory over {long_update_count:,} more", *columns)
    for name, (build_model, size, peer) in builders.items():
        if not config.is_selected(name.split()[0]):
            continue
        rng = np.random.default_rng(config.seed)
        network, readings, run_peer, read_answer = build_model(size, rng, update_count)
        with sepset.options(compiled=True):
            run_filter(network, readings[:10])  # loads the kernels
            seconds, state = time_call(run_filter, network, readings)
            growth = ""
            if size <= 2:
                growth = (
                    f"{measure_memory_growth(network, readings, long_update_count) / 1024:,.0f} KiB"
                )
        peer_seconds, expected = time_call(run_peer)
        difference = np.abs(np.subtract(read_answer(state), expected)).max()
        assert difference < 1e-6, f"{name}: the answers differ by {difference}"
        times = format_comparison(seconds / update_count, peer_seconds / update_count)
        print_row(name, peer, *times, f"{difference:.0e}", growth)
