"""The `--bins` and `--continuous` options of `learn` and `fit`."""

import click

_KEYWORDS: dict[str, object] = {"auto": "auto", "none": False}  # None would mean "not given"


def _parse_bins(_context: object, _option: object, texts: tuple[str, ...]) -> object:
    """Convert the option's values to the `bins` parameter."""
    rules: dict[str | None, object] = {}
    for text in texts:
        name, separator, rule = text.rpartition("=")
        if (column := name if separator else None) in rules or (rules and None in (column, *rules)):
            raise click.BadParameter("give one value for all columns, or COLUMN=... once for each")
        rules[column] = _parse_rule(rule.strip().lower(), names_column=bool(separator))
    return rules.get(None, rules or None)


def _parse_rule(text: str, *, names_column: bool) -> object:
    if text == "gaussian" and names_column:
        return text
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text.isdecimal():
        return int(text)
    try:
        if names_column:
            return [float(edge) for edge in text.removesuffix(",").split(",")]
    except ValueError:
        pass
    raise click.BadParameter(
        f"expected auto, none, a count, COLUMN=COUNT or COLUMN=EDGE,EDGE,..., got {text!r}"
    )


bins_option = click.option(
    "--bins",
    multiple=True,
    metavar="[COLUMN=]BINS",
    callback=_parse_bins,
    help="How measurements are discretised: auto, none or a count. For one column, also edges, as"
    " in Age=18,40,65, or Age=18.0 for one edge, or gaussian; repeat for more columns."
    "  [default: auto]",
)
continuous_option = click.option(
    "--continuous",
    type=click.Choice(["bins", "gaussian"], case_sensitive=False),
    help="Whether measurements become interval states or linear Gaussians.  [default: bins]",
)
