"""The text and the size of a variable's card. Sizes are in pixels."""

import functools
import re
from typing import NamedTuple

from sepset.model.interval_names import parse_decimal
from sepset.model.variable import Variable
from sepset.pictures.style import estimate_text_width

# The page's style sheet reads these. A card with more than `max_rows` states scrolls.
METRICS = {
    "line": 16,
    "identifier": 12,
    "title_padding": 4,
    "row": 20,
    "padding": 4,
    "caption": 14,
    "plot": 62,
    "max_rows": 24,
}

# By the kind of a card's body, its height apart from the states.
_EXTRA_HEIGHTS = {
    "discrete": 0,
    "intervals": METRICS["row"] + 2,
    "continuous": METRICS["plot"] + 2 * METRICS["row"],
    "decision": METRICS["caption"],
    "utility": METRICS["row"],
}
_TITLE_SIZE = 13 * 1.12  # the font size, with an allowance for bold text
_STATE_SIZE, _IDENTIFIER_SIZE = 13, 10
_MIN_WIDTH, _MAX_WIDTH_FOR_TITLE, _MAX_WIDTH = 150, 230, 420
_TITLE_MARGINS, _STATE_MARGINS = 16, 90  # the latter holds a probability and its change
_MOMENTS_WIDTH = 190  # of a Gaussian's card
_UTILITY_COLUMN_WIDTH, _UTILITY_CORNERS_WIDTH = 60, 20
_MAX_TITLE_LENGTH = 400  # characters; the Node panel shows all
_WORD = re.compile(r"[^\s_\-/]*[\s_\-/]*")


class Card(NamedTuple):
    lines: tuple[str, ...]  # the label, or else the name, wrapped
    shows_name: bool  # below a label that says something else
    titles: tuple[str, ...]  # of the states
    size: tuple[int, int]


def build_card(variable: Variable, label: str, *, is_decision: bool = False) -> Card:
    body = "decision" if is_decision else variable.kind.value
    if body == "discrete" and has_number_field(variable):
        body = "intervals"
    return _measure_card(variable.name, label, list_state_titles(variable), body)


def has_number_field(variable: Variable) -> bool:
    """States that are only points have none, as a click selects each of their numbers."""
    intervals = variable.intervals if variable.is_discrete else None
    return intervals is not None and any(item.lower < item.upper for item in intervals.items)


def list_state_titles(variable: Variable) -> tuple[str, ...]:
    """Netica's titles are among the aliases, where they precede the numbers of its levels."""
    titles = list(variable.states)
    for alias, index in reversed([*variable.aliases.items()]):
        if not variable.declared_values or parse_decimal(alias) != variable.declared_values[index]:
            titles[index] = alias
    return tuple(titles)


@functools.lru_cache(maxsize=8192)  # an edit changes few cards
def _measure_card(name: str, label: str, titles: tuple[str, ...], body: str) -> Card:
    title = " ".join(label.split()) or name
    shows_name = _simplify_text(title) != _simplify_text(name)
    if len(title) > _MAX_TITLE_LENGTH:
        title = title[:_MAX_TITLE_LENGTH] + "…"
    widths: list[float] = [_MIN_WIDTH, _MOMENTS_WIDTH * (body == "continuous")]
    state_margins = _STATE_MARGINS + _UTILITY_COLUMN_WIDTH * (body == "decision")
    widths += [state_margins + estimate_text_width(text, _STATE_SIZE) for text in titles]
    title_margins = _TITLE_MARGINS + _UTILITY_CORNERS_WIDTH * (body == "utility")
    widths.append(title_margins + shows_name * estimate_text_width(name, _IDENTIFIER_SIZE))
    longest_word = max(map(_measure_title, _WORD.findall(title)))
    # The title makes the card wider only for a word, or to stay within two lines.
    title_width = max(longest_word, 0.6 * _measure_title(title)) + title_margins
    width = round(min(max(*widths, min(title_width, _MAX_WIDTH_FOR_TITLE)), _MAX_WIDTH))
    lines = _wrap_title(title, width - title_margins + 1)
    row_count = min(len(titles), METRICS["max_rows"])
    height = 2 * METRICS["title_padding"] + len(lines) * METRICS["line"]
    height += shows_name * METRICS["identifier"] + row_count * METRICS["row"] + METRICS["padding"]
    return Card(lines, shows_name, titles, (width, height + _EXTRA_HEIGHTS[body]))


def _wrap_title(title: str, width: float) -> tuple[str, ...]:
    """Break between words or, in a word that is wider than a line, between characters."""
    lines = [""]
    for word in _WORD.findall(title):
        for part in word if _measure_title(word) > width else [word]:
            if lines[-1] and _measure_title(lines[-1] + part) > width:
                lines.append("")
            lines[-1] += part
    return tuple(line.rstrip() for line in lines if line)


def _measure_title(text: str) -> float:
    return estimate_text_width(text.rstrip(), _TITLE_SIZE)


def _simplify_text(text: str) -> str:
    return re.sub(r"[\s_]", "", text).casefold()
