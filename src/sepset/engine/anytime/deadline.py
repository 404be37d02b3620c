"""Runs an anytime computation until a timeout or Ctrl-C, and tracks the share that is spent."""

import contextvars
import copy
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from sepset.errors import TooLarge
from sepset.runtime.cancellation import Cancelled, cancel_on, raise_if_cancelled
from sepset.runtime.limits import DEFAULT_WORK, Limits
from sepset.runtime.options import use_limits

Item = TypeVar("Item")

MIN_LOADING_TIMEOUT = 2.5  # from which it pays to load the compiled kernels first
WORK_PER_SECOND = 3e9  # multiplications of exact inference, if all goes well

_MAX_UNCOMPILED_TIMEOUT = 1.6
_POLL_SECONDS = 0.05  # on Windows, a wait without a timeout is uninterruptible
_STOP_SECONDS = 0.02  # for the thread to notice its cancellation

_is_first_run = True


class Budget:
    """A timeout that starts now, and the work limit unless that is the default."""

    def __init__(self, timeout: float, limits: Limits) -> None:
        self.timeout, self.start_time = timeout, time.monotonic()
        self.max_work = math.inf if limits.work == DEFAULT_WORK else limits.work
        self.work = 0.0  # callers add what they spend, in multiplications

    @property
    def elapsed_seconds(self) -> float:
        return time.monotonic() - self.start_time

    @property
    def remaining_seconds(self) -> float:
        return max(self.timeout - self.elapsed_seconds, 0.0)

    @property
    def spent_fraction(self) -> float:
        return max(self.elapsed_seconds / self.timeout, self.work / self.max_work)

    def split_remainder(self) -> "Budget":
        """What is left, as a budget of its own."""
        remainder = copy.copy(self)
        remainder.timeout = max(self.remaining_seconds, _STOP_SECONDS)
        remainder.max_work, remainder.work = max(self.max_work - self.work, 1.0), 0.0
        remainder.start_time = time.monotonic()
        return remainder

    def count_work_until(self, fraction: float) -> float:
        """The most work that exact inference could do before `fraction` of the timeout."""
        seconds = fraction * self.timeout - self.elapsed_seconds
        return max(min(WORK_PER_SECOND * seconds, self.max_work), 1.0)

    def call_until(
        self, fraction: float, function: Callable[[Limits], Item], limits: Limits
    ) -> Item | None:
        """The result of exact inference, or None if it cannot end by `fraction` of the timeout."""

        def call_function() -> Item:
            cancel_on(_Deadline(self.start_time + fraction * self.timeout))
            return function(limits._replace(work=self.count_work_until(fraction)))

        try:
            return contextvars.copy_context().run(call_function)
        except (Cancelled, TooLarge):
            raise_if_cancelled()
            return None


class Outcome(NamedTuple, Generic[Item]):
    """The last item of an anytime computation."""

    item: Item | None  # None if there was no time for the first
    was_interrupted: bool


def run_until_timeout(items: Iterator[Item], timeout: float) -> Outcome[Item]:
    """Consume `items` until they end, `timeout` seconds pass, or KeyboardInterrupt is raised.

    They run on a daemon thread, so that no long kernel or compilation can delay the return. The
    thread is then cancelled. An item must not change once it is yielded.
    """
    end_time = time.monotonic() + timeout
    cancellation, completion = threading.Event(), threading.Event()
    latest: list[Item | None] = [None]
    errors: list[BaseException] = []

    def consume_items() -> None:
        cancel_on(cancellation)
        try:
            for latest[0] in items:
                raise_if_cancelled()
        except Cancelled:
            pass
        except BaseException as error:
            errors.append(error)
        finally:
            completion.set()

    run, was_interrupted = contextvars.copy_context().run, False
    try:
        threading.Thread(target=run, args=[consume_items], name="sepset", daemon=True).start()
        while not completion.is_set() and (seconds := end_time - time.monotonic()) > 0:
            completion.wait(min(seconds, _POLL_SECONDS))
    except KeyboardInterrupt:
        was_interrupted = True
    finally:
        cancellation.set()
    completion.wait(_STOP_SECONDS)
    raise_if_cancelled()
    if errors:
        raise errors[0]
    return Outcome(latest[0], was_interrupted)


def select_limits(budget: Budget, limits: Limits) -> Limits:
    """A process's first run stays uncompiled if loading Numba would take most of its timeout."""
    global _is_first_run
    is_first_run, _is_first_run = _is_first_run, False
    if is_first_run and budget.timeout < _MAX_UNCOMPILED_TIMEOUT and _may_load_numba(limits):
        return limits._replace(compiled=False)
    return limits


def start_uncompiled(
    items: Iterator[Item], is_useful: Callable[[Item], bool], budget: Budget, limits: Limits
) -> Iterator[Item]:
    """Yield `items`. If loading Numba could use up the timeout, it waits for a useful one."""
    if budget.timeout < MIN_LOADING_TIMEOUT and (
        limits.compiled is False or _may_load_numba(limits)
    ):
        while True:
            with use_limits(limits._replace(compiled=False)):
                item = next(items, None)
            if item is None:
                return
            yield item
            if limits.compiled is None and is_useful(item):
                break
    yield from items


def _may_load_numba(limits: Limits) -> bool:
    return limits.compiled is None and "numba" not in sys.modules


class _Deadline(threading.Event):
    """An event that reads as set after a time."""

    def __init__(self, end_time: float) -> None:
        super().__init__()
        self._end_time = end_time

    def is_set(self) -> bool:
        return time.monotonic() >= self._end_time
