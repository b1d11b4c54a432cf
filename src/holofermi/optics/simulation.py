"""Optical spectra with a known truth.

No physics is shared with the fit. Σ'' is written out here, its Kramers-Kronig transform is an FFT
on a uniform grid, σ is a plain sum over that grid, and the errors are applied to the reflectivity.
"""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import constants
from scipy.interpolate import CubicSpline
from scipy.signal import fftconvolve
from scipy.special import expit, loggamma

from holofermi.entry_points import as_entry_point
from holofermi.io.options import Choice, Count, Number, Numbers, reject_value
from holofermi.io.tables import Floats
from holofermi.optics.reading import build_array

_K_B = constants.k / constants.e  # eV/K
_EPSILON_0 = constants.epsilon_0 * constants.e / constants.hbar / 100  # S/cm per eV
_CUTOFF, _NORMALISATION = 1.0, 0.5  # eV
_MAX_GRID_STEP = 1e-3  # eV
_CONDENSATE_FRACTION = 0.95  # of the electrons, far below T_c
_REFLECTIVITY_ERROR = 0.05  # the error of the reflection amplitude, as a fraction of that of gain
_DRIFT = 0.5  # each temperature's own errors, as a fraction of those that all share
_LINE_SOFTENING, _LINE_BROADENING = 3e-5, 1e-3  # relative, per K


def _compute_width(
    energy: Floats, temperature: float, liquid: str, alpha: float, beta: float
) -> Floats:
    """Return the law's Σ''/λħω_N."""
    k_B_T = _K_B * temperature
    if liquid == "power-law":
        return (np.hypot(energy, beta * k_B_T) / _NORMALISATION) ** (2 * alpha)
    x = energy / (2 * k_B_T)
    logarithm = np.logaddexp(x, -x) + 2 * loggamma(0.5 + alpha + 1j * x / np.pi).real
    return (2 * np.pi * k_B_T / _NORMALISATION) ** (2 * alpha) * np.exp(logarithm) / (2 * np.pi)


def _sum_bubble(
    compute_width: Callable[[Floats], Floats], temperature: float, top: float
) -> CubicSpline:
    """Return Φ/σ in eV as a function of the photon energy, from 0 to `top`."""
    k_B_T = _K_B * temperature
    step = min(k_B_T / 3, _MAX_GRID_STEP)
    count = int(max(top + 30 * k_B_T, _CUTOFF) / step) + 2
    energy = step * np.arange(-count, count + 1)
    width = compute_width(np.minimum(abs(energy), _CUTOFF))
    # Maclaurin's rule: the principal value is the sum over the points at odd distances.
    distance = np.arange(-2 * count, 2 * count + 1)
    kernel = np.divide(2 / np.pi, distance, out=np.zeros(distance.size), where=distance % 2 == 1)
    inverse_green = energy - fftconvolve(width - width[0], kernel, "same") + 1j * width
    fermi = expit(-energy / k_B_T)
    shifts = np.unique(np.geomspace(1, top / step + 1, 120).astype(int))
    bubbles = [step * np.sum(fermi * (1 - fermi) / k_B_T / (2 * width))]
    for n in shifts:
        denominator = inverse_green[n:] - inverse_green[:-n].conj()
        bubbles.append(1j / n * np.sum((fermi[:-n] - fermi[n:]) / denominator))
    return CubicSpline(step * np.append(0, shifts), 1 / np.array(bubbles))


def _draw_smooth_error(energy: Floats, rng: np.random.Generator) -> Floats:
    """Return a random function of unit rms, which varies over about a decade of energy."""
    waves = np.cos(np.outer(np.log(energy), rng.normal(0, 0.8, 20)) + rng.uniform(0, 2 * np.pi, 20))
    return waves.sum(axis=1) / np.sqrt(10)


