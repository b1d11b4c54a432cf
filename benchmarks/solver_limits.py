"""Check the solver's tolerance and a table's `uncertainty` on hard inputs drawn at random.

    python benchmarks/solver_limits.py [bumps] [kinks] [steps] [round-off] [tables]
                                       [--seed N] [--draws N]

The references are DOP853 on Eq. 33, which shares no code with the package, and Eq. 74.
"""

import argparse
import itertools
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import gamma, loggamma

import holofermi as hf

TOLERANCE = 1e-8


def draw_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def solve_riccati(compute_fields, mass, omega, k, breakpoints=()):
    """Return G from `compute_fields(x, z)` = (f/x, h, qA), restarting at z in `breakpoints`."""

    def compute_derivative(s, scaled):
        x, z = 1 / (1 + np.exp(-s)), 1 / (1 + np.exp(s))
        slope, h, potential = compute_fields(x, z)
        W, K = z * (omega + potential) / slope, z * k * np.sqrt(x / (slope * h))
        power, drift = z ** (-2 * mass), mass * (np.sqrt(x / slope) - x)
        return (W + K) * power - 2 * drift * scaled + (W - K) * scaled**2 / power

    state = [1j]
    edges = [-75.0, *sorted(np.log(1 / z - 1) for z in breakpoints if 0 < z < 1), 60.0]
    for span in itertools.pairwise(edges):
        state = solve_ivp(compute_derivative, span, state, "DOP853", rtol=1e-12, atol=1e-14).y[
            :, -1
        ]
    return state[0]


def compute_gaussian(x, xp):
    return xp.exp(-(x**2))


def compute_triangle(x, xp):
    return xp.maximum(1 - abs(x) / 2, 0.0)


def compute_box(x, xp):
    return xp.where(abs(x) < 2, 1.0, 0.0)


def check_feature(rng, compute_shape):
    """A bump in f, h or A of a charged black hole. Return the error over the tolerance."""
    width, height = draw_log_uniform(rng, 2e-5, 5e-2), draw_log_uniform(rng, 1e-6, 0.5)
    centre, heights = (
        rng.uniform(0.005 + 6 * width, 0.995 - 6 * width),
        height * rng.choice([-1, 1]) * np.eye(3)[rng.choice([0, 0, 1, 2])],
    )
    Q, mass, omega, k = rng.uniform([0.2, -0.25, -1, 0], [1.6, 0.25, 1, 2])

    def compute_fields(x, z, xp=np):
        bump = compute_shape((z - centre) / width, xp)
        fields = 1 + z + z**2 - Q**2 * z**3, 1.0, Q * x
        return [field * (1 + size * bump) for field, size in zip(fields, heights, strict=True)]

    bulk = hf.Background(
        lambda z: (1 - z) * compute_fields(1 - z, z, jnp)[0],
        lambda z: compute_fields(1 - z, z, jnp)[1],
        lambda z: compute_fields(1 - z, z, jnp)[2],
    )
    value = hf.green(bulk, hf.Fermion(mass), omega, k)
    exact = solve_riccati(compute_fields, mass, omega, k, centre + width * np.arange(-6, 7, 2))
    return max(abs(value / exact - 1), abs(value.imag / exact.imag - 1)) / TOLERANCE


def check_round_off(rng):
    """G of the AdS2 black hole, from 1e-9 to 1e-5. Return the error over the tolerance."""
    nu, x = rng.uniform(0.3, 3), rng.uniform(-2, 2)
    T = draw_log_uniform(rng, 1e-9, 1e-5) ** (0.5 / nu) / np.pi
    exact = 1j * (np.pi * T) ** (2 * nu) * gamma(0.5 - nu) / gamma(0.5 + nu)
    exact *= np.exp(loggamma(0.5 + nu - 1j * x) - loggamma(0.5 - nu - 1j * x))
    value = hf.green(hf.AdS2BlackHole(T, 1.0), hf.Fermion(), 2 * np.pi * T * x, nu)
    return abs(value / exact - 1) / TOLERANCE


def check_table(rng):
    """Im G at |ω| < T of a rounded, cold table. Return the error over twice the `uncertainty`."""
    T, digits = draw_log_uniform(rng, 1e-8, 1e-3), rng.integers(4, 11)
    Q, z = np.sqrt(3 - 4 * np.pi * T), np.linspace(0, 1, rng.integers(30, 300))
    mass, omega, k = rng.uniform([-0.25, -T, 0.3], [0.25, T, 2])

    def compute_fields(x, z):
        return x * (1 + 2 * z + 3 * z**2) + 4 * np.pi * T * z**3, 1.0, Q * x

    slope, _, A = compute_fields(1 - z, z)
    number_format = f".{digits}{rng.choice(['f', 'g'])}"
    z, f, A = ([float(format(x, number_format)) for x in c] for c in (z, (1 - z) * slope, A))
    table = hf.TabulatedBackground(z, f, A=A)

    def compute(bulk):
        return hf.spectral(bulk, hf.Fermion(mass), omega, k)

    error = abs(compute(table) / solve_riccati(compute_fields, mass, omega, k).imag - 1)
    uncertainty = table.uncertainty(compute)
    return error / (2 * uncertainty + TOLERANCE)


def main():
    checks = {
        "bumps": partial(check_feature, compute_shape=compute_gaussian),
        "kinks": partial(check_feature, compute_shape=compute_triangle),
        "steps": partial(check_feature, compute_shape=compute_box),
        "round-off": check_round_off,
        "tables": check_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(checks))
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--draws", type=int, default=30)
    options = parser.parse_args()
    for name in options.sections:
        ratios, refusal_count = [], 0
        for draw in range(options.draws):
            try:
                ratios.append(checks[name](np.random.default_rng([options.seed, draw])))
            except hf.AccuracyError, hf.InputError:
                refusal_count += 1
        print(
            f"{name}: {options.draws} draws, {refusal_count} refused, {sum(x > 1 for x in ratios)} "
            f"beyond the bound; the largest error is {max(ratios, default=0):.2g} of the bound"
        )


if __name__ == "__main__":
    main()
