"""Hugin's NET language."""

from sepset.formats.hugin.reader import read_network
from sepset.formats.hugin.writer import write_network

__all__ = ["read_network", "write_network"]

TAKES_SLICE_COUNT = True  # as the second argument of `read_network`
