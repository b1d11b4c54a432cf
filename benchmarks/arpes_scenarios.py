"""Random cuts and series with known parameters, under named systematic effects.

    scenario = simulate_scenario("shirley", seed)
    result = hf.fit_cut(scenario.cut, **scenario.options)

A name and a seed always give the same data. For one seed, all scenarios have the same sample and
instrument, apart from their effects.
"""

from dataclasses import asdict, dataclass, replace

import numpy as np
import xarray as xr

import holofermi as hf
from holofermi.arpes.simulation import Metal, measure_cut
from holofermi.spectra.units import BOLTZMANN

PIXEL_COUNT = 150  # along each axis
K_WINDOW = (-0.22, 0.12)  # 1/Å from k_F
MIN_ENERGY = -0.31  # eV

COUPLING_EFFECTS = ("coupling-slope", "offset-slope", "phonon-slope")
# The effects that "mixed" draws from.
COMMON_EFFECTS = (
    *COUPLING_EFFECTS,
    "energy-tail",
    "k-tail",
    "shirley",
    "waterfall",
    "replica",
    "mesh",
    "bent-edge",
)
EFFECTS = (
    *COMMON_EFFECTS,
    "gap",
    "second-band",
    "uneven-detector",
    "nonlinear-detector",
    "gaussian-matrix-element",
    "drifting-matrix-element",
    "curved-background",
    "understated-resolutions",
    "gold",
    "series",
    "alpha-drift",
)
# Each scenario's effects. "gold" adds a gold reference, and "series" two warmer cuts.
SCENARIOS = {"clean": ()} | {effect: (effect,) for effect in EFFECTS}
SCENARIOS |= {
    "all-slopes": COUPLING_EFFECTS,
    "gold": ("gold", "bent-edge"),
    "gap": ("gap", "gold"),
    "alpha-drift": ("alpha-drift", "series"),
    "mixed": None,  # two to four of COMMON_EFFECTS, chosen by the seed
}


@dataclass(frozen=True)
class Scenario:
    """A `cut` or series, the `options` for `hf.fit_cut`, and the `truth`, which is JSON-ready.

    The truth has the fields of `Sample`, `Metal` and `Instrument`, at the lowest temperature.
    `fermi_level` is the level at k_F, which a fit reports; `fermi_level_at_centre` is that at the
    centre of the slit. `alphas` has the exponent at each of `temperatures`.
    """

    cut: xr.DataArray
    options: dict
    truth: dict


def simulate_scenario(name, seed, *, k_dependent=None, cold=None, counts=None):
    """Return a random `Scenario`. A keyword argument that is None is drawn from the seed.

    Args:
        name: A key of `SCENARIOS`, or several joined by "+".
        seed: A non-negative integer. The fit is given the resolutions unless it is a multiple of 3.
        k_dependent: Whether the exponent depends on k as in Eq. 21; true for half of the seeds.
        cold: Whether T is 8 to 30 K, or 30 to 250 K; true for 70% of the seeds.
        counts: Counts in the brightest pixel; 3,000 to 100,000.
    """
    rng = np.random.default_rng([seed, 0])
    defaults = rng.random() < 0.5, rng.random() < 0.7, 10 ** rng.uniform(3.5, 5)
    k_dependent, cold, counts = (
        default if value is None else value
        for value, default in zip((k_dependent, cold, counts), defaults, strict=True)
    )
    mixture = rng.choice(COMMON_EFFECTS, rng.integers(2, 5), replace=False).tolist()
    effects = {
        effect
        for part in name.split("+")
        for effect in (mixture if SCENARIOS[part] is None else SCENARIOS[part])
    }
    metal = _draw_metal(rng, k_dependent, cold or not effects.isdisjoint({"series", "gap"}))
    instrument = _draw_instrument(rng, counts)
    matrix_slope = rng.uniform(-2, 2)
    warm_temperatures = [round(rng.uniform(80, 120), 1), round(rng.uniform(170, 230), 1)]
    # Each effect's strength as a fraction of its maximum, with a random sign; 0 if it is absent.
    strength = {
        effect: float(rng.uniform(0.2, 1) * rng.choice([-1, 1])) * (effect in effects)
        for effect in EFFECTS
    }
    metal, instrument = _apply_effects(rng, metal, instrument, strength)

    temperatures = [metal.temperature, *(warm_temperatures if "series" in effects else [])]
    metals = [replace(metal, temperature=temperature) for temperature in temperatures]
    energy = np.linspace(MIN_ENERGY, 0.05 + 6 * BOLTZMANN * temperatures[-1], PIXEL_COUNT)
    k = metal.sample.k_fermi + np.linspace(*K_WINDOW, PIXEL_COUNT)
    cuts = []
    for exposure, cut_metal in enumerate(metals):
        spectrum = _build_spectrum(cut_metal, matrix_slope, strength)
        temperature = cut_metal.temperature
        cuts.append(measure_cut(spectrum, energy, k, temperature, instrument, seed, exposure))

    options = {"temperature": temperatures if len(cuts) > 1 else temperatures[0]}
    if seed % 3 or "understated-resolutions" in effects:
        factor = 1 + abs(strength["understated-resolutions"])
        options["energy_resolution"] = instrument.energy_resolution / factor
        options["k_resolution"] = instrument.k_resolution / factor
    if "gold" in effects:
        gold_instrument = replace(instrument, counts=counts / 10)
        options["gold"] = hf.simulate_cut(
            "gold", metal.temperature, gold_instrument, energy=energy, k=k, seed=seed
        )

    k_fermi_on_slit = -sum(K_WINDOW) / np.ptp(K_WINDOW)  # the slit spans -1 to 1
    truth = asdict(metal)
    truth |= truth.pop("sample") | asdict(instrument)
    truth |= {
        "scenario": name,
        "effects": {effect: strength[effect] for effect in sorted(effects)},
        "alpha": metal.alpha,
        "alphas": [cut_metal.alpha for cut_metal in metals],
        "temperatures": temperatures,
        "lambda_phonon": sum(phonon.coupling for phonon in metal.phonons),
        "fermi_level": instrument.fermi_level + instrument.edge_bend * k_fermi_on_slit**2,
        "fermi_level_at_centre": instrument.fermi_level,
    }
    if len(cuts) == 1:
        return Scenario(cuts[0], options, truth)
    axis = xr.DataArray(temperatures, dims="temperature", name="temperature", attrs={"units": "K"})
    return Scenario(xr.concat(cuts, axis, combine_attrs="drop_conflicts"), options, truth)


