"""Colours, fonts and text metrics. The hues are Okabe and Ito's colour-blind-safe palette."""

import functools
from typing import NamedTuple

from sepset.support.formatting import escape_unprintable, measure_text_width

BLUE, SKY_BLUE, ORANGE, GREEN = "#0072B2", "#56B4E9", "#E69F00", "#009E73"
VERMILION, PURPLE, GREY = "#D55E00", "#CC79A7", "#5C6875"
TEXT_COLOUR, BACKGROUND_COLOUR = "#1C2733", "#FFFFFF"
BORDER_COLOUR, TRACK_COLOUR = "#A9B4C0", "#EBEFF3"

FONT_FAMILY = "Inter, 'Segoe UI', Helvetica, Arial, sans-serif"
TITLE_FONT_SIZE, TEXT_FONT_SIZE, CAPTION_FONT_SIZE = 13, 12, 11
MARGIN = 16  # pixels around a picture

_NARROW_CHARACTERS, _WIDE_CHARACTERS = frozenset("ijlftrI.,:;'|![]() "), frozenset("mwMW%@…")


class VertexStyle(NamedTuple):
    fill: str
    stroke: str
    stroke_width: float = 1.0
    bar_colour: str = BLUE
    text_colour: str = TEXT_COLOUR
    corner_radius: float = 6.0


class EdgeStyle(NamedTuple):
    stroke: str
    stroke_width: float = 1.2
    dash_array: str | None = None


# The keys are the values of "look" in `Picture.to_dict`.
# No two styles in one picture differ by hue alone.
VERTEX_STYLES = {
    "plain": VertexStyle("#EEF3F8", BORDER_COLOUR),
    "faint": VertexStyle(BACKGROUND_COLOUR, "#CDD4DC", text_colour=GREY),
    "finding": VertexStyle("#FCE7BA", ORANGE, 2.0, bar_colour=ORANGE),
    "soft finding": VertexStyle("#FEF5E0", ORANGE, bar_colour=ORANGE),
    "asked": VertexStyle(BLUE, BLUE, text_colour=BACKGROUND_COLOUR),
    "passed": VertexStyle("#D6F1E8", GREEN),
    "parent": VertexStyle("#D5ECFA", SKY_BLUE, 2.0, corner_radius=0),
    "child": VertexStyle("#D6F1E8", GREEN, 2.0),
    "co-parent": VertexStyle("#F6E2ED", PURPLE, 2.0, corner_radius=15),
    "clique": VertexStyle("#DCEDF8", BLUE, corner_radius=15),
    "root": VertexStyle(BLUE, BLUE, text_colour=BACKGROUND_COLOUR, corner_radius=15),
    "separator": VertexStyle(BACKGROUND_COLOUR, BORDER_COLOUR, text_colour=GREY, corner_radius=0),
    "chance": VertexStyle("#EEF3F8", "#8795A4"),
    "decision": VertexStyle("#D6F1E8", GREEN, 1.6, bar_colour=GREEN, corner_radius=0),
    "fixed decision": VertexStyle("#FCE7BA", ORANGE, 2.0, bar_colour=ORANGE, corner_radius=0),
    "utility": VertexStyle("#F6E2ED", PURPLE, 1.6),
    "lowered": VertexStyle(ORANGE, ORANGE, corner_radius=0),
    "raised": VertexStyle(BLUE, BLUE, corner_radius=0),
}
EDGE_STYLES = {
    "plain": EdgeStyle("#75818E"),
    "faint": EdgeStyle("#C3CBD4"),
    "open": EdgeStyle(GREEN, 3.0),
    "blocked": EdgeStyle(VERMILION, 2.0, "3 4"),
    "moral": EdgeStyle(BLUE, 2.0, "7 4"),
    "fill-in": EdgeStyle(VERMILION, 2.2, "2 4"),
    "information": EdgeStyle("#75818E", 1.2, "5 4"),
    "undirected": EdgeStyle(BLUE, 2.0),
    "only in first": EdgeStyle(VERMILION, 2.2, "2 4"),
    "only in second": EdgeStyle(BLUE, 2.0, "7 4"),
    "temporal": EdgeStyle(BLUE, 2.0),
    "initial": EdgeStyle("#75818E", 1.2, "5 4"),
    "reoriented": EdgeStyle(ORANGE, 3.0),
}
# For the curves of one chart.
SERIES_STYLES = (
    EdgeStyle(BLUE, 2.0),
    EdgeStyle(ORANGE, 2.0, "7 3"),
    EdgeStyle(GREEN, 2.0, "2 2"),
    EdgeStyle(VERMILION, 2.0, "9 3 2 3"),
    EdgeStyle(PURPLE, 2.0, "4 4"),
    EdgeStyle(SKY_BLUE, 2.0, "13 3"),
)
_MIN_ARC_WIDTH, _MAX_ARC_WIDTH = 0.5, 4.5


def get_edge_style(name: str, strength: float | None = None) -> EdgeStyle:
    """The style `name`, with a width that is linear in `strength` if there is one."""
    if strength is None:
        return EDGE_STYLES[name]
    width = _MIN_ARC_WIDTH + strength * (_MAX_ARC_WIDTH - _MIN_ARC_WIDTH)
    return EDGE_STYLES[name]._replace(stroke_width=round(width, 2))


def truncate_text(text: str, max_length: int = 48) -> str:
    """Elide the middle of `text`, because names often differ only in their suffix."""
    text = escape_unprintable(text)
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[:half]}…{text[1 - half :]}"


def format_figure(value: float, digits: int = 4) -> str:
    """`value` to `digits` significant digits, but without an exponent up to a billion."""
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"  # the sum turns -0.0 into 0.0


@functools.lru_cache(maxsize=4096)  # state names and percentages recur in every node
def estimate_text_width(text: str, font_size: float) -> float:
    """An upper estimate in pixels; the actual font depends on the viewer."""
    return font_size * sum(map(_estimate_character_width, text))


def _estimate_character_width(character: str) -> float:
    if character in _WIDE_CHARACTERS:
        return 0.95
    if character in _NARROW_CHARACTERS:
        return 0.38
    return 0.74 if character.isupper() else 1.05 if measure_text_width(character) > 1 else 0.63
