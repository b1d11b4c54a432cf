"""The spectra that the paper inverts, with their true geometries where these are known."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
import xarray as xr

from holofermi.bulk.base import Bulk
from holofermi.bulk.black_holes import AdS2BlackHole, EinsteinMaxwell, GubserRocha
from holofermi.bulk.custom import Background
from holofermi.bulk.fermion import Fermion
from holofermi.spectra.data import gridded
from holofermi.spectra.liquid import SAMPLES, liquid_spectrum
from holofermi.spectra.units import CANONICAL_T_H, Laboratory

# Im G of a background and a fermion at ω and k: `spectral`, or the paper's `cutoff_spectral`.
SpectralFunction = Callable[[Bulk, Fermion, Any, Any], Any]

# Sections 6.1 and 6.2: each model with its fermion, and the largest |ω| and k of its window.
_BENCHMARKS = {
    "einstein-maxwell": (EinsteinMaxwell, Fermion(0.25, 1.0), 1.0, 2.0),
    "gubser-rocha": (GubserRocha, Fermion(-0.49, 0.27), 4.0, 4.0),
}
# Table 4 states no window, so use that of UD32K at 8 K.
_UD32K = SAMPLES["UD32K"]
_LABORATORY_8K = Laboratory(8.0, _UD32K.k_fermi)
_H0 = (_UD32K.k_fermi / _UD32K.alpha) ** 2
_ELECTRONVOLT = 1 / _LABORATORY_8K.energy_unit(CANONICAL_T_H)  # in bulk units
GENERIC_FIELDS = "F = (1 − u²)[1 + 0.8u(1 − u)/(1 + u)] and qA = 0.03 eV (1 − u) e^(−1.5u)"


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A spectrum on the grid of `frequency` and `k`, from a `truth` or else from a `sample`."""

    name: str  # the stem of the saved fit's file name
    title: str
    frequency: np.ndarray
    k: np.ndarray
    truth: Bulk | None = None
    fermion: Fermion = dataclasses.field(default_factory=Fermion)
    laboratory: Laboratory | None = None
    sample: str | None = None
    T_H: float | None = None  # the fixed Hawking temperature of Eq. 110, if any

    def compute_model_spectrum(
        self, bulk: Bulk, fermion: Fermion, spectral: SpectralFunction
    ) -> xr.DataArray:
        """A geometry's spectrum on this grid."""
        points = self.frequency[:, None], self.k
        if self.laboratory:
            points = self.laboratory.to_bulk(*points, float(bulk.temperature))
        values = spectral(bulk, fermion, *points)
        return gridded(self.frequency, self.k, values, bool(self.laboratory))

    def compute_target_spectrum(self, spectral: SpectralFunction) -> xr.DataArray:
        if self.truth is not None:
            return self.compute_model_spectrum(self.truth, self.fermion, spectral)
        assert self.sample and self.laboratory
        return liquid_spectrum(self.sample, self.laboratory.temperature)

    def compute_potential_unit(self, bulk: Bulk) -> float:
        """Return one bulk unit of qA, in the unit of the spectrum's frequency."""
        return self.laboratory.energy_unit(float(bulk.temperature)) if self.laboratory else 1.0


def build_benchmark_case(model: str, Q: float) -> Case:
    """A row of Table 1."""
    build, fermion, omega, k = _BENCHMARKS[model]
    grid = np.linspace(-omega, omega, 40), np.linspace(0, k, 20)
    return Case(f"{model}-Q{Q:g}", f"{model.title()}, Q = {Q:g}", *grid, build(Q), fermion)


def build_cuprate_case(sample: str, temperature: float, two_pi_T_H: float | None = None) -> Case:
    """A row of Table 2; or with `two_pi_T_H`, of Table 3 and of the scan."""
    liquid = liquid_spectrum(sample, temperature)
    return Case(
        f"{sample}-{temperature:g}K" + (f"-2piTH{two_pi_T_H:g}" if two_pi_T_H else ""),
        f"{sample}, {temperature:g} K",
        liquid["energy"].values,
        liquid["k"].values,
        laboratory=Laboratory(temperature, SAMPLES[sample].k_fermi),
        sample=sample,
        T_H=two_pi_T_H and two_pi_T_H / (2 * math.pi),
    )


def _build_synthetic_case(name: str, title: str, truth: Bulk) -> Case:
    template = build_cuprate_case("UD32K", _LABORATORY_8K.temperature)
    return dataclasses.replace(template, name=name, title=title, truth=truth, sample=None)


def build_black_hole_case(mu0: float) -> Case:
    """A row of Table 4; μ0 is in eV."""
    truth = AdS2BlackHole(CANONICAL_T_H, _H0, mu0 * _ELECTRONVOLT)
    return _build_synthetic_case(f"ads2-mu{mu0:g}", f"μ0 = {mu0:g} eV", truth)


def build_generic_case() -> Case:
    """Table 4's test on `GENERIC_FIELDS`, which lie off the centre of the default prior."""
    truth = Background(
        lambda u: (1 - u) * (1 + u + 0.8 * u * (1 - u)),
        _H0,
        lambda u: 0.03 * _ELECTRONVOLT * (1 - u) * jnp.exp(-1.5 * u),
        "ads2",
    )
    return _build_synthetic_case("ads2-generic", "Off Eq. 60", truth)
