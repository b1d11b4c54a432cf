"""Each hint to XLA still has an effect."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from holofermi.io.programs import FAST_COMPILE_OPTIONS
from holofermi.radial.device import is_cpu_backend

X = np.linspace(0, 1, 64, dtype=np.float32)


@pytest.mark.parametrize(("name", "value"), FAST_COMPILE_OPTIONS.items())
def test_compiler_option_is_accepted(name, value):
    executable = jax.jit(jnp.negative).lower(X).compile({name: value})
    np.testing.assert_array_equal(executable(X), -X)


@pytest.mark.skipif(not is_cpu_backend(), reason="the fusions are counted on a CPU")
def test_optimization_barrier_prevents_fusion():
    def count_fusions(barrier):
        lowered = jax.jit(lambda x: 2 * barrier(x * x + 1) - x).lower(np.tile(X, 1000))
        return lowered.compile().as_text().count(" fusion(")

    assert count_fusions(jax.lax.optimization_barrier) == 1 + count_fusions(lambda x: x)
