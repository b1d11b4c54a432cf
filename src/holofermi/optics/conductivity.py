"""The forward model: σ(ω, T) from the self-energy at k_F, without vertex corrections.

    σ(ω) = (iΦ/ω) ∫ dε [f(ε) - f(ε + ω)] / [g(ε + ω) - g*(ε)],    g(ε) = ε - Σ(ε),   Φ = (e²/ħ) K/d

Energies are in eV and σ is in S/cm. The dielectric function is ε∞ + iσ/(ε₀ω).
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import BSpline, make_interp_spline
from scipy.special import expit, exprel

from holofermi.entry_points import as_entry_point
from holofermi.errors import AccuracyError, InputError
from holofermi.io.tables import Floats
from holofermi.optics.settings import DEFAULT_K_FERMI, OpticsSettings
from holofermi.spectra.units import BOLTZMANN
from holofermi.terms.base import SelfEnergy, Term
from holofermi.terms.grid import DEFAULT_CUTOFF, Complexes

CONDUCTANCE_UNIT = 2.434134807e4  # e²/ħ per Å, in S/cm
VACUUM_PERMITTIVITY = 134.518794  # ε₀ in S/cm per eV of ħω

_THERMAL_RANGE = 20.0  # in k_B T: the Fermi function is below 3e-9 beyond it
_NODE_SPACING = 0.12  # of the spline through g, in asinh(ε / 2k_B T)
_SPLINE_DEGREE = 5
_GAUSS_RULE = np.polynomial.legendre.leggauss(10)
_TOLERANCE = 3e-6  # of the relative change of σ between two refinements
_REFINEMENTS = (2, 4, 8, 16, 32, 64, 128)
_CHUNK_SIZE = 256  # photon energies at a time, which bounds the memory


class KuboKernel:
    """The quadrature of σ at the photon energies `energy` ≥ 0, from a table of g at `nodes`.

    `refinement` multiplies the numbers of nodes and of quadrature panels.
    """

    def __init__(self, energy: Floats, temperature: float, refinement: int = 1) -> None:
        k_B_T, omega = BOLTZMANN * temperature, energy[:, None]
        scale = 2 * k_B_T
        # The Fermi edge at ε = 0 is resolved from -ω/2 upward. Its mirror image covers the rest.
        points, gauss_weights = _GAUSS_RULE
        fractions = (np.arange(refinement)[:, None] + (points + 1) / 2).ravel() / refinement
        spans = np.broadcast_arrays(-np.arcsinh(omega / 2 / scale), np.arcsinh(_THERMAL_RANGE / 2))
        u = np.hstack([span * fractions for span in spans])
        du = np.hstack([abs(span) * np.tile(gauss_weights, refinement) for span in spans])
        lower = scale * np.sinh(u)
        occupation = expit(-lower / k_B_T) * expit((lower + omega) / k_B_T) * exprel(-omega / k_B_T)
        self._weights = np.tile(occupation * np.cosh(u) * du / refinement, 2)
        lower = np.hstack([lower, -omega - lower])

        span = np.arcsinh(energy.max() / scale + _THERMAL_RANGE / 2)
        self._u = np.linspace(-span, span, 2 * int(span * refinement / _NODE_SPACING) + 1)
        self.nodes = scale * np.sinh(self._u)
        knots = make_interp_spline(self._u, self._u, _SPLINE_DEGREE).t
        initial, final = (
            BSpline.design_matrix(np.arcsinh(x / scale).ravel(), knots, _SPLINE_DEGREE)
            for x in (lower, lower + omega)
        )
        self._difference, self._sum = final - initial, final + initial

    def _interpolate_denominator(self, table: Complexes) -> Complexes:
        """Return g(ε + ω) - g*(ε), of shape (energy, point, ...), from a `table` (nodes, ...)."""
        spline = make_interp_spline(self._u, table, _SPLINE_DEGREE, check_finite=False).c
        flat = self._difference @ spline.real + 1j * (self._sum @ spline.imag)
        return flat.reshape(*self._weights.shape, *table.shape[1:])

    def integrate(self, table: Complexes) -> Complexes:
        """Return σ/Φ in 1/eV, from g at `nodes`."""
        return 1j * np.sum(self._weights / self._interpolate_denominator(table), axis=1)

    def linearise(self, table: Complexes, slopes: Complexes) -> tuple[Complexes, Complexes]:
        """Return σ/Φ, and its derivatives (energy, n) from those of g, of shape (nodes, n)."""
        denominators = self._interpolate_denominator(np.column_stack([table, slopes]))
        integrand = 1j * self._weights / denominators[..., 0]
        derivatives = -(integrand / denominators[..., 0])[:, None] @ denominators[..., 1:]
        return integrand.sum(axis=1), derivatives[:, 0]


@as_entry_point
def compute_optical_conductivity(
    self_energy: SelfEnergy | Term,
    energy: ArrayLike,
    temperature: ArrayLike,
    *,
    weight: float,
    layer_spacing: float,
    cutoff: float = DEFAULT_CUTOFF,
    k_fermi: float = DEFAULT_K_FERMI,
) -> Any:
    """Return the complex σ of the conduction electrons in S/cm, to a relative error of 1e-5.

    The resistivity in µΩ cm is 1e6 / σ at `energy` = 0.

    Args:
        self_energy: A sum of `holofermi.terms`, with every parameter fixed.
        energy: The photon energy ħω ≥ 0 in eV. It broadcasts with `temperature`.
        temperature: In K.
        weight: The spectral weight K of one layer, in eV.
        layer_spacing: The distance d between conducting layers, in Å.
        cutoff: In eV. Σ'' is constant beyond it.
        k_fermi: In 1/Å: the k at which a `Custom` term is evaluated.

    Raises:
        InputError: An argument is invalid, or σ is infinite because nothing scatters.
        AccuracyError: The self-energy has structure that the quadrature cannot resolve.

    Example:
        >>> law = terms.Impurity(0.01) + terms.PowerLaw(0.5, alpha=0.6, beta=3.5)
        >>> sigma = hf.compute_optical_conductivity(law, 0.2, 100, weight=0.2, layer_spacing=6.605)
        >>> print(np.round(sigma))
        (440+1729j)
    """
    settings = OpticsSettings(
        layer_spacing,
        cutoff=cutoff,
        k_fermi=k_fermi,
        self_energy=self_energy,
        fixed={"weight": weight},
    )
    energies, temperatures = np.broadcast_arrays(
        np.asarray(energy, float), np.asarray(temperature, float)
    )
    if not np.all(np.isfinite(energies + temperatures) & (energies >= 0) & (temperatures > 0)):
        raise InputError("`energy` must be at least 0 eV, and `temperature` above 0 K.")
    result = np.empty(energies.shape, complex)
    for kelvin in np.unique(temperatures):
        photons = energies[temperatures == kelvin]
        chunks = np.split(photons, range(_CHUNK_SIZE, photons.size, _CHUNK_SIZE))
        parts = [_integrate_adaptively(settings, chunk, kelvin) for chunk in chunks]
        result[temperatures == kelvin] = np.concatenate(parts)
    return (CONDUCTANCE_UNIT * weight / layer_spacing * result)[()]


def _integrate_adaptively(
    settings: OpticsSettings, energy: Floats, temperature: float
) -> Complexes:
    previous = np.zeros(energy.size, complex)
    for refinement in _REFINEMENTS:
        kernel = KuboKernel(energy, temperature, refinement)
        sigma = settings.self_energy.evaluate(
            kernel.nodes, settings.k_fermi, temperature, cutoff=settings.cutoff
        )
        with np.errstate(all="ignore"):
            current = kernel.integrate(kernel.nodes - sigma)
        if not np.isfinite(current).all():
            raise InputError("σ is infinite at ω = 0, since Σ'' vanishes. Add a terms.Impurity.")
        if (error := np.abs(previous / current - 1).max()) < _TOLERANCE:
            return current
        previous = current
    raise AccuracyError(
        f"σ at {temperature:g} K converged only to {error:.0e}. Σ'' must be smooth on the scale "
        "of k_B T: round off its steps and zeros."
    )
