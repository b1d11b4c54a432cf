"""The spectral function of a simulated metal with a causal self-energy.

    A(E, k) = -Im 1 / (E - ε(k) - Σ' + iΣ'') / π,    Σ'' = G₀ + phonons + waterfall + electrons

Σ' is the Kramers-Kronig transform of Σ'', computed numerically on a uniform energy grid.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.signal import fftconvolve
from scipy.special import expit, loggamma, xlogy

from holofermi.arpes.simulation.instrument import FINE_STEP
from holofermi.entry_points import convert_scalar_fields
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.liquid import NORMALISATION_ENERGY, Sample
from holofermi.spectra.units import BOLTZMANN, Numeric, require_positive
from holofermi.terms.grid import DEFAULT_CUTOFF, VELOCITY_DEPTH

LIQUIDS = ("power-law", "black-hole")
K_NODE_COUNT = 25  # Σ is smooth in k: a spline through this many momenta is accurate to 1e-5
PHONON_NODE_COUNT = 64  # quadrature nodes per phonon band: 1 meV apart in the broadest
MAX_COUPLING_SLOPE = 20.0  # Å: a coupling then changes by a factor of e within 0.05 1/Å


@dataclass(frozen=True)
class Phonon:
    """A bosonic mode of a simulated sample: a parabolic peak in the Eliashberg function α²F.

    Args:
        energy: Centre of the peak in eV, at most 0.5.
        coupling: Its contribution to the dimensionless λ = 2 ∫ α²F dΩ / Ω.
        width: Full width at the base of the peak in eV; 0 gives an Einstein mode.

    Example:
        >>> cut = hf.simulate_cut(phonons=[hf.Phonon(0.04, 0.15), hf.Phonon(0.07, 0.2)])
    """

    energy: float
    coupling: float
    width: float = 0.02

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        if not (
            0 <= self.width / 2 < self.energy <= DEFAULT_CUTOFF / 2 and 0 <= self.coupling <= 10
        ):
            raise InputError(
                f"{self} is invalid: `energy` must lie between `width` / 2 and "
                f"{DEFAULT_CUTOFF / 2:g} eV, and `coupling` between 0 and 10."
            )

    def compute_linewidth(self, energy: Floats, temperature: float) -> Floats:
        """Return Σ'' = π ∫ α²F(Ω) [2n(Ω) + f(Ω + E) + f(Ω - E)] dΩ in eV."""
        nodes = (np.arange(PHONON_NODE_COUNT) + 0.5) * 2 / PHONON_NODE_COUNT - 1
        modes, weights = self.energy + nodes * self.width / 2, 1 - nodes**2
        weights *= self.coupling / (2 * np.sum(weights / modes))
        x, y = modes / (BOLTZMANN * temperature), energy[:, None] / (BOLTZMANN * temperature)
        bose_factor = np.exp(-x) / -np.expm1(-x)
        return np.pi * (2 * bose_factor + expit(-x - y) + expit(y - x)) @ weights


@dataclass(frozen=True)
class Metal:
    """A sample at one temperature. The fields are documented in `simulate_cut`."""

    sample: Sample
    temperature: float
    v_bare: float = 4.0
    offset: float = 0.015
    phonons: tuple[Phonon, ...] = ()
    liquid: str = "power-law"
    k_dependence: float = 1.0
    k_in_real_part: bool = True
    curvature: float = 0.0
    gap: float = 0.0
    coupling_slope: float = 0.0
    offset_slope: float = 0.0
    phonon_slope: float = 0.0
    waterfall: Phonon | None = None
    alpha_drift: float = 0.0
    second_band: float = 0.0
    splitting: float = -0.04
    replica: float = 0.0
    replica_shift: float = 0.244
    pair_breaking: float = 0.1

    def __post_init__(self) -> None:
        if self.liquid not in LIQUIDS:
            raise InputError(f"`liquid` is {self.liquid!r}. Choose {' or '.join(LIQUIDS)}.")
        for name, value in vars(self).items():
            if isinstance(value, float) and not np.isfinite(value):
                raise InputError(f"`{name}` is {value:g}, but it must be finite.")
            if name in ("offset", "gap", "second_band", "replica") and value < 0:
                raise InputError(f"`{name}` is {value:g}, but it must be at least 0.")
            if name.endswith("_slope") and abs(value) > MAX_COUPLING_SLOPE:
                raise InputError(
                    f"`{name}` is {value:g}, but it must lie within ±{MAX_COUPLING_SLOPE:g} Å."
                )
        require_positive("relative pair breaking", self.pair_breaking)
        if self.alpha <= 0:
            raise InputError(
                f"`alpha_drift` is {self.alpha_drift:g} per K, which makes the exponent "
                f"{self.alpha:g} at {self.temperature:g} K. It must stay positive."
            )

    @property
    def alpha(self) -> float:
        """The exponent at k_F and at this temperature."""
        return self.sample.alpha + self.alpha_drift * self.temperature

    def compute_total_spectrum(self, energy: Floats, k: Floats) -> Floats:
        """Return the weighted sum of A over both bands and their replicas, of shape (energy, k)."""
        bands = [(1.0, self)]
        if self.second_band:
            sample = replace(self.sample, k_fermi=self.sample.k_fermi + self.splitting)
            bands.append((self.second_band, replace(self, sample=sample)))
        copies = [(1.0, 0.0)]
        if self.replica:
            copies += [(self.replica, sign * self.replica_shift) for sign in (1, -1)]
        spectrum = np.zeros((energy.size, k.size))
        for band_weight, band in bands:
            for weight, shift in copies:
                spectrum += band_weight * weight * band.compute_spectral_function(energy, k - shift)
        return spectrum

    def compute_spectral_function(self, energy: Floats, k: Floats) -> Floats:
        """Return the main band's A in 1/eV, of shape (energy, k). It is even in k."""
        x = np.abs(k) - self.sample.k_fermi
        band = self.v_bare * x * (1 + self.curvature * x)
        real, imag = self.compute_self_energy(energy, x)
        if not self.gap:
            return imag / np.pi / ((energy[:, None] - band - real) ** 2 + imag**2)
        # A superconductor with Dynes's density of states: G = (ZE + ε) / (Z²(E² - Δ²) - ε²).
        # As a scattering rate, the pair breaking γ adds to Σ'' without the mass enhancement.
        gamma = self.pair_breaking * self.gap
        shifted = energy[:, None] + 1j * gamma
        root = np.sqrt(shifted - self.gap) * np.sqrt(shifted + self.gap)
        enhancement = -real / np.where(energy == 0, np.inf, energy)[:, None]
        z = 1 + enhancement + 1j * (imag - gamma * enhancement) / root
        return -((z * shifted + band) / ((z * root) ** 2 - band**2)).imag / np.pi

    def compute_self_energy(self, energy: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Return Σ' and Σ'' > 0 in eV, of shape (energy, x), where x = |k| - k_F."""
        half_count = int(max(DEFAULT_CUTOFF, np.abs(energy).max()) / FINE_STEP) + 1
        grid = FINE_STEP * np.arange(-half_count, half_count + 1)
        nodes = np.linspace(min(x.min(), -0.01), max(x.max(), 0.01), K_NODE_COUNT)
        # The last column is at k_F. Σ'' is even, so only E ≥ 0 is evaluated.
        imag = self._compute_linewidth(
            np.minimum(grid[half_count:], DEFAULT_CUTOFF), np.append(nodes, 0)
        )
        imag = np.concatenate([imag[:0:-1], imag])
        real = _compute_kramers_kronig(imag)
        if not self.k_in_real_part:
            real = np.broadcast_to(real[:, -1:], real.shape)
        spline_weights = CubicSpline(nodes, np.eye(K_NODE_COUNT))(x).T

        def resample_table(table: Floats) -> Floats:
            columns = [np.interp(energy, grid, column) for column in table.T[:-1]]
            return np.transpose(columns) @ spline_weights

        return resample_table(real), resample_table(imag)

    def compute_bare_velocity(self, v_fermi: Numeric) -> Floats:
        """Return the bare velocity for each mean slope `v_fermi` over the first 20 meV.

        The peak lies where E - Σ' = v_bare x.
        """
        v_fermi = np.atleast_1d(v_fermi)
        real, _ = self.compute_self_energy(np.array([-VELOCITY_DEPTH]), -VELOCITY_DEPTH / v_fermi)
        return v_fermi * (1 + real[0] / VELOCITY_DEPTH)

    def compute_fermi_velocity(self) -> float:
        """Return the renormalised velocity for `v_bare`: the inverse of `compute_bare_velocity`."""
        candidates = self.v_bare * np.geomspace(0.05, 1, 400)
        return float(np.interp(self.v_bare, self.compute_bare_velocity(candidates), candidates))

    def _compute_linewidth(self, energy: Floats, x: Floats) -> Floats:
        """Return Σ'' of shape (energy, x). Exponential factors in x keep every term positive."""
        linewidth = self.offset * np.exp(self.offset_slope * x)
        electrons = self._compute_electron_linewidth(energy[:, None], x)
        linewidth = linewidth + electrons * np.exp(self.coupling_slope * x)
        for phonon in self.phonons:
            at_k_fermi = phonon.compute_linewidth(energy, self.temperature)
            linewidth += np.outer(at_k_fermi, np.exp(self.phonon_slope * x))
        if self.waterfall:
            linewidth += self.waterfall.compute_linewidth(energy, self.temperature)[:, None]
        return linewidth

    def _compute_electron_linewidth(self, energy: Floats, x: Floats) -> Floats:
        """Return the electrons' part of Σ'': Eq. 20, or Eq. 74 scaled to λħω_N at ħω_N."""
        sample, k_B_T = self.sample, BOLTZMANN * self.temperature
        exponent = self.alpha * (1 - self.k_dependence * x / sample.k_fermi)
        exponent = np.maximum(exponent, 0)  # Eq. 21 reaches 0 at 2k_F, and is invalid beyond
        if self.liquid == "power-law":
            shape = (np.hypot(energy, sample.beta * k_B_T) / NORMALISATION_ENERGY) ** (2 * exponent)
            return sample.coupling * NORMALISATION_ENERGY * shape

        def compute_log_spectrum(energy: Numeric) -> Floats:
            u = energy / (2 * k_B_T)
            return np.logaddexp(u, -u) + 2 * loggamma(0.5 + exponent + 1j * u / np.pi).real

        shape = np.exp(compute_log_spectrum(energy) - compute_log_spectrum(NORMALISATION_ENERGY))
        return sample.coupling * NORMALISATION_ENERGY * shape


def _compute_kramers_kronig(imag: Floats) -> Floats:
    """Return Σ'(E) = P ∫ Σ''(x) dx / π(E - x) for columns that are even and constant at the ends.

    It is exact for a piecewise linear Σ'': the kernel is the transform of one hat function, the
    second difference of n ln|n|.
    """
    n = np.arange(-1, len(imag) + 1.0)
    kernel = np.diff(xlogy(n, np.abs(n)), 2) / np.pi
    return fftconvolve(imag - imag[0], np.r_[-kernel[:0:-1], kernel][:, None], "same", axes=0)
