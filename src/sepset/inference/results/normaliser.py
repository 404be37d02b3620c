"""The partition function that turns the joint of an assignment into its probability."""

from typing import Any

from sepset.engine import api as engine
from sepset.errors import TooLarge
from sepset.runtime.limits import Limits
from sepset.runtime.options import get_limits

_MAX_IMPLICIT_WORK = 2e9  # multiplications that printing or pickling may start: about a second


class Normaliser:
    """The log partition function of a case, computed on demand and shared by its assignments."""

    def __init__(self, case: Any, log_partition: float | None = None) -> None:
        self.case, self._log_partition = case, log_partition
        self._query_limits = get_limits().without_cluster()  # a client may be closed by then
        self._is_expensive = False

    def compute_log_partition(self) -> float:
        """It obeys the current `options` and, where those set no value, the query's."""
        if self._log_partition is None:
            evidence = self.case.encoded_evidence
            try:
                self._log_partition = engine.compute_log_partition(evidence, self._resolve_limits())
            except TooLarge as error:
                prefix = "unlike its log_joint, an assignment's probability needs the likelihood:"
                raise TooLarge(f"{prefix} {error}", error.memory, error.work) from None
        return self._log_partition

    def compute_if_cheap(self) -> float | None:
        if self._log_partition is None and not self._is_expensive:
            limits = self._resolve_limits().without_cluster()
            limits = limits._replace(work=min(limits.work, _MAX_IMPLICIT_WORK))
            log_partition = engine.try_log_partition(self.case.encoded_evidence, limits)
            if log_partition is None:
                self._is_expensive = True
            else:
                self._log_partition = log_partition
        return self._log_partition

    def _resolve_limits(self) -> Limits:
        values = zip(get_limits(), Limits(), self._query_limits, strict=True)
        return Limits._make(old if new == default else new for new, default, old in values)
