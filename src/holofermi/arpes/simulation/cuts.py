"""A simulated cut or temperature series of a cuprate, with the true parameters as attributes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from holofermi.arpes.simulation.instrument import Instrument, measure_cut
from holofermi.arpes.simulation.metal import Metal, Phonon
from holofermi.entry_points import as_entry_point
from holofermi.errors import InputError
from holofermi.io.tables import Floats
from holofermi.spectra.liquid import Sample, as_sample
from holofermi.spectra.units import BOLTZMANN, require_positive

if TYPE_CHECKING:
    import xarray as xr

PIXEL_SIZE = 0.002  # eV and 1/Å, on the default axes
ENERGY_WINDOW = (-0.3, 0.04)  # eV; the upper limit increases with the temperature
K_WINDOW = (-0.22, 0.10)  # 1/Å from k_F
THERMAL_MARGIN = 6.0  # in k_B T: the default axis extends until the Fermi function is 0.2%
VELOCITY_TEMPERATURE = 8.0  # K: `v_fermi` applies here, so that separate calls share `v_bare`
DEFAULT_PHONONS = (Phonon(0.07, 0.35),)  # the kink that every nodal cuprate shows
BRANCH_CONTRAST = 0.25  # the branch at negative k is weaker by (1 - 0.25) / (1 + 0.25)


@as_entry_point
def simulate_cut(
    sample: Sample | str = "OD23K",
    temperature: float | Sequence[float] = 8.0,
    instrument: Instrument | Sequence[Instrument] | None = None,
    *,
    v_fermi: float = 2.0,
    v_bare: float | None = None,
    offset: float | Sequence[float] = 0.015,
    phonons: Sequence[Phonon] = DEFAULT_PHONONS,
    waterfall: Phonon | None = None,
    liquid: str = "power-law",
    k_dependence: float = 1.0,
    k_in_real_part: bool = True,
    coupling_slope: float = 0.0,
    offset_slope: float = 0.0,
    phonon_slope: float = 0.0,
    alpha_drift: float = 0.0,
    curvature: float = 0.0,
    matrix_slope: float = 0.0,
    second_band: float = 0.0,
    splitting: float = -0.04,
    replica: float = 0.0,
    replica_shift: float = 0.244,
    both_branches: bool = False,
    gap: float | Sequence[float] = 0.0,
    pair_breaking: float = 0.1,
    energy: ArrayLike | None = None,
    k: ArrayLike | None = None,
    seed: int = 0,
) -> "xr.DataArray":
    """Simulate an ARPES cut or temperature series of a band with a causal self-energy.

    Below, x = |k| - k_F in 1/Å.

    Args:
        sample: The name of a sample in Table 2, a `Sample`, or "gold" for a reference that has
            only a Fermi edge. With the same `instrument`, axes and `seed`, the gold has the
            detector of the sample's cut.
        temperature: In K. Several values give a series; `instrument`, `offset` and `gap` may then
            have one value per cut.
        instrument: The counts, backgrounds, analyser and detector.
        v_fermi: Mean slope of the band over the first 20 meV at 8 K, in eV Å.
        v_bare: Bare velocity in eV Å. If it is given, `v_fermi` is ignored.
        offset: G₀, the impurities' part of Σ'', in eV.
        phonons: The peaks of α²F.
        waterfall: A high-energy mode, such as `Phonon(0.38, 0.3, 0.2)`. It does not depend on k,
            and is not counted in `true_lambda_phonon`.
        liquid: The electrons' part of Σ'': "power-law" (Eq. 20) or "black-hole" (Eq. 74).
        k_dependence: Factor on the exponent's slope in Eq. 21; 0 gives a constant exponent.
        k_in_real_part: Whether Σ' is the Kramers-Kronig transform of Σ'' at each k, or at k_F.
        coupling_slope: In Å. The electrons' coupling is λ exp(`coupling_slope` x).
        offset_slope: In Å. The same logarithmic slope for G₀.
        phonon_slope: In Å. The same logarithmic slope for the phonons' coupling.
        alpha_drift: In 1/K. The exponent at k_F is α + `alpha_drift` T.
        curvature: In Å. The bare band is `v_bare` x (1 + `curvature` x).
        matrix_slope: In Å. The matrix element is 1 + `matrix_slope` x.
        second_band: Relative weight of a second band that differs only in k_F.
        splitting: The second band's k_F less the first's, in 1/Å.
        replica: Relative weight of each of two superstructure replicas.
        replica_shift: The replicas are displaced by ± this momentum, in 1/Å.
        both_branches: Whether the default `k` passes through Γ to the branch at negative k.
        gap: The superconducting gap Δ in eV.
        pair_breaking: Dynes's broadening γ, as a fraction of `gap`.
        energy: The pixels' E - E_F in eV; by default from -0.3 eV through the edge.
        k: The pixels' momenta at E_F in 1/Å; by default x from -0.22 to 0.10.
        seed: Seed of the noise and the detector gains.

    Returns:
        Counts against (energy, k), or (kinetic_energy, angle) if the instrument has a
        `fermi_kinetic_energy`. A series has a leading `temperature` dimension. The attributes hold
        the true values at the first temperature, under the keys of a fit's summary with the
        prefix `true_`.

    Example:
        >>> cut = hf.simulate_cut("OD23K", 15, hf.Instrument(shirley=0.03), coupling_slope=4)
        >>> cut.true_alpha
        0.61
    """
    import xarray as xr

    temperatures = [float(value) for value in np.ravel(temperature)]
    cut_count = len(temperatures)
    if not temperatures or len(set(temperatures)) < cut_count:
        raise InputError("`temperature` must hold one value, or several that differ.")
    for value in temperatures:
        require_positive("temperature", value, "K")
    instruments = _broadcast_to_cuts("instrument", instrument or Instrument(), cut_count)
    offsets = _broadcast_to_cuts("offset", np.ravel(offset).tolist(), cut_count)
    gaps = _broadcast_to_cuts("gap", np.ravel(gap).tolist(), cut_count)
    require_positive("Fermi velocity", v_fermi if v_bare is None else v_bare, "eV Å")
    if not np.isfinite(matrix_slope):
        raise InputError(f"`matrix_slope` is {matrix_slope:g}, but it must be finite.")

    is_gold = isinstance(sample, str) and sample.lower() == "gold"
    sample = as_sample("OD23K" if is_gold else sample)
    reference = Metal(
        sample,
        VELOCITY_TEMPERATURE,
        phonons=tuple(phonons),
        waterfall=waterfall,
        liquid=liquid,
        k_dependence=k_dependence,
        k_in_real_part=k_in_real_part,
        coupling_slope=coupling_slope,
        offset_slope=offset_slope,
        phonon_slope=phonon_slope,
        alpha_drift=alpha_drift,
        curvature=curvature,
        second_band=second_band,
        splitting=splitting,
        replica=replica,
        replica_shift=replica_shift,
        pair_breaking=pair_breaking,
    )
    v_bare = v_bare or reference.compute_bare_velocity(v_fermi).item()
    metals = [
        replace(reference, v_bare=v_bare, temperature=cut_temperature, offset=G0, gap=cut_gap)
        for cut_temperature, G0, cut_gap in zip(temperatures, offsets, gaps, strict=True)
    ]

    if energy is None:
        max_energy = max(ENERGY_WINDOW[1], THERMAL_MARGIN * BOLTZMANN * max(temperatures))
        energy = _build_axis(ENERGY_WINDOW[0], max_energy)
    if k is None:
        low, high = (sample.k_fermi + limit for limit in K_WINDOW)
        k = _build_axis(-high if both_branches else low, high)

    def simulate_exposure(index: int) -> "xr.DataArray":
        def compute_spectrum(energy: Floats, k: Floats) -> Floats:
            if is_gold:
                return np.ones((energy.size, k.size))
            matrix_element = np.maximum(1 + matrix_slope * (np.abs(k) - sample.k_fermi), 0)
            matrix_element *= 1 + BRANCH_CONTRAST * np.tanh(k / 0.02)
            return metals[index].compute_total_spectrum(energy, k) * matrix_element

        return measure_cut(
            compute_spectrum, energy, k, temperatures[index], instruments[index], seed, index
        )

    truth = {
        "true_alpha": metals[0].alpha,
        "true_beta": sample.beta,
        "true_k_F": sample.k_fermi,
        "true_v_F": metals[0].compute_fermi_velocity(),
        "true_v_bare": v_bare,
        "true_lambda": sample.coupling,
        "true_lambda_phonon": float(sum(phonon.coupling for phonon in phonons)),
    }
    cuts = [simulate_exposure(index) for index in range(cut_count)]
    if np.ndim(temperature) == 0:
        return cuts[0].assign_attrs({} if is_gold else truth)
    axis = xr.DataArray(temperatures, dims="temperature", name="temperature", attrs={"units": "K"})
    stack = xr.concat(cuts, axis, join="exact", combine_attrs="drop_conflicts")
    return stack.assign_attrs({} if is_gold else truth)


def _broadcast_to_cuts[T](name: str, value: T | Sequence[T], cut_count: int) -> list[T]:
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) not in (1, cut_count):
        raise InputError(
            f"`{name}` has {len(values)} values, but there are {cut_count} temperatures."
        )
    return values * (cut_count // len(values))


def _build_axis(low: float, high: float) -> Floats:
    return np.arange(low, high + PIXEL_SIZE / 2, PIXEL_SIZE, dtype=float).round(9)
