"""Learning conditional linear Gaussian networks, against R's bnlearn and pgmpy."""

import functools
import math
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import sepset
from benchmarks.harness import (
    format_duration,
    format_ratio,
    measure_min_time,
    print_header,
    print_row,
    print_summary,
    run_with_limits,
    time_call,
)
from benchmarks.structure_learning import compute_bic, has_bnlearn

# The numbers of discrete and of Gaussian variables.
SHAPES = {"gaussian-10": (0, 10), "gaussian-50": (0, 50), "mixed-10": (3, 7), "mixed-30": (10, 20)}

# Prints the best time to learn and fit, and the arcs as column indices.
BNLEARN_SCRIPT = """
frame <- read.csv(commandArgs(trailingOnly = TRUE)[1], stringsAsFactors = TRUE)
score <- if (any(sapply(frame, is.factor))) "bic-cg" else "bic-g"
invisible(bnlearn::hc(bnlearn::clgaussian.test))
seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 1) {
  start <- Sys.time()
  graph <- bnlearn::hc(frame, score = score)
  bnlearn::bn.fit(graph, frame)
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(min(seconds), match(t(bnlearn::arcs(graph)), names(frame)) - 1)
"""


def run_suite(config, row_counts=(1_000, 20_000)):
    """Each time runs from a frame in memory to a fitted network; pgmpy's only to a graph."""
    baselines = {"pgmpy": time_pgmpy} | ({"bnlearn": time_bnlearn} if has_bnlearn() else {})
    libraries, ratios, lower_bic = ("sepset", *baselines), {}, []
    learn = functools.partial(sepset.learn, continuous="gaussian")
    title = "Gaussian structure; BIC minus that of the true graph"
    print_header(
        title, "network", "rows", *libraries, "ratio", *(f"{key} BIC" for key in libraries)
    )
    for name in filter(config.is_selected, SHAPES):
        network = build_network(*SHAPES[name], config.seed)
        for row_count in row_counts:
            frame = sepset.sample(network, row_count, seed=config.seed, library="pandas")
            frame = frame.sample(frac=1, axis=1, random_state=config.seed)  # hides the order
            arcs = learn(frame).network.arcs
            results = {"sepset": (measure_min_time(learn, frame, repeats=3), arcs)}
            for library, time_library in baselines.items():
                if result := time_library(config, frame):
                    results[library] = result
            true_bic, label = compute_mixed_bic(frame, network.arcs), f"{name}, {row_count:,} rows"
            times = {key: seconds for key, (seconds, _) in results.items()}
            bics = {
                key: compute_mixed_bic(frame, arcs) - true_bic for key, (_, arcs) in results.items()
            }
            if baseline_times := [times[key] for key in baselines if key in times]:
                ratios[label] = min(baseline_times) / times["sepset"]
            if bics["sepset"] < max(bics.values()) - 1e-9 * abs(true_bic):
                lower_bic.append(label)
            print_row(
                name,
                f"{row_count:,}",
                *(
                    format_duration(times[key]) if key in times else "no answer"
                    for key in libraries
                ),
                format_ratio(ratios[label]) if label in ratios else "",
                *(f"{bics[key]:+,.0f}" if key in bics else "" for key in libraries),
            )
    print_summary(f"Speed against the fastest of {', '.join(baselines)}", ratios)
    print(f"A baseline has a higher BIC on: {'; '.join(lower_bic) or 'none'}.")


def build_network(discrete_count, gaussian_count, seed):
    """Each variable has up to two discrete parents, and a Gaussian up to three Gaussian ones."""
    generator, nodes = np.random.default_rng(seed), []

    def choose_parents(prefix, available, max_count):
        count = min(available, generator.integers(max_count + 1))
        return [f"{prefix}{index}" for index in generator.permutation(available)[:count]]

    for index in range(discrete_count):
        parents = choose_parents("d", index, 2)
        table = generator.dirichlet([3] * 3, [3] * len(parents))
        nodes.append(sepset.Node(f"d{index}", [*"abc"], parents, table))
    for index in range(gaussian_count):
        discrete, gaussians = choose_parents("d", discrete_count, 2), choose_parents("x", index, 3)
        shape = [3] * len(discrete)
        weights = {
            parent: generator.choice([-1, 1]) * generator.uniform(0.3, 1, shape)
            for parent in gaussians
        }
        mean, sd = generator.normal(size=shape), generator.uniform(0.5, 1.5, shape)
        nodes.append(
            sepset.Gaussian(f"x{index}", discrete + gaussians, mean=mean, sd=sd, weights=weights)
        )
    return sepset.BayesianNetwork(nodes)


def time_pgmpy(config, frame):
    """The time and the arcs of hill climbing, or None past a limit."""
    warnings.filterwarnings("ignore", category=FutureWarning)
    from pgmpy.estimators import ExpertKnowledge, HillClimbSearch

    discrete, gaussians = frame.select_dtypes("category"), frame.select_dtypes("float")
    forbidden = [(parent, child) for parent in gaussians for child in discrete]

    def learn_arcs():
        graph = HillClimbSearch(frame).estimate(
            "bic-cg" if forbidden else "bic-g",
            expert_knowledge=ExpertKnowledge(forbidden_edges=forbidden),
            show_progress=False,
        )
        return list(graph.edges())

    def yield_result():
        yield time_call(learn_arcs)

    return next(iter(run_with_limits(config, yield_result)), None)


def time_bnlearn(config, frame):
    """The time and the arcs of hill climbing, or None past the timeout."""
    with tempfile.TemporaryDirectory() as directory:
        script_path, data_path = Path(directory, "learn.R"), Path(directory, "data.csv")
        script_path.write_text(BNLEARN_SCRIPT)
        frame.to_csv(data_path, index=False)
        try:
            command = ["Rscript", script_path, data_path]
            seconds, *ends = subprocess.check_output(command, timeout=config.timeout).split()
        except subprocess.TimeoutExpired:
            return None
    return float(seconds), np.array(frame.columns)[list(map(int, ends))].reshape(-1, 2).tolist()


def compute_mixed_bic(frame, arcs):
    """The BIC from NumPy's least squares, independent of the code under test."""
    discrete = frame.select_dtypes("category")
    total = compute_bic(discrete, arcs)
    for name in frame.select_dtypes("float"):
        parents = [parent for parent, child in arcs if child == name]
        strata = [parent for parent in parents if parent in discrete]
        regressors = [parent for parent in parents if parent not in discrete]
        for _, rows in frame.groupby(strata, observed=True) if strata else [(None, frame)]:
            design = pd.concat([rows[regressors], pd.Series(1.0, rows.index)], axis=1).to_numpy()
            residuals = rows[name] - design @ np.linalg.lstsq(design, rows[name])[0]
            total -= len(rows) / 2 * (math.log(math.tau * (residuals**2).mean()) + 1)
        size = math.prod(len(frame[parent].cat.categories) for parent in strata)
        total -= math.log(len(frame)) / 2 * size * (len(regressors) + 2)
    return total
