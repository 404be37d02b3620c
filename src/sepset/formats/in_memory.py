"""Between a file's text and a network, without touching a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sepset.errors import FormatError, ModelError
from sepset.formats import registry
from sepset.formats.writer_output import AnyNetwork, WriterOutput
from sepset.model.plates import validate_plate_size
from sepset.network.markov import MarkovNetwork
from sepset.runtime.garbage_collection import pause_garbage_collection


@contextmanager
def prefix_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (FormatError, ModelError) as error:
        raise FormatError(f"{path}: {error}") from None


def parse_network(
    text: str, path: Path, format: str | None = None, slice_count: int | None = None
) -> Any:
    """`path` names the file in errors, and its suffix is the last resort for the format."""
    with prefix_errors(path), pause_garbage_collection():
        if not text or text.isspace():
            raise FormatError("the file is empty")
        reader = registry.import_reader(
            registry.detect_format(text, path) if format is None else format
        )
        if slice_count is None:
            return reader.read_network(text)
        validate_plate_size("of time slices", slice_count)
        if getattr(reader, "TAKES_SLICE_COUNT", False):
            network = reader.read_network(text, slice_count)
        else:
            network = reader.read_network(text)
        if (structure := getattr(network, "time_structure", None)) is None:
            raise FormatError("a number of slices is given, but this is not a dynamic network")
        return network.with_plate_sizes(**{structure.plate: slice_count})


def format_network(network: AnyNetwork, format: str, *, rename: bool) -> WriterOutput:
    for factor in network.factors if isinstance(network, MarkovNetwork) else ():
        if factor.stored_logs is not None:
            raise FormatError(
                f"the factor over {factor.variables} has entries outside the range of a double"
            )
    output: WriterOutput = registry.import_writer(format).write_network(network, rename=rename)
    return output
