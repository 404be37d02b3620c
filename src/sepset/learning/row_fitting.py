"""Parameter estimation from encoded rows or sequences: validates the options and runs EM."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sepset.data.row_weights import MAX_WEIGHT
from sepset.errors import ImpossibleEvidence, ModelError, OptionError
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import make_seed_sequence
from sepset.inference.batch.scoring import score_rows
from sepset.learning.estimation_problem import EstimationProblem, Initialisation
from sepset.learning.estimators import TableEstimator, WeightedRows
from sepset.learning.fit_report import Fit, UpdateState
from sepset.learning.weights import (
    are_proportions,
    make_sample_size_error,
    validate_weights,
)
from sepset.model.names import Names, list_names
from sepset.network.base import describe_wrong_type, get_encoding
from sepset.network.bayesian import BayesianNetwork
from sepset.runtime.array_types import Array
from sepset.support.formatting import format_quantity

if TYPE_CHECKING:
    from sepset.data.sequences import EncodedSequences

Prior = float | Mapping[str, float] | Literal["auto"] | None

DEFAULT_ITERATIONS = 1000
DEFAULT_TOLERANCE = 1e-9
DEFAULT_VARIANCE_FLOOR = 1e-9
DEFAULT_PSEUDO_COUNT = 1.0
_DEFAULT_RESTART_COUNT = 4


def fit_rows(
    network: BayesianNetwork | Fit,
    rows: "EncodedRows | EncodedSequences",
    *,
    prior: Prior = "auto",
    weights: ArrayLike | None = None,
    sample_size: float | None = None,
    experience: float | None = None,
    fixed: Names = (),
    keep_zeros: bool = True,
    start: Literal["data", "network"] = "data",
    restarts: int | None = None,
    seed: int | None = 0,
    iterations: int = DEFAULT_ITERATIONS,
    tolerance: float = DEFAULT_TOLERANCE,
    variance_floor: float = DEFAULT_VARIANCE_FLOOR,
    describe_row: Callable[[int], str] = "row {}".format,
) -> Fit:
    """`fit` for encoded rows. `describe_row` identifies a row in error messages."""
    earlier = network.update_state if isinstance(network, Fit) else None
    structure, generator = get_network(network), np.random.default_rng(make_seed_sequence(seed))
    if start not in ("data", "network"):
        raise OptionError(f'start must be "data" or "network", got {start!r}')
    if earlier is not None and experience is not None:
        raise OptionError("a Fit has its own counts; to set `experience`, pass its .network")
    _validate_integer("iterations", iterations, minimum=1)
    _validate_integer("restarts", 0 if restarts is None else restarts, minimum=0)
    row_weights = validate_weights(weights, rows.row_count, describe_row, sample_size)
    if not isinstance(rows, EncodedRows):  # a sequence problem has only the first slices
        fixed = [*map(rows.model.name_tied_instance, list_names(fixed))]
        if isinstance(prior, Mapping):
            prior = {rows.model.name_tied_instance(name): prior[name] for name in prior}
    problem = _build_problem(
        structure,
        rows,
        row_weights,
        fixed,
        earlier.statistics if earlier else {},
        (earlier.nonzero_masks if earlier else None) if keep_zeros else {},
        0.0 if experience is None else _validate_number("experience", experience, allow_zero=False),
        _validate_number("variance_floor", variance_floor, allow_zero=False),
    )
    is_update = earlier is not None or experience is not None
    pseudo_counts = _resolve_pseudo_counts(
        problem, prior, earlier.pseudo_counts if earlier else {}, is_update=is_update
    )
    if sample_size is None and not is_update:
        _check_default_prior(problem, prior, row_weights)
    initialisation = Initialisation.UPDATE if is_update else Initialisation.DATA
    if start == "network":
        initialisation = Initialisation.NETWORK
    if restarts is None:
        needs_restarts = problem.symmetric_latent and initialisation is Initialisation.DATA
        restarts = _DEFAULT_RESTART_COUNT if needs_restarts else 0
    tolerance = _validate_number("tolerance", tolerance)
    runs = problem.run_em(
        pseudo_counts, initialisation, int(restarts), generator, int(iterations), tolerance
    )
    best = runs[0]
    fitted = problem.build_network(best.parameters)
    fitted_names = [estimator.name for estimator in problem.estimators]
    if best.log_likelihood == -math.inf:
        has_zeros = not problem.nonzero_masks.keys().isdisjoint(fitted_names)
        raise _make_impossible_error(
            fitted, rows, row_weights, describe_row, start, has_zeros=has_zeros
        )
    statistics = problem.add_earlier_statistics(best.statistics)
    return Fit(
        network=fitted,
        row_count=rows.row_count,
        total_weight=float(row_weights.sum()),
        log_likelihood=best.log_likelihood,
        history=best.history,
        converged=best.converged,
        starts=tuple(run.history[-1] for run in runs),
        hidden=problem.latent,
        untouched=problem.barren,
        floored=problem.find_floored(best.parameters),
        update_state=UpdateState(fitted_names, statistics, pseudo_counts, problem.nonzero_masks),
        # Finding them again would unroll the network, however long its time plate is.
        **({} if isinstance(rows, EncodedRows) else {"_estimators": problem.estimators}),
    )


def _build_problem(
    network: BayesianNetwork,
    rows: "EncodedRows | EncodedSequences",
    weights: Array,
    fixed: Names,
    *settings: Any,
) -> EstimationProblem:
    if isinstance(rows, EncodedRows):
        data = WeightedRows(rows, weights).take(weights > 0)
        return EstimationProblem(network, data, network.variable_index.expand(fixed), *settings)
    from sepset.learning.sequence_problem import SequenceProblem

    weights = rows.collect_constants(weights, "the weight")
    return SequenceProblem(network, rows.model, rows.batch, weights, fixed, *settings)


def get_network(network: object) -> BayesianNetwork:
    structure = network.network if isinstance(network, Fit) else network
    if not isinstance(structure, BayesianNetwork):
        raise ModelError(
            "network must be a BayesianNetwork or Fit, or a list of (parent, child) arcs,"
            f" {describe_wrong_type(network)}"
        )
    return structure


def _resolve_pseudo_counts(
    problem: EstimationProblem, prior: Prior, earlier: Mapping[str, float], *, is_update: bool
) -> dict[str, float]:
    """The pseudo-count of each parameter group. An instance's name selects its whole group."""
    pseudo_counts = {
        name: earlier.get(name, 0.0 if is_update else DEFAULT_PSEUDO_COUNT)
        for name in problem.group_names
    }
    if isinstance(prior, Mapping):
        for name, count in prior.items():
            value = _validate_number(f"the prior of {name}", 0 if count is None else count)
            for index in problem.network.variable_index.expand(name):
                pseudo_counts[problem.group_names[index]] = value
    elif not (isinstance(prior, str) and prior == "auto"):
        pseudo_counts = dict.fromkeys(
            pseudo_counts, _validate_number("prior", 0 if prior is None else prior)
        )
    return pseudo_counts


