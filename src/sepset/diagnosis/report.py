"""Evidence impact, value of information and sensitivity analysis as one text or HTML report."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from sepset.diagnosis.evidence_impact import Reasons, why
from sepset.diagnosis.mutual_information import NextTests, next_test
from sepset.diagnosis.rankings import Ranking, validate_top
from sepset.diagnosis.sensitivity import Sensitivity, sensitivity
from sepset.diagnosis.subnetwork import MAX_DRAWN_VARIABLES, select_subnetwork
from sepset.errors import FormatError, TooLarge
from sepset.inference.case import Case
from sepset.inference.evidence_parsing import describe_findings
from sepset.model.names import Names
from sepset.network.base import Network
from sepset.network.bayesian import BayesianNetwork
from sepset.pictures.beliefs import build_belief_scene
from sepset.pictures.page import render_page, try_render_figure, wrap_with_styles
from sepset.support import file_io
from sepset.support.formatting import escape_unprintable, format_list

_HINT = "; to see more, raise top= or --top"
_MAX_DRAWN_FINDINGS, _MAX_DRAWN_TESTS = 10, 3
_SECTION_CAPTIONS = {
    "Why": "Each finding is left out in turn. Its effect is what it adds to the probability, and"
    " its weight what it adds to the log odds. A positive conflict means that the other findings"
    " make it less likely.",
    "What to test next": "A test's bits are the entropy that it is expected to remove.",
    "Which numbers matter": "As an entry varies, the rest of its row is rescaled in proportion."
    " The last column says where another state becomes the most probable.",
}
_GAUSSIAN_CAPTIONS = {
    "Why": "Each finding is left out in turn. Its effects are what it adds to the mean and to the"
    " sd. A positive conflict means that the other findings make it less likely.",
    "What to test next": "A test's bits are its mutual information with the target. For a normal"
    " target, each bit halves the sd.",
}


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The result of `diagnose`.

    Each ranking shows its first `top` rows. If `sensitivity` is None, `omission` says why.
    """

    case: Case
    reasons: Reasons
    tests: NextTests
    sensitivity: Sensitivity | None
    omission: str | None
    top: int

    def html(self) -> str:
        """Render the report as HTML.

        Returns:
            A self-contained document.
        """
        return render_page(self._format_title(), self._repr_html_())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report to a file.

        Args:
            path: The file, whose suffix selects the format: .html or .txt.

        Raises:
            FormatError: `path` has another suffix.
        """
        path = Path(path)
        if path.suffix.lower() not in (".html", ".txt"):
            raise FormatError(f"{path}: the suffix must be .html or .txt")
        text = self.html() if path.suffix.lower() == ".html" else repr(self)
        file_io.write_text(path, text + "\n")

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to plain data.

        Returns:
            A JSON-compatible dict.
        """
        derivatives = self.sensitivity
        return {
            "why": self.reasons.to_dict(self.top),
            "next_test": self.tests.to_dict(self.top),
            "sensitivity": None if derivatives is None else derivatives.to_dict(self.top),
            "omission": self.omission,
        }

    def __repr__(self) -> str:
        parts = [str(self.reasons.posterior)]
        for heading, ranking in self._iter_sections():
            parts += [f"{heading}\n{'-' * len(heading)}", ranking.format_text(self.top, _HINT)]
        return "\n\n".join(filter(None, [*parts, self.omission]))

    def _repr_html_(self) -> str:
        findings = format_list(describe_findings(self.case.evidence), max_items=50) or "none"
        captions = _GAUSSIAN_CAPTIONS if self.reasons.state is None else _SECTION_CAPTIONS
        parts = [
            f"<h1>{escape(self._format_title())}</h1>",
            f"<p>Findings: {escape(escape_unprintable(findings))}.</p>",
            f'<div class="data-table">{self.reasons.posterior._repr_html_()}</div>',
            self._render_network(),
        ]
        for heading, ranking in self._iter_sections():
            table = ranking.build_truncated_table(self.top, hint="")
            summary = escape(escape_unprintable(" ".join(ranking.format_summary())))
            parts += [f"<h2>{heading}</h2>", f"<p>{summary}</p>"]
            if table.rows:
                parts += [
                    f'<div class="data-table">{table.to_html()}</div>',
                    f"<p>{captions[heading]}</p>",
                ]
        if self.sensitivity is not None:
            parts.append(f"<figure>{self.sensitivity.build_tornado(self.top).svg()}</figure>")
        if self.omission:
            parts.append(f"<p>{escape(self.omission)}</p>")
        return wrap_with_styles("\n".join(parts))

    def _format_title(self) -> str:
        network = self.case.network.name
        return escape_unprintable(
            f"A diagnosis of {self.reasons.target}" + f" in {network}" * bool(network)
        )

    def _iter_sections(self) -> Iterator[tuple[str, Ranking[Any]]]:
        rankings = (self.reasons, self.tests, self.sensitivity)
        return (
            (heading, ranking)
            for heading, ranking in zip(_SECTION_CAPTIONS, rankings, strict=True)
            if ranking is not None
        )

    def _render_network(self) -> str:
        case, target = self.case, self.reasons.target
        if len(case.network) <= MAX_DRAWN_VARIABLES:
            return try_render_figure(lambda: build_belief_scene(case, [target]))
        findings = [row.variable for row in self.reasons[:_MAX_DRAWN_FINDINGS] if row.relevant]
        tests = [row.variable for row in self.tests[:_MAX_DRAWN_TESTS] if row.information]
        drawn = select_subnetwork(case, target, [*findings, *tests])
        figure = try_render_figure(lambda: build_belief_scene(case, [target], drawn))
        return figure and (
            f"{figure}<p>These {len(drawn)} of the {len(case.network):,} variables lead from the"
            " target to the strongest findings and the best tests.</p>"
        )


def diagnose(
    case: Case | Network,
    target: str,
    /,
    state: object = None,
    *,
    costs: Mapping[str, float] | None = None,
    among: Names | None = None,
    top: int = 10,
) -> Diagnosis:
    """Run `why`, `next_test` and `sensitivity` for one target.

    Args:
        case: A case, or a network without evidence.
        target: An unobserved variable.
        state: As for `why`.
        costs: As for `next_test`.
        among: As for `next_test`.
        top: The number of rows that each ranking shows.

    Returns:
        The report. It omits the sensitivity analysis for a Markov network, for a Gaussian target
        and past the limits.

    Raises:
        EvidenceError: `target` is unknown or observed, or an option is invalid.
        ImpossibleEvidence: The evidence has probability zero.
        TooLarge: `why` or `next_test` exceeds the limits.
    """
    validate_top(top)
    reasons = why(case, target, state)
    case = case.given()
    tests = next_test(case, target, costs=costs, among=among)
    derivatives, reason = None, "a Markov network has no CPTs."
    if reasons.state is None:
        reason = f"it differentiates the probability of a state, and {target} is continuous."
    elif isinstance(case.network, BayesianNetwork):
        try:
            derivatives = sensitivity(case, {target: reasons.state})
        except TooLarge as error:  # gradients may cost far more than marginals
            reason = str(error)
    omission = f"The sensitivity is left out: {reason}" if derivatives is None else None
    return Diagnosis(case, reasons, tests, derivatives, omission, top)
