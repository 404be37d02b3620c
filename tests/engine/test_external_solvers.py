"""Ganak and toulbar2, against enumeration, and the limits of their child processes."""

import itertools
import math
import threading
import time

import numpy as np
import psutil
import pytest

import sepset
from sepset.engine.external import ganak, process, toulbar2, worker
from sepset.engine.kernels.records import Task
from sepset.engine.solver import run_query
from sepset.runtime import cancellation
from sepset.runtime.limits import Limits

pytest.importorskip("pyganak")
pytest.importorskip("pytoulbar2")


def build_random_model(seed, variable_count=5, log_range=2.0):
    """A Markov network with zeros and repeated values, and its unnormalised log joint."""
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 4, variable_count)
    variables = [sepset.Variable(f"v{index}", range(size)) for index, size in enumerate(sizes)]
    factors, log_joint = [], np.zeros(sizes)
    scopes = [[index] for index in range(variable_count)]
    scopes += [sorted(random.choice(variable_count, size, False)) for size in (2, 2, 3, 3, 4)]
    for scope in scopes:
        levels = [-np.inf if len(scope) > 1 else 0, 0, *random.uniform(-log_range, log_range, 3)]
        log_table = random.choice(levels, sizes[scope])
        factors.append(sepset.Factor([variables[index] for index in scope], np.exp(log_table)))
        log_joint += np.expand_dims(log_table, [*{*range(variable_count)} - {*scope}])
    return sepset.MarkovNetwork(factors), log_joint


def build_implication_clique(size, weights):
    """Every variable implies all later ones: a complete graph with `size + 1` possible cases."""
    variables = [sepset.Variable(f"v{index}", ["no", "yes"]) for index in range(size)]
    factors = [sepset.Factor([variable], weights) for variable in variables]
    pairs = itertools.combinations(variables, 2)
    return sepset.MarkovNetwork(factors + [sepset.Factor(pair, [[1, 1], [0, 1]]) for pair in pairs])


def build_pigeonhole_clauses(hole_count):
    """An unsatisfiable formula that takes exponential time to refute."""
    pigeons = np.arange(1, 1 + (hole_count + 1) * hole_count).reshape(-1, hole_count)
    pairs = (itertools.combinations(column, 2) for column in (-pigeons).T.tolist())
    return pigeons.size, [*pigeons.tolist(), *map(list, itertools.chain(*pairs))], {}, [0]


@pytest.mark.parametrize(("seed", "log_range"), [(0, 2), (1, 2), (2, 2), (3, 300), (4, 300)])
def test_counts_equal_enumeration(seed, log_range):
    network, log_joint = build_random_model(seed, log_range=log_range)
    evidence = network.given(v0=0).encoded_evidence
    output = np.zeros(evidence.graph.state_count)
    outcome = ganak.run_counts(evidence.make_marginals_query([0, 3], Limits()), output)

    log_marginal = np.logaddexp.reduce(
        np.moveaxis(log_joint[0], 2, -1).reshape(-1, log_joint.shape[3])
    )
    log_marginal -= np.logaddexp.reduce(log_marginal)
    written = output[evidence.graph.get_state_slice(3)]
    assert np.where(written < 0, np.exp(written), written) == pytest.approx(np.exp(log_marginal))
    assert outcome.has_log_entries == (written < 0).any()
    assert output[0] == 1


@pytest.mark.parametrize("findings", [{"either": "no"}, {"tub": "yes", "smoke": "no"}])
def test_counts_of_observed_determined_and_barren_targets_equal_elimination(findings):
    evidence = sepset.example("asia").given(findings).encoded_evidence
    query = evidence.make_marginals_query(None, Limits())
    counted, eliminated = np.zeros((2, evidence.graph.state_count))
    assert ganak.run_counts(query, counted) is not None
    run_query(query, eliminated)
    assert counted == pytest.approx(eliminated, abs=1e-12)


@pytest.mark.parametrize("weights", [(1, 1), (0.5, 2), (1e-30, 1e30)])
def test_a_deterministic_model_beyond_elimination_is_counted(weights, compiled):
    size = 50
    case = build_implication_clique(size, weights).given()
    log_no, log_yes = map(math.log, weights)
    log_cases = np.array([count * log_no + (size - count) * log_yes for count in range(size + 1)])
    log_partition = np.logaddexp.reduce(log_cases)
    assert case.log_likelihood() == pytest.approx(log_partition, abs=1e-9)
    expected = np.logaddexp.reduce(log_cases[21:]) - log_partition
    assert case["v20"].log_array[0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_a_count_outside_the_range_of_doubles_is_rescaled(weight):
    weights = {literal: weight for variable in range(1, 7) for literal in (variable, -variable)}
    counts = worker.count_models(6, [[1, 2], [3]], weights, [0, -3])
    assert counts == [pytest.approx(math.log(24) + 6 * math.log(weight)), -math.inf]


@pytest.mark.parametrize("seed", range(6))
def test_toulbar2_finds_the_maximum(seed):
    network, log_joint = build_random_model(seed, log_range=10.0 ** (seed - 4))
    evidence = network.given(v1=1).encoded_evidence
    log_joint[:, evidence.observed[1] != np.arange(log_joint.shape[1])] = -np.inf
    worst = np.unravel_index(
        np.where(log_joint > -np.inf, log_joint, np.inf).argmin(), log_joint.shape
    )
    incumbent = np.array(worst) if seed % 2 else None
    states = toulbar2.solve_mpe(evidence.make_query(Task.MAP, Limits(), None), 1e11, incumbent)
    assert log_joint[tuple(states[: log_joint.ndim])] == pytest.approx(log_joint.max(), abs=1e-12)


@pytest.mark.parametrize(("memory", "seconds"), [(2**30, 0.2), (2**20, 1000)])
def test_a_child_stops_at_either_limit(memory, seconds):
    work = seconds * process.WORK_PER_CPU_SECOND
    assert not process.run_in_child(worker.count_models, build_pigeonhole_clauses(30), memory, work)


def test_cancellation_kills_the_child():
    event, raised = threading.Event(), []

    def count():
        cancellation.cancel_on(event)
        with pytest.raises(cancellation.Cancelled) as error:
            process.run_in_child(worker.count_models, build_pigeonhole_clauses(30), 2**30, 1e12)
        raised.append(error)

    earlier_children = set(psutil.Process().children())
    thread = threading.Thread(target=count)
    thread.start()
    while not (children := set(psutil.Process().children()) - earlier_children):
        time.sleep(0.01)
    event.set()
    thread.join()
    assert raised
    assert not any(child.is_running() for child in children)


def test_too_large_points_to_approximation_and_suggests_no_absurd_limit(compiled):
    case = build_implication_clique(70, (1, 1)).given()
    with sepset.options(work=1e6), pytest.raises(sepset.TooLarge) as error:
        case.log_likelihood()
    assert "sepset.approximate(case)" in str(error.value)
    assert "options" not in str(error.value)
    assert "EiB" not in str(error.value)
