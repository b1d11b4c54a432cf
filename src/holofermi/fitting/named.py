"""The part of a result that is specific to a closed-form black hole: its state and transport."""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.bulk.black_holes import EinsteinMaxwell, GubserRocha
from holofermi.bulk.frames import Rescaled
from holofermi.fitting.axions import release_axions
from holofermi.fitting.black_holes import BlackHoleIndex
from holofermi.fitting.geometry import as_summary
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.result import Variables
from holofermi.inference.posterior import PREDICTION_DRAW_COUNT, Posterior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import Values
from holofermi.maxwell.dc import compute_resistivity
from holofermi.report.intervals import format_with_interval

if TYPE_CHECKING:
    from holofermi.fitting.summary import FitOutput

_CLOSED_FORMS: dict[type, str] = {EinsteinMaxwell: "einstein-maxwell", GubserRocha: "gubser-rocha"}
_STATE_NAMES = ("T", "mu", "rho", "entropy", "specific_heat", "T_over_mu", "axion", "resistivity")
_TRANSPORT_NAMES = ("axion", "resistivity")


def _split_unit(bulk: Bulk) -> tuple[Any, Any]:
    """Return the black hole in units of its horizon radius, and that radius."""
    return (bulk.source, bulk.eta) if isinstance(bulk, Rescaled) else (bulk, 1.0)


def get_closed_form(readout: FieldEstimate) -> str | None:
    """Return the name of the fitted black hole's closed form, or None if it has none."""
    source = _split_unit(readout.forward.state.build_background(readout.posterior.values))[0]
    is_thermal = type(source) in _CLOSED_FORMS and source.temperature > 0
    return _CLOSED_FORMS[type(source)] if is_thermal else None


def _describe_black_hole(bulk: Bulk) -> Array:
    """Return the `_STATE_NAMES` with α² for α, and then Q, T, α² and the unit of the closed form.

    The resistivity is NaN outside AdS4.
    """
    source, unit = _split_unit(bulk)
    T, mu, axion_squared = source.temperature, source.chemical_potential, source.axion_squared
    densities = jnp.array([source.charge_density, source.entropy, source.specific_heat])
    resistivity = compute_resistivity(source) if bulk.d == 3 else jnp.nan
    state = unit * T, unit * mu, *unit ** (bulk.d - 1) * densities, T / abs(mu)
    transport = unit**2 * axion_squared, resistivity
    return jnp.array([*state, *transport, source.Q, T, axion_squared, unit])


def _evaluate_draws(readout: FieldEstimate, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Return `_describe_black_hole`, the factor on A and the fermion, at the mode and each draw."""
    forward = readout.forward

    def describe(values: Values) -> np.ndarray:
        couplings, charge = forward.compute_couplings(values)[0], readout.compute_charge(values)
        fermion = np.array([couplings["charge"], couplings.get("dipole", 0.0)]) / charge
        black_hole = forward.state.evaluate(_describe_black_hole, values)
        return np.concatenate([black_hole, [charge, couplings["mass"]], fermion])

    return posterior.evaluate_draws(describe, len(posterior.draws))


def _summarise_state(
    posterior: Posterior, value: np.ndarray, fitted: np.ndarray, released: np.ndarray
) -> dict[str, Quantity]:
    numbers = {}
    for index, name in enumerate(_STATE_NAMES):
        samples = (released if name in _TRANSPORT_NAMES else fitted)[:, index]
        quantity = posterior.compute_interval(value[index], samples)
        if name in _TRANSPORT_NAMES:
            quantity = quantity.transform(lambda x: np.maximum(x, 0.0))
        if name == "axion":
            quantity = quantity.transform(np.sqrt)
        if not np.isnan(value[index]):
            numbers[name] = quantity if np.ptp(samples) else quantity.with_state("given")
    return numbers


def _add_transport(entry: dict[str, Any], numbers: dict[str, Quantity]) -> dict[str, Any]:
    """Return a summary or a dataset's entry, with the `_TRANSPORT_NAMES` that were fitted."""
    added = as_summary(
        {
            name: quantity
            for name, quantity in numbers.items()
            if name in _TRANSPORT_NAMES and name not in entry and quantity.high > 0
        }
    )
    return entry | added | {"intervals": entry["intervals"] | added["intervals"]}


def _describe_released_parameters(posterior: Posterior, parameters: np.ndarray) -> str:
    """Return the note on a fit that held α at 0, from the best `parameters` and their draws."""
    Q = posterior.compute_interval(parameters[0, 0], parameters[1:, 0])
    return (
        "No axions are detected, so the intervals allow for only a small chance of them. If "
        "momentum may well relax, use those of `predict`, which leaves α free. The first black "
        f"hole then has Q = {format_with_interval(Q.value, (Q.low, Q.high))}."
    )


def summarise_closed_form(
    summary: dict[str, Any], output: FitOutput
) -> tuple[dict[str, Any], Variables]:
    """Return `summary` with each black hole's state, and the arrays that `NamedResult` needs."""
    numbers, parameters, posterior = [], [], release_axions(output)
    for readout in output.states:
        value, fitted = _evaluate_draws(readout, output.posterior)
        released = (
            fitted if posterior is output.posterior else _evaluate_draws(readout, posterior)[1]
        )
        numbers.append(_summarise_state(posterior, value, fitted, released))
        parameters.append(
            np.vstack([value, released[:PREDICTION_DRAW_COUNT]])[:, len(_STATE_NAMES) :]
        )
    dimensions = "state", "closed_form_draw", "closed_form_parameter"
    variables: Variables = {"closed_form_parameters": (dimensions, np.array(parameters))}
    for name in numbers[0]:
        ends = np.transpose([list(quantities[name]) for quantities in numbers])
        for suffix, end in zip(("", "_lo", "_hi"), ends, strict=True):
            variables[f"state_{name}{suffix}"] = ("state",), end
    pairs = zip(BlackHoleIndex(output.datasets).labels, numbers, strict=True)
    summary = _add_transport(summary, numbers[0]) | {
        "closed_form": get_closed_form(output.states[0]),
        "states": [{"state": label, **as_summary(quantities)} for label, quantities in pairs],
        "datasets": [
            _add_transport(entry, numbers[entry["black_hole"]]) for entry in summary["datasets"]
        ],
    }
    if posterior is not output.posterior:
        note = _describe_released_parameters(posterior, parameters[0])
        summary["notes"] = [*summary["notes"], note]
    return summary, variables
