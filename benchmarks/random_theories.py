"""Random Einstein-Maxwell-dilaton theories and their spectra. They are not from the fit's prior."""

import contextlib
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from scipy.optimize import brentq

import holofermi as hf

# The horizons of the six black holes of a series, and of the held-out one.
PHI_H = np.array([0.4, 0.72, 1.04, 1.36, 1.68, 2.0, 1.2])


def _evaluate_potential(c, phi):
    """A cosh of any rate, a cubic and a sextic term, and a quartic term that saturates."""
    rate, quartic, saturation, sextic, curvature, cubic = c
    cosh = (2 * curvature / rate**2) * jnp.sinh(rate * phi / 2) ** 2
    return (
        6 + cosh + cubic * phi**3 + quartic * phi**4 / (1 + saturation * phi**2) + sextic * phi**6
    )


def _evaluate_coupling(c, phi):
    """A sum of two exponentials, times a power of 1 + φ² and a step."""
    fraction, first_rate, second_rate, power, step, step_centre = c
    exponentials = fraction * jnp.exp(first_rate * phi) + (1 - fraction) * jnp.exp(
        second_rate * phi
    )
    steps = step * (jnp.tanh(phi - step_centre) + jnp.tanh(step_centre))
    return exponentials * (1 + phi**2 / 2) ** power * jnp.exp(steps)


def _evaluate_axion_coupling(c, phi):
    """An exponential, times a Gaussian and a power of 1 + φ²."""
    rate, bend, power = c
    return jnp.exp(rate * phi + bend * phi**2) * (1 + phi**2) ** power


def draw_axion_coupling(rng):
    """Return the coefficients of Y. Half are 1, a quarter even, and a quarter have Y'(0) ≠ 0."""
    coefficients = rng.uniform([-0.5, -0.2, -0.3], [0.5, 0.1, 0.3])
    return coefficients * rng.choice([[0, 0, 0], [0, 1, 1], [1, 1, 1]], p=[0.5, 0.25, 0.25])


@dataclass(frozen=True)
class Series:
    """A theory, a fermion, seven black holes, and the window of their spectra."""

    theory: hf.Action
    fermion: hf.Fermion
    black_holes: list
    omega: np.ndarray
    k: np.ndarray

    def compute_spectrum(self, bulk):
        return hf.spectral(bulk, self.fermion, self.omega[:, None], self.k)

    def _simulate_measurement(self, bulk, rng):
        """Broaden in ω by up to 1% of its range, add a background and apply a scale factor."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9)
        shifts = nodes * rng.uniform(0, 0.01) * np.ptp(self.omega)
        values = hf.spectral(
            bulk, self.fermion, np.add.outer(shifts, self.omega)[..., None], self.k
        )
        values = np.tensordot(weights / weights.sum(), values, 1)
        return (values + rng.uniform(0, 0.03) * np.median(values)) * rng.uniform(0.5, 2)

    def simulate_spectra(self, rng, noise, measured=False, states=range(6)):
        """Return the spectra of the black holes `states`, with relative Gaussian noise."""
        spectra = []
        for state in states:
            bulk = self.black_holes[state]
            values = (
                self._simulate_measurement(bulk, rng) if measured else self.compute_spectrum(bulk)
            )
            exact = hf.gridded(self.omega, self.k, values)
            data = exact * (1 + noise * rng.normal(size=exact.shape))
            data = data.assign_coords(state=str(state))
            spectra.append(data.assign_coords(sigma=noise * exact) if noise else data)
        return spectra


def draw_series(rng, mass, axion_over_mu=0.0, curvature=2.0, cubic=0.0):
    """Draw theories with V''(0) = `curvature` until one admits all seven black holes."""
    while True:
        with contextlib.suppress(hf.InputError, hf.AccuracyError):
            return _try_draw_series(rng, mass, axion_over_mu, [curvature, cubic])


def _solve_black_hole(theory, phi_H, charge_fraction, axion_over_mu, temperature_factor):
    """The charge is `charge_fraction` of the extremal one at the black hole's axions."""
    V, Z, Y = theory.V(phi_H), theory.Z(phi_H), theory.Y(phi_H)

    def solve(axion, T=None):
        rho = charge_fraction * np.sqrt(2 * Z * (V - axion**2 * Y))
        return theory.black_hole(phi_H, rho, T, axion=axion)

    def compute_excess(axion):
        bulk = solve(axion)
        return bulk.axion / bulk.chemical_potential - axion_over_mu

    axion = low = high = 0.0
    if axion_over_mu:
        # Approach the extremal axions in steps, since a solution may be singular before them.
        while compute_excess(high) < 0:
            low, high = high, high + 0.15 * (np.sqrt(V / Y) - high)
        axion = brentq(compute_excess, low, high, rtol=1e-4)
    return solve(axion, solve(axion).temperature * temperature_factor)


def _try_draw_series(rng, mass, axion_over_mu, leading_terms):
    """Draw a series in which each black hole has a different charge and energy unit."""
    V = rng.uniform([0.2, -0.02, 0.0, -0.001], [1.0, 0.06, 0.5, 0.003])
    Z = rng.uniform([0.5, 0.0, -0.8, -0.4, -0.3, 0.0], [1.0, 1.0, 0.8, 0.5, 0.3, 2.0])
    Y = draw_axion_coupling(rng) if axion_over_mu else np.zeros(3)
    theory = hf.Action(
        Partial(_evaluate_potential, np.append(V, leading_terms)),
        Partial(_evaluate_coupling, Z),
        Partial(_evaluate_axion_coupling, Y),
    )
    # The fraction of the extremal charge rises from the hottest black hole to the coldest.
    mean_fractions = np.interp(PHI_H, [0.4, 2.0], [rng.uniform(0.25, 0.5), rng.uniform(0.5, 0.8)])
    charge_fractions = mean_fractions + rng.uniform(-0.05, 0.05, len(PHI_H))
    black_holes = [
        _solve_black_hole(theory, phi_H, fraction, axion_over_mu, rng.uniform(0.8, 2.0))
        for phi_H, fraction in zip(PHI_H, charge_fractions, strict=True)
    ]
    # About the window of the paper's Gubser-Rocha spectra.
    max_omega, fermion = rng.uniform(3, 5), hf.Fermion(mass, rng.uniform(0.3, 1.5))
    omega, k = np.linspace(-max_omega, max_omega, 40), np.linspace(0, rng.uniform(3, 5), 20)
    return Series(theory, fermion, black_holes, omega, k)
