"""Build a fit's datasets from spectra and settings, with the priors of the nuisance parameters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from holofermi.bulk.base import Bulk, get_magnetic_field
from holofermi.errors import InputError
from holofermi.fitting.black_holes import BlackHoleIndex
from holofermi.fitting.measurement import MIN_NOISE, Measurement, Rows
from holofermi.fitting.observable import HawkingTemperature
from holofermi.fitting.settings import MAX_MASS, FitSettings
from holofermi.fitting.spectra import Linewidths, Spectral
from holofermi.inference.prior import Prior, make_gaussian_prior
from holofermi.io.options import reject_value
from holofermi.models.catalogue import MODELS, ModelRequest
from holofermi.models.family import Family, Window, has_conformal_factor
from holofermi.models.forward import ForwardModel, Probe
from holofermi.models.state import State
from holofermi.precision import with_double_precision
from holofermi.spectra.data import (
    MIN_POINTS,
    Spectrum,
    describe_axis_units,
    require_common_axis_units,
)
from holofermi.spectra.rounding import restore_axis
from holofermi.spectra.units import CANONICAL_T_H, FWHM, Laboratory

MAX_POINTS = 500_000  # a fit needs about 5 kB of memory for each point
MAX_DATASETS = 300
_MAX_ENERGY = 10.0  # eV; no band is this wide, so larger values must be in meV

# The prior standard deviations of the nuisance parameters, unless the user states them.
# The constant background under Im G, relative to the data's median.
_BACKGROUND_SIGMA = 0.03
# The Gaussian broadening of Im G, relative to the range of ω.
_BROADENING_SIGMA = 0.012
# The η of ω + iη, relative to the range of ω.
_DAMPING_SIGMA = 0.003
# The background's slopes across the window in ω and in k, relative to the data's median.
_TREND_SIGMA = 0.004
# The slope and the curvature in k of the elastic linewidth, relative to the data's median.
_LINEWIDTH_TREND_SIGMA = 0.05
# The variance of the linewidths' energy resolution, whose squared FWHM is 0.01² ± 0.018² eV².
_RESOLUTION_PRIOR = make_gaussian_prior((0.010 / FWHM) ** 2, (0.018 / FWHM) ** 2)
# E_F in eV, as known from a gold edge.
FERMI_LEVEL_ERROR = 0.0025
# k_F in 1/Å, as known from an alignment to half a degree.
K_FERMI_ERROR = 0.008
# ln of the sample's temperature over the sensor's. The datasets of a series share this error.
TEMPERATURE_ERROR = 0.2
# In K: the further error of each temperature of a series, from a heat load that varies with T.
_SERIES_TEMPERATURE_ERROR = 4.0


def _build_laboratory(spectrum: Spectrum, settings: FitSettings) -> Laboratory | None:
    source, k_fermi = spectrum.source, settings.k_fermi
    temperature = settings.temperature if spectrum.temperature is None else spectrum.temperature
    if not spectrum.laboratory:
        if option_names := settings.linewidth_options:
            raise InputError(
                f"{source} is in bulk units (omega,k,spectral), so `{option_names[0]}` does not "
                "apply. Laboratory data have the columns energy,k,linewidth."
            )
        return None
    if not settings.boundary.throat:
        raise InputError(f'{source} holds laboratory linewidths, which need `geometry="ads2"`.')
    if temperature is None or k_fermi is None:
        option = "`temperature` (K)" if temperature is None else "`k_fermi` (1/Å)"
        raise InputError(f"{source} holds laboratory linewidths, which need {option}.")
    if settings.scale is not None:
        raise InputError(f"{source} holds linewidths, with a free factor at each k: drop `scale`.")
    if (max_energy := abs(spectrum.frequency).max()) > _MAX_ENERGY:
        raise InputError(
            f"{source}: energy reaches {max_energy:g}, but it must be in eV from the Fermi level. "
            "For meV, name the column 'energy (meV)'."
        )
    if spectrum.frequency.min() >= 0:
        raise InputError(
            f"{source} has no negative energy, but occupied states lie below the Fermi level. "
            "If this column is a binding energy, flip its sign."
        )
    if spectrum.k.min() < 0 or spectrum.k.max() > 2 * k_fermi:
        raise InputError(
            f"{source}: k runs from {spectrum.k.min():g} to {spectrum.k.max():g}, but it must lie "
            f"between 0 and 2 k_F = {2 * k_fermi:g} 1/Å (Eq. 55). Check `k_fermi`, and use |k|."
        )
    return Laboratory(temperature, k_fermi)


def _select_usable_points(spectrum: Spectrum, settings: FitSettings) -> Spectrum:
    """Return `spectrum` without duplicates and the points that this kind of fit cannot use."""
    source, usable, requirement = spectrum.source, np.ones(len(spectrum.k), bool), "differ"
    if spectrum.laboratory:
        _, row, energies = np.unique(spectrum.k, return_inverse=True, return_counts=True)
        usable, requirement = (
            energies[row] > 1,
            "share their k with another, as each k has a free factor",
        )
    elif settings.extremal:
        usable, requirement = (
            spectrum.frequency != 0,
            "are away from omega = 0, where T = 0 is singular",
        )
    elif spectrum.sigma is None and not spectrum.value.all():
        raise InputError(f"{source}: spectral is 0 at omega = 0, as at T = 0. Use `extremal=True`.")
    if settings.offset is not None and settings.offset >= (max_value := spectrum.value.max()):
        unit = " in eV" if spectrum.laboratory else ""
        reject_value(
            "offset", settings.offset, f"a part of {source}, which stays below {max_value:g}{unit}"
        )
    # An exactly duplicated row is one measurement.
    rows = np.column_stack([spectrum.k, spectrum.frequency, spectrum.value])
    usable &= np.isin(np.arange(len(rows)), np.unique(rows, axis=0, return_index=True)[1])
    if usable.sum() < MIN_POINTS:
        raise InputError(
            f"{source}: only {usable.sum()} points {requirement}. A fit needs {MIN_POINTS}."
        )
    return spectrum.take_points(usable)


def _build_probe(spectrum: Spectrum, settings: FitSettings) -> Probe:
    """Return the spectrum's fermion. A column overrides the option of the same name."""
    mass, charge, component = (
        getattr(settings, name) if getattr(spectrum, name) is None else getattr(spectrum, name)
        for name in ("mass", "charge", "component")
    )
    throat = settings.boundary.throat
    if mass is None and not isinstance(settings.model, str):
        mass = settings.model.mass
    # At k = 0 the exponent of AdS2 depends on the mass alone, so the mass is then inferred.
    if mass is None and throat and spectrum.k.any():
        mass = 0.0
    if mass is not None and not -0.5 < mass <= MAX_MASS:
        raise InputError(
            f"{spectrum.source} has a mass of {mass:g}, but it must be above -0.5 and at most "
            f"{MAX_MASS:g}."
        )
    # A cutoff at the boundary imitates another mass, so an inferred mass must allow for one.
    cutoff = None if mass is None and not (throat or settings.ideal) else 0.0
    dipole = None if settings.dipole == "fit" else settings.dipole
    alternative = settings.quantisation == "alternative"
    return Probe(mass, charge, dipole, cutoff, component, alternative)


