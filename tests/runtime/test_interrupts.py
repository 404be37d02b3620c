"""Ctrl-C reaches the caller as KeyboardInterrupt, whatever the engine is doing."""

import gc
import signal
import threading

import pytest

import sepset
from tests.builders import YES_NO, build_grid, build_network, observe_bottom_row
from tests.engine.test_and_or_search import call_search_kernels

pytestmark = pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")


def assert_interruptible(query, delay):
    gc.collect()  # Python discards a KeyboardInterrupt in the finaliser of another test's garbage
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(delay, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    try:
        with sepset.options(work=1e14), pytest.raises(KeyboardInterrupt):  # noqa: PT012
            timer.start()
            query()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_during_a_run_of_many_minutes(compiled):
    # Compile the kernels first, so that the signal arrives during execution.
    build_grid(7, state_count=8).given(observe_bottom_row(7)).log_likelihood()
    network = build_network([{max(0, i - 22), max(0, i - 1)} - {i} for i in range(20_000)])
    assert_interruptible(network.given(v19999="0").log_likelihood, delay=1.0)


def test_during_branch_and_bound(compiled):
    causes = sepset.Plate("i", 3000, [sepset.Node("Cause", YES_NO, table=[0.1, 0.9])])
    network = sepset.BayesianNetwork([causes, sepset.NoisyOr("Effect", {"Cause": 0.3}, leak=0.01)])
    network.given(Effect="no").mpe(top=2)
    call_search_kernels()
    build_grid(7, state_count=4).given(observe_bottom_row(7)).log_likelihood()
    for attempt in range(10):
        assert_interruptible(network.given(Effect="yes").mpe, delay=0.05 + 0.003 * attempt)
