"""Parses typed numbers, and blocks of cells pasted from a spreadsheet."""

import csv
import io
import math
import re
from collections.abc import Sequence
from decimal import Decimal, DecimalException

from sepset.errors import ModelError
from sepset.model.cpt_validation import MAX_ROW_SUM_ERROR
from sepset.model.names import make_match_key
from sepset.network.parameter_rows import ParameterRows
from sepset.support.formatting import format_list, format_quantity

MAX_LABELLED_ROWS = 2**17  # of a table into which rows are pasted by their labels

Cells = list[str | None]  # one for each column; None leaves the value as it is
_ColumnIndices = dict[str | Decimal, int]  # by `make_match_key` of the column's name

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_GROUPED_NUMBERS = {  # by thousands separator, with the other mark before any decimals
    separator: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{separator}\d{{3}})+(\{mark}\d*)?")
    for separator, mark in (",.", ".,")
}
_SPACED_THOUSANDS = re.compile(r"(?<=\d) (?=\d{3}(?!\d))")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\s'](?=\d{3}(?!\d))")


def parse_number(text: str, *, is_probability: bool) -> float:
    """Parse such as 0.25, 0,25, 25 %, 1/4, 2.5e-1 or 1,234.5. Raises ModelError otherwise."""
    body = _GROUPING_SPACE.sub("", text.strip().replace("−", "-"))
    numerator, slash, denominator = body.removesuffix("%").partition("/")
    try:
        value = _parse_decimal(numerator.strip(), text, is_probability)
        if slash:
            value /= _parse_decimal(denominator.strip(), text, is_probability)
        number = float(value / 100 if body.endswith("%") else value)
    except DecimalException:
        number = math.nan
    if not math.isfinite(number):
        raise ModelError(f"{text!r} is not a finite number")
    return number + 0.0


def _parse_decimal(digits: str, text: str, is_probability: bool) -> Decimal:
    for separator, pattern in _GROUPED_NUMBERS.items():
        if not is_probability and pattern.fullmatch(digits):
            if digits.count(",") + digits.count(".") > 1:
                digits = digits.replace(separator, "")
            elif separator == ",":
                raise ModelError(
                    f"{text!r} could mean {digits.replace(',', '')} or {digits.replace(',', '.')};"
                    " write one of those"
                )
    if not _NUMBER.fullmatch(digits := digits.replace(",", ".")):
        raise ModelError(f"{text!r} is not a number")
    return Decimal(digits)


def parse_pasted_block(
    text: str, table: ParameterRows, row: int, column: int
) -> list[tuple[int, Cells]]:
    """The cells to change in each row, for a paste at the cell (`row`, `column`).

    A header row selects the columns by name, and leading label columns select the rows by their
    parents' states. A block with the states down its first column is transposed first.
    """
    # In a table of one column, a space before three digits separates thousands, not cells.
    block, has_gap = _split_cells(
        _SPACED_THOUSANDS.sub("", text) if len(table.columns) == 1 else text
    )
    names = {make_match_key(name): index for index, name in enumerate(table.columns)}
    if _is_transposed(block, names, table.are_distributions):
        block = [[*cells] for cells in zip(*block, strict=True)]
    width = len(block[0])
    header = block.pop(0) if _has_header(block, table, names) else None
    if not block:
        raise ModelError("the pasted text has no row of numbers")
    label_count = _count_label_columns(block, header, table, names)
    columns = _find_columns(header, label_count, width, table, names, column)
    if label_count and table.conditions:
        rows = _find_rows([cells[:label_count] for cells in block], header, table)
    else:
        if has_gap and len(block) != len(table.values):
            raise ModelError(
                "the block has an empty row, which would shift the rows below it; fill it in, or"
                " paste the parts separately"
            )
        start = 0 if len(block) == len(table.values) else row
        rows = list(range(start, start + len(block)))
        if rows[-1] >= len(table.values):
            available = len(table.values) - start
            raise ModelError(
                f"the block has {format_quantity(len(block), 'row')}, and the table has"
                f" {available:,} from this cell"
            )
    if not table.are_distributions:
        _reject_ambiguous_points([cell for cells in block for cell in cells[label_count:]])
    changes = []
    for index, cells in zip(rows, block, strict=True):
        by_column = dict(zip(columns, cells[label_count:], strict=True))
        changes.append((index, [by_column.get(key) for key in range(len(table.columns))]))
    return changes


def _reject_ambiguous_points(cells: Sequence[str]) -> None:
    """Beside a decimal comma, a point before three digits may separate thousands."""
    if any(cell.rfind(",") > cell.rfind(".") and cell.count(",") == 1 for cell in cells):
        for cell in filter(_GROUPED_NUMBERS["."].fullmatch, cells):
            if "," not in cell and cell.count(".") == 1:
                raise ModelError(
                    f"{cell!r} could mean {cell.replace('.', '')}, as other cells have a decimal"
                    " comma; paste the numbers without thousands separators"
                )


def _split_cells(text: str) -> tuple[list[list[str]], bool]:
    """The non-empty rows, and whether an empty row precedes one of them.

    Cells are separated by tabs, or else by semicolons, or else by spaces.
    """
    if delimiter := next((mark for mark in "\t;" if mark in text), None):
        try:
            lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
        except csv.Error as error:
            raise ModelError(f"the pasted text is not a table: {error}") from None
    else:
        lines = [re.split(r"(?:,? )+(?![ %])", line.strip()) for line in text.splitlines()]
    is_filled = [any(map(str.strip, line)) for line in lines]
    lines = [cells for line in lines if any(cells := [cell.strip() for cell in line])]
    if not lines:
        raise ModelError("the pasted text is empty")
    width = max(index + 1 for line in lines for index, cell in enumerate(line) if cell)
    if width * len(lines) > 16 * len(text):
        raise ModelError("the pasted rows differ too much in length to be a table")
    return [(line + [""] * width)[:width] for line in lines], not all(is_filled[: len(lines)])


