"""Answers queries from a graph's circuits, where that is faster than planning.

Each function returns None if the query must be planned. That is if planning is faster, a limit is
low, a value leaves the safe range or, for a posterior, the evidence is impossible.
"""

from collections.abc import Sequence

import numpy as np

from sepset.engine.execution.circuit_compiler import MAX_UNROLLED_PRODUCTS, Circuit, compile_circuit
from sepset.engine.kernels.circuit import evaluation
from sepset.engine.kernels.circuit.evaluation import NO_RESULT
from sepset.engine.kernels.records import Task
from sepset.engine.kernels.semiring import convert_to_log
from sepset.engine.query import EncodedEvidence
from sepset.engine.results import Gradients, Solution
from sepset.runtime.array_types import Array
from sepset.runtime.jit import get_compiled, should_compile
from sepset.runtime.limits import Limits
from sepset.support.immutable import make_read_only

# Bounds on `Circuit.relative_cost`. A plan for a few targets omits most factors.
_ALL_TARGETS_COST, _FEW_TARGETS_COST = 1.0, 0.25

_MARGINALS, _PARTITION_FUNCTION = Task.MARGINALS, Task.PARTITION_FUNCTION  # a lookup takes 0.1 µs
_NO_TARGETS = np.empty(0, np.int64)


def try_marginals(
    evidence: EncodedEvidence, limits: Limits, *, is_full_query: bool
) -> Array | None:
    """All marginals, in a read-only array over all states."""
    max_cost = _ALL_TARGETS_COST if is_full_query else _FEW_TARGETS_COST
    if (circuit := _prepare_circuit(evidence, _MARGINALS, max_cost, limits)) is None:
        return None
    graph = evidence.graph
    output = np.empty(graph.state_count)
    is_valid = get_compiled(evaluation.evaluate_marginals)(
        circuit.runs,
        circuit.operands,
        circuit.inputs,
        circuit.output_nodes,
        graph.state_offsets,
        evidence.observed,
        output,
    )
    return make_read_only(output) if is_valid else None


def try_log_partition(evidence: EncodedEvidence, limits: Limits) -> float | None:
    return try_joint(evidence, _NO_TARGETS, np.empty(1), limits)


def try_joint(
    evidence: EncodedEvidence, targets: Sequence[int] | Array, output: Array, limits: Limits
) -> float | None:
    """Fill flat `output` with the joint posterior, and return the log partition function.

    If that is -inf, `output` is all zeros.
    """
    max_cost = _FEW_TARGETS_COST / len(output)
    if (circuit := _prepare_circuit(evidence, _PARTITION_FUNCTION, max_cost, limits)) is None:
        return None
    total = get_compiled(evaluation.evaluate_joint)(
        circuit.runs,
        circuit.operands,
        circuit.inputs,
        evidence.graph.state_offsets,
        evidence.observed,
        np.asarray(targets, np.int64),
        output,
    )
    return _convert_result(total, circuit)


def try_mpe(evidence: EncodedEvidence, limits: Limits) -> Solution | None:
    """The most probable assignment of all variables. A tie is left to a plan."""
    circuit = _prepare_circuit(evidence, _PARTITION_FUNCTION, _ALL_TARGETS_COST, limits)
    if circuit is None:
        return None
    graph = evidence.graph
    states = np.empty(graph.variable_count, np.int64)
    value = get_compiled(evaluation.evaluate_mpe)(
        circuit.runs,
        circuit.operands,
        circuit.inputs,
        graph.state_offsets,
        evidence.observed,
        states,
    )
    log_value = _convert_result(value, circuit)
    return None if log_value is None else Solution(log_value, states)


def try_gradients(evidence: EncodedEvidence, limits: Limits) -> Gradients | None:
    if (circuit := _prepare_circuit(evidence, Task.GRADIENTS, _ALL_TARGETS_COST, limits)) is None:
        return None
    state_offsets, factors, scopes, *_ = evidence.weighted_graph.arrays
    output = np.full(evidence.graph.gradient_offsets[-1], -np.inf)
    total = get_compiled(evaluation.evaluate_gradients)(
        circuit.runs,
        circuit.operands,
        circuit.inputs,
        circuit.output_nodes,
        state_offsets,
        evidence.observed,
        factors,
        scopes,
        output,
    )
    log_partition = _convert_result(total, circuit)
    return None if log_partition is None else Gradients(log_partition, output)


def _convert_result(value: float, circuit: Circuit) -> float | None:
    return None if value == NO_RESULT else convert_to_log(value / circuit.total, is_log=False)


def _prepare_circuit(
    evidence: EncodedEvidence, task: Task, max_cost: float, limits: Limits
) -> Circuit | None:
    """The graph's circuit for `task`, with the soft evidence entered."""
    graph = evidence.graph
    if limits.memory is not None or limits.work < MAX_UNROLLED_PRODUCTS:
        return None
    if not should_compile(limits, 0.0):  # a planned query decides whether to load Numba
        return None
    if task not in graph.circuit_cache:  # threads that race here build the same circuit
        graph.circuit_cache[task] = compile_circuit(graph, task, limits)
    circuit: Circuit | None = graph.circuit_cache[task]
    if circuit is None or circuit.relative_cost > max_cost:
        return None
    return _enter_soft_evidence(circuit, evidence) if evidence.log_weights else circuit


def _enter_soft_evidence(circuit: Circuit, evidence: EncodedEvidence) -> Circuit | None:
    """A copy with the weights as indicators, if each is over one variable and is in range."""
    inputs = circuit.inputs.copy()
    try:
        with np.errstate(under="raise", over="raise"):
            for scope, table in evidence.log_weights:
                if len(scope) > 1 or table.size == 1:  # a one-state variable has no indicator
                    return None
                inputs[evidence.graph.get_state_slice(scope[0])] *= np.exp(table)
    except FloatingPointError:
        return None
    return circuit._replace(inputs=inputs)
