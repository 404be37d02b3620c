"""Connected components, by union-find with a parity on each edge."""

from sepset.engine.kernels.records import Array
from sepset.runtime.array_types import BoolArray1D, Int64Array1D, Int64Array2D
from sepset.runtime.jit import entry_kernel, kernel


@entry_kernel
def find_components(
    endpoints: Int64Array2D, is_cut: BoolArray1D, roots: Int64Array1D, sides: BoolArray1D
) -> None:
    """Fill `roots` with each vertex's highest connected vertex, and `sides` with their parity.

    The parity of a path is that of its cut edges. An edge that closes a cycle is ignored.
    """
    for vertex in range(len(roots)):
        roots[vertex], sides[vertex] = vertex, False
    for edge in range(len(endpoints)):
        first, first_side = _find_root(roots, sides, endpoints[edge, 0])
        second, second_side = _find_root(roots, sides, endpoints[edge, 1])
        if first != second:
            roots[min(first, second)] = max(first, second)
            sides[min(first, second)] = first_side ^ second_side ^ is_cut[edge]
    for vertex in range(len(roots) - 1, -1, -1):
        parent = roots[vertex]
        roots[vertex], sides[vertex] = roots[parent], sides[vertex] ^ sides[parent]


@kernel()
def _find_root(parents: Array, sides: Array, vertex: int) -> tuple[int, bool]:
    """It halves the path."""
    side = False
    while parents[vertex] != vertex:
        parent = parents[vertex]
        parents[vertex], sides[vertex] = parents[parent], sides[vertex] ^ sides[parent]
        side, vertex = side ^ sides[vertex], parents[vertex]
    return vertex, side