@as_entry_point
def simulate_optics(
    temperature: float | Sequence[float] = (40, 60, 100, 150, 200, 250, 300),
    energy: ArrayLike | None = None,
    *,
    liquid: str = "power-law",
    alpha: float = 0.55,
    beta: float = 3.4,
    coupling: float = 0.5,
    offset: float = 0.01,
    mode: tuple[float, float] | None = None,
    weight: float = 0.2,
    layer_spacing: float = 6.605,
    epsilon_infinity: float = 3.0,
    oscillators: Sequence[tuple[float, float, float]] = (
        (0.045, 0.002, 2.0),
        (0.085, 0.003, 0.4),
        (1.5, 1.0, 1.5),
    ),
    calibration: float = 0.01,
    noise: float = 0.003,
    tc: float = 0.0,
    seed: int = 0,
) -> xr.DataArray:
    """Simulate the optical conductivity of a layered metal, as a measurement gives it.

    Args:
        temperature: One or several, in K.
        energy: The photon energies in eV; by default 500 from 0.005 to 0.6.
        liquid: "power-law" (Eq. 19) or "black-hole" (Eq. 74). α = 1, β = π is a Fermi liquid.
        alpha: The exponent, α or ν.
        beta: The power law's thermal factor.
        coupling: λ, at a cutoff of 1 eV.
        offset: The impurities' G₀, in eV.
        mode: The energy in eV and the mass enhancement of a boson that scatters the electrons.
        weight: The spectral weight K of one layer, in eV.
        layer_spacing: In Å.
        epsilon_infinity: ε∞, without the oscillators.
        oscillators: The energy and the width in eV, and the strength, of each infrared phonon and
            interband transition. They soften and broaden with the temperature.
        calibration: The rms of a smooth, complex error of gain that all temperatures share. The
            reflection amplitude has a twentieth of it, and each temperature adds half as much.
        noise: The standard deviation of each point, relative to |ε|.
        tc: In K. Below it the electrons condense, as in the two-fluid model.
        seed: Of the noise and the errors.

    Returns:
        σ as `read_optics` returns it. The coordinate `resistivity` is the true normal-state ρ in
        µΩ cm at each temperature.

    Example:
        >>> data = hf.simulate_optics([100, 300], liquid="black-hole", alpha=0.6)
        >>> data.resistivity.values.round()
        array([44., 88.])
    """
    temperatures = Numbers("", 1, 2000, "K").validate("temperature", temperature)
    liquid = Choice("", ("power-law", "black-hole")).validate("liquid", liquid)
    Number("", 0, 3, open=True).validate("alpha", alpha)
    for name, value in {"beta": beta, "weight": weight, "layer_spacing": layer_spacing}.items():
        Number("", 0, open=True).validate(name, value)
    for name, value in {"coupling": coupling, "offset": offset, "tc": tc}.items():
        Number("", 0).validate(name, value)
    for name, value in {"calibration": calibration, "noise": noise}.items():
        Number("", 0, 0.3).validate(name, value)
    omega = np.geomspace(0.005, 0.6, 500) if energy is None else np.array(energy, float, ndmin=1)
    if omega.ndim > 1 or not np.all((omega > 0) & (omega <= 10)):
        reject_value("energy", energy, "a list of photon energies in eV, above 0 and at most 10")
    rng = np.random.default_rng(Count("").validate("seed", seed))
    phi = constants.e**2 / constants.hbar * weight / (1e-8 * layer_spacing)

    def draw_errors() -> np.ndarray:
        """Return the complex errors of gain and of the reflection amplitude."""
        parts = np.reshape([_draw_smooth_error(omega, rng) for _ in range(4)], (2, 2, -1))
        return calibration * np.array([[1], [_REFLECTIVITY_ERROR]]) * (parts[0] + 1j * parts[1])

    shared_errors, spectra, resistivities = draw_errors(), [], []
    for kelvin in temperatures:

        def compute_width(x: Floats, kelvin: float = kelvin) -> Floats:
            law = coupling * _NORMALISATION * _compute_width(x, kelvin, liquid, alpha, beta)
            boson, enhancement = mode or (1.0, 0.0)
            k_B_T = _K_B * kelvin
            bose = np.exp(-boson / k_B_T) / -np.expm1(-boson / k_B_T)
            thermal = 2 * bose + expit(-(boson + x) / k_B_T) + expit((x - boson) / k_B_T)
            return offset + law + np.pi / 2 * enhancement * boson * thermal

        memory = _sum_bubble(compute_width, kelvin, omega.max())
        resistivities.append(1e6 * memory(0.0).real / phi)
        sigma = phi / memory(omega)
        if kelvin < tc:
            fraction = _CONDENSATE_FRACTION * (1 - (kelvin / tc) ** 4)
            sigma += fraction * (1j * phi / (omega * -memory(0.0, 1).imag.clip(None, -1)) - sigma)
        epsilon = epsilon_infinity + 1j * sigma / (_EPSILON_0 * omega)
        for centre, width, strength in oscillators:
            centre *= 1 - _LINE_SOFTENING * kelvin
            width *= 1 + _LINE_BROADENING * kelvin
            epsilon += strength * centre**2 / (centre**2 - omega**2 - 1j * width * omega)
        gain, reflection_error = shared_errors + _DRIFT * draw_errors()
        reflection = (np.sqrt(epsilon) - 1) / (np.sqrt(epsilon) + 1) * np.exp(reflection_error)
        scatter = noise * (rng.normal(size=omega.size) + 1j * rng.normal(size=omega.size))
        epsilon = ((1 + reflection) / (1 - reflection)) ** 2 * np.exp(gain + scatter)
        spectra.append(-1j * _EPSILON_0 * omega * (epsilon - 1))
    data = build_array(temperatures, omega, np.array(spectra))
    return data.assign_coords(resistivity=("temperature", resistivities, {"units": "µΩ cm"}))
