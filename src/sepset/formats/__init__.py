"""Reading and writing networks. A format module has `read_network` and maybe `write_network`."""

import os
from pathlib import Path
from typing import Any

from sepset.errors import FormatError
from sepset.formats import registry
from sepset.formats.in_memory import format_network, parse_network, prefix_errors
from sepset.formats.writer_output import AnyNetwork, Renaming
from sepset.network.base import describe_wrong_type
from sepset.network.bayesian import BayesianNetwork
from sepset.network.directed import DirectedNetwork
from sepset.network.markov import MarkovNetwork
from sepset.support import file_io


# `Any` stands for InfluenceDiagram, so that code for networks type-checks without narrowing.
def load(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    encoding: str | None = None,
    slices: int | None = None,
) -> BayesianNetwork | MarkovNetwork | Any:
    """Read a network or an influence diagram from a file, which may be gzipped.

    Args:
        path: The file to read.
        format: One of toml, bif, xmlbif, net, xdsl, dne, dsc and uai. By default it is
            detected from the content.
        encoding: A Python codec name, such as "cp1251" or "gbk". It is not needed for UTF-8,
            UTF-16 with a byte-order mark, Windows-1252, or XML that declares its encoding.
        slices: The number of time slices of a dynamic network. Hugin's and Netica's files do not
            state it, and in other files it replaces the stated number.

    Returns:
        A `BayesianNetwork`, a `MarkovNetwork`, or an `InfluenceDiagram` if the file has a decision
        or a utility. A diagram has no forgetting unless its file says otherwise.

    Raises:
        FormatError: The file cannot be read or decoded, or does not describe a supported network.
        OptionError: `encoding` is not the name of a text encoding.
    """
    path = Path(path)
    return parse_network(file_io.read_text(path, encoding), path, format, slices)


def save(
    network: AnyNetwork,
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    rename: bool = False,
) -> Renaming | None:
    """Write a network as UTF-8. On failure, an existing file is unchanged.

    Args:
        network: The network or influence diagram to write.
        path: The output file, which is gzipped if its name ends in .gz.
        format: One of toml, bif, xmlbif, net, xdsl, dne and uai. By default it is the suffix
            of `path`. Only toml holds every network.
        rename: Replace the variable and state names that the format cannot hold by legal, unique
            ones. For BIF, also replace those that pyAgrum cannot parse. A renamed variable's
            label includes its original name.

    Returns:
        With `rename`, `{"variables": {old: new}, "states": {old_variable: {old: new}}}`.
        Otherwise None.

    Raises:
        FormatError: The format cannot hold the network, or the file cannot be written.
    """
    if not isinstance(network, DirectedNetwork | MarkovNetwork):
        raise FormatError(
            "network must be a BayesianNetwork, MarkovNetwork or InfluenceDiagram,"
            f" {describe_wrong_type(network)}"
        )
    path = Path(path)
    with prefix_errors(path):
        output = format_network(network, format or registry.get_suffix(path), rename=rename)
    file_io.write_text(path, output.text)
    return (output.renaming or Renaming(variables={}, states={})) if rename else None


def load_uai_evidence(
    path: str | os.PathLike[str], case: int | None = None, *, encoding: str | None = None
) -> dict[str, str]:
    """Read a UAI evidence file.

    Args:
        path: The file to read.
        case: The zero-based index of the case to read, if the file has several.
        encoding: As for `load`.

    Returns:
        The findings, for `given`, as variable and state indices in text form.

    Raises:
        FormatError: The file cannot be read, or `case` does not select one case.
    """
    from sepset.formats.uai.query_files import read_evidence

    text = file_io.read_text(Path(path), encoding)
    with prefix_errors(path):
        return read_evidence(text, case)


def load_uai_query(path: str | os.PathLike[str], *, encoding: str | None = None) -> list[str]:
    """Read a UAI query file.

    Args:
        path: The file to read.
        encoding: As for `load`.

    Returns:
        The query variables, for `map`, as indices in text form.

    Raises:
        FormatError: The file cannot be read.
    """
    from sepset.formats.uai.query_files import read_query

    text = file_io.read_text(Path(path), encoding)
    with prefix_errors(path):
        return read_query(text)