def _check_default_prior(problem: EstimationProblem, prior: Prior, weights: Array) -> None:
    """Raise if the default prior would outweigh normalized weights in some fitted CPT."""
    defaulted = {
        estimator.name for estimator in problem.estimators if isinstance(estimator, TableEstimator)
    }
    if isinstance(prior, Mapping):
        defaulted -= {
            problem.group_names[index]
            for index in problem.network.variable_index.expand(list(prior))
        }
    elif not isinstance(prior, str):
        return
    if defaulted and are_proportions(weights):
        raise make_sample_size_error(
            weights, "the default prior", ", or set prior=0 (--prior 0) for maximum likelihood"
        )


def _validate_number(name: str, value: object, *, allow_zero: bool = True) -> float:
    if isinstance(value, Real) and 0 <= float(value) <= MAX_WEIGHT and (value or allow_zero):
        return float(value)
    lower_bound = "from 0" if allow_zero else "above 0 and up"
    raise OptionError(f"{name} must be a number {lower_bound} to {MAX_WEIGHT:g}, got {value!r}")


def _validate_integer(name: str, value: object, minimum: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise OptionError(f"{name} must be an integer of at least {minimum}, got {value!r}")


def _make_impossible_error(
    network: BayesianNetwork,
    rows: "EncodedRows | EncodedSequences",
    weights: Array,
    describe_row: Callable[[int], str],
    start: str,
    *,
    has_zeros: bool,
) -> ImpossibleEvidence:
    if isinstance(rows, EncodedRows):
        noun, subject = "row", ""
        log_likelihoods = score_rows(get_encoding(network), rows).log_likelihoods
    else:
        noun, subject = "sequence", "the sequence of "
        log_likelihoods = rows.score_first_rows(network)
    impossible = np.flatnonzero((log_likelihoods == -math.inf) & (weights > 0))
    others = (
        f", as {'is' if len(impossible) == 2 else 'are'}"
        f" {format_quantity(len(impossible) - 1, f'other {noun}')}"
    )
    cause = "the initial network" if start == "network" else "the fixed nodes and structural zeros"
    advice = " To fit the zeros too, use keep_zeros=False (--no-keep-zeros on the command line)."
    return ImpossibleEvidence(
        f"{subject}{describe_row(int(impossible[0]))} is impossible under {cause}"
        f"{others * (len(impossible) > 1)}."
        f" Correct such {noun}s, or give them a weight of 0.{advice * has_zeros}"
    )
