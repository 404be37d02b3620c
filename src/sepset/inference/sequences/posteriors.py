"""The posteriors of a sequence's variables, read from those of its chain's state."""

import numpy as np

from sepset.engine.api import chains
from sepset.inference.results.distributions import Distribution, Mixture
from sepset.inference.results.mixture_table import build_observed_mixture, name_components
from sepset.inference.results.moments import compute_mean_and_sd
from sepset.inference.sequences.findings import is_observed
from sepset.inference.sequences.model import SequenceModel
from sepset.model.variable import Variable
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.immutable import Floats, lazy_property, make_read_only

_MAX_TABULATED_STATES = 32
_MIN_EXACT = 1e-250  # a smaller sum may have lost terms to underflow


class SmoothedSequence:
    """Reads each column's posteriors from those of the chain's state."""

    def __init__(
        self,
        model: SequenceModel,
        chain: chains.Chain,
        sequences: chains.Sequences,
        posteriors: Array,
    ) -> None:
        self.model, self.sequences = model, sequences
        self._chain, self._posteriors = chain, make_read_only(posteriors)
        self.slice_count = sequences.slice_count
        self.tables: dict[int, tuple[Floats, bytes]] = {}

    @lazy_property
    def _probabilities(self) -> Floats:
        return chains.read_probabilities(self._posteriors)

    def compute_column(self, column: int, *, applies_findings: bool = True) -> Floats:
        """For each slice, a row of the probabilities of the states, or of the mean and the sd."""
        cardinality, sequences = self._chain.layout.variables[column].cardinality, self.sequences
        get_limits().check(8 * sequences.slice_count * (cardinality or 2), 0)
        result = np.empty(0)
        for phase, selection in chains.iter_phases(
            self._chain, column, sequences.slice_indices[:-1]
        ):
            parameters, rows = self._chain.get_conditional(column, phase)
            values = chains.sum_by_row(self._probabilities[selection], rows)
            if parameters is not None and cardinality:
                values = values @ parameters
            elif parameters is not None:
                means, sds = (array[:, None] for array in parameters)
                values = np.stack(compute_mean_and_sd(values.T, means, sds), axis=1)
            if isinstance(selection, slice):
                result = values
            else:
                result[selection] = values
        if applies_findings and (findings := sequences.findings.get(column)) is not None:
            slices = is_observed(findings).nonzero()[0]
            result = result.copy() if np.may_share_memory(result, self._probabilities) else result
            result[slices] = 0.0
            result[slices, findings[slices] if cardinality else 0] = (
                1.0 if cardinality else findings[slices]
            )
        return result

    def build_distribution(self, column: int, slice_index: int, variable: Variable) -> Distribution:
        """For a slice that `tabulate` does not cover."""
        name, findings = variable.name, self.sequences.findings.get(column)
        if findings is not None and is_observed(value := findings[slice_index]):
            if variable.is_discrete:
                indicator = (np.arange(len(variable.states)) == value) * 1.0
                return Distribution.from_arrays(variable, make_read_only(indicator), None)
            return build_observed_mixture(name, value)
        families = self._chain.layout.variables[column].families
        phase = min(slice_index, len(families) - 1)
        parameters, rows = self._chain.get_conditional(column, phase)
        if variable.is_discrete:
            return Distribution.from_arrays(variable, *self._project(slice_index, rows, parameters))
        parents = [
            self.model.variables[parent].copy_with(
                name=self.model.name_variable(parent, slice_index - lag)
            )
            for parent, lag in families[phase].parents
        ]
        components = name_components(tuple(parents)).copy_with(name=name)
        return Mixture(components, *self._project(slice_index, rows, None), *parameters)

    def tabulate(self, column: int) -> tuple[Floats, bytes]:
        """A column's posteriors, and a mask of the slices for which those are sufficient."""
        layout = self._chain.layout
        max_states = max(layout.state_count, _MAX_TABULATED_STATES)
        if not 0 < layout.variables[column].cardinality <= max_states:
            return self.tables.setdefault(column, (np.empty(0), bytes(self.slice_count)))
        table = make_read_only(self.compute_column(column))
        findings = self.sequences.findings.get(column)
        is_exact = np.ones(len(table), np.bool_)
        is_exact[(table.ravel() < _MIN_EXACT).nonzero()[0] // table.shape[1]] = False
        if findings is not None:
            is_exact |= is_observed(findings)
        return self.tables.setdefault(column, (table, is_exact.tobytes()))

    def _project(
        self, slice_index: int, rows: Array, table: Array | None
    ) -> tuple[Floats, Floats | None]:
        """Probabilities, and their logarithms if one of them underflows."""
        posterior = self._posteriors[slice_index]
        values: Array = np.bincount(rows, np.maximum(posterior, 0.0))
        values = values if table is None else values @ table
        if values.min() >= _MIN_EXACT:
            return make_read_only(values), None
        logs = np.full(rows.max() + 1, -np.inf)
        np.logaddexp.at(logs, rows, chains.read_logs(posterior))
        if table is not None:
            logs = np.logaddexp.reduce(logs[:, None] + chains.read_logs(table), axis=0)
        values = np.where(values >= _MIN_EXACT, values, np.exp(logs))
        underflows = ((logs > -np.inf) & (values < np.finfo(float).tiny)).any()
        return make_read_only(values), make_read_only(logs) if underflows else None
