"""Timing, time and memory limits for baselines, and Markdown output. Uses public names only."""

import multiprocessing
import os
import resource
import statistics
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import sepset
from benchmarks import synthetic


class BenchmarkConfig(NamedTuple):
    directory: Path
    selected_names: tuple[str, ...] = ()  # empty selects every network
    seed: int = 0
    timeout: float = 0  # in seconds, for one query of a baseline
    memory_limit: int = 0  # in bytes
    with_pgmpy: bool = False

    def find_network_files(self):
        """The paths of the selected BIF files, keyed by network name."""
        paths = sorted([*self.directory.glob("*.bif"), *self.directory.glob("*.bif.gz")])
        paths_by_name = {path.name.split(".")[0]: path for path in paths}
        return {name: path for name, path in paths_by_name.items() if self.is_selected(name)}

    def load_networks(self, names=None):
        """Yield (name, network) for each selected BIF file that is also in `names`, if given."""
        for name, path in self.find_network_files().items():
            if names is None or name in names:
                yield name, sepset.load(path)

    def build_synthetic_networks(self):
        for name, build_network in synthetic.NETWORKS.items():
            if self.is_selected(name):
                yield name, build_network(self.seed)

    def is_selected(self, name):
        return not self.selected_names or name in self.selected_names


def load_kernels():
    """Run a circuit, a partitioned plan and tiled steps, so that no timed query loads a kernel."""
    sepset.example("asia").given().marginals()
    synthetic.build_two_layer(40, 120, seed=0).given().marginals()
    evidence = {f"v{index}": "s0" for index in range(42, 49)}
    case = synthetic.build_grid(7, 8, seed=0).given(evidence)
    for memory in (None, "8MiB"):
        with sepset.options(memory=memory):
            case.marginals(), case.mpe()


def time_call(function, *arguments):
    """The elapsed seconds and the result of one call."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def measure_min_time(function, *arguments, repeats=5):
    return min(time_call(function, *arguments)[0] for _ in range(repeats))


def run_with_limits(config, generator, *arguments):
    """The items that `generator` yields in a child process until it ends, fails or hits a limit."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def send_items():
        resource.setrlimit(resource.RLIMIT_AS, (config.memory_limit, config.memory_limit))
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # discard out-of-memory tracebacks
        for item in generator(*arguments):
            sender.send(item)

    process = context.Process(target=send_items)
    process.start()
    sender.close()
    items = []
    try:
        while receiver.poll(config.timeout):
            items.append(receiver.recv())
    except EOFError:
        pass
    with suppress(psutil.NoSuchProcess):
        for descendant in psutil.Process(process.pid).children(recursive=True):
            descendant.kill()
    process.kill()
    process.join()
    return items


def print_header(title, *columns):
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*("---" for _ in columns))


def print_row(label, *cells):
    print(f"| {label:<14} | {' | '.join(f'{cell:>11}' for cell in cells)} |", flush=True)


def format_duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def format_mebibytes(byte_count):
    return f"{byte_count / 2**20:,.0f} MiB"


def format_ratio(value):
    return f"{value:.0f}×" if value >= 20 else f"{value:.1f}×"


def format_comparison(sepset_time, baseline_time):
    """Three cells: both times and their ratio. `baseline_time` is None past a limit."""
    if baseline_time is None:
        return format_duration(sepset_time), "no answer", ""
    ratio = format_ratio(baseline_time / sepset_time)
    return format_duration(sepset_time), format_duration(baseline_time), ratio


def print_summary(title, ratios):
    """Print the geometric mean, minimum and maximum of a dict of ratios."""
    if ratios:
        min_key, max_key = min(ratios, key=ratios.get), max(ratios, key=ratios.get)
        print(
            f"\n{title}: {format_ratio(statistics.geometric_mean(ratios.values()))} in geometric"
            f" mean of {len(ratios)}; min {format_ratio(ratios[min_key])} ({min_key}),"
            f" max {format_ratio(ratios[max_key])} ({max_key})."
        )
