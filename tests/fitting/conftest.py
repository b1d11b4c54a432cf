from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

import holofermi as hf

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture(scope="session")
def reference():
    return lambda name: hf.read_spectrum(REFERENCE / f"{name}.csv")


@pytest.fixture(scope="session")
def generic(reference):
    """The exact spectrum of a black hole from no named family, with its truth."""
    from synthetic import Case

    bulk = hf.Background(
        f=lambda z: (1 - z) * (1 + 0.8 * z + 1.5 * z**2 * jnp.cos(1.3 * z)),
        h=lambda z: 1 + 0.4 * jnp.tanh(2 * z) ** 2,
        A=lambda z: -(1 - z) * (0.9 * jnp.exp(-0.7 * z) + 0.2 * z**2),
        boundary="ads4",
    )
    return Case(bulk, 0.1, reference("generic"), {"geometry": "ads4", "mass": 0.1})


@pytest.fixture
def rng():
    return np.random.default_rng(0)
