"""The joint posterior of continuous variables."""

from typing import Any

import numpy as np

from sepset.support.formatting import (
    DisplayTable,
    Tabular,
    format_number,
    format_omission_note,
    format_quantity,
)
from sepset.support.frames import Columns, FrameConvertible
from sepset.support.immutable import Floats, Immutable, make_read_only
from sepset.support.pickling import Picklable, State


class JointMixture(Picklable, Immutable, Tabular, FrameConvertible):
    """A mixture of multivariate normals, as `Case.joint` returns for continuous variables.

    A range among the findings can make the components non-normal. Their moments stay exact.

    Attributes:
        variables: The names of the continuous variables, in the order of the arrays' axes.
        components: Each component's assignment of discrete variables, such as "Kind=a, Size=big".
        weights: The probability of each component.
        means: Of shape (components, variables).
        covariances: Of shape (components, variables, variables).
    """

    variables: tuple[str, ...]
    components: tuple[str, ...]
    weights: Floats
    means: Floats
    covariances: Floats

    def __init__(
        self,
        variables: tuple[str, ...],
        components: tuple[str, ...],
        weights: Floats,
        means: Floats,
        covariances: Floats,
    ) -> None:
        self.__dict__.update(variables=variables, components=components)
        arrays = {"weights": weights, "means": means, "covariances": covariances}
        self.__dict__.update({name: make_read_only(array) for name, array in arrays.items()})

    @property
    def mean(self) -> Floats:
        """The mean vector of the mixture."""
        return make_read_only(self.weights @ self.means)

    @property
    def covariance(self) -> Floats:
        """The covariance matrix of the mixture."""
        deviations = self.means - self.means[self.weights.argmax()]
        deviations = (deviations - self.weights @ deviations) * np.sqrt(self.weights)[:, None]
        within = np.tensordot(self.weights, self.covariances, 1)
        return make_read_only(within + deviations.T @ deviations)

    def to_dict(self) -> dict[str, Any]:
        """Convert the result to plain data.

        Returns:
            The "variables", "mean" and "covariance", and the weight, mean and covariance of each
            of the "components".
        """
        columns = (self.weights.tolist(), self.means.tolist(), self.covariances.tolist())
        return {
            "variables": list(self.variables),
            "mean": self.mean.tolist(),
            "covariance": self.covariance.tolist(),
            "components": {
                label: {"weight": weight, "mean": mean, "covariance": covariance}
                for label, weight, mean, covariance in zip(self.components, *columns, strict=True)
            },
        }

    def _build_table(self, max_rows: float) -> DisplayTable:
        count = int(min(max_rows, len(self.variables)))
        names, covariance = self.variables[:count], self.covariance
        rows = [
            [name, *map(format_number, [mean, *row[:count]])]
            for name, mean, row in zip(names, self.mean, covariance, strict=False)
        ]
        notes = [format_omission_note(len(self.variables) - count, "variable")]
        if len(self.components) > 1:
            notes.append(f"a mixture of {format_quantity(len(self.components), 'component')}")
        headings = ["variable", "mean", *(f"covariance with {name}" for name in names)]
        return DisplayTable(headings, rows, "; ".join(filter(None, notes)))

    def _build_columns(self) -> Columns:
        """A row per variable, with its mean and its row of the covariance matrix."""
        pairs = zip(self.variables, self.covariance.tolist(), strict=True)
        covariances = {f"covariance with {name}": row for name, row in pairs}
        return {"variable": list(self.variables), "mean": self.mean.tolist(), **covariances}

    def _get_state(self) -> State:
        return {name: self.__dict__[name] for name in JointMixture.__annotations__}

    def _set_state(self, state: State) -> None:
        JointMixture.__init__(self, *(state[name] for name in JointMixture.__annotations__))