def _is_text(cell: str) -> bool:
    try:
        parse_number(cell, is_probability=True)
    except ModelError:
        return bool(cell)
    return False


def _has_names(cells: Sequence[str], names: _ColumnIndices) -> bool:
    """Whether `cells` end with the name of every column, in any order."""
    return {*map(make_match_key, cells[-len(names) :])} == names.keys()


def _is_transposed(block: list[list[str]], names: _ColumnIndices, are_distributions: bool) -> bool:
    """As in GeNIe, which has a row for each state and a column for each configuration."""
    first_column = [cells[0] for cells in block]
    if len(block[0]) < 2 or not _has_names(first_column, names):
        return False
    if _has_names(block[0], names):  # a parent has the same states, so only the sums can tell
        rows = [cells[1:] for cells in block[-len(names) :]]
        columns = [[*cells] for cells in zip(*rows, strict=True)]
        return (
            are_distributions
            and all(map(_could_be_distribution, columns))
            and not any(_is_text(cell) or not cell for cells in rows for cell in cells)
            and not all(map(_could_be_distribution, rows))
        )
    if not any(map(_is_text, first_column[-len(names) :])):
        return False
    # If the one parent has the same states, a square block could also be labelled rows.
    is_square = len(block) == len(block[0]) - 1 == len(names)
    return not (is_square and all(_could_be_distribution(cells[1:]) for cells in block))


def _could_be_distribution(cells: list[str]) -> bool:
    try:
        total = sum(parse_number(cell, is_probability=True) for cell in cells)
    except ModelError:
        return True  # the row is refused later, with the reason
    return min(abs(total - 1), abs(total / 100 - 1)) <= MAX_ROW_SUM_ERROR


def _has_header(block: list[list[str]], table: ParameterRows, names: _ColumnIndices) -> bool:
    """If the states are numbers, their header is known only by its labels or by the row count."""
    first = block[0]
    is_named = make_match_key(first[-1]) in names
    if all(map(_is_text, first[-len(names) :])) or (is_named and _is_text(first[-1])):
        return True
    labels = {*map(make_match_key, first[: -len(names)])}
    has_condition_names = bool(labels) and labels <= {"", *map(make_match_key, table.conditions)}
    return _has_names(first, names) and (has_condition_names or len(block) == len(table.values) + 1)


def _count_label_columns(
    block: list[list[str]],
    header: list[str] | None,
    table: ParameterRows,
    names: _ColumnIndices,
) -> int:
    width = len(block[0])
    text_columns = (
        index
        for index in range(width)
        if not all(_is_text(cells[index]) or not cells[index] for cells in block)
    )
    text_count = next(text_columns, width) if block[0][0] else 0
    if header:
        named = (index for index, cell in enumerate(header) if make_match_key(cell) in names)
        return max(next(named, text_count), width - len(names))
    count = max(width - len(names), text_count * (text_count == len(table.conditions)))
    if count not in (0, len(table.conditions)) and (table.conditions or count != text_count):
        raise ModelError(
            f"the block has {format_quantity(width, 'column')}, and the table has {len(names)}"
            + (f", after {len(table.conditions)} of labels" if table.conditions else "")
        )
    return count


def _find_columns(
    header: list[str] | None,
    label_count: int,
    width: int,
    table: ParameterRows,
    names: _ColumnIndices,
    column: int,
) -> list[int]:
    count = width - label_count
    if header:
        columns = [names.get(make_match_key(cell), -1) for cell in header[label_count:]]
        if not columns or -1 in columns or len({*columns}) < count:
            raise ModelError(
                f"the header has {format_list(map(repr, header[label_count:] or header))}, but the"
                f" columns are {format_list(map(repr, table.columns))}"
            )
        return columns
    start = 0 if count == len(table.columns) else column
    if start + count > len(table.columns):
        raise ModelError(
            f"the block has {format_quantity(count, 'column')}, and the table has"
            f" {len(table.columns) - start} from this cell"
        )
    return list(range(start, start + count))


def _find_rows(
    labels: list[list[str]], header: list[str] | None, table: ParameterRows
) -> list[int]:
    """A blank label repeats the one above it, as a merged cell does."""
    conditions = [*map(make_match_key, table.conditions)]
    if len(labels[0]) != len(conditions) or len(table.values) > MAX_LABELLED_ROWS:
        raise ModelError(
            f"pasted labels must be one column for each of {format_list(table.conditions)}, in a"
            f" table of at most {MAX_LABELLED_ROWS:,} rows"
        )
    headings = [*map(make_match_key, header[: len(conditions)])] if header else []
    order = (
        [*map(headings.index, conditions)]
        if {*headings} == {*conditions}
        else range(len(conditions))
    )
    if any(
        name in headings and headings[i] != name for i, name in zip(order, conditions, strict=True)
    ):
        raise ModelError(f"the label columns must be headed {format_list(table.conditions)}")
    exact = {tuple(table.get_labels(row)): row for row in range(len(table.values))}
    indices = {tuple(map(make_match_key, key)): row for key, row in exact.items()}
    rows: dict[int, None] = {}
    previous = labels[0]
    for cells in labels:
        previous = [cell or above for cell, above in zip(cells, previous, strict=True)]
        key = tuple(previous[index] for index in order)
        row = exact.get(key, indices.get(tuple(map(make_match_key, key))))
        if row is None or row in rows:
            problem = "is not a row of the table" if row is None else "is pasted twice"
            raise ModelError(f"{', '.join(key)!r} {problem}")
        rows[row] = None
    return list(rows)
