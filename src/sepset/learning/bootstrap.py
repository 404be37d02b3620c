"""Arc strengths by the nonparametric bootstrap (Friedman, Goldszmidt and Wyner, 1999)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from sepset.errors import OptionError
from sepset.graph.equivalence import Cpdag, find_cpdag
from sepset.inference.batch.encoded_rows import EncodedRows
from sepset.inference.batch.sampling import make_seed_sequence
from sepset.learning.arc_strengths import ArcStrengths, NamedArc
from sepset.learning.constraints import Constraints, build_constraints
from sepset.learning.methods import learn_graph
from sepset.learning.regression_data import estimate_product_bytes
from sepset.learning.scores import estimate_cache_bytes
from sepset.model.variable import Variable
from sepset.runtime.options import get_limits
from sepset.runtime.parallel import count_threads_within_memory, map_in_order
from sepset.support.immutable import Floats
from sepset.support.progress import track_progress

_MAX_REPLICATES = 1_000_000
_MAX_DRAWS = 2**53  # for a larger total weight, one draw stands for several observations
_ROW_COPIES = 4  # the peak memory of one replicate, in copies of the encoded rows


@dataclass(frozen=True)
class _Job:
    """What every replicate shares. A cluster receives it once."""

    variables: Sequence[Variable]
    rows: EncodedRows
    weights: Floats
    options: Mapping[str, Any]  # of `learn_graph`
    constraints: Constraints | None
    entropy: Any


def validate_replicate_count(bootstrap: object) -> int:
    is_integer = isinstance(bootstrap, Integral) and not isinstance(bootstrap, bool)
    if not is_integer or not 0 <= bootstrap <= _MAX_REPLICATES:  # type: ignore[operator]
        raise OptionError(
            f"bootstrap must be a number of replicates from 0 to {_MAX_REPLICATES:,}, such as 200,"
            f" got {bootstrap!r}"
        )
    return int(bootstrap)  # type: ignore[call-overload, no-any-return]


def compute_arc_strengths(
    variables: Sequence[Variable],
    rows: EncodedRows,
    weights: Floats,
    options: Mapping[str, Any],
    replicate_count: int,
) -> ArcStrengths:
    """Learn a graph from each resample of the rows, with these `options` of `learn_graph`."""
    constraints = None
    if options["required"] or options["forbidden"] or len(rows.continuous_values):
        constraints = build_constraints(variables, options["required"], options["forbidden"], None)
    job = _Job(
        variables, rows, weights, options, constraints, make_seed_sequence(options["seed"]).entropy
    )
    limits, names = get_limits(), [variable.name for variable in variables]
    memory: float = _ROW_COPIES * (rows.states.nbytes + rows.continuous_values.nbytes)
    memory += estimate_cache_bytes(len(variables)) + estimate_product_bytes(variables)
    thread_count = count_threads_within_memory(limits, memory, replicate_count)
    counts: dict[NamedArc, float] = defaultdict(float)
    with track_progress("Bootstrap", replicate_count) as advance:
        for cpdag in map_in_order(
            _learn_replicate, job, range(replicate_count), limits, thread_count
        ):
            for parent, child in cpdag.compelled:
                counts[names[parent], names[child]] += 1
            for parent, child in cpdag.reversible:
                counts[names[parent], names[child]] += 0.5
                counts[names[child], names[parent]] += 0.5
            advance(1)
    return ArcStrengths(names, replicate_count, counts)


def resample_weights(weights: Floats, generator: np.random.Generator) -> Floats:
    """Each row's frequency in a sample, with replacement, of as many observations as the total."""
    total = float(weights.sum())
    draw_count = max(1, min(round(total), _MAX_DRAWS))
    return generator.multinomial(draw_count, weights / total).astype(np.float64) * (
        total / draw_count
    )


def _learn_replicate(job: _Job, index: int) -> Cpdag:
    """Each replicate has its own random stream, so it does not matter where it runs."""
    generator = np.random.default_rng(np.random.SeedSequence(job.entropy, spawn_key=[index]))
    weights = resample_weights(job.weights, generator)
    options = {**job.options, "seed": int(generator.integers(2**63))}
    cpdag = find_cpdag(learn_graph(job.variables, job.rows, weights, **options))
    return cpdag if job.constraints is None else _apply_constraints(cpdag, job.constraints)


def _apply_constraints(cpdag: Cpdag, constraints: Constraints) -> Cpdag:
    """Also compel the arcs whose direction is the same in all equivalent DAGs that are allowed."""
    arcs = [*cpdag.compelled, *cpdag.reversible]
    pdag = constraints.build_pdag(arcs)
    for parent, child in cpdag.compelled:
        pdag.orient_edges([parent], child)
    pdag.apply_meek_rules()
    return Cpdag(
        [(parent, child) for parent, child in arcs if parent in pdag.parents[child]],
        [(parent, child) for parent, child in arcs if parent in pdag.undirected[child]],
    )
