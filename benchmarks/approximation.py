"""`approximate` in 1 s and 16 MiB, against pyAgrum's loopy propagation and Gibbs sampler in 10 s.

It runs a sample of the UAI 2014 models. `--only all` runs all 137, in about 45 minutes, or 2 in the
suite that omits the peers. The error is the mean total variation distance of the unobserved
variables' marginals.

pyAgrum's approximations take only Bayesian networks, so each factor becomes an observed child of
its variables. pgmpy takes none of these models: its Gibbs sampler tabulates every assignment of all
other variables, and its message passing is for graphs without loops.
"""

import math

import numpy as np
import pyagrum

import sepset
from benchmarks.hard_models import read_solution
from benchmarks.harness import format_duration, print_header, print_row, run_with_limits
from benchmarks.uai_models import flatten_marginals, get_directory, load_model

TIMEOUT, PEER_TIMEOUT, MEMORY = 1.0, 10.0, "16MiB"
MAX_PEER_SECONDS = 60.0  # pyAgrum checks its timeout only between iterations
SAMPLE = (
    *("CSP_12", "DBN_13", "Grids_15", "Grids_18", "ObjectDetection_50", "Promedus_14"),
    *("linkage_11", "linkage_12"),
)
WRONG_SOLUTIONS = ("linkage_15", "linkage_23")  # exact inference replaces the published ones
PEERS = {"loopy": pyagrum.LoopyBeliefPropagation, "Gibbs": pyagrum.GibbsSampling}


def run_suite_without_peers(config):
    run_suite(config, peers={})


def run_suite(config, peers=PEERS):
    names = sorted(path.name.split(".")[0] for path in get_directory(config).glob("*.uai.gz"))
    if "all" not in config.selected_names:
        names = [name for name in names if name in (config.selected_names or SAMPLE)]
    columns = ("time", "result", "error", *peers, "coverage", "log Z bounds")
    print_header("Approximate marginals of the UAI 2014 models", "model", *columns)
    _load_kernels(config)
    runs = {name: _run_sepset(config, name) for name in names}  # forking slows this process
    losses, compared_count = [], 0
    for name, (result, log_total, expected) in runs.items():
        network, evidence = load_model(config, name)
        scale = 2 * (len(network) - len(evidence))
        error = np.abs(flatten_marginals(result.marginals) - expected).sum() / scale
        peer_errors = [
            np.abs(answer - expected).sum() / scale
            for answer in (_run_peer(config, peer, network, evidence) for peer in peers.values())
        ]
        compared_count += not np.isnan(peer_errors).all()
        losses += [name] * any(peer_error <= error for peer_error in peer_errors)
        print_row(
            name,
            format_duration(result.seconds),
            "exact" if result.is_exact else "sampled" if result.is_reliable else "unreliable",
            *("no answer" if math.isnan(x) else f"{x:.1e}" for x in (error, *peer_errors)),
            f"{_measure_coverage(result, expected):.0%}",
            _describe_bounds(result.log_likelihood, log_total),
        )
    if not peers:
        return
    print(f"\nThe error is below both peers' on {compared_count - len(losses)} of the", end=" ")
    print(f"{compared_count} models that one answers. The others: {', '.join(losses) or 'none'}.")


def _load_kernels(config):
    network, evidence = load_model(config, "Grids_12")
    with sepset.options(memory="100KiB", work=1e6):
        sepset.approximate(network.given(evidence), timeout=600)


def _run_sepset(config, name):
    """The approximation, the natural log partition function and the true marginals."""
    network, evidence = load_model(config, name)
    case = network.given(evidence)
    with sepset.options(memory=MEMORY, threads=1):
        result = sepset.approximate(case, TIMEOUT, config.seed)
    if name in WRONG_SOLUTIONS:
        with sepset.options(memory=config.memory_limit):
            return result, case.log_likelihood(), flatten_marginals(case.marginals())
    log10_total, marginals = read_solution(config, name)
    return result, log10_total * math.log(10), marginals


def _measure_coverage(result, expected):
    """The fraction of 95% intervals that contain the solution, which has six digits."""
    lower = np.concatenate([estimate.lower for estimate in result.marginals.values()])
    upper = np.concatenate([estimate.upper for estimate in result.marginals.values()])
    return np.mean((lower - 1e-6 <= expected) & (expected <= upper + 1e-6))


def _describe_bounds(likelihood, log_total):
    margin = 1e-5 * max(abs(log_total), 1.0)
    is_valid = likelihood.certain_lower - margin <= log_total <= likelihood.certain_upper + margin
    ends = f"{likelihood.lower - log_total:+.2f} to {likelihood.upper - log_total:+.2f}"
    return ends if is_valid else f"{ends}, wrong"


def _run_peer(config, peer, network, evidence):
    """Its marginals, or NaN if it fails or takes more than MAX_PEER_SECONDS."""
    limits = config._replace(timeout=MAX_PEER_SECONDS)
    items = run_with_limits(limits, _compute_peer_marginals, peer, network, evidence)
    return items[1] if len(items) == 2 else math.nan


def _compute_peer_marginals(peer, network, evidence):
    converted, findings = pyagrum.BayesNet(), dict(evidence)
    for name in network:
        converted.add(pyagrum.LabelizedVariable(name, "", list(network[name].states)))
        converted.cpt(name).fillWith(1).normalize()
    for index, factor in enumerate(network.factors):
        child, entries = f"factor {index}", factor.array.ravel() / factor.array.max()
        converted.add(pyagrum.LabelizedVariable(child, "", ["yes", "no"]))
        for name in reversed(factor.variables):  # pyAgrum's first variable varies fastest
            converted.addArc(name, child)
        converted.cpt(child).fillWith(np.column_stack([entries, 1 - entries]).ravel().tolist())
        findings[child] = "yes"
    engine = peer(converted)
    engine.setEvidence(findings)
    engine.setMaxTime(PEER_TIMEOUT)
    engine.setMaxIter(10**9)
    engine.setEpsilon(1e-10)
    engine.setMinEpsilonRate(0.0)
    yield None  # building the model is not timed
    engine.makeInference()
    yield np.concatenate([engine.posterior(name).toarray() for name in network])
