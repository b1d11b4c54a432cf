"""The part of a result that is specific to a learned action: V, Z, Y, the states and σ(ω)."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.dilatonic import DilatonBlackHole
from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.fitting.action_result import SAVED_BLOCKS, select_analytic_draws
from holofermi.fitting.axions import release_axions
from holofermi.fitting.black_holes import BlackHoleIndex
from holofermi.fitting.geometry import CURVE_POINT_COUNT, as_summary
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.result import Variables
from holofermi.fitting.transport import Conductivity
from holofermi.inference.checks import SIGNIFICANCE
from holofermi.inference.descent import EVALUATION_ERRORS
from holofermi.inference.laplace import DRAW_COUNT
from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import Quantity
from holofermi.maxwell.dc import HorizonTransport
from holofermi.models import emd

if TYPE_CHECKING:
    from holofermi.fitting.summary import FitOutput

# The conductivity is predicted up to ω = this × T + μ of the coldest black hole, where σ is near 1.
_MAX_OMEGA_OVER_T = 20.0
# A detected dilaton exceeds this φ_H, which changes a spectrum by more than any solver's error.
_MIN_DILATON = 1e-3
_UNLABELLED_NOTE = (
    "Several spectra were fitted as one black hole. If they belong to different ones, label them "
    "with a column state or temperature."
)

_LOGARITHMIC = ("T", "entropy", "butterfly_velocity")
_LINEAR = ("mu", "rho", "phi_H", "T_over_mu", "entropy_over_mu2", "rho_over_mu2")
_FALLOFF = ("source_over_mu", "response_over_mu2")
_TRANSPORT = ("axion_squared", "log_Z", "log_Y")


def _describe_black_hole(bulk: DilatonBlackHole) -> Array:
    """Return the quantities of the four tuples above, which are nearly linear in the parameters."""
    T, mu, s, rho = bulk.temperature, bulk.chemical_potential, bulk.entropy, bulk.charge_density
    logarithms = jnp.log(jnp.array([T, s, bulk.butterfly_velocity]))
    in_mu = T / abs(mu), s / mu**2, rho / (mu * abs(mu))
    falloff = bulk.source / abs(mu) ** bulk.exponent, bulk.response / mu**2
    horizon = jnp.zeros(()), jnp.ones(())
    couplings = jnp.array(
        [bulk.evaluate_coupling(*horizon), bulk.evaluate_axion_coupling(*horizon)]
    )
    transport = bulk.axion_squared, *jnp.log(couplings)
    return jnp.array([*logarithms, mu, rho, bulk.phi_H, *in_mu, *falloff, *transport])


def _compute_quantile_interval(posterior: Posterior, rows: np.ndarray) -> Quantity:
    """Return the equal-tailed interval of a skewed quantity. `rows` are its value and its draws."""
    if posterior.kind == "laplace":
        posterior = dataclasses.replace(posterior, kind="posterior")
    return posterior.compute_interval(rows[0], rows[1:])


def _compute_transport(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return α, α/μ and the resistivity, from the columns of `_describe_black_hole`."""
    axion_squared = np.maximum(columns["axion_squared"], 0.0)
    M = axion_squared * np.exp(columns["log_Y"] + columns["entropy"]) / (4 * np.pi)
    horizon = HorizonTransport(columns["rho"], 0.0, np.exp(columns["log_Z"]), M)
    return {
        "axion": np.sqrt(axion_squared),
        "axion_over_mu": np.sqrt(axion_squared) / abs(columns["mu"]),
        "resistivity": horizon.resistivities[0],
    }