def _choose_nuisance_prior(value: float | None, ideal: bool, default_prior: Prior) -> Prior:
    """Return a prior fixed at `value` if it is given, or at 0 if `ideal`, or else the default."""
    return default_prior if value is None and not ideal else make_gaussian_prior(value or 0.0, 0.0)


def _build_measurement(
    spectrum: Spectrum,
    laboratory: Laboratory | None,
    forward: ForwardModel,
    settings: FitSettings,
    tag: str,
    in_series: bool,
) -> Measurement:
    ideal, median_value = settings.ideal, float(np.median(abs(spectrum.value)))
    axes = [restore_axis(axis) for axis in (spectrum.frequency, spectrum.k)]
    observable_fields: dict[str, Any] = {
        "points": {name: axis.values for name, axis in zip(spectrum.names, axes, strict=False)},
        "rounding": tuple(Spectral.compute_rounding(*axis) for axis in axes),
        "tag": tag,
    }
    variance = settings.energy_resolution and (settings.energy_resolution / FWHM) ** 2
    frequency_position, k_position = (
        (2 * x - x.min() - x.max()) / (np.ptp(x) or 1.0) for x, _ in axes
    )
    factor: float | Rows
    if laboratory:
        errors = {
            "fermi_level_error": FERMI_LEVEL_ERROR,
            "k_fermi_error": K_FERMI_ERROR,
            "temperature_error": TEMPERATURE_ERROR * laboratory.temperature,
        }
        if in_series and settings.temperature_error is None:
            errors["temperature_error"] = min(
                errors["temperature_error"], _SERIES_TEMPERATURE_ERROR
            )
            observable_fields["common_temperature_error"] = TEMPERATURE_ERROR * (not ideal)
        for name, default in errors.items():
            stated_error = getattr(settings, name)
            observable_fields[name] = (
                default * (not ideal) if stated_error is None else stated_error
            )
        broadening = _choose_nuisance_prior(variance, ideal, _RESOLUTION_PRIOR)
        observable: Spectral = Linewidths(
            forward, laboratory=laboratory, broadening=broadening, **observable_fields
        )
        factor, offset = Rows(spectrum.k), make_gaussian_prior(0.0, median_value)
        trend = _LINEWIDTH_TREND_SIGMA * np.column_stack([k_position, k_position**2 - 1 / 3])
    else:
        default_broadening = make_gaussian_prior(
            0.0, (_BROADENING_SIGMA * np.ptp(spectrum.frequency)) ** 2
        )
        if not (ideal or settings.boundary.throat) and variance is None:
            observable_fields["damping"] = make_gaussian_prior(
                0.0, _DAMPING_SIGMA * np.ptp(spectrum.frequency)
            )
        trend = _TREND_SIGMA * np.column_stack([k_position, frequency_position])
        observable = Spectral(
            forward,
            broadening=_choose_nuisance_prior(variance, ideal, default_broadening),
            **observable_fields,
        )
        factor = settings.scale or (1.0 if ideal else Rows(np.zeros(len(spectrum.k))))
        offset = make_gaussian_prior(0.0, _BACKGROUND_SIGMA * median_value)
    return Measurement(
        observable,
        spectrum.value,
        spectrum.sigma,
        factor=factor,
        offset=_choose_nuisance_prior(settings.offset, ideal, offset),
        trend=None if ideal or settings.offset is not None else median_value * trend,
        correlated=not ideal,
        tag=tag,
    )


