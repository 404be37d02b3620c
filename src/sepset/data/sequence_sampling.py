"""Samples sequences into a frame or a file, with one row for each slice."""

from collections.abc import Generator, Iterable
from contextlib import closing
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np

from sepset.data.columns import concatenate_frames, create_builder
from sepset.data.sampled_columns import build_sampled_columns
from sepset.data.sequences import SequenceFormat
from sepset.data.writing import Output, WriteSummary, check_result_memory, write_frames
from sepset.errors import OptionError
from sepset.inference.batch.sampling import make_seed_sequence
from sepset.inference.case import Case
from sepset.inference.counterfactual_case import get_visible_network
from sepset.inference.sequences.batch import SequenceBatch, pack_columns
from sepset.inference.sequences.sampling import SequenceSampler
from sepset.model.plate_layout import MAX_UNROLLED_SIZE
from sepset.runtime.array_types import Array
from sepset.runtime.options import get_limits
from sepset.support.progress import track_progress


def sample_sequences(
    case: Case,
    count: int,
    sequence: str | None,
    time: str | None,
    lengths: int | Iterable[int] | None,
    seed: int | None,
    output: Output | None,
    library: str,
) -> Any:
    """The parameters are those of `sample`."""
    layout = SequenceFormat(get_visible_network(case), sequence, time)
    model, sampler = layout.model, SequenceSampler(case, layout.model)
    default = model.structure.slice_count
    batch = SequenceBatch(_validate_lengths(default if lengths is None else lengths, count), {})
    if sequence is None and count > 1:
        raise OptionError(f"{count:,} sequences need a column to tell them apart; give sequence")
    if (batch.lengths != default).any():
        sampler.check_resizable()
    generator = np.random.default_rng(make_seed_sequence(seed))
    builder = create_builder(nw.Implementation.from_string(library if output is None else "polars"))

    def generate_frames() -> Generator[Any, None, None]:
        groups = batch.split(len(layout.names)) if count else [(slice(0, 0), slice(0, 0), batch)]
        with track_progress("Sampling", batch.slice_count) as advance:
            for members, _, group in groups:
                columns = dict(enumerate(sampler.draw_columns(group.lengths, generator)))
                rows = pack_columns(model.variables, columns, group.slice_count)
                keys = {
                    sequence: np.arange(members.start, members.stop).repeat(group.lengths),
                    time: group.sequences.slice_indices[:-1],
                }
                yield builder.build_frame(
                    {name: keys[name] for name in layout.keys}
                    | build_sampled_columns(builder, model.variables, rows)
                )
                advance(group.slice_count)

    with closing(generate_frames()) as frames:
        if output is not None:
            write_frames(frames, output)
            return WriteSummary(batch.slice_count)
        check_result_memory(batch.slice_count, len(layout.names))
        frame = concatenate_frames([*frames])
    return frame.reset_index(drop=True) if library == "pandas" else frame


def _validate_lengths(lengths: object, count: int) -> Array:
    """One length for each of `count` sequences."""
    if not isinstance(count, Integral) or isinstance(count, bool) or count < 0:
        raise OptionError(f"the number of sequences must be a non-negative integer, got {count!r}")
    get_limits().check(16 * int(count), 0)
    lengths = lengths.tolist() if isinstance(lengths, np.ndarray) else lengths
    items = [*lengths] if isinstance(lengths, Iterable) else [lengths]
    for item in items:
        is_integer = isinstance(item, Integral) and not isinstance(item, bool)
        if not is_integer or not 1 <= item <= MAX_UNROLLED_SIZE:
            raise OptionError(
                f"lengths must be integers from 1 to {MAX_UNROLLED_SIZE:,}, got {item!r}"
            )
    if not isinstance(lengths, Iterable):
        return np.full(count, lengths, np.int64)
    if len(items) != count:
        raise OptionError(f"lengths has {len(items):,} entries, but count is {count:,}")
    return np.array(items, np.int64)
