"""The datasets of a fit under each alternative to its assumptions."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from holofermi.fitting.datasets import build_family
from holofermi.fitting.measurement import Measurement, Rows
from holofermi.fitting.mode import Mode
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.spectra import Linewidths, Spectral
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import Values
from holofermi.models.catalogue import ModelRequest
from holofermi.models.deformed import DeformedFamily
from holofermi.models.family import Assumption, Family

# In AdS2 the mass acts as m², so a massless fermion is tested at this mass.
_THROAT_MASS = 0.01
_CONSTANT_MASS = (
    "the fermion's mass does not depend on z (no spectrum can test that; the entropy, f and h "
    "rest on it)"
)


class Relaxation(NamedTuple):
    """The datasets without one assumption.

    Attributes:
        describe: Maps their fit to the words that follow "The data prefer".
        start: The blocks that differ from the mode's, at which the datasets predict the same.
        adopt: Whether the fit continues with them if the data reject the assumption.
        prior_odds: See `Assumption`.
    """

    name: str
    datasets: Sequence[Measurement]
    describe: Callable[[Mode], str]
    start: Values | None = None
    adopt: bool = False
    prior_odds: float | None = None


def _is_spectrum(dataset: Measurement) -> bool:
    return isinstance(dataset.observable, Spectral)


def _replace_observable(dataset: Measurement, **fields: Any) -> Measurement:
    return dataset.replace(observable=dataclasses.replace(dataset.observable, **fields))


def _relax_model(dataset: Measurement, family: Family | None = None, **probe: Any) -> Measurement:
    """As `Measurement.with_model`, but on the same mesh."""
    forward = dataset.observable.forward
    relaxed = dataclasses.replace(forward.with_model(family, **probe), mesh=forward.mesh)
    return _replace_observable(dataset, forward=relaxed)


def _relax_spectra(mode: Mode, relax: Callable[[Measurement], Measurement]) -> list[Measurement]:
    return [relax(dataset) if _is_spectrum(dataset) else dataset for dataset in mode.datasets]


def _with_free_factor(dataset: Measurement) -> Measurement:
    return dataset.replace(factor=dataset.rows or Rows(np.zeros(len(dataset.value))))


def _with_free_offset(dataset: Measurement) -> Measurement:
    width = np.median(abs(dataset.value))
    return dataset.replace(offset=make_gaussian_prior(dataset.offset.mean.item(), width))


def _with_free_exponent(dataset: Measurement) -> Measurement:
    return _replace_observable(dataset, log_k_scale=make_gaussian_prior(0.0, 1.0))


def _format_mass(mode: Mode) -> str:
    return f"{np.expm1(mode.solution.values['fermion.mass']) / 2:.2g}"


def _describe_factor(mode: Mode) -> str:
    dataset, values = mode.datasets[0], mode.solution.values
    return f"Im G times {dataset.fit_factors(values, dataset.predict_signal(values))[0]:.3g}"


def _describe_cutoff(mode: Mode) -> str:
    return "a G evaluated at a cutoff near the boundary, as in the paper"


def _describe_dipole(mode: Mode) -> str:
    return f'a dipole coupling of {mode.solution.values["fermion.dipole"]:.2g}. Give `dipole="fit"`'


def _describe_form(mode: Mode) -> str:
    return 'a geometry of another form than this model\'s. Try `model="free"`'


def _describe_exponents(mode: Mode) -> str:
    log_scales = np.array([v for key, v in mode.solution.values.items() if "log_k_scale" in key])
    ratios = ", ".join(f"{ratio:.3f}" for ratio in np.exp(log_scales - log_scales[0]))
    return f"an exponent for each dataset, in the ratios {ratios}. Fit them separately"


def _release_mass(mode: Mode, mass: float, throat: bool) -> Relaxation:
    """Infer the mass of the spectra whose stated mass is `mass`."""

    def relax(dataset: Measurement) -> Measurement:
        stated = dataset.observable.forward.probe.mass == mass
        return _relax_model(dataset, mass=None) if stated else dataset

    return Relaxation(
        "mass",
        _relax_spectra(mode, relax),
        lambda other: (
            f"a mass of {_format_mass(other)}, roughly, to {mass:g}. "
            + ("Give `mass`" if throat else "Leave out `mass`")
        ),
        {"fermion.mass": math.log1p(2 * (mass or _THROAT_MASS * throat))},
    )


def _list_family_assumptions(mode: Mode) -> list[Assumption]:
    state = mode.datasets[0].observable.forward.state
    return state.family.list_assumptions(state.select_blocks(mode.solution.values), state.window)


def _relax_family(mode: Mode, assumption: Assumption) -> Relaxation:
    description = (
        f"a model in which it is not true that {assumption.statement}. {assumption.advice}"
    )
    return Relaxation(
        assumption.name,
        [_relax_model(dataset, assumption.relaxed) for dataset in mode.datasets],
        lambda _: description.rstrip(". "),
        adopt=assumption.adopt,
        prior_odds=assumption.prior_odds,
    )


def list_untestable_statements(mode: Mode) -> list[str]:
    """Return the assumptions of the fit that no data can test."""
    statements = [each.statement for each in _list_family_assumptions(mode) if not each.relaxed]
    spectra = filter(_is_spectrum, mode.datasets)
    massive = any(dataset.observable.forward.probe.mass != 0 for dataset in spectra)
    return statements + [_CONSTANT_MASS] * massive


def propose_relaxations(mode: Mode, settings: FitSettings) -> Iterator[Relaxation]:
    """Yield the alternatives that contain the fitted model, and so are testable at `mode`."""
    spectra, throat = list(filter(_is_spectrum, mode.datasets)), settings.boundary.throat
    if not spectra:
        return
    yield from (
        _relax_family(mode, each) for each in _list_family_assumptions(mode) if each.relaxed
    )
    probes = [dataset.observable.forward.probe for dataset in spectra]
    masses = dict.fromkeys(probe.mass for probe in probes if probe.mass is not None)
    if all(probe.mass is not None for probe in probes):
        # Among more masses than these, a wrong one is in tension with the rest.
        yield from (_release_mass(mode, mass, throat) for mass in list(masses)[:4])
        if min(masses) < 0 and not throat:
            values = mode.solution.values | {"fermion.cutoff": 0.0}
            datasets = _relax_spectra(
                mode, lambda d: d.with_model(cutoff=None).with_mesh(values, d.mesh_tolerance, False)
            )
            yield Relaxation("cutoff", datasets, _describe_cutoff)
    if (dipole := probes[0].dipole) is not None:
        datasets = _relax_spectra(mode, lambda dataset: _relax_model(dataset, dipole=None))
        yield Relaxation("dipole", datasets, _describe_dipole, {"fermion.dipole": dipole})
    charges, charge_range = {probe.charge for probe in probes}, mode.family.charge_range
    if charge_range and len(charges) == 1 and (charge := charges.pop()) is not None:
        datasets = _relax_spectra(mode, lambda dataset: _relax_model(dataset, charge=None))
        if charge_range.low < charge < charge_range.high:
            start = {"fermion.charge": charge_range.invert(charge)}
            yield Relaxation(
                "charge", datasets, lambda _: "another charge. Leave out `charge`", start
            )
    if not any(dataset.offset.free.any() for dataset in spectra):
        datasets = _relax_spectra(mode, _with_free_offset)
        yield Relaxation(
            "offset", datasets, lambda _: "another offset. Leave out `offset` or `ideal`"
        )
    if not any(dataset.rows for dataset in spectra):
        yield Relaxation("factor", _relax_spectra(mode, _with_free_factor), _describe_factor)
    if throat and len(spectra) > 1:
        yield Relaxation("exponent", _relax_spectra(mode, _with_free_exponent), _describe_exponents)
    if not mode.family.free_form:
        window = spectra[0].observable.forward.state.window
        deformed = DeformedFamily(mode.family, 1.0 if throat else window.unit)
        datasets = _relax_spectra(mode, lambda dataset: _relax_model(dataset, deformed))
        yield Relaxation("form", datasets, _describe_form)


def propose_rivals(mode: Mode, settings: FitSettings) -> Iterator[Relaxation]:
    """Yield the free geometries that may explain a misfit of Im G. Each needs a global search."""
    forwards = [dataset.observable.forward for dataset in mode.datasets]
    first, probe, throat = mode.datasets[0], forwards[0].probe, settings.boundary.throat
    if not _is_spectrum(first) or isinstance(first.observable, Linewidths):
        return
    if any(forward.state.index for forward in forwards):
        return
    request = ModelRequest(
        settings.geometry,
        mode.family.mass,
        forwards[0].state.window,
        settings.extremal,
        alternative=probe.alternative,
    )

    def build_datasets(request: ModelRequest = request, **probe: Any) -> list[Measurement]:
        family = build_family("free", request)
        return [d.with_model(family, **probe) for d in mode.datasets if _is_spectrum(d)]

    if not mode.family.free_form:
        yield Relaxation("form", build_datasets(), _describe_form)
    # Those that release no parameter come first, since a free mass can imitate them.
    for component in () if throat else sorted({"22", "11", "trace"} - {probe.component}):
        name = "the trace of G" if component == "trace" else f"G{component}"
        advice = f'{name}. Give `component="{component}"`'
        datasets = build_datasets(component=component)
        yield Relaxation("component", datasets, lambda _, text=advice: text)  # type: ignore[misc]
    if not throat and (probe.mass or 0) < 0:
        yield Relaxation("cutoff", build_datasets(cutoff=1.0), _describe_cutoff)
    defaults = {"alternative": False, "cutoff": 0.0}
    if throat or probe.mass is not None:
        boundary = "ads4" if throat else settings.geometry
        words = "an AdS4 boundary with " * throat
        yield Relaxation(
            "mass",
            build_datasets(ModelRequest(boundary, None, request.window), mass=None, **defaults),
            lambda other: f"{words}a mass of {_format_mass(other)}, roughly",
        )
    if not first.rows:
        yield Relaxation("factor", list(map(_with_free_factor, build_datasets())), _describe_factor)
    if throat:
        return
    datasets = build_datasets(ModelRequest("ads2", 0.0, request.window), mass=0.0, **defaults)
    yield Relaxation("boundary", datasets, lambda _: "an AdS2 boundary")
    if probe.dipole is not None:
        datasets = build_datasets(request._replace(mass=None), dipole=None)
        yield Relaxation("dipole", datasets, _describe_dipole)