def _build_temperature_datum(spectrum: Spectrum, forward: ForwardModel) -> Measurement:
    """Return T_H as a dataset whose error is that of its last digit. 0.1 is read as 0.10."""
    T = float(spectrum.temperature or 0.0)
    digits = max(len(f"{T:.9e}".split("e")[0].rstrip("0")) - 1, 2)
    error = 10.0 ** (math.floor(math.log10(T)) - digits + 1) / math.sqrt(12)
    observable = HawkingTemperature(forward, {"state": np.array([float(forward.state.index)])})
    return Measurement(
        observable,
        np.array([T]),
        np.array([error]),
        tag=f"[T{forward.state.index}]",
        metadata={"source": f"the temperature of {spectrum.source}"},
    )


class FitProblem(NamedTuple):
    """The datasets under the model that is fitted, and the models to compare it with."""

    datasets: list[Measurement]
    candidate_families: list[Family]


@with_double_precision
def _validate_family(family: Family, request: ModelRequest) -> Family:
    """Reject a model that contradicts `request`, or that f, h and qA cannot represent."""
    state = State(family, request.window)
    if not isinstance(bulk := state.build_background(state.space.means), Bulk):
        raise InputError(f"The model {family.name} must build a background, not {bulk!r}.")
    try:
        jax.eval_shape(
            lambda blocks: family.build_background(blocks).temperature,
            state.compute_local_values(state.space.means),
        )
    except jax.errors.JAXTypeError:
        raise InputError(
            f"The model {family.name} must be written in jax.numpy, with jnp.where for branches."
        ) from None
    boundary, massive = request.boundary, family.mass != 0
    faults = {
        f"has an {bulk.boundary} boundary, not {boundary}": bulk.boundary != boundary,
        "needs `extremal=True` if, and only if, T = 0": (bulk.temperature == 0) != request.extremal,
        "has a `magnetic_field`, in which a fermion is not solved": any(
            get_magnetic_field(state.build_background(state.space.unpack(theta)))
            for theta in (state.space.prior.mean, state.space.prior.mean + MIN_NOISE)
        ),
        "must have A(1) = 0": abs(bulk.A(1.0)) > MIN_NOISE,
        "must have Omega = 1 if the fermion has a mass": massive and has_conformal_factor(bulk),
    }
    for fault, applies in faults.items():
        if applies:
            raise InputError(f"The model {family.name} {fault}.")
    return family


def build_family(model: str | Family, request: ModelRequest) -> Family:
    if isinstance(model, str):
        return MODELS[model].build(request)
    return _validate_family(model.with_mass(request.mass), request)


def _index_black_holes(spectra: Sequence[Spectrum]) -> list[int]:
    """Return the index of each spectrum's black hole. Linewidths at all temperatures share one."""
    keys = [
        (spectrum.state, None if spectrum.laboratory else spectrum.temperature)
        for spectrum in spectra
    ]
    # A state's temperature need be given only once.
    state_temperatures = {state: T for state, T in reversed(keys) if T is not None} | {None: None}
    keys = [(state, state_temperatures.get(state) if T is None else T) for state, T in keys]
    order = list(dict.fromkeys(keys))
    return [order.index(key) for key in keys]


