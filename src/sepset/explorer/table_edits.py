"""The requests of the table editor."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np

from sepset.errors import EvidenceError, ModelError
from sepset.explorer.api_request import ApiRequest, Payload, validate_index
from sepset.explorer.document import Document
from sepset.explorer.table_text import Cells, parse_number, parse_pasted_block
from sepset.model.cpt_validation import MAX_ROW_SUM_ERROR
from sepset.network.parameter_rows import ParameterRows, list_parameter_rows, replace_parameter_rows
from sepset.support.formatting import format_number, format_quantity
from sepset.support.immutable import Floats

MAX_PAGE_CELLS = 1200

# How far a row's sum may be from 1. A typed row must be exact, as it may be half entered.
_SUM_TOLERANCES = {"exact": 1e-5, "rounded": MAX_ROW_SUM_ERROR, "adjust": math.inf}


def handle_grid(request: ApiRequest) -> Payload:
    """One page of a variable's parameters, as text."""
    table = _get_table(request)
    page_size = max(1, MAX_PAGE_CELLS // len(table.columns))
    offset = min(request.get_integer("offset"), len(table.values) - 1) // page_size * page_size
    rows = range(len(table.values))[offset : offset + page_size]
    return {
        "title": table.title,
        "conditions": table.conditions,
        "columns": table.columns,
        "labels": [*map(table.get_labels, rows)],
        "values": [*map(_format_row, table.values[offset : offset + page_size])],
        "offset": offset,
        "page_size": page_size,
        "row_count": len(table.values),
    }


def handle_paste(request: ApiRequest) -> Payload:
    table = _get_table(request)
    row, column = map(request.get_integer, ("row", "column"), table.values.shape)
    return {"rows": parse_pasted_block(request.get_string("text"), table, row, column)}


def set_rows(document: Document, request: ApiRequest) -> tuple[Document, Payload]:
    """Apply the valid ones of "rows", which are (row index, cells) pairs, as one edit.

    "sums" is a key of `_SUM_TOLERANCES`. The payload lists the rows that were "accepted", with
    their values, and those that were "refused", with the reason.
    """
    table, sums = _get_table(request), request.get_string("sums")
    if sums not in _SUM_TOLERANCES:
        raise EvidenceError(f"'sums' must be one of {[*_SUM_TOLERANCES]}, got {sums!r}")
    accepted, refused, scaled_count = {}, [], 0
    for row, cells in (_validate_change(item, table) for item in request.get_list("rows")):
        try:
            values = _parse_row(cells, table.values[row], table.are_distributions)
            if table.are_distributions:
                is_scaled = abs(values.sum() - 1) > _SUM_TOLERANCES["exact"]
                values = _normalise_row(values, cells, sums)
                scaled_count += is_scaled and sums == "rounded"
            accepted[row] = values
        except ModelError as error:
            refused.append((row, str(error)))
    if changed := {row: new for row, new in accepted.items() if (new != table.values[row]).any()}:
        network, name = request.get_directed_network(), request.get_string("name")
        document = document._replace(network=replace_parameter_rows(network, name, changed))
    notes = [f"Scaled {format_quantity(scaled_count, 'row')} to sum to 1"] if scaled_count else []
    formatted = [(row, _format_row(values)) for row, values in accepted.items()]
    return document, {"accepted": formatted, "refused": refused, "notes": notes}


def _get_table(request: ApiRequest) -> ParameterRows:
    return list_parameter_rows(request.get_directed_network(), request.get_string("name"))


def _format_row(values: Floats) -> list[str]:
    """Twelve digits hide binary rounding. A cell that is not edited keeps all of its digits."""
    return [f"{value:.12g}" for value in values.tolist()]


def _validate_change(item: object, table: ParameterRows) -> tuple[int, Cells]:
    match item:
        case [row, [*cells]] if len(cells) == len(table.columns) and all(
            isinstance(cell, str | None) for cell in cells
        ):
            return validate_index(row, "a row index", len(table.values)), cast(Cells, cells)
    raise EvidenceError(
        f"each of 'rows' must be an index and {len(table.columns)} strings or nulls"
    )


def _parse_row(cells: Cells, current: Floats, is_distribution: bool) -> Floats:
    """In a distribution, one blank cell is the remainder, and a sum of 100 means percentages."""
    values, blanks = current.copy(), [index for index, cell in enumerate(cells) if cell == ""]
    if len(blanks) > is_distribution:
        hint = ", and only one can take the remainder" if is_distribution else ""
        raise ModelError(f"the row has {format_quantity(len(blanks), 'empty cell')}{hint}")
    for index, cell in enumerate(cells):
        if cell is not None:
            values[index] = parse_number(cell or "0", is_probability=is_distribution)
            if is_distribution and values[index] < 0:
                raise ModelError(f"the probability {cell!r} is negative")
    if not is_distribution:
        return values
    with np.errstate(over="ignore"):
        if not math.isfinite(total := values.sum()):
            raise ModelError("the row's numbers are too large")
    if (
        all(cell and "%" not in cell for cell in cells)
        and abs(total / 100 - 1) <= MAX_ROW_SUM_ERROR
    ):
        return _round_decimals(values / 100)
    values[blanks] = _round_decimals(np.array([max(0.0, 1 - total)]))
    return values


def _normalise_row(values: Floats, cells: Sequence[str | None], sums: str) -> Floats:
    """To adjust, the cells that were not typed share the remainder, if there is one."""
    total, is_free = values.sum(), np.array([cell is None for cell in cells])
    if sums == "adjust" and is_free.any() and (remainder := 1 - values[~is_free].sum()) >= 0:
        weights = values[is_free] if values[is_free].any() else np.ones(is_free.sum())
        values[is_free] = _round_decimals(remainder * weights / weights.sum())
        total = values.sum()
    if not total or abs(total - 1) > _SUM_TOLERANCES[sums] + 1e-12:
        raise ModelError(f"the row sums to {format_number(total)}, not 1")
    return values if abs(total - 1) < 1e-14 else values / total


def _round_decimals(values: Floats) -> Floats:
    """So that 1 - 0.9 is saved as 0.1."""
    return np.array([float(f"{value:.14g}") for value in values.tolist()])
