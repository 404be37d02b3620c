"""Netica's DNET format."""

from sepset.formats.netica.reader import read_network
from sepset.formats.netica.retention import prune_metadata
from sepset.formats.netica.writer import write_network

__all__ = ["prune_metadata", "read_network", "write_network"]

TAKES_SLICE_COUNT = True  # as the second argument of `read_network`
