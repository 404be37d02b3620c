"""The registry of entry kernels."""

import functools
import subprocess
import sys

import numba
import pytest

import sepset
from sepset.runtime import jit, kernel_compiler
from tests.builders import build_grid, build_two_layer, observe_bottom_row
from tests.engine.test_and_or_search import call_search_kernels
from tests.engine.test_linear_systems import run_linear_kernels
from tests.engine.test_simplification import call_simplification_kernels
from tests.inference.test_approximation import call_approximation_kernels
from tests.sequences.models import call_kernels as call_chain_kernels


def call_every_entry_kernel():
    network = sepset.example("asia")
    case = network.given(dysp="yes")
    case.marginals(), case.mpe(top=3), case.joint("tub", "lung"), sepset.sample(case, 5, seed=0)
    network.d_separated("asia", "smoke"), case.mpe(), sepset.sensitivity(case, lung="yes")
    rows = sepset.sample(network, 300, seed=0)
    sepset.predict(network, rows, "lung"), sepset.learn(rows), sepset.learn(rows, "chow-liu")
    sepset.learn(rows, "pc"), sepset.example("oil").solve()
    build_two_layer(60, 400).given({f"v{index}": "0" for index in range(60, 460, 40)}).marginals()
    with sepset.options(memory="3MiB"):
        build_grid(7, state_count=8).given(observe_bottom_row(7)).marginals()
    build_grid(7, state_count=8).given(observe_bottom_row(7)).mpe()
    build_grid(3, state_count=40).given(observe_bottom_row(3)).marginals()
    build_grid(4, state_count=36).given(observe_bottom_row(4)).marginals()
    call_approximation_kernels(), call_chain_kernels(), call_search_kernels()
    call_simplification_kernels(), run_linear_kernels()


def test_callers_pass_exactly_the_registered_signatures(compiled, monkeypatch):
    monkeypatch.setattr(jit, "_compiled", {})
    fresh_dispatchers = functools.cache(kernel_compiler.get_dispatcher.__wrapped__)
    monkeypatch.setattr(kernel_compiler, "get_dispatcher", fresh_dispatchers)
    call_every_entry_kernel()
    assert set(jit._compiled) == set(jit.list_entry_kernels())
    for function in jit.list_entry_kernels():
        kernel_compiler.load_kernel(function)
        assert kernel_compiler.get_dispatcher(function).signatures == [
            kernel_compiler.get_signature(function)
        ]


@pytest.mark.parametrize("function", jit.list_entry_kernels(), ids=lambda kernel: kernel.__name__)
def test_no_result_contains_a_named_tuple_or_enum(function):
    kernel_compiler.load_kernel(function)
    pending = [kernel_compiler.get_dispatcher(function).nopython_signatures[0].return_type]
    while pending:
        member = pending.pop()
        assert not isinstance(member, numba.types.BaseNamedTuple | numba.types.EnumMember)
        if isinstance(member, numba.types.Optional):
            pending.append(member.type)
        elif isinstance(member, numba.types.BaseTuple):
            pending += member.types


def test_listing_the_kernels_does_not_import_numba():
    script = (
        "import sys; from sepset.runtime import jit;"
        "print(*(kernel.__module__ for kernel in jit.list_entry_kernels()), *sys.modules)"
    )
    names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert names.count("sepset.engine.kernels.pipeline") == 2
    assert "numba" not in names


def test_an_imprecise_annotation_is_refused():
    def scale_entries(entries: list): ...

    with pytest.raises(TypeError, match=r"list.* does not determine a Numba type"):
        kernel_compiler.get_signature(scale_entries)
