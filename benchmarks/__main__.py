import os
import pkgutil
import platform
from importlib.metadata import version
from pathlib import Path

import click
import pyagrum  # noqa: F401 (it crashes if loaded after Polars and scikit-learn have run)

import sepset
from benchmarks.harness import BenchmarkConfig, load_kernels

# Imported on demand, so that a suite that uses only public names also runs on other versions.
SUITES = {
    "marginals": "marginals:run_suite",
    "one-variable": "marginals:run_one_variable_suite",
    "mpe": "mpe:run_suite",
    "questions": "queries:run_suite",
    "circuits": "circuits:run_suite",
    "memory": "memory:run_suite",
    "uai": "hard_models:run_suite",
    "tight-memory": "hard_models:run_memory_limit_suite",
    "threads": "hard_models:run_threads_suite",
    "steps": "steps:run_suite",
    "cluster": "cluster:run_suite",
    "prediction": "prediction:run_suite",
    "fitting": "fitting:run_suite",
    "structure": "structure_learning:run_suite",
    "accuracy": "structure_learning:run_accuracy_suite",
    "pc": "constraint_learning:run_pc_suite",
    "bootstrap": "constraint_learning:run_bootstrap_suite",
    "numeric": "numeric_prediction:run_suite",
    "editing": "editing:run_suite",
    "decisions": "decisions:run_suite",
    "causal": "causal:run_suite",
    "diagnosis": "diagnosis:run_suite",
    "explorer": "explorer:run_suite",
    "separation": "separation:run_suite",
    "smoothing": "smoothing:run_suite",
    "kalman": "gaussians:run_kalman_suite",
    "gaussian": "gaussians:run_marginals_suite",
    "gaussian-structure": "gaussian_learning:run_suite",
    "filter": "filtering:run_suite",
    "search": "search:run_suite",
    "approximation": "approximation:run_suite",
    "approximation-errors": "approximation:run_suite_without_peers",
    "loading": "loading:run_suite",
    "interfaces": "interfaces:run_suite",
    "scaling": "scaling:run_suite",
    "commands": "commands:run_suite",
    "startup": "startup:run_suite",
}


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--suite", "suites", multiple=True, type=click.Choice(list(SUITES)))
@click.option("--only", multiple=True, help="A network to include; by default, all.")
@click.option("--pgmpy", is_flag=True, help="Also run pgmpy's queries, which is slow.")
@click.option("--seed", default=0, show_default=True, help="For evidence and synthetic networks.")
@click.option("--seconds", default=20.0, show_default=True, help="A baseline's timeout per query.")
@click.option("--gibibytes", default=8.0, show_default=True, help="A baseline's memory limit.")
def main(directory, suites, only, pgmpy, seed, seconds, gibibytes):
    """Time sepset and baseline libraries on the BIF files in DIRECTORY and synthetic networks."""
    config = BenchmarkConfig(
        directory, only, seed, seconds, int(gibibytes * 2**30), with_pgmpy=pgmpy
    )
    runners = [pkgutil.resolve_name(f"benchmarks.{SUITES[suite]}") for suite in suites or SUITES]
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "pyagrum"))
    print(f"Python {platform.python_version()}, {libraries}; {os.cpu_count()} cores")
    with sepset.options(compiled=True, threads=2):
        load_kernels()
        for run_suite in runners:
            run_suite(config)


if __name__ == "__main__":
    main()
