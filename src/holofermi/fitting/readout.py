"""From parameters to the fields of one black hole, with their 95% bands.

Bands are computed for three regular functions, which are close to linear in the parameters:

    ln(f/(1 - z)^a),    ln(h/(1 - z)^c),    qA/(1 - z) in the unit of ω,

where a and c are the powers of the interior: 1 and 0 at a thermal horizon.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.bulk.frames import rescale_energy_unit
from holofermi.bulk.interior import INTERIOR_X, Interior, ScalingInterior, classify_interior
from holofermi.fitting.spectra import compute_log_temperature_ratio
from holofermi.inference.dataset import Jacobian
from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import Values
from holofermi.models.forward import ForwardModel
from holofermi.models.state import State

# The radial grid of every result.
Z = np.linspace(0, 1, 201)


class Field(enum.IntEnum):
    """The index of each regular function."""

    LOG_F = 0
    LOG_H = 1
    POTENTIAL = 2


def _compute_regular_fields(bulk: Bulk, powers: Any, thermal: Any, unit: Any) -> Array:
    # The limit at the horizon is taken at a distance x whose corrections are below round-off.
    x = np.maximum(1 - Z, np.finfo(float).eps ** 2)
    bulk = bulk if bulk.asymptotics.throat else rescale_energy_unit(bulk, 1 / unit)
    f, h, A, _ = jnp.broadcast_arrays(*bulk.fields(jnp.asarray(x), jnp.asarray(Z)))
    potential = A / x / jnp.where(thermal, f[-1] / x[-1] / 2, 1.0)
    log_f, log_h = jnp.log(jnp.stack([f, h])) - powers[:, None] * np.log(x)
    return jnp.stack([log_f, log_h, potential])


def _sample_interior(bulk: Bulk) -> Array:
    fields = bulk.fields(jnp.asarray(INTERIOR_X), jnp.asarray(1 - INTERIOR_X))
    return jnp.stack(jnp.broadcast_arrays(*fields)[:2])


def sample_outer_fields(state: State, values: Values) -> np.ndarray:
    """Return ln f, ln h and qA/(1 - z) on the outer 80% of the radial grid."""
    regular = state.evaluate(_compute_regular_fields, values, np.zeros(2), False, state.window.unit)
    return regular[:, Z <= 0.8]


@dataclasses.dataclass(frozen=True, eq=False)
class FieldEstimate:
    """The posterior of the regular functions of one black hole, of shape (..., 3, len(Z)).

    `rivals` are the estimates with other kinds of interior, which the fields' bands span.
    """

    posterior: Posterior
    forward: ForwardModel
    extremal: bool = False  # whether T = 0 was stated
    tag: str = ""  # of the dataset whose temperature, for linewidths, sets the unit of qA
    rivals: tuple[FieldEstimate, ...] = ()
    unit: float = 1.0  # the unit of energy that defines z outside AdS2, in that of the data

    @functools.cached_property
    def interior(self) -> Interior:
        state = self.forward.state
        f, h = state.evaluate(_sample_interior, self.posterior.values)
        if state.family.interior == ScalingInterior.name:  # even if its powers are nearly extremal
            return ScalingInterior(*np.log10([f[1] / f[0], h[1] / h[0]]).round(12))
        return classify_interior(f, h)

    @property
    def powers(self) -> np.ndarray:
        """The powers of 1 - z in f and in h."""
        return np.array([self.interior.f_power, self.interior.h_power], float)

    @functools.cached_property
    def resolved(self) -> FieldEstimate:
        """The estimate in a unit of energy in which `Z` resolves the geometry, for its checks."""
        unit = self.forward.state.window.unit
        return self if unit == self.unit else dataclasses.replace(self, unit=unit)

    def compute_charge(self, values: Values) -> Any:
        """Return the charge that is included in the fields' qA: 1, unless it was inferred."""
        charge_range = self.forward.state.family.charge_range
        inferred = "fermion.charge" in self.forward.fermion_space
        return charge_range(values["fermion.charge"]) if charge_range and inferred else 1.0

    def _apply_charge(self, regular: np.ndarray, values: Values) -> np.ndarray:
        """Convert A to qA, and for linewidths from units of the fitted T to the stated T."""
        factor = self.compute_charge(values) * np.exp(
            compute_log_temperature_ratio(values, self.tag)
        )
        regular = np.array(regular)
        regular[..., Field.POTENTIAL, :] *= np.asarray(factor)[..., None]
        return regular

    def _linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        return self.forward.state.linearise(
            _compute_regular_fields, values, self.powers, self.forward.thermal, self.unit
        )

    def evaluate(self, values: Values) -> np.ndarray:
        return self._apply_charge(self._linearise(values)[0], values)

    @functools.cached_property
    def _at_mode(self) -> tuple[np.ndarray, Jacobian]:
        return self._linearise(self.posterior.values)

    @functools.cached_property
    def best(self) -> np.ndarray:
        return self._apply_charge(self._at_mode[0], self.posterior.values)

    @property
    def potential_scale(self) -> float:
        """The typical qA, or 2πT_H if that is larger."""
        return max(abs(self.best[Field.POTENTIAL]).mean(), np.exp(self.best[Field.LOG_F, -1]) / 2)

    def propagate_linearly(self, shifts: np.ndarray) -> np.ndarray:
        """Return the regular functions, to first order, at each row of `shifts` from the best θ."""
        posterior, (value, jacobian) = self.posterior, self._at_mode
        shifted_values = posterior.space.unpack(posterior.theta + shifts)
        return self._apply_charge(
            value + posterior.propagate_linearly(jacobian, shifts), shifted_values
        )

    @functools.cached_property
    def draws(self) -> np.ndarray:
        posterior, state = self.posterior, self.forward.state
        if posterior.kind == "laplace":
            return self.propagate_linearly(posterior.draws - posterior.theta)
        regular_draws = [
            state.evaluate(
                _compute_regular_fields,
                posterior.space.unpack(theta),
                self.powers,
                self.forward.thermal,
                self.unit,
            )
            for theta in posterior.draws
        ]
        return self._apply_charge(np.array(regular_draws), posterior.block_draws)

    @functools.cached_property
    def bands(self) -> list[Quantity]:
        return [self.posterior.compute_interval(self.best[i], self.draws[:, i]) for i in range(3)]

    def summarise_function(self, function: Callable[[np.ndarray], Any]) -> Quantity:
        """Return the interval of a nearly linear `function`, which maps (..., 3, z) to (...)."""
        return self.posterior.compute_interval(function(self.best), function(self.draws))

    def _get_field_maps(self, potential_unit: float) -> dict[str, Callable[[Any], Any]]:
        """Return the maps from the regular functions to f, h and qA."""
        return {
            "f": lambda v: (1 - Z) ** self.interior.f_power * np.exp(v),
            "h": lambda v: (1 - Z) ** self.interior.h_power * np.exp(v),
            "qA": lambda v: potential_unit * (1 - Z) * v,
        }

    def compute_field_bands(self, potential_unit: float = 1.0) -> dict[str, Quantity]:
        """Return f, h and qA on `Z`, with qA multiplied by `potential_unit`."""
        maps = self._get_field_maps(potential_unit).items()
        bands = {name: self.bands[i].transform(field) for i, (name, field) in enumerate(maps)}
        for rival in self.rivals:
            for name, band in rival.compute_field_bands(potential_unit).items():
                bands[name] = bands[name].span(band)
        return bands

    def compute_field_draws(self, potential_unit: float = 1.0) -> dict[str, np.ndarray]:
        maps = self._get_field_maps(potential_unit).items()
        return {name: field(self.draws[:, i]) for i, (name, field) in enumerate(maps)}

    def summarise_coupling(self, name: str) -> Quantity:
        """Return the fermion's mass, charge, dipole or cutoff. Each is monotonic in its block."""
        block, values = f"fermion.{name}", self.posterior.values
        if block not in self.forward.fermion_space:
            return Quantity.from_fixed(
                float(self.forward.compute_couplings(values)[0].get(name, 0.0))
            )
        block_quantity = self.posterior.summarise_block(block)
        return block_quantity.transform(
            lambda u: self.forward.compute_couplings(values | {block: u})[0][name]
        )
