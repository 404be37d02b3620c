"""The case that `counterfactual` returns."""

from collections.abc import Mapping
from typing import Any

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.evidence import Evidence
from sepset.inference.results.marginals import Marginals
from sepset.model.names import Names
from sepset.support.pickling import Picklable, State


class CounterfactualCase(Picklable, Case):
    """A case on a twin network, whose queries default to the counterfactual world's variables.

    The twin network is simplified by the actual findings, so it is valid only while they hold.

    Args:
        twin_case: The findings on the twin network.
        world: The intervened network. Its variables are the first of the twin network.
        actual_names: The variables of the twin network that have the actual findings.
    """

    __slots__ = ("_actual_names", "_world")

    def __init__(self, twin_case: Case, world: Any, actual_names: frozenset[str]) -> None:
        super().__init__(twin_case.network, twin_case.encoded_evidence)
        self._world, self._actual_names = world, actual_names

    def given(self, findings: Mapping[str, object] | None = None, /, **named: object) -> Case:
        """As `Case.given`, but the actual findings cannot be replaced.

        Args:
            findings: Findings by variable name.
            **named: Further findings, as keywords.

        Returns:
            A new counterfactual case.
        """
        return self._replace_evidence(super().given(findings, **named).encoded_evidence)

    def without(self, *names: Names) -> Case:
        """As `Case.without`, but the actual findings cannot be retracted.

        Args:
            *names: The variables whose findings are removed.

        Returns:
            A new counterfactual case.
        """
        return self._replace_evidence(super().without(*names).encoded_evidence)

    def marginals(self, *names: Names) -> Marginals:
        """As `Case.marginals`. The default is all variables of the counterfactual world.

        Args:
            *names: The variables.

        Returns:
            Each variable's posterior, by name.
        """
        return super().marginals(*(names or [self._world.variables]))

    def mpe(self, *, top: int | None = None) -> Any:
        """As `Case.mpe`, with the actual world and the shared noise summed out.

        Args:
            top: The number of assignments to return.

        Returns:
            The best assignment or, with `top`, a list of the best possible ones in order.
        """
        return super().mpe(top=top)  # type: ignore[arg-type]

    def _list_mpe_indices(self) -> list[int]:
        return [index for index in super()._list_mpe_indices() if index < len(self._world)]

    def _get_state(self) -> State:
        twin_case = Case(self._network, self._evidence)
        return {"twin_case": twin_case, "world": self._world, "actual": sorted(self._actual_names)}

    def _set_state(self, state: State) -> None:
        actual_names = frozenset(state["actual"])
        CounterfactualCase.__init__(self, state["twin_case"], state["world"], actual_names)

    def _replace_evidence(self, evidence: Evidence) -> Case:
        old, new = self.evidence, evidence.to_dict()
        for name in old:
            if name in self._actual_names and new.get(name) != old[name]:
                raise EvidenceError(
                    f"the counterfactual was built for the actual finding on {name}; change it in"
                    " the actual case, and call counterfactual again"
                )
        return type(self)(Case(self._network, evidence), self._world, self._actual_names)


def get_visible_network(case: Case) -> Any:
    """The network whose variables `case.marginals()` lists. They come first in its network."""
    return case._world if isinstance(case, CounterfactualCase) else case.network  # noqa: SLF001


def reject_counterfactual(case: Case) -> Case:
    """`case`, for a query that varies the findings or the parameters of its network."""
    if isinstance(case, CounterfactualCase):
        raise EvidenceError(
            "this query varies findings or parameters, and a counterfactual's twin network is valid"
            " only for those that it was built from; pass a case of the original network"
        )
    return case
