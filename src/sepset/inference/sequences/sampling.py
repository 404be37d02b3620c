"""Samples whole sequences from a dynamic network's prior or posterior."""

from typing import Any

import numpy as np

from sepset.engine.api import chains
from sepset.errors import OptionError
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import sample_rows
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.sequences.batch import (
    SequenceBatch,
    allocate_columns,
    fill_columns,
    find_chain,
)
from sepset.inference.sequences.case import SequenceCase, enter_general_findings
from sepset.inference.sequences.findings import Columns, is_observed, make_missing, parse_columns
from sepset.inference.sequences.model import SequenceModel
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits


class SequenceSampler:
    """Draws sequences given the findings of `case`. Only static findings suit any length."""

    def __init__(self, case: Case, model: SequenceModel) -> None:
        self._case, self._model, self._network = case, model, get_visible_network(case)
        self._length = model.structure.slice_count
        self._findings = self._list_hard_findings()

    def check_resizable(self) -> None:
        model, findings = self._model, self._findings
        if findings is None:
            instances = (model.find_instance(name, self._length) for name in self._case.evidence)
            is_fixed = any(item is None or model.is_temporal[item[1]] for item in instances)
        else:
            is_fixed = any(
                model.is_temporal[column] and is_observed(values).any()
                for column, values in findings.items()
            )
        if is_fixed or self._network is not self._case.network:
            raise OptionError(
                f"the case's findings fix the length of each sequence at {self._length:,}; omit"
                " lengths, or give findings on static variables only"
            )

    def draw_columns(self, lengths: Array, generator: np.random.Generator) -> list[Array]:
        """Each column's values in each slice of sequences of these lengths."""
        model, empty = self._model, SequenceBatch(lengths, {})
        columns = allocate_columns(model, empty.slice_count)
        if not self._draw_chain(empty, generator, columns):
            for group in empty.group_by_length(self._network, model):
                case, network = self._case, group.unrolled.network
                if network is not self._network:
                    case = enter_general_findings(network, case.evidence)
                chunks = sample_rows(case, len(group.members), int(generator.integers(2**63)))
                group.scatter_rows(EncodedRows.concatenate([*chunks]), columns)
        return columns

    def _list_hard_findings(self) -> Columns | None:
        case: Any = self._case
        if isinstance(case, SequenceCase):
            return case.sequences.findings
        if case.network is not self._network:
            return None
        return parse_columns(self._model, self._length, {}, case.evidence)

    def _draw_chain(
        self, empty: SequenceBatch, generator: np.random.Generator, columns: list[Array]
    ) -> bool:
        """Forward filtering and backward sampling. Returns False if it needs unrolling."""
        model = self._model
        if self._findings is None or (chain := find_chain(model, self._findings)) is None:
            return False
        for _, slices, group in empty.split(chain.layout.state_count):
            indices, findings = np.minimum(group.sequences.slice_indices[:-1], self._length), {}
            for column, values in self._findings.items():
                findings[column] = np.append(values, make_missing(model.variables[column], 1))[
                    indices
                ]
            run = chains.ChainRun(chain, group.sequences._replace(findings=findings), get_limits())
            log_likelihoods, path = run.sample_paths(generator)
            if log_likelihoods.min() == -np.inf or not run.is_precise:
                return False  # the unrolled network's sampler names the conflict
            for output, values in zip(
                columns, fill_columns(model, run, group, path, generator), strict=True
            ):
                output[slices] = values
        return True
