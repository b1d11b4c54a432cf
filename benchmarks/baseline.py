"""The reference for every timing: a direct diffrax implementation of the paper's equations.

Tsit5 with `PIDController(1e-6, 1e-6)` between the paper's cutoffs, `vmap` over 800 points, the
default adjoint, float64. Each function returns a compiled and warm call, which waits for its
result. It uses nothing of holofermi, so that its cost is independent of the package.
"""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

Z_IR, Z_UV = 0.999999, 1e-4
MASS = 0.25


def build_grid(frequency, k):
    return tuple(axis.ravel() for axis in np.meshgrid(frequency, k))


# Einstein-Maxwell's window (Section 6.1).
ADS4_POINTS = build_grid(np.linspace(-1, 1, 40), np.linspace(0, 2, 20))
# UD32K at 8 K, in bulk units at 2πT_H = 1 (Eqs. 53-59), where h0 = (k_F/α)².
CUPRATE_POINTS = build_grid(
    np.linspace(0.3, 0.01, 40) / (2 * np.pi * 8.617333262e-5 * 8), 0.91 - np.linspace(0, 0.7, 20)
)
CUPRATE_H0 = (0.455 / 0.51) ** 2


def _integrate(compute_derivative, initial_state):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(compute_derivative),
        diffrax.Tsit5(),
        Z_IR,
        Z_UV,
        None,
        jnp.array(initial_state),
        stepsize_controller=diffrax.PIDController(1e-6, 1e-6),
        throw=False,
    ).ys[0]


def _solve_ads4(evaluate_fields, omega, k):
    """Eq. 33."""

    def compute_derivative(z, xi, _):
        f, h, qA = evaluate_fields(z)
        W, K, M = (omega + qA) / f, k / jnp.sqrt(f * h), MASS / z / jnp.sqrt(f)
        a, b = xi
        return jnp.array(
            [-(W + K) + 2 * M * a - (W - K) * (a * a - b * b), 2 * M * b - (W - K) * 2 * a * b]
        )

    return _integrate(compute_derivative, [0.0, 1.0])[1] * Z_UV ** (-2 * MASS)


def _solve_ads2(omega, k):
    """Eqs. 36 and 29, on the black hole of Eq. 77."""

    def compute_derivative(z, y, _):
        f = 1 - z * z
        W, K = omega / f, k / z / jnp.sqrt(f * CUPRATE_H0)
        return jnp.array([(W - K) * y[2], (W - K) * y[3], -(W + K) * y[0], -(W + K) * y[1]])

    y = _integrate(compute_derivative, [1.0, 0.0, 0.0, 1.0])
    return 2 * Z_UV ** (-2 * k / CUPRATE_H0**0.5) / ((y[0] + y[2]) ** 2 + (y[1] + y[3]) ** 2)


def _solve_einstein_maxwell(omega, k):
    return _solve_ads4(lambda z: (1 - 2 * z**3 + z**4, 1.0, 1 - z), omega, k)


def _compile_call(function, *args):
    compiled = eqx.filter_jit(function)

    def call_and_wait():
        with jax.enable_x64(True):
            return jax.block_until_ready(compiled(*args))

    call_and_wait()
    return call_and_wait


def compile_ads4_spectrum(points=ADS4_POINTS):
    """Im G of Einstein-Maxwell with Q = 1, m = 1/4 and q = 1, at `points`, which are (ω, k)."""
    return _compile_call(jax.vmap(_solve_einstein_maxwell), *points)


def compile_cuprate_spectrum(points=CUPRATE_POINTS):
    """Im G of the AdS2 black hole with 2πT_H = 1 and h = `CUPRATE_H0`, at `points`."""
    return _compile_call(jax.vmap(_solve_ads2), *points)


def compile_baseline_pass():
    """One gradient of Eq. 47 through three networks, on the spectrum of `compile_ads4_spectrum`."""

    def compute_loss(networks, data, omega, k):
        def evaluate_fields(z):
            n_f, n_h, n_a = (network(z[None])[0] for network in networks)
            return (1 - z) * jnp.exp(n_f * z), jnp.exp(n_h), (1 - z) * n_a**2

        ratio = jax.vmap(lambda omega, k: _solve_ads4(evaluate_fields, omega, k))(omega, k) / data
        return jnp.mean(ratio - 1 - jnp.log(ratio)) / 2

    with jax.enable_x64(True):
        networks = [eqx.nn.MLP(1, 1, 10, 2, jnp.tanh, key=jax.random.key(i)) for i in range(3)]
    return _compile_call(
        eqx.filter_grad(compute_loss), networks, compile_ads4_spectrum()(), *ADS4_POINTS
    )
