"""`explain`, and the `Explanation` that it returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from sepset.errors import EvidenceError, FormatError
from sepset.explanation import figures
from sepset.explanation.continuous import describe_conditioning, find_dependencies
from sepset.explanation.decisions import derive_strategy
from sepset.explanation.document import DerivationStep, Inline, Math, Name, format_probability
from sepset.explanation.elimination import derive_by_elimination
from sepset.explanation.enumeration import derive_by_enumeration
from sepset.explanation.propagation import derive_by_junction_tree
from sepset.explanation.query import LIKELIHOOD, MAP, POSTERIOR, DerivationQuery
from sepset.explanation.renderers.base import Renderer
from sepset.explanation.renderers.html import HtmlRenderer
from sepset.explanation.renderers.latex import LatexRenderer
from sepset.explanation.renderers.markdown import MarkdownRenderer
from sepset.explanation.renderers.terminal import TerminalRenderer
from sepset.inference.case import Case, find_discrete_indices
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.decisions.case import DecisionCase
from sepset.inference.decisions.strategy import Strategy
from sepset.model.names import Names, format_suggestion
from sepset.network.base import Network, ensure_case
from sepset.network.influence_diagram import InfluenceDiagram
from sepset.support import file_io
from sepset.support.formatting import DEFAULT_DIGITS, format_list

_METHOD_TITLES = {
    "elimination": "variable elimination",
    "junction-tree": "junction tree",
    "enumeration": "enumeration",
}
_QUERY_KINDS = (POSTERIOR, LIKELIHOOD, MAP)
_RENDERERS: dict[str, type[Renderer]] = {
    ".txt": TerminalRenderer,
    ".md": MarkdownRenderer,
    ".tex": LatexRenderer,
    ".html": HtmlRenderer,
}


@dataclass(frozen=True, repr=False)
class Explanation:
    """A step-by-step derivation. It prints as text in a terminal and as HTML in a notebook.

    Attributes:
        steps: The steps in order. Each has a `kind`, and `facts` that hold its results.
    """

    title: Inline
    steps: tuple[DerivationStep, ...]
    digits: int
    rows: int

    @property
    def answer(self) -> Any:
        """The last step's result, of the type that the same query on the case returns."""
        return self.steps[-1]["answer"]

    def text(self) -> str:
        """Render the derivation for a terminal.

        Returns:
            Plain Unicode text.
        """
        return self._render_document(TerminalRenderer)

    def markdown(self) -> str:
        """Render the derivation as Markdown.

        Returns:
            Markdown with pipe tables, and formulas as Unicode text.
        """
        return self._render_document(MarkdownRenderer)

    def latex(self) -> str:
        """Render the derivation as LaTeX.

        Returns:
            A complete document. With names outside Latin-1, it needs XeLaTeX or LuaLaTeX.
        """
        return self._render_document(LatexRenderer)

    def html(self) -> str:
        """Render the derivation as HTML, with figures.

        Returns:
            A self-contained page, with no script and no external resource.
        """
        return self._render_document(HtmlRenderer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the derivation to a file.

        Args:
            path: The output file. Its suffix selects the format: .txt, .md, .tex or .html.

        Raises:
            FormatError: The suffix is none of those.
        """
        path = Path(path)
        if path.suffix.lower() not in _RENDERERS:
            raise FormatError(f"{path}: the suffix must be {format_list(_RENDERERS, last='or')}")
        file_io.write_text(path, self._render_document(_RENDERERS[path.suffix.lower()]) + "\n")

    def to_dict(self) -> dict[str, Any]:
        """Convert the steps to JSON types.

        Returns:
            A dict whose "steps" lists each step's "kind" and facts.
        """
        steps = [{"kind": step.kind, **_convert_to_json(step.facts)} for step in self.steps]
        return {"steps": steps}

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return HtmlRenderer(self.digits, self.rows).render_fragment(self.title, self.steps)

    def _render_document(self, renderer: type[Renderer]) -> str:
        return renderer(self.digits, self.rows).render_document(self.title, self.steps)


def explain(
    case: Case | Network | DecisionCase | InfluenceDiagram | Strategy,
    target: Names = (),
    method: str = "elimination",
    *,
    question: str | None = None,
    order: Names | None = None,
    root: Names | None = None,
    digits: int = DEFAULT_DIGITS,
    rows: int = 32,
) -> Explanation:
    """Derive the result of a query step by step, with all of the arithmetic.

    Args:
        case: A case, or a network for a query without evidence. For an influence diagram, its
            case or its strategy, it derives the strategy, and only `digits` and `rows` apply.
        target: Discrete query variables, or one Gaussian.
        method: "elimination" for variable elimination (Zhang and Poole, 1994), "junction-tree" for
            Hugin propagation (Jensen, Lauritzen and Olesen, 1990), or "enumeration".
        question: "posterior" (the default with a target), "likelihood" (the default without), or
            "map" for the marginal MAP of the targets or, without a target, the MPE.
        order: An elimination order, or a prefix of one. Enumeration takes none.
        root: Variables that identify the clique to collect to, for "junction-tree" only.
        digits: The number of significant digits, from 1 to 17.
        rows: The maximum row count of a table that is shown in full.

    Returns:
        The derivation. Its `answer` is the result of the query.

    Raises:
        EvidenceError: An argument is invalid, or a target is observed.
        ImpossibleEvidence: A posterior or MAP is requested on evidence of probability zero.
        TooLarge: The derivation exceeds 200 steps or 500,000 table entries.
    """
    _validate_options(method, order, root, digits, rows)
    if isinstance(case, DecisionCase | InfluenceDiagram | Strategy):
        if target or method != "elimination" or question or order is not None:
            raise EvidenceError(
                "an influence diagram takes no target, method, question or order; to explain a"
                " posterior, pass the .network of its strategy"
            )
        case = case.diagram.given(case.evidence) if isinstance(case, Strategy) else case.given()
        return _explain_strategy(case, digits, rows)
    case = ensure_case(case)
    indices = case.network.variable_index.expand(() if target is None else target)
    is_gaussian = len(indices) == 1 and not case.network.scope[indices[0]].is_discrete
    if is_gaussian and question in (None, POSTERIOR):
        dependencies, steps = find_dependencies(case, indices[0]), list[DerivationStep]()
        if names := dependencies.discrete_names:
            steps += _derive(_build_query(case, names, question), method, order, root)
        steps.append(describe_conditioning(case, dependencies))
        labels = DerivationQuery(case).evidence_labels
        heading = Math(format_probability([Name(dependencies.name)], labels, symbol="p"))
        return Explanation(heading, tuple(steps), digits, rows)
    query = _build_query(case, target, question)
    title: Inline = [query.format_title(), f" by {_METHOD_TITLES[method]}"]
    return Explanation(title, _derive(query, method, order, root), digits, rows)


def _derive(
    query: DerivationQuery, method: str, order: Names | None, root: Names | None
) -> tuple[DerivationStep, ...]:
    # The engine runs first: it raises on impossible evidence, and its MAP result breaks ties.
    tie_break: Mapping[str, str] = {}
    if query.kind == MAP:
        tie_break = query.case.map(query.targets).states
    elif query.kind == POSTERIOR:
        query.case.joint()

    if method == "enumeration":
        steps = derive_by_enumeration(query, tie_break)
    elif method == "elimination":
        steps = derive_by_elimination(query, tie_break, order)
    else:
        steps = derive_by_junction_tree(query, tie_break, order, root)
    return _add_figures(query, steps)


def _explain_strategy(case: DecisionCase, digits: int, rows: int) -> Explanation:
    first, *later = derive_strategy(case)
    first = replace(first, blocks=[*figures.draw_diagram(case), *first.blocks])
    return Explanation("The optimal strategy by backward induction", (first, *later), digits, rows)


def _add_figures(
    query: DerivationQuery, steps: Iterable[DerivationStep]
) -> tuple[DerivationStep, ...]:
    """Start with the network's graph and, for a posterior, end with all marginals."""
    first, *middle, last = steps
    if query.kind == POSTERIOR:
        last = replace(last, blocks=[*last.blocks, *figures.draw_beliefs(query)])
    return replace(first, blocks=[*figures.draw_network(query), *first.blocks]), *middle, last


def _validate_options(method: str, order: object, root: object, digits: int, rows: int) -> None:
    if not isinstance(method, str) or method not in _METHOD_TITLES:
        hint = format_suggestion(method, _METHOD_TITLES, "methods")
        raise EvidenceError(f"there is no method {method!r}{hint}")
    if order is not None and method == "enumeration":
        raise EvidenceError("order does not apply to method 'enumeration'")
    if root is not None and method != "junction-tree":
        raise EvidenceError(f"root requires method 'junction-tree', got {method!r}")
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise EvidenceError(f"digits must be an integer from 1 to 17, got {digits!r}")
    if not isinstance(rows, Integral) or rows < 1:
        raise EvidenceError(f"rows must be a positive integer, got {rows!r}")


def _build_query(case: Case, target: Names | None, question: str | None) -> DerivationQuery:
    indices = find_discrete_indices(case, [() if target is None else target])
    targets = [case.network.variables[index] for index in indices]
    kind = question or (POSTERIOR if targets else LIKELIHOOD)
    if kind not in _QUERY_KINDS:
        hint = format_suggestion(kind, _QUERY_KINDS, "questions")
        raise EvidenceError(f"there is no question {kind!r}{hint}")
    if kind != MAP and bool(targets) != (kind == POSTERIOR):
        raise EvidenceError(f"question {kind!r} {'takes no' if targets else 'needs a'} target")
    query = DerivationQuery(case, kind, targets)
    if observed := [name for name in targets if name in query.hard_evidence]:
        raise EvidenceError(f"target {observed[0]} is observed, so there is nothing to derive")
    if kind == MAP and not targets:
        query.targets = tuple(filter(get_visible_network(case).__contains__, query.unobserved))
        if not query.targets:
            raise EvidenceError("every variable is observed, so there is nothing to maximise")
    return query


def _convert_to_json(value: Any) -> Any:
    """Convert to JSON types, with None for an integer too large for a double."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_convert_to_json(item) for item in value]
    return None if isinstance(value, int) and value > 1e300 else value
