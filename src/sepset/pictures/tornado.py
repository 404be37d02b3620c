"""A tornado chart: the range of a posterior probability as each of several parameters varies."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sepset.pictures.axes import compute_ticks
from sepset.pictures.geometry import Box
from sepset.pictures.picture import Picture
from sepset.pictures.style import (
    GREY,
    MARGIN,
    TEXT_COLOUR,
    TEXT_FONT_SIZE,
    TITLE_FONT_SIZE,
    TRACK_COLOUR,
    VERTEX_STYLES,
    estimate_text_width,
    truncate_text,
)
from sepset.pictures.svg import render_legend
from sepset.pictures.svg_elements import (
    format_path,
    render_caption,
    render_document,
    render_element,
    render_group,
    render_heading,
    render_rect,
    render_text,
)
from sepset.support.formatting import format_quantity

_PLOT_TOP, _PLOT_WIDTH, _VALUE_COLUMN_WIDTH = 58, 340, 72
_ROW_HEIGHT, _BAR_HEIGHT, _LINE_HEIGHT = 23, 14, 14
_MAX_LINE_LENGTH, _MAX_LABEL_LINES = 72, 4


class TornadoBar(NamedTuple):
    """One parameter's sensitivity range. The field names are JSON keys."""

    label: str
    value: float
    figure: str  # `value`, formatted
    lowered: float  # the posterior with the parameter's odds halved
    raised: float  # the posterior with its odds doubled


@dataclass(frozen=True, repr=False)
class Tornado(Picture):
    """The field names are JSON keys."""

    subject: str
    figure: str  # `probability`, formatted
    probability: float
    swings: Sequence[TornadoBar]  # widest range first

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "swings": [bar._asdict() for bar in self.swings]}

    def svg(self) -> str:
        title = f"{truncate_text(self.subject, _MAX_LINE_LENGTH)} = {self.figure}"
        title += "" if self.swings else ", and no entry moves it visibly"
        labels = [_wrap_label(bar.label) for bar in self.swings]
        widths = [estimate_text_width(line, TEXT_FONT_SIZE) for lines in labels for line in lines]
        label_x = MARGIN + max(widths, default=0)
        value_x = label_x + _VALUE_COLUMN_WIDTH
        heights = [_ROW_HEIGHT + _LINE_HEIGHT * (len(lines) - 1) for lines in labels]
        plot = Box(value_x + 24, _PLOT_TOP, _PLOT_WIDTH, sum(heights))
        row_ys = [plot.y + sum(heights[:row]) + height / 2 for row, height in enumerate(heights)]
        right, bottom = plot.corners[1]
        width = math.ceil(
            max(right + 2 * MARGIN, 1.1 * estimate_text_width(title, TITLE_FONT_SIZE))
        )
        elements = [render_heading(title, MARGIN, 22)]
        if not self.swings:
            return render_document(self._describe(), width, 44, elements)

        for caption, x in (("entry", label_x), ("value", value_x)):
            elements.append(render_caption(caption, x, plot.y - 10, "end"))
        for lines, bar, row_y in zip(labels, self.swings, row_ys, strict=True):
            for index, line in enumerate(lines):
                y = row_y + _LINE_HEIGHT * (index - (len(lines) - 1) / 2)
                elements.append(render_text(line, label_x, y, text_anchor="end"))
            elements.append(render_text(bar.figure, value_x, row_y, text_anchor="end", fill=GREY))
        entries = [("lowered", "its odds halved"), ("raised", "its odds doubled")]
        legend = render_legend(entries, bottom + MARGIN, width)
        elements += [*self._render_plot(plot, row_ys), *legend.elements]
        return render_document(self._describe(), width, math.ceil(legend.bottom), elements)

    def _render_plot(self, plot: Box, row_ys: Sequence[float]) -> Iterator[str]:
        ends = [end for bar in self.swings for end in (bar.lowered, bar.raised)]
        ticks, digits = compute_ticks(min(self.probability, *ends), max(self.probability, *ends))

        def compute_x(probability: float) -> float:
            return plot.x + plot.width * (probability - ticks[0]) / (ticks[-1] - ticks[0])

        def render_gridline(x: float, colour: str) -> str:
            line = format_path([(x, plot.y), (x, plot.y + plot.height)], "L")
            return render_element("path", d=line, stroke=colour)

        for tick in ticks:
            yield render_gridline(compute_x(tick), TRACK_COLOUR)
        for tick in ticks if digits < 6 else (ticks[0], ticks[-1]):
            yield render_caption(f"{tick:.{digits}g}", compute_x(tick), plot.y - 10, "middle")
        baseline_x = compute_x(self.probability)
        for bar, row_y in zip(self.swings, row_ys, strict=True):
            top, halves = row_y - _BAR_HEIGHT / 2, []
            for style, end in (("lowered", bar.lowered), ("raised", bar.raised)):
                box = Box.from_points([(baseline_x, top), (compute_x(end), top + _BAR_HEIGHT)])
                halves.append(render_rect(box, fill=VERTEX_STYLES[style].fill))
            yield render_group(halves, f"{bar.label}: from {bar.lowered:.6g} to {bar.raised:.6g}")
        yield render_gridline(baseline_x, TEXT_COLOUR)

    def _describe(self) -> str:
        return f"a tornado chart of {self.subject}, with {format_quantity(len(self.swings), 'bar')}"


def _wrap_label(label: str) -> list[str]:
    """Wrap before truncating, because two rows of a CPT may differ in any one parent's state."""
    label = truncate_text(label, _MAX_LABEL_LINES * _MAX_LINE_LENGTH)
    return textwrap.wrap(label, _MAX_LINE_LENGTH, break_on_hyphens=False)
