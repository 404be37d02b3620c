"""Runs the kernels along sequences, a chunk of slices at a time."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from sepset.engine.chains.findings import Sequences, StateWeights
from sepset.engine.chains.model import Chain
from sepset.engine.kernels.chains.blocks import PADDING, WORKSPACE_ROWS, Steps
from sepset.engine.kernels.chains.messages import run_backward, run_forward
from sepset.engine.kernels.chains.paths import run_max_forward, trace_back
from sepset.runtime.array_types import Array
from sepset.runtime.cancellation import raise_if_cancelled
from sepset.runtime.jit import select_kernel
from sepset.runtime.limits import Limits
from sepset.runtime.simd import LANE_COUNT

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_CHUNK_ENTRIES, _CHUNK_WORK = 2**15, 2**25  # to stay in the cache, and to notice Ctrl-C
_STEP_SECONDS, _STATE_SECONDS, _TRANSITION_SECONDS = 6e-6, 1e-6, 1e-9  # without Numba
# A slice with a lower log weight has lost the differences between its states to rounding.
_MIN_PRECISE_LOG_WEIGHT = -1e6
_BYTES_PER_SLICE = 48  # besides one float for each state
_NO_VECTOR, _NO_MATRIX = np.empty(0), np.empty((0, 0))


class ChainRun:
    """One query on some sequences. It raises TooLarge if that exceeds the limits.

    Attributes:
        is_precise: False once a pass has met a value that is so much closer to an impossible
            Gaussian component than to the possible ones that the results are inaccurate.
    """

    def __init__(self, chain: Chain, sequences: Sequences, limits: Limits) -> None:
        self.chain, self.sequences, self.limits = chain, sequences, limits
        self.is_precise = True
        self._state_count, slice_count = chain.layout.state_count, sequences.slice_count
        self._step_work = self._state_count * chain.layout.block_size
        size = max(1, min(_CHUNK_ENTRIES // self._state_count, _CHUNK_WORK // self._step_work))
        starts = range(0, slice_count, size)
        self._chunks = [slice(start, min(start + size, slice_count)) for start in starts]
        self._workspace = np.zeros((WORKSPACE_ROWS, self._state_count + PADDING))
        self._cached: tuple[slice, Steps, Array | None] | None = None
        self._weights: StateWeights | None = None
        self._path_scores = _NO_VECTOR

    def compute_log_likelihoods(self) -> Array:
        """The log-likelihood of each sequence."""
        self._check_limits(pass_count=1, stores_states=False)
        return self._run_forward(None)

    def compute_path_log_probabilities(self) -> Array:
        """The log posterior of each path that `find_best_paths` has found.

        Both terms omit the log offsets, which an outlier makes large enough to cancel the rest.
        """
        run = ChainRun(self.chain, self.sequences, self.limits)  # threads must not share buffers
        run._check_limits(pass_count=1, stores_states=False)
        return self._path_scores - run._run_forward(None, adds_offsets=False)

    def compute_posteriors(self, held_out: int | None = None) -> tuple[Array, Array]:
        """The log-likelihoods, and each slice's posterior in the form of a message.

        A slice's posterior ignores that slice's own finding on the variable `held_out`.
        """
        self._check_limits(pass_count=2)
        posteriors, others = self._allocate_states(), None
        if held_out in self.sequences.findings:
            findings = {
                key: item for key, item in self.sequences.findings.items() if key != held_out
            }
            others = StateWeights(self.chain, self.sequences._replace(findings=findings))
        log_likelihoods = self._run_forward(posteriors)
        self._run_backward(posteriors, others, _NO_VECTOR, _NO_MATRIX)
        return log_likelihoods, posteriors

    def count_transitions(self, slice_weights: Array) -> tuple[Array, Array, Array]:
        """The log-likelihoods, the weighted posteriors, and the expected transitions by phase."""
        self._check_limits(pass_count=3)
        size, posteriors = self.chain.layout.block_size, self._allocate_states()
        blocks = self.chain.forward.blocks[:-PADDING].reshape(-1, size)
        counts = np.zeros((2 * len(blocks), size + -size % LANE_COUNT))
        log_likelihoods = self._run_forward(posteriors)
        self._run_backward(posteriors, None, slice_weights, counts)
        return log_likelihoods, posteriors, counts[::2, :size] * blocks + counts[1::2, :size]

    def find_best_paths(self, *, maximises_leaves: bool = True) -> tuple[Array, Array]:
        """Each sequence's maximum log joint, and each slice's state on the path that has it."""
        self._check_limits(pass_count=1)
        chain, starts, scores = self.chain, self.sequences.starts, self._allocate_states()
        weights = StateWeights(chain, self.sequences, maximises=maximises_leaves)
        run_kernel, log_joints = self._select(run_max_forward), np.zeros(len(starts))
        for chunk in self.iter_chunks():
            rows, logs, log_offsets = weights.compute_chunk(chunk)
            steps = Steps(self._get_slice_indices(chunk), rows, _NO_MATRIX, logs)
            run_kernel(chain.max_forward, steps, self._workspace, chain.log_initial, scores[chunk])
            if log_offsets is not None:
                self._add_by_sequence(log_joints, chunk, log_offsets)
        path, min_gain = self._trace_back(scores, _NO_VECTOR)
        self.is_precise = min_gain >= _MIN_PRECISE_LOG_WEIGHT
        ends = np.concatenate((starts[1:], [len(scores)])) - 1
        self._path_scores = scores[ends, path[ends]]
        return log_joints + self._path_scores, path

    def sample_paths(self, generator: np.random.Generator) -> tuple[Array, Array]:
        """The log-likelihoods, and a posterior sample of each sequence's states."""
        self._check_limits(pass_count=2)
        scores = self._allocate_states()
        log_likelihoods = self._run_forward(scores)
        for chunk in self.iter_chunks():
            steps, _ = self._prepare_steps(chunk)
            scores[chunk] = read_logs(scores[chunk]) + steps.log_weights[steps.rows]
        return log_likelihoods, self._trace_back(scores, generator.random(len(scores)))[0]

    def iter_chunks(self, step: int = 1) -> Iterator[slice]:
        for chunk in self._chunks[::step]:
            raise_if_cancelled()
            yield chunk

    def _run_forward(self, predictions: Array | None, *, adds_offsets: bool = True) -> Array:
        chain, run_kernel = self.chain, self._select(run_forward)
        log_likelihoods = np.zeros(len(self.sequences.starts))
        for chunk in self.iter_chunks():
            steps, log_offsets = self._prepare_steps(chunk)
            log_scales, shape = np.empty(len(steps.rows)), (len(steps.rows), self._state_count)
            output = np.empty(shape) if predictions is None else predictions[chunk]
            run_kernel(chain.forward, steps, self._workspace, chain.initial, output, log_scales)
            if log_offsets is not None and adds_offsets:
                if log_scales.min() < _MIN_PRECISE_LOG_WEIGHT:
                    lowest = log_scales[log_scales > -np.inf].min(initial=0.0)
                    self.is_precise &= lowest >= _MIN_PRECISE_LOG_WEIGHT
                log_scales += log_offsets
            self._add_by_sequence(log_likelihoods, chunk, log_scales)
        return log_likelihoods

    def _run_backward(
        self, posteriors: Array, others: StateWeights | None, slice_weights: Array, counts: Array
    ) -> None:
        run_kernel, operator, own_logs = self._select(run_backward), self.chain.backward, _NO_MATRIX
        for chunk in self.iter_chunks(-1):
            if others is not None:
                rows, logs, _ = others.compute_chunk(chunk)
                own_logs = logs[rows]
            steps, weights = self._prepare_steps(chunk)[0], slice_weights[chunk]
            run_kernel(
                operator, steps, self._workspace, posteriors[chunk], own_logs, weights, counts
            )

    def _trace_back(self, scores: Array, uniforms: Array) -> tuple[Array, float]:
        run_kernel, operator, min_gain = self._select(trace_back), self.chain.max_forward, 0.0
        path = np.empty(len(scores) + 1, np.int64)
        path[-1] = 0
        for chunk in self.iter_chunks(-1):
            extended = slice(chunk.start, chunk.stop + 1)
            arrays = (self._workspace[0], scores[extended], uniforms[chunk], path[extended])
            min_gain = min(min_gain, run_kernel(operator, self._get_slice_indices(chunk), *arrays))
        return path[:-1], min_gain

    def _prepare_steps(self, chunk: slice) -> tuple[Steps, Array | None]:
        """With the log offsets. The last result is kept, as a pass starts where another ended."""
        self._weights = self._weights or StateWeights(self.chain, self.sequences)
        if self._cached is None or self._cached[0] is not chunk:
            rows, logs, log_offsets = self._weights.compute_chunk(chunk)
            previous = self._cached and self._cached[1]
            weights = (
                previous.weights if previous and previous.log_weights is logs else np.exp(logs)
            )
            self._cached = (
                chunk,
                Steps(self._get_slice_indices(chunk), rows, weights, logs),
                log_offsets,
            )
        return self._cached[1:]

    def _get_slice_indices(self, chunk: slice) -> Array:
        return self.sequences.slice_indices[chunk.start : chunk.stop + 1]

    def _add_by_sequence(self, totals: Array, chunk: slice, values: Array) -> None:
        if len(totals) == 1:
            totals[0] += np.add.reduce(values)
            return
        starts = self.sequences.starts
        first, stop = starts.searchsorted([chunk.start + 1, chunk.stop])
        offsets = np.maximum(starts[first - 1 : stop] - chunk.start, 0)
        totals[first - 1 : stop] += np.add.reduceat(values, offsets)

    def _allocate_states(self) -> Array:
        return np.empty((self.sequences.slice_count, self._state_count))

    def _check_limits(self, pass_count: int, *, stores_states: bool = True) -> None:
        slice_count = self.sequences.slice_count
        memory = slice_count * (_BYTES_PER_SLICE + 8 * self._state_count * stores_states)
        self.limits.check(memory, pass_count * slice_count * self._step_work)

    def _select(self, kernel: Kernel) -> Kernel:
        step_seconds = _STEP_SECONDS + _STATE_SECONDS * self._state_count
        step_seconds += _TRANSITION_SECONDS * self._step_work
        return select_kernel(kernel, step_seconds * self.sequences.slice_count)


def read_logs(messages: Array) -> Array:
    """The logarithms of messages or posteriors, whose negative entries are logarithms already."""
    with np.errstate(divide="ignore"):
        return np.where(messages < 0, messages, np.log(np.abs(messages)))


def read_probabilities(messages: Array) -> Array:
    """Messages or posteriors without logarithms. It returns `messages` if they have none."""
    if messages.min(initial=0.0) >= 0:
        return messages
    probabilities: Array = np.maximum(messages, 0.0)
    is_representable = (messages < 0) & (messages > -746)
    probabilities[is_representable] = np.exp(messages[is_representable])
    return probabilities
