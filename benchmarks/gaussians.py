"""Kalman smoothing against statsmodels, and all marginals against pgmpy and pyAgrum."""

import math
import statistics

import numpy as np

from benchmarks.harness import (
    format_comparison,
    format_duration,
    format_ratio,
    measure_min_time,
    print_header,
    print_row,
    print_summary,
    run_with_limits,
    time_call,
)
from sepset import BayesianNetwork, Gaussian, Plate

# The state dimension and the step count. Plates are limited to ten million variables and arcs.
KALMAN_SIZES = [
    *((dimension, steps) for dimension in (1, 2, 4) for steps in (1000, 10_000, 100_000)),
    *((10, steps) for steps in (1000, 10_000, 40_000)),
]
# The node count, and how far back a node's parents may be.
NETWORK_SIZES = [
    (12, 12),
    (25, 25),
    (50, 50),
    (100, 100),
    (300, 300),
    (1000, 1000),
    (1000, 20),
    (3000, 20),
]
STEP_SD, READING_SD, INITIAL_SD = 0.5, 0.8, 3.0
OBSERVED_FRACTION, QUERY_COUNT = 0.2, 15


def run_kalman_suite(config, sizes=KALMAN_SIZES):
    """Each time covers building the model, and the smoothed means and variances as arrays."""
    peers = {"statsmodels": smooth_with_statsmodels, "states only": smooth_states_with_statsmodels}
    columns = [heading for name in peers for heading in (name, "ratio")]
    print_header("Kalman smoothing", "states × steps", "sepset", *columns)
    rng, ratios = np.random.default_rng(config.seed), {name: {} for name in peers}
    for dimension, step_count in sizes:
        transition = 0.95 * np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
        design = rng.normal(size=((dimension + 1) // 2, dimension))
        problem = (transition, design, rng.normal(size=(step_count, len(design))))
        label, expected = f"{dimension} × {step_count:,}", smooth_with_sepset(*problem)
        seconds = measure_min_time(smooth_with_sepset, *problem, repeats=3)
        cells = [format_duration(seconds)]
        for name, smooth in peers.items():
            np.testing.assert_allclose(smooth(*problem), expected, atol=1e-6)
            peer_seconds = measure_min_time(smooth, *problem, repeats=3)
            ratios[name][label] = peer_seconds / seconds
            cells += format_comparison(seconds, peer_seconds)[1:]
        print_row(label, *cells)
    for name in peers:
        print_summary(f"Against {name}", ratios[name])


def smooth_with_sepset(transition, design, readings):
    """The means and variances, of shape (2, states, steps)."""
    states = [f"X{index}" for index in range(len(transition))]
    lagged = [f"{name}[t-1]" for name in states]

    def build_node(name, parents, weights, sd):
        return Gaussian(
            name, parents, mean=0, sd=sd, weights=dict(zip(parents, weights, strict=True))
        )

    nodes = [build_node(f"X{i}", lagged, row, STEP_SD) for i, row in enumerate(transition)]
    nodes += [build_node(f"Z{i}", states, row, READING_SD) for i, row in enumerate(design)]
    first = [Gaussian(name, mean=0, sd=INITIAL_SD) for name in states]
    network = BayesianNetwork([Plate("t", len(readings), nodes, first=first)])
    marginals = network.given({f"Z{i}": column for i, column in enumerate(readings.T)}).marginals()
    means, sds = np.array([marginals.to_array(name).T for name in states]).swapaxes(0, 1)
    return np.array([means, sds**2])


def smooth_with_statsmodels(transition, design, readings):
    """Its documented state space model, whose `smooth` also computes the disturbances."""
    from statsmodels.tsa.statespace.mlemodel import MLEModel

    model = MLEModel(readings, len(transition))
    configure_state_space(model.ssm, transition, design)
    return get_smoothed_moments(model.smooth([], return_ssm=True))


def smooth_states_with_statsmodels(transition, design, readings):
    """Its low-level smoother, asked for the states and their covariances only."""
    from statsmodels.tsa.statespace import kalman_smoother

    model = kalman_smoother.KalmanSmoother(len(design), len(transition))
    model.bind(readings)
    configure_state_space(model, transition, design)
    outputs = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    return get_smoothed_moments(model.smooth(outputs))


def configure_state_space(model, transition, design):
    identity = np.eye(len(transition))
    model["transition"], model["selection"], model["design"] = transition, identity, design
    model["state_cov"] = STEP_SD**2 * identity
    model["obs_cov"] = READING_SD**2 * np.eye(len(design))
    model.initialize_known(np.zeros(len(transition)), INITIAL_SD**2 * identity)


def get_smoothed_moments(result):
    return np.array([result.smoothed_state, result.smoothed_state_cov.diagonal().T])


def run_marginals_suite(config, sizes=NETWORK_SIZES):
    """Each time is the median over queries with different observed variables and values.

    It covers entering the findings and reading every unobserved variable's mean and sd. All of
    those are compared, for every query that a peer finishes.
    """
    print_header("All Gaussian marginals", "nodes, span", "sepset", "pgmpy", "pyAgrum", "ratio")
    rng, ratios = np.random.default_rng(config.seed), {}
    for node_count, span in sizes:
        nodes = generate_nodes(rng, node_count, span)
        queries = [generate_query(rng, nodes) for _ in range(QUERY_COUNT)]
        runs = [*iter_timed_runs(prepare_sepset, nodes, queries, max_seconds=math.inf)]
        expected, times = [result for _, result in runs], [compute_median_time(runs)]
        for prepare in (prepare_pgmpy, prepare_pyagrum):
            runs = run_with_limits(config, iter_timed_runs, prepare, nodes, queries)
            for (_, result), moments in zip(runs, expected, strict=False):
                np.testing.assert_allclose(result, moments, atol=1e-5)
            times.append(compute_median_time(runs))
        cells = ["no answer" if seconds is None else format_duration(seconds) for seconds in times]
        label = f"{node_count:,}, {span:,}"
        if peer_times := [seconds for seconds in times[1:] if seconds is not None]:
            ratios[label] = min(peer_times) / times[0]
        print_row(label, *cells, format_ratio(ratios[label]) if peer_times else "")
    print_summary("Against the faster of pgmpy and pyAgrum", ratios)


def iter_timed_runs(prepare, nodes, queries, max_seconds=2):
    answer, total_seconds = prepare(nodes), 0.0
    for query in queries:
        seconds, result = time_call(answer, *query)
        yield seconds, result
        if (total_seconds := total_seconds + seconds) > max_seconds:
            break


def compute_median_time(runs):
    """The lower median, so that a peer with two runs is not charged for its warm-up."""
    return statistics.median_low(seconds for seconds, _ in runs) if runs else None


def generate_query(rng, nodes):
    """Findings on a random subset of the nodes, and the names of the others."""
    observed = rng.choice(len(nodes), math.ceil(OBSERVED_FRACTION * len(nodes)), replace=False)
    findings = {nodes[index].name: rng.normal() for index in observed}
    return findings, [node.name for node in nodes if node.name not in findings]


def generate_nodes(rng, node_count, span):
    """Each node has up to three parents among the `span` nodes before it."""
    nodes = []
    for index in range(node_count):
        candidates = range(max(0, index - span), index)
        parents = rng.choice(candidates, min(index, rng.integers(4)), replace=False)
        weights = {f"v{parent}": rng.uniform(-0.8, 0.8) for parent in parents}
        mean, sd = rng.normal(), rng.uniform(0.5, 1.5)
        nodes.append(Gaussian(f"v{index}", [*weights], mean=mean, sd=sd, weights=weights))
    return nodes


def prepare_sepset(nodes):
    network = BayesianNetwork(nodes)
    return lambda findings, names: network.given(findings).marginals().collect_moments(names)


def prepare_pgmpy(nodes):
    import pandas as pd
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    model = LinearGaussianBayesianNetwork()
    model.add_nodes_from(node.name for node in nodes)
    model.add_edges_from((parent, node.name) for node in nodes for parent in node.parents)
    for node in nodes:
        coefficients = [*map(float, [node.mean, *node.weights.values()])]
        model.add_cpds(LinearGaussianCPD(node.name, coefficients, float(node.sd), [*node.parents]))

    def query(findings, names):
        order, means, covariance = model.predict_probability(pd.DataFrame([findings]))
        indices = {name: index for index, name in enumerate(order)}
        return np.array([means[0], covariance.diagonal() ** 0.5]).T[[*map(indices.get, names)]]

    return query


def prepare_pyagrum(nodes):
    from pyagrum import clg

    model = clg.CLG()
    for node in nodes:
        model.add(clg.GaussianVariable(node.name, float(node.mean), float(node.sd)))
        for parent, weight in node.weights.items():
            model.addArc(parent, node.name, float(weight))

    def query(findings, names):
        inference = clg.CLGVariableElimination(model)
        inference.updateEvidence(findings)
        return np.array([(item.mu(), item.sigma()) for item in map(inference.posterior, names)])

    return query
