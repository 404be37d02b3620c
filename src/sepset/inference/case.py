"""A network with evidence, and the queries that it answers."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, overload

from sepset.engine import api as engine
from sepset.errors import EvidenceError
from sepset.inference.encoding import EncodedNetwork
from sepset.inference.evidence import Evidence, parse_event
from sepset.inference.evidence_parsing import describe_findings, require_discrete
from sepset.inference.map_queries import find_assignments, plan_assignment
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.inference.results.assignment import Assignment
from sepset.inference.results.distributions import Distribution
from sepset.inference.results.marginals import Marginals
from sepset.inference.results.plan_summary import Plan
from sepset.model.factor import check_table_size, make_factor
from sepset.model.names import Names, merge_findings
from sepset.runtime.options import get_limits
from sepset.support.formatting import escape_unprintable, format_list


class Case:
    """A network with findings, as made by `net.given(...)`. It is immutable.

    Wherever `names` are taken, the name of a node in a plate stands for all of its instances.
    Every query raises TooLarge if it exceeds the limits of `sepset.options`.
    """

    __slots__ = ("_evidence", "_network")

    def __init__(self, network: Any, evidence: Evidence) -> None:
        self._network = network
        self._evidence = evidence

    @property
    def network(self) -> Any:
        """The BayesianNetwork or MarkovNetwork that this case was made from."""
        return self._network

    @property
    def evidence(self) -> dict[str, object]:
        """The findings by name: a state, a tuple of states, weights, a number or a range."""
        return self._evidence.to_dict()

    @property
    def encoded_evidence(self) -> Evidence:
        """The findings by index, for use inside the package."""
        return self._evidence

    def given(self, findings: Mapping[str, object] | None = None, /, **named: object) -> "Case":
        """Add findings, which replace any on the same variables.

        Args:
            findings: Findings by variable name, in the forms that `net.given` accepts.
            **named: Further findings, as keywords.

        Returns:
            A new case.

        Raises:
            EvidenceError: A name, state or weight is invalid.
        """
        return Case(self._network, self._evidence.with_findings(merge_findings(findings, named)))

    def without(self, *names: Names) -> "Case":
        """Retract findings.

        Args:
            *names: The variables whose findings are removed.

        Returns:
            A new case.

        Raises:
            EvidenceError: A name is unknown.
        """
        return Case(self._network, self._evidence.without_variables(_expand_names(self, names)))

    def __getitem__(self, name: str) -> Distribution:
        """Compute one variable's posterior, which may cost far less than all marginals.

        Args:
            name: The variable.

        Returns:
            A Distribution, or a Mixture for a Gaussian.

        Raises:
            EvidenceError: `name` is unknown.
            ImpossibleEvidence: The findings have probability zero.
        """
        evidence = self._evidence
        index = evidence.encoding.variable_index.get_index(name)
        if evidence.encoding.gaussians:
            return _load_gaussian_queries().compute_posterior(evidence, index)  # type: ignore[no-any-return]
        return self._compute_marginals([index])[name]

    __iter__ = None  # otherwise Python would iterate by calling __getitem__ with 0, 1, 2...

    def marginals(self, *names: Names) -> Marginals:
        """Compute posterior marginals in one pass.

        Args:
            *names: The variables. The default is all.

        Returns:
            Each variable's posterior, by name.

        Raises:
            EvidenceError: A name is unknown.
            ImpossibleEvidence: The findings have probability zero.
        """
        if not names:
            return self._compute_marginals(None)
        encoding = self._evidence.encoding
        if encoding.gaussians:
            is_one_name = len(names) == 1 and isinstance(names[0], str)
            group = encoding.variable_index.groups.get(names[0]) if is_one_name else None  # type: ignore[arg-type]
            return self._compute_marginals(group.indices if group else _expand_names(self, names))
        indices = _expand_names(self, names)
        return self._compute_marginals(indices).select(
            map(self._network.variables.__getitem__, indices)
        )

    def joint(self, *names: Names) -> Any:
        """Compute the joint posterior of some variables.

        Args:
            *names: The variables.

        Returns:
            A normalised Factor with its axes in the order of `names`. If any is continuous, a
            JointMixture of those that are, with a component for each state of the others.

        Raises:
            EvidenceError: A name is unknown or repeated.
            ImpossibleEvidence: The findings have probability zero.
        """
        evidence, indices = self._evidence, _find_distinct_indices(self, names)
        gaussians = evidence.encoding.gaussians
        if gaussians and any(gaussians.find_node(index) is not None for index in indices):
            return _load_gaussian_queries().compute_joint(evidence, indices)
        scope = [evidence.encoding.variables[index] for index in indices]
        check_table_size(scope)
        joint = engine.compute_joint(evidence, indices, get_limits())
        if joint is None:
            raise build_conflict_error(evidence)
        return make_factor(scope, joint.values, joint.log_values)

    def probability(self, event: Mapping[str, object] | None = None, /, **named: object) -> float:
        """Compute the posterior probability of a conjunction of states.

        Args:
            event: A state or a set of states, or for a Gaussian a range, by variable name.
            **named: Further parts of the event, as keywords.

        Returns:
            P(event | findings).

        Raises:
            EvidenceError: A name or state is invalid.
            ImpossibleEvidence: The findings have probability zero.
        """
        return math.exp(self.log_probability(event, **named))

    def log_probability(
        self, event: Mapping[str, object] | None = None, /, **named: object
    ) -> float:
        """Compute the natural logarithm of `probability`, even where that underflows.

        Args:
            event: A state or a set of states, or for a Gaussian a range, by variable name.
            **named: Further parts of the event, as keywords.

        Returns:
            log P(event | findings).

        Raises:
            EvidenceError: A name or state is invalid.
            ImpossibleEvidence: The findings have probability zero.
        """
        evidence, event = self._evidence, merge_findings(event, named)
        if evidence.encoding.gaussians:
            return _load_gaussian_queries().compute_log_probability(evidence, event)  # type: ignore[no-any-return]
        indicators = parse_event(evidence.encoding, event)
        log_probability = engine.compute_log_probability(evidence, indicators, get_limits())
        if log_probability is None:
            raise build_conflict_error(evidence)
        return log_probability

    def likelihood(self) -> float:
        """Compute the probability of the evidence. See also `log_likelihood`.

        Returns:
            P(findings), which is 0 if they are impossible and a density if a Gaussian is observed.
            For a Markov network, the partition function under the findings.
        """
        return exp_or_infinity(self.log_likelihood())

    def log_likelihood(self) -> float:
        """Compute the natural logarithm of `likelihood`, even where that underflows.

        Returns:
            log P(findings), which is -inf only if they are impossible.
        """
        evidence = self._evidence
        if evidence.encoding.gaussians:
            return _load_gaussian_queries().compute_log_likelihood(evidence)  # type: ignore[no-any-return]
        return engine.compute_log_partition(evidence, get_limits())

    @overload
    def mpe(self) -> Assignment: ...
    @overload
    def mpe(self, *, top: int) -> list[Assignment]: ...
    def mpe(self, *, top: int | None = None) -> Assignment | list[Assignment]:
        """Find the most probable explanation: the best states of all unobserved variables.

        Unobserved Gaussians are integrated out.

        Args:
            top: The number of assignments to return.

        Returns:
            The best assignment or, with `top`, a list of the best possible ones in order.

        Raises:
            EvidenceError: `top` is not an integer from 1 to 1,000,000.
            ImpossibleEvidence: The findings have probability zero.
        """
        return find_assignments(self, self._list_mpe_indices(), top)

    @overload
    def map(self, *names: Names) -> Assignment: ...
    @overload
    def map(self, *names: Names, top: int) -> list[Assignment]: ...
    def map(self, *names: Names, top: int | None = None) -> Assignment | list[Assignment]:
        """Find the marginal MAP assignment: the best states of `names`, with the rest summed out.

        Args:
            *names: The discrete variables to maximise over.
            top: The number of assignments to return.

        Returns:
            The best assignment or, with `top`, a list of the best possible ones in order.

        Raises:
            EvidenceError: `names` is empty or invalid, or `top` is out of range.
            ImpossibleEvidence: The findings have probability zero.
        """
        if not names:
            raise EvidenceError("map needs the variables to maximise; for all of them, use mpe")
        return find_assignments(self, find_discrete_indices(self, names), top)

    def plan(self, *names: Names, query: str = "marginals") -> Plan:
        """Plan a query without eliminating any large table or raising TooLarge.

        Args:
            *names: The variables of `marginals`, by default all, or those of `map`.
            query: "marginals", "mpe" or "map".

        Returns:
            The method that the query would use, and the work, memory and width of elimination.

        Raises:
            EvidenceError: A name or `query` is unknown, or `names` do not suit `query`.
        """
        if query == ("map" if names else "mpe"):
            indices = find_discrete_indices(self, names) if names else self._list_mpe_indices()
            if self._evidence.encoding.gaussians:
                return _load_gaussian_queries().plan_assignment(self._evidence, indices)  # type: ignore[no-any-return]
            return plan_assignment(self._evidence, indices)
        if query != "marginals":
            raise EvidenceError(
                f'query must be "marginals", "mpe" without names or "map" with names, got {query!r}'
            )
        targets = _expand_names(self, names) if names else None
        if self._evidence.encoding.gaussians:
            return _load_gaussian_queries().plan_marginals(self._evidence, targets)  # type: ignore[no-any-return]
        return Plan(*engine.estimate_marginals_cost(self._evidence, targets, get_limits()))

    def to_dict(self) -> dict[str, object]:
        """Convert the evidence to plain data.

        Returns:
            The findings by name, as in `evidence`.
        """
        return self.evidence

    def __repr__(self) -> str:
        findings = format_list(describe_findings(self.evidence)) or "no findings"
        return escape_unprintable(f"<Case: {findings}>")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._network.given, (self.evidence,)

    def _list_mpe_indices(self) -> list[int]:
        evidence = self._evidence
        unobserved = evidence.encoding.discrete_mask & (evidence.observed < 0)
        indices: list[int] = unobserved.nonzero()[0].tolist()
        return indices

    def _compute_marginals(self, indices: Sequence[int] | None) -> Marginals:
        """It may list every variable, but only those of `indices` have meaningful posteriors."""
        evidence = self._evidence
        encoding = evidence.encoding
        if encoding.gaussians:
            return _load_gaussian_queries().compute_marginals(evidence, indices)  # type: ignore[no-any-return]
        marginals = engine.compute_marginals(evidence, indices, get_limits())
        if marginals is None:
            raise build_conflict_error(evidence)
        return Marginals(encoding.state_slices, marginals.values, marginals.log_values)


def make_empty_evidence(encoding: EncodedNetwork) -> Evidence:
    if encoding.gaussians is None:
        return Evidence(encoding, encoding.graph.make_unobserved(), {})
    return _load_gaussian_queries().GaussianEvidence.make_empty(encoding)  # type: ignore[no-any-return]


@functools.cache
def _load_gaussian_queries() -> Any:
    from sepset.inference import gaussian_queries  # not needed at start-up

    return gaussian_queries


def find_discrete_indices(case: Case, names: Sequence[Names]) -> list[int]:
    """The indices of `names`, which must be distinct discrete variables."""
    indices, encoding = _find_distinct_indices(case, names), case.encoded_evidence.encoding
    for index in indices:
        require_discrete(encoding.variables[index])
    return indices


def _find_distinct_indices(case: Case, names: Sequence[Names]) -> list[int]:
    indices, seen = _expand_names(case, names), set()
    for index in indices:
        if index in seen:
            name = case.encoded_evidence.encoding.variable_index.names[index]
            raise EvidenceError(f"{name} is named twice")
        seen.add(index)
    return indices


def _expand_names(case: Case, names: Sequence[Names]) -> list[int]:
    variable_index = case.encoded_evidence.encoding.variable_index
    try:  # the common case: each is the name of one variable
        return [*map(variable_index.indices.__getitem__, names)]  # type: ignore[arg-type]
    except (KeyError, TypeError):
        pass
    return [index for group in names for index in variable_index.expand(group)]


def exp_or_infinity(log_value: float) -> float:
    try:
        return math.exp(log_value)
    except OverflowError:
        return math.inf
