"""A conditional linear Gaussian node: a linear regression per configuration of discrete parents."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from sepset.errors import ModelError
from sepset.model.cpt_validation import build_table_array, copy_values, validate_shape
from sepset.model.nodes import BaseNode, TableLike
from sepset.model.parameter_grid import ParameterGrid
from sepset.model.variable import Variable, describe_row
from sepset.support.formatting import format_list
from sepset.support.immutable import Floats, make_read_only
from sepset.support.pickling import State, restore_arrays


class Gaussian(BaseNode):
    """A continuous variable: `mean`, plus a weighted sum of its continuous parents, plus noise.

    Each of `mean`, `sd` and the weights is one number, or a table over the discrete parents in any
    form that a CPT may take. Its children must be Gaussians too.

    Args:
        name: The name of the variable.
        parents: The names of its parents, discrete and continuous in any order.
        mean: The intercept.
        sd: The standard deviation of the normal noise. With 0, the variable is deterministic.
        weights: The coefficient of each continuous parent, keyed as in `parents`. A parent that
            stands for all instances of a plate has one weight, which applies to each of them.
        label: A description for display.
        position: The (x, y) coordinates in a drawing.

    Raises:
        ModelError: An argument is malformed. The network validates the parameters' values.

    >>> Gaussian("Weight", ["Species", "Age"], mean=[1, 5], sd=[1, 8], weights={"Age": 0.5})
    Gaussian('Weight', parents=['Species', 'Age'])
    """

    mean: Floats
    sd: Floats
    # Aligned with `parents`, so renaming them needs no update. A discrete parent has None.
    parent_weights: tuple[Any, ...]

    _parameter_names = ("mean", "sd")

    def __init__(
        self,
        name: str,
        parents: Iterable[str] = (),
        *,
        mean: TableLike,
        sd: TableLike,
        weights: Mapping[str, TableLike] | None = None,
        label: str = "",
        position: Sequence[float] | None = None,
    ) -> None:
        super().__init__(Variable.make_continuous(name), parents, label, position)
        self.__dict__.update(
            mean=copy_values(mean, f"the mean of {name}"),
            sd=copy_values(sd, f"the sd of {name}"),
            parent_weights=self._align_weights({} if weights is None else weights),
        )

    @property
    def table(self) -> NoReturn:  # type: ignore[override]
        raise AttributeError(f"{self.name} is continuous: it has a mean and an sd, but no table")

    @property
    def weights(self) -> dict[str, Floats]:
        """Each continuous parent's coefficient. In a network it has the shape of `mean`."""
        pairs = zip(self.parents, self.parent_weights, strict=False)
        return {parent: weight for parent, weight in pairs if weight is not None}

    @property
    def discrete_parents(self) -> tuple[Variable, ...]:
        """The axes of a bound node's `mean`, `sd` and weights."""
        return tuple([parent for parent in self.parent_variables if parent.is_discrete])

    def stack_parameters(self) -> Floats:
        """A bound node's mean, sd and weights, of shape (*discrete parents, 2 + weights)."""
        weights = [weight for weight in self.parent_weights if weight is not None]
        stacked = np.array([self.mean, self.sd, *weights])
        return stacked.transpose(*range(1, stacked.ndim), 0)

    def expand_parents(self, groups: Sequence[Sequence[str]]) -> Self:
        pairs = zip(self.parent_weights, groups, strict=False)
        repeated = tuple([weight for weight, group in pairs for _ in group])
        return super().expand_parents(groups).copy_with(parent_weights=repeated)

    def bind(self, parents: tuple[Variable, ...]) -> Self:
        weights = self.parent_weights + (None,) * (len(parents) - len(self.parent_weights))
        for parent, weight in zip(parents, weights, strict=False):
            if parent.is_discrete == (weight is None):
                continue
            if weight is not None:
                raise ModelError(
                    f"{self.name} has a weight for {parent.name}, which is discrete; give `mean`"
                    " a value for each of its states instead"
                )
            raise ModelError(
                f"{self.name} has no weight for its continuous parent {parent.name}; give"
                " `weights` an entry for each continuous parent"
            )
        axes = [parent for parent, weight in zip(parents, weights, strict=False) if weight is None]
        return self.copy_with(
            mean=_validate_parameter(self.mean, axes, f"the mean of {self.name}"),
            sd=_validate_parameter(self.sd, axes, f"the sd of {self.name}", is_signed=False),
            parent_weights=self._validate_weights(weights, axes),
            parent_variables=parents,
        )

    def adopt_parameters(self, bound: Self) -> Self:
        axes = bound.discrete_parents if bound.mean.ndim else ()
        weights = self._validate_weights(self.parent_weights, axes)
        return super().adopt_parameters(bound).copy_with(parent_weights=weights)

    def count_free_parameters(self) -> int:
        distinct_weights = {id(weight) for weight in self.parent_weights if weight is not None}
        return (2 + len(distinct_weights)) * self.mean.size

    def build_parameter_grid(self) -> ParameterGrid:
        columns = ["mean", "sd", *(f"× {parent}" for parent in self.weights)]
        return ParameterGrid.from_array("", self.discrete_parents, columns, self.stack_parameters())

    def _align_weights(self, weights: Mapping[str, TableLike]) -> tuple[Any, ...]:
        if not hasattr(weights, "keys"):
            raise ModelError(
                f"the weights of {self.name} must be a dict with the names of its continuous"
                f" parents as keys, got {weights!r}"
            )
        aligned: dict[str, Any] = dict.fromkeys(self.parents)
        for parent, weight in weights.items():
            if parent not in aligned:
                listed = format_list([*map(repr, self.parents)]) or "none"
                raise ModelError(
                    f"{self.name} has a weight for {parent!r}, which is not among its parents"
                    f" ({listed}); write the key exactly as in `parents`"
                )
            aligned[parent] = copy_values(weight, f"the weight of {parent} in {self.name}")
        return tuple(aligned.values())

    def _validate_weights(
        self, weights: Sequence[Any], axes: Sequence[Variable]
    ) -> tuple[Any, ...]:
        arrays: dict[int, Floats | None] = {id(None): None}  # tied parents keep sharing an array
        for parent, weight in zip(self.parents, weights, strict=False):
            if not axes and _is_finite_scalar(weight):
                arrays[id(weight)] = weight
            elif id(weight) not in arrays:
                subject = f"the weight of {parent} in {self.name}"
                arrays[id(weight)] = _validate_parameter(weight, axes, subject)
        return tuple([arrays[id(weight)] for weight in weights])

    def _get_state(self) -> State:
        weights = {"parent_weights": self.parent_weights} if self.weights else {}
        return super()._get_state() | weights

    def _set_state(self, state: State) -> None:
        super()._set_state(state)
        weights = state.get("parent_weights") or [None] * len(self.parents)
        self.__dict__["parent_weights"] = tuple(map(restore_arrays, weights))


def _is_finite_scalar(values: Any) -> bool:
    return isinstance(values, np.ndarray) and not values.ndim and math.isfinite(values)


def _validate_parameter(
    values: Any, parents: Sequence[Variable], subject: str, *, is_signed: bool = True
) -> Floats:
    if not isinstance(values, dict) and values.ndim == 0:
        if not parents and math.isfinite(values) and (is_signed or float(values) >= 0):
            return values  # type: ignore[no-any-return]
        values = make_read_only(np.full(validate_shape(parents, subject), values))
    array = build_table_array(values, parents, subject)
    if not (valid := np.isfinite(array) & (is_signed | (array >= 0))).all():
        entry = int(valid.argmin())
        location = f" for {describe_row(parents, entry)}" if parents else ""
        expected = "finite" if is_signed else "finite and 0 or more"
        raise ModelError(f"{subject} is {array.flat[entry]}{location}; it must be {expected}")
    return array
