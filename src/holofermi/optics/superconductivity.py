"""Recognise superconducting temperatures, from the resistivity or from the resistance Re 1/σ."""

from collections.abc import Sequence

import numpy as np

from holofermi.inference.checks import SIGNIFICANCE
from holofermi.optics.conductivity import VACUUM_PERMITTIVITY
from holofermi.optics.reading import Resistivity, Spectrum

_BAND_RATIO = 2.5  # of the two ends of an energy band in which the resistance is averaged
_MAX_GAP_ENERGY = 0.15  # eV: a superconducting gap changes no spectrum much above it
_MIN_RELATIVE_DROP = 0.35  # of the resistance, below that which the normal state extrapolates to
# Errors of the phase of σ between temperatures: of the gain, and of the reflection amplitude.
_PHASE_ERROR, _REFLECTION_ERROR = 0.01, 5e-4
_MAX_LOSSLESS_PHASE = 0.1  # σ₁/σ₂ of a spectrum whose resistance is zero within its noise
_MIN_POINT_COUNT = 4  # in a band


def find_transition(spectra: Sequence[Spectrum], table: Resistivity | None) -> tuple[float, str]:
    """Return the warmest superconducting temperature or else 0, and the evidence for it."""
    coldest_normal = np.inf
    if table is not None:
        temperature, resistivity = table
        # No normal metal's resistivity falls faster than T⁵.
        warmer = np.interp(1.25 * temperature, temperature, resistivity)
        if (is_superconducting := resistivity <= warmer / 1.25**5).any():
            return float(temperature[is_superconducting].max()), "the measured resistivity vanishes"
        coldest_normal = temperature[0]
    for index, spectrum in reversed(list(enumerate(spectra))):
        if spectrum.temperature < coldest_normal and np.isfinite(spectrum.conductivity).all():
            if _is_lossless(spectrum):
                return spectrum.temperature, "the spectra show no resistance at low energy"
            if _has_abrupt_drop(spectrum, spectra[index + 1 :]):
                return spectrum.temperature, "the optical resistance drops abruptly"
    return 0.0, ""


def _is_lossless(spectrum: Spectrum) -> bool:
    """Return whether the resistance at the lowest energies scatters around zero."""
    is_low = spectrum.energy <= _BAND_RATIO**1.5 * spectrum.energy[0]
    impedance = 1 / spectrum.conductivity[is_low]
    phase = impedance.real / abs(impedance.imag)
    sign_changes = np.count_nonzero(np.diff(np.sign(phase)))
    return bool(
        abs(np.median(phase)) < _MAX_LOSSLESS_PHASE and sign_changes > max(phase.size / 10, 2)
    )


def _extrapolate_linearly(x: np.ndarray, y: Sequence[float], at: float) -> tuple[float, float]:
    """Return the scatter of `y` about a line in `x`, and that line's value `at` another x."""
    line = np.polynomial.Polynomial.fit(x, y, 1)
    return float(np.std(y - line(x), ddof=2)), float(line(at))


def _has_abrupt_drop(spectrum: Spectrum, warmer: Sequence[Spectrum]) -> bool:
    """Return whether the resistance in some band lies far below what the `warmer` spectra allow.

    A normal metal's is nearly linear in T or in T², and falls no faster than T².
    """
    spectra, temperature = [spectrum, *warmer], spectrum.temperature
    temperatures = np.array([other.temperature for other in warmer])
    low = spectrum.energy[0]
    while warmer and low < _MAX_GAP_ENERGY / _BAND_RATIO:
        bands = [
            s.conductivity[(s.energy >= low) & (s.energy < _BAND_RATIO * low)] for s in spectra
        ]
        energy, low = low * _BAND_RATIO**0.5, low * _BAND_RATIO**0.5
        if min(map(len, bands)) < _MIN_POINT_COUNT:
            continue
        resistance, *resistances = (np.median((1 / band).real) for band in bands)
        size = np.median(abs(bands[0]))
        root_epsilon = np.sqrt(size / (VACUUM_PERMITTIVITY * energy))
        error = np.hypot(_PHASE_ERROR, _REFLECTION_ERROR * root_epsilon) / size
        expected = resistances[0] * (temperature / temperatures[0]) ** 2
        if len(warmer) > 2:
            scatter, extrapolation = min(
                _extrapolate_linearly(temperatures**power, resistances, temperature**power)
                for power in (1, 2)
            )
            expected, error = max(expected, extrapolation), max(error, scatter)
        if expected - resistance > max(_MIN_RELATIVE_DROP * expected, SIGNIFICANCE * error):
            return True
    return False
