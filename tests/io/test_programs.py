"""`Program` reuses an executable exactly where compilation would give the same one."""

import jax
import numpy as np
import pytest

import holofermi as hf
from holofermi.bulk.chebyshev import compute_chebyshev_basis
from holofermi.dirac import batch, meshing
from holofermi.io.programs import Program
from holofermi.io.user_code import contains_user_code

Z = np.linspace(0.1, 0.9, 3)


def test_key_includes_static_values_shapes_and_precision(double):
    program = Program(compute_chebyshev_basis)
    for terms, t in ((3, Z), (4, Z), (3, Z[:2])):
        expected = np.polynomial.chebyshev.chebvander(t, terms - 1)
        np.testing.assert_allclose(program(t, term_count=terms), expected, rtol=1e-14)
    with jax.enable_x64(False):
        assert program(Z, term_count=3).dtype == np.float32


def test_user_function_is_traced_again():
    weights, index = np.ones(1000, np.float32), 0
    program = Program(lambda *arguments: (arguments[index] * weights)[-1])
    assert program(2.0, 3.0) == 2
    index = 1
    assert program(2.0, 3.0) == 3
    weights[-1] = 5
    assert program(2.0, 3.0) == 15
    assert jax.grad(program, 1)(2.0, 3.0) == 5


def test_user_code_is_detected_inside_package_objects():
    class UserSubclass(hf.AdS2BlackHole):
        pass

    for bulk_type in (hf.AdS2BlackHole, UserSubclass):
        structure = jax.tree.structure(hf.temperature_frame(bulk_type(0.1, 1.0), 0.2))
        assert contains_user_code(structure) == (bulk_type is UserSubclass)


def test_program_is_differentiable(double):
    program = Program(compute_chebyshev_basis)
    assert jax.grad(lambda t: program(t, term_count=3)[2])(0.3) == pytest.approx(4 * 0.3)


def test_unknown_compiler_option_raises():
    with pytest.raises(jax.errors.JaxRuntimeError, match="xla_no_such_option"):
        Program(compute_chebyshev_basis, {"xla_no_such_option": 1})(0.3, term_count=3)


def test_prepared_kernels_suffice_for_fit_and_count_as_package_code(monkeypatch):
    kernels = batch._jacobian_kernel, batch._boundary_kernel
    for kernel in kernels:
        monkeypatch.setattr(kernel._program, "_cache", {})
    meshing.prepare_kernels.cache_clear()
    for thread in meshing.prepare_kernels():
        thread.join()
    for kernel in kernels:
        monkeypatch.setattr(kernel._program, "_flatten_function", None)
    monkeypatch.setattr("holofermi.io.programs._compile_user_code", None)
    assert hf.fit(hf.read_spectrum(hf.example("generic-noisy")), "ads4", mass=0.1).status == "ok"
