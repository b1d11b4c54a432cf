"""Quantities derived from a fitted geometry, and the ranges of z that the data determine."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from holofermi.bulk.boundary import Boundary
from holofermi.bulk.interior import EXTREMAL, THERMAL
from holofermi.dirac.request import DEFAULT_TOLERANCE
from holofermi.fitting.mode import RESTRAINED_HYPER_UPPER
from holofermi.fitting.readout import Field, FieldEstimate, Z
from holofermi.fitting.spectra import Linewidths
from holofermi.inference.checks import SIGNIFICANCE
from holofermi.inference.descent import EVALUATION_ERRORS, Solution
from holofermi.inference.linear import GaussianPosterior
from holofermi.inference.posterior import PREDICTION_DRAW_COUNT
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import Values

# A field is measured where the data shrink the band of the roughest restrained prior to this ratio.
_MAX_SHRINKAGE = 0.5
# The error of the finite differences on `Z`, which a violation of a null energy condition exceeds.
_GRID_ERROR = 2e-3
# A positive number whose interval spans more than this factor is not determined.
_MAX_INTERVAL_RATIO = 3.0
# Each draw of k_F costs a root search, so there are few.
_FERMI_DRAW_COUNT = 16


def _find_ranges(mask: np.ndarray, z: np.ndarray = Z) -> list[list[float]]:
    """Return the ranges of `z`, as [first, last], in which `mask` is true."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], mask, [0]]))).reshape(-1, 2)
    return [[float(f"{z[a]:.3g}"), float(f"{z[b - 1]:.3g}")] for a, b in edges if b - a > 1]


def find_measured_ranges(
    readout: FieldEstimate, solution: Solution, noise: np.ndarray | None = None
) -> dict[str, list[list[float]]]:
    """Return the ranges of z in which the data, and not the prior alone, determine each field."""
    prior = solution.space.prior
    widths = prior.compute_widths(np.minimum(RESTRAINED_HYPER_UPPER, prior.hyper_upper))
    weighted = solution.posterior.linear.with_noise(solution.noise if noise is None else noise)
    # The data always determine a field's overall level, so the prior's band excludes that.
    shapes = np.diag(widths)[prior.free & prior.adaptive]
    prior_sigma, posterior_sigma = (
        np.linalg.norm(readout.propagate_linearly(shifts) - readout.best, axis=0)
        for shifts in (
            shapes,
            GaussianPosterior(weighted, widths[prior.free]).compute_theta_root().T,
        )
    )
    # A field with no free shape is measured where its band is as narrow as that of a quoted number.
    band_widths = np.array([band.high - band.low for band in readout.bands])
    band_widths[Field.POTENTIAL] /= readout.potential_scale
    measured = np.where(
        prior_sigma.any(axis=1, keepdims=True),
        posterior_sigma <= _MAX_SHRINKAGE * prior_sigma,
        band_widths <= math.log(_MAX_INTERVAL_RATIO),
    )
    return dict(zip(("f", "h", "qA"), map(_find_ranges, measured), strict=True))


@np.errstate(all="ignore")
def check_null_energy(readout: FieldEstimate, boundary: Boundary) -> dict[str, Any] | None:
    """Return where a null energy condition is significantly violated; None if none applies."""
    readout = readout.resolved

    def compute_energies(regular: np.ndarray) -> Any:
        metric = (1 - Z) ** readout.powers[:, None] * np.exp(regular[..., : Field.POTENTIAL, :])
        return boundary.compute_null_energy(Z, *np.moveaxis(metric, -2, 0))

    if (best := compute_energies(readout.best)) is None:
        return None
    deviation = compute_energies(readout.draws[:PREDICTION_DRAW_COUNT]).std(0)
    violated = np.pad((best + SIGNIFICANCE * deviation < -_GRID_ERROR).any(0), 2)
    violations = _find_ranges(violated, Z / (Z + readout.unit * (1 - Z)))
    return {"obeyed": not violations, "violated_at": violations}


