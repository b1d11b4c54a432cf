"""One learned black hole as the numbers and arrays of a result."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.fitting import derived
from holofermi.fitting.readout import FieldEstimate, Z
from holofermi.fitting.result import RESERVED_KEYS, Variables
from holofermi.inference.posterior import PREDICTION_DRAW_COUNT
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import Values
from holofermi.io.version import VERSION, VERSION_METADATA
from holofermi.models import series
from holofermi.models.family import Family, has_conformal_factor
from holofermi.models.free import FreeGeometry
from holofermi.spectra.units import CANONICAL_T_H, Laboratory

# The number of points of a curve against φ, k or ω in a result.
CURVE_POINT_COUNT = 101


def as_summary(numbers: dict[str, Quantity]) -> dict[str, Any]:
    """Return each value, and under "intervals" its 95% interval, "given" or "not determined"."""
    intervals: dict[str, Any] = {}
    for name, quantity in numbers.items():
        ends = [float(quantity.low), float(quantity.high)]
        measured = quantity.state == "measured" and all(map(math.isfinite, ends))
        label = "given" if quantity.state == "given" else "not determined"
        intervals[name] = ends if measured else label
    summary: dict[str, Any] = {name: float(quantity.value) for name, quantity in numbers.items()}
    positive = (name for name in ("T_H", "entropy") if isinstance(intervals.get(name), list))
    if limits := [name for name in positive if intervals[name][0] == 0]:
        summary["upper_limits"] = limits
    return summary | {"intervals": intervals}


def summarise_model_parameters(readout: FieldEstimate) -> dict[str, Quantity]:
    state = readout.forward.state
    ranges = state.family.ranges.items()
    parameters = {
        name: readout.posterior.summarise_block(state.get_block_key(name)).transform(value_range)
        for name, value_range in ranges
    }
    if "fermion.charge" in readout.forward.fermion_space:
        parameters["charge"] = readout.summarise_coupling("charge")
    return parameters


def _is_conformal_class(family: Family, bulk: Bulk) -> bool:
    """A massless fermion is insensitive to Ω, so a result omits it even for a user's model."""
    return family.mass == 0 and (
        family.free_form or (bulk.asymptotics.throat and has_conformal_factor(bulk))
    )


def summarise_state(readout: FieldEstimate, laboratory: Laboratory | None) -> dict[str, Quantity]:
    """Return the quantities of one black hole and its fermion.

    A model's parameter is omitted if its name is a key of the result. "parameters" still has it.
    """
    state, probe = readout.forward.state, readout.forward.probe
    numbers = derived.summarise_endpoints(readout, get_potential_unit(laboratory))
    numbers |= {"mass": readout.summarise_coupling("mass")}
    numbers |= {
        name: readout.summarise_coupling(name)
        for name in ("dipole", "cutoff")
        if getattr(probe, name) != 0
    }
    if laboratory:
        k_fermi = (
            "data.k_fermi" if "data.k_fermi" in readout.posterior.space else laboratory.k_fermi
        )
        numbers |= {"nu_kF": derived.summarise_exponent(readout, k_fermi)}
        numbers |= {"T_H": numbers["T_H"].with_state("gauge")}
    elif (bulk := state.build_background(readout.posterior.values)).asymptotics.throat:
        numbers["nu"] = derived.summarise_exponent(readout, state.window.k)
    elif not (state.family.learns_action or _is_conformal_class(state.family, bulk)):
        numbers["entropy"] = derived.summarise_entropy(readout, bulk.asymptotics)
    parameters = summarise_model_parameters(readout).items()
    return numbers | {
        name: value for name, value in parameters if name not in RESERVED_KEYS | set(numbers)
    }


def _compute_exponents(bulk: Bulk, x: Array, z: Array) -> Array:
    """Return n_f, n_h and n_a of `ChebyshevBackground` at `z`, and then 4πT_H, as one vector."""
    slope = 4 * np.pi * bulk.temperature
    return jnp.append(series.compute_exponents(bulk.fields(x, z), slope, x, z), slope)


