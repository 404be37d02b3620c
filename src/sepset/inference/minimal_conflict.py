"""Finds a minimal set of findings that makes the evidence impossible."""

from sepset.engine import api as engine
from sepset.errors import EvidenceError, ImpossibleEvidence, TooLarge
from sepset.inference.evidence import Evidence
from sepset.inference.evidence_parsing import describe_findings
from sepset.runtime.options import get_limits
from sepset.support.formatting import escape_unprintable, format_list

# Checks times factors: a few seconds. Only a conflict among thousands of findings exhausts it.
_SEARCH_BUDGET = 3e7
_MIN_CHECK_COUNT = 200
_MAX_REFUSAL_COUNT = 3  # of checks that exceed the limits, each of which can take seconds


def build_conflict_error(evidence: Evidence) -> ImpossibleEvidence:
    """The error for impossible evidence, naming a minimal conflict set."""
    search = _ConflictSearch(evidence)
    encoding, candidates = evidence.encoding, evidence.list_variables()
    if encoding.gaussians and not encoding.gaussians.has_point_masses:  # no density is 0
        candidates = [index for index in candidates if encoding.discrete_mask[index]]
    if not candidates or search.is_impossible([]):
        return ImpossibleEvidence("the model gives every assignment a weight of zero")
    findings = evidence.restrict_to(search.find_conflict([], candidates)).to_dict()
    described = escape_unprintable(format_list(describe_findings(findings), max_items=30))
    verdict = "cannot occur" if len(findings) == 1 else "cannot occur together"
    caveat = "" if search.is_minimal else " (and perhaps not even fewer of them)"
    message = f"the evidence is impossible: {described} {verdict}{caveat}"
    return ImpossibleEvidence(message, findings)


class _ConflictSearch:
    """Past its budget or the limits it keeps more findings, so its result always conflicts."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.remaining_checks = _MIN_CHECK_COUNT + _SEARCH_BUDGET / evidence.graph.factor_count
        self.refusal_count, self.is_minimal = 0, True

    def find_conflict(self, background: list[int], candidates: list[int]) -> list[int]:
        """A minimal subset of `candidates` that conflicts with `background`, which is possible.

        QuickXplain (Junker, 2004): k findings out of n take about k log(n / k) checks.
        """
        if len(candidates) == 1:
            return candidates
        if self.remaining_checks <= 0:
            self.is_minimal = False
            return candidates
        first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        if self.is_impossible(background + first):
            return self.find_conflict(background, first)
        from_second = self.find_conflict(background + first, second)
        if self.is_impossible(background + from_second):
            return from_second
        return self.find_conflict(background + from_second, first) + from_second

    def is_impossible(self, indices: list[int]) -> bool:
        self.remaining_checks -= 1
        try:
            if self.refusal_count < _MAX_REFUSAL_COUNT:
                return not engine.is_possible(self.evidence.restrict_to(indices), get_limits())
        except TooLarge:
            self.refusal_count += 1
        except EvidenceError:  # retracting a value can make two ranges dependent
            pass
        self.is_minimal = False
        return False
