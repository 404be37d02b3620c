"""A ranked result, whose rows are built on access."""

import math
import sys
from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeVar, overload

from sepset.errors import EvidenceError, UnknownName
from sepset.inference.results.distributions import Distribution
from sepset.model.names import format_suggestion
from sepset.support.formatting import DisplayTable, Tabular, escape_unprintable, format_number
from sepset.support.frames import FrameConvertible
from sepset.support.immutable import Immutable

Row = TypeVar("Row")

SHORT_DIGITS = 4  # significant digits; a ranking has many columns
_MAX_NINES = 12  # a smaller distance from 1 may be rounding error
_MAX_REPR_ROWS = 10
_HINT = "; print() shows all"


class Ranking(Immutable, Tabular, FrameConvertible, Sequence[Row]):
    """A sequence in descending rank. `repr` shows the top rows, and `str` shows all."""

    def _build_row(self, rank: int) -> Row:
        raise NotImplementedError

    def _list_names(self) -> Sequence[str]:
        """The variable name of each row, for indexing by name."""
        raise NotImplementedError

    @overload
    def __getitem__(self, rank: int | str) -> Row: ...
    @overload
    def __getitem__(self, rank: slice) -> list[Row]: ...
    def __getitem__(self, rank: int | str | slice) -> Row | list[Row]:
        if isinstance(rank, str):
            if rank not in (names := self._list_names()):
                raise UnknownName(
                    f"{rank!r} is not ranked{format_suggestion(rank, names, 'ranked variables')}"
                )
            rank = names.index(rank)
        selected = range(len(self))[rank]
        return (
            [*map(self._build_row, selected)]
            if isinstance(selected, range)
            else self._build_row(selected)
        )

    def format_summary(self) -> list[str]:
        """The sentences displayed above the table."""
        raise NotImplementedError

    def __str__(self) -> str:
        return self.format_text(math.inf)

    def __repr__(self) -> str:
        return self.format_text(_MAX_REPR_ROWS)

    def _repr_html_(self) -> str:
        # A one-column table, because a notebook does not parse table cells as LaTeX.
        summary = DisplayTable([], [[sentence] for sentence in self.format_summary()])
        return summary.to_html() + self.build_truncated_table(_MAX_REPR_ROWS).to_html()

    def format_text(self, max_rows: float, hint: str = _HINT) -> str:
        summary = "\n".join(map(escape_unprintable, self.format_summary()))
        return f"{summary}\n{self.build_truncated_table(max_rows, hint).to_text()}".rstrip()

    def _list_top_rows(self, top: float | None) -> list[Row]:
        return self[: int(min(len(self), len(self) if top is None else top))]

    def _serialise_top_rows(self, top: int | None) -> list[dict[str, Any]]:
        validate_top(top)
        return [row.to_dict() for row in self._list_top_rows(top)]  # type: ignore[attr-defined]

    def build_truncated_table(self, top: float, hint: str = _HINT) -> DisplayTable:
        omitted_count = len(self) - min(len(self), top)
        note = f"... and {omitted_count:,} more{hint}" if omitted_count else ""
        return self._build_table(top)._replace(note=note)


def format_short_number(value: float) -> str:
    return format_number(value, digits=SHORT_DIGITS)


def format_mean_and_sd(distribution: Distribution) -> tuple[str, str]:
    """The mean has enough extra digits to resolve a fraction of the sd."""
    mean, sd = distribution.mean, distribution.sd
    extra_digits = int(math.log10(abs(mean)) - math.log10(sd)) if 0 < sd < abs(mean) else 0
    digits = min(SHORT_DIGITS + extra_digits, sys.float_info.dig)
    return format_number(mean, digits=digits), format_short_number(sd)


def format_short_probability(value: float, log: float | None = None) -> str:
    """Format `value`, with enough extra digits that it does not round to 1."""
    nines = -math.log10(1 - value) if 1 - value > 10**-_MAX_NINES else 0
    return format_number(value, log, max(SHORT_DIGITS, int(nines) + 2))


def validate_top(top: object) -> None:
    if top is not None and (not isinstance(top, Integral) or int(top) < 1):
        raise EvidenceError(f"top must be a positive integer, got {top!r}")
