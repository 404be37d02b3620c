"""Competition problems beyond elimination, from the directory `uai-hard` beside the BIF files.

Each is solved in a child process on one thread, and timed after loading. `--only` takes the name
of a problem or of a task.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import sepset
from benchmarks.harness import (
    format_duration,
    print_header,
    print_row,
    print_summary,
    run_with_limits,
    time_call,
)

SOLVER_MODULES = ("goatd", "pyganak", "pytoulbar2")
MEMORY = "6GiB"
TOLERANCE = 1e-4


def load_case(path):
    return sepset.load(f"{path}.gz").given(sepset.load_uai_evidence(f"{path}.evid"))


def solve_with_sepset(path, task, has_extra):
    if not has_extra:
        sys.modules.update(dict.fromkeys(SOLVER_MODULES))
    case = load_case(path)
    names = sepset.load_uai_query(f"{path}.query") if task == "MMAP" else ()
    queries = {
        "PR": case.log_likelihood,
        "MPE": lambda: case.mpe().log_joint,
        "MMAP": lambda: case.map(names).log_joint,
    }
    yield None  # the timeout starts again after loading
    with sepset.options(threads=1, memory=MEMORY):
        yield time_with_repeat(queries[task])


def time_with_repeat(query):
    """A short query runs twice, as the first one after a fork copies the pages that it touches."""
    seconds, value = time_call(query)
    return (time_call(query)[0] if seconds < 0.5 else seconds), value


def solve_with_toulbar2(path):
    from pytoulbar2 import CFN

    with tempfile.TemporaryDirectory() as directory:
        # Under a BAYES header, toulbar2 can return impossible assignments.
        text = gzip.decompress(Path(f"{path}.gz").read_bytes()).replace(b"BAYES", b"MARKOV", 1)
        model_path = Path(directory) / path.name
        model_path.write_bytes(text)
        Path(f"{model_path}.evid").write_bytes(Path(f"{path}.evid").read_bytes())
        runs = []
        while len(runs) < 2 and sum(seconds for seconds, _ in runs) < 0.5:
            problem = CFN()
            problem.Read(str(model_path))
            yield None
            runs.append(time_call(problem.Solve))
    seconds, (states, *_) = runs[-1]
    network = sepset.load(f"{path}.gz")
    findings = {name: str(state) for name, state in zip(network.variables, states, strict=True)}
    yield seconds, network.given(findings).log_likelihood()


def measure(config, generator, *arguments):
    """The seconds and the log value, or None if there is no answer within the timeout."""
    items = run_with_limits(config, generator, *arguments)
    return items[-1] if items and items[-1] and items[-1][0] <= config.timeout else None


def check_value(problem, log_value):
    if "log_value" in problem:
        assert abs(log_value - problem["log_value"]) < TOLERANCE, (problem, log_value)
    assert log_value > problem.get("log_lower_bound", -float("inf")) - TOLERANCE, problem


def warm_up(directory, problems):
    """Load the kernels of every method before forking."""
    sepset.compile_kernels()
    with sepset.options(memory="8MiB", work=1e9):
        for task in ("MPE", "MMAP"):
            for problem in [problem for problem in problems if problem["task"] == task][::5]:
                path = directory / task / f"{problem['name']}.uai"
                case = load_case(path)
                names = sepset.load_uai_query(f"{path}.query") if task == "MMAP" else None
                sepset.approximate_map(case, names, timeout=0.3)


def run_suite(config):
    directory = config.directory.parent / "uai-hard"
    problems = json.loads((directory / "answers.json").read_text())
    warm_up(directory, problems)
    for task in ("MPE", "MMAP", "PR"):
        selected = [
            problem
            for problem in problems
            if problem["task"] == task
            and (config.is_selected(task) or config.is_selected(problem["name"]))
        ]
        if selected:
            run_task(config, directory, task, selected)


def run_task(config, directory, task, problems):
    columns = ["plain", "with solvers", *["toulbar2"] * (task == "MPE")]
    print_header(f"{task} beyond elimination", "problem", *columns)
    times = {column: {} for column in columns}
    for problem in problems:
        path = directory / task / f"{problem['name']}.uai"
        results = [measure(config, solve_with_sepset, path, task, extra) for extra in (False, True)]
        for _, log_value in filter(None, results):
            check_value(problem, log_value)
        if task == "MPE":
            results.append(measure(config, solve_with_toulbar2, path))
        log_values = [log_value for _, log_value in filter(None, results)]
        assert not log_values or max(log_values) - log_values[0] < TOLERANCE, (problem, results)
        for column, result in zip(columns, results, strict=True):
            if result:
                times[column][problem["name"]] = result[0]
        print_row(problem["name"], *(format_duration(r[0]) if r else "no answer" for r in results))
    print_row(f"solved of {len(problems)}", *map(len, times.values()))

    for column in columns[:2] if task == "MPE" else ():
        ours, peer = times[column], times["toulbar2"]
        ratios = {
            name: peer.get(name, config.timeout) / ours.get(name, config.timeout)
            for name in ours | peer
        }
        print_summary(f"MPE against toulbar2, {column}", ratios)
