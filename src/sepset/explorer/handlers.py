"""The API's request handlers. Each calls the library and returns JSON-compatible data."""

import re
from collections.abc import Callable

from sepset.diagnosis.evidence_impact import why
from sepset.diagnosis.mutual_information import next_test
from sepset.errors import EvidenceError
from sepset.explanation.api import explain
from sepset.explorer.api_request import ApiRequest, Payload
from sepset.explorer.beliefs import format_from_log, handle_beliefs, handle_densities
from sepset.explorer.decisions import describe_policy, handle_policies
from sepset.explorer.node_tables import build_node_tables
from sepset.inference.decisions.case import DecisionCase
from sepset.inference.results.assignment import compute_cheap_log_probability
from sepset.inference.results.distributions import Mixture
from sepset.model.variable import VariableKind
from sepset.network.bayesian import BayesianNetwork
from sepset.network.separation import is_soft_finding
from sepset.support.formatting import format_number

MAX_TESTS = 10
MIN_STEP_ROWS = 32

_ROWS_ADVICE = re.compile(r"To see them, use rows=\d+ or --rows \d+\.</p>")


def handle_node(request: ApiRequest) -> Payload:
    """One variable's posterior to six significant digits, and its parameter tables.

    Numeric states add "moments": their mean and sd, or an empty list if those are undefined.
    An open decision adds its "policy". A utility has no posterior.
    """
    network, name = request.get_intervened_network(), request.get_string("name")
    entered = request.get_entered_case()
    payload: Payload = {"tables": build_node_tables(network, name, entered.evidence)}
    if isinstance(entered, DecisionCase):
        if entered.diagram[name].variable.kind is VariableKind.UTILITY:
            return payload
        if name in request.get_strategy().policies:
            payload["policy"] = describe_policy(request.get_strategy(), name)
    posterior = request.get_case()[name]
    if isinstance(posterior, Mixture):
        formatted = [format_number(posterior.mean), format_number(posterior.sd)]
    else:
        formatted = [*map(format_number, posterior.array.tolist(), posterior.log_array.tolist())]
    payload["posterior"] = formatted
    if posterior.variable.accepts_numbers and not isinstance(posterior, Mixture):
        return payload | {"moments": [*map(format_number, posterior.compute_moments().values())]}
    return payload


def handle_mpe(request: ApiRequest) -> Payload:
    mpe = request.get_case().mpe()
    log_probability = compute_cheap_log_probability(mpe)
    probability = "not computed" if log_probability is None else format_from_log(log_probability)
    return {"states": mpe.states, "probability": probability}


def handle_tests(request: ApiRequest) -> Payload:
    among = request.get_names("among") if "among" in request else None
    ranking = next_test(request.get_case(), request.get_string("target"), among=among)
    return ranking.to_dict(top=MAX_TESTS)


def handle_reasons(request: ApiRequest) -> Payload:
    state = request.get_string("state") if "state" in request else None
    return why(request.get_case(), request.get_string("target"), state).to_dict()


def handle_steps(request: ApiRequest) -> Payload:
    """The derivation of a posterior or, without "target", of a diagram's strategy, as HTML.

    Its tables always have a row for every state of the target.
    """
    rows = max(request.get_integer("rows") if "rows" in request else 1, MIN_STEP_ROWS)
    if "target" in request:
        case, target = request.get_case(), request.get_string("target")
        rows = max(rows, len(case.network[target].states))
        explanation = explain(case, target, request.get_string("method"), rows=rows)
    else:
        explanation = explain(request.get_strategy(), rows=rows)
    html = explanation._repr_html_()
    return {"html": _ROWS_ADVICE.sub("To see them, raise “Rows per table”.</p>", html)}


def handle_independence(request: ApiRequest) -> Payload:
    """The variables that are d-connected to "from" and, if "to" is set, the d-separation result.

    A variable in "given" is conditioned on its finding if it has one, and is otherwise observed.
    """
    network = request.get_intervened_network()
    if not isinstance(network, BayesianNetwork):
        raise EvidenceError(f"d-separation requires a BayesianNetwork, got {network!r}")
    sources, targets = request.get_names("from"), request.get_names("to")
    findings = request.get_case().evidence
    given = {name: findings.get(name) for name in request.get_names("given")}
    payload: Payload = {
        "reached": network.reachable(sources, given),
        "soft": [name for name, finding in given.items() if is_soft_finding(finding)],
    }
    if targets:
        separation = network.d_separated(sources, targets, given)
        payload |= {
            "separated": bool(separation),
            "path": separation.path,
            "stops": [junction.variable for junction in separation.stops],
            "lines": [line.strip() for line in separation.format_lines()],
        }
    return payload


HANDLERS: dict[str, Callable[[ApiRequest], Payload]] = {
    "beliefs": handle_beliefs,
    "densities": handle_densities,
    "policies": handle_policies,
    "node": handle_node,
    "mpe": handle_mpe,
    "tests": handle_tests,
    "reasons": handle_reasons,
    "steps": handle_steps,
    "independence": handle_independence,
}