def _read_auxiliary_tables(
    spectra: Sequence[Measurement], settings: FitSettings
) -> list[Measurement]:
    measurements: list[Measurement] = []
    if settings.conductivity is not None:
        from holofermi.fitting import transport

        measurements += transport.read_datasets(settings.conductivity, BlackHoleIndex(spectra))
    if settings.entropy is not None or settings.resistivity is not None:
        from holofermi.fitting.state_tables import Entropy, Resistivity, read_datasets

        for kind, source in ((Entropy, settings.entropy), (Resistivity, settings.resistivity)):
            if source is not None:
                measurements += read_datasets(kind, source, BlackHoleIndex(spectra))
    return measurements


def build_problem(input_spectra: Sequence[Spectrum], settings: FitSettings) -> FitProblem:
    """Validate the spectra against the settings, and build the datasets."""
    if (count := sum(len(spectrum.k) for spectrum in input_spectra)) > MAX_POINTS:
        raise InputError(
            f"There are {count:,} points; a fit takes at most {MAX_POINTS:,}. Bin them."
        )
    if len(input_spectra) > MAX_DATASETS:
        raise InputError(
            f"There are {len(input_spectra):,} spectra; a fit takes at most {MAX_DATASETS}."
        )
    if len({spectrum.laboratory for spectrum in input_spectra}) > 1:
        raise InputError("Linewidths and spectra in bulk units cannot be fitted together.")
    first: dict[bytes, Spectrum] = {}
    for spectrum in input_spectra:
        columns = repr(
            (spectrum.mass, spectrum.charge, spectrum.component, spectrum.temperature)
        ).encode()
        if (
            duplicate := first.setdefault(columns + spectrum.value.tobytes(), spectrum)
        ) is not spectrum:
            raise InputError(
                f"{spectrum.source} holds the same data as {duplicate.source}. Give them once."
            )
    laboratories = [_build_laboratory(spectrum, settings) for spectrum in input_spectra]
    spectra = [_select_usable_points(spectrum, settings) for spectrum in input_spectra]
    probes, indices = (
        [_build_probe(spectrum, settings) for spectrum in spectra],
        _index_black_holes(spectra),
    )
    require_common_axis_units(spectra, indices)
    points = [
        lab.to_bulk(spectrum.frequency, spectrum.k, CANONICAL_T_H)
        if lab
        else (spectrum.frequency, spectrum.k)
        for spectrum, lab in zip(spectra, laboratories, strict=True)
    ]
    window = Window.from_points(*map(np.concatenate, zip(*points, strict=True)))
    masses = {probe.mass for probe in probes}
    # The frame is fixed only for massless fermions with no dipole coupling.
    masses |= {None} if probes[0].dipole != 0 else set()
    request = ModelRequest(
        settings.geometry,
        None if None in masses else max(masses, key=abs),  # type: ignore[arg-type]
        window,
        settings.extremal,
        CANONICAL_T_H if laboratories[0] else None,
        probes[0].alternative,
    )
    family, *candidate_families = (build_family(model, request) for model in settings.models)
    if max(indices) and family.free_form:
        raise InputError(
            "The columns state or temperature identify several black holes, whose free "
            'geometries would share no parameters. Give a named `model`, or `model="emd"`.'
        )
    datasets, temperatures = [], {}
    for number, spectrum in enumerate(spectra):
        laboratory, state = laboratories[number], State(family, window, indices[number])
        forward = ForwardModel(state, probes[number], thermal=bool(laboratory))
        dataset = _build_measurement(
            spectrum, laboratory, forward, settings, f"[{number}]" * bool(number), len(spectra) > 1
        )
        metadata = {
            "source": spectrum.source,
            "notes": [*spectrum.notes, *describe_axis_units(spectrum)],
            "omega_unit": spectrum.omega_unit,
            "state": spectrum.state,
            "temperature": laboratory.temperature if laboratory else spectrum.temperature,
            "component": forward.probe.component,
            "charge": forward.probe.charge,
            "missing": spectrum.missing,
            "unused": len(input_spectra[number].k) - len(spectrum.k),
        }
        datasets.append(dataset.replace(metadata=metadata))
        if spectrum.temperature is not None and not laboratory:
            if (spectrum.temperature == 0) != settings.extremal:
                raise InputError(
                    f"{spectrum.source}: `extremal=True` requires T = 0, and vice versa."
                )
            if spectrum.temperature:
                temperatures[state.index] = _build_temperature_datum(spectrum, forward)
    return FitProblem(
        [*datasets, *_read_auxiliary_tables(datasets, settings), *temperatures.values()],
        candidate_families,
    )
