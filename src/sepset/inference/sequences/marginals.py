"""The smoothed marginals of a sequence, which become distributions only when they are read."""

import itertools
import math
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sepset.inference.results.distributions import Distribution
from sepset.inference.results.marginals import Marginals
from sepset.inference.sequences.model import MAX_KNOWN_INSTANCES
from sepset.inference.sequences.posteriors import SmoothedSequence
from sepset.model.names import list_names, make_unknown_variable_error
from sepset.model.variable_index import name_instance
from sepset.support.immutable import Floats, make_read_only


class SequenceMarginals(Marginals):
    """Holds `names`, each of a declared node or of one instance, and builds nothing per slice."""

    __slots__ = ("_case", "_names", "_smoothed")
    _case: Any
    _names: dict[str, None]
    _smoothed: SmoothedSequence

    @classmethod
    def from_sequence(
        cls, case: Any, smoothed: SmoothedSequence, names: dict[str, None]
    ) -> Marginals:
        marginals = object.__new__(cls)
        marginals._case, marginals._smoothed, marginals._names = case, smoothed, names
        return marginals

    def __getattr__(self, attribute: str) -> Any:
        """The flat arrays follow the layout of the unrolled network, so its engine fills them."""
        if attribute not in Marginals.__slots__:
            raise AttributeError(f"'Marginals' object has no attribute {attribute!r}")
        general = self._case.general.marginals(*self._names)
        for name in Marginals.__slots__:
            setattr(self, name, getattr(general, name))
        return getattr(general, attribute)

    def to_array(self, name: str) -> Floats:
        if name not in self._names or (node := self._smoothed.model.nodes.get(name)) is None:
            return super().to_array(name)
        return make_read_only(
            node.stack_columns([*map(self._smoothed.compute_column, node.columns)])
        )

    def collect_moments(self, names: Iterable[str] | None = None) -> Floats:
        posteriors = map(self.__getitem__, self if names is None else list_names(names))
        return make_read_only(
            np.array([(item.mean, item.sd) for item in posteriors]).reshape(-1, 2)
        )

    def __getitem__(self, name: str) -> Distribution:
        smoothed = self._smoothed
        model, count = smoothed.model, smoothed.slice_count
        if instance := model.known_instances.get(name) or model.resolve_instance(name, count):
            declared_name, column, slice_index, variable = instance
            if slice_index < count and (declared_name in self._names or name in self._names):
                table, is_exact = smoothed.tables.get(column) or smoothed.tabulate(column)
                if not is_exact[slice_index]:
                    return smoothed.build_distribution(column, slice_index, variable)
                distribution = Distribution()  # as in the base class, without a further call
                distribution._variable, distribution._logs = variable, None  # noqa: SLF001
                distribution._array = table[slice_index]  # noqa: SLF001
                return distribution
        raise make_unknown_variable_error(name, [*itertools.islice(self, 1000)])

    def __contains__(self, name: object) -> bool:
        instance = self._smoothed.model.find_instance(name, self._smoothed.slice_count)
        return instance is not None and (instance[0] in self._names or name in self._names)

    def __iter__(self) -> Iterator[str]:
        return itertools.chain.from_iterable(
            itertools.starmap(self._name_instances, self._iter_shapes())
        )

    def __len__(self) -> int:
        return sum(math.prod(shape) for _, shape in self._iter_shapes())

    def __reduce__(self) -> tuple[Any, ...]:
        """The findings are smaller than the posteriors, and independent of this class."""
        return operator.methodcaller("marginals", *self._names), (self._case,)

    def _has_mixtures(self) -> bool:
        return any(
            not self._smoothed.model.nodes[name.partition("[")[0]].variable.is_discrete
            for name in self._names
        )

    def _name_instances(self, name: str, shape: tuple[int, ...]) -> Iterable[str]:
        variables = self._case.network.variable_index
        if shape and variables.count <= MAX_KNOWN_INSTANCES:  # the network keeps these names
            indices = variables.groups[name].indices
            return variables.names[indices.start : indices.stop]  # type: ignore[no-any-return]
        if len(shape) == 1:
            return (f"{name}[{index}]" for index in range(shape[0]))
        return (name_instance(name, indices) for indices in np.ndindex(shape))

    def _iter_shapes(self) -> Iterable[tuple[str, tuple[int, ...]]]:
        nodes, count = self._smoothed.model.nodes, self._smoothed.slice_count
        return (
            (name, nodes[name].get_shape(count) if name in nodes else ()) for name in self._names
        )
