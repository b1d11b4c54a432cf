"""The analytic Green's function of the AdS2 × R² black hole (Appendix A), in NumPy and SciPy.

The fermion is massless and qA = 0. Arguments broadcast; ν = |k|/√h0 is the exponent of Eq. 44.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import gammaln, loggamma

from holofermi.entry_points import as_entry_point, convert_scalar_fields
from holofermi.errors import ComputationError, InputError
from holofermi.spectra.loss import compute_misfit, require_positive_linewidths
from holofermi.spectra.units import Laboratory, Numeric, require_positive

if TYPE_CHECKING:
    import xarray as xr

    from holofermi.bulk.black_holes import AdS2BlackHole, GubserRocha
    from holofermi.bulk.fermion import Fermion

# Re 𝒢 has a pole at each half-integer ν. Within this distance, most of its digits are round-off.
_MIN_POLE_DISTANCE = 1e-9
# The one-parameter fit brackets ν at k_F on this grid; real materials have 0.3 to 1.
_EXPONENT_GRID = np.geomspace(1e-3, 30, 46)


def compute_log_infrared_shape(x: Numeric, nu: Numeric) -> Numeric:
    """ln[cosh(πx) |Γ(½ + ν + ix)|² / Γ(½ + ν)²]: Im 𝒢 at x = ω/2πT over its value at ω = 0."""
    log_cosh = np.logaddexp(np.pi * x, -np.pi * x) - math.log(2)
    return log_cosh + 2 * (loggamma(0.5 + nu + 1j * x).real - gammaln(0.5 + nu))


@as_entry_point
def infrared_spectral(omega: Numeric, nu: Numeric, T_H: float) -> Numeric:
    """Return Im 𝒢 of the AdS2 black hole of Eq. 60, which is regular at every ν.

    Args:
        omega: Real frequencies, in the unit of `T_H`.
        nu: The exponent ν > -1/2, broadcast against `omega`. A negative ν is the alternative
            quantisation; ν = -1/4 is the SYK model.
        T_H: The Hawking temperature, which may be 0.

    Returns:
        Im 𝒢, in the unit of `T_H` to the power 2ν.

    Example:
        >>> round(float(hf.infrared_spectral(omega=1.0, nu=0.5, T_H=0.1)), 6)
        1.570939
    """
    omega, nu = np.asarray(omega, float), np.asarray(nu, float)
    if not (nu > -0.5).all():
        raise InputError("`nu` must be above -1/2: it is |k|/√h0, or minus that.")
    if T_H == 0:
        return np.pi * abs(omega / 2) ** (2 * nu) * np.exp(-2 * gammaln(0.5 + nu))
    require_positive("temperature T_H", T_H)
    x = omega / (2 * np.pi * T_H)
    return np.exp(2 * nu * math.log(np.pi * T_H) + compute_log_infrared_shape(x, nu))


@as_entry_point
def infrared_green(omega: Numeric, nu: Numeric, T_H: float) -> Numeric:
    """Return 𝒢 = R/S of the AdS2 black hole of Eq. 60, as `holofermi.green` normalises it.

    It is Eq. 74 with the prefactor (πT_H)^(2ν). Euler's reflection formula turns the gamma
    functions into Im 𝒢 × (i + tan πν tanh πx), with x = ω/2πT_H.

    Args:
        omega: Real frequencies, in the unit of `T_H`.
        nu: The exponent ν > -1/2, broadcast against `omega`. It must not be a half-integer, where
            Re 𝒢 has a pole.
        T_H: The Hawking temperature, which may be 0.

    Returns:
        The complex 𝒢, in the unit of `T_H` to the power 2ν.

    Example:
        >>> hf.infrared_green(omega=1.0, nu=0.25, T_H=0.0).round(6)
        np.complex128(1.479338+1.479338j)
    """
    nu = np.asarray(nu, float)
    if (abs(nu % 1 - 0.5) < _MIN_POLE_DISTANCE).any():
        raise InputError(
            "Re G has a pole at half-integer nu. `infrared_spectral` gives Im G, which has none."
        )
    spectral = infrared_spectral(omega, nu, T_H)
    parity = np.tanh(np.asarray(omega) / (2 * T_H)) if T_H else np.sign(omega)
    return spectral * (1j + np.tan(np.pi * nu) * parity)


@dataclass(frozen=True)
class GubserRochaInfrared:
    """The low-energy limit of the Gubser-Rocha model (Eqs. 62-77).

    `mu`, `T`, and the arguments ω, k and r of the methods share one unit of energy.

    Args:
        q: The fermion's charge, which is positive.
        mu: The chemical potential. As in Eqs. 63 and 76 it includes the charge: it is q times the μ
            of Eqs. 51-52. The class method `of` converts.
        T: The temperature, which may be 0.

    Example:
        >>> model = hf.GubserRochaInfrared(q=0.27, mu=0.5, T=0.003)
        >>> round(float(model.exponent(k=0.5)), 6)
        0.54
    """

    q: float
    mu: float
    T: float

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        require_positive("charge q", self.q)
        require_positive("chemical potential mu", self.mu)
        if self.T != 0:
            require_positive("temperature T", self.T)

    @classmethod
    def of(cls, bulk: "GubserRocha", fermion: "Fermion") -> "GubserRochaInfrared":
        """Return the limit of a fermion on a `GubserRocha`, in its unit. There ν = 2|k|/μ at any q.

        Example:
            >>> model = hf.GubserRochaInfrared.of(hf.GubserRocha(T=0), hf.Fermion(charge=0.27))
            >>> round(float(model.exponent(0.4 * 3**0.5)), 6)
            0.8
        """
        from holofermi.bulk.black_holes import GubserRocha

        if not isinstance(bulk, GubserRocha):
            raise InputError(f"`bulk` must be a GubserRocha, not a {type(bulk).__name__}.")
        if bulk.axion_squared:
            raise InputError("Eqs. 62-77 hold without axions: `bulk` must have `axion=0`.")
        q = abs(fermion.charge)
        return cls(q, q * float(bulk.chemical_potential), float(bulk.temperature))

    @as_entry_point
    def exponent(self, k: Numeric) -> Numeric:
        """ν_k = 2qk/μ (Eq. 63)."""
        return 2 * self.q * np.abs(k) / self.mu

    @as_entry_point
    def z(self, r: Numeric) -> Numeric:
        """The AdS2 coordinate z = ζ δ0 at the radius r (Eqs. 63 and 76)."""
        return 4 * np.pi * self.T * np.sqrt(self.q / (3**1.5 * self.mu * np.asarray(r)))

    @property
    def background(self) -> "AdS2BlackHole":
        """The geometry of Eq. 76 in the canonical form of Eq. 77. Its frequency is ω/2πT."""
        from holofermi.bulk.black_holes import AdS2BlackHole

        return AdS2BlackHole(T_H=1 / (2 * math.pi), h0=(self.mu / (2 * self.q)) ** 2)

    def _compute_prefactor(self, k: Numeric) -> Numeric:
        return (4 * self.q / (3**1.5 * self.mu)) ** self.exponent(k)

    @as_entry_point
    def green(self, omega: Numeric, k: Numeric) -> Numeric:
        """𝒢_k of Eq. 74."""
        return self._compute_prefactor(k) * infrared_green(omega, self.exponent(k), self.T)

    @as_entry_point
    def spectral(self, omega: Numeric, k: Numeric) -> Numeric:
        """Im 𝒢_k of Eq. 74, also at half-integer ν."""
        return self._compute_prefactor(k) * infrared_spectral(omega, self.exponent(k), self.T)


class InfraredFit(NamedTuple):
    """The best q/μ in Å, the exponent 2 k_F q/μ that it gives, and the misfit of χ."""

    q_over_mu: float
    nu_kF: float
    loss: float
    mre: float


@as_entry_point
def fit_gubser_rocha_infrared(
    spectrum: "xr.DataArray", temperature: float, k_fermi: float
) -> InfraredFit:
    """Fit Eq. 74, whose one parameter is q/μ, to linewidths with the loss of Eq. 47 (Table 2).

    Args:
        spectrum: Positive linewidths against `energy` (eV from E_F) and `k` (1/Å).
        temperature: The sample's temperature, in K.
        k_fermi: The Fermi momentum, in 1/Å.

    Returns:
        A named tuple of `q_over_mu` (Å), the exponent `nu_kF` = 2 k_F q/μ, the `loss` and the mean
        relative error `mre`.

    Example:
        >>> spectrum = hf.liquid_spectrum("UD32K", temperature=8)
        >>> round(hf.fit_gubser_rocha_infrared(spectrum, temperature=8, k_fermi=0.455).q_over_mu, 3)
        0.558
    """
    from scipy.optimize import minimize_scalar

    points = require_positive_linewidths(spectrum)
    laboratory = Laboratory(temperature, k_fermi)
    x, k = laboratory.to_bulk(points.frequency, points.k, 1 / (2 * math.pi))

    def evaluate_misfit(nu: float) -> tuple[float, float]:
        with np.errstate(over="ignore"):
            return compute_misfit(points, compute_log_infrared_shape(x, nu * abs(k) / k_fermi))

    best_index = int(np.argmin([evaluate_misfit(nu)[0] for nu in _EXPONENT_GRID]))
    if best_index in (0, len(_EXPONENT_GRID) - 1):
        raise ComputationError(
            f"No exponent from {_EXPONENT_GRID[0]:g} to {_EXPONENT_GRID[-1]:g} at k_F fits "
            f"{points.source}: in Eq. 74 the linewidth grows with |energy| as a power."
        )
    nu = float(
        minimize_scalar(
            lambda nu: evaluate_misfit(nu)[0], _EXPONENT_GRID[best_index - 1 : best_index + 2]
        ).x
    )
    return InfraredFit(nu / (2 * k_fermi), nu, *evaluate_misfit(nu))