def build_series_variables(readout: FieldEstimate, count: int) -> Variables:
    """Return the arrays of the black hole's series, and its (mass, charge, dipole).

    Both are saved at the mode and at `count` draws. An inferred charge is absorbed into A.
    """
    forward, posterior, state = readout.forward, readout.posterior, readout.forward.state
    best, family = state.build_background(posterior.values), state.family
    is_logarithmic = isinstance(best, series.LogarithmicBackground)
    compute_series = None
    if isinstance(family, FreeGeometry) and (
        is_logarithmic or isinstance(best, series.ChebyshevBackground)
    ):
        compute_series, stretch = family.compute_series, family.stretch
    else:

        def sample_exponents(
            x: np.ndarray, z: np.ndarray, values: Values = posterior.values
        ) -> np.ndarray:
            return state.evaluate(_compute_exponents, values, x, z)[:-1].reshape(3, -1)

        stretch = np.full(3, series.select_stretch(sample_exponents))

    def compute_parts(values: Values) -> list[np.ndarray]:
        if compute_series:
            coefficients, scales = compute_series(state.compute_local_values(values))
        else:
            exponents = state.evaluate(
                _compute_exponents, values, *series.compute_nodes(stretch[0])
            )
            coefficients, scales = (
                series.interpolate_series(exponents[:-1].reshape(3, -1)),
                exponents[-1],
            )
        couplings, charge = forward.compute_couplings(values)[0], readout.compute_charge(values)
        fermion = np.array([couplings["charge"], couplings.get("dipole", 0.0)]) / charge
        coefficients = coefficients * np.array([[1.0], [1.0], [charge]])
        return [coefficients, np.asarray(scales), np.append(couplings["mass"], fermion)]

    dimensions: dict[str, tuple[str, ...]] = {"series": ("field", "term")}
    dimensions |= {"scales": ("scale",)} if is_logarithmic else {"slope": ()}
    dimensions |= {"couplings": ("coupling",)}
    parts = compute_parts(posterior.values)
    variables: Variables = {} if is_logarithmic else {"stretch": (("field",), stretch)}
    variables |= zip(dimensions, zip(dimensions.values(), parts, strict=True), strict=True)
    if count:
        draws = posterior.evaluate_draws(
            lambda values: np.concatenate(compute_parts(values), axis=None), count
        )[1]
        columns = np.split(draws, np.cumsum([part.size for part in parts[:-1]]), axis=1)
        for name, part, flat in zip(dimensions, parts, columns, strict=True):
            variables[f"{name}_draws"] = (
                ("kept_draw", *dimensions[name]),
                flat.reshape(-1, *part.shape),
            )
    return variables


def stack_variables(prefix: str, parts: Sequence[Variables]) -> Variables:
    """Return the arrays of all `parts` along a new dimension `prefix`, with prefixed names."""
    return {
        f"{prefix}_{name}": ((prefix, *dimensions), np.array([part[name][1] for part in parts]))
        for name, (dimensions, _) in (parts[0].items() if parts else ())
    }


def build_field_variables(readout: FieldEstimate, potential_unit: float) -> Variables:
    return {
        name + suffix: (("z",), values)
        for name, band in readout.compute_field_bands(potential_unit).items()
        for suffix, values in zip(("", "_lo", "_hi"), band, strict=True)
    }


def get_potential_unit(laboratory: Laboratory | None) -> float:
    """Return one bulk unit of qA, in the unit of the data's frequency."""
    return laboratory.energy_unit(CANONICAL_T_H) if laboratory else 1.0


def summarise_geometry(
    readout: FieldEstimate,
    laboratory: Laboratory | None,
    extra_numbers: dict[str, Quantity] | None = None,
) -> tuple[dict[str, Any], Variables]:
    """Return the summary's keys and the arrays of `readout`, including `extra_numbers`."""
    posterior, state, unit = (
        readout.posterior,
        readout.forward.state,
        get_potential_unit(laboratory),
    )
    family, bulk = state.family, state.build_background(posterior.values)
    boundary = bulk.asymptotics
    conformal = _is_conformal_class(family, bulk)
    gauge = ["T_H"] * bool(laboratory) + ["Omega"] * conformal
    numbers = summarise_state(readout, laboratory)
    summary: dict[str, Any] = {"geometry": boundary.name, "model": family.name}
    summary["interiors"] = [estimate.interior.name for estimate in (readout, *readout.rivals)]
    summary["upper_limits"] = []
    summary |= as_summary(numbers | (extra_numbers or {}))
    frame = family.frame
    if conformal and isinstance(bulk, series.LogarithmicBackground) and state.window.unit != 1:
        frame += f" once energies are divided by {state.window.unit:.12g}"
    summary |= {"frame": frame, "gauge": gauge, "bands": posterior.kind}
    summary |= {"version": VERSION, **VERSION_METADATA, "qA_unit": "eV" if laboratory else "bulk"}
    if parameters := summarise_model_parameters(readout):
        summary["parameters"] = {
            name: list(map(float, quantity)) for name, quantity in parameters.items()
        }
    if not conformal and (energy := derived.check_null_energy(readout, boundary)):
        summary["null_energy"] = energy

    variables = {"z": (("z",), Z)} | build_field_variables(readout, unit)
    variables |= build_series_variables(readout, PREDICTION_DRAW_COUNT) | {
        "theta": (("parameter",), posterior.theta)
    }
    variables |= stack_variables(
        "rival", [build_series_variables(rival, PREDICTION_DRAW_COUNT) for rival in readout.rivals]
    )
    summary["blocks"] = {name: len(prior.mean) for name, prior in posterior.space.items()}
    if posterior.kind == "laplace":
        variables["covariance"] = ("parameter", "other_parameter"), np.cov(posterior.draws.T)
    else:
        variables["theta_draws"] = ("draw", "parameter"), posterior.draws
        for name, values in readout.compute_field_draws(unit).items():
            variables[f"{name}_draws"] = ("draw", "z"), values
    return summary, variables
