"""The HTML page template and embedded figures of derivations and diagnosis reports."""

from collections.abc import Callable
from html import escape

from sepset.errors import MissingExtra, TooLarge
from sepset.pictures.picture import GraphPicture
from sepset.pictures.scene import Scene
from sepset.pictures.svg_elements import MATHJAX_IGNORE_CLASSES
from sepset.runtime import options
from sepset.runtime.options import get_limits

MAX_FIGURE_VARIABLES = 80  # in an embedded figure
_MIN_SCALE = 0.6  # the smallest legible scale; a wider figure scrolls
_MAX_WORK = 1e9  # multiplications for an embedded figure's posteriors

# Scoped to one class and without fixed colours, so that it works in any notebook theme.
_STYLE_SHEET = """
.sepset { font: 1.05rem/1.55 Charter, Cambria, Georgia, serif; max-width: 70rem; }
.sepset p { max-width: 50rem; }
.sepset h1 { font-size: 1.6em; font-weight: 600; line-height: 1.3; }
.sepset h2 { font-size: 1.15em; font-weight: 600; margin: 2em 0 0.5em; }
.sepset .formula, .sepset .data-table { margin: 0.9em 0 0.9em 1.5em; overflow-x: auto; }
.sepset table { border-collapse: collapse; border-block: 1.5px solid; font-size: 0.95em; }
.sepset th { border-bottom: 1px solid; font-weight: 600; }
.sepset th, .sepset td { padding: 0.15em 0.8em; text-align: left; vertical-align: top; }
.sepset tbody tr:nth-child(even) { background: #8881; }
.sepset td { font-variant-numeric: tabular-nums lining-nums; }
.sepset td div { margin-top: 0.35em; }
.sepset figure { margin: 1.2em 0; overflow-x: auto; }
.sepset svg { max-width: 100%; height: auto; }
.sepset sub, .sepset sup { line-height: 0; }
@media print {
  .sepset { font-size: 10pt; }
  .sepset .formula, .sepset .data-table, .sepset figure { margin-left: 0; overflow: visible; }
  .sepset figure div { min-width: 0 !important; }
  .sepset th, .sepset td { padding-inline: 0.3em; overflow-wrap: anywhere; }
}
"""
_PAGE_TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
</head>
<body style="max-width: 70rem; margin: 2rem auto; padding: 0 1rem">
{body}
</body>
</html>"""


def wrap_with_styles(body: str) -> str:
    """Wrap the markup `body` in an element with the scoped style sheet."""
    classes = f"sepset {MATHJAX_IGNORE_CLASSES}"
    return f'<div class="{classes}"><style>{_STYLE_SHEET}</style>\n{body}\n</div>'


def try_render_figure(build_scene: Callable[[], Scene]) -> str:
    """Render a figure element, or "" if it exceeds a limit or requires the missing Graphviz."""
    try:
        with options.options(work=min(get_limits().work, _MAX_WORK)):
            picture = GraphPicture(build_scene())
            style = f"min-width: {_MIN_SCALE * picture.layout.width:.0f}px"
            return f'<figure><div style="{style}">{picture.svg()}</div></figure>'
    except (MissingExtra, TooLarge):
        return ""


def render_page(title: str, body: str) -> str:
    """Render a complete HTML document. `title` is escaped; `body` is markup."""
    return _PAGE_TEMPLATE.format(title=escape(title), body=body)