def _summarise_state(readout: FieldEstimate, released: Posterior) -> dict[str, Quantity]:
    """Return the quantities of one black hole. Its transport is that of the draws of `released`."""
    posterior, state = readout.posterior, readout.forward.state
    value, jacobian = state.linearise(_describe_black_hole, posterior.values)

    def evaluate_columns(source: Posterior) -> dict[str, np.ndarray]:
        if source.kind == "laplace":
            samples = value + source.propagate_linearly(jacobian)
        else:
            samples = source.evaluate_draws(
                lambda values: state.evaluate(_describe_black_hole, values), DRAW_COUNT
            )[1]
        names = _LOGARITHMIC + _LINEAR + _FALLOFF + _TRANSPORT
        return dict(zip(names, np.vstack([value, samples]).T, strict=True))

    columns, analytic_columns = map(evaluate_columns, (posterior, select_analytic_draws(posterior)))
    selected = {name: columns[name] for name in _LOGARITHMIC + _LINEAR}
    selected |= {name: analytic_columns[name] for name in _FALLOFF}
    numbers = {name: posterior.compute_interval(x[0], x[1:]) for name, x in selected.items()}
    transport = _compute_transport(columns if released is posterior else evaluate_columns(released))
    numbers |= {name: _compute_quantile_interval(posterior, x) for name, x in transport.items()}
    return numbers | {name: numbers[name].transform(np.exp) for name in _LOGARITHMIC}


def _summarise_dilatons(linear: Sequence[Quantity]) -> tuple[list[Quantity], bool]:
    """Return each φ_H from its `linear` interval, and whether any differs significantly from 0.

    A weak dilaton acts on the metric as φ², whose half-width is 2φ times that of φ. So φ² is
    about n standard deviations from 0 if φ is n half-widths from 0.
    """
    phi = np.maximum([quantity.value for quantity in linear], 0.0)
    half_width = np.array([quantity.high - quantity.value for quantity in linear])
    detected = bool(np.any((phi > SIGNIFICANCE * half_width) & (phi > _MIN_DILATON)))
    low = np.sqrt(np.maximum(phi**2 - 2 * phi * half_width, 0.0)) * detected
    return list(map(Quantity, phi, low, phi + half_width, strict=True)), detected


def _predict_conductivity(
    readout: FieldEstimate, released: Posterior, omega: np.ndarray
) -> list[Quantity]:
    """Return Re σ and Im σ at `omega`, or NaN if the solver fails on this black hole.

    Each band spans that of the fit's own draws, and that of the draws of `released`.
    """
    posterior, observable = readout.posterior, Conductivity(readout.forward, {"omega": omega})
    try:
        meshed = observable.with_mesh(posterior.values, DEFAULT_TOLERANCE)
    except EVALUATION_ERRORS:
        undefined = np.nan * omega
        return [Quantity(undefined, undefined, undefined)] * 2
    sigma, jacobian = meshed.linearise(posterior.values)
    ends = []
    for source in (posterior, released):
        change = np.vstack([0 * sigma, source.propagate_linearly(jacobian)])
        # Re σ is positive, and the tail of a Drude peak can multiply it in proportion to α².
        relative = change.real / sigma.real
        real = sigma.real * (np.exp(np.minimum(relative, 0.0)) + np.maximum(relative, 0.0))
        rows = np.stack([real, sigma.imag + change.imag], axis=1)
        ends += list(_compute_quantile_interval(source, rows))
    return list(map(Quantity, ends[0], np.min(ends, axis=0), np.max(ends, axis=0), strict=True))


def _build_band_variables(name: str, dimensions: tuple[str, ...], ends: Any) -> Variables:
    pairs = zip(("", "_lo", "_hi"), ends, strict=True)
    return {name + suffix: (dimensions, np.asarray(part)) for suffix, part in pairs}


def _stack_blocks(posterior: Posterior) -> dict[str, np.ndarray]:
    """Return each block with a first axis that holds the best value, and then the draws."""
    return posterior.space.unpack(np.vstack([posterior.theta, posterior.draws]))


def _build_parameter_variables(states: Sequence[FieldEstimate], posterior: Posterior) -> Variables:
    """Return the parameters that `ActionResult` needs."""
    rows = _stack_blocks(posterior)
    horizons = [
        [rows[state.forward.state.get_block_key(name)] for name in emd.HORIZON_BLOCKS]
        for state in states
    ]
    couplings = states[0].forward.compute_couplings(rows)[0]
    fermion = [couplings.get(name, 0.0) + 0 * rows["eta"] for name in ("mass", "charge", "dipole")]
    theory: Variables = {
        key: (("action_draw", f"{name}_term")[: rows[name].ndim], rows[name])
        for name, key in SAVED_BLOCKS.items()
    }
    return theory | {
        "horizons": (("action_draw", "state", "horizon_datum"), np.transpose(horizons, (2, 0, 1))),
        "fermions": (("action_draw", "coupling"), np.transpose(fermion)),
    }


