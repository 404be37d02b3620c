"""Inference on whole sequences of a dynamic network, at a constant cost for each slice.

A `ChainLayout` folds the network's variables into one state, a `Chain` adds the parameters, and a
`ChainRun` answers one query on some `Sequences` within the limits.
"""

from sepset.engine.chains.findings import Sequences, is_suitable
from sepset.engine.chains.layout import ChainLayout, ChainVariable, Family
from sepset.engine.chains.model import Chain
from sepset.engine.chains.passes import ChainRun, read_logs, read_probabilities
from sepset.engine.chains.readout import fill_findings, iter_phases, sum_by_row
from sepset.engine.chains.statistics import compute_statistics

__all__ = [
    "Chain",
    "ChainLayout",
    "ChainRun",
    "ChainVariable",
    "Family",
    "Sequences",
    "compute_statistics",
    "fill_findings",
    "is_suitable",
    "iter_phases",
    "read_logs",
    "read_probabilities",
    "sum_by_row",
]
