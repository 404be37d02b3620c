"""The case of a long sequence, which answers the common queries without unrolling the network."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.engine.api import chains
from sepset.errors import EvidenceError, ModelError
from sepset.inference.case import Case
from sepset.inference.evidence import Evidence
from sepset.inference.minimal_conflict import build_conflict_error
from sepset.inference.results.distributions import Distribution
from sepset.inference.results.marginals import Marginals
from sepset.inference.sequences.assignment import SequenceAssignment
from sepset.inference.sequences.findings import (
    Columns,
    find_slice_counts,
    format_columns,
    is_observed,
    make_missing,
    parse_columns,
    reject_stacked_sequences,
)
from sepset.inference.sequences.marginals import SequenceMarginals
from sepset.inference.sequences.model import SequenceModel
from sepset.inference.sequences.posteriors import SmoothedSequence
from sepset.model.names import Names, list_names, merge_findings
from sepset.runtime.options import get_limits
from sepset.support.formatting import escape_unprintable, format_list, format_quantity

# A shorter plate is cheap to unroll once, and its later queries then omit irrelevant slices.
_MIN_SLICES, _MIN_SLICES_WITHOUT_SEQUENCE = 200, 1000


def enter_sequence(network: Any, model: SequenceModel, findings: Mapping[str, object]) -> Case:
    """`network.given(findings)` for a dynamic network. The findings set the number of slices."""
    slice_count, counts = model.structure.slice_count, find_slice_counts(model, findings)
    if len(distinct := set(counts.values())) > 1:
        lengths = format_list(f"{name} has {count:,}" for name, count in counts.items())
        raise EvidenceError(
            f"each sequence along the plate {model.plate} needs the same number of findings, but"
            f" {lengths}; use None for any that is unobserved"
        )
    if is_resized := bool(distinct) and slice_count not in distinct:
        (slice_count,) = distinct
        reject_stacked_sequences(model, findings, counts)
        try:
            network = network.with_plate_sizes(**{model.plate: slice_count})
        except ModelError as error:
            raise EvidenceError(
                f"{next(iter(counts))} has {format_quantity(slice_count, 'finding')}, but the plate"
                f" {model.plate} cannot have that size: {error}"
            ) from None
    case = None
    if is_resized or slice_count >= (_MIN_SLICES if counts else _MIN_SLICES_WITHOUT_SEQUENCE):
        case = SequenceCase.try_findings(network, model, slice_count, {}, findings)
    return case or enter_general_findings(network, findings)


def enter_general_findings(network: Any, findings: Mapping[str, object]) -> Case:
    """The case on the unrolled network, at its present size."""
    return Case(network, network._empty_evidence.with_findings(findings))  # noqa: SLF001


class SequenceCase(Case):
    """Keeps hard findings as arrays. Other queries unroll the network when they first need to."""

    __slots__ = ("_general", "_smoothed", "model", "sequences")

    def __init__(self, network: Any, model: SequenceModel, sequences: chains.Sequences) -> None:
        self._network, self.model, self.sequences = network, model, sequences
        self._general: Case | None = None
        self._smoothed: SmoothedSequence | None = None

    @classmethod
    def try_findings(
        cls,
        network: Any,
        model: SequenceModel,
        slice_count: int,
        earlier: Columns,
        findings: Mapping[str, object],
    ) -> "SequenceCase | None":
        """None if the model or a finding needs the general engine."""
        if model.chain is None:
            return None
        columns = parse_columns(model, slice_count, earlier, findings)
        if columns is None or not chains.is_suitable(model.chain.declared, columns):
            return None
        return cls(network, model, chains.Sequences.from_lengths(np.array([slice_count]), columns))

    @property
    def general(self) -> Case:
        """The same findings on the unrolled network."""
        if self._general is None:
            findings = format_columns(self.model, self.sequences.findings)
            self._general = enter_general_findings(self._network, findings)
        return self._general

    @property
    def _evidence(self) -> Evidence:  # type: ignore[override]
        return self.general.encoded_evidence

    def start_run(self) -> chains.ChainRun:
        assert self.model.chain is not None
        return chains.ChainRun(self.model.chain.declared, self.sequences, get_limits())

    def given(self, findings: Mapping[str, object] | None = None, /, **named: object) -> Case:
        merged, sequences = merge_findings(findings, named), self.sequences
        case = self.try_findings(
            self._network, self.model, sequences.slice_count, sequences.findings, merged
        )
        return case or self.general.given(merged)

    def without(self, *names: Names) -> Case:
        if (selected := self._resolve_names(names)) is None:
            return self.general.without(*names)
        columns, count = dict(self.sequences.findings), self.sequences.slice_count
        for name in selected:
            if node := self.model.nodes.get(name):
                for column in node.columns:
                    columns.pop(column, None)
            elif (instance := self.model.find_instance(name, count)) and instance[1] in columns:
                declared_name, column, slice_index = instance
                if columns[column] is self.sequences.findings[column]:
                    columns[column] = columns[column].copy()
                columns[column][slice_index] = make_missing(
                    self.model.nodes[declared_name].variable, ()
                )
        return SequenceCase(self._network, self.model, self.sequences._replace(findings=columns))

    def __getitem__(self, name: str) -> Distribution:
        if not self.model.find_instance(name, self.sequences.slice_count):
            self._network.variable_index.get_index(name)  # raises the usual error
        return self.marginals(name)[name]

    def marginals(self, *names: Names) -> Marginals:
        selected = self._resolve_names(names or self.model.nodes)
        if selected is not None and self._smoothed is None:
            run = self.start_run()
            (log_likelihood,), posteriors = run.compute_posteriors()
            if log_likelihood == -np.inf:
                raise build_conflict_error(self._evidence)
            if run.is_precise:
                self._smoothed = SmoothedSequence(self.model, run.chain, self.sequences, posteriors)
        if selected is None or self._smoothed is None:
            return self.general.marginals(*names)
        return SequenceMarginals.from_sequence(self, self._smoothed, selected)

    def log_likelihood(self) -> float:
        if not self.sequences.findings:
            return 0.0
        run = self.start_run()
        (log_likelihood,) = run.compute_log_likelihoods().tolist()
        return log_likelihood if run.is_precise else self.general.log_likelihood()

    def mpe(self, *, top: int | None = None) -> Any:
        if top is not None:
            return self.general.mpe(top=top)
        names = [name for name, node in self.model.nodes.items() if node.variable.is_discrete]
        assignment = self._find_best_path(names, is_mpe=True)
        return self.general.mpe() if assignment is None else assignment

    def map(self, *names: Names, top: int | None = None) -> Any:
        assert self.model.chain is not None
        nodes, listed = self.model.nodes, [name for group in names for name in list_names(group)]
        if top is None and all(isinstance(name, str) and name in nodes for name in listed):
            columns = sorted(column for name in listed for column in nodes[name].columns)
            is_whole_state = columns == self.model.chain.layout.inner_variables
            if is_whole_state and (best := self._find_best_path(listed, is_mpe=False)) is not None:
                return best
        return self.general.map(*names, top=top)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        findings, parts = self.sequences.findings, []
        for name, node in self.model.nodes.items():
            arrays = [findings[column] for column in node.columns if column in findings]
            if count := sum(int(is_observed(array).sum()) for array in arrays):
                parts.append(f"{format_quantity(count, 'finding')} on {name}")
        slices = format_quantity(self.sequences.slice_count, "slice")
        return escape_unprintable(f"<Case: {slices}, {format_list(parts) or 'no findings'}>")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._network.given, (format_columns(self.model, self.sequences.findings),)

    def _find_best_path(self, names: list[str], *, is_mpe: bool) -> SequenceAssignment | None:
        run = self.start_run()
        (log_joint,), path = run.find_best_paths(maximises_leaves=is_mpe)
        if log_joint == -np.inf:
            raise build_conflict_error(self._evidence)
        if not run.is_precise:
            return None
        return SequenceAssignment(
            self.model, run, path, names, float(log_joint), omits_observed=is_mpe
        )

    def _resolve_names(self, groups: Any) -> dict[str, None] | None:
        """Distinct names of nodes and instances. None if one is unknown, or two of them overlap."""
        model, count = self.model, self.sequences.slice_count
        listed = [*itertools.chain.from_iterable(map(list_names, groups))]
        if not all(isinstance(name, str) for name in listed):
            return None
        names = dict.fromkeys(listed)
        for name in names.keys() - model.nodes.keys():
            if (instance := model.find_instance(name, count)) is None or instance[0] in names:
                return None
        return names