def _summarise_dimension(posterior: Posterior, has_dilaton: bool) -> Quantity:
    """Return the smaller root Δ of Δ (3 - Δ) = V''(0)."""
    prior = emd.THEORY_SPACE["curvature"]
    curvature = _compute_quantile_interval(posterior, _stack_blocks(posterior)["curvature"])
    dimension = curvature.transform(
        lambda value: 1.5 - np.sqrt(2.25 - np.clip(value, prior.lower, prior.upper))
    )
    if not has_dilaton:
        return dimension.with_state("not determined")
    return dimension if dimension.half_width else dimension.with_state("given")


def summarise_action(
    summary: dict[str, Any], output: FitOutput
) -> tuple[dict[str, Any], Variables]:
    """Return `summary` with the action's keys, and the action's arrays."""
    states, datasets, posterior = output.states, output.datasets, output.posterior
    released = release_axions(output)
    numbers = [_summarise_state(readout, released) for readout in states]
    dilatons, detected = _summarise_dilatons([quantities["phi_H"] for quantities in numbers])
    numbers = [
        quantities | {"phi_H": phi} for quantities, phi in zip(numbers, dilatons, strict=True)
    ]
    phi_max = max(float(phi.value) for phi in dilatons)
    phi = np.unique(np.linspace(0, phi_max, CURVE_POINT_COUNT))
    variables: Variables = {"phi": (("phi",), phi)} | _build_parameter_variables(states, released)
    has_axions = any(quantities["axion"].value > 0 for quantities in numbers)
    rows = _stack_blocks(posterior)
    logarithms = emd.compute_log_potentials({name: rows[name] for name in emd.THEORY_SPACE}, phi)
    for name, curves in zip("VZY" if has_axions else "VZ", np.asarray(logarithms), strict=False):
        band = posterior.compute_interval(curves[0], curves[1:])
        variables |= _build_band_variables(name, ("phi",), band.transform(np.exp))
    for name in numbers[0]:
        ends = np.transpose([list(quantities[name]) for quantities in numbers])
        variables |= _build_band_variables(f"state_{name}", ("state",), ends)
    max_omega_over_T = _MAX_OMEGA_OVER_T + 1 / min(
        quantities["T_over_mu"].value for quantities in numbers
    )
    omega_over_T = np.linspace(0, max_omega_over_T, CURVE_POINT_COUNT)[1:]
    sigmas = [
        _predict_conductivity(readout, released, quantities["T"].value * omega_over_T)
        for readout, quantities in zip(states, numbers, strict=True)
    ]
    variables["omega_over_T"] = ("omega_over_T",), omega_over_T
    for name, parts in zip(("re", "im"), zip(*sigmas, strict=True), strict=True):
        ends = np.swapaxes([list(part) for part in parts], 0, 1)
        variables |= _build_band_variables(
            f"predicted_{name}_sigma", ("state", "omega_over_T"), ends
        )
    pairs = zip(BlackHoleIndex(datasets).labels, numbers, strict=True)
    # The field equations, and not smoothness in z, set the fields everywhere.
    summary = {name: value for name, value in summary.items() if name != "measured_z"}
    observables = [dataset.observable for dataset in datasets]
    forwards = [observable.forward for observable in observables if observable.name == "spectral"]
    distinct = {(forward.state.index, forward.probe) for forward in forwards}
    if summary["status"] != "ok" and len(distinct) < len(forwards):
        summary["reasons"] = [*summary["reasons"], _UNLABELLED_NOTE]
    dimension = as_summary({"scalar_dimension": _summarise_dimension(posterior, detected)})
    summary |= dimension | {
        "h0": 1.0,
        "intervals": summary["intervals"] | dimension["intervals"] | {"h0": "given"},
        "axions": has_axions,
        "phi_max": phi_max,
        "dilaton": detected,
        "states": [{"state": label, **as_summary(quantities)} for label, quantities in pairs],
    }
    return summary, variables
