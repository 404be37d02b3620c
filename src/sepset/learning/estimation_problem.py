"""Selects the parameter groups that the data can estimate, and initialises and restarts EM."""

import enum
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from sepset.errors import EvidenceError
from sepset.graph.dag import sort_topologically
from sepset.inference.batch.encoded_rows import get_evidence_mask, map_continuous_indices
from sepset.inference.batch.parent_priors import compute_parent_prior
from sepset.inference.encoding import EncodedNetwork
from sepset.learning.at_least_estimator import AtLeastEstimator
from sepset.learning.em import EmObjective, EmRun
from sepset.learning.estimators import NodeEstimator, TableEstimator, WeightedRows
from sepset.learning.gate_estimator import GateEstimator
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.model.at_least import AtLeast
from sepset.model.deterministic import Deterministic
from sepset.model.gaussian import Gaussian
from sepset.model.noisy_max import NoisyMax
from sepset.model.unrolling import list_parameter_groups
from sepset.network.base import get_encoding
from sepset.network.bayesian import BayesianNetwork
from sepset.network.editing import replace_declared_nodes
from sepset.runtime.array_types import Array
from sepset.support.progress import track_progress

# A restart must exceed the best objective by this multiple of the convergence threshold, so that
# the same maximum with permuted latent states (label switching) does not replace the first run.
_RESTART_MARGIN = 1e3


class Initialisation(enum.Enum):
    """The source of EM's initial parameters."""

    DATA = enum.auto()
    NETWORK = enum.auto()
    UPDATE = enum.auto()  # the data and the earlier statistics, also for latent variables
    RANDOM = enum.auto()


