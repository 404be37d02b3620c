"""The resources that one job may use."""

from typing import NamedTuple

from sepset.errors import TooLarge
from sepset.runtime import hardware
from sepset.support.formatting import format_bytes, format_count

DEFAULT_WORK = 2e11  # multiplications: a few minutes on one core
INTRACTABLE_WORK = 1e30  # above this, costs are lower bounds
ALWAYS_AVAILABLE_BYTES = 2**24  # allowed by default without querying the system
DEFAULT_MEMORY_FRACTION = 0.5

_MAX_SUGGESTED_WORK = 1e16  # days on one core
_MAX_SUGGESTED_MEMORY = 2.0**42
_GPU_MEMORY_FRACTION = 0.45  # a matrix product packs a copy of each operand


class Limits(NamedTuple):
    """The values of `sepset.options`. None is a default that depends on the machine or the job."""

    memory: float | None = None
    work: float = DEFAULT_WORK
    threads: int | None = None
    compiled: bool | None = None
    cluster: object = None
    gpu: bool = False
    cluster_threads: int = 0  # set, with `memory`, by `cluster.resolve_cluster_limits`

    @property
    def max_memory(self) -> float:
        """In bytes, with the default resolved."""
        limit = self.memory or DEFAULT_MEMORY_FRACTION * hardware.get_usable_memory()
        if self.uses_local_gpu:
            return min(limit, _GPU_MEMORY_FRACTION * hardware.get_gpu_memory())
        return limit

    @property
    def thread_count(self) -> int:
        return self.threads or hardware.count_usable_cores()

    @property
    def uses_local_gpu(self) -> bool:
        return self.gpu and self.cluster is None

    def without_cluster(self) -> "Limits":
        """The limits of work on this machine. Under a cluster, `gpu` refers to the workers."""
        return self._replace(cluster=None, cluster_threads=0, gpu=self.uses_local_gpu)

    def for_one_task(self) -> "Limits":
        """The limits of a task that runs beside others, on a thread or a cluster's worker."""
        return self._replace(cluster=None, cluster_threads=0, threads=1)

    def allows_memory(self, memory: float) -> bool:
        is_trivial = self.memory is None and memory <= ALWAYS_AVAILABLE_BYTES
        return is_trivial or memory <= self.max_memory

    def allows(self, memory: float, work: float) -> bool:
        return work <= self.work and work < INTRACTABLE_WORK and self.allows_memory(memory)

    def check(self, memory: float, work: float, approximation: str = "") -> None:
        """Raise TooLarge, with the ways to proceed, if the job exceeds a limit.

        `approximation` names the public function that can approximate the job, if there is one.
        """
        if self.allows(memory, work):
            return
        if work > max(self.work, _MAX_SUGGESTED_WORK) or work >= INTRACTABLE_WORK:
            amount = f"more than {INTRACTABLE_WORK:.0e}" if work >= INTRACTABLE_WORK else None
            cause = (
                f"this job needs {amount or format_count(work)} multiplications, which no machine"
                " can do in a reasonable time."
            )
        elif memory > _MAX_SUGGESTED_MEMORY and not self.allows_memory(memory):
            cause = f"this job needs more than {format_bytes(_MAX_SUGGESTED_MEMORY)} of memory."
        else:
            cause = self._describe_excess(memory, work)
        advice = "Observing more variables, or querying fewer, may make it smaller."
        raise TooLarge(f"{cause} {advice}{suggest_approximation(approximation)}", memory, work)

    def _describe_excess(self, memory: float, work: float) -> str:
        exceeded, keywords, flags = [], [], []
        if not self.allows_memory(memory):
            required = format_bytes(1.01 * memory).replace(" ", "")
            owner = " of each cluster thread" if self.cluster_threads else ""
            exceeded.append(f"the memory limit{owner} is {format_bytes(self.max_memory)}")
            keywords.append(f'memory="{required}"')
            flags.append(f"--memory {required}")
        if work > self.work:
            exceeded.append(f"the work limit is {format_count(self.work)}")
            keywords.append(f"work={1.01 * work:.3g}")
            flags.append(f"--work {1.01 * work:.3g}")
        return (
            f"this job needs {format_bytes(memory)} of memory and {format_count(work)}"
            f" multiplications, but {' and '.join(exceeded)}. To allow it, use"
            f" sepset.options({', '.join(keywords)}), or {' '.join(flags)} on the command line."
        )


def suggest_approximation(function_name: str) -> str:
    """The last sentence of a TooLarge message, or nothing if `function_name` is empty."""
    return function_name and (
        f" For an approximate answer with bounds, use sepset.{function_name}(case), or --timeout"
        " on the command line."
    )
