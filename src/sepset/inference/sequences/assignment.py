"""A Viterbi path as an assignment, whose names are built only when they are read."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from sepset.engine.api import chains
from sepset.inference.results.assignment import Assignment
from sepset.inference.sequences.model import SequenceModel
from sepset.model.names import make_unknown_variable_error
from sepset.model.variable_index import name_instance
from sepset.runtime.array_types import Array
from sepset.support.immutable import lazy_property
from sepset.support.pickling import allocate_instance


class _PathStates(Mapping[str, str]):
    """The states of the declared nodes `names`, given each slice's state of the chain."""

    def __init__(
        self,
        model: SequenceModel,
        run: chains.ChainRun,
        path: Array,
        names: list[str],
        omits_observed: bool,
    ) -> None:
        self._model, self._chain, self._sequences, self._path = (
            model,
            run.chain,
            run.sequences,
            path,
        )
        self.nodes = {name: model.nodes[name] for name in names}
        self._omits_observed = omits_observed
        self._columns: dict[int, Array] = {}

    def compute_indices(self, name: str) -> Array:
        """A node's state indices, with an axis for each plate, and -1 for an omitted instance."""
        node = self.nodes[name]
        return np.asarray(node.stack_columns([*map(self._get_column, node.columns)]))

    def __getitem__(self, name: str) -> str:
        instance = self._model.find_instance(name, len(self._path))
        if not instance or instance[0] not in self.nodes:
            raise KeyError(name)
        declared_name, column, slice_index = instance
        if (index := int(self._get_column(column)[slice_index])) < 0:
            raise KeyError(name)
        return self.nodes[declared_name].variable.states[index]

    def __iter__(self) -> Iterator[str]:
        for name in self.nodes:
            is_included = self.compute_indices(name) >= 0
            if is_included.ndim == 1:
                yield from (f"{name}[{index}]" for index in is_included.nonzero()[0].tolist())
            else:
                yield from (name_instance(name, item) for item in np.argwhere(is_included).tolist())

    def to_dict(self) -> dict[str, str]:
        states: list[str] = []
        for name, node in self.nodes.items():
            indices = self.compute_indices(name)
            states += map(node.variable.states.__getitem__, indices[indices >= 0].tolist())
        return dict(zip(self, states, strict=True))

    def __len__(self) -> int:
        return self._count

    @lazy_property
    def _count(self) -> int:
        return sum(int(np.count_nonzero(self.compute_indices(name) >= 0)) for name in self.nodes)

    def _get_column(self, column: int) -> Array:
        if column not in self._columns:
            if (
                self._chain.layout.state_axes == [(column, 0)]
                and column not in self._sequences.findings
            ):
                return self._path
            states = chains.fill_findings(self._chain, self._sequences, column, self._path, None)
            if self._omits_observed and column in self._sequences.findings:
                states[self._sequences.findings[column] >= 0] = -1
            self._columns[column] = states
        return self._columns[column]


class SequenceAssignment(Assignment):
    """With `omits_observed` it lacks the instances that have a finding, as an MPE does."""

    _states: _PathStates
    _run: chains.ChainRun

    def __init__(
        self,
        model: SequenceModel,
        run: chains.ChainRun,
        path: Array,
        names: list[str],
        log_joint: float,
        *,
        omits_observed: bool,
    ) -> None:
        states = _PathStates(model, run, path, names, omits_observed)
        super().__init__(states, np.nan, log_joint)  # type: ignore[arg-type]
        shapes = {name: node.get_shape(len(path)) for name, node in states.nodes.items()}
        self.__dict__.update(
            _run=run, _plate_shapes={name: shape for name, shape in shapes.items() if shape}
        )

    @lazy_property
    def log_probability(self) -> float:
        """It needs a forward pass, which costs about as much as the path did."""
        return min(float(self._run.compute_path_log_probabilities()[0]), 0.0)

    @property
    def states(self) -> dict[str, str]:
        return self._states.to_dict()

    def to_array(self, name: str) -> Array:
        if name not in self._states.nodes:
            if name in self:
                return np.array(self[name])
            raise make_unknown_variable_error(name, self._states.nodes)
        if (indices := self._states.compute_indices(name)).max() < 0:
            raise make_unknown_variable_error(name, self._states.nodes.keys() - {name})
        return np.array([*self._states.nodes[name].variable.states, ""]).take(indices)

    def __getitem__(self, name: str) -> str:
        if (state := self._states.get(name)) is None:
            raise make_unknown_variable_error(name, [*itertools.islice(self, 1000)])
        return state

    def __reduce__(self) -> tuple[Any, ...]:
        return allocate_instance, ("Assignment",), self.__getstate__()
