"""The radial equation that both ansätze share (Eqs. 33 and 36).

With ψ = (y₊, z₋), it reads ψ' = [[-M, W - K], [-(W + K), M]] ψ. The background and the fermion
enter through five rates, which do not depend on frequency or momentum:

    z W = ω lapse + potential,    z K = k momentum + dipole,    z M = mass.

The factor z keeps them finite at the boundary.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from holofermi.bulk.base import Bulk, Fields, get_magnetic_field
from holofermi.bulk.chebyshev import ChebyshevCurve
from holofermi.bulk.custom import Profile, evaluate_profile
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.parameters import MAGNETIC_FIELD_MESSAGE, require
from holofermi.errors import InputError
from holofermi.io.programs import Program
from holofermi.io.user_code import contains_user_code

LAPSE, POTENTIAL, MOMENTUM, DIPOLE, MASS = range(5)


def compute_rates(
    bulk: Bulk, fermion: Fermion, x: ArrayLike, z: ArrayLike
) -> Float[Array, "*rows 5 nodes"]:
    """Return the five rates at the nodes z = 1 - x."""
    x, z = jnp.asarray(x), jnp.asarray(z)
    if fermion.dipole is None:
        fields, dipole = bulk.fields(x, z), 0.0
    else:

        def evaluate_potential(x: Array, z: Array) -> tuple[Array, Fields]:
            fields = bulk.fields(x, z)
            return jnp.asarray(fields.A, z.dtype), fields

        ones = jnp.ones_like(z)
        _, gradient, fields = jax.jvp(evaluate_potential, (x, z), (-ones, ones), has_aux=True)
        dipole = _evaluate_coupling("dipole", fermion.dipole, z) * gradient
    if not isinstance(fields, Fields):
        raise InputError("A background's `fields` must return holofermi.Fields(f, h, A).")
    mass = _evaluate_coupling("mass", fermion.mass, z)
    # A traced magnetic field cannot raise an error, so it makes the result NaN.
    require(is_field_free := get_magnetic_field(bulk) == 0, MAGNETIC_FIELD_MESSAGE)
    mass = mass if is_field_free is True else jnp.where(is_field_free, mass, jnp.nan)
    return _assemble_rates(x, z, *fields, mass, fermion.charge, dipole, bulk.asymptotics.throat)


def _evaluate_coupling(name: str, value: Profile | float, z: Array) -> Array | float:
    return evaluate_profile(name, value, z) if callable(value) else value


@Program
def _assemble_rates(*inputs: ArrayLike) -> Array:
    x, z, f, h, A, Omega, mass, charge, dipole, throat = (jnp.asarray(value) for value in inputs)
    # At complex x, f may cross the branch cut of the square root, so take the root of f/x.
    root = jnp.sqrt(x) * jnp.sqrt(f / x) if jnp.iscomplexobj(x) else jnp.sqrt(f)
    rows = (
        z / f,
        z * charge * A / f,
        jnp.where(throat, 1.0, z) / (root * jnp.sqrt(h)),
        z**2 * dipole / (root * jnp.sqrt(Omega)),
        mass * jnp.sqrt(Omega) / root,
    )
    return jnp.stack(jnp.broadcast_arrays(*rows), axis=-2)


_compiled_rates = Program(compute_rates)


def is_compilable(bulk: Bulk, fermion: Fermion) -> bool:
    """Return whether the rates depend only on the numeric leaves of the two pytrees."""
    return (
        bulk.compilable
        and all(isinstance(function, ChebyshevCurve) for function in fermion.running_couplings)
        and not contains_user_code(jax.tree.structure((bulk, fermion)))
    )


def tabulate_rates(bulk: Bulk, fermion: Fermion, x: np.ndarray, z: np.ndarray) -> Array:
    """Return the rates, from a compiled program unless they involve a user's function."""
    require(get_magnetic_field(bulk) == 0, MAGNETIC_FIELD_MESSAGE)
    return (_compiled_rates if is_compilable(bulk, fermion) else compute_rates)(bulk, fermion, x, z)
