"""Smoothing, Viterbi and EM on hidden Markov models, against hmmlearn.

Every time includes building the model, and reading the result as an array.
"""

import logging
from typing import NamedTuple

import numpy as np
import polars as pl
from hmmlearn import hmm

import sepset
from benchmarks.harness import (
    format_comparison,
    print_header,
    print_row,
    print_summary,
    time_call,
)
from sepset import BayesianNetwork, Gaussian, Node, Plate

SIZES = [  # states and steps
    *((state_count, 1000) for state_count in (2, 10, 50, 200)),
    (200, 10_000),
    (50, 20_000),
    (2, 100_000),
    (10, 100_000),
    (2, 1_000_000),
    (10, 1_000_000),
]
SYMBOL_COUNT, EM_ITERATIONS = 20, 10
MIN_TOTAL_SECONDS, MAX_REPEATS = 0.3, 30


class Problem(NamedTuple):
    initial: np.ndarray
    transitions: np.ndarray
    emissions: np.ndarray  # a row of probabilities, or a mean and an sd, for each state
    observations: np.ndarray

    @property
    def is_gaussian(self):
        return self.observations.dtype.kind == "f"


def run_suite(config, sizes=SIZES):
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)  # it warns about short sequences
    tasks = {
        "Smoothing": (smooth_sepset, smooth_hmmlearn),
        "Viterbi": (decode_sepset, decode_hmmlearn),
        f"EM, {EM_ITERATIONS} iterations": (fit_sepset, fit_hmmlearn),
    }
    for title, (run_sepset, run_hmmlearn) in tasks.items():
        print_header(title, "emissions", "states", "steps", "sepset", "hmmlearn", "ratio")
        ratios = {}
        for emission in ("categorical", "Gaussian"):
            for state_count, step_count in sizes:
                problem = make_problem(emission, state_count, step_count, config.seed)
                with sepset.options(compiled=True):
                    run_sepset(make_problem(emission, 2, 200, config.seed))  # loads the kernels
                    sepset_time, result = measure_call(run_sepset, problem)
                baseline_time, expected = measure_hmmlearn(run_hmmlearn, problem)
                np.testing.assert_allclose(result, expected, rtol=1e-8, atol=1e-8)
                cells = format_comparison(sepset_time, baseline_time)
                print_row(emission, state_count, f"{step_count:,}", *cells)
                ratios[f"{emission} {state_count} × {step_count:,}"] = baseline_time / sepset_time
        print_summary(title, ratios)


def measure_hmmlearn(run_hmmlearn, problem):
    """The faster implementation. With more than two states, "log" is always the slower."""
    names = ("scaling", "log") if len(problem.initial) == 2 else ("scaling",)
    results = [measure_call(run_hmmlearn, problem, name) for name in names]
    return min(results, key=lambda result: result[0])


def measure_call(function, *arguments):
    """The minimum time of a few calls, or of one long call, and the result."""
    times = []
    while sum(times) < MIN_TOTAL_SECONDS and len(times) < MAX_REPEATS:
        seconds, result = time_call(function, *arguments)
        times.append(seconds)
    return min(times), result


def make_problem(emission, state_count, step_count, seed):
    generator = np.random.default_rng(seed)
    initial = generator.dirichlet(np.ones(state_count))
    transitions = generator.dirichlet(np.ones(state_count), state_count)
    if emission == "Gaussian":
        emissions = generator.uniform([-3, 0.5], [3, 1.5], (state_count, 2))
        return Problem(initial, transitions, emissions, generator.normal(0, 2, step_count))
    emissions = generator.dirichlet(np.ones(SYMBOL_COUNT), state_count)
    symbols = generator.integers(SYMBOL_COUNT, size=step_count)
    return Problem(initial, transitions, emissions, symbols)


def build_network(problem):
    initial, transitions, emissions, observations = problem
    states = range(len(initial))
    if problem.is_gaussian:
        symbol = Gaussian("Symbol", ["State"], mean=emissions[:, 0], sd=emissions[:, 1])
    else:
        symbol = Node("Symbol", range(SYMBOL_COUNT), ["State"], emissions)
    nodes = [Node("State", states, ["State[t-1]"], transitions), symbol]
    first = [Node("State", states, table=initial)]
    return BayesianNetwork([Plate("t", len(observations), nodes, first=first)])


def smooth_sepset(problem):
    case = build_network(problem).given(Symbol=problem.observations)
    return case.marginals("State").to_array("State")


def decode_sepset(problem):
    """Repeated symbols make paths tie, so the answers are compared by their log joints."""
    best = build_network(problem).given(Symbol=problem.observations).mpe()
    return best.log_joint, len(best.to_array("State"))


def fit_sepset(problem):
    frame = pl.DataFrame(
        {"t": np.arange(len(problem.observations)), "Symbol": problem.observations}
    )
    options = {"prior": 0, "start": "network", "iterations": EM_ITERATIONS, "tolerance": 0}
    network = sepset.fit(build_network(problem), frame, time="t", **options).network
    return network.declarations[0].bound.table


def build_hmmlearn_model(problem, implementation):
    initial, transitions, emissions, _ = problem
    options = {
        "implementation": implementation,
        "init_params": "",
        "n_iter": EM_ITERATIONS,
        "tol": -np.inf,
    }
    if problem.is_gaussian:
        model = hmm.GaussianHMM(len(initial), covars_prior=0, **options)
        model.means_, model.covars_ = emissions[:, :1], emissions[:, 1:] ** 2
    else:
        model = hmm.CategoricalHMM(len(initial), n_features=SYMBOL_COUNT, **options)
        model.emissionprob_ = emissions
    model.startprob_, model.transmat_ = initial, transitions
    return model


def smooth_hmmlearn(problem, implementation):
    model = build_hmmlearn_model(problem, implementation)
    return model.predict_proba(problem.observations[:, None])


def decode_hmmlearn(problem, implementation):
    model = build_hmmlearn_model(problem, implementation)
    log_joint, path = model.decode(problem.observations[:, None])
    return log_joint, len(path)


def fit_hmmlearn(problem, implementation):
    return (
        build_hmmlearn_model(problem, implementation).fit(problem.observations[:, None]).transmat_
    )
