"""The syntax of a parent that is one instance of a plate's node, such as X[t-2] or X[-1]."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

_LAGGED_REFERENCE = re.compile(r"(.+)\[\s*(\w+)\s*-\s*([1-9]\d{0,8})\s*\]")
_LAST_REFERENCE = re.compile(r"(.+)\[\s*-\s*1\s*\]")


class ParsedReference(NamedTuple):
    """The parts of a declared parent. Any other syntax is kept whole as `name`."""

    name: str
    plate: str | None = None  # t in X[t-2]
    lag: int = 0  # 2 in X[t-2]
    is_last: bool = False  # X[-1]


@functools.lru_cache(maxsize=1024)  # each stage of validation asks again
def parse_parent_reference(reference: str) -> ParsedReference:
    if match := _LAGGED_REFERENCE.fullmatch(reference):
        return ParsedReference(match[1], match[2], int(match[3]))
    if match := _LAST_REFERENCE.fullmatch(reference):
        return ParsedReference(match[1], is_last=True)
    return ParsedReference(reference)


def format_lagged_reference(name: str, plate: str, lag: int) -> str:
    return f"{name}[{plate}-{lag}]" if lag else name


def find_max_lag(parents: Iterable[str], plate: str) -> int:
    """The longest lag along `plate` among these declared parents, or 0."""
    references = map(parse_parent_reference, parents)
    return max((reference.lag for reference in references if reference.plate == plate), default=0)