def _to_positive(logarithm: Quantity) -> Quantity:
    """Return exp(`logarithm`), marked "not determined" if its interval is too wide to quote."""
    quantity = logarithm.transform(np.exp)
    determined = quantity.high <= _MAX_INTERVAL_RATIO * quantity.low
    return quantity if determined else quantity.with_state("not determined")


def _summarise_horizon(
    readout: FieldEstimate, field: Field, to_quantity: Callable[[Any], Any]
) -> Quantity:
    """Return `to_quantity` of f/(1 - z) or of h at z = 1, with an interval that spans the rivals.

    The interval is an upper limit, from 0, if that function vanishes in any of their interiors, or
    if it is too wide to quote.
    """
    thermal_power = (THERMAL.f_power, THERMAL.h_power)[field]
    estimates = [
        Quantity(0.0, 0.0, 0.0)
        if estimate.powers[field] > thermal_power
        else estimate.summarise_function(lambda r: r[..., field, -1]).transform(np.exp)
        for estimate in (readout, *readout.rivals)
    ]
    quantity = functools.reduce(Quantity.span, estimates).transform(to_quantity)
    if quantity.high <= _MAX_INTERVAL_RATIO * quantity.low:
        return quantity
    return dataclasses.replace(quantity, low=0.0)


def summarise_entropy(readout: FieldEstimate, boundary: Boundary) -> Quantity:
    return _summarise_horizon(readout, Field.LOG_H, boundary.compute_entropy)


def summarise_endpoints(readout: FieldEstimate, potential_unit: float = 1.0) -> dict[str, Quantity]:
    """Return the quantities that follow from the fields at the boundary and at the horizon."""
    numbers = {
        "T_H": Quantity.from_fixed(0.0)
        if readout.extremal
        else _summarise_horizon(readout, Field.LOG_F, lambda slope: slope / (4 * math.pi)),
        "h0": _to_positive(readout.summarise_function(lambda r: r[..., Field.LOG_H, 0])),
        "qA0": readout.summarise_function(lambda r: r[..., Field.POTENTIAL, 0] * potential_unit),
    }
    if readout.interior is EXTREMAL:
        # ν² = (m L2)² + (k nu_per_k)² - (q e)², in the AdS2 throat. qA excludes a stated charge.
        charge = 1.0 if (stated_charge := readout.forward.probe.charge) is None else stated_charge
        numbers |= {
            "nu_per_k": _to_positive(
                readout.summarise_function(
                    lambda r: -r[..., [Field.LOG_F, Field.LOG_H], -1].sum(-1) / 2
                )
            ),
            "qe": readout.summarise_function(
                lambda r: charge * r[..., Field.POTENTIAL, -1] / np.exp(r[..., Field.LOG_F, -1])
            ),
            "L2": _to_positive(readout.summarise_function(lambda r: -r[..., Field.LOG_F, -1] / 2)),
        }
        numbers["qe"] = numbers["qe"].with_state(numbers["L2"].state)  # qe is proportional to L2²
    return numbers


def _compute_masses(readout: FieldEstimate) -> tuple[Any, Any]:
    """Return the fermion's mass at the mode, and at each draw."""
    posterior, forward = readout.posterior, readout.forward
    return tuple(
        forward.compute_couplings(values)[0]["mass"]
        for values in (posterior.values, posterior.block_draws)
    )


def summarise_exponent(readout: FieldEstimate, k: float | str) -> Quantity:
    """Return ν = √(k²/h0 + m²) of an AdS2 boundary. `k` is a momentum or the name of a block."""
    posterior, (mass, masses) = readout.posterior, _compute_masses(readout)

    def compute_log_nu(regular: np.ndarray, values: Values, mass: Any) -> Any:
        momentum = values[k] if isinstance(k, str) else k
        return np.log(momentum**2 / np.exp(regular[..., Field.LOG_H, 0]) + mass**2) / 2

    log_exponent = posterior.compute_interval(
        compute_log_nu(readout.best, posterior.values, mass),
        compute_log_nu(readout.draws, posterior.block_draws, masses),
    )
    return _to_positive(log_exponent).transform(
        np.negative if readout.forward.probe.alternative else np.abs
    )


