"""The paper's solver: Tsit5 between two cutoffs, with an adaptive solve for each point.

It shares only the rates with the collocation solver, so each is a check on the other.
"""

from collections.abc import Callable
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from holofermi.bulk.base import Bulk
from holofermi.bulk.fermion import Fermion
from holofermi.bulk.parameters import require
from holofermi.dirac.green import flatten_points
from holofermi.dirac.radial_profile import build_radial_profile
from holofermi.dirac.rates import compute_rates
from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError
from holofermi.io.programs import Program
from holofermi.precision import get_call_cache, with_double_precision

# Sections 5.3 and 6.1.
Z_IR, Z_UV, TOLERANCE = 0.999999, 1e-4, 1e-6
# diffrax's default, which is ample for the cuprate window at the paper's tolerance.
MAX_STEPS = 4096
# The step limit for a solve without gradients, whose memory does not depend on the limit.
_MAX_FORWARD_STEPS = 2**20


def _compute_terms(
    bulk: Bulk, fermion: Fermion, omega: Array, k: Array, z: Any
) -> tuple[Array, ...]:
    """Return zW, zK and zM at one `z`."""
    z = jnp.reshape(z, 1)
    lapse, potential, momentum, dipole, mass = compute_rates(bulk, fermion, 1 - z, z)[:, 0]
    return omega * lapse + potential, k * momentum + dipole, mass


def _evaluate_riccati_equation(W: Array, K: Array, M: Array, xi: Array) -> Array:
    """Return the right-hand side of Eq. 33, for the real and imaginary parts of ξ₋."""
    a, b = xi
    return jnp.stack([2 * M * a - (W + K) - (W - K) * (a**2 - b**2), 2 * b * (M - (W - K) * a)])


def _evaluate_linear_equation(W: Array, K: Array, M: Array, psi: Array) -> Array:
    """Return the right-hand side of Eq. 36, for the real and imaginary parts of y₊ and z₋."""
    y, z = psi
    return jnp.stack([(W - K) * z - M * y, M * z - (W + K) * y])


def _compute_log_flux(psi: Array, K: Array, M: Array, z_uv: float) -> Array:
    """Return ln of Eq. 29, with y₊ + z₋ rotated to the source eigenvector of Eq. 43.

    The rotation covers any k and m. The flux is conserved, so it is evaluated at the horizon, where
    it is -1. At the cutoff it would be a difference of terms z^(-2ν) times larger.
    """
    trivial = K**2 + M**2 == 0
    K = jnp.where(trivial, 1.0, K)
    nu, angle = jnp.where(trivial, 0.0, jnp.hypot(K, M)), jnp.arctan2(K, M) / 2
    source = jnp.cos(angle) * psi[0] + jnp.sin(angle) * psi[1]
    return -2 * nu * jnp.log(z_uv) - jnp.log(source @ source)


def compute_cutoff_log_spectral(
    bulk: Bulk,
    fermion: Fermion,
    omega: Array,
    k: Array,
    tolerance: float = TOLERANCE,
    cutoffs: tuple[float, float] = (Z_IR, Z_UV),
    max_steps: int = MAX_STEPS,
) -> Array:
    """Return ln Im G at flat arrays of points, for `jax.grad` and `jit` in 64-bit mode.

    A point whose solve needs more than `max_steps` gives NaN.
    """

    def solve_point(omega: Array, k: Array) -> Array:
        def integrate(equation: Callable[..., Array], start: Array) -> Array:
            solution = diffrax.diffeqsolve(
                diffrax.ODETerm(
                    lambda z, state, _: (
                        equation(*_compute_terms(bulk, fermion, omega, k, z), state) / z
                    )
                ),
                diffrax.Tsit5(),
                *cutoffs,
                dt0=None,
                y0=start,
                stepsize_controller=diffrax.PIDController(tolerance, tolerance),
                max_steps=max_steps,
                throw=False,
            )
            return jnp.where(solution.result == diffrax.RESULTS.successful, solution.ys[0], jnp.nan)

        _, K, M = _compute_terms(bulk, fermion, omega, k, 0.0)
        if bulk.asymptotics.throat:
            return _compute_log_flux(
                integrate(_evaluate_linear_equation, jnp.eye(2)), K, M, cutoffs[1]
            )
        return jnp.log(
            integrate(_evaluate_riccati_equation, jnp.array([0.0, 1.0]))[1]
        ) - 2 * M * jnp.log(cutoffs[1])

    return jax.vmap(solve_point)(omega, k)


_compiled_log_spectral = Program(compute_cutoff_log_spectral, {})


@with_double_precision
@as_entry_point
def cutoff_spectral(
    bulk: Bulk,
    fermion: Fermion,
    omega: ArrayLike,
    k: ArrayLike,
    *,
    tolerance: float = TOLERANCE,
    z_ir: float = Z_IR,
    z_uv: float = Z_UV,
) -> Any:
    """Return Im G as the paper computes it, by Tsit5 between two radial cutoffs.

    It solves Eq. 33 in AdS4, and Eq. 36 with Eq. 29 in AdS2. The error from the cutoffs is not
    controlled, and for m near -1/2 exceeds the value itself. `spectral` has no such error.

    Args:
        bulk: The background.
        fermion: The probe fermion.
        omega: Real frequencies, in units of the horizon radius.
        k: Real momenta in the same units, which broadcast with `omega`.
        tolerance: Relative and absolute tolerance of each integration step.
        z_ir: The z at which the in-falling condition is imposed.
        z_uv: The z at which Im G is evaluated.

    Returns:
        A real NumPy array with the broadcast shape of `omega` and `k`, or a scalar.

    Raises:
        AccuracyError: The integration fails at one of the points.

    Example:
        >>> bulk, fermion = hf.EinsteinMaxwell(Q=1.0), hf.Fermion(mass=0.25)
        >>> hf.cutoff_spectral(bulk, fermion, omega=0.5, k=0.7).round(3)
        np.float64(2.735)
    """
    require(0 < z_uv < z_ir < 1, f"The cutoffs must have 0 < z_uv < z_ir < 1: {z_uv}, {z_ir}.")
    require(0 < tolerance < 1, f"The tolerance is {tolerance}; it must be between 0 and 1.")
    omega, k, shape = flatten_points(omega, k)
    if np.iscomplexobj(omega) or np.iscomplexobj(k):
        raise InputError(
            "The spectral function needs real frequencies and momenta; use `green` at complex ones."
        )
    build_radial_profile(bulk, fermion)  # raises InputError for an invalid background
    # Numbers are passed as arrays, so that new values reuse the compiled code.
    physics = jax.tree.map(lambda x: x if callable(x) else jnp.asarray(x), (bulk, fermion))
    settings = jnp.asarray(tolerance), tuple(jnp.asarray([z_ir, z_uv]))
    get_call_cache().clear()  # a user's function under `predict` may have changed its globals
    solve: Any = (
        _compiled_log_spectral
        if bulk.compilable and not fermion.running_couplings
        else compute_cutoff_log_spectral
    )
    values = np.exp(np.asarray(solve(*physics, omega, k, *settings, max_steps=_MAX_FORWARD_STEPS)))
    if not np.isfinite(values).all():
        failed_index = np.isfinite(values).argmin()
        raise AccuracyError(
            f"Tsit5 fails at ω = {omega[failed_index]:.6g}, k = {k[failed_index]:.6g}. Change "
            "`tolerance`, or use `spectral`."
        )
    return values.reshape(shape)[()]
