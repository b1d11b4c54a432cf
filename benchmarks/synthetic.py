"""Random black holes and their spectra, from no named family and not from the fit's prior."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

import holofermi as hf

KINDS = ("ads4", "ads4-massless", "ads2", "laboratory")
Z = np.linspace(0, 1, 201)


def draw_smooth_function(rng, size):
    """Draw the amplitudes, centres and widths of a linear, tanh, Gaussian and sine term."""
    strengths = rng.normal(size=4) * size * np.array([1, 0.7, 0.5, 0.3])
    centres, widths = rng.uniform(0, 1, 2), rng.uniform(0.35, 0.9, 2)
    return np.r_[strengths, centres, widths, rng.uniform(1, 4), rng.uniform(0, 2 * np.pi)]


def evaluate_function(function, z):
    slope, step, bump, wave, step_centre, bump_centre, step_width, bump_width, wavenumber, phase = (
        function
    )
    return (
        slope * z
        + step * jnp.tanh((z - step_centre) / step_width)
        + bump * jnp.exp(-(((z - bump_centre) / bump_width) ** 2))
        + wave * jnp.sin(wavenumber * z + phase)
    )


class RandomAdS(hf.Bulk):
    """`feature` has the heights of a step in ln h and a bump in ln f, their centre and width."""

    n_f: Any
    n_h: Any
    n_a: Any
    level: Any
    slope: Any
    mu: Any
    massless: Any
    feature: Any = (0.0, 0.0, 0.5, 1.0)
    boundary: str = "ads4"

    def fields(self, x, z):
        step, bump, centre, width = self.feature
        log_f = self.level * z + evaluate_function(self.n_f, z) - evaluate_function(self.n_f, 0.0)
        log_f += bump * z / centre * jnp.exp(-(((z - centre) / width) ** 2) / 2)
        log_h = jnp.where(
            self.massless,
            evaluate_function(self.n_h, 0.0) + self.slope * z,
            evaluate_function(self.n_h, z),
        )
        log_h += step * jnp.tanh((z - centre) / width) / 2
        return hf.Fields(
            x * jnp.exp(log_f), jnp.exp(log_h), x * (self.mu + evaluate_function(self.n_a, z))
        )


class RandomThroat(hf.Bulk):
    n_f: Any
    n_a: Any
    mu: Any
    T_H: Any
    h0: Any
    boundary: str = "ads2"

    def fields(self, x, z):
        f = x * (x + 4 * np.pi * self.T_H * z) * jnp.exp(z * x * evaluate_function(self.n_f, z))
        return hf.Fields(f, self.h0 + 0 * z, x * (self.mu + evaluate_function(self.n_a, z)))


@dataclass(frozen=True)
class Case:
    """A truth in the frame that the fit uses, its exact spectrum, and the arguments of `fit`."""

    bulk: hf.Bulk
    mass: float
    spectrum: object
    arguments: dict
    potential_unit: float = 1.0

    @property
    def fields(self):
        return {
            "f": self.bulk.f(Z),
            "h": self.bulk.h(Z),
            "qA": self.bulk.A(Z) * self.potential_unit,
        }

    @property
    def numbers(self):
        truth = {"T_H": self.bulk.temperature, "h0": self.bulk.h(0.0), "mass": self.mass}
        truth["qA0"] = self.bulk.A(0.0) * self.potential_unit
        if "k_fermi" in self.arguments:
            truth["nu_kF"] = self.arguments["k_fermi"] / np.sqrt(truth["h0"])
        return truth

    def add_noise(self, rng, level, with_sigma=True):
        """Return the spectrum with relative Gaussian noise of standard deviation `level`."""
        data = self.spectrum * (1 + level * rng.normal(size=self.spectrum.shape))
        return data.assign_coords(sigma=level * self.spectrum) if with_sigma else data


def _draw_ads4_case(rng, massless, shape):
    n_f, n_h, n_a = (draw_smooth_function(rng, size) for size in (0.4, 0.25, 0.5))
    level, slope, mu = rng.uniform(0.3, 1.5), rng.normal(0, 0.4), rng.uniform(-2, 2)
    bulk = RandomAdS(n_f, n_h, n_a, level, slope, mu, massless)
    mass = 0.0 if massless else rng.uniform(0.1, 0.45) * rng.choice([-1, 1])
    max_omega = rng.uniform(1.5, 4)
    omega, k = (
        np.linspace(-max_omega, max_omega, shape[0]),
        np.linspace(0, rng.uniform(2, 4), shape[1]),
    )
    values = hf.spectral(bulk, hf.Fermion(mass), omega[:, None], k)
    return Case(bulk, mass, hf.gridded(omega, k, values), {"geometry": "ads4", "mass": mass})


def _draw_ads2_bulk(rng, T_H, h0):
    n_f, n_a, mu = (
        draw_smooth_function(rng, 0.5),
        draw_smooth_function(rng, 0.5),
        rng.normal(0, 0.7),
    )
    return RandomThroat(n_f, n_a, mu, T_H, h0)


def _draw_ads2_case(rng, shape):
    bulk, max_omega = (
        _draw_ads2_bulk(rng, rng.uniform(0.08, 0.3), rng.uniform(0.5, 2)),
        rng.uniform(3, 10),
    )
    omega, k = np.linspace(-max_omega, max_omega, shape[0]), np.linspace(0.05, 1.2, shape[1])
    values = hf.spectral(bulk, hf.Fermion(), omega[:, None], k)
    return Case(bulk, 0.0, hf.gridded(omega, k, values), {"geometry": "ads2"})


def _draw_laboratory_case(rng, shape):
    T_H, laboratory = 1 / (2 * np.pi), hf.Laboratory(rng.uniform(8, 60), rng.uniform(0.38, 0.48))
    bulk = _draw_ads2_bulk(rng, T_H, (laboratory.k_fermi / rng.uniform(0.45, 0.9)) ** 2)
    energy, k = np.linspace(-0.3, -0.01, shape[0]), np.linspace(0, 0.7, shape[1])
    values = hf.spectral(bulk, hf.Fermion(), *laboratory.to_bulk(energy[:, None], k, T_H))
    values *= rng.uniform(0.1, 0.3, len(k)) / values[0]
    arguments = {"geometry": "ads2", **vars(laboratory)}
    spectrum = hf.gridded(energy, k, values, laboratory=True)
    return Case(bulk, 0.0, spectrum, arguments, laboratory.energy_unit(T_H))


def draw_random_case(kind, rng, shape=(40, 20)):
    if kind.startswith("ads4"):
        return _draw_ads4_case(rng, kind == "ads4-massless", shape)
    return _draw_ads2_case(rng, shape) if kind == "ads2" else _draw_laboratory_case(rng, shape)


def compute_field_errors(result, fields):
    """Return each field's mean relative error, excluding the horizon."""
    errors = {}
    for name, truth in fields.items():
        error, truth = abs(result[name] - truth)[:-1], truth[:-1]
        has_constant_sign = truth.min() * truth.max() > 0
        errors[name] = (
            np.mean(error / abs(truth)) if has_constant_sign else error.mean() / abs(truth).mean()
        )
    return errors