def _compute_throat_nu_squared(
    readout: FieldEstimate, regular: np.ndarray, values: Values, k: np.ndarray
) -> Any:
    """ν² = [m² + (k/√h - pE)²]/g - (qE/g)², where f → g (1 - z)² and A → E (1 - z)."""
    couplings = readout.forward.compute_couplings(values)[0]
    m, q, p = (np.asarray(couplings.get(n, 0.0))[..., None] for n in ("mass", "charge", "dipole"))
    g, h = (np.exp(regular[..., field, -1:]) for field in (Field.LOG_F, Field.LOG_H))
    E = regular[..., Field.POTENTIAL, -1:] / np.asarray(readout.compute_charge(values))[..., None]
    return (m**2 + (k / np.sqrt(h) - p * E) ** 2) / g - (q * E / g) ** 2


def summarise_throat_exponent(readout: FieldEstimate, k: np.ndarray) -> Quantity:
    """Return ν² of an extremal horizon at each `k`."""
    posterior = readout.posterior
    return posterior.compute_interval(
        _compute_throat_nu_squared(readout, readout.best, posterior.values, k),
        _compute_throat_nu_squared(readout, readout.draws, posterior.block_draws, k),
    )


def summarise_effective_exponent(
    readout: FieldEstimate, linewidths: Linewidths
) -> dict[str, Quantity]:
    """Return ½ Δln Im G/Δln ω at k_F, between the first and the last occupied energy."""
    posterior, energy = readout.posterior, linewidths.points["energy"]
    if len(occupied := np.unique(energy[energy < 0])) < 2:
        return {}
    points = {"energy": occupied[[-1, 0]], "k": np.full(2, linewidths.laboratory.k_fermi)}
    ends = dataclasses.replace(linewidths.drop_nuisances(), points=points)
    slope = np.array([-0.5, 0.5]) / np.log(occupied[0] / occupied[-1])
    if posterior.kind == "candidates":
        exponent = posterior.summarise_function(
            lambda values: slope @ np.log(ends.with_mesh(values, 1e-7).predict(values))
        )
        return {"nu_effective": exponent}
    spectral, jacobian = ends.with_mesh(posterior.values, 1e-7).linearise(posterior.values)
    change = posterior.propagate_linearly(
        {name: slope / spectral @ part for name, part in jacobian.items()}
    )
    value = slope @ np.log(spectral)
    return {"nu_effective": posterior.compute_interval(value, value + change)}


def summarise_fermi_surface(readout: FieldEstimate) -> dict[str, Quantity]:
    """Return k_F and ν of the outermost Fermi surface of an extremal geometry, if it has one."""
    from holofermi.dirac.fermi import fermi_momentum

    def locate_surface(values: Values) -> np.ndarray:
        try:
            bulk, fermion = readout.forward.build_system(values)
            k = np.array([fermi_momentum(bulk, fermion)])
        except EVALUATION_ERRORS:
            return np.full(2, np.nan)
        return np.append(
            k,
            np.sqrt(abs(_compute_throat_nu_squared(readout, readout.evaluate(values), values, k))),
        )

    if np.isnan(locate_surface(readout.posterior.values)).any():
        return {}
    surface = readout.posterior.summarise_function(locate_surface, _FERMI_DRAW_COUNT)
    widths = surface.half_width + DEFAULT_TOLERANCE  # which bounds the error of the root search
    pairs = zip(("k_F", "nu_kF"), surface.value, widths, strict=True)
    return {name: Quantity(value, value - width, value + width) for name, value, width in pairs}
