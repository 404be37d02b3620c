"""Measures a vertex's box and renders it as SVG."""

import math
from collections.abc import Iterator, Sequence

from sepset.pictures.density import DensityCurve
from sepset.pictures.geometry import Box, Shape
from sepset.pictures.scene import Vertex, VertexRow
from sepset.pictures.style import (
    BACKGROUND_COLOUR,
    CAPTION_FONT_SIZE,
    GREY,
    TEXT_FONT_SIZE,
    TITLE_FONT_SIZE,
    TRACK_COLOUR,
    VERTEX_STYLES,
    estimate_text_width,
    format_figure,
    truncate_text,
)
from sepset.pictures.svg_elements import (
    format_path,
    render_caption,
    render_element,
    render_rect,
    render_text,
)

_PADDING, _COLUMN_GAP = 9, 7
_TITLE_ONLY_HEIGHT, _HEADER_HEIGHT, _LINE_HEIGHT = 30, 25, 17
_MIN_BAR_WIDTH, _BAR_HEIGHT = 62, 9
_MIN_DENSITY_WIDTH, _DENSITY_HEIGHT = 120, 40
# The size of a shape, relative to that of the box around its text.
_SHAPE_SCALES = {"box": (1.0, 1.0), "ellipse": (1.25, 1.2), "diamond": (1.5, 1.6)}


def build_vertex(
    name: str,
    style: str = "plain",
    *,
    rows: Sequence[VertexRow] = (),
    tooltip: str = "",
    title: Sequence[str] = (),
    subtitle: str = "",
    footer: str = "",
    density: DensityCurve | None = None,
    shape: Shape = "box",
) -> Vertex:
    """Build a vertex sized to its content. `title` is a list of lines, and defaults to `name`."""
    title = title or [truncate_text(name)]
    width = max(1.04 * estimate_text_width(line, TITLE_FONT_SIZE) for line in title)
    height = _TITLE_ONLY_HEIGHT + _LINE_HEIGHT * (len(title) - 1)
    if rows:
        has_bars = any(row.bar_fraction is not None for row in rows)
        width = max(width, _measure_text_columns(rows) + (_COLUMN_GAP + _MIN_BAR_WIDTH) * has_bars)
        captions = [text for text in (subtitle, footer) if text]
        width = max([width, *(estimate_text_width(text, CAPTION_FONT_SIZE) for text in captions)])
        height = _HEADER_HEIGHT + _LINE_HEIGHT * (len(rows) + len(captions)) + _PADDING
    if density:
        axis_width = estimate_text_width("    ".join(_label_axis(density)), CAPTION_FONT_SIZE)
        width = max(width, _MIN_DENSITY_WIDTH, axis_width)
        height += _DENSITY_HEIGHT + _LINE_HEIGHT
    width = max(math.ceil(width) + 2 * _PADDING, _TITLE_ONLY_HEIGHT + 6)
    x_scale, y_scale = _SHAPE_SCALES[shape]
    if shape != "box":
        width = max(width, 1.2 * height)
    size = math.ceil(width * x_scale), math.ceil(height * y_scale)
    return Vertex(
        name,
        size,
        title,
        style,
        rows,
        tooltip or name,
        subtitle,
        shape=shape,
        footer=footer,
        density=density,
    )


def render_vertex(vertex: Vertex, box: Box) -> Iterator[str]:
    style = VERTEX_STYLES[vertex.style]
    border: dict[str, str | float] = {
        "stroke": style.stroke,
        "stroke_width": style.stroke_width,
    }
    if vertex.rows:
        yield render_rect(box, fill=style.fill, rx=style.corner_radius)
        yield _render_body(box, style.corner_radius)
        yield render_rect(box, fill="none", rx=style.corner_radius, **border)
        yield from _render_rows(vertex, box, style.bar_colour)
        title_y = box.y + (_HEADER_HEIGHT + 1) / 2
    else:
        yield _render_shape(vertex.shape, box, style.corner_radius, fill=style.fill, **border)
        title_y = box.centre[1] - _LINE_HEIGHT * (len(vertex.title) - 1) / 2
    for index, line in enumerate(vertex.title):
        yield render_text(
            line,
            box.centre[0],
            title_y + index * _LINE_HEIGHT,
            text_anchor="middle",
            font_size=TITLE_FONT_SIZE,
            font_weight=600 if vertex.rows else 500,
            fill=style.text_colour,
        )


def _render_shape(shape: Shape, box: Box, radius: float, **paint: str | float) -> str:
    (x, y), ((left, top), (right, bottom)) = box.centre, box.corners
    if shape == "ellipse":
        return render_element("ellipse", "", cx=x, cy=y, rx=x - left, ry=y - top, **paint)
    if shape == "diamond":
        outline = format_path([(x, top), (right, y), (x, bottom), (left, y)], "L")
        return render_element("path", "", d=outline + "z", **paint)
    return render_rect(box, rx=radius, **paint)