def _draw_metal(rng, k_dependent, cold):
    """Return a power law or a black hole, with a curved band and one of three phonon spectra."""
    uniform = rng.uniform
    coupling, fraction = uniform(0.2, 0.6), uniform(0.3, 0.7)
    phonon_spectra = [
        (hf.Phonon(uniform(0.055, 0.08), coupling, uniform(0.006, 0.025)),),
        (
            hf.Phonon(uniform(0.03, 0.045), fraction * coupling, uniform(0.006, 0.025)),
            hf.Phonon(uniform(0.06, 0.08), (1 - fraction) * coupling, uniform(0.006, 0.025)),
        ),
        (hf.Phonon(0.042, coupling, 0.076),),
    ]
    return Metal(
        hf.Sample(uniform(0.5, 0.9), uniform(3, 4.2), uniform(0.38, 0.46), uniform(0.4, 0.6)),
        temperature=round(uniform(8, 30) if cold else uniform(30, 250), 1),
        v_bare=uniform(3.5, 4.5),
        offset=uniform(0.015, 0.06),
        phonons=phonon_spectra[rng.integers(3)],
        liquid=str(rng.choice(["power-law", "black-hole"])),
        k_dependence=float(k_dependent),
        k_in_real_part=bool(rng.integers(2)),
        curvature=uniform(-0.3, 1.0),
    )


def _draw_instrument(rng, counts):
    """Return an instrument with a sloping background and a slightly imperfect detector."""
    uniform = rng.uniform
    return hf.Instrument(
        counts,
        background=uniform(0.005, 0.06),
        energy_resolution=uniform(0.005, 0.015),
        k_resolution=uniform(0.003, 0.008),
        pixel_blur=float(rng.choice([0, 0, 0.7, 1.2])),
        background_slope=uniform(-1.5, 1.5),
        background_rise=uniform(0, 3),
        dark=uniform(0, 0.004),
        gain_scatter=float(rng.choice([0, 0.01, 0.02])),
        nonlinearity=float(rng.choice([0, 1]) * uniform(-0.05, 0.05)),
        fermi_level=uniform(-0.005, 0.005),
    )


def _apply_effects(rng, metal, instrument, strength):
    """Return `metal` and `instrument` with each effect at `strength` times the maximum below."""
    magnitude = {effect: abs(value) for effect, value in strength.items()}
    waterfall = hf.Phonon(rng.uniform(0.25, 0.5), 0.4 * magnitude["waterfall"], rng.uniform(0, 0.3))
    metal = replace(
        metal,
        coupling_slope=5.0 * strength["coupling-slope"],  # 5 Å is λ ∝ k² at k_F = 0.4 1/Å
        offset_slope=5.0 * strength["offset-slope"],
        phonon_slope=5.0 * strength["phonon-slope"],
        waterfall=waterfall if waterfall.coupling else None,
        alpha_drift=5e-4 * strength["alpha-drift"],
        gap=0.03 * magnitude["gap"],
        second_band=magnitude["second-band"] ** 2,
        splitting=float(np.copysign(rng.uniform(0.01, 0.06), strength["second-band"])),
        replica=0.2 * magnitude["replica"],
        replica_shift=rng.uniform(0.22, 0.28),
    )
    instrument = replace(
        instrument,
        energy_tail=0.002 * magnitude["energy-tail"],
        k_tail=0.002 * magnitude["k-tail"],
        shirley=0.06 * magnitude["shirley"],
        mesh=0.04 * magnitude["mesh"],
        mesh_period=rng.uniform(4, 14),
        mesh_shape=str(rng.choice(["hexagonal", "square"])),
        mesh_angle=rng.uniform(0, 90),
        edge_bend=0.015 * strength["bent-edge"],
        gain_scatter=instrument.gain_scatter + 0.06 * magnitude["uneven-detector"],
        nonlinearity=instrument.nonlinearity + 0.2 * strength["nonlinear-detector"],
    )
    return metal, instrument


def _build_spectrum(metal, matrix_slope, strength):
    """Return the spectrum as a function of (energy, k), with the matrix element's effects."""
    gaussian, drift = strength["gaussian-matrix-element"], strength["drifting-matrix-element"]

    def compute_spectrum(energy, k):
        x = k - metal.sample.k_fermi
        matrix_element = (1 + matrix_slope * x) * np.exp(
            -abs(gaussian) * ((x - np.copysign(0.1, gaussian)) / 0.2) ** 2
            + drift * x * (4 + 10 * energy[:, None])
        )
        background = 10 * abs(strength["curved-background"]) * x**2
        return matrix_element * metal.compute_total_spectrum(energy, k) + background

    return compute_spectrum
