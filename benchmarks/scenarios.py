"""Spectra of random black holes with the systematic errors of real data.

Each error is simulated independently of the fit: a broadening by a sum on a fine grid, correlated
noise by a moving average, a cutoff by the paper's solver. Some are not in the fit's model at all.
"""

import dataclasses

import numpy as np
from scipy.ndimage import correlate1d
from synthetic import draw_random_case

import holofermi as hf

T_H = 1 / (2 * np.pi)
BULK_KINDS = ("ads4", "ads4-massless", "ads2")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """Magnitudes with a random sign are exact; the others are upper bounds of the draws."""

    kinds: tuple[str, ...] = ("ads4",)
    noise: float = 0.01
    infer_mass: bool = False
    factor: float = 1.0
    any_factor: bool = False  # between 1e-3 and 1e6
    cutoff: bool = False  # the paper's, with m < 0
    background: float = 0.0  # over the median; for linewidths, the elastic offset
    background_slope: float = 0.0  # the fraction of the background that is linear in k
    background_scatter: float = 0.0  # the fraction of the background that is random at each k
    drift: float = 0.0  # of the factor, from one end of k to the other
    gaussian: float = 0.0  # FWHM: in eV, or over the range of ω
    lorentzian: float = 0.0  # the η of ω + iη, over the range of ω
    k_fermi: float = 0.0
    fermi_level: float = 0.0
    temperature_error: float = 0.0
    step: float = 0.0  # in ln h, as tanh((z - centre)/0.05)/2
    bump: float = 0.0  # in ln f
    correlation: float = 0.0  # of neighbours, along both axes
    digits: int = 0  # decimals of an uneven grid
    spikes: float = 0.0  # the fraction of points that are multiplied by a large factor
    heavy_tails: bool = False
    modelled: bool = True


LABORATORY_KINDS = ("laboratory",)
SCENARIOS = {
    "clean": Scenario(BULK_KINDS),
    "clean, 0.1% noise": Scenario(BULK_KINDS, noise=0.001),
    "clean, 5% noise": Scenario(BULK_KINDS, noise=0.05),
    "clean, mass inferred": Scenario(infer_mass=True),
    "clean linewidths": Scenario(LABORATORY_KINDS),
    "factor 1.02, mass inferred": Scenario(infer_mass=True, factor=1.02),
    "cutoffs, mass inferred": Scenario(infer_mass=True, cutoff=True),
    "k_F off by 0.01": Scenario(LABORATORY_KINDS, k_fermi=0.01),
    "15 meV resolution": Scenario(LABORATORY_KINDS, gaussian=0.015),
    "T off by 30%": Scenario(LABORATORY_KINDS, temperature_error=0.3),
    "E_F off by 3 meV": Scenario(LABORATORY_KINDS, fermi_level=0.003),
    "step in h": Scenario(step=0.3),
    "arbitrary units": Scenario(BULK_KINDS, any_factor=True),
    "elastic offset": Scenario(LABORATORY_KINDS, background=1.0),
    "correlation 0.3": Scenario((*BULK_KINDS, *LABORATORY_KINDS), correlation=0.3),
    "background": Scenario(BULK_KINDS, background=0.05),
    "Gaussian broadening": Scenario(BULK_KINDS, gaussian=0.04),
    "rounded, uneven grid": Scenario(BULK_KINDS, noise=0.001, digits=2),
    "bump in f": Scenario(bump=0.2),
    "all faults of Im G": Scenario(
        BULK_KINDS, any_factor=True, background=0.03, gaussian=0.03, correlation=0.3, spikes=0.005
    ),
    "all faults of linewidths": Scenario(
        LABORATORY_KINDS,
        background=0.7,
        gaussian=0.012,
        k_fermi=0.007,
        fermi_level=0.002,
        temperature_error=0.2,
        correlation=0.3,
        spikes=0.005,
    ),
    "spikes and heavy tails": Scenario(
        (*BULK_KINDS, *LABORATORY_KINDS), spikes=0.01, heavy_tails=True
    ),
    "Lorentzian broadening": Scenario(BULK_KINDS[:2], lorentzian=0.003),
    "offset that slopes in k": Scenario(LABORATORY_KINDS, background=0.5, background_slope=0.2),
    "background that slopes": Scenario(BULK_KINDS, background=0.03, background_slope=0.5),
    "offset that scatters in k": Scenario(
        LABORATORY_KINDS, background=0.5, background_scatter=0.003, modelled=False
    ),
    "gain that drifts by 1%": Scenario(BULK_KINDS, drift=0.01, modelled=False),
}