def _render_body(box: Box, radius: float) -> str:
    """The background below the header, with only its bottom corners rounded."""
    side, corner = box.height - _HEADER_HEIGHT - radius, f"a{radius},{radius} 0 0 0 {radius}"
    path_data = (
        f"M{box.x},{box.y + _HEADER_HEIGHT:.1f}v{side}{corner},{radius}"
        f"h{box.width - 2 * radius}{corner},{-radius}v{-side}z"
    )
    return render_element("path", d=path_data, fill=BACKGROUND_COLOUR)


def _render_rows(vertex: Vertex, box: Box, bar_colour: str) -> Iterator[str]:
    rows, top = vertex.rows, box.y + _HEADER_HEIGHT + (_PADDING + _LINE_HEIGHT) / 2
    if vertex.subtitle:
        yield render_caption(vertex.subtitle, box.centre[0], top, "middle")
        top += _LINE_HEIGHT
    left, right = box.x + _PADDING, box.x + box.width - _PADDING
    if vertex.density:
        plot = Box(left, top - _LINE_HEIGHT / 2 + 3, right - left, _DENSITY_HEIGHT - 3)
        yield from _render_density(vertex.density, plot, bar_colour)
        top += _DENSITY_HEIGHT + _LINE_HEIGHT
    track_x = left + _measure_column([row.label for row in rows]) + _COLUMN_GAP
    track_width = right - left - _measure_text_columns(rows) - _COLUMN_GAP
    for index, (label, value_text, fraction) in enumerate(rows):
        y = top + index * _LINE_HEIGHT
        text_colour = GREY if fraction == 0 else None
        yield render_text(label, left, y, fill=text_colour)
        yield render_text(value_text, right, y, text_anchor="end", fill=text_colour)
        if fraction is not None:
            track = Box(track_x, y - _BAR_HEIGHT / 2, track_width, _BAR_HEIGHT)
            yield render_rect(track, fill=TRACK_COLOUR, rx=2)
            if fraction > 0:
                bar = track._replace(width=max(fraction * track_width, 1))
                yield render_rect(bar, fill=bar_colour, rx=2)
    if vertex.footer:
        yield render_caption(vertex.footer, box.centre[0], top + len(rows) * _LINE_HEIGHT, "middle")


def _render_density(curve: DensityCurve, plot: Box, colour: str) -> Iterator[str]:
    """The curve fills the height. A point mass is a stem, with its probability as its height."""
    (left, _), (right, bottom) = plot.corners
    span = curve.high - curve.low

    def compute_x(value: float) -> float:
        return left + plot.width * ((value - curve.low) / span if span else 0.5)

    yield render_element("path", d=format_path([(left, bottom), (right, bottom)], "L"), stroke=GREY)
    if curve.xs:
        peak = max(curve.densities)
        pairs = zip(curve.xs, curve.densities, strict=True)
        points = [(compute_x(x), bottom - plot.height * (density / peak)) for x, density in pairs]
        area = format_path([(left, bottom), *points, (right, bottom)], "L")
        yield render_element("path", d=area, fill=colour, fill_opacity="0.25")
        yield render_element("path", d=format_path(points, "L"), fill="none", stroke=colour)
    for value, probability in curve.point_masses:
        x, y = compute_x(value), bottom - plot.height * probability
        yield render_element("path", d=format_path([(x, bottom), (x, y)], "L"), stroke=colour)
        yield render_element("circle", cx=x, cy=y, r=2.2, fill=colour)
    anchors = [(left, "start"), (right, "end")] if span else [(plot.centre[0], "middle")]
    for label, (x, anchor) in zip(_label_axis(curve), anchors, strict=False):
        yield render_caption(label, x, bottom + _LINE_HEIGHT / 2 + 1, anchor)


def _label_axis(curve: DensityCurve) -> list[str]:
    """The ends of the range, with enough digits to tell them apart."""
    ends, span = (curve.low, curve.high), curve.high - curve.low
    extra_digits = int(math.log10(max(1.0, *(abs(end) / span for end in ends)))) if span else 1
    return [format_figure(end, 3 + extra_digits) for end in ends]


def _measure_text_columns(rows: Sequence[VertexRow]) -> float:
    value_width = _measure_column(["00.0%", *(row.value_text for row in rows)])
    return _measure_column([row.label for row in rows]) + _COLUMN_GAP + value_width


def _measure_column(texts: Sequence[str]) -> float:
    return max(estimate_text_width(text, TEXT_FONT_SIZE) for text in texts)
