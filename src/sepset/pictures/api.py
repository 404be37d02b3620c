"""The public `draw` function."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sepset.errors import EvidenceError
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.results.marginals import Marginals
from sepset.model.names import format_suggestion
from sepset.network.base import Network
from sepset.network.bayesian import BayesianNetwork
from sepset.network.equivalence import EquivalenceClass
from sepset.network.influence_diagram import InfluenceDiagram
from sepset.network.separation import Blanket, Separation
from sepset.pictures.beliefs import build_belief_scene
from sepset.pictures.cliques import (
    build_junction_tree_scene,
    build_moral_scene,
    build_triangulated_scene,
)
from sepset.pictures.independence import (
    build_blanket_scene,
    build_highlighted_scene,
    build_separation_scene,
)
from sepset.pictures.picture import GraphPicture, Picture
from sepset.pictures.scene import Scene
from sepset.pictures.structures import (
    add_arc_strengths,
    build_equivalence_scene,
    build_equivalence_view_scene,
)
from sepset.pictures.templates import build_graph_scene
from sepset.pictures.timeline import build_case_timeline, build_forecast_timeline
from sepset.pictures.two_slice import build_two_slice_picture

VIEWS: dict[str, Callable[[Case], Scene]] = {
    "beliefs": build_belief_scene,
    "graph": build_graph_scene,
    "moral": build_moral_scene,
    "triangulated": build_triangulated_scene,
    "junction-tree": build_junction_tree_scene,
    "equivalence-class": build_equivalence_view_scene,
}
TIME_VIEWS: dict[str, Callable[[Any], Picture]] = {  # they take a network or a case
    "two-slice": build_two_slice_picture,
    "timeline": lambda subject: build_case_timeline(subject.given()),
}


def draw(
    subject: object, /, view: str | None = None, *, highlight: Separation | Blanket | None = None
) -> Picture:
    """Draw a network, an influence diagram, a case or a result.

    Args:
        subject: A network, an influence diagram, a case of either, a `JunctionTree`, a `Strategy`,
            a `Fit`, or the result of `d_separated`, `markov_blanket`, `equivalence_class`,
            `sensitivity`, `evaluate`, `compare` or `Filter.forecast`.
        view: For a network or a case: "beliefs" (the default), "graph", "moral", "triangulated",
            "junction-tree" or "equivalence-class". With time slices, also "two-slice" (the default
            for a network) and "timeline" (the default for a case). For a `Fit` the same, with
            "graph" as the default. For an influence diagram: "graph" (the default), or "strategy"
            to solve it.
        highlight: A d-separation or Markov blanket to mark on the graph of `subject`, which must
            be the Bayesian network that it was computed on.

    Returns:
        A `Picture`. A graph is laid out on first use.

    Raises:
        EvidenceError: `subject` cannot be drawn, or `view` or `highlight` does not apply to it.
        ImpossibleEvidence: The view shows posteriors, and the evidence has probability zero.
        TooLarge: The picture or its query exceeds a limit.

    >>> import sepset
    >>> draw(sepset.example("burglary"), "moral")
    <Picture: the moral graph of burglary, with 5 edges>
    """
    type_name = type(subject).__name__
    if highlight is not None:
        if not isinstance(subject, BayesianNetwork):
            raise EvidenceError(f"highlight requires a BayesianNetwork, got {type_name}")
        if view not in (None, "graph"):
            raise EvidenceError(f"highlight requires view to be 'graph' or None, got {view!r}")
        return GraphPicture(build_highlighted_scene(subject, highlight))
    if isinstance(subject, Network | Case):
        view = _get_default_view(subject) if view is None else view
        if isinstance(view, str) and view in TIME_VIEWS:
            return TIME_VIEWS[view](subject)
        return GraphPicture(_select_view(VIEWS, view, view, TIME_VIEWS)(subject.given()))
    if isinstance(getattr(subject, "diagram", subject), InfluenceDiagram):
        return GraphPicture(_build_decision_scene(subject, view))
    if hasattr(subject, "arc_strengths") and hasattr(subject, "network"):  # a Fit
        if isinstance(view, str) and view in TIME_VIEWS:
            return draw(subject.network, view)
        scene = _select_view(VIEWS, view, "graph")(subject.network.given())
        if subject.arc_strengths is not None and view in (
            None,
            "graph",
            "beliefs",
            "equivalence-class",
        ):
            scene = add_arc_strengths(scene, subject.arc_strengths)
        return GraphPicture(scene)
    if view is not None:
        raise EvidenceError(f"view={view!r} requires a network or a Case, got {type_name}")
    if (
        isinstance(subject, list)
        and subject
        and all(isinstance(item, Marginals) for item in subject)
    ):
        return build_forecast_timeline(subject)
    if isinstance(subject, Separation):
        return GraphPicture(build_separation_scene(subject))
    if isinstance(subject, Blanket):
        return GraphPicture(build_blanket_scene(subject))
    if isinstance(subject, EquivalenceClass):
        return GraphPicture(build_equivalence_scene(subject))
    # Higher layers cannot be imported here, so their result types build their own pictures.
    if isinstance(picture := getattr(subject, "_picture", lambda: None)(), Picture):
        return picture
    raise EvidenceError(
        "subject must be a network, a Case, a JunctionTree, an InfluenceDiagram, a Strategy, a Fit,"
        " a forecast, or the result of sensitivity, evaluate, compare, or a Bayesian network's"
        f" d_separated, markov_blanket or equivalence_class, got {type_name}"
    )


def _get_default_view(subject: Network | Case) -> str:
    if isinstance(subject, Network):
        return "two-slice" if getattr(subject, "time_structure", None) else "beliefs"
    is_plain = get_visible_network(subject) is subject.network
    return (
        "timeline" if is_plain and getattr(subject.network, "time_structure", None) else "beliefs"
    )


def _build_decision_scene(subject: Any, view: str | None) -> Scene:
    """The scene of an influence diagram, of its case or of a strategy."""
    # Imported here, since other pictures do not need the solver.
    from sepset.inference.decisions.strategy import Strategy
    from sepset.pictures import decisions

    if not isinstance(subject, Strategy):
        return _select_view(decisions.DIAGRAM_VIEWS, view, "graph")(subject.given())
    return _select_view(decisions.STRATEGY_VIEWS, view, "strategy")(subject)


def _select_view(
    views: Mapping[str, Callable[[Any], Scene]],
    view: str | None,
    default: str,
    other_views: Iterable[str] = (),
) -> Callable[[Any], Scene]:
    view = default if view is None else view
    if not isinstance(view, str) or view not in views:
        hint = format_suggestion(view, [*views, *other_views], "views")
        raise EvidenceError(f"unknown view {view!r}{hint}")
    return views[view]
