"""Runs a function of `worker.py` in a child process that obeys the limits and Ctrl-C.

The solvers are native code that cannot be interrupted, bounded in memory, or survived if it aborts.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any, NamedTuple

from sepset.engine.external import worker
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.limits import Limits
from sepset.runtime.subprocesses import can_start_python, make_python_environment

WORK_PER_CPU_SECOND = 3e9  # so that the default work limit allows about a minute
MIN_CPU_SECONDS, MIN_MEMORY = 0.5, 2**27  # below these, no solver is started

_MAX_CPU_SECONDS = 1e8  # an interval timer cannot be infinite
_POLL_SECONDS = 0.02


class Reply(NamedTuple):
    """What a child process returned, and its CPU time in units of work."""

    result: Any
    work: float


def can_run(module: str, limits: Limits, work: float) -> bool:
    """Whether the solver in `module` is installed, and the limits leave it a chance."""
    return (
        work >= MIN_CPU_SECONDS * WORK_PER_CPU_SECOND
        and limits.allows_memory(MIN_MEMORY)
        and sys.platform != "win32"
        and can_start_python()
        and find_spec(module) is not None
    )


def run_in_child(
    function: Callable[..., Any], arguments: tuple[Any, ...], max_memory: float, max_work: float
) -> Reply | None:
    """Call `function`. None means that it exceeded a limit or failed."""
    import psutil

    cpu_seconds = min(max_work / WORK_PER_CPU_SECOND, _MAX_CPU_SECONDS)
    if cpu_seconds <= 0:
        return None
    with tempfile.TemporaryFile() as request:
        pickle.dump((function.__name__, arguments, cpu_seconds), request)
        request.seek(0)
        process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=request,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=make_python_environment(),
            start_new_session=True,  # Ctrl-C reaches this process alone, which kills the child
        )
    with process:
        try:
            monitor = psutil.Process(process.pid)
            while monitor.memory_info().rss <= max_memory:
                raise_if_cancelled()
                with suppress(subprocess.TimeoutExpired):
                    output, _ = process.communicate(timeout=_POLL_SECONDS)
                    break
            else:
                return None
        except psutil.NoSuchProcess:  # on macOS, a process that has just exited
            output, _ = process.communicate()
        finally:
            process.kill()
    if process.returncode != 0:
        return None
    result, used_seconds = json.loads(output)
    return Reply(result, used_seconds * WORK_PER_CPU_SECOND)
