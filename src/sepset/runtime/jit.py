"""Declares kernels, and chooses between their Python and compiled forms.

An entry kernel is called from Python, and the kernels that it calls are compiled into it. They run
as Python until the time spent justifies loading Numba. If the cache is cold then, they go on doing
so while another process fills it.
"""

import functools
import importlib
import math
import os
import sys
import threading
import time
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from sepset.runtime import kernel_cache, kernel_compiler
from sepset.runtime.kernel_compiler import Callee
from sepset.runtime.limits import Limits
from sepset.runtime.options import get_limits
from sepset.runtime.subprocesses import can_start_python, make_python_environment

Function = TypeVar("Function", bound=Callable[..., Any])

_NUMBA_LOAD_SECONDS = 1.0  # to import Numba and read the cache
_COMPILE_SECONDS = 40.0  # for the kernels of a typical job
_BACKGROUND_TIMEOUT = 5 * _COMPILE_SECONDS  # of interpreted time
_CACHE_POLL_INTERVAL = 1.0
IS_JIT_ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0").strip() in ("", "0")

interprets_loops = False  # set by tests, so that NumPy checks the indices of the compiled source

_entry_kernels: list[Callable[..., Any]] = []
_compiled: dict[Callable[..., Any], Callable[..., Any]] = {}
_interpreted_seconds = 0.0
_last_poll_time = -math.inf
_has_switched = False  # to the compiled forms, for the rest of the process


def kernel(
    *,
    allocates: bool = False,
    reorders_sums: bool = False,
    inline: bool = False,
    vectorised: Callable[..., Any] | None = None,
) -> Callable[[Function], Function]:
    """Mark a function that compiled code may call. It stays a plain Python function.

    `allocates` enables Numba's reference counting, which creating or returning an array requires.
    `reorders_sums` lets loops vectorise, and is safe only where every value is finite.
    `vectorised` has the same contract and uses whole-array operations. Python calls it instead.
    """

    def register(function: Function) -> Function:
        flags = {"reassoc", "contract", "nsz"} if reorders_sums else False
        settings = {"_nrt": allocates, "fastmath": flags, "forceinline": inline}
        python_form = function if vectorised is None else _select_form(function, vectorised)
        kernel_compiler.pending_callees.append(Callee(python_form, function, settings))
        return python_form

    return register


def _select_form(loops: Function, vectorised: Callable[..., Any]) -> Function:
    @functools.wraps(loops)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return (loops if interprets_loops else vectorised)(*arguments, **keywords)

    return typing.cast(Function, call)


def entry_kernel(function: Function) -> Function:
    """Register a kernel that Python calls. Its parameter annotations are its compiled signature.

    A parameter is a bool, int, float, IntEnum, an alias from `array_types`, or a tuple or
    NamedTuple of these other than IntEnum. Compiled code receives an IntEnum as an int and a
    NamedTuple as a plain tuple, which the kernel rebuilds if it reads fields by name.
    The result must contain no NamedTuple or enum: Numba builds those by running Python code, and
    does not check for a KeyboardInterrupt raised there.
    """
    _entry_kernels.append(function)
    return function


@functools.cache
def list_entry_kernels() -> list[Callable[..., Any]]:
    """Import every module of sepset that defines an entry kernel, and return the kernels."""
    root = Path(__file__).parents[1]
    for path in root.rglob("*.py"):
        if b"\n@entry_kernel" in path.read_bytes():
            importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
    return sorted(_entry_kernels, key=lambda function: (function.__module__, function.__name__))


def select_kernel(function: Function, interpreted_seconds: float) -> Function:
    """Return the entry kernel, compiled or not, for a call of this duration when interpreted."""
    global _interpreted_seconds
    limits = get_limits()
    if should_compile(limits, interpreted_seconds):
        return get_compiled(function)
    if limits.compiled is None:
        _interpreted_seconds += interpreted_seconds
    return function


def should_compile(limits: Limits, interpreted_seconds: float) -> bool:
    """Whether a job of this duration when interpreted should use the compiled kernels."""
    global _has_switched
    if limits.compiled is not None:
        return limits.compiled and IS_JIT_ENABLED
    if not _has_switched and IS_JIT_ENABLED and _is_time_to_switch(interpreted_seconds):
        _has_switched = True
    return _has_switched


def get_compiled(function: Function) -> Function:
    """Return the compiled entry kernel. If it is not loaded yet, its first call loads it."""
    return _compiled.get(function) or functools.partial(_load_and_call, function)  # type: ignore[return-value]


def call_interruptibly(function: Callable[..., Any], *arguments: Any) -> Any:
    """Run an uninterruptible call on a daemon thread, so that KeyboardInterrupt is not delayed."""
    from concurrent.futures import Future, wait

    future: Future[Any] = Future()

    def run_call() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run_call, name="sepset", daemon=True).start()
    while not future.done():
        wait([future], timeout=0.2)  # on Windows, a wait without a timeout is uninterruptible
    return future.result()


def _is_time_to_switch(job_seconds: float) -> bool:
    global _last_poll_time
    total_seconds = _interpreted_seconds + job_seconds
    if total_seconds <= _NUMBA_LOAD_SECONDS and not _compiled:
        return False
    if time.monotonic() - _last_poll_time > _CACHE_POLL_INTERVAL:
        if kernel_compiler.are_cached(list_entry_kernels()):
            return True
        _last_poll_time = time.monotonic()
    timeout = _BACKGROUND_TIMEOUT if _start_background_compilation() else _COMPILE_SECONDS
    return job_seconds > _COMPILE_SECONDS or total_seconds > timeout


@functools.cache
def _start_background_compilation() -> bool:
    """Start a detached process that fills the cache and may outlive this one, if possible."""
    import subprocess

    directory = kernel_cache.get_writable_directory()
    if directory is None or not can_start_python():
        return False
    try:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sepset.runtime.precompilation"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=make_python_environment(),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError:
        return False
    threading.Thread(target=process.wait, name="sepset", daemon=True).start()  # reaps it
    return True


def _load_and_call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    import inspect

    # Arguments that differ from the registered types, such as read-only arrays, need their own
    # specialisation, and compiling the registered one first would double the wait.
    positional = inspect.signature(function).bind(*arguments, **keywords).args
    _compiled[function] = kernel_compiler.load_kernel(function, positional)
    return _compiled[function](*positional)
