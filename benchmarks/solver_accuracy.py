"""The solver's default against its tightest tolerance, on random windows; about five minutes.

Each window has 1, 12 or 80 points, so that each gets a mesh of its own.
"""

from collections import Counter

import numpy as np
from scipy.special import gamma, loggamma

import holofermi as hf

WINDOW_COUNT = 2000
rng = np.random.default_rng(0)


def draw_log_uniform(low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def draw_fermion():
    mass = rng.choice([rng.uniform(-0.49, 0.49), -0.49, 0.49, 0.0], p=[0.7, 0.1, 0.1, 0.1])
    return hf.Fermion(mass, rng.uniform(-3, 3))


def draw_symmetric(limit, size):
    return rng.uniform(-1, 1, size) * min(draw_log_uniform(0.3, 2 * limit), limit)


def draw_einstein_maxwell(size):
    bulk = hf.EinsteinMaxwell(min(rng.uniform(0, 2.1), 1.72))
    return bulk, draw_fermion(), draw_symmetric(100, size), draw_symmetric(60, size)


def draw_gubser_rocha(size):
    return (
        hf.GubserRocha(min(draw_log_uniform(0.05, 80), 20)),
        draw_fermion(),
        draw_symmetric(100, size),
        draw_symmetric(60, size),
    )


def draw_ads2(size):
    T, h0, mu0 = draw_log_uniform(0.02, 2), draw_log_uniform(0.1, 10), draw_symmetric(250, None)
    crossing = np.clip(-mu0 * rng.uniform(-0.2, 1.2, size), -3000 * T, 3000 * T)
    omega = crossing if rng.random() < 0.5 else T * draw_symmetric(3000, size)
    k = rng.uniform(-2.95, 2.95, size) * np.sqrt(h0)
    return hf.AdS2BlackHole(T, h0, mu0), hf.Fermion(draw_fermion().mass), omega, k


def draw_extremal(size, T=0.0):
    omega = rng.choice([-1, 0, 1], size, p=[0.4, 0.2, 0.4]) * draw_log_uniform(1e-6, 10, size)
    return hf.EinsteinMaxwell(T=T), draw_fermion(), omega, draw_symmetric(8, size)


def draw_near_extremal(size):
    return draw_extremal(size, draw_log_uniform(1e-8, 1e-2))


def draw_ground_state(size):
    omega = rng.choice([-1, 0, 1], size, p=[0.4, 0.2, 0.4]) * draw_log_uniform(1e-6, 10, size)
    return hf.GubserRocha(T=0), draw_fermion(), omega, draw_symmetric(8, size)


class PowerLaw(hf.Bulk):
    a: float
    b: float
    c: float
    boundary: str = "ads4"

    def fields(self, x, z):
        return hf.Fields(f=x**self.a * (1 + z**2), h=x**self.b * (1 + z), A=x**self.c)


def draw_power_law(size):
    """Lifshitz (a = 2) and hyperscaling-violating interiors, with A → 0 in the infrared."""
    a = float(rng.choice([2.0, rng.uniform(1.3, 3.0)]))
    bulk = PowerLaw(a, a * rng.uniform(0, 0.95), a - 1 + rng.uniform(0.3, 1))
    omega = rng.choice([-1, 1], size) * draw_log_uniform(1e-3, 10, size)
    return bulk, draw_fermion(), omega, draw_symmetric(8, size)


def compute_relative_error(value, exact):
    return np.max(abs(value - exact) / (abs(exact) + 1e-290))


def compare_tolerances(draw, window_count=WINDOW_COUNT):
    max_error, failures = 0.0, Counter()
    for i in range(window_count):
        request = draw(rng.choice([1, 12, 80]))
        solve = hf.spectral if draw is draw_ads2 or i % 2 else hf.green
        values = []
        try:
            for tolerance in (1e-8, 1e-11):
                values.append(solve(*request, tolerance=tolerance))
        except hf.AccuracyError:
            failures[tolerance] += 1
        else:
            max_error = max(
                max_error, compute_relative_error(*values), compute_relative_error(*np.imag(values))
            )
    print(f"{draw.__name__.removeprefix('draw_'):18}{max_error:.1e}   refused at: {dict(failures)}")


def compare_with_eq_74():
    """Print the maximum error at complex ω, down to Im ω = -8 × 2πT."""
    max_error, failures = 0.0, 0
    for _ in range(200):
        T, nu = draw_log_uniform(0.05, 1), rng.uniform(0, 3)
        x = complex(draw_symmetric(60, None), -rng.random() * draw_log_uniform(1, 8))
        exact = 1j * (np.pi * T) ** (2 * nu) * gamma(0.5 - nu) / gamma(0.5 + nu)
        exact *= np.exp(loggamma(0.5 + nu - 1j * x) - loggamma(0.5 - nu - 1j * x))
        try:
            value = hf.green(hf.AdS2BlackHole(T, 1.0), hf.Fermion(), 2 * np.pi * T * x, nu)
        except hf.AccuracyError:
            failures += 1
        else:
            max_error = max(max_error, compute_relative_error(value, exact))
    print(f"{'Eq. 74':18}{max_error:.1e}   refused: {failures}")


def compare_with_pure_ads():
    """Print the maximum error against the closed form, on both sides of the light cone."""
    max_error = 0.0
    for _ in range(200):
        m, omega, k = draw_fermion().mass, draw_symmetric(30, 12), draw_symmetric(30, 12)
        left, right = (-0.5j * (omega + 1e-300j + sign * k) for sign in (-1, 1))
        exact = 1j * gamma(0.5 - m) / gamma(0.5 + m) * left ** (m - 0.5) * right ** (m + 0.5)
        max_error = max(
            max_error,
            compute_relative_error(hf.green(hf.PureAdS(), hf.Fermion(m), omega, k), exact),
        )
    print(f"{'Pure AdS':18}{max_error:.1e}")


if __name__ == "__main__":
    for kind in (
        draw_einstein_maxwell,
        draw_gubser_rocha,
        draw_ads2,
        draw_extremal,
        draw_near_extremal,
    ):
        compare_tolerances(kind)
    for kind in (draw_ground_state, draw_power_law):
        compare_tolerances(kind, WINDOW_COUNT // 10)
    compare_with_eq_74()
    compare_with_pure_ads()
