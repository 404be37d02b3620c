"""Estimation from sequences of any lengths, whose slices share their parameters."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from sepset.graph.closure import find_closure
from sepset.inference.batch.encoded_rows import MISSING
from sepset.inference.sequences.batch import SequenceBatch, UnrolledColumns, find_chain
from sepset.inference.sequences.findings import is_observed
from sepset.inference.sequences.model import SequenceModel
from sepset.learning.em import EmObjective
from sepset.learning.estimation_problem import EstimationProblem
from sepset.learning.estimators import NodeEstimator, WeightedRows
from sepset.learning.gate_estimator import GateEstimator
from sepset.learning.gaussian_estimator import GaussianEstimator
from sepset.learning.sequence_e_step import ChainEStep, SequenceObjective, UnrolledEStep
from sepset.model.names import Names
from sepset.model.time_structure import TimeStructure
from sepset.network.bayesian import BayesianNetwork
from sepset.network.editing import replace_declared_nodes
from sepset.runtime.array_types import Array


class SequenceProblem(EstimationProblem):
    """Its `network` is the shortest that has every parameter group: the first slices and one more.

    Each slice of the data is a row, with its values in the slice that has its parameters.
    """

    def __init__(
        self,
        network: BayesianNetwork,
        model: SequenceModel,
        batch: SequenceBatch,
        weights: Array,
        fixed: Names,
        *settings: Any,
    ) -> None:
        """`weights` has one entry for each sequence. `settings` are those of the base class."""
        self._batch, self._weights = batch.select(weights > 0), weights[weights > 0]
        self._order = order = model.structure.order
        self._short = short = UnrolledColumns.build(network, model, order + 1)
        self._original = network if model.structure.slice_count > order else short.network
        declarations = short.network.declarations
        self._model = SequenceModel(TimeStructure(declarations, model.plate), declarations)
        self._instances = {
            index: (column, slice_index)
            for column, indices in enumerate(short.indices)
            for slice_index, index in enumerate(indices.tolist())
        }
        slice_indices = self._batch.sequences.slice_indices[:-1]
        self._phase_slices = [(slice_indices == phase).nonzero()[0] for phase in range(order)]
        self._phase_slices.append((slice_indices >= order).nonzero()[0])
        rows = short.make_empty_rows(self._batch.slice_count)
        for column, values in self._batch.findings.items():
            array, indices = short.locate(rows, column)
            for index, slices in zip(
                indices, self._phase_slices if order else [slice(None)], strict=False
            ):
                array[index, slices] = values[slices]
        data = WeightedRows(rows, self._weights.repeat(self._batch.lengths))
        self._families: WeightedRows | None = None
        super().__init__(short.network, data, short.network.variable_index.expand(fixed), *settings)
        for estimator in self.estimators:
            if isinstance(estimator, GaussianEstimator) and estimator.regressor_count:
                with self._fill_families(estimator) as families:
                    earlier, parents = (
                        self._earlier_statistics[estimator.name],
                        self.network.graph.parents,
                    )
                    estimator.set_pooled_moments(families, parents, earlier, settings[-1])

    def build_network(self, parameters: Sequence[Any]) -> BayesianNetwork:
        pairs = zip(self.estimators, parameters, strict=True)
        nodes = {estimator.name: estimator.build_node(values) for estimator, values in pairs}
        return replace_declared_nodes(self._original, nodes)

    def _build_objective(self, prior_statistics: Sequence[Any]) -> EmObjective:
        estimators, model, batch = self.estimators, self._model, self._batch
        if not model.structure.terminal and all(
            map(self._is_countable, self._all_estimators.values())
        ):
            fixed_log_likelihood = sum(
                item.compute_log_likelihood(self._count_statistics(item), item.declared_parameters)
                for item in self._all_estimators.values()
                if item not in estimators
            )
            counted = [*map(self._count_statistics, estimators)]
            return SequenceObjective(
                estimators, prior_statistics, None, counted, fixed_log_likelihood
            )
        e_step: ChainEStep | UnrolledEStep
        has_gates = any(isinstance(estimator, GateEstimator) for estimator in estimators)
        if not has_gates and find_chain(model, batch.findings):
            e_step = ChainEStep(model, estimators, batch, self._weights, self._build_unrolled_step)
        else:
            e_step = self._build_unrolled_step()
        empty = [estimator.make_prior_statistics(0.0) for estimator in estimators]
        return SequenceObjective(estimators, prior_statistics, e_step, empty, 0.0)

    def _build_unrolled_step(self) -> UnrolledEStep:
        untied = super().build_network([item.declared_parameters for item in self.estimators])
        return UnrolledEStep(untied, self._model, self.estimators, self._batch, self._weights)

    def _count_statistics(self, estimator: NodeEstimator) -> Any:
        with self._fill_families(estimator) as families:
            return estimator.count_statistics(families, self.network.graph.parents)

    def _is_countable(self, estimator: NodeEstimator) -> bool:
        """Whether every observed instance has observed parents, and needs no inference."""
        if not self._has_data[estimator.group.indices].any():
            return True
        has_point_mass = (
            isinstance(estimator, GaussianEstimator) and not estimator.declared_parameters.sds.all()
        )
        if isinstance(estimator, GateEstimator) or (
            has_point_mass and estimator not in self.estimators
        ):
            return False
        for index in estimator.group.indices:
            if not self._has_data[index]:
                continue
            if any(
                self._instances[parent][0] not in self._batch.findings
                for parent in self.network.graph.parents[index]
            ):
                return False
            _, (child, *parents) = self._gather_family(index)
            if not all(is_observed(parent[1][is_observed(child[1])]).all() for parent in parents):
                return False
        return True

    def _gather_family(self, index: int) -> tuple[Array, list[tuple[int, Array]]]:
        """The slices that a variable stands for, and there its own and its parents' values.

        The list omits a variable without data. A terminal node stands for the last slices.
        """
        batch, is_temporal = self._batch, self._model.is_temporal
        column, phase = self._instances[index]
        parents = self.network.graph.parents[index]
        slices = self._phase_slices[phase] if is_temporal[column] else batch.starts
        if not is_temporal[column] and any(
            is_temporal[self._instances[item][0]] for item in parents
        ):
            slices, phase = (
                (batch.starts + batch.lengths - 1)[batch.lengths > self._order],
                self._order,
            )
        members = []
        for member in (index, *parents):
            column, slice_index = self._instances[member]
            if column in batch.findings:
                lags = (
                    phase - slice_index
                    if is_temporal[column]
                    else batch.sequences.slice_indices[slices]
                )
                members.append((member, batch.findings[column][slices - lags]))
        return slices, members

    @contextmanager
    def _fill_families(self, estimator: NodeEstimator) -> Iterator[WeightedRows]:
        """Rows in which each slice has the families of the estimator's instances, and no more."""
        if self._families is None:
            rows = self._short.make_empty_rows(self._batch.slice_count)
            self._families = self._data._replace(rows=rows)
        filled = {}
        for index in estimator.group.indices:
            slices, members = self._gather_family(index)
            for member, values in members:
                column, slice_index = self._instances[member]
                array, indices = self._short.locate(self._families.rows, column)
                row = filled[member] = array[indices[slice_index]]
                row[slices] = values
        yield self._families
        for row in filled.values():
            row[:] = MISSING if row.dtype.kind == "i" else np.nan

    def _find_symmetric_latent(self, relevant: Collection[str]) -> set[str]:
        """A variable's versions have the same states, which only other variables distinguish."""
        distinguished, parents = set(), self.network.graph.parents
        for name in relevant if self.latent else ():
            estimator = self._all_estimators[name]
            for axis, parent in enumerate(parents[index := estimator.group.indices[0]]):
                column = self._instances[parent][0]
                if column != self._instances[index][0] and estimator.depends_on_parent(axis):
                    distinguished.update(self._short.indices[column].tolist())
        for column in self._batch.findings:
            distinguished.update(self._short.indices[column].tolist())
        return set(self.latent).difference(self.group_names[index] for index in distinguished)

    def _find_ancestral_set(self) -> list[int]:
        """Every instance of a group stands for all, since a longer sequence has more ancestors."""
        names = self.group_names
        numbers = {name: number for number, name in enumerate(self._all_estimators)}
        parent_groups: list[set[int]] = [set() for _ in numbers]
        for index, parents in enumerate(self.network.graph.parents):
            column, slice_index = self._instances[index]
            if not len(self._phase_slices[slice_index]):
                continue
            repeats = slice_index == self._order or not self._model.is_temporal[column]
            for parent in parents:
                parent_column, parent_slice = self._instances[parent]
                members = self._short.indices[parent_column][parent_slice:] if repeats else [parent]
                parent_groups[numbers[names[index]]].update(
                    numbers[names[item]] for item in members
                )
        observed = {numbers[names[index]] for index in self._has_data.nonzero()[0].tolist()}
        closure = find_closure(observed, parent_groups)
        return [index for index, name in enumerate(names) if numbers[name] in closure]
