"""The requests that fill the cards: all marginals, expected utilities and density curves."""

import math
from contextlib import suppress

import numpy as np

from sepset.errors import EvidenceError, TooLarge
from sepset.explorer.api_request import ApiRequest, Payload
from sepset.explorer.decisions import describe_utilities
from sepset.formats.writer_output import AnyNetwork
from sepset.inference.case import exp_or_infinity
from sepset.inference.decisions.case import DecisionCase
from sepset.inference.decisions.expectations import compute_node_utilities
from sepset.inference.results.distributions import Mixture
from sepset.inference.results.marginals import Marginals
from sepset.model.variable import VariableKind
from sepset.pictures.density import sample_density
from sepset.support.formatting import format_number
from sepset.support.immutable import Floats


def handle_beliefs(request: ApiRequest) -> Payload:
    """All posterior marginals as one flat array, and the likelihood of the evidence."""
    entered, case = request.get_entered_case(), request.get_case()
    payload: Payload = {"findings": entered.evidence, "likelihood": None}
    utilities = {}
    if isinstance(entered, DecisionCase):
        utilities = compute_node_utilities(entered, case)
        payload |= describe_utilities(request)
    payload["values"] = _flatten_marginals(request.network, case.marginals(), utilities)
    with suppress(TooLarge):
        payload["likelihood"] = format_from_log(case.log_likelihood())
    return payload


def handle_densities(request: ApiRequest) -> Payload:
    """For each Gaussian in "names", a `DensityCurve` or the reason why there is none."""
    names = request.get_names("names")
    marginals, curves = request.get_case().marginals(names), []
    for name in names:
        if not isinstance(mixture := marginals[name], Mixture):
            raise EvidenceError(f"{name} is not a Gaussian, so it has no density")
        reason = "its range overflows" if mixture.is_normal else "a range makes it non-normal"
        curve = sample_density(mixture)
        curves.append(curve._asdict() if curve else {"reason": f"No curve: {reason}."})
    return {"curves": curves}


def format_from_log(log_value: float) -> str:
    return format_number(exp_or_infinity(log_value), log_value, digits=4)


def _flatten_marginals(
    network: AnyNetwork, marginals: Marginals, utilities: dict[str, float]
) -> Floats:
    """Each variable's probabilities, mean and sd, or expected utility, in the order of `network`.

    That may differ from the order of `marginals`, as an intervention can unroll a plate.
    """
    values: dict[str, Floats] = {name: np.array([value]) for name, value in utilities.items()}
    if gaussians := [item.name for item in network.scope if item.kind is VariableKind.CONTINUOUS]:
        values.update(zip(gaussians, marginals.collect_moments(gaussians), strict=True))
    flat, slices = marginals.flat_array, marginals.slices
    if marginals.stored_logs is not None:  # zero must mean impossible, so round underflows up
        flat = np.maximum(flat, np.isfinite(marginals.stored_logs) * math.ulp(0))
    parts = [values[name] if name in values else flat[slices[name][1]] for name in network]
    return np.concatenate(parts) if parts else np.empty(0)
