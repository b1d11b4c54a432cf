"""The properties of a black hole, besides its metric, that enter the Maxwell equation."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from holofermi.bulk.base import Bulk
from holofermi.bulk.black_holes import EinsteinMaxwell, GubserRocha
from holofermi.bulk.dilatonic import DilatonBlackHole
from holofermi.bulk.frames import Rescaled
from holofermi.bulk.scaled import ScaledBlackHole
from holofermi.errors import InputError
from holofermi.io.programs import Program

# A coupling as a function of x = 1 - z and z. It is a pytree.
type Coupling = Callable[[Any, Any], Array]


class Medium(NamedTuple):
    """A black hole of L = R - ½(∂φ)² + V - ¼ Z F² - ½ Y (∂ψ)², with h(0) = 1. It may be traced."""

    bulk: Bulk
    coupling: Coupling  # Z
    axion_coupling: Coupling  # Y
    rho: Any
    axion_squared: Any
    magnetic_field: Any
    gauge_factor: Any = 1.0  # this A over the background's own

    @property
    def conserves_momentum(self) -> bool:
        return not (self.axion_squared or self.magnetic_field)

    @property
    def heat_density(self) -> float:
        """The product sT of the entropy density and the temperature."""
        return self.bulk.entropy * self.bulk.temperature

    @property
    def enthalpy(self) -> float:
        """w = sT + μρ."""
        return self.heat_density + self.gauge_factor * self.bulk.chemical_potential * self.rho


@Program
def compute_horizon_couplings(medium: Medium) -> tuple[Array, Array]:
    """Return Z and hY at the horizon."""
    x, z = jnp.zeros(()), jnp.ones(())
    return medium.coupling(x, z), medium.bulk.fields(x, z).h * medium.axion_coupling(x, z)


def _compute_gubser_rocha_coupling(Q: float, x: Array, z: Array) -> Array:
    """Return Z(φ(z)) of the Gubser-Rocha black hole."""
    return jnp.sqrt(1 + Q * z)


_UNIT_COUPLING = Partial(_compute_gubser_rocha_coupling, np.float64(0.0))


@functools.singledispatch
def build_medium(bulk: object) -> Medium:
    """Build the `Medium` of a black hole whose action is known."""
    raise InputError(
        "The conductivity depends on the gauge coupling Z(φ), which the metric does not "
        "determine. `bulk` must be a black hole of an Action, EinsteinMaxwell or GubserRocha, or "
        f"of a fit to one of those models, not {type(bulk).__name__}."
    )


@build_medium.register
def _build_dilaton_medium(bulk: DilatonBlackHole) -> Medium:
    return Medium(
        bulk,
        Partial(DilatonBlackHole.evaluate_coupling, bulk),
        Partial(DilatonBlackHole.evaluate_axion_coupling, bulk),
        bulk.charge_density,
        bulk.axion_squared,
        bulk.magnetic_field,
    )


@build_medium.register
def _build_einstein_maxwell_medium(bulk: EinsteinMaxwell) -> Medium:
    if bulk.d != 3:
        raise InputError(f"The conductivity is solved for AdS4, where `d` is 3, not {bulk.d}.")
    # The A of Eq. 49 belongs to -F², so that of -¼F² is twice as large.
    rho, B = 2.0 * bulk.Q, 2.0 * bulk.magnetic_field
    return Medium(bulk, _UNIT_COUPLING, _UNIT_COUPLING, rho, bulk.axion_squared, B, 2.0)


@build_medium.register
def _build_gubser_rocha_medium(bulk: GubserRocha) -> Medium:
    if bulk.ground_state:
        raise InputError("The conductivity needs a thermal or extremal horizon: give `T` above 0.")
    coupling = Partial(_compute_gubser_rocha_coupling, bulk.Q)
    return Medium(bulk, coupling, _UNIT_COUPLING, bulk.charge_density, bulk.axion_squared, 0.0)


def _evaluate_rescaled_coupling(coupling: Coupling, eta: float, x: Array, z: Array) -> Array:
    return coupling(x / (x + eta * z), eta * z / (x + eta * z))


@build_medium.register
def _build_rescaled_medium(bulk: Rescaled) -> Medium:
    source, area = build_medium(bulk.source), bulk.eta**2
    return Medium(
        bulk,
        Partial(_evaluate_rescaled_coupling, source.coupling, bulk.eta),
        Partial(_evaluate_rescaled_coupling, source.axion_coupling, bulk.eta),
        area * source.rho,
        area * source.axion_squared,
        area * source.magnetic_field,
        source.gauge_factor / (bulk.charge if isinstance(bulk, ScaledBlackHole) else 1.0),
    )
