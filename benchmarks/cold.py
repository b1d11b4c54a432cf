"""Random cold black holes and ground states, in a random unit, for `violations.py`."""

import dataclasses
from typing import Any

import jax.numpy as jnp
import numpy as np
from synthetic import draw_smooth_function, evaluate_function

import holofermi as hf
from holofermi.bulk.frames import rescale_energy_unit


class RandomColdAdS(hf.Bulk):
    """A black brane of a scaling geometry with the horizon at r = `radius`, joined to AdS at r = 1.

    With y = r/(1 + r), the ground state has f ~ y^`f_power` and h ~ y^`h_power`. The blackening
    factor is 1 - (y_H/y)^(f_power + h_power - 1), and the corrections are random functions of y.
    """

    n_f: Any
    n_h: Any
    n_a: Any
    f_power: Any
    h_power: Any
    level: Any
    mu: Any
    radius: Any
    boundary: str = "ads4"

    def fields(self, x, z):
        y = self.radius + (1 - self.radius) * x
        n_f, n_h, n_a = (evaluate_function(n, 1 - y) for n in (self.n_f, self.n_h, self.n_a))

        def compute_blackening(distance):
            log_ratio = jnp.log1p((1 - self.radius) * distance / self.radius)
            return -jnp.expm1((1 - self.f_power - self.h_power) * log_ratio)

        f = y**self.f_power * compute_blackening(x) / compute_blackening(1.0)
        return hf.Fields(
            f * jnp.exp(self.level * z + n_f - evaluate_function(self.n_f, 0.0)),
            y**self.h_power * jnp.exp(n_h),
            self.mu * x * jnp.exp(n_a - evaluate_function(self.n_a, 0.0)),
        )


def draw_generic_bulk(rng, T_over_mu):
    """Return a `RandomColdAdS` at `T_over_mu`, or its ground state if that is 0."""
    functions = [draw_smooth_function(rng, size) for size in (0.25, 0.15, 0.2)]
    f_power = rng.uniform(1.5, 2.1)
    parameters = f_power, rng.uniform(0.15, 0.7), rng.uniform(0.7, 1.6), rng.uniform(1.2, 2.2)
    bulk = RandomColdAdS(*functions, *parameters, 1e-3 if T_over_mu else 1e-300)
    for _ in range(3 if T_over_mu else 0):
        ratio = T_over_mu * bulk.mu / float(bulk.temperature)
        bulk = dataclasses.replace(bulk, radius=bulk.radius * ratio ** (1 / (f_power - 1)))
    return bulk


def draw_cold_spectrum(name, T_over_mu, rng, min_frequency=0.0, extent=1.0):
    """Return a black hole, a fermion and their exact spectrum, up to about `extent` × μ.

    A third of the draws each are in the background's own unit, in units of μ, and in a random one.
    `min_frequency` is the smallest |ω|, as a fraction of the largest.
    """
    named = {"gubser-rocha": hf.GubserRocha, "einstein-maxwell": hf.EinsteinMaxwell}
    bulk = named[name](T_over_mu=T_over_mu) if name in named else draw_generic_bulk(rng, T_over_mu)
    native_mu = float(bulk.chemical_potential)
    mu = rng.choice([native_mu, 1.0, 10 ** rng.uniform(-3, 3)])
    bulk = rescale_energy_unit(bulk, mu / native_mu)
    fermion = hf.Fermion(rng.uniform(0.1, 0.45) * rng.choice([-1, 1]), rng.uniform(0.4, 1.5))
    max_omega, max_k = extent * mu * rng.uniform(0.6, 1.2, 2)
    frequencies = max_omega * np.linspace(min_frequency or 1 / 39, 1, 20)
    omega, k = np.r_[-frequencies[::-1], frequencies], np.linspace(0, max_k, 20)
    return bulk, fermion, hf.gridded(omega, k, hf.spectral(bulk, fermion, omega[:, None], k))