def _draw_noise(scenario, rng, shape):
    noise = rng.standard_t(5, shape) * 0.6**0.5 if scenario.heavy_tails else rng.normal(size=shape)
    if rho := scenario.correlation:
        side_weight = (1 - np.sqrt(1 - 2 * rho**2)) / (2 * rho)  # 2 side/(1 + 2 side²) = ρ
        kernel = np.array([side_weight, 1, side_weight]) / np.sqrt(1 + 2 * side_weight**2)
        noise = correlate1d(correlate1d(noise, kernel, 0, mode="wrap"), kernel, 1, mode="wrap")
    return scenario.noise * noise


def _draw_true_case(scenario, rng, kind):
    case = draw_random_case(kind, rng)
    if scenario.step or scenario.bump:
        size = rng.uniform(0.3, 1) * rng.choice([-1, 1])
        feature = size * scenario.step, size * scenario.bump, rng.uniform(0.2, 0.8), 0.05
        case = dataclasses.replace(case, bulk=dataclasses.replace(case.bulk, feature=feature))
    if scenario.cutoff:
        case = dataclasses.replace(case, mass=-abs(case.mass))
    return case


def simulate_measurement(scenario, seed):
    """Return the true case, the measured spectrum, and the arguments of its fit."""
    rng = np.random.default_rng(seed)
    case = _draw_true_case(scenario, rng, scenario.kinds[seed[-1] % len(scenario.kinds)])
    arguments, fermion = dict(case.arguments), hf.Fermion(case.mass)
    frequency, k = (case.spectrum[dim].values for dim in case.spectrum.dims)
    signs, span, is_laboratory = rng.choice([-1, 1], 3), np.ptp(frequency), "k_fermi" in arguments
    if scenario.digits:
        frequency, k = (x + np.diff(x)[0] * rng.uniform(0, 0.6, len(x)) for x in (frequency, k))

    def compute_spectrum(frequencies):
        if is_laboratory:
            laboratory = hf.Laboratory(case.arguments["temperature"], case.arguments["k_fermi"])
            return hf.spectral(
                case.bulk, fermion, *laboratory.to_bulk(frequencies[:, None], k, T_H)
            )
        if scenario.cutoff:
            return hf.cutoff_spectral(case.bulk, fermion, frequencies[:, None], k, tolerance=1e-8)
        if eta := scenario.lorentzian * span * rng.uniform(0.02, 1):
            return hf.green(
                case.bulk, fermion, frequencies[:, None] + 1j * eta, k, tolerance=1e-5
            ).imag
        return hf.spectral(case.bulk, fermion, frequencies[:, None], k)

    true_frequency = frequency - signs[0] * scenario.fermi_level
    if scenario.gaussian:
        width = scenario.gaussian * (1 if is_laboratory else span * rng.uniform(0.3, 1)) / 2.3548
        fine_grid = np.arange(frequency[0] - 6 * width, frequency[-1] + 6 * width, width / 5)
        kernel = np.exp(-(((true_frequency[:, None] - fine_grid) / width) ** 2) / 2)
        values = kernel / kernel.sum(1, keepdims=True) @ compute_spectrum(fine_grid)
    else:
        values = compute_spectrum(true_frequency)
    if is_laboratory:
        values = values * rng.uniform(0.1, 0.3, len(k)) / values[0]
        arguments["k_fermi"] += signs[1] * scenario.k_fermi
        arguments["temperature"] *= (1 + scenario.temperature_error) ** signs[2]
    elif scenario.infer_mass:
        arguments["mass"] = None
    profile = 1 + scenario.background_slope * np.linspace(-0.5, 0.5, len(k))
    profile = profile + scenario.background_scatter * rng.normal(size=len(k))
    values = values * (1 + scenario.drift * np.linspace(-0.5, 0.5, len(k)))
    values = values + scenario.background * rng.uniform(0.2, 1) * np.median(values) * profile
    values = values * (10 ** rng.uniform(-3, 6) if scenario.any_factor else scenario.factor)
    noisy = values * (1 + _draw_noise(scenario, rng, values.shape))
    noisy *= np.where(rng.uniform(size=values.shape) < scenario.spikes, rng.uniform(1.3, 5), 1)
    if scenario.digits:
        frequency, k = frequency.round(scenario.digits), k.round(scenario.digits + 1)
    spectrum = hf.gridded(frequency, k, noisy, is_laboratory)
    if seed[-1] % 2:
        spectrum = spectrum.assign_coords(sigma=(spectrum.dims, scenario.noise * values))
    return case, spectrum, arguments
