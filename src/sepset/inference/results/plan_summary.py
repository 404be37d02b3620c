"""The cost of a query, as `Case.plan` reports it."""

from dataclasses import asdict, dataclass

from sepset.runtime.limits import INTRACTABLE_WORK
from sepset.support.formatting import DisplayTable, Tabular, format_bytes, format_count
from sepset.support.pickling import PicklableRecord, State


@dataclass(frozen=True, repr=False)
class Plan(PicklableRecord, Tabular):
    """The cost of a query, known before any table is allocated.

    Attributes:
        work: Multiplications.
        largest_table: Entries in the largest table.
        peak_memory: Bytes.
        width: The induced width of the elimination order, an upper bound on the treewidth.
        groups: The number of subplans among which the targets are partitioned.
        steps: Contractions, in all subplans.
        slices: Runs of those steps, each with some variables fixed.
        method: "elimination", which the other attributes describe, or the method that replaces
            it: "simplification", "search" or "model counting".
    """

    work: float
    largest_table: float
    peak_memory: float
    width: int
    groups: int
    steps: int
    slices: int
    method: str = "elimination"

    def to_dict(self) -> dict[str, float | str]:
        """Convert the result to plain data.

        Returns:
            The attributes by name.
        """
        return asdict(self)

    def _build_table(self, max_rows: float) -> DisplayTable:
        bound = "at least " if self.work >= INTRACTABLE_WORK else ""
        rows = [
            ["method", self.method],
            ["work", f"{bound}{format_count(self.work)} multiplications"],
            ["largest table", f"{bound}{format_count(self.largest_table)} entries"],
            ["peak memory", f"{bound}{format_bytes(self.peak_memory)}"],
            ["width", f"{bound}{self.width}"],
            ["groups", format_count(self.groups)],
            ["slices", format_count(self.slices)],
        ]
        note = "" if self.method == "elimination" else "The costs are those of elimination."
        return DisplayTable([], rows, note)

    def _set_state(self, state: State) -> None:
        super()._set_state({"method": "elimination", **state})  # 0.2.0 stored no method
