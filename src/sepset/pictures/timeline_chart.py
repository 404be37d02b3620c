"""A chart of beliefs over time: stacked probabilities, or a mean with a band of two sds."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sepset.errors import FormatError
from sepset.pictures.axes import compute_ticks
from sepset.pictures.geometry import Box, Point
from sepset.pictures.picture import Picture
from sepset.pictures.style import (
    BLUE,
    BORDER_COLOUR,
    CAPTION_FONT_SIZE,
    GREEN,
    MARGIN,
    ORANGE,
    PURPLE,
    SKY_BLUE,
    TRACK_COLOUR,
    VERMILION,
    EdgeStyle,
    estimate_text_width,
    truncate_text,
)
from sepset.pictures.svg import render_legend, render_stroke
from sepset.pictures.svg_elements import (
    format_path,
    render_caption,
    render_document,
    render_element,
    render_heading,
    render_rect,
)
from sepset.support.formatting import format_quantity

_PLOT_LEFT, _PLOT_WIDTH, _PLOT_HEIGHT, _HEADING_HEIGHT, _PANEL_GAP = 84, 560, 96, 30, 12
_LINE_HEIGHT, _SWATCH_SIZE, _MAX_LABEL_LENGTH, _MAX_NOTE_LENGTH = 16, 10, 28, 84
# Neighbours differ in lightness, so that the stack is legible without hue.
_STATE_COLOURS = (BLUE, "#D5ECFA", GREEN, PURPLE, SKY_BLUE, VERMILION)
_BAND_COLOUR = "#C4E2F4"
_MEAN_STYLE, _FINDING_STYLE = EdgeStyle(BLUE, 1.8), EdgeStyle(ORANGE, 4.0)


class TimelinePanel(NamedTuple):
    """One variable, with a value for each bin of slices. The field names are JSON keys."""

    name: str
    kind: Literal["discrete", "continuous"]
    series: Mapping[str, list[float]]  # by state; or "mean", "lower" and "upper"
    observed: list[bool]  # whether a slice of the bin has a finding


@dataclass(frozen=True, repr=False)
class Timeline(Picture):
    """The field names are JSON keys."""

    axis: str
    edges: Sequence[int]  # bin i holds the slices from edges[i] up to edges[i + 1]
    panels: Sequence[TimelinePanel]
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "panels": [panel._asdict() for panel in self.panels]}

    def dot(self) -> str:
        raise FormatError("a timeline has no DOT form; use SVG, or the view 'beliefs'")

    def svg(self) -> str:
        elements: list[str] = []
        bottom, label_width = MARGIN - _PANEL_GAP, 0.0
        for panel in self.panels:
            plot = Box(_PLOT_LEFT, bottom + _PANEL_GAP + _HEADING_HEIGHT, _PLOT_WIDTH, _PLOT_HEIGHT)
            elements.append(render_heading(truncate_text(panel.name), plot.x, plot.y - 20))
            if panel.kind == "discrete":
                elements += self._render_stack(panel, plot)
                keys = [*zip(panel.series, _STATE_COLOURS, strict=False)][::-1]
            else:
                elements += self._render_band(panel, plot)
                keys = [("mean", BLUE), ("± 2 sd", _BAND_COLOUR)]
            keys = [(truncate_text(label, _MAX_LABEL_LENGTH), colour) for label, colour in keys]
            widths = (estimate_text_width(label, CAPTION_FONT_SIZE) for label, _ in keys)
            label_width = max(label_width, *widths)
            elements += [*_render_keys(keys, plot), *self._render_findings(panel, plot)]
            elements.append(render_rect(plot, fill="none", stroke=BORDER_COLOUR))
            bottom = int(plot.corners[1][1])
        elements += self._render_time_axis(bottom)
        bottom += 2 * _LINE_HEIGHT
        width = math.ceil(_PLOT_LEFT + _PLOT_WIDTH + 28 + label_width + MARGIN)
        for note in self.notes:
            bottom += _LINE_HEIGHT
            elements.append(render_caption(truncate_text(note, _MAX_NOTE_LENGTH), MARGIN, bottom))
        has_findings = any(any(panel.observed) for panel in self.panels)
        legend = render_legend(
            [(_FINDING_STYLE, "observed")] * has_findings, bottom + MARGIN, width
        )
        return render_document(self._describe(), width, legend.bottom, elements + legend.elements)

    def _compute_x(self, position: float) -> float:
        """Slice i spans the positions from i to i + 1."""
        first, last = self.edges[0], self.edges[-1]
        return _PLOT_LEFT + _PLOT_WIDTH * (position - first) / (last - first)

    def _render_stack(self, panel: TimelinePanel, plot: Box) -> Iterator[str]:
        xs, bottom = [*map(self._compute_x, self.edges)], plot.y + plot.height
        totals = [[*itertools.accumulate(row)] for row in zip(*panel.series.values(), strict=True)]
        # Each state's area reaches the baseline, and those before it are painted over it.
        for state in reversed(range(len(panel.series))):
            ys = [bottom - plot.height * row[state] for row in totals]
            steps = [(x, y) for *ends, y in zip(xs, xs[1:], ys, strict=False) for x in ends]
            outline = [(xs[0], bottom), *steps, (xs[-1], bottom)]
            yield _render_area(outline, _STATE_COLOURS[state])
        for tick in (0, 0.5, 1):
            yield render_caption(f"{tick:.0%}", plot.x - 6, bottom - tick * plot.height, "end")

    def _render_band(self, panel: TimelinePanel, plot: Box) -> Iterator[str]:
        values = [value for series in panel.series.values() for value in series]
        if not math.isfinite(4 * sum(map(abs, values))):
            yield render_caption("the values overflow", *plot.centre, "middle")
            return
        low, high = min(values), max(values)
        if high - low <= max(1e-12 * abs(low), 1e-300):
            low, high = low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2
        ticks, digits = compute_ticks(low, high)

        def compute_y(value: float) -> float:
            return plot.y + plot.height * ((ticks[-1] - value) / (ticks[-1] - ticks[0]))

        for tick in ticks:
            line = format_path(
                [(plot.x, compute_y(tick)), (plot.x + plot.width, compute_y(tick))], "L"
            )
            yield render_element("path", d=line, stroke=TRACK_COLOUR)
            yield render_caption(f"{tick:.{digits + 2}g}", plot.x - 6, compute_y(tick), "end")
        centres = [self._compute_x(sum(ends) / 2) for ends in itertools.pairwise(self.edges)]
        curves = {}
        for name, series in panel.series.items():
            xs, ys = centres, [*map(compute_y, series)]
            if len(series) == 1:  # a line needs two points
                xs, ys = [plot.x, plot.x + plot.width], ys * 2
            curves[name] = [*zip(xs, ys, strict=True)]
        yield _render_area(curves["upper"] + curves["lower"][::-1], _BAND_COLOUR)
        yield render_stroke(format_path(curves["mean"], "L"), _MEAN_STYLE)

    def _render_findings(self, panel: TimelinePanel, plot: Box) -> Iterator[str]:
        start = 0
        for is_observed, run in itertools.groupby(panel.observed):
            stop = start + len([*run])
            if is_observed:
                ends = [(self._compute_x(self.edges[end]), plot.y - 5) for end in (start, stop)]
                yield render_stroke(format_path(ends, "L"), _FINDING_STYLE)
            start = stop

    def _render_time_axis(self, top: float) -> Iterator[str]:
        first, last = self.edges[0], self.edges[-1] - 1
        ticks = range(first, last + 1) if last - first < 12 else compute_ticks(first, last)[0]
        for tick in ticks:
            if first <= tick <= last:
                yield render_caption(
                    f"{tick:,.0f}", self._compute_x(tick + 0.5), top + 12, "middle"
                )
        centre = _PLOT_LEFT + _PLOT_WIDTH / 2
        yield render_caption(truncate_text(self.axis), centre, top + 12 + _LINE_HEIGHT, "middle")

    def _describe(self) -> str:
        slices = format_quantity(self.edges[-1] - self.edges[0], "slice")
        return f"the beliefs in {format_quantity(len(self.panels), 'variable')} over {slices}"


def _render_area(outline: Sequence[Point], colour: str) -> str:
    return render_element("path", d=format_path(outline, "L") + "z", fill=colour)


def _render_keys(keys: Sequence[tuple[str, str]], plot: Box) -> Iterator[str]:
    """A label and a colour for each series, to the right of the plot."""
    for row, (label, colour) in enumerate(keys):
        x, y = plot.x + plot.width + 12, plot.y + (row + 0.5) * _LINE_HEIGHT
        yield render_rect(Box(x, y - _SWATCH_SIZE / 2, _SWATCH_SIZE, _SWATCH_SIZE), fill=colour)
        yield render_caption(label, x + _SWATCH_SIZE + 6, y)