class EstimationProblem:
    """A network and weighted rows. The mappings are keyed by the name of a parameter group.

    `earlier_statistics` are those of previously fitted data. `nonzero_masks` are False at
    structural zeros; with None, those are the zeros of `network`.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        data: WeightedRows,
        fixed_indices: Collection[int],
        earlier_statistics: Mapping[str, Any],
        nonzero_masks: Mapping[str, Array] | None,
        experience: float,
        variance_floor: float,
    ) -> None:
        self.network, self._data = network, data
        self._is_observed = get_evidence_mask(get_encoding(network), data.rows, range(len(network)))
        self._has_data = np.asarray(self._is_observed.any(axis=1))
        if not self._has_data.any():
            raise EvidenceError(
                "there is nothing to fit: no row with a positive weight has a value"
            )

        self._all_estimators = make_estimators(network)
        self.group_names = [""] * len(network)  # by variable index
        for name, estimator in self._all_estimators.items():
            for index in estimator.group.indices:
                self.group_names[index] = name
        fixed = {self.group_names[index] for index in fixed_indices}
        relevant = {self.group_names[index] for index in self._find_ancestral_set()}
        free = {
            name: estimator
            for name, estimator in self._all_estimators.items()
            if name not in fixed and not isinstance(estimator.group.bound, Deterministic | AtLeast)
        }
        self.estimators = [free[name] for name in free if name in relevant]
        self.barren = tuple(name for name in free if name not in relevant)
        self.latent = tuple(
            name
            for name, estimator in self._all_estimators.items()
            if name in relevant and not self._has_data[estimator.group.indices].any()
        )
        self.symmetric_latent = self._find_symmetric_latent(relevant)
        self.nonzero_masks = dict(nonzero_masks or {})
        self._earlier_statistics = dict(earlier_statistics)
        for name, estimator in self._all_estimators.items():
            if isinstance(estimator, TableEstimator):
                if nonzero_masks is None and not estimator.declared_parameters.all():
                    self.nonzero_masks[name] = estimator.declared_parameters > 0
                estimator.nonzero_mask = self.nonzero_masks.get(name, True)
            if name not in earlier_statistics:
                if experience and isinstance(estimator, GaussianEstimator):
                    self._set_parent_moments(estimator)
                self._earlier_statistics[name] = estimator.make_experience_statistics(experience)
        for estimator in self.estimators:
            if isinstance(estimator, GaussianEstimator):
                earlier, parents = self._earlier_statistics[estimator.name], network.graph.parents
                estimator.set_pooled_moments(data, parents, earlier, variance_floor)
                first_parents = parents[estimator.group.indices[0]]
                estimator.set_latent_parents([*map(self._get_latent_scale, first_parents)])

    def run_em(
        self,
        pseudo_counts: Mapping[str, float],
        initialisation: Initialisation,
        restart_count: int,
        generator: np.random.Generator,
        max_iterations: int,
        tolerance: float,
    ) -> list[EmRun]:
        """Run EM from `initialisation` and from random restarts. The best run comes first."""
        prior_statistics = [
            self._earlier_statistics[estimator.name]
            + estimator.make_prior_statistics(pseudo_counts[estimator.name])
            for estimator in self.estimators
        ]
        objective = self._build_objective(prior_statistics)
        if objective.has_closed_form:
            return [objective.solve_closed_form()]
        min_gain = tolerance * float((self._is_observed.sum(axis=0) * self._data.weights).sum())
        margin = _RESTART_MARGIN * min_gain
        runs: list[EmRun] = []
        with track_progress("Fitting", (restart_count + 1) * max_iterations) as advance:
            for source in [initialisation, *[Initialisation.RANDOM] * restart_count]:
                parameters = self._initialise_parameters(source, prior_statistics, generator)
                run = objective.run_em(parameters, max_iterations, min_gain, advance)
                is_best = runs and run.history[-1] > runs[0].history[-1] + margin
                runs.insert(0 if is_best else len(runs), run)
        return runs

    def build_network(self, parameters: Sequence[Any]) -> BayesianNetwork:
        pairs = zip(self.estimators, parameters, strict=True)
        nodes = {estimator.name: estimator.build_node(values) for estimator, values in pairs}
        return replace_declared_nodes(self.network, nodes)

    def find_floored(self, parameters: Sequence[Any]) -> tuple[str, ...]:
        """The names of the Gaussians with a variance at the floor."""
        return tuple(
            estimator.name
            for estimator, values in zip(self.estimators, parameters, strict=True)
            if isinstance(estimator, GaussianEstimator) and estimator.is_floored(values)
        )

    def add_earlier_statistics(self, statistics: Sequence[Any]) -> dict[str, Any]:
        return self._earlier_statistics | {
            estimator.name: self._earlier_statistics[estimator.name] + added
            for estimator, added in zip(self.estimators, statistics, strict=True)
        }

    def _build_objective(self, prior_statistics: Sequence[Any]) -> EmObjective:
        fitted = set(self.estimators)
        return EmObjective(
            self.network,
            self._data,
            self._is_observed,
            self.estimators,
            [estimator for estimator in self._all_estimators.values() if estimator not in fitted],
            prior_statistics,
            self._encode_untied,
        )

    def _count_statistics(self, estimator: NodeEstimator) -> Any:
        return estimator.count_statistics(self._data, self.network.graph.parents)

    def _set_parent_moments(self, estimator: GaussianEstimator) -> None:
        """Experience stands for rows whose continuous parents have their prior distribution."""
        if estimator.regressor_count:
            encoding, index = get_encoding(self.network), estimator.group.indices[0]
            estimator.parent_prior = compute_parent_prior(encoding, index)

    def _get_latent_scale(self, index: int) -> float | None:
        """None unless the variable is a latent Gaussian."""
        estimator = self._all_estimators[self.group_names[index]]
        if isinstance(estimator, GaussianEstimator) and not self._has_data[index]:
            return estimator.declared_scale or 1.0
        return None

    def _encode_untied(self) -> EncodedNetwork:
        """Encode the network with a separate array for each estimated group."""
        parameters = [estimator.declared_parameters for estimator in self.estimators]
        return get_encoding(self.build_network(parameters))

    def _initialise_parameters(
        self,
        source: Initialisation,
        prior_statistics: Sequence[Any],
        generator: np.random.Generator,
    ) -> list[Any]:
        """Estimate from available cases, except in families with a latent variable."""
        if source is Initialisation.NETWORK:
            return [estimator.initialise_as_declared() for estimator in self.estimators]
        parents, latent, parameters = self.network.graph.parents, set(self.latent), []
        # Restarts keep latent variables whose states are distinguished, unless all are.
        randomised = self.symmetric_latent or latent or set(self.group_names)
        for estimator, prior in zip(self.estimators, prior_statistics, strict=True):
            parent_names = {
                self.group_names[index] for index in parents[estimator.group.indices[0]]
            }
            family = parent_names | {estimator.name}
            if (source is Initialisation.DATA and parent_names & self.symmetric_latent) or (
                source is Initialisation.RANDOM and family & randomised
            ):
                parameters.append(estimator.initialise_randomly(generator))
            elif source is not Initialisation.UPDATE and family & latent:
                parameters.append(estimator.initialise_near_declared())
            else:
                statistics = self._count_statistics(estimator) + prior
                parameters.append(estimator.initialise_from_statistics(statistics))
        return parameters

    def _find_symmetric_latent(self, relevant: Collection[str]) -> set[str]:
        """The latent variables whose states no child's declared parameters distinguish."""
        symmetric = set(self.latent)
        for name, estimator in self._all_estimators.items() if symmetric else ():
            for axis, parent in enumerate(self.network.graph.parents[estimator.group.indices[0]]):
                parent_name = self.group_names[parent]
                is_candidate = parent_name in symmetric and parent_name != name and name in relevant
                if is_candidate and estimator.depends_on_parent(axis):
                    symmetric.remove(parent_name)
        return symmetric

    def _find_ancestral_set(self) -> list[int]:
        """The observed variables and their ancestors. No others affect the likelihood."""
        parents, is_member = self.network.graph.parents, self._has_data.tolist()
        for index in reversed(sort_topologically(parents, self.network.graph.children)):
            for parent in parents[index] if is_member[index] else ():
                is_member[parent] = True
        return [index for index in range(len(parents)) if is_member[index]]


def make_estimators(network: BayesianNetwork) -> dict[str, NodeEstimator]:
    """An estimator for each parameter group, by name."""
    array_rows = map_continuous_indices(get_encoding(network))
    estimators: dict[str, NodeEstimator] = {}
    for group in list_parameter_groups(network.declarations):
        if isinstance(group.bound, Gaussian):
            estimators[group.name] = GaussianEstimator(group, array_rows)
        elif isinstance(group.bound, NoisyMax):
            estimators[group.name] = GateEstimator(group)
        elif isinstance(group.bound, AtLeast):
            estimators[group.name] = AtLeastEstimator(group)
        else:
            estimators[group.name] = TableEstimator(group)
    return estimators
